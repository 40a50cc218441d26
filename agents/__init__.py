"""DQN, Rainbow, DDPG, TD3 and SAC: each written once in torch, and recorded to run quickly."""

from .agent import Agent, Inputs, Update
from .ddpg import DDPG, TD3, DDPGOptions, TD3Options
from .dqn import DQN, DQNOptions
from .exploration import Noise
from .factory import build_agent
from .learner import Learner
from .networks.policy import Policy
from .options import AgentOptions
from .rainbow import Rainbow, RainbowOptions
from .sac import SAC, SACOptions

__all__ = [
    "DDPG",
    "DQN",
    "SAC",
    "TD3",
    "Agent",
    "AgentOptions",
    "DDPGOptions",
    "DQNOptions",
    "Inputs",
    "Learner",
    "Noise",
    "Policy",
    "Rainbow",
    "RainbowOptions",
    "SACOptions",
    "TD3Options",
    "Update",
    "build_agent",
]
