"""Calls torchvision's steps on targets that they would leave wrong."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image

from pet_loader.engine._recipe import OffFastPath
from pet_loader.structures import ImageContainer
from pet_loader.transforms._base import Compose, call_any
from pet_loader.transforms._direct_tensors import is_tv_tensor
from pet_loader.transforms._foreign import call_watched
from pet_loader.transforms._random import _Container
from pet_loader.transforms._torchvision.table import CONTAINERS, ENTRIES, V1, V2, entry_of, name_in
from pet_loader.transforms._torchvision.translate import in_sequence, translate

Step = Callable[..., Any]

_FLIPS = "RandomHorizontalFlip", "RandomVerticalFlip"


def with_each_replaced(step: Step, replace: Callable[[Step], Step]) -> Step:
    """Returns a copy of our containers and v2's, with what `replace` gives for any other step."""
    if name_in(step, V2) not in CONTAINERS and not isinstance(step, Compose | _Container):
        return replace(step)
    container = copy.copy(step)
    inner = getattr(step, "transforms", ())
    vars(container)["transforms"] = [with_each_replaced(each, replace) for each in inner]
    return container


def call_in_pets_pipeline(step: Step, image: Any, target: Any, owner: object) -> Any:
    """Calls any step that is not ours. One of torchvision's moves Pet's structures too."""
    name = name_in(step, V1, V2)
    if name is None and entry_of(step) is not None:  # timm's, which take an image alone
        if _has_geometry(target) and _moves_targets(step):
            return Compose(translate([step]))(image, target)
        return step(image), target
    if name is None and type(step) is not torch.nn.Sequential:
        return call_watched(step, image, target, owner)
    takes_image_alone = not name_in(step, V2)
    if not _has_geometry(target) or (name in ENTRIES and not ENTRIES[name].moves_targets):
        if takes_image_alone:
            return step(image), target
    elif name in ("Compose", None):
        for inner in in_sequence([step]):
            image, target = call_any(inner, image, target, owner)
        return image, target
    elif _is_8_bit(image) and (takes_image_alone or _moves_targets(step)):
        with suppress(OffFastPath):
            return Compose(translate([step]))(image, target)
    return call_watched(step, image, target, owner)


def _has_geometry(target: object) -> bool:
    if isinstance(target, ImageContainer):
        return not set(target.keys()) <= {"label", "camera"}
    return not (target is None or np.isscalar(target) or isinstance(target, Mapping | list))


def _is_8_bit(image: Any) -> bool:
    is_levels = is_tv_tensor(image, "Image") and image.dtype == torch.uint8
    return is_levels or isinstance(image, Image.Image)


def _moves_targets(step: Any) -> bool:
    entry = entry_of(step)
    return (
        entry.moves_targets if entry else any(map(_moves_targets, getattr(step, "transforms", ())))
    )


def minding_keypoints(step: Step, partners: Sequence[int] | None) -> Step:
    """Returns a step that also exchanges sides in a mirror, and drops keypoints with their box."""
    name = name_in(step, V2)
    if name in _FLIPS and partners is not None:
        return partial(_flip, step, list(partners))
    return partial(_sanitize, step) if name == "SanitizeBoundingBoxes" else step


def _flip(step: Step, partners: list[int], image: Any, target: Any) -> tuple[Any, Any]:
    before = target.get("keypoints")
    image, target = step(image, target)
    is_mirrored = target.get("keypoints") is not before
    return image, _chosen(target, (slice(None), partners)) if is_mirrored else target


def _sanitize(step: Any, image: Any, target: Any) -> tuple[Any, Any]:
    from torchvision.transforms.v2.functional import sanitize_bounding_boxes

    _, kept = sanitize_bounding_boxes(
        target["boxes"], min_size=step.min_size, min_area=step.min_area
    )
    image, sanitized = step(image, target)
    return image, sanitized | _chosen({key: target[key] for key in _keys_in(target)}, kept)


def _chosen(target: dict[str, Any], index: Any) -> dict[str, Any]:
    from torchvision import tv_tensors

    chosen = {key: target[key][index] for key in _keys_in(target)}
    if isinstance(target.get("keypoints"), tv_tensors.KeyPoints):
        chosen["keypoints"] = tv_tensors.wrap(chosen["keypoints"], like=target["keypoints"])
    return target | chosen


def _keys_in(target: dict[str, Any]) -> list[str]:
    return [key for key in ("keypoints", "visibility") if key in target]
