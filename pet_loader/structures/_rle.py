"""COCO's run-length masks. pycocotools is imported on first use, as only masks need it.

In a compressed RLE a number is written five bits to a character, lowest first, and a sixth bit
says that more follow. From the fourth on, a number is the difference from the run two before it.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from pet_loader._base import ragged

Rle = dict[str, Any]  # "size" is [height, width]; "counts" is a list, or compressed text

ZERO = ord("0")
MORE, BITS, _SIGN = 32, 31, 16
LONGEST_CODE = 7  # characters of a number; pycocotools counts in 32 bits


def mask_api() -> Any:
    """Returns `pycocotools.mask`."""
    from pycocotools import mask

    return mask


def decode_rle(rle: Rle) -> np.ndarray:
    """Returns the (H, W) uint8 mask of an RLE, compressed or not."""
    if isinstance(rle["counts"], list):
        rle = mask_api().frPyObjects(rle, *rle["size"])
    return cv2.transpose(mask_api().decode(rle).T)  # far faster than NumPy's change of order


def paint_rles(rles: Mapping[int, Rle], side: int) -> np.ndarray:
    """Returns the square uint8 map of the highest label, from 1 to 52, whose RLE has each pixel.

    It works on the runs. Decoding each mask is slower, and holds the GIL throughout.
    """
    if not rles:
        return np.zeros((side, side), np.uint8)
    counts, lengths = _counts([_text(rle) for rle in rles.values()])
    edges, area = counts.cumsum(axis=1), side * side
    have_the_size = all(list(rle["size"]) == [side, side] for rle in rles.values())
    totals = edges[np.arange(len(edges)), lengths - 1]
    if not have_the_size or counts.min() < 0 or (totals != area).any():
        raise ValueError(f"A part's RLE is not one of {side} x {side} pixels.")
    # Each label is a bit, which is set at the start of its runs and cleared at their ends.
    # The running sum's highest bit, which `frexp` finds, is then the highest label.
    signs = 1 - 2 * (np.arange(counts.shape[1]) & 1)
    changes = (2.0 ** (np.array(list(rles)) - 1)[:, None] * signs).ravel()
    order = edges.argsort(axis=None, kind="stable")
    labels = np.append(0, np.frexp(changes[order].cumsum())[1]).astype(np.uint8)
    runs = np.diff(np.minimum(edges.ravel()[order], area), prepend=0, append=area)
    return cv2.transpose(labels.repeat(runs).reshape(side, side))


def spans_of_ones(rles: Sequence[Rle]) -> tuple[np.ndarray, np.ndarray]:
    """Returns where all runs of ones start and end, as (runs, 2), and the RLE that each is of.

    Pixels are counted column by column. A run may be empty.
    """
    values, firsts, _ = numbers_of([_text(rle) for rle in rles])
    pair_counts = np.diff(firsts, append=len(values)) // 2  # the last zeros are left
    pairs = values[ragged.spans(firsts, 2 * pair_counts)[1]].reshape(-1, 2)  # zeros, then ones
    starts = ragged.starts_of(pair_counts)
    owners = ragged.owners(starts)

    def running_sums(column: np.ndarray) -> np.ndarray:
        sums = ragged.starts_of(column)
        return sums[1:] - sums[starts][owners]

    # From the fourth on, a value is relative to that two before it. So the first stands apart.
    pairs[starts[:-1][pair_counts > 0], 0] = 0
    zeros, ones = running_sums(pairs[:, 0]), running_sums(pairs[:, 1])
    ends = running_sums(zeros + ones) + values[firsts][owners]
    return np.column_stack([ends - ones, ends]), owners


def _text(rle: Rle) -> bytes:
    counts = rle["counts"]
    if isinstance(counts, list):
        counts = mask_api().frPyObjects(rle, *rle["size"])["counts"]
    return (counts.encode() if isinstance(counts, str) else counts) or b"0"


def _counts(texts: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
    """Returns a zero-padded row of run lengths for each compressed RLE, and its number of runs."""
    values, firsts, _ = numbers_of(texts)
    lengths = np.diff(firsts, append=len(values))
    counts = np.zeros((len(texts), lengths.max()), np.int64)
    counts[np.arange(lengths.max()) < lengths[:, None]] = values
    for first in 1, 2:  # from the fourth on, a value is relative to that two before it
        counts[:, first::2] = counts[:, first::2].cumsum(axis=1)
    return counts, lengths


def numbers_of(texts: list[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns all texts' numbers, where each text's begin, and which texts are malformed."""
    codes = np.frombuffer(b"".join(texts), np.uint8) - np.uint8(ZERO)
    starts = ragged.starts_of(np.fromiter(map(len, texts), np.int64, len(texts)))
    firsts, lasts = starts[:-1], starts[1:] - 1
    malformed = (np.maximum.reduceat(codes, firsts) >= 2 * MORE) | (codes[lasts] >= MORE)
    codes[lasts] &= BITS
    continued = codes >= MORE
    numbers = ((codes[~continued] ^ _SIGN).view(np.int8) - _SIGN).astype(np.int64)
    inner = np.flatnonzero(continued)
    # Most numbers are one character. The others gain their lower digits, last to first.
    highest = np.flatnonzero(~continued[inner + 1])
    offsets = inner[highest]
    owners = offsets - highest
    for _ in range(LONGEST_CODE - 1):
        numbers[owners] = (numbers[owners] << 5) + (codes[offsets] & BITS)
        longer = np.flatnonzero(continued[offsets - 1])
        offsets, owners = offsets[longer] - 1, owners[longer]
    malformed[np.searchsorted(lasts, offsets)] = True
    return numbers, firsts - np.searchsorted(inner, firsts), malformed
