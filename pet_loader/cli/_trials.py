"""`doctor`'s comparisons of a back end with opencv. They run in a child process."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import torch

from pet_loader import DataWarning, Loader
from pet_loader._synthetic import generate_coco
from pet_loader._synthetic.files import write_jpeg
from pet_loader.cli._generated import shipped_loader
from pet_loader.cli._pet_tiles import rgb_levels
from pet_loader.cli._terminal import described

RESULT_MARK = "pet-loader trial: "  # libraries print lines of their own

_TARGET_TOLERANCE = 1e-4
_TENSORS = {"DATA.FORMAT.TARGET": "torchvision", "TRAIN.BATCH_SIZE": 2}
_MOSAIC = {"TRAIN.MOSAIC_PROB": 1, "TRAIN.RESIZE.SCALES_SAMPLING": "choice"}
_CROPS = {"TRAIN.BATCH_SIZE": 4}


@dataclass(frozen=True)
class Trial:
    """A shipped config on one of the generated datasets, and its limits in levels of 255."""

    name: str
    config: str
    keys: dict[str, Any] = field(default_factory=dict)
    data: str = "plain"
    mean_limit: float = 1
    worst_limit: float = 8
    batches: int = 2


# A warp, and a mosaic's second resize, add their own published tolerances to the decoder's.
TRIALS = (
    Trial("mask_rcnn", "mask_rcnn", _TENSORS),
    Trial("keypoint_rcnn", "keypoint_rcnn", _TENSORS),
    Trial("pose_heatmap", "pose_heatmap", _CROPS, mean_limit=1.5, worst_limit=16),
    Trial("4:2:0 files", "pose_heatmap", _CROPS, "subsampled", mean_limit=1.5, worst_limit=16),
    Trial("mosaic", "mosaic", _TENSORS | _MOSAIC, mean_limit=1.5, worst_limit=10),
    Trial("a bad file", "faster_rcnn", _TENSORS | {"DATA.ON_BAD_IMAGE": "skip"}, "bad", batches=5),
    Trial("hardware decoder", "faster_rcnn", _TENSORS | {"DATA.HW_DECODER_LOAD": 1}, "subsampled"),
)


def generate_data(root: Path) -> None:
    """Writes the datasets that the trials name."""
    for name in "plain", "subsampled", "bad":
        generate_coco(root / name, train=8, val=1)
    for path in (root / "subsampled").rglob("*.jpg"):
        pixels: Any = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
        write_jpeg(path, pixels, subsample=True)
    min((root / "bad/coco/train2017").iterdir()).write_bytes(b"not a picture")


def compare(trial: Trial, backend: str, root: Path, overrides: Sequence[str]) -> tuple[bool, str]:
    """Tells whether a back end is close enough to opencv, and how far it is."""
    try:
        loaders = [
            shipped_loader(trial.config, root / trial.data, name, trial.keys, overrides)
            for name in (backend, "opencv")
        ]
        pixels, targets = _first_batches(loaders[0], trial.batches)
        expected, expected_targets = _first_batches(loaders[1], trial.batches)
    except Exception as error:
        return False, described(error)
    if trial.data == "bad" and not loaders[0].stats()["bad_files"]:
        return False, "the bad file was not noticed"
    if pixels.shape != expected.shape:
        return False, "the images have other sizes"
    apart = (pixels - expected).abs()
    mean, worst = apart.mean().item(), apart.max().item()
    same = targets.shape == expected_targets.shape and torch.allclose(
        targets, expected_targets, rtol=0, atol=_TARGET_TOLERANCE
    )
    passed = same and mean <= trial.mean_limit and worst <= trial.worst_limit
    return passed, (
        f"targets {'agree' if same else 'differ'}; pixels differ by {mean:.2f} levels on average "
        f"and {worst:.0f} at most (limits {trial.mean_limit:g} and {trial.worst_limit:g})"
    )


def _first_batches(loader: Loader, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns all the pixels' levels, and all the targets' numbers, of a loader's first batches."""
    pixels, numbers = [], []
    with loader, warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        # These mean that DALI failed on sound files, and that the host did its work.
        warnings.filterwarnings("error", "The loader ", RuntimeWarning)
        for images, targets, _ in islice(loader, count):
            pixels += [rgb_levels(image, loader.dataset).flatten() for image in images]
            entries = (entry for target in targets for _, entry in target.items())
            numbers += [entry.flatten().float().cpu() for entry in entries]
    return torch.cat(pixels), torch.cat(numbers)


def main(request_json: str) -> None:
    """Prints the outcome of each trial from the request's `first` on, as soon as it is known."""
    request = json.loads(request_json)
    for trial in TRIALS[request["first"] :]:
        outcome = compare(trial, request["backend"], Path(request["root"]), request["overrides"])
        print(f"\n{RESULT_MARK}{json.dumps(outcome)}", flush=True)
