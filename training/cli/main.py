"""The two commands' entry points: help, exit codes and short error messages."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Sequence

from ...common import VERSION
from ...common.errors import FAILURES, MISTAKES
from ..logs.command_line import command
from .help import usage

FAILED, MISUSED = 1, 2


def train() -> None:
    code = main("train", sys.argv[1:])
    if code > 128:  # Python would wait for ever for a thread that a frozen environment has left.
        (timer := threading.Timer(3, os._exit, [code])).daemon = True
        timer.start()
    sys.exit(code)


def evaluate() -> None:
    sys.exit(main("evaluate", sys.argv[1:]))


def main(name: str, arguments: Sequence[str]) -> int:
    """Run the command `name`, and return its exit code."""
    if {"-h", "--help"} & {*arguments}:
        sys.stdout.write(usage(name, command(name)) + "\n")  # At once, for `head`.
        return 0
    if "--version" in arguments:
        print(f"relive {VERSION}")
        return 0
    try:
        return _run(name, arguments)
    except KeyboardInterrupt:  # Before training began, or from a user who will not wait.
        return 128 + signal.SIGINT


def _run(name: str, arguments: Sequence[str]) -> int:
    # Late, so that --help is instant. Collecting garbage meanwhile would take a second.
    gc.disable()
    from . import commands

    gc.freeze()
    gc.enable()
    try:
        return int(getattr(commands, name)(arguments))
    except MISTAKES as error:
        return _report(error, MISUSED)
    except FAILURES as error:
        return _report(error, FAILED)


def _report(error: Exception, code: int) -> int:
    print(f"error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return code
