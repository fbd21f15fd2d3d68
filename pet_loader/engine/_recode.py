"""Recodes, on the host, the images that only Pillow can read as planned."""

import io
import struct
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from dali_pipes.program import CheckLevel, Program, Turning
from pet_loader._base.monitor import current_watch
from pet_loader._base.pool import Pool
from pet_loader._io.depth import is_deep_png
from pet_loader._io.images import (
    check_orientations,
    has_odd_orientation,
    read_file,
    read_image,
    size_in,
)
from pet_loader._io.jpeg import JPEG_END, JPEG_START, has_four_channels, is_cut
from pet_loader.errors import ImageError

# The first two bytes of JPEG, PNG, BMP and WebP. DALI also takes TIFF, PNM and JPEG 2000, but
# gives wrong pixels for some of their variants.
_DALI_READS = JPEG_START, b"\x89P", b"BM", b"RI"
_BMP_HEADER = struct.Struct("<14xI10xHI20x3I")  # its size, bits per pixel, compression, RGB masks
_OS2_HEADER_SIZE, _BMP_HAS_MASKS, _USUAL_MASKS = 12, 3, [0xFF0000, 0xFF00, 0xFF]
_DEEP_FILES = 256


class _File(NamedTuple):
    path: str
    size_wh: list[int] | None
    exif: Turning
    data: bytes  # empty, unless it is at hand

    def pixels(self) -> np.ndarray:
        return read_image(self.path, self.size_wh, exif_orientation=self.exif, data=self.data)


def _file(program: Program, row: int) -> _File:
    size_wh = program.source_wh[row].tolist()
    return _File(program.paths[row], size_wh, program.exif_orientation, program.content(row))


def trusts_dali(pool: Pool, program: Program, ends: np.ndarray, channels: np.ndarray) -> bool:
    """Tells whether DALI's pixels can stand, and gives the warnings that `read_image` would.

    Most files are judged by their ends alone. The host reads those that leave a question open.

    Args:
        pool: Reads the files.
        program: What DALI has decoded.
        ends: Each file's first bytes and its last two, as a row.
        channels: The number of channels in each file's header.
    """
    check_orientations(program, ends)
    marks = ends.take([0, 1, -2, -1], axis=1).view("S4")[:, 0]
    is_plain = marks == JPEG_START + JPEG_END
    unsure, deep = [], []
    for row in np.flatnonzero(
        ~is_plain | (channels == 4) | bool(program.exif_orientation)
    ).tolist():
        head, file = ends[row].tobytes(), _file(program, row)
        if not _is_dalis_format(head):
            return False
        if program.exif_orientation or head.startswith(JPEG_START):
            unsure.append(partial(_suits_dali, file._replace(size_wh=None)))
        if is_deep_png(head) and _may_check_depth():
            deep.append(partial(_check_depth, file))
    return all(pool.submit([*unsure, *deep]).results())


def _is_dalis_format(head: bytes) -> bool:
    if not head.startswith(b"BM"):
        return head.startswith(_DALI_READS)
    if len(head) < _BMP_HEADER.size:
        return False
    header_size, bits, compression, *masks = _BMP_HEADER.unpack_from(head)
    if header_size == _OS2_HEADER_SIZE:  # it has neither 16 bits nor masks
        return True
    return bits != 16 and (compression != _BMP_HAS_MASKS or masks == _USUAL_MASKS)


def _may_check_depth() -> bool:
    """Counts a 16-bit file. A loader's first ones speak for the rest, which are decoded once."""
    watch = current_watch()
    if watch is not None:
        watch.monitor.deep_files += 1
    return watch is None or watch.monitor.deep_files <= _DEEP_FILES


def _check_depth(file: _File) -> bool:
    try:
        file.pixels()
    except ImageError:
        return False
    return True


def find(pool: Pool, programs: Sequence[Program], check_level: CheckLevel) -> dict[str, bytes]:
    """Returns BMP contents for DALI to take in place of some of the programs' files, by path."""
    files = [_file(p, row) for p in programs if p.arrays is None for row in range(len(p.paths))]
    found = pool.submit([partial(_recoded, check_level, file) for file in files]).results()
    return {file.path: data for file, data in zip(files, found, strict=True) if data}


def _recoded(check_level: CheckLevel, file: _File) -> bytes | None:
    try:
        needed = check_level == CheckLevel.RECODE or not _suits_dali(file)
        if not needed and check_level == CheckLevel.HEADERS:
            return None
        rgb = file.pixels()
    except ImageError:
        if check_level == CheckLevel.HEADERS:  # a precaution must not change which batches fail
            return None
        raise
    return cv2.imencode(".bmp", np.flip(rgb, axis=2))[1].tobytes() if needed else None


def _suits_dali(file: _File) -> bool:
    """Tells whether DALI gives Pillow's pixels for a file, at its size if that is given."""
    path, size_wh, exif, data = file
    try:
        data = data or read_file(path)
        if not _is_dalis_format(data) or is_cut(data) or (exif and has_odd_orientation(data)):
            return False
        if size_wh is None and not has_four_channels(data):
            return True
        with Image.open(io.BytesIO(data)) as image:
            # Without Adobe's marker, DALI and Pillow disagree on whether the inks are inverted.
            is_bare_cmyk = image.mode == "CMYK" and "adobe" not in image.info
            return not is_bare_cmyk and size_wh in (None, list(size_in(image, exif)))
    except Exception:
        return False  # decoding it says what is wrong
