"""Experience replay from three interchangeable parts: storage, sampler and retention."""

from ..common.errors import DamagedError, RefusedError
from .bank import MemoryBank
from .batch import Batch, Transitions
from .hindsight.hindsight import Hindsight
from .memory import Memory
from .parts import Retention, Sampler
from .retention.fifo import Fifo
from .retention.reservoir import Reservoir
from .retention.reward import RewardRetention
from .retention.surprise import Surprise
from .samplers.lap import LAP
from .samplers.proportional import Proportional
from .samplers.rank import Rank
from .samplers.uniform import Uniform
from .saving.pour import pour
from .storage.base import Storage
from .storage.compressed import CompressedStorage
from .storage.full import FullStorage
from .storage.shared import SharedStorage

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
    "SharedStorage",
    "Storage",
    "Surprise",
    "Transitions",
    "Uniform",
    "pour",
]
