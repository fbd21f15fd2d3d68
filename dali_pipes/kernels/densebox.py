"""SiamFC++'s dense labels for one box per sample, with NumPy or with a kernel."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch

_WIDTHS = {"cls_gt": 1, "ctr_gt": 1, "box_gt": 4}


@dataclass(frozen=True, kw_only=True)
class Grid:
    """`size` by `size` points, row by row, at `offset + i * stride` on each axis."""

    size: int
    offset: int
    stride: int


def label_on_host(boxes: np.ndarray, negative: np.ndarray, grid: Grid) -> dict[str, np.ndarray]:
    """Returns float32 "cls_gt" and "ctr_gt" of shape (n, size**2, 1), and "box_gt", 4 wide.

    Args:
        boxes: (n, 4) float32, xyxy.
        negative: (n,) flags. The classes of a negative pair are 0 and -1, not 1 and 0.
        grid: Where the points lie.
    """
    line = (grid.offset + np.arange(grid.size) * grid.stride).astype(np.float32)
    before, after = line - boxes[:, :2, None], boxes[:, 2:, None] - line
    nearest, farthest = np.minimum(before, after), np.maximum(before, after)
    within = nearest > 0
    nearest, farthest = np.where(within, nearest, 0), np.where(within, farthest, 0)

    def crossed(axes: np.ndarray) -> np.ndarray:
        return (axes[:, 0, None, :] * axes[:, 1, :, None]).reshape(len(boxes), grid.size**2, 1)

    inside = crossed(within)
    return {
        "cls_gt": inside - negative.astype(np.float32)[:, None, None],
        "ctr_gt": np.sqrt(crossed(nearest) / (crossed(farthest) + np.float32(1e-5))),
        "box_gt": np.where(inside, boxes[:, None], 0),
    }


def label_with_kernel(
    uploads: Mapping[str, np.ndarray], grid: Grid, device: torch.device, launch: Launch
) -> Arena:
    """Returns the uploads with the same labels, queued on the current stream.

    The labels are those of the uploads "bbox_x", float32, and "is_negative_pair", int64.
    """
    count = len(uploads["bbox_x"])
    outputs = {
        name: ((count, grid.size**2, width), np.dtype(np.float32))
        for name, width in _WIDTHS.items()
    }
    arena = Arena(uploads, device, outputs)
    arrays = map(arena.pointer, ("bbox_x", "is_negative_pair", *outputs))
    launch(
        "label_densebox", count, (*arrays, *map(np.int32, (grid.size, grid.offset, grid.stride)))
    )
    return arena
