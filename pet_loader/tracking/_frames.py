"""Finds the frames of a sequence in its folder, and puts them in order."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from pet_loader._base.monitor import waiting_for
from pet_loader._io import storage
from pet_loader._io.image_names import (
    IMAGE_EXTENSIONS,
    extension_of,
    is_hidden,
    natural_key,
)

_JPEG = ".jpeg"


def list_frames(folder: str, boxes: int) -> tuple[list[str], int]:
    """Returns the names of the frames, unsorted, and the number of other images in the folder.

    Frames may lie beside masks or previews. They are the images of the format that has one for each
    of the `boxes`, or else all images.
    """
    with waiting_for(folder):
        names = [name for name in storage.listdir(folder) if not is_hidden(name)]
    by_format: dict[str, list[str]] = {_JPEG: []}
    for name in names:
        if extension_of(name) in IMAGE_EXTENSIONS:
            by_format.setdefault(_format_of(name), []).append(name)
    images = [name for group in by_format.values() for name in group]
    choices = [by_format[_JPEG], images, *(by_format[key] for key in sorted(by_format))]
    if boxes == 1:  # a test sequence, whose count says nothing
        frames = by_format[_JPEG] or images
    else:
        frames = next((choice for choice in choices if len(choice) == boxes), images)
    return frames, len(images) - len(frames)


def by_number(names: Sequence[str]) -> list[str]:
    """Sorts frames by the numbers in their names, so that frame2 comes before frame10."""
    if all(re.fullmatch(r"\d+\.\d+", _stem(name)) for name in names):  # times in seconds
        return sorted(names, key=lambda name: (float(_stem(name)), name))
    return sorted(names, key=lambda name: (natural_key(_stem(name)), name))


def by_name(names: Sequence[str]) -> list[str]:
    """Sorts frames as text, unless their names are nothing but numbers."""
    return by_number(names) if all(_stem(name).isdecimal() for name in names) else sorted(names)


def counted(names: Sequence[str]) -> str:
    """Returns words such as "5 JPEG and 5 PNG frames"."""
    formats = Counter(_format_of(name)[1:].upper() for name in names)
    return f"{' and '.join(f'{count} {name}' for name, count in formats.items()) or 0} frames"


def first_gap(names: Sequence[str]) -> str:
    """Returns a sentence on the first number that sorted frames skip, or ""."""
    digit_runs = (re.findall(r"\d+", _stem(name)) for name in names)
    numbers = [int(runs[-1]) for runs in digit_runs if runs]
    gaps = (a + 1 for a, b in pairwise(numbers) if b > a + 1)
    return next((f" Frame {gap} is missing." for gap in gaps), "")


def _format_of(name: str) -> str:
    return _JPEG if extension_of(name) == ".jpg" else extension_of(name)


def _stem(name: str) -> str:
    return name.rpartition(".")[0]
