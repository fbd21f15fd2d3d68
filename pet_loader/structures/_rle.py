"""COCO's run-length masks. pycocotools is imported on first use, as only masks need it."""

from typing import Any

import cv2
import numpy as np


def mask_api() -> Any:
    """Returns `pycocotools.mask`."""
    from pycocotools import mask

    return mask


def decode_rle(rle: dict[str, Any]) -> np.ndarray:
    """Returns the (H, W) uint8 mask of an RLE, compressed or not."""
    if isinstance(rle["counts"], list):
        rle = mask_api().frPyObjects(rle, *rle["size"])
    return cv2.transpose(mask_api().decode(rle).T)  # far faster than NumPy's change of order
