"""The `keypoints` of COCO annotations, and which of them a mirror exchanges."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from pet_loader.datasets._json import numbers
from pet_loader.datasets._objects import Arrays, Name, Objects
from pet_loader.errors import AnnotationError
from pet_loader.structures._keypoints import PERSON_PARTNERS

_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


def parse_keypoints(objects: Objects) -> Arrays:
    """Returns the keypoints' numbers of some objects, with how many each has."""
    having = [i for i, record in enumerate(objects.records) if record.keypoints]
    lists = [objects.records[i].keypoints for i in having]
    lengths = np.zeros(len(objects.records), np.int64)
    flat = numbers(lists, lambda i: f"the keypoints of {objects.name(having[i])}")
    lengths[having] = list(map(len, lists))
    return {"numbers": flat, "lengths": lengths}


def finish_keypoints(
    parsed: Arrays, categories: dict[Any, Any], name: Name, facts: dict[str, Any]
) -> Arrays:
    """Returns (objects, K, 3) keypoints. Sets the fact "partners", to None if they are unknown."""
    declared = [category.get("keypoints") for category in categories.values()]
    skeletons = {tuple(map(str, names)) for names in declared if names and isinstance(names, list)}
    if len(counts := sorted({len(names) for names in skeletons})) > 1:
        raise AnnotationError(f"its categories have different numbers of keypoints: {counts}")
    lengths = parsed["lengths"]
    having = np.flatnonzero(lengths)
    if len(lengths) and not len(having):
        raise AnnotationError("keypoints are wanted, but no annotation has any")
    count = [*counts, *(lengths[having[:1]] // 3).tolist(), len(PERSON_PARTNERS)][0]
    for bad in having[lengths[having] != 3 * count]:
        raise AnnotationError(
            f"the keypoints of {name(bad)} should hold {3 * count} numbers, got {lengths[bad]}"
        )
    points = np.zeros((len(lengths), count, 3), np.float32)
    points[having] = parsed["numbers"].reshape(len(having), count, 3)

    options = [_partners(names) for names in skeletons]
    if not options and count == len(PERSON_PARTNERS):
        options = [list(PERSON_PARTNERS)]
    agreed = options and all(option == options[0] for option in options)
    facts["partners"] = options[0] if agreed else None
    return {"keypoints": points}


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
