"""The channel order of a tensor, and its conversion."""

from collections.abc import Sequence

import torch

from pet_loader.errors import with_kind
from pet_loader.generative._sample import DataSample

SINGLE = "single"

_AXES = {2: 1, 3: 0, 4: 1, 5: 2}


def channel_axis(images: torch.Tensor) -> int:
    """Returns the axis of the channels, which follows from the rank."""
    if images.ndim not in _AXES:
        message = (
            "Images are (H*W, C), (C, H, W), (N, C, H, W) or (N, t, C, H, W), got the shape "
            f"{tuple(images.shape)}."
        )
        raise with_kind(ValueError(message), "config")
    return _AXES[images.ndim]


def source_order(images: torch.Tensor, key: str, samples: Sequence[DataSample]) -> str:
    """Returns the order on which the samples' metainfo for a field agrees."""
    name = "gt" if key == "gt_img" else key
    channels, orders = images.shape[channel_axis(images)], set()
    for sample in samples:
        colour, stated = sample.get(f"{name}_color_type"), sample.get(f"{name}_channel_order")
        if colour == "grayscale" and channels > 1:
            message = f"{key} was loaded as grayscale, but has {channels} channels."
            raise with_kind(ValueError(message), "config")
        if colour in ("grayscale", "unchanged") or not stated:
            stated = SINGLE if channels == 1 else "BGR"
        orders.add(stated)
    return agreed(orders, key)


def agreed(orders: set[str], key: str) -> str:
    """Returns a batch's one order."""
    if len(orders) > 1:
        message = f"The samples disagree on the channel order of {key}: {sorted(orders)}."
        raise with_kind(ValueError(message), "config")
    return orders.pop()


def convert(images: torch.Tensor, source: str, target: str | None) -> tuple[torch.Tensor, str]:
    """Returns the images in the target order, and the order that they then have."""
    if target is None or source.upper() in (target, SINGLE.upper()):
        return images, source
    axis = channel_axis(images)
    if source.upper() not in ("RGB", "BGR") or images.shape[axis] not in (3, 4):
        message = (
            f"Images of {images.shape[axis]} channels in the order {source!r} cannot be converted "
            f"to {target}."
        )
        raise with_kind(ValueError(message), "config")
    # Indexing with a list would copy that list to the device.
    planes = images.split(1, axis)
    return torch.cat([*planes[2::-1], *planes[3:]], axis), target
