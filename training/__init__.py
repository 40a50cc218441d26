"""The application: settings, environments, the loop, run folders and evaluation."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .saving.policy_file import load_policy

__all__ = ["load_policy"]


def __getattr__(name: str) -> Any:
    # Late, so that --help and environment subprocesses do not wait for torch.
    if name == "load_policy":
        from .saving.policy_file import load_policy

        return load_policy
    raise AttributeError(name)
