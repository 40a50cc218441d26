"""An exported policy acts as the loaded one does, on the environment's own observations."""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from helpers import IDLE, ROOT
from toy_envs import ACTIONS, OBSERVATIONS, Spaces

from relive.common.nested import list_parts
from relive.training import load_policy
from relive.training.envs.observation_format import as_batch
from relive.training.evaluation.onnx_graph import Graph

ALL = Dict(
    {name: OBSERVATIONS[name] for name in list(OBSERVATIONS)[:-3]}
    | {"far": Box(5e4, 5.1e4, (2,)), "dim": Box(0, 255, (2, 8, 9, 3), np.uint8)}
    | {"heat": Box(300, 320, (8, 8, 2))}
)
SPACES = {
    "all": ALL,
    "key": Dict(x=Tuple([Discrete(3), Box(0, 1, (2,))]), action_mask=MultiBinary(12)),
    "camera": Dict(nested=Tuple([Discrete(3), OBSERVATIONS["gray"]])),
    "vector": Box(5e4, 5.1e4, (2,)),
}
MORE_ACTIONS = ACTIONS | {"ragged": MultiDiscrete([3, 4, 5])}


class Anything(Spaces):
    def __init__(self, obs, action, masks=0):
        self.observation_space, self.action_space = SPACES[obs], MORE_ACTIONS[action]
        if masks:
            self.action_masks = lambda: self.np_random.random(masks) < 0.5

    def _observe(self):
        obs = super()._observe()
        return obs | {"dim": obs["dim"] // 5} if self.observation_space is ALL else obs


class Own(torch.nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.first, self.last = torch.nn.Linear(inputs, 8), torch.nn.Linear(8, outputs)
        self.drop = torch.nn.Dropout(0.5)

    def forward(self, x):
        return self.last(self.drop(self.first(x).view(len(x), 2, 4).softmax(2).view(len(x), 8)))


def trained(relive, obs, action, masks, more):
    """The policy, and a batch of the environment's observations as the graph's inputs."""
    kwargs = f"env.kwargs={{obs:{obs},action:{action},masks:{masks}}}"
    usual = f"{IDLE} steps=52 agent.normalize_obs=true"
    relive.train(f"env=test_onnx:Anything {kwargs} {usual} {more} out=run")
    policy = load_policy("run", rebuild=True)
    env = Anything(obs, action, masks)
    env = gym.wrappers.FrameStackObservation(env, 2) if "stack" in more else env
    seen = [env.reset(seed=seed)[0] for seed in range(20)]
    given = np.random.default_rng(0).random((20, masks)) < 0.5 if masks else None
    inputs = [x for _, x in list_parts(as_batch(seen))] + [given] * bool(masks)
    return policy, inputs, policy.batch(seen, given)


@pytest.mark.parametrize(
    "case",
    [
        ("all", "matrix", 0, "agent.normalize_obs=false agent.scale_obs=true"),
        ("all", "integers", 0, "env.flatten=true agent=td3"),
        ("all", "discrete", 3, ""),
        ("key", "ragged", 0, "env.stack=2 env.flatten=true"),
        ("camera", "matrix", 0, "agent.subtract_background=true"),
        ("vector", "ragged", 0, ""),
        ("vector", "multi", 5, ""),
        ("vector", "switches", 14, ""),
        ("vector", "scalar", 0, ""),
    ],
)
def test_the_graph_is_the_policy(relive, case):
    policy, inputs, expected = trained(relive, *case)
    with torch.no_grad():
        found = Graph(policy).eval()(*map(torch.tensor, inputs))[0].numpy()
    np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    "case",
    [
        ("camera", "ragged", 12, "agent=rainbow"),
        (
            "vector", "lopsided", 0,
            "agent=sac agent.network=test_onnx:Own "
            "env.wrappers=[gymnasium.wrappers.NormalizeObservation]",
        ),
    ],
)  # fmt: skip
def test_onnx_runtime_acts_as_the_policy_does(relive, case):
    _, inputs, expected = trained(relive, *case)
    output = relive.evaluate("run=run export=deep/policy.onnx")
    session = onnxruntime.InferenceSession("deep/policy.onnx")
    names = [given.name for given in session.get_inputs()]
    assert names == ["observation"] or {"nested/1", "action_mask"} < set(names)
    assert all(name in output for name in names)
    (found,) = session.run(["action"], dict(zip(names, inputs, strict=True)))
    np.testing.assert_allclose(found, expected, atol=1e-4, strict=True)
    data = Path("deep/policy.onnx").read_bytes()
    assert not any(str(x).encode() in data for x in (ROOT, Path.cwd(), sys.prefix, ".py"))
    assert "already exists" in relive.evaluate("run=run export=deep/policy.onnx", code=2)


def test_a_model_that_differs_is_not_written(relive, monkeypatch):
    trained(relive, "vector", "lopsided", 0, "agent.hidden=[]")
    forward = Graph.forward
    monkeypatch.setattr(Graph, "forward", lambda graph, *x: forward(graph, -x[0]))
    assert "does not act as" in relive.evaluate("run=run export=policy.onnx", code=1)
    assert not Path("policy.onnx").exists()
