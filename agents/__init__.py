"""DQN, DDPG and TD3: defined in torch, and compiled for small networks."""

from .agent import Agent, Inputs, Update
from .ddpg import DDPG, DDPGOptions
from .dqn import DQN, DQNOptions
from .engines import build_agent
from .options import AgentOptions
from .policy import Policy

__all__ = [
    "DDPG",
    "DQN",
    "Agent",
    "AgentOptions",
    "DDPGOptions",
    "DQNOptions",
    "Inputs",
    "Policy",
    "Update",
    "build_agent",
]
