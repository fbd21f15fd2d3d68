"""The pipelines of the DETR family, in torchvision's v2 transforms."""

import contextlib
import io
import random
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from torchvision import datasets
from torchvision.transforms import v2

from benchmarks.oracles import Oracle
from pet_loader.config._tree import Config


def rtdetr(cfg: Config, ours: Any) -> Oracle:
    """Returns D-FINE's pipeline, whose `collate_fn` resizes each batch a second time."""
    sides = cfg.TRAIN.RESIZE_BATCH.SIDES
    base = max(sides, key=sides.count)
    steps = [
        v2.RandomPhotometricDistort(p=0.5),
        v2.RandomZoomOut(fill=0),
        v2.RandomApply([v2.RandomIoUCrop()], p=0.8),
        v2.SanitizeBoundingBoxes(min_size=1),
        v2.RandomHorizontalFlip(),
        v2.Resize((base, base)),
        v2.SanitizeBoundingBoxes(min_size=1),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
    ]
    return Oracle(_coco(ours, steps), partial(_resized, sides), _moved)


def detr(cfg: Config, ours: Any) -> Oracle:
    """Returns DETR's choice between a resize and a resize, a crop and a resize."""
    resize, crop = cfg.TRAIN.RESIZE, cfg.TRAIN.RESIZE_AND_CROP
    last = v2.RandomShortestSize(resize.SCALES, resize.MAX_SIZE)
    cropping = [v2.RandomShortestSize(crop.SHORT_SIDES), partial(_crop, *crop.CROP_SIDES), last]
    steps = [
        v2.RandomHorizontalFlip(),
        v2.RandomChoice([last, v2.Compose(cropping)]),
        v2.SanitizeBoundingBoxes(),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(cfg.DATA.PIXEL_MEAN, cfg.DATA.PIXEL_STD),
    ]
    return Oracle(_coco(ours, steps), _padded, _moved)


def _crop(low: int, high: int, image: Any, target: Any) -> Any:
    """Cuts a window whose size is drawn, for which v2 has no class."""
    size = [random.randint(min(low, side), min(high, side)) for side in image.size[::-1]]
    return v2.RandomCrop(size)(image, target)


def _coco(ours: Any, steps: list[Any]) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        coco = datasets.CocoDetection(ours.root, ours.ann_file, transforms=v2.Compose(steps))
    labels = {category: label for label, category in ours.contiguous_id_to_category_id.items()}
    for objects in coco.coco.imgToAnns.values():  # as both projects do, it leaves out the crowds
        objects[:] = [each for each in objects if not each.get("iscrowd")]
        for each in objects:
            each["category_id"] = labels[each["category_id"]]
    coco.ids = list(ours.ids)
    return datasets.wrap_dataset_for_transforms_v2(coco, ["boxes", "labels"])


def _resized(sides: list[int], samples: list[Any]) -> Any:
    images, targets = zip(*samples, strict=True)
    stacked, side = torch.stack(images), random.choice(sides)
    zoom = side / stacked.shape[-1]
    return functional.interpolate(stacked, side), [
        t | {"boxes": t["boxes"] * zoom} for t in targets
    ]


def _padded(samples: list[Any]) -> Any:
    images, targets = zip(*samples, strict=True)
    height, width = (max(image.shape[axis] for image in images) for axis in (1, 2))
    batch = torch.zeros(len(images), 3, height, width)
    for image, padded in zip(images, batch, strict=True):
        padded[:, : image.shape[1], : image.shape[2]] = image
    return batch, targets


def _moved(batch: Any, device: torch.device) -> Any:
    images, targets = batch
    return images.to(device), [{key: t[key].to(device) for key in t} for t in targets]
