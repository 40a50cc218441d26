"""The time inside the replay diagnostics, against the quickest training step that there is.

The few additions that the memory's kernels make to their running totals are not counted.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

from harness import print_table, read_json, run_command, use_one_core

spent = 0.0


def watch(owner: Any, name: str) -> None:
    function = getattr(owner, name)

    def timed(*arguments: Any) -> Any:
        global spent
        start = time.perf_counter()
        result = function(*arguments)
        spent += time.perf_counter() - start
        return result

    setattr(owner, name, timed)


def share(memory: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        before, quick = spent, ("batch_size=64", "n_step=1", "agent.double=false", "train_every=1")
        run_command("train", "env=CartPole", f"memory={memory}", *quick, f"out={folder}")
        seconds = read_json(Path(folder, "summary.json"))["train_seconds"]
    return [memory, f"{(spent - before) / seconds:.1%}"]


if __name__ == "__main__":
    use_one_core()
    from relive.training import loop
    from relive.training.evaluation import validation
    from relive.training.replay import diagnostics

    watch(diagnostics.Diagnostics, "log")
    watch(loop, "effective_share")
    watch(validation, "check_q")
    print_table(["Memory", "Share of training time"], map(share, ("vanilla", "per")))
