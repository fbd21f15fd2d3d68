"""Executes a plan for one image and target that the caller holds."""

from typing import Any

import numpy as np
import torch
from PIL import Image

from dali_pipes.kernels.erase import erase_on_host
from dali_pipes.program import TensorFormat
from pet_loader._cpu.render import render, render_into
from pet_loader._io.depth import warn_of_depth
from pet_loader._io.images import to_rgb
from pet_loader._plan.scene import Planner
from pet_loader.structures import ImageContainer, KeypointsInstance
from pet_loader.transforms._direct_instance import instance_planner, updated_instance
from pet_loader.transforms._replay import boxes_of, replay

_FIELD_KINDS = {"masks": "mask", "semsegs": "semseg"}


class DirectCall:
    """A one-row `plan` for an image and its target, and their results once it is written.

    Args:
        image: A PIL image, an (H, W, 3) array or a (3, H, W) tensor.
        target: Its target, or None.
        bgr: Whether an array is one of SSD's, which are BGR and may be normalised already.
    """

    def __init__(self, image: Any, target: Any, *, bgr: bool):
        bgr = bgr and isinstance(image, np.ndarray) and image.ndim == 3
        if bgr:
            normalised = image.dtype.kind == "f"
            image = torch.tensor(image).permute(2, 0, 1).float() if normalised else image[..., ::-1]
        self._image, self._target = image, target
        size = np.array([_size_of(image)])
        is_instance = isinstance(target, KeypointsInstance)
        self.plan = instance_planner(size, target) if is_instance else _planner(size, target)
        self.plan.as_bgr_array = bgr
        self._labels = self.plan.labels
        if isinstance(image, torch.Tensor):
            self.plan.format = TensorFormat()

    def image(self) -> Any:
        """Returns the transformed image: in the form that is planned, else in the one given."""
        image, plan = self._image, self.plan
        if plan.format is not None:
            tensor = self._tensor(plan.format)
            if plan.erased is not None:
                planes = tensor.cpu().numpy().copy()
                erase_on_host(planes[None], plan.erased)
                tensor = torch.from_numpy(planes).to(tensor.device)
            return tensor.permute(1, 2, 0).contiguous().numpy() if plan.as_bgr_array else tensor
        if not plan.steps and not plan.as_bgr_array:
            return image
        pixels = render(self._pixels(), plan.steps, 0)
        if plan.as_bgr_array or not isinstance(image, Image.Image):
            return np.array(pixels[..., :: -1 if plan.as_bgr_array else 1], order="C")
        return Image.fromarray(pixels)

    def target(self) -> Any:
        """Returns the transformed target."""
        plan = self.plan
        if plan.instances is not None:
            return updated_instance(self._target, plan, plan.instances)
        target = replay(self._target, plan.ops()[0])
        if plan.labels is not None and not np.array_equal(plan.labels, self._labels):  # type: ignore[arg-type]
            labels = _labels_of(target).new_tensor(plan.labels)
            if isinstance(target, ImageContainer):
                target["label"] = target["label"]._with(tensor=labels)
            else:
                target.add_field("labels", labels)
        return target if plan.kept.all() else target[torch.from_numpy(plan.kept)]

    def _pixels(self) -> np.ndarray:
        image = self._image
        if not isinstance(image, Image.Image):
            return np.ascontiguousarray(image)
        warn_of_depth(getattr(image, "filename", "") or f"<{image.mode} image>", image)
        return to_rgb(image)

    def _tensor(self, form: TensorFormat) -> torch.Tensor:
        image = self._image
        if isinstance(image, torch.Tensor):
            mean, std = torch.tensor([form.mean, form.std], device=image.device)[..., None, None]
            return ((image if form.bgr else image.flip(0)) - mean) / std
        planes = np.empty((3, *self.plan.size_wh[0, ::-1]), np.float32)
        render_into(planes, self._pixels(), self.plan.steps, 0, form)
        return torch.from_numpy(planes)


def _planner(size_wh: np.ndarray, target: Any) -> Planner:
    boxes, entries = boxes_of(target), {}
    if isinstance(target, ImageContainer):
        entries = dict(target.items())
    elif boxes is not None:
        entries = {_FIELD_KINDS.get(name, name): boxes.get_field(name) for name in boxes.fields()}
    options: dict[str, Any] = {"kinds": set(entries)}
    if boxes is not None:
        labels = _labels_of(target)
        options["kinds"].add("bbox")
        options["boxes"] = boxes.convert("xyxy").bbox.detach().cpu().numpy()
        options["object_starts"] = np.array([0, len(boxes)])
        options["labels"] = labels.cpu().numpy() if isinstance(labels, torch.Tensor) else None
        options["to_remove"] = getattr(boxes, "to_remove", 0)
    if hasattr(maps := entries.get("semseg", target), "semseg"):
        options["semseg"] = lambda: ([maps.semseg[0].cpu().numpy()], maps.ignore_label)
    return Planner(size_wh, **options)


def _labels_of(target: Any) -> Any:
    if isinstance(target, ImageContainer):
        return getattr(target["label"], "tensor", None) if "label" in target else None
    return target.get_field("labels") if target.has_field("labels") else None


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
