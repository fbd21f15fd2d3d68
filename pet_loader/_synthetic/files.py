"""Writes generated files, making their folders."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np


def write_jpeg(path: Path, pixels_rgb: np.ndarray, *, subsample: bool = False) -> None:
    """Writes a JPEG with chroma at full size, as in COCO, or with `subsample` at half."""
    full, half = cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420
    options = [
        *(cv2.IMWRITE_JPEG_QUALITY, 93),
        *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, half if subsample else full),
    ]
    pixels_bgr = cv2.cvtColor(pixels_rgb, cv2.COLOR_RGB2BGR)
    write_bytes(path, cv2.imencode(".jpg", pixels_bgr, options)[1].tobytes())


def write_png(path: Path, labels: np.ndarray) -> None:
    write_bytes(path, cv2.imencode(".png", labels)[1].tobytes())


def write_json(path: Path, content: Any) -> None:
    write_bytes(path, json.dumps(content).encode())


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.write_bytes(content)
    except OSError as error:
        error.filename = str(path)  # that of a full disk has none
        raise
