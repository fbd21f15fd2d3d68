"""Draws the samples of OpenMMLab-style batches: images side by side, and clouds from above."""

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch

from pet_loader.cli._report import name_of
from pet_loader.cli._tile import PALETTE, Tile, colour_of, from_planes
from pet_loader.errors import with_kind
from pet_loader.openmmlab._planner import all_steps

_SHOWN_PERCENT = 97  # of a cloud's points; the farthest would shrink the rest
_NAMED_CLASSES = 5
_UNLABELLED = 90


def image_tiles(dataset: Any, batch: Any, height: int) -> Iterator[Tile]:
    """Yields each sample's inputs, and its `gt_img` if it has one, as one tile."""
    orders = {getattr(step, "channel_order", "bgr").lower() for step in all_steps(dataset.pipeline)}
    inputs = batch["inputs"] if isinstance(batch["inputs"], dict) else {"inputs": batch["inputs"]}
    for row, sample in enumerate(batch["data_samples"]):
        fields = {key: column[row] for key, column in inputs.items()}
        fields["gt_img"] = getattr(sample, "gt_img", None)
        # Of several frames, the first is shown.
        images = {k: v[0] if v.ndim == 4 else v for k, v in fields.items() if torch.is_tensor(v)}
        if not images:
            message = "The packed inputs hold no image. Check the keys of PackInputs."
            raise with_kind(ValueError(message), "config")
        tiles = (
            Tile(from_planes(image, bgr="rgb" not in orders), height) for image in images.values()
        )
        tile = reduce(Tile.beside, tiles)
        tile.caption = ", ".join(images)
        yield tile


def point_tiles(dataset: Any, batch: Any, height: int) -> Iterator[Tile]:
    """Yields each cloud from above, x to the right and y upwards, coloured by class or height."""
    if "points" not in batch["inputs"]:
        message = "The packed inputs hold no points. Check the keys of Pack3DDetInputs."
        raise with_kind(ValueError(message), "config")
    facts = dataset.metainfo
    for cloud, sample in zip(batch["inputs"]["points"], batch["data_samples"], strict=True):
        xyz = cloud[:, :3].cpu().numpy()
        order = np.flatnonzero(np.isfinite(xyz).all(axis=1))
        order = order[np.argsort(xyz[order, 2], kind="stable")]  # the highest is drawn last
        labels = getattr(getattr(sample, "gt_pts_seg", None), "pts_semantic_mask", None)
        if labels is None:
            known = np.zeros(0, int)
            colours = np.linspace((40, 60, 160), (255, 255, 120), len(order))
        else:
            labels = labels.cpu().numpy()[order]
            ignored = labels == facts.get("ignore_index")
            known, colours = labels[~ignored], PALETTE[labels % len(PALETTE)]
            colours[ignored] = _UNLABELLED
        pixels, reach = _from_above(xyz[order, :2], colours, height)
        tile = Tile(pixels, height, f"{len(cloud):,} points, {2 * reach:.0f} m across")
        present, counts = np.unique(known, return_counts=True)
        for line, label in enumerate(present[np.argsort(-counts)][:_NAMED_CLASSES].tolist(), 1):
            name = name_of(label, facts.get("classes", ()))
            tile.tag((0, 15 * line), colour_of(label), name, above=True)
        yield tile


def _from_above(xy: np.ndarray, colours: np.ndarray, side: int) -> tuple[np.ndarray, float]:
    """Returns a square picture about the origin, and the distance to its edges."""
    distances = np.abs(xy).max(axis=1)
    reach = float(np.percentile(distances, _SHOWN_PERCENT)) if distances.any() else 1.0
    shown = distances <= reach
    cells = np.rint((xy[shown] / (reach or 1) * (1, -1) + 1) / 2 * (side - 1)).astype(int)
    pixels = np.zeros((side, side, 3), np.uint8)
    pixels[cells[:, 1], cells[:, 0]] = colours[shown]
    return pixels, reach
