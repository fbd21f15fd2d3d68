"""The options that a COCO dataset gets as `annotation_fields` and as keywords."""

import difflib
import warnings
from collections.abc import Collection, Mapping
from typing import Any

from pet_loader.config._tree import nearest
from pet_loader.config._values import literal
from pet_loader.datasets._parse_fields import MEANINGS
from pet_loader.errors import ConfigError, DataWarning

_OPTIONS = {
    "cls": (),
    "bbox": ("skip_fields",),
    "mask": ("mask_format",),
    "keypoints": ("flip_map",),
    "parsing": ("flip_map", "semseg_format"),
    "uv": ("uv_root",),
    "semseg": (
        *("seg_root", "seg_json", "semseg_format", "label_format"),
        *("label_shift", "ignore_label", "flip_map", "num_classes"),
    ),
}
# The builder gives each class them all.
_KEYWORDS = (
    *("ann_fields", "transforms", "is_train", "to_remove", "exif_orientation", "mosaic_prob"),
    *("filter_crowd_ann", "filter_invalid_ann", "filter_empty_ann", "min_keypoints"),
    *("bbox_file", "image_thresh"),
)
_OTHER_NAMES = {"ignore_index": "ignore_label", "flip_pairs": "flip_map", "flip_idx": "flip_map"}
_NEAR = 0.8


def block(ann_fields: Mapping[str, Any], kind: str) -> Mapping[str, Any]:
    """Returns the options of one annotation type."""
    options = ann_fields.get(kind) or {}
    if not isinstance(options, Mapping):
        key = f"annotation_fields.{kind}"
        raise ConfigError(f"{key} takes options by name, got {options!r:.80}.", record=key)
    return options


def skipped_fields(ann_fields: Mapping[str, Any]) -> list[str]:
    """Returns the exporters' fields that the user wants passed over."""
    key = "annotation_fields.bbox.skip_fields"
    given = literal(block(ann_fields, "bbox").get("skip_fields")) or []
    names = [str(name) for name in (given if isinstance(given, list | tuple) else [given])]
    if unknown := [name for name in names if name not in MEANINGS]:
        hint = nearest(unknown[0], MEANINGS)
        raise ConfigError(f"{key} has a field that is never read: {unknown[0]}.{hint}", record=key)
    return names


def warn_of_near_misses(ann_fields: Mapping[str, Any], ann_types: Collection[str]) -> None:
    """Warns of unknown keys that resemble an option. Others are the user's own notes."""
    _warn_of("annotation_fields.", ann_fields, _OPTIONS)
    for kind in sorted({"bbox", *ann_types}):
        _warn_of(f"annotation_fields.{kind}.", block(ann_fields, kind), _OPTIONS[kind])


def warn_of_keywords(unknown: Mapping[str, Any]) -> None:
    """Warns of those of a dataset's unknown keywords that resemble a known one."""
    _warn_of("", unknown, _KEYWORDS)


def _warn_of(prefix: str, given: Mapping[str, Any], known: Collection[str]) -> None:
    for name in map(str, given):
        meant = difflib.get_close_matches(_OTHER_NAMES.get(name, name).lower(), known, 1, _NEAR)
        if meant and name not in known:
            message = f"{prefix}{name} has no effect. Did you mean {meant[0]}?"
            warning = DataWarning(message, kind="config", record=f"{prefix}{name}")
            warnings.warn(warning, stacklevel=4)
