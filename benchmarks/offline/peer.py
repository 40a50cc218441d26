"""d3rlpy's TD3+BC or discrete CQL on a file of logs: python peer.py LOGS.npz SEED POLICY.pt

It has Relive's number of updates, batch size and layers, and otherwise its own defaults.
"""

import sys

import d3rlpy
import numpy as np
import torch

file, seed, target = sys.argv[1:]
torch.set_num_threads(1)
d3rlpy.seed(int(seed))
logs = np.load(file)
actions, ends = logs["actions"], logs["terminals"]
obs, rewards = (logs[key].astype(np.float32) for key in ("observations", "rewards"))
dataset = d3rlpy.dataset.MDPDataset(obs, actions, rewards, ends, logs["timeouts"] & ~ends)
layers = d3rlpy.models.VectorEncoderFactory([64, 64])
shared = {"batch_size": 128, "observation_scaler": d3rlpy.preprocessing.StandardObservationScaler()}
if actions.dtype.kind == "f":
    config = d3rlpy.algos.TD3PlusBCConfig(
        actor_encoder_factory=layers,
        critic_encoder_factory=layers,
        action_scaler=d3rlpy.preprocessing.MinMaxActionScaler(),
        **shared,
    )
else:
    config = d3rlpy.algos.DiscreteCQLConfig(encoder_factory=layers, **shared)
agent = config.create()
silent = d3rlpy.logging.NoopAdapterFactory()
agent.fit(dataset, 20_000, 20_000, logger_adapter=silent, show_progress=False)
agent.save_policy(target)
