"""Reads image files on the host, and says what is wrong with those that cannot be used."""

import io
import warnings
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from pet_loader.errors import DataWarning, ImageError

_JPEG_START, _JPEG_END = b"\xff\xd8", b"\xff\xd9"
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations that exchange width and height
_PILLOW_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)


def read_image(path: str, size_wh: Sequence[int], *, exif_orientation: bool) -> np.ndarray:
    """Returns (H, W, 3) uint8 RGB pixels of the recorded size, or raises `ImageError`."""
    data = _read(path)
    width, height = size_wh
    if not exif_orientation and data.startswith(_JPEG_START) and data.endswith(_JPEG_END):
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        try:
            pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        except cv2.error:
            pixels = None
        if pixels is not None and pixels.shape[:2] == (height, width):
            return pixels

    image = _decode(path, data)
    if exif_orientation:
        image = ImageOps.exif_transpose(image)
    elif image.size != (width, height) and image.size == (height, width) and _is_sideways(image):
        _warn(f"Image '{path}' fits its record only when turned by its EXIF tag, so it is turned.")
        image = ImageOps.exif_transpose(image)
    if image.size != (width, height):
        raise ImageError(
            f"Image '{path}' is {image.width} x {image.height}, but its record says "
            f"{width} x {height}, so its annotations would be misplaced."
        )
    return to_rgb(image)


def read_size(path: str, *, exif_orientation: bool) -> tuple[int, int]:
    """Returns (width, height) from a file's header."""
    try:
        with Image.open(path) as image:
            turned = exif_orientation and _is_sideways(image)
            return (image.height, image.width) if turned else image.size
    except _PILLOW_ERRORS as error:
        raise _undecodable(path, _read(path), error) from error


def to_rgb(image: Image.Image) -> np.ndarray:
    """Returns 8-bit RGB pixels. Alpha is dropped, and 16-bit grey gives its high byte."""
    if image.mode.startswith("I;16"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")  # the direct way gives the same colours, with a warning
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except FileNotFoundError:
        raise ImageError(f"Image '{path}' is missing.") from None
    except (OSError, ValueError) as error:
        raise ImageError(f"Image '{path}' is unreadable: {error}.") from error


def _decode(path: str, data: bytes) -> Image.Image:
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


def _load(data: bytes) -> Image.Image:
    image = Image.open(io.BytesIO(data))
    image.load()
    return image


def _is_sideways(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS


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
