"""Times reduced decoding on 12-megapixel photographs, and measures its error.

    python benchmarks/large_photos.py FOLDER

Each is a collage of FOLDER's JPEG files at twice their size, saved as a camera would.
"""

import argparse
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from statistics import median

import torch
from PIL import Image
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that it runs from a checkout

from pet_loader import DataLoader

_SIZE_WH, _TILE_WH, _COUNT, _TURNS = (4000, 3000), (1000, 750), 32, 5
_PIPELINES = {
    "RandomResizedCrop(224)": v2.RandomResizedCrop(224),
    "Resize(800)": v2.Resize(800),
}
_WAYS = {
    "opencv": ("opencv", False),
    "native": ("native", False),
    "reduced": ("native", True),
}


def _write_collages(sources: list[Path], folder: Path) -> None:
    folder.mkdir()
    tiles = cycle(Image.open(path).convert("RGB").resize(_TILE_WH) for path in sources)
    for number in range(_COUNT):
        photo = Image.new("RGB", _SIZE_WH)
        for top in range(0, photo.height, _TILE_WH[1]):
            for left in range(0, photo.width, _TILE_WH[0]):
                photo.paste(next(tiles), (left, top))
        photo.save(folder / f"{number}.jpg", quality=92, subsampling="4:2:0")


def _epoch(dataset: ImageFolder, backend: str, reduced: bool) -> tuple[float, torch.Tensor]:
    """Returns the CPU seconds of the first epoch, and its pixels."""
    loader = DataLoader(
        dataset, 8, seed=0, device="cpu", backend=backend, reduced_decoding=reduced, strict=True
    )
    began = time.process_time()
    batches = [images for images, _ in loader]
    return time.process_time() - began, torch.cat(batches)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    if not (sources := sorted(parser.parse_args().folder.rglob("*.[jJ][pP]*[gG]"))):
        parser.error("the folder has no JPEG file")
    with tempfile.TemporaryDirectory() as root:
        _write_collages(sources[:100], Path(root, "photos"))
        for name, step in _PIPELINES.items():
            steps = v2.Compose([step, v2.ToImage(), v2.ToDtype(torch.float32)])
            dataset, pixels = ImageFolder(root, steps), {}
            seconds: dict[str, list[float]] = {way: [] for way in _WAYS}
            for way in [*_WAYS] * _TURNS:
                spent, pixels[way] = _epoch(dataset, *_WAYS[way])
                seconds[way].append(spent)
            times = (f"{way} {1000 * median(spent) / _COUNT:.1f}" for way, spent in seconds.items())
            error = (pixels["reduced"] - pixels["native"]).abs()
            print(f"{name}: CPU ms per image: {', '.join(times)}.", end=" ")
            print(f"Error in levels: mean {error.mean():.2f}, largest {error.max():.0f}.")


if __name__ == "__main__":
    main()
