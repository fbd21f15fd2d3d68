"""Turns a JSON file into values, within the limits on its size and nesting."""

import codecs
import contextlib
import json
from typing import Any, NamedTuple

import msgspec
import numpy as np

from pet_loader._base import limits
from pet_loader._io.text import as_text, past_limit, read_bytes
from pet_loader.errors import AnnotationError

# msgspec takes only standard JSON, whereas Python also writes NaN and lone surrogates.
NOT_STANDARD = (msgspec.MsgspecError, UnicodeError, RecursionError)

_BLOCK_BYTES = 1 << 18
_OUTLINE_DEPTH = 3


class Outline(NamedTuple):
    """The brackets of a text's outer three levels."""

    places: np.ndarray
    levels: np.ndarray  # 1 opens the outermost value, and -1 closes it


def read_json_text(path: str) -> tuple[bytes, Outline]:
    """Returns a file's UTF-8 bytes, without a byte order mark, and their outline."""
    data = read_bytes(path)
    as_text(data[:4] if data.isascii() else data)
    data = data.removeprefix(codecs.BOM_UTF8)
    return data, outline_of(data)


def decode(data: bytes) -> Any:
    """Returns what Python's `json` would make of a text, or says what is wrong with it."""
    with contextlib.suppress(*NOT_STANDARD):
        return msgspec.json.decode(data)
    text = as_text(data)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise AnnotationError("it is empty") from None
        began = text.lstrip()[0] in "{["
        cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
        found = "cut off" if began and cut else "not valid JSON"
        start = "" if began else f"; it starts with {text[:40]!r}"
        raise AnnotationError(f"it is {found} ({error}){start}") from None
    except (RecursionError, ValueError) as error:
        raise AnnotationError(f"it is not usable JSON ({error})") from None


def outline_of(data: bytes) -> Outline:
    """Follows the brackets outside strings, and refuses deep nesting before any value is built."""
    places, levels = [np.zeros(0, np.int64)], [np.zeros(0, np.int8)]
    depth = quotes = stop = 0
    while (start := stop) < len(data):
        block = data[start : (stop := start + _BLOCK_BYTES)]
        if _may_escape_a_quote(block):
            block = block.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            stop += block.endswith(b"\\")  # it escapes the next block's first byte
        codes = np.frombuffer(block, np.uint8)
        folded = codes | 0x20  # makes square brackets curly
        brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
        before = quotes + _counts_before(codes == ord('"'), np.append(brackets, len(codes)))
        quotes = int(before[-1])
        if len(outside := brackets[before[:-1] & 1 == 0]):
            steps = ord("|") - folded[outside].astype(np.int64)  # it lies between { and }
            depths = depth + np.cumsum(steps)
            if int(depths.max()) > limits.NESTING.value:
                raise past_limit("it", limits.NESTING)
            depth, own = int(depths[-1]), depths + (steps < 0)
            outer = np.flatnonzero((own > 0) & (own <= _OUTLINE_DEPTH))
            places.append(start + outside[outer])
            levels.append((own[outer] * steps[outer]).astype(np.int8))
    return Outline(np.concatenate(places), np.concatenate(levels))


def _may_escape_a_quote(block: bytes) -> bool:
    """Tells whether a block's backslashes matter. RLEs are full of those that do not."""
    if b"\\" not in block:
        return False
    codes = np.frombuffer(block, np.uint8)
    before_a_quote = (codes[:-1] == ord("\\")) & (codes[1:] == ord('"'))
    return block.endswith(b"\\") or bool(before_a_quote.any())


def _counts_before(flags: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Returns how many flags are set before each place. It counts 64 at a time."""
    packed = np.packbits(flags, bitorder="little").tobytes()
    words = np.frombuffer(packed + bytes(8 - len(packed) % 8), "<u8")
    totals = np.cumsum(np.bitwise_count(words), dtype=np.int64)
    word, bit = places >> 6, (places & 63).astype(np.uint64)
    return totals[word] - np.bitwise_count(words[word] >> bit)
