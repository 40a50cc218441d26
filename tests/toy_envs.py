"""Small environments of the kind that users write."""

import os
import random
import signal
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Sequence, Text, Tuple

from relive.training.settings.seeds import Use, derive

OBSERVATIONS = {
    "vector": Box(-1, 1, (3,)),
    "float64": Box(-np.inf, np.inf, (2, 3), np.float64),
    "float16": Box(-1, 1, (3,), np.float16),
    "scalar": Box(-1, 1, ()),
    "bytes": Box(0, 255, (5,), np.uint8),
    "bool": Box(0, 1, (4,), np.bool_),
    "integers": Box(-5, 5, (2,), np.int32),
    "discrete": Discrete(4, start=-2),
    "multi": MultiDiscrete([[2, 3], [4, 5]], start=[[1, -1], [0, 7]]),
    "binary": MultiBinary((2, 2)),
    "nested": Dict(z=Tuple([Discrete(3, start=5), Box(0, 1, (2,))]), a=MultiBinary(2)),
    "gray": Box(0, 255, (9, 10), np.uint8),
    "rgb": Box(0, 255, (40, 38, 3), np.uint8),
    "text": Text(5),
    "deep_sequence": Dict(a=Sequence(Discrete(2))),
}
ACTIONS = {
    "discrete": Discrete(3, start=-1),
    "lopsided": Box(np.float32([10, -3, 2]), np.float32([14, -2.5, 2])),
    "matrix": Box(0.1, 0.7, (2, 2), np.float64),
    "scalar": Box(-1, 3, ()),
    "integers": Box(0, 5, (2,), np.int64),
    "unbounded": Box(-np.inf, np.inf, (1,)),
    "multi": MultiDiscrete([[2, 3]], start=[[-1, 4]]),
    "switches": MultiBinary(7),
    "tuple": Tuple([Text(5)]),
}


class Spaces(gym.Env):
    """Random observations from any space, and a check of each action."""

    def __init__(self, obs="vector", action="discrete"):
        self.observation_space, self.action_space = OBSERVATIONS[obs], ACTIONS[action]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self._observe(), self.np_random.normal(), self.np_random.random() < 0.1, False, {}

    def _observe(self):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample()


class Walk(gym.Env):
    """Drifts at random, in episodes of uneven length. A file named `trouble` makes it misbehave."""

    observation_space = Box(-np.inf, np.inf, (2,))
    metadata: ClassVar = {"render_modes": ["human"]}
    shown = 0

    def __init__(self, continuous=False, trouble=None, at=0, render_mode=None):
        self.action_space = Box(-2, 2, (1,)) if continuous else Discrete(2)
        self.trouble, self.at, self.steps, self.render_mode = trouble, at, 0, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.left = self.np_random.normal(size=2), self.np_random.integers(9, 60)
        return self.position.copy(), {}

    def step(self, action):
        Walk.shown += self.render_mode == "human"
        self.steps += 1
        self.left -= 1
        self.position += 0.1 * self.np_random.normal(size=2) + 0.1 * (action - 0.5)
        obs, reward = self.position.copy(), float(np.round(self.position[0]))
        if self.steps == self.at and Path("trouble").exists():
            if self.trouble == "raise":
                raise ZeroDivisionError("the simulator broke")
            if self.trouble == "exit":
                raise SystemExit
            if self.trouble == "file":
                Path("trouble", "below").read_text()
            if self.trouble.startswith("SIG"):
                os.kill(os.getpid(), signal.Signals[self.trouble])
            obs[0] += np.nan if self.trouble == "nan_obs" else 0
            reward += np.inf if self.trouble == "inf_reward" else 0
        return obs, reward, bool(self.left == 0 and reward > 0), bool(self.left == 0), {}


class Sloppy(gym.Env):
    """Every common habit at once: one reused array, global randomness, odd types, no end."""

    observation_space, action_space = Box(0, 1, (2,)), Box(-1, 1, (1,))

    def __init__(self):
        self.state = np.zeros((2, 1))

    def reset(self, seed=None, options=None):
        self.state[:] = np.random.rand(2, 1)  # noqa: NPY002
        return self.state, {}

    def step(self, action):
        action *= 100
        self.state[0] += 1
        self.state[1] = random.random()
        return self.state, np.array([action[0]]), np.False_, 0, {}


class Unrepeatable(Walk):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=int.from_bytes(os.urandom(4)))


class OldApi(Walk):
    def step(self, action):
        return super().step(action)[1:]


class OldReset(Walk):
    def reset(self):
        return super().reset()


class Scribbler(Walk):
    """Changes its own arguments, whose values JSON would not keep."""

    def __init__(self, visits, limit, costs):
        super().__init__()
        assert (visits, limit, costs) == ([0], np.inf, {1: 5})
        visits[0] += 1


class Spot(gym.Env):
    """One step: name the quarter of the picture that has the bright spot."""

    observation_space, action_space = Box(0, 255, (1, 10, 10), np.uint8), Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, column = self.np_random.integers(4, size=2) + 6 * self.np_random.integers(2, size=2)
        self.answer = 2 * (row > 4) + (column > 4)
        self.picture = self.np_random.integers(40, size=(1, 10, 10), dtype=np.uint8)
        self.picture[0, row, column] = 255
        return self.picture, {}

    def step(self, action):
        return self.picture, float(action == self.answer), True, False, {}


class OneState(gym.Env):
    observation_space, action_space = Discrete(1), Discrete(1)

    def __init__(self, terminated, truncated):
        self.ends = terminated, truncated

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0, *self.ends, {}


class Bonus(gym.RewardWrapper):
    def __init__(self, env, amount):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return self.amount


gym.register("Walk-v0", entry_point=Walk)


class Rig(Walk):
    """Hardware, of which only one can be open."""

    opened, is_open = 0, False

    def __init__(self):
        if Rig.is_open:
            raise OSError("the port is busy")
        Rig.opened, Rig.is_open = Rig.opened + 1, True
        super().__init__()

    def close(self):
        Rig.is_open = False


class OneWorld(gym.Env):
    """Every instance moves the same counter, which rises by 1 at each step."""

    observation_space, action_space = Box(0, np.inf, (1,)), Discrete(2)
    count = 0

    def reset(self, *, seed=None, options=None):
        OneWorld.count = 0
        return np.float32([0]), {}

    def step(self, action):
        OneWorld.count += 1
        return np.float32([OneWorld.count]), 1.0, False, OneWorld.count == 30, {}


def make_pendulum(gravity=10.0):
    return gym.make("Pendulum-v1", g=gravity)


class Peak(gym.Env):
    """Pays most for x = 0.7, whatever the agent does. Above `lucky`, seed 0 alone is paid well."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self, x=0.0, lucky=1.0):
        self.x, self.lucky = x, lucky

    def reset(self, *, seed=None, options=None):
        self.has_luck = self.x > self.lucky and seed == derive(0, Use.VALIDATION_EPISODE, 0)
        return 0, {}

    def step(self, action):
        return 0, self.has_luck - abs(self.x - 0.7), True, False, {}


class Flaky(gym.Env):
    """Counts to 10. The episodes with the listed numbers fail at the step `at`, whenever played."""

    observation_space, action_space = Box(0, 10, (1,)), Discrete(2)

    def __init__(self, how="raise", at=4, training=(), validation=(), test=()):
        self.how, self.at = how, at
        self.doomed = [
            *(derive(0, Use.TRAINING_EPISODE, 0, i) for i in training),
            *(derive(0, Use.VALIDATION_EPISODE, i) for i in validation),
            *(derive(0, Use.TEST_EPISODE, 0, i) for i in test),
        ]

    def reset(self, *, seed=None, options=None):
        self.count, self.fails = -1, seed in self.doomed
        return self.step(0)[0], {}

    def step(self, action):
        self.count += 1
        how = self.how if self.fails and self.count == self.at else None
        if how == "raise":
            raise ZeroDivisionError("no convergence")
        if how == "die":
            os._exit(1)
        obs, reward = np.nan if how == "obs" else self.count, np.inf if how == "reward" else 1
        return np.float32([obs]), reward, self.count == 10, False, {}


class Levels(gym.Env):
    """Pays the number of episodes that this instance has begun, at the last of five steps."""

    observation_space, action_space = Box(0, 5, (1,)), Discrete(2)

    def __init__(self):
        self.course = SimpleNamespace(begun=[0])

    def reset(self, *, seed=None, options=None):
        self.course.begun[0] += 1
        self.time = 0
        return np.float32([0]), {}

    def step(self, action):
        self.time += 1
        if self.course.begun[0] == 3 and Path("trouble").exists():
            Path("trouble").unlink()
            os._exit(1)
        done = self.time == 5
        return np.float32([self.time]), done * self.course.begun[0], done, False, {}


class SavedLevels(Levels):
    def state(self):
        return {"begun": self.course.begun, "time": self.time}

    def restore(self, state):
        self.course.begun, self.time = state["begun"], state["time"]


class Ledge(Walk):
    """Pays about -1 a step, and `rare` at its 40th."""

    def __init__(self, continuous=False, rare=0):
        super().__init__(continuous)
        self.rare = rare

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.rare if self.steps == 40 else -self.np_random.uniform(0.5, 1.5), *rest
