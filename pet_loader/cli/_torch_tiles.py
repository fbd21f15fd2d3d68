"""Draws an `(image, target)` pair as torchvision's datasets give it."""

import sys
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from PIL import Image

from pet_loader.cli._pet_tiles import rgb_levels
from pet_loader.cli._report import name_of
from pet_loader.cli._tile import LEFT, RIGHT, WHITE, Tile, colour_of
from pet_loader.transforms._torchvision.table import V2, name_in
from pet_loader.transforms._torchvision.translate import in_sequence


def class_names(dataset: Any) -> Sequence[str]:
    """Returns the name of each label, as far as a dataset tells."""
    datasets = sys.modules.get("torchvision.datasets")
    if isinstance(dataset, getattr(datasets, "CocoDetection", ())) and hasattr(dataset, "coco"):
        names = {key: each.get("name", key) for key, each in dataset.coco.cats.items()}
        return [
            str(names.get(label, label)) for label in range(min(max(names, default=0), 10**5) + 1)
        ]
    if isinstance(dataset, getattr(datasets, "VOCDetection", ())):
        from torchvision.tv_tensors._dataset_wrapper import VOC_DETECTION_CATEGORIES

        return VOC_DETECTION_CATEGORIES
    return list(map(str, getattr(dataset, "classes", ())))


def torch_tile(dataset: Any, sample: Any, height: int) -> Tile:
    """Returns a sample's image, with its class or with the objects of its dict."""
    image, target = (*sample, None)[:2] if isinstance(sample, tuple | list) else (sample, None)
    if isinstance(image, Mapping):  # one dict for all, as Hugging Face's datasets give
        target, image = image, image.get("pixel_values", image.get("image"))
    tile, names = Tile(_pixels(image, dataset), height), class_names(dataset)
    if isinstance(target, Integral) or getattr(target, "ndim", None) == 0:
        tile.caption = name_of(int(target), names)  # type: ignore[arg-type]
    elif isinstance(target, Mapping):
        tile.caption = f"image {target['image_id']}" if "image_id" in target else ""
        if torch.is_tensor(target.get("boxes")):
            target = {**target, "boxes": _xyxy(target["boxes"].to("cpu"), dataset)}
            _draw_objects(tile, target, names, getattr(dataset, "flip_idx", None))
    return tile


def _pixels(image: Any, dataset: Any) -> np.ndarray:
    if isinstance(image, Image.Image):
        return np.asarray(image.convert("RGB"))
    if isinstance(image, np.ndarray) and image.ndim in (2, 3):
        image = torch.tensor(np.atleast_3d(image)).permute(2, 0, 1)
    if not torch.is_tensor(image) or image.ndim != 3 or len(image) not in (1, 3, 4):
        raise TypeError(f"A preview needs samples that begin with an image, got {image!r:.80}.")
    return rgb_levels(image, dataset).numpy()


def _xyxy(boxes: Any, dataset: Any) -> torch.Tensor:
    """Returns boxes as corners. Plain tensors have the format that the pipeline gave them last."""
    steps = in_sequence([getattr(dataset, "transforms", None)])
    formats = [step.format for step in steps if name_in(step, V2) == "ConvertBoundingBoxFormat"]
    formats += [boxes.format] if hasattr(boxes, "format") else []
    if not formats:
        return boxes
    from torchvision.transforms.v2.functional import convert_bounding_box_format

    return convert_bounding_box_format(boxes.as_subclass(torch.Tensor), formats[-1], "XYXY")


def _draw_objects(
    tile: Tile, target: Mapping[str, Any], names: Sequence[str], partners: Sequence[int] | None
) -> None:
    boxes = target["boxes"]
    labels = torch.as_tensor(target.get("labels", [0] * len(boxes))).tolist()
    for mask, label in zip(target.get("masks", ()), labels, strict=False):
        tile.tint(0.5 * mask.cpu().numpy(), colour_of(label))
    for box, label in zip(boxes.numpy(), labels, strict=False):
        tile.box(box, colour_of(label), name_of(label, names))
    for number, points in enumerate(target.get("keypoints", ())):
        flags = target["visibility"][number].tolist() if "visibility" in target else None
        for joint, xy in enumerate(points.cpu().numpy()[:, :2]):
            side = np.sign(partners[joint] - joint) if partners else 0
            if flags is None or flags[joint]:
                tile.dot(xy, (WHITE, LEFT, RIGHT)[side])
