"""The train command."""

import contextlib
from collections.abc import Sequence

from ..config.plan import make_plan
from ..monitor.console import Console
from ..monitor.lifecycle import carry_out
from ..monitor.signals import Stop
from .spelling import command


def train(arguments: Sequence[str]) -> int:
    """Returns the exit code: 0, or 128 plus the number of the signal that stopped the run."""
    with contextlib.ExitStack() as stack:
        plan = make_plan(arguments, stack)
        return carry_out(plan, command("train", *arguments), Console(), Stop())
