"""Paints pictures that compress and decode like photographs."""

from collections.abc import Mapping, Sequence
from itertools import count, product

import cv2
import numpy as np

from pet_loader._synthetic.shapes import draw_outline, inside

Rgb = tuple[int, ...]

_GRAIN = 12  # the most that a painted pixel differs from its colour, before compression


def palette(labels: Sequence[int]) -> dict[int, Rgb]:
    """Returns a colour for each label, none of them grey. The fewer, the further apart."""
    steps = next(n for n in count(3) if n**3 - n >= len(labels))
    levels = np.linspace(20, 236, steps).astype(int).tolist()
    colours = (colour for colour in product(levels, repeat=3) if len(set(colour)) > 1)
    return dict(zip(labels, colours, strict=False))


def background(rng: np.random.Generator, width: int, height: int) -> np.ndarray:
    """Returns textured and nearly grey pixels, uint8 of shape (height, width, 3)."""
    pixels = np.full((height, width, 3), rng.uniform(100, 150), np.float32)
    for cell, strength, channels in (128, 22, 1), (96, 6, 3), (24, 14, 1), (6, 10, 1), (2, 9, 1):
        noise = rng.standard_normal((height // cell + 2, width // cell + 2, channels), np.float32)
        smooth = cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)
        pixels += strength * smooth.reshape(height, width, channels)
    return np.clip(pixels, 20, 235).astype(np.uint8)


def picture(rng: np.random.Generator, labels: np.ndarray, colours: Mapping[int, Rgb]) -> np.ndarray:
    """Returns an RGB picture of a uint8 label map. Labels without a colour show background."""
    pixels = background(rng, labels.shape[1], labels.shape[0])
    grey = pixels[..., 1].astype(np.int16)
    grain = np.clip(grey - cv2.blur(grey, (7, 7)), -_GRAIN, _GRAIN)
    table = np.zeros((256, 3), np.int16)
    table[list(colours)] = list(colours.values())
    painted = table[labels] + grain[..., None]
    return np.where(np.isin(labels, list(colours))[..., None], painted, pixels).astype(np.uint8)


def portrait(rng: np.random.Generator, width: int, height: int, colour: Rgb) -> np.ndarray:
    """Returns an RGB picture of one object, which covers the centre but is not centred."""
    size = np.array([width, height])
    outline = draw_outline(rng, size * rng.uniform(0.4, 0.6, 2), size * rng.uniform(0.3, 0.4, 2))
    return picture(rng, inside(outline, (height, width)).view(np.uint8), {1: colour})
