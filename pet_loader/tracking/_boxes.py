"""Box conversions. They take (..., 4) and return float32. Sizes count pixels: w = x2 - x1 + 1."""

import numpy as np
from numpy.typing import ArrayLike


def xywh2xyxy(rect: ArrayLike) -> np.ndarray:
    """Returns the corners of boxes given by corner and size."""
    corner, size = _halves(rect)
    return _joined(corner, corner + size - 1)


def xyxy2xywh(bbox: ArrayLike) -> np.ndarray:
    """Returns corner and size of boxes given by their corners."""
    first, last = _halves(bbox)
    return _joined(first, last - first + 1)


def xyxy2cxywh(bbox: ArrayLike) -> np.ndarray:
    """Returns centre and size of boxes given by their corners."""
    first, last = _halves(bbox)
    return _joined((first + last) / 2, last - first + 1)


def cxywh2xyxy(box: ArrayLike) -> np.ndarray:
    """Returns the corners of boxes given by centre and size."""
    centre, size = _halves(box)
    return _joined(centre - (size - 1) / 2, centre + (size - 1) / 2)


def xywh2cxywh(rect: ArrayLike) -> np.ndarray:
    """Returns centre and size of boxes given by corner and size."""
    corner, size = _halves(rect)
    return _joined(corner + (size - 1) / 2, size)


def cxywh2xywh(box: ArrayLike) -> np.ndarray:
    """Returns corner and size of boxes given by centre and size."""
    centre, size = _halves(box)
    return _joined(centre - (size - 1) / 2, size)


def _halves(boxes: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    boxes = np.asarray(boxes, np.float64)
    if boxes.shape[-1:] != (4,):
        raise ValueError(f"Boxes have the shape (..., 4), got {boxes.shape}.")
    return boxes[..., :2], boxes[..., 2:]


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.concatenate([first, second], axis=-1, dtype=np.float32)
