"""Learning from sequences: any algorithm's `improve`, behind one recurrent `History`.

The history is unrolled once, and its summaries become part of an ordinary batch of transitions. It
learns from the gradients that the Q-networks send back, and from predicting each transition's
reward and change of observation. An actor only reads it.
"""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..common.nested import map_parts
from ..memory import Sequences
from .learner import Learner
from .networks.encoder import Encoded, with_summary
from .networks.history import History
from .networks.policy import Policy
from .networks.statistics import LIMIT
from .reward_statistics import RewardStats

PREDICTION_WEIGHT = 10.0
"""The weight of the prediction loss, beside the critics' losses."""
WEIGHT_DECAY = 1.0
"""No two histories are alike, so a summary that kept every detail would let critics fit noise."""


class EncodedSequences(NamedTuple):
    """Whole sequences. They stand in a batch's `obs` until the history has summarized them."""

    learned: Encoded
    """The observations after the burn-in."""
    obs: Encoded
    next_obs: Encoded
    action: Any
    reward: Any
    keep: Any
    """(count, steps, 1): 0 where the state is reset, and otherwise 1."""
    last: Any


def encode_sequences(
    sequences: Sequences, learned: Encoded, policy: Policy, rewards: RewardStats
) -> EncodedSequences:
    if sequences.first.shape == sequences.ids.shape:
        raise ValueError("a recurrent agent needs sequences with a burn_in of at least 1")
    obs, next_obs, action = map_parts(
        lambda x: x.reshape(-1, *x.shape[2:]), (sequences.obs, sequences.next_obs, sequences.action)
    )
    keep = np.asarray(~sequences.first[..., None], np.float32)
    encoded = policy.encode(obs), policy.encode(next_obs), policy.encode_action(action)
    reward = np.clip((sequences.reward - rewards.offset) / rewards.scale, -LIMIT, LIMIT)
    return EncodedSequences(learned, *encoded, reward.astype(np.float32), keep, sequences.last)


class HistoryLearner(Learner[History]):
    def __init__(self, policy: Policy, others: dict[str, Learner[Any]]) -> None:
        assert policy.history is not None
        super().__init__(policy.history, policy.device)
        self.decay = WEIGHT_DECAY
        actor = policy.network if policy.choices is None else None
        self.critics = [learner for learner in others.values() if learner.online is not actor]

    def summarize(self, batch: Any) -> Any:
        """A batch whose `obs` is a `EncodedSequences`, as one that the networks can read."""
        return self._unroll(batch, *self._transitions(batch.obs))

    @contextlib.contextmanager
    def learning(self, batch: Any, lr: Tensor, max_norm: float) -> Iterator[tuple[Any, Tensor]]:
        """Gives the summarized batch and the prediction loss, and ends in a gradient step."""
        features, action, change = self._transitions(batch.obs)
        inputs = self._unroll(batch, features, action, change)
        *parts, summary = inputs.obs
        loss = self._prediction_loss(batch, summary, features, action, change)
        shared, gradient = summary.detach().requires_grad_(), torch.zeros_like(summary)
        try:
            for critic in self.critics:
                critic.shared = shared, gradient
            yield inputs._replace(obs=(*parts, shared)), loss
        finally:
            for critic in self.critics:
                critic.shared = None
        # By the chain rule, the second term has the gradient of the critics' losses.
        self.minimize(PREDICTION_WEIGHT * loss + (summary * gradient).sum(), lr, max_norm)
        self.online.measure(change)

    def _transitions(self, window: EncodedSequences) -> tuple[Tensor, Tensor, Tensor]:
        """Features, actions and the features' changes, each as (count, steps, size)."""
        features, shape = self.online.features(window.obs), (*window.keep.shape[:2], -1)
        change = self.online.features(window.next_obs) - features
        return features.view(shape), window.action.view(shape), change.view(shape)

    def _unroll(self, batch: Any, features: Tensor, action: Tensor, change: Tensor) -> Any:
        window, length = batch.obs, batch.obs.last.shape[1]
        after = self.online.unroll(features, action, self.online.scale(change), window.keep)
        before = after[:, -length - 1 : -1] * window.keep[:, -length:]
        later = after.detach().gather(1, window.last[..., None].expand(before.shape))
        return batch._replace(
            obs=with_summary(window.learned, before.flatten(0, 1)),
            next_obs=with_summary(batch.next_obs, later.flatten(0, 1)),
        )

    def _prediction_loss(self, batch: Any, summary: Tensor, *transitions: Tensor) -> Tensor:
        length = batch.obs.last.shape[1]
        features, action, change = (x[:, -length:].flatten(0, 1) for x in transitions)
        guess = self.online.predictor(torch.cat([features, summary, action], dim=1))
        truth = self.online.scale(change.detach()), batch.obs.reward[:, -length:].reshape(-1, 1)
        each = torch.nn.functional.huber_loss(guess, torch.cat(truth, dim=1), "none")
        loss: Tensor = (batch.weight * (each[:, :-1].mean(dim=1) + each[:, -1])).mean()
        return loss
