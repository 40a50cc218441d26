"""How `0.1.0.tar.xz` was made: by this script, in an empty folder, with commit 64124d5 importable.

The archive stands for users' runs, so it is never made again.
"""

import json
import runpy
import shutil
import signal
import tarfile
from pathlib import Path

from relive.training import cli, compose, supervisor

SMALL = (
    "agent.hidden=[8] batch_size=8 train_every=1 warmup=40 steps=100 memory.capacity=60 "
    "eval.every=50 eval.episodes=2 checkpoint.every=70"
)
RUNS = {
    "dqn": "env=CartPole",
    "dueling": "env=CartPole agent.dueling=true",
    "ddpg": "env=Pendulum",
    "td3": "env=Pendulum agent=td3 agent.noise=ou num_envs=2",
    "prioritized": "env=MountainCar memory=per priorities.newcomer=error",
    "lap": "env=Pendulum-v1 memory/sampler=lap memory/retention=surprise",
    "shared": "env=CartPole memory=ring",
    "dict": "env=users_code:Gauges",
    "image": "env=users_code:Picture memory/storage=shared",
    "domains": "env=Pendulum domains=gravities domains.every=30 model=dyna model.every=30 "
    "model.updates=3 model.hidden=[8] model.rollouts=5 model.capacity=20 updates_per_train=1",
    "taxi": "env=Taxi-v4",
    "sampler": "env=CartPole memory/sampler=users_code:Newest memory.sampler.share=0.25",
    "scratch": "env=users_code:Gauges agent=users_code:Scratch",
    "subclass": "env=users_code:Gauges agent=users_code:Watchful memory=per",
    "loss": "env=Pendulum agent=users_code:Absolute",
}
SWEEP = f"-m env=Pendulum,Taxi-v4 memory=glob(*) agent.gamma=0.9 {SMALL} out=sweep"


def train(command, stop_in=None):
    """A run whose folder's name holds `stop_in` gets SIGTERM at its first checkpoint."""
    save = supervisor.Supervisor.save

    def save_and_stop(self):
        save(self)
        if stop_in and stop_in in self.folder.name:
            signal.raise_signal(signal.SIGTERM)

    supervisor.Supervisor.save = save_and_stop
    assert cli.main("train", command.split()) == (143 if stop_in else 0)
    supervisor.Supervisor.save = save


def record(name, command):
    """Leaves the stopped run, the agent that it would have ended with, and a finished sibling."""
    train(f"{command} out={name}", stop_in=name)
    cli.main("evaluate", [f"run={name}", "episodes=3"])
    train(f"{command} out=whole")
    shutil.move("whole/checkpoints/step_000000100/agent.safetensors", f"{name}.safetensors")
    shutil.rmtree("whole")
    train(f"{command} seed=1 out={name}_sibling")
    shutil.rmtree(f"{name}_sibling/checkpoints")


if __name__ == "__main__":
    check = compose.check_settings
    compose.check_settings = lambda data: check({**data, "launch_folder": None})
    commands = {name: f"{words} {SMALL}" for name, words in RUNS.items()}
    for name, command in commands.items():
        record(name, command)
    train(SWEEP, stop_in="forgetting")
    found = runpy.run_path(Path(__file__).with_name("users_script.py"))["found"]
    found = {name: [*map(float, values)] for name, values in found.items()}
    Path("recorded.json").write_text(json.dumps({"runs": commands, "sweep": SWEEP, "found": found}))
    with tarfile.open(Path(__file__).parents[1] / "fixtures" / "0.1.0.tar.xz", "x:xz") as archive:
        for path in sorted(Path().iterdir()):
            if not path.name.endswith("_buffer"):
                archive.add(path)
