"""Pet-style classification samples: one Pillow image and one label at a time."""

import os
import pickle
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset

from benchmarks.baselines.targets import NoGeometry
from benchmarks.baselines.transforms import PetTransforms
from pet_loader.config._tree import Config

_CIFAR = {
    10: ("labels", [f"cifar-10-batches-py/data_batch_{number}" for number in range(1, 6)]),
    100: ("fine_labels", ["cifar-100-python/train"]),
}


class _Labelled(Dataset[Any]):
    def __init__(self, cfg: Config, labels: list[int]):
        self.labels, self.transforms = labels, PetTransforms(cfg)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, idx: int) -> tuple[torch.Tensor, dict[str, int], int]:
        image, _ = self.transforms(self._image(idx), NoGeometry())
        return image, {"label": self.labels[idx]}, idx

    def _image(self, idx: int) -> Image.Image:
        raise NotImplementedError


class PetImageFolder(_Labelled):
    """Images in class folders, or in one folder with an identity at the start of each name."""

    def __init__(self, cfg: Config, source: Any):
        root = Path(source.root)
        found = (
            Path(folder, name)
            for folder, _, names in os.walk(root, followlinks=True)
            for name in names
            if name.lower().endswith((".png", ".jpg", ".jpeg"))
        )
        self.paths = sorted(found, key=_natural)
        classes = [p.name.split("_")[0] if p.parent == root else p.parent.name for p in self.paths]
        labels = {name: label for label, name in enumerate(sorted(set(classes), key=_natural))}
        super().__init__(cfg, [labels[name] for name in classes])

    def _image(self, idx: int) -> Image.Image:
        return Image.open(self.paths[idx]).convert("RGB")


class PetCifar(_Labelled):
    """The training split of CIFAR-10 or CIFAR-100, held in memory."""

    def __init__(self, cfg: Config, source: Any):
        key, names = _CIFAR[source.ann_fields["cls"]["num_classes"]]
        # `source` has read the same files, and refuses any that hold more than plain data.
        files = [pickle.loads(Path(source.root, n).read_bytes(), encoding="latin1") for n in names]
        planes = np.concatenate([file["data"] for file in files]).reshape(-1, 3, 32, 32)
        self.pixels = np.ascontiguousarray(planes.transpose(0, 2, 3, 1))
        super().__init__(cfg, [label for file in files for label in file[key]])

    def _image(self, idx: int) -> Image.Image:
        return Image.fromarray(self.pixels[idx])


def _natural(name: str | Path) -> list[int | str]:
    return [int(run) if run.isdecimal() else run for run in re.split(r"(\d+)", str(name).lower())]
