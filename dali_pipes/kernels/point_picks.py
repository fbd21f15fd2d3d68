"""Random choices of rows that a kernel and NumPy compute alike, each row by itself.

Without replacement, a keyed Feistel network permutes a grid just larger than the cloud, and the
few results beyond the cloud go through it again. No shuffle is run, and no index is uploaded.
"""

from dataclasses import dataclass, field

import numpy as np

# Four rounds mix a large grid. A small one has too few distinct rounds, and needs more.
_SMALL_COUNT, _SMALL_PAIRS, _PAIRS = 4096, 12, 2
_STRIDE = 0x9E3779B9


@dataclass(eq=False, kw_only=True)
class Pick:
    """`count` rows out of `total`, in random order."""

    total: int
    count: int
    key: int  # 32 bits
    replace: bool = False
    _rows: np.ndarray | None = field(default=None, repr=False)

    def record(self) -> list[int]:
        """Returns the kernel's `Pick`: total, key, pairs of rounds (0 to replace), column bits."""
        pairs = 0 if self.replace else _SMALL_PAIRS if self.total < _SMALL_COUNT else _PAIRS
        return [self.total, self.key, pairs, max((self.total - 1).bit_length() // 2, 1)]

    def rows(self) -> np.ndarray:
        """Returns the input row of each output row."""
        if self._rows is None:
            self._rows = self._choose().astype(np.intp)
        return self._rows

    def _choose(self) -> np.ndarray:
        total, key, pairs, bits = self.record()
        positions = np.arange(self.count, dtype=np.uint32)
        if self.replace or not self.count:
            return _below(_hashed(_hashed(positions) ^ np.uint32(key)), total)
        width, height = 1 << bits, -(-total >> bits)
        keys = _hashed(np.arange(2 * pairs, dtype=np.uint32) * np.uint32(_STRIDE) + np.uint32(key))
        noise = _hashed(keys[:, None] + np.arange(max(width, height), dtype=np.uint32))
        # Each round is a table here, as it depends only on the column, or only on the line.
        rounds = list(
            zip(_below(noise[::2], height) << bits, noise[1::2] >> (32 - bits), strict=True)
        )

        def permuted(cells: np.ndarray) -> np.ndarray:
            for down, across in rounds:
                cells += down.take(cells & (width - 1), mode="wrap")
                np.minimum(cells, cells - (height << bits), out=cells)  # unsigned, so a modulo
                cells ^= across.take(cells >> bits, mode="wrap")
            return cells

        beyond = np.flatnonzero(permuted(positions) >= total)
        while len(beyond):
            positions[beyond] = permuted(positions[beyond])
            beyond = beyond[positions[beyond] >= total]
        return positions


def _hashed(z: np.ndarray) -> np.ndarray:
    z = (z ^ (z >> 16)) * np.uint32(0x7FEB352D)
    z = (z ^ (z >> 15)) * np.uint32(0x846CA68B)
    return z ^ (z >> 16)


def _below(bits: np.ndarray, limit: int) -> np.ndarray:
    return (bits.astype(np.uint64) * np.uint64(limit) >> 32).astype(np.uint32)
