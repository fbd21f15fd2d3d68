"""The Pet-style crop of one person: Box2CS, Scale, Rotate, Flip and Affine."""

import math
import random
from dataclasses import dataclass

import cv2
import numpy as np

from pet_loader.config._tree import Config


@dataclass(frozen=True)
class Warp:
    """An optional mirror of the whole source image, and then `matrix`."""

    source_hw: tuple[int, int]
    size: tuple[int, int]
    flipped: bool
    center: np.ndarray
    span: np.ndarray  # the width and height of the source window
    matrix: np.ndarray

    @staticmethod
    def draw(train: Config, box_xywh: list[float], source_hw: tuple[int, int]) -> "Warp":
        """Returns a random crop around the box, as the config's `TRAIN` block has it."""
        (x, y, w, h), (out_w, out_h) = box_xywh, train.SCALES[0]
        center = np.array([x + w / 2, y + h / 2])
        width = 1.25 * max(w, h * out_w / out_h)
        width *= 1 + train.SCALE_FACTOR * min(max(random.gauss(0, 1), -1), 1)
        turns = random.random() < 0.6
        angle = math.radians(train.ROT_FACTOR * min(max(random.gauss(0, 1), -2), 2) * turns)
        flipped = train.USE_FLIPPED and random.random() < 0.5
        if flipped:
            center[0] = source_hw[1] - center[0] - 1
        cos, sin = math.cos(angle), math.sin(angle)
        linear = out_w / width * np.array([[cos, sin], [-sin, cos]])
        matrix = np.column_stack([linear, np.array([out_w, out_h]) / 2 - linear @ center])
        span = np.array([width, width * out_h / out_w])
        return Warp(source_hw, (out_w, out_h), flipped, center, span, matrix)

    def pixels(self, source: np.ndarray, method: int = cv2.INTER_LINEAR) -> np.ndarray:
        """Mirrors and warps an image."""
        return self.affine(cv2.flip(source, 1) if self.flipped else source, method)

    def labels(self, source: np.ndarray) -> np.ndarray:
        """Mirrors and warps a label map."""
        return self.pixels(source, cv2.INTER_NEAREST)

    def affine(self, mirrored: np.ndarray, method: int) -> np.ndarray:
        """Warps an array that has had its mirror."""
        return cv2.warpAffine(mirrored, self.matrix, self.size, flags=method)

    def points(self, mirrored: np.ndarray) -> np.ndarray:
        """Warps (n, 2) points that have had their mirror."""
        return mirrored @ self.matrix[:, :2].T + self.matrix[:, 2]
