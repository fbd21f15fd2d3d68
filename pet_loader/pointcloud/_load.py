"""The transform that reads scans."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dali_pipes.kernels.points import HEIGHT_COLUMN
from pet_loader._base import checks
from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import Results, checked, needed, require_local, warn_once
from pet_loader.pointcloud._files import read_rows
from pet_loader.pointcloud._points import LiDARPoints
from pet_loader.pointcloud._transform import PointTransform, masks_in

_COLUMNS_NEEDED = {"shift_height": 3, "norm_intensity": 4, "norm_elongation": 5, "use_color": 6}


class LoadPointsFromFile(PointTransform):
    """Reads `lidar_points["lidar_path"]`, raw float32 or `.npy`, into `points`.

    Args:
        coord_type: "LIDAR", "DEPTH" or "CAMERA". It does not affect loading.
        load_dim: The number of columns in the file.
        use_dim: The columns to keep, in order, or how many of the first.
        shift_height: Whether to insert, as column 3, z less its 0.99th percentile.
        use_color: Whether to record the last three columns as colour.
        norm_intensity: Whether to apply tanh to column 3.
        norm_elongation: Whether to apply tanh to column 4.
        backend_args: None, as only local files are read.
    """

    def __init__(
        self,
        coord_type: str,
        load_dim: int = 6,
        use_dim: int | Sequence[int] = (0, 1, 2),
        shift_height: bool = False,
        use_color: bool = False,
        norm_intensity: bool = False,
        norm_elongation: bool = False,
        backend_args: Any = None,
    ):
        require_local(self, "backend_args", backend_args)
        systems = checks.choice("LIDAR", "DEPTH", "CAMERA")
        self.coord_type = checked(self, "coord_type", coord_type, systems)
        self.load_dim = checked(self, "load_dim", load_dim, checks.integer(1))
        if isinstance(use_dim, int):
            use_dim = list(range(checked(self, "use_dim", use_dim, checks.integer(1, load_dim))))
        columns = checks.many(checks.integer(0, self.load_dim - 1))
        self.use_dim = checked(self, "use_dim", use_dim, columns)
        self.shift_height = checked(self, "shift_height", shift_height, checks.boolean)
        self.use_color = checked(self, "use_color", use_color, checks.boolean)
        self.norm_intensity = checked(self, "norm_intensity", norm_intensity, checks.boolean)
        self.norm_elongation = checked(self, "norm_elongation", norm_elongation, checks.boolean)
        for key, count in _COLUMNS_NEEDED.items():
            if getattr(self, key) and len(self.use_dim) < count:
                raise ConfigError(
                    f"LoadPointsFromFile's {key} needs {count} columns, but use_dim is {use_dim}."
                )

    def _apply(self, results: Results, *drawn: Any) -> Results:
        path = needed(self, needed(self, results, "lidar_points"), "lidar_path")
        if (width := results.get("num_pts_feats", self.load_dim)) != self.load_dim:
            problem = f"is {self.load_dim}, but the entry of '{path}' has num_pts_feats {width}."
            warn_once(self, "load_dim", problem, "config")
        points = np.asarray(self._load_points(path), np.float32).reshape(-1, self.load_dim)
        points = np.require(points, requirements="W")  # an override may give a view of bytes
        if self.use_dim != list(range(self.load_dim)):
            points = points.take(self.use_dim, axis=1)
        for column, squashed in (3, self.norm_intensity), (4, self.norm_elongation):
            if squashed:
                points[:, column] = np.tanh(points[:, column])
        attributes: dict[str, Any] = {}
        if self.shift_height:
            floor = np.percentile(points[:, 2], 0.99) if len(points) else 0
            points = np.insert(points, HEIGHT_COLUMN, points[:, 2] - floor, axis=1)
            attributes["height"] = HEIGHT_COLUMN
        if self.use_color:
            attributes["color"] = list(range(points.shape[1]))[-3:]
        results["points"] = LiDARPoints(points, None, attributes or None)
        masks_in(results)
        return results

    def _load_points(self, pts_filename: str) -> np.ndarray:
        """Returns a file's values. Subclasses may override it, to read another format."""
        return read_rows(pts_filename, np.dtype(np.float32), self.load_dim, "Scan")
