"""A sweep on a real one-node Slurm, pre-empted once and then timed out, against undisturbed runs.

It needs root, and Debian's slurm-wlm and munge. It starts daemons of its own, which listen on
loopback only and keep everything in a temporary folder. It takes about five minutes.
"""

import contextlib
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium as gym
from harness import ROOT, final_agent, print_table, run_command

CONFIG = """\
ClusterName=drill
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge,cred_expire=10
StateSaveLocation={folder}
SlurmdSpoolDir={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=9000
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
"""
RUN = ["env=Pendulum", "memory=per", "steps=9000", "eval.every=0", "eval.episodes=1"]


class Slow(gym.Wrapper[Any, Any, Any, Any]):
    """Makes a run last longer than its job may, and changes nothing else."""

    def step(self, action: Any) -> Any:
        time.sleep(0.01)
        return super().step(action)


@contextlib.contextmanager
def slurm(folder: Path) -> Iterator[None]:
    host = socket.gethostname().partition(".")[0]
    if socket.gethostbyname(host) != "127.0.0.1":
        raise SystemExit(f"Slurm would listen on {host}'s address, which is not 127.0.0.1")
    folder.chmod(0o755)
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, folder=folder))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    subprocess.run(["mungekey", f"--keyfile={folder}/key"], check=True)
    files = (f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed"))
    munge = ["munged", "--foreground", f"--socket={folder}/munge", *files]
    with contextlib.ExitStack() as stack, (folder / "daemons.log").open("w") as log:
        for command in (munge, ["slurmctld", "-D"], ["slurmd", "-D"]):
            daemon = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(daemon.terminate)
            time.sleep(2)
        stack.callback(subprocess.run, ["scancel", "--partition=usual"])
        yield


def main(folder: Path) -> None:
    sweep = folder / "sweep"
    limits = "hydra.launcher.timeout_min=2", "hydra.launcher.signal_delay_s=60"
    command = [sys.executable, ROOT / "train.py", "-m", *RUN, "seed=0,1", f"out={sweep}"]
    command += ["env.wrappers=[slurm_drill:Slow]", "hydra/launcher=slurm", *limits]
    with slurm(folder), subprocess.Popen(command, cwd=Path(__file__).parent) as launcher:
        while launcher.poll() is None and len(list(sweep.glob("*/events*"))) < 2:
            time.sleep(1)
        time.sleep(5)
        urgent = ["--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true"]
        subprocess.run(["sbatch", *urgent], check=True)
        launcher.wait()

    rows = []
    for seed, run in enumerate(sorted(sweep.glob("*_seed*"))):
        run_command("train", *RUN, f"seed={seed}", f"out={folder / str(seed)}")
        stops = re.findall(
            r"by (\w+) and saved at step ([\d,]+\d)", (run / "train.log").read_text()
        )
        same = final_agent(run) == final_agent(folder / str(seed))
        rows.append([seed, "; ".join(f"{name} at {step}" for name, step in stops), same])
    print_table(["Seed", "Saved on", "Undisturbed weights"], rows)
    whole = [same and "SIGTERM" in stops and "SIGUSR2" in stops for _, stops, same in rows]
    raise SystemExit(launcher.returncode or whole != [True, True])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
