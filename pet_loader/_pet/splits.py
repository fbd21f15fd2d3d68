"""Keeps the others of mosaics and blends inside a `Subset`, unless a stored run did not."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from torch.utils.data import Subset

from pet_loader.datasets import _nested
from pet_loader.errors import DataWarning
from pet_loader.samplers._wrapped import innermost, wrappers
from pet_loader.transforms import MixUp, Mosaic
from pet_loader.transforms._base import flatten, walk

_KEY = "keeps_splits"


class Splits:
    """A dataset's nesting, and what a state says of it."""

    def __init__(self, dataset: Any):
        self._dataset, self.nesting = dataset, _nested.flatten(dataset)

    def keeping(self, item: int) -> AbstractContextManager[None]:
        """Returns the context in which to call `dataset[item]`."""
        nesting = self.nesting
        if not (nesting.subsets and nesting.keeps_splits):
            return nullcontext()
        if nesting.has_changed():  # off the fast path, the indices are those of the moment
            nesting = self.nesting = _nested.flatten(self._dataset)
        return nesting.keeping_split(item)

    def save(self) -> dict[str, bool]:
        """Returns the entries for a state's position."""
        return {_KEY: self.nesting.keeps_splits} if self.nesting.subsets else {}

    def restore(self, position: Mapping[str, Any]) -> None:
        """Draws as the saved run did. One that does not say drew from whole datasets."""
        if not self.nesting.subsets:
            return
        self.nesting = replace(self.nesting, keeps_splits=position.get(_KEY) is True)
        if not self.nesting.keeps_splits and _mixes(subset for subset, *_ in self.nesting.subsets):
            _warn(
                "The saved run drew its mosaics and blends from outside the Subset too, and goes "
                "on that way. To keep the split apart from here on, pass "
                'start_iter=state["batches_done"] + 1 and load no state.'
            )


def warn_of_leaks(dataset: Any) -> None:
    """Warns of mosaics and blends whose `Subset` the loader cannot look into."""
    closed = [leaf for leaf in _nested.flatten(dataset).leaves if _nested.is_wrapper(leaf)]
    for leaf in closed:
        if _mixes(inner for inner in wrappers(leaf) if isinstance(inner, Subset)):
            _warn(
                "Mosaics and blends draw from the whole dataset, also from outside the Subset, "
                f"because {_nested.why_not_resolved(leaf)}."
            )
            return


def _mixes(subsets: Iterable[Subset[Any]]) -> bool:
    for dataset in (dataset for subset in subsets for dataset in innermost(subset)):
        steps = walk(flatten(getattr(dataset, "transforms", None)))
        if getattr(dataset, "mosaic_prob", 0) or any(isinstance(s, Mosaic | MixUp) for s in steps):
            return True
    return False


def _warn(message: str) -> None:
    warnings.warn(DataWarning(message, kind="config", record="Subset"), stacklevel=4)
