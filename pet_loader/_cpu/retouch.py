"""Blurs, sharpens and blacks out (H, W, 3) uint8 pixels."""

import cv2
import numpy as np

from dali_pipes.steps import Retouch, Touch

_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


def retouch(pixels: np.ndarray, step: Retouch, row: int) -> np.ndarray:
    """Returns the pixels after a row's change. The input is never changed, but may be returned."""
    code, values = step.codes[row], step.values[row].tolist()
    kernel_wh = int(values[0]), int(values[1])
    if code == Touch.GAUSSIAN:
        across, down = (cv2.getGaussianKernel(side, values[2]) for side in kernel_wh)
        return cv2.sepFilter2D(pixels, -1, across, down)
    if code == Touch.BOX:
        return cv2.blur(pixels, kernel_wh)
    if code == Touch.MEDIAN:
        return cv2.medianBlur(pixels, kernel_wh[0])
    if code == Touch.SHARPNESS:
        changed = cv2.addWeighted(
            pixels, values[0], cv2.filter2D(pixels, -1, _SMOOTH), 1 - values[0], 0
        )
        changed[[0, -1]], changed[:, [0, -1]] = pixels[[0, -1]], pixels[:, [0, -1]]
        return changed
    if code == Touch.BLACK_OUT:
        (left, top, right, bottom), pixels = map(int, values), pixels.copy()
        pixels[top:bottom, left:right] = 0
    return pixels
