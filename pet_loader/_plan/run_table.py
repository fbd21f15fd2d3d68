"""Many masks as vertical runs, which can be joined, cut and measured without drawing a pixel."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from pet_loader._base import ragged
from pet_loader.structures._rle import Rle, spans_of_ones


class RunTable(NamedTuple):
    """Runs of ones, in order of their mask, their column and their top. None is empty."""

    masks: np.ndarray
    columns: np.ndarray
    tops: np.ndarray
    bottoms: np.ndarray  # a run ends before its bottom

    @staticmethod
    def of_rles(rles: Sequence[Rle], masks: Sequence[int]) -> "RunTable":
        """Returns the runs of RLEs, which get these ascending numbers."""
        if not rles:
            return RunTable(*np.empty((4, 0), np.int64))
        spans, owners = spans_of_ones(rles)
        heights = np.array([rle["size"][0] for rle in rles])[owners]
        # An RLE's run goes on from the foot of one column to the head of the next.
        first, last = spans[:, 0] // heights, (spans[:, 1] - 1) // heights
        starts, columns = ragged.spans(first, (last - first + 1) * (spans[:, 1] > spans[:, 0]))
        runs = ragged.owners(starts)
        heads = columns * heights[runs]
        tops = np.maximum(spans[runs, 0] - heads, 0)
        bottoms = np.minimum(spans[runs, 1] - heads, heights[runs])
        return RunTable(np.array(masks)[owners[runs]], columns, tops, bottoms)

    @staticmethod
    def of_pixels(pixels: np.ndarray, left: int, top: int, mask: int) -> "RunTable":
        """Returns the runs of (h, w) uint8 pixels whose corner lies at (left, top)."""
        framed = np.zeros((pixels.shape[1], pixels.shape[0] + 2), bool)
        if pixels.size:
            framed[:, 1:-1] = cv2.transpose(pixels)
        edges = np.flatnonzero(framed[:, 1:] != framed[:, :-1])
        columns, lines = np.divmod(edges, pixels.shape[0] + 1)
        masks = np.full(len(edges) // 2, mask)
        return RunTable(masks, columns[::2] + left, lines[::2] + top, lines[1::2] + top)

    @staticmethod
    def join(parts: Sequence["RunTable"]) -> "RunTable":
        """Returns the runs of tables that have no mask in common."""
        joined = RunTable(*map(np.concatenate, zip(*parts, strict=True)))
        return joined.take(np.argsort(joined.masks, kind="stable"))

    def take(self, runs: np.ndarray) -> "RunTable":
        """Returns the chosen runs."""
        return RunTable(*(field[runs] for field in self))

    def united(self, groups: np.ndarray) -> "RunTable":
        """Returns a mask for each group, with all pixels of its masks. `groups` has each mask's."""
        grouped = self._replace(masks=groups[self.masks])
        heads = grouped._heads(*self._extent())
        order = np.argsort(heads + self.tops, kind="stable")
        ordered, heads = grouped.take(order), heads[order]
        reach = np.maximum.accumulate(heads + ordered.bottoms)
        begins = np.ones(len(order), bool)
        begins[1:] = (heads + ordered.tops)[1:] > reach[:-1]
        return ordered.take(begins)._replace(bottoms=reach[np.roll(begins, -1)] - heads[begins])

    def without(self, covers: "RunTable", cover_of: np.ndarray) -> "RunTable":
        """Takes from each mask the pixels of its own one of `covers`."""
        extent = np.maximum(self._extent(), covers._extent())
        heads = self._replace(masks=cover_of[self.masks])._heads(*extent)
        tops, bottoms, cover_heads = heads + self.tops, heads + self.bottoms, covers._heads(*extent)
        gap_tops = np.append(-1, cover_heads + covers.bottoms)
        gap_bottoms = np.append(cover_heads + covers.tops, np.iinfo(np.int64).max)
        first = gap_bottoms.searchsorted(tops, side="right")
        starts, gaps = ragged.spans(first, gap_tops.searchsorted(bottoms) - first)
        runs = ragged.owners(starts)
        return RunTable(
            self.masks[runs],
            self.columns[runs],
            np.maximum(tops[runs], gap_tops[gaps]) - heads[runs],
            np.minimum(bottoms[runs], gap_bottoms[gaps]) - heads[runs],
        )

    def measured(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the tight xyxy box and the area of `count` masks; zeros for an empty one."""
        starts = self._starts(count)
        has_runs = np.diff(starts) > 0
        first, last = starts[:-1][has_runs], starts[1:][has_runs] - 1
        top, bottom = (
            np.minimum.reduceat(self.tops, first),
            np.maximum.reduceat(self.bottoms, first),
        )
        boxes = np.zeros((count, 4), np.int64)
        boxes[has_runs] = np.column_stack(
            [self.columns[first], top, self.columns[last] + 1, bottom]
        )
        return boxes, ragged.sums(starts, self.bottoms - self.tops)

    def split(self, count: int) -> list[np.ndarray]:
        """Returns the (n, 3) columns, tops and bottoms of each of `count` masks."""
        table = np.column_stack([self.columns, self.tops, self.bottoms]).astype(np.int32)
        return [table[start:stop] for start, stop in pairwise(self._starts(count).tolist())]

    def _starts(self, count: int) -> np.ndarray:
        return self.masks.searchsorted(np.arange(count + 1))

    def _extent(self) -> tuple[int, int]:
        return self.columns.max(initial=0) + 1, self.bottoms.max(initial=0) + 1

    def _heads(self, width: int, height: int) -> np.ndarray:
        """Returns where each run's column begins, were all masks' columns laid end to end."""
        return (self.masks * width + self.columns) * height
