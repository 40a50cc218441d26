"""The share of a run's processor time that the fused engine spends on audits.

`python benchmarks/audit_cost.py [KEY=VALUE ...]` passes any keys on to each run.
"""

import sys
import tempfile
import time
from collections import Counter
from typing import Any

from harness import print_table, run_command, use_one_core

RUNS = ("CartPole dqn", "CartPole rainbow", "Pendulum td3", "Pendulum sac")
spent: Counter[str] = Counter()


def timed(audit: Any) -> Any:
    def wrapper(*arguments: Any) -> Any:
        start = time.process_time_ns()
        result = audit(*arguments)
        spent.update(audits=1, nanoseconds=time.process_time_ns() - start)
        return result

    return wrapper


def share(run: str) -> list[object]:
    env, agent = run.split()
    spent.clear()
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time_ns()
        run_command("train", f"env={env}", f"agent={agent}", f"out={folder}", *sys.argv[1:])
        total = time.process_time_ns() - start
    return [run, f"{total / 1e9:.1f}", spent["audits"], f"{spent['nanoseconds'] / total:.1%}"]


if __name__ == "__main__":
    use_one_core()
    from relive.agents.engine.engine import RecordedCall

    RecordedCall.passes_audit = timed(RecordedCall.passes_audit)  # type: ignore[method-assign]
    print_table(["Run", "Seconds", "Recordings", "Share in audits"], map(share, RUNS))
