"""The user's own controller: calling it, checking its actions, and comparing the policy with it."""

import inspect
import math
import statistics
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from ...common.errors import UsageError
from ...common.nested import map_parts
from ..settings.imports import find_attribute


class Controller:
    """A function of the observation, a callable object, or its class, perhaps by its name."""

    def __init__(self, source: str | Callable[..., Any]) -> None:
        self._source = find_attribute("controller", source) if isinstance(source, str) else source
        own_name = getattr(source, "__name__", type(source).__name__)
        self.name = source if isinstance(source, str) else own_name
        if not callable(self._source):
            raise UsageError(f"controller must be a class or a function, not {self._source!r:.80}")
        self._instance: Any = None if inspect.isclass(self._source) else self._source

    def reset(self) -> None:
        """Begin an episode. A class without `reset` is made anew, so that it remembers nothing."""
        self._step = 0
        if inspect.isclass(self._source) and not hasattr(self._instance, "reset"):
            self._instance = self._call(self._source, "when it was made")
        if hasattr(self._instance, "reset"):
            self._call(self._instance.reset, "in reset()")

    def act(self, obs: Any, space: Any) -> Any:
        action = self._call(self._instance, f"at step {self._step} of an episode", obs)
        try:
            checked = map_parts(_in_space, space, action)
        except (ValueError, TypeError, LookupError) as error:
            raise UsageError(
                f"the controller {self.name} returned {action!r:.80} at step {self._step} of an "
                f"episode, which is not in the action space {space}"
            ) from error
        self._step += 1
        return checked

    def _call(self, function: Callable[..., Any], when: str, *obs: Any) -> Any:
        try:
            return function(*obs)
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)[1:]
            where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
            given = f". The observation was {obs[0]!r:.200}" if obs else ""
            raise UsageError(
                f"the controller {self.name} raised {type(error).__name__} {when}{where}: "
                f"{error}{given}"
            ) from error


def _in_space(space: Any, value: Any) -> Any:
    """`value` with the shape and the type of `space`. Nothing is clipped, or rounded to fit."""
    given = np.squeeze(value)
    if given.dtype.kind not in "biuf" or [*given.shape] != [n for n in space.shape if n != 1]:
        raise ValueError
    with np.errstate(all="ignore"):
        action = given.astype(space.dtype).reshape(space.shape)
    is_rounded = action.dtype.kind != "f" and (action.squeeze() != given).any()
    if is_rounded or not space.contains(action):
        raise ValueError
    return int(action) if isinstance(space, Discrete) else action


def paired_difference(differences: Sequence[float], repeats: bool) -> dict[str, Any]:
    """The mean of the policy's return less the controller's, with Student's 95% interval.

    There is no interval where the episodes show no variation, or only `repeats` of one.
    """
    from scipy.special import stdtrit  # Late, since scipy takes a while.

    count, mean, low, high = len(differences), statistics.fmean(differences), None, None
    if not repeats and len({*differences}) > 1:
        error = statistics.stdev(differences) / math.sqrt(count)
        margin = float(stdtrit(count - 1, 0.975)) * error
        low, high = mean - margin, mean + margin
    wins = sum(difference > 0 for difference in differences)
    return {"mean": mean, "low": low, "high": high, "episodes": count, "wins": wins}


def describe_difference(difference: dict[str, Any]) -> str:
    mean, low, high, count = (difference[key] for key in ("mean", "low", "high", "episodes"))
    verdict = f"The policy is {'better' if mean > 0 else 'worse'} by {abs(mean):.4g}"
    if low is None:
        verdict = verdict if mean else "The two score the same"
        return f"{verdict}. There is no interval, since the difference never varied."
    wins = f"scores higher in {difference['wins']:,} of {count:,} episodes"
    if low <= 0 <= high:
        return (
            f"The two cannot be told apart: the policy's return differs by {mean:+.4g} "
            f"(95% interval {low:+.4g} to {high:+.4g}), and it {wins}."
        )
    least, most = sorted((abs(low), abs(high)))
    return f"{verdict} (95% interval {least:.4g} to {most:.4g}), and {wins}."
