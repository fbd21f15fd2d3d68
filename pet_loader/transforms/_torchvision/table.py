"""Which of torchvision's classes have a plan. Only these exact types do, and no subclass."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from pet_loader._base.draws import Draws
from pet_loader._plan.scene import Scene
from pet_loader.transforms._torchvision import (
    colours,
    conversions,
    cropping,
    policies,
    resizing,
    timm_steps,
    warping,
)

V1, V2 = "torchvision.transforms", "torchvision.transforms.v2"
CONTAINERS = "Compose", "RandomApply", "RandomChoice", "RandomOrder"


class Entry(NamedTuple):
    """How a class is planned."""

    plan: Callable[[Any, Scene, Draws], None]
    moves_targets: bool = False
    has_chance: bool = False  # it applies with the probability `p`


def _moving(plan: Callable[[Any, Scene, Draws], None], *, has_chance: bool = False) -> Entry:
    return Entry(plan, moves_targets=True, has_chance=has_chance)


ENTRIES = {
    "Resize": _moving(resizing.resize),
    "RandomResize": _moving(resizing.random_resize),
    "RandomShortestSize": _moving(resizing.random_shortest_size),
    "ScaleJitter": _moving(resizing.scale_jitter),
    "CenterCrop": _moving(cropping.center_crop),
    "RandomCrop": _moving(cropping.random_crop),
    "RandomResizedCrop": _moving(cropping.random_resized_crop),
    "RandomIoUCrop": _moving(cropping.random_iou_crop),
    "Pad": _moving(cropping.pad),
    "RandomZoomOut": _moving(cropping.random_zoom_out, has_chance=True),
    "RandomHorizontalFlip": _moving(warping.horizontal_flip, has_chance=True),
    "RandomVerticalFlip": _moving(warping.vertical_flip, has_chance=True),
    "RandomRotation": _moving(warping.random_rotation),
    "RandomAffine": _moving(warping.random_affine),
    "SanitizeBoundingBoxes": _moving(conversions.sanitize_boxes),
    "ClampBoundingBoxes": _moving(conversions.clamp_boxes),
    "ConvertBoundingBoxFormat": _moving(conversions.convert_box_format),
    "ColorJitter": Entry(colours.color_jitter),
    "Grayscale": Entry(colours.grayscale),
    "RandomGrayscale": Entry(colours.to_grey, has_chance=True),
    "RandomSolarize": Entry(colours.solarize, has_chance=True),
    "RandomPhotometricDistort": Entry(colours.photometric_distort),
    "RandomChannelPermutation": Entry(colours.permute_channels),
    "RandomInvert": Entry(colours.invert, has_chance=True),
    "RandomPosterize": Entry(colours.posterize, has_chance=True),
    "RandomAutocontrast": Entry(colours.autocontrast, has_chance=True),
    "RandomEqualize": Entry(colours.equalize, has_chance=True),
    "RandomAdjustSharpness": Entry(colours.adjust_sharpness, has_chance=True),
    "GaussianBlur": Entry(colours.gaussian_blur),
    "AutoAugment": _moving(policies.auto_augment),
    "RandAugment": _moving(policies.rand_augment),
    "TrivialAugmentWide": _moving(policies.trivial_augment),
    "RGB": Entry(colours.rgb),
    "RandomErasing": Entry(colours.random_erasing, has_chance=True),
    "Identity": Entry(conversions.nothing),
    "ToImage": Entry(conversions.to_image),
    "ToTensor": Entry(conversions.to_tensor),
    "PILToTensor": Entry(conversions.pil_to_tensor),
    "ToPILImage": Entry(conversions.to_pil_image),
    "ToPureTensor": Entry(conversions.to_pure_tensor),
    "ToDtype": Entry(conversions.to_dtype),
    "ConvertImageDtype": Entry(conversions.convert_image_dtype),
    "Normalize": Entry(conversions.normalize),
}
TIMM = "timm.data.transforms", "timm.data.auto_augment", "timm.data.random_erasing"
TIMM_ENTRIES = {
    "RandomResizedCropAndInterpolation": _moving(timm_steps.random_resized_crop),
    "RandAugment": _moving(timm_steps.rand_augment),
    "AutoAugment": _moving(timm_steps.auto_augment),
    "MaybeToTensor": Entry(timm_steps.maybe_to_tensor),
    "MaybePILToTensor": Entry(timm_steps.maybe_pil_to_tensor),
    "RandomErasing": Entry(timm_steps.random_erasing),
}


def name_in(step: object, *modules: str) -> str | None:
    """Returns the name of a step's class if it is torchvision's own, and the step is unaltered."""
    name = type(step).__name__
    if not any(getattr(sys.modules.get(module), name, None) is type(step) for module in modules):
        return None
    is_patched = any(callable(getattr(type(step), key, None)) for key in vars(step))
    has_hooks = getattr(step, "_forward_hooks", None) or getattr(step, "_forward_pre_hooks", None)
    return None if is_patched or has_hooks else name


def entry_of(step: object) -> Entry | None:
    """Returns how a step of torchvision's or timm's is planned, or None for any other."""
    return ENTRIES.get(name_in(step, V1, V2) or "") or TIMM_ENTRIES.get(name_in(step, *TIMM) or "")
