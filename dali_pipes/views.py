"""Parts of a batch's memory as tensors in their own right."""

import torch
from torch.utils.dlpack import to_dlpack


def standalone(view: torch.Tensor) -> torch.Tensor:
    """Returns the same memory as a tensor with a storage and a version counter of its own.

    A plain view is saved and pickled with all of its base, and changing one in place breaks
    `backward()` through every other. Nothing is copied, and the result keeps the base alive.
    """
    if not view.numel():
        return view.new_empty(view.shape)
    return torch.from_dlpack(to_dlpack(view))
