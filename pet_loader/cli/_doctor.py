"""`pet-loader doctor`: says which back end runs here and why, and tries DALI against OpenCV."""

import argparse
import platform
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import cv2
import torch

from pet_loader import load_config
from pet_loader._printable import printable
from pet_loader.cli._arguments import add_parser
from pet_loader.cli._generated import scratch_folder, shipped_loader
from pet_loader.cli._machine import Machine, examine, remedies
from pet_loader.cli._pet_tiles import rgb_levels
from pet_loader.cli._terminal import counted, described
from pet_loader.datasets._synthetic import generate_coco
from pet_loader.engine._placement import find_device, why_unavailable

_EXAMPLES = """\
  pet-loader doctor
  pet-loader doctor DATA.HW_DECODER_LOAD 0
"""
# A config, its keys, and the mean and largest difference in levels of 255. A warp adds its own
# published tolerance to the decoder's.
_TENSORS = {"DATA.FORMAT.TARGET": "torchvision", "TRAIN.BATCH_SIZE": 2}
_TRIALS: tuple[tuple[str, dict[str, Any], float, float], ...] = (
    ("mask_rcnn", _TENSORS, 1, 8),
    ("keypoint_rcnn", _TENSORS, 1, 8),
    ("pose_heatmap", {"TRAIN.BATCH_SIZE": 4}, 1.5, 16),
)
_BATCHES = 2
_TARGET_TOLERANCE = 1e-4


def add_command(commands: Any) -> None:
    """Adds the command to a parser's subcommands."""
    summary = "show the versions and the back end, and compare DALI with OpenCV"
    add_parser(commands, "doctor", summary, _EXAMPLES).set_defaults(run=_run)


def _run(arguments: argparse.Namespace) -> int:
    load_config(None, arguments.overrides)  # a bad override is not a fault of the machine
    machine, device = examine(), find_device(None)
    for name, value in _versions(machine).items():
        print(f"{name:8}{printable(value)}")
    has_gpu, problem = device.type == "cuda", why_unavailable("dali-gpu", device)
    reason = (problem or f"DALI and CuPy import, and torch has {device}") if has_gpu else None
    picked = "opencv" if problem else "dali-gpu"
    print(f"\nauto picks {picked}, because {printable(reason or 'torch sees no GPU')}.")

    backend, passed = "dali-cpu" if problem else "dali-gpu", True
    if why_unavailable(backend, device) is None:
        proof = ", which proves nothing about a GPU" if problem else ""
        print(f"\n{backend} against opencv on generated data{proof}:", flush=True)
        with scratch_folder() as root:
            generate_coco(root, train=8, val=1)
            outcomes = [_try(backend, root, arguments.overrides, *trial) for trial in _TRIALS]
        passed = all(outcomes)
    if lines := remedies(machine, broken=has_gpu and (problem is not None or not passed)):
        print("", *map(printable, lines), sep="\n")
    return int(not passed or (problem is not None and (has_gpu or bool(machine.gpus))))


def _versions(machine: Machine) -> dict[str, str]:
    cuda = f"runs CUDA {machine.driver_cuda}" if machine.driver_cuda else "too old for CUDA 12"
    built = f"CUDA {machine.torch_cuda}" if machine.torch_cuda else "no CUDA"
    seen = counted(machine.torch_gpus, "GPU")
    return {
        "Python": f"{platform.python_version()} on {machine.system} {platform.machine()}",
        "driver": f"{machine.driver}, {cuda}" if machine.driver else "none found",
        "GPUs": ", ".join(machine.gpus) or "none found",
        "torch": f"{torch.__version__}, built for {built}, sees {seen}",
        **{
            library: ", ".join(f"{own} ({name})" for name, own in builds.items()) or "not installed"
            for library, builds in machine.builds.items()
        },
        "OpenCV": cv2.__version__,
    }


def _try(
    backend: str,
    root: Path,
    overrides: Sequence[str],
    name: str,
    keys: dict[str, Any],
    most_mean: float,
    most: float,
) -> bool:
    """Prints how far a back end is from opencv on one config, and tells whether that is allowed."""
    try:
        (pixels, targets), (expected, expected_targets) = (
            _first_batches(shipped_loader(name, root, own, keys, overrides))
            for own in (backend, "opencv")
        )
    except Exception as error:
        print(f"  {name:14} FAILED: {printable(described(error))}")
        return False
    apart = (pixels - expected).abs()
    mean, worst = apart.mean().item(), apart.max().item()
    same = targets.shape == expected_targets.shape and torch.allclose(
        targets, expected_targets, rtol=0, atol=_TARGET_TOLERANCE
    )
    passed = same and mean <= most_mean and worst <= most
    print(
        f"  {name:14} {'ok' if passed else 'FAILED'}: targets {'agree' if same else 'differ'}; "
        f"pixels differ by {mean:.2f} levels on average and {worst:.0f} at most "
        f"(limits {most_mean:g} and {most:g})"
    )
    return passed


def _first_batches(loader: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns all the pixels' levels, and all the targets' numbers, of a loader's first batches."""
    pixels, numbers = [], []
    with loader:
        for images, targets, _ in islice(loader, _BATCHES):
            pixels += [rgb_levels(image, loader.dataset).flatten() for image in images]
            entries = (entry for target in targets for _, entry in target.items())
            numbers += [entry.flatten().float().cpu() for entry in entries]
    return torch.cat(pixels), torch.cat(numbers)
