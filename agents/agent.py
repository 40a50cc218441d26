"""What every agent has, whatever its algorithm."""

import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from ..common.checks import whole
from ..common.nested import batch_length
from ..common.state import State
from ..memory import Batch
from .engine import Engine, seeded, to_tensors
from .exploration import Explorer, linear
from .learner import Learner
from .networks.encoder import Encoded, count_rows
from .networks.network import Design, evaluating
from .networks.policy import Policy
from .networks.statistics import Rewards
from .options import AgentOptions

A = TypeVar("A", np.ndarray, Tensor)
Opt = TypeVar("Opt", bound=AgentOptions)
Metrics = dict[str, Tensor]

MAX_REPLAYED_ROWS = 32
"""Acting on more observations at once is rare, and not worth a recording for each number."""


class Inputs(NamedTuple, Generic[A]):
    """A batch in the networks' units: see `Encoder` and `Agent.encode_actions`."""

    obs: Encoded
    action: A
    reward: A
    next_obs: Encoded
    discount: A
    weight: A


class Update(NamedTuple):
    td_errors: np.ndarray
    """(n,) each transition's |δ|, in normalized rewards, from before the gradient step."""
    metrics: dict[str, float]


class Agent(ABC, Generic[Opt]):
    """Acts and learns from batches. It never touches a memory or an environment."""

    Options: ClassVar[type[AgentOptions]]
    action_type: ClassVar[Any]
    """The kind of action space that it can handle, or a tuple of kinds."""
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
            wanted = np.ravel(self.action_type)[0].__name__
            raise ValueError(f"{type(self).__name__} needs {wanted} actions, not {action_space}")
        self.options, self.device = options, torch.device(device)
        self.max_norm = options.max_grad_norm or math.inf
        self.rng = np.random.default_rng(seed)
        """The source of every random number after the first weights, on either engine."""
        self.step, self.lr = 0, options.lr
        self.lr_tensor = torch.tensor(self.lr)
        """`lr` for `improve`, which cannot be replayed if it reads a Python value that changes."""
        self.reward_statistics = Rewards()
        self.torch_engine = Engine(self.device)
        """It runs the agent's torch code: by replays if `engine` is fused, or else as it is."""
        self._lr_view, self._updates_made, self._batch_size = self.lr_tensor.numpy(), 0, 1
        self._torch_seed = int(self.rng.integers(2**63))
        with seeded(self._torch_seed, self.device):
            self.build(observation_space, action_space)
        self._apply_common_options()

    @abstractmethod
    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        """Make `policy`, `explorer` and `learners`."""

    @abstractmethod
    def act(self, obs: Any) -> np.ndarray:
        """Exploring actions for a batch of observations, one for each environment."""

    @abstractmethod
    def act_randomly(self, count: int) -> np.ndarray:
        """Actions for the warm-up."""

    def act_in_warmup(self, obs: Any) -> np.ndarray:
        return self.act_randomly(batch_length(obs))

    @abstractmethod
    def encode_actions(self, actions: np.ndarray) -> np.ndarray: ...

    def improve(self, batch: Inputs[Tensor], *extras: Any) -> tuple[Tensor, Metrics]:
        """One gradient step, in torch alone. It returns each transition's |δ|, and what to log."""
        raise NotImplementedError(f"{type(self).__name__} must define improve")

    def improve_extras(self, count: int) -> tuple[np.ndarray | bool, ...]:
        """What else `improve` gets with `count` transitions: noise as arrays, branches as bools."""
        return ()

    @abstractmethod
    def errors(self, batch: Inputs[Tensor]) -> Tensor:
        """Each transition's |δ|, changing nothing."""

    @abstractmethod
    def expect(self, obs: Encoded) -> Tensor:
        """Q of the action that the policy would take."""

    def design(self) -> Design:
        """What the options ask of every network."""
        options = self.options
        body = pkgutil.resolve_name(options.network) if options.network else None
        return Design(
            options.layer_norm,
            body,
            convolutions=options.convolutions,
            subtract_background=options.subtract_background,
        )

    def make_policy(self, observation_space: Space[Any], action_space: Any, **more: Any) -> Policy:
        options = self.options
        more = {"design": self.design(), "stacks": options.convolve_stacks, **more}
        return Policy(observation_space, action_space, options.hidden, options.scale_obs, **more)

    def update(self, batch: Batch) -> Update:
        inputs = self.inputs(batch)
        self._updates_made, self._batch_size = self._updates_made + 1, len(batch.reward)
        if not self.overrides_learn():
            return self.learn(inputs)
        with seeded(self._draw_seed(), self.device):
            return self.learn(to_tensors(inputs, self.device))

    def learn(self, batch: Inputs[Any]) -> Update:
        """`improve`, on the agent's engine. An override is given tensors, and runs on torch."""
        self._lr_view[()] = self.lr
        args = batch, *self.improve_extras(len(batch.reward))
        errors, metrics = self.torch_engine.run(self.improve, args, self._draw_seed)
        if "train/q" in metrics:
            metrics["train/q"] *= self.reward_statistics.scale
        return Update(errors, metrics)

    def overrides_learn(self) -> bool:
        return getattr(self.learn, "__func__", None) is not _LEARN

    def compute(self, method: Callable[..., Any], inputs: Encoded, *more: np.ndarray) -> Any:
        """A torch method's result for encoded observations, as NumPy, on the agent's engine."""
        engine = self.torch_engine
        few = count_rows(inputs) <= MAX_REPLAYED_ROWS
        return (engine.run if few else engine.run_on_torch)(
            method, (inputs, *more), self._draw_seed
        )

    def value(self, obs: Any) -> np.ndarray:
        """The discounted return, in raw rewards, that it expects from each of some observations."""
        args = (self.policy.encode(obs),)
        values: np.ndarray = self.torch_engine.run_on_torch(self._expect, args, self._draw_seed)
        return np.asarray(values * self.reward_statistics.scale)

    def td_errors(self, batch: Batch) -> np.ndarray:
        engine = self.torch_engine
        run = engine.run if len(batch.reward) in (1, self._batch_size) else engine.run_on_torch
        errors: np.ndarray = run(self._measure, (self.inputs(batch),), self._draw_seed)
        return errors

    def update_statistics(self, obs: Any, rewards: Iterable[float], clip: float | None) -> None:
        """Count a batch of observations, and rewards as they are learned, towards normalization."""
        if self.options.normalize_obs:
            self.policy.encode.observe(obs)
        if self.options.normalize_reward:
            self.reward_statistics.add(rewards, clip or math.inf)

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
        encode, scale = self.policy.encode, self.reward_statistics.scale
        reward = np.asarray(batch.reward, np.float32)
        return Inputs(
            encode(batch.obs),
            self.encode_actions(batch.action),
            reward if scale == 1 else reward / float(scale),
            encode(batch.next_obs),
            np.asarray(batch.discount, np.float32),
            np.asarray(batch.weight, np.float32),
        )

    def is_finite(self) -> bool:
        return all(bool(learner.data.isfinite().all()) for learner in self.learners.values())

    def state(self) -> State:
        return {
            "step": self.step,
            "rng": self.rng.bit_generator.state,
            "explorer": self.explorer.state(),
            "updates_made": self._updates_made,
            "statistics": [self.policy.encode.state(), self.reward_statistics.state()],
            **{name: learner.state() for name, learner in self.learners.items()},
        }

    def restore(self, state: State) -> None:
        for name, learner in self.learners.items():
            learner.restore(state[name])
        self._restore_statistics(state)
        self.rng.bit_generator.state = state["rng"]
        self.explorer.restore(state["explorer"])
        self._updates_made = whole("updates_made", state.get("updates_made", 0), 0)
        self.step = whole("step", state["step"], 0)
        self.advance(self.step)
        # A subclass's `advance` may have reset layers, as it had already done at this step.
        for name, learner in self.learners.items():
            learner.restore(state[name])
        self.rng.bit_generator.state = state["rng"]

    def adopt(self, state: State) -> None:
        """Start from what another agent has learned, with a fresh optimizer and schedules."""
        for name, learner in self.learners.items():
            learned = {k: x for k, x in state[name].items() if k in ("online", "target", "buffers")}
            learner.restore(learner.state() | learned)
        self._restore_statistics(state)

    def _restore_statistics(self, state: State) -> None:
        if "statistics" in state or self.options.normalize_obs or self.options.normalize_reward:
            observations, rewards = state["statistics"]
            self.policy.encode.restore(observations)
            self.reward_statistics.restore(rewards)

    def _apply_common_options(self) -> None:
        options, policy = self.options, self.policy
        shaping = attrgetter("layer_norm", "body", "convolutions", "subtract_background")
        wanted = shaping(Agent.design(self))
        if any(wanted) and shaping(policy.design) != wanted:
            raise ValueError(
                f"{type(self).__name__} ignores layer_norm, network, convolutions and "
                "subtract_background. Let it make its policy with make_policy, or switch them off"
            )
        if options.normalize_obs:
            policy.encode.normalize()
        for learner in self.learners.values():
            learner.decay = options.weight_decay if learner.decay is None else learner.decay

    def _draw_seed(self) -> int:
        """For torch's own draws, such as dropout's. It follows from the agent's saved state."""
        return hash((self._torch_seed, self.step, self._updates_made)) % 2**63

    def _expect(self, obs: Encoded) -> Tensor:
        with evaluating(*(learner.online for learner in self.learners.values())):
            return self.expect(obs)

    def _measure(self, batch: Inputs[Tensor]) -> Tensor:
        with evaluating(*(learner.online for learner in self.learners.values())):
            return self.errors(batch)


_LEARN = Agent.learn
