"""The CPU time to index a file of RLE masks with a cold cache, against pycocotools' load.

    python benchmarks/scale_rle.py

Each row is a file of one size of mask. Each time is the least of three.
"""

import argparse
import contextlib
import gc
import io
import json
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pycocotools import mask as rles
from pycocotools.coco import COCO

from pet_loader.datasets import COCODataset

# The image's size, the mask's width, the number of masks, and whether their counts are text.
_FILES = (
    ((640, 480), 140, 60_000, True),
    ((640, 480), 400, 30_000, True),
    ((2250, 1500), 1800, 8_000, True),
    ((640, 480), 140, 20_000, False),
)
_MASKS_PER_IMAGE = 10


def main(argv: Sequence[str] | None = None) -> None:
    """Prints the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0, help="scales the number of masks")
    size = parser.parse_args(argv).size
    print(f"{'counts':>16}{'masks':>8}{'pycocotools, s':>16}{'with masks':>12}{'boxes only':>12}")
    for size_wh, width, count, as_text in _FILES:
        rle, count = _ellipse(size_wh, width, as_text=as_text), max(round(count * size), 1)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "ann.json")
            path.write_text(json.dumps(_coco(size_wh, rle, count)))
            peer = _cpu_seconds(partial(COCO, path), folder)
            masks, boxes = (
                _cpu_seconds(partial(COCODataset, folder, path, [kind]), folder) / peer
                for kind in ("mask", "bbox")
            )
        length = f"{len(rle['counts']):,} {'characters' if as_text else 'numbers'}"
        print(f"{length:>16}{count:8,}{peer:16.2f}{masks:11.2f}x{boxes:11.2f}x")


def _ellipse(size_wh: tuple[int, int], width: int, *, as_text: bool) -> dict[str, Any]:
    mask = np.zeros(size_wh[::-1], np.uint8)
    centre = size_wh[0] // 2, size_wh[1] // 2
    cv2.ellipse(mask, centre, (width // 2, width // 3), 20, 0, 360, (1,), cv2.FILLED)
    if as_text:
        counts = rles.encode(np.asfortranarray(mask))["counts"].decode()
    else:
        edges = np.flatnonzero(np.diff(mask.T.ravel())) + 1
        counts = np.diff(edges, prepend=0, append=mask.size).tolist()
    return {"size": list(mask.shape), "counts": counts}


def _coco(size_wh: tuple[int, int], rle: dict[str, Any], count: int) -> dict[str, Any]:
    image = {"file_name": "unread.jpg", "width": size_wh[0], "height": size_wh[1]}
    shape = {"category_id": 1, "bbox": [1.5, 1, 9, 9], "area": 5, "iscrowd": 0, "segmentation": rle}
    return {
        "images": [image | {"id": key} for key in range(-(-count // _MASKS_PER_IMAGE))],
        "annotations": [
            shape | {"id": key + 1, "image_id": key // _MASKS_PER_IMAGE} for key in range(count)
        ],
        "categories": [{"id": 1}],
    }


def _cpu_seconds(load: Callable[[], Any], folder: str) -> float:
    times = []
    for _ in range(3):
        os.environ["PET_LOADER_CACHE"] = tempfile.mkdtemp(dir=folder)
        gc.collect()
        began = time.process_time()
        with contextlib.redirect_stdout(io.StringIO()):
            loaded = load()
        times.append(time.process_time() - began)
        del loaded  # freeing it is not timed
    return min(times)


if __name__ == "__main__":
    main()
