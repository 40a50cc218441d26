"""A network with what it needs to act: the part of an agent that outlives training."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box, Discrete

from ..common.checks import whole
from ..common.spaces import build_space, describe_space
from ..common.state import State
from .encoding import ActionScale, Encoder, is_bounded
from .networks import Network


class Policy:
    """For Discrete actions the one with the largest output; for a Box, the outputs through tanh."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        hidden: Sequence[int],
        scale_obs: bool,
        dueling: bool = False,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.options = {"hidden": list(hidden), "scale_obs": scale_obs, "dueling": dueling}
        self.encode = Encoder(observation_space, scale_obs)
        if isinstance(action_space, Discrete):
            outputs = int(action_space.n)
        elif isinstance(action_space, Box) and is_bounded(action_space).all():
            self.scale = ActionScale(action_space)
            outputs = self.scale.size
        else:
            raise ValueError(f"actions must be Discrete or a bounded Box, not {action_space}")
        self.network = Network(self.encode, hidden, outputs, dueling=dueling)
        self.forward: Callable[[np.ndarray], np.ndarray] = self._torch_forward
        """From encoded observations to the network's outputs. The fused engine swaps in its own."""

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        """The environment's actions for a batch of observations, with no exploration."""
        outputs = self.forward(self.encode(obs))
        if isinstance(self.action_space, Discrete):
            return np.asarray(outputs.argmax(axis=1) + self.action_space.start)
        return self.scale.to_env(np.tanh(outputs))

    def state(self) -> State:
        return {
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            **self.options,
            "weights": {k: v.cpu().numpy() for k, v in self.network.state_dict().items()},
        }

    @classmethod
    def from_state(cls, state: State) -> "Policy":
        with torch.device("meta"):  # No RAM is taken on the word of the sizes alone.
            policy = cls(
                build_space(state["observation_space"]),
                build_space(state["action_space"]),
                [whole("a layer's size", size) for size in state["hidden"][:64]],
                bool(state["scale_obs"]),
                bool(state["dueling"]),
            )
        weights = {k: torch.tensor(v, dtype=torch.float32) for k, v in state["weights"].items()}
        expected = {k: v.shape for k, v in policy.network.state_dict().items()}
        if {k: v.shape for k, v in weights.items()} != expected:
            raise ValueError("the weights do not fit the network that is described")
        policy.network.load_state_dict(weights, assign=True)
        return policy

    @torch.no_grad()
    def _torch_forward(self, inputs: np.ndarray) -> np.ndarray:
        device = next(self.network.parameters()).device
        outputs: np.ndarray = self.network(torch.tensor(inputs, device=device)).cpu().numpy()
        return outputs
