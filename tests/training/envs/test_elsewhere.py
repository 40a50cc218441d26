"""Where the environments step changes no result. Only the drill starts a real Ray."""

import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import IDLE, SMALL, assert_same_run, omits, summary
from toy_envs import Levels

from relive.memory import Memory
from relive.training import loop
from relive.training.envs.workers import ProcessWorkers

WALK = f"env=toy_envs:Walk {SMALL} num_envs=2 steps=120 eval.every=60 eval.episodes=5"
REMOTE = "remote=auto"


class FakeRay:
    """Its actors live in this process. Those of a lost node raise, as Ray's do."""

    exceptions = SimpleNamespace(RayError=BrokenPipeError)

    def __init__(self):
        self.actors, self.answers, self.after_answer = [], 0, lambda: None
        self.doomed = None
        """The number of an actor that is placed on a dead node."""

    def init(self, address, runtime_env, **_):
        if address != "auto":
            raise ConnectionError("no such cluster")
        shutil.copytree(runtime_env["working_dir"], "sent", dirs_exist_ok=True)

    def remote(self, **_):
        return lambda cls: SimpleNamespace(remote=lambda *args: self._start(cls(*args)))

    def _start(self, server):
        def answer(request=None):
            if actor.is_lost:
                raise BrokenPipeError("its node has died")
            self.answers += bool(request)
            return request and server.answer(request)

        actor = SimpleNamespace(close=SimpleNamespace(remote=server.close))
        actor.answer = actor.__ray_ready__ = self._method(answer)
        actor.is_lost = len(self.actors) == self.doomed
        self.actors.append(actor)
        return actor

    def _method(self, function):
        def result(*args):
            found = function(*args)
            self.after_answer()
            return found

        def remote(*args):
            return SimpleNamespace(future=lambda: SimpleNamespace(result=lambda: result(*args)))

        return SimpleNamespace(remote=remote)

    def kill(self, actor):
        actor.is_lost = True
        actor.close.remote()

    def lose(self, actors, after):
        self.after_answer = lambda: self.answers == after and [*map(self.kill, self.actors[actors])]

    is_initialized = shutdown = wait = lambda *_, **__: False


@pytest.fixture
def ray(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", fake := FakeRay())
    return fake


def assert_same_result(run, other):
    assert_same_run(run, other)
    for key in ("eval_curve", "eval_std", "domain_curves", "updates"):
        assert summary(run)[key] == summary(other)[key]


def test_subprocesses_step_while_the_agent_learns_and_share_the_evaluations(relive, monkeypatch):
    relive.train(f"{WALK} out=here")
    events = []

    def note(holder, name, word):
        usual = getattr(holder, name)
        monkeypatch.setattr(holder, name, lambda *x: events.append(word(*x)) or usual(*x))

    note(ProcessWorkers, "send", lambda _, method, calls: f"{method.__name__}*{len(calls)}")
    note(ProcessWorkers, "receive", lambda _: "receive")
    note(loop, "learn", lambda _: "learn")
    relive.train(f"{WALK} subprocesses=true out=apart")
    assert_same_result("here", "apart")
    assert " ".join(events).count("step*2 learn learn receive") == 35 and "_go_on*2" in events


@pytest.mark.parametrize(
    "more",
    [
        "domains.variants={a:{},b:{time_limit:7}} memory=per",
        "agent.recurrent=true agent.sequence_length=4 agent.burn_in=2 agent.state_size=16 "
        "env.kwargs.continuous=true",
        "env=Taxi-v4 eval.time_limit=9",
        "env.wrappers=[gymnasium.wrappers.NormalizeObservation] eval.kwargs.at=1 num_envs=7",
    ],
)
def test_a_cluster_gives_the_same_weights_and_scores(relive, ray, more):
    relive.train(f"{WALK} {more} out=here")
    relive.train(f"{WALK} {more} {REMOTE} out=there")
    assert_same_result("here", "there")
    assert len(ray.actors) == (12 if "num_envs" in more else 4)
    assert all(actor.is_lost for actor in ray.actors)


class Unseeded(Levels):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, np.random.default_rng().random(), *rest


@pytest.mark.parametrize(("env", "is_noted"), [("Levels", True), ("SavedLevels", False)])
def test_episodes_that_depend_on_their_order_are_played_in_it(relive, ray, env, is_noted):
    command = f"env=toy_envs:{env} {IDLE} num_envs=2 steps=8 eval.every=4 eval.episodes=3"
    relive.train(f"{command} out=here")
    assert ("one at a time" in relive.train(f"{command} {REMOTE} out=there")) == is_noted
    assert_same_result("here", "there")


def test_chance_is_not_taken_for_order(relive, ray):
    command = f"env=test_elsewhere:Unseeded {IDLE} num_envs=2 steps=4 eval.episodes=3 {REMOTE}"
    assert omits(relive.train(command), "one at a time")


def test_a_lost_node_stops_a_run_that_then_resumes_exactly(relive, ray):
    relive.train(f"{WALK} eval.every=0 out=here")
    ray.lose(slice(1, 2), after=90)
    message = relive.train(f"{WALK} eval.every=0 {REMOTE} out=there", code=1)
    assert "its node has died" in message and "env.max_failures" in message
    assert "Resuming at step 8" in relive.train("resume=there")
    assert_same_result("here", "there")


def test_tolerated_losses_end_an_episode_and_the_environment_is_opened_again(relive, ray):
    ray.lose(slice(1, 2), after=30)
    ray.doomed = 2
    relive.train(f"{WALK} {REMOTE} env.max_failures=1 out=run")
    assert summary("run")["env_failures"] == 1 and len(Memory.load("run")) == 119


@pytest.mark.parametrize(("after", "failures"), [(10, 1), (29, 0)])
def test_an_evaluation_loses_only_the_episodes_in_progress(relive, ray, after, failures):
    ray.lose(slice(2, 3), after)
    command = f"env=toy_envs:Flaky {IDLE} num_envs=2 steps=4 eval.every=2 eval.episodes=2"
    relive.train(f"{command} {REMOTE} env.max_failures=1 out=run")
    assert summary("run")["env_failures"] == failures and summary("run")["eval_curve"] == [10, 10]
    assert len(ray.actors) == 5


def test_the_users_modules_are_sent_with_their_imports_and_nothing_else(relive, ray):
    files = {
        "plant.py": "import toy_envs, parts.valve\ndef make(): import late; return toy_envs.Walk()",
        "late.py": "", "parts/valve.py": "", "parts/table.csv": "", "diary.py": "",
    }  # fmt: skip
    Path("parts").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    relive.train(f"env=plant:make {IDLE} steps=2 {REMOTE}")
    assert [name for name in files if not Path("sent", name).exists()] == ["diary.py"]
    script = "import sys, relive.training.evaluation.parallel as x; print(x.__file__, *sys.modules)"
    said = subprocess.check_output([sys.executable, "-c", script], cwd="sent", text=True).split()
    assert Path(said[0]).is_relative_to(Path("sent").resolve()) and "torch" not in said


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("remote=nowhere", "no such cluster"),
        (f"{REMOTE} render=true", "cluster"),
        (f"{REMOTE} eval.share_env=true", "remote="),
    ],
)
def test_what_cannot_work_is_refused(relive, ray, words, reason):
    assert reason in relive.train(f"env=CartPole {words} out=run", code=2)
    assert not Path("run").exists()


def test_an_address_at_which_nothing_listens_is_refused_at_once(relive, ray):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        line = f"env=CartPole remote=127.0.0.1:{deaf.getsockname()[1]}"
        assert "refused" in relive.train(line, code=2)


def test_a_missing_ray_names_its_extra(relive, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert ".[remote]" in relive.train(f"env=CartPole {REMOTE}", code=2)


def test_a_strangers_cluster_needs_trust(relive, ray, monkeypatch, tmp_path):
    relive.train(f"env=CartPole {IDLE} steps=2 {REMOTE} out=run")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "another_user"))
    for line in ("resume=run steps=4", "config=run/config.yaml"):
        assert "remote: auto" in relive.train(line, code=2)
    relive.evaluate("run=run episodes=1")
    relive.train("resume=run steps=4 trust=true remote=null")
