"""The endless stream of decoded pairs."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar

import cv2
import numpy as np

from pet_loader._base.checks import integer, number
from pet_loader._base.draws import Draws
from pet_loader._base.dropped import Dropped, announce
from pet_loader._base.user_code import behaves_as, refuse_uncalled
from pet_loader._io.images import read_image
from pet_loader.errors import ConfigError
from pet_loader.tracking._component import TRACK_SAMPLERS, Component, Stream, checked
from pet_loader.tracking._filter import TARGET_TYPE, TrackPairFilter
from pet_loader.tracking._pairs import Pairs
from pet_loader.tracking._rejected import rejected_boxes, warn_of_unit_boxes
from pet_loader.tracking._table import Table, TableDataset, name_of, table_of

_DECODED_TRIES = 1000
_DATASET_CHECKS = {"ratio": number(0), "max_diff": integer(0, 2**62)}
_UPSTREAM_HOOKS = (
    "_generate_mask_for_vos",
    "_get_len_seq",
    "_sample_dataset",
    "_sample_pair_idx_pair_within_max_diff",
    "_sample_sequence_from_dataset",
    "_sample_track_frame",
    "_sample_track_frame_from_sequence",
    "_sample_track_frame_from_static_image",
    "_sample_track_pair",
    "_sample_track_pair_from_sequence",
)


@TRACK_SAMPLERS.register
class TrackPairSampler(Component):
    """Draws `{"data1", "data2", "is_negative_pair"}` with replacement, whatever the index.

    Each side is `{"image": (H, W, 3) uint8 BGR, "anno": (4,) xyxy box}`.

    Args:
        datasets: Built datasets. Their `ratio` and `max_diff` are read.
        seed: Of the draws. Inside a loader, the loader's draws are used.
        data_filter: Returns True for a side that is to be rejected.
    """

    default_hyper_params: ClassVar = {"negative_pair_ratio": 0.0, "target_type": "bbox"}
    _checks: ClassVar = {"negative_pair_ratio": number(0, 1), "target_type": TARGET_TYPE}

    def __init__(
        self,
        datasets: Sequence[Any] = (),
        seed: int = 0,
        data_filter: Callable[[Any], bool] | None = None,
    ):
        super().__init__()
        self.datasets, self.data_filter = list(datasets), data_filter
        self._stream = Stream(seed, slot=0)

    def update_params(self) -> None:
        self._refuse_hooks()
        self._pairs = self._prepare()

    def __getitem__(self, item: int) -> dict[str, Any]:
        self._refuse_hooks()
        draws = self._stream.next()
        if self._needs_no_pixels():
            pairs, negative = self._draw(draws)
            sides = self._load(pairs[0])
        else:
            negative = self._pairs.negatives(draws)
            sides = self._first_accepted(draws, negative)
        return {"data1": sides[0], "data2": sides[1], "is_negative_pair": bool(negative[0])}

    def _refuse_hooks(self) -> None:
        advice = "To draw pairs in another way, override __getitem__."
        refuse_uncalled(self, _UPSTREAM_HOOKS, "video_analyst", advice)

    def _needs_no_pixels(self) -> bool:
        """Tells whether pairs can be filtered by their boxes and sizes, without decoding."""
        if self.data_filter is None:
            return True
        return behaves_as(self.data_filter, TrackPairFilter, "__call__") and not self._masks

    def _draw(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """Returns the samples' picks and which are negative, if the filter needs no pixels."""
        negative = self._pairs.negatives(draws)
        limits = getattr(self.data_filter, "_hyper_params", None)
        return self._pairs.draw(draws, negative, limits), negative

    def _first_accepted(self, draws: Draws, negative: np.ndarray) -> list[dict[str, Any]]:
        assert self.data_filter is not None
        for pair in islice(self._pairs.one_by_one(draws, negative), _DECODED_TRIES):
            sides = self._load(pair)
            rejected = [bool(self.data_filter(side)) for side in sides]
            if not any(rejected):
                return sides
        raise self._pairs.exhausted(_DECODED_TRIES, pair[rejected], self.data_filter)

    def _load(self, pair: np.ndarray) -> list[dict[str, Any]]:
        sides = []
        for pick, path in zip(pair, self._pairs.paths(pair), strict=True):
            image = _read_bgr(path, pick["size_wh"].tolist())
            anno = pick["box"].copy()
            if self._masks:
                masks = self.datasets[pick["dataset"]][int(pick["item"])]["anno"]
                anno = masks[pick["index"]] if len(masks) else np.zeros(image.shape[:2], np.uint8)
            sides.append({"image": image, "anno": anno})
        return sides

    @property
    def _masks(self) -> bool:
        return self._hyper_params["target_type"] == "mask"

    @cached_property
    def _pairs(self) -> Pairs:
        return self._prepare()

    def _prepare(self) -> Pairs:
        for part in (self.data_filter, *self.datasets):
            if isinstance(part, TrackPairFilter | TableDataset):
                self._check_target_type(type(part).__name__, part.get_hps())
        weights = [_weights_of(dataset) for dataset in self.datasets]
        tables = [table_of(dataset, masks=self._masks) for dataset in self.datasets]
        return Pairs(
            tables,
            [weight["ratio"] for weight in weights],
            [weight["max_diff"] for weight in weights],
            self._hyper_params["negative_pair_ratio"],
            list(map(self._rejected, map(name_of, self.datasets), tables)),
        )

    def _rejected(self, name: str, table: Table) -> list[Dropped]:
        """Counts and announces what the filter rejects, if it can tell without pixels."""
        if not self._masks:
            warn_of_unit_boxes(name, table)
        limits = getattr(self.data_filter, "_hyper_params", None)
        if limits is None or not self._needs_no_pixels():
            return []
        rejected = rejected_boxes(table, limits)
        announce(name, rejected)
        return rejected

    def _check_target_type(self, name: str, hps: Mapping[str, Any]) -> None:
        theirs = hps.get("target_type", "mask" if hps.get("with_mask") else "bbox")
        ours = self._hyper_params["target_type"]
        if theirs != ours:
            raise ConfigError(
                f"TrackPairSampler.target_type is {ours!r}, but {name} is set up for {theirs!r}."
            )


def load_image(img_file: str | os.PathLike[str]) -> np.ndarray:
    """Returns a file's (H, W, 3) uint8 BGR pixels, or raises `ImageError`."""
    return _read_bgr(os.fspath(img_file), None)


def _read_bgr(path: str, size_wh: Sequence[int] | None) -> np.ndarray:
    return cv2.cvtColor(read_image(path, size_wh, exif_orientation=False), cv2.COLOR_RGB2BGR)


def _weights_of(dataset: Any) -> dict[str, Any]:
    """Returns a dataset's hyper-parameters, with a checked `ratio` and `max_diff`."""
    hps = {"ratio": 1, "max_diff": 100, **dataset.get_hps()}
    return checked(hps, _DATASET_CHECKS, f"{type(dataset).__name__}.")
