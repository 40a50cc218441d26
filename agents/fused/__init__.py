"""The same updates as the torch agents', each in one compiled call.

With small networks torch spends about 90% of an update on overhead. These kernels train the
agents' own weights in place, so both engines share one checkpoint format.
"""

from .ddpg import FusedDDPG
from .dqn import FusedDQN

__all__ = ["FusedDDPG", "FusedDQN"]
