"""What to do about each kind of problem. The kinds' names are stable: the JSON report has them."""

_FETCH = "Download or copy these files again"
_IN_PIXELS = "Check that boxes are x, y, w, h in pixels"
_REMOVE = "or remove those annotations"
_RESCALE = "Scale the pictures to the full range of 8 or 16 bits, and save them again."

ADVICE = {
    "other": "Change what the message names.",
    # The config
    "config": "Correct the config.",
    "not-found": "Set DATA.ROOT, or correct the paths in the config.",
    "no-effect": "Correct or remove the setting.",
    "no-targets": "Switch on what the model learns from.",
    "no-samples": "Set the keys that are named, or correct the annotations.",
    "dropped": "Nothing, if that is meant. Otherwise set the key that is named.",
    "limit": "Remove these, or raise the limit that is named.",
    # Annotations
    "annotation-file": "Correct the file, or export it again.",
    "file-changed": "Build the dataset again.",
    "record": "Complete these records.",
    "repeated-id": "Give each record an id of its own.",
    "annotation-ids": "Number the annotations from 1.",
    "unknown-image": f"Add the images to 'images', {_REMOVE}.",
    "unknown-category": f"Add the categories, {_REMOVE}.",
    "no-objects": "Nothing, if these images show nothing to learn.",
    "unused-field": "Apply it in the file, or list it in annotation_fields.bbox.skip_fields.",
    "box": f"Give each a bbox of 4 finite numbers, {_REMOVE}.",
    "empty-box": f"Check that boxes are x, y, w, h, {_REMOVE}.",
    "box-outside": f"{_IN_PIXELS}, not two corners, and are of these images.",
    "box-mismatch": f"{_IN_PIXELS}, and that all coordinates are of the same image size.",
    "not-pixels": "Multiply x by the image's width, and y by its height.",
    "rotated-box": "Nothing, if `pet-loader preview` shows them right.",
    "no-mask": "Add the masks, or train without MODEL.HAS_MASK.",
    "polygon": "Write each polygon as x, y, x, y, ...",
    "short-polygon": "Redraw or remove those polygons.",
    "rle": "Encode the masks again, at their image's [height, width].",
    "keypoints": "Give x, y and visibility for each of the category's points.",
    "keypoints-at-origin": "Give keypoints that are not labelled the visibility 0.",
    "flip-pairs": "Name the pairs, or turn flipping off.",
    "unpaired-keypoints": "Name each side's partner alike, or give all the pairs as flip_map.",
    # Classes and label maps
    "folder": "Lay the files out as <root>/<class>/<image>.",
    "class-folder": "Set annotation_fields.cls.class_folder.",
    "class-map": "List one folder name per line.",
    "class-lists": "List the same classes, or give annotation_fields.cls.class_map.",
    "label-list": "Correct the list, or name its columns in annotation_fields.cls.",
    "label-file": "Save label images as grey or palette PNGs of full size.",
    "label-ignored": "Give each class a label other than the one that is ignored.",
    "label-range": "Correct num_classes or label_shift, and save label maps without smoothing.",
    "empty-parsing": "Give each person the parsing_id that its pixels have in Human_ids.",
    # Files
    "file-missing": "Restore the files, or correct the folder or the names.",
    "file-unreadable": "Check their permissions and the mount, or a URL's credentials.",
    "file-stalled": "Check the mount, or raise the time-out.",
    "file-empty": f"{_FETCH}.",
    "not-written": "Make room on the disk, or write somewhere else.",
    "git-lfs-pointer": "Run `git lfs pull`.",
    "html-page": f"{_FETCH}, from an address that gives the image.",
    "image-damaged": f"{_FETCH}, or set DATA.ON_BAD_IMAGE to skip.",
    "image-size": "Use the images that were annotated, at that size.",
    "image-cut-off": f"{_FETCH}; their lower part is grey.",
    "image-dark": _RESCALE,
    "image-clipped": _RESCALE,
    "exif-turned": "Nothing, if `pet-loader preview` shows them right.",
    "exif-unconfirmed": "Set DATA.EXIF_ORIENTATION as annotated.",
    "substituted": "Repair or remove the files that loader.stats() lists.",
    "too-many-bad-files": "Repair the files, or raise DATA.MAX_BAD_SHARE.",
    # Tracking
    "sequence": "List sequences that have one box for each frame.",
    "sequence-rejected": f"{_IN_PIXELS}, not 0 to 1, or widen the filter.",
    "absent-target": "Set the dataset's drop_absent.",
    # Point clouds
    "scan": f"{_FETCH}, or correct the steps that load them.",
    "scan-empty": "Copy these scans again, or leave them out of the annotation file.",
    "scan-not-finite": "Remove those points and their labels, or correct load_dim.",
    "unmapped-label": "Add the ids to seg_label_mapping, or use the raw labels.",
}


def kind_of(fault: BaseException) -> str:
    """Returns the kind that an error or a warning carries, or else that of its type."""
    if isinstance(kind := getattr(fault, "kind", None), str):
        return kind
    if isinstance(fault, FileNotFoundError | NotADirectoryError):
        return "not-found"
    return "file-unreadable" if isinstance(fault, PermissionError) else "other"


def advice_outside_pet(root_key: str) -> dict[str, str]:
    """Returns advice, by kind, in place of that which names keys only Pet's configs have."""
    return {
        "not-found": f"Set the dataset's {root_key}, or correct the paths in the config.",
        "image-damaged": f'{_FETCH}, or build the loader with on_bad_image="skip".',
        "exif-unconfirmed": ADVICE["exif-turned"],
        "unused-field": "Apply it in the file, or remove it there.",
    }
