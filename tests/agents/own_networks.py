"""Networks and agents of the kind that users write."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parametrizations

from relive.agents import DDPG, DQN, SAC


class Regularized(nn.Sequential):
    def __init__(self, inputs, outputs):
        layers = nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.ELU(), nn.Dropout(0.2)
        super().__init__(*layers, nn.Linear(8, outputs))
        self[0].bias.requires_grad_(False)


class Tanh(nn.Sequential):
    def __init__(self, inputs, outputs):
        super().__init__(nn.Linear(inputs, 8), nn.Tanh(), nn.Linear(8, outputs))


class Sigmoid(Tanh):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self[1] = nn.Sigmoid()


class Fixed(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, 7)


class Doubled(DDPG):
    """The same weights as the built-in network's, but another function of them."""

    def build(self, *spaces):
        super().build(*spaces)
        self.policy.network.layers[0].register_forward_hook(lambda _, x, out: 2 * out)


class Cooler(SAC):
    def loss(self, errors, weight):
        return (weight * errors.abs()).mean()


class Replacing(DQN):
    def advance(self, step):
        super().advance(step)
        for weight in self.q.online.parameters():
            weight.data = weight.data * 0.99


class Counting(DQN):
    ended = []  # noqa: RUF012

    def end_episode(self, stream):
        self.ended.append(stream)


class Late(DQN):
    factor = 1.0

    def advance(self, step):
        super().advance(step)
        self.factor = 1.0 if step < 80 else 2.0

    def loss(self, errors, weight):
        return self.factor * super().loss(errors, weight)


class Fading(DQN):
    """It keeps a NumPy number, which rounds otherwise than a Python float would."""

    share = np.float32(1)

    def advance(self, step):
        self.share *= 0.99 ** (step - self.step)
        super().advance(step)
        self.lr *= float(self.share)

    def state(self):
        return super().state() | {"share": self.share}

    def restore(self, state):
        super().restore(state)
        self.share = state["share"]


class Unsaveable(DQN):
    def state(self):
        return super().state() | {"rate": self.lr_tensor}


class Causal(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    def forward(self, x):
        return super().forward(x) * self.mask.softmax(0)[0]


def normed(wrap):
    return lambda inputs, outputs: nn.Sequential(wrap(nn.Linear(inputs, outputs)))


spectral, parametrized = normed(nn.utils.spectral_norm), normed(parametrizations.weight_norm)
