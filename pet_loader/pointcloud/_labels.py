"""The transforms that read labels, and map them to classes."""

from dataclasses import replace
from typing import Any

import numpy as np

from dali_pipes.kernels.points import Labels
from pet_loader._base import checks
from pet_loader.errors import ConfigError, with_kind
from pet_loader.openmmlab._toolbox import (
    NotBuiltIn,
    Results,
    checked,
    needed,
    require_local,
    warn_of_setting,
    warn_once,
)
from pet_loader.pointcloud._files import bad_file, read_rows
from pet_loader.pointcloud._transform import (
    INSTANCE,
    SEMANTIC,
    PointTransform,
    as_labels,
    mask_path,
    masks_in,
)

_DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_COPIED = {
    "with_bbox_3d": ["gt_bboxes_3d"],
    "with_label_3d": ["gt_labels_3d"],
    "with_attr_label": ["attr_labels"],
    "with_bbox_depth": ["depths", "centers_2d"],
    "with_bbox": ["gt_bboxes"],
    "with_label": ["gt_bboxes_labels"],
}
_PROBED_POINTS = 4096


class DefaultingTable(np.ndarray):
    """A `seg_label_mapping` in which the ids that are not listed have become class 0."""

    is_listed: np.ndarray | None = None

    def __deepcopy__(self, memo: Any) -> "DefaultingTable":
        twin = self.copy()
        twin.is_listed = self.is_listed
        return twin


class LoadAnnotations3D(PointTransform):
    """Reads per-point masks, and copies box annotations out of `ann_info`.

    Segmentation configs turn `with_bbox_3d` and `with_label_3d` off. Masks also go into
    `eval_ann_info`, if the sample has that. 2D masks (`with_mask`, `with_seg`) are not supported.

    Args:
        with_mask_3d: Whether to read `pts_instance_mask_path`, as int64.
        with_seg_3d: Whether to read `pts_semantic_mask_path`.
        with_panoptic_3d: Whether to read both masks from SemanticKITTI's `pts_panoptic_mask_path`.
        seg_3d_dtype: The type in those two files, such as "np.int32".
        seg_offset: For "semantickitti", the class is a label modulo this.
        dataset_type: "semantickitti", or None to keep labels as they are read.
    """

    def __init__(
        self,
        with_bbox_3d: bool = True,
        with_label_3d: bool = True,
        with_attr_label: bool = False,
        with_mask_3d: bool = False,
        with_seg_3d: bool = False,
        with_bbox: bool = False,
        with_label: bool = False,
        with_mask: bool = False,
        with_seg: bool = False,
        with_bbox_depth: bool = False,
        with_panoptic_3d: bool = False,
        poly2mask: bool = True,
        seg_3d_dtype: Any = "np.int64",
        seg_offset: int | None = None,
        dataset_type: str | None = None,
        backend_args: Any = None,
    ):
        require_local(self, "backend_args", backend_args)
        if with_mask or with_seg:
            raise NotBuiltIn(
                "LoadAnnotations3D reads no 2D masks: turn with_mask and with_seg off."
            )
        flags = with_bbox_3d, with_label_3d, with_attr_label, with_bbox_depth, with_bbox, with_label
        self.copied = [
            flag
            for flag, value in zip(_COPIED, flags, strict=True)
            if checked(self, flag, value, checks.boolean)
        ]
        self.with_mask_3d = checked(self, "with_mask_3d", with_mask_3d, checks.boolean)
        self.with_seg_3d = checked(self, "with_seg_3d", with_seg_3d, checks.boolean)
        self.with_panoptic_3d = checked(self, "with_panoptic_3d", with_panoptic_3d, checks.boolean)
        self.seg_3d_dtype = checked(self, "seg_3d_dtype", seg_3d_dtype, _dtype)
        if seg_offset is not None:  # a misspelt type would leave the instance bits in the labels
            kinds = checks.optional(checks.choice("semantickitti", "nuscenes"))
            if checked(self, "dataset_type", dataset_type, kinds) is None and self.with_seg_3d:
                problem = "has no effect without dataset_type semantickitti."
                warn_of_setting(self, "seg_offset", problem)
        self.seg_offset = 0
        if dataset_type == "semantickitti" and (self.with_seg_3d or self.with_panoptic_3d):
            self.seg_offset = checked(self, "seg_offset", seg_offset, checks.integer(1, 2**62))
        elif self.with_panoptic_3d:
            raise ConfigError(
                "LoadAnnotations3D's with_panoptic_3d needs dataset_type semantickitti."
            )

    def _apply(self, results: Results, *drawn: Any) -> Results:
        for flag in self.copied:
            for key in _COPIED[flag]:
                if key not in results.get("ann_info", {}):
                    message = (
                        f"LoadAnnotations3D's {flag} needs {key!r} in the sample's 'ann_info'. For "
                        f"segmentation, set {flag} to false."
                    )
                    raise with_kind(KeyError(message), "config")
                results[key] = results["ann_info"][key]
        masks = {}
        if self.with_panoptic_3d:
            whole = self._read(results, "pts_panoptic_mask", self.seg_3d_dtype)
            masks[SEMANTIC] = Labels(whole, modulus=self.seg_offset)
            masks[INSTANCE] = Labels(whole.astype(np.int64))
        if self.with_mask_3d:
            masks[INSTANCE] = Labels(self._read(results, INSTANCE, np.dtype(np.int64)))
        if self.with_seg_3d:
            whole = self._read(results, SEMANTIC, self.seg_3d_dtype)
            masks[SEMANTIC] = Labels(whole, modulus=self.seg_offset)
        _store(results, masks)
        masks_in(results)
        return results

    def _read(self, results: Results, key: str, dtype: np.dtype) -> np.ndarray:
        return read_rows(needed(self, results, f"{key}_path"), dtype, 1, "Label file")[:, 0]


class PointSegClassMapping(PointTransform):
    """Looks `pts_semantic_mask` up in the dataset's `seg_label_mapping`."""

    def _apply(self, results: Results, *drawn: Any) -> Results:
        given = needed(self, results, "seg_label_mapping")
        table = np.asarray(given, np.int64)
        mask = as_labels(needed(self, results, SEMANTIC))
        if mask.table is not None:
            mask = Labels(mask.evaluate())
        ids = mask.ids()
        for found in (ids.max(), ids.min()) if len(ids) else ():
            if not 0 <= found < len(table):
                raise bad_file(
                    mask_path(results, SEMANTIC),
                    f"has the id {found}, but seg_label_mapping goes from 0 to {len(table) - 1}. "
                    "Check max_label, and LoadAnnotations3D's seg_3d_dtype, seg_offset and "
                    "dataset_type.",
                    "Label file",
                )
        if isinstance(given, DefaultingTable) and given.is_listed is not None:
            self._warn_of_unlisted(results, ids, given.is_listed)
        _store(results, {SEMANTIC: replace(mask, table=table)})
        return results

    def _warn_of_unlisted(self, results: Results, ids: np.ndarray, is_listed: np.ndarray) -> None:
        probed = ids[:: len(ids) // _PROBED_POINTS + 1]  # `pet-loader check` looks at them all
        if len(unlisted := probed[~is_listed[probed]]):
            problem = (
                f"lacks the ids {np.unique(unlisted)[:10].tolist()} of "
                f"'{mask_path(results, SEMANTIC)}', which become class 0. `pet-loader check` lists "
                "all such files."
            )
            warn_once(self, "seg_label_mapping", problem, "unmapped-label")


def _store(results: Results, masks: dict[str, Labels]) -> None:
    results.update(masks)
    if results.get("eval_ann_info") is not None:
        results["eval_ann_info"].update(masks)


def _dtype(value: Any) -> np.dtype:
    name = str(getattr(value, "__name__", value)).removeprefix("np.").removeprefix("numpy.")
    return np.dtype(checks.choice(*_DTYPES)(name))
