"""Calls a user's transform, and refuses one that moves the pixels and leaves the target behind."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image

from pet_loader.errors import ConfigError
from pet_loader.structures import ImageContainer, KeypointsInstance
from pet_loader.transforms._motion import find_motion, moved
from pet_loader.transforms._replay import boxes_of

_WATCHED_CALLS = 128  # of each step; watching one costs about 10 ms
_SIDE = 64  # of the pictures that are compared
_TORCHVISION_GEOMETRY = (
    *("RandomHorizontalFlip", "RandomVerticalFlip", "RandomRotation", "RandomAffine"),
    *("RandomPerspective", "ElasticTransform", "RandomZoomOut", "ScaleJitter"),
    *("Resize", "RandomResize", "RandomShortestSize"),
    *("CenterCrop", "RandomCrop", "RandomResizedCrop"),
    *("AutoAugment", "RandAugment", "TrivialAugmentWide", "AugMix"),
)


def call_watched(step: Callable[..., Any], image: Any, target: Any, owner: Any) -> Any:
    """Returns `step(image, target)`. `owner`, which holds the step, counts its calls."""
    calls = vars(owner).setdefault("_watched_calls", Counter())
    if calls[id(step)] >= _WATCHED_CALLS or (places := _places(target)) is None:
        return step(image, target)
    calls[id(step)] += 1
    grey = _grey(image)
    scale = 1.0 if grey is None else min(_SIDE / max(grey.shape), 1)
    before = None if grey is None else _shrunk(grey, scale)

    result = step(image, target)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ConfigError(
            f"The transform {_name(step)} should return (image, target), got {result!r:.80}."
        )
    places_after = _places(result[1])
    if places_after is not None and np.array_equal(places, places_after):
        if (culprit := _torchvision_geometry(step)) is not None:
            raise _left_behind(culprit)
        if before is not None and (grey := _grey(result[0])) is not None:
            after = _shrunk(grey, scale)
            stretched = cv2.resize(grey, before.shape[::-1], interpolation=cv2.INTER_AREA)
            motion = find_motion(before, after, stretched)
            if motion is not None and _would_move(target, places, scale, before, after, motion):
                raise _left_behind(step)
    return result


def _places(target: Any) -> np.ndarray | None:
    """Returns a copy of a target's boxes, or else of other numbers that follow the pixels."""
    if isinstance(target, KeypointsInstance):
        joints = None if target.keypoints is None else target.keypoints.joints
        parts = target.bbox, target.center, target.scale, target.rotation, target.trans, joints
        return np.concatenate([np.ravel(part) for part in parts if part is not None])
    boxes = boxes_of(target)
    maps = target.get("semseg") if isinstance(target, ImageContainer) else target
    if hasattr(boxes, "convert") and len(boxes):
        return boxes.convert("xyxy").bbox.detach().cpu().numpy().copy()
    return maps.semseg.cpu().numpy().copy() if hasattr(maps, "semseg") else None


def _would_move(
    target: Any,
    places: np.ndarray,
    scale: float,
    before: np.ndarray,
    after: np.ndarray,
    motion: np.ndarray,
) -> bool:
    """Tells whether a motion changes a target. A mirror does not change a central box."""
    if isinstance(target, KeypointsInstance):
        return True
    if places.ndim == 3:
        labels = cv2.resize(places[0].astype(np.float32), before.shape[::-1])
        still = moved(labels, np.eye(2, 3), after.shape)
        return bool((np.abs(moved(labels, motion, after.shape) - still) > 0.5).mean() > 0.05)
    if places.max() <= 1:  # boxes in 0..1 follow a resize by themselves
        boxes, expected = places * (before.shape[::-1] * 2), places * (after.shape[::-1] * 2)
    else:
        boxes = expected = places * scale
    forward = cv2.invertAffineTransform(motion)
    corners = (boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]] - 0.5) @ forward[:, :2].T + forward[:, 2]
    limits = after.shape[::-1] * 2
    found = np.hstack([corners.min(axis=1), corners.max(axis=1)]) + 0.5
    return bool(np.abs(np.clip(found, 0, limits) - np.clip(expected, 0, limits)).max() > 1.5)


def _grey(image: Any) -> np.ndarray | None:
    """Returns the (H, W) sum of the channels, whatever their order."""
    if isinstance(image, torch.Tensor) and image.ndim == 3:
        return image.detach().float().sum(dim=0).cpu().numpy()
    if not isinstance(image, Image.Image | np.ndarray):
        return None
    pixels = np.atleast_3d(np.asarray(image))
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        return None
    return np.einsum("yxc->yx", pixels, dtype=np.float32, casting="unsafe")


def _shrunk(grey: np.ndarray, scale: float) -> np.ndarray:
    size = [max(round(side * scale), 1) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def _torchvision_geometry(step: Any) -> Any:
    """Returns a step of torchvision's that moves pixels, at any depth. It ignores our targets."""
    v2 = sys.modules.get("torchvision.transforms.v2")
    if any(type(step) is getattr(v2, name, None) for name in _TORCHVISION_GEOMETRY):
        return step
    inner = getattr(step, "transforms", ()) if type(step) is getattr(v2, _name(step), None) else ()
    return next(filter(None, map(_torchvision_geometry, inner)), None)


def _left_behind(step: Any) -> ConfigError:
    return ConfigError(
        f"The transform {_name(step)} moves the pixels but not the target, which would then be "
        "wrong. Use one of pet_loader.transforms, or return the target after its own resize, "
        "transpose or crop.",
        record=_name(step),
    )


def _name(step: Any) -> str:
    return getattr(step, "__qualname__", type(step).__name__)
