"""How often the last policy reaches its goal, with `memory=her` and without.

The arm is panda-gym's. Runs are kept in outputs/hindsight, so an interrupted table carries on where
it stopped.
"""

import argparse
import re
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete
from harness import ROOT, print_table, read_json, run_command

BITS = "env=hindsight:Bits steps=5e4"
REACH = "env=panda_gym:PandaReach-v3 steps=1e4"
PUSH = "env=panda_gym:PandaPush-v3 steps=1.5e5 agent=sac agent.gamma=0.95 batch_size=128"
SEEDS = {
    f"{BITS} memory=her": 3,
    f"{REACH} memory=her": 3,
    f"{PUSH} memory=her": 1,
    f"{BITS} memory=vanilla": 3,
    f"{REACH} memory=vanilla": 3,
}
EPISODES = 200


class Bits(gym.Env[Any, Any]):
    """Match 15 random bits in 15 flips. Any other step costs 1 (Andrychowicz et al. 2017)."""

    observation_space = Dict(
        {key: Box(0, 1, (15,)) for key in ("observation", "achieved_goal", "desired_goal")}
    )
    action_space = Discrete(15)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.state, self.goal = self.np_random.integers(2, size=(2, 15)).astype(np.float32)
        self.flips_left = 15
        return self._observation(), {}

    def step(self, action: Any) -> Any:
        self.state = abs(self.state - (np.arange(15) == action))
        self.flips_left -= 1
        won = bool(self.compute_terminated(self.state, self.goal, {}))
        return self._observation(), won - 1.0, won, not self.flips_left, {"is_success": won}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return self.compute_terminated(achieved, desired, info) - 1.0

    def compute_terminated(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> Any:
        return np.equal(achieved, desired).all(-1)

    def _observation(self) -> dict[str, np.ndarray]:
        return {"observation": self.state, "achieved_goal": self.state, "desired_goal": self.goal}


def success(command: str, seed: int) -> str:
    folder = ROOT / "outputs" / "hindsight" / re.sub(r"\W+", "_", f"{command} {seed}")
    if not (folder / "evaluation.json").exists():
        quickly = "eval.every=0", "eval.episodes=1"
        run_command("train", *command.split(), *quickly, f"seed={seed}", f"out={folder}")
        run_command("evaluate", f"run={folder}", f"episodes={EPISODES}")
    return f"{read_json(folder / 'evaluation.json')['success']:.1%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a regular expression of rows to run")
    only = parser.parse_args().only
    rows = [
        [f"`{command}`", ", ".join(success(command, seed) for seed in range(count))]
        for command, count in SEEDS.items()
        if re.search(only, command)
    ]
    print_table(["Command", f"Success of each seed in {EPISODES} episodes"], rows)
