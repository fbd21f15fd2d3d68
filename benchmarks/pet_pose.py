"""Pet-style pose samples: OpenCV and NumPy, one person at a time."""

import math
import os
import random
from typing import Any

import cv2
import numpy as np
import torch
from pycocotools.coco import COCO
from torch.utils.data import Dataset

from benchmarks.pet_targets import FLIP_INDS


class PetPose(Dataset[Any]):
    """The training people of a COCO keypoints file, as crops with heatmaps."""

    def __init__(self, cfg: Any, root: str, coco: COCO):
        self.cfg, self.root, self.coco = cfg, root, coco
        self.people = [
            record
            for image_id in sorted(coco.imgs)
            for record in coco.imgToAnns[image_id]
            if not record.get("iscrowd") and record["area"] > 0 and max(record["keypoints"]) > 0
        ]
        self.mean = torch.tensor(cfg.DATA.PIXEL_MEAN)[:, None, None]
        self.std = torch.tensor(cfg.DATA.PIXEL_STD)[:, None, None]
        sigma = cfg.KEYPOINT.SIGMA
        steps = np.arange(math.ceil(6 * sigma) + 2) - math.floor(3 * sigma + 0.5)
        self.patch = np.exp(-(steps[:, None] ** 2 + steps**2) / (2 * sigma**2))

    def __len__(self) -> int:
        return len(self.people)

    def get_img_info(self, idx: int) -> dict[str, Any]:
        return self.coco.imgs[self.people[idx]["image_id"]]

    def __getitem__(self, idx: int) -> tuple[torch.Tensor, dict[str, Any], int]:
        train, person = self.cfg.TRAIN, self.people[idx]
        path = os.path.join(self.root, self.get_img_info(idx)["file_name"])
        image: Any = cv2.imread(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        joints = np.array(person["keypoints"], np.float32).reshape(-1, 3)
        (x, y, w, h), (out_w, out_h) = person["bbox"], train.SCALES[0]
        center = np.array([x + w / 2, y + h / 2])
        span = 1.25 * max(w, h * out_w / out_h)
        span *= 1 + train.SCALE_FACTOR * min(max(random.gauss(0, 1), -1), 1)
        turns = random.random() < 0.6
        angle = math.radians(train.ROT_FACTOR * min(max(random.gauss(0, 1), -2), 2) * turns)
        if train.USE_FLIPPED and random.random() < 0.5:
            image, joints = cv2.flip(image, 1), joints[FLIP_INDS]
            center[0] = image.shape[1] - center[0] - 1
            joints[:, 0] = image.shape[1] - joints[:, 0] - 1

        cos, sin = math.cos(angle), math.sin(angle)
        linear = out_w / span * np.array([[cos, sin], [-sin, cos]])
        shift = np.array([out_w, out_h]) / 2 - linear @ center
        crop = cv2.warpAffine(image, np.column_stack([linear, shift]), (out_w, out_h))
        joints[:, :2] = joints[:, :2] @ linear.T + shift
        heatmaps, weights = self._heatmaps(joints, out_w, out_h)

        mode = self.cfg.DATA.FORMAT.IMAGE
        planes = crop.transpose(2, 0, 1)[:: -1 if "rgb" in mode else 1]
        tensor = torch.from_numpy(np.ascontiguousarray(planes)).float()
        tensor = tensor if "255" in mode else tensor.div_(255)
        # Only the maps are tensors, because each tensor costs a worker a shared-memory segment.
        target = {
            "keypoints": torch.from_numpy(heatmaps),
            "keypoints_weight": weights,
            "image_id": person["image_id"],
            "center": center,
            "scale": np.array([span, span * out_h / out_w]) / self.cfg.KEYPOINT.PIXEL_STD,
            "bbox": person["bbox"],
        }
        return tensor.sub_(self.mean).div_(self.std), target, idx

    def _heatmaps(
        self, joints: np.ndarray, out_w: int, out_h: int
    ) -> tuple[np.ndarray, np.ndarray]:
        (width, height), reach = self.cfg.KEYPOINT.PROB_SIZE, 3 * self.cfg.KEYPOINT.SIGMA
        heatmaps = np.zeros((len(joints), height, width), np.float32)
        weights = np.zeros((len(joints), 1), np.float32)
        for joint, (x, y, visible) in enumerate(joints.tolist()):
            mu_x, mu_y = int(x / (out_w // width) + 0.5), int(y / (out_h // height) + 0.5)
            left, top = int(mu_x - reach), int(mu_y - reach)
            right, bottom = int(mu_x + reach + 1), int(mu_y + reach + 1)
            if visible and left < width and top < height and right >= 0 and bottom >= 0:
                cells = heatmaps[joint, max(top, 0) : bottom, max(left, 0) : right]
                patch = self.patch[max(-top, 0) :, max(-left, 0) :]
                cells[...] = patch[: cells.shape[0], : cells.shape[1]]
                weights[joint] = 1
        return heatmaps, weights
