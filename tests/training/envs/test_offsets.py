"""A large offset in float64 or integer observations changes nothing."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from helpers import IDLE, assert_resumes

from relive.common.nested import list_parts
from relive.memory import Memory, SharedStorage, pour
from relive.training import load_policy
from relive.training.evaluation.onnx_graph import Graph

FAR = 1_700_000_001


class Clock(gym.Env):
    """Reads `zero` plus a whole number below 50, which float32 cannot tell apart near `FAR`."""

    action_space = Box(-1, 1, (1,))

    def __init__(self, zero=0, dtype="float64", shape=(2,), nested=False):
        self.zero, self.part = zero, Box(-1e10, 1e10, tuple(shape), np.dtype(dtype).type)
        self.observation_space = Dict(time=self.part, day=Discrete(2)) if nested else self.part

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        time = (self.zero + self.np_random.integers(50, size=self.part.shape)).astype(
            self.part.dtype
        )
        obs = time if self.observation_space is self.part else {"time": time, "day": 1}
        return obs, 0.0, False, False, {}


CLOCK = f"env=test_offsets:Clock {IDLE} eval.episodes=0"


@pytest.mark.parametrize(
    "more",
    [
        "",
        "+env.kwargs.dtype=int64",
        "+env.kwargs.shape=[8,8,1]",
        "+env.kwargs.nested=true env.stack=2",
        "+env.kwargs.nested=true env.flatten=true",
        "domains.variants={a:{}} domains.label=true domains.memory=shared",
    ],
)
def test_the_network_gets_the_same_numbers_whatever_the_offset(relive, more):
    found = []
    for zero in (0, FAR):
        relive.train(f"{CLOCK} +env.kwargs.zero={zero} {more} steps=40 out=run{zero}")
        policy, stored = load_policy(f"run{zero}"), Memory.load(f"run{zero}").dataset().obs
        raw = policy.form.split(stored)[0]
        actions = Graph(policy)(*[torch.tensor(x) for _, x in list_parts(raw)])[0].detach()
        np.testing.assert_allclose(actions, policy.batch(raw), atol=1e-5)
        found.append(policy.policy.encode(stored))
    assert found[0].std() > 0.3
    np.testing.assert_allclose(*found, atol=1e-4)


def test_exact_observations_are_resumed_exported_and_loaded(relive):
    command = f"{CLOCK} +env.kwargs.zero={FAR}"
    assert_resumes(relive, command, 53, 56)
    exact = Memory.load("whole").dataset().obs
    assert exact.dtype == np.float64 and exact.min() >= FAR and len(np.unique(exact)) > 30
    relive.evaluate("run=whole export=data.npz")
    relive.train(f"{command} load_buffer=data.npz steps=1 out=copy")
    np.testing.assert_array_equal(Memory.load("copy").dataset().obs[:56], exact)


def test_a_run_that_stored_float32_is_loaded_into_one_that_does_not(relive):
    command = (
        f"{CLOCK} domains.variants={{a:{{}}}} domains.label=true domains.memory=shared steps=9"
    )
    relive.train(f"{command} env.float64=false out=old")
    relive.train(f"{command} load_buffer=old load_agent=old out=new")
    old, new = (Memory.load(run).dataset().obs for run in ("old", "new"))
    assert (old.dtype, new.dtype) == (np.float32, np.float64) and (new[:9] == old).all()


@pytest.mark.parametrize("storage", [lambda: None, SharedStorage])
def test_a_memory_keeps_float64_only_if_told_and_never_for_pixels(tmp_path, storage):
    space = Dict(time=Box(0, 2e9, (1,), np.float64), image=Box(0, 1, (32, 32), np.float64))
    obs = {"time": np.array([FAR + 0.5]), "image": np.zeros((32, 32))}
    memory = Memory(4, space, Discrete(2), storage=storage(), float64=True)
    memory.add(obs, 0, 0, obs, False, False)
    with pytest.raises(ValueError, match="not a finite float32"):
        memory.add(obs | {"time": np.array([1e300])}, 0, 0, obs, False, False)
    memory.save(tmp_path / "saved")
    found = Memory.load(tmp_path / "saved").sample(1).obs
    assert found["time"].item() == FAR + 0.5 and found["image"].dtype == np.float32
    pour(tmp_path / "saved", plain := Memory(4, space, Discrete(2)))
    assert plain.sample(1).obs["time"].dtype == np.float32
