"""Unpaired images: this loader, and a baseline that works as MMagic does."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import Dataset

from benchmarks.systems import openmmlab
from benchmarks.systems.openmmlab import ENTRIES, Config
from pet_loader.generative import UnpairedImageDataset, generate_unpaired
from pet_loader.openmmlab import MODELS

_FILTERS = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}
_FOLDERS = ".", "generative/unpaired", "unpaired", "cyclegan/horse2zebra", "horse2zebra"


def prepare(
    raw: Config, *, data_root: Path | None, scratch: Path, batch_size: int | None, threads: int
) -> tuple[Config, str, int, int]:
    """Returns the config to time, where its data come from, its samples and its batch size."""
    if data_root is None:
        source, origin = scratch / "generated-unpaired", "generated images"
        shutil.rmtree(source, ignore_errors=True)
        generate_unpaired(source, train=16, test=0)
    else:
        source = openmmlab.find(data_root, _FOLDERS, "trainA")
        origin = f"the images in {source}"
    dataset = UnpairedImageDataset(source, [])
    samples = len(dataset)
    if samples < ENTRIES:
        source, samples = scratch / "repeated-unpaired", ENTRIES
        origin += f", repeated to {ENTRIES:,} entries"
        shutil.rmtree(source, ignore_errors=True)
        for name, paths in ("trainA", dataset.paths_a), ("trainB", dataset.paths_b):
            (source / name).mkdir(parents=True)
            for number in range(ENTRIES):
                path = Path(paths[number % len(paths)]).absolute()
                (source / name / f"{number:04d}{path.suffix}").symlink_to(path)
    cfg = openmmlab.configured(raw, batch_size, threads, data_root=str(source))
    return cfg, origin, samples, cfg["train_dataloader"]["batch_size"]


def ours(cfg: Config, backend: str, device: torch.device) -> Iterator[int]:
    """Yields the size of each batch, once it is on the device and preprocessed."""
    preprocessor = MODELS.build(cfg["data_preprocessor"]).to(device)
    for batch in openmmlab.our_batches(cfg, backend, device):
        yield len(preprocessor(batch, training=True)["data_samples"])


def baseline(cfg: Config, device: torch.device) -> Iterator[int]:
    """The same for the baseline."""
    block = cfg["train_dataloader"]
    for batch in openmmlab.worker_batches(block, Unpaired(block["dataset"])):
        preprocess(cfg["data_preprocessor"], batch, device)
        yield len(batch["data_samples"])


class Unpaired(Dataset[Any]):
    """Makes each sample with OpenCV and NumPy, one step after the other."""

    def __init__(self, cfg: Config):
        self._pipeline = cfg["pipeline"]
        folders = (Path(cfg["data_root"], name) for name in ("trainA", "trainB"))
        self._a, self._b = (
            sorted(str(path) for path in folder.rglob("*") if cv2.haveImageReader(str(path)))
            for folder in folders
        )

    def __len__(self) -> int:
        return max(len(self._a), len(self._b))

    def __getitem__(self, idx: int) -> Any:
        other = np.random.randint(0, len(self._b))
        results = {"img_A_path": self._a[idx % len(self._a)], "img_B_path": self._b[other]}
        return _run(self._pipeline, results)


def _run(steps: Any, results: dict[str, Any]) -> dict[str, Any]:
    for step in steps:
        match step:
            case {"type": "LoadImageFromFile", "key": key, "color_type": "color"}:
                data = np.frombuffer(Path(results[f"{key}_path"]).read_bytes(), np.uint8)
                results[key] = cv2.imdecode(data, cv2.IMREAD_COLOR)
            case {"type": "TransformBroadcaster", "mapping": {"img": keys}, "transforms": inner}:
                for key in keys:
                    results[key] = _run(inner, results | {"img": results[key]})["img"]
            case {"type": "Resize", "scale": size, "interpolation": kind}:
                results["img"] = cv2.resize(results["img"], size, interpolation=_FILTERS[kind])
            case {"type": "Crop", "keys": [key], "crop_size": [height, width]}:
                x = np.random.randint(0, results[key].shape[1] - width + 1)
                y = np.random.randint(0, results[key].shape[0] - height + 1)
                results[key] = results[key][y : y + height, x : x + width]
            case {"type": "Flip", "keys": [key], "direction": "horizontal"}:
                if np.random.random() < step.get("flip_ratio", 0.5):
                    results[key] = cv2.flip(results[key], 1)
            case {"type": "KeyMapper", "mapping": mapping}:
                results |= {inner: results[outer] for inner, outer in mapping.items()}
            case {"type": "PackInputs", "keys": keys, "data_keys": fields}:
                sample = openmmlab.Sample({key: _planes(results[key]) for key in fields}, {})
                results = {"inputs": {k: _planes(results[k]) for k in keys}, "data_samples": sample}
            case _:
                raise ValueError(f"The baseline has no counterpart of {step}.")
    return results


def _planes(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.ascontiguousarray(image.transpose(2, 0, 1)))


def preprocess(cfg: Config, batch: Any, device: torch.device) -> list[dict[str, torch.Tensor]]:
    """Returns the normalised inputs and the samples' stacked fields."""
    if unknown := set(cfg) - {"type", "data_keys", "mean", "std"}:
        raise ValueError(f"The baseline's preprocessor has no counterpart of {sorted(unknown)}.")
    mean, std = (
        torch.tensor(cfg.get(key, 127.5), device=device).view(-1, 1, 1) for key in ("mean", "std")
    )
    inputs = {
        key: (torch.stack([image.to(device) for image in images]) - mean) / std
        for key, images in batch["inputs"].items()
    }
    samples = [sample.data for sample in batch["data_samples"]]
    fields = {
        key: torch.stack([(sample[key].to(device) - mean) / std for sample in samples])
        for key in cfg["data_keys"]
    }
    return [inputs, fields]
