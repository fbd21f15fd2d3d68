"""Mixup and cutmix of a whole batch, with soft labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pet_loader._base.checks import integer, number
from pet_loader._base.draws import current_draws
from pet_loader.errors import ConfigError
from pet_loader.structures import ImageList, Targets
from pet_loader.structures._container import Deferred
from pet_loader.transforms._arguments import Setting, setting, share


class MixBatch:
    """timm's `Mixup`, for a loader's `adapter`: mixes a batch in place with its own reverse.

    `(images, labels)` becomes `(images, soft labels)`. In Pet's `(images, targets, idxs)` each
    target gains `soft_label`. It runs on the batch's device, and draws from the loader's seed.

    Args:
        classes: The length of a soft label.
        mixup_alpha: A blend's weight is drawn from Beta(alpha, alpha). 0 means no blends.
        cutmix_alpha: Likewise for the area of a pasted rectangle.
        p: The share of batches that are mixed.
        switch_p: The share of those that get cutmix, if both are on.
        smoothing: The weight that is spread over all classes.
    """

    classes = setting(integer(1))
    mixup_alpha = setting(number(0))
    cutmix_alpha = setting(number(0))
    p = Setting(share)
    switch_p = Setting(share)
    smoothing = Setting(share)

    def __init__(
        self,
        classes: int,
        mixup_alpha: float = 0.8,
        cutmix_alpha: float = 1.0,
        p: float = 1.0,
        switch_p: float = 0.5,
        smoothing: float = 0.1,
    ):
        self.classes, self.mixup_alpha, self.cutmix_alpha = classes, mixup_alpha, cutmix_alpha
        self.p, self.switch_p, self.smoothing = p, switch_p, smoothing

    def __call__(self, batch: Sequence[Any]) -> Any:
        """Returns the mixed batch."""
        images, targets, *rest = batch
        is_pets = isinstance(images, ImageList) and isinstance(targets, Targets)
        if is_pets and "bbox" not in targets[0] and len(set(map(tuple, images.image_sizes))) == 1:
            soft = self._soft(targets.stacked("label"), self._mix(images.tensors))
            entry = Deferred(soft.__getitem__, soft.device)
            for row, target in enumerate(targets):
                target._row = row
                target.add_extra_data("soft_label", entry)
            return images, Targets(targets, {**targets._whole, "soft_label": lambda: soft}), *rest
        if getattr(images, "ndim", 0) != 4 or getattr(targets, "ndim", 0) != 1:
            raise ConfigError(
                "MixBatch is a loader's adapter, for batches of images of one size with one class "
                "each."
            )
        return [images, self._soft(targets, self._mix(images)), *rest]

    def _mix(self, images: torch.Tensor) -> float:
        """Mixes the images, and returns the weight that each one's own label keeps."""
        from scipy.special import betaincinv

        mixes, switches, quantile, *centre = current_draws().next_slot().branch(5).uniform()[0]
        cuts = (
            switches < self.switch_p
            if self.mixup_alpha and self.cutmix_alpha
            else not self.mixup_alpha
        )
        alpha = self.cutmix_alpha if cuts else self.mixup_alpha
        if mixes >= self.p or not alpha:
            return 1.0
        weight = float(betaincinv(alpha, alpha, quantile))
        if cuts:
            return _cut(images, weight, np.array(centre))
        if images.is_floating_point():
            images.lerp_(images.flip(0), 1 - weight)
        else:
            images.copy_(images.float().lerp_(images.flip(0).float(), 1 - weight).round_())
        return weight

    def _soft(self, labels: torch.Tensor, weight: float) -> torch.Tensor:
        # Looking at labels on a GPU would wait for it. There, torch's own check stops the run.
        if labels.is_cpu and not 0 <= labels.min() <= labels.max() < self.classes:
            found = f"from {labels.min()} to {labels.max()}"
            raise ConfigError(f"MixBatch has {self.classes} classes, but got labels {found}.")
        spread = self.smoothing / self.classes
        soft = torch.full((len(labels), self.classes), spread, device=labels.device)
        soft.scatter_(1, labels[:, None], 1 - self.smoothing + spread)
        return soft.lerp_(soft.flip(0), 1 - weight)


def _cut(images: torch.Tensor, weight: float, centre_shares: np.ndarray) -> float:
    """Pastes a rectangle, which may overhang. Returns the share of the area that is left."""
    size = np.array(images.shape[2:])
    sides, centre = (size * np.sqrt(1 - weight)).astype(int), (size * centre_shares).astype(int)
    (top, left), (bottom, right) = np.clip(
        [centre - sides // 2, centre + (sides + 1) // 2], 0, size
    )
    window = images[:, :, top:bottom, left:right]
    window.copy_(window.flip(0))
    return float(1 - (bottom - top) * (right - left) / size.prod())
