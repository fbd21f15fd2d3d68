"""Times our DataLoader against torch's, with the same dataset, transforms and arguments.

python benchmarks/one_import.py data/imagenet/train --workers 8
"""

import argparse
import logging
import statistics
import time
from typing import Any

import torch
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import pet_loader


def _dataset(folder: str, count: int, *more_steps: Any) -> ImageFolder:
    steps = [
        v2.RandomResizedCrop(224),
        v2.RandomHorizontalFlip(),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
    dataset = ImageFolder(folder, v2.Compose([*steps, *more_steps]))
    dataset.samples = [dataset.samples[i % len(dataset.samples)] for i in range(count)]
    return dataset


def _unchanged(image: torch.Tensor) -> torch.Tensor:
    return image


def _images_per_second(loader: Any, device: torch.device) -> float:
    began, count = time.perf_counter(), 0
    for images, _ in loader:
        count += len(images.to(device, non_blocking=True))
    if device.type == "cuda":
        torch.cuda.synchronize()
    return count / (time.perf_counter() - began)


def main() -> None:
    """Prints the median rate of whole epochs, which the two loaders run in turns."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="class folders of images")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--images", type=int, default=1280, help="in an epoch")
    parser.add_argument("--epochs", type=int, default=7)
    given = parser.parse_args()
    logging.disable(logging.WARNING)
    for name, steps in {"planned": [], "with a Lambda": [v2.Lambda(_unchanged)]}.items():
        dataset = _dataset(given.folder, given.images, *steps)
        options: dict[str, Any] = {"batch_size": 32, "shuffle": True, "num_workers": given.workers}
        ours = pet_loader.DataLoader(dataset, **options)
        loaders = ours, torch.utils.data.DataLoader(dataset, **options)
        rates = [
            [_images_per_second(loader, ours.device) for loader in loaders]
            for _ in range(given.epochs)
        ]
        our_rate, their_rate = map(statistics.median, zip(*rates, strict=True))
        print(f"{name}: {our_rate:.0f} images/s on {ours.backend}, torch {their_rate:.0f}", end="")
        print(f"; {statistics.median(first / second for first, second in rates):.2f} times")


if __name__ == "__main__":
    main()
