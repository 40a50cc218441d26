"""Experience from other tools, and for them."""

import json
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from helpers import SMALL, counting_memory
from outside_data import PENDULUM, loaded, save, theirs
from toy_envs import ACTIONS, OBSERVATIONS

from relive.common.nested import list_parts
from relive.memory import Memory, Reservoir


@pytest.fixture(autouse=True)
def minari_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def rows(data):
    """Each transition with its successor, in no order."""
    columns = [part for column in data[:5] for _, part in list_parts(column)]
    steps = [tuple(np.asarray(x).tobytes() for x in step) for step in zip(*columns, strict=True)]
    by_id = dict(zip(data.ids, steps, strict=True))
    return sorted((step, by_id.get(i, ())) for step, i in zip(steps, data.next_ids, strict=True))


@pytest.mark.parametrize("target", ["data.npz", "minari:tests/data-v0"])
@pytest.mark.parametrize(
    ("obs", "action"),
    [
        ("float64", "lopsided"), ("discrete", "discrete"), ("nested", "matrix"),
        ("rgb", "integers"), ("multi", "discrete"), ("scalar", "scalar"), ("binary", "discrete"),
    ],
)  # fmt: skip
def test_the_round_trip_is_lossless(relive, obs, action, target):
    command = f"env=toy_envs:Spaces env.kwargs.obs={obs} env.kwargs.action={action} {SMALL}"
    relive.train(f"{command} num_envs=2 steps=40 memory.capacity=31 out=run")
    relive.evaluate(f"run=run export={target}")
    assert rows(loaded(relive, command, target)) == rows(Memory.load("run").dataset())
    if target.startswith("minari"):
        dataset = minari.load_dataset("tests/data-v0")
        assert dataset.total_steps == 31 and dataset.action_space == ACTIONS[action]
        assert dataset.observation_space == OBSERVATIONS[obs]
    assert "already exists" in relive.evaluate(f"run=run export={target}", code=2)


def test_minari_can_replay_an_export_in_the_environment_that_it_recovers(relive):
    relive.train(f"{PENDULUM} env.kwargs.g=3 steps=25 out=run")
    relive.evaluate("run=run export=minari:mine-v0")
    dataset = minari.load_dataset("mine-v0")
    episode, env = dataset[1], dataset.recover_environment().unwrapped
    (cos, sin, speed), following = episode.observations[3:5]
    env.state = np.array([np.arctan2(sin, cos), speed])
    np.testing.assert_allclose(env.step(episode.actions[3])[0], following, atol=1e-5)
    assert [len(episode) for episode in dataset] == [10, 10, 5]
    assert len(loaded(relive, PENDULUM, "minari/mine-v0").ids) == 25


def test_an_export_names_the_stacked_environment_or_none(relive, monkeypatch):
    relive.train(f"{PENDULUM} env.stack=3 steps=12 out=stacked")
    relive.evaluate("run=stacked export=minari:stacked-v0")
    dataset = minari.load_dataset("stacked-v0")
    assert dataset.recover_environment().observation_space == dataset.observation_space
    spec = gym.envs.registration.EnvSpec("Own-v0", PendulumEnv, max_episode_steps=5)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    relive.train(f"env=Own-v0 {SMALL} steps=12 out=own")
    relive.evaluate("run=own export=minari:own-v0")
    dataset = minari.load_dataset("own-v0")
    assert dataset.total_steps == 12 and dataset.spec.env_spec is None


def test_the_users_word_on_the_order_of_rows(relive):
    save(["next_observations", "timeouts"])
    command = f"env=Pendulum {SMALL} steps=1"
    assert "load_buffer_ordered=true" in relive.train(f"{command} load_buffer=data.npz", code=2)
    command += " load_buffer_ordered=true"
    assert "Kept 19 of" in relive.train(f"{command} load_buffer=data.npz out=run")
    assert "only for .npz" in relive.train(f"{command} load_buffer=run", code=2)
    assert "needs data" in relive.train(command, code=2)


def test_an_episode_with_forgotten_steps_is_exported_in_truncated_pieces(relive):
    counting_memory(30, 60, retention=Reservoir()).save("buffer")
    relive.evaluate("run=buffer export=data.npz")
    data = np.load("data.npz")
    gaps = np.append(np.diff(data["rewards"]) != 1, True)
    assert 3 < gaps.sum() < 30 and data["timeouts"].tolist() == gaps.tolist()
    relive.evaluate("run=buffer export=minari:pieces-v0")
    for episode in minari.load_dataset("pieces-v0"):
        assert (np.diff(episode.observations[:, 0]) == 1).all() and episode.truncations[-1]


SHIFTED = np.roll(theirs()["observations"], -1, axis=0)


@pytest.mark.parametrize(
    ("without", "changes"),
    [
        ((), {"infos": np.array([{}])}),
        ((), {key: theirs()[key].astype(float)[:, None] for key in ("rewards", "terminals")}),
        ((), {"actions": theirs()["actions"][:, 0], "timeouts": theirs()["timeouts"].astype(int)}),
        ((), {"observations": theirs()["observations"].astype(np.float32)[:, None]}),
        (("terminals",), {"terminated": theirs()["terminals"]}),
        (("terminals",), {"done": theirs()["terminals"]}),
        (("terminals",), {"dones": theirs()["terminals"] | theirs()["timeouts"]}),
        (("timeouts",), {}),
    ],
)
def test_files_as_people_save_them(relive, without, changes):
    save(without, **changes)
    data = loaded(relive, PENDULUM, "data.npz")
    np.testing.assert_array_equal(data.next_obs, np.float32(theirs()["next_observations"]))
    assert data.reward.tolist() == list(range(20)) and np.flatnonzero(data.terminated) == [13]
    assert np.flatnonzero(data.truncated).tolist() == [9, 19]


@pytest.mark.parametrize("without", [["next_observations"], []])
def test_without_true_next_observations_no_step_leads_into_another_episode(relive, without):
    save(without, **({} if without else {"next_observations": SHIFTED}))
    data = loaded(relive, PENDULUM, "data.npz")
    assert data.reward.tolist() == [n for n in range(20) if n not in (9, 19)]
    assert data.reward[data.truncated].tolist() == [8, 18]
    true = np.float32(theirs()["next_observations"])[data.reward.astype(int)]
    np.testing.assert_array_equal(data.next_obs[~data.terminated], true[~data.terminated])


@pytest.mark.parametrize(
    ("without", "changes", "words"),
    [
        (("timeouts", "next_observations"), {}, "does not show where"),
        (("timeouts",), {"terminals": np.isin(np.arange(20), [9, 13])}, "time limit of 10"),
        (("next_observations",), {"timeouts": np.zeros(20)}, "does not show where"),
        (("timeouts",), {"next_observations": SHIFTED}, "does not show where"),
        ((), {"terminals": np.isin(np.arange(20), [9, 13])}, "also a terminal"),
        (("terminals", "timeouts"), {"dones": np.zeros(20)}, "no terminals"),
        ((), {"rewards": np.zeros(19)}, "rewards has shape (19,)"),
        ((), {"rewards": np.full(20, np.nan)}, "rewards contains nan"),
        ((), {"terminals": np.full(20, 0.5)}, "terminals contains 0.5"),
        ((), {"observations": np.zeros((20, 4))}, "observations has shape"),
        ((), {"observations": np.array([{}] * 20)}, "observations is not an array of numbers"),
        ((), {"actions": np.full(20, 7)}, "action 7 is outside"),
        ((), {"actions": np.zeros(0)}, "no steps"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(relive, without, changes, words):
    save(without, **changes)
    assert words in relive.train(f"{PENDULUM} load_buffer=data.npz", code=2)
    assert not Path("outputs").exists()


def test_observations_in_other_units_get_a_note(relive):
    save(**{key: 100 * x for key, x in theirs().items() if key.endswith("observations")})
    assert "Other units?" in relive.train(f"{PENDULUM} load_buffer=data.npz steps=1")


def test_our_own_flags_are_believed_however_odd(relive):
    command = f"env=toy_envs:OneState env.kwargs={{terminated:true,truncated:true}} {SMALL}"
    relive.train(f"{command} steps=9 out=run")
    relive.evaluate("run=run export=data.npz")
    assert loaded(relive, command, "data.npz").terminated.sum() == 9


def test_a_file_that_is_cut_short_or_something_else(relive):
    save()
    for contents in (Path("data.npz").read_bytes()[:-50], b"", b"obs,action\n1,2"):
        Path("data.npz").write_bytes(contents)
        assert "not a whole .npz" in relive.train(f"{PENDULUM} load_buffer=data.npz", code=2)


@pytest.mark.filterwarnings("ignore")
def test_a_dataset_that_minari_made(relive):
    env, data = gym.make("Pendulum-v1"), theirs()
    for name, extra in (("good-v0", 1), ("short-v0", 0)):
        episode = minari.data_collector.EpisodeBuffer(
            observations=data["observations"][: 5 + extra], actions=data["actions"][:5],
            rewards=data["rewards"][:5], terminations=[False] * 5, truncations=[False] * 5,
        )  # fmt: skip
        minari.create_dataset_from_buffers(name, [episode, episode], env)
    assert np.flatnonzero(loaded(relive, PENDULUM, "minari:good-v0").truncated).tolist() == [4, 9]
    for command, words in [
        (f"{PENDULUM} load_buffer=minari:short-v0", "needs one more"),
        (f"{PENDULUM} load_buffer=minari:absent-v0", "no dataset"),
        (f"{PENDULUM} load_buffer=minari:good", "looks like"),
        ("env=CartPole load_buffer=minari:good-v0", "observation space"),
    ]:
        assert words in relive.train(command, code=2)
    about = Path("minari/good-v0/data/metadata.json")
    about.write_text(json.dumps({"env_spec": json.loads(about.read_text())["env_spec"]}))
    assert "its spaces" in relive.train(f"{PENDULUM} load_buffer=minari:good-v0", code=2)
