"""A Pet-style mosaic: four decoded images, resized and pasted on one canvas."""

import random
from functools import reduce

from PIL import Image

from benchmarks.baselines.targets import Target

GREY = 114

Pair = tuple[int, int]


def draw_tiles(sizes_wh: list[Pair]) -> list[tuple[Pair, Pair]]:
    """Returns the scaled size of four images, and their top-left corners around a random joint."""
    (width, height), tiles = sizes_wh[0], []
    x, y = (random.randint(side // 2, 3 * side // 2) for side in (width, height))
    for quadrant, (w, h) in enumerate(sizes_wh):
        is_wider = w * height > width * h  # than the first image, whose size each is fitted into
        w, h = (width, h * width // w) if is_wider else (w * height // h, height)
        is_below, is_right = divmod(quadrant, 2)
        tiles.append(((w, h), (x if is_right else x - w, y if is_below else y - h)))
    return tiles


def mosaic(samples: list[tuple[Image.Image, Target]]) -> tuple[Image.Image, Target]:
    """Returns the four samples around a random joint, at twice the size of the first."""
    width, height = samples[0][0].size
    canvas, targets = Image.new("RGB", (2 * width, 2 * height), (GREY,) * 3), []
    tiles = draw_tiles([image.size for image, _ in samples])
    for (image, target), (size, (left, top)) in zip(samples, tiles, strict=True):
        if size != image.size:
            image, target = image.resize(size, Image.Resampling.BILINEAR), target.resize(size)
        canvas.paste(image, (left, top))
        targets.append(target.crop(-left, -top, canvas.size))
    return canvas, reduce(Target.join, targets).clip()
