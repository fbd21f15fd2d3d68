"""Pads images at the right and bottom, and takes that off again."""

from collections.abc import Sequence

import torch
from torch.nn import functional

MODES = "constant", "reflect", "replicate", "circular"


def padded_size(images: Sequence[torch.Tensor], divisor: int) -> tuple[int, int]:
    """Returns the largest height and width, each rounded up to a multiple."""
    height, width = (max(image.shape[axis] for image in images) for axis in (-2, -1))
    return height + -height % divisor, width + -width % divisor


def pad(images: torch.Tensor, size_hw: tuple[int, int], mode: str, value: float) -> torch.Tensor:
    """Returns images of any rank at the size."""
    height, width = images.shape[-2:]
    if (height, width) == size_hw:
        return images
    amounts = 0, size_hw[1] - width, 0, size_hw[0] - height
    if mode == "constant":
        return functional.pad(images, amounts, value=value)
    room = min(width - amounts[1], height - amounts[3])
    if (mode == "reflect" and room < 1) or (mode == "circular" and room < 0):
        raise ValueError(
            f"An image of {height} x {width} is too small to be padded to {size_hw[0]} x "
            f"{size_hw[1]} with pad_mode {mode!r}. Use 'replicate' or 'constant'."
        )
    planes = functional.pad(images.reshape(-1, height, width), amounts, mode)
    return planes.view(*images.shape[:-2], *size_hw)


def trim(images: torch.Tensor, padding: Sequence[float] | torch.Tensor | None) -> torch.Tensor:
    """Returns a view without the rows and columns that the last two entries count."""
    if padding is None:
        return images
    rows, columns = int(padding[-2]), int(padding[-1])
    return images[..., : images.shape[-2] - rows, : images.shape[-1] - columns]
