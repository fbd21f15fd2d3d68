"""Plain OpenCV in a `DataLoader`.

Albumentations calls the same functions, and then copies each image to normalise and to stack it.
"""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import torch
from torch.nn import functional

from benchmarks.baselines.mosaic import Pair
from benchmarks.peers.data_loader import loader_batches


class OpenCV:
    """The fastest CPU operators that give pet-loader's pixels."""

    def read(self, path: str) -> np.ndarray:
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        with open(path, "rb", buffering=0) as file:
            image = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
        if image is None:
            raise ValueError(f"OpenCV cannot decode '{path}'.")
        return image

    def resize(self, image: np.ndarray, size_wh: Pair) -> np.ndarray:
        if size_wh[0] >= image.shape[1] and size_wh[1] >= image.shape[0]:
            return cv2.resize(image, size_wh)
        # OpenCV antialiases only with INTER_AREA, which is slower than this, and another filter.
        batch = torch.from_numpy(np.ascontiguousarray(image))[None].permute(0, 3, 1, 2)
        batch = functional.interpolate(batch, size_wh[::-1], mode="bilinear", antialias=True)
        return batch[0].permute(1, 2, 0).numpy()

    def mirror(self, image: np.ndarray) -> np.ndarray:
        return cv2.flip(image, 1)

    def warp(self, image: np.ndarray, inverse: np.ndarray, size_wh: Pair) -> np.ndarray:
        return cv2.warpAffine(
            image, inverse, size_wh, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )

    def planes(self, image: np.ndarray) -> Sequence[np.ndarray]:
        return cv2.split(image)

    def scale(self, plane: np.ndarray, gain: float, bias: float, out: np.ndarray) -> None:
        cv2.addWeighted(plane, gain, plane, 0, bias, dst=out, dtype=cv2.CV_32F)


batches = partial(loader_batches, OpenCV())
