"""Draws pairs of frames from tables, for many samples at once."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pet_loader._base import dropped, faults, ragged
from pet_loader._base.draws import Draws
from pet_loader._io.images import read_size
from pet_loader.errors import AnnotationError, ConfigError
from pet_loader.tracking._boxes import xyxy2xywh
from pet_loader.tracking._filter import rejects
from pet_loader.tracking._table import Table

# Pairs are (n, 2) arrays of these records, the template first.
PICK = np.dtype(
    [
        ("dataset", np.int64),
        ("item", np.int64),
        ("index", np.int64),  # of the frame, or of a still image's object
        ("frame", np.int64),  # in the table
        ("box", np.float32, 4),
        ("size_wh", np.int64, 2),
    ]
)

# How many candidates a sample gets in each round. They grow, so a strict filter needs few rounds.
ROUNDS = (1, 4, 16, 64, 256, *[1024] * 16)


class Pairs:
    """The distribution of pairs.

    Args:
        tables: The datasets.
        ratios: Each one's weight.
        max_diffs: Each one's largest distance between the frames of a positive pair.
        negative_share: The probability that the two sides are drawn apart.
        rejected: For each table, the counts of the boxes that the filter rejects.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        ratios: Sequence[float],
        max_diffs: Sequence[int],
        negative_share: float,
        rejected: Sequence[Sequence[dropped.Dropped]] = (),
    ):
        if not sum(ratios) > 0:
            raise ConfigError("TrackPairSampler needs a dataset whose ratio is above 0.")
        self.tables, self._negative_share = tables, negative_share
        self.rejected = rejected
        self._bounds = np.cumsum(ratios) / np.cumsum(ratios)[-1]
        self._lengths = np.array([len(table.folders) for table in tables])
        self._firsts = ragged.starts_of(self._lengths)
        self._box_counts = np.concatenate([np.diff(table.box_starts) for table in tables])
        frames = np.concatenate([np.diff(table.frame_starts) for table in tables])
        self._is_video = frames > 1
        self._reach = np.repeat(max_diffs, self._lengths) * self._is_video
        for bad in np.flatnonzero(self._is_video & (frames != self._box_counts)):
            dataset = int(np.searchsorted(self._firsts, bad, side="right")) - 1
            path = tables[dataset].frames_of(bad - self._firsts[dataset])[0]
            message = (
                f"The sequence of '{path}' has {frames[bad]} frames and {self._box_counts[bad]} "
                "boxes, but pairs need a box for each frame. Test subsets have only the first."
            )
            faults.report(AnnotationError(message, kind="sequence", path=path))

    def negatives(self, draws: Draws) -> np.ndarray:
        """Returns which samples are negative pairs. It is the first of a sample's draws."""
        return draws.uniform() < self._negative_share

    def draw(
        self, draws: Draws, negative: np.ndarray, limits: Mapping[str, Any] | None
    ) -> np.ndarray:
        """Returns each sample's first candidate that is within the filter's limits."""
        pairs, rows = np.empty((len(negative), 2), PICK), np.arange(len(negative))
        for count in ROUNDS:
            tried = self._candidates(draws.next_slot().where(rows), negative[rows], count)
            rejected = np.zeros(tried.shape, bool)
            if limits is not None:
                rejected = rejects(tried["size_wh"], xyxy2xywh(tried["box"]), limits)
            passed = ~(rejected[..., 0] | rejected[..., 1])
            pairs[rows] = tried[np.arange(len(rows)), passed.argmax(axis=1)]
            failed = ~passed.any(axis=1)
            rows = rows[failed]
            if not len(rows):
                return pairs
        raise self.exhausted(sum(ROUNDS), tried[failed][rejected[failed]][:1], limits)

    def one_by_one(self, draws: Draws, negative: np.ndarray) -> Iterator[np.ndarray]:
        """Yields one sample's candidates, in the order in which `draw` tries them."""
        for count in ROUNDS:
            yield from self._candidates(draws.next_slot(), negative, count)[0]

    def paths(self, picks: np.ndarray) -> list[str]:
        """Returns the paths of (n,) picks."""
        paths = np.empty(len(picks), object)
        for dataset, table in enumerate(self.tables):
            in_table = picks["dataset"] == dataset
            paths[in_table] = table.paths(picks["item"][in_table], picks["frame"][in_table])
        return paths.tolist()

    def exhausted(self, tries: int, picks: np.ndarray, limits: Any) -> ConfigError:
        """Returns the error of a filter that accepts nothing, given picks that it rejected."""
        (width, height), box = picks["size_wh"][0], picks["box"][0]
        (path,) = self.paths(picks[:1])
        counts = dropped.summary(drop for drops in self.rejected for drop in drops)
        return ConfigError(
            f"The filter rejected {tries:,} pairs in a row. One was for the box {box.tolist()} in "
            f"the {width} x {height} frame '{path}'. Check that sequence's "
            f"annotations, and the filter: {limits}. {counts}".strip(),
            path=path,
        )

    def _candidates(self, draws: Draws, negative: np.ndarray, count: int) -> np.ndarray:
        """Returns (samples, count, 2) picks."""
        draws, apart = draws.branch(2 * count), negative[:, None]
        # Three uniform numbers for each side choose its dataset, its item and its frame.
        for_dataset, for_item, for_frame = (draws.uniform().reshape(-1, count, 2) for _ in range(3))
        for shared in for_dataset, for_item:  # a positive pair's sides come from one item
            shared[..., 1] = np.where(apart, shared[..., 1], shared[..., 0])
        picks = np.empty(for_dataset.shape, PICK)
        dataset = picks["dataset"] = np.searchsorted(self._bounds, for_dataset, side="right")
        picks["item"] = for_item * self._lengths[dataset]
        items = self._firsts[dataset] + picks["item"]
        picks["index"] = for_frame * self._box_counts[items]
        first, second = picks["index"][..., 0], picks["index"][..., 1]
        reach, boxes = self._reach[items[..., 0]], self._box_counts[items[..., 0]]
        low, high = np.maximum(first - reach, 0), np.minimum(first + reach + 1, boxes)
        nearby = low + (for_frame[..., 1] * (high - low)).astype(np.int64)
        second[...] = np.where(apart, second, nearby)
        frames = picks["index"] * self._is_video[items]
        for number, table in enumerate(self.tables):
            in_table = dataset == number
            item = picks["item"][in_table]
            frame = picks["frame"][in_table] = table.frame_starts[item] + frames[in_table]
            picks["box"][in_table] = table.boxes[table.box_starts[item] + picks["index"][in_table]]
            picks["size_wh"][in_table] = table.sizes_wh[frame]
        if (unread := picks["size_wh"][..., 0] == 0).any():
            paths = self.paths(picks[unread])
            picks["size_wh"][unread] = [read_size(path, exif_orientation=False) for path in paths]
        return picks
