"""Joins samples into a batch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

Collate = Callable[[Sequence[Any]], Any]


def pseudo_collate(data_batch: Sequence[Any]) -> Any:
    """Turns a list of dicts into a dict of lists, recursively, and stacks nothing."""
    return _join(data_batch, list)


def default_collate(data_batch: Sequence[Any]) -> Any:
    """Like `pseudo_collate`, but stacks tensors, arrays and numbers. Data samples stay a list."""

    def stack(values: Sequence[Any]) -> Any:
        stackable = isinstance(values[0], torch.Tensor | np.ndarray | np.number | int | float)
        return torch.utils.data.default_collate(list(values)) if stackable else list(values)

    return _join(data_batch, stack)


def _join(values: Sequence[Any], leaves: Collate) -> Any:
    first = values[0]
    if isinstance(first, Mapping):
        return {key: _join([sample[key] for sample in values], leaves) for key in first}
    if not isinstance(first, list | tuple):
        return leaves(values)
    if len(lengths := set(map(len, values))) > 1:
        raise RuntimeError(f"Lists of the lengths {sorted(lengths)} cannot be collated.")
    columns = [_join(column, leaves) for column in zip(*values, strict=True)]
    return type(first)(*columns) if hasattr(first, "_fields") else columns
