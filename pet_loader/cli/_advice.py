"""Sorts the loader's errors and warnings into kinds, each with what to do about it."""

import re
from typing import NamedTuple


class Kind(NamedTuple):
    """A kind of problem. Its name is stable, for those who read the JSON report."""

    name: str
    pattern: str  # in the loader's message
    advice: str


_FETCH = "Download or copy these files again"
_IN_PIXELS = "Check that boxes are x, y, w, h in pixels"
_REMOVE = "or remove those annotations"
_OTHER = Kind("other", "", "Change what the message names.")
CONFIG = Kind(
    "config",
    r"^Config|\b(DATA|TRAIN|TEST)\.[A-Z]|Unknown dataset|not in the \w+ registry|has no setting",
    "Correct the config.",
)
# The first that fits counts.
_KINDS = (
    Kind("limit", r"and the limit is", "Remove these, or raise the limit that is named."),
    Kind("label-file", r"^Label image", "Save label images as grey or palette PNGs of full size."),
    Kind("file-missing", r"' is missing", "Restore the files, or correct the folder or the names."),
    Kind("file-unreadable", r"' is unreadable", "Check their permissions, and the mount."),
    Kind("file-empty", r"is empty \(zero bytes\)", f"{_FETCH}."),
    Kind("git-lfs-pointer", r"Git LFS pointer", "Run `git lfs pull`."),
    Kind("html-page", r"an HTML page", f"{_FETCH}, from an address that gives the image."),
    Kind("scan", r"^(Scan|Label file) '", f"{_FETCH}, or correct the steps that load them."),
    Kind("image-damaged", r"cannot be decoded", f"{_FETCH}, or set DATA.ON_BAD_IMAGE to skip."),
    Kind("image-size", r"its record says", "Use the images that were annotated, at that size."),
    Kind("image-cut-off", r"loaded as far as it goes", f"{_FETCH}; their lower part is grey."),
    Kind("exif-turned", r"only when turned", "Nothing, if `pet-loader preview` shows them right."),
    Kind("exif-unconfirmed", r"size cannot confirm", "Set DATA.EXIF_ORIENTATION as annotated."),
    Kind(
        "not-found",
        r"' not found|but it is missing",
        "Set DATA.ROOT, or correct the paths in the config.",
    ),
    Kind(
        "sequence",
        r"^Sequence '|^The sequence of|has no sequences",
        "List sequences that have one box for each frame.",
    ),
    Kind("unknown-image", r"of unknown images", f"Add the images to 'images', {_REMOVE}."),
    Kind("annotation-ids", r"ids are repeated or 0", "Number the annotations from 1."),
    Kind("repeated-id", r"is repeated in '", "Give each record an id of its own."),
    Kind("record", r"no usable|should be a whole number|not an object", "Complete these records."),
    Kind("unknown-category", r"not in 'categories'", f"Add the categories, {_REMOVE}."),
    Kind("empty-box", r"box is empty|zero size", f"Check that boxes are x, y, w, h, {_REMOVE}."),
    Kind("box", r"the bbox of|has no bbox", f"Give each a bbox of 4 finite numbers, {_REMOVE}."),
    Kind("short-polygon", r"under three points", "Redraw or remove those polygons."),
    Kind("no-mask", r"a segmentation", "Add the masks, or train without MODEL.HAS_MASK."),
    Kind("polygon", r"polygon of|not polygons", "Write each polygon as x, y, x, y, ..."),
    Kind("rle", r"the RLE", "Encode the masks again, at their image's [height, width]."),
    Kind("flip-pairs", r"left/right pairs", "Name the pairs, or turn flipping off."),
    Kind(
        "keypoints",
        r"keypoints (of|are)|of keypoints",
        "Give x, y and visibility for each of the category's points.",
    ),
    Kind(
        "class-lists",
        r"different meanings",
        "List the same classes, or give annotation_fields.cls.class_map.",
    ),
    Kind("folder", r"^Image folder|Found 0 images", "Lay the files out as <root>/<class>/<image>."),
    Kind("annotation-file", r"^Annotation file", "Correct the file, or export it again."),
    CONFIG,
)


ADVICE = {kind.name: kind.advice for kind in (*_KINDS, _OTHER)} | {
    "box-outside": f"{_IN_PIXELS}, not two corners, and are of these images.",
    "box-mismatch": f"{_IN_PIXELS}, and that all coordinates are of the same image size.",
    "not-pixels": "Multiply x by the image's width, and y by its height.",
    "sequence-rejected": f"{_IN_PIXELS}, not 0 to 1, or widen the filter.",
    "unpaired-keypoints": "Name each side's partner alike, or give all the pairs as flip_map.",
    "keypoints-at-origin": "Give keypoints that are not labelled the visibility 0.",
    "unused-field": "Apply it in the file, or list it in annotation_fields.bbox.skip_fields.",
    "no-objects": "Nothing, if these images show nothing to learn.",
    "no-targets": "Switch on what the model learns from.",
    "no-samples": "Set the keys that are named, or correct the annotations.",
    "file-changed": "Check again once the file is written.",
    "file-stalled": "Check the mount, or raise the time-out.",
    "label-ignored": "Give each class a label other than the one that is ignored.",
    "label-range": "Correct num_classes or label_shift, and save label maps without smoothing.",
    "empty-parsing": "Give each person the parsing_id that its pixels have in Human_ids.",
    "image-dark": "Scale the pictures to the full range of 8 or 16 bits, and save them again.",
    "class-folder": "Set annotation_fields.cls.class_folder.",
    "label-list": "Correct the list, or name its columns in annotation_fields.cls.",
    "class-map": "List one folder name per line.",
    "no-effect": "Correct or remove the setting.",
    "absent-target": "Set the dataset's drop_absent.",
    "dropped": "Nothing, if that is meant. Otherwise set the key that is named.",
    "scan-not-finite": "Remove those points and their labels, or correct load_dim.",
    "scan-empty": "Copy these scans again, or leave them out of the annotation file.",
    "unmapped-label": "Add the ids to seg_label_mapping, or use the raw labels.",
}


def kind_of(fault: BaseException) -> str:
    """Returns the kind that an error or a warning carries, or else that of its type."""
    if isinstance(kind := getattr(fault, "kind", None), str):
        return kind
    if isinstance(fault, FileNotFoundError | NotADirectoryError):
        return "not-found"
    return "file-unreadable" if isinstance(fault, PermissionError) else "other"


def kind_by_wording(message: str) -> Kind:
    """Returns the kind that a message is of. The paths and names in it play no part."""
    own_words = re.sub(r"(?<!\w)'(?!(?:categories|images)')[^']*'", "''", message)
    return next((kind for kind in _KINDS if re.search(kind.pattern, own_words)), _OTHER)


def advice_outside_pet(root_key: str) -> dict[str, str]:
    """Returns advice, by kind, in place of that which names keys only Pet's configs have."""
    return {
        "not-found": f"Set the dataset's {root_key}, or correct the paths in the config.",
        "image-damaged": f'{_FETCH}, or build the loader with on_bad_image="skip".',
        "exif-unconfirmed": "Nothing, if `pet-loader preview` shows them right.",
    }
