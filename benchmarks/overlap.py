"""Eight simulators of 20 ms in subprocesses, with 256×256 updates, against each side alone.

The simulators sleep, as if each had a core of its own.
"""

import statistics
import tempfile
import time
from typing import Any

import gymnasium as gym
from harness import print_table, run_command

COPIES, SECONDS, WARMUP, ROUNDS = 8, 0.02, 80, 3
STEPS = 40 * COPIES
RUN = (
    "env=Pendulum-v1 agent=sac agent.hidden=[256,256] batch_size=256 train_every=1 "
    f"num_envs={COPIES} warmup={WARMUP} eval.every=0 eval.episodes=0 log.every={STEPS // 4}"
).split()
SLOW = "env.wrappers=[overlap:Slow]", "subprocesses=true"
RUNS = {
    "The simulators alone": (*SLOW, "warmup=1e9"),
    "The updates alone": (),
    "Taking turns, with overlap=false": (*SLOW, "overlap=false"),
    "Both at once": SLOW,
}
_TIMES: list[float] = []


class Slow(gym.Wrapper[Any, Any, Any, Any]):
    def step(self, action: Any) -> Any:
        time.sleep(SECONDS)
        return super().step(action)


def note_time(step: int, curves: dict[str, float]) -> None:
    _TIMES.append(time.perf_counter())


def seconds_a_step(*keys: str) -> float:
    """Of all copies, over `STEPS` in mid-run, so that no start-up cost is counted."""
    from overlap import _TIMES  # The hook is imported by name, apart from this script.

    with tempfile.TemporaryDirectory() as folder:
        hook = "log.hook=overlap:note_time", "log.diagnostics_every=0"
        run_command("train", *RUN, *keys, *hook, f"steps={7 * STEPS // 4}", f"out={folder}")
    return (_TIMES[-2] - _TIMES[-6]) / STEPS * COPIES


def main() -> None:
    rounds = [{name: seconds_a_step(*keys) for name, keys in RUNS.items()} for _ in range(ROUNDS)]
    times = {name: statistics.median(found[name] for found in rounds) for name in RUNS}
    slower = max(times["The simulators alone"], times["The updates alone"])
    rows = [[name, f"{1000 * x:.1f}", f"{x / slower:.2f}×"] for name, x in times.items()]
    print_table(["Work", "ms for a step of all copies", "Against the slower side"], rows)


if __name__ == "__main__":
    main()
