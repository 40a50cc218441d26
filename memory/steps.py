"""Checking the steps that a caller offers, all of them before any is stored."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from .field import ERROR, STREAM, Field, check_outcomes
from .packed import extras_field, field_for
from .table import UNKNOWN


class Steps(NamedTuple):
    """Checked columns, in the form in which they are held."""

    obs: np.ndarray
    action: np.ndarray
    reward: list[float]
    next_obs: np.ndarray
    terminated: list[bool]
    truncated: list[bool]
    stream: list[int]
    error: list[float]
    extras: Any

    def rows(self) -> Iterator[tuple[Any, ...]]:
        return zip(*self, strict=True)


class StepFields:
    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        extras: Mapping[str, Space[Any]] | None,
    ) -> None:
        self.obs = field_for("obs", observation_space)
        self.next_obs = field_for("next_obs", observation_space)
        self.action = Field("action", action_space)
        self.extras = extras_field(extras)

    def one_extras(self, extras: Any) -> Any:
        if self.extras is None:
            return _no_extras(extras)
        return self.extras.one(extras)

    def many(
        self,
        obs: Any,
        action: Any,
        reward: Any,
        next_obs: Any,
        terminated: Any,
        truncated: Any,
        stream: Any,
        error: Any,
        extras: Any,
    ) -> Steps:
        rewards, ends, cuts = check_outcomes(reward, terminated, truncated)
        count = (len(rewards),)
        streams = np.full(count, stream) if np.isscalar(stream) else stream
        errors = np.full(count, UNKNOWN) if error is None else abs(ERROR.many(error, count))
        return Steps(
            self.obs.many(obs, count),
            self.action.many(action, count),
            rewards.tolist(),
            self.next_obs.many(next_obs, count),
            ends.tolist(),
            cuts.tolist(),
            STREAM.many(streams, count).tolist(),
            errors.tolist(),
            self.extras.many(extras, count) if self.extras else [_no_extras(extras)] * len(rewards),
        )


def _no_extras(extras: Any) -> Any:
    if extras is not None and (not isinstance(extras, Mapping) or extras):
        raise ValueError(
            "this memory has no extras: declare them, as in Memory(extras={name: space})"
        )
    return None
