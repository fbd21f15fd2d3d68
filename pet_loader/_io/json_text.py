"""Turns JSON into values, within the limits on a file's size and nesting.

msgspec is the reader. Python's `json` gets only what msgspec refuses: it accepts NaN and lone
surrogates, which Python also writes, and it gives a syntax error's line and column. simdjson reads
only polygons, which it turns into an array without making a Python float of each number.
"""

import codecs
import contextlib
import json
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np
import simdjson

from pet_loader._base.process import collector_paused
from pet_loader._io.json_outline import Outline, outline_of
from pet_loader._io.text import as_text, read_bytes
from pet_loader.errors import AnnotationError

MSGSPEC_ERRORS = (msgspec.MsgspecError, UnicodeError, RecursionError)


class NumberLists(NamedTuple):
    """Groups of lists of numbers, such as each object's polygons, as flat arrays."""

    group_sizes: np.ndarray  # how many lists each group has
    lengths: np.ndarray  # how many numbers each list has
    values: np.ndarray  # float32


def read_json(path: str) -> Any:
    """Returns a UTF-8 file's value. A byte order mark is allowed."""
    data, _ = read_json_text(path)
    with collector_paused():
        return decode(data)


def read_json_text(path: str) -> tuple[bytes, Outline]:
    """Returns a file's UTF-8 bytes, without a byte order mark, and their outline."""
    data = read_bytes(path)
    as_text(data[:4] if data.isascii() else data)  # refuses other encodings; UTF-16 may be "ASCII"
    data = data.removeprefix(codecs.BOM_UTF8)
    return data, outline_of(data)


def decode(data: bytes) -> Any:
    """Returns what Python's `json` would make of a text, or says what is wrong with it."""
    with contextlib.suppress(*MSGSPEC_ERRORS):
        return msgspec.json.decode(data)
    text = as_text(data)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise AnnotationError(_syntax_problem(text, error)) from None
    except (RecursionError, ValueError) as error:
        raise AnnotationError(f"it is not usable JSON ({error})") from None


def decode_number_lists(data: bytes) -> NumberLists | None:
    """Reads a list of groups of lists of finite numbers. Any other text gives None."""
    try:
        document: Any = simdjson.Parser().parse(data)
        groups = list(document)
        group_sizes = np.fromiter(map(len, groups), np.int64)
        lengths = np.fromiter(map(len, chain.from_iterable(groups)), np.int64)
        doubles = np.frombuffer(document.as_buffer(of_type="d"))
    except (ValueError, TypeError, RuntimeError):
        return None
    with np.errstate(over="ignore"):
        values = doubles.astype(np.float32)
    # `as_buffer` flattens any depth, so count the brackets to rule out deeper lists.
    brackets = np.count_nonzero(np.frombuffer(data, np.uint8) == ord("["))
    has_three_levels = brackets == 1 + len(groups) + len(lengths) and len(values) == lengths.sum()
    if has_three_levels and np.isfinite(values).all():
        return NumberLists(group_sizes, lengths, values)
    return None


def _syntax_problem(text: str, error: json.JSONDecodeError) -> str:
    if not text.strip():
        return "it is empty"
    if text.lstrip()[0] not in "{[":
        return f"it is not valid JSON ({error}); it starts with {text[:40]!r}"
    is_cut_off = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
    return f"it is {'cut off' if is_cut_off else 'not valid JSON'} ({error})"
