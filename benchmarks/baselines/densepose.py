"""Pet-style DensePose targets of one person."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as mask_utils

from benchmarks.baselines.warp import Warp

_POINTS = 196


def swap_table(pairs: Iterable[Sequence[int]]) -> np.ndarray:
    """Returns the look-up table that exchanges each pair of uint8 labels."""
    table = np.arange(256, dtype=np.uint8)
    for first, second in pairs:
        table[[first, second]] = second, first
    return table


class PetDensePose:
    """Gives a person's `uv` and `uv_mask` in a crop."""

    def __init__(self, uv_root: str):
        from scipy.io import loadmat  # here, so that the other configs run without SciPy

        file = loadmat(Path(uv_root, "DensePoseData/UV_data/UV_symmetry_transforms.mat"))
        self.tables = [np.stack(file[name][0]) for name in ("U_transforms", "V_transforms")]
        self.mirrored_patches = swap_table((patch, patch + 1) for patch in range(3, 24, 2))
        self.mirrored_parts = swap_table((part, part + 1) for part in range(2, 13, 2))

    def __call__(self, person: dict[str, Any], warp: Warp) -> tuple[np.ndarray, np.ndarray]:
        left, top, width, height = np.array(person["bbox"], np.float32).tolist()
        x, y, patch, u, v = (np.array(person[f"dp_{key}"][:_POINTS]) for key in "xyIUV")
        parts: np.ndarray = np.zeros((256, 256), np.uint8)
        for part, rle in enumerate(person["dp_masks"], 1):
            if rle:
                parts[mask_utils.decode(rle).view(bool)] = part
        if warp.flipped:
            left, x, patch = warp.source_hw[1] - left - width, 256 - x, patch.astype(int)
            cells = patch - 1, (255 * v).astype(int), (255 * u).astype(int)
            (u, v), patch = (table[cells] for table in self.tables), self.mirrored_patches[patch]
            parts = cv2.LUT(cv2.flip(parts, 1), self.mirrored_parts)

        points = warp.points(np.column_stack([left + x / 255 * width, top + y / 255 * height]))
        uv = np.zeros((5, _POINTS), np.float32)
        uv[:, : len(x)] = [*points.T, patch, u, v]
        pasted = _paste(parts, int(left), int(top), int(width), int(height), warp.source_hw)
        return uv, warp.affine(pasted, cv2.INTER_NEAREST).astype(np.int64)


def _paste(
    parts: np.ndarray, left: int, top: int, width: int, height: int, size_hw: tuple[int, int]
) -> np.ndarray:
    canvas = np.zeros(size_hw, np.uint8)
    resized = cv2.resize(parts, (width, height), interpolation=cv2.INTER_NEAREST)
    window = canvas[max(top, 0) : top + height, max(left, 0) : left + width]
    window[...] = resized[max(-top, 0) :, max(-left, 0) :][: window.shape[0], : window.shape[1]]
    return canvas
