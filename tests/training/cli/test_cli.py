"""What users type, and what they are told."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from helpers import CHILD_ENV, ROOT, SMALL, compose, curves, omits, summary

from relive.training import UsageError, plan
from relive.training.optional_packages import naming_extras
from relive.training.settings import catalog
from relive.training.settings.files import load_config
from relive.training.settings.request import read_request

pytestmark = pytest.mark.trains

SPACES = "env=toy_envs:Spaces +env.kwargs"


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("", "env=Pendulum"),
        ("Pendulum", "key=value"),
        ("env=Pendulm", "Did you mean Pendulum-v1"),
        ("env=Pendulum-v0", "Pendulum-v1"),
        ("env=nowhere:Maze", "no module nowhere"),
        ("env=toy_envs.py:Walk", "module:Class"),
        ("env=toy_envs:Wolk-v0", "Walk-v0"),
        ("env=os:getcwd", "makes no environment"),
        ("env=toy_envs:make_pendulum env.kwargs.g=1", "unexpected keyword"),
        ("env=toy_envs:make_pendulum env.time_limit=300", "at 200 steps"),
        ("env=CartPole eval.stop_at=true", "eval.stop_at"),
        ("env=pathlib:Path", "not a subclass of Env"),
        ("env=CartPole memory=pre", "per, prioritized-forgetting, ring, vanilla"),
        ("env=CartPole agent=ppo", "ddpg, dqn, rainbow, sac, td3"),
        ("env=CartPole memory/sampler=best", "proportional, rank"),
        ("env=CartPole memory/sampler=os:system", "not a subclass of Sampler"),
        ("env=CartPole env.wrappers=[os.system]", "not a subclass of Wrapper"),
        ("env=CartPole stesp=5", "Did you mean steps"),
        ("env=CartPole gamma=0.9", "agent.gamma"),
        ("env=CartPole +agent.gama=0.9", "agent.gama is not a setting"),
        ("env=CartPole memory.sampler.alpha=1", "has: replacement"),
        ("env=CartPole +env.kwargs.size=9", "size"),
        ("env=CartPole steps=1.5", "steps=1.5"),
        ("env=CartPole steps=true", "should be a number"),
        ("env=CartPole steps=10,000", "several values"),
        ("env=CartPole steps=", "steps="),
        ("env=CartPole seed=-1", "seed=-1"),
        ("env=CartPole seed=${nothing}", "nothing"),
        ("env=CartPole agent.gamma=2", "less than or equal to 1"),
        ("env=CartPole agent.subtract_background=true", "error: agent.subtract_background needs"),
        ("env=CartPole agent.lr=nan", "agent.lr"),
        ("env=CartPole agent.hidden=[64", "cannot read"),
        ("env=CartPole agent.hidden=[1e6,1e6]", "GB of RAM"),
        ("env=CartPole agent.engine=fast", "'auto', 'fused' or 'torch'"),
        ("env=CartPole memory=per memory.sampler.beta=2", "beta must be"),
        ("env=CartPole memory.capacity=1e13", "GB of RAM"),
        ("env=CartPole checkpoint.keep=0", "checkpoint.keep"),
        ("env=CartPole device=abacus", "cpu"),
        ("env=CartPole agent=ddpg", "agent=dqn"),
        ("env=Pendulum agent=dqn", "agent=ddpg, td3 or sac"),
        (f"{SPACES}.action=unbounded", "infinite bounds"),
        (f"{SPACES}.action=tuple", "not Tuple(Text"),
        (f"{SPACES}.obs=text", "Text"),
        (f"{SPACES}.obs=deep_sequence", "pad a Sequence"),
        ("env=toy_envs:Sloppy render=true", "render_mode"),
        ("env=toy_envs:Sloppy agent=ddpg render=true subprocesses=true", "render_mode"),
        ("env=CartPole memory=per,ring", "add -m"),
        ("env=CartPole hydra/launcher=joblib", "add -m"),
        ("env=CartPole domains=gravities", "env.kwargs"),
        ("env=CartPole domains=typo.yaml", "No such file"),
        ("env=CartPole domains.variants.model.time_limit=5", "cannot be a name"),
        ("env=CartPole domains.variants.a.size=5", "domains.variants.a.size is not a setting"),
        ("env=CartPole domains.variants={a:{},b:{id:Acrobot-v1}}", "equal spaces"),
        ("env=FrozenLake env.kwargs.map_name=9x9", "9x9"),
        ("env=CartPole env.wrappers=[gymnasium.wrappers.ClipAction]", "Box"),
        ("env=CartPole domains.every=5", "no domains"),
        ("env=FrozenLake model=dyna", "vectors of floats"),
        ("env=CartPole model.share=0.5", "needs model=dyna"),
        ("env=CartPole model=dyna model.share=1", "less than 1"),
        ("env=CartPole load_buffer_share=0.5", "needs data"),
        ("resume=~nobody_at_all/run", "does not exist"),
        ("resume=latest", "no run"),
        ("resume=outputs/typo", "does not exist"),
        ("env=CartPole load_buffer=typo", "does not exist"),
    ],
)
def test_a_mistake_gets_a_short_message_and_leaves_no_litter(relive, command, words):
    message = relive.train(command, code=2)
    assert words in message and len(message.splitlines()) <= 2
    assert not list(Path().iterdir())


def test_an_old_style_environment_is_told_what_step_returns(relive):
    assert "terminated, truncated" in relive.train("env=toy_envs:OldApi env.time_limit=5", code=1)


def test_a_missing_extra_names_its_install_command(relive, monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    assert 'pip install ".[atari]"' in relive.train("env=Pong", code=2)
    monkeypatch.setattr("relive.training.envs.registry.entry_points", lambda group: [])
    assert 'pip install ".[minatar]"' in relive.train("env=MinAtar/Absent-v1", code=2)


def test_without_a_clone_a_missing_extra_names_its_packages(relive, monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    monkeypatch.setattr("relive.training.optional_packages._PROJECT", Path("pyproject.toml"))
    advice = "Run: pip install 'gymnasium[atari]' opencv-python-headless\n"
    assert relive.train("env=Pong", code=2).endswith(advice)


@pytest.mark.parametrize("module", ["mujoco_py", "my_pygame_tools"])
def test_a_missing_module_is_not_taken_for_one_with_a_similar_name(module):
    with pytest.raises(ModuleNotFoundError, match=module), naming_extras():
        __import__(module)


@pytest.mark.parametrize("module", ["onnxscript", "Box2D"])
def test_the_module_that_is_missing_is_the_one_named(relive, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=f"^{module} is not installed"), naming_extras():
        try:
            __import__(module)
        except ImportError as error:
            raise gym.error.DependencyNotInstalled("pygame, or so") from error


def test_out_never_takes_over_other_files(relive):
    Path("thesis.tex").touch()
    for out in (".", "thesis.tex"):
        assert "something else" in relive.train(f"env=CartPole out={out}", code=2)
    assert [path.name for path in Path().iterdir()] == ["thesis.tex"]


def test_help_lists_the_choices_and_keys(relive):
    text = relive.train("--help")
    for word in ("Pendulum", "td3", "prioritized-forgetting", "reservoir", "resume", "capacity"):
        assert word in text
    assert len(text.splitlines()) <= 24 and "episodes" in relive.evaluate("-h")


def settings(line):
    return plan.make_plan(read_request(line.split())).settings


def test_names_are_forgiving_and_the_command_line_beats_presets():
    plain = settings("env=Pendulum memory=per")
    assert plain.steps <= 20_000 and plain.choices["agent"] == "ddpg"
    assert settings("env=pendulum memory=prioritized") == plain
    assert settings("Memory=PER ENV=Pendulum-v1") == plain
    changed = settings("env=Pendulum-v1 agent=td3 steps=5e3 agent.gamma=0.5")
    assert (changed.steps, changed.agent["gamma"], changed.agent["twin"]) == (5000, 0.5, True)
    other = settings("env=taxi agent.gamma=0.5")
    assert other.env.id.startswith("Taxi-v") and other.agent["gamma"] == 0.5
    swapped = settings("env=CartPole memory=per memory/sampler=uniform")
    assert settings("env=CartPole memory=per memory.sampler=uniform") == swapped
    assert set(swapped.memory.sampler) == {"_target_", "replacement"}


@pytest.mark.parametrize("tuned", [x for x in catalog.names("tuned") if x[0].isupper()])
def test_every_preset_composes(tuned, monkeypatch):
    monkeypatch.setattr(plan, "ENVIRONMENTS", plan.ENVIRONMENTS._replace(canonical_id=str))
    env, _, agent = tuned.replace("Atari", "ALE/Breakout-v5").partition("_")
    agent = agent or "ddpg"
    composed = compose({"env": env, "agent": agent})
    own = load_config(f"tuned/{tuned}")
    assert composed.steps == own.get("steps", composed.steps) == composed.schedule_steps
    assert all(
        composed.agent[k] == x for k, x in own.get("agent", {}).items() if "${" not in str(x)
    )
    lap = compose({"env": env, "agent": agent, "memory/sampler": "lap"})
    assert lap.agent["loss"] == "huber"
    if composed.env.id.startswith("ALE/"):
        assert composed.memory.storage["frames"] == 4
    elif not env.startswith("MinAtar"):
        assert composed.env.id in gym.registry


def test_pongs_own_network_is_left_out_where_it_may_not_fit():
    def agent(*overrides):
        return compose({"env": "Pong", "agent": "dqn"}, overrides).agent

    assert agent()["subtract_background"] and agent()["convolutions"]
    for other in (
        agent("env.wrappers=[]"),
        agent("+env.kwargs.obs_type=ram"),
    ):
        assert (other["subtract_background"], other["convolutions"]) == (False, None)


def test_a_preset_normalizes_only_where_wrappers_may_change_its_units():
    wrapped = compose({"env": "Pendulum"}, ["env.wrappers=[gymnasium.wrappers.ClipAction]"])
    plain, untuned = compose({"env": "Pendulum"}, []), compose({"env": "toy_envs:Walk"}, [])
    for key in ("normalize_obs", "normalize_reward"):
        assert [x.agent[key] for x in (plain, wrapped, untuned)] == [False, True, True]
    assert (plain.n_step, wrapped.n_step, untuned.n_step) == (1, 1, "auto")


def test_the_terminal_says_what_was_chosen_and_what_cannot_work(relive):
    command = f"env=CartPole {SMALL} memory=prioritized-forgetting steps=400"
    output = relive.train(f"{command} memory.capacity=400 out=run")
    for words in ("CartPole-v1", "dqn", "of RAM", "fused", "never forget", "steps/s", "Score"):
        assert words in output
    assert omits(relive.train(f"{command} memory.capacity=399"), "never forget")
    log = Path("run/train.log").read_text().splitlines()
    assert "memory=prioritized-forgetting" in log[0] and "gymnasium" in log[1]
    assert {"train/return", "eval/return", "loss/q", "memory/size"} <= set(curves("run"))


def test_printed_commands_work_when_pasted(tmp_path):
    def shell(line):
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=CHILD_ENV, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    out = "2026_12_25 é,[a]=${b} 'c'; touch x"
    words = [sys.executable, str(ROOT / "train.py"), "env=CartPole", *SMALL.split(), "steps=60"]
    *_, evaluate, resume = shell(shlex.join([*words, f"out={out}"])).splitlines()
    assert "Mean" in shell(evaluate.split(maxsplit=1)[1])
    shell(resume.split(maxsplit=1)[1] + " | true")  # With no one reading, it still trains.
    assert summary(tmp_path / out)["steps"] == 120
    assert [path.name for path in tmp_path.iterdir()] == [out]


def test_config_files_saved_on_windows_mean_the_same(tmp_path, monkeypatch):
    groups = {"env": "Pendulum", "memory/sampler": "lap", "domains": "gravities", "model": "dyna"}
    clean = compose(groups)
    monkeypatch.setattr(catalog, "CONFIGS", shutil.copytree(catalog.CONFIGS, tmp_path / "configs"))
    for path in catalog.CONFIGS.rglob("*.yaml"):
        path.write_text(path.read_text() + "# é\n", "utf-8-sig", newline="\r\n")
    assert compose(groups) == clean and clean.agent["gamma"] == 0.98
