"""The `keypoints` of COCO annotations, and which of them a mirror exchanges."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pet_loader.datasets._json import rows_of
from pet_loader.errors import AnnotationError
from pet_loader.structures._keypoints import PERSON_PARTNERS

_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


def parse_keypoints(
    values: list[Any], categories: Sequence[dict[str, Any]], name: Callable[[int], str]
) -> tuple[np.ndarray, list[int] | None]:
    """Returns (objects, K, 3) keypoints, and each one's partner, or None if those are unknown."""
    declared = [c["keypoints"] for c in categories if isinstance(c.get("keypoints"), list)]
    skeletons = {tuple(map(str, names)) for names in declared if names}
    if len({len(names) for names in skeletons}) > 1:
        counts = sorted({len(names) for names in skeletons})
        raise AnnotationError(f"its categories have different numbers of keypoints: {counts}")
    first = next((value for value in values if value and isinstance(value, list)), None)
    if values and not any(values):
        raise AnnotationError("keypoints are wanted, but no annotation has any")
    count = len(min(skeletons)) if skeletons else len(first) // 3 if first else len(PERSON_PARTNERS)
    absent = [0] * (3 * count)
    points = rows_of(
        [v or absent for v in values], 3 * count, lambda i: f"the keypoints of {name(i)}"
    )

    options = [_partners(names) for names in skeletons]
    if not options and count == len(PERSON_PARTNERS):
        options = [list(PERSON_PARTNERS)]
    agreed = options and all(option == options[0] for option in options)
    return points.reshape(len(values), count, 3), options[0] if agreed else None


def _partners(names: Sequence[str]) -> list[int] | None:
    """Pairs names that differ in a word for the side: left_eye, L_Eye, eyeLeft, LEye."""
    words = [
        tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name))
        for name in names
    ]
    mirrored = [tuple(_SIDES.get(word, word) for word in name) for name in words]
    if mirrored == words or len(set(words)) < len(words) or set(mirrored) != set(words):
        return None
    return [words.index(name) for name in mirrored]
