"""The CPU time that Stable-Baselines3's SAC would need, extrapolated from a short stretch.

It has its default settings, which its zoo uses for MuJoCo. For BipedalWalker the zoo's networks are
larger, so there this estimate is too low.
"""

import time

WARMUP, TIMED = 300, 1000
ZOO_WARMUP = 10_000
"""Steps without updates, which are counted as free."""


def peer_minutes(env: str) -> float:
    import torch
    from stable_baselines3 import SAC

    torch.set_num_threads(1)
    name, steps = (f"{env}-v3", 500_000) if env == "BipedalWalker" else (f"{env}-v5", 1_000_000)
    model = SAC("MlpPolicy", name, learning_starts=WARMUP, device="cpu", seed=0)
    model.learn(WARMUP + 20)
    start = time.process_time()
    model.learn(TIMED, reset_num_timesteps=False)
    return (time.process_time() - start) / TIMED * (steps - ZOO_WARMUP) / 60
