"""Takes predictions back to the original images, in the form that `COCOeval` reads."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, COCOInstanceDataset
from pet_loader.samplers._wrapped import locate
from pet_loader.structures._rle import mask_api
from pet_loader.transforms._base import flatten, is_plannable, walk

_KEYS = {"bbox": "boxes", "segm": "masks", "keypoints": "keypoints"}
_UNDOABLE = (
    *(t.Resize, t.SSD_Resize, t.Xy2Xyz, t.Box2CS, t.Scale, t.Affine),
    *(t.ResizeBatch, t.Letterbox, t.UDPHeatmaps, t.SimCCLabels, t.RegressionLabels),
    *(t.ColorJitter, t.SSD_Distort, t.RandomErasing, t.Normalize, t.InstanceOperate),
    *(t.ToTensor, t.SSD_Init, t.SSD_ToTensor, t.ExtractTargetTensor),
)


def to_coco_results(
    dataset: Any,
    batch: Sequence[Any],
    predictions: Sequence[Mapping[str, Any]],
    iou_type: str = "bbox",
) -> list[list[dict[str, Any]]]:
    """Returns each sample's COCO results, in original pixels and with the file's own ids.

    Predictions have the units of the batch's targets: pixels of the transformed image (0..1 for
    boxes after `SSD_Resize`), and labels from 0 for containers or from 1 for the other forms.
    Crops, mirrors and rotations cannot be undone, so they are an error. A callable of your own
    is taken to do no more than resize.

        results = []
        for batch in loader:
            results += to_coco_results(dataset, batch, model(batch))
        found = dataset.coco.loadRes(sum(gather_results(loader, results), []))

    Args:
        dataset: The loader's dataset.
        batch: The `(images, targets, idxs)` that the model saw.
        predictions: A dict for each sample, as torchvision's detectors give: `scores` and `labels`
            of shape (n,), and what `iou_type` needs. That is xyxy `boxes` (n, 4); or `masks`
            (n, H, W) or (n, 1, H, W) in 0..1, at the image's or the padded batch's size; or
            `keypoints` (n, K, 3). A top-down sample has only `keypoints` (K, 3) and one score.
        iou_type: "bbox", "segm" or "keypoints", as `COCOeval` will get it.
    """
    if iou_type not in _KEYS:
        raise ValueError(f"iou_type is one of {tuple(_KEYS)}, got {iou_type!r}.")
    images, targets, idxs = batch
    if len(predictions) != len(idxs):
        raise ValueError(f"Got {len(predictions)} predictions for {len(idxs)} samples.")
    sizes_hw = getattr(images, "image_sizes", None) or [image.shape[1:] for image in images]
    results = []
    for size_hw, target, idx, prediction in zip(sizes_hw, targets, idxs, predictions, strict=True):
        member, idx = _member(dataset, idx)
        values, scores = _entry(prediction, _KEYS[iou_type]), _entry(prediction, "scores")
        if isinstance(member, COCOInstanceDataset):
            if iou_type != "keypoints":
                raise ValueError(f"Top-down crops give 'keypoints' results, not {iou_type!r}.")
            fields, labels = _from_crop(member, target, values, size_hw), target["label"]
        else:
            if iou_type == "segm" and len(values):
                _check_mask_size(values.shape[-2:], size_hw, getattr(images, "tensors", None))
            fields = _from_image(member, idx, iou_type, values, size_hw)
            labels = _entry(prediction, "labels") - _first_label(target)
        columns = fields, _category_ids(member, labels), scores.reshape(-1).tolist()
        if len(set(map(len, columns))) > 1:
            raise ValueError(
                f"A prediction's {_KEYS[iou_type]}, labels and scores differ in number: "
                f"{[*map(len, columns)]}."
            )
        key = "segmentation" if iou_type == "segm" else iou_type
        results.append(
            [
                {"image_id": member.ids[idx], "category_id": category, key: field, "score": score}
                for field, category, score in zip(*columns, strict=True)
            ]
        )
    return results


def _member(dataset: Any, idx: int) -> tuple[COCODataset | COCOInstanceDataset, int]:
    """Returns the dataset that holds an item, and its index there, if its geometry is known."""
    dataset, idx = locate(dataset, idx)
    if not isinstance(dataset, COCODataset | COCOInstanceDataset):
        raise TypeError(f"COCO results need a COCO dataset, got {type(dataset).__name__}.")
    steps = filter(is_plannable, walk(flatten(dataset.transforms)))
    lossy = [type(step).__name__ for step in steps if not isinstance(step, _UNDOABLE)]
    resizes = (t.Letterbox, t.Resize, t.SSD_Resize, t.ResizeBatch)
    if _steps_of(dataset, t.Letterbox) and len(_steps_of(dataset, resizes)) > 1:
        lossy.append("a Letterbox beside another resize")
    if getattr(dataset, "mosaic_prob", 0) > 0:
        lossy.append("a mosaic")
    if lossy:
        raise ValueError(
            f"Predictions cannot be taken back through {' and '.join(lossy)}. Evaluate on "
            "build_dataset(cfg, is_train=False), with transforms that only resize."
        )
    return dataset, idx


def _steps_of(dataset: Any, kinds: Any) -> list[Any]:
    return [step for step in flatten(dataset.transforms) if isinstance(step, kinds)]


def _first_label(target: Any) -> int:
    """Returns the label of the first class, which depends on the target's form.

    The form is told by what the target holds, since an adapter may have changed its class.
    """
    if hasattr(target, "get_field"):
        return 1
    for key, first in ("bbox", 0), ("boxes", 1):
        with contextlib.suppress(LookupError, TypeError):
            if target[key] is not None:
                return first
    raise TypeError(
        f"A target of type {type(target).__name__} does not tell how its labels are numbered. "
        "Pass a batch with containers, box lists or torchvision's dicts."
    )


def _entry(prediction: Mapping[str, Any], key: str) -> torch.Tensor:
    if key not in prediction:
        raise ValueError(f"A prediction needs '{key}', but has only {list(prediction)}.")
    return torch.as_tensor(prediction[key]).detach()


def _category_ids(dataset: COCODataset | COCOInstanceDataset, labels: torch.Tensor) -> list[Any]:
    ids = dataset.contiguous_id_to_category_id
    try:
        return [ids[label] for label in labels.reshape(-1).tolist()]
    except KeyError:
        raise ValueError(
            f"A predicted label is not one of the dataset's {len(ids)} classes. Number labels as "
            "the targets do: from 0 in containers, and from 1 in the other forms."
        ) from None


def _from_image(
    dataset: COCODataset, idx: int, iou_type: str, values: torch.Tensor, size_hw: Sequence[int]
) -> list[Any]:
    if not len(values):
        return []
    info = dataset.get_img_info(idx)
    original_wh = np.array([info["width"], info["height"]])
    for letterbox in _steps_of(dataset, t.Letterbox):
        size_hw = letterbox._filled(original_wh)[::-1].tolist()  # the rest is padding
    if iou_type == "segm":
        return [_encoded(mask, size_hw, (info["height"], info["width"])) for mask in values]
    numbers, ratios = _numbers(values), original_wh / tuple(size_hw)[::-1]
    if iou_type == "keypoints":
        numbers[..., :2] *= ratios
        return numbers.reshape(len(numbers), -1).tolist()
    if _steps_of(dataset, t.SSD_Resize):
        ratios = original_wh
    near, far = numbers[:, :2] * ratios, numbers[:, 2:] * ratios
    return np.hstack([near, far - near + dataset._schema.to_remove]).tolist()


def _from_crop(
    dataset: COCOInstanceDataset, target: Any, points: torch.Tensor, size_hw: Sequence[int]
) -> list:
    (framing,), warps = _steps_of(dataset, t.Box2CS), _steps_of(dataset, t.Affine)
    warp = t.Affine(tuple(size_hw)[::-1], udp=any(step.udp for step in warps))
    zoom = warp._zoom(_numbers(target["scale"])[None], framing.pixel_std)
    numbers = _numbers(points).reshape(-1, 3)
    numbers[:, :2] = (numbers[:, :2] - warp._middle()) / zoom + _numbers(target["center"])
    return [numbers.ravel().tolist()]


def _numbers(values: torch.Tensor) -> np.ndarray:
    return values.to("cpu", torch.float64, copy=True).numpy()


def _check_mask_size(
    found: Sequence[int], size_hw: Sequence[int], padded: torch.Tensor | None
) -> None:
    sizes = [tuple(size_hw)]
    if padded is not None:
        sizes.append(tuple(padded.shape[-2:]))
    if tuple(found) not in sizes:
        raise ValueError(
            f"Masks of {tuple(found)} have neither their image's size nor the padded batch's: "
            f"{sizes}. Paste each mask into the transformed image first."
        )


def _encoded(mask: torch.Tensor, size_hw: Sequence[int], original_hw: Sequence[int]) -> dict:
    height, width = size_hw
    shown = mask[..., :height, :width].reshape(1, 1, height, width).float()
    pixels = functional.interpolate(shown, tuple(original_hw), mode="bilinear")[0, 0] >= 0.5
    rle = mask_api().encode(np.asfortranarray(pixels.cpu().numpy(), np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}
