"""Executes a plan for one image and target that the caller holds."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from PIL import Image

from dali_pipes.plan import Op, TensorFormat
from pet_loader.engine._draws import Draws
from pet_loader.engine._images import to_rgb
from pet_loader.engine._numpy_targets import move_keypoints
from pet_loader.engine._render import render, render_into
from pet_loader.structures import ImageContainer, KeypointsInstance
from pet_loader.structures._base import forward
from pet_loader.transforms._planner import Instances, Planner

_draws: ContextVar[Draws | None] = ContextVar("draws", default=None)


@contextmanager
def drawing_from(draws: Draws) -> Iterator[None]:
    """Makes direct calls in this thread take their draws from one sample's stream."""
    token = _draws.set(draws)
    try:
        yield
    finally:
        _draws.reset(token)


def current_draws() -> Draws:
    """Returns the stream of the sample being loaded, or outside a loader a fresh one."""
    return _draws.get() or Draws.of(random.getrandbits(64), [0])


class DirectCall:
    """A one-row `plan` for an image and its target, and their results once it is written."""

    def __init__(self, image: Any, target: Any):
        self._image, self._target = image, target
        size = _size_of(image)
        if isinstance(target, KeypointsInstance):
            self.plan = _instance_planner(size, target)
        else:
            held = (
                target["bbox"]
                if isinstance(target, ImageContainer) and "bbox" in target
                else target
            )
            boxes = np.empty((0, 4), np.float32)
            if hasattr(held, "bbox"):
                boxes = held.convert("xyxy").bbox.detach().cpu().numpy()
            self.plan = Planner(
                np.array([size]), boxes=boxes, object_starts=np.array([0, len(boxes)])
            )
        if isinstance(image, torch.Tensor):
            self.plan.format = TensorFormat()

    def image(self) -> Any:
        """Returns the transformed image: a tensor if so planned, else of the type given."""
        image, form = self._image, self.plan.format
        if form is not None and isinstance(image, torch.Tensor):
            if form == TensorFormat():
                return image
            mean, std = torch.tensor([form.mean, form.std], device=image.device)[..., None, None]
            return ((image if form.bgr else image.flip(0)) - mean) / std
        if form is None and not self.plan.steps:
            return image
        pixels = to_rgb(image) if isinstance(image, Image.Image) else np.ascontiguousarray(image)
        if form is None:
            pixels = render(pixels, self.plan.steps, 0)
            return Image.fromarray(pixels) if isinstance(image, Image.Image) else pixels
        planes = np.empty((3, *self.plan.size_wh[0, ::-1]), np.float32)
        render_into(planes, pixels, self.plan.steps, 0, form)
        return torch.from_numpy(planes)

    def target(self) -> Any:
        """Returns the transformed target. Structures apply the steps with their own methods."""
        target = self._target
        if self.plan.instances is not None:
            return _updated_instance(target, self.plan, self.plan.instances)
        if target is None:
            return None
        target = replay(target, self.plan.ops()[0])
        return target if self.plan.kept.all() else target[torch.from_numpy(self.plan.kept)]


def replay(target: Any, ops: np.ndarray) -> Any:
    """Returns a structure after one row's steps. A class index has no geometry, and stays."""
    if np.isscalar(target) or getattr(target, "ndim", None) == 0:
        return target
    for code, *values in ops.astype(np.int64).tolist():
        if hasattr(target, "ndim") or not hasattr(target, "transpose"):
            raise TypeError(
                f"A {type(target).__name__} target cannot follow the image's geometry. Use an "
                "ImageContainer or a BoxList."
            )
        if code == Op.SCALE:
            target = target.resize(tuple(values[2:4]))
        elif code in (Op.FLIP_X, Op.FLIP_Y):
            target = target.transpose(code - Op.FLIP_X)
        elif code == Op.CROP:
            target = forward(target, "_crop_padded", tuple(values[:4]))
    return target


def _size_of(image: Any) -> tuple[int, int]:
    if isinstance(image, Image.Image):
        return image.size
    if isinstance(image, torch.Tensor) and image.ndim == 3 and len(image) == 3:
        return image.shape[2], image.shape[1]
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        return image.shape[1], image.shape[0]
    raise TypeError(
        "A transform takes a PIL image, an (H, W, 3) uint8 array or a (3, H, W) tensor, got "
        f"{type(image).__name__} {getattr(image, 'dtype', '')} {getattr(image, 'shape', '')}."
    )


def _instance_planner(size: tuple[int, int], target: KeypointsInstance) -> Planner:
    def row(value: Any) -> Any:
        return None if value is None else np.array(value, np.float64)[None]

    points = target.keypoints
    return Planner(
        np.array([size]),
        boxes=np.empty((0, 4), np.float32),
        object_starts=np.zeros(2, np.int64),
        keypoints=points is not None,
        paired=points is not None and len(points.flip_inds) == len(points),
        instances=Instances(
            boxes_xywh=row(target.bbox),
            image_ids=[target.image_id],
            center=row(target.center),
            scale=row(target.scale),
            rotation=row(target.rotation),
            pixel_std=target.pixel_std,
        ),
    )


def _updated_instance(target: KeypointsInstance, plan: Planner, planned: Instances) -> Any:
    target.size = tuple(plan.size_wh[0].tolist())
    target.rotation = float(np.ravel(planned.rotation)[0])
    target.pixel_std = planned.pixel_std
    if planned.center is not None and planned.scale is not None:
        target.center = planned.center[0].astype(np.float32)
        target.scale = planned.scale[0].astype(np.float32)
    if planned.matrix is not None:
        target.trans = planned.matrix[0]
    if (points := target.keypoints) is not None:
        partners = np.asarray(points.flip_inds)
        points._store(move_keypoints(points._points()[None], np.arange(2), plan.ops(), partners)[0])
        if (maps := planned.heatmaps) is not None:
            target.heatmaps, target.weights = points.make_heatmap(
                "gaussian", maps.sigma, maps.size_wh, maps.image_wh
            )
    return _extracted(target) if planned.extracted else target


def _extracted(target: KeypointsInstance) -> ImageContainer:
    values = {
        "keypoints": target.heatmaps,
        "keypoints_weight": target.weights,
        "label": np.asarray(target.labels, np.int64),
        "image_id": target.image_id,
        "center": target.center,
        "scale": target.scale,
        "score": np.float32(target.score),
        "bbox": target.bbox,
    }
    container = ImageContainer(target.size)
    for key, value in values.items():
        if value is not None:
            container[key] = value if isinstance(value, str) else torch.as_tensor(value)
    return container
