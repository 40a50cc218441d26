"""What every agent has, whatever its algorithm."""

import contextlib
import copy
import functools
import math
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from ..common.checks import whole
from ..common.nested import batch_length
from ..common.state import State
from ..memory import Batch, Sequences
from .attributes import Attributes
from .engine import Engine, seeded
from .exploration import Explorer, linear
from .learner import Learner
from .networks.arrays import A
from .networks.encoder import Encoded, count_rows
from .networks.history import RecurrentState
from .networks.network import evaluating
from .networks.policy import Policy
from .networks.spec import NetworkSpec
from .options import AgentOptions
from .recurrent import HistoryLearner, encode_sequences
from .reward_statistics import RewardStats
from .subclasses import SPEC_OPTIONS, check_class, check_spec, is_built_in_class
from .upgrade import upgrade_agent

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
    """(n,) for `Memory.update_priorities`: |δ| in normalized rewards, before the step."""
    metrics: dict[str, float]


class Agent(ABC, Generic[Opt]):
    """Acts, and learns from batches. An agent never touches a memory or an environment."""

    Options: ClassVar[type[AgentOptions]] = AgentOptions
    action_type: ClassVar[Any]
    """The kind of action space that it can handle, or a tuple of kinds."""
    policy: Policy
    learners: dict[str, Learner[Any]]

    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        options: Opt | None = None,
        seed: int | np.random.SeedSequence = 0,
        device: str = "cpu",
    ) -> None:
        check_class(type(self), action_space)
        subclass = set(vars(self))
        self.options: Opt = options or self.Options()  # type: ignore[assignment]
        self.device, self.max_norm = torch.device(device), self.options.max_grad_norm or math.inf
        self.rng = np.random.default_rng(seed)
        """The source of every random number after the first weights, on either engine."""
        self.step, self.lr = 0, self.options.lr
        self.lr_tensor = torch.tensor(self.lr)
        """`lr` for `improve`, which cannot be replayed if it reads a Python value that changes."""
        self.explorer: Explorer = Explorer()
        self.reward_statistics = RewardStats(
            self.options.heavy_tails, centred=self.options.gamma < 1
        )
        self.torch_engine = Engine(self.device)
        """Runs the agent's torch code: by replays if `engine` is fused, or else as it is."""
        self._lr_view, self._updates_made, self.batch_size = self.lr_tensor.numpy(), 0, 1
        self._is_shown_steps = self._has_made_policy = False
        self._errors_agree: bool | None = None
        self.clips_priorities = True
        """Whether errors count as at most 1 once a reward has been an outlier. LAP needs more."""
        self._torch_seed = int(self.rng.integers(2**63))
        self._history: HistoryLearner | None = None
        self._carried = RecurrentState()
        """The state of the training episodes. The policy's own is for evaluations."""
        open_to_edits = subclass | {"options", "max_norm", "lr", "explorer"}
        self._attributes = Attributes(vars(self).keys() - open_to_edits | {"_attributes"})
        with seeded(self._torch_seed, self.device):
            self.build(observation_space, action_space)
        if not self._has_made_policy:
            check_spec(type(self), Agent.spec(self), self.policy.spec)
        if self.options.recurrent:
            self._history = self.learners["history"] = HistoryLearner(self.policy, self.learners)
            for name in ("act", "act_in_warmup"):  # From outside, so that any subclass's remembers.
                choose = functools.partial(getattr(type(self), name), self)
                vars(self)[name] = functools.partial(
                    self.policy.act_recurrently, choose, self._carried
                )
        for learner in self.learners.values():
            learner.decay = self.options.weight_decay if learner.decay is None else learner.decay
        self._attributes.remember(self)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        """A copied view would no longer see its tensor."""
        vars(self).update(attributes, _lr_view=attributes["lr_tensor"].numpy())

    # What an algorithm defines.

    @abstractmethod
    def build(self, observation_space: Space[Any], action_space: Any) -> None:
        """Make `policy` and `learners`, and an `explorer` if exploring has a state."""

    @abstractmethod
    def act(self, obs: Any) -> np.ndarray:
        """Exploring actions for a batch of observations, one for each environment."""

    @abstractmethod
    def improve(self, batch: Inputs[Tensor], *extras: Any) -> tuple[Tensor, Metrics]:
        """One gradient step, in torch alone. Returns each transition's |δ|, and what to log."""

    @abstractmethod
    def expect(self, obs: Encoded) -> Tensor:
        """Q of the action that the policy would take."""

    # What an algorithm may redefine.

    def improve_extras(self, count: int) -> tuple[np.ndarray | bool, ...]:
        """What else `improve` gets with `count` transitions: noise as arrays, branches as bools."""
        return ()

    def errors(self, batch: Inputs[Tensor]) -> Tensor | None:
        """Each transition's |δ| as `improve` finds it, without the cost of a gradient step."""
        return None

    def priorities(self, batch: Inputs[Tensor], errors: Tensor) -> Tensor:
        """What the memory is told about each transition, given its |δ|."""
        return errors

    def loss(self, errors: Tensor, weight: Tensor) -> Tensor:
        """The weighted mean of δ²/2, which Huber's loss continues in a straight line past 1."""
        if self.options.loss == "huber":
            each = torch.nn.functional.huber_loss(errors, torch.zeros_like(errors), "none")
        else:
            each = errors.square() / 2
        return (weight * each).mean()

    def act_randomly(self, count: int) -> np.ndarray:
        """Actions for the warm-up."""
        policy = self.policy
        if policy.choices is not None:
            return policy.choices.sample(count, self.rng)
        unit = 2 * self.rng.random((count, policy.scale.size), np.float32) - 1
        return policy.scale.to_env(unit)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        """Discrete actions as (n, branches) indices, and continuous ones between -1 and 1."""
        choices = self.policy.choices
        return self.policy.scale.to_unit(actions) if choices is None else choices.to_index(actions)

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

    def spec(self) -> NetworkSpec:
        """What the options ask of every network."""
        options = self.options
        return NetworkSpec(
            convolve_stacks=options.convolve_stacks,
            channels=options.channels,
            heavy_tails=options.heavy_tails,
            body=pkgutil.resolve_name(options.network) if options.network else None,
            **{key: getattr(options, key) for key in SPEC_OPTIONS},
        )

    # What an algorithm uses.

    def make_policy(
        self, observation_space: Space[Any], action_space: Any, spec: NetworkSpec | None = None
    ) -> Policy:
        self._has_made_policy = True
        hidden, scale_obs = self.options.hidden, self.options.scale_obs
        return Policy(observation_space, action_space, hidden, scale_obs, spec or self.spec())

    @property
    def update_tau(self) -> float:
        """The Polyak step after each update: 0 if the target networks move on a period."""
        return 0.0 if self.options.target_every else self.options.tau

    # What a training loop calls, beside `act` and `advance`.

    def act_in_warmup(self, obs: Any) -> np.ndarray:
        """Random actions that the observations' masks allow."""
        actions, encode = self.act_randomly(batch_length(obs)), self.policy.encode
        if encode.choices is not None and encode.has_mask:
            return encode.choices.replace_illegal(actions, encode.legal(obs), self.rng)
        return actions

    def update_statistics(
        self, obs: Any, rewards: Iterable[float], clip: float | None = None
    ) -> None:
        """Count new steps towards normalization. In a loop that never does, batches count."""
        self._is_shown_steps = True
        self._count(obs, rewards, clip)

    def end_episode(self, stream: int) -> None:
        self.explorer.reset(stream)
        self._carried.reset(stream)

    def update(self, batch: Batch | Sequences) -> Update:
        """Normalize a batch, and `improve` on it. A recurrent agent takes sequences."""
        if not self._is_shown_steps:
            steps = batch.flatten() if isinstance(batch, Sequences) else batch
            # The offset of n-step returns is not that of a step.
            self.reward_statistics.centred &= steps.mean_steps == 1
            self._count(steps.obs, steps.reward, None)
        count = len((inputs := self.inputs(batch)).reward)
        self._updates_made += 1
        self._lr_view[()] = self.lr
        args = inputs, *self.improve_extras(count)
        errors, metrics = self._runner(count)(self.update_function, args, self._draw_seed)
        if np.asarray(errors).size != count:
            raise ValueError(
                f"{type(self).__name__}.improve must return {count} errors for {count} "
                f"transitions, not {np.shape(errors)}. A batch's actions have two axes"
            )
        if "train/q" in metrics:
            metrics["train/q"] = self._in_raw_rewards(metrics["train/q"])
        return Update(self._prioritize(inputs, errors), metrics)

    def td_errors(self, batch: Batch | Sequences) -> np.ndarray:
        """The errors that `update` would return, without learning from them."""
        inputs, engine = self.inputs(batch), self.torch_engine
        run = self._runner(len(inputs.reward), single=True)
        if self._errors_agree is None:  # A subclass's `improve` may return others.
            quick = engine.run_on_torch(self._errors, (inputs,), self._draw_seed)
            found = self._trial_errors(inputs, with_noise=False)
            self._errors_agree = quick is not None and np.allclose(quick, found, 1e-3)
        if self._errors_agree:
            return self._prioritize(inputs, run(self._errors, (inputs,), self._draw_seed))
        return self._prioritize(inputs, self._trial_errors(inputs, with_noise=True))

    def value(self, obs: Any) -> np.ndarray:
        """The discounted return, in raw rewards, that it expects from each of some observations."""
        args = (self.policy.at_start(obs),)
        values: np.ndarray = self.torch_engine.run_on_torch(self._expect, args, self._draw_seed)
        return np.asarray(self._in_raw_rewards(values))

    def inputs(self, batch: Batch | Sequences) -> Inputs[np.ndarray]:
        if isinstance(batch, Sequences) != self.options.recurrent:
            raise ValueError("an agent learns from sample_sequences if and only if it is recurrent")
        if isinstance(batch, Sequences):
            inputs = self._inputs(batch.flatten())
            window = encode_sequences(batch, inputs.obs, self.policy, self.reward_statistics)
            return inputs._replace(obs=window)
        return self._inputs(batch)

    def _inputs(self, batch: Batch) -> Inputs[np.ndarray]:
        encode, scale = self.policy.encode, self.reward_statistics.scale
        reward = np.asarray(batch.reward, np.float32)
        if baseline := self._baseline():  # Potential-based shaping, which changes no preference.
            reward = (reward - baseline * (1 - batch.discount.astype(float))).astype(np.float32)
        return Inputs(
            encode(batch.obs),
            self.encode_actions(batch.action),
            reward if scale == 1 else reward / float(scale),
            encode(batch.next_obs),
            np.asarray(batch.discount, np.float32),
            np.asarray(batch.weight, np.float32),
        )

    def forward(self, inputs: Encoded, *noise: np.ndarray) -> Any:
        """The policy's outputs, on the agent's engine."""
        engine = self.torch_engine
        run = engine.run if count_rows(inputs) <= MAX_REPLAYED_ROWS else engine.run_on_torch
        return run(self.policy.outputs, (inputs, *noise), self._draw_seed)

    def history_step(self, *inputs: Encoded) -> Any:
        """A step of the policy's history, on the agent's engine."""
        assert self.policy.history is not None
        return self.torch_engine.run(self.policy.history.forward, inputs, self._draw_seed)

    @property
    def update_function(self) -> Callable[..., tuple[Tensor, Metrics]]:
        """The whole update, as the engine records it."""
        return self.improve if self._history is None else self._improve_with_history

    @property
    def engine(self) -> str:
        return "fused" if self.torch_engine.fused else "torch"

    def unwatched(self) -> contextlib.AbstractContextManager[None]:
        """Around a loop that only calls its methods. Built-in code then needs no watching."""
        is_built_in = self.options.network is None and is_built_in_class(type(self))
        return self.torch_engine.unwatched() if is_built_in else contextlib.nullcontext()

    def audit(self) -> None:
        """Raise `StaleTapeError` if a replayed update may have used a value that had changed."""
        self.torch_engine.audit()

    def is_finite(self) -> bool:
        return all(bool(learner.data.isfinite().all()) for learner in self.learners.values())

    # Saving.

    def state(self) -> State:
        self.audit()
        return self._state() | {"attributes": self._attributes.state(self)}

    def _state(self) -> State:
        return {
            "step": self.step,
            "rng": self.rng.bit_generator.state,
            "explorer": self.explorer.state(),
            "updates_made": self._updates_made,
            "is_shown_steps": self._is_shown_steps,
            "statistics": [self.policy.encode.state(), self.reward_statistics.state()],
            "carried": self._carried.state,
            **{name: learner.state() for name, learner in self.learners.items()},
        }

    def restore(self, state: State) -> None:
        state = upgrade_agent(state, self)
        self.step = whole("step", state["step"], 0)
        self.advance(self.step)  # First, since a subclass's may also draw, or reset layers.
        self._attributes.restore(self, state["attributes"])  # Some may view the weights.
        self._restore(state)

    @property
    def unrestored(self) -> list[str]:
        """The attributes of a subclass that `restore` could not give their saved values."""
        return self._attributes.unrestored

    def adopt(self, state: State, but: Collection[str] = ()) -> None:
        """Start from another agent's learners, `but` some, with fresh optimizers and schedules."""
        state = upgrade_agent(state, self)
        for name in self.learners.keys() - but:
            learned = {key: state[name][key] for key in ("online", "target", "buffers")}
            self.learners[name].restore(self.learners[name].state() | learned)
        self._restore_statistics(state)

    def _restore(self, state: State) -> None:
        for name, learner in self.learners.items():
            learner.restore(state[name])
        self._restore_statistics(state)
        self.rng.bit_generator.state = state["rng"]
        self.explorer.restore(state["explorer"])
        if self.options.recurrent:
            self._carried.state = copy.deepcopy(state["carried"])
        self._updates_made = whole("updates_made", state["updates_made"], 0)
        self._is_shown_steps = bool(state["is_shown_steps"])

    def _restore_statistics(self, state: State) -> None:
        observations, rewards = state["statistics"]
        self.policy.encode.restore(observations)
        self.reward_statistics.restore(rewards)

    # The rest.

    def _count(self, obs: Any, rewards: Iterable[float], clip: float | None) -> None:
        if self.options.normalize_obs:
            self.policy.encode.observe(obs)
        if self.options.normalize_reward:
            self.reward_statistics.add(rewards, clip or math.inf)

    def _prioritize(self, inputs: Inputs[np.ndarray], errors: Any) -> np.ndarray:
        if self.clips_priorities and self.reward_statistics.has_outliers:
            errors = np.minimum(errors, 1)  # Or the outliers would be all that is replayed.
        if type(self).priorities is not Agent.priorities:
            run, args = self._runner(len(inputs.reward), single=True), (inputs, np.ravel(errors))
            errors = run(self._priorities, args, self._draw_seed)
        return np.asarray(errors)

    def _runner(self, rows: int, single: bool = False) -> Callable[..., Any]:
        """Batches are short while the buffer fills, and a tape for each size would not pay."""
        is_usual = rows >= self.batch_size or (single and rows == 1)
        return self.torch_engine.run if is_usual else self.torch_engine.run_on_torch

    def _baseline(self) -> float:
        """The value of being paid the rewards' offset for ever. Networks learn the rest."""
        offset = self.reward_statistics.offset
        return offset and offset / (1 - self.options.gamma)

    def _in_raw_rewards(self, values: Any) -> Any:
        return values * self.reward_statistics.scale + self._baseline()

    def _draw_seed(self) -> int:
        """For torch's own draws, such as dropout's. It follows from the agent's saved state."""
        return hash((self._torch_seed, self.step, self._updates_made)) % 2**63

    def _networks(self) -> list[torch.nn.Module]:
        return [learner.online for learner in self.learners.values()]

    def _expect(self, obs: Encoded) -> Tensor:
        with evaluating(*self._networks()):
            return self.expect(obs)

    def _improve_with_history(self, batch: Inputs[Tensor], *extras: Any) -> tuple[Tensor, Metrics]:
        assert self._history is not None
        with self._history.learning(batch, self.lr_tensor, self.max_norm) as (inputs, loss):
            errors, metrics = self.improve(inputs, *extras)
        return errors, metrics | {"loss/prediction": loss}

    def _summarized(self, batch: Inputs[Tensor]) -> Any:
        return batch if self._history is None else self._history.summarize(batch)

    def _errors(self, batch: Inputs[Tensor]) -> Tensor | None:
        with evaluating(*self._networks()):
            return self.errors(self._summarized(batch))

    def _priorities(self, batch: Inputs[Tensor], errors: Tensor) -> Tensor:
        with evaluating(*self._networks()):
            return self.priorities(self._summarized(batch), errors)

    def _trial_errors(self, inputs: Inputs[np.ndarray], with_noise: bool) -> np.ndarray:
        """The errors from a gradient step that is then undone."""
        before = copy.deepcopy(self._state())
        with self._attributes.kept(self), evaluating(*self._networks(), gradients=True):
            given = self.improve_extras(len(inputs.reward))
            extras = [x * with_noise if isinstance(x, np.ndarray | bool) else x for x in given]
            args = inputs, *extras
            found = self.torch_engine.run_on_torch(self.update_function, args, self._draw_seed)
        self._restore(before)
        return np.reshape(found[0], -1)
