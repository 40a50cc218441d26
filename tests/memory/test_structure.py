"""Dict and Tuple observations, and extra fields."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    MultiBinary,
    MultiDiscrete,
    Text,
    Tuple,
    flatten,
    flatten_space,
)
from nests import assert_same, row, stack

from relive import memory as m
from relive.common.checkpoints import read_memories
from relive.common.flat import flatten_batch, unflatten_batch
from relive.common.nested import map_parts
from relive.memory.pour import pour_states
from relive.memory.serialization import read_spaces

STORAGES = [m.FullStorage, m.SharedStorage, m.CompressedStorage]
ACTIONS = Discrete(2)
DEEP = Dict(
    [
        (
            "z",
            Tuple([Discrete(3, start=5), Dict({1: Box(0, 1, ()), 0: Box(0, 1, (2,), np.bool_)})]),
        ),
        ("image", Box(0, 3, (3, 50), np.uint8)),
        ("half", Box(-1, 1, (3,), np.float16)),
        ("wide", Box(-1, 1, (2, 2), np.float64)),
        ("knobs", MultiDiscrete([[2, 3], [4, 5]], start=[[1, -1], [0, 7]])),
        ("bits", MultiBinary(3)),
    ]
)
SPACES = [DEEP, Tuple([Discrete(32), Discrete(11), Discrete(2)])]
COST = {"cost": Box(0, 99, ())}


def samples(space, count):
    space.seed(0)
    return [space.sample() for _ in range(count)]


def held(values):
    return map_parts(lambda x: np.float32(x) if x.dtype == np.float64 else x, stack(values))


def filled(space, values, **options):
    memory = m.Memory(50, space, ACTIONS, seed=0, **options)
    for i in range(len(values) - 1):
        extras = dict.fromkeys(memory.extras, i)
        memory.add(values[i], 0, i, values[i + 1], False, False, extras=extras)
    return memory


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("space", SPACES)
def test_structure_and_dtypes_survive_every_call(space, storage, tmp_path):
    values = samples(space, 8)
    filled(space, values, storage=storage(), extras=COST).save(tmp_path)
    memory, expected = m.Memory.load(tmp_path), held(values)
    poured = m.Memory(9, space, ACTIONS, extras=COST)
    m.pour(tmp_path, poured)
    bank = m.MemoryBank({"a": memory, "b": poured})
    assert memory.observation_space == space and memory.extras == COST
    for found, later in [
        (memory.dataset(), 1), (poured.dataset(), 1), (bank.dataset(), 1), (bank.sample(20), 1),
        (memory.sample(5, gamma=0, n_step=9), None), (memory.sample_windows(4, 3), 1),
    ]:  # fmt: skip
        steps = found.reward.astype(int)
        assert_same(found.obs, row(expected, steps))
        assert_same(found.next_obs, row(expected, steps + 1 if later else steps * 0 + 7))
        assert_same(found.extras, {"cost": found.reward})
    known = [flatten(space, row(expected, i)).tolist() for i in range(7)]
    for states in (memory.sample_states(3), bank.sample_states(3)):
        assert all(flatten(space, row(states, i)).tolist() in known for i in range(3))
    memory.clear()
    assert_same(memory.dataset().obs, row(expected, slice(0)))


LEVELS = Dict(level=Box(0, 9, (1,), np.int32), pair=Tuple([Discrete(2), Box(0, 1, (2,))]))
GOOD = {"level": [1], "pair": (1, [0.5, 0.5])}


@pytest.mark.parametrize(
    ("obs", "words"),
    [
        (GOOD | {"level": [0.25]}, r"obs\['level'\] contains 0.25"),
        (GOOD | {"pair": (2, [0, 0])}, r"obs\['pair'\]\[0\] 2 is not within"),
        (GOOD | {"pair": (1, [0, np.nan])}, r"obs\['pair'\]\[1\] contains nan"),
        (GOOD | {"pair": (1,)}, r"obs\['pair'\] must be a tuple of 2"),
        (GOOD | {"pair": 1}, r"obs\['pair'\] must be a tuple of 2"),
        (GOOD | {"other": 1}, "keys.*not the keys.*other"),
        ({"level": [1]}, "keys.*pair"),
        (np.zeros(5), "must be a dict"),
    ],
)
def test_a_bad_part_is_named_and_nothing_is_stored(obs, words):
    memory = m.Memory(5, LEVELS, ACTIONS)
    with pytest.raises(ValueError, match=words):
        memory.add(GOOD, 0, 0, obs, False, False)
    with pytest.raises(ValueError, match=words):
        memory.extend(stack([obs]), [0], [0], stack([GOOD]), [False], [False])
    assert len(memory) == 0


def test_a_row_for_each_step_is_not_taken_for_a_part_each():
    memory, rows, no = m.Memory(5, Tuple([Discrete(9)] * 2), ACTIONS), [(1, 2), (3, 4)], [0, 0]
    for given in (rows, np.array(rows)):
        with pytest.raises(ValueError, match="must be a tuple"):
            memory.extend(given, no, no, given, no, no)


@pytest.mark.parametrize("space", [Dict(), Dict(a=Text(3)), Dict({0.5: Discrete(2)})])
def test_a_space_that_cannot_be_held_or_saved_is_refused(space):
    with pytest.raises(ValueError):
        m.Memory(5, space, ACTIONS)


def test_a_camera_and_a_sensor_cost_their_own_bytes():
    space = Dict(image=Box(0, 255, (36, 36, 3), np.uint8), sensor=Box(0, 1, (1,)))
    assert m.Memory(1000, space, ACTIONS).nbytes < 7850 * 1000
    memory = filled(space, samples(space, 200), storage=m.SharedStorage())
    assert memory.nbytes < 1.15 * 3892 * 50


@pytest.mark.parametrize("moves", [4, 6])
def test_stacked_parts_hold_each_frame_once_beside_a_mask(moves):
    """With four moves, the mask looks like a stack of four frames too."""
    eye = Box(0, 255, (4, 64, 32), np.uint8)
    space = Dict(observation=Dict(left=eye, right=eye), action_mask=MultiBinary(moves))
    rng = np.random.default_rng(0)
    frames = rng.integers(256, size=(2, 1004, 64, 32), dtype=np.uint8)
    masks = rng.integers(2, size=(1001, moves), dtype=np.int8)
    values = [
        {
            "observation": {"left": frames[0, i : i + 4], "right": frames[1, i : i + 4]},
            "action_mask": x,
        }
        for i, x in enumerate(masks)
    ]
    memory = m.Memory(500, space, ACTIONS, storage=m.SharedStorage(frames=4))
    no = np.zeros(1000, int)
    memory.extend(stack(values[:-1]), no, no, stack(values[1:]), no, no)
    assert memory.nbytes < 1.07 * 500 * 2 * 64 * 32
    assert_same(memory.dataset().next_obs, stack(values[-500:]))
    with pytest.raises(ValueError, match="first axis"):
        m.Memory(5, space, ACTIONS, storage=m.SharedStorage(frames=3))


@pytest.mark.parametrize("space", SPACES)
def test_batches_flatten_as_gymnasium_does(space):
    values = samples(space, 9)
    rows = np.array([flatten(space, value) for value in values])
    assert_same(flatten_batch(space, stack(values)), rows)
    np.testing.assert_equal(unflatten_batch(space, rows), stack(values))
    with pytest.raises(ValueError, match="one-hot"):
        unflatten_batch(space, rows * 0)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("space", SPACES)
def test_flattened_and_structured_buffers_pour_into_each_other(space, storage, tmp_path):
    values = samples(space, 9)
    nested = filled(space, values, storage=storage())
    flat = filled(flatten_space(space), [flatten(space, x) for x in values], storage=storage())
    for source, like in ((nested, flat), (flat, nested)):
        source.save(tmp_path)
        target = m.Memory(50, like.observation_space, ACTIONS)
        assert m.pour(tmp_path, target) == 8
        like.end_episode()
        assert_same(target.dataset(), like.dataset())
    with pytest.raises(m.RefusedError, match="observation space"):
        m.pour(tmp_path, m.Memory(9, LEVELS, ACTIONS))


def test_the_order_of_a_dicts_keys_never_mixes_up_its_parts(tmp_path):
    parts = [("a", Discrete(9)), ("b", Discrete(9))]
    filled(Dict(parts), [{"a": 1, "b": 2}] * 2).save(tmp_path)
    target = m.Memory(50, Dict(parts[::-1]), ACTIONS)
    with pytest.raises(m.RefusedError, match=r"holds obs\['a'\]"):
        read_memories(tmp_path, lambda saved: target.restore(saved["main"]))
    m.pour(tmp_path, target)
    assert target.dataset().obs == {"a": [1], "b": [2]}


@pytest.mark.parametrize("flattened", [False, True])
def test_a_caller_can_add_masks_on_the_way(flattened, tmp_path):
    values = samples(DEEP, 5)
    source = (
        (flatten_space(DEEP), [flatten(DEEP, x) for x in values]) if flattened else (DEEP, values)
    )
    filled(*source).save(tmp_path)
    target = m.Memory(9, Dict(observation=DEEP, action_mask=MultiBinary(2)), ACTIONS)

    def all_legal(obs):
        return {"observation": obs, "action_mask": np.ones((len(obs["bits"]), 2), np.int8)}

    also = [(LEVELS, None), (DEEP, all_legal)]
    read_memories(tmp_path, lambda saved: pour_states(saved.values(), target, tmp_path, also))
    assert_same(target.dataset().next_obs, all_legal(held(values[1:])))


def test_extras_are_declared_and_checked(tmp_path):
    plain, memory = m.Memory(5, ACTIONS, ACTIONS), m.Memory(5, ACTIONS, ACTIONS, extras=COST)
    for target, extras, words in [
        (plain, {"cost": 1}, "no extras"), (memory, None, "extras.*cost"),
        (memory, {"cost": 1, "cots": 1}, "cots"), (memory, {"cost": np.nan}, r"extras\['cost'\]"),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=words):
            target.add(0, 0, 0, 0, False, False, extras=extras)
        with pytest.raises(ValueError, match=words):
            target.extend([0], [0], [0], [0], [0], [0], extras=extras and stack([extras]))
        assert len(target) == 0
    for extras in (["cost"], {"cost": (3,)}, {1: ACTIONS}):
        with pytest.raises(ValueError, match="space for each name"):
            m.Memory(5, ACTIONS, ACTIONS, extras=extras)
    with pytest.raises(ValueError, match="differ in their extras"):
        m.MemoryBank({"a": plain, "b": memory})
    plain.save(tmp_path)
    with pytest.raises(m.RefusedError, match=r"extra field cost.*missing"):
        m.pour(tmp_path, memory)
    filled(ACTIONS, [0, 1], extras=COST).save(tmp_path)
    assert read_memories(tmp_path, lambda saved: read_spaces(saved["main"]))["extras"] == COST
    assert m.pour(tmp_path, plain) == 1 and plain.dataset().extras == {}


@pytest.mark.parametrize("call", [lambda x: x.sample(2), lambda x: x.dataset()])
def test_what_is_handed_out_is_still_a_named_tuple_of_eight(call):
    found = call(filled(ACTIONS, [0, 1, 0], extras=COST))
    kind = type(found)
    assert len(found) == len(found._fields) == 8 and repr(found).startswith(f"{kind.__name__}(obs=")
    for twin in (pickle.loads(pickle.dumps(found)), copy.deepcopy(found), found._replace()):
        assert_same(twin, found)
    for bare in (
        kind(*found),
        kind._make(found),
        kind(**found._asdict()),
        found._replace(extras={}),
    ):
        assert type(bare) is kind and bare.extras == {} and bare.reward is found.reward
    assert found._replace(reward=1).reward == 1 and list(found.extras) == ["cost"]
