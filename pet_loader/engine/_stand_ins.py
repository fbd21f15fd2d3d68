"""Recodes, on the host, the images that only Pillow can read as planned."""

import io
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from PIL import Image

from dali_pipes.plan import PixelPlan, Scrutiny
from pet_loader.engine._images import check_orientations, read_file, read_image, size_in
from pet_loader.engine._jpeg import JPEG_END, JPEG_START, is_cut
from pet_loader.engine._pool import Pool
from pet_loader.errors import ImageError

# The first two bytes of JPEG, PNG, BMP and WebP. DALI also takes TIFF, PNM and JPEG 2000, but
# gives wrong pixels for some of their variants.
_DALI_READS = JPEG_START, b"\x89P", b"BM", b"RI"


def trusts_dali(pool: Pool, plan: PixelPlan, ends: np.ndarray) -> bool:
    """Tells whether DALI's pixels can stand, given each file's first and last bytes as a row.

    A decoder need not notice that a JPEG file is cut off, least of all below its window.
    """
    check_orientations(plan, ends)
    marks = ends.take([0, 1, -2, -1], axis=1).view("S4")[:, 0].tolist()
    odd = [row for row, mark in enumerate(marks) if mark != JPEG_START + JPEG_END]
    if not all(marks[row].startswith(_DALI_READS) for row in odd):
        return False
    unended = [plan.paths[row] for row in odd if marks[row].startswith(JPEG_START)]
    return not any(pool.submit([partial(_is_cut, path) for path in unended]).results())


def _is_cut(path: str) -> bool:
    try:
        return is_cut(read_file(path))
    except ImageError:
        return True


def find(pool: Pool, plans: Sequence[PixelPlan], scrutiny: Scrutiny) -> dict[str, bytes]:
    """Returns BMP files for DALI to read in place of some of the plans' files, by path."""
    files = [
        (path, size_wh, plan.exif_orientation)
        for plan in plans
        if plan.arrays is None
        for path, size_wh in zip(plan.paths, plan.source_wh.tolist(), strict=True)
    ]
    found = pool.submit([partial(_recoded, scrutiny, *file) for file in files]).results()
    return {file[0]: data for file, data in zip(files, found, strict=True) if data}


def _recoded(scrutiny: Scrutiny, path: str, size_wh: list[int], exif: bool) -> bytes | None:
    try:
        needed = scrutiny == Scrutiny.RECODE or not _suits_dali(path, size_wh, exif)
        if not needed and scrutiny == Scrutiny.HEADERS:
            return None
        rgb = read_image(path, size_wh, exif_orientation=exif)
    except ImageError:
        if scrutiny == Scrutiny.HEADERS:  # a precaution must not change which batches fail
            return None
        raise
    return cv2.imencode(".bmp", np.flip(rgb, axis=2))[1].tobytes() if needed else None


def _suits_dali(path: str, size_wh: list[int], exif: bool) -> bool:
    data = read_file(path)
    if not data.startswith(_DALI_READS) or is_cut(data):
        return False
    try:
        with Image.open(io.BytesIO(data)) as image:
            return list(size_in(image, exif)) == size_wh
    except Exception:
        return False  # decoding it says what is wrong
