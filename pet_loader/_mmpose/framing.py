"""The steps that choose a person's region, and warp it onto a crop."""

from typing import cast

import numpy as np

from pet_loader._base import checks
from pet_loader._base.draws import Draws
from pet_loader._cpu.targets import move_keypoints
from pet_loader._mmcoco.pixels import LoadImageFromFile
from pet_loader._mmcoco.steps import Run, Step, arg, only, span
from pet_loader._plan.recording import Instances, Recording
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import ratio
from pet_loader.transforms import Affine, Flip
from pet_loader.transforms._pose import box_changes, half_bodies


class LoadImage(LoadImageFromFile):
    """Reads a person's image."""

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        super().plan(scene, draws, run)
        samples = run.recording.sources
        scene._shared.instances = Instances(
            boxes_xywh=np.asarray(samples.boxes),
            keypoints=samples.keypoints,
            image_ids=samples.image_ids.tolist(),
            rotation=np.zeros(len(scene)),
            pixel_std=1,
        )


class _Framing(Step):
    def _region(self, scene: Scene) -> tuple[Instances, np.ndarray, np.ndarray]:
        """Returns the people, with the centres and sizes of their regions."""
        people = cast(Instances, scene._shared.instances)
        if people.center is None or people.scale is None or people.matrix is not None:
            name = type(self).__name__
            raise ConfigError(f"{name} is not between GetBBoxCenterScale and TopdownAffine.")
        return people, people.center, people.scale


class GetBBoxCenterScale(Step):
    """Makes the region the box, times `padding`."""

    padding: float = arg(checks.positive, default=1.25)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        people = cast(Instances, scene._shared.instances)
        if people.center is not None:
            raise ConfigError("GetBBoxCenterScale comes twice.")
        corner, sides = np.hsplit(people.boxes_xywh.astype(np.float64), 2)
        people.center, people.scale = corner + sides / 2, sides * self.padding


class RandomFlip(_Framing):
    """Mirrors the image, the region and the joints, and exchanges left and right."""

    prob: float = arg(ratio, default=0.5)
    direction: str = only(default="horizontal")

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        self._region(scene)
        chosen = draws.uniform() < self.prob
        Flip()._mirror(scene, chosen)
        run.note(scene, flip=chosen, flip_direction=np.array([None, self.direction])[1 * chosen])


class RandomHalfBody(_Framing):
    """Frames only the labelled joints of the upper body, or those of the lower."""

    min_total_keypoints: int = arg(checks.integer(0), default=9)
    min_upper_keypoints: int = arg(checks.integer(1), default=2)
    min_lower_keypoints: int = arg(checks.integer(1), default=3)
    padding: float = arg(checks.positive, default=1.5)
    prob: float = arg(ratio, default=0.3)
    upper_prioritized_prob: float = arg(ratio, default=0.7)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        (_, center, scale), points = self._region(scene), joints_now(run.recording)
        halves = np.zeros((2, *points.shape[:2]), bool)
        for row, facts in enumerate(run.metainfo):
            halves[0, row, facts["upper_body_ids"]] = halves[1, row, facts["lower_body_ids"]] = True
        rows, middle, extent = half_bodies(
            points,
            halves[0],
            halves[1],
            draws,
            p=self.prob,
            min_joints=self.min_total_keypoints,
            least_upper=self.min_upper_keypoints,
            least_lower=self.min_lower_keypoints,
            upper_share=self.upper_prioritized_prob,
        )
        center[rows], scale[rows] = middle, extent * self.padding


class RandomBBoxTransform(_Framing):
    """Shifts, scales and turns the region."""

    shift_factor: float = arg(checks.number(0), default=0.16)
    shift_prob: float = arg(ratio, default=0.3)
    scale_factor: list[float] = arg(span(1e-3), default=(0.5, 1.5))
    scale_prob: float = arg(ratio, default=1)
    rotate_factor: float = arg(checks.number(0), default=80)
    rotate_prob: float = arg(ratio, default=0.6)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        people, center, scale = self._region(scene)
        shift, factor, people.rotation = box_changes(
            draws,
            self.shift_factor,
            self.shift_prob,
            self.scale_factor,
            self.rotate_factor,
            self.rotate_prob,
        )
        center += shift * scale
        scale *= np.where(draws.uniform()[:, None] < self.scale_prob, factor, 1)


class TopdownAffine(_Framing):
    """Grows the region to the shape of `input_size`, (width, height), and warps it onto that."""

    input_size: list[int] = arg(checks.pair)
    use_udp: bool = arg(checks.boolean, default=False)

    def plan(self, scene: Scene, draws: Draws, run: Run) -> None:
        people, _, scale = self._region(scene)
        people.scale = (scale / self.input_size).max(axis=1, keepdims=True) * self.input_size
        if self.use_udp:  # upstream then turns the other way
            people.rotation = -people.rotation
        Affine(self.input_size, udp=self.use_udp).plan(scene, draws)
        run.note(scene, input_size=tuple(self.input_size))


def joints_now(recording: Recording, slots: slice = slice(None)) -> np.ndarray:
    """Returns the (n, K, 3) joints after the recording's ops, or after some of their slots."""
    samples = recording.sources
    points, partners = np.asarray(samples.keypoints), np.array(samples.schema.partners)
    return move_keypoints(points, samples.object_starts, recording.ops[:, slots], partners)
