"""What release 0.3.0 added for Python, used as its manual did. Never edit it.

It runs beside that release's recorded runs, and leaves what it computed in `found`.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from gymnasium.spaces import Box, Discrete
from users_code_0_3 import Oven, thermostat

from relive.agents import DQN, TD3, Noise, build_agent
from relive.memory import Memory, Proportional, RewardRetention
from relive.training import evaluate, load_policy, train

assert callable(TD3.actor_loss) and Noise(0.1, np.random.default_rng(0)).draw((1, 2)).any()
found = {}

spaces = Box(0, 99, (1,)), Discrete(2)
memory = Memory(30, *spaces, 0, sampler=Proportional(), retention=RewardRetention())
for step in range(50):
    memory.add([step % 10], step % 2, step % 3, [step % 10 + 1], step % 10 == 9, False)
    memory.anneal(step, last_step=50)
if not Path("faded").exists():  # Later releases find the one that this release saved.
    memory.save("faded")
for name, source in (("made", memory), ("loaded", Memory.load("faded"))):
    drawn = source.sample_sequences(2, length=4, burn_in=2, n_step=3)
    parts = drawn.obs, drawn.first, drawn.returns, drawn.discount, drawn.last, drawn.weight
    found[name] = np.concatenate([part.ravel() for part in parts])

agent, _ = build_agent(DQN, *spaces, seed=0)
agent.update_statistics(np.float32([[3]]), [1.0])
agent.advance(1)
td_errors, metrics = agent.update(batch := memory.sample(8, agent.options.gamma, n_step=3))
agent.audit()
found["own loop"] = [len(td_errors), "loss/q" in metrics, len(agent.act_in_warmup(batch.obs))]

policy, swings = load_policy("gru_sac"), np.float32([[1, 0, 0], [0, 1, 4]])
policy.reset()
found["recurrent"] = [policy(obs)[0] for obs in (*swings, *swings)]
policy.reset()
policy.batch(swings)
policy.reset([0])
found["rows"] = policy.batch(swings).ravel()

action = load_policy("oven")(np.array([490.0, 3]))
found["parts"] = [action["fan"], *action["heat"]]
keys = {"env": Oven, "episodes": 3, "quiet": True, "env.kwargs.wanted": 510}
report = evaluate("oven", controller=thermostat, **keys)
found["controller"] = [report["controller"]["mean"], report["distinct_episodes"]]

rng = np.random.default_rng(0)
logs = pd.DataFrame({"level": rng.uniform(20, 80, 300), "valve": rng.uniform(0, 100, 300)})
logs = logs.assign(reward=-abs(logs.level + logs.valve - 100), batch=np.arange(300) // 10)
columns = {"observation": ["level"], "action": ["valve"], "reward": "reward", "episode": "batch"}
keys = {"offline": True, "columns": columns, "steps": 50, "agent.hidden": [8], "out": "table"}
if not Path("table").exists():
    train(settings=keys | {"load_buffer": logs}, quiet=True)
found["offline"] = load_policy("table").batch([[30], [70]]).ravel()
longer = train(
    settings={"resume": "table/checkpoints/step_000000050", "steps": 60, "out": "more_buffer"},
    quiet=True,
)
found["longer"] = [longer.summary["steps"], longer.summary["offline"]["controller_return"]]
