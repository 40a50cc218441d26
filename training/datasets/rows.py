"""From the rows that someone logged to true transitions.

Rows that are certainly not steps are dropped and counted. A file that leaves doubt is refused.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import xxhash

from ...common.nested import list_parts, part_name
from .steps import Spaces, Steps, differs

_MOST_COPIES = 1024
"""How many copies of an environment may take turns in a file."""
_SAMPLED_ROWS, _SAMPLED_FEATURES = 1000, 500
_SAY_SO = "If each row is the step after the one before, add load_buffer_ordered=true"
_RESETS = "in which a vector environment only reset"


class Rows:
    """A file's rows. `ordered` is the user's word that each is the step after the one before.

    Without next observations, `steps.next_obs` starts as the following rows' observations.
    """

    def __init__(
        self,
        steps: Steps,
        spaces: Spaces,
        limit: int | None,
        ordered: bool,
        say: Callable[[str], object],
    ) -> None:
        self.steps, self.spaces, self.limit = steps, spaces, limit
        self.ordered, self.say = ordered, say
        self.numbers = np.arange(len(steps.reward))
        """Each row's position in the file."""

    def with_next_observations(self) -> Steps:
        """The transitions of a file that has next observations, and so may be in any order."""
        self._drop(self._unfilled(has_next=True), "that were never filled")
        obs, next_obs = _hashes(self.steps.obs), _hashes(self.steps.next_obs)
        self._check_not_aliased(obs, next_obs)
        rows = np.arange(len(obs))
        if (copies := _count_copies(obs, next_obs, self.steps.done)) > 1:
            self._keep(order := np.argsort(rows % copies, kind="stable"))
            obs, next_obs = obs[order], next_obs[order]
        steps, done, jumps = self.steps, self.steps.done, np.append(next_obs[:-1] != obs[1:], True)
        self._check_time_limits(jumps)
        ends = np.flatnonzero(done[1:-1]) + 1
        unmarked = jumps & ~done
        if _most(unmarked[ends - 1] & ~jumps[ends]) and unmarked.sum() <= 2 * len(ends) + copies:
            raise self._late_flags(ends[0])

        # An episode's end that leads on to another row shows an autoreset of one kind or the other.
        distinct = (_sole_row(obs, obs) >= 0).mean() > 0.9  # Then equal observations are no chance.
        leads_to = _sole_row(obs, next_obs) if distinct else np.full(len(obs), -1)
        for flag in (steps.terminated, done & ~steps.terminated):
            follows = ~jumps[flag & (self.numbers < self.numbers.max() + 1 - copies)]
            if follows.sum() > 0.9 * len(follows) and np.ptp(obs):
                leads_to = np.where(flag & ~jumps, rows + 1, leads_to)
        linked = done & (leads_to >= 0)
        ends = np.flatnonzero(linked & (leads_to != rows))
        if (distinct or _most(linked[done])) and self._are_resets(ends, leads_to[ends], jumps):
            self._drop(leads_to[ends], _RESETS)
            return self.steps.cut_at_jumps()
        if _most(linked[done]) or _most(linked[done & ~steps.terminated]):
            linked = done.copy()  # So do the ends whose following rows were not logged.
        linked[-1] |= next_obs[-1] == obs[0] and (distinct or linked.any())  # As np.roll leaves it.
        steps.next_obs[linked] = steps.obs[linked]
        self._drop(linked & ~steps.terminated, "whose next observation is another episode's first")
        return self.steps.cut_at_jumps()

    def from_following_rows(self, has_last: bool) -> Steps:
        """The transitions of a file with no next observations, but perhaps one after its end."""
        count = len(self.numbers)
        self._drop(self._unfilled(has_next=False), "that were never filled")
        gaps = np.diff(self.numbers, append=count if has_last else -1) != 1
        self._check_time_limits(gaps)
        if not self.ordered:
            self._check_order(gaps, is_shown=has_last)
        known, resets = ~self.steps.done & ~gaps, np.zeros(len(gaps), bool)
        ends = np.flatnonzero((self.steps.done & ~gaps)[:-1])
        if self._are_resets(ends, ends + 1, gaps):
            known[ends], resets[ends + 1] = True, True
        self.say("the next observations are taken from each following row")
        return self._with_outcomes(known, resets, _RESETS)

    def from_rlds(self, is_order_shown: bool) -> Steps:
        """The transitions of a file whose flags mark rows that hold only a final observation."""
        steps, finals = self.steps, self.steps.done
        if steps.reward[finals].any() and not steps.reward[np.roll(finals, 1)].any():
            raise ValueError(
                f"row {np.flatnonzero(finals & (steps.reward != 0))[0]:,} holds a final "
                "observation but has a reward, and no episode's first row has one. Put each "
                "reward in the row of the action that earned it"
            )
        ends = (np.append(x[1:], False) & ~finals for x in (steps.terminated, steps.truncated))
        self.steps = steps._replace(terminated=next(ends), truncated=next(ends))
        gaps = np.append(finals[:-1], True)
        if not self.ordered:
            self._check_order(gaps, is_order_shown)
        return self._with_outcomes(~gaps, finals, "that hold only a final observation")

    def _with_outcomes(self, known: np.ndarray, not_steps: np.ndarray, which: str) -> Steps:
        """Keep the steps whose next observation is `known`, and terminations, which need none."""
        self.steps.next_obs[~known] = self.steps.obs[~known]
        unknown = (~known & ~self.steps.terminated)[~not_steps]
        self._drop(not_steps, which)
        self._drop(unknown, "whose next observation the file does not show")
        cut = (np.diff(self.numbers, append=-1) != 1) & ~self.steps.terminated
        return self.steps._replace(truncated=self.steps.truncated | cut)

    def _drop(self, rows: np.ndarray, which: str) -> None:
        if len(dropped := self.numbers[rows]) == len(self.numbers):
            raise ValueError(f"it has only rows {which}")
        if len(dropped):
            self.say(f"left out {len(dropped):,} rows {which} (the first is row {dropped.min():,})")
            self._keep(~np.isin(self.numbers, dropped))

    def _keep(self, rows: np.ndarray) -> None:
        self.steps, self.numbers = self.steps.take(rows), self.numbers[rows]

    # Rows that are not steps.

    def _unfilled(self, has_next: bool) -> np.ndarray:
        """The rows of zeros in arrays that were allocated in advance, or padded."""
        steps = self.steps
        zero, to_zero = ~differs(steps.obs, 0), ~differs(steps.next_obs, 0) & has_next
        blank = zero & ~differs(steps.action, 0) & (steps.reward == 0) & (to_zero == has_next)
        is_vector = steps.obs.ndim > 1 and (blank[-1] or (blank[1:] & blank[:-1]).any())
        if (has_next or is_vector) and not (zero & ~blank).any():  # No real step starts from zero.
            return np.asarray(blank | to_zero & ~steps.terminated)
        # Such steps can be real, but not for longer than an episode, or far longer at the very end.
        edges = np.flatnonzero(np.diff(blank & ~steps.done, prepend=False, append=False))
        lengths, found = edges[1::2] - edges[::2], np.zeros(len(blank), bool)
        for start, length in zip(edges[::2], lengths, strict=True):
            at_end = start + length == len(blank) and length > 2 * lengths[:-1].max(initial=1)
            found[start : start + length] = at_end or length > (self.limit or np.inf)
        return found

    def _are_resets(self, ends: np.ndarray, after: np.ndarray, gaps: np.ndarray) -> bool:
        """Whether the rows `after` these episodes' ends lead from a final observation to a first.

        Gymnasium's vector environments take such a step, with no flag and a reward of 0.
        """
        steps = self.steps
        if not len(ends) or _most(steps.done[after]) or np.ptp(steps.reward[after]):
            return False
        last, lengths = self._episodes(gaps)
        timed = lengths[1:][self._times_out(last)[1:] & steps.done[last[:-1]]]
        if self.limit and _most(timed == self.limit + 1):
            return True
        if steps.reward[after].any() or _most(timed == self.limit):
            return False
        if not differs(steps.obs[after], steps.obs[0]).any():  # Every episode starts alike.
            return False
        if not differs(steps.next_obs[after], steps.obs[0]).any():
            return True
        into, out = self._mean_change(ends), self._mean_change(after)
        if self.ordered or max(into, out) > 2 * min(into, out):
            return out > 2 * into
        raise ValueError(
            f"row {self.numbers[after[0]]:,}, like each that follows an episode's end, has a "
            f"reward of 0, and may be one {_RESETS}. If so, remove those rows. {_SAY_SO}"
        )

    # Refusals.

    def _check_not_aliased(self, obs: np.ndarray, next_obs: np.ndarray) -> None:
        """An environment may change its observation in place, so that one value is logged twice."""
        rows, unpack = np.flatnonzero(~self.steps.done[:-1]), self.spaces.fields.obs.unpack
        same = (obs == next_obs)[rows]
        # A step that changes nothing is followed by another from the same observation.
        lone = rows[same & (_sole_row(obs, obs)[rows] >= 0)]
        suspects = {(): lone if len(lone) > len(obs) / 4 else rows[:0]}
        parts = (list_parts(unpack(x)) for x in (self.steps.obs, self.steps.next_obs))
        linking = []
        for (route, before), (_, after) in zip(*parts, strict=True):
            jumps = differs(after[:-1], before[1:])[rows]
            if differs(before, after)[rows].any():
                linking.append(jumps.mean() < 0.01)
            elif same.all() or _most(jumps):
                suspects[route] = rows[jumps]
        for route, found in suspects.items():
            if len(found) and (not route or same.all() or all(linking)):
                raise ValueError(
                    f"{part_name('observations', route)} and its next value are equal in row "
                    f"{self.numbers[found[0]]:,} and others, though it changes from row to row. "
                    "One array was logged twice: copy the observation before each step"
                )

    def _check_time_limits(self, gaps: np.ndarray) -> None:
        """Refuse what would join two episodes, or take a time limit for a termination."""
        terminated, timeouts, limit = self.steps.terminated, self.steps.truncated, self.limit
        if timeouts.any() and terminated[timeouts].all():
            raise ValueError(
                f"every timeout is also a terminal, from row {self.numbers[timeouts][0]:,} on, as "
                "where terminals holds `done`. If those were not true ends, save terminals & "
                "~timeouts; if they were, save timeouts & ~terminals"
            )
        if limit is None or timeouts[:-1].any():
            return
        last, lengths = self._episodes(gaps)
        if len(long := self.numbers[last[lengths > limit]]):
            raise ValueError(
                f"episodes here end after {limit:,} steps, but the one in row {long[0]:,} is "
                "longer, and the file does not show where it ended. Mark those steps in timeouts"
            )
        if len(timed := self.numbers[last[terminated[last] & (lengths == limit)]]):
            raise ValueError(
                f"terminals is set at the time limit of {limit:,} steps, in row {timed[0]:,}, and "
                "no timeout is, so time limits cannot be told from true ends. Mark them in "
                "timeouts instead"
            )

    def _check_order(self, gaps: np.ndarray, is_shown: bool) -> None:
        """Refuse the rows unless their layout, the time limit or their values show their order."""
        steps, done, limit = self.steps, self.steps.done, self.limit or np.inf
        last, lengths = self._episodes(gaps)
        timed = lengths[self._times_out(last)]
        if len(timed) > 2 and timed[0] > 1 and set(timed[1:] - timed[0]) in ({0}, {1}):
            limit = timed[0]  # The file keeps a time limit of its own.
        on_time = np.isin(timed, [limit, limit + 1])
        if on_time.any() and len(long := self.numbers[last[lengths > limit + 1]]):
            raise _disorder(f"the episode that ends in row {long[0]:,} is longer than the others")
        if not len(rows := np.flatnonzero(~done & ~gaps)):
            return
        if not (is_shown or (len(on_time) and on_time.all())):
            if len(pairs := self.numbers[:-1][steps.truncated[:-1] & steps.truncated[1:]]):
                raise _disorder(f"row {pairs[0]:,} and the next both time out")
            self._check_neighbours(rows)
        ends = np.flatnonzero(done[1:-1] & ~gaps[1:-1] & ~gaps[:-2]) + 1
        if len(ends):
            before, after, usual = map(self._mean_change, (ends - 1, ends, rows))
            if before > 3 * max(after, usual):
                raise self._late_flags(ends[0])

    def _check_neighbours(self, rows: np.ndarray) -> None:
        """In order, an observation is significantly nearer to the next row than to any later."""
        features = self._features(self.steps.obs)
        farthest = max(2, min(_MOST_COPIES, len(features) // 4))
        if not len(rows := _some(rows[rows + farthest < len(features)])):
            raise _disorder("it is too short to show their order")
        own = features[rows]
        nearest = abs(features[rows + 1] - own).mean(axis=1)
        for lag in range(2, farthest + 1):
            excess = abs(features[rows + lag] - own).mean(axis=1) - nearest
            if excess.mean() <= 3 * excess.std() / np.sqrt(len(rows)):
                raise _disorder(
                    f"from row {self.numbers[rows[0]]:,} on, observations are no nearer to the "
                    f"next row than to the one {lag} later"
                )

    def _late_flags(self, row: int) -> ValueError:
        return ValueError(
            f"the observations start afresh before row {self.numbers[row]:,}, which is marked as "
            "an end, so the flags seem to mark first steps. Mark each episode's last step"
        )

    # Measures.

    def _episodes(self, gaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last row and the length of each episode, or of each piece between `gaps`."""
        last = np.flatnonzero(np.append((self.steps.done | gaps)[:-1], True))
        return last, np.diff(last, prepend=-1)

    def _times_out(self, rows: np.ndarray) -> np.ndarray:
        """A timeout in the file's last row may only mean that the recording stopped."""
        cut = self.steps.truncated[rows] & ~self.steps.terminated[rows]
        return np.asarray(cut & (rows < len(self.numbers) - 1))

    def _mean_change(self, rows: np.ndarray) -> float:
        """How far the observation moves in these rows."""
        steps = self.steps.take(_some(rows))
        before, after = self._features(steps.obs), self._features(steps.next_obs)
        return float(abs(after - before).mean())

    def _features(self, obs: np.ndarray) -> np.ndarray:
        """A fixed sample of the observations' numbers, in units of their standard deviations."""

        def numbers(packed: np.ndarray) -> Any:
            parts = list_parts(self.spaces.fields.obs.unpack(packed))
            flat = (part.reshape(len(packed), -1) for _, part in parts)
            shuffled = np.random.default_rng(0).permutation
            picked = [x[:, shuffled(x.shape[1])[:_SAMPLED_FEATURES]] for x in flat]
            return np.hstack(picked, dtype=np.float64)

        spread = numbers(self.steps.obs[_some(np.arange(len(self.numbers)))]).std(axis=0)
        return np.asarray(numbers(obs) / np.where(spread > 0, spread, np.inf))


def _disorder(sign: str) -> ValueError:
    return ValueError(
        f"it has no next_observations, and its rows may be shuffled, or interleaved from several "
        f"environments: {sign}. Save next_observations too. {_SAY_SO}"
    )


def _count_copies(obs: np.ndarray, next_obs: np.ndarray, done: np.ndarray) -> int:
    """How many environments take turns: the lag at which next observations come back."""
    lags = range(1, min(_MOST_COPIES, len(obs) // 2) + 1)
    if not lags or not len(rows := _some(np.flatnonzero(~done[: -len(lags)]))):
        return 1
    shares = [(next_obs[rows] == obs[rows + lag]).mean() for lag in lags]
    return lags[np.argmax(shares)] if max(shares) > 0.9 > shares[0] else 1


def _hashes(obs: np.ndarray) -> np.ndarray:
    rows: Any = np.ascontiguousarray(obs).reshape(len(obs), -1)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, rows), np.uint64, len(obs))


def _sole_row(obs: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The row of `obs` that equals each of `wanted`, or -1 unless there is exactly one."""
    values, rows, counts = np.unique(obs, return_index=True, return_counts=True)
    at = np.searchsorted(values, wanted) % len(values)
    return np.where((values[at] == wanted) & (counts[at] == 1), rows[at], -1)


def _some(rows: np.ndarray) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:_SAMPLED_ROWS])


def _most(truths: np.ndarray) -> bool:
    return bool(2 * truths.sum() > len(truths))
