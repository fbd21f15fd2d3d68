"""Point clouds with a label for each point."""

import os
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

import numpy as np

from pet_loader._base import checks
from pet_loader._base.near_misses import warn_of_near_misses
from pet_loader._base.user_code import users_methods
from pet_loader._io import storage
from pet_loader.config._tree import nearest
from pet_loader.errors import AnnotationError, ConfigError
from pet_loader.openmmlab import BaseDataset
from pet_loader.openmmlab._toolbox import (
    NotBuiltIn,
    Results,
    checked,
    joined,
    names,
    picked,
    require_local,
    warn_of_setting,
)
from pet_loader.pointcloud._transform import MASKS

_PREFIXES = {"img": "", **dict.fromkeys(MASKS, "")}
_TABLE_KEYS = {"seg_label_mapping", "seg_valid_class_ids"}
_PREFIX_KEYS = "pts", *_PREFIXES, "pts_panoptic_mask", "sweeps"


class Seg3DDataset(BaseDataset):
    """The scans that an infos file lists. A subclass gives its classes in `METAINFO`.

    Args:
        data_root: The base of relative paths.
        ann_file: The infos file.
        metainfo: Its `classes` are among those of `METAINFO`, and a `palette` is as long.
        data_prefix: The folders of "pts", "pts_semantic_mask" and "pts_instance_mask" files.
        pipeline: Config dicts and callables.
        modality: `use_lidar` must be true, and `use_camera` false.
        ignore_index: Recorded in the metainfo; by default the number of classes.
        scene_idxs: In training, the entries to use, perhaps repeatedly: a list or a `.npy` file.
        test_mode: Whether this is for evaluation.
        serialize_data: Has no effect.
        load_eval_anns: Whether samples in test mode have `eval_ann_info`.
        backend_args: None, as only local files are read.
        kwargs: Those of `BaseDataset`.

    Attributes:
        seg_label_mapping: The int64 table from raw ids to classes.
    """

    _points_prefix = "points"

    def __init__(
        self,
        data_root: str | os.PathLike[str] | None = None,
        ann_file: str | os.PathLike[str] = "",
        metainfo: Mapping[str, Any] | None = None,
        data_prefix: Mapping[str, str] | None = None,
        pipeline: Sequence[Any] | None = (),
        modality: Mapping[str, bool] = MappingProxyType({"use_lidar": True, "use_camera": False}),
        ignore_index: int | None = None,
        scene_idxs: str | os.PathLike[str] | Sequence[int] | None = None,
        test_mode: bool = False,
        serialize_data: bool = False,
        load_eval_anns: bool = True,
        backend_args: Any = None,
        **kwargs: Any,
    ):
        require_local(self, "backend_args", backend_args)
        self.modality = dict(checked(self, "modality", modality, checks.mapping))
        if self.modality.get("use_camera") or not self.modality.get("use_lidar", True):
            raise NotBuiltIn(f"Only LiDAR points are loaded, but modality is {self.modality}.")
        where = f"{type(self).__name__}'s modality."
        warn_of_near_misses(self.modality, ("use_lidar", "use_camera"), where)
        self.load_eval_anns = checked(self, "load_eval_anns", load_eval_anns, checks.boolean)
        self._scene_idxs = scene_idxs
        lazy = kwargs.pop("lazy_init", False)
        super().__init__(
            ann_file,
            metainfo,
            data_root,
            {"pts": self._points_prefix, **_PREFIXES} if data_prefix is None else data_prefix,
            serialize_data=serialize_data,
            pipeline=pipeline,
            test_mode=test_mode,
            lazy_init=True,
            **kwargs,
        )
        known = list(self.METAINFO.get("classes") or self._metainfo.get("classes") or ())
        self._describe_classes(known, has_palette="palette" in (metainfo or {}))
        given = checked(self, "ignore_index", ignore_index, checks.optional(checks.integer()))
        self.ignore_index = self._metainfo["ignore_index"] = len(known) if given is None else given
        self.seg_label_mapping = np.asanyarray(self.get_seg_label_mapping(self.metainfo))
        self._warn_of_idle_settings(known, has_table=bool(_TABLE_KEYS.intersection(metainfo or ())))
        if not lazy:
            self.full_init()

    def parse_data_info(self, raw_data_info: Results) -> Results | list[Results]:
        """Returns an entry with whole paths, the label table, and perhaps `eval_ann_info`."""
        entry, scan = dict(raw_data_info), raw_data_info.get("lidar_points")
        if not isinstance(scan, dict):
            raise AnnotationError(f"needs a dict under 'lidar_points', but has {entry!r:.120}")
        entry["lidar_path"] = joined(self._folder("pts"), scan, "lidar_path")
        entry["lidar_points"] = scan | {"lidar_path": entry["lidar_path"]}
        if (width := scan.get("num_pts_feats")) is not None:
            try:
                entry["num_pts_feats"] = checks.integer(1)(width)
            except checks.Expected as wanted:
                raise AnnotationError(f"needs {wanted} as num_pts_feats, got {width!r}") from None
        for key in (*MASKS, "pts_panoptic_mask"):
            if entry.get(f"{key}_path") is None:
                entry.pop(f"{key}_path", None)
            else:
                entry[f"{key}_path"] = joined(self._folder(key), entry, f"{key}_path")
        entry["seg_label_mapping"] = self.seg_label_mapping
        if self.test_mode and self.load_eval_anns:
            entry["eval_ann_info"] = {}
        return entry

    def get_seg_label_mapping(self, metainfo: Mapping[str, Any]) -> np.ndarray:
        """Returns the table from raw ids to classes. Subclasses may override it."""
        classes = names(self.METAINFO.get("classes") or metainfo["classes"])
        valid: Any = list(metainfo.get("seg_valid_class_ids", range(len(classes))))
        size = len(metainfo.get("seg_all_class_ids", valid)) + 1
        checked(self, "seg_valid_class_ids", valid, checks.many(checks.integer(0, size - 1)))
        table = np.full(size, len(valid), np.int64)
        table[valid] = np.arange(len(valid))
        return table

    def _warn_of_idle_settings(self, known: list[str], *, has_table: bool) -> None:
        if users_methods(self, "load_data_list", "parse_data_info"):  # they may read any prefix
            where = f"{type(self).__name__}'s data_prefix."
            warn_of_near_misses(self.data_prefix, _PREFIX_KEYS, where)
        else:
            for key in (key for key in self.data_prefix if key not in _PREFIX_KEYS):
                hint = nearest(key, _PREFIX_KEYS) or f" The keys are {', '.join(_PREFIX_KEYS)}."
                warn_of_setting(self, f"data_prefix.{key}", f"has no effect.{hint}")
        classes = names(self._metainfo["classes"])
        if classes != known and not has_table:
            problem = (
                f"only name the labels, which still count all of {known!r:.80}. To choose or "
                "reorder classes, give a seg_label_mapping or seg_valid_class_ids too."
            )
            warn_of_setting(self, "classes", problem)
        beyond = set(self.seg_label_mapping.tolist()) - set(range(len(known)))
        if beyond and self.ignore_index not in self.seg_label_mapping:
            problem = (
                f"is {self.ignore_index}, but that does not change the labels: ignored points "
                f"get {min(beyond)}."
            )
            warn_of_setting(self, "ignore_index", problem)

    def _folder(self, key: str) -> str:
        return self.data_prefix.get(key, self.data_root)

    def _describe_classes(self, known: list[str], *, has_palette: bool) -> None:
        facts = self._metainfo
        classes = checked(self, "classes", facts.get("classes"), names)
        if not classes:
            raise ConfigError(f"{type(self).__name__} needs classes, in METAINFO or metainfo.")
        for name in classes:
            if name not in known:
                hint = nearest(name, known) or f" They are {', '.join(known)}."
                raise ConfigError(f"{name!r} is not a class of {type(self).__name__}.{hint}")
        if has_palette and len(facts["palette"] or ()) != len(classes):
            raise ConfigError(f"The palette must have a colour for each of {len(classes)} classes.")
        if not has_palette and facts.get("palette"):
            facts["palette"] = [facts["palette"][known.index(name)] for name in classes]
        facts["label2cat"] = dict(enumerate(classes))

    def _selected(self) -> list[Results]:
        entries, scenes = super()._selected(), self._scene_idxs
        if scenes is None or self.test_mode:
            return entries
        if not isinstance(scenes, str | os.PathLike):
            return picked(entries, list(scenes), "scene_idxs")
        path = os.path.join(self.data_root, scenes)
        try:
            with storage.open_file(path) as file:
                listed = np.lib.format.read_array(file).ravel().tolist()
        except (ValueError, EOFError) as error:
            message = f"scene_idxs '{path}' is no .npy array: {error}."
            raise AnnotationError(message, path=path) from error
        return picked(entries, listed, f"scene_idxs '{path}'")

    def _pipeline_input(self, idx: int) -> Results:
        return self.get_data_info(idx) | ({} if self.test_mode else {"dataset": self})
