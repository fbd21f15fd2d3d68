"""One batch of `(image, target)` pairs: what to execute, and the results in torchvision's types."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.layers import Layer
from dali_pipes.program import Program
from dali_pipes.target_plan import Layout, TargetPlan
from dali_pipes.views import standalone
from pet_loader._cpu.targets import move_tv_keypoints
from pet_loader._plan.layers import Geometry, pixel_ops
from pet_loader._plan.recording import Form, Recording
from pet_loader._plan.samples import Samples
from pet_loader._torch.collating import Images
from pet_loader._torch.sources import Source
from pet_loader._torch.twins import CocoTwin
from pet_loader.engine._annotations import AnnotationWork
from pet_loader.engine._work import Work

Results = Mapping[str, torch.Tensor]


@dataclass(frozen=True, kw_only=True)
class Chunk:
    """The targets of many batches. `columns` has the final values of each object, by name."""

    samples: Samples
    ops: np.ndarray
    columns: dict[str, np.ndarray]
    form: Form
    keys: Sequence[str]

    @staticmethod
    def of(recording: Recording, form: Form, keys: Sequence[str]) -> "Chunk":
        """Moves the coordinates on the host, where the transforms have needed them anyway."""
        samples, columns = recording.targets.keep(recording.kept), {}
        if keys:
            boxes = recording.boxes()[recording.kept]
            columns = {"labels": samples.labels, "boxes": _in_format(boxes, form.box_format)}
            if samples.whole is not None:
                columns["whole boxes"] = _in_format(boxes.astype(np.int64), form.box_format)
        if samples.keypoints is not None:
            partners = samples.schema.partners
            order = None if partners is None else np.array(partners)
            points = move_tv_keypoints(
                samples.keypoints, samples.object_starts, recording.ops, order
            )
            columns["keypoints"] = np.ascontiguousarray(points[..., :2])
            columns["visibility"] = points[..., 2].astype(np.int64)
        ops = pixel_ops(recording.ops)
        return Chunk(samples=samples, ops=ops, columns=columns, form=form, keys=keys)


class PairBatch:
    """Some `rows` of a chunk. `origins` has each one's source, and its index there."""

    def __init__(
        self, chunk: Chunk, pixels: Program, rows: slice, origins: Sequence[tuple[Source, int]]
    ):
        self._chunk, self._pixels, self._rows, self._origins = chunk, pixels, rows, origins
        starts = chunk.samples.object_starts[rows.start : rows.stop + 1]
        self._objects, self._starts = slice(starts[0], starts[-1]), starts - starts[0]
        self._sizes_hw = [(height, width) for width, height in pixels.output_wh.tolist()]
        self._plain = list(map(self._plain_target, range(len(origins))))

    def _plain_target(self, row: int) -> Any:
        (source, idx), samples = self._origins[row], self._chunk.samples
        plain = source.plain_target(idx)
        # torchvision's steps leave lists such as "iscrowd" whole. Ours take them along.
        records = samples.records if self._chunk.form.has_our_steps else None
        if records is None or not isinstance(source.dataset, CocoTwin):
            return plain
        records = records[samples.objects(self._rows.start + row)]
        if not len(records) and _has_no_annotations(source, idx):
            return plain
        return plain | source.dataset.entries_of(records)

    def work(self, finish: Callable[..., Any]) -> Work:
        """Returns what the engine has to do."""
        chunk, counts = self._chunk, np.diff(self._starts).tolist()
        copied = {name: values[self._objects] for name, values in chunk.columns.items()}
        is_untouched = not any(source.target_step for source, _ in self._origins)
        if is_untouched and set(map(type, self._plain)) == {int}:
            copied["classes"] = np.array(self._plain, np.int64)
        masked = range(len(counts)) if "masks" in chunk.keys else ()
        uint8 = np.dtype(np.uint8)
        dense: dict[str, Layout] = {
            f"masks{row}": ((counts[row], *self._sizes_hw[row]), uint8) for row in masked
        }
        plan = TargetPlan(
            ops=chunk.ops[self._rows], object_starts=self._starts, copied=copied, dense=dense
        )
        loads = [partial(self._load_masks, row) for row in masked]
        return Work(
            pixels=(self._pixels,),
            targets=AnnotationWork(plan, loads, self._pixels.erased),
            assemble=partial(self._assemble, finish),
        )

    def _load_masks(self, row: int) -> list[Layer]:
        samples, at = self._chunk.samples, self._rows.start + row
        geometry = Geometry(self._chunk.ops[at], samples.size(at))
        loads = np.asarray(samples.bitmaps)[samples.objects(at)]
        masks = (geometry.bitmap(load({}), smooth=False) for load in loads)
        return [Layer(f"masks{row}", i, mask) for i, mask in enumerate(masks)]

    def _assemble(
        self, finish: Callable[..., Any], batches: list[torch.Tensor], results: Results
    ) -> Any:
        form = self._chunk.form
        padded = batches[0][:, : form.channels].to(form.dtype)
        images = Images(padded, self._sizes_hw, as_tv_images=form.holder == "Image")
        targets = [self._target(results, row) for row in range(len(self._origins))]
        return finish(images, targets, results.get("classes"))

    def _target(self, results: Results, row: int) -> Any:
        (source, _), plain, chunk = self._origins[row], self._plain[row], self._chunk
        if not chunk.keys:
            return plain if source.target_step is None else source.target_step(plain)
        objects = slice(*self._starts[row : row + 2])
        if objects.start == objects.stop and _has_no_annotations(*self._origins[row]):
            return plain
        whole = chunk.samples.whole
        names = {"boxes": "whole boxes"} if whole is not None and whole[self._rows][row] else {}
        moved = {
            key: standalone(results[f"masks{row}"]).to(chunk.form.mask_dtype)
            if key == "masks"
            else standalone(results[names.get(key, key)][objects])
            for key in chunk.keys
        }
        if not chunk.form.is_pure:
            moved |= _as_tv_tensors(moved, chunk.form.box_format, self._sizes_hw[row])
        leading = {key: plain[key] for key in ("image_id", "annotation") if key in plain}
        return leading | moved | plain


def _has_no_annotations(source: Source, idx: int) -> bool:
    """Tells whether v2's wrapper would give an item nothing but its id."""
    return isinstance(source.dataset, CocoTwin) and not source.dataset._annotations(idx)


def _as_tv_tensors(target: Results, box_format: str, size_hw: tuple[int, int]) -> dict[str, Any]:
    from torchvision import tv_tensors

    makers: dict[str, Callable[[torch.Tensor], Any]] = {
        "boxes": partial(tv_tensors.BoundingBoxes, format=box_format, canvas_size=size_hw),
        "masks": tv_tensors.Mask,
        "keypoints": partial(tv_tensors.KeyPoints, canvas_size=size_hw),
    }
    return {key: make(target[key]) for key, make in makers.items() if key in target}


def _in_format(xyxy: np.ndarray, name: str) -> np.ndarray:
    from torchvision.transforms.v2.functional import convert_bounding_box_format

    return convert_bounding_box_format(torch.from_numpy(xyxy), "XYXY", name).numpy()
