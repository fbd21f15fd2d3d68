"""Numbers the labels of records, which are names or numbers."""

import os
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pet_loader._io.records import Refuse
from pet_loader.datasets._class_map import MOST_CLASSES, in_natural_order
from pet_loader.datasets._classified import factorize
from pet_loader.errors import ConfigError, DataWarning

_WHOLE = re.compile(r"(-?[0-9]{1,18})(\.0*)?")
_ID = re.compile(r"(0|[1-9][0-9]{0,17})(\.0*)?")


def label_text(value: Any) -> str | None:
    """Returns a label as text, in which 3, 3.0 and "3" are alike; None if it can be no label."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, int) or (isinstance(value, float) and value.is_integer()):
        return str(int(value))
    if not isinstance(value, str):
        return None
    whole = _WHOLE.fullmatch(value.strip())
    return (str(int(whole[1])) if whole else value.strip()) or None


def numbered_ids(image_ids: list[Any]) -> list[Any]:
    """Returns ids as integers if a table's cells spell such. "007" is a name, and stays one."""
    are_numbers = all(isinstance(text, str) and _ID.fullmatch(text.strip()) for text in image_ids)
    return [int(text.partition(".")[0]) for text in image_ids] if are_numbers else image_ids


def number_labels(
    texts: Sequence[str], classes: Iterable[Any] | None, refuse: Refuse
) -> tuple[np.ndarray, list[str]]:
    """Returns each text's label, and each label's name. Very large numbers have no names."""
    found, positions = factorize(texts)
    are_numbers = all(map(_WHOLE.fullmatch, found))
    if classes is not None:
        names, labels = _given_classes(classes)
    elif are_numbers:
        labels = {text: int(text) for text in found}
        if negative := [text for text in found if labels[text] < 0]:
            message = f"The label {negative[0]} is delivered as it is, though it names no class."
            warnings.warn(DataWarning(message, kind="config"), stacklevel=2)
        count = max(labels.values(), default=-1) + 1
        names = list(map(str, range(count))) if count <= MOST_CLASSES else []
    else:
        labels = dict(in_natural_order(found).labels)
        names = list(labels)
    for text in found:
        if text not in labels:
            listed = ", ".join(map(repr, names[:5])) + ", ..." * (len(names) > 5)
            problem = f"has the label {text!r:.80}, which is not among the {len(names)} classes"
            refuse(texts.index(text), f"{problem} ({listed})")
    return np.array([labels[text] for text in found], np.int64)[positions], names


def _given_classes(classes: Iterable[Any]) -> tuple[list[str], dict[str, int]]:
    """Returns the names, and the label of each text that may stand for one."""
    is_ordered = not isinstance(classes, str | os.PathLike | Mapping | set | frozenset)
    names = list(classes) if is_ordered and isinstance(classes, Iterable) else []
    texts = [text for text in map(label_text, names) if text is not None]
    if not names or len(set(texts)) < len(names):
        message = f"classes takes a list of distinct names, in order, got {classes!r:.200}."
        raise ConfigError(message, record="classes")
    labels = {text: label for label, text in enumerate(texts)}
    if not any(map(_WHOLE.fullmatch, texts)):
        labels |= {str(label): label for label in range(len(texts))}
    return list(map(str, names)), labels
