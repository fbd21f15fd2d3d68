"""Reads the XML files of ImageNet DET and VID, one for each image."""

import math
from typing import NamedTuple
from xml.etree.ElementTree import Element

from pet_loader._base.monitor import waiting_for
from pet_loader._io.findings import reading
from pet_loader._io.xml_files import read_xml
from pet_loader.errors import AnnotationError

Box = tuple[float, ...]  # xyxy, as written

_CORNERS = "xmin", "ymin", "xmax", "ymax"
_LARGEST = 2.0**24  # float32 holds no larger pixel position exactly


class Annotation(NamedTuple):
    """What a file says of its image."""

    size_wh: tuple[float, ...] | None  # None if the file gives none
    boxes: list[Box]
    track_ids: list[int]  # one for each box of a video's frame


def read_annotation(path: str, *, tracks: bool) -> Annotation:
    """Returns a file's objects. With `tracks`, each must have a <trackid>."""
    with reading(path), waiting_for(path):
        root = read_xml(path)
        if root.tag != "annotation":
            raise AnnotationError(f"its root should be <annotation>, got <{root.tag:.40}>")
        annotation = Annotation(_size(root), [], [])
        for position, element in enumerate(root.findall("object"), start=1):
            record = f"object {position}"
            box = tuple(_number(element, f"bndbox/{tag}", record) for tag in _CORNERS)
            annotation.boxes.append(box)
            if tracks:
                annotation.track_ids.append(_track_id(element, record))
    return annotation


def _size(root: Element) -> tuple[float, ...] | None:
    tags = "size/width", "size/height"
    if not all(root.findtext(tag, "").strip() for tag in tags):
        return None
    size = tuple(_number(root, tag, "the image") for tag in tags)
    return size if min(size) > 0 else None


def _track_id(element: Element, record: str) -> int:
    value = _number(element, "trackid", record)
    if not value.is_integer():
        message = f"<trackid> of {record} should be a whole number, got {value}"
        raise AnnotationError(message, kind="record", record=record)
    return int(value)


def _number(element: Element, tag: str, record: str) -> float:
    text = element.findtext(tag, "").strip()
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < _LARGEST:
        found = f"{text!r:.40}" if text else "nothing"
        message = f"<{tag}> of {record} should be a number such as 48, got {found}"
        raise AnnotationError(message, kind="record", record=record)
    return value
