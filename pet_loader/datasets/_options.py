"""The options that a COCO dataset gets as `annotation_fields` and as keywords."""

import warnings
from collections.abc import Collection, Mapping
from typing import Any

from pet_loader._base.checks import literal
from pet_loader._base.near_misses import warn_of_near_misses
from pet_loader.config._tree import nearest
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
_OTHER_TOOLS_NAMES = {
    "ignore_index": "ignore_label",
    "flip_pairs": "flip_map",
    "flip_idx": "flip_map",
}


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


def warn_of_options(ann_fields: Mapping[str, Any], ann_types: Collection[str]) -> None:
    """Warns of unknown keys that resemble an option. Others are the user's own notes."""
    warn_of_near_misses(ann_fields, _OPTIONS, "annotation_fields.")
    for kind in sorted({"bbox", *ann_types}):
        options, prefix = block(ann_fields, kind), f"annotation_fields.{kind}."
        warn_of_near_misses(options, _OPTIONS[kind], prefix)
        for name, ours in _OTHER_TOOLS_NAMES.items():
            if name in options and ours in _OPTIONS[kind] and ours not in options:
                message = f"{prefix}{name} has no effect. Did you mean {ours}?"
                warning = DataWarning(message, kind="no-effect", record=f"{prefix}{name}")
                warnings.warn(warning, stacklevel=4)


def warn_of_keywords(unknown: Mapping[str, Any]) -> None:
    """Warns of those of a dataset's unknown keywords that resemble a known one."""
    warn_of_near_misses(unknown, _KEYWORDS)
