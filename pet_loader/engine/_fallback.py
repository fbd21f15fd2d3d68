"""`BACKEND: auto`: goes on with OpenCV if the GPU path cannot start on this machine."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import tee

from dali_pipes.setup_errors import StartError
from pet_loader.engine._producer import Batches
from pet_loader.engine._work import Batch


def with_fallback(
    batches: Iterator[Batch],
    produce: Callable[[Iterator[Batch]], Batches],
    fall_back: Callable[[StartError], None],
) -> Batches:
    """Yields `produce(batches)`. If that cannot start, calls `fall_back` and tries once more."""
    batches, spare = tee(batches)
    with closing(produce(batches)) as results:
        try:
            first = [next(results)]
        except StopIteration:
            return
        except StartError as error:
            fall_back(error)
        else:
            del spare  # it would remember every batch of the run
            yield first.pop()
            yield from results
            return
    del batches
    yield from produce(spare)
