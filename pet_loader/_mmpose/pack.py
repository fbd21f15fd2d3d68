"""Turns a plan into work, and the results into mmpose's samples."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import torch

from dali_pipes.program import Program
from dali_pipes.target_plan import Heatmaps, TargetPlan
from dali_pipes.views import part_of
from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._base.user_code import built_in
from pet_loader._cpu.targets import move_boxes
from pet_loader._mmcoco.samples import InstanceData, PixelData, images_of
from pet_loader._mmcoco.steps import Pack, Run, Step, arg, only
from pet_loader._mmpose.codecs import Codec, MegviiHeatmap, MSRAHeatmap
from pet_loader._mmpose.framing import joints_now
from pet_loader._plan.lowering import lower
from pet_loader._plan.recording import Instances
from pet_loader._plan.scene import Scene
from pet_loader.engine._annotations import AnnotationWork
from pet_loader.engine._recipe import Planned
from pet_loader.engine._work import Work
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import CODECS, Collate, DataElement, names

_USUAL_KEYS = (
    "id img_id img_path category_id crowd_index ori_shape img_shape input_size input_center "
    "input_scale flip flip_direction flip_indices raw_ann_info dataset_name"
)
# What upstream's dict holds by the end, and ours does not.
_LACKING_KEYS = {
    *("img", "bbox", "bbox_center", "bbox_scale", "bbox_rotation", "keypoints"),
    *("keypoints_visible", "transformed_keypoints", "heatmaps", "keypoint_weights", "segmentation"),
}
Results = Mapping[str, torch.Tensor]


@built_in
class PoseDataSample(DataElement):
    """What goes with one crop: `gt_instances`, `gt_instance_labels`, `gt_fields` and metainfo."""

    _toolbox_class = "mmpose.structures.PoseDataSample"


@built_in
class MultilevelPixelData(DataElement):
    """Fields that are lists of (C, H, W) tensors."""

    _toolbox_class = "mmpose.structures.MultilevelPixelData"


def _codecs(given: Any) -> list[Codec]:
    return [CODECS.build(cfg) for cfg in checks.many(checks.mapping)(given)]


class GenerateTarget(Step):
    """Chooses the labels of the joints in the crop. With `multilevel`, heatmaps of each level."""

    encoder: list[Codec] = arg(_codecs)
    target_type: Any = only(default=None)
    multilevel: bool = arg(checks.boolean, default=False)
    use_dataset_keypoint_weights: bool = arg(checks.boolean, default=False)

    def __post_init__(self) -> None:
        is_list = not isinstance(self.encoder, Mapping)
        super().__post_init__()
        self.multilevel &= is_list
        are_maps = all(type(codec) in (MSRAHeatmap, MegviiHeatmap) for codec in self.encoder)
        if is_list and (self.use_dataset_keypoint_weights or not (self.multilevel and are_maps)):
            raise self._not_built_in("encoder")

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        is_second = any(isinstance(step, GenerateTarget) for step in run.earlier)
        if cast(Instances, scene._shared.instances).matrix is None or is_second:
            raise ConfigError("GenerateTarget comes twice, or before TopdownAffine.")


class PackPoseInputs(Pack):
    """Gives `inputs`, (3, H, W) in BGR, and a `PoseDataSample`. Unset keys are absent."""

    meta_keys: list[str] = arg(names, default=_USUAL_KEYS.split())
    pack_transformed: bool = arg(checks.boolean, default=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if _LACKING_KEYS.intersection(self.meta_keys):
            raise self._not_built_in("meta_keys")

    def needed_keys(self) -> Collection[str]:
        return "upper_body_ids", "lower_body_ids", "dataset_keypoint_weights"

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        if cast(Instances, scene._shared.instances).matrix is None:
            raise ConfigError("It lacks TopdownAffine.")

    def planned(self, run: Run, steps: Sequence[Step], collate: Collate) -> Planned:
        target = next((step for step in steps if isinstance(step, GenerateTarget)), None)
        return partial(_Chunk(run, self, target).work, lower(run.recording, run.format), collate)


class _Chunk:
    """Planned people. What upstream keeps in NumPy arrays is worked out here, for all at once."""

    def __init__(self, run: Run, pack: PackPoseInputs, target: GenerateTarget | None):
        self._recording = recording = run.recording
        self._pack, self._target, self._metainfo = pack, target, run.metainfo
        people, samples = cast(Instances, recording.shared.instances), recording.sources
        corner, sides = np.hsplit(people.boxes_xywh, 2)
        boxes = np.hstack([corner, corner + sides])
        self._in_crop, in_image = joints_now(recording), joints_now(recording, slice(-1))
        self._center = np.asarray(people.center, np.float32)
        self._instances: dict[str, Any] = {
            "bboxes": move_boxes(boxes, samples.object_starts, recording.ops),
            "bbox_scores": np.asarray(samples.scores),
            "keypoints": in_image[..., :2].copy(),
            "keypoints_visible": in_image[..., 2].copy(),
            "bbox_scales": np.asarray(people.scale, np.float32),
        }
        if pack.pack_transformed:
            self._instances["transformed_keypoints"] = self._in_crop[..., :2].copy()
        # Levels with the same settings share their maps.
        levels = list(map(repr, target.encoder)) if target else []
        self._levels = [levels.index(level) for level in levels]
        self._maps: str | None = None  # the result that holds one level's heatmaps

    def work(self, program: Program, collate: Collate, rows: slice) -> Work:
        points, target = self._in_crop[rows], self._target
        labels = target.encoder[0].joint_labels() if target and not target.multilevel else None
        copied, separable = {}, {}
        if target and not isinstance(labels, Heatmaps):
            drawn = {}
            for level in set(self._levels):
                if found := target.encoder[level].profiles(points):
                    separable[f"heatmaps{level}"], drawn[level] = found[:2], found[2]
            if labels is None:
                levels = [drawn[level] for level in self._levels]
                copied["weights"] = np.stack(levels, axis=-1).astype(np.float32)
        if target and target.use_dataset_keypoint_weights:
            factors = [facts["dataset_keypoint_weights"] for facts in self._metainfo[rows]]
            copied["factors"] = np.stack(factors)[..., None]
        plan = TargetPlan(
            ops=self._recording.ops[rows, :0],
            object_starts=np.arange(len(points) + 1),
            keypoints=None if labels is None else points,
            joint_labels=labels,
            separable=separable,
            copied=copied,
        )
        self._maps = "heatmaps" if isinstance(labels, Heatmaps) else next(iter(separable), None)
        pixels = program.rows(rows)
        assemble = partial(self._assemble, pixels, collate, rows)
        return Work(pixels=(pixels,), targets=AnnotationWork(plan), assemble=assemble)

    def _assemble(
        self,
        pixels: Program,
        collate: Collate,
        rows: slice,
        batches: list[torch.Tensor],
        results: Results,
    ) -> Any:
        packed, weights = [], self._weights(results)
        for i, image in enumerate(images_of(batches[0], pixels.output_wh)):
            row = rows.start + i
            facts = self._metainfo[row] | {
                "input_center": self._center[row],
                "input_scale": self._instances["bbox_scales"][row],
            }
            sample = PoseDataSample(
                metainfo={key: facts[key] for key in self._pack.meta_keys if key in facts},
                gt_instances=InstanceData(**{k: v[row, None] for k, v in self._instances.items()}),
                gt_instance_labels=InstanceData(),
            )
            if self._target is not None:
                self._add_labels(sample, self._target, results, i, weights[i])
            packed.append({"inputs": image, "data_samples": sample})
        return collate(packed)

    def _weights(self, results: Results) -> Sequence[torch.Tensor]:
        """Returns each sample's (1, K) weights, or with levels its (levels, 1, K)."""
        if self._target is None:
            return ()
        weights = results["weights"]
        if self._target.use_dataset_keypoint_weights:
            weights = weights * results["factors"]
        weights = weights.transpose(1, 2)
        return (weights[:, :, None] if self._target.multilevel else weights).unbind()

    def _add_labels(
        self,
        sample: PoseDataSample,
        target: GenerateTarget,
        results: Results,
        i: int,
        weights: torch.Tensor,
    ) -> None:
        named = target.encoder[0].label_names.items()
        labels = {name: part_of(results, result, slice(i, i + 1)) for result, name in named}
        sample.gt_instance_labels.set_data(labels | {"keypoint_weights": weights})
        if target.multilevel:
            maps = [part_of(results, f"heatmaps{level}", i) for level in self._levels]
            sample.gt_fields = MultilevelPixelData(heatmaps=maps)
        elif self._maps is not None:
            sample.gt_fields = PixelData(heatmaps=part_of(results, self._maps, i))
