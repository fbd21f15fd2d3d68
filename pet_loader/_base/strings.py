"""Many byte strings in two flat arrays, so that a long one does not widen all the others."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from pet_loader._base import ragged

_BLOCK = 4096  # strings that `take` gathers at once, since it needs an int64 for each byte


@dataclass(frozen=True, eq=False)
class Strings:
    """A sequence of byte strings, such as file names."""

    data: np.ndarray  # uint8: each string, and a NUL after it
    starts: np.ndarray  # (strings + 1,)

    @classmethod
    def of(cls, strings: Iterable[bytes]) -> Self:
        """Packs the strings."""
        strings = list(strings)
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        data = np.frombuffer(b"\0".join([*strings, b""]), np.uint8)
        return cls(data, ragged.starts_of(lengths + 1))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], name: str) -> Self:
        """Returns the strings that `to_arrays` has put into a cache entry."""
        return cls(arrays[f"{name}.data"], arrays[f"{name}.starts"])

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        """Returns the arrays for a cache entry."""
        return {f"{name}.data": self.data, f"{name}.starts": self.starts}

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, position: int) -> bytes:
        if position < 0:
            position = range(len(self))[position]
        return self.data[self.starts.item(position) : self.starts.item(position + 1) - 1].tobytes()

    def tolist(self) -> list[bytes]:
        """Returns all strings."""
        data = self.data.tobytes()
        return [data[start : end - 1] for start, end in pairwise(self.starts.tolist())]

    def take(self, positions: np.ndarray) -> Self:
        """Returns the strings at these positions."""
        positions = np.arange(len(self))[positions]
        blocks = np.array_split(positions, len(positions) // _BLOCK + 1)
        data = [self.data[ragged.select(self.starts, block)[1]] for block in blocks]
        return type(self)(np.concatenate(data), ragged.starts_of(np.diff(self.starts)[positions]))

    def without_folders(self) -> Self:
        """Returns what follows each string's last slash or backslash."""
        data = self.data.tobytes()
        if b"/" not in data and b"\\" not in data:
            return self
        return self.of(name.replace(b"\\", b"/").rpartition(b"/")[2] for name in self.tolist())

    def at(self, positions: np.ndarray) -> list[bytes]:
        """Returns the strings at these positions, as a list."""
        starts, ends = self.starts[:-1][positions], self.starts[1:][positions] - 1
        data, spans = self.data.data, zip(starts.tolist(), ends.tolist(), strict=True)
        return [data[start:end].tobytes() for start, end in spans]

    def joined(self) -> np.ndarray:
        """Returns all strings as one, for `digest`, which hashes it as it would their array."""
        return np.array([self.data[:-1].tobytes()], bytes)
