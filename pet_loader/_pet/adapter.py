"""Rebuilds batches from a model's own classes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pet_loader import structures as ours

_Class = Callable[..., Any] | None


@dataclass(frozen=True, kw_only=True)
class ClassAdapter:
    """An `adapter` for models that check `isinstance` against their own structures.

    Each class is called as Pet's is, on the batch's own tensors; the adapter copies none.
    Structures whose class is not given stay as they are.

        adapter = ClassAdapter(image_list=ImageList, box_list=BoxList)
        loader = make_train_data_loader(cfg, dataset, adapter=adapter)

    Args:
        image_list: Takes `(tensors, image_sizes)`.
        box_list: Takes `(bbox, image_size, mode)`, and has `add_field`.
        image_container: Takes `(size)`, and has `__setitem__` and `add_extra_data`.
        label: Takes `(size, labels)`.
        keypoints: Takes `(keypoints, size)`.
        segmentation_mask: Takes `(instances, size, mode)`. Polygons come as lists of numbers.
    """

    image_list: _Class = None
    box_list: _Class = None
    image_container: _Class = None
    label: _Class = None
    keypoints: _Class = None
    segmentation_mask: _Class = None

    def __call__(self, batch: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
        images, targets, idxs = batch
        return (
            self._rebuild(images),
            ours.Targets(map(self._rebuild, targets), getattr(targets, "_whole", None)),
            idxs,
        )

    def _rebuild(self, value: Any) -> Any:
        if isinstance(value, ours.ImageList) and self.image_list:
            return self.image_list(value.tensors, value.image_sizes)
        if isinstance(value, ours.BoxList):
            return self._boxes(value)
        if isinstance(value, ours.ImageContainer):
            return self._container(value)
        if isinstance(value, ours.Label) and self.label:
            return self.label(value.size, value.tensor)
        if isinstance(value, ours.Keypoints) and self.keypoints:
            return self.keypoints(value.keypoints, value.size)
        if isinstance(value, ours.SegmentationMask) and self.segmentation_mask:
            held = value.instances
            masks = _as_lists(held) if isinstance(held, ours.PolygonList) else held.masks
            return self.segmentation_mask(masks, value.size, value.mode)
        return value

    def _boxes(self, value: ours.BoxList) -> Any:
        boxes = value.copy_with_fields([])
        if self.box_list:
            boxes = self.box_list(value.bbox, value.size, value.mode)
        for name, field in value.extra_fields.items():
            boxes.add_field(name, self._rebuild(field))
        return boxes

    def _container(self, value: ours.ImageContainer) -> Any:
        container = (self.image_container or ours.ImageContainer)(value.size)
        for key, entry in value.items():
            if key in value._extra:
                container.add_extra_data(key, entry)
            else:
                container[key] = self._rebuild(entry)
        return container


def _as_lists(objects: ours.PolygonList) -> list[list[list[float]]]:
    # maskrcnn-benchmark drops an object without polygons, and gives its box the next one's mask.
    return [[ring.tolist() for ring in each.polygons] or [[0.0] * 6] for each in objects]
