"""A network with what it needs to act: the part of an agent that outlives training."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import torch
from gymnasium import Space
from gymnasium.spaces import Box
from pydantic import TypeAdapter
from torch import Tensor, nn

from ...common.nested import batch_length, map_parts
from ...common.spaces import build_space, describe_space, integer_range
from ...common.state import State
from ..engine import seeded, to_tensors
from ..options import Hidden
from ..upgrade import upgrade_policy
from .arrays import HoldsArrays, namespace
from .choices import COUNTABLE, Choices
from .encoder import Encoded, Encoder, Vector, with_summary
from .history import History, RecurrentState
from .network import Network, evaluating
from .noisy import perturbed
from .spec import PLAIN, NetworkSpec
from .units import ActionScale, is_bounded

_CPU = torch.device("cpu")


class OtherNetworkError(ValueError):
    """A saved policy cannot be rebuilt without the code that made its network."""


class Policy(HoldsArrays):
    """The greedy policy: the action with the largest output, or for a Box the outputs' tanh."""

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        hidden: Sequence[int],
        scale_obs: bool = False,
        spec: NetworkSpec = PLAIN,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.hidden, self.scale_obs, self.spec, self.choices = list(hidden), scale_obs, spec, None
        if isinstance(action_space, COUNTABLE):
            self.choices = Choices(action_space)
            outputs = self.choices.branches * self.choices.width
        elif isinstance(action_space, Box) and is_bounded(action_space).all():
            self.scale = ActionScale(action_space)
            outputs = self.scale.size * (1 + spec.gaussian)
        else:
            raise ValueError(f"actions must be discrete or a bounded Box, not {action_space}")
        self.encode = Encoder(observation_space, scale_obs, self.choices, spec)
        self.history, self.carried = None, RecurrentState()
        if spec.recurrent:
            self.encode_action = Vector((), action_space, scale=True, normalize=False)
            self.history = History(self.encode, self.encode_action.size, spec)
            self.encode.summary_size = self.history.size
        self.network = Network(self.encode, hidden, outputs, spec=spec)
        self.forward: Callable[..., np.ndarray] = self._torch_forward
        """`outputs`, from and to NumPy arrays. An agent swaps in its engine."""
        self.history_step: Callable[..., Any] = self._torch_history_step
        """A step of `history`, which an agent may likewise run on its engine."""

    def __call__(self, obs: Any) -> np.ndarray:
        """The environment's actions for a batch of observations, with no exploration."""
        return self.act_recurrently(self._best, self.carried, obs)

    def reset(self, rows: Any = None) -> None:
        """Begin new episodes: in all environments, or in these rows of the batch."""
        self.carried.reset(rows)

    def act_recurrently(
        self, choose: Callable[[Any], Any], carried: RecurrentState, obs: Any
    ) -> np.ndarray:
        """The actions `choose(obs)`, as the next step of the episodes whose state is `carried`."""
        encode = self.encode
        if self.history is None or encode.summary is not None:  # Or this is within such a step.
            return cast(np.ndarray, choose(obs))
        state = carried.rows(batch_length(obs), sum(self.history.carried_sizes))
        try:
            encode.summary, state = self.history_step(encode(obs), state)
            actions: np.ndarray = choose(obs)
        finally:
            encode.summary = None
        carried.state = namespace(state).concatenate([state, self.encode_action(actions)], 1)
        return actions

    def at_start(self, obs: Any) -> Encoded:
        """The network's input for observations that each begin an episode."""
        if self.history is None:
            return self.encode(obs)
        shape = batch_length(obs), self.history.size
        return with_summary(self.encode(obs), np.zeros(shape, np.float32))

    def outputs(self, inputs: Encoded, noise: Tensor | None = None) -> Any:
        """The network's outputs for encoded observations. `noise` is for noisy layers."""
        noisy = contextlib.nullcontext() if noise is None else perturbed(self.network, noise)
        with evaluating(self.network), noisy:
            return self.network(inputs)

    def frozen(self) -> "Policy":
        """A copy on the CPU, which further training leaves alone."""
        self._probe()  # Weights that a layer has computed with gradients could not be copied.
        twin = copy.copy(self)
        twin.network, twin.encode = copy.deepcopy(self.network).cpu(), copy.deepcopy(self.encode)
        twin.history, twin.carried = (
            self.history and copy.deepcopy(self.history).cpu(),
            RecurrentState(),
        )
        twin.forward, twin.history_step = twin._torch_forward, twin._torch_history_step
        return twin

    def with_tensors(self) -> Any:
        """A policy from tensors to tensors, which torch can export."""
        twin = super().with_tensors()
        twin.forward, twin.history_step = twin.network, twin.history
        return twin

    def state(self) -> State:
        body = self.spec.body
        return {
            "observation_space": describe_space(self.observation_space),
            "action_space": describe_space(self.action_space),
            "hidden": self.hidden,
            "scale_obs": self.scale_obs,
            "spec": {**self.spec._asdict(), "body": body and _name(body)},
            "statistics": self.encode.state(with_samples=False)
            if self.spec.normalize_obs
            else None,
            "weights": {k: v.cpu().numpy() for k, v in self._module().state_dict().items()},
            "fingerprint": self._fingerprint(),
        }

    @classmethod
    def from_state(
        cls, state: State, network: Callable[[int, int], nn.Module] | None = None
    ) -> "Policy":
        """`network` is the class that `agent.network` named, since nothing is imported here."""
        saved = upgrade_policy(state)["spec"]
        if saved["body"] is not None and network is None:
            raise OtherNetworkError(f"its network is {saved['body']}: pass that class as network=")
        if saved["body"] is None and network is not None:
            raise OtherNetworkError("it was trained without agent.network: leave out network=")
        spec = TypeAdapter(NetworkSpec).validate_python(saved | {"body": network})
        hidden = TypeAdapter(Hidden).validate_python(state["hidden"])
        spaces = build_space(state["observation_space"]), build_space(state["action_space"])
        # On the meta device, no RAM is taken on the word of the sizes alone.
        with seeded(0, _CPU), torch.device("meta" if network is None else "cpu"):
            policy = cls(*spaces, hidden, bool(state["scale_obs"]), spec)
        policy.restore(state)
        return policy

    def restore(self, state: State) -> None:
        """Take a saved policy's weights and statistics, if this code then acts as that one did."""
        state, expected = upgrade_policy(state, self.network), self._module().state_dict()
        shapes = [
            {k: (*x.shape,) or (1,) for k, x in w.items()} for w in (expected, state["weights"])
        ]
        if shapes[0] != shapes[1]:
            raise OtherNetworkError("the weights do not fit the network that is described")
        weights = {
            key: torch.tensor(state["weights"][key], dtype=like.dtype).view(like.shape)
            for key, like in expected.items()
        }
        self._module().load_state_dict(weights, assign=True)
        if state["statistics"] is not None:
            self.encode.restore(state["statistics"])
        if (theirs := state["fingerprint"]) is not None:
            ours, tolerance = self._fingerprint(), 1e-4 * np.abs(np.nan_to_num(theirs)).max()
            if ours.shape != theirs.shape or not np.allclose(ours, theirs, 0, tolerance, True):
                raise OtherNetworkError(
                    "its network was made by other code, which computes other outputs"
                )

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def _best(self, obs: Any) -> np.ndarray:
        outputs = self.forward(self.encode(obs))
        if self.choices is not None:
            return self.choices.best(outputs)
        unit: np.ndarray = namespace(outputs).tanh(outputs[:, : self.scale.size])
        return self.scale.to_env(unit)

    def _module(self) -> nn.Module:
        if self.history is None:
            return self.network
        return nn.ModuleDict({"history": self.history, "network": self.network})

    def _fingerprint(self) -> np.ndarray:
        """The network's outputs for a few fixed observations, and any subclass's actions."""
        policy = copy.copy(self) if self.device == _CPU else self.frozen()
        policy.forward, policy.history_step = policy._torch_forward, policy._torch_history_step
        policy.carried = RecurrentState()
        if type(self).__call__ is Policy.__call__:
            return policy._probe()
        with seeded(0, _CPU):
            actions = policy(sample_observations(self.observation_space, 4))
        return np.append(policy._probe(), actions)

    def _probe(self) -> np.ndarray:
        with seeded(0, self.device):
            obs = sample_observations(self.observation_space, 4)
            return self._torch_forward(self.at_start(obs))

    def _torch_history_step(self, *inputs: Encoded) -> list[np.ndarray]:
        assert self.history is not None
        return [x.cpu().numpy() for x in self.history(*to_tensors(inputs, self.device))]

    def _torch_forward(self, *inputs: Encoded) -> np.ndarray:
        return np.asarray(self.outputs(*to_tensors(inputs, self.device)).cpu())


def sample_observations(space: Space[Any], count: int) -> Any:
    """A batch of varied observations, the same each time."""
    return map_parts(lambda part: _pattern(part, count), space)


def _pattern(space: Any, count: int) -> np.ndarray:
    shape = count, *space.shape
    whole_numbers = np.arange(np.prod(shape)).reshape(shape) ** 2 * 7 % 251
    if isinstance(space, Box):
        is_float = space.low.dtype.kind == "f"
        values = np.clip(
            whole_numbers / 64 - 2 if is_float else whole_numbers, space.low, space.high
        )
        # Integers too, since stored fingerprints were made from values that float32 had rounded.
        return np.asarray(values.astype(np.float32), np.float32 if is_float else space.dtype)
    low, high = integer_range(space)
    return np.asarray(low + whole_numbers % (high - low + 1), space.dtype)


def _name(function: Any) -> str:
    return f"{function.__module__}:{getattr(function, '__qualname__', type(function).__name__)}"
