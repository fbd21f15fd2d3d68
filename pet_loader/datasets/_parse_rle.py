"""Checks and compresses many of COCO's run-length masks at once."""

from itertools import pairwise
from typing import Any

import numpy as np

from pet_loader._base import ragged
from pet_loader._io.records import Refuse
from pet_loader.structures._rle import BITS, LONGEST_CODE, MORE, ZERO, numbers_of

_UNUSABLE = b"0"  # covers no picture
_BLOCK_BYTES = 1 << 18  # what the CPU's cache holds, with the temporary arrays


def checked_rles(rles: list[dict[str, Any]], sizes_wh: np.ndarray, refuse: Refuse) -> list[bytes]:
    """Returns the compressed counts of RLEs, and refuses any that does not cover its picture.

    pycocotools leaves pixels uninitialised when the runs fall short.
    """
    written, sizes_hw = [rle.get("size") for rle in rles], sizes_wh[:, ::-1].tolist()
    for i, (size, size_hw) in enumerate(zip(written, sizes_hw, strict=True)):
        if size != size_hw and size != list(map(str, size_hw)):
            refuse(i, f"has size {size!r:.40}, but its image's [height, width] is {size_hw}")
    counts: list[Any] = [rle.get("counts") for rle in rles]
    texts = [
        value.encode("ascii", "xmlcharrefreplace") if type(value) is str else b""
        for value in counts
    ]
    listed = [i for i, value in enumerate(counts) if type(value) is list]
    for i, text in zip(listed, compressed([_as_runs(counts[i]) for i in listed]), strict=True):
        texts[i] = text
    for i in np.flatnonzero(pixel_counts(texts) != sizes_wh.prod(axis=1, dtype=np.int64)).tolist():
        height, width = sizes_hw[i]
        shown = f"{counts[i]!r:.60}"
        refuse(i, f"has counts that do not cover its {width} x {height} image: {shown}")
    return texts


def pixel_counts(texts: list[bytes]) -> np.ndarray:
    """Returns the sum of each compressed RLE's runs, or -1 if it is malformed."""
    texts = [text or _UNUSABLE for text in texts]
    blocks = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts))) // _BLOCK_BYTES
    cuts = [0, *(np.flatnonzero(np.diff(blocks)) + 1).tolist(), len(texts)]
    return np.concatenate([_pixel_counts(texts[start:stop]) for start, stop in pairwise(cuts)])


def compressed(runs: list[np.ndarray]) -> list[bytes]:
    """Returns what pycocotools writes for each array of run lengths."""
    if not runs:
        return []
    flat, starts = np.concatenate(runs), ragged.starts_of(list(map(len, runs)))
    values = flat.copy()
    values[2:] -= flat[:-2]
    for offset in range(3):  # the first three numbers are no differences
        plain = (starts[:-1] + offset)[np.diff(starts) > offset]
        values[plain] = flat[plain]
    widths, magnitudes = np.ones(len(values), np.int64), np.maximum(values, ~values)
    for width in range(1, LONGEST_CODE):  # five bits to a character, and one bit is the sign
        widths += magnitudes >= 1 << (5 * width - 1)
    ends = ragged.starts_of(widths)
    codes, offsets = np.empty(ends[-1], np.uint8), ends[:-1]
    while len(values):  # each round writes one character of every number that has one left
        more = widths > 1
        codes[offsets] = (values & BITS) + more * MORE + ZERO
        values, offsets, widths = values[more] >> 5, offsets[more] + 1, widths[more] - 1
    text = codes.tobytes()
    return [text[start:stop] for start, stop in pairwise(ends[starts].tolist())]


def _as_runs(counts: list[Any]) -> np.ndarray:
    try:
        runs = np.array(counts, np.int32)
    except (TypeError, ValueError, OverflowError):
        return np.array([-1])
    return runs.astype(np.int64) if runs.ndim == 1 else np.array([-1])


def _pixel_counts(texts: list[bytes]) -> np.ndarray:
    # The last text only gives every real one a successor, for `reduceat`.
    numbers, starts, malformed = numbers_of([*texts, b"00"])
    totals = numbers[starts]
    malformed |= totals < 0
    numbers[starts] = 0
    # The other runs of a text are the running sums of its numbers at even and odd positions.
    for parity in 0, 1:
        sums = np.concatenate([[0], numbers[parity::2]])
        np.cumsum(sums, out=sums)
        firsts = (starts + 1 - parity) // 2
        before, counts = sums[firsts], np.diff(firsts, append=len(sums) - 1)
        totals += (np.add.reduceat(sums[1:], firsts) - before * counts) * (counts > 0)
        malformed |= (np.minimum.reduceat(sums[1:], firsts) < before) & (counts > 0)
    return np.where(malformed, -1, totals)[:-1]
