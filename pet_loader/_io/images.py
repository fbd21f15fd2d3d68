"""Reads image files on the host, and says what is wrong with those that cannot be used."""

import contextlib
import io
import re
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from dali_pipes.program import HEAD_BYTES, Program, Turning
from pet_loader._base import limits, locations
from pet_loader._base.monitor import waiting_for, warn_of_image
from pet_loader._io import jpeg, storage
from pet_loader._io.depth import high_byte, warn_of_depth
from pet_loader._io.jpeg import JPEG_END, JPEG_START
from pet_loader.errors import ConfigError, ImageError

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_JPEG_HEADER_BYTES = 2**15  # few headers are longer
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations that exchange width and height
# The tag's entry in each byte order. Patterns with literal starts are searched fastest.
_ORIENTATION_ENTRIES = (
    re.compile(rb"\x01\x12\x00\x03\x00\x00\x00\x01\x00([\x02-\x08])"),
    re.compile(rb"\x12\x01\x03\x00\x01\x00\x00\x00([\x02-\x08])\x00"),
)
_XMP_ORIENTATION = re.compile(rb'tiff:Orientation(?:="|>)([2-8])')
# What may hold an orientation that Pillow reads and DALI does not: XMP, ImageMagick's EXIF in a
# PNG text, or an entry of 32 bits.
_OTHER_ORIENTATIONS = (
    b"tiff:Orientation",
    b"XML:com.adobe.xmp",
    b"Raw profile type",
    b"\x01\x12\x00\x04\x00\x00\x00\x01",
    b"\x12\x01\x04\x00\x01\x00\x00\x00",
)


def read_image(
    path: str,
    size_wh: Sequence[int] | None,
    *,
    exif_orientation: Turning,
    lines: int | None = None,
    data: bytes = b"",
) -> np.ndarray:
    """Returns (H, W, 3) uint8 RGB pixels, of the recorded size if any, or raises `ImageError`.

    Given `lines`, only that many lines at the top are sure to be there. `data` is the file's
    content, if that is at hand.
    """
    data = data or read_file(path)
    pixels = None
    size = None if size_wh is None else tuple(size_wh)
    header = None if exif_orientation else jpeg.read_header(data)
    if header is not None and size in (None, header.size_wh):
        _check_pixels(path, header.size_wh)
        pixels = jpeg.decode(data, header, lines)
    if pixels is None:
        pixels = to_rgb(_upright(path, data, size, exif_orientation))
    for _, tag in _orientations(data[:HEAD_BYTES]):
        sides = size or pixels.shape[:2]
        _warn_of_orientation(path, tag, sides[0] == sides[1], exif_orientation)
    return pixels


def check_orientations(plan: Program, heads: np.ndarray) -> None:
    """Warns as `read_image` does, given a row with the first bytes of each of a plan's files."""
    for offset, tag in _orientations(heads.tobytes()):
        width, height = plan.source_wh[offset // heads.shape[1]].tolist()
        path = plan.paths[offset // heads.shape[1]]
        _warn_of_orientation(path, tag, width == height, plan.exif_orientation)


def has_odd_orientation(data: bytes) -> bool:
    """Tells whether a file is turned by anything but an ordinary EXIF entry."""
    metadata = data[: jpeg.scan_start(data)] if data.startswith(JPEG_START) else data
    if not any(mark in metadata for mark in _OTHER_ORIENTATIONS):
        return False
    tag = _tag(Image.open(io.BytesIO(data)))
    entries = {match[1][0] for entry in _ORIENTATION_ENTRIES for match in entry.finditer(metadata)}
    return tag in _TURNS and tag not in entries


def read_size(path: str, *, exif_orientation: Turning) -> tuple[int, int]:
    """Returns (width, height) from a file's header."""
    with contextlib.suppress(Exception), waiting_for(path):  # the whole file says what is wrong
        if locations.is_plain(path):
            with open(path, "rb") as file:
                return size_in(_open(path, file), exif_orientation)
        if (head := storage.head(path, _JPEG_HEADER_BYTES)).startswith(JPEG_START):
            return size_of_content(path, head, exif_orientation)
    return size_of_content(path, read_file(path), exif_orientation)


def size_of_content(path: str, data: bytes, exif_orientation: Turning) -> tuple[int, int]:
    """Does what `read_size` does, given the file's content."""
    try:
        return size_in(_open(path, io.BytesIO(data)), exif_orientation)
    except ImageError:
        raise
    except Exception as error:
        raise _undecodable(path, data, error) from error


def size_in(image: Image.Image, exif_orientation: Turning) -> tuple[int, int]:
    """Returns the size of an opened file. Pillow turns a TIFF by itself."""
    is_upright = image.format == "TIFF"
    turned = exif_orientation not in (None, is_upright) and _tag(image) in _SIDEWAYS
    return (image.height, image.width) if turned else image.size


def bad_image(
    path: str, fault: str, noun: str = "Image", *, kind: str = "label-file"
) -> ImageError:
    """Returns the error that goes on from "Image 'path' " with `fault`."""
    return ImageError(f"{noun} '{path}' {fault}", kind=kind, path=path)


def read_labels(path: str, size_wh: Sequence[int], *, rgb: bool = False) -> np.ndarray:
    """Returns a label image's (H, W) uint8 ids: a palette file's indices, not its colours.

    With `rgb`, returns the (H, W, 3) colours that spell a panoptic file's ids.
    """
    image = _decode(path, read_file(path))[0]
    if image.size != tuple(size_wh):
        sizes = f"{image.width} x {image.height}, but its picture is {size_wh[0]} x {size_wh[1]}"
        raise bad_image(path, f"is {sizes}.", "Label image")
    if rgb:
        return to_rgb(image)
    labels = np.array(image)
    if labels.ndim == 3:
        if image.mode != "LA" and (labels[..., :2] != labels[..., 1:3]).any():
            raise bad_image(path, "holds colours; save it as grey or palette ids.", "Label image")
        labels = labels[..., 0]
    if labels.dtype != np.uint8 and not 0 <= labels.min() <= labels.max() <= 255:
        raise bad_image(path, f"has ids up to {labels.max()}, but 255 is the limit.", "Label image")
    return np.ascontiguousarray(labels, np.uint8)


def to_rgb(image: Image.Image) -> np.ndarray:
    """Returns 8-bit RGB pixels. Alpha is dropped, and 16-bit grey gives its high byte."""
    if image.mode.startswith("I"):
        image = high_byte(image)
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # the direct way gives the same colours, with a warning
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_file(path: str) -> bytes:
    """Returns an image file's content."""
    try:
        with waiting_for(path):
            return storage.read(path)
    except FileNotFoundError:
        raise bad_image(path, f"is missing.{storage.instead(path)}", kind="file-missing") from None
    except ConfigError:
        raise
    except (OSError, ValueError) as error:
        kind = getattr(error, "kind", "file-unreadable")
        raise bad_image(path, f"is unreadable: {error}.", kind=kind) from error


def _upright(path: str, data: bytes, size: tuple[int, ...] | None, exif: Turning) -> Image.Image:
    image, tag = _decode(path, data)
    warn_of_depth(path, image, data)
    exif = data.startswith(tuple(TiffImagePlugin.PREFIXES)) if exif is None else exif
    fits_only_turned = size != image.size and size == image.size[::-1] and tag in _SIDEWAYS
    if fits_only_turned and not exif:
        cause = "fits its record only when turned by its EXIF tag, so it is turned"
        warn_of_image(path, cause, kind="exif-turned")
    if tag in _TURNS and (exif or fits_only_turned):
        image = image.transpose(_TURNS[tag])
    if size is not None and image.size != size:
        sizes = f"{image.width} x {image.height}, but its record says {size[0]} x {size[1]}"
        fault = f"is {sizes}, so its annotations would be misplaced."
        if exif and tag in _SIDEWAYS and size == image.size[::-1]:
            fault += (
                f" It was turned by its EXIF orientation ({tag}), and the record has the size as "
                "stored. If it was annotated as stored, set DATA.EXIF_ORIENTATION to false."
            )
        raise bad_image(path, fault, kind="image-size")
    return image


def _orientations(heads: bytes) -> list[tuple[int, int]]:
    """Returns the offset and value of each EXIF or XMP orientation other than upright."""
    exif = [(m.start(), m[1][0]) for entry in _ORIENTATION_ENTRIES for m in entry.finditer(heads)]
    return exif + [(m.start(), int(m[1])) for m in _XMP_ORIENTATION.finditer(heads)]


def _warn_of_orientation(path: str, tag: int, square: bool, applied: Turning) -> None:
    if applied is not None and (square or tag not in _SIDEWAYS):
        warn_of_image(
            path,
            "has an EXIF orientation that its size cannot confirm, which is "
            f"{'applied' if applied else 'ignored'} (see DATA.EXIF_ORIENTATION)",
            kind="exif-unconfirmed",
        )


def _check_pixels(path: str, size: tuple[int, int]) -> None:
    if size[0] * size[1] > limits.IMAGE_PIXELS.value:
        raise bad_image(path, limits.IMAGE_PIXELS.refusal(size[0] * size[1]), kind="limit")


def _open(path: str, file: BinaryIO) -> Image.Image:
    """Reads a header under our limit on pixels. Pillow's own is a process-wide setting."""
    try:
        image = Image.open(file)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        # Call the format's plugin directly, which does not check Pillow's limit.
        file.seek(0)
        head = file.read(16)
        kind = next(kind for kind, (_, fits) in Image.OPEN.items() if fits and fits(head) is True)
        file.seek(0)
        image = Image.OPEN[kind][0](file, "")
    _check_pixels(path, image.size)
    return image


def _decode(path: str, data: bytes) -> tuple[Image.Image, int]:
    cut = jpeg.is_cut(data)
    try:
        # With an end marker the decoder fills in the rest. Pillow's own switch is process-wide.
        image = _load(path, data + JPEG_END if cut else data)
    except (ImageError, MemoryError):
        raise
    except Exception as error:  # Pillow's many decoders fail with errors of every type
        raise _undecodable(path, data, error) from error
    if cut:
        warn_of_image(path, "is cut off, and is loaded as far as it goes", kind="image-cut-off")
    return image


def _load(path: str, data: bytes) -> tuple[Image.Image, int]:
    """Returns the pixels as they are stored, and the EXIF orientation."""
    image = _open(path, io.BytesIO(data))
    tag = _tag(image)
    image.load()
    if image.format != "TIFF":
        return image, tag
    if image.mode == "I" and not (np.asarray(image) >> 8).any():
        image = image.convert("L")  # 32-bit, and so not to be taken for 16-bit
    if tag in _TURNS:  # Pillow has turned the TIFF upright, so turn it back
        inverse = {6: 8, 8: 6}.get(tag, tag)
        image = image.transpose(_TURNS[inverse])
    return image, tag


def _tag(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _undecodable(path: str, data: bytes, error: Exception) -> ImageError:
    head = data[:256].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    kind = "image-damaged"
    if not data:
        kind, cause = "file-empty", "the file is empty (zero bytes)"
    elif head.startswith(b"version https://git-lfs"):
        kind, cause = "git-lfs-pointer", "it is a Git LFS pointer; run `git lfs pull`"
    elif head.startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        kind, cause = "html-page", "it is an HTML page, perhaps from a failed download"
    elif data.startswith((JPEG_START, b"\x89PNG")):
        detail = "in its header" if isinstance(error, UnidentifiedImageError) else f"({error})"
        cause = f"it is cut off or damaged {detail}"
    else:
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "it is not in any known image format" if unknown else str(error)
    return bad_image(path, f"cannot be decoded: {cause}.", kind=kind)
