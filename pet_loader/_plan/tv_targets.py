"""Targets in torchvision's form: a dict of `tv_tensors`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from pet_loader._base import ragged
from pet_loader._plan.planes import pixels_of
from pet_loader._plan.samples import Samples, objects_array
from pet_loader.structures._rings import Rings


def with_drawn_masks(samples: Samples) -> Samples:
    """Returns samples whose polygons are drawn at the source's size, before any transform."""
    if samples.rings is None:
        return samples
    sizes = samples.size_wh[ragged.owners(samples.object_starts)].tolist()
    return with_masks(samples, [partial(_drawn, samples.rings, *pair) for pair in enumerate(sizes)])


def with_masks(samples: Samples, loads: list[Any]) -> Samples:
    """Returns samples whose objects have the planes that `loads` give."""
    no_rings = Rings.from_lists([] for _ in loads)
    dense = np.ones(len(samples.paths), bool)
    return replace(samples, rings=no_rings, bitmaps=objects_array(loads), dense=dense)


def host_target(samples: Samples, row: int) -> dict[str, Any]:
    """Returns the objects of one row, whose ops have been applied, as torchvision takes them."""
    from torchvision import tv_tensors

    objects, size_hw = samples.objects(row), tuple(samples.size(row)[::-1])
    target = {}
    if samples.boxes is not None:
        boxes = samples.boxes[objects]
        target["boxes"] = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size_hw)
    target["labels"] = torch.from_numpy(samples.labels[objects])
    if samples.bitmaps is not None:
        planes = [pixels_of(load({})) for load in samples.bitmaps[objects]]
        target["masks"] = tv_tensors.Mask(np.array(planes, np.uint8).reshape(-1, *size_hw))
    if samples.keypoints is not None:
        points = torch.from_numpy(samples.keypoints[objects])
        xy = points[..., :2].contiguous()
        target["keypoints"] = tv_tensors.KeyPoints(xy, canvas_size=size_hw)
        target["visibility"] = points[..., 2].to(torch.int64)
    return target


def _drawn(rings: Rings, position: int, size_wh: list[int], files: object) -> np.ndarray:
    return rings.span(position, position + 1).as_written().rasterize(*size_wh)[0]
