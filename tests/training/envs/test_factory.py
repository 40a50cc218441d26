"""Finding ids, putting on wrappers, stacking, and environments of the old gym."""

import copy
import sys
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toy_envs
from helpers import IDLE, SMALL, assert_resumes, compose, omits, saved_settings

from relive.memory import Memory
from relive.training import UsageError, load_policy, train
from relive.training.envs.factory import make_env
from relive.training.envs.wrappers import Stacked, with_tuples


def settings(env, *overrides):
    return compose({"env": env, "agent": "dqn"}, overrides)


def test_a_package_is_asked_to_register_its_ids(relive, monkeypatch):
    Path("arcade-1.dist-info").mkdir()
    Path("arcade-1.dist-info/METADATA").write_text("Name: arcade\nVersion: 1")
    Path("arcade-1.dist-info/entry_points.txt").write_text("[gymnasium.envs]\nArcade = arcade:ask")
    register = "import gymnasium\ndef ask(): gymnasium.register({!r}, 'toy_envs:Walk')\n"
    Path("arcade.py").write_text(register.format("Arcade/Walk-v1"))
    Path("minigrid.py").write_text(register.format("MiniGrid-Walk-v0") + "ask()")
    monkeypatch.syspath_prepend(".")
    monkeypatch.delitem(sys.modules, "minigrid", raising=False)
    for name, found in [("arcade/walk", "Arcade/Walk-v1"), ("MiniGrid-Walk", "MiniGrid-Walk-v0")]:
        assert settings(name).env.id == found
    assert type(make_env(settings("arcade:Arcade/Walk-v1").env).unwrapped) is toy_envs.Walk
    del sys.modules["minigrid"], gym.registry["Arcade/Walk-v1"], gym.registry["MiniGrid-Walk-v0"]


@pytest.mark.parametrize(
    ("module", "entry"),
    [("roads", "[gymnasium.envs.__root__]\nroads"), ("lanes", "[gymnasium.envs]\n__root__")],
)
def test_an_id_without_a_namespace_is_found_beside_a_broken_plugin(
    relive, monkeypatch, module, entry
):
    for name in ("absent", module):
        Path(f"{name}-1.dist-info").mkdir()
        Path(f"{name}-1.dist-info/METADATA").write_text(f"Name: {name}\nVersion: 1")
        Path(f"{name}-1.dist-info/entry_points.txt").write_text(f"{entry} = {name}:ask")
    register = "import gymnasium\ndef ask(): gymnasium.register('drive-v0', 'toy_envs:Walk')"
    Path(f"{module}.py").write_text(register)
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.warns(UserWarning, match="absent could not register"):
        assert settings("drive-v0").env.id == "drive-v0"
    del gym.registry["drive-v0"]


def test_panda_gym_needs_no_module_name_and_other_packages_are_asked_for(relive, monkeypatch):
    register = "import gymnasium\ngymnasium.register('PandaWalk-v3', 'toy_envs:Walk')"
    Path("panda_gym.py").write_text(register)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "panda_gym", raising=False)
    assert settings("PandaWalk").env.id == "PandaWalk-v3"
    del sys.modules["panda_gym"], gym.registry["PandaWalk-v3"]
    assert "env=MODULE:FetchWalk-v4" in relive.train("env=FetchWalk-v4", code=2)


def test_text_among_other_parts_names_the_wrapper_that_drops_it(relive, monkeypatch):
    space = gym.spaces.Dict(mission=gym.spaces.Text(5), x=gym.spaces.Discrete(2))
    monkeypatch.setitem(toy_envs.OBSERVATIONS, "mission", space)
    command = f"env=toy_envs:Spaces +env.kwargs.obs=mission {SMALL} steps=55"
    way_out = relive.train(command, code=2).split("'")[-2]
    relive.train(f"{command} {way_out}")


class Picky(gym.Wrapper):
    def __init__(self, env, sizes):
        super().__init__(env)
        assert sizes == (1, (2, 3))


class Mixed(gym.Wrapper):
    def __init__(self, env, visits, shape=(1,)):
        super().__init__(env)
        self.given = visits, shape


def test_wrappers_get_tuples_where_they_need_them():
    wrappers = (
        "env.wrappers=[{_target_:gymnasium.wrappers.ReshapeObservation,shape:[2,2]},"
        "{_target_:test_factory:Picky,sizes:[1,[2,3]]},"
        "{_target_:test_factory:Mixed,visits:[0],shape:[4]}]"
    )
    env = make_env(settings("CartPole", wrappers).env)
    assert env.observation_space.shape == (2, 2) and env.given == ([0], (4,))


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize(
    ("hint", "wanted"),
    [
        ("list[tuple[int, int]]", [(1, 2), (3, 4)]),
        ("list[tuple[int, ...]] | None", [(1, 2), (3, 4)]),
        ("tuple[list[int], ...]", ([1, 2], [3, 4])),
        ("tuple[tuple[int, int], list[int]]", ((1, 2), [3, 4])),
        ("int | tuple", ((1, 2), (3, 4))),
        ("tuple | list", [[1, 2], [3, 4]]),
        ("dict[tuple, int] | list", [[1, 2], [3, 4]]),
    ],
)
def test_lists_become_tuples_exactly_where_the_annotation_has_them(hint, wanted, as_text):
    def make(value, other):
        pass

    make.__annotations__ = {"value": hint if as_text else eval(hint), "other": "NamedTupleOfMine"}
    given = {"value": [[1, 2], [3, 4]], "other": [5]}
    assert with_tuples(make, given) == {"value": wanted, "other": [5]}


class Meddler(gym.Wrapper):
    def reset(self, **kwargs):
        found = self.env.reset(**kwargs)
        self.env.left = self.env.steps + 1
        return found


@pytest.mark.parametrize("name", ["Walk", "OldReset"])
def test_a_copy_moves_itself_and_a_wrapper_reaches_the_attributes_beneath_it(name):
    env = make_env(settings(f"toy_envs:{name}", "env.wrappers=[test_factory:Meddler]").env)
    env.reset(seed=0)
    twin = copy.deepcopy(env)
    assert twin.step(0)[3] and (twin.unwrapped.steps, env.unwrapped.steps) == (1, 0)
    assert not any(map(callable, vars(env.unwrapped).values()))


OLD = """
import gym, gymnasium
class Old(gym.Env): pass
def make(): return Old()
gym.envs.registration.registry["Theirs-v0"] = Old
gymnasium.register("Ported-v0", Old)
"""


@pytest.mark.parametrize("name", ["Old", "make", "Theirs-v0", "Ported-v0", "absent"])
def test_the_old_gym_is_named_with_the_way_out(relive, monkeypatch, name):
    old = types.ModuleType("gym")
    old.Env = type("Env", (), {"__module__": "gym.core"})
    old.envs = types.SimpleNamespace(registration=types.SimpleNamespace(registry={}))
    monkeypatch.setitem(sys.modules, "gym", None if name == "absent" else old)
    monkeypatch.setitem(sys.modules, "gym.envs.registration", old.envs.registration)
    module = f"old_{name.partition('-')[0]}"
    Path(f"{module}.py").write_text(OLD)
    message = relive.train(f"env={module}:{name}", code=2)
    gym.registry.pop("Ported-v0", None)
    assert "old gym" in message and "shimmy" in message
    with pytest.raises(UsageError, match="old gym"):
        train(old.Env())


@pytest.mark.parametrize(
    "name", ["BreakoutNoFrameskip-v4", "ale_py:ALE/Pong-v5", "Breakout-v4", "ale/qbert"]
)
def test_every_spelling_of_an_atari_id_gets_the_preset(name):
    pytest.importorskip("ale_py")
    found, game = settings(name), settings("ALE/Seaquest-v5")
    assert found.env.wrappers == game.env.wrappers and found.memory == game.memory
    assert found.agent == game.agent


def test_own_preprocessing_of_atari_is_left_alone():
    pytest.importorskip("ale_py")
    for own in ("env.wrappers=[]", "env={wrappers:[]}", "+env.kwargs.obs_type=ram"):
        found = settings("BreakoutNoFrameskip-v4", own)
        assert (found.env.wrappers, found.env.frames) == ([], 1)
    for name in ("Pong", "ALE/Breakout-v5"):
        assert make_env(settings(name, "+env.kwargs.obs_type=ram").env).reset()[0].shape == (128,)
    two = settings("Pong", "env.stack=2")
    assert (len(two.env.wrappers), two.memory.storage["frames"]) == (1, 2)


@pytest.mark.parametrize("obs", list(toy_envs.OBSERVATIONS)[:-2])
def test_a_stack_has_the_values_of_gymnasiums(obs):
    ours = Stacked(toy_envs.Spaces(obs), 3)
    theirs = gym.wrappers.FrameStackObservation(toy_envs.Spaces(obs), 3)
    for seed in (0, 1):
        np.testing.assert_equal(ours.reset(seed=seed), theirs.reset(seed=seed))
        for _ in range(3):
            np.testing.assert_equal(seen := ours.step(0)[0], theirs.step(0)[0])
            assert seen in ours.observation_space


def test_a_stack_is_held_once_even_if_the_environment_reuses_its_array(relive):
    assert_resumes(relive, f"env=toy_envs:Sloppy {SMALL} env.stack=4", 60, 70)
    assert saved_settings("whole")["choices"]["memory/storage"] == "shared"
    memory = Memory.load("whole")
    assert memory.storage.frames == 4 and len(np.unique(memory.storage.pointers[:70])) == 71
    np.testing.assert_allclose(np.diff(memory.dataset().obs[3:, :, 0]), 1, atol=1e-4)
    assert load_policy("whole")(np.zeros((4, 2))).shape == (1,)


def test_frames_that_do_nothing_say_so(relive):
    command = f"env=CartPole {IDLE} steps=10"
    assert "env.frames=4 has no effect" in relive.train(f"{command} env.frames=4")
    assert "env.stack does" in relive.train(f"{command} env.frames=4 memory=ring")
    stacked = relive.train(f"{command} env.stack=4")
    assert omits(stacked, "has no effect with this storage") and omits(stacked, "only tells the")
    assert "shared holds" in relive.train(f"{command} env.stack=4 memory/storage=full")
