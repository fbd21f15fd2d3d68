"""Puts a batch together from the executors' results."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.program import Program
from pet_loader._plan.samples import Samples
from pet_loader.structures import ImageList, Targets

Results = Mapping[str, torch.Tensor]


def assemble(
    pixels: Program,
    idxs: Sequence[int],
    targets_of: Callable[[Results, torch.device], Sequence[Any]],
    whole: Mapping[str, str],
    batches: list[torch.Tensor],
    results: Results,
) -> tuple[Any, Targets, tuple[int, ...]]:
    """Returns `(images, targets, idxs)`.

    Args:
        pixels: The plan of the images.
        idxs: The dataset indices.
        targets_of: Makes each row's target.
        whole: The results that hold a target entry of all rows, by the entry's key.
        batches: The padded images, as the only entry.
        results: The executed targets.
    """
    (tensors,) = batches
    images = ImageList(tensors, [(height, width) for width, height in pixels.output_wh.tolist()])
    stacks = {key: partial(results.__getitem__, name) for key, name in whole.items()}
    targets = Targets(targets_of(results, tensors.device), stacks)
    return tuple(images) if pixels.size_divisible < 0 else images, targets, tuple(idxs)


def id_column(image_ids: np.ndarray) -> dict[str, np.ndarray]:
    """Returns the image ids as an array to copy, unless they do not fit one."""
    ids = image_ids.tolist()
    fit = set(map(type, ids)) <= {int} and max(map(abs, ids), default=0) < 2**63
    return {"image_id": image_ids.astype(np.int64)} if fit else {}


def keypoint_fields(samples: Samples, objects: slice) -> dict[str, Any]:
    """Returns the fields of a `TargetPlan` that describe these objects' keypoints."""
    if samples.keypoints is None:
        return {}
    partners = samples.schema.partners
    return {"keypoints": samples.keypoints[objects], "partners": partners and np.array(partners)}
