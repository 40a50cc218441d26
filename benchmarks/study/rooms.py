"""A task whose rewards can be made as rare as one likes."""

import gymnasium as gym
import numpy as np

MOVES = ((0.1, 0.0), (-0.1, 0.0), (0.0, 0.1), (0.0, -0.1))
TIME_LIMIT = 60


class Room(gym.Env):
    """A square floor from -1 to 1. Reaching a target of side `width` pays 1 and ends the episode.

    The target is centred on (0.6, 0.6). Episodes start to its lower left, and last up to 60 steps.
    """

    observation_space = gym.spaces.Box(-1, 1, (2,))
    action_space = gym.spaces.Discrete(len(MOVES))

    def __init__(self, width: float = 0.3) -> None:
        self.reach = width / 2

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.x, self.y = self.np_random.uniform(-1, 0.2, 2).tolist()
        self.time = 0
        return np.array((self.x, self.y), np.float32), {}

    def step(self, action: int) -> tuple:
        right, up = MOVES[action]
        self.x, self.y = min(1, max(-1, self.x + right)), min(1, max(-1, self.y + up))
        self.time += 1
        won = max(abs(self.x - 0.6), abs(self.y - 0.6)) < self.reach
        return np.array((self.x, self.y), np.float32), float(won), won, self.time == TIME_LIMIT, {}


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for width in (0.3, 1.2):
        env, wins = Room(width), 0
        for seed in range(5000):
            env.reset(seed=seed)
            wins += any(env.step(move)[2] for move in rng.integers(len(MOVES), size=TIME_LIMIT))
        print(f"Random play reaches a target of side {width} in {wins / 5000:.1%} of episodes.")
