"""The error for images whose sizes do not go together."""

from collections.abc import Sequence

import numpy as np

from pet_loader.errors import ImageError
from pet_loader.generative._images import PlannedImage, first_frame, size_of
from pet_loader.generative._rows import value_at
from pet_loader.openmmlab._toolbox import Results


class _PairError(ImageError, ValueError):
    """Upstream raises `ValueError` for such images."""


def require_sizes(
    step: object, results: Results, keys: Sequence[str], fits: np.ndarray, need: str
) -> None:
    """Raises for the first row that does not fit. `need` goes on from "Step needs "."""
    if fits.all():
        return
    row, found, paths = int(np.argmin(fits)), [], []
    for key in keys:
        frame = first_frame(key, results[key])
        if isinstance(frame, PlannedImage):
            frame.check_source(row)  # a cached size may be stale
        path = value_at(results.get(f"{key}_path"), row)
        path = path[0] if isinstance(path, list | tuple) else path
        width, height = size_of(frame)[row].tolist()
        found.append(f"{key} is {width} x {height}" + (f" ('{path}')" if path else ""))
        paths += [str(path)] if path else []
    message = f"{type(step).__name__} needs {need}, but {' and '.join(found)}."
    raise _PairError(message, kind="pair-size", path=next(iter(paths), None))
