"""DQN with prioritized replay, in a loop of your own: `python examples/plain_dqn.py`.

`train.py` runs the same loop, with evaluations, curves and checkpoints around it.
"""

import gymnasium as gym
import numpy as np

from relive.agents import DQN, build_agent
from relive.memory import Memory, Proportional

STEPS, WARMUP = 20_000, 1_000

env = gym.make("CartPole-v1")
spaces = env.observation_space, env.action_space
agent, _ = build_agent(DQN, *spaces, seed=0)
memory = Memory(STEPS, *spaces, seed=0, sampler=Proportional())

obs, _ = env.reset(seed=0)
for step in range(1, STEPS + 1):
    # Act. An agent takes a batch of observations, with a row for each environment.
    row = obs[None]
    action = (agent.act_in_warmup(row) if step <= WARMUP else agent.act(row))[0]
    next_obs, reward, terminated, truncated, _ = env.step(action)

    # Store.
    memory.add(obs, action, reward, next_obs, terminated, truncated)
    agent.update_statistics(row, [reward])
    obs = next_obs
    if terminated or truncated:
        agent.end_episode(0)
        obs, _ = env.reset()

    # Move the schedules on: ε, the learning rate, β, and the copy to the target network.
    agent.advance(step)
    memory.anneal(step)

    # Learn.
    if step > WARMUP:
        batch = memory.sample(64, agent.options.gamma, n_step=3)
        td_errors, metrics = agent.update(batch)
        memory.update_priorities(batch.ids, td_errors)

# Score the greedy policy.
returns = np.zeros(10)
for episode in range(len(returns)):
    (obs, _), done = env.reset(), False
    while not done:
        obs, reward, terminated, truncated, _ = env.step(agent.policy(obs[None])[0])
        returns[episode] += float(reward)
        done = terminated or truncated
print(f"Mean return: {returns.mean():.0f}")
