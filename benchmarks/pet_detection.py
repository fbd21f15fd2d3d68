"""Pet-style detection samples: pycocotools, Pillow and torch, one image at a time."""

import os
import random
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance
from pycocotools.coco import COCO
from torch.utils.data import Dataset

from benchmarks.pet_targets import Target


class PetDetection(Dataset[Any]):
    """The training images of a COCO file, through the transforms that the config names."""

    def __init__(self, cfg: Any, root: str, coco: COCO):
        self.cfg, self.root, self.coco = cfg, root, coco
        self.labels = {key: label for label, key in enumerate(sorted(coco.getCatIds()))}
        self.ids = [key for key in sorted(coco.imgs) if self._is_usable(self._annotations(key))]
        self.mean = torch.tensor(cfg.DATA.PIXEL_MEAN)[:, None, None]
        self.std = torch.tensor(cfg.DATA.PIXEL_STD)[:, None, None]

    def __len__(self) -> int:
        return len(self.ids)

    def get_img_info(self, idx: int) -> dict[str, Any]:
        return self.coco.imgs[self.ids[idx]]

    def __getitem__(self, idx: int) -> tuple[Any, Target, int]:
        path = os.path.join(self.root, self.get_img_info(idx)["file_name"])
        image = Image.open(path).convert("RGB")
        target = self._target(self._annotations(self.ids[idx]), image.size)
        for name in self.cfg.TRAIN.TRANSFORMS:
            image, target = getattr(self, name)(image, target)
        return image, target, idx

    def _annotations(self, image_id: int) -> list[dict[str, Any]]:
        return [record for record in self.coco.imgToAnns[image_id] if not record.get("iscrowd")]

    def _is_usable(self, records: list[dict[str, Any]]) -> bool:
        if not any(min(record["bbox"][2:]) > 1 for record in records):
            return False
        labelled = (v > 0 for record in records for v in record["keypoints"][2::3])
        return not self.cfg.MODEL.HAS_KEYPOINTS or sum(labelled) >= 10

    def _target(self, records: list[dict[str, Any]], size: tuple[int, int]) -> Target:
        to_remove, polygons, keypoints = self.cfg.DATA.TO_REMOVE, None, None
        boxes = torch.tensor([record["bbox"] for record in records], dtype=torch.float32)
        boxes[:, 2:] = boxes[:, :2] + (boxes[:, 2:] - to_remove).clamp(min=0)
        boxes = torch.minimum(boxes.clamp(min=0), torch.tensor(size * 2) - to_remove)
        if self.cfg.MODEL.HAS_MASK:
            polygons = [
                [
                    torch.tensor(ring).float().view(-1, 2)
                    for ring in r["segmentation"]
                    if len(ring) > 5
                ]
                for r in records
            ]
        if self.cfg.MODEL.HAS_KEYPOINTS:
            keypoints = torch.tensor([r["keypoints"] for r in records]).float().view(-1, 17, 3)
        labels = torch.tensor([self.labels[record["category_id"]] for record in records])
        target = Target(size, to_remove, labels, boxes, polygons, keypoints)
        return target.select((boxes[:, 2:] > boxes[:, :2]).all(dim=1))

    def resize(self, image: Image.Image, target: Target) -> tuple[Any, Target]:
        block, (width, height) = self.cfg.TRAIN.RESIZE, image.size
        if block.SCALES_SAMPLING == "force_size":
            size = block.SCALES[1], block.SCALES[0]
        elif block.SCALES_SAMPLING == "scale_factor":
            factor = random.choice(block.SCALE_FACTOR)
            size = int(width * factor), int(height * factor)
        else:
            ranged = block.SCALES_SAMPLING == "range"
            side = random.randint(*block.SCALES) if ranged else random.choice(block.SCALES)
            short, long = sorted(image.size)
            if 0 < (block.MAX_SIZE or 0) < long / short * side:
                side = round(block.MAX_SIZE * short / long)
            other = int(side * long / short + (0 if target.to_remove else 0.5))
            size = (side, other) if width < height else (other, side)
        return image.resize(size, Image.Resampling.BILINEAR), target.resize(size)

    def random_horizontal_flip(self, image: Image.Image, target: Target) -> tuple[Any, Target]:
        if random.random() >= 0.5:
            return image, target
        return image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), target.flip(0)

    def random_vertical_flip(self, image: Image.Image, target: Target) -> tuple[Any, Target]:
        if random.random() >= 0.5:
            return image, target
        return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM), target.flip(1)

    def color_jitter(self, image: Image.Image, target: Target) -> tuple[Any, Target]:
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

    def random_crop(self, image: Image.Image, target: Target) -> tuple[Any, Target]:
        block, data = self.cfg.TRAIN.RANDOM_CROP, self.cfg.DATA
        height, width = random.choice(block.CROP_SCALES)
        for _ in range(51):
            left = _crop_start(image.width, width, block.BORDER)
            top = _crop_start(image.height, height, block.BORDER)
            cropped = target.crop(left, top, (width, height))
            centres = (target.boxes[:, :2] + target.boxes[:, 2:]) / 2 - torch.tensor([left, top])
            kept = ((centres > 0) & (centres < torch.tensor([width, height]))).all(dim=1)
            kept &= cropped.areas() >= random.choice(block.IOU_THS) * target.areas()
            if kept.any() or not len(kept):
                break
        fill = [round(v * (1 if "255" in data.FORMAT.IMAGE else 255)) for v in data.PIXEL_MEAN]
        colour = tuple(fill[:: -1 if "bgr" in data.FORMAT.IMAGE else 1])
        canvas = Image.new("RGB", (width, height), colour)
        canvas.paste(image, (-left, -top))
        return canvas, cropped.select(kept)

    def to_tensor(self, image: Any, target: Any) -> tuple[torch.Tensor, Any]:
        planes = np.asarray(image).transpose(2, 0, 1)[::-1]
        return torch.from_numpy(np.ascontiguousarray(planes)).float(), target

    def normalize(self, image: torch.Tensor, target: Any) -> tuple[torch.Tensor, Any]:
        mode = self.cfg.DATA.FORMAT.IMAGE
        image = image.flip(0) if "rgb" in mode else image
        image = image if "255" in mode else image.div_(255)
        return image.sub_(self.mean).div_(self.std), target


def _crop_start(length: int, crop: int, border: int) -> int:
    margin = crop / 2 if border < 0 else border
    while border >= 0 and margin >= length / 2:
        margin //= 2
    return random.randint(*sorted((int(margin), int(length - margin)))) - crop // 2
