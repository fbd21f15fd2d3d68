"""mmcv's resizes, with its rounding and its filters."""

from typing import Any, ClassVar

import numpy as np

from dali_pipes.steps import Filter
from dali_pipes.target_plan import Op
from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._mmcoco.steps import Run, Step, arg, only, span
from pet_loader._plan.scene import FILTERS, Scene
from pet_loader.errors import ConfigError
from pet_loader.openmmlab import TRANSFORMS

_FILTERS = FILTERS | {"area": Filter.AREA}


class _Resizing(Step):
    keep_ratio: bool = arg(checks.boolean, default=False)
    clip_object_border: bool = arg(checks.boolean, default=True)
    backend: str = only(default="cv2", also=["pillow"])
    interpolation: str = only(default="bilinear", also=_FILTERS)

    _rounding: ClassVar[float] = 0.5  # is added to a side, which is then rounded down

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.backend, self.interpolation) == ("pillow", "area"):
            raise self._not_built_in("interpolation")

    def _resize(self, scene: Scene, scale: np.ndarray, run: Run, rounding: float) -> None:
        """Resizes to each row's (width, height), or with `keep_ratio` to fit either way round."""
        before, after = scene.size_wh, scale
        if self.keep_ratio:
            factor = (np.sort(scale, axis=1) / np.sort(before, axis=1)).min(axis=1, keepdims=True)
            after = np.maximum((before * factor + rounding).astype(np.int64), 1)
        kind = _FILTERS[self.interpolation]
        if self.backend == "pillow":
            scene._resize(after, pillow_filter=kind, labels_as_opencv=True)
        else:
            scene._resize(after, opencv_filters=np.full(len(scene), kind), labels_as_opencv=True)
        if self.clip_object_border:
            scene._add_op(Op.CLIP, after)
        run.note(scene, scale=scale, scale_factor=after / before, keep_ratio=self.keep_ratio)


class Resize(_Resizing):
    """Resizes to `scale`, which is (width, height), or by `scale_factor`."""

    scale: list[int] | None = arg(checks.optional(checks.size), default=None)
    scale_factor: list[float] | None = arg(
        checks.optional(checks.many(checks.positive)), default=None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale is None and len(self.scale_factor or ()) not in (1, 2):
            message = f"{type(self).__name__} needs a scale, or a scale_factor of 1 or 2 numbers."
            raise ConfigError(message, record="scale")

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        if self.scale is None:
            scale = np.maximum((scene.size_wh * self.scale_factor + 0.5).astype(np.int64), 1)
        else:
            scale = np.tile(self.scale, (len(scene), 1))
        self._resize(scene, scale, run, self._rounding)


class FixScaleResize(Resize):
    """A `Resize` that rounds sides down."""

    _rounding: ClassVar[float] = 0


class _RandomResizing(_Resizing):
    resize_type: Any = arg(lambda kind: getattr(kind, "__name__", kind), default="Resize")

    def __post_init__(self) -> None:
        super().__post_init__()
        self._like = TRANSFORMS.build({"type": self.resize_type, "scale": 1})
        if not isinstance(self._like, Resize):
            raise self._not_built_in("resize_type")


class RandomResize(_RandomResizing):
    """Draws each side between those of two scales, or one factor on a scale from `ratio_range`."""

    scale: list[list[int]] = arg(checks.pairs)
    ratio_range: list[float] | None = arg(checks.optional(span(0)), default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.scale) != (2 if self.ratio_range is None else 1):
            message = "RandomResize takes two scales, or one with a ratio_range."
            raise ConfigError(message, record="scale")

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        if self.ratio_range is None:
            scale = draws.branch(2).integers(*np.sort(self.scale, axis=0))
        else:
            scale = (draws.uniform(*self.ratio_range)[:, None] * self.scale[0]).astype(np.int64)
        self._resize(scene, np.maximum(scale, 1), run, self._like._rounding)


class RandomChoiceResize(_RandomResizing):
    """Draws one of `scales`."""

    scales: list[list[int]] = arg(checks.pairs)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        chosen = draws.integers(0, len(self.scales) - 1)
        self._resize(scene, np.array(self.scales)[chosen], run, self._like._rounding)
        run.note(scene, scale_idx=chosen)
