"""A Pet-style mosaic: four decoded images, resized and pasted on one canvas."""

import random
from functools import reduce

from PIL import Image

from benchmarks.pet_targets import Target


def mosaic(samples: list[tuple[Image.Image, Target]]) -> tuple[Image.Image, Target]:
    """Returns the four samples around a random joint, at twice the size of the first."""
    width, height = samples[0][0].size
    canvas, targets = Image.new("RGB", (2 * width, 2 * height), (114, 114, 114)), []
    x, y = (random.randint(side // 2, 3 * side // 2) for side in (width, height))
    for place, (image, target) in enumerate(samples):
        ratio = min(width / image.width, height / image.height)
        size = int(image.width * ratio), int(image.height * ratio)
        left, top = x if place % 2 else x - size[0], y if place // 2 else y - size[1]
        if size != image.size:
            image, target = image.resize(size, Image.Resampling.BILINEAR), target.resize(size)
        canvas.paste(image, (left, top))
        targets.append(target.crop(-left, -top, canvas.size))
    return canvas, reduce(Target.join, targets).clip()
