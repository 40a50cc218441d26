"""DQN, Rainbow, DDPG, TD3 and SAC: each written once in torch, and recorded to run quickly."""

from .agent import Agent, Inputs, Update
from .ddpg import DDPG, DDPGOptions
from .dqn import DQN, DQNOptions
from .engines import build_agent
from .options import AgentOptions
from .policy import Policy
from .rainbow import Rainbow, RainbowOptions
from .sac import SAC, SACOptions

__all__ = [
    "DDPG",
    "DQN",
    "SAC",
    "Agent",
    "AgentOptions",
    "DDPGOptions",
    "DQNOptions",
    "Inputs",
    "Policy",
    "Rainbow",
    "RainbowOptions",
    "SACOptions",
    "Update",
    "build_agent",
]
