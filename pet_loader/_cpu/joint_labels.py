"""Makes the labels of keypoints in a crop. The kernels in `dali_pipes` give the same."""

import numpy as np

from dali_pipes.target_plan import Heatmaps, JointLabels, Regression, SimCC, label_shapes
from pet_loader.structures._heatmaps import render_heatmaps


def label_joints(points: np.ndarray, labels: JointLabels) -> dict[str, np.ndarray]:
    """Returns the float32 labels of (..., 3) keypoints, under the names of `label_shapes`."""
    values: tuple[np.ndarray, ...]
    if isinstance(labels, Heatmaps):
        values = render_heatmaps(points, labels)
    else:
        values = _simcc(points, labels) if isinstance(labels, SimCC) else _shares(points, labels)
    pairs = zip(label_shapes(labels), values, strict=True)
    return {name: value.astype(np.float32, copy=False) for name, value in pairs}


def _simcc(points: np.ndarray, labels: SimCC) -> tuple[np.ndarray, ...]:
    centre = np.rint(points[..., :2] * np.float32(labels.split_ratio))
    reach = 3 * np.array(labels.sigma_xy, np.float32)
    shows = (centre - reach < labels.bins_xy) & (centre + reach + 1 >= 0)
    drawn = (points[..., 2:] > 0) & shows.all(axis=-1, keepdims=True)
    axes = []
    for axis, count in enumerate(labels.bins_xy):
        # Row i of a Gaussian's sliding windows has its peak on bin `count + margin - 1 - i`.
        margin = int(reach[axis]) + 2
        distance = np.arange(1 - count - margin, count + margin) / labels.sigma_xy[axis]
        gaussian = (labels.peak_xy[axis] * np.exp(-(distance**2) / 2)).astype(np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(gaussian, count)
        peaks = np.clip(centre[..., axis], -margin, count + margin - 1).astype(np.int64)
        bins = windows[count + margin - 1 - peaks]
        bins[~drawn[..., 0]] = 0
        axes.append(bins)
    return *axes, drawn


def _shares(points: np.ndarray, labels: Regression) -> tuple[np.ndarray, ...]:
    xy, size = points[..., :2], np.array(labels.image_wh, np.float32)
    is_inside = ((xy >= 0) & (xy <= size - 1)).all(axis=-1, keepdims=True)
    return xy / size, is_inside & (points[..., 2:] > 0)
