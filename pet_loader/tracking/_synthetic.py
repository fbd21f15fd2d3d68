"""Generates small video datasets, whose boxes are known exactly."""

import os
from pathlib import Path

import numpy as np

from pet_loader._synthetic.files import write_bytes, write_jpeg
from pet_loader._synthetic.paint import background
from pet_loader.tracking import _videos

TARGET_RGB = 220, 40, 60

_LISTS = {"got10k": "train/list.txt", "lasot": "training_set.txt", "trackingnet": None}
_LEAST_SIDE = 32


def generate_sequences(
    root: str | os.PathLike[str],
    layout: str = "got10k",
    *,
    sequences: int = 4,
    frames: int = 20,
    size_wh: tuple[int, int] = (640, 360),
    seed: int = 0,
) -> Path:
    """Writes the "train" subset of a dataset, and returns `root`.

    In each sequence a red rectangle, which fills its box, moves over a textured background.

    Args:
        root: A folder that is empty or does not exist.
        layout: "got10k", "lasot" or "trackingnet".
        sequences: How many to write.
        frames: The length of each.
        size_wh: The size of each frame.
        seed: The same seed gives the same files.
    """
    root = Path(root).expanduser()
    if layout not in _LISTS:
        raise ValueError(f"layout is one of {', '.join(_LISTS)}, got {layout!r}.")
    if min(sequences, frames) < 1 or min(size_wh) < _LEAST_SIDE:
        raise ValueError(
            f"At least 1 sequence, 1 frame and {_LEAST_SIDE} pixels a side are needed, got "
            f"{sequences}, {frames} and {size_wh}."
        )
    if root.exists() and any(root.iterdir()):
        raise FileExistsError(
            f"'{root}' is not empty, and generated files might replace real ones."
        )
    names = [f"block-{number + 1}" for number in range(sequences)]
    chunks = [f"TRAIN_{chunk}" for chunk in range(_videos.TRACKINGNET_CHUNKS)]
    for number, name in enumerate(names):
        video = {
            "got10k": _videos.got10k_video("train", name),
            "lasot": _videos.lasot_video(name),
            "trackingnet": _videos.trackingnet_video(chunks[number % len(chunks)], name),
        }[layout]
        rng = np.random.default_rng([seed, number])
        scene, boxes = background(rng, *size_wh), _path(rng, np.array(size_wh), frames)
        for frame, (x, y, w, h) in enumerate(boxes):
            pixels = np.roll(scene, frame, axis=1)
            pixels[y : y + h, x : x + w] = TARGET_RGB
            file = f"{frame}.jpg" if layout == "trackingnet" else f"{frame + 1:08}.jpg"
            write_jpeg(root / video.folder / file, pixels, subsample=True)
        _write_lines(root / video.box_file, [",".join(map(str, box)) for box in boxes])
    if listing := _LISTS[layout]:
        _write_lines(root / listing, names)
    else:
        for chunk in chunks:
            (root / chunk / "anno").mkdir(parents=True, exist_ok=True)
    return root


def _path(rng: np.random.Generator, size_wh: np.ndarray, frames: int) -> list[list[int]]:
    """Returns xywh boxes that move and grow or shrink evenly, inside the frame."""
    sizes = rng.uniform(0.15, 0.4, (2, 2)) * size_wh.min()
    corners = rng.uniform(0, size_wh - sizes)
    first, last = np.hstack([corners, sizes])
    return np.linspace(first, last, frames).astype(int).tolist()


def _write_lines(path: Path, lines: list[str]) -> None:
    write_bytes(path, "".join(f"{line}\n" for line in lines).encode())
