"""What the planners of torchvision's steps share: the item's present form, and its fills."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from PIL import Image

from pet_loader._plan.recording import Form
from pet_loader._plan.scene import Scene


class Untranslated(Exception):
    """Says what about a step has no plan. The message follows the step's name."""


def require(condition: object, problem: str) -> None:
    """Raises `Untranslated` unless a condition holds."""
    if not condition:
        raise Untranslated(problem)


def form_of(scene: Scene) -> Form:
    """Returns the item's form, also after one of our own steps has made a tensor."""
    form = scene._shared.form
    if scene._shared.format is not None and form.dtype == torch.uint8:
        form.holder, form.dtype = "Tensor", torch.float32
    return form


def has_tv_boxes(scene: Scene) -> bool:
    """Tells whether the targets are torchvision's boxes, and not Pet's or none."""
    return scene._schema.tv_tensors and "bbox" in scene._schema.kinds


def mean_and_std(scene: Scene) -> np.ndarray:
    """Returns what takes levels to the image's present values: (2, 3), in its channel order."""
    present = scene._shared.format
    return np.array([[0.0] * 3, [1.0] * 3] if present is None else [present.mean, present.std])


@contextmanager
def on_levels(scene: Scene) -> Iterator[None]:
    """Lets a linear step on a float image be recorded, which is done to its 8-bit levels."""
    shared, present = scene._shared, scene._shared.format
    shared.format = None
    try:
        yield
    finally:
        shared.format = present


def as_levels(scene: Scene, value: Any) -> tuple[int, ...]:
    """Returns one value, or one for each channel of the image as it is now, as RGB levels."""
    values = np.ravel(0 if value is None else value)
    require(len(values) in (1, form_of(scene).channels), f"has a fill of {len(values)} values")
    mean, std = mean_and_std(scene)
    present = scene._shared.format
    levels = np.rint(values * std + mean) if present else np.trunc(values * std)
    require(((levels >= 0) & (levels <= 255)).all(), f"has the fill {value}, beyond 8-bit colours")
    return tuple(levels.astype(int).tolist()[:: -1 if present and present.bgr else 1])


def fill_of(step: Any, scene: Scene) -> tuple[int, ...]:
    """Returns a step's fill for the image. It may have another for each type."""
    from torchvision import tv_tensors

    fills = getattr(step, "_fill", {"others": step.fill})
    kinds = {"PIL": Image.Image, "Tensor": torch.Tensor, "Image": tv_tensors.Image}
    if scene._schema.tv_tensors and "mask" in scene._schema.kinds:
        of_masks = fills.get(tv_tensors.Mask, fills.get("others"))
        require(not np.any(of_masks), f"fills masks with {of_masks}, not with 0")
    return as_levels(scene, fills.get(kinds[form_of(scene).holder], fills.get("others")))


def interpolation_of(step: Any) -> str:
    """Returns the name of a step's filter, which it may hold as an enum or as Pillow's number."""
    given = step.interpolation
    if isinstance(given, int):
        return Image.Resampling(given).name.lower()
    return str(getattr(given, "value", given))
