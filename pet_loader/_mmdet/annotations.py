"""The steps that load and filter objects."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._mmcoco.pixels import LOCAL
from pet_loader._mmcoco.steps import Run, Step, arg, only
from pet_loader._plan.masks import measure_masks
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError


class LoadAnnotations(Step):
    """Says what the dataset loads. Targets follow only the steps after this one."""

    with_bbox: bool = only(default=True)
    with_label: bool = only(default=True)
    with_mask: bool = arg(checks.boolean, default=False)
    with_seg: bool = arg(checks.boolean, default=False)
    with_keypoints: bool = only(default=False)
    poly2mask: bool = arg(checks.boolean, default=True)
    box_type: str | None = only(default="hbox", also=[None])
    reduce_zero_label: bool = only(default=False)
    ignore_index: int = arg(checks.integer(), default=255)
    imdecode_backend: str = only(default="cv2", also=["pillow"])
    file_client_args: Any = only(default=None, also=LOCAL)
    backend_args: Any = only(default=None, also=LOCAL)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        recording = run.recording
        if recording.has_moved_targets or loading_step(run.earlier) or not scene._has_all_rows:
            raise ConfigError("LoadAnnotations comes twice, after a mix or warp, or in a choice.")
        if recording.ops.shape[1]:  # as in a test pipeline, whose targets stay the file's
            recording.take_ops(np.ones(len(recording), bool))
            recording.kept[:], run.discarded[:] = True, False
            run.has_unmoved_targets, recording.has_moved_targets = True, False
        run.note(scene, **({"ignore_index": self.ignore_index} if self.with_seg else {}))


class FilterAnnotations(Step):
    """Drops small objects. With `keep_empty`, a sample that loses all is discarded."""

    min_gt_bbox_wh: list[float] = arg(checks.many(checks.number(), 2), default=(1, 1))
    min_gt_mask_area: float = arg(checks.number(), default=1)
    by_box: bool = arg(checks.boolean, default=True)
    by_mask: bool = arg(checks.boolean, default=False)
    keep_empty: bool = arg(checks.boolean, default=True)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        if ("mask" if self.by_mask else "bbox") not in scene._schema.kinds:
            raise ConfigError("FilterAnnotations needs what LoadAnnotations has not loaded.")
        near, far = np.hsplit(scene.boxes, 2)
        kept = (far - near > np.array(self.min_gt_bbox_wh, np.float32)).all(axis=1) | (
            not self.by_box
        )
        if self.by_mask:
            kept &= measure_masks(scene)[1] >= self.min_gt_mask_area
        had_objects = has_objects(scene)
        scene.keep(kept)
        if self.keep_empty:
            run.discarded[scene._rows] |= had_objects & ~has_objects(scene)


def loading_step(steps: Sequence[Any]) -> LoadAnnotations | None:
    """Returns the step that says what is loaded, if there is one."""
    return next((step for step in steps if isinstance(step, LoadAnnotations)), None)


def has_objects(scene: Scene) -> np.ndarray:
    """Tells which rows have an object, ignored or not."""
    return np.diff(scene._box_starts()) > 0
