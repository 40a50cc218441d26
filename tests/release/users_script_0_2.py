"""What release 0.2.0 added for Python, used as its manual did. Never edit it.

It runs beside that release's recorded runs, and leaves what it computed in `found`.
"""

from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from users_code_0_2 import Gated, Panel, Slider

from relive.agents import SAC, Rainbow, RainbowOptions, SACOptions
from relive.memory import CompressedStorage, Hindsight, Memory, Storage
from relive.training import Evaluation, Result, RunError, UsageError, evaluate, load_policy, train

assert SAC.Options is SACOptions and Rainbow.Options is RainbowOptions
assert issubclass(CompressedStorage, Storage) and issubclass(RunError, Exception)
found = {}

panel = Panel()
obs, _ = panel.reset(seed=0)
extras = {"cost": Box(0, np.inf, ())}
spaces = panel.observation_space, panel.action_space
memory = Memory(20, *spaces, 0, storage=CompressedStorage(), extras=extras, check_links=False)
for step in range(30):
    action = [panel.row, step % 2]
    next_obs, reward, terminated, _, _ = panel.step(action)
    with memory.lock:
        memory.add(obs, action, reward, next_obs, terminated, False, extras={"cost": step})
    obs = panel.reset()[0] if terminated else next_obs
if not Path("extras").exists():  # Later releases find the one that this release saved.
    memory.save("extras")
for name, source in (("made", memory), ("loaded", Memory.load("extras"))):
    batch = source.sample(6, n_step=2)
    rows = batch.next_obs["screen"][:, :, 0, 0]
    found[name] = [*batch.extras["cost"], *batch.reward, *batch.obs["volts"].flat, *rows.flat]

envs = gym.make_vec("CartPole-v1", 2, vectorization_mode="sync")
memory = Memory(99, envs.single_observation_space, Discrete(2), 0)
obs, _ = envs.reset(seed=0)
for _ in range(15):
    outcome = envs.step(actions := np.array([0, 1]))
    memory.add_vector(obs, actions, *outcome, stream=0, extras=None)
    obs = outcome[0]
found["vector"] = [*memory.dataset().next_ids]

memory = Hindsight(Memory.load("her"), Slider().compute_reward, strategy="final", share=1)
batch = memory.sample(6)
found["hindsight"] = [*batch.reward, *batch.obs["desired_goal"].flat]

policy = load_policy("network", network=Gated)
found["network"] = [*policy.batch([[1, 0, 0], [0, 1, 4]]).flat]
found["rebuilt"] = [*load_policy("network", rebuild=True)([1, 0, 0])]
found["mask"] = [load_policy("rainbow")([0, 0, 0, 0], mask) for mask in ([1, 0], [0, 1])]

seen = []
settings = {"agent": SAC, "agent.hidden": [8], "warmup": 20, "steps": 90, "eval": {"every": 30}}
result = train(
    Slider, {**settings, "out": "own_buffer"}, callback=lambda x: seen.append(x) or True, quiet=True
)
(evaluation,) = seen
assert isinstance(result, Result) and isinstance(evaluation, Evaluation)
obs, _ = Slider().reset(seed=0)
assert result.policy(obs) == evaluation.policy(obs) and evaluation.score == evaluation.best
report = evaluate(result.folder, env=Slider, episodes=2, quiet=True)
found["train"] = [result.summary["steps"], evaluation.step, len(report["returns"])]

try:
    train(Slider, {"agent": Rainbow})
except UsageError:
    found["refused"] = [1]
