"""Configs of mmdetection and mmpose: this loader, and the toolbox's own as the baseline."""

import contextlib
import io
import json
import math
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import cv2
import torch

from benchmarks.harness.data import repeat_coco
from benchmarks.oracles.of_openmmlab import toolbox_of
from benchmarks.systems import openmmlab
from benchmarks.systems.openmmlab import ENTRIES, Config
from pet_loader._synthetic.coco import generate_coco

_GENERATED = 64


def prepare(
    raw: Config, *, data_root: Path | None, scratch: Path, batch_size: int | None, threads: int
) -> tuple[Config, str, int, int]:
    """Returns the config to time, where its data come from, its images and its batch size."""
    cfg = openmmlab.configured(raw, batch_size, threads)
    os.environ["PET_LOADER_CACHE"] = str(scratch)
    if data_root is None:
        generate_coco(scratch, train=_GENERATED, val=1)
    images, origin = 0, "generated images"
    for number, dataset in enumerate(coco_datasets(cfg["train_dataloader"])):
        name = dataset["ann_file"]
        root = openmmlab.find(data_root or scratch, (".", "coco"), name)
        file = json.loads((root / name).read_bytes())
        copies = math.ceil(ENTRIES / len(file["images"]))
        dataset["data_root"], images = str(root), images + copies * len(file["images"])
        if copies > 1:
            dataset["ann_file"] = str(scratch / f"repeated{number}.json")
            repeat_coco(root / name, copies, Path(dataset["ann_file"]))
        if data_root is not None:
            origin = f"the images in {root}" + f", repeated {copies} times" * (copies > 1)
        elif cfg["default_scope"] == "mmdet":
            dataset["metainfo"] = {"classes": [kind["name"] for kind in file["categories"]]}
    return cfg, origin, images, cfg["train_dataloader"]["batch_size"]


def coco_datasets(node: Any) -> Iterator[Config]:
    """Yields the configs of the datasets that have an annotation file, inside any wrappers."""
    if "ann_file" in node:
        yield node
    for inner in [node["dataset"]] if "dataset" in node else node.get("datasets", ()):
        yield from coco_datasets(inner)


def ours(cfg: Config, backend: str, device: torch.device) -> Iterator[int]:
    """Yields the size of each batch, in the toolbox's classes if it is installed."""
    with contextlib.suppress(RuntimeError):
        _import_toolboxes(cfg)
    for batch in openmmlab.our_batches(cfg, backend, device):
        yield len(batch["data_samples"])


def baseline(cfg: Config, device: torch.device) -> Iterator[int]:
    """The same for the loader that mmengine's Runner builds, moved as a preprocessor moves it."""
    _import_toolboxes(cfg)
    from mmengine.registry import init_default_scope
    from mmengine.runner import Runner

    init_default_scope(cfg["default_scope"])
    cv2.setNumThreads(0)  # as the toolboxes' default runtime sets it
    with contextlib.redirect_stdout(io.StringIO()):
        loader = Runner.build_dataloader(
            cfg["train_dataloader"] | {"multiprocessing_context": "fork"}, seed=0
        )
    for epoch in count():
        getattr(loader.batch_sampler, "sampler", loader.sampler).set_epoch(epoch)
        for batch in loader:
            if device.type != "cpu":
                batch = {key: [each.to(device) for each in values] for key, values in batch.items()}
            yield len(batch["data_samples"])


def _import_toolboxes(cfg: Config) -> None:
    for name in {"mmdet", cfg["default_scope"]}:  # RTMPose borrows a step
        toolbox_of(name)
