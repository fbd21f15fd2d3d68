"""The targets of a batch of whole images: what to execute, and the structures it gives."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.layers import Layer
from dali_pipes.program import Program
from dali_pipes.target_plan import Layout, TargetPlan
from dali_pipes.views import part_of, standalone
from pet_loader._cpu.targets import move_vertices
from pet_loader._pet.assemble import Results, assemble, id_column, keypoint_fields
from pet_loader._pet.collate import in_form
from pet_loader._plan import densepose
from pet_loader._plan.layers import Geometry
from pet_loader._plan.samples import Samples
from pet_loader._plan.structures import keypoints_of, label_maps_of
from pet_loader.engine._annotations import AnnotationWork
from pet_loader.engine._work import Work
from pet_loader.structures import (
    BinaryMaskList,
    BoxList,
    DenseposeUVs,
    ImageContainer,
    Label,
    PolygonList,
    SegmentationMask,
)
from pet_loader.structures._container import Deferred
from pet_loader.structures._rings import Rings


class ImageBatch:
    """The batch that is `rows` of `samples`, whose steps are `ops`."""

    def __init__(self, pixels: Program, samples: Samples, rows: slice, ops: np.ndarray, form: str):
        self._pixels, self._samples, self._form = pixels, samples, form
        self._rows, self._ops = rows, ops
        self._schema, self._sizes = samples.schema, list(map(tuple, pixels.output_wh.tolist()))
        starts = samples.object_starts[rows.start : rows.stop + 1]
        self._objects = slice(starts[0], starts[-1])
        self._starts = (starts - starts[0]).tolist()
        self._rings = None if samples.rings is None else samples.rings.span(starts[0], starts[-1])
        self._uvs: dict[int, DenseposeUVs] = {}

    def work(self, idxs: Sequence[int]) -> Work:
        """Returns what the engine has to do."""
        samples, rings, starts = self._samples, self._rings, np.array(self._starts)
        copied = {"label": samples.labels[self._objects]}
        if samples.cameras is not None:
            copied["camera"] = samples.cameras[self._rows]
        whole = (
            [] if "bbox" in self._schema.kinds else [k for k in copied if k in self._schema.kinds]
        )
        if self._form == "torchvision":
            copied |= id_column(samples.image_ids[self._rows])
        self._has_ids = "image_id" in copied
        plan = TargetPlan(
            ops=self._ops,
            object_starts=starts,
            boxes=None if samples.boxes is None else samples.boxes[self._objects],
            vertices=None if rings is None else rings.vertices,
            vertex_starts=None if rings is None else rings.ring_starts[rings.object_starts[starts]],
            copied=copied,
            dense=self._dense(),
            **keypoint_fields(samples, self._objects),
        )
        loading = plan.dense or samples.uv is not None
        loads = [partial(self._load, row) for row in range(len(idxs))] if loading else []
        build = partial(assemble, self._pixels, idxs, self._targets, {key: key for key in whole})
        targets = AnnotationWork(plan, loads, self._pixels.erased)
        return Work(pixels=(self._pixels,), targets=targets, assemble=build)

    def _draws_masks(self, row: int) -> bool:
        dense = self._samples.dense
        return dense is not None and (dense[self._rows.start + row] or self._form == "torchvision")

    def _dense(self) -> dict[str, Layout]:
        stacks: dict[str, Layout] = {}
        for kind in {"mask", "parsing", "semseg"}.intersection(self._schema.kinds):
            for row, (width, height) in enumerate(self._sizes):
                count = 1 if kind == "semseg" else self._starts[row + 1] - self._starts[row]
                if kind != "mask" or self._draws_masks(row):
                    stacks[f"{kind}{row}"] = (count, height, width), np.dtype(np.uint8)
        return stacks

    def _load(self, row: int) -> list[Layer]:
        """Reads one image's label files, on a thread."""
        samples, schema, at = self._samples, self._schema, self._rows.start + row
        geometry, objects = Geometry(self._ops[row], samples.size(at)), samples.objects(at)
        files: dict[Any, Any] = {}
        sources: dict[str, list[Any]] = {}
        if self._draws_masks(row) and samples.rings is not None and samples.bitmaps is not None:
            loads = samples.bitmaps[objects].tolist()
            outlined = objects.start + np.flatnonzero([load is None for load in loads])
            polygons = iter(
                geometry.polygons(samples.rings.take(outlined)) if len(outlined) else ()
            )
            sources["mask"] = [
                geometry.bitmap(load(files)) if load else next(polygons) for load in loads
            ]
        if samples.parsing is not None:
            maps = (load(files) for load in samples.parsing[objects])
            sources["parsing"] = [
                geometry.labels(pixels, schema.parsing_flip_map) for pixels in maps
            ]
        if samples.semseg is not None:
            pixels = samples.semseg[at](files)
            sources["semseg"] = [
                geometry.labels(pixels, schema.semseg_flip_map, schema.ignore_label)
            ]
        if samples.uv is not None and samples.boxes is not None:
            entries = [load(files) for load in samples.uv[objects]]
            entries, flip = densepose.moved(entries, samples.boxes[objects], self._ops[row])
            self._uvs[row] = DenseposeUVs(entries, self._sizes[row], flip, uv_root=schema.uv_root)
        return [
            Layer(f"{kind}{row}", plane, source)
            for kind, planes in sources.items()
            for plane, source in enumerate(planes)
        ]

    def _targets(self, results: Results, device: torch.device) -> list[Any]:
        entries = {
            kind: Deferred(partial(self._entry, results, device, kind), device)
            for kind in self._schema.kinds
        }
        containers = ImageContainer._rows(self._sizes, entries, extra=("camera",))
        if self._form == "container":
            return containers
        ids = self._samples.image_ids[self._rows].tolist()
        if self._has_ids:
            ids = list(map(standalone, results["image_id"]))
        return [
            in_form(container, self._form, ids[row]) for row, container in enumerate(containers)
        ]

    def _entry(self, results: Results, device: torch.device, kind: str, row: int) -> Any:
        objects, size, schema = slice(*self._starts[row : row + 2]), self._sizes[row], self._schema
        if kind == "label":
            return Label(size, part_of(results, "label", objects))
        if kind == "bbox":
            return BoxList(part_of(results, "boxes", objects), size, to_remove=schema.to_remove)
        if kind == "keypoints":
            return keypoints_of(schema, part_of(results, "keypoints", objects), size)
        if kind == "mask":
            return SegmentationMask._of(self._masks(results, row, objects))
        if kind == "uv":
            return self._uvs[row].to(device)
        if kind == "camera":
            return part_of(results, "camera", row)
        return label_maps_of(schema, kind, results[f"{kind}{row}"], size)

    def _masks(self, results: Results, row: int, objects: slice) -> PolygonList | BinaryMaskList:
        size, to_remove, batch = self._sizes[row], self._schema.to_remove, self._rings
        if batch is None or self._draws_masks(row):
            return BinaryMaskList._of(results[f"mask{row}"], size, to_remove)
        rings = batch.span(objects.start, objects.stop)
        start = int(batch.ring_starts[batch.object_starts[objects.start]])
        vertices = part_of(results, "vertices", slice(start, start + len(rings.vertices)))
        # The host copy repeats the kernel's arithmetic, so nothing comes back from the device.
        return PolygonList._of(
            partial(_moved, rings, self._ops[row, None]), size, to_remove, vertices
        )


def _moved(rings: Rings, ops: np.ndarray) -> Rings:
    starts = np.array([0, len(rings.vertices)])
    return replace(rings, vertices=move_vertices(rings.vertices, starts, ops))
