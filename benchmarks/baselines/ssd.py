"""Pet's SSD transforms, on OpenCV's BGR arrays."""

import math
import random
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image

from benchmarks.baselines.targets import Target
from benchmarks.baselines.transforms import PetTransforms

_LEAST_IOUS = None, 0.1, 0.3, 0.5, 0.7, 0.9, 0.0  # None: no crop
_METHODS = cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_AREA, cv2.INTER_NEAREST, cv2.INTER_LANCZOS4
_LEVELS = np.arange(256, dtype=np.float32)


class SsdTransforms(PetTransforms):
    """Adds the `ssd_` names, which serve boxes and labels only."""

    def ssd_init(self, image: Image.Image, target: Target) -> tuple[np.ndarray, Target]:
        return cv2.cvtColor(np.asarray(image), cv2.COLOR_RGB2BGR), target

    def ssd_crop_and_expand(self, image: np.ndarray, target: Target) -> tuple[np.ndarray, Target]:
        (left, top, right, bottom), boxes, kept = _draw_window(target.boxes.numpy(), *target.size)
        result, width, height = image[top:bottom, left:right], right - left, bottom - top
        if random.random() < self.cfg.TRAIN.CROP_AND_EXPAND.PROB:
            scale = random.uniform(1, 4)
            skew = math.sqrt(random.uniform(max(0.5, scale**-2), min(2, scale**2)))
            extra_w = max(int(scale * skew * width) - width, 0)
            extra_h = max(int(scale * height / skew) - height, 0)
            x, y = random.randint(0, extra_w), random.randint(0, extra_h)
            margins, fill = (y, extra_h - y, x, extra_w - x), self.fill_rgb[::-1]
            result = cv2.copyMakeBorder(result, *margins, cv2.BORDER_CONSTANT, value=fill)
            boxes = boxes + np.array([x, y, x, y], np.float32)
        size = result.shape[1], result.shape[0]
        kept &= (boxes[:, 2:] - boxes[:, :2] > 0.01 * np.array(size)).all(axis=1)
        if not kept.any():
            return image, target
        moved = replace(target, size=size, boxes=torch.from_numpy(boxes))
        return result, moved.select(torch.from_numpy(kept))

    def ssd_distort(self, image: np.ndarray, target: Target) -> tuple[np.ndarray, Target]:
        if random.random() < 0.5:
            image = _look_up(image, _LEVELS + random.uniform(-32, 32))
        if random.random() < 0.5:
            image = _look_up(image, _LEVELS * random.uniform(0.5, 1.5))
        hue, saturation, value = cv2.split(cv2.cvtColor(image, cv2.COLOR_BGR2HSV))
        if random.random() < 0.5:
            hue = _look_up(hue, (_LEVELS + random.randint(-18, 18)) % 180)
        if random.random() < 0.5:
            saturation = _look_up(saturation, _LEVELS * random.uniform(0.5, 1.5))
        return cv2.cvtColor(cv2.merge([hue, saturation, value]), cv2.COLOR_HSV2BGR), target

    def ssd_mirror(self, image: np.ndarray, target: Target) -> tuple[np.ndarray, Target]:
        if random.random() >= 0.5:
            return image, target
        return cv2.flip(image, 1), replace(target, to_remove=0).flip(0)

    def ssd_resize(self, image: np.ndarray, target: Target) -> tuple[np.ndarray, Target]:
        size = tuple(self.cfg.TRAIN.SSD_RESIZE.SIZE)
        image = cv2.resize(image, size, interpolation=random.choice(_METHODS))
        return image, replace(target, size=size, boxes=target.boxes / torch.tensor(target.size * 2))

    def ssd_normalize(self, image: np.ndarray, target: Target) -> tuple[Any, Target]:
        # In planes, because arithmetic along an axis of 3 is slow.
        planes = torch.from_numpy(np.ascontiguousarray(image.transpose(2, 0, 1))).float()
        return planes.sub_(self.mean).div_(self.std).numpy().transpose(1, 2, 0), target

    def ssd_to_tensor(self, image: np.ndarray, target: Target) -> tuple[torch.Tensor, Target]:
        return torch.from_numpy(np.ascontiguousarray(image.transpose(2, 0, 1), np.float32)), target


def _look_up(pixels: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return cv2.LUT(pixels, levels.clip(0, 255).astype(np.uint8))


def _draw_window(
    boxes: np.ndarray, width: int, height: int
) -> tuple[tuple[int, int, int, int], np.ndarray, np.ndarray]:
    """Returns an xyxy window, the boxes within it, and which of them stay."""
    near, far = boxes[:, :2], boxes[:, 2:]
    areas, centres = (far - near).prod(axis=1), (near + far) / 2
    while len(boxes) and (least := random.choice(_LEAST_IOUS)) is not None:
        for _ in range(50):
            scale = random.uniform(0.3, 1)
            skew = math.sqrt(random.uniform(max(0.5, scale**2), min(2, scale**-2)))
            w, h = int(scale * skew * width), int(scale * height / skew)
            left = random.randint(0, max(width - w - 1, 0))
            top = random.randint(0, max(height - h - 1, 0))
            start, end = np.array([[left, top], [left + w, top + h]], np.float32)
            low, high = np.maximum(near, start), np.minimum(far, end)
            shared = np.maximum(high - low, 0).prod(axis=1)
            if (shared / (areas + w * h - shared)).min() < least:
                continue
            kept = ((start < centres) & (centres < end)).all(axis=1)
            if kept.any():
                return (left, top, left + w, top + h), np.hstack([low - start, high - start]), kept
    return (0, 0, width, height), boxes, np.ones(len(boxes), bool)
