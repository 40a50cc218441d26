"""Several named memories, replayed together in chosen shares."""

from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from gymnasium.spaces import Dict
from numpy.typing import ArrayLike

from ..common.checks import real, whole
from ..common.nested import map_parts
from ..common.spaces import describe_space
from .batch import Batch, Transitions, concatenate, map_columns
from .fields import check_errors, fits_float32
from .links import NONE
from .memory import Memory
from .sequences import Sequences
from .wrapper import Wrapper, unwrap

Drawn = TypeVar("Drawn", Batch, Sequences)


class MemoryBank:
    """Samples like one memory. Add to its members, which are memories of any kind or other banks.

    `shares` are in any unit, and equal by default. An empty member's share goes to the others.
    A bank holds no state of its own, so saving its members saves it.
    """

    def __init__(
        self,
        members: Mapping[str, "Memory | MemoryBank | Wrapper"],
        shares: Mapping[str, float] | None = None,
    ) -> None:
        self.members = dict(members)
        if not members or not all(isinstance(m, Memory | MemoryBank) for m in self._bare()):
            raise ValueError("a bank needs one or more members, each a Memory or a MemoryBank")
        (first_name, first), *others = self.members.items()
        self.observation_space: Any = first.observation_space
        self.action_space: Any = first.action_space
        self.extras: dict[str, Any] = first.extras
        for name, member in others:
            for kind in ("observation_space", "action_space", "extras"):
                ours, theirs = getattr(self, kind), getattr(member, kind)
                if _describe(ours) != _describe(theirs):
                    raise ValueError(f"{name} and {first_name} differ in their {kind}")
        self.shares = dict.fromkeys(members, 1.0) if shares is None else shares

    @property
    def shares(self) -> Mapping[str, float]:
        """Each member's share of a batch. New shares may be assigned at any time."""
        return dict(self._shares)

    @shares.setter
    def shares(self, shares: Mapping[str, float]) -> None:
        if shares.keys() != self.members.keys():
            raise ValueError(f"shares must name {list(self.members)}, not {list(shares)}")
        checked = {name: real(f"the share of {name}", shares[name], 0, 1e30) for name in self}
        if not any(checked.values()):
            raise ValueError("at least one share must be above 0")
        self._shares = checked

    def __getitem__(self, name: str) -> Any:
        return self.members[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __len__(self) -> int:
        """How many transitions are held in all."""
        return sum(map(len, self.members.values()))

    @property
    def nbytes(self) -> int:
        return sum(member.nbytes for member in self.members.values())

    @property
    def rng(self) -> np.random.Generator:
        return next(iter(self.members.values())).rng

    def sample(
        self,
        batch_size: int,
        gamma: float = 0.99,
        n_step: int = 1,
        reward_clip: float | None = None,
    ) -> Batch:
        """A batch with rows from each member in turn, whose shares also hold in the loss."""
        batch: Batch = self.mix(batch_size, lambda x, n: x.sample(n, gamma, n_step, reward_clip))
        return batch

    def sample_sequences(self, count: int, *args: Any, **kwargs: Any) -> Sequences:
        """As `Memory.sample_sequences`. Each sequence comes from one member."""
        found: Sequences = self.mix(count, lambda x, n: x.sample_sequences(n, *args, **kwargs))
        return found

    def mix(self, batch_size: int, draw: Callable[[Any, int], Drawn]) -> Drawn:
        """As `sample`, with each member's part coming from `draw(member, count)`."""
        parts = []
        for index, member, count in self._divide(batch_size):
            part = draw(member, count)
            if len(part.ids) < count < batch_size:  # All that it has, repeated to fill its share.
                part = map_columns(itemgetter(np.arange(count) % len(part.ids)), part)
            part.ids[:] = self._own_ids(part.ids, index)
            parts.append(part)
        _level_weights([part.weight for part in parts])
        steps = sum(len(part.ids) * part.mean_steps for part in parts)
        batch = map_columns(concatenate, *parts)
        return batch._replace(mean_steps=steps / len(batch.ids))

    def update_priorities(self, ids: ArrayLike, td_errors: ArrayLike) -> None:
        ids, errors = check_errors(ids, td_errors)
        if not fits_float32(errors):
            raise ValueError("td_errors contains NaN or infinity")
        parts = list(self._route(ids, errors))
        for memory, own_ids, _ in parts:  # First, so that a refusal changes no member.
            if own_ids.min() < 0 or own_ids.max() >= memory.table.issued:
                raise ValueError("ids contains a number that is not an id from this bank")
        for memory, own_ids, errors in parts:
            memory.update_priorities(own_ids, errors)

    def anneal(self, step: int, last_step: int | None = None) -> None:
        for member in self.members.values():
            member.anneal(step, last_step)

    def sample_states(self, count: int) -> Any:
        parts = [member.sample_states(n) for _, member, n in self._divide(count)]
        return map_parts(concatenate, *parts)

    def dataset(self) -> Transitions:
        """All that is held, member by member."""
        parts = []
        for index, member in enumerate(self.members.values()):
            data = member.dataset()
            links = np.where(data.next_ids == NONE, NONE, self._own_ids(data.next_ids, index))
            parts.append(data._replace(ids=self._own_ids(data.ids, index), next_ids=links))
        return map_columns(concatenate, *parts)

    def _bare(self) -> list[Any]:
        return [*map(unwrap, self.members.values())]

    def _can_sample(self) -> bool:
        return any(self._live_shares())

    def _live_shares(self) -> list[float]:
        return [
            share if (m._can_sample() if isinstance(m, MemoryBank) else len(m)) else 0.0
            for m, share in zip(self._bare(), self._shares.values(), strict=True)
        ]

    def _divide(self, count: int) -> Iterator[tuple[int, Any, int]]:
        """Each member's count is its exact share, rounded at random to be right on average."""
        count, shares = whole("the number to sample", count), self._live_shares()
        if not (total := sum(shares)):
            raise ValueError("cannot sample: every member with a share is empty")
        offset, reached, given = self.rng.random(), 0.0, 0
        for index, member in enumerate(self.members.values()):
            reached += shares[index]
            due = min(count, int(reached / total * count + offset))
            if due > given:
                yield index, member, due - given
            given = due

    def _own_ids(self, ids: np.ndarray, index: int) -> np.ndarray:
        return np.asarray(ids * len(self.members) + index)

    def _route(
        self, ids: np.ndarray, errors: np.ndarray
    ) -> Iterator[tuple[Memory, np.ndarray, np.ndarray]]:
        inner, owner = np.divmod(ids, len(self.members))
        for index, member in enumerate(self._bare()):
            theirs = owner == index
            if isinstance(member, MemoryBank):
                yield from member._route(inner[theirs], errors[theirs])
            elif len(found := inner[theirs]):
                yield member, found, errors[theirs]


def _level_weights(weights: list[np.ndarray]) -> None:
    """Scale each member's weights down to the lowest mean among them.

    A prioritized memory's weights are relative to its own largest, so their mean is arbitrary and
    often far below a uniform memory's 1. Left so, that mean would multiply its share of the loss.
    """
    means = [float(weight.sum()) / weight.size for weight in weights]
    lowest = min(filter(None, means), default=0.0)
    for weight, mean in zip(weights, means, strict=True):
        if mean > lowest:
            weight *= lowest / mean


def _describe(spaces: Any) -> Any:
    return describe_space(Dict(sorted(spaces.items())) if isinstance(spaces, dict) else spaces)
