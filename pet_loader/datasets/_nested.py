"""Any nesting of `Subset` and `ConcatDataset`, as one table and as one planned dataset.

A *leaf* is a dataset inside all wrappers. A *member* is one place where a leaf stands: a leaf that
is joined twice is two members. The others of a mosaic or blend are items of the same member, so
what a `Subset` leaves out is never drawn.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from torch.utils import data

from pet_loader._base import ragged
from pet_loader._plan.samples import Samples
from pet_loader.datasets._base import PlannedDataset
from pet_loader.datasets._concat import ConcatDataset
from pet_loader.engine._recipe import OffFastPath
from pet_loader.transforms._direct import lending_only

_ITEM_ACCESS = "__getitem__", "__getitems__", "__len__", "get_idxs"
_NOT_NUMBERED = -1


@dataclass(frozen=True, kw_only=True, eq=False)
class Nesting:
    """Where each item of a dataset comes from.

    Attributes:
        leaves: The distinct datasets inside, of any type, in order of appearance.
        member_leaves: Each member's position in `leaves`.
        members: Each item's member.
        indices: Each item's index in its leaf, from 0 up.
        joined_idxs: Our `ConcatDataset` gives `(image, target, idx)`, whatever its members give.
            This is that `idx`, or -1 for an item that comes through none. None if no item does.
        subsets: Each `Subset` that was resolved, with the `indices` that it had and their number.
        keeps_splits: False draws others from the whole leaf, as earlier versions did.
    """

    leaves: tuple[Any, ...]
    member_leaves: np.ndarray
    members: np.ndarray
    indices: np.ndarray
    joined_idxs: np.ndarray | None = None
    subsets: tuple[tuple[data.Subset[Any], object, int], ...] = ()
    keeps_splits: bool = True

    def __len__(self) -> int:
        return len(self.indices)

    def leaves_of(self, items: np.ndarray) -> np.ndarray:
        """Returns each item's position in `leaves`."""
        return self.member_leaves[self.members[items]]

    def locate(self, item: int) -> tuple[Any, int]:
        """Returns an item's leaf, and its index there."""
        return self.leaves[self.member_leaves[self.members[item]]], int(self.indices[item])

    def has_changed(self) -> bool:
        """Tells whether a `Subset` has been given other indices since, or more or fewer."""
        return any(
            subset.indices is not indices or len(subset) != count
            for subset, indices, count in self.subsets
        )

    def keeping_split(self, item: int) -> AbstractContextManager[None]:
        """Returns a context in which `dataset[item]` draws the others that a plan would."""
        (starts, indices), member = self.pools, self.members[item]
        return lending_only(self.locate(item)[0], indices[starts[member] : starts[member + 1]])

    @cached_property
    def pools(self) -> tuple[np.ndarray, np.ndarray]:
        """For each member, the indices in its leaf that others are drawn from: a ragged array."""
        if not self.keeps_splits:
            lengths = np.array([len(self.leaves[leaf]) for leaf in self.member_leaves])
            return ragged.spans(np.zeros_like(lengths), lengths)
        counts = np.bincount(self.members, minlength=len(self.member_leaves))
        return ragged.starts_of(counts), self.indices[np.argsort(self.members, kind="stable")]


def flatten(dataset: Any) -> Nesting:
    """Resolves the wrappers around and inside a dataset that has a length.

    A wrapper that cannot be resolved is a leaf; `why_not_resolved` gives the reason.
    """
    if not is_wrapper(dataset) or why_not_resolved(dataset):
        count = len(dataset)
        return Nesting(
            leaves=(dataset,),
            member_leaves=np.zeros(1, np.int64),
            members=np.broadcast_to(np.int32(0), count),
            indices=np.arange(count, dtype=np.int32 if count < 2**31 else np.int64),
        )
    if isinstance(dataset, data.Subset):
        inner, chosen = flatten(dataset.dataset), np.asarray(dataset.indices, np.int64)
        return replace(
            inner,
            members=inner.members[chosen],
            indices=inner.indices[chosen],
            joined_idxs=None if inner.joined_idxs is None else inner.joined_idxs[chosen],
            subsets=((dataset, dataset.indices, len(chosen)), *inner.subsets),
        )
    joined = _join([flatten(part) for part in dataset.datasets])
    if isinstance(dataset, ConcatDataset):
        return replace(joined, joined_idxs=np.arange(len(joined)))
    return joined


def is_wrapper(dataset: object) -> bool:
    """Tells whether a dataset is a `Subset` or a `ConcatDataset`, or of a subclass."""
    return isinstance(dataset, data.Subset | data.ConcatDataset)


def why_not_resolved(wrapper: Any) -> str | None:
    """Returns what keeps `flatten` from looking inside a wrapper, or None."""
    name = type(wrapper).__name__
    base = next(
        c for c in (data.Subset, ConcatDataset, data.ConcatDataset) if isinstance(wrapper, c)
    )
    for method in _ITEM_ACCESS:
        is_overridden = getattr(type(wrapper), method, None) is not getattr(base, method, None)
        if is_overridden or method in vars(wrapper):
            return f"{name} has its own {method}"
    if not isinstance(wrapper, data.Subset):
        sizes = wrapper.cumsum(wrapper.datasets)
        return None if sizes == wrapper.cumulative_sizes else f"{name}'s members have changed"
    inner: Any = wrapper.dataset
    if not hasattr(inner, "__len__"):
        return f"the dataset inside {name} has no length"
    indices = np.asarray(wrapper.indices)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        return f"{name}'s indices are not whole numbers"
    if len(outside := indices[(indices < -len(inner)) | (indices >= len(inner))]):
        return f"{name} has the index {outside[0]}, outside its dataset of {len(inner)} items"
    return None


def _join(parts: Sequence[Nesting]) -> Nesting:
    leaves = {id(leaf): leaf for part in parts for leaf in part.leaves}
    positions = {key: position for position, key in enumerate(leaves)}
    firsts = ragged.starts_of([len(part.member_leaves) for part in parts])[:-1].tolist()
    idxs = [
        np.broadcast_to(_NOT_NUMBERED, len(part)) if part.joined_idxs is None else part.joined_idxs
        for part in parts
    ]
    has_idxs = any(part.joined_idxs is not None for part in parts)
    return Nesting(
        leaves=tuple(leaves.values()),
        member_leaves=np.array(
            [positions[id(part.leaves[leaf])] for part in parts for leaf in part.member_leaves]
        ),
        members=np.concatenate([p.members + first for p, first in zip(parts, firsts, strict=True)]),
        indices=np.concatenate([part.indices for part in parts]),
        joined_idxs=np.concatenate(idxs) if has_idxs else None,
        subsets=tuple(subset for part in parts for subset in part.subsets),
    )


class NestedDataset(PlannedDataset):
    """The items of a nesting as one planned dataset, with the first leaf's transforms.

    A member's items need not lie side by side, so the numbers from `len(self)` on stand for the
    entries of `nesting.pools`, which do. `_member_ranges` gives those.

    Args:
        nesting: What `flatten` gave.
        leaves: A planned dataset for each of its leaves, with the same items.

    Raises:
        OffFastPath: The leaves differ in their kinds of target.
    """

    def __init__(self, nesting: Nesting, leaves: Sequence[PlannedDataset]):
        self.nesting, self.leaves = nesting, tuple(leaves)
        self._schema = leaves[0]._schema
        if any(leaf._schema != self._schema for leaf in leaves):
            raise OffFastPath("the joined datasets differ in their targets")

    @property
    def transforms(self) -> Callable[..., Any] | None:  # type: ignore[override]
        """Those of the first leaf."""
        return self.leaves[0].transforms

    def __len__(self) -> int:
        return len(self.nesting)

    def __getitem__(self, idx: int) -> Any:
        """Returns what the item's leaf gives."""
        idx = self._checked(idx)
        leaf, index = self._leaf_of(idx)
        with self.nesting.keeping_split(idx):
            return leaf[index]

    def pull_image(self, idx: int) -> Any:
        """Returns an item's untransformed image."""
        leaf, index = self._leaf_of(idx)
        return leaf.pull_image(index)

    def _samples(self, items: np.ndarray) -> Samples:
        parts = list(self._by_leaf(items))
        samples = [leaf._samples(indices) for leaf, _, indices in parts]
        if len(samples) == 1:
            return samples[0]
        return Samples.join(samples).take(np.argsort(np.concatenate([p[1] for p in parts])))

    def _member_ranges(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (starts, _), (members, _) = self.nesting.pools, self._located(items)
        return len(self) + starts[members], np.diff(starts)[members]

    def _mosaic_shares(self, items: np.ndarray) -> np.ndarray:
        shares = np.zeros(len(items))
        for leaf, rows, indices in self._by_leaf(items):
            shares[rows] = leaf._mosaic_shares(indices)
        return shares

    def _sizes_wh(self) -> np.ndarray:
        sizes = np.zeros((len(self), 2), np.int64)
        for leaf, rows, indices in self._by_leaf(np.arange(len(self))):
            sizes[rows] = leaf._sizes_wh()[indices]
        return sizes

    def _item_labels(self) -> tuple[np.ndarray, np.ndarray]:
        items, labels = [], []
        for leaf, rows, indices in self._by_leaf(np.arange(len(self))):
            owners, shown = leaf._item_labels()
            starts = ragged.starts_of(np.bincount(owners, minlength=len(leaf)))
            chosen, positions = ragged.select(starts, indices)
            items.append(rows[ragged.owners(chosen)])
            labels.append(shown[np.argsort(owners, kind="stable")][positions])
        order = np.argsort(np.concatenate(items), kind="stable")
        return np.concatenate(items)[order], np.concatenate(labels)[order]

    def _identity(self) -> list[np.ndarray]:
        arrays = [array for leaf in self.leaves for array in leaf._identity()]
        nesting = self.nesting
        return [*arrays, nesting.member_leaves, nesting.members, nesting.indices]

    def _forget_sizes(self) -> bool:
        return sum(leaf._forget_sizes() for leaf in self.leaves) > 0

    def _located(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the member and the index in its leaf of each item, or entry of the pools."""
        members, indices = np.zeros((2, len(items)), np.int64)
        is_item = items < len(self)
        members[is_item] = self.nesting.members[items[is_item]]
        indices[is_item] = self.nesting.indices[items[is_item]]
        if len(entries := items[~is_item] - len(self)):
            starts, pooled = self.nesting.pools
            members[~is_item] = np.searchsorted(starts, entries, side="right") - 1
            indices[~is_item] = pooled[entries]
        return members, indices

    def _by_leaf(
        self, items: np.ndarray
    ) -> Iterator[tuple[PlannedDataset, np.ndarray, np.ndarray]]:
        """Yields each leaf that has some of the items, their rows, and their indices there."""
        members, indices = self._located(items)
        leaves = self.nesting.member_leaves[members]
        for leaf in np.unique(leaves).tolist() or [0]:
            rows = np.flatnonzero(leaves == leaf)
            yield self.leaves[leaf], rows, indices[rows]

    def _leaf_of(self, item: int) -> tuple[PlannedDataset, int]:
        leaf, _, indices = next(self._by_leaf(np.array([item])))
        return leaf, int(indices[0])
