"""Converts Pascal VOC detection annotations."""

import os
import re
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from pet_loader import _limits
from pet_loader.datasets._convert._source import AnyPath, Record, Source, converting
from pet_loader.datasets._convert._write import write_coco
from pet_loader.datasets._convert._xml import read_xml
from pet_loader.datasets._text import as_text, past_limit, read_bytes
from pet_loader.engine._images import read_size
from pet_loader.errors import AnnotationError, ImageError

_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
_FLAGS = {"": 0, "0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}
_LARGEST = 2**31


def convert_voc(
    voc_root: AnyPath, split: str, out_file: AnyPath, keep_difficult: bool = True
) -> None:
    """Writes a Pascal VOC split as a COCO JSON file, for the images in `JPEGImages`.

    Image and annotation ids count from 1 in the list's order, and VOC's classes are categories 1
    to 20. The same input gives the same bytes, and a failure leaves an existing file as it was.

    Args:
        voc_root: The folder that holds `Annotations` and `ImageSets`, such as "VOCdevkit/VOC2007".
        split: The name of a list in `ImageSets/Main`, such as "trainval".
        out_file: The JSON file to write.
        keep_difficult: Whether to keep the objects that are marked difficult.

    Raises:
        FileNotFoundError: The list, or a file that it names, is missing.
        AnnotationError: A file cannot be used.
    """
    write_coco(find_voc(voc_root, split, keep_difficult=keep_difficult), out_file)


def find_voc(voc_root: AnyPath, split: str, *, keep_difficult: bool) -> Source:
    """Returns a split, having checked that each listed image has an XML file."""
    root = Path(os.path.expanduser(voc_root))
    listing = root / "ImageSets/Main" / f"{split}.txt"
    if not listing.is_file():
        raise FileNotFoundError(f"'{listing}' not found. {_advice(root)}")
    with converting(listing):
        ids = _listed_ids(listing, root)
    return Source(
        description=f"Pascal VOC {split}",
        image_directory=root / "JPEGImages",
        annotation_types=("bbox",),
        categories=_CLASSES,
        files=list(ids),
        read=partial(_record, ids=ids, root=root, keep_difficult=keep_difficult),
        why_dropped="objects whose box has no positive width and height are dropped",
    )


def _advice(root: Path) -> str:
    lists = sorted(path.stem for path in root.glob("ImageSets/Main/[!.]*.txt"))
    per_class = tuple(f"{name}_" for name in _CLASSES)
    if splits := [name for name in lists if not name.startswith(per_class)]:
        return f"The splits are: {', '.join(splits)}."
    below = sorted([*root.glob("*/ImageSets"), *root.glob("VOCdevkit/*/ImageSets")])
    example = below[0].parent if below else "VOCdevkit/VOC2007"
    return f"The root is the folder that holds Annotations and ImageSets/Main, such as '{example}'."


def _listed_ids(listing: Path, root: Path) -> dict[Path, str]:
    """Returns the image ids by their XML file, in the list's order."""
    ids: dict[Path, str] = {}
    for number, line in enumerate(as_text(read_bytes(listing)).splitlines(), 1):
        if not (image_id := line.strip()):
            continue
        path = Path(f"{root / 'Annotations'}/{image_id}.xml")
        if path in ids:
            raise AnnotationError(f"line {number} repeats the image {image_id!r}")
        if not os.path.isfile(path):
            if re.fullmatch(r"\S+\s+(-1|0|1)", image_id):
                raise AnnotationError(
                    f"line {number} is {image_id!r}, as in the list of a single class; "
                    "use a split with one image id per line, such as trainval"
                )
            raise FileNotFoundError(
                f"'{path}' not found, though line {number} of '{listing}' lists {image_id!r}. "
                "Each line should be the name of a file in Annotations, without its extension."
            )
        ids[path] = image_id
    if not ids:
        raise AnnotationError("it lists no images")
    return ids


def _record(path: Path, *, ids: dict[Path, str], root: Path, keep_difficult: bool) -> Record:
    tree = read_xml(path)
    if tree.tag != "annotation":
        raise AnnotationError(f"its root should be <annotation>, got <{tree.tag}>")
    elements = tree.findall("object")
    if not elements and tree.find(".//bndbox") is not None:
        raise AnnotationError("its boxes should each be in an <object> directly under <annotation>")
    if len(elements) > _limits.OBJECTS_PER_IMAGE.value:
        raise past_limit("it", _limits.OBJECTS_PER_IMAGE, len(elements))
    objects, dropped = [], []
    for number, element in enumerate(elements, 1):
        fields = _object(element, f"object {number}")
        if fields["difficult"] and not keep_difficult:
            continue
        if min(fields["bbox"][2:]) > 0:
            objects.append(fields)
        else:
            dropped.append(f"object {number}")
    file_name = f"{ids[path]}.jpg"  # <filename> and <path> are often stale
    size_wh = _size_wh(tree, root / "JPEGImages" / file_name)
    return Record(file_name=file_name, size_wh=size_wh, objects=objects, dropped=dropped)


def _object(element: Element, what: str) -> dict[str, Any]:
    name = element.findtext("name", "").strip()
    if name.lower() not in _CLASSES:
        found = f"the unknown class {name!r}" if name else "no <name>"
        raise AnnotationError(f"{what} has {found}; VOC's classes are {', '.join(_CLASSES)}")
    difficult = element.findtext("difficult", "").strip()
    if difficult.lower() not in _FLAGS:
        raise AnnotationError(f"<difficult> of {what} should be 0 or 1, got {difficult!r:.40}")
    boxes = element.findall("bndbox")
    if len(boxes) != 1:
        raise AnnotationError(f"{what} should have one <bndbox> of its own, got {len(boxes)}")
    xmin, ymin, xmax, ymax = (
        _number(boxes[0].findtext(tag, ""), f"<{tag}> of {what}")
        for tag in ("xmin", "ymin", "xmax", "ymax")
    )
    # VOC counts pixels from 1, and includes the far corner.
    width, height = xmax - xmin + 1, ymax - ymin + 1
    return {
        "category_id": _CLASSES.index(name.lower()) + 1,
        "bbox": [xmin - 1, ymin - 1, width, height],
        "area": width * height,
        "iscrowd": 0,
        "difficult": _FLAGS[difficult.lower()],
    }


def _size_wh(tree: Element, image_path: Path) -> tuple[int, int]:
    width, height = (
        _number(tree.findtext(f"size/{tag}", "").strip() or "0", f"<{tag}>")
        for tag in ("width", "height")
    )
    if min(width, height) < 0 or width % 1 or height % 1:
        raise AnnotationError(f"<size> should be in whole pixels, got {width} x {height}")
    if width * height > _limits.IMAGE_PIXELS.value:
        raise past_limit("its <size>", _limits.IMAGE_PIXELS, int(width * height))
    if width and height:
        return int(width), int(height)
    try:
        return read_size(str(image_path), exif_orientation=False)
    except ImageError as error:
        raise AnnotationError(
            f"its <size> is absent or 0, and its image does not give one ({error})"
        ) from None


def _number(text: str, what: str) -> float:
    """Returns a finite number, as an int if it is whole, so that 48 and 48.0 are written alike."""
    try:
        value = float(text)
    except ValueError:
        value = float("nan")
    if not abs(value) < _LARGEST:
        found = repr(text.strip()[:40]) if text.strip() else "nothing"
        raise AnnotationError(
            f"{what} should be a number of pixels such as 48 or 48.5, got {found}"
        )
    return int(value) if value.is_integer() else value
