"""Every public name of release 0.1.0, used as its manual did. Never edit it.

It runs beside a trained Pendulum run named `ddpg`, and leaves what it computed in `found`.
"""

import gymnasium as gym
import numpy as np
import torch

from relive.agents import (
    DDPG,
    DQN,
    Agent,
    AgentOptions,
    DDPGOptions,
    DQNOptions,
    Inputs,
    Policy,
    Update,
    build_agent,
)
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


cartpole, pendulum = gym.make("CartPole-v1"), gym.make("Pendulum-v1")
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

common = {
    "hidden": [8], "scale_obs": False, "gamma": 0.9, "loss": "mse", "lr": 0.01, "lr_final": None,
    "lr_steps": 10, "max_grad_norm": None, "tau": 0.1, "target_every": 0,
}  # fmt: skip
assert AgentOptions(**common).gamma == 0.9
dqn = DQNOptions(
    **common, double=True, dueling=True, epsilon=0.5, epsilon_final=0.1, epsilon_steps=9,
    epsilon_hold=1,
)  # fmt: skip
td3 = DDPGOptions(
    **common, noise="ou", ou_theta=0.15, sigma=0.1, sigma_final=None, sigma_steps=9, twin=True,
    smoothing=0.2, smoothing_clip=0.5, actor_delay=2,
)  # fmt: skip
for cls, options, env in ((DQN, dqn, cartpole), (DDPG, td3, pendulum)):
    spaces, memory = (env.observation_space, env.action_space), filled(env)
    built, _ = build_agent(cls, *spaces, options, 0, engine="auto", device="cpu")
    for name, agent in (("built", built), ("made", cls(*spaces, options, 0))):
        assert isinstance(agent, Agent) and isinstance(agent.policy, Policy)
        for step in range(1, 5):
            agent.advance(step)
            td_errors, metrics = update = agent.update(batch := memory.sample(8))
        assert isinstance(update, Update)
        inputs = Inputs(*(torch.tensor(x) for x in agent.inputs(batch)))
        agent.end_episode(0)
        agent.restore(agent.state())
        found[f"{name} {cls.__name__}"] = [
            *td_errors, *(metrics[key] for key in sorted(metrics)), *agent.learn(inputs).td_errors,
            *agent.td_errors(batch), *agent.value(batch.obs), *agent.act(batch.obs).flat,
            *Policy.from_state(agent.policy.state())(batch.obs).flat, *agent.act_randomly(2).flat,
        ]  # fmt: skip

found["policy"] = [*load_policy("ddpg", checkpoint="last")(pendulum.reset(seed=0)[0])]
found["run's memory"] = [len(Memory.load("ddpg", name=None))]
