"""Generates pickles in the layouts of CIFAR-10 and CIFAR-100."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from pet_loader._synthetic.files import write_bytes
from pet_loader._synthetic.paint import palette, portrait

CIFAR_RGB = palette(range(100))  # by label, in both datasets

_TIMES = 20  # the images are tiny, so there are this many for each one asked for


def generate_cifar10(root: Path, *, train: int, val: int, seed: int) -> None:
    """Writes `root/CIFAR/cifar-10-batches-py`."""
    rng, folder = np.random.default_rng(seed), root / "CIFAR" / "cifar-10-batches-py"
    each = _TIMES * train // 5
    counts = {f"data_batch_{number}": each for number in range(1, 6)} | {"test_batch": _TIMES * val}
    for name, count in counts.items():
        labels = rng.permutation(count) % 10
        _write(folder / name, **_batch(rng, name, labels), labels=labels.tolist())
    _write(folder / "batches.meta", label_names=_names(10), num_cases_per_batch=each, num_vis=3072)


def generate_cifar100(root: Path, *, train: int, val: int, seed: int) -> None:
    """Writes `root/CIFAR/cifar-100-python`."""
    rng, folder = np.random.default_rng(seed), root / "CIFAR" / "cifar-100-python"
    for name, count in ("train", train), ("test", val):
        labels = rng.permutation(_TIMES * count) % 100
        fine, coarse = labels.tolist(), (labels // 5).tolist()
        _write(folder / name, **_batch(rng, name, labels), fine_labels=fine, coarse_labels=coarse)
    _write(folder / "meta", fine_label_names=_names(100), coarse_label_names=_names(20))


def _batch(rng: np.random.Generator, name: str, labels: np.ndarray) -> dict[str, Any]:
    planes = [portrait(rng, 32, 32, CIFAR_RGB[label]).transpose(2, 0, 1) for label in labels]
    return {
        "batch_label": name,
        "data": np.array(planes, np.uint8).reshape(-1, 3072),
        "filenames": [f"{name}_{number}.png" for number in range(len(labels))],
    }


def _names(count: int) -> list[str]:
    return [f"colour_{label}" for label in range(count)]


def _write(path: Path, **content: Any) -> None:
    write_bytes(path, pickle.dumps(content, protocol=4))
