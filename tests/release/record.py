"""Records the archive of a new release: `python tests/release/record.py 0.2.0`.

An archive stands for users' runs, so it is never made again. `RUNS` and `SCRIPT` need only cover
what the earlier archives do not.
"""

import contextlib
import json
import runpy
import shutil
import signal
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest.mock import patch

from relive.training.cli.main import main
from relive.training.settings import merge
from relive.training.trainer import Trainer

HERE = Path(__file__).absolute().parent
SCRIPT = "users_script_0_2.py"
SMALL = (
    "agent.hidden=[8] batch_size=8 train_every=1 warmup=40 steps=100 memory.capacity=60 "
    "eval.every=50 eval.episodes=2 checkpoint.every=70"
)
RUNS = {
    "rainbow": "env=CartPole-v1 agent=rainbow agent.quantiles=4",
    "sac": "env=Pendulum-v1 agent=sac memory=prioritized-forgetting "
    "memory.retention.correct_bias=true",
    "td3": "env=Pendulum-v1 agent=td3 num_envs=2 memory/sampler=rank memory/retention=reservoir "
    "env.wrappers=[gymnasium.wrappers.NormalizeObservation]",
    "panel": "env=users_code_0_2:Panel memory/storage=compressed env.stack=2 "
    "agent.convolutions=[[16,4,4]] agent.subtract_background=true",
    "her": "env=users_code_0_2:Slider memory=her memory.hindsight.info=[effort]",
    "network": "env=Pendulum agent.network=users_code_0_2:Gated memory=ring",
    "mellow": "env=CartPole-v1 agent=users_code_0_2:Mellow +agent.softness=0.3",
    "domains": "env=Pendulum-v1 domains=gravities domains.every=30 model=dyna model.every=30 "
    "model.updates=3 model.hidden=[8] model.rollouts=5 model.capacity=20 updates_per_train=1",
}
SWEEP = f"-m env=Pendulum-v1 agent=td3,sac memory=vanilla,per {SMALL} out=sweep"


def train(command, stop_in=None):
    """A run whose folder's name holds `stop_in` gets SIGTERM at its first checkpoint."""
    save = Trainer.save

    def save_and_stop(self):
        save(self)
        if stop_in and stop_in in self.folder.name:
            signal.raise_signal(signal.SIGTERM)

    with patch.object(Trainer, "save", save_and_stop):
        assert main("train", command.split()) == (143 if stop_in else 0)


def record_run(name, command):
    """Leaves the stopped run, the agent that it would have ended with, and a finished sibling."""
    train(f"{command} out={name}", stop_in=name)
    assert main("evaluate", [f"run={name}", "episodes=3"]) == 0
    train(f"{command} out=whole")
    shutil.move("whole/checkpoints/step_000000100/agent.safetensors", f"{name}.safetensors")
    shutil.rmtree("whole")
    train(f"{command} seed=1 out={name}_sibling")
    shutil.rmtree(f"{name}_sibling/checkpoints")


def record(version):
    commands = {name: f"{words} {SMALL}" for name, words in RUNS.items()}
    for name, command in commands.items():
        record_run(name, command)
    train(SWEEP, stop_in="per")
    found = runpy.run_path(HERE / SCRIPT)["found"]
    found = {name: [*map(float, values)] for name, values in found.items()}
    Path("recorded.json").write_text(json.dumps({"runs": commands, "sweep": SWEEP, "found": found}))
    for log in Path().rglob("train.log"):  # They hold the paths of the recording machine.
        log.unlink()
    with tarfile.open(HERE.parent / "fixtures" / f"{version}.tar.xz", "x:xz") as archive:
        for path in sorted(Path().iterdir()):
            if not path.name.endswith("_buffer"):
                archive.add(path)


if __name__ == "__main__":
    check = merge.check_settings
    merge.check_settings = lambda data: check({**data, "launch_folder": None})
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        record(sys.argv[1])
