"""Converts Cityscapes' fine instance annotations."""

import os
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, UnidentifiedImageError

from pet_loader._base import limits
from pet_loader._io.text import past_limit
from pet_loader.datasets._convert.source import AnyPath, Record, Remark, Source
from pet_loader.datasets._convert.write import write_coco
from pet_loader.errors import AnnotationError, with_kind

_CLASSES = {
    24: "person",
    25: "rider",
    26: "car",
    27: "truck",
    28: "bus",
    31: "train",
    32: "motorcycle",
    33: "bicycle",
}
_CATEGORY_IDS = {label: category_id for category_id, label in enumerate(_CLASSES, 1)}
_SUFFIX = "_gtFine_instanceIds.png"
_UNSCORED = 29, 30

_GROUP = Remark(text="are groups, in which instances are not told apart", drops=True)
_OTHER_CLASS = Remark(text="are caravans or trailers, which are not scored", drops=True)
_UNKNOWN = Remark(text="are of no class that has instances", drops=True)
_THIN = Remark(text="have a contour of under three points", drops=True, kind="short-polygon")


def convert_cityscapes(root: AnyPath, split: str, out_file: AnyPath) -> None:
    """Writes a Cityscapes split as a COCO JSON file, for the images in `leftImg8bit/<split>`.

    Images are in sorted order, and the eight instance classes are categories 1 to 8. A mask is its
    outer contours; an instance with a contour of under three points is dropped, with a warning.
    The same input gives the same bytes, and a failure leaves an existing file as it was.

    Args:
        root: The folder that holds `gtFine`.
        split: The name of a folder in `gtFine`, such as "train".
        out_file: The JSON file to write.

    Raises:
        FileNotFoundError: The split has no instance maps.
        AnnotationError: An instance map cannot be used.
    """
    write_coco(find_cityscapes(root, split), out_file)


def find_cityscapes(root: AnyPath, split: str) -> Source:
    """Returns a split that has at least one instance map."""
    root = Path(os.path.expanduser(root))
    folder = root / "gtFine" / split
    # Not a glob, which would silently pass over a city that cannot be listed.
    files = [
        path
        for city in _children(folder)
        for path in _children(city)
        if path.name.endswith(_SUFFIX)
    ]
    if not files:
        splits = [path.name for path in _children(root / "gtFine") if path.is_dir()]
        advice = "The root is the folder that holds gtFine and leftImg8bit."
        if splits and split not in splits:
            advice = f"The splits are: {', '.join(splits)}."
        message = f"No file matches '{folder}/<city>/*{_SUFFIX}'. {advice}"
        raise with_kind(FileNotFoundError(message), "not-found", path=str(folder))
    images = root / "leftImg8bit" / split
    return Source(
        description=f"Cityscapes {split}",
        image_directory=images,
        annotation_types=("bbox", "mask"),
        categories=list(_CLASSES.values()),
        files=files,
        read=_record,
        images=[
            f"{city.name}/{path.name}" for city in _children(images) for path in _children(city)
        ],
    )


def _children(folder: Path) -> list[Path]:
    paths = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in paths if not path.name.startswith("."))


def _record(path: Path) -> Record:
    values = _instance_map(path)
    objects, remarks = [], []
    for value in np.flatnonzero(np.bincount(values.ravel())).tolist():
        label, name = value // 1000, f"instance {value}"
        if not label:  # stuff, or a group
            if value in _CLASSES:
                remarks.append((_GROUP, name))
            continue
        if (category_id := _CATEGORY_IDS.get(label)) is None:
            remarks.append((_OTHER_CLASS if label in _UNSCORED else _UNKNOWN, name))
            continue
        mask = (values == value).view(np.uint8)
        contours, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        if min(map(len, contours)) < 3:
            remarks.append((_THIN, name))
            continue
        objects.append(
            {
                "category_id": category_id,
                "bbox": list(cv2.boundingRect(np.concatenate(contours))),
                "area": cv2.countNonZero(mask),
                "iscrowd": 0,
                "segmentation": [contour.ravel().tolist() for contour in contours],
            }
        )
    return Record(
        file_name=f"{path.parent.name}/{path.name.removesuffix(_SUFFIX)}_leftImg8bit.png",
        size_wh=(values.shape[1], values.shape[0]),
        objects=objects,
        remarks=remarks,
    )


def _instance_map(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        try:
            with Image.open(file, formats=["PNG"]) as image:
                if (pixels := image.width * image.height) > limits.IMAGE_PIXELS.value:
                    raise past_limit("it", limits.IMAGE_PIXELS, pixels)
                mode, values = image.mode, np.asarray(image)
        except AnnotationError:
            raise
        except UnidentifiedImageError:
            file.seek(0)
            start = file.read(40)
            found = f"not a readable PNG file; it starts with {start!r}" if start else "empty"
            raise AnnotationError(f"it is {found}") from None
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise AnnotationError(f"it cannot be decoded ({error})") from None
    if mode not in ("I;16", "I"):  # older Pillow releases say "I"
        raise AnnotationError(
            f"it should be a 16-bit grey PNG, got mode {mode!r}, which cannot hold instance ids; "
            "restore the original file"
        )
    return values
