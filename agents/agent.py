"""What every agent has, whatever its algorithm."""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from ..common.checks import whole
from ..common.state import State
from ..memory import Batch
from .exploration import Explorer, linear
from .learner import Learner
from .options import AgentOptions
from .policy import Policy

A = TypeVar("A", np.ndarray, Tensor)
Opt = TypeVar("Opt", bound=AgentOptions)


class Inputs(NamedTuple, Generic[A]):
    """A batch in the networks' units: see `Encoder` and `Agent.encode_actions`."""

    obs: A
    action: A
    reward: A
    next_obs: A
    discount: A
    weight: A


class Update(NamedTuple):
    td_errors: np.ndarray
    """(n,) each transition's |δ|, from before the gradient step."""
    metrics: dict[str, float]


class Agent(ABC, Generic[Opt]):
    """Acts and learns from batches. It never touches a memory or an environment."""

    Options: ClassVar[type[AgentOptions]]
    action_type: ClassVar[type]
    """The kind of action space that it can handle."""
    engine = "torch"
    policy: Policy
    explorer: Explorer
    learners: dict[str, Learner[Any]]

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        options: Opt,
        seed: int | np.random.SeedSequence,
        device: str = "cpu",
    ) -> None:
        if not isinstance(action_space, self.action_type):
            wanted = self.action_type.__name__
            raise ValueError(f"{type(self).__name__} needs {wanted} actions, not {action_space}")
        self.options, self.device = options, torch.device(device)
        self.max_norm = options.max_grad_norm or math.inf
        self.rng = np.random.default_rng(seed)
        """The source of every random number after the first weights, on either engine."""
        self.step, self.lr = 0, options.lr
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.rng.integers(2**63)))
            self.build(observation_space, action_space)

    @abstractmethod
    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        """Make `policy`, `explorer` and `learners`."""

    @abstractmethod
    def act(self, obs: np.ndarray) -> np.ndarray:
        """Exploring actions for a batch of observations, one for each environment."""

    @abstractmethod
    def act_randomly(self, count: int) -> np.ndarray:
        """Actions for the warm-up."""

    @abstractmethod
    def encode_actions(self, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def learn(self, batch: Inputs[Tensor]) -> Update:
        """One gradient step."""

    @abstractmethod
    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        """Each transition's |δ|, changing nothing."""

    @abstractmethod
    def expect(self, obs: Tensor) -> Tensor:
        """Q of the action that the policy would take."""

    def value(self, obs: np.ndarray) -> np.ndarray:
        """The discounted return that it expects from each of a batch of observations."""
        with torch.no_grad():
            inputs = torch.tensor(self.policy.encode(obs), device=self.device)
            return self.expect(inputs).cpu().numpy()

    def update(self, batch: Batch) -> Update:
        return self.learn(self._tensors(batch))

    def td_errors(self, batch: Batch) -> np.ndarray:
        with torch.no_grad():
            return self.errors(self._tensors(batch)).cpu().numpy()

    def end_episode(self, stream: int) -> None:
        self.explorer.reset(stream)

    def advance(self, step: int) -> None:
        """The environments have now taken `step` steps in all, which every schedule counts."""
        options = self.options
        if options.target_every:
            for _ in range(step // options.target_every - self.step // options.target_every):
                for learner in self.learners.values():
                    learner.follow(options.tau)
        self.step = step
        self.lr = linear(options.lr, options.lr_final, step, options.lr_steps)

    def schedules(self) -> dict[str, float]:
        """The present value of everything that follows a schedule."""
        return {"lr": self.lr}

    @property
    def update_tau(self) -> float:
        """How far the targets move after each update: not at all, if they move on a period."""
        return 0.0 if self.options.target_every else self.options.tau

    def loss(self, errors: Tensor, weight: Tensor) -> Tensor:
        """The weighted mean of δ²/2, which Huber's loss continues in a straight line past 1."""
        if self.options.loss == "huber":
            each = torch.nn.functional.huber_loss(errors, torch.zeros_like(errors), "none")
        else:
            each = errors.square() / 2
        return (weight * each).mean()

    def inputs(self, batch: Batch) -> Inputs[np.ndarray]:
        encode = self.policy.encode
        return Inputs(
            encode(batch.obs),
            self.encode_actions(batch.action),
            np.asarray(batch.reward, np.float32),
            encode(batch.next_obs),
            np.asarray(batch.discount, np.float32),
            np.asarray(batch.weight, np.float32),
        )

    def is_finite(self) -> bool:
        return all(bool(learner.data.isfinite().all()) for learner in self.learners.values())

    def state(self) -> State:
        learners = {name: learner.state() for name, learner in self.learners.items()}
        rng = self.rng.bit_generator.state
        return {"step": self.step, "rng": rng, "explorer": self.explorer.state(), **learners}

    def restore(self, state: State) -> None:
        for name, learner in self.learners.items():
            learner.restore(state[name])
        self.rng.bit_generator.state = state["rng"]
        self.explorer.restore(state["explorer"])
        self.step = whole("step", state["step"], 0)
        self.advance(self.step)

    def adopt(self, state: State) -> None:
        """Start from what another agent has learned, with a fresh optimizer and schedules."""
        for name, learner in self.learners.items():
            weights = {row: state[name][row] for row in ("online", "target")}
            learner.restore(learner.state() | weights)

    def _tensors(self, batch: Batch) -> Inputs[Tensor]:
        # Copies, because torch aligns its own RAM, and BLAS may round by alignment.
        return Inputs(*(torch.tensor(x, device=self.device) for x in self.inputs(batch)))
