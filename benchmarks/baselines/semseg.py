"""Pet-style semantic segmentation samples: an image and a PNG of labels."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from benchmarks.baselines.coco import image_path, load_coco
from benchmarks.baselines.targets import LabelMap
from benchmarks.baselines.transforms import PetTransforms
from pet_loader.config._tree import Config


class PetSemseg(Dataset[Any]):
    """Every image of a COCO file, with its label map."""

    def __init__(self, cfg: Config, source: Any):
        images = load_coco(source.ann_file).imgs
        self.paths = [Path(image_path(source.root, images[key])) for key in sorted(images)]
        self.fields, self.transforms = source.ann_fields["semseg"], PetTransforms(cfg)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, idx: int) -> tuple[torch.Tensor, LabelMap, int]:
        path, fields = self.paths[idx], self.fields
        labels = np.asarray(Image.open(Path(fields["seg_root"], f"{path.stem}.png")))
        shifted = labels + np.uint8(fields.get("label_shift", 0) % 256)
        target = LabelMap(torch.from_numpy(shifted)[None], fields.get("ignore_label", 255))
        return *self.transforms(Image.open(path).convert("RGB"), target), idx
