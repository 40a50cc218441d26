"""The application: settings, environments, the loop, run folders and evaluation."""

import importlib
from typing import TYPE_CHECKING, Any

from ..common.errors import RunError, UsageError

if TYPE_CHECKING:
    from .api import Result, evaluate, train
    from .checkpoints.policy_file import load_policy
    from .evaluation.validation import Evaluation

__all__ = ["Evaluation", "Result", "RunError", "UsageError", "evaluate", "load_policy", "train"]
_HOMES = {"Evaluation": ".evaluation.validation", "load_policy": ".checkpoints.policy_file"}


def __getattr__(name: str) -> Any:
    # Late, so that --help and environment subprocesses do not wait for torch.
    if name not in __all__:
        raise AttributeError(name)
    return getattr(importlib.import_module(_HOMES.get(name, ".api"), __name__), name)
