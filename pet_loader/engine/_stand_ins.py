"""Recodes, on the host, the images that only Pillow can read as planned."""

import io
from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from PIL import Image

from dali_pipes.plan import PixelPlan, Scrutiny
from pet_loader.engine._images import read_file, read_image, size_in
from pet_loader.engine._jpeg import JPEG_END, JPEG_START
from pet_loader.engine._pool import Pool
from pet_loader.errors import ImageError

_DALI_READS = "JPEG", "MPO", "PNG", "BMP", "WEBP", "TIFF", "PPM", "JPEG2000"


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
    if data.startswith(JPEG_START) and not data.endswith(JPEG_END):
        return False
    try:
        with Image.open(io.BytesIO(data)) as image:
            return image.format in _DALI_READS and list(size_in(image, exif)) == size_wh
    except Exception:
        return False  # decoding it says what is wrong
