"""Pet's general transforms, on Pillow images."""

import math
import random
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance

from pet_loader.config._tree import Config


class PetTransforms:
    """Applies `TRAIN.TRANSFORMS`. Each name is a method, and targets are from `pet_targets`."""

    def __init__(self, cfg: Config):
        self.cfg = cfg
        self.mean = torch.tensor(cfg.DATA.PIXEL_MEAN)[:, None, None]
        self.std = torch.tensor(cfg.DATA.PIXEL_STD)[:, None, None]
        mode = cfg.DATA.FORMAT.IMAGE
        fill = [round(level * (1 if "255" in mode else 255)) for level in cfg.DATA.PIXEL_MEAN]
        self.fill_rgb = tuple(fill[:: -1 if "bgr" in mode else 1])

    def __call__(self, image: Any, target: Any) -> tuple[torch.Tensor, Any]:
        for name in self.cfg.TRAIN.TRANSFORMS:
            image, target = getattr(self, name)(image, target)
        return image, target

    def resize(self, image: Image.Image, target: Any) -> tuple[Any, Any]:
        size = draw_size(self.cfg, *image.size)
        return image.resize(size, Image.Resampling.BILINEAR), target.resize(size)

    def random_horizontal_flip(self, image: Image.Image, target: Any) -> tuple[Any, Any]:
        if random.random() >= 0.5:
            return image, target
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), target.flip(0)

    def random_vertical_flip(self, image: Image.Image, target: Any) -> tuple[Any, Any]:
        if random.random() >= 0.5:
            return image, target
        return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM), target.flip(1)

    def color_jitter(self, image: Image.Image, target: Any) -> tuple[Any, Any]:
        enhancers: dict[str, Any] = {
            "BRIGHTNESS": ImageEnhance.Brightness,
            "CONTRAST": ImageEnhance.Contrast,
            "SATURATION": ImageEnhance.Color,
        }
        for name in random.sample([*enhancers, "HUE"], 4):
            amount = self.cfg.TRAIN.COLOR_JITTER[name]
            if amount and name == "HUE":
                hue, *rest = image.convert("HSV").split()
                shift = int(random.uniform(-amount, amount) * 255)
                hue = hue.point([(level + shift) % 256 for level in range(256)])
                image = Image.merge("HSV", [hue, *rest]).convert("RGB")
            elif amount:
                image = enhancers[name](image).enhance(
                    random.uniform(max(0, 1 - amount), 1 + amount)
                )
        return image, target

    def random_crop(self, image: Image.Image, target: Any) -> tuple[Any, Any]:
        block = self.cfg.TRAIN.RANDOM_CROP
        height, width = random.choice(block.CROP_SCALES)
        for _ in range(1 + target.CROP_REDRAWS):
            left = _crop_start(image.width, width, block.BORDER)
            top = _crop_start(image.height, height, block.BORDER)
            cropped, accepted = target.try_crop(left, top, (width, height), block)
            if accepted:
                break
        canvas = Image.new("RGB", (width, height), self.fill_rgb)
        canvas.paste(image, (-left, -top))
        return canvas, cropped

    def random_resized_crop(self, image: Image.Image, target: Any) -> tuple[Any, Any]:
        block = self.cfg.TRAIN.RANDOM_RESIZED_CROP
        window = draw_window(*image.size, block.SCALE, block.RATIO)
        (height, width), method = block.SIZE, Image.Resampling[block.INTERPOLATION.upper()]
        return image.crop(window).resize((width, height), method), target

    def to_tensor(self, image: Any, target: Any) -> tuple[torch.Tensor, Any]:
        planes = np.asarray(image).transpose(2, 0, 1)[::-1]
        return torch.from_numpy(np.ascontiguousarray(planes)).float(), target

    def normalize(self, image: torch.Tensor, target: Any) -> tuple[torch.Tensor, Any]:
        mode = self.cfg.DATA.FORMAT.IMAGE
        image = image.flip(0) if "rgb" in mode else image
        image = image if "255" in mode else image.div_(255)
        return image.sub_(self.mean).div_(self.std), target

    def random_erasing(self, image: torch.Tensor, target: Any) -> tuple[torch.Tensor, Any]:
        _, height, width = image.shape
        for _ in range(10 if random.random() < self.cfg.TRAIN.RANDOM_ERASING.PROB else 0):
            area = random.uniform(0.02, 1 / 3) * height * width
            aspect = math.exp(random.uniform(math.log(0.3), -math.log(0.3)))
            h, w = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
            if h < height and w < width:
                top, left = random.randint(0, height - h), random.randint(0, width - w)
                image[:, top : top + h, left : left + w] = torch.randn(3, h, w)
                break
        return image, target


def draw_size(cfg: Config, width: int, height: int) -> tuple[int, int]:
    """Returns the (width, height) that `TRAIN.RESIZE` gives an image."""
    block = cfg.TRAIN.RESIZE
    if block.SCALES_SAMPLING == "force_size":
        return block.SCALES[1], block.SCALES[0]
    if block.SCALES_SAMPLING == "scale_factor":
        factor = random.choice(block.SCALE_FACTOR)
        return int(width * factor), int(height * factor)
    ranged = block.SCALES_SAMPLING == "range"
    side = random.randint(*block.SCALES) if ranged else random.choice(block.SCALES)
    short, long = sorted((width, height))
    if 0 < (block.MAX_SIZE or 0) < long / short * side:
        side = round(block.MAX_SIZE * short / long)
    other = int(side * long / short + (0 if cfg.DATA.TO_REMOVE else 0.5))
    return (side, other) if width < height else (other, side)


def _crop_start(length: int, crop: int, border: int) -> int:
    margin = crop / 2 if border < 0 else border
    while border >= 0 and margin >= length / 2:
        margin //= 2
    return random.randint(*sorted((int(margin), int(length - margin)))) - crop // 2


def draw_window(
    width: int, height: int, scale: list[float], ratio: list[float]
) -> tuple[int, int, int, int]:
    """Returns the left, top, right and bottom of a `RANDOM_RESIZED_CROP`."""
    for _ in range(10):
        area = width * height * random.uniform(*scale)
        aspect = math.exp(random.uniform(math.log(ratio[0]), math.log(ratio[1])))
        w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < w <= width and 0 < h <= height:
            left, top = random.randint(0, width - w), random.randint(0, height - h)
            break
    else:
        w, h = min(width, round(height * ratio[1])), min(height, round(width / ratio[0]))
        left, top = (width - w) // 2, (height - h) // 2
    return left, top, left + w, top + h
