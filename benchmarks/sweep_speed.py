"""Four memories × ten seeds on Pendulum, with the report: on one core, and on two."""

import os
import subprocess
import sys
import tempfile
import time

from harness import ROOT, print_table

SWEEP = ["-m", "env=Pendulum", "memory=glob(*)", "seed=range(10)", "out=sweep"]


def seconds(cores: int, *more: str) -> float:
    def run(script: str, *arguments: str) -> None:
        subprocess.run(
            [sys.executable, ROOT / script, *arguments], cwd=folder, check=True,
            stdout=subprocess.DEVNULL, preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )  # fmt: skip

    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryDirectory() as folder:
        run("train.py", "env=Pendulum", "memory=per", "steps=1100")  # Fills the kernels' cache.
        start = time.perf_counter()
        run("train.py", *SWEEP, *more)
        run("evaluate.py", "run=sweep")
        return time.perf_counter() - start


if __name__ == "__main__":
    one, two = seconds(1), seconds(2, "hydra/launcher=joblib")
    print_table(
        ["One core, s", "Two, s", "Ratio"], [[f"{one:.0f}", f"{two:.0f}", f"{one / two:.2f}×"]]
    )
