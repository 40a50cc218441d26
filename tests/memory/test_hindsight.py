"""Hindsight's draws, the functions that people give it, and banks. The naive model has the rest."""

import contextlib
import pickle

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete, flatten, flatten_space
from nests import assert_same

from relive import memory as m
from relive.common.flat import flatten_batch

pytestmark = pytest.mark.filterwarnings("error")
PLACE = Box(-np.inf, np.inf, (2,), np.float64)
SPACE = Dict(observation=Discrete(9), achieved_goal=PLACE, desired_goal=PLACE)


def pays(achieved, desired, info):
    return -np.float32(np.linalg.norm(achieved - desired, axis=-1) > 0.5)


def arrives(achieved, desired, info):
    return np.linalg.norm(achieved - desired, axis=-1) <= 0.5


def walks(episodes=6, length=4, flat=False, scale=1, first=0, **options):
    """Step t of episode e arrives at (e, t + 1). The real goal is never reached."""
    memory = m.Memory(99, flatten_space(SPACE) if flat else SPACE, Discrete(9), seed=0, **options)

    def look(episode, t):
        obs = {"observation": t, "achieved_goal": [episode, t], "desired_goal": [-1, -1]}
        return flatten(SPACE, obs) if flat else obs

    for t in range(length):
        for e in range(first, first + episodes):
            extras = dict.fromkeys(memory.extras, t)
            reward = scale * (-1 - sum(extras.values()))
            memory.add(
                look(e, t), t, reward, look(e, t + 1), False, t == length - 1, e, None, extras
            )
    return memory


def test_the_share_is_relabelled_and_each_later_outcome_is_as_likely():
    memory = walks(sampler=m.Uniform(replacement=True))
    before = memory.dataset()
    batch = m.Hindsight(memory, pays, share=0.6).sample(40_000)
    episode, aim = batch.obs["desired_goal"].T
    assert np.mean(aim >= 0) == pytest.approx(0.6, abs=0.01)
    assert (episode == batch.obs["achieved_goal"][:, 0])[aim >= 0].all()
    for t in range(4):
        aims = aim[(aim >= 0) & (batch.action == t)].astype(int)
        expected = [0] * (t + 1) + [1 / (4 - t)] * (4 - t)
        np.testing.assert_allclose(np.bincount(aims) / len(aims), expected, atol=0.02)
    assert (batch.reward == -np.float32(aim != batch.action + 1)).all()
    assert_same(memory.dataset(), before)


def test_a_return_stops_at_the_new_goal_and_its_rewards_are_clipped():
    her = m.Hindsight(walks(1), pays, arrives, strategy="final", share=1)
    batch = her.sample(4, gamma=0.5, n_step=3, reward_clip=0.5)
    order = np.argsort(batch.action)
    assert batch.reward[order].tolist() == [-0.875, -0.75, -0.5, 0]
    assert batch.discount[order].tolist() == [0.125, 0, 0, 0]


@pytest.mark.parametrize("n_step", [1, 3, 10**9])
def test_a_flattened_memory_gives_the_flattened_batch(n_step):
    nested = m.Hindsight(walks(), pays, arrives).sample(24, 0.9, n_step)
    flat = m.Hindsight(walks(flat=True), pays, arrives, space=SPACE).sample(24, 0.9, n_step)
    obs, next_obs = (np.float32(flatten_batch(SPACE, x)) for x in (nested.obs, nested.next_obs))
    assert_same(flat, nested._replace(obs=obs, next_obs=next_obs))


@pytest.mark.parametrize("goal", [Discrete(5), MultiDiscrete([2, 3]), Dict(a=Discrete(5))])
def test_a_flattened_discrete_goal_reaches_the_function_as_the_environment_gave_it(goal):
    space, seen = Dict(achieved_goal=goal, desired_goal=goal), []
    space.seed(0)
    memory, (obs, next_obs) = m.Memory(5, flatten_space(space), Discrete(2)), [space.sample()] * 2
    memory.add(flatten(space, obs), 0, 0, flatten(space, next_obs), False, False)
    m.Hindsight(memory, lambda *x: seen.append(x) or 0, share=1, space=space).sample(1)
    np.testing.assert_equal(seen[-1], (obs["achieved_goal"], obs["achieved_goal"], {}))


def costly(achieved, desired, info):
    return pays(achieved, desired, info) - info["cost"]


def in_place(achieved, desired, info):
    achieved -= desired
    return costly(achieved, 0, info)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, d, info: -float(np.linalg.norm(a - d) > 0.5) - info["cost"],
        lambda a, d, info: (0 if a[1] == d[1] else -1) - float(info["cost"]),
        lambda a, d, info: costly(a[:, :], d, info)[:, None],
        lambda a, d, info: pays(a, d, {}) - np.squeeze([x["cost"] for x in np.ravel(info)]),
        in_place,
    ],
    ids=["whole norm", "one step", "only batches", "a dict each", "in place"],
)
def test_a_function_may_be_written_for_one_step_or_for_many(function):
    ours, theirs = (
        m.Hindsight(walks(extras={"cost": Box(0, 9, ())}), x) for x in (function, costly)
    )
    for size in [1, 2, 24] * 30:
        assert_same(ours.sample(size, n_step=2), theirs.sample(size, n_step=2))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (costly, "looked for 'cost'"),
        (lambda a, d, info: np.nan, "returned nan"),
        (lambda a, d, info: None, "one number a step"),
        (lambda a, d, info: a - d, "one number a step"),
    ],
)
def test_a_function_that_cannot_answer_is_named(function, words):
    with pytest.raises(ValueError, match=f"compute_reward .*{words}"):
        m.Hindsight(walks(), function).sample(9)


def test_rewards_that_the_function_does_not_reproduce_are_refused_every_time():
    her = m.Hindsight(walks(scale=10), pays)
    for _ in range(2):
        with pytest.raises(m.RefusedError, match="gives -1 for a step that paid -10"):
            her.sample(9)


def test_one_wrong_reward_that_comes_late_is_refused():
    her = m.Hindsight(walks(24), pays)
    for _ in range(30):
        her.sample(99)
    there = {"observation": 0, "achieved_goal": [1, 1], "desired_goal": [1, 1]}
    her.add(there, 0, 50, there, True, False)
    with pytest.raises(m.RefusedError, match="paid 50"):
        for _ in range(64):
            her.sample(99)


def test_a_reward_that_differs_by_rounding_at_the_threshold_is_accepted():
    memory = m.Memory(9, SPACE, Discrete(2))
    obs = {"observation": 0, "achieved_goal": [1.5 + 1e-9, 0], "desired_goal": [1, 0]}
    memory.add(obs, 0, -1, obs, False, False)  # In float32 it is just within reach.
    assert m.Hindsight(memory, pays, share=1).sample(1).reward == 0


def test_a_compute_terminated_that_is_not_implemented_counts_as_absent():
    def placeholder(achieved, desired, info):
        raise NotImplementedError

    assert_same(*(m.Hindsight(walks(), pays, x).sample(24, 0.9, 2) for x in (placeholder, None)))


@pytest.mark.parametrize(
    ("sense", "leaks"),
    [
        (lambda achieved, desired: achieved[0], False),
        (lambda achieved, desired: 0, False),
        (lambda achieved, desired: desired[1], True),
        (lambda achieved, desired: achieved[0] - desired[0], True),
        (lambda achieved, desired: np.linalg.norm(achieved - desired), True),
    ],
)
def test_an_observation_that_gives_the_goal_away_is_refused(sense, leaks):
    space = Dict(sensors=Box(-9, 9, (2,)), achieved_goal=PLACE, desired_goal=PLACE)
    memory = m.Memory(50, space, Discrete(2), seed=0)
    for achieved, desired in np.random.default_rng(0).uniform(-1, 1, (50, 2, 2)):
        obs = {"achieved_goal": achieved, "desired_goal": desired}
        obs["sensors"] = [1, sense(achieved, desired)]
        memory.add(obs, 0, pays(achieved, desired, {}), obs, False, True)
    with pytest.raises(m.RefusedError, match="'sensors'") if leaks else contextlib.nullcontext():
        assert len(m.Hindsight(memory, pays).sample(50).ids) == 50


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: m.Hindsight(m.Memory(3, PLACE, PLACE), pays), "achieved_goal and desired_goal"),
        (lambda: m.Hindsight(walks(flat=True), pays), "`space`"),
        (lambda: m.Hindsight(m.Memory(3, PLACE, PLACE), pays, space=SPACE), "flattened or not"),
        (lambda: m.Hindsight(walks(), pays, strategy="episode"), "future or final"),
        (lambda: m.Hindsight(walks(), pays, share=4), "share"),
        (lambda: m.Hindsight(walks(), None), "compute_reward"),
        (lambda: m.Hindsight([], pays), "wraps a Memory"),
    ],
)
def test_bad_options_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


@pytest.mark.parametrize("around_the_bank", [False, True])
def test_it_goes_inside_or_around_a_bank(around_the_bank):
    own, demos = walks(sampler=m.Proportional()), walks(length=2, first=10)
    options = {"strategy": "final", "share": 1}
    if around_the_bank:
        bank = m.Hindsight(m.MemoryBank({"own": own, "demos": demos}), pays, **options)
    else:
        members = {"own": own, "demos": m.MemoryBank({"inner": demos})}
        bank = m.MemoryBank({name: m.Hindsight(x, pays, **options) for name, x in members.items()})
    batch = bank.sample(24)
    assert batch.obs["desired_goal"][:, 1].tolist() == [4] * 12 + [2] * 12
    assert (batch.obs["desired_goal"] == batch.obs["achieved_goal"])[:, 0].all()
    bank.update_priorities(batch.ids, [3] * 12 + [5] * 12)
    assert (own.table.errors.max(), demos.table.errors.max(), len(bank)) == (3, 5, 36)
    assert list(bank) == ["own", "demos"] and len(bank["demos"]) == 12


def test_it_goes_on_exactly_after_a_save_or_a_copy_and_can_be_poured_into(tmp_path):
    her = m.Hindsight(walks(sampler=m.Proportional()), pays, arrives)
    her.sample(9)
    her.save(tmp_path)
    twins = m.Hindsight(m.Memory.load(tmp_path), pays, arrives), pickle.loads(pickle.dumps(her))
    batch = her.sample(16, n_step=2)
    for twin in twins:
        assert_same(twin.sample(16, n_step=2), batch)
    assert m.pour(tmp_path, m.Hindsight(walks(0), pays)) == 24
    with pytest.raises(AttributeError):
        her.check_links = False
