"""Converts Pascal VOC detection annotations."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from pet_loader._base import limits
from pet_loader._io.images import read_size
from pet_loader._io.text import past_limit
from pet_loader._io.xml_files import read_xml
from pet_loader.datasets._convert.source import AnyPath, Record, Source
from pet_loader.datasets._convert.voc_classes import Categories, Classes, choose_categories
from pet_loader.datasets._convert.voc_layout import Images, Layout, find_layout
from pet_loader.datasets._convert.voc_objects import number, read_object
from pet_loader.datasets._convert.write import write_coco
from pet_loader.errors import AnnotationError, ImageError


def convert_voc(
    voc_root: AnyPath,
    split: str,
    out_file: AnyPath,
    keep_difficult: bool = True,
    *,
    classes: str | os.PathLike[str] | Sequence[str] | None = None,
) -> None:
    """Writes a split of Pascal VOC XML files as a COCO JSON file.

    Image, annotation and category ids count from 1. The same input gives the same bytes, and a
    failure leaves an existing file as it was.

    Args:
        voc_root: The folder that holds `Annotations`, the XML files, or a folder for each split.
        split: A list in `ImageSets/Main`, such as "trainval"; a folder; or "all".
        out_file: The JSON file to write.
        keep_difficult: Whether to keep the objects that are marked difficult.
        classes: The names in the order of their ids, a file of them, or "voc". By default VOC's 20
            if no split has others; else those of a labelmap.txt, classes.txt or labels.txt; else
            the names in all splits, sorted.

    Raises:
        FileNotFoundError: The split, or a file that it lists, is missing.
        AnnotationError: A file cannot be used.
    """
    write_coco(find_voc(voc_root, split, keep_difficult=keep_difficult, classes=classes), out_file)


def find_voc(
    voc_root: AnyPath, split: str, *, keep_difficult: bool, classes: Classes = None
) -> Source:
    """Returns a split, having checked that each listed image has an XML file."""
    root = Path(os.path.expanduser(voc_root))
    layout = find_layout(root, split)
    categories, images = choose_categories(root, layout, classes), Images(layout.image_directory)
    return Source(
        description=f"Pascal VOC {split}",
        image_directory=layout.image_directory,
        annotation_types=("bbox",),
        categories=categories.names,
        files=list(layout.files),
        read=_Reader(layout, images, categories, keep_difficult).read,
        images=() if layout.is_listed else images.names,
    )


@dataclass(frozen=True)
class _Reader:
    layout: Layout
    images: Images
    categories: Categories
    keep_difficult: bool

    def read(self, path: Path) -> Record:
        tree = read_xml(path)
        objects, remarks = [], []
        for position, element in enumerate(_objects_in(tree), 1):
            what = f"object {position}"
            fields, found = read_object(
                element, what, self.categories, keep_difficult=self.keep_difficult
            )
            remarks += [(remark, what) for remark in found]
            if fields is not None:
                objects.append(fields)
        file_name = self.images.name_of(self.layout.files[path], tree.findtext("filename", ""))
        size_wh = _size_wh(tree, self.layout.image_directory / file_name)
        return Record(file_name=file_name, size_wh=size_wh, objects=objects, remarks=remarks)


def _objects_in(tree: Element) -> list[Element]:
    if tree.tag == "annotations" and tree.find("image") is not None:
        raise AnnotationError("it is in CVAT's own format; export it as COCO or as Pascal VOC")
    if tree.tag != "annotation":
        raise AnnotationError(f"its root should be <annotation>, got <{tree.tag}>")
    elements = tree.findall("object")
    if not elements and tree.find(".//bndbox") is not None:
        raise AnnotationError("its boxes should each be in an <object> directly under <annotation>")
    if len(elements) > limits.OBJECTS_PER_IMAGE.value:
        raise past_limit("it", limits.OBJECTS_PER_IMAGE, len(elements))
    return elements


def _size_wh(tree: Element, image_path: Path) -> tuple[int, int]:
    width, height = (
        number(tree.findtext(f"size/{tag}", "").strip() or "0", f"<{tag}>")
        for tag in ("width", "height")
    )
    if min(width, height) < 0 or width % 1 or height % 1:
        message = f"<size> should be in whole pixels, got {width} x {height}"
        raise AnnotationError(message, kind="record", record="<size>")
    if width * height > limits.IMAGE_PIXELS.value:
        raise past_limit("its <size>", limits.IMAGE_PIXELS, int(width * height), record="<size>")
    if width and height:
        return int(width), int(height)
    try:
        return read_size(str(image_path), exif_orientation=False)
    except ImageError as error:
        message = f"its <size> is absent or 0, and its image does not give one ({error})"
        raise AnnotationError(message, kind=error.kind, record="<size>") from None
