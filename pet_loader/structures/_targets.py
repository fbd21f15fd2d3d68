"""The targets of one batch."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import torch

from pet_loader._base.devices import to_device
from pet_loader.structures import _base
from pet_loader.structures._container import Deferred, ImageContainer

# The structures that can have one entry per image, and the attribute that holds their tensor.
_TENSOR_ATTRIBUTES = {"label": "tensor", "semseg": "semseg"}


class Targets(tuple[Any, ...]):
    """A tuple with one target per image, which also gives fixed-size entries as one tensor."""

    _whole: Mapping[str, Callable[[], torch.Tensor]]  # by key, what gives the batch's tensor

    def __new__(
        cls,
        targets: Iterable[Any] = (),
        whole: Mapping[str, Callable[[], torch.Tensor]] | None = None,
    ) -> Self:
        batch = super().__new__(cls, targets)
        batch._whole = whole or {}
        return batch

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (tuple(self),)

    def to(self, device: _base.Device, **options: Any) -> Self:
        """Returns the targets on `device`. If they are there already, `stacked` stays free.

        Trainers call this, where they would otherwise rebuild the tuple from its items.
        """
        return type(self)((to_device(target, device, **options) for target in self), self._whole)

    def stacked(self, key: str) -> torch.Tensor:
        """Returns an entry of all targets as one tensor, whose first axis is the batch.

        A loader's class labels and instance targets are one tensor already, so they cost nothing
        until an entry is replaced.

            targets.stacked("label")  # (B,)
            targets.stacked("keypoints"), targets.stacked("keypoints_weight")
        """
        if key in self._whole:
            whole = self._whole[key]()
            made = [
                row
                for row, target in enumerate(self)
                if type(target) is not ImageContainer
                or type(target._entries.get(key)) is not Deferred
            ]
            if all(_is_row(self[row], key, whole, row) for row in made):
                return whole
        values = [target[key] for target in self]
        if all(isinstance(value, torch.Tensor) for value in values):
            return torch.stack(values)
        if key not in _TENSOR_ATTRIBUTES or any(len(value) != 1 for value in values):
            raise ValueError(f"'{key}' cannot be stacked: it is not one value for each image.")
        return torch.cat([getattr(value, _TENSOR_ATTRIBUTES[key]) for value in values])


def _is_row(target: Any, key: str, whole: torch.Tensor, row: int) -> bool:
    """Tells whether a target's entry is still that row of the batch's tensor."""
    entry = getattr(target[key], "tensor", target[key])
    return (
        isinstance(entry, torch.Tensor)
        and (entry.device, entry.dtype) == (whole.device, whole.dtype)
        and entry.data_ptr() == whole.data_ptr() + row * whole.stride(0) * whole.element_size()
        and entry.shape == (whole.shape[1:] or entry.shape)
        and entry.is_contiguous()
    )
