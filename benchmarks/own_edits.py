"""What `train_speed.py` times as a user's own code."""

import time
from typing import Any

import gymnasium as gym
import torch
from torch import Tensor, nn

from relive.agents import DDPG

TIMES: dict[int, float] = {}


def note_time(step: int, curves: Any) -> None:
    TIMES[step] = time.perf_counter()


def pendulum() -> Any:
    """By this name it gets no preset."""
    return gym.make("Pendulum-v1")


def cart_pole() -> Any:
    return gym.make("CartPole-v1")


class LogCosh(DDPG):
    def loss(self, errors: Tensor, weight: Tensor) -> Tensor:
        return (weight * (errors + nn.functional.softplus(-2 * errors))).mean()


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.last = nn.Linear(inputs, 64), nn.Linear(64, outputs)
        self.block = nn.Sequential(
            nn.LayerNorm(64), nn.Linear(64, 128), nn.GELU(), nn.Linear(128, 64)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        return self.last(torch.relu(x + self.block(x)))
