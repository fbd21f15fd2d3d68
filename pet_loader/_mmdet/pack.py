"""Turns a plan into work, and the results into mmdetection's samples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.layers import Layer
from dali_pipes.program import Program
from dali_pipes.target_plan import Layout, TargetPlan
from dali_pipes.views import part_of
from pet_loader._base import ragged
from pet_loader._base.draws import Draws
from pet_loader._mmcoco.samples import InstanceData, PixelData, images_of
from pet_loader._mmcoco.steps import Pack, Run, Step, arg
from pet_loader._mmdet.annotations import LoadAnnotations, loading_step
from pet_loader._mmdet.samples import BitmapMasks, DetDataSample, HorizontalBoxes, PolygonMasks
from pet_loader._plan import pasting
from pet_loader._plan.layers import Geometry
from pet_loader._plan.lowering import lower
from pet_loader._plan.masks import Cutout
from pet_loader._plan.samples import Samples
from pet_loader._plan.scene import Scene
from pet_loader.engine._annotations import AnnotationWork
from pet_loader.engine._recipe import Planned
from pet_loader.engine._work import Work
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import Collate, Results, names

_USUAL_KEYS = "img_id img_path ori_shape img_shape scale_factor flip flip_direction"


class PackDetInputs(Pack):
    """Gives `inputs`, (3, H, W) in BGR, and a `DetDataSample`. Unset keys are absent."""

    meta_keys: list[str] = arg(names, default=_USUAL_KEYS.split())

    def __post_init__(self) -> None:
        super().__post_init__()
        is_a_field = (key == "img" or key.startswith("gt_") for key in self.meta_keys)
        if "homography_matrix" in self.meta_keys or any(is_a_field):
            raise self._not_built_in("meta_keys")

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        recording = run.recording
        if run.has_unmoved_targets and (recording.ops.shape[1] or recording.has_moved_targets):
            raise ConfigError("The picture is moved both before LoadAnnotations and after it.")
        run.note(scene, img_shape=scene.size_wh[:, ::-1])

    def planned(self, run: Run, steps: Sequence[Step], collate: Collate) -> Planned:
        recording, loaded = run.recording, loading_step(steps)
        program = lower(recording, run.format)
        if loaded and loaded.with_mask and not loaded.poly2mask and recording.ops.shape[1]:
            pasting.settle(recording, np.ones(len(recording), bool), recording.size_wh)
        samples = recording.targets.keep(recording.kept)
        ignored_last = np.lexsort((samples.labels < 0, ragged.owners(samples.object_starts)))
        samples = samples.with_objects(samples.object_starts, ignored_last)

        def work_of(rows: slice) -> Work:
            batch = _Batch(samples, rows, recording.ops[rows], run.metainfo[rows], loaded)
            return batch.work(program.rows(rows), collate)

        return work_of


class _Batch:
    """The `rows` of `samples`. An object that is to be ignored has the label `~label`."""

    def __init__(
        self,
        samples: Samples,
        rows: slice,
        ops: np.ndarray,
        metainfo: list[Results],
        loaded: LoadAnnotations | None,
    ):
        self._samples, self._first, self._ops = samples, rows.start, ops
        self._metainfo, self._loaded = metainfo, loaded
        starts = samples.object_starts[rows.start : rows.stop + 1]
        self._objects, self._starts = slice(starts[0], starts[-1]), starts - starts[0]
        self._labels = samples.labels[self._objects]
        self._counts = ragged.sums(self._starts, self._labels >= 0).tolist()  # not to be ignored
        self._masks: dict[int, BitmapMasks] = {}

    def work(self, pixels: Program, collate: Collate) -> Work:
        samples, rows = self._samples, range(len(self._ops))
        dense: dict[str, Layout] = {}
        if samples.semseg is not None:
            shapes = ((1, *self._geometry(row).size_wh[::-1]) for row in rows)
            dense = {f"map{row}": (shape, np.dtype(np.uint8)) for row, shape in enumerate(shapes)}
        plan = TargetPlan(
            ops=self._ops,
            object_starts=self._starts,
            boxes=None if samples.boxes is None else samples.boxes[self._objects],
            copied={"labels": np.maximum(self._labels, ~self._labels)},
            dense=dense,
        )
        loads = [partial(self._load, row) for row in rows if dense or samples.rings is not None]
        assemble = partial(self._assemble, pixels, collate)
        return Work(pixels=(pixels,), targets=AnnotationWork(plan, loads), assemble=assemble)

    def _geometry(self, row: int) -> Geometry:
        return Geometry(self._ops[row], self._samples.size(self._first + row))

    def _load(self, row: int) -> list[Layer]:
        """Makes a row's masks, which upstream's classes hold on the host, and reads its map."""
        samples, at, geometry = self._samples, self._first + row, self._geometry(row)
        (width, height), objects = geometry.size_wh, samples.objects(at)
        if samples.rings is not None and not np.asarray(samples.dense)[at]:
            rings = samples.rings.span(objects.start, objects.stop)
            rings = replace(rings, vertices=rings.vertices.astype(np.float64))
            outlines = [rings.of(i) or [np.zeros(6)] for i in range(len(rings))]
            self._masks[row] = PolygonMasks(masks=outlines, height=height, width=width)
        elif samples.bitmaps is not None:
            planes = np.zeros((objects.stop - objects.start, height, width), np.uint8)
            for plane, load in zip(planes, samples.bitmaps[objects], strict=True):
                cutout = Cutout.of_layer(geometry.labels(load({})))
                cutout.window(plane)[...] = cutout.pixels
            self._masks[row] = BitmapMasks(masks=planes, height=height, width=width)
        if samples.semseg is None:
            return []
        labels = geometry.labels(samples.semseg[at]({}), fill=samples.schema.ignore_label)
        return [Layer(f"map{row}", 0, labels)]

    def _assemble(
        self,
        pixels: Program,
        collate: Collate,
        batches: list[torch.Tensor],
        results: Mapping[str, torch.Tensor],
    ) -> Any:
        packed = []
        for row, image in enumerate(images_of(batches[0], pixels.output_wh)):
            count, masks = self._counts[row], self._masks.pop(row, None)
            sample = DetDataSample(
                metainfo=self._metainfo[row],
                gt_instances=self._instances(results, row, slice(0, count), masks),
                ignored_instances=self._instances(results, row, slice(count, None), masks),
            )
            if self._loaded and self._samples.semseg is not None:
                facts = {"ignore_index": self._loaded.ignore_index}
                sample.gt_sem_seg = PixelData(metainfo=facts, sem_seg=results[f"map{row}"])
            packed.append({"inputs": image, "data_samples": sample})
        return collate(packed)

    def _instances(
        self, results: Mapping[str, torch.Tensor], row: int, own: slice, masks: BitmapMasks | None
    ) -> InstanceData:
        if self._loaded is None:
            return InstanceData()
        chosen = range(*self._starts[row : row + 2].tolist())[own]
        objects = slice(chosen.start, chosen.stop)
        boxes = part_of(results, "boxes", objects)
        instances = InstanceData(
            bboxes=HorizontalBoxes(tensor=boxes) if self._loaded.box_type else boxes,
            labels=part_of(results, "labels", objects),
        )
        if masks is not None:
            size = {"height": masks.height, "width": masks.width}
            instances.masks = type(masks)(masks=masks.masks[own], **size)
        return instances
