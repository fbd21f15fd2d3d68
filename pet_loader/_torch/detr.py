"""The batches that DETR and its descendants take in Hugging Face's transformers."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from pet_loader.structures import to_image_list


def detr_collate(samples: Sequence[tuple[torch.Tensor, Mapping[str, Any]]]) -> dict[str, Any]:
    """A `collate_fn` for `(image, target)` pairs with torchvision's targets, for `model(**batch)`.

    Returns:
        "pixel_values" (B, C, H, W), padded with 0 at the right and bottom; "pixel_mask" (B, H, W)
        int64, 1 on the image; and "labels", a dict for each image. That has "class_labels", "boxes"
        as cxcywh in shares of the unpadded image, its "size" (height, width), and if the target has
        them "masks" and "image_id". Boxes that are plain tensors must be xyxy.
    """
    images = to_image_list([image.as_subclass(torch.Tensor) for image, _ in samples])
    pixel_mask = torch.zeros_like(images.tensors[:, 0], dtype=torch.int64)
    for mask, (height, width) in zip(pixel_mask, images.image_sizes, strict=True):
        mask[:height, :width] = 1
    labels = [_labels(image, target) for image, target in samples]
    return {"pixel_values": images.tensors, "pixel_mask": pixel_mask, "labels": labels}


def _labels(image: torch.Tensor, target: Mapping[str, Any]) -> dict[str, Any]:
    from torchvision.ops import box_convert

    if not isinstance(target, Mapping) or not ("boxes" in target or target.keys() == {"image_id"}):
        raise TypeError(
            f"detr_collate needs targets with boxes and labels, got {target!r:.80}. Wrap "
            "torchvision's dataset with wrap_dataset_for_transforms_v2."
        )
    height, width = image.shape[-2:]
    given = target.get("boxes", torch.empty(0, 4, device=image.device))
    box_format = given.format.name.lower() if hasattr(given, "format") else "xyxy"
    boxes = box_convert(given.as_subclass(torch.Tensor).float(), box_format, "cxcywh").clone()
    boxes[:, 0::2] /= width
    boxes[:, 1::2] /= height
    no_classes = torch.empty(0, dtype=torch.int64, device=image.device)
    labels = {
        "class_labels": target["labels"] if len(boxes) else no_classes,
        "boxes": boxes,
        "size": torch.tensor([height, width]),
    }
    if "masks" in target:
        labels["masks"] = target["masks"].as_subclass(torch.Tensor)
    if isinstance(target.get("image_id"), int):
        labels["image_id"] = torch.tensor([target["image_id"]])
    return labels
