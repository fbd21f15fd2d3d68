"""Reads image files on the host, and says what is wrong with those that cannot be used."""

import io
import warnings
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from pet_loader.errors import DataWarning, ImageError

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations that exchange width and height
_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def read_image(path: str, size_wh: Sequence[int] | None, *, exif_orientation: bool) -> np.ndarray:
    """Returns (H, W, 3) uint8 RGB pixels, of the recorded size if any, or raises `ImageError`."""
    data = read_file(path)
    size = None if size_wh is None else tuple(size_wh)
    if not exif_orientation and data.startswith(_JPEG_START) and data.endswith(_JPEG_END):
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        try:
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        except cv2.error:
            pixels = None
        if pixels is not None and size in (None, pixels.shape[1::-1]):
            return pixels

    image, tag = _decode(path, data)
    needed = size != image.size and size == image.size[::-1] and tag in _SIDEWAYS
    if needed and not exif_orientation:
        _warn(f"Image '{path}' fits its record only when turned by its EXIF tag, so it is turned.")
    if tag in _TURNS and (exif_orientation or needed):
        image = image.transpose(_TURNS[tag])
    if size is not None and image.size != size:
        raise ImageError(
            f"Image '{path}' is {image.width} x {image.height}, but its record says "
            f"{size[0]} x {size[1]}, so its annotations would be misplaced."
        )
    return to_rgb(image)


def read_size(path: str, *, exif_orientation: bool) -> tuple[int, int]:
    """Returns (width, height) from a file's header."""
    try:
        with Image.open(path) as image:
            turned = exif_orientation != (image.format == "TIFF") and _tag(image) in _SIDEWAYS
            return (image.height, image.width) if turned else image.size
    except _PILLOW_ERRORS as error:
        raise _undecodable(path, read_file(path), error) from error


def read_labels(path: str, size_wh: Sequence[int], *, rgb: bool = False) -> np.ndarray:
    """Returns a label image's (H, W) uint8 ids: a palette file's indices, not its colours.

    With `rgb`, returns the (H, W, 3) colours that spell a panoptic file's ids.
    """
    image = _decode(path, read_file(path))[0]
    if image.size != tuple(size_wh):
        raise ImageError(
            f"Label image '{path}' is {image.width} x {image.height}, but its picture is "
            f"{size_wh[0]} x {size_wh[1]}."
        )
    if rgb:
        return to_rgb(image)
    labels = np.array(image)
    if labels.ndim == 3:
        if image.mode != "LA" and (labels[..., :2] != labels[..., 1:3]).any():
            raise ImageError(f"Label image '{path}' holds colours; save it as grey or palette ids.")
        labels = labels[..., 0]
    if labels.dtype != np.uint8 and not 0 <= labels.min() <= labels.max() <= 255:
        raise ImageError(
            f"Label image '{path}' has ids up to {labels.max()}, but 255 is the limit."
        )
    return np.ascontiguousarray(labels, np.uint8)


def to_rgb(image: Image.Image) -> np.ndarray:
    """Returns 8-bit RGB pixels. Alpha is dropped, and 16-bit grey gives its high byte."""
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # the direct way gives the same colours, with a warning
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def read_file(path: str) -> bytes:
    """Returns an image file's content."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        raise ImageError(f"Image '{path}' is missing.") from None
    except (OSError, ValueError) as error:
        raise ImageError(f"Image '{path}' is unreadable: {error}.") from error


def _decode(path: str, data: bytes) -> tuple[Image.Image, int]:
    try:
        return _load(data)
    except _PILLOW_ERRORS as error:
        if not data.startswith(_JPEG_START) or "truncated" not in str(error):
            raise _undecodable(path, data, error) from error
    try:
        # With an end marker the decoder fills in the rest. Pillow's own switch is process-wide.
        image = _load(data + _JPEG_END)
    except _PILLOW_ERRORS as error:
        raise _undecodable(path, data, error) from error
    _warn(f"Image '{path}' is cut off, and is loaded as far as it goes.")
    return image


def _load(data: bytes) -> tuple[Image.Image, int]:
    """Returns the pixels as they are stored, and the EXIF orientation."""
    image = Image.open(io.BytesIO(data))
    tag = _tag(image)
    image.load()
    if image.format == "TIFF" and tag in _TURNS:  # Pillow turns these by itself
        return image.transpose(_TURNS[{6: 8, 8: 6}.get(tag, tag)]), tag
    return image, tag


def _tag(image: Image.Image) -> int:
    return image.getexif().get(ExifTags.Base.Orientation, 1)


def _undecodable(path: str, data: bytes, error: Exception) -> ImageError:
    head = data[:256].lstrip(b"\xef\xbb\xbf \t\r\n").lower()
    if not data:
        cause = "the file is empty (zero bytes)"
    elif head.startswith(b"version https://git-lfs"):
        cause = "it is a Git LFS pointer; run `git lfs pull`"
    elif head.startswith((b"<!doctype", b"<html", b"<head", b"<?xml")):
        cause = "it is an HTML page, perhaps from a failed download"
    elif data.startswith((_JPEG_START, b"\x89PNG")):
        detail = "in its header" if isinstance(error, UnidentifiedImageError) else f"({error})"
        cause = f"it is cut off or damaged {detail}"
    else:
        unknown = isinstance(error, UnidentifiedImageError)
        cause = "it is not in any known image format" if unknown else str(error)
    return ImageError(f"Image '{path}' cannot be decoded: {cause}.")


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)
