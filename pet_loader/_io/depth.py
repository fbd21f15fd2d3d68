"""Pictures of more than 8 bits: how they become 8-bit, and when that loses what they show."""

import io

import numpy as np
from PIL import ExifTags, Image

from pet_loader._base.monitor import warn_of_image

_DARK_LEVEL = 64  # the high byte of 14-bit data stays under it
_PNG_DEPTH_AT = 24
_TIFF_STARTS = b"II", b"MM"
_CURE = "scale it to the full range of 8 or 16 bits"


def high_byte(image: Image.Image) -> Image.Image:
    """Returns 16-bit or 32-bit grey as 8-bit."""
    return Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))


def is_deep_png(head: bytes) -> bool:
    """Tells whether a file is a PNG of 16 bits per channel."""
    return head.startswith(b"\x89PNG") and head[_PNG_DEPTH_AT : _PNG_DEPTH_AT + 1] == b"\x10"


def warn_of_depth(path: str, image: Image.Image, data: bytes = b"") -> None:
    """Reports a decoded picture that turns black or is clipped in 8 bits. `data` is its file."""
    if image.mode == "F":
        dark_below, top = 2, 255
    elif image.mode.startswith("I"):
        dark_below, top = _DARK_LEVEL << 8, 65535
    elif is_deep_png(data) or _is_deep_tiff(data):  # Pillow has kept the high bytes
        dark_below, top, image = _DARK_LEVEL, 255, image.convert("RGB")
    else:
        return
    levels = np.asarray(image)
    least, most = levels.min(), levels.max()
    if not 0 <= least <= most <= top:
        cause = f"has values outside 0..{top}, which are clipped in 8 bits; {_CURE}"
        warn_of_image(path, cause, kind="image-clipped")
    elif most < dark_below and (most > 0 or image.mode == "RGB"):
        held = "floats up to about 1" if image.mode == "F" else "at most 14 bits of data in 16"
        warn_of_image(
            path, f"has {held}, so it is nearly black in 8 bits; {_CURE}", kind="image-dark"
        )


def _is_deep_tiff(data: bytes) -> bool:
    if not data.startswith(_TIFF_STARTS):
        return False
    tags = Image.Exif()
    tags.load_from_fp(io.BytesIO(data))
    return bool(np.max(tags.get(ExifTags.Base.BitsPerSample, 8)) == 16)
