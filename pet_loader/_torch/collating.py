"""Hands finished samples to a `collate_fn`, and moves batches to a device."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_map
from torch.utils.data import default_collate

from dali_pipes.views import standalone
from pet_loader.transforms._foreign import name_of

_CPU = torch.device("cpu")


@dataclass(frozen=True)
class Images:
    """Images in one (n, C, H, W) tensor, each in its top left corner."""

    padded: torch.Tensor
    sizes_hw: Sequence[tuple[int, ...]]
    as_tv_images: bool = False

    def each(self) -> list[torch.Tensor]:
        """Returns them one by one, each contiguous."""
        pairs = zip(self.padded.unbind(), self.sizes_hw, strict=True)
        images = [standalone(image[:, :h, :w].contiguous()) for image, (h, w) in pairs]
        if not self.as_tv_images:
            return images
        from torchvision import tv_tensors

        return list(map(tv_tensors.Image, images))


@dataclass(frozen=True)
class Collator:
    """Makes what torch's loader would yield. Unless it `is_batching`, that is one sample."""

    collate_fn: Callable[[Any], Any]
    is_batching: bool

    def of_pairs(self, images: Images, targets: list[Any], classes: torch.Tensor | None) -> Any:
        """Collates pairs. If the targets are whole numbers, `classes` has them on the device."""
        device = images.padded.device
        is_stacked_already = self.is_batching and len(set(images.sizes_hw)) == 1
        if self.collate_fn is default_collate and is_stacked_already:
            stacked = moved(default_collate(targets), device) if classes is None else classes
            return [images.padded.contiguous(), stacked]
        return self.of_samples([*zip(images.each(), moved(targets, device), strict=True)], device)

    def of_samples(self, samples: list[Any], device: torch.device) -> Any:
        """Calls the `collate_fn` on samples that are on the device."""
        given = samples if self.is_batching else samples[0]
        try:
            batch = self.collate_fn(given)
        except Exception as error:
            if device.type == "cpu" or not self._works_on_the_cpu(given):
                raise
            raise RuntimeError(
                f"The collate_fn {name_of(self.collate_fn)} fails because its samples are on a GPU "
                f"({device}); it works for copies on the CPU. Make new tensors with "
                f"device=image.device, and call no .numpy() in it. It said: {error}"
            ) from error
        return moved(batch, device)

    def _works_on_the_cpu(self, given: Any) -> bool:
        try:
            self.collate_fn(moved(given, _CPU, from_anywhere=True))
        except Exception:
            return False
        return True


def moved(batch: Any, device: torch.device, *, from_anywhere: bool = False) -> Any:
    """Returns a batch of the same types, with everything that has a `to` method on the device."""
    if device.type == "cpu" and not from_anywhere:
        return batch

    def move(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf.to(device) if hasattr(leaf, "to") else leaf
        # From pageable memory the copy would block. Pinning may lose a subclass.
        if type(leaf) is torch.Tensor and leaf.is_cpu and device.type == "cuda":
            return leaf.pin_memory().to(device, non_blocking=True)
        return leaf.to(device)

    return tree_map(move, batch)
