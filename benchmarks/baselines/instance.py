"""Pet-style top-down samples: OpenCV and NumPy, one person at a time."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from benchmarks.baselines.coco import image_path, load_coco
from benchmarks.baselines.densepose import PetDensePose, swap_table
from benchmarks.baselines.targets import FLIP_INDS
from benchmarks.baselines.transforms import PetTransforms
from benchmarks.baselines.warp import Warp
from pet_loader.config._tree import Config


class PetInstances(Dataset[Any]):
    """The training people of a COCO file, as crops with the targets that the config enables."""

    def __init__(self, cfg: Config, source: Any):
        self.cfg, self.root, self.coco = cfg, source.root, load_coco(source.ann_file)
        self.types, fields = source.ann_types, source.ann_fields
        self.labels = {key: label for label, key in enumerate(sorted(self.coco.cats))}
        self.people = [
            record
            for image_id in sorted(self.coco.imgs)
            for record in self.coco.imgToAnns[image_id]
            if self._is_usable(record)
        ]
        self.transforms = PetTransforms(cfg)
        sigma = cfg.KEYPOINT.SIGMA
        steps = np.arange(math.ceil(6 * sigma) + 2) - math.floor(3 * sigma + 0.5)
        self.patch = np.exp(-(steps[:, None] ** 2 + steps**2) / (2 * sigma**2))
        if "parsing" in self.types:
            self.mirrored_parts = swap_table(fields["parsing"].get("flip_map", ()))
        if "uv" in self.types:
            self.densepose = PetDensePose(fields["uv"]["uv_root"])

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, idx: int) -> tuple[torch.Tensor, dict[str, Any], int]:
        person = self.people[idx]
        path = image_path(self.root, self.coco.imgs[person["image_id"]])
        image: Any = cv2.imread(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        warp = Warp.draw(self.cfg.TRAIN, person["bbox"], image.shape[:2])
        planes = np.ascontiguousarray(warp.pixels(image).transpose(2, 0, 1))
        target = self.target(person, path, warp)
        return *self.transforms.normalize(torch.from_numpy(planes).float(), target), idx

    def target(self, person: dict[str, Any], path: str, warp: Warp) -> dict[str, Any]:
        """Returns the targets of one crop, as NumPy arrays and numbers."""
        target = {
            "label": self.labels[person["category_id"]],
            "image_id": person["image_id"],
            "center": warp.center.astype(np.float32),
            "scale": (warp.span / self.cfg.KEYPOINT.PIXEL_STD).astype(np.float32),
            "score": np.float32(1),
            "bbox": np.array(person["bbox"], np.float32),
        }
        if "keypoints" in self.types:
            target["keypoints"], target["keypoints_weight"] = self._heatmaps(person, warp)
        if "mask" in self.types:
            target["mask"] = warp.labels(self.coco.annToMask(person)).astype(np.float32)
        if "parsing" in self.types:
            target["parsing"] = self._parsing(person, Path(path), warp)
        if "uv" in self.types:
            target["uv"], target["uv_mask"] = self.densepose(person, warp)
        return target

    def _is_usable(self, record: dict[str, Any]) -> bool:
        image, (x, y, _, _) = self.coco.imgs[record["image_id"]], record["bbox"]
        if record.get("iscrowd") or record["area"] <= 0:
            return False
        if x > image["width"] or y > image["height"]:
            return False
        if {"keypoints", "parsing", "uv"} & set(self.types) and record["category_id"] != 1:
            return False
        if "keypoints" in self.types and max(record["keypoints"]) <= 0:
            return False
        return "uv" not in self.types or "dp_masks" in record

    def _parsing(self, person: dict[str, Any], path: Path, warp: Warp) -> np.ndarray:
        parts, humans = (
            np.asarray(Image.open(path.parents[1] / folder / f"{path.stem}.png"))
            for folder in ("Category_ids", "Human_ids")
        )
        labels = warp.labels(parts * (humans == person["parsing_id"]))
        if warp.flipped:
            labels = cv2.LUT(labels, self.mirrored_parts)
        return labels.astype(np.int64)

    def _heatmaps(self, person: dict[str, Any], warp: Warp) -> tuple[np.ndarray, np.ndarray]:
        joints = np.array(person["keypoints"], np.float32).reshape(-1, 3)
        if warp.flipped:
            joints = joints[FLIP_INDS]
            joints[:, 0] = warp.source_hw[1] - joints[:, 0] - 1
        joints[:, :2], (out_w, out_h) = warp.points(joints[:, :2]), warp.size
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
