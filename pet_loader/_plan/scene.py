"""The plan under construction, into which transforms write their draws."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dali_pipes.program import (
    OP_WIDTH,
    Distort,
    Filter,
    Heatmaps,
    Jitter,
    Op,
    Step,
    TensorFormat,
    Warp,
    Window,
)
from pet_loader._cpu.targets import move_boxes
from pet_loader.errors import ConfigError, with_kind
from pet_loader.structures import _densepose, _keypoints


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
        object_starts: (n + 1,) offsets of each row's boxes.
        labels: The class of each box.
        to_remove: The targets' convention.
        kinds: The entries that the targets have.
        paired: Whether their keypoints can be mirrored.
        semseg: Returns each row's semantic map before any step, and the label that pads it.
        instances: The objects, for instance transforms.
    """

    def __init__(
        self,
        size_wh: np.ndarray,
        *,
        boxes: np.ndarray | None = None,
        object_starts: np.ndarray | None = None,
        labels: np.ndarray | None = None,
        to_remove: int = 0,
        kinds: Collection[str] = (),
        paired: bool = True,
        semseg: Callable[[], tuple[list[np.ndarray], int]] | None = None,
        instances: Instances | None = None,
    ):
        self.size_wh = np.asarray(size_wh, np.int64)
        if boxes is None or object_starts is None:
            boxes, object_starts = np.empty((0, 4), np.float32), np.zeros(len(self) + 1, np.int64)
        self.object_starts = object_starts
        self.labels = labels
        self.to_remove = to_remove
        self.kinds = kinds
        self.semseg = semseg
        self.instances = instances
        self.kept = np.ones(len(boxes), bool)
        self.steps: list[Step] = []
        self.format: TensorFormat | None = None  # None while the image is 8-bit
        self.as_bgr_array = False  # SSD's form of the image, whether 8-bit or not
        self.erased: np.ndarray | None = None
        self._boxes = boxes
        self._paired = paired
        self._ops = [np.empty((len(self), 0, OP_WIDTH), np.float32)]
        self._canvas: int | None = None  # the position of a step that `expand` made
        self._final: str | None = None  # the transform after which the geometry is fixed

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

    def resize(
        self,
        size_wh: np.ndarray,
        *,
        pillow_filter: Filter = Filter.LINEAR,
        opencv_filters: np.ndarray | None = None,
        to_unit: bool = False,
    ) -> None:
        """Resamples each row to its new size. With `to_unit`, boxes go to 0..1 instead."""
        ratios = (1 if to_unit else size_wh) / self.size_wh
        self._add_op(Op.SCALE, ratios, size_wh, np.full(len(self), to_unit))
        filters = np.full(len(self), pillow_filter) if opencv_filters is None else opencv_filters
        reach = 1 + np.ceil(2 * self.size_wh / size_wh) * (opencv_filters is None)
        held = self._shrink_canvas(reach, to_right_edge=filters == Filter.NEAREST)
        # Picking the nearest pixel does not commute with a mirror.
        symmetric = opencv_filters is None and pillow_filter != Filter.NEAREST
        window = self._window(reuse=symmetric and self._ends_in_mirror())
        kinds: dict[str, Any] = {"pillow_filter": pillow_filter, "opencv_filters": opencv_filters}
        self.steps[-1] = replace(
            window, scaled_wh=size_wh, output_wh=size_wh, resizes=True, **held, **kinds
        )
        self.size_wh = size_wh
        self._final = "SSD_Resize" if to_unit else None

    def mirror(self, axis: int, rows: np.ndarray, *, to_remove: int | None = None) -> None:
        """Mirrors the chosen rows along x (0) or y (1)."""
        for kind, module in ("keypoints", _keypoints), ("uv", _densepose):
            if axis == 1 and kind in self.kinds:
                raise with_kind(NotImplementedError(module.NO_VERTICAL_FLIP), "config")
        if "keypoints" in self.kinds and not self._paired:
            raise _keypoints.no_pairs()
        offset = np.full(len(self), self.to_remove if to_remove is None else to_remove)
        code = np.where(rows, Op.FLIP_Y if axis else Op.FLIP_X, Op.NONE)
        self._add_op(code, self.size_wh[:, axis], offset)

        # A mirror commutes with colour steps, so it joins the window before them for free.
        colours: list[Step] = []
        while self.steps and isinstance(self.steps[-1], Jitter | Distort):
            colours.insert(0, self.steps.pop())
        window = self._window(reuse=True)
        flipped = rows[:, None] & (np.arange(2) == axis)
        opposite = window.scaled_wh - window.origin_xy - window.output_wh
        origin = np.where(flipped, opposite, window.origin_xy)
        window = replace(
            window, mirror_xy=window.mirror_xy ^ flipped, origin_xy=origin, mirrors=True
        )
        self.steps[-1:] = [window, *colours]

    def crop(
        self, origin_xy: np.ndarray, size_wh: np.ndarray, fill_rgb: tuple[int, ...] | None
    ) -> None:
        """Cuts a window out of each row. With a fill, it may overhang the picture."""
        self._add_op(Op.CROP, origin_xy, origin_xy + size_wh)
        last = self.steps[-1] if self.steps else None
        # A resize from a canvas has to make all of its output.
        whole = isinstance(last, Window) and not last.crops and last.held_wh is last.input_wh
        window = self._window(reuse=whole)
        self.steps[-1] = replace(
            window, origin_xy=origin_xy, output_wh=size_wh, crops=True, fill_rgb=fill_rgb
        )
        self.size_wh = size_wh

    def expand(self, inset_xy: np.ndarray, size_wh: np.ndarray, fill_rgb: tuple[int, ...]) -> None:
        """Sets each row on a plain canvas. If a resize comes next, the canvas is never built."""
        self.crop(-inset_xy, size_wh, fill_rgb)
        self._canvas = len(self.steps) - 1

    def warp(self, matrix: np.ndarray, size_wh: tuple[int, int]) -> None:
        """Maps each row through its (2, 3) matrix onto a picture of one size."""
        self._add_op(Op.AFFINE, matrix.reshape(-1, 6))
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Window) and self._ends_in_mirror():
            self.steps.pop()
            mirrored = matrix[:, :, :2] * last.mirror_xy[:, None, :]
            shift = mirrored @ (self.size_wh - 1)[:, :, None]
            matrix = matrix + np.concatenate([-2 * mirrored, shift], axis=2)
        self.steps.append(Warp(input_wh=self.size_wh, matrix=matrix, size_wh=size_wh))
        self.size_wh = np.tile(size_wh, (len(self), 1))
        self._final = "Affine"

    def recolour(self, step: Jitter | Distort) -> None:
        """Changes the colours."""
        self._check_8_bit()
        self.steps.append(step)

    def fix_geometry(self, name: str) -> None:
        """Refuses geometric steps from now on, in the name of a transform."""
        self._final = name

    def _shrink_canvas(self, reach: np.ndarray, to_right_edge: np.ndarray) -> dict[str, Any]:
        """Cuts a canvas that is about to be resized down to a rim, and says where that lies.

        DALI's nearest filter reads past the end of a line, where the others repeat the border, so
        its rows keep the rim `to_right_edge`. Antialiasing treats the canvas's own edge otherwise
        than a rim, so an edge within `reach` is kept.
        """
        position, self._canvas = self._canvas, None
        if position is None or not all(isinstance(s, Distort) for s in self.steps[position + 1 :]):
            return {}
        window = self.steps[position]
        if not isinstance(window, Window):
            return {}
        first, last = window.origin_xy, window.origin_xy + window.output_wh
        start = np.where(first >= -reach, first, -1)
        size = np.where(last <= window.scaled_wh + reach, last, window.scaled_wh + 1) - start
        size[to_right_edge, 0] = (last - start)[to_right_edge, 0]
        self.steps[position] = replace(window, origin_xy=start, output_wh=size)
        return {"held_xy": start - window.origin_xy, "held_wh": size}

    def _ends_in_mirror(self) -> bool:
        last = self.steps[-1] if self.steps else None
        return isinstance(last, Window) and not last.resizes and not last.crops

    def _window(self, *, reuse: bool) -> Window:
        """Returns the last step, which is a window: if need be a new one that changes nothing."""
        last = self.steps[-1] if self.steps else None
        if reuse and isinstance(last, Window):
            return last
        self.steps.append(window := Window.identity(self.size_wh))
        return window

    def _check_8_bit(self) -> None:
        if self.format is not None:
            raise ConfigError(
                "Geometric and colour transforms work on 8-bit images, so they must come before "
                "ToTensor or BGR_Normalize."
            )

    def _add_op(self, code: Any, *parameters: np.ndarray) -> None:
        self._check_8_bit()
        if self._final is not None:
            raise ConfigError(f"No geometric transform can come after {self._final}.")
        op = np.zeros((len(self), 1, OP_WIDTH), np.float32)
        values = np.column_stack(parameters)
        op[:, 0, 0] = code
        op[:, 0, 1 : 1 + values.shape[1]] = values
        self._ops.append(op)
