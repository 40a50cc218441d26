"""Each frame held once, and compressed without loss by Zstandard."""

import numpy as np

from ...common.checks import check_fits
from .compressed_pool import CompressedPool
from .pool import PlainPool, Pool
from .shared import SharedStorage

_SMALLEST, _LARGEST = 128, 2**26
"""Bytes in a frame. A smaller one would not repay its bookkeeping, and a larger overflow it."""


class CompressedStorage(SharedStorage):
    """`SharedStorage` for images. A frame that does not get smaller is held as it is.

    How well frames compress shows only as they come. So the RAM that the full memory will need is
    estimated as it fills, and it refuses further steps once that is more than the machine has.
    """

    def pool_type(self, frame_bytes: int) -> type[Pool]:
        return CompressedPool if _SMALLEST <= frame_bytes <= _LARGEST else PlainPool

    @property
    def compresses(self) -> bool:
        """False if all frames are too small, and are held as in `SharedStorage`."""
        return any(isinstance(pool, CompressedPool) for _, pool in self.pools)

    def _check_fits(self) -> None:
        held = sum(pool.held for _, pool in self.pools if isinstance(pool, CompressedPool))
        check_fits(
            f"at {held / self.size:,.0f} bytes of compressed frames a step, "
            f"a capacity of {self._capacity:,}",
            self._table_bytes + self.nbytes - held + held * self._capacity // self.size,
        )

    def decode_both(self, obs: np.ndarray, next_obs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        both = self.decode(np.concatenate([obs, next_obs]))
        return both[: len(obs)], both[len(obs) :]
