"""Batches from single samples, and the forms that targets take."""

from collections.abc import Iterable
from typing import Any

from pet_loader.structures import ImageContainer, Targets, to_image_list


class BatchCollator:
    """Turns `(image, target, idx)` samples into `(images, targets, idxs)`.

    Args:
        size_divisible: What the padded size is a multiple of. If negative, the images stay a
            tuple and are not padded.
    """

    def __init__(self, size_divisible: int = 0):
        self.size_divisible = size_divisible

    def __call__(self, batch: Iterable[tuple[Any, Any, int]]) -> tuple[Any, Any, Any]:
        images, targets, idxs = zip(*batch, strict=True)
        if self.size_divisible < 0:
            return images, Targets(targets), idxs
        return to_image_list(images, self.size_divisible), Targets(targets), idxs


def in_form(target: Any, form: str, image_id: Any) -> Any:
    """Returns a target as `DATA.FORMAT.TARGET` asks. Only an `ImageContainer` is converted."""
    if form == "container" or not isinstance(target, ImageContainer):
        return target
    if form == "boxlist":
        return target.to_boxlist()
    fields: dict[str, Any] = {
        "boxes": target["bbox"].convert("xyxy").bbox,
        "labels": target["label"].tensor + 1,
        "image_id": image_id,
    }
    if "mask" in target:
        fields["masks"] = target["mask"].convert("mask").instances.masks
    if "keypoints" in target:
        fields["keypoints"] = target["keypoints"].keypoints
    for key in {"parsing", "semseg"}.intersection(target.keys()):
        fields[key] = getattr(target[key], key)
    if "uv" in target:
        fields["uv"] = target["uv"]
    return fields
