"""The points that transforms see, and the records that a batch holds."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch

from dali_pipes.kernels.points import POINTS, Points
from pet_loader.openmmlab._toolbox import DataElement, Results


class LiDARPoints:
    """A cloud on the host: x forward, y left, z up, and then any other columns.

    Args:
        tensor: (N, D) numbers, which become float32.
        points_dim: D, which is checked if it is given.
        attribute_dims: The columns of "height" and "color", if there are any.
    """

    _rows: Points

    def __init__(
        self,
        tensor: Any,
        points_dim: int | None = None,
        attribute_dims: dict[str, Any] | None = None,
    ):
        self.tensor = tensor
        self.attribute_dims = attribute_dims
        if points_dim not in (None, self.points_dim):
            raise ValueError(f"points_dim is {points_dim}, but the shape is {tuple(self.shape)}.")

    @property
    def tensor(self) -> torch.Tensor:
        """The float32 (N, D) values. Changing them in place changes the points."""
        self._rows = Points(self._rows.evaluate())
        return torch.from_numpy(self._rows.source)

    @tensor.setter
    def tensor(self, values: Any) -> None:
        values = torch.as_tensor(values, dtype=torch.float32, device="cpu")
        if values.ndim != 2:
            raise ValueError(f"Points have the shape (N, D), got {tuple(values.shape)}.")
        self._rows = Points(values.detach().contiguous().numpy())

    @property
    def coord(self) -> torch.Tensor:
        """The first three columns, as a view."""
        return self.tensor[:, :3]

    @coord.setter
    def coord(self, values: Any) -> None:
        self.tensor[:, :3] = torch.as_tensor(values)

    @property
    def points_dim(self) -> int:
        """The number of columns."""
        return self._rows.source.shape[1]

    @property
    def shape(self) -> torch.Size:
        """(N, D)."""
        return torch.Size((len(self), self.points_dim))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> "LiDARPoints":
        """Returns the rows of an int, a slice, a mask or indices."""
        return LiDARPoints(torch.atleast_2d(self.tensor[rows]), None, self.attribute_dims)

    def __repr__(self) -> str:
        return f"LiDARPoints(shape={tuple(self.shape)})"

    def _with(self, rows: Points) -> "LiDARPoints":
        twin = copy.copy(self)
        twin._rows = rows
        return twin


class PointData(DataElement):
    """Fields with one value for each point, such as `pts_semantic_mask`."""


class Det3DDataSample(DataElement):
    """What goes with one cloud: `gt_pts_seg`, `eval_ann_info`, and the metainfo."""


@dataclass(frozen=True, kw_only=True)
class Wrapping:
    """All of a sample but its per-point arrays."""

    keys: list[str]
    metainfo: Results
    eval_ann_info: Results | None

    def around(self, tensors: Mapping[str, torch.Tensor]) -> Results:
        """Returns the sample that holds the tensors of its keys."""
        masks = PointData()
        masks.set_data({key: tensors[key] for key in self.keys if key != POINTS})
        sample = Det3DDataSample(
            metainfo=self.metainfo, gt_pts_seg=masks, eval_ann_info=self.eval_ann_info
        )
        inputs = {POINTS: tensors[POINTS]} if POINTS in self.keys else {}
        return {"inputs": inputs, "data_samples": sample}
