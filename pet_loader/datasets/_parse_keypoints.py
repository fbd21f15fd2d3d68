"""The `keypoints` of COCO annotations."""

from collections import Counter
from typing import Any

import numpy as np

from pet_loader._base import faults, ragged
from pet_loader._io.findings import Note, Refusals
from pet_loader._io.records import finite, is_blank, numbers
from pet_loader.datasets._objects import Annotation, Arrays, Objects
from pet_loader.datasets._sides import pair_names
from pet_loader.errors import AnnotationError
from pet_loader.structures._keypoints import PERSON_PARTNERS


def parse_keypoints(objects: Objects) -> Arrays:
    """Returns the keypoints' numbers of some objects, with how many each has."""
    lists = [record.keypoints or [] for record in objects.records]
    if (flat := finite(lists)) is not None:
        return {"numbers": flat, "lengths": np.fromiter(map(len, lists), np.int64, len(lists))}
    refuse = objects.refuser("keypoints", "the keypoints of")
    flat, lengths = numbers([_tidied(values) for values in lists], refuse)
    return {"numbers": flat, "lengths": lengths}


def has_keypoints(record: Annotation) -> bool:
    """Tells whether an annotation has a labelled keypoint."""
    values = finite([_tidied(record.keypoints)])
    return values is not None and bool((values[2::3] > 0).any())


def finish_keypoints(
    parsed: Arrays,
    positions: np.ndarray,
    categories: list[dict[str, Any]],
    refusals: Refusals,
    facts: dict[str, Any],
) -> Arrays:
    """Returns (rows, K, 3) keypoints and each object's row. Objects without any share row 0.

    It sets the facts "partners" (None if they are unknown), "names" and "unpaired".
    """
    declared = [category.get("keypoints") for category in categories]
    skeletons = [tuple(map(str, names)) for names in declared if names and isinstance(names, list)]
    lengths, flat = parsed["lengths"], parsed["numbers"]
    if len(lengths) and not lengths.any():
        message = "keypoints are wanted, but no annotation has any"
        faults.report(AnnotationError(message, kind="keypoints"))
    count = _keypoint_count(skeletons, lengths)
    having = lengths == 3 * count
    for bad in np.flatnonzero(~having & (lengths > 0)).tolist():
        problem = f"should hold {3 * count} numbers (x, y and visibility), got {lengths[bad]}"
        refusals.add(int(positions[bad]), "keypoints", "the keypoints of", problem)
    if len(flat) != 3 * count * having.sum():
        flat = flat[np.repeat(having, lengths)]
    points = np.concatenate([np.zeros(3 * count, np.float32), flat]).reshape(-1, count, 3)
    np.maximum(points[..., 2], 0, out=points[..., 2])  # some write -1 for "not labelled"

    facts["notes"] += _odd_keypoint_notes(points[1:], positions[having], refusals)
    facts |= _pairs(list(dict.fromkeys(skeletons)), count)
    return {
        "keypoints": points,
        "keypoints_labelled": np.count_nonzero(points[..., 2], axis=1).astype(np.int32),
        "keypoint_rows": ragged.starts_of(having)[1:] * having,
    }


def _tidied(values: Any) -> Any:
    """Returns keypoints as one flat list, with zeros for each that has no coordinates."""
    if type(values) is not list:
        return values
    if all(type(point) is list and len(point) == 3 for point in values):
        values = [value for point in values for value in point]
    tidied = list(values)
    for first in range(0, len(values) - 2, 3):
        x, y, visibility = values[first : first + 3]
        if (is_blank(x) and is_blank(y)) or (visibility == 0 and finite([[x, y]]) is None):
            tidied[first : first + 3] = 0, 0, 0
    return tidied


def _keypoint_count(skeletons: list[tuple[str, ...]], lengths: np.ndarray) -> int:
    """Returns the count that the categories state, or else the one that most annotations have."""
    if len(counts := sorted({len(names) for names in skeletons})) > 1:
        message = f"its categories have different numbers of keypoints: {counts}"
        raise AnnotationError(message, kind="keypoints")
    if counts:
        return counts[0]
    usual = Counter((lengths[lengths >= 3] // 3).tolist()).most_common(1)
    return usual[0][0] if usual else len(PERSON_PARTNERS)


def _pairs(skeletons: list[tuple[str, ...]], count: int) -> dict[str, Any]:
    if not skeletons:
        is_person = count == len(PERSON_PARTNERS)
        return {"partners": list(PERSON_PARTNERS) if is_person else None}
    first, *others = pairings = [pair_names(names) for names in skeletons]
    agreed = all(other.partners == first.partners for other in others)
    unpaired = [name for pairing in pairings for name in pairing.unpaired]
    return {
        "partners": first.partners if agreed else None,
        "names": skeletons[0],
        "unpaired": list(dict.fromkeys(unpaired)),
    }


def _odd_keypoint_notes(
    points: np.ndarray, positions: np.ndarray, refusals: Refusals
) -> list[Note]:
    x, y, visibility = np.moveaxis(points, 2, 0)
    labelled, notes = visibility > 0, []
    at_origin = labelled & (x == y) & ((x == 0) | (x == -1))
    # One keypoint may well lie in the corner.
    suspect = (at_origin.sum(axis=1) > 1) | (at_origin & (visibility > 2)).any(axis=1)
    if suspect.any():
        problem = "keypoints at (0, 0) or (-1, -1) count as labelled, as their visibility is not 0"
        examples = positions[suspect].tolist()
        notes.append(Note.about("keypoints-at-origin", problem, examples, refusals.name))
    placed = labelled & ~at_origin
    in_unit = placed & (x >= 0) & (x <= 1) & (y >= 0) & (y <= 1)
    if 2 * in_unit.sum() > placed.sum():
        examples = positions[in_unit.any(axis=1)].tolist()
        problem = "keypoints lie in 0..1, but must be in pixels"
        notes.append(Note.about("not-pixels", problem, examples, refusals.name))
    return notes
