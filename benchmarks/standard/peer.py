"""The CPU time that Stable-Baselines3's SAC would need, extrapolated from a short stretch.

It has its default settings, which its zoo uses for MuJoCo.
"""

import time

WARMUP, TIMED = 300, 1000
ZOO_STEPS, ZOO_WARMUP = 1_000_000, 10_000
"""The warm-up has no updates, and is counted as free."""


def peer_minutes(env: str) -> float:
    import torch
    from stable_baselines3 import SAC

    torch.set_num_threads(1)
    model = SAC("MlpPolicy", f"{env}-v5", learning_starts=WARMUP, device="cpu", seed=0)
    model.learn(WARMUP + 20)
    start = time.process_time()
    model.learn(TIMED, reset_num_timesteps=False)
    return (time.process_time() - start) / TIMED * (ZOO_STEPS - ZOO_WARMUP) / 60
