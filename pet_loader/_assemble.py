"""Says which targets a batch needs, and wraps the results in structures."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.plan import PixelPlan, TargetPlan
from pet_loader._collate import in_form
from pet_loader.datasets._samples import Samples, Schema
from pet_loader.engine._execute import Work
from pet_loader.engine._numpy_targets import move_vertices
from pet_loader.structures import (
    BinaryMaskList,
    BoxList,
    ImageContainer,
    ImageList,
    Label,
    PolygonList,
    SegmentationMask,
)
from pet_loader.structures._container import Deferred
from pet_loader.structures._rings import Rings
from pet_loader.transforms._direct import replay
from pet_loader.transforms._planner import Instances

Results = Mapping[str, torch.Tensor]

_INSTANCE_KEYS = "label", "image_id", "center", "scale", "score", "bbox"


def image_work(
    pixels: PixelPlan,
    samples: Samples,
    rows: slice,
    ops: np.ndarray,
    idxs: Sequence[int],
    form: str,
) -> Work:
    """Returns the work for a batch of whole images, which are `rows` of `samples`."""
    starts = samples.object_starts[rows.start : rows.stop + 1]
    objects = slice(starts[0], starts[-1])
    starts = starts - starts[0]
    image_ids = samples.image_ids[rows]
    copied = {"label": samples.labels[objects]}
    if form == "torchvision":
        copied |= _id_column(image_ids)
    rings = None
    if samples.rings is not None and samples.dense is not None:
        rings = samples.rings.span(objects.start, objects.stop)
        for row in np.flatnonzero(samples.dense[rows] | (form == "torchvision")).tolist():
            masks = replay(samples.masks(rows.start + row), ops[row]).convert("mask")
            copied[f"masks{row}"] = masks.instances.masks.numpy()
    plan = TargetPlan(
        ops=ops,
        object_starts=starts,
        boxes=samples.boxes[objects],
        vertices=None if rings is None else rings.vertices,
        vertex_starts=None if rings is None else rings.ring_starts[rings.object_starts[starts]],
        copied=copied,
        **_keypoints(samples, objects),
    )
    bounds = starts.tolist()

    def target(results: Results, device: torch.device, row: int, size: tuple[int, int]) -> Any:
        first, last = bounds[row : row + 2]
        view = _ImageView(results, samples.schema, rings, ops, row, first, last, size)
        image_id = results["image_id"][row] if "image_id" in copied else image_ids[row]
        return in_form(view.container(device), form, image_id)

    return Work(pixels, plan, partial(_batch, pixels, idxs, target))


def instance_work(
    pixels: PixelPlan,
    samples: Samples,
    rows: slice,
    ops: np.ndarray,
    idxs: Sequence[int],
    planned: Instances,
) -> Work:
    """Returns the work for a batch of object crops, which are `rows` of `samples`."""
    image_ids = samples.image_ids[rows]
    columns = {
        "center": planned.center,
        "scale": planned.scale,
        "score": samples.scores,
        "bbox": samples.boxes,
    }
    copied = {k: np.asarray(v)[rows].astype(np.float32) for k, v in columns.items()}
    copied |= {"label": samples.labels[rows], **_id_column(image_ids)}
    plan = TargetPlan(ops=ops, object_starts=np.arange(len(idxs) + 1), copied=copied)
    sources = {key: key for key in _INSTANCE_KEYS}
    if planned.heatmaps is not None and samples.keypoints is not None:
        plan = replace(plan, heatmaps=planned.heatmaps, **_keypoints(samples, rows))
        sources = {"keypoints": "heatmaps", "keypoints_weight": "weights", **sources}

    def target(results: Results, device: torch.device, row: int, size: tuple[int, int]) -> Any:
        container = ImageContainer(size)
        for key, name in sources.items():
            container[key] = Deferred(partial(_row_of, results, name, row), device)
        if "image_id" not in copied:
            container["image_id"] = image_ids[row]
        return container

    return Work(pixels, plan, partial(_batch, pixels, idxs, target))


def _row_of(results: Results, name: str, row: int) -> torch.Tensor:
    return results[name][row]


def _id_column(image_ids: np.ndarray) -> dict[str, np.ndarray]:
    fit = all(type(value) is int and abs(value) < 2**63 for value in image_ids)
    return {"image_id": image_ids.astype(np.int64)} if fit else {}


def _keypoints(samples: Samples, objects: slice) -> dict[str, Any]:
    if samples.keypoints is None:
        return {}
    partners = samples.schema.partners
    return {"keypoints": samples.keypoints[objects], "partners": partners and np.array(partners)}


def _batch(
    pixels: PixelPlan,
    idxs: Sequence[int],
    target: Callable[..., Any],
    tensors: torch.Tensor,
    results: Results,
) -> tuple[Any, tuple[Any, ...], tuple[int, ...]]:
    sizes, device = pixels.output_wh.tolist(), tensors.device
    images = ImageList(tensors, [(height, width) for width, height in sizes])
    targets = tuple(target(results, device, row, tuple(size)) for row, size in enumerate(sizes))
    return tuple(images) if pixels.size_divisible < 0 else images, targets, tuple(idxs)


@dataclass(frozen=True)
class _ImageView:
    """One image's share of a batch's results."""

    results: Results
    schema: Schema
    rings: Rings | None
    ops: np.ndarray
    row: int
    first: int
    last: int
    size: tuple[int, int]

    def container(self, device: torch.device) -> ImageContainer:
        container = ImageContainer(self.size)
        if self.schema.objects:
            container["label"] = Deferred(self._label, device)
            container["bbox"] = Deferred(self._boxes, device)
        if self.rings is not None:
            container["mask"] = Deferred(partial(self._masks, self.rings), device)
        if self.schema.keypoint_count:
            container["keypoints"] = Deferred(self._keypoints, device)
        return container

    def _own(self, name: str) -> torch.Tensor:
        return self.results[name][self.first : self.last]

    def _label(self) -> Label:
        return Label(self.size, self._own("label"))

    def _boxes(self) -> BoxList:
        return BoxList(self._own("boxes"), self.size, to_remove=self.schema.to_remove)

    def _keypoints(self) -> Any:
        return self.schema.keypoints(self._own("keypoints"), self.size)

    def _masks(self, batch: Rings) -> SegmentationMask:
        to_remove = self.schema.to_remove
        if (masks := self.results.get(f"masks{self.row}")) is not None:
            return SegmentationMask._of(BinaryMaskList._of(masks, self.size, to_remove))
        own = batch.span(self.first, self.last)
        start = int(batch.ring_starts[batch.object_starts[self.first]])
        vertices = self.results["vertices"][start : start + len(own.vertices)]
        # The host copy repeats the kernel's arithmetic, so nothing comes back from the device.
        host = partial(_moved_rings, own, self.ops[self.row, None])
        return SegmentationMask._of(PolygonList._of(host, self.size, to_remove, vertices))


def _moved_rings(rings: Rings, ops: np.ndarray) -> Rings:
    starts = np.array([0, len(rings.vertices)])
    return replace(rings, vertices=move_vertices(rings.vertices, starts, ops))
