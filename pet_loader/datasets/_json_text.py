"""Turns a JSON file into values, within the limits on its size and nesting."""

import codecs
import contextlib
import gc
import json
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from pet_loader import _limits
from pet_loader.datasets._text import as_text, past_limit, read_bytes
from pet_loader.errors import AnnotationError

# msgspec takes only standard JSON, whereas Python also writes NaN and lone surrogates.
NOT_STANDARD = (msgspec.MsgspecError, UnicodeError, RecursionError)

_BLOCK_BYTES = 1 << 20
_UNSTRUCTURAL = bytes(set(range(256)) - set(b'[]{}"'))
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int8)


def read_json_text(path: str) -> bytes:
    """Returns a file's UTF-8 bytes, without a byte order mark."""
    data = read_bytes(path)
    as_text(data[:4] if data.isascii() else data)
    _check_nesting(data)
    return data.removeprefix(codecs.BOM_UTF8)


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


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Stops the garbage collector: parsing makes millions of containers, and no cycles."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _check_nesting(data: bytes) -> None:
    """Follows the brackets outside strings, and builds no value."""
    depth = quotes = start = 0
    while start < len(data):
        block = data[start : start + _BLOCK_BYTES]
        start += _BLOCK_BYTES
        if b"\\" in block:
            block = block.replace(b"\\\\", b"").replace(b'\\"', b"")
            start += block.endswith(b"\\")  # it escapes the next block's first byte
        marks = np.frombuffer(block.translate(None, _UNSTRUCTURAL), np.uint8)
        if len(marks):
            counts = quotes + np.cumsum(marks == ord('"'), dtype=np.int32)
            depths = depth + np.cumsum(_STEPS[marks] * (counts & 1 == 0), dtype=np.int32)
            if int(depths.max()) > _limits.NESTING.value:
                raise past_limit("it", _limits.NESTING)
            depth, quotes = int(depths[-1]), int(counts[-1]) & 1
