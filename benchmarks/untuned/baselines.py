"""Stable-Baselines3 with its defaults: SAC for continuous actions, and DQN for discrete ones."""

from typing import Any

from gymnasium.spaces import Discrete
from tasks import TASKS, make, score


def train_baseline(task: str, normalize: bool, seed: int) -> float:
    from stable_baselines3 import DQN, SAC
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    envs: Any = DummyVecEnv([lambda: make(task)])
    envs = VecNormalize(envs) if normalize else envs
    cls = DQN if isinstance(envs.action_space, Discrete) else SAC
    model = cls("MlpPolicy", envs, seed=seed, device="cpu").learn(TASKS[task].steps)

    def policy(obs: Any) -> Any:
        action, _ = model.predict(envs.normalize_obs(obs) if normalize else obs, deterministic=True)
        return int(action) if cls is DQN else action

    return score(make(task), policy)
