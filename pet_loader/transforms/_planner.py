"""The plan under construction, into which transforms write their draws."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dali_pipes.plan import OP_WIDTH, Heatmaps, Jitter, Op, Step, TensorFormat, Warp, Window
from pet_loader.engine._numpy_targets import move_boxes
from pet_loader.structures._keypoints import NO_PAIRS, NO_VERTICAL_FLIP


@dataclass(kw_only=True)
class Instances:
    """One object per row, on its way to a crop."""

    boxes_xywh: np.ndarray
    image_ids: list[Any]
    center: np.ndarray | None = None
    scale: np.ndarray | None = None
    rotation: Any = 0.0  # degrees
    pixel_std: float = 200.0
    matrix: np.ndarray | None = None
    heatmaps: Heatmaps | None = None
    extracted: bool = False


class Planner:
    """Records what happens to many samples at once, without touching a pixel.

    Each geometric method writes one pixel step and the matching step on coordinates from the same
    numbers, so the two cannot drift apart.

    Args:
        size_wh: (n, 2) sizes of the source images.
        boxes: (objects, 4) xyxy boxes, from which crops decide what survives.
        object_starts: (n + 1,) offsets of each row's objects.
        to_remove: The targets' convention.
        keypoints: Whether the targets have keypoints.
        paired: Whether those can be mirrored.
        instances: The objects, for instance transforms.
    """

    def __init__(
        self,
        size_wh: np.ndarray,
        *,
        boxes: np.ndarray,
        object_starts: np.ndarray,
        to_remove: int = 0,
        keypoints: bool = False,
        paired: bool = True,
        instances: Instances | None = None,
    ):
        self.size_wh = np.asarray(size_wh, np.int64)
        self.object_starts = object_starts
        self.to_remove = to_remove
        self.instances = instances
        self.kept = np.ones(len(boxes), bool)
        self.steps: list[Step] = []
        self.format: TensorFormat | None = None  # None while the image is 8-bit
        self._boxes = boxes
        self._keypoints = keypoints
        self._paired = paired
        self._ops = [np.empty((len(self), 0, OP_WIDTH), np.float32)]

    def __len__(self) -> int:
        return len(self.size_wh)

    def ops(self) -> np.ndarray:
        """Returns the steps on coordinates so far."""
        return np.concatenate(self._ops, axis=1)

    def boxes(self) -> np.ndarray:
        """Returns all boxes as they are now, whether `kept` or not."""
        return move_boxes(self._boxes, self.object_starts, self.ops())

    def clip(self) -> None:
        """Clamps the boxes to the image."""
        self._add_op(Op.CLIP, self.size_wh - self.to_remove)

    def resize(self, size_wh: np.ndarray) -> None:
        """Resamples each row to its new size."""
        window = self._window(reuse=self._ends_in_mirror())
        self._add_op(Op.SCALE, size_wh / self.size_wh, size_wh)
        self.steps[-1] = replace(window, scaled_wh=size_wh, output_wh=size_wh, resizes=True)
        self.size_wh = size_wh

    def mirror(self, axis: int, rows: np.ndarray, *, to_remove: int | None = None) -> None:
        """Mirrors the chosen rows along x (0) or y (1)."""
        if self._keypoints and axis == 1:
            raise NotImplementedError(NO_VERTICAL_FLIP)
        if self._keypoints and not self._paired:
            raise ValueError(NO_PAIRS)
        # A mirror commutes with colour steps, so it joins the window before them for free.
        colours: list[Step] = []
        while self.steps and isinstance(self.steps[-1], Jitter):
            colours.insert(0, self.steps.pop())
        window = self._window(reuse=bool(self.steps))
        flipped = rows[:, None] & (np.arange(2) == axis)
        opposite = window.scaled_wh - window.origin_xy - window.output_wh
        origin = np.where(flipped, opposite, window.origin_xy)
        window = replace(
            window, mirror_xy=window.mirror_xy ^ flipped, origin_xy=origin, mirrors=True
        )
        self.steps[-1:] = [window, *colours]
        offset = np.full(len(self), self.to_remove if to_remove is None else to_remove)
        code = np.where(rows, Op.FLIP_Y if axis else Op.FLIP_X, Op.NONE)
        self._add_op(code, self.size_wh[:, axis], offset)

    def crop(self, origin_xy: np.ndarray, size_wh: np.ndarray, fill_rgb: tuple[int, ...]) -> None:
        """Cuts a window out of each row. It may overhang the picture."""
        last = self.steps[-1] if self.steps else None
        window = self._window(reuse=isinstance(last, Window) and last.fill_rgb is None)
        self.steps[-1] = replace(window, origin_xy=origin_xy, output_wh=size_wh, fill_rgb=fill_rgb)
        self._add_op(Op.CROP, origin_xy, origin_xy + size_wh)
        self.size_wh = size_wh

    def warp(self, matrix: np.ndarray, size_wh: tuple[int, int]) -> None:
        """Maps each row through its (2, 3) matrix onto a picture of one size."""
        self._check_open()
        self._add_op(Op.AFFINE, matrix.reshape(-1, 6))
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Window) and self._ends_in_mirror():
            self.steps.pop()
            mirrored = matrix[:, :, :2] * last.mirror_xy[:, None, :]
            shift = mirrored @ (self.size_wh - 1)[:, :, None]
            matrix = matrix + np.concatenate([-2 * mirrored, shift], axis=2)
        self.steps.append(Warp(input_wh=self.size_wh, matrix=matrix, size_wh=size_wh))
        self.size_wh = np.tile(size_wh, (len(self), 1))

    def jitter(self, step: Jitter) -> None:
        """Changes the colours."""
        self._check_open()
        self.steps.append(step)

    def _ends_in_mirror(self) -> bool:
        last = self.steps[-1] if self.steps else None
        return isinstance(last, Window) and not last.resizes and last.fill_rgb is None

    def _window(self, *, reuse: bool) -> Window:
        """Returns the last step, which is a window: if need be a new one that changes nothing."""
        self._check_open()
        last = self.steps[-1] if self.steps else None
        if reuse and isinstance(last, Window):
            return last
        window = Window(
            input_wh=self.size_wh,
            scaled_wh=self.size_wh,
            output_wh=self.size_wh,
            mirror_xy=np.zeros(self.size_wh.shape, bool),
            origin_xy=np.zeros_like(self.size_wh),
        )
        self.steps.append(window)
        return window

    def _check_open(self) -> None:
        if self.format is not None:
            raise ValueError(
                "Geometric and colour transforms work on 8-bit images, so they must come before "
                "ToTensor or BGR_Normalize."
            )
        if self.instances is not None and self.instances.heatmaps is not None:
            raise ValueError("Geometric and colour transforms must come before InstanceOperate.")

    def _add_op(self, code: Any, *parameters: np.ndarray) -> None:
        op = np.zeros((len(self), 1, OP_WIDTH), np.float32)
        values = np.column_stack(parameters)
        op[:, 0, 0] = code
        op[:, 0, 1 : 1 + values.shape[1]] = values
        self._ops.append(op)
