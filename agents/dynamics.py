"""A learned model of an environment: an ensemble of small networks, as in Janner et al. 2019."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..common.checks import check_fits
from ..common.state import State
from .learner import Learner

_BATCH = 128


class Examples(NamedTuple):
    """Transitions with float32 vectors for observations and actions."""

    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray
    terminated: np.ndarray

    @property
    def inputs(self) -> np.ndarray:
        return np.column_stack([self.obs, self.action])

    @property
    def outputs(self) -> np.ndarray:
        """The change is easier to learn than the next observation itself."""
        return np.column_stack([self.next_obs - self.obs, self.reward])


class Ensemble(nn.Module):
    """Several perceptrons in one: from (members, batch, inputs) to (members, batch, outputs)."""

    def __init__(self, members: int, sizes: Sequence[int], rng: np.random.Generator) -> None:
        super().__init__()
        size = members * sum((m + 1) * n for m, n in pairwise(sizes))
        check_fits(f"{members} models of sizes {list(sizes)}", 32 * size)
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for m, n in pairwise(sizes):
            self.weights.append(torch.tensor(rng.normal(0, m**-0.5, (members, m, n))).float())
            self.biases.append(torch.zeros(members, 1, n))

    def forward(self, x: Tensor) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, nn.functional.silu(x) if layer else x, weight)
        return x


class Dynamics:
    """Predicts the next observation, the reward, and whether the episode terminates.

    Members differ in their first weights and their batches, so they disagree where data is scarce.
    """

    def __init__(
        self,
        obs_size: int,
        action_size: int,
        members: int,
        hidden: Sequence[int],
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self.members, self.rng, self.device = members, rng, device
        sizes = [obs_size + action_size, *hidden, obs_size + 2]
        self.learner = Learner(Ensemble(members, sizes, rng), device)

    def fit(self, data: Examples, updates: int, rate: float) -> None:
        """Learn from `data`, whose means and spreads set the units until the next fit."""
        self._inputs, self._outputs = _Scale(data.inputs), _Scale(data.outputs)
        self._ever_ends = bool(data.terminated.any())
        inputs = self._tensor(self._inputs.to_unit(data.inputs))
        outputs = self._tensor(self._outputs.to_unit(data.outputs))
        ends = self._tensor(data.terminated)
        for done in range(updates):
            drawn = self.rng.integers(len(ends), size=(self.members, _BATCH))
            rows = torch.tensor(drawn, device=self.device)
            guess = self.learner.online(inputs[rows])
            loss = (guess[..., :-1] - outputs[rows]).square().mean()
            if self._ever_ends:
                loss += nn.functional.binary_cross_entropy_with_logits(guess[..., -1], ends[rows])
            # The rate falls within each fit, so that rollouts come from settled weights.
            self.learner.minimize(loss, rate * (1 - done / updates), max_norm=float("inf"))

    @torch.no_grad()
    def predict(self, obs: np.ndarray, action: np.ndarray) -> Examples:
        """The outcome of each action, according to a member chosen at random."""
        inputs = self._tensor(self._inputs.to_unit(np.column_stack([obs, action])))
        guesses = self.learner.online(inputs.expand(self.members, -1, -1)).cpu().numpy()
        guess = guesses[self.rng.integers(self.members, size=len(obs)), np.arange(len(obs))]
        outputs = self._outputs.from_unit(guess[:, :-1])
        ends = (guess[:, -1] > 0) & self._ever_ends
        return Examples(obs, action, outputs[:, -1], obs + outputs[:, :-1], ends)

    def errors(self, data: Examples) -> dict[str, float]:
        """Mean squared errors, in units in which always guessing the mean would score 1."""
        guess = self.predict(data.obs, data.action)
        squares = ((guess.outputs - data.outputs) / self._outputs.spread) ** 2
        return {
            "obs_error": float(squares[:, :-1].mean()),
            "reward_error": float(squares[:, -1].mean()),
            "termination_error": float((guess.terminated != data.terminated).mean()),
        }

    def state(self) -> State:
        return self.learner.state()

    def restore(self, state: State) -> None:
        self.learner.restore(state)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)


class _Scale:
    def __init__(self, rows: np.ndarray) -> None:
        self.mean, spread = rows.mean(axis=0, dtype=float), rows.std(axis=0, dtype=float)
        self.varies = spread > 0
        self.spread = np.where(self.varies, spread, 1)

    def to_unit(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray((rows - self.mean) / self.spread)

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        """What has never varied, such as a domain's label, stays exact."""
        return np.asarray(self.mean + unit * self.spread * self.varies, np.float32)
