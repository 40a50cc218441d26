"""Each environment's open episode, to which its next step is linked."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xxhash

from ..common.checks import whole
from ..common.state import State
from .fields import Field, Step
from .links import NONE, slot_of
from .storage import Storage
from .table import Table

NO_EPISODE = NONE, b""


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

    def undo_autoreset(
        self, rows: Iterable[Step], infos: Any, field: Field, compare: bool
    ) -> tuple[list[Step], dict[int, int]]:
        """The real steps among a vector environment's, each in its stream, and `resetting` after.

        A row only resets its environment if a reset was due, unless the caller has reset it
        meanwhile. The observation shows that, or a reward if observations are not to be compared.
        """
        if not isinstance(infos, Mapping):
            raise ValueError(f"infos must be a vector environment's dict, not {infos!r:.60}")
        steps, resetting = [], dict(self.resetting)
        for i, row in enumerate(rows):
            step = row._replace(stream=row.stream + i)
            due = resetting.pop(step.stream, None)
            if step.terminated or step.truncated:
                if "final_obs" in infos:
                    step = step._replace(next_obs=field.one(infos["final_obs"][i]))
                else:
                    resetting[step.stream] = _checksum(step.next_obs)
            elif due is not None and (due == _checksum(step.obs) or not (compare or step.reward)):
                continue
            steps.append(step)
        return steps, resetting

    def state(self) -> State:
        return {
            "open": sorted((stream, last) for stream, (last, _) in self.open.items()),
            "resetting": sorted(self.resetting.items()),
        }

    def restore(self, state: State, table: Table, storage: Storage) -> None:
        for stream, last in state["open"]:
            slot = slot_of(table.records, table.size, whole("id", last, 0))
            if slot != NONE:  # Otherwise it was evicted, and there is nothing to link to.
                ended_on = storage.read(np.array([slot]))[1].tobytes()
                self.open[whole("stream", stream, 0)] = int(last), ended_on
        for stream, checksum in state["resetting"]:
            self.resetting[whole("stream", stream, 0)] = whole("checksum", checksum, 0, 2**64)


def _checksum(obs: np.ndarray) -> int:
    return xxhash.xxh3_64_intdigest(obs.tobytes())
