"""Small tracking configs, and ways to run given crops and labels through chosen executors."""

from functools import partial

import numpy as np
from loading import on_kernels
from paths import CONFIGS
from PIL import Image

from dali_pipes.kernels.densebox import Grid
from pet_loader import tracking
from pet_loader.engine import Loader
from pet_loader.engine._options import Options
from pet_loader.engine._recipe import Recipe
from pet_loader.engine._work import Work
from pet_loader.tracking._planned import Labels, pixel_plans
from pet_loader.tracking._schedule import Steps

DATASETS = "sampler.submodules.dataset"
FILTER = "sampler.submodules.filter"
SIZES = {"z_size": 31, "x_size": 71}


def built(kind, hps, *arguments, **options):
    component = kind(*arguments, **options)
    component.set_hps(hps)
    component.update_params()
    return component


def small_videos(root, layout="got10k", **options):
    options = {"sequences": 3, "frames": 6, "size_wh": (96, 64)} | options
    return tracking.generate_sequences(root, layout, **options)


def small_cfg(root, overrides=None):
    """Returns the shipped config on a GOT-10k folder, with small crops and 6 batches of 4."""
    keys = {
        f"{DATASETS}.GOT10kDataset.dataset_root": root,
        "sampler.TrackPairSampler.negative_pair_ratio": 0.3,
        "transformer.RandomCropTransformer": dict(SIZES),
        "target.DenseboxTarget": SIZES | {"total_stride": 4, "num_conv3x3": 1},
        "minibatch": 4,
        "num_workers": 2,
        "num_epochs": 2,
        "nr_image_per_epoch": 13,
    } | (overrides or {})
    return tracking.load_config(CONFIGS / "siamfcpp.yaml", [x for kv in keys.items() for x in kv])


def size_of(path):
    with Image.open(path) as image:
        return image.size


def load_crops(paths, windows, config, backend):
    """Returns the (n, H, W, 3) BGR templates and search crops of n pairs of files."""
    sizes = np.array([list(map(size_of, pair)) for pair in paths])
    work = Work(
        pixels=tuple(pixel_plans(list(zip(*paths, strict=True)), sizes, windows, config)),
        targets=Labels(windows.boxes, np.zeros(len(paths)), Grid(size=1, offset=0, stride=1)),
        assemble=lambda images, _: [batch.cpu().permute(0, 2, 3, 1).numpy() for batch in images],
    )

    class OneBatch(Recipe):
        prepare = fingerprint = dict
        load = collate = None

        def plan(self, items, draws):
            return lambda rows: work

    recipe = OneBatch(paths, Steps(1, len(paths), 0, len(paths)), seed=0)
    with Loader(recipe, Options(backend=backend, threads=1)) as loader:
        (crops,) = loader
    return crops


def labels_of(boxes, negative, grid, executor):
    """Returns the targets of search boxes as host arrays."""
    work = Labels(np.float32(boxes)[:, None].repeat(2, axis=1), np.array(negative), grid)
    if executor == "numpy":
        return work.on_host([], [])
    return {k: v.numpy() for k, v in on_kernels(executor, partial(work.on_device, [], [])).items()}
