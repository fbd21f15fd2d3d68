"""Finds the brackets of a JSON text without parsing it.

One pass serves two ends that msgspec has no option for: the limit on nesting holds before any value
is built, and a long list can be cut into chunks that are decoded one at a time.
"""

from typing import NamedTuple

import numpy as np

from pet_loader._base import limits
from pet_loader._io.text import past_limit

_BLOCK_BYTES = 1 << 18
_KEPT_LEVELS = 3  # the file's object, its lists, and their records


class Outline(NamedTuple):
    """The brackets of a text's outer three levels, in order."""

    offsets: np.ndarray
    levels: np.ndarray  # 1 opens the outermost value, and -1 closes it


def outline_of(data: bytes) -> Outline:
    """Returns a text's outline, or refuses it for nesting too deeply."""
    offsets, levels = [np.zeros(0, np.int64)], [np.zeros(0, np.int8)]
    depth = quotes = stop = 0
    while stop < len(data):
        start, stop = stop, stop + _BLOCK_BYTES
        block = data[start:stop]
        if _may_escape_a_quote(block):
            block = block.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            if block.endswith(b"\\"):
                stop += 1  # skip the byte that it escapes
        codes = np.frombuffer(block, np.uint8)
        curly = codes | 0x20  # turns [ and ] into { and }
        brackets = np.flatnonzero((curly == ord("{")) | (curly == ord("}")))
        quotes_before = quotes + _counts_before(codes == ord('"'), np.append(brackets, len(codes)))
        quotes = int(quotes_before[-1])
        brackets = brackets[quotes_before[:-1] & 1 == 0]  # after an odd count, it is in a string
        if not len(brackets):
            continue
        steps = np.where(curly[brackets] == ord("{"), 1, -1)
        depths = depth + np.cumsum(steps)
        depth = int(depths[-1])
        if int(depths.max()) > limits.NESTING.value:
            raise past_limit("it", limits.NESTING)
        level = depths + (steps < 0)  # a closing bracket has the level of its opening one
        kept = np.flatnonzero((level > 0) & (level <= _KEPT_LEVELS))
        offsets.append(start + brackets[kept])
        levels.append((level[kept] * steps[kept]).astype(np.int8))
    return Outline(np.concatenate(offsets), np.concatenate(levels))


def _may_escape_a_quote(block: bytes) -> bool:
    """Tells whether a block's backslashes matter. RLEs are full of those that do not."""
    if b"\\" not in block:
        return False
    codes = np.frombuffer(block, np.uint8)
    before_a_quote = (codes[:-1] == ord("\\")) & (codes[1:] == ord('"'))
    return block.endswith(b"\\") or bool(before_a_quote.any())


def _counts_before(flags: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Returns how many flags are set before each offset. It counts 64 at a time."""
    packed = np.packbits(flags, bitorder="little").tobytes()
    words = np.frombuffer(packed + bytes(8 - len(packed) % 8), "<u8")
    totals = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    word, bit = offsets >> 6, (offsets & 63).astype(np.uint64)
    return totals[word] - np.bitwise_count(words[word] >> bit)
