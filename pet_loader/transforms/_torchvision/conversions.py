"""torchvision's conversions of an image's type and range, and its steps on boxes alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from dali_pipes.kernels.erase import GAINS, OFFSETS
from dali_pipes.program import TensorFormat
from dali_pipes.target_plan import Op
from pet_loader._base.draws import Draws
from pet_loader._plan.recording import Form
from pet_loader._plan.scene import Scene
from pet_loader.transforms._torchvision.state import form_of, has_tv_boxes, mean_and_std, require

_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64
_BOX_FORMATS = "XYXY", "XYWH", "CXCYWH"


def nothing(step: Any, scene: Scene, draws: Draws) -> None:
    pass


def to_image(step: Any, scene: Scene, draws: Draws) -> None:
    _changing(scene).holder = "Image"


def pil_to_tensor(step: Any, scene: Scene, draws: Draws) -> None:
    require(form_of(scene).holder == "PIL", "gets a tensor")
    _changing(scene).holder = "Tensor"


def to_tensor(step: Any, scene: Scene, draws: Draws) -> None:
    pil_to_tensor(step, scene, draws)
    _convert(scene, torch.float32, scales=True)


def to_pil_image(step: Any, scene: Scene, draws: Draws) -> None:
    require(form_of(scene).dtype == torch.uint8 and step.mode is None, "gets floats, or a mode")
    _changing(scene).holder = "PIL"


def to_pure_tensor(step: Any, scene: Scene, draws: Draws) -> None:
    form = _changing(scene)
    form.is_pure = True
    if form.holder == "Image":
        form.holder = "Tensor"


def convert_image_dtype(step: Any, scene: Scene, draws: Draws) -> None:
    require(not has_tv_boxes(scene), "converts the boxes too; use ToDtype")
    _convert(scene, step.dtype, scales=True)


def to_dtype(step: Any, scene: Scene, draws: Draws) -> None:
    from torchvision import tv_tensors

    if not isinstance(step.dtype, Mapping):
        _convert(scene, step.dtype, scales=step.scale)
        return

    def dtype_for(kind: type) -> torch.dtype | None:
        require(kind in step.dtype or "others" in step.dtype, f"has no dtype for {kind.__name__}")
        return step.dtype.get(kind, step.dtype.get("others"))

    form = _changing(scene)
    if has_tv_boxes(scene) and not form.is_pure:
        require(dtype_for(tv_tensors.BoundingBoxes) is None, "converts the boxes")
        if "keypoints" in scene._schema.kinds:
            require(dtype_for(tv_tensors.KeyPoints) is None, "converts the keypoints")
        if "mask" in scene._schema.kinds:
            form.mask_dtype = dtype_for(tv_tensors.Mask) or form.mask_dtype
    dtype = dtype_for(tv_tensors.Image if form.holder == "Image" else torch.Tensor)
    if dtype is not None:
        _convert(scene, dtype, scales=step.scale)


def normalize(step: Any, scene: Scene, draws: Draws) -> None:
    form, mean, std = _changing(scene), np.ravel(step.mean), np.ravel(step.std)
    require(form.dtype in _FLOATS, "gets no floats")
    require({len(mean), len(std)} <= {1, form.channels}, "has not one value for each channel")
    require((std > 0).all(), "has a std that is not positive")
    _shift_and_divide(scene, mean, std)


def convert_box_format(step: Any, scene: Scene, draws: Draws) -> None:
    if "bbox" in scene._schema.kinds:
        name = str(getattr(step.format, "name", step.format)).upper()
        require(has_tv_boxes(scene), "gets Pet's boxes")
        require(name in _BOX_FORMATS, f"makes {name} boxes")
        _changing(scene).box_format = name


def clamp_boxes(step: Any, scene: Scene, draws: Draws) -> None:
    if step.clamping_mode is not None:
        scene._add_op(Op.CLIP, scene.size_wh - scene._schema.to_remove)


def sanitize_boxes(step: Any, scene: Scene, draws: Draws) -> None:
    require("bbox" in scene._schema.kinds, "gets no boxes")
    if scene._schema.tv_tensors:
        require(_filters_just_labels(step, scene), "has a labels_getter that is not for the labels")
    boxes = scene.boxes
    sides, limits = boxes[:, 2:] - boxes[:, :2], np.tile(scene.size_wh[scene.box_rows], 2)
    is_large = (sides >= step.min_size).all(axis=1) & (sides.prod(axis=1) >= step.min_area)
    scene.keep(is_large & ((boxes >= 0) & (boxes <= limits)).all(axis=1))


def _filters_just_labels(step: Any, scene: Scene) -> bool:
    labels = torch.zeros(0, dtype=torch.int64)
    target = {"labels": labels} if form_of(scene).has_labels else {}
    try:
        found = step._labels_getter((None, target))
    except Exception:  # it wants another entry
        return False
    found = found if isinstance(found, list | tuple) else [] if found is None else [found]
    return list(map(id, found)) == list(map(id, target.values()))


def _changing(scene: Scene) -> Form:
    scene._require_all_rows()
    return form_of(scene)


def _convert(scene: Scene, dtype: torch.dtype, *, scales: bool) -> None:
    form = _changing(scene)
    require(form.holder != "PIL", "gets a PIL image")
    require(dtype in _FLOATS or dtype == form.dtype, f"makes {dtype} of {form.dtype}")
    if form.dtype == torch.uint8 and dtype in _FLOATS:
        scene._shared.format = TensorFormat(bgr=False)
        _shift_and_divide(scene, 0, 255 if scales else 1)
    form.dtype = dtype


def _shift_and_divide(scene: Scene, mean: ArrayLike, std: ArrayLike) -> None:
    shared, (old_mean, old_std) = scene._shared, mean_and_std(scene)
    shared.format = replace(
        shared.format or TensorFormat(),
        mean=tuple((old_mean + old_std * mean).tolist()),
        std=tuple((old_std * std).tolist()),
    )
    if (erased := shared.erased) is not None:
        erased[:, OFFSETS] = (erased[:, OFFSETS] - mean) / std
        erased[:, GAINS] /= std
