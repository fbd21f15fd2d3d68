"""Decodes whole JPEG files with OpenCV, and no further down than is needed."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"

_BASELINE, _PROGRESSIVE, _SCAN, _RESTARTS, _APP2 = 0xC0, 0xC2, 0xDA, 0xDD, 0xE2
_CHROMA_REACH = 2  # a line's colour is upsampled from the lines beside it


class Header(NamedTuple):
    """What the markers before a file's first scan say."""

    size_wh: tuple[int, int]
    height_at: int  # the offset of the two bytes that hold the height
    can_stop_early: bool


def read_header(data: bytes) -> Header | None:
    """Returns the header of a JPEG file that has its end marker, and None for anything else."""
    if not (data.startswith(JPEG_START) and data.endswith(JPEG_END)):
        return None
    frame, plain = 0, True
    for at, marker in _markers(data):
        if marker == _SCAN and frame:
            height, width = _uint16(data, frame + 5), _uint16(data, frame + 7)
            has_all_channels = data[at + 4] == data[frame + 9]
            one_scan = data[frame + 1] != _PROGRESSIVE and has_all_channels
            return Header((width, height), frame + 5, plain and one_scan)
        if _BASELINE <= marker <= _PROGRESSIVE:
            frame = at
        elif marker == _RESTARTS or (marker == _APP2 and data.startswith(b"MPF", at + 4)):
            plain = False  # libjpeg would print a complaint about the markers in the unread part
    return None


def is_cut(data: bytes) -> bool:
    """Tells whether this is a JPEG file whose picture has no end marker. Other bytes may follow."""
    if not data.startswith(JPEG_START) or data.endswith(JPEG_END):
        return False
    return data.find(JPEG_END, scan_start(data)) < 0  # skip a thumbnail's end marker


def has_four_channels(data: bytes) -> bool:
    """Tells whether this is a CMYK JPEG file."""
    markers = _markers(data) if data.startswith(JPEG_START) else ()
    return any(_BASELINE <= marker <= _PROGRESSIVE and data[at + 9] == 4 for at, marker in markers)


def scan_start(data: bytes) -> int:
    """Returns where a JPEG file's metadata end, and its picture starts."""
    return max((at for at, _ in _markers(data)), default=0)


def _markers(data: bytes) -> Iterator[tuple[int, int]]:
    """Yields the offset and code of each marker up to the first scan's."""
    at = 2
    while at + 10 <= len(data) and data[at] == 0xFF:
        yield at, data[at + 1]
        if data[at + 1] == _SCAN:
            return
        at += 2 + _uint16(data, at + 2)


def _uint16(data: bytes, at: int) -> int:
    return data[at] << 8 | data[at + 1]


def decode(data: bytes, header: Header, lines: int | None = None) -> np.ndarray | None:
    """Returns RGB pixels, or None. Given `lines`, only so many at the top are sure to be there.

    OpenCV has no window decoding, but it stops at the height that the header gives.
    """
    width, height = header.size_wh
    encoded = np.frombuffer(data, np.uint8)
    if lines is not None and lines + _CHROMA_REACH < height and header.can_stop_early:
        height = lines + _CHROMA_REACH
        # Drop the end marker, or libjpeg warns of unread data. Pad with zeros: it reads ahead.
        encoded = np.frombuffer(bytearray().join([memoryview(data)[:-2], bytes(16)]), np.uint8)
        encoded[header.height_at : header.height_at + 2] = divmod(height, 256)
    try:
        pixels = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    except cv2.error:
        return None
    return pixels if pixels is not None and pixels.shape[:2] == (height, width) else None
