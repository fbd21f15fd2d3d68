"""Pet-style detection samples: pycocotools, Pillow and torch, one image at a time."""

import random
from typing import Any

import torch
from PIL import Image
from torch.utils.data import Dataset

from benchmarks.baselines.coco import image_path, load_coco
from benchmarks.baselines.mosaic import mosaic
from benchmarks.baselines.ssd import SsdTransforms
from benchmarks.baselines.targets import Target
from pet_loader.config._tree import Config


class PetDetection(Dataset[Any]):
    """The training images of a COCO file, through the transforms that the config names."""

    def __init__(self, cfg: Config, source: Any):
        self.cfg, self.root, self.coco = cfg, source.root, load_coco(source.ann_file)
        self.labels = {key: label for label, key in enumerate(sorted(self.coco.cats))}
        self.ids = [i for i in sorted(self.coco.imgs) if self._is_usable(self._annotations(i))]
        self.transforms = SsdTransforms(cfg)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, idx: int) -> tuple[torch.Tensor, Target, int]:
        sample = self._load(idx)
        if random.random() < self.cfg.TRAIN.MOSAIC_PROB:
            others = [self._load(random.randint(0, len(self) - 1)) for _ in range(3)]
            sample = mosaic([sample, *others])
        return *self.transforms(*sample), idx

    def _load(self, idx: int) -> tuple[Image.Image, Target]:
        image = Image.open(image_path(self.root, self.coco.imgs[self.ids[idx]])).convert("RGB")
        return image, self.target(idx, image.size)

    def _annotations(self, image_id: int) -> list[dict[str, Any]]:
        return [record for record in self.coco.imgToAnns[image_id] if not record.get("iscrowd")]

    def _is_usable(self, records: list[dict[str, Any]]) -> bool:
        if not any(min(record["bbox"][2:]) > 1 for record in records):
            return False
        labelled = (v > 0 for record in records for v in record["keypoints"][2::3])
        return not self.cfg.MODEL.HAS_KEYPOINTS or sum(labelled) >= 10

    def target(self, idx: int, size: tuple[int, int]) -> Target:
        """Returns an image's annotations, before any transform."""
        records = self._annotations(self.ids[idx])
        to_remove, polygons, keypoints = self.cfg.DATA.TO_REMOVE, None, None
        boxes = torch.tensor([record["bbox"] for record in records], dtype=torch.float32)
        boxes[:, 2:] = boxes[:, :2] + (boxes[:, 2:] - to_remove).clamp(min=0)
        if self.cfg.MODEL.HAS_MASK:
            polygons = [_rings(record["segmentation"]) for record in records]
        if self.cfg.MODEL.HAS_KEYPOINTS:
            keypoints = torch.tensor([r["keypoints"] for r in records]).float().view(-1, 17, 3)
        labels = torch.tensor([self.labels[record["category_id"]] for record in records])
        return Target(size, to_remove, labels, boxes, polygons, keypoints).clip()


def _rings(segmentation: list[list[float]]) -> list[torch.Tensor]:
    return [torch.tensor(ring).float().view(-1, 2) for ring in segmentation if len(ring) > 5]
