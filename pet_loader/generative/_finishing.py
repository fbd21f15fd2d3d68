"""What is left of a batch once its programs have run: unpacking pictures, and uploading labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch
from dali_pipes.kernels.unpack import Unpack, unpack_on_host, unpack_with_kernel
from dali_pipes.views import standalone


@dataclass(frozen=True)
class Finishing:
    """The target work of images.

    Attributes:
        steps: How each batch of pixels that needs it is unpacked, by its position.
        copied: Arrays that are delivered as they are.
    """

    steps: Mapping[int, Unpack]
    copied: Mapping[str, np.ndarray]

    def tasks(self, *, kernels: bool) -> Sequence[Callable[[], Any]]:
        noisy = () if kernels else (step for step in self.steps.values() if step.sigma.any())
        return [partial(step.noise, row) for step in noisy for row in range(len(step.sigma))]

    def on_host(self, loaded: list[Any], images: list[torch.Tensor]) -> Mapping[str, np.ndarray]:
        arrays, all_noises = dict(self.copied), iter(loaded)
        for position, step in self.steps.items():
            noises = [next(all_noises) for _ in step.sigma] if step.sigma.any() else []
            arrays[_name(position)] = unpack_on_host(images[position].numpy(), step, noises)
        return arrays

    def on_device(
        self, loaded: list[Any], images: list[torch.Tensor], device: torch.device, launch: Launch
    ) -> Arena:
        uploads = dict(self.copied)
        for position, step in self.steps.items():
            uploads |= step.uploads(_name(position))
        layouts = {_name(position): step.layout() for position, step in self.steps.items()}
        arena = Arena(uploads, device, layouts)
        for position, step in self.steps.items():
            unpack_with_kernel(images[position], step, arena, _name(position), launch)
        return arena

    def pictures(
        self,
        position: int,
        size_wh: np.ndarray,
        images: list[torch.Tensor],
        targets: Mapping[str, torch.Tensor],
    ) -> list[torch.Tensor]:
        """Returns the (C, H, W) tensors of one batch of pixels, each contiguous."""
        sizes = size_wh.tolist()
        if (step := self.steps.get(position)) is None:
            padded = zip(images[position].unbind(), sizes, strict=True)
            return [_unpadded(image, width, height) for image, (width, height) in padded]
        flat = zip(
            targets[_name(position)].split(np.diff(step.starts()).tolist()), sizes, strict=True
        )
        return [standalone(part.view(-1, height, width)) for part, (width, height) in flat]


def _name(position: int) -> str:
    return f"pictures {position}"


def _unpadded(image: torch.Tensor, width: int, height: int) -> torch.Tensor:
    is_unpadded = image.shape[1:] == (height, width)
    return standalone(image if is_unpadded else image[:, :height, :width].contiguous())
