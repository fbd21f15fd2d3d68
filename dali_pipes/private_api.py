"""Every use of a name that DALI keeps private. `pyproject.toml` pins its version for this."""

import ctypes
import weakref
from typing import Any

from nvidia.dali import Pipeline, fn


def split(batch: Any, predicate: Any) -> tuple[Any, Any]:
    """Returns the samples for which `predicate` holds, and the others. Either may be empty."""
    return fn._conditional.split(batch, predicate=predicate)


def merge(chosen: Any, others: Any, predicate: Any) -> Any:
    """Puts the two parts of a `split` back in their order."""
    return fn._conditional.merge(chosen, others, predicate=predicate)


def shut_down(pipeline: Pipeline) -> None:
    """Ends a pipeline's threads now. Its outputs stay valid."""
    pipeline._shutdown()


def abandon(pipeline: Pipeline) -> None:
    """Keeps DALI from ever shutting a pipeline down, which would wait for its threads."""
    Pipeline._pipes.discard(weakref.ref(pipeline))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(pipeline))
