"""The facts of data and config that a saved state must match. Released keys keep their meaning."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pet_loader.engine._state import RETIRED, digest
from pet_loader.engine._step_facts import step_facts
from pet_loader.tracking._table import Table

# Where the data lies, and how it is read. What that changes shows in the annotations' hashes.
_NOT_COMPARED = "dataset_root", "check_integrity", "frame_order", "drop_absent", "skip_fields"


def fingerprint(
    pipeline: Any, tables: Sequence[Table], seed: int, minibatch: int
) -> dict[str, Any]:
    """Returns the facts. Paths, the number of ranks and the run's length are not among them."""
    sampler = getattr(pipeline, "sampler", None)
    parts: list[Any] = [
        sampler,
        getattr(sampler, "data_filter", None),
        *getattr(sampler, "datasets", ()),
        *getattr(pipeline, "pipeline", ()),
    ]
    parts = [part for part in parts if part is not None]
    classes = [type(part).__name__ for part in parts]
    facts: dict[str, Any] = {
        "seed": int(seed),
        "minibatch": minibatch,
        "components": classes,
        "annotations": [table.digest() for table in tables],
        "boxes": [_hash_of_boxes(table.boxes) for table in tables],
        RETIRED: {},
    }
    for number, part in enumerate(parts):
        hps = part.get_hps() if hasattr(part, "get_hps") else {}
        hps = {key: value for key, value in hps.items() if key not in _NOT_COMPARED}
        facts |= step_facts(f"components[{number}]", [part], ignore=["seed"])
        for key, value in hps.items():
            name = f"{type(part).__name__}.{key}"
            # Describe it inside a dict, so that `step_facts` can tell a path by its key too.
            described = step_facts(f"{name}[{number}]", [{key: value}])
            is_path = described[f"{name}[{number}]"] in ([{}], [{key: None}])
            is_scalar = isinstance(value, int | float | str)
            if not is_scalar or classes.count(type(part).__name__) > 1:
                facts |= described
            if is_scalar:  # as text, since JSON has no infinity
                text = value if isinstance(value, str) else repr(float(value))
                if is_path:
                    facts[RETIRED][name] = text
                else:
                    facts[name] = text
    return facts


def _hash_of_boxes(boxes: np.ndarray) -> str:
    parts = np.array_split(boxes.view(np.int32), len(boxes) // 2**16 + 1)  # so memory stays small
    return digest(parts)
