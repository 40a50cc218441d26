"""The application: settings, environments, the loop, run folders and evaluation."""

import importlib
from typing import TYPE_CHECKING, Any

from ..common.errors import RunError, UsageError

if TYPE_CHECKING:
    from .interface import Result, evaluate, train
    from .monitor.supervisor import Evaluation
    from .saving.policy_file import load_policy

__all__ = ["Evaluation", "Result", "RunError", "UsageError", "evaluate", "load_policy", "train"]
_HOMES = {"Evaluation": ".monitor.supervisor", "load_policy": ".saving.policy_file"}


def __getattr__(name: str) -> Any:
    # Late, so that --help and environment subprocesses do not wait for torch.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(_HOMES.get(name, ".interface"), __name__), name)
