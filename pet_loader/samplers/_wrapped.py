"""Sees through torch's `Subset` and `ConcatDataset`, to the datasets that hold the items."""

import bisect
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, Subset

from pet_loader._base import ragged


def innermost(dataset: object) -> list[Any]:
    """Returns the datasets inside all wrappers, in order."""
    if isinstance(dataset, Subset):
        return innermost(dataset.dataset)
    if isinstance(dataset, ConcatDataset):
        return [inner for member in dataset.datasets for inner in innermost(member)]
    return [dataset]


def wrappers(dataset: object) -> list[Any]:
    """Returns all the wrappers, outermost first."""
    if isinstance(dataset, Subset):
        return [dataset, *wrappers(dataset.dataset)]
    if isinstance(dataset, ConcatDataset):
        return [dataset, *(inner for member in dataset.datasets for inner in wrappers(member))]
    return []


def subset_indices(dataset: object) -> list[np.ndarray]:
    """Returns the indices of each `Subset` among the wrappers."""
    return [_indices(wrapper) for wrapper in wrappers(dataset) if isinstance(wrapper, Subset)]


def locate(dataset: object, idx: int) -> tuple[Any, int]:
    """Returns the innermost dataset that holds an item, and the item's index there."""
    while isinstance(dataset, Subset | ConcatDataset):
        dataset, idx = _unwrap(dataset, idx)
    return dataset, idx


def image_info(dataset: Any, idx: int) -> dict[str, Any]:
    """Returns an item's `get_img_info`, or an empty dict if no dataset has that method."""
    while not hasattr(dataset, "get_img_info"):
        if not isinstance(dataset, Subset | ConcatDataset):
            return {}
        dataset, idx = _unwrap(dataset, idx)
    return dataset.get_img_info(idx)


def sizes_of(dataset: Any) -> np.ndarray:
    """Returns the (width, height) of each item's image."""
    if hasattr(dataset, "_sizes_wh"):
        return dataset._sizes_wh()
    if hasattr(dataset, "get_img_info"):
        infos = map(dataset.get_img_info, range(len(dataset)))
        return np.array([(info["width"], info["height"]) for info in infos], float).reshape(-1, 2)
    if isinstance(dataset, Subset):
        return sizes_of(dataset.dataset)[_indices(dataset)]
    if isinstance(dataset, ConcatDataset):
        return np.concatenate([sizes_of(member) for member in dataset.datasets])
    raise TypeError(
        f"Grouping by aspect ratio needs {type(dataset).__name__}.get_img_info(idx), with "
        "width and height. Add it, or set DATA.SAMPLER.ASPECT_RATIO_GROUPING to []."
    )


def item_labels(dataset: object) -> tuple[np.ndarray, np.ndarray]:
    """Returns parallel arrays of items and the labels that they show."""
    if isinstance(dataset, ConcatDataset):
        items, labels = zip(*map(item_labels, dataset.datasets), strict=True)
        firsts = [0, *dataset.cumulative_sizes[:-1]]
        shifted = [part + first for part, first in zip(items, firsts, strict=True)]
        return np.concatenate(shifted), np.concatenate(labels)
    if isinstance(dataset, Subset):
        inner: Any = dataset.dataset
        owners, shown = item_labels(inner)
        starts = ragged.starts_of(np.bincount(owners, minlength=len(inner)))
        chosen, positions = ragged.select(starts, _indices(dataset) % len(inner))
        return ragged.owners(chosen), shown[np.argsort(owners, kind="stable")][positions]
    if not hasattr(dataset, "_item_labels"):
        raise TypeError(f"Repeat factors need a COCO dataset, got {type(dataset).__name__}.")
    return dataset._item_labels()


def _indices(subset: Subset[Any]) -> np.ndarray:
    return np.asarray(subset.indices, np.int64)


def _unwrap(wrapper: Subset[Any] | ConcatDataset[Any], idx: int) -> tuple[Any, int]:
    if isinstance(wrapper, Subset):
        return wrapper.dataset, int(wrapper.indices[idx])
    idx = range(len(wrapper))[idx]
    member = bisect.bisect_right(wrapper.cumulative_sizes, idx)
    first_idx = wrapper.cumulative_sizes[member - 1] if member else 0
    return wrapper.datasets[member], idx - first_idx
