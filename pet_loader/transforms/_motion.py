"""Finds out from small copies of two grey pictures whether one is the other, moved."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np

_SIDE = 64  # the longer side of the small pictures
_FLAT = 1e-3  # a picture is blank if it varies by less than this share of its largest level
# Thresholds of `_mismatch`.
_EXACT = 2e-4  # below it, two pictures differ only by rounding
_SAME = 0.02  # below it, they show the same
_UNRELATED = 0.5  # above it, they show different things
_BETTER = 10  # how many times better than standing still a motion must fit
_LEAST_OVERLAP = 0.3  # the share of a picture that a comparison must cover
_ANGLES = 15, 30, 45, 60, 75  # the rotations to try, in degrees past each quarter turn
_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 30, 1e-4
_STILL = np.eye(2, 3, dtype=np.float32)


@dataclass(frozen=True, kw_only=True)
class Motion:
    """How a picture has moved, measured on small copies.

    Attributes:
        matrix: The (2, 3) map from the second small picture to the first.
        certain: Whether the size has changed too, or it is an exact mirror or quarter turn.
            Anything else is a guess: a blur along one direction looks like a shift.
        scale: The factor by which both pictures were shrunk.
        image_hw: The full size of the first picture.
        before_hw: Its small size.
        after_hw: The small size of the second one.
    """

    matrix: np.ndarray
    certain: bool
    scale: float
    image_hw: tuple[int, ...]
    before_hw: tuple[int, ...]
    after_hw: tuple[int, ...]

    def forward(self, points_xy: np.ndarray) -> np.ndarray:
        """Returns where points of the first small picture lie in the second."""
        inverse = cv2.invertAffineTransform(self.matrix)
        return (points_xy - 0.5) @ inverse[:, :2].T + inverse[:, 2] + 0.5


def find_motion(first: np.ndarray, second: np.ndarray) -> Motion | None:
    """Returns the motion between two (H, W) pictures, if one clearly explains the change.

    No map explains a change of colour, noise or an erased patch much better than standing still
    does. Neither does one for padding at the right or bottom.
    """
    scale = min(_SIDE / max(first.shape), 1)
    before, after = _small(first, first.shape, scale), _small(second, second.shape, scale)
    matrix = _best_map(before, after, stretched=_small(second, first.shape, scale))
    if matrix is None:
        return None
    mirrors_and_turns = islice(_guesses(before, after), 1, 8)
    is_exact = any(_mismatch(before, after, guess) < _EXACT for guess in mirrors_and_turns)
    return Motion(
        matrix=matrix,
        certain=is_exact or first.shape != second.shape,
        scale=scale,
        image_hw=first.shape,
        before_hw=before.shape,
        after_hw=after.shape,
    )


def _small(picture: np.ndarray, shape: tuple[int, ...], scale: float) -> np.ndarray:
    size_wh = [max(round(side * scale), 1) for side in shape[::-1]]
    return cv2.GaussianBlur(cv2.resize(picture, size_wh, interpolation=cv2.INTER_AREA), (3, 3), 0)


def _best_map(before: np.ndarray, after: np.ndarray, stretched: np.ndarray) -> np.ndarray | None:
    """Returns the map from `after` to `before`. `stretched` is `after` at the size of `before`."""
    still = _mismatch(before, after, _STILL)
    if still < _SAME / 4 or _is_flat(before) or _is_flat(after):
        return None
    if _mismatch(before, stretched, _STILL) < min(_SAME, still / _BETTER):
        return _stretch(before, after)
    # On a smooth gradient a change of colour looks much like a shift, so demand an exact fit.
    tolerance = _EXACT if _is_gradient(before) else _SAME
    guesses = sorted(_guesses(before, after), key=lambda guess: _mismatch(before, after, guess))
    for guess in guesses[:3]:
        for motion in guess, _refined(before, after, guess):
            # Compare over the same pixels too, or a map could win by leaving out an erased patch.
            without_motion = min(
                still, _mismatch(before, after, _STILL, _covered(before, after, motion))
            )
            mismatch = _mismatch(before, after, motion)
            if without_motion > _SAME / 4 and mismatch < min(tolerance, without_motion / _BETTER):
                return motion
    # A smaller picture that shows something else was probably cropped, though no guess found where.
    is_smaller = np.less(after.shape, before.shape).any()
    return _stretch(before, after) if is_smaller and _UNRELATED < still < 1 else None


def _stretch(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Returns the map of a plain resize."""
    return next(_guesses(before, after))


def moved(picture: np.ndarray, motion: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Returns a picture after a motion, with its border repeated."""
    flags, border = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR, cv2.BORDER_REPLICATE
    return cv2.warpAffine(picture, motion, shape[::-1], flags=flags, borderMode=border)


def _guesses(before: np.ndarray, after: np.ndarray) -> Iterator[np.ndarray]:
    """Yields the stretch, then mirrors, turns and zooms about the centre, and the best shift."""
    before_wh, after_wh = np.array(before.shape[::-1]), np.array(after.shape[::-1])
    linear = []
    for swap in np.eye(2), np.eye(2)[::-1]:
        for signs in (1, 1), (-1, 1), (1, -1), (-1, -1):
            linear.append(np.diag(signs * before_wh) @ swap / after_wh)
    for angle in np.radians(np.add.outer([0, 90, 180, 270], [0, *_ANGLES]).ravel()):
        linear.append(np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]))
    linear += [zoom * np.eye(2) for zoom in (0.5, 0.7, 1.4)]
    for matrix in linear:
        shift = (before_wh - 1) / 2 - matrix @ (after_wh - 1) / 2
        yield np.column_stack([matrix, shift]).astype(np.float32)

    margin = after_wh // 4
    middle = after[margin[1] : after_wh[1] - margin[1], margin[0] : after_wh[0] - margin[0]]
    if (np.array(middle.shape) <= before.shape).all():
        corner = cv2.minMaxLoc(cv2.matchTemplate(before, middle, cv2.TM_CCOEFF_NORMED))[3]
        yield np.column_stack([np.eye(2), corner - margin]).astype(np.float32)


def _refined(before: np.ndarray, after: np.ndarray, guess: np.ndarray) -> np.ndarray:
    try:
        inside = np.pad(np.ones(np.maximum(np.subtract(before.shape, 6), 0), np.uint8), 3)
        kind = cv2.MOTION_AFFINE
        return cv2.findTransformECC(after, before, guess.copy(), kind, _STOP, inside, 1)[1]
    except cv2.error:  # it did not converge
        return guess


def _covered(before: np.ndarray, after: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Returns the pixels of `after` that come from well inside `before`."""
    inside = np.zeros_like(before)
    inside[2:-2, 2:-2] = 1
    return moved(inside, motion, after.shape) > 0.99


def _mismatch(
    before: np.ndarray, after: np.ndarray, motion: np.ndarray, among: np.ndarray | bool = True
) -> float:
    """Returns 0 for pictures that differ just in brightness and contrast, and up to 1."""
    covered = _covered(before, after, motion) & among
    if covered.sum() < max(_LEAST_OVERLAP * min(before.size, after.size), 16):
        return 1.0
    first, second = moved(before, motion, after.shape)[covered], after[covered]
    if _is_flat(first) or _is_flat(second):
        return 1.0
    return 1 - abs(float(np.corrcoef(first, second)[0, 1]))


def _is_gradient(picture: np.ndarray) -> bool:
    """Tells whether a quadratic surface explains most of a picture."""
    y, x = np.indices(picture.shape).reshape(2, -1) / max(picture.shape)
    terms = np.column_stack([x * x, x * y, y * y, x, y, np.ones_like(x)])
    levels = picture.reshape(-1, 1).astype(np.float64)
    weights = cv2.solve(terms, levels, flags=cv2.DECOMP_SVD | cv2.DECOMP_NORMAL)[1]
    rest = levels[:, 0] - (terms * weights.T).sum(axis=1)
    return bool(rest.var() < 0.12 * levels.var())


def _is_flat(levels: np.ndarray) -> bool:
    return bool(levels.std() <= _FLAT * np.abs(levels).max())
