"""Reads an <object> of a VOC XML file, with the fields that labelling tools add to it."""

import math
from typing import Any
from xml.etree.ElementTree import Element

from pet_loader.datasets._convert.source import Remark
from pet_loader.datasets._convert.voc_classes import Categories
from pet_loader.errors import AnnotationError

Box = tuple[float, float, float, float]  # x, y, w, h, counting from 0

_FLAGS = {
    **dict.fromkeys(("", "0", "0.0", "false", "no", "none", "unspecified", "undefined"), 0),
    **dict.fromkeys(("1", "1.0", "true", "yes"), 1),
}
_CROWD_FLAGS = "iscrowd", "is_crowd", "ignore"
_LARGEST = 2**31

_NOTHING = Remark(text="are empty elements", drops=True)
_DELETED = Remark(text="are marked deleted", drops=True)
_DIFFICULT = Remark(text="are marked difficult", drops=True)
_EMPTY = Remark(text="have no positive width and height", drops=True, kind="empty-box")
_ROTATED = Remark(text="are rotated, and get the upright box around them", kind="rotated-box")
_POLYGON = Remark(text="have a polygon, of which only the box is kept", kind="no-mask")
_UNIT = Remark(text="have corners from 0 to 1, but VOC's are in pixels", kind="not-pixels")


def read_object(
    element: Element, what: str, categories: Categories, *, keep_difficult: bool
) -> tuple[dict[str, Any] | None, list[Remark]]:
    """Returns the COCO fields, or None if the object is left out, and what to tell the user."""
    if not "".join(element.itertext()).strip():
        return None, [_NOTHING]
    if _flag(element, "deleted", what):
        return None, [_DELETED]
    name = element.findtext("name", "").strip()
    if (category_id := categories.id_of(name)) is None:
        found = f"the unknown class {name!r}" if name else "no <name>"
        known = f"the classes of {categories.origin} are {', '.join(categories.names):.400}"
        raise AnnotationError(f"{what} has {found}; {known}", kind="unknown-category", record=what)
    difficult = _flag(element, "difficult", what)
    (x, y, width, height), remarks = _box(element, what)
    if difficult and not keep_difficult:
        return None, [_DIFFICULT]
    if min(width, height) <= 0:
        return None, [_EMPTY]
    fields = {
        "category_id": category_id,
        "bbox": [x, y, width, height],
        "area": width * height,
        "iscrowd": max(_flag(element, tag, what) for tag in _CROWD_FLAGS),
        "difficult": difficult,
    }
    return fields, remarks


def number(text: str, what: str, record: str | None = None) -> float:
    """Returns a finite number, as an int if it is whole, so that 48 and 48.0 are written alike."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not abs(value) < _LARGEST:
        found = repr(text.strip()[:40]) if text.strip() else "nothing"
        message = f"{what} should be a number such as 48 or 48.5, got {found}"
        raise AnnotationError(message, kind="box" if record else "record", record=record)
    return int(value) if value.is_integer() else value


def _field(element: Element, tag: str) -> str:
    """Returns the text of a child, or of one of CVAT's <attributes>."""
    attribute = element.findtext(f"attributes/attribute[name='{tag}']/value", "")
    return element.findtext(tag, "").strip() or attribute.strip()


def _flag(element: Element, tag: str, what: str) -> int:
    if (text := _field(element, tag)).lower() not in _FLAGS:
        message = f"<{tag}> of {what} should be 0 or 1, got {text!r:.40}"
        raise AnnotationError(message, kind="record", record=what)
    return _FLAGS[text.lower()]


def _numbers(element: Element, tags: str, what: str) -> list[float]:
    return [number(element.findtext(tag, ""), f"<{tag}> of {what}", what) for tag in tags.split()]


def _box(element: Element, what: str) -> tuple[Box, list[Remark]]:
    boxes, polygon = element.findall("bndbox"), element.find("polygon")
    if not boxes and (turned := element.find("robndbox")) is not None:  # roLabelImg's
        centre_x, centre_y, width, height, radians = _numbers(turned, "cx cy w h angle", what)
        return _turned((centre_x - width / 2, centre_y - height / 2, width, height), radians)
    if not boxes and polygon is not None:
        return _around(polygon, what), [_POLYGON]
    if len(boxes) != 1:
        tags = " ".join(f"<{child.tag}>" for child in element)
        message = f"{what} should have one <bndbox> of its own, got {len(boxes)} among {tags:.200}"
        raise AnnotationError(message, kind="box", record=what)
    if not "".join(boxes[0].itertext()).strip():
        return (0, 0, 0, 0), []
    corners = xmin, ymin, xmax, ymax = _numbers(boxes[0], "xmin ymin xmax ymax", what)
    if max(corners) <= 0:  # zeros or -1s, which stand for no box
        return (0, 0, 0, 0), []
    degrees = number(_field(element, "rotation") or "0", f"the rotation of {what}", what)
    box, remarks = _turned(_from_corners(xmin, ymin, xmax, ymax), math.radians(degrees))
    if max(corners) <= 1 and any(corner % 1 for corner in corners):
        remarks.append(_UNIT)
    if polygon is not None and len(polygon):
        remarks.append(_POLYGON)
    return box, remarks


def _from_corners(xmin: float, ymin: float, xmax: float, ymax: float) -> Box:
    """VOC counts pixels from 1, and includes the far corner."""
    return xmin - 1, ymin - 1, xmax - xmin + 1, ymax - ymin + 1


def _turned(box: Box, radians: float) -> tuple[Box, list[Remark]]:
    """Returns the upright box around one that is turned about its centre."""
    x, y, width, height = box
    cos, sin = abs(math.cos(radians)), abs(math.sin(radians))
    if sin < 1e-6 or min(width, height) <= 0:
        return box, []
    wide, high = round(width * cos + height * sin, 2), round(width * sin + height * cos, 2)
    x, y = round(x + (width - wide) / 2, 2), round(y + (height - high) / 2, 2)
    return (x, y, wide, high), [_ROTATED]


def _around(polygon: Element, what: str) -> Box:
    """Returns the box of <x1>, <y1>, ..., or of <pt> elements that hold <x> and <y>."""
    xs, ys = (
        [
            number(point.text or "", f"<{point.tag}> of {what}", what)
            for point in polygon.iter()
            if point.tag.rstrip("0123456789") == axis
        ]
        for axis in "xy"
    )
    return _from_corners(min(xs), min(ys), max(xs), max(ys)) if xs and ys else (0, 0, 0, 0)
