"""Small networks that are fitted to an excerpt of the logs, whatever the agent is."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...agents import Learner
from ...agents.engine import Engine, seeded
from ...agents.networks.encoder import Encoded, Encoder, Vector
from ...agents.networks.network import Network
from ...agents.networks.spec import NetworkSpec
from ...common.nested import map_parts
from ...memory import Memory
from ...memory.batch import read_transitions
from ..replay.held_out import excerpt

_CPU, _BATCH, _CHUNK = torch.device("cpu"), 128, 1024


class Sample:
    """The excerpt's transitions, with normalized observations, and actions in -1..1 or one-hot."""

    def __init__(self, memory: Memory, engine: str) -> None:
        self.episodes, self._fused = excerpt(memory), engine != "torch"
        self.raw = raw = read_transitions(memory.table, memory.storage, self.episodes.slots)
        spec = NetworkSpec(normalize_obs=True, convolve_stacks=True)
        self.encode = Encoder(memory.observation_space, False, spec=spec)
        self.encode.observe(raw.obs)
        self.encode_action = Vector((), memory.action_space, scale=True, normalize=False)
        self.obs, self.action = self.encode(raw.obs), self.encode_action(raw.action)

    @property
    def vectors(self) -> np.ndarray:
        """The observations without their images."""
        first = self.obs[0] if isinstance(self.obs, tuple) else self.obs
        return np.asarray(first.reshape(len(first), -1)[:, : self.encode.size], np.float32)

    def distance(self, actions: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Between encoded actions, in each dimension: as it is, and as a share of their spread."""
        usual = 1.25 * abs(actions - others).mean(axis=0)  # A Gaussian's σ, but calm at rare jumps.
        return usual, usual / np.maximum(self.action.std(axis=0), 1e-3)

    def learner(self, inputs: int, outputs: int, layer_norm: bool) -> Learner[Network]:
        """A network that takes an observation and so many more inputs."""
        with seeded(0, _CPU):
            spec = NetworkSpec(layer_norm=layer_norm)
            return Learner(Network(self.encode, [64, 64], outputs, inputs, spec), _CPU)

    def fit(
        self,
        learner: Learner[Network],
        loss: Callable[..., Tensor],
        columns: tuple[Any, ...],
        updates: int,
        lr: float,
        tau: float = 0,
    ) -> None:
        """Minimize `loss` of random rows of the columns, while the learning rate falls to 0."""

        def step(rate: Tensor, *batch: Any) -> Tensor:
            learner.minimize(value := loss(*batch), rate, math.inf)
            learner.follow(tau)
            return value

        engine, rng = Engine(_CPU), np.random.default_rng(0)
        engine.fused = self._fused
        for done in range(updates):
            rows = rng.integers(len(columns[-1]), size=_BATCH)
            batch = map_parts(lambda column, rows=rows: column[rows], columns)
            engine.run(step, (np.array(lr * (1 - done / updates), np.float32), *batch), lambda: 0)


def predict(network: Network, obs: Encoded, inputs: np.ndarray) -> np.ndarray:
    def outputs(start: int) -> Tensor:
        rows = map_parts(lambda x: torch.tensor(x[start : start + _CHUNK]), (obs, inputs))
        found: Tensor = network(*rows)
        return found

    with torch.no_grad():
        return torch.cat([*map(outputs, range(0, len(inputs), _CHUNK))]).numpy()
