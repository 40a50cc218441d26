"""Where each environment's episode has got to, so that its next step is linked rightly."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash

from ..common.checks import whole
from ..common.state import State
from .fields import Field
from .links import NONE, slot_of
from .storage import Storage
from .table import Table


class Streams:
    def __init__(self) -> None:
        self.open: dict[int, tuple[int, bytes]] = {}
        """For each stream in mid-episode, its last step's id and the observation that it led to."""
        self.resetting: dict[int, int] = {}
        """For each stream of a vector environment whose reset is still to come, a checksum of the
        episode's last observation."""
        self.warned = False

    def warn_of_jump(self, stream: int) -> None:
        if not self.warned:
            self.warned = True
            warnings.warn(
                f"A step of stream {stream} does not begin at the observation on which that "
                "stream's last step ended, so the two are not linked. Give each environment a "
                "`stream` of its own, call end_episode when you reset one early, and copy an "
                "observation that the environment will write over. If you alter observations on "
                "purpose, make the memory with check_links=False.",
                stacklevel=4,
            )

    def is_reset(self, stream: int, obs: np.ndarray, reward: float, compare: bool) -> bool:
        """Whether this step of a vector environment only resets it, and so is no experience.

        It is one, unless the caller has reset the environment meanwhile. The observation shows
        that, or, where observations are not to be compared, a reward.
        """
        last = self.resetting.pop(stream, None)
        return last is not None and (last == _checksum(obs) or (not compare and reward == 0))

    def expect_reset(self, stream: int, last_obs: np.ndarray) -> None:
        self.resetting[stream] = _checksum(last_obs)

    def state(self) -> State:
        return {
            "open": sorted((stream, last) for stream, (last, _) in self.open.items()),
            "resetting": sorted(self.resetting.items()),
        }

    def restore(self, state: State, table: Table, storage: Storage) -> None:
        for stream, last in state["open"]:
            slot = slot_of(table.records, table.size, whole("id", last, 0))
            if slot != NONE:  # Otherwise it is forgotten, and there is nothing to link to.
                ended_on = storage.read(np.array([slot]))[1].tobytes()
                self.open[whole("stream", stream, 0)] = int(last), ended_on
        for stream, checksum in state.get("resetting", ()):
            self.resetting[whole("stream", stream, 0)] = whole("checksum", checksum, 0, 2**64)


def final_observations(infos: Any, ended: np.ndarray, field: Field) -> dict[int, Any]:
    """By environment, the last observations that a reset within the same step has displaced."""
    if not isinstance(infos, Mapping):
        raise ValueError(f"infos must be a vector environment's dict, not {infos!r:.60}")
    if "final_obs" not in infos:
        return {}
    return {i: field.one(infos["final_obs"][i]) for i in np.flatnonzero(ended).tolist()}


def _checksum(obs: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(obs.tobytes())
