"""Experience replay from three interchangeable parts: storage, sampler and retention."""

from ..common.errors import DamagedError, RefusedError
from .bank import MemoryBank
from .batch import Batch, Transitions
from .hindsight import Hindsight
from .memory import Memory
from .parts import Retention, Sampler
from .pour import pour
from .retention import Fifo, Reservoir, RewardRetention, Surprise
from .samplers import LAP, Proportional, Rank, Uniform
from .sequences import Sequences
from .storage import CompressedStorage, FullStorage, SharedStorage, Storage

__all__ = [
    "LAP",
    "Batch",
    "CompressedStorage",
    "DamagedError",
    "Fifo",
    "FullStorage",
    "Hindsight",
    "Memory",
    "MemoryBank",
    "Proportional",
    "Rank",
    "RefusedError",
    "Reservoir",
    "Retention",
    "RewardRetention",
    "Sampler",
    "Sequences",
    "SharedStorage",
    "Storage",
    "Surprise",
    "Transitions",
    "Uniform",
    "pour",
]
