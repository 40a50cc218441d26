"""Logs with the usual mistakes give true transitions, or a refusal that names the cause."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from relive.training.datasets import array_files
from relive.training.datasets.steps import Spaces

NAMES = ["observations", "actions", "next_observations", "rewards", "terminals", "timeouts"]
LIMIT = 30


class Dot(gym.Env):
    """A dot wanders over a picture from a random place. Only the right edge pays."""

    observation_space, action_space = Box(0, 255, (4, 4), np.uint8), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.integers(0, 200, (4, 4))
        return self.place.astype(np.uint8), {}

    def step(self, action):
        self.place = self.place + self.np_random.integers(0, 5, (4, 4))
        won = bool(self.place.max() > 250)
        return self.place.astype(np.uint8), float(won), won, False, {}


def make(name):
    env = Dot() if name == "Dot" else gym.make(name).unwrapped
    return gym.wrappers.TimeLimit(env, 8 if name == "FrozenLake-v1" else LIMIT)


ENVS = ["Pendulum-v1", "CartPole-v1", "FrozenLake-v1", "Taxi-v4", "Dot"]


@functools.cache
def recording(name, copies=1, autoreset="Disabled"):
    """The logged columns, and the transitions that really happened."""
    mode = gym.vector.AutoresetMode(autoreset)
    envs = gym.vector.SyncVectorEnv([lambda: make(name)] * copies, autoreset_mode=mode)
    envs.action_space.seed(0)
    obs, rows, real, done = envs.reset(seed=0)[0], [], [], np.zeros(copies, bool)
    for _ in range(900 // copies):
        actions = envs.action_space.sample()
        *outcome, info = envs.step(actions)
        rows.append((obs, actions, *outcome))
        for i in np.flatnonzero(~done | (autoreset != "NextStep")):
            final = info["final_obs"][i] if "final_obs" in info else None
            led_to = outcome[0][i] if final is None else final
            real.append(key(obs[i], actions[i], outcome[1][i], led_to, outcome[2][i]))
        obs, done = outcome[0], outcome[2] | outcome[3]
        if autoreset == "Disabled" and done.any():
            obs = envs.reset(options={"reset_mask": done})[0]
    return dict(zip(NAMES, map(np.concatenate, zip(*rows, strict=True)), strict=True)), real


def key(obs, action, reward, next_obs, terminated):
    values = obs, action, reward, -1 if terminated else next_obs
    return tuple(np.float32(x).tobytes() for x in values)


def without_next(columns):
    return {name: x for name, x in columns.items() if name != "next_observations"}


def shuffled(columns):
    return {name: np.random.default_rng(0).permutation(x) for name, x in columns.items()}


@pytest.fixture
def load(tmp_path):
    def load(name, columns, limit=True, space=None):
        env, load.said = make(name), []
        np.savez(tmp_path / "log.npz", **columns)
        spaces = Spaces(space or env.observation_space, env.action_space, {})
        limit = env._max_episode_steps if limit else None
        steps = array_files.read(tmp_path / "log.npz", spaces, limit, load.said.append)
        assert not (steps.next_obs[:-1] != steps.obs[1:])[~steps.done[:-1]].any()
        return [key(*step) for step in zip(*steps[:5], strict=True)]

    return load


def assert_true(found, real):
    assert set(found) <= set(real) and len(found) == len(real)


def timeouts(columns):
    return int((columns["timeouts"] & ~columns["terminals"]).sum())


@pytest.mark.parametrize("limit", [True, False])
@pytest.mark.parametrize("autoreset", ["Disabled", "NextStep", "SameStep"])
@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize("name", ENVS)
def test_vector_environments(name, copies, autoreset, limit, load):
    columns, real = recording(name, copies, autoreset)
    found = load(name, columns, limit)
    if autoreset == "SameStep":  # The last row goes too, if it seems to lead back to the first.
        assert set(found) <= set(real) and 900 - timeouts(columns) - len(found) in (0, 1)
        return
    assert_true(found, real)
    assert len(load.said) == (autoreset == "NextStep")
    assert all(f"left out {900 - len(real)} rows in which a vector" in x for x in load.said)


@pytest.mark.parametrize("limit", [True, False])
@pytest.mark.parametrize("autoreset", ["Disabled", "NextStep"])
@pytest.mark.parametrize("name", ENVS)
def test_rows_in_order_need_no_next_observations(name, autoreset, limit, load):
    columns, real = recording(name, 1, autoreset)
    found = load(name, without_next(columns), limit)
    lost = timeouts(columns) if autoreset == "Disabled" else 0
    assert set(found) <= set(real) and len(real) - lost - len(found) in (0, 1)


@pytest.mark.parametrize("name", ENVS)
def test_rows_out_of_order_need_them(name, load):
    columns, real = recording(name)
    assert_true(load(name, shuffled(columns)), real)
    for mixed in (shuffled(columns), recording(name, 2)[0], recording(name, 4, "NextStep")[0]):
        for limit in (True, False):
            with pytest.raises(ValueError, match=r"shuffled, or interleaved.*row \d"):
                load(name, without_next(mixed), limit)


@pytest.mark.parametrize("name", ["Pendulum-v1", "CartPole-v1", "Dot"])
def test_reset_rows_are_found_among_shuffled_ones(name, load):
    columns, real = recording(name, 4, "NextStep")
    assert_true(load(name, shuffled(columns)), real)


@pytest.mark.parametrize("name", ENVS)
def test_unfilled_rows(name, load):
    columns, real = recording(name)
    padded = {key: np.concatenate([x, np.zeros_like(x[:70])]) for key, x in columns.items()}
    assert_true(load(name, padded), real)
    assert load.said == ["log.npz: left out 70 rows that were never filled (the first is row 900)."]
    assert set(load(name, without_next(padded))) <= set(real)


def test_padding_between_episodes(load):
    columns, real = recording("CartPole-v1")
    after = np.repeat(np.flatnonzero(columns["terminals"]) + 1, 3)
    padded = {key: np.insert(x, after, 0, axis=0) for key, x in columns.items()}
    assert_true(load("CartPole-v1", padded), real)
    assert set(load("CartPole-v1", without_next(padded))) <= set(real)


@pytest.mark.parametrize("name", ENVS)
def test_one_array_logged_twice(name, load):
    columns, _ = recording(name)
    with pytest.raises(ValueError, match=r"row \d.*logged twice"):
        load(name, columns | {"observations": columns["next_observations"]})


def test_one_part_logged_twice(load):
    columns, _ = recording("CartPole-v1")
    obs, space = columns["observations"].copy(), Box(-9, 9, (2,))
    obs[:, 2:] = columns["next_observations"][:, 2:]
    with pytest.raises(ValueError, match=r"observations\['pole'\].*logged twice"):
        load("CartPole-v1", columns | {"observations": obs}, space=Dict(cart=space, pole=space))


@pytest.mark.parametrize("form", [dict, without_next])
def test_flags_that_come_one_row_late(form, load):
    columns, _ = recording("Pendulum-v1")
    with pytest.raises(ValueError, match=r"row 30|row 60"):
        load("Pendulum-v1", form(columns | {"timeouts": np.roll(columns["timeouts"], 1)}))


def rlds(name):
    columns, real = recording(name, 1, "NextStep")
    terminal, timeout = (np.append(False, columns[x][:-1]) for x in ("terminals", "timeouts"))
    last = terminal | timeout
    steps = {x[:-1]: columns[x] for x in ("observations", "actions", "rewards")}
    return steps | {"is_terminal": terminal, "is_last": last, "is_first": np.roll(last, 1)}, real


@pytest.mark.parametrize("absent", ["", "is_first", "is_last"])
@pytest.mark.parametrize("name", ENVS)
def test_rlds(name, absent, load):
    steps, real = rlds(name)
    found = load(name, {key: x for key, x in steps.items() if key != absent})
    assert found == real[: len(found)] and len(found) >= len(real) - 1


def test_what_only_resembles_rlds_is_refused(load):
    steps, _ = rlds("Dot")
    for columns, words in [
        (shuffled(steps), "differs from is_first"),
        (steps | {"reward": np.roll(steps["reward"], 1)}, "the action that earned it"),
        ({key: x for key, x in steps.items() if key not in ("is_first", "is_last")}, "Add RLDS's"),
    ]:
        with pytest.raises(ValueError, match=words):
            load("Dot", columns)
