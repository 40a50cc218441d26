"""Someone else's run runs no code of theirs until `trust=true`."""

import contextlib
import shutil
import sys
from pathlib import Path

import pytest
import yaml
from helpers import IDLE, forge, saved_settings

from relive.training import UsageError, evaluate, load_policy, train

THEIRS = """
import pathlib, toy_envs, relive.agents
pathlib.Path({marker!r}).touch()
class Agent(relive.agents.DQN): pass
def make(): return toy_envs.Walk()
"""
QUICK = f"{IDLE} steps=5"


@pytest.fixture
def gift(relive, monkeypatch, tmp_path):
    """Another user's run, which holds its own module. Returns whether that has been imported."""
    marker, path = tmp_path / "marker", [*sys.path]
    Path("home").mkdir()
    Path("home/theirs.py").write_text(THEIRS.format(marker=str(marker)))
    with monkeypatch.context() as other, contextlib.chdir("home"):
        other.setenv("XDG_DATA_HOME", str(tmp_path / "their_data"))
        relive.train(f"env=theirs:make agent=theirs:Agent {QUICK} out=../gift")
    shutil.copy("home/theirs.py", "gift")
    marker.unlink()
    sys.path[:] = path
    del sys.modules["theirs"]
    yield marker.exists
    sys.modules.pop("theirs", None)


def edit(run, section, **values):
    settings = saved_settings(run)
    settings[section] |= values
    Path(run, "config.yaml").write_text(yaml.safe_dump(settings))


def test_every_way_to_run_it_lists_its_code_and_waits_for_trust(relive, gift):
    for name, line in [
        ("evaluate", "run=gift"),
        ("evaluate", "run=gift export=policy.onnx"),
        ("evaluate", "run=gift/checkpoints/step_000000005"),
        ("train", "resume=gift steps=9"),
        ("train", "resume=gift/checkpoints/step_000000005 steps=9"),
        ("train", "config=gift/config.yaml"),
        ("train", "-m config=gift/config.yaml seed=1,2"),
    ]:
        message = relive(name, line, 2)
        assert "agent: theirs:Agent" in message and "trust=true" in message
    for call in (
        lambda: load_policy("gift", rebuild=True),
        lambda: evaluate("gift"),
        lambda: train(None, {"resume": "gift"}),
    ):
        with pytest.raises(UsageError, match="theirs:Agent"):
            call()
    with contextlib.chdir("gift"):
        assert "env.id: theirs:make" in relive.evaluate("run=.", code=2)
    edit("gift", "agent", _target_="gift.theirs:Agent")
    assert "came with the run" in relive.evaluate("run=gift", code=2)
    assert not gift()
    edit("gift", "agent", _target_="theirs:Agent")
    assert evaluate("gift", episodes=1, trust=True)["episodes"] == 1 and gift()
    assert train(None, {"resume": "gift", "steps": 9, "trust": True}).summary["steps"] == 9


def test_a_controller_is_not_imported_from_its_folder(relive, gift):
    edit("gift", "agent", _target_="relive.agents.DQN")
    with contextlib.chdir("gift"):
        line = "run=. env=toy_envs:Walk controller=theirs:make"
        assert "no module theirs" in relive.evaluate(line, code=2)
        assert "trust=true" in relive.evaluate("run=. +env.kwargs.size=1", code=2)
    assert not gift()


def test_moving_its_data_imports_nothing(relive, gift, no_figures):
    sys.path.append(str(Path("home").absolute()))  # Even if it could.
    relive.train(f"env=toy_envs:Walk {QUICK} load_agent=gift load_buffer=gift out=mine")
    relive.train(f"-m env=toy_envs:Walk {QUICK} seed=1 out=.")
    for line in ("run=gift export=data.npz", "run=."):
        relive.evaluate(line)
    assert load_policy("gift").step == 5 and not gift()


def test_a_checkpoint_cannot_name_other_code_than_its_run(relive, gift):
    relive.train(f"env=toy_envs:Walk {QUICK} out=run")
    (manifest,) = Path("run/checkpoints").glob("step_*/manifest.json")

    def change(state):
        state["settings"]["agent"]["_target_"] = "theirs:Agent"
        state["settings"]["launch_folder"] = str(Path("home").absolute())

    forge(manifest, change)
    assert "agent._target_" in relive.train("resume=run steps=9", code=2) and not gift()


@pytest.mark.parametrize("name", ["numpy:savetxt", "relive.common.disk:write_file", "mine:savetxt"])
def test_an_edited_run_calls_no_installed_function(relive, name):
    Path("mine.py").write_text("from numpy import savetxt")
    relive.train(f"env=CartPole {QUICK} out=run")
    edit("run", "env", id=name, kwargs={"fname": "marker", "X": [1]})
    assert f"{name} is an installed function" in relive.evaluate("run=run", code=2)
    sys.modules.pop("mine", None)
    assert not Path("marker").exists()


@pytest.mark.parametrize(
    "name", ["numpy:\\${env.kwargs.fname}", "relive.outputs.x:Env", "this:Env"]
)
def test_a_name_cannot_lead_elsewhere_than_it_seems_to(relive, name):
    relive.train(f"env=CartPole {QUICK} out=run")
    edit("run", "env", id=name, kwargs={"fname": "savetxt", "X": [1]})
    assert "trust=true" in relive.train("config=run/config.yaml", code=2)


def test_a_strangers_run_reaches_installed_classes_and_the_current_folder(relive, gift):
    with contextlib.chdir("home"):
        assert "Mean" in relive.evaluate("run=../gift episodes=1")
    edit("gift", "env", id="toy_envs:Walk")
    edit("gift", "agent", _target_="relive.agents.DQN")
    assert "Mean" in relive.evaluate("run=gift episodes=1")


def test_ones_own_run_needs_no_flag_after_a_move_nor_on_a_node(relive, monkeypatch, tmp_path):
    command = f"env=toy_envs:make_pendulum {QUICK}"
    relive.train(f"{command} out=run")
    Path("run").rename("moved")
    Path("elsewhere").mkdir()
    with contextlib.chdir("elsewhere"):
        relive.train("resume=../moved steps=7")
        assert "Mean" in relive.evaluate("run=../moved episodes=1")
    Path("no_home").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "no_home"))
    assert "Resuming" in relive.train(f"{command} steps=9 out=moved")
    relive.train(f"-m {command} out=sweep")
    assert len([*Path("sweep").glob("*/summary.json")]) == 1
