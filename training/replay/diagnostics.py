"""What the replay memories are doing, for TensorBoard. docs/diagnostics.md explains each curve."""

import numpy as np

from ...common.state import State
from ...memory import Memory
from ...memory.table import TOTALS
from ..logs.board import Board

_SAMPLE = 2048
"""How many transitions the histograms look at, so that their cost does not grow with the memory."""


class Diagnostics:
    def __init__(self) -> None:
        self.totals: dict[str, list[float]] = {}
        """Each memory's running totals when it was last looked at."""

    def log(self, memories: dict[str, Memory], board: Board, step: int) -> None:
        periods = {name: self._period(name, memory) for name, memory in memories.items()}
        replayed = sum(period["replayed"] for period in periods.values())
        for name, memory in memories.items():
            values, samples = _flow(periods[name]), {}
            values |= {"fill": len(memory) / memory.capacity, "ram_mb": memory.nbytes / 1e6}
            if len(memories) > 1:
                values["size"] = len(memory)
                values["batch_share"] = periods[name]["replayed"] / max(1, replayed)
            if len(memory):
                slots = _some_slots(len(memory), step)
                values |= {f"rewards_{sign}": x for sign, x in memory.table.reward_shares().items()}
                values["replays"] = float(memory.table.replays[slots].mean())
                samples["td_error"] = memory.table.errors[slots]
                if (priorities := memory.sampler.priorities(slots)) is not None:
                    samples["priority"] = priorities / priorities.mean()
                for kind, part in memory.parts().items():
                    values |= {f"{kind}/{tag}": float(x) for tag, x in part.curves().items()}
            prefix = f"memory/{name}/" if len(memories) > 1 else "memory/"
            board.write(
                step,
                {prefix + tag: value for tag, value in values.items()},
                {prefix + tag: sample for tag, sample in samples.items()},
            )

    def reset_totals(self, memories: dict[str, Memory]) -> None:
        for name, memory in memories.items():
            self._period(name, memory)

    def state(self) -> State:
        return {"totals": self.totals}

    def restore(self, state: State) -> None:
        self.totals = {name: [*map(float, totals)] for name, totals in state["totals"].items()}

    def _period(self, name: str, memory: Memory) -> dict[str, float]:
        now = memory.table.tally[: len(TOTALS)]
        change = now - self.totals.get(name, 0)
        self.totals[name] = now.tolist()
        return dict(zip(TOTALS, change.tolist(), strict=True))


def effective_share(weights: np.ndarray) -> float:
    """Kish's effective sample size, as a share of the batch: 1 where the weights are equal."""
    return float(weights.sum()) ** 2 / max(1e-30, len(weights) * float(weights @ weights))


def _flow(period: dict[str, float]) -> dict[str, float]:
    means = {}
    if period["replayed"]:
        means["sampled_age"] = period["replayed_age"] / period["replayed"]
    if forgotten := period["forgotten"]:
        means["forgotten_age"] = period["forgotten_age"] / forgotten
        means["forgotten_replays"] = period["forgotten_replays"] / forgotten
        means["forgotten_unseen"] = period["unseen"] / forgotten
    return means


def _some_slots(size: int, step: int) -> np.ndarray:
    """Drawn from a generator of their own, so that looking never changes training."""
    if size <= _SAMPLE:
        return np.arange(size)
    return np.random.default_rng(step).integers(size, size=_SAMPLE)
