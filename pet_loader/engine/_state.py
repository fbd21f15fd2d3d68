"""The format of a loader's state, which users keep in checkpoints.

Version 1 has `batches_done`, the schedule's `position`, and a `fingerprint` of data and config.
Only the saved keys of a fingerprint are compared, so a later release may add keys, but must keep
the meaning of those that exist. Three entries of a fingerprint are dicts with rules of their own:

- `notes` are saved, but only shown to explain a refusal.
- `retired` keys are no longer saved.
- `scheduled` settings are those that a program changes as it runs. A difference is only a warning.

An older state may have a key of `notes` or `retired` among its ordinary keys. It is then compared.
"""

import hashlib
import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pet_loader.errors import printable

VERSION = 1
NOTES, RETIRED, SCHEDULED = "notes", "retired", "scheduled"


def save(done: int, position: Mapping[str, Any], fingerprint: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a state that shares nothing with the arguments."""
    facts = {key: value for key, value in fingerprint.items() if key != RETIRED}
    state = {"batches_done": done, "position": position, "fingerprint": facts}
    return as_json({"version": VERSION, **state})


def load(
    state: Any, fingerprint: Mapping[str, Any], hints: Sequence[str] = ()
) -> tuple[int, Mapping[str, Any]]:
    """Returns the batches done and the position, once sure that the state is this run's.

    `hints` end a refusal: sentences on how to get the samples that an earlier release chose.
    """
    version = state.get("version") if isinstance(state, Mapping) else None
    if version != VERSION:
        raise ValueError(f"This loader reads states of version {VERSION}, got version {version!r}.")
    done, position, saved = map(state.get, ("batches_done", "position", "fingerprint"))
    if not (is_count(done) and isinstance(position, Mapping) and isinstance(saved, Mapping)):
        raise ValueError(f"This is not a complete loader state: {state!r}.")
    facts = as_json(dict(saved))
    current = {**fingerprint.get(RETIRED, {}), **fingerprint.get(NOTES, {}), **fingerprint}
    current |= fingerprint.get(SCHEDULED, {})
    notes, scheduled = facts.pop(NOTES, None), facts.pop(SCHEDULED, None)
    if differences := _differences(facts, current):
        differences += _differences(notes, current) if isinstance(notes, Mapping) else []
        refusal = f"The state belongs to another run: {'; '.join(differences)}."
        raise ValueError(printable(" ".join([refusal, *dict.fromkeys(hints)])))
    if isinstance(scheduled, Mapping) and (differences := _differences(scheduled, current)):
        message = (
            f"The saved run had changed settings of your own steps: {'; '.join(differences)}. "
            "A state does not restore them, so set them before the next batch."
        )
        warnings.warn(printable(message), RuntimeWarning, stacklevel=3)
    return done, position


def _differences(saved: Mapping[str, Any], current: Mapping[str, Any]) -> list[str]:
    changed = [key for key, value in saved.items() if value != current.get(key)]
    # If a list of steps has changed, report just that, and not each setting that has moved.
    lists = tuple(f"{key}[" for key in changed)
    return [
        f"{key} was {saved[key]!r} and is now {current.get(key)!r}"
        for key in changed
        if not key.startswith(lists)
    ]


def is_count(value: Any) -> bool:
    """Tells whether a saved value is a whole number of at least 0."""
    return type(value) is int and value >= 0


def as_json(value: Any) -> Any:
    """Returns what the value is after a round trip through JSON."""
    return json.loads(json.dumps(value))


def digest(arrays: Iterable[np.ndarray]) -> str:
    """Returns a short hash of integer or bytes arrays, whatever width they are stored in."""
    hashed = hashlib.sha256()
    for array in arrays:
        is_text = array.dtype.kind == "S"
        hashed.update(
            b"\0".join(array.tolist()) if is_text else np.ascontiguousarray(array, "<i8").data
        )
    return hashed.hexdigest()[:16]
