"""The points that transforms see."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from dali_pipes.kernels.point_picks import Pick
from dali_pipes.kernels.points import Points
from pet_loader._base.draws import current_draws

_FLIPPED_COLUMNS = {"horizontal": 1, "vertical": 0}


class LiDARPoints:
    """A cloud on the host: x forward, y left, z up, and then any other columns.

    `shuffle`, `rotate`, `flip`, `translate` and `scale` work in place.

    Args:
        tensor: (N, D) numbers, which become float32.
        points_dim: D, which is checked if it is given.
        attribute_dims: The columns of "height" and "color", if there are any.
    """

    rotation_axis = 2
    device = torch.device("cpu")
    _rows: Points

    def __init__(
        self,
        tensor: Any,
        points_dim: int | None = None,
        attribute_dims: dict[str, Any] | None = None,
    ):
        is_flat_and_empty = np.shape(tensor) == (0,)
        self.tensor = np.empty((0, points_dim or 3)) if is_flat_and_empty else tensor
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
    def bev(self) -> torch.Tensor:
        """A copy of x and y."""
        return self.tensor[:, :2].clone()

    @property
    def height(self) -> torch.Tensor | None:
        """The height column, if there is one. Setting it may add it."""
        return self._attribute("height")

    @height.setter
    def height(self, values: Any) -> None:
        self._set_attribute("height", values, self.points_dim)

    @property
    def color(self) -> torch.Tensor | None:
        """The three colour columns, if there are any. Setting them may add them."""
        return self._attribute("color")

    @color.setter
    def color(self, values: Any) -> None:
        self._set_attribute("color", values, list(range(self.points_dim, self.points_dim + 3)))

    @property
    def points_dim(self) -> int:
        """The number of columns."""
        return self._rows.source.shape[1]

    @property
    def shape(self) -> torch.Size:
        """(N, D)."""
        return torch.Size((len(self), self.points_dim))

    @classmethod
    def cat(cls, points_list: Sequence["LiDARPoints"]) -> "LiDARPoints":
        """Returns clouds end to end, with the first one's attributes."""
        if not points_list:
            return cls(torch.empty(0, 3))
        joined = torch.cat([points.tensor for points in points_list])
        return cls(joined, None, points_list[0].attribute_dims)

    def new_point(self, data: Any) -> "LiDARPoints":
        """Returns a copy of other values, with these columns."""
        values = torch.as_tensor(data).reshape(-1, self.points_dim).clone()
        return LiDARPoints(values, None, copy.copy(self.attribute_dims))

    def clone(self) -> "LiDARPoints":
        """Returns a copy."""
        return self.new_point(self.tensor)

    cpu = detach = clone

    def numpy(self) -> np.ndarray:
        """Returns `tensor` as an array that shares its memory."""
        return self.tensor.numpy()

    def shuffle(self) -> torch.Tensor:
        """Puts the points in random order, and returns the former row of each."""
        key = int(current_draws().next_slot().integers(0, 2**32 - 1)[0])
        rows = torch.from_numpy(Pick(total=len(self), count=len(self), key=key).rows())
        self.tensor = self.tensor[rows]
        return rows

    def rotate(self, rotation: Any, axis: int | None = None) -> torch.Tensor:
        """Turns by an angle, or by a 3 x 3 matrix on row vectors. Returns the matrix."""
        matrix = torch.as_tensor(rotation, dtype=torch.float32)
        if matrix.numel() == 1:
            axis = self.rotation_axis if axis is None else axis
            matrix = torch.from_numpy(turn_about(axis, matrix.item())).float()
        if matrix.shape != (3, 3):
            raise ValueError(f"A rotation is an angle or 3 x 3, got the shape {matrix.shape}.")
        self.coord = self.coord @ matrix
        return matrix

    def flip(self, bev_direction: str = "horizontal") -> None:
        """Negates y ("horizontal") or x ("vertical")."""
        if bev_direction not in _FLIPPED_COLUMNS:
            raise ValueError(f"A flip is horizontal or vertical, got {bev_direction!r}.")
        self.tensor[:, _FLIPPED_COLUMNS[bev_direction]] *= -1

    def translate(self, trans_vector: Any) -> None:
        """Shifts by one vector, or by one for each point."""
        self.coord += torch.as_tensor(trans_vector, dtype=torch.float32)

    def scale(self, scale_factor: float) -> None:
        """Multiplies x, y and z."""
        self.coord *= scale_factor

    def in_range_3d(self, point_range: Any) -> torch.Tensor:
        """Tells which points lie strictly inside `[x0, y0, z0, x1, y1, z1]`."""
        return self._inside(point_range, 3)

    def in_range_bev(self, point_range: Any) -> torch.Tensor:
        """Tells which points lie strictly inside `[x0, y0, x1, y1]`."""
        return self._inside(point_range, 2)

    def __iter__(self) -> Iterator[torch.Tensor]:
        return iter(self.tensor)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> "LiDARPoints":
        """Returns a copy of the rows of an int, a slice, a mask or indices; or rows and columns."""
        rows, columns = rows if isinstance(rows, tuple) else (rows, slice(None))
        kept = np.atleast_1d(np.arange(self.points_dim)[columns]).tolist()
        attributes = {
            name: np.vectorize(kept.index)(dims).tolist()
            for name, dims in (self.attribute_dims or {}).items()
            if np.isin(dims, kept).all()
        }
        return LiDARPoints(torch.atleast_2d(self.tensor[rows])[:, kept], None, attributes or None)

    def __repr__(self) -> str:
        return f"LiDARPoints(shape={tuple(self.shape)})"

    def _inside(self, limits: Any, axes: int) -> torch.Tensor:
        low, high = torch.as_tensor(limits, dtype=torch.float32).view(2, axes)
        values = self.tensor[:, :axes]
        return ((values > low) & (values < high)).all(dim=1)

    def _attribute(self, name: str) -> torch.Tensor | None:
        columns = (self.attribute_dims or {}).get(name)
        return None if columns is None else self.tensor[:, columns]

    def _set_attribute(self, name: str, values: Any, new_columns: int | list[int]) -> None:
        values = torch.as_tensor(values, dtype=torch.float32)
        if values.numel() != len(self) * np.size(new_columns):
            raise ValueError(f"{name} of the shape {tuple(values.shape)} does not fit {self!r}.")
        attributes = self.attribute_dims or {}
        if name not in attributes:
            self.tensor = torch.nn.functional.pad(self.tensor, (0, np.size(new_columns)))
            attributes = self.attribute_dims = attributes | {name: new_columns}
        self.tensor[:, attributes[name]] = values.reshape(len(self), *np.shape(new_columns))

    def _with(self, rows: Points) -> "LiDARPoints":
        twin = copy.copy(self)
        twin._rows = rows
        return twin


def turn_about(axis: int, angle: float) -> np.ndarray:
    """Returns the matrix that turns row vectors anticlockwise about x (0), y (1) or z (2)."""
    plane, cos, sin = [(axis + 1) % 3, (axis + 2) % 3], math.cos(angle), math.sin(angle)
    matrix = np.eye(3)
    matrix[np.ix_(plane, plane)] = [[cos, sin], [-sin, cos]]
    return matrix
