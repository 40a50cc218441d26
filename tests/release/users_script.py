"""The replay memory, used as the manual of the latest release shows.

It runs beside release 0.1.0's recorded runs, and leaves what it computed in `found`.
"""

import gymnasium as gym
import numpy as np

from relive.memory import (
    LAP,
    Batch,
    DamagedError,
    Fifo,
    FullStorage,
    Memory,
    MemoryBank,
    Proportional,
    Rank,
    RefusedError,
    Reservoir,
    Retention,
    RewardRetention,
    Sampler,
    SharedStorage,
    Surprise,
    Transitions,
    Uniform,
    pour,
)
from relive.training import load_policy

found = {}


class First(Sampler):
    def sample(self, count):
        return np.zeros(count, int), None


class Poorest(Retention):
    def victim(self):
        return int(self.table.rewards.argmin())


def filled(env, **parts):
    memory = Memory(60, env.observation_space, env.action_space, seed=0, **parts)
    env.action_space.seed(0)
    obs, _ = env.reset(seed=0)
    for step in range(90):
        action = env.action_space.sample()
        next_obs, reward, terminated, truncated, _ = env.step(action)
        memory.add(obs, action, reward, next_obs, terminated, truncated, stream=0, error=None)
        obs = env.reset()[0] if terminated or truncated else next_obs
        memory.anneal(step)
        ids = memory.sample(4, gamma=0.99, n_step=3, reward_clip=None).ids
        memory.update_priorities(ids, ids % 7)
    memory.end_episode(stream=0)
    return memory


pendulum = gym.make("Pendulum-v1")
kinds = {
    "uniform": (FullStorage(), Uniform(replacement=True), Fifo()),
    "per": (SharedStorage(frames=1), Proportional(0.6, 0.4, 100, 1e-6), RewardRetention(0.7, 0.4)),
    "rank": (FullStorage(), Rank(alpha=0.7, beta=0.5, beta_steps=100, resort=0.1), Reservoir()),
    "lap": (FullStorage(), LAP(alpha=0.4), Surprise()),
    "own": (FullStorage(), First(), Poorest()),
}
for name, (storage, sampler, retention) in kinds.items():
    memory = filled(pendulum, storage=storage, sampler=sampler, retention=retention)
    memory.save(name + "_buffer")
    own = {"sampler": First(), "retention": Poorest()} if name == "own" else {}
    batch = Memory.load(name + "_buffer", **own).sample(8, 0.9, 2)
    obs, action, reward, next_obs, discount, weight, ids, mean_steps = batch
    assert isinstance(batch, Batch) and memory.nbytes > 0 and len(memory) == memory.capacity
    found[name] = [*reward, *discount, *weight, *ids, mean_steps]

memory = filled(pendulum)
*columns, ids, next_ids = data = memory.dataset()
assert isinstance(data, Transitions) and len(columns) == 6
poured, extended = (Memory(99, memory.observation_space, memory.action_space, 1) for _ in range(2))
extended.extend(*columns, stream=0, error=None)
found["poured"] = [pour("uniform_buffer", poured), *extended.dataset().next_ids]
found["windows"] = [*memory.sample_windows(2, 3).reward.flat, *memory.sample_states(2).flat]

bank = MemoryBank({"own": extended, "demos": poured}, shares={"own": 0.75, "demos": 0.25})
batch = bank.sample(8)
bank.update_priorities(batch.ids, batch.reward)
bank.shares = {"own": 1, "demos": 1}
found["bank"] = [len(bank), len(bank["own"]), *batch.reward, *batch.weight, *bank.sample(4).ids]
poured.clear()

try:
    Memory.load("own_buffer")
except RefusedError:
    found["refused"] = [1]
with open("lap_buffer/manifest.json", "a") as file:  # noqa: PTH123
    file.write("]")
try:
    Memory.load("lap_buffer")
except DamagedError:
    found["damaged"] = [1]

found["policy"] = [*load_policy("ddpg", checkpoint="last")(pendulum.reset(seed=0)[0])]
found["run's memory"] = [len(Memory.load("ddpg", name=None))]
