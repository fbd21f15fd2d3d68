"""Point clouds and their labels with steps still to do, and the two ways of doing them.

`evaluate` is NumPy. `run_kernel` uploads a batch's sources in one copy, and launches one kernel.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from dali_pipes.arena import Arena, reserved_bytes
from dali_pipes.kernels import BLOCK_THREADS, Launch
from dali_pipes.kernels.point_picks import Pick
from dali_pipes.target_plan import Layout

POINTS = "points"
HEIGHT_COLUMN = 3

_ROWS_PER_THREAD = 8
_FLOAT, _LABEL = np.dtype(np.float32), np.dtype(np.int64)


@dataclass(frozen=True, eq=False)
class Rows:
    """An array with one row per point, of which `picks` choose, one after the other."""

    source: np.ndarray
    picks: tuple[Pick, ...] = ()

    def __len__(self) -> int:
        return self.picks[-1].count if self.picks else len(self.source)

    def picked(self, pick: Pick) -> Self:
        """Returns these rows with one more choice to make."""
        return replace(self, picks=(*self.picks, pick))

    def _chosen(self) -> np.ndarray:
        rows = None
        for pick in reversed(self.picks):
            rows = pick.rows() if rows is None else pick.rows().take(rows)
        return self.source if rows is None else self.source.take(rows, axis=0)


@dataclass(frozen=True, eq=False)
class Points(Rows):
    """(N, D) float32 points.

    Attributes:
        motion: A 4 x 4 matrix on columns (x, y, z, 1), which does not mix z with x and y.
        height_scale: With a motion, the factor on the height column.
    """

    motion: np.ndarray | None = None
    height_scale: float = 1.0

    def moved(self, motion: np.ndarray, height_scale: float = 1.0) -> Self:
        """Returns these points with one more motion to make."""
        motion = motion if self.motion is None else motion @ self.motion
        return replace(self, motion=motion, height_scale=self.height_scale * height_scale)

    def factors(self) -> np.ndarray:
        """Returns the kernel's `Motion`."""
        motion = np.eye(4) if self.motion is None else self.motion
        entries = motion[[0, 0, 0, 1, 1, 1, 2, 2], [0, 1, 3, 0, 1, 3, 2, 3]]
        return np.append(entries, self.height_scale).astype(_FLOAT)

    def evaluate(self) -> np.ndarray:
        """Returns the result, which is the source itself if there is nothing to do."""
        points = self._chosen()
        if self.motion is None:
            return points
        points = points if self.picks else points.copy()
        # A matrix product would be slower, and would spread a NaN in any column to the others.
        xx, xy, dx, yx, yy, dy, zz, dz, height = self.factors()
        x, y = points[:, 0].copy(), points[:, 1].copy()
        np.add(x * xx + y * xy, dx, out=points[:, 0])
        np.add(x * yx + y * yy, dy, out=points[:, 1])
        np.add(points[:, 2] * zz, dz, out=points[:, 2])
        if height != 1:
            points[:, HEIGHT_COLUMN] *= height
        return points


@dataclass(frozen=True, eq=False)
class Labels(Rows):
    """(N,) labels, taken modulo `modulus` unless that is 0, and then looked up in `table`.

    Every id must lie in the table. With either step the result is int64.
    """

    modulus: int = 0
    table: np.ndarray | None = None

    def ids(self) -> np.ndarray:
        """Returns the labels before the table, in any integer type."""
        ids, modulus = self._chosen(), self.modulus
        if not modulus:
            return ids
        if modulus & (modulus - 1) or modulus > np.iinfo(ids.dtype).max:
            return ids.astype(_LABEL) % modulus
        return ids & (modulus - 1)

    def evaluate(self) -> np.ndarray:
        """Returns the result, which is the source itself if there is nothing to do."""
        if self.table is not None:
            return self.table.take(self.ids())
        return self.ids().astype(_LABEL, copy=False) if self.modulus else self.ids()


@dataclass(frozen=True)
class Scan:
    """A cloud and its labels by name, all of one length."""

    points: Points
    labels: Mapping[str, Labels] = field(default_factory=dict)

    def evaluate(self) -> dict[str, np.ndarray]:
        """Returns the float32 `POINTS`, and each int64 label."""
        labels = {k: mask.evaluate().astype(_LABEL, copy=False) for k, mask in self.labels.items()}
        return {POINTS: self.points.evaluate(), **labels}

    def for_kernel(self) -> "Scan":
        """Returns the same scan, with whatever the kernel cannot do done on the host."""
        if any(mask.picks != self.points.picks for mask in self.labels.values()):
            arrays = self.evaluate()
            return Scan(Points(arrays.pop(POINTS)), {k: Labels(v) for k, v in arrays.items()})
        widened = {
            name: replace(mask, source=mask.source.astype(_LABEL))
            for name, mask in self.labels.items()
            if mask.source.dtype not in (np.int32, _LABEL)
        }
        return Scan(self.points, {**self.labels, **widened})


def result_name(scan: int, name: str) -> str:
    """Returns the name of one scan's array among a batch's results."""
    return f"{scan}/{name}"


def run_kernel(scans: Sequence[Scan], device: torch.device, launch: Launch) -> Arena:
    """Returns what `evaluate` gives for scans from `for_kernel`, queued on the current stream."""
    sources, outputs = _Block(), _Block()
    uploads: dict[str, np.ndarray] = {}
    jobs: list[list[int]] = []
    picks: list[list[int]] = []
    labels: list[list[int]] = []

    def upload(array: np.ndarray) -> int:
        name = f"source {len(uploads)}"
        uploads[name] = array
        return sources.add(name, (array.shape, array.dtype))

    for number, scan in enumerate(scans):
        points, count = scan.points, len(scan.points)
        width, moves = points.source.shape[1], points.motion is not None
        out = outputs.add(result_name(number, POINTS), ((count, width), _FLOAT))
        spans = len(picks), len(points.picks), len(labels), len(scan.labels)
        jobs.append([count, width, upload(points.source), out, moves, *spans])
        picks += [pick.record() for pick in points.picks]
        for name, mask in scan.labels.items():
            out = outputs.add(result_name(number, name), ((count,), _LABEL))
            table = -1 if mask.table is None else upload(mask.table)
            labels.append([upload(mask.source), mask.source.itemsize, mask.modulus, table, out])

    tables = {"jobs": jobs, "picks": picks, "labels": labels}
    uploads |= {name: np.array(rows, np.int64) for name, rows in tables.items()}
    uploads["motions"] = np.array([scan.points.factors() for scan in scans])
    arena = Arena(uploads, device, outputs.layouts)
    if blocks := -(-max(job[0] for job in jobs) // (BLOCK_THREADS * _ROWS_PER_THREAD)):
        starts = (next(iter(block.layouts)) for block in (sources, outputs))
        pointers = map(arena.pointer, (*tables, "motions", *starts))
        launch("transform_scans", blocks * len(scans), (*pointers, np.int32(blocks)))
    return arena


class _Block:
    """Arrays that follow each other in an arena."""

    def __init__(self) -> None:
        self.layouts: dict[str, Layout] = {}
        self._size = 0

    def add(self, name: str, layout: Layout) -> int:
        """Returns the new array's distance from the first, in bytes."""
        offset, self.layouts[name] = self._size, layout
        self._size += reserved_bytes(layout)
        return offset
