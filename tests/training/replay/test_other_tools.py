"""Other names for the columns, HDF5 and Arrow, and nested observations and extras in files."""

import h5py
import minari
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, Tuple
from nests import assert_same, row, stack
from outside_data import PENDULUM, loaded, save, theirs

from relive.common.flat import flatten_batch
from relive.memory import Memory
from relive.training.datasets import array_files, minari_files
from relive.training.datasets.steps import Spaces, add_steps
from relive.training.envs.observation_format import ObservationFormat

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SWING = Spaces(Box(-1, 1, (3,)), Box(-2, 2, (1,)), {})
THEIRS = theirs()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def read(tmp_path, spaces=SWING, name="data.npz"):
    return array_files.read(tmp_path / name, spaces, 10, str)


def as_dataset(steps, spaces):
    memory = Memory(99, spaces.observation, spaces.action, extras=spaces.extras)
    add_steps(steps, spaces, ObservationFormat(spaces.observation, False), memory)
    return memory.dataset()


@pytest.mark.parametrize(
    "names",
    [
        "states next_states actions rewards terminated truncated",
        "Observation Next_Observation ACTION Reward Terminal TimeOut",
        "obs obs2 act reward terminal truncated",
        "s s2 a r over TimeLimit.truncated",
        "state nextState action reward is_terminal time_outs",
    ],
)
def test_a_shuffled_file_with_other_names_keeps_its_next_observations(names, tmp_path):
    order = np.random.default_rng(0).permutation(20)
    np.savez(
        "data.npz", **{n: x[order] for n, x in zip(names.split(), THEIRS.values(), strict=True)}
    )
    keys = "observation", "next_observation", "action", "reward", "terminated", "truncated"
    named = {key: [name] for key, name in zip(keys, names.split(), strict=True) if "s2 a " in names}
    steps = array_files.read(tmp_path / "data.npz", SWING, 10, str, named=named)
    assert_same(steps.next_obs, np.float32(THEIRS["next_observations"][order]))
    assert steps.reward.tolist() == order.tolist() and steps.reward[steps.terminated] == [13]


@pytest.mark.parametrize(
    ("without", "changes", "words"),
    [
        (["next_observations"], {"outcome": THEIRS["next_observations"]}, "outcome could be"),
        (["next_observations"], {"next_x": np.zeros((20, 7))}, "next_x could be"),
        (["timeouts"], {"episode_ends": THEIRS["timeouts"]}, "episode_ends could be"),
        (["timeouts", "next_observations"], {"flag": THEIRS["timeouts"]}, "flag could be"),
        (
            ["rewards"],
            {"reward": np.zeros(20), "Rewards": np.ones(20)},
            "Rewards and reward differ",
        ),
        (["rewards"], {"pay": np.zeros(20)}, "no rewards.*pay"),
        (
            ["next_observations"],
            {"states": np.zeros((20, 3)), "next_states": np.ones((20, 3))},
            "next_states seems to follow states",
        ),
    ],
)
def test_a_key_that_could_be_a_missing_column_is_named(without, changes, words, tmp_path):
    save(without, **changes)
    with pytest.raises(ValueError, match=words):
        read(tmp_path)


def test_named_arrays_are_joined_side_by_side(tmp_path):
    obs = THEIRS["observations"]
    save(["observations"], angle=obs[:, :2], speed=obs[:, 2])
    steps = array_files.read(
        tmp_path / "data.npz", SWING, 10, str, named={"observation": ["angle", "speed"]}
    )
    assert_same(steps.obs, np.float32(obs))


def test_keys_that_cannot_be_a_missing_column_are_passed_over(tmp_path):
    others = {"log_prob": np.arange(20) / 7, "next_actions": THEIRS["actions"], "seed": 3}
    others |= {"infos/qpos": THEIRS["next_observations"], "obs": THEIRS["observations"]}
    save(["next_observations", "timeouts"], dones=np.isin(np.arange(20), [9, 13]), **others)
    steps = read(tmp_path)
    assert len(steps.reward) == 18 and steps.reward[steps.truncated].tolist() == [8, 18]


def test_a_file_of_d4rl(relive, tmp_path):
    with h5py.File("hopper.hdf5", "w") as file:
        file.update(THEIRS | {"infos/qpos": np.ones((20, 3)), "metadata/algorithm": "SAC"})
    data = loaded(relive, PENDULUM, "hopper.hdf5")
    assert_same(data.next_obs, np.float32(THEIRS["next_observations"]))
    assert np.flatnonzero(data.truncated).tolist() == [9, 19]
    (tmp_path / "cut.h5").write_bytes((tmp_path / "hopper.hdf5").read_bytes()[:999])
    assert "not a whole HDF5" in relive.train(f"{PENDULUM} load_buffer=cut.h5", code=2)


NESTED = Dict(
    [
        ("image", Box(0, 255, (2, 3), np.uint8)),
        ("arm", Tuple([Discrete(3, dtype=np.int32), Box(0, 1, (2,))])),
        ("knobs", MultiDiscrete([2, 3], np.int32)),
    ]
)
EXTRAS = {"cost": Box(0, 99, ()), "state": Dict(h=Box(0, 1, (2,)))}
RICH = Spaces(NESTED, Discrete(3, dtype=np.int32), EXTRAS)


def rich_memory():
    memory, extras = Memory(9, NESTED, RICH.action, extras=EXTRAS), Dict(EXTRAS, seed=0)
    NESTED.seed(0)
    seen = [NESTED.sample() for _ in range(6)]
    for i in range(5):
        memory.add(seen[i], i % 3, i, seen[i + 1], i == 4, False, extras=extras.sample())
    return memory, stack(seen)


def assert_same_steps(ours, expected):
    assert_same((ours[:6], ours.extras), (expected[:6], expected.extras))


def test_structure_and_extras_go_out_and_come_back(relive, tmp_path):
    memory, seen = rich_memory()
    memory.save("buffer")
    for target in ("data.npz", "minari:rich-v0"):
        relive.evaluate(f"run=buffer export={target}")
    expected, file = memory.dataset(), np.load("data.npz")
    episode = minari.load_dataset("rich-v0")[0]
    assert_same(file["observations"], np.float32(flatten_batch(NESTED, expected.obs)))
    assert_same((file["infos/cost"], episode.infos["cost"]), (expected.extras["cost"],) * 2)
    assert_same(episode.observations, seen)
    for steps in (read(tmp_path, RICH), minari_files.read("minari:rich-v0", RICH)):
        assert_same_steps(as_dataset(steps, RICH), expected)
    more = Spaces(NESTED, RICH.action, {"risk": Box(0, 1, ())})
    for call in (lambda: read(tmp_path, more), lambda: minari_files.read("minari:rich-v0", more)):
        with pytest.raises(ValueError, match="risk, which this run keeps"):
            call()


def test_each_part_may_be_an_array_of_its_own(tmp_path):
    memory, seen = rich_memory()
    data = memory.dataset()
    with h5py.File("parts.h5", "w") as file:
        file.update({"obs/image": seen["image"], "obs/knobs": seen["knobs"]})
        file.update({f"obs/arm/{i}": part for i, part in enumerate(seen["arm"])})
        file.update(actions=data.action, rewards=data.reward, terminals=data.terminated)
        file.update({"cost": data.extras["cost"], "extras/state/h": data.extras["state"]["h"]})
    found = as_dataset(read(tmp_path, RICH, "parts.h5"), RICH)
    assert_same(row((found.obs, found.extras), slice(None)), (data.obs, data.extras))
    assert_same(row(found.next_obs, slice(4)), row(data.next_obs, slice(4)))


@pytest.mark.parametrize("storage", ["hdf5", "arrow", "parquet"])
def test_minaris_storages_and_int32_spaces(storage):
    memory, seen = rich_memory()
    data, spaces = memory.dataset(), Spaces(NESTED, RICH.action, {"cost": EXTRAS["cost"]})
    episode = minari.data_collector.EpisodeBuffer(
        observations=seen, actions=data.action, rewards=data.reward, terminations=data.terminated,
        truncations=data.truncated, infos={"cost": [0.0, *data.extras["cost"].tolist()]},
    )  # fmt: skip
    minari.create_dataset_from_buffers(
        "theirs-v0", [episode] * 12, None, observation_space=NESTED, action_space=RICH.action,
        data_format=storage,
    )  # fmt: skip
    found = as_dataset(minari_files.read("minari:theirs-v0", spaces), spaces)
    assert len(found.ids) == 60
    assert_same(
        row((found[:6], found.extras["cost"]), slice(55, 60)), (data[:6], data.extras["cost"])
    )
    other = Spaces(Dict({**NESTED.spaces, "knobs": MultiDiscrete([3, 2])}), RICH.action, {})
    with pytest.raises(ValueError, match="observation space"):
        minari_files.read("minari:theirs-v0", other)
