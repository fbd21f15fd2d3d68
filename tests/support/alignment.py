"""Checks that keypoints lie on the dots that the generated photographs have for them."""

import numpy as np

from pet_loader._synthetic import KEYPOINT_RGB
from pet_loader.structures import PersonKeypoints


def near(pixels, colour):
    return np.abs(pixels - colour).max(axis=-1) < 70


def patches(pixels, points):
    for name, (x, y, visible) in zip(PersonKeypoints.NAMES, points.tolist(), strict=True):
        if visible and 9 < x < pixels.shape[1] - 9 and 9 < y < pixels.shape[0] - 9:
            yield name, pixels[int(y) - 8 : int(y) + 9, int(x) - 8 : int(x) + 9], (x % 1, y % 1)


def check_keypoints(pixels, points):
    """A flip renames the joints but leaves their colours, and left always lies further right."""
    sides = {"left": [], "right": []}
    for name, patch, fraction in patches(pixels, points):
        colour = next(side for side, colour in KEYPOINT_RGB.items() if near(patch[8, 8], colour))
        rows, columns = np.nonzero(near(patch, KEYPOINT_RGB[colour]))
        centre = np.array([columns.mean(), rows.mean()]) + 0.5 - 8
        np.testing.assert_allclose(centre, fraction, atol=0.9)
        assert (name == "nose") == (colour == "nose")
        sides.get(name.split("_")[0], []).append(colour)
    assert len(set(sides["left"])) <= 1 and not set(sides["left"]) & set(sides["right"])
    left, right = (side[side[:, 2] > 0, 0] for side in (points[1::2], points[2::2]))
    assert not (len(left) and len(right)) or left.min() > right.max()
    return len(sides["left"]) + len(sides["right"])
