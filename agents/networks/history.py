"""The recurrent part of a policy: a GRU that summarizes an episode's transitions so far.

Its summary joins the encoded observation as one more part. So the networks and the algorithms
behind it are the same as without recurrence.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .arrays import Array
from .encoder import Encoded, Encoder
from .network import Network
from .spec import NetworkSpec
from .statistics import LIMIT

_RATE = 0.003
"""How much of the running size of each feature's change an update replaces."""


class History(nn.Module):
    """A GRU (Cho et al. 2014) whose input is a transition: features, action and their change.

    The change is scaled to a usual size of 1, since that of a finely sampled reading is too small
    to be noticed beside the reading itself. The summary is the last change, action and GRU state.
    """

    sizes: Tensor
    offsets: Tensor

    def __init__(self, encoder: Encoder, actions: int, spec: NetworkSpec) -> None:
        super().__init__()
        self.vector_size, self.actions, self.width = encoder.size, actions, spec.state_size
        self.images = None
        if encoder.images:
            convolutions = NetworkSpec(convolutions=spec.convolutions)
            self.images = Network(encoder, [], self.width, spec=convolutions)
        self.feature_size = features = encoder.size + self.width * bool(encoder.images)
        self.size = features + actions + self.width
        """The size of the summary."""
        self.register_buffer("sizes", torch.zeros(2, features))
        """The running means of |change| and of its square."""
        self.from_input = nn.Linear(2 * features + actions, 3 * self.width)
        # Update gates range from open to nearly shut, for short and long memories. As a part of
        # the bias, weight decay would undo that.
        shut = torch.linspace(1, -5, self.width)
        self.register_buffer("offsets", torch.cat([shut, torch.zeros(2 * self.width)]))
        bound = self.width**-0.5
        self.from_state = nn.Parameter(
            torch.empty(self.width, 3 * self.width).uniform_(-bound, bound)
        )
        self.unknown = nn.Parameter(torch.empty(self.width).uniform_(-0.5, 0.5))
        """The state in mid-episode, where a sequence begins. That at an episode's start is 0."""
        self.predictor = nn.Sequential(
            nn.Linear(features + self.size + actions, self.width),
            nn.ReLU(),
            nn.Linear(self.width, features + 1),
        )

    @torch.no_grad()
    def forward(self, obs: Encoded, carried: Tensor) -> tuple[Tensor, Tensor]:
        """One step of acting: the summary, and what to carry to the next step, but for the action.

        `carried` is the GRU's state, the last features, 1 unless the episode starts now, and the
        last action.
        """
        state, before, goes_on, action = torch.split(carried, self.carried_sizes, dim=1)
        now = self.features(obs)
        change = self.scale(now - before)
        state = self.cell(self.gates(before, action, change), state) * goes_on
        summary = torch.cat([change * goes_on, action, state], dim=1)
        return summary, torch.cat([state, now, torch.ones_like(goes_on)], dim=1)

    def unroll(self, features: Tensor, action: Tensor, change: Tensor, keep: Tensor) -> Tensor:
        """The summary after each transition of some sequences. `keep` is 0 where episodes start."""
        state: Tensor = self.unknown
        states = []
        gates = self.gates(features, action, change)
        for inputs, kept in zip(gates.unbind(1), keep.unbind(1), strict=True):
            states.append(state := self.cell(inputs, state * kept))
        return torch.cat([change, action, torch.stack(states, dim=1)], dim=2)

    def gates(self, features: Tensor, action: Tensor, change: Tensor) -> Tensor:
        inputs, layer = torch.cat([features, action, change], dim=-1), self.from_input
        return nn.functional.linear(inputs, layer.weight, layer.bias + self.offsets)

    def cell(self, inputs: Tensor, state: Tensor) -> Tensor:
        sizes = [2 * self.width, self.width]
        gates, new = torch.split(inputs, sizes, dim=1)
        own_gates, own = torch.split(state @ self.from_state, sizes, dim=1)
        update, reset = (gates + own_gates).sigmoid().chunk(2, dim=1)
        return state + update * ((new + reset * own).tanh() - state)

    def features(self, obs: Encoded) -> Tensor:
        """The observation's vector without its mask, and `width` numbers for its images."""
        vector: Tensor = (obs[0] if isinstance(obs, tuple) else obs)[:, : self.vector_size]
        if self.images is None:
            return vector
        seen = nn.functional.layer_norm(self.images.quantiles(obs), [self.width]).tanh()
        return torch.cat([vector, seen], dim=1) if self.vector_size else seen

    def scale(self, change: Tensor) -> Tensor:
        return (change * (self.sizes[0] / (self.sizes[1] + 1e-20))).clamp(-LIMIT, LIMIT)

    def measure(self, change: Tensor) -> None:
        """Count some changes towards their size, which is Σx² / Σ|x| as in `statistics`."""
        rows = change.detach().flatten(0, -2)
        self.sizes.lerp_(torch.stack([rows.abs().mean(dim=0), rows.square().mean(dim=0)]), _RATE)

    @property
    def carried_sizes(self) -> list[int]:
        return [self.width, self.feature_size, 1, self.actions]


class RecurrentState:
    """What a `History` carries from step to step: a row for each environment, 0 at first."""

    def __init__(self, state: Array = None) -> None:
        self.state = state

    def rows(self, count: int, size: int) -> Array:
        if self.state is None:
            return np.zeros((count, size), np.float32)
        if self.state.shape[0] != count:
            raise ValueError(
                f"the policy holds the states of {len(self.state)} environments, but got {count} "
                "observations. Call reset() to begin new episodes"
            )
        return self.state

    def reset(self, rows: Any = None) -> None:
        if rows is None:
            self.state = None
        elif self.state is not None:
            self.state[rows] = 0
