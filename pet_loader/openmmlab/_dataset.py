"""A list of entries from an annotation file, and the pipeline that makes samples of them."""

import copy
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from numbers import Integral
from types import MappingProxyType
from typing import Any, ClassVar, Self

from torch.utils.data import Dataset

from pet_loader._base import checks, faults
from pet_loader._base import dropped as _dropped
from pet_loader._base.draws import current_draws
from pet_loader._base.dropped import Dropped
from pet_loader._base.near_misses import warn_of_near_misses
from pet_loader._base.user_code import users_methods
from pet_loader._io import storage
from pet_loader._io.text import read_lines
from pet_loader.errors import AnnotationError, with_kind
from pet_loader.openmmlab._arguments import checked, warn_of_setting
from pet_loader.openmmlab._files import read_annotations
from pet_loader.openmmlab._hooks import ChecksHooks
from pet_loader.openmmlab._transform import Compose, Results

Indices = int | Sequence[int]


class BaseDataset(ChecksHooks, Dataset[Any]):
    """The entries of a `.pkl`, `.json` or `.yaml` file that holds `metainfo` and `data_list`.

    Subclasses may override `load_data_list`, `parse_data_info` and `filter_data`.

    Args:
        ann_file: The file, relative to `data_root`.
        metainfo: Wins over `METAINFO`, which wins over the file's. A string that names a file
            stands for that file's lines.
        data_root: The base of relative paths.
        data_prefix: The folder of the paths under each key of an entry.
        filter_cfg: Kept for a subclass's `filter_data`.
        indices: Keeps the first n entries, the last -n, or those listed.
        serialize_data: Has no effect, as there are no worker processes to share memory with.
        pipeline: Config dicts and callables.
        test_mode: Whether a discarded sample is an error, instead of being drawn again.
        lazy_init: Whether to read the file only on first use.
        max_refetch: How often in a row a discarded sample is drawn again.
    """

    METAINFO: ClassVar[dict[str, Any]] = {}

    _dropped: tuple[Dropped, ...] = ()
    _restore_hints: tuple[str, ...] = ()
    _discarded = 0
    _method_to_override = "load_data_list"

    def __init__(
        self,
        ann_file: str | os.PathLike[str] | None = "",
        metainfo: Mapping[str, Any] | None = None,
        data_root: str | os.PathLike[str] | None = "",
        data_prefix: Mapping[str, str] = MappingProxyType({"img_path": ""}),
        filter_cfg: Mapping[str, Any] | None = None,
        indices: Indices | None = None,
        serialize_data: bool = True,
        pipeline: Sequence[Any] | None = (),
        test_mode: bool = False,
        lazy_init: bool = False,
        max_refetch: int = 1000,
    ):
        self.data_root = checked(self, "data_root", data_root, checks.path)
        ann_file = checked(self, "ann_file", ann_file, checks.path)
        self.ann_file = ann_file and os.path.join(self.data_root, ann_file)
        self.data_prefix = {
            key: os.path.join(self.data_root, checked(self, "data_prefix", folder, checks.path))
            for key, folder in checked(self, "data_prefix", data_prefix, checks.mapping).items()
        }
        given = checked(self, "metainfo", metainfo, checks.mapping)
        known = {"classes", "palette", *self.METAINFO}
        warn_of_near_misses(given, known, f"{type(self).__name__}'s metainfo.")
        given = {key: metainfo_value(value) for key, value in given.items()}
        self._metainfo = copy.deepcopy(self.METAINFO) | given
        self.filter_cfg = copy.deepcopy(filter_cfg)
        may_read_filter = users_methods(self, "filter_data", "load_data_list", "parse_data_info")
        if filter_cfg and not may_read_filter:
            problem = "has no effect, as only the filter_data of a subclass can read it."
            warn_of_setting(self, "filter_cfg", problem)
        self.serialize_data = serialize_data
        self.pipeline = Compose(pipeline)
        self.test_mode = checked(self, "test_mode", test_mode, checks.boolean)
        self.max_refetch = checked(self, "max_refetch", max_refetch, checks.integer(0))
        self.data_list: list[Results] = []
        self._indices = copy.copy(indices)
        self._fully_initialized = False
        if not checked(self, "lazy_init", lazy_init, checks.optional(checks.boolean)):
            self.full_init()

    @property
    def metainfo(self) -> dict[str, Any]:
        """A copy of the facts about the whole dataset, such as its classes."""
        return copy.deepcopy(self._metainfo)

    def full_init(self) -> None:
        """Reads, filters and selects the entries, unless that has been done."""
        if self._fully_initialized:
            return
        self.data_list = self.load_data_list()
        loaded = len(self.data_list)
        self.data_list = self.filter_data()
        filtered, distinct = len(self.data_list), len(set(map(id, self.data_list)))
        self.data_list = self._selected()
        self._fully_initialized = True
        drop = partial(Dropped, unit="entries", total=loaded)
        dropped = [
            drop(
                reason=f"are rejected by {type(self).__name__}.filter_data",
                count=max(loaded - filtered, 0),
                keep="Change filter_cfg to keep them." if self.filter_cfg else "",
            ),
            drop(
                reason="are not among the chosen indices",
                count=distinct - len(set(map(id, self.data_list))),
                asked_for=True,
            ),
        ]
        self._note_dropped(self.ann_file or self.data_root, dropped)

    def load_data_list(self) -> list[Results]:
        """Returns the file's entries, each through `parse_data_info`."""
        metainfo, raw_entries = self._annotations()
        self._metainfo = metainfo | self._metainfo
        entries, unparsed = [], 0
        for number, raw in enumerate(raw_entries):
            try:
                if not isinstance(raw, dict):
                    raise AnnotationError(f"is not a dict: {raw!r:.80}")
                parsed = self.parse_data_info(copy.copy(raw))  # a file may repeat one object
            except AnnotationError as error:
                message, record = f"Entry {number} of '{self.ann_file}' {error}.", f"entry {number}"
                fault = AnnotationError(message, kind="record", path=self.ann_file, record=record)
                fault.__suppress_context__ = True
                faults.report(fault)
                continue
            parsed = parsed if isinstance(parsed, list) else [parsed]
            if not all(isinstance(entry, dict) for entry in parsed):
                raise TypeError(f"parse_data_info must return dicts, but gave {parsed!r:.80}.")
            entries += parsed
            if not parsed:
                unparsed += 1
        reason = f"are rejected by {type(self).__name__}.parse_data_info"
        dropped = Dropped(unit="entries", reason=reason, count=unparsed, total=len(raw_entries))
        self._note_dropped(self.ann_file, [dropped])
        return entries

    def parse_data_info(self, raw_data_info: Results) -> Results | list[Results]:
        """Returns an entry with each `data_prefix` in front of the path of the same key."""
        return raw_data_info | {
            key: joined(folder, raw_data_info, key) for key, folder in self.data_prefix.items()
        }

    def filter_data(self) -> list[Results]:
        """Returns the entries of `data_list` to keep: here, all."""
        return self.data_list

    def get_subset(self, indices: Indices) -> Self:
        """Returns a new dataset with the first n entries, the last -n, or those listed."""
        self.full_init()
        subset = copy.copy(self)
        subset.pipeline, subset._metainfo = copy.deepcopy(self.pipeline), self.metainfo
        subset.get_subset_(indices)
        return subset

    def get_subset_(self, indices: Indices) -> None:
        """Does in place what `get_subset` does."""
        self.full_init()
        self.data_list = picked(self.data_list, indices, "indices")

    def get_data_info(self, idx: int) -> Results:
        """Returns a deep copy of an entry, with its position as `sample_idx`."""
        position = self._position(idx)
        return copy.deepcopy(self.data_list[position]) | {"sample_idx": position}

    def prepare_data(self, idx: int) -> Any:
        """Returns what the pipeline makes of an entry."""
        return self.pipeline(self._pipeline_input(idx))

    def __len__(self) -> int:
        self.full_init()
        return len(self.data_list)

    def __getitem__(self, idx: int) -> Any:
        for _ in range(self.max_refetch + 1):
            if (sample := self.prepare_data(idx)) is not None:
                return sample
            if self.test_mode:
                raise RuntimeError(f"The pipeline discarded sample {idx}, which test mode forbids.")
            self._note_discard()
            idx = self._rand_another()
        raise RuntimeError(
            f"The pipeline discarded {self.max_refetch + 1} samples in a row. Check its steps, or "
            "raise max_refetch."
        )

    def _annotations(self) -> tuple[dict[str, Any], list[Any]]:
        return read_annotations(self.ann_file)

    def _rand_another(self) -> int:
        """Returns the index that is tried after a discarded sample. Subclasses may override it."""
        return int(current_draws().next_slot().integers(0, len(self) - 1)[0])

    def _sample_indices(self) -> Sequence[int]:
        """Returns the `sample_idx` of each entry."""
        return range(len(self))

    def _note_dropped(self, path: str, dropped: Sequence[Dropped]) -> None:
        self._dropped += tuple(drop for drop in dropped if drop.count)
        _dropped.announce(path, dropped)

    def _note_discard(self) -> None:
        """Logs the first sample that the pipeline discards, the tenth, the hundredth and so on."""
        self._discarded = count = self._discarded + 1
        is_power_of_ten = str(count).rstrip("0") == "1"
        if is_power_of_ten:
            logging.getLogger("pet_loader").warning(
                "Samples that the pipeline of %s has discarded and drawn again: %d.",
                type(self).__name__,
                count,
            )

    def _selected(self) -> list[Results]:
        indices = self._indices
        return self.data_list if indices is None else picked(self.data_list, indices, "indices")

    def _position(self, idx: int) -> int:
        if not -len(self) <= idx < len(self):
            raise IndexError(f"Index {idx} is beyond a dataset of {len(self)} samples.")
        return int(idx) % len(self)

    def _pipeline_input(self, idx: int) -> Results:
        return self.get_data_info(idx)

    def _paths(self) -> Iterator[str]:
        """Yields the files that tell this dataset from another."""
        for entry in self.data_list:
            yield from (str(value) for key, value in entry.items() if str(key).endswith("_path"))


def joined(folder: str, entry: Any, key: str) -> str:
    """Returns an entry's path under a folder. Files from Windows have backslashes."""
    path = entry.get(key) if isinstance(entry, Mapping) else None
    if not isinstance(path, str) or not path:
        raise AnnotationError(f"needs a path under {key!r}, but has {entry!r:.120}")
    return os.path.join(folder, path.replace("\\", "/"))


def picked(entries: list[Results], indices: Any, key: str) -> list[Results]:
    """Returns the first n entries, the last -n, or those listed."""
    size = len(entries)
    if isinstance(indices, Integral):
        count = int(indices)
        if abs(count) > size:
            message = f"{key} asks for {abs(count)} entries, but there are {size}."
            raise with_kind(ValueError(message), "config", record=key)
        return entries[:count] if count >= 0 else entries[count:]
    if not hasattr(indices, "__iter__") or not all(isinstance(i, Integral) for i in indices):
        message = f"{key} is a whole number or a list of them, got {indices!r:.80}."
        raise with_kind(TypeError(message), "config", record=key)
    if beyond := [int(i) for i in indices if not -size <= i < size]:
        message = f"{key} has {beyond[:5]}, but there are {size} entries."
        raise with_kind(IndexError(message), "config", record=key)
    return [entries[i] for i in indices]


def metainfo_value(value: Any) -> Any:
    """Returns a copy of the value or, if it names a file, that file's lines."""
    if isinstance(value, str) and storage.isfile(value):
        return [line for line in read_lines(value) if line]
    return copy.deepcopy(value)
