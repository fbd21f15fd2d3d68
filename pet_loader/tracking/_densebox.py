"""The dense labels of one sample."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from dali_pipes.kernels.densebox import Grid, label_on_host
from pet_loader._base.checks import integer
from pet_loader.errors import ConfigError, DataWarning
from pet_loader.tracking._component import TRACK_TARGETS, Component
from pet_loader.tracking._crop import CROP_SIZE


@TRACK_TARGETS.register
class DenseboxTarget(Component):
    """Turns a cropped pair into a training sample, with labels for the search crop's box."""

    default_hyper_params: ClassVar = {
        "z_size": 127,
        "x_size": 303,
        "score_size": 17,
        "score_offset": 87,
        "total_stride": 8,
        "num_conv3x3": 3,
    }
    _checks: ClassVar = {
        "z_size": CROP_SIZE,
        "x_size": CROP_SIZE,
        "total_stride": integer(1, 2**14),
        "num_conv3x3": integer(0),
    }

    def update_params(self) -> None:
        """Overwrites `score_size` and `score_offset` with what follows from the others."""
        hps = self._hyper_params
        stride = hps["total_stride"]
        size = (hps["x_size"] - hps["z_size"]) // stride + 1 - 2 * hps["num_conv3x3"]
        if size < 1:
            raise ConfigError(
                "DenseboxTarget has no score map: (x_size - z_size) // total_stride + 1 - "
                f"2 * num_conv3x3 is {size}."
            )
        offset = (hps["x_size"] - 1 - (size - 1) * stride) // 2
        derived = {"score_size": size, "score_offset": offset}
        for key, value in derived.items():
            # A config that changes the sizes often leaves the defaults standing.
            if hps[key] not in (value, self.default_hyper_params[key], self._state.get(key)):
                message = (
                    f"DenseboxTarget.{key} is {hps[key]!r}, which has no effect: it is {value}, as "
                    "follows from x_size, z_size, total_stride and num_conv3x3."
                )
                warnings.warn(DataWarning(message, kind="no-effect", record=key), stacklevel=2)
        hps.update(derived)
        self._state.update(derived)

    def __call__(self, sampled_data: Mapping[str, Any]) -> dict[str, Any]:
        z, x = sampled_data["data1"], sampled_data["data2"]
        negative = int(sampled_data["is_negative_pair"])
        box = np.asarray(x["anno"], np.float32).reshape(1, 4)
        labels = label_on_host(box, np.array([negative]), grid_of(self._hyper_params))
        return {
            "im_z": z["image"].transpose(2, 0, 1),
            "im_x": x["image"].transpose(2, 0, 1),
            "bbox_z": z["anno"],
            "bbox_x": x["anno"],
            **{name: values[0] for name, values in labels.items()},
            "is_negative_pair": negative,
        }


def make_densebox_target(
    gt_boxes: ArrayLike, config: Mapping[str, Any]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each score point's class, centreness and xyxy box: float32 (K, 1), (K, 1), (K, 4).

    A point belongs to the smallest box that it lies strictly inside, and else gets zeros.

    Args:
        gt_boxes: (N, 4) xyxy boxes of class 1, or (N, 5) with their classes.
        config: Has `score_size`, `score_offset` and `total_stride`. K is `score_size**2`.
    """
    given = np.asarray(gt_boxes, np.float32)
    if given.ndim != 2 or given.shape[1] not in (4, 5):
        raise ValueError(f"gt_boxes has the shape (N, 4) or (N, 5), got {given.shape}.")
    boxes = np.zeros((len(given) + 1, 5), np.float32)  # the first is for points inside no box
    boxes[1:, 4] = 1
    boxes[1:, : given.shape[1]] = given
    labels = label_on_host(boxes[:, :4], np.zeros(len(boxes)), grid_of(config))
    areas = (boxes[:, 2:4] - boxes[:, :2]).prod(axis=1, keepdims=True)
    winners = np.where(labels["cls_gt"][..., 0] > 0, areas, np.inf).argmin(axis=0)
    return (
        boxes[winners, 4:],
        labels["ctr_gt"][winners, np.arange(len(winners))],
        boxes[winners, :4],
    )


def grid_of(hps: Mapping[str, Any]) -> Grid:
    """Returns the score points."""
    return Grid(size=hps["score_size"], offset=hps["score_offset"], stride=hps["total_stride"])
