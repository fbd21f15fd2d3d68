"""Draws the samples of Pet's batches: whole images, and top-down crops."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch

from pet_loader.cli._report import name_of
from pet_loader.cli._tile import LEFT, RIGHT, WHITE, Tile, colour_of
from pet_loader.datasets import COCOInstanceDataset, ConcatDataset
from pet_loader.structures import _densepose
from pet_loader.structures._keypoints import PERSON_PARTNERS
from pet_loader.transforms import Box2CS, Normalize, SSD_Resize, SSD_ToTensor, ToTensor
from pet_loader.transforms._torchvision.table import V1, V2, name_in
from pet_loader.transforms._torchvision.translate import in_sequence

_PERSON_LIMBS = (
    *((0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (11, 12)),
    *((5, 7), (7, 9), (5, 11), (11, 13), (13, 15)),
    *((6, 8), (8, 10), (6, 12), (12, 14), (14, 16)),
)
_ROUNDING = 0.05  # how far beyond 0..1 undoing a normalisation may lead
_LEAST_NAMED_SHARE = 0.02  # of a semantic map


def rgb_levels(image: torch.Tensor, dataset: Any) -> torch.Tensor:
    """Returns a dataset's (3, H, W) image as it was before normalising: (H, W, 3), on the host."""
    steps, pixels = steps_of(dataset), image.cpu().float().permute(1, 2, 0)
    for step in reversed(steps):
        if isinstance(step, Normalize) or name_in(step, V1, V2) == "Normalize":
            pixels = pixels * torch.as_tensor(step.std) + torch.as_tensor(step.mean)
        if isinstance(step, Normalize):
            pixels = pixels if step.mode.endswith("255") else pixels * 255
            pixels = pixels.flip(2) if step.mode.startswith("rgb") else pixels
    if any(isinstance(step, ToTensor | Normalize | SSD_ToTensor) for step in steps):
        return pixels.flip(2)  # ToTensor gives BGR
    if pixels.min() < -_ROUNDING:  # some step that we do not know has normalised it
        pixels = (pixels - pixels.min()) / (pixels.max() - pixels.min()).clamp(min=_ROUNDING)
    is_scaled = image.is_floating_point() and pixels.max() <= 1 + _ROUNDING
    return pixels[..., :3].expand(-1, -1, 3) * (255 if is_scaled else 1)


def steps_of(dataset: Any) -> list[Any]:
    """Returns the steps that a dataset gives its images."""
    first = dataset.datasets[0] if isinstance(dataset, ConcatDataset) else dataset
    joint, alone = getattr(first, "transforms", None), getattr(first, "transform", None)
    return list(in_sequence([joint] if alone is joint else [alone, joint]))


def semantic_names(dataset: Any) -> Sequence[str]:
    """Returns the names of a semantic map's labels, if the file's categories are known to be so."""
    options = dataset.ann_fields.get("semseg") or {}
    listed = options.get("num_classes") == len(dataset.classes)
    return dataset.classes if listed and options.get("semseg_format") != "poly" else ()


def pet_tiles(dataset: Any, batch: Any, height: int) -> Iterator[Tile]:
    """Yields a tile for each sample of a batch whose targets are containers, with its padding."""
    images, targets, idxs = batch
    for image, target, idx in zip(getattr(images, "tensors", images), targets, idxs, strict=True):
        member, target = dataset, target.to("cpu")
        if isinstance(dataset, ConcatDataset):
            number, idx = dataset.get_idxs(idx)
            member = dataset.datasets[number]
        tile = Tile(rgb_levels(image, member).numpy(), height)
        if isinstance(member, COCOInstanceDataset):
            tile.caption = f"image {member.ids[idx]}"
            _draw_instance(tile, target, member)
        elif hasattr(member, "ids"):
            tile.caption = f"image {member.ids[idx]}, {target.size[0]} x {target.size[1]}"
            _draw_image(tile, target, member)
        else:
            label = int(target["label"].tensor[0])
            tile.caption = name_of(label, () if _has_identities(member) else member.classes)
            if "soft_label" in target:
                tile.caption += f" {float(target['soft_label'][label]):.0%}"
            tile.caption += f", camera {int(target['camera'])}" if "camera" in target else ""
        yield tile


def _has_identities(dataset: Any) -> bool:
    return getattr(dataset, "_labels_are_ids", False)


def _steps(dataset: Any, kind: type) -> list[Any]:
    return [step for step in steps_of(dataset) if isinstance(step, kind)]


def _draw_image(tile: Tile, target: Any, dataset: Any) -> None:
    unpadded = 0, 0, *target.size
    if "semseg" in target:
        _draw_semantics(tile, target["semseg"], semantic_names(dataset))
    if "bbox" not in target:
        return
    boxes, labels = target["bbox"].convert("xyxy").bbox.numpy(), target["label"].tensor.tolist()
    if _steps(dataset, SSD_Resize):
        boxes = boxes * np.tile(target.size, 2)
    if "parsing" in target:
        for parts in target["parsing"].parsing.numpy():
            tile.labels(parts, 0, unpadded)
    elif "mask" in target:
        for number, label in enumerate(labels):
            mask = target["mask"][number].get_mask_tensor().numpy()
            tile.tint(0.5 * mask, colour_of(label), unpadded)
    if "uv" in target:
        for points, parts, box in zip(*target["uv"].to_tensors(), boxes, strict=True):
            tile.labels(parts.numpy(), 0, box)
            scale = (box[2:] - box[:2]) / _densepose.SIDE
            _draw_surface(tile, points.numpy()[:2].T * scale + box[:2], points[2].numpy())
    for box, label in zip(boxes, labels, strict=True):
        tile.box(box, colour_of(label), name_of(label, dataset.classes))
    if "keypoints" in target:
        for points, label in zip(target["keypoints"].keypoints.numpy(), labels, strict=True):
            _draw_skeleton(tile, points, dataset, label)


def _draw_semantics(tile: Tile, semantics: Any, names: Sequence[str]) -> None:
    labels = semantics.semseg[0].numpy()
    tile.labels(labels, semantics.ignore_label, (0, 0, *semantics.size))
    large = np.bincount(labels.ravel()) > _LEAST_NAMED_SHARE * labels.size
    for label in np.flatnonzero(large).tolist():
        if label != semantics.ignore_label:
            region = np.pad(labels == label, 1).astype(np.uint8)
            deepest = cv2.minMaxLoc(cv2.distanceTransform(region, cv2.DIST_L2, 3))[3]
            tile.tag(deepest, colour_of(label), name_of(label, names))


def _draw_instance(tile: Tile, target: Any, dataset: Any) -> None:
    label, size = int(target["label"]), np.array(target.size)
    unpadded = 0, 0, *target.size
    for key in "parsing", "uv_mask":
        if key in target:
            tile.labels(target[key].numpy(), 0, unpadded)
    if "mask" in target:
        mask = (target["mask"].numpy() > 0.5).astype(np.uint8)
        rim = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        tile.tint(rim if "parsing" in target else 0.5 * mask, WHITE, unpadded)
    if "uv" in target:
        _draw_surface(tile, target["uv"][:2].numpy().T, target["uv"][2].numpy())
    if "keypoints" in target and target["keypoints"].ndim == 3:
        _draw_heat(tile, target["keypoints"].numpy().max(axis=0), unpadded)
    if "keypoints_x" in target:
        across, down = target["keypoints_x"].numpy(), target["keypoints_y"].numpy()
        _draw_heat(tile, (down[:, :, None] * across[:, None]).max(axis=0), unpadded)
    if "joints" in target:
        joints = target["joints"].numpy()
        is_inside = ((joints[:, :2] >= 0) & (joints[:, :2] < size)).all(axis=1, keepdims=True)
        _draw_skeleton(tile, joints * is_inside, dataset, label)
    if not dataset.is_train:  # the crop is upright and about the box
        zoom = size[0] / (float(target["scale"][0]) * _steps(dataset, Box2CS)[0].pixel_std)
        sides = target["bbox"][2:].numpy() * zoom
        box = [*(size - sides) / 2, *(size + sides) / 2]
        tile.box(box, colour_of(label), name_of(label, dataset.classes))


def _draw_heat(tile: Tile, heat: np.ndarray, box: Sequence[float]) -> None:
    colours = cv2.applyColorMap((255 * heat).astype(np.uint8), cv2.COLORMAP_INFERNO)
    tile.tint(np.minimum(3 * heat, 0.85), colours[..., ::-1], box)


def _draw_surface(tile: Tile, xy: np.ndarray, patches: np.ndarray) -> None:
    for point, patch in zip(xy[patches > 0], patches[patches > 0], strict=True):
        tile.dot(point, colour_of(int(patch)), 1.5)


def _draw_skeleton(tile: Tile, points: np.ndarray, dataset: Any, label: int) -> None:
    """Draws (K, 3) keypoints. Of a mirrored pair the first is orange, and the second blue."""
    partners = dataset._schema.partners or range(len(points))
    limbs: Sequence[Any] = _PERSON_LIMBS
    if tuple(partners) != PERSON_PARTNERS:
        category = dataset.coco.cats[dataset.contiguous_id_to_category_id[label]]
        limbs = _limbs(category.get("skeleton"), len(points))
    for first, second in limbs:
        if points[first, 2] > 0 and points[second, 2] > 0:
            tile.line(points[first, :2], points[second, :2], WHITE)
    for joint in np.flatnonzero(points[:, 2] > 0):
        side = np.sign(partners[joint] - joint)
        tile.dot(points[joint, :2], (WHITE, LEFT, RIGHT)[side])


def _limbs(skeleton: Any, count: int) -> list[tuple[int, int]]:
    """Returns a category's limbs as pairs of indices. COCO counts joints from 1, others from 0."""
    listed = skeleton if isinstance(skeleton, list) else []
    pairs = [limb for limb in listed if isinstance(limb, list) and len(limb) == 2]
    pairs = [limb for limb in pairs if all(joint in range(count + 1) for joint in limb)]
    first = 0 if any(0 in limb for limb in pairs) else 1
    return [(int(a) - first, int(b) - first) for a, b in pairs if max(a, b) - first < count]
