"""The Blind Cliffwalk of Schaul et al. 2016 (appendix B.1), which draws docs/cliffwalk.png.

There are n states. The right action alternates from state to state and advances, the wrong one
ends the episode, and finishing pays 1. The memory holds the transitions of all 2^n action
sequences, so the one reward is hidden among failures.
"""

import itertools
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
from gymnasium.spaces import Discrete
from harness import ROOT, print_table

from relive.memory import Memory, Proportional, Sampler, Uniform

SIZES, SEEDS = (2, 4, 6, 8, 10, 12), range(7)
SAMPLERS: dict[str, Callable[[], Sampler]] = {
    "uniform": lambda: Uniform(replacement=True),
    "proportional, α = 0.6": lambda: Proportional(alpha=0.6, epsilon=1e-6),
}


def updates_to_learn(n: int, sampler: Sampler, seed: int) -> int:
    """Tabular Q-learning, one unweighted sample an update, until the MSE is under 1e-3."""
    rng, gamma = np.random.default_rng(seed), 1 - 1 / n
    memory = Memory(2 ** (n + 1) - 2, Discrete(n), Discrete(2), seed, sampler=sampler)
    for sequence in rng.permutation(2**n).tolist():
        for state in range(n):
            action = sequence >> state & 1
            right, last = action == state % 2, state == n - 1
            memory.add(state, action, right and last, (state + 1) % n, last or not right, False)
            if not right:
                break

    truth, states = np.zeros((n, 2)), np.arange(n)
    truth[states, states % 2] = gamma ** (n - 1 - states)
    q = rng.normal(0, 0.1, (n, 2))
    for update in itertools.count(1):
        batch = memory.sample(1, gamma)
        taken = batch.obs[0], batch.action[0]
        error = batch.reward[0] + batch.discount[0] * max(q[batch.next_obs[0]]) - q[taken]
        q[taken] += error / 4
        memory.update_priorities(batch.ids, np.array([error], np.float32))
        if np.vdot(q - truth, q - truth) < 1e-3 * q.size:
            return update
    raise AssertionError


def main() -> None:
    figure, axes = plt.subplots(figsize=(6, 3.8), layout="constrained")
    held, rows = [2 ** (n + 1) - 2 for n in SIZES], []
    for name, make in SAMPLERS.items():
        counts = np.array([[updates_to_learn(n, make(), seed) for seed in SEEDS] for n in SIZES])
        low, median, high = np.quantile(counts, [0, 0.5, 1], axis=1)
        axes.loglog(held, median, "o-", label=name)
        axes.fill_between(held, low, high, alpha=0.2)
        rows.append([name, f"{median[-1]:,.0f}", f"{low[-1]:,.0f} to {high[-1]:,.0f}"])
    axes.set(xlabel="transitions in the memory", ylabel="updates to learn Q")
    axes.set_title(f"Blind Cliffwalk: median and range of {len(SEEDS)} seeds")
    axes.legend(frameon=False)
    figure.savefig(ROOT / "docs" / "cliffwalk.png", dpi=120)
    print_table([f"Updates at n = {SIZES[-1]}", "Median", "Range"], rows)


if __name__ == "__main__":
    main()
