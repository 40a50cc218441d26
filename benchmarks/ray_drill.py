"""Runs on a real two-node Ray cluster, some of which lose a node, against a run in one process.

It needs the `remote` extra, `unshare` and `ip`. The cluster lives in namespaces of its own, which
have no network but loopback, and whose processes all end with the drill. It takes a few minutes.
"""

import contextlib
import csv
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import psutil
from harness import ROOT, final_agent, print_table, read_json

HEAD, CLIENT = "127.0.0.1:6379", "ray://127.0.0.1:10001"
RAY = {
    "RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32),
    "RAY_USAGE_STATS_ENABLED": "0", "RAY_USAGE_STATS_REPORT_URL": "none",
}  # fmt: skip
RUN = (
    "env=Pendulum env.wrappers=[ray_drill:Located] env.time_limit=25 memory=per num_envs=4 "
    "steps=1000 warmup=100 checkpoint.every=400 eval.every=600 eval.episodes=3"
)


class Located(gym.Wrapper[Any, Any, Any, Any]):
    """Logs the node of each episode, if that runs the copy of this file that was sent to it."""

    def step(self, action: Any) -> Any:
        was_sent = "runtime_resources" in __file__
        return *super().step(action)[:4], {"node": os.environ["NODE"] if was_sent else "none"}


def start_node(folder: Path, name: str, *options: str, **variables: str) -> psutil.Popen:
    # Ray's head asks for cloud metadata unless it finds this file, and reports even that its usage
    # statistics are off unless it has no URL.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    variables |= RAY | {"PATH": os.environ["PATH"], "HOME": str(folder), "NODE": name}
    command = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1", *options]
    with (log := folder / f"{name}.log").open("w") as file:
        command.append("--object-store-memory=100000000")
        node = psutil.Popen(command, cwd=folder, env=variables, stdout=file, stderr=file)
    while "Ray runtime started" not in log.read_text():
        if node.poll() is not None:
            raise SystemExit(log.read_text())
        time.sleep(0.5)
    return node


def start_head(folder: Path) -> psutil.Popen:
    options = "--head", f"--temp-dir={folder}/ray", "--include-dashboard=false"
    loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # Or it would look for its own address.
    os.environ.update(RAY | loopback)
    return start_node(folder, "head", *options, "--ray-client-server-port=10001", **loopback)


def start_worker(folder: Path, name: str) -> Callable[[Any], None]:
    """Returns what kills the node, with no warning."""
    node = start_node(folder, name, f"--address={HEAD}", "--node-ip-address=127.0.0.2")

    def kill(_: Any) -> None:
        for process in (node, *node.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    return kill


def train(run: Path, *keys: str, midway: Callable[[Any], None] | None = None) -> int:
    command = [sys.executable, ROOT / "train.py", *RUN.split(), *keys, f"out={run}"]
    with subprocess.Popen(command, cwd=Path(__file__).parent, stdout=sys.stderr) as trainer:
        while midway and trainer.poll() is None and not any(run.glob("checkpoints/step_*")):
            time.sleep(0.05)
        if midway:
            time.sleep(0.05)
            midway(trainer)
    return trainer.returncode


def describe(run: Path, *codes: int) -> list[object]:
    local = run.with_name("local")
    ours, theirs = (read_json(folder / "summary.json") for folder in (run, local))
    with (run / "episodes.csv").open() as file:
        nodes = [row["info/node"] for row in csv.DictReader(file)]
    same = final_agent(run) == final_agent(local) and ours["eval_curve"] == theirs["eval_curve"]
    return [codes, sorted({*nodes}), sorted({*nodes[-3:]}), ours["env_failures"], same]


def main(folder: Path) -> None:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit("the drill's namespace has a network device other than loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    train(folder / "local")
    start_head(folder)
    kill, remote, found = start_worker(folder, "second"), f"remote={HEAD}", {}

    run = folder / "calm"
    found["Undisturbed"] = describe(run, train(run, remote))
    run = folder / "interrupted"
    code = train(run, remote, midway=lambda trainer: trainer.send_signal(signal.SIGINT))
    found["Ctrl-C, then resumed by ray://"] = describe(run, code, train(run, f"remote={CLIENT}"))
    run = folder / "stopped"
    code = train(run, remote, midway=kill)
    found["A node is killed, then resumed"] = describe(run, code, train(run, remote))
    run, kill = folder / "tolerant", start_worker(folder, "third")
    code = train(run, remote, "env.max_failures=4", midway=kill)
    found["A node is killed, with env.max_failures=4"] = describe(run, code)

    header = ["Run", "Exit codes", "Nodes", "At the end", "Failures", "Local weights and scores"]
    print_table(header, ([name, *row] for name, row in found.items()))
    codes, nodes, _, failures, same = zip(*found.values(), strict=True)
    is_whole = codes == ((0,), (130, 0), (1, 0), (0,)) and all(same[:3]) and failures[3]
    raise SystemExit(not (is_whole and nodes[0] == ["head", "second"]))


if __name__ == "__main__":
    if os.getpid() != 1:
        apart = "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"
        os.execvp("unshare", ["unshare", *apart, sys.executable, __file__])
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        main(Path(name))
