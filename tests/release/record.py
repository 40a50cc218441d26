"""Records the archive of a new release: `python tests/release/record.py 0.3.0`.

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
SCRIPT = "users_script_0_3.py"
TINY = "agent.hidden=[8] batch_size=8 steps=100 eval.every=50 eval.episodes=2 checkpoint.every=70"
SMALL = f"{TINY} train_every=1 warmup=40 memory.capacity=60"
GRU = "agent.recurrent=true agent.state_size=4 agent.sequence_length=4 agent.burn_in=2"
RUNS = {
    "dqn": f"env=Acrobot-v1 memory=prioritized-forgetting {SMALL}",
    "oven": f"env=users_code_0_3:Oven num_envs=2 +eval.kwargs.wanted=505 label=Oven {SMALL}",
    "gru_sac": f"env=Pendulum-v1 agent=sac memory=per num_envs=2 {GRU} {SMALL}",
    "gru_rainbow": f"env=CartPole-v1 agent=rainbow agent.quantiles=4 {GRU} {SMALL}",
    "reducible": f"env=CartPole-v1 agent=users_code_0_3:Reducible memory=per {SMALL}",
    "averaging": f"env=CartPole-v1 agent=users_code_0_3:Averaging +agent.rate=0.2 {SMALL}",
    "logs_td3": f"env=Pendulum-v1 offline=true load_buffer=Pendulum_buffer {TINY}",
    "logs_gru": f"env=CartPole-v1 offline=true load_buffer=CartPole_buffer {GRU} {TINY}",
    "online": "env=Pendulum-v1 load_agent=logs_td3 load_buffer=Pendulum_buffer "
    f"constraint.fade_steps=90 {SMALL}",
}
SWEEP = f"-m env=CartPole-v1 agent=dqn,rainbow memory=vanilla,per {SMALL} out=sweep"


def train(command, stop_in=None):
    """A run whose folder's name holds `stop_in` gets SIGTERM at its first checkpoint after 0."""
    save = Trainer.save

    def save_and_stop(self):
        save(self)
        if stop_in and stop_in in self.folder.name and self.run.progress.step:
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
    for env in ("Pendulum", "CartPole"):
        train(f"env={env}-v1 steps=300 eval.episodes=0 out={env}_buffer")
    for name, command in RUNS.items():
        record_run(name, command)
    train(SWEEP, stop_in="per")
    found = runpy.run_path(HERE / SCRIPT)["found"]
    found = {name: [*map(float, values)] for name, values in found.items()}
    Path("recorded.json").write_text(json.dumps({"runs": RUNS, "sweep": SWEEP, "found": found}))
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
