"""The steps of Albumentations that RTMPose's configs use."""

from collections.abc import Mapping
from typing import Any

from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._mmcoco.steps import Run, Step, arg, only
from pet_loader._plan.scene import Scene
from pet_loader.openmmlab._toolbox import NotBuiltIn
from pet_loader.transforms import BoxBlur, CoarseDropout, MedianBlur, Transform

_BLURS = {"Blur": BoxBlur, "MedianBlur": MedianBlur}
_HOLE_KEYS = {f"{end}_{what}" for end in ("min", "max") for what in ("holes", "height", "width")}


class Albumentation(Step):
    """Runs blurs, and holes of one count whose sides are shares of the picture's."""

    transforms: list[Mapping[str, Any]] = arg(checks.many(checks.mapping, empty=True))
    keymap: Any = only(default=None, also=[{"img": "image"}])

    def __post_init__(self) -> None:
        super().__post_init__()
        self._steps = [_translated(dict(step)) for step in self.transforms]

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        for step in self._steps:
            step.plan(scene, draws.next_slot())


def _translated(step: dict[str, Any]) -> Transform:
    kind, p = step.pop("type", None), step.pop("p", 0.5)
    if kind in _BLURS and step.keys() <= {"blur_limit"}:
        limit = step.get("blur_limit", 7)
        low, high = (3, limit) if isinstance(limit, int) else limit
        if low % 2 and high % 2:
            return _BLURS[kind](range(low, high + 1, 2), p)
    if kind == "CoarseDropout" and step.keys() == _HOLE_KEYS:
        holes, heights, widths = (
            (step[f"min_{what}"], step[f"max_{what}"]) for what in ("holes", "height", "width")
        )
        if holes[0] == holes[1] and heights == widths and heights[1] < 1:
            return CoarseDropout(holes[0], heights, p)
    raise NotBuiltIn(f"Albumentation's {kind} with {step!r:.200} is not built in.", record=kind)
