"""Recognizing an environment that was written for `gym`, the forerunner of Gymnasium."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

from ...common.errors import RunError, UsageError

ADVICE = (
    "To port it from the old gym, write `import gymnasium as gym`, let reset return "
    "(observation, info), and let step return (observation, reward, terminated, truncated, info). "
    "Or pip install shimmy, and give env= a function that returns "
    "shimmy.GymV21CompatibilityV0(env=yours), or GymV26CompatibilityV0 for gym 0.26"
)


def refusal(name: str) -> UsageError:
    return UsageError(f"env: {name} is written for the old gym, not for Gymnasium. {ADVICE}")


def check_not_old(name: str, thing: object) -> None:
    """`thing` is an environment, its class or a space."""
    kinds = (thing if isinstance(thing, type) else type(thing)).__mro__
    packages = {kind.__module__.partition(".")[0] for kind in kinds}
    if "gym" in packages and "gymnasium" not in packages:
        raise refusal(name)


def check_not_registered(env_id: str) -> None:
    """For an id that Gymnasium does not know."""
    registry = getattr(sys.modules.get("gym.envs.registration"), "registry", {})
    if env_id in getattr(registry, "env_specs", registry):
        raise refusal(env_id)


@contextlib.contextmanager
def naming_old_gym(name: str) -> Iterator[None]:
    """Around the import and the making of an environment."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name == "gym":
            raise refusal(name) from error
        raise


def check_reset(result: Any) -> Any:
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise RunError(f"the environment's reset must return (observation, info). {ADVICE}")
    return result


def check_step(result: Any) -> Any:
    if not (isinstance(result, (tuple, list)) and len(result) == 5):
        raise RunError(
            "the environment's step must return "
            f"(observation, reward, terminated, truncated, info). {ADVICE}"
        )
    return result
