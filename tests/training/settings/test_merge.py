"""The order of the merge, users' subclasses, and edited copies of a run's `config.yaml`."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from helpers import compose

from relive.agents import DDPG, DQN, SAC, Rainbow
from relive.memory import LAP, Proportional, Rank, RewardRetention
from relive.training import UsageError
from relive.training.plan import settings_for
from relive.training.settings import catalog
from relive.training.settings.files import settings_text
from relive.training.settings.request import read_request
from relive.training.settings.schema import flatten

PARENTS = {
    "agent=dqn": DQN, "agent=rainbow": Rainbow, "agent=ddpg": DDPG, "agent=sac": SAC,
    "memory/sampler=lap": LAP, "memory/sampler=proportional": Proportional,
    "memory/sampler=rank": Rank, "memory/retention=reward": RewardRetention,
}  # fmt: skip
globals().update(
    {f"Same{x.__name__}": type(f"Same{x.__name__}", (x,), {}) for x in PARENTS.values()}
)


class Steep(Proportional):
    def __init__(self, alpha=0.9, **options):
        super().__init__(alpha, **options)


class Myopic(DQN):
    class Options(DQN.Options):
        gamma: float = 0.5


def settings(line):
    return settings_for(read_request(line.split()))


def values(found):
    flat = flatten(found.model_dump(exclude={"choices"}))
    return {key: x for key, x in flat if not key.endswith("_target_")}


@pytest.mark.parametrize("env", ["Pendulum", "CartPole", "Taxi-v4"])
@pytest.mark.parametrize("choice", PARENTS)
def test_a_subclass_that_changes_nothing_has_its_parents_settings(env, choice):
    group, path = choice.partition("=")[0], f"test_merge:Same{PARENTS[choice].__name__}"
    own = settings(f"env={env} schedule_steps=77 {group}={path}")
    assert values(own) == values(settings(f"env={env} schedule_steps=77 {choice}"))
    assert own.choices[group] == path


def test_a_default_that_a_subclass_declares_beats_its_parents():
    line = "env=CartPole agent=test_merge:Myopic memory/sampler=test_merge:Steep schedule_steps=7"
    found = settings(line)
    assert (found.agent["gamma"], found.memory.sampler["alpha"]) == (0.5, 0.9)
    assert found.memory.sampler["beta_steps"] == 7
    assert settings(f"{line} agent.gamma=0.7").agent["gamma"] == 0.7


def test_a_file_in_configs_beats_the_defaults_of_its_own_class(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "CONFIGS", shutil.copytree(catalog.CONFIGS, tmp_path / "configs"))
    text = "defaults: [dqn, _self_]\n_target_: test_merge:Myopic\ngamma: 0.6"
    (catalog.CONFIGS / "agent/myopic.yaml").write_text(text)
    found = settings("env=Taxi-v4 agent=myopic")
    assert found.agent["gamma"] == 0.6 and found == settings("env=Taxi-v4 agent=test_merge.Myopic")


def test_a_built_in_class_is_its_name():
    by_path = settings("env=Pendulum agent=relive.agents:SAC memory/sampler=relive.memory.LAP")
    assert by_path == settings("env=Pendulum agent=sac memory/sampler=lap")
    assert settings("env.id=Pendulum-v1") == settings("env=Pendulum")


@pytest.mark.parametrize("line", ["env=Pendulum", "env=CartPole env.stack=3", "env=Pong agent=dqn"])
def test_typing_the_value_that_a_key_has_changes_nothing(line):
    if "Pong" in line:
        pytest.importorskip("ale_py")
    usual = settings(line)
    typed = {key: x for key, x in values(usual).items() if key.startswith("env.") and x != {}}
    for key, value in typed.items():
        text = yaml.safe_dump([value], default_flow_style=True).strip()[1:-1].replace(" ", "")
        assert settings(f"{line} {key}={text}") == usual, key


def test_atari_with_other_wrappers_keeps_the_frame_skip_of_its_id():
    def game(*wrappers):
        listed = ",".join(wrappers).replace("gym.", "gymnasium.wrappers.")
        return compose({"env": "Pong", "agent": "dqn"}, [f"env.wrappers=[{listed}]"]).env

    grey = game("gym.GrayscaleObservation")
    assert (grey.kwargs, grey.stack, grey.frames) == ({}, 1, 1)
    own = game("gym.AtariPreprocessing", "{_target_:gym.FrameStackObservation,stack_size:3}")
    assert (own.kwargs, own.stack, own.frames) == ({"frameskip": 1}, 1, 3)
    assert game("{_target_:gym.AtariPreprocessing,frame_skip:1}").kwargs == {}


def test_dicts_merge_at_every_depth_and_numbers_index_lists(relive):
    Path("my.yaml").write_text("env: {name: CartPole, kwargs: {a: {b: {c: 1, d: 2}, e: [3, 4]}}}")
    line = "config=my.yaml agent=dqn agent.hidden=[8,9] agent.hidden.0=32 env.kwargs.a.e.1=5"
    found = settings(f"{line} env.kwargs.a={{b:{{c:0}}}} domains.variants.x.kwargs.a.b.d=7")
    assert found.agent["hidden"] == [32, 9]
    assert found.env.kwargs == {"a": {"b": {"c": 0, "d": 2}, "e": [3, 5]}}
    assert found.environments()["x"].kwargs == {"a": {"b": {"c": 0, "d": 7}, "e": [3, 5]}}
    with pytest.raises(UsageError, match="has 2 entries"):
        settings(f"{line} agent.hidden.2=1")


def test_a_repeated_command_with_another_entry_of_a_list_is_refused(relive):
    command = "env=CartPole steps=1 eval.episodes=0 agent.engine=torch out=run"
    relive.train(command)
    assert "agent.hidden" in relive.train(f"{command} agent.hidden.0=3", code=2)


def edited(line, old="", new="", words="", release=False):
    text = settings_text(settings(line))
    if release:  # As 0.2.0 wrote it.
        text = re.sub(r"(  checksum|schema): \d+\n", "", text)
    assert re.search(old, text)
    Path("mine.yaml").write_text(re.sub(old, new, text, count=1))
    return settings(f"config=mine.yaml {words}")


@pytest.mark.parametrize(
    "line",
    [
        "env=Pendulum agent=td3 memory=per memory/sampler=lap agent.loss=mse model=dyna",
        "env=Pendulum domains=gravities ~domains.variants.mars env.stack=2 memory/storage=full",
        "env=Pong agent=rainbow env.wrappers=[] agent.normalize_obs=false",
        "env=CartPole agent=test_merge:Myopic memory/sampler=test_merge:Steep memory=her",
        "env=CartPole agent=dqn +env.kwargs={a:'1e-3',b:1e-3,c:'2020-01-01',d:{},e:'no'}",
    ],
)
def test_an_unedited_copy_gives_the_same_settings(relive, line):
    pytest.importorskip("ale_py" if "Pong" in line else "yaml")
    assert edited(line) == settings(line)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("seed: 0", "seed: 7", "seed=7"),
        (r"kwargs: \{\}", "kwargs: {g: 1e-3}", "+env.kwargs.g=1e-3"),
        ("^", "agent.gamma: 5e-1\n", "agent.gamma=0.5"),
        (r"  gamma: .*\n", "", ""),
        (r"Uniform\n.*", "Proportional", "memory=per"),
    ],
)
def test_an_edit_is_obeyed(relive, old, new, words):
    assert edited("env=Pendulum", old, new) == settings(f"env=Pendulum {words}")


def test_an_edited_id_renames_the_run(relive):
    found = edited("env=CartPole", "id: CartPole-v1", "id: Acrobot-v1")
    assert found.env.id == "Acrobot-v1" and found.choices["env"].startswith("Acrobot")


@pytest.mark.parametrize("release", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("memory: vanilla", "memory: per", "command line"),
        ("sampler: uniform", "sampler: rank", "command line"),
        ("agent: ddpg", "agent: sac", "command line"),
        ("env: Pendulum", "env: CartPole", "command line"),
        ("model: none", "model: dyna", "command line"),
        ("^", "seed: 7\n", "duplicate key seed"),
        ("  gamma:", "  gamma: 0.5\n  gamma:", "duplicate key gamma"),
        ("^", "sede: 7\n", "Did you mean seed"),
        ("^", "trust: true\n", "command line"),
        ("^", "memory/sampler: rank\n", "command line"),
    ],
)
def test_an_edit_that_cannot_be_obeyed_is_refused(relive, old, new, message, release):
    with pytest.raises(UsageError, match=message):
        edited("env=Pendulum", old, new, release=release)


def test_another_choice_keeps_what_the_user_had_set(relive):
    line = "env=Pendulum agent=td3 agent.gamma=0.5 memory=per memory.capacity=99"
    more = "agent=sac memory=ring env.stack=2"
    assert edited(f"{line} agent.sigma=0.3", words=more) == settings(f"{line} {more}")


def test_a_key_in_two_spellings_is_refused(relive):
    Path("my.yaml").write_text("env: CartPole\nagent.lr: 0.1\nagent: {lr: 0.2}")
    assert "duplicate key agent.lr" in relive.train("config=my.yaml", code=2)
