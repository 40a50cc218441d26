"""Old runs do not notice new keys, defaults or presets."""

import shutil
from pathlib import Path

import pytest
import yaml
from helpers import IDLE, assert_same_run, compose, saved_settings

from relive.training import plan
from relive.training.settings import catalog, upgrade
from relive.training.settings.schema import Settings
from relive.training.settings.upgrade import Added

TAXI = f"env=Taxi-v4 {IDLE} agent.gamma=0.9"


@pytest.fixture
def change_defaults(tmp_path_factory, monkeypatch):
    """Taxi gains a preset, DQN and the run new defaults, and both default choices change."""

    def change():
        configs = shutil.copytree(catalog.CONFIGS, tmp_path_factory.mktemp("new") / "configs")
        (configs / "env/Taxi.yaml").write_text("defaults: [any, _self_]\nid: Taxi-v4\n")
        (configs / "tuned/Taxi_dqn.yaml").write_text("n_step: 3\nagent: {lr: 0.5, gamma: 0.9}\n")
        train = configs / "train.yaml"
        train.write_text(train.read_text().replace("memory: vanilla", "memory: per"))
        monkeypatch.setattr(catalog, "CONFIGS", configs)
        monkeypatch.setattr(plan, "ENVIRONMENTS", plan.ENVIRONMENTS._replace(action_space=str))

    return change


def test_a_row_fills_only_what_is_missing_and_only_where_it_belongs(monkeypatch):
    rows = [Added("agent.a", 1), Added("agent.b", 2, beside="sigma"), Added("model.c", 3)]
    monkeypatch.setattr(upgrade, "ADDED", rows)
    saved = {"agent": {"sigma": 0, "a": 7}, "model": None}
    assert upgrade.upgrade(saved) == {"agent": {"sigma": 0, "a": 7, "b": 2}, "model": None}
    assert upgrade.upgrade({"agent": {}}) == {"agent": {"a": 1}} and "b" not in saved["agent"]


def test_the_domains_of_an_old_run_keep_their_arguments():
    saved = compose({"env": "Pendulum"}).model_dump()
    saved["env"]["kwargs"] = common = {"config": {"a": 1, "b": {"c": 2}}, "g": 3}
    own = {"x": {"config": {"b": {"d": 4}}}, "y": {"g": 5}}
    saved["domains"]["variants"] = {name: {"kwargs": kwargs} for name, kwargs in own.items()}
    assert upgrade.upgrade(saved)["env"]["kwargs"] == common
    del saved["env"]["max_failures"]  # As in release 0.2.0.
    found = Settings(**upgrade.upgrade(saved)).environments()
    assert {name: x.kwargs for name, x in found.items()} == {k: common | x for k, x in own.items()}


@pytest.mark.parametrize("recorded", [True, False])
def test_a_repeated_command_goes_on_and_another_is_refused(relive, change_defaults, recorded):
    command = f"{TAXI} agent.epsilon=0.5 memory.sampler.replacement=true"
    relive.train(f"{command} steps=90 out=whole")
    relive.train(f"{command} steps=60 out=run")
    if not recorded:  # As the release left it.
        Path("run/given.txt").unlink()
    change_defaults()
    assert "already finished" in relive.train(f"{command} steps=60 out=run")
    for other, named in [
        (f"{command} agent.lr=0.5", "agent.lr (0.001 to 0.5)"),
        (f"{command} memory=ring", "memory (vanilla to ring)"),
        (command.replace("Taxi-v4", "CartPole"), "env.id"),
        (command.replace("agent.epsilon=0.5", ""), "agent.epsilon (0.5 to 1.0)"),
    ]:
        assert named in relive.train(f"{other} steps=90 out=run", code=2)
    assert "Resuming at step 60" in relive.train(f"{command} steps=90 out=run")
    assert_same_run("whole", "run")
    assert saved_settings("run") == saved_settings("whole")


def test_leaving_out_the_first_commands_choice_is_refused(relive):
    relive.train(f"env=Pendulum {IDLE} agent=td3 steps=10 out=run")
    assert "agent (td3 to ddpg)" in relive.train(f"env=Pendulum {IDLE} out=run", code=2)


def test_an_edited_file_of_domains_is_another_run(relive):
    command = f"env=Pendulum {IDLE} domains=mine.yaml steps=10 out=run"
    Path("mine.yaml").write_text("domains: {variants: {a: {kwargs: {g: 1}}, b: {}}}")
    relive.train(command)
    Path("mine.yaml").write_text("domains: {variants: {a: {kwargs: {g: 2}}, b: {}}}")
    assert "kwargs.g (1 to 2)" in relive.train(command, code=2)


def test_a_repeated_sweep_finds_its_runs_under_any_name(relive, change_defaults):
    command = f"-m {TAXI} agent.epsilon=1,0.5 seed=0,1 out=sweep"
    relive.train(f"{command} steps=20")
    next(Path("sweep").glob("*seed1")).rename("sweep/renamed")
    folders = sorted(Path("sweep").glob("*/config.yaml"))
    change_defaults()
    assert "4 runs in sweep, of which 0" in relive.train(f"{command} steps=20")
    assert "of which 4" in relive.train(f"{command} steps=30 agent=dqn")
    assert sorted(Path("sweep").glob("*/config.yaml")) == folders
    assert {yaml.safe_load(file.read_text())["agent"]["lr"] for file in folders} == {0.001}
    assert "6 runs in sweep, of which 2" in relive.train(
        f"{command.replace('1,0.5', '1,0.5,0.2')} steps=30 agent=dqn"
    )


def test_a_sweep_that_leaves_a_key_out_adds_runs(relive):
    relive.train(f"-m {TAXI} n_step=2 steps=10 out=sweep")
    assert "of which 1" in relive.train(f"-m {TAXI} steps=10 out=sweep")
    assert len(list(Path("sweep").glob("*/summary.json"))) == 2
