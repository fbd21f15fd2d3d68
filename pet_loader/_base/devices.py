"""Moves batches, which are nested containers of tensors and structures, between devices."""

from collections.abc import Callable
from typing import Any

import torch

from pet_loader._base.user_code import is_users

Device = torch.device | str | int


def to_device(batch: Any, device: Device, *, users_too: bool = True, **options: Any) -> Any:
    """Returns the batch with everything that has a `to` method on `device`.

    Without `users_too`, that is only tensors and objects of our own classes.
    """

    def move(leaf: Any) -> Any:
        may_move = users_too or isinstance(leaf, torch.Tensor) or not is_users(leaf)
        return leaf.to(device, **options) if may_move and hasattr(leaf, "to") else leaf

    return map_leaves(batch, move)


def pinned(batch: Any) -> Any:
    """Returns the batch with its host tensors in pinned memory, so that uploading does not block.

    A class of ours that holds tensors takes part by having a `_pinned` method.
    """

    def pin(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            return leaf.pin_memory() if leaf.is_cpu else leaf
        return leaf._pinned() if hasattr(type(leaf), "_pinned") else leaf

    return map_leaves(batch, pin)


def map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map_leaves(item, change) for item in value)
    if isinstance(value, dict):
        return {key: map_leaves(item, change) for key, item in value.items()}
    return change(value)
