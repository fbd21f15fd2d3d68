"""The steps that both toolboxes have."""

from typing import Any

from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._mmcoco.steps import Run, Step, arg, only
from pet_loader._plan.scene import Scene
from pet_loader.transforms import RandomHSV

LOCAL: list[dict[str, str]] = [{"backend": "local"}, {"backend": "disk"}, {}]


class LoadImageFromFile(Step):
    """Reads a colour image. Both decoders give Pillow's pixels."""

    to_float32: bool = arg(checks.boolean, default=False)
    color_type: str = only(default="color", also=["color_ignore_orientation"])
    imdecode_backend: str = only(default="cv2", also=["pillow"])
    file_client_args: Any = only(default=None, also=LOCAL)
    ignore_empty: bool = only(default=False)
    backend_args: Any = only(default=None, also=LOCAL)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        run.dtype = "float32" if self.to_float32 else "uint8"
        run.note(scene, ori_shape=scene.size_wh[:, ::-1], img_shape=scene.size_wh[:, ::-1])


class YOLOXHSVRandomAug(Step):
    """Shifts hue, saturation and value."""

    hue_delta: float = arg(checks.number(0), default=5)
    saturation_delta: float = arg(checks.number(0), default=30)
    value_delta: float = arg(checks.number(0), default=30)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        RandomHSV(self.hue_delta, self.saturation_delta, self.value_delta).plan(scene, draws)
