"""torchvision's AutoAugment, RandAugment and TrivialAugmentWide."""

from typing import Any

import numpy as np
import torch

from pet_loader._base.draws import Draws
from pet_loader._plan.scene import FILTERS, Scene
from pet_loader.transforms._policies import apply_any
from pet_loader.transforms._policy_ops import Canvas, apply_ops, torchvision_ops
from pet_loader.transforms._torchvision.state import (
    fill_of,
    form_of,
    has_tv_boxes,
    interpolation_of,
    require,
)

_POLICY_BINS = 10


def auto_augment(step: Any, scene: Scene, draws: Draws) -> None:
    canvas, known = _canvas(step, scene), torchvision_ops(wide=False)
    policies = getattr(step, "_policies", None) or step.policies  # v2's name, or the older one
    pairs = draws.integers(0, len(policies) - 1)
    for layer in zip(*policies, strict=True):
        names, shares, bins = zip(*layer, strict=True)
        picked = np.where(draws.uniform() < np.take(shares, pairs), pairs, -1)
        magnitudes = np.take([each or 0 for each in bins], pairs) / (_POLICY_BINS - 1)
        apply_ops(scene, draws, [known[name] for name in names], picked, magnitudes, canvas)


def rand_augment(step: Any, scene: Scene, draws: Draws) -> None:
    require(0 <= step.magnitude < step.num_magnitude_bins, "has a magnitude beyond its bins")
    magnitudes = np.full(len(scene), step.magnitude / max(step.num_magnitude_bins - 1, 1))
    for _ in range(step.num_ops):
        apply_any(scene, draws, magnitudes, _canvas(step, scene), wide=False)


def trivial_augment(step: Any, scene: Scene, draws: Draws) -> None:
    last = step.num_magnitude_bins - 1
    magnitudes = draws.integers(0, last) / max(last, 1)
    apply_any(scene, draws, magnitudes, _canvas(step, scene), wide=True)


def _canvas(step: Any, scene: Scene) -> Canvas:
    name, form = interpolation_of(step), form_of(scene)
    require(not has_tv_boxes(scene), "gets boxes")
    require((form.dtype, form.channels) == (torch.uint8, 3), "gets floats, or one channel")
    require(name in ("nearest", "bilinear", "bicubic"), f"uses the filter {name}")
    return Canvas([FILTERS[name]], fill_of(step, scene))
