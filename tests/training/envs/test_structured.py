"""Dict and Tuple observations, from the environment to the loaded policy."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, Tuple
from helpers import IDLE, SMALL, assert_resumes
from toy_envs import Spaces

from relive.memory import Memory
from relive.training import RunError, load_policy, train

NESTED = f"env=toy_envs:Spaces +env.kwargs.obs=nested {IDLE}"


class Camera(Spaces):
    def __init__(self):
        super().__init__()
        image = Box(0, 255, (9, 9, 3), np.uint8)
        self.observation_space = Dict(image=image, legal_actions=Tuple([Discrete(2), Box(0, 1)]))


class Given(gym.Env):
    action_space = Discrete(2)

    def __init__(self, space, look):
        self.observation_space, self.look = space, look

    def reset(self, *, seed=None, options=None):
        return self.look(self.np_random), {}

    def step(self, action):
        return self.look(self.np_random), 0.0, False, False, {}


def short_run(space, look, **more):
    return train(
        Given(space, look), {"steps": 60, "eval.episodes": 0, "agent.engine": "torch", **more}
    )


@pytest.mark.parametrize(
    "more", ["num_envs=2 subprocesses=true", "domains.variants={a:{},b:{}} domains.label=true"]
)
def test_an_image_among_other_parts_stays_bytes_and_resumes(relive, more):
    assert_resumes(relive, f"env=test_structured:Camera {SMALL} {more}", 54, 58)
    (image,) = load_policy("whole").policy.encode.images
    assert image.space.dtype == np.uint8


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"level": [0.25], "pair": (0, 0)}, r"obs\['level'\] contains 0.25"),
        ({"level": [1], "pair": (0, 2)}, r"obs\['pair'\]\[1\] 2 is not within"),
        ({"level": [1], "pair": (0,)}, r"obs\['pair'\] must be a tuple of 2"),
        ({"level": [1, 2], "pair": (0, 0)}, r"obs\['level'\] has shape"),
        ({"level": [1]}, "has no 'pair'"),
        ([1], "must be a dict"),
    ],
)
def test_each_part_is_checked(relive, given, message):
    space = Dict(level=Box(0, 9, (1,), np.int32), pair=Tuple([Discrete(2), Discrete(2)]))
    with pytest.raises(RunError, match=message):
        short_run(space, lambda _: given)


def test_flattening_goes_on_as_it_did_but_says_what_it_loses(relive, capsys):
    space = Dict(level=Box(0, 9, (1,), np.int32))
    short_run(space, lambda _: {"level": [0.25]}, **{"env.flatten": True})
    assert "Warning: obs['level'] contains 0.25" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("usual", "spread", "warns"), [(1.7e9, 1, True), (1.7e9, 1e5, False), (0.1, 1e-17, False)]
)
def test_a_reading_that_its_declared_float32_flattens_is_named(
    relive, capsys, usual, spread, warns
):
    space = Dict(clock=Box(-np.inf, np.inf, (2,)))
    short_run(space, lambda rng: {"clock": [0.1, usual + spread * rng.normal()]})
    output = capsys.readouterr().out
    assert ("obs['clock'] is declared as" in output) == ("dtype=np.float64" in output) == warns


def test_a_flattened_buffer_loads_into_a_structured_run(relive):
    relive.train(f"{NESTED} steps=20 env.flatten=true out=flat")
    relive.train(f"{NESTED} steps=20 out=whole")
    relive.evaluate("run=flat export=flat.npz")
    expected = Memory.load("whole").dataset().obs
    for source in ("flat", "flat.npz"):
        relive.train(f"{NESTED} steps=1 load_buffer={source} out=from_{source}")
        found = Memory.load(f"from_{source}").dataset().obs
        np.testing.assert_array_equal(found["z"][1][:20], expected["z"][1])
        np.testing.assert_array_equal(found["z"][0][:20], expected["z"][0])


@pytest.mark.parametrize("flatten", [False, True])
def test_a_batch_is_a_list_or_a_vector_environments(relive, flatten):
    relive.train(f"{NESTED} +env.kwargs.action=matrix env.flatten={flatten} steps=55 out=run")
    policy = load_policy("run")
    stacked, _ = gym.vector.SyncVectorEnv([lambda: Spaces("nested")] * 3).reset(seed=0)
    each = [Spaces("nested").reset(seed=seed)[0] for seed in range(3)]
    for batch in (stacked, each):
        np.testing.assert_allclose(policy.batch(batch), list(map(policy, each)), atol=1e-6)
    assert policy.batch([]).shape == (0, 2, 2)
    with pytest.raises(ValueError, match="equally many rows"):
        policy.batch(stacked | {"a": stacked["a"][:2]})
