"""Between an environment's actions, which may have parts, and the one array of an agent."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from ...common.errors import UsageError
from ...common.nested import is_nested, list_parts, map_parts, part_name
from ...common.spaces import integer_range
from .masks import MASKABLE, mask_size


class Part(NamedTuple):
    """Where one part of a Tuple or Dict action lies in the agent's array."""

    shape: tuple[int, ...]
    dtype: str
    columns: Any
    """A column for each number, or a row of them that holds the scores of its values."""
    lowest: Any
    rounds: bool

    def read(self, actions: Any) -> Any:
        """This part of a batch, in NumPy or in torch, before it is given its dtype."""
        values = actions[:, self.columns]
        if values.ndim == 3:
            values = values.argmax(2) + self.lowest
        return (values.round() if self.rounds else values).reshape(-1, *self.shape)


class ActionFormat:
    """`space` is what the agent acts in, and the replay buffer holds.

    Discrete parts make one MultiDiscrete, and continuous ones one Box. If there are both, the Box
    has a score for each value of a discrete part, and the highest wins (Hausknecht and Stone 2016).
    """

    def __init__(self, raw_space: Any) -> None:
        self.raw_space: Any = raw_space
        self.space: Any = raw_space
        spaces = [part for _, part in list_parts(raw_space)]
        if not spaces or not all(isinstance(part, MASKABLE | Box) for part in spaces):
            raise UsageError(
                "actions must be Discrete, MultiDiscrete, MultiBinary, a bounded Box, or a Tuple "
                f"or Dict of those, not {raw_space}. "
                "Convert them with a gymnasium.ActionWrapper in env.wrappers"
            )
        self.is_discrete = all(isinstance(part, MASKABLE) for part in spaces)
        self.is_mixed = not self.is_discrete and any(isinstance(x, MASKABLE) for x in spaces)
        self.parts: list[Part] = []
        """Empty unless the actions are a Tuple or a Dict."""
        if is_nested(raw_space):
            self._lay_out(spaces)

    def batch(self, actions: np.ndarray) -> Any:
        """The environment's actions for a batch of the agent's, with an array for each part."""
        if not self.parts:
            return actions
        arrays = (part.read(actions).astype(part.dtype) for part in self.parts)
        return map_parts(lambda _: next(arrays), self.raw_space)

    def one(self, action: Any) -> Any:
        """What `step` gets: a copy, because some environments clip or scale it in place."""
        if not self.parts:
            return _copy(self.raw_space, action)
        if isinstance(action, np.ndarray):  # A user's controller gives the parts themselves.
            action = map_parts(lambda part: part[0], self.batch(action[None]))
        return map_parts(_copy, self.raw_space, action)

    def mask_size(self) -> int:
        if self.is_mixed:
            raise UsageError(
                "action masks cannot be obeyed where actions have both discrete and continuous "
                f"parts, as {self.raw_space} has. env.action_mask=false ignores them"
            )
        return mask_size(self.space)

    def check_fits_dataset(self, key: str) -> None:
        if self.parts:
            raise UsageError(
                f"{key}: a dataset cannot hold Tuple or Dict actions. To reuse a run's experience, "
                "give its folder as load_buffer="
            )

    def describe(self) -> str:
        """How the parts are read, for the run's first lines."""
        words = []
        for (route, _), part in zip(list_parts(self.raw_space), self.parts, strict=True):
            first, last = part.columns.min(), part.columns.max()
            where = f"{first}" if first == last else f"{first}-{last}"
            how = "the highest score in" if part.columns.ndim == 2 else "in"
            words.append(f"{part_name('action', route)} is {how} {where}")
        kind = f"a {type(self.space).__name__} of {self.space.shape[0]} numbers"
        return f"{kind}: {', '.join(words)}"

    def _lay_out(self, spaces: list[Any]) -> None:
        bounds, start = [], 0
        for space in spaces:
            is_box = isinstance(space, Box)
            low, high = map(np.ravel, (space.low, space.high) if is_box else integer_range(space))
            columns, lowest = np.arange(len(low)), low
            if self.is_mixed and not is_box:
                sizes = high - low + 1
                # A shorter row repeats its last column, which then cannot win a second time.
                ranks = np.minimum(np.arange(sizes.max()), sizes[:, None] - 1)
                columns = (np.cumsum(sizes) - sizes)[:, None] + ranks
                low, high = np.outer([-1, 1], np.ones(sizes.sum())).astype(np.float32)
            rounds = is_box and space.dtype.kind != "f"
            self.parts.append(Part(space.shape, space.dtype.name, start + columns, lowest, rounds))
            bounds.append((low, high))
            start += len(low)
        low, high = np.concatenate(bounds, axis=1)
        if self.is_discrete:
            self.space = MultiDiscrete(high - low + 1, start=low)
        else:
            dtype = np.result_type(np.float32, low)
            self.space = Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)


def _copy(space: Any, action: Any) -> Any:
    return int(action) if isinstance(space, Discrete) else np.array(action)
