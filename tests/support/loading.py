"""Runs a dataset through a chosen back end or executor."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from emulation import emulated_launch
from torch.utils.data import Subset

from dali_pipes.kernels import compile_kernels
from dali_pipes.kernels.targets import run_kernels
from dali_pipes.streams import side_stream
from pet_loader import make_test_data_loader
from pet_loader._base.draws import draws_at
from pet_loader._cpu.targets import run_numpy
from pet_loader._pet.job import Job
from pet_loader._pet.planned import FastPath
from pet_loader.engine._planning import plan_batches
from pet_loader.engine._schedule import Batch
from pet_loader.transforms._base import Transform

CPU = torch.device("cpu")
# Overrides for `make_cfg` that leave the pixels as they were decoded.
RAW_PIXELS = {
    "DATA__PIXEL_MEAN": [0] * 3,
    "DATA__PIXEL_STD": [1] * 3,
    "DATA__FORMAT__IMAGE": "bgr255",
}


class Fixed(Transform):
    """A transform whose draws are given: `write(scene)` records them."""

    def __init__(self, write):
        self.write = write

    def plan(self, scene, draws):
        self.write(scene)


class OneByOne(Subset):
    """All of a dataset, off the fast path."""

    def __init__(self, dataset):
        super().__init__(dataset, range(len(dataset)))

    def __getitems__(self, indices):
        return [self[idx] for idx in indices]


def load_all(dataset, backend, *, batch_size=None, size_divisible=0, **keys):
    """Returns the batches of one ordered pass; by default there is just one."""
    test = {"IMS_PER_GPU": batch_size or len(dataset), "SIZE_DIVISIBILITY": size_divisible}
    cfg = {"TEST": test, "DATA": {"BACKEND": backend, "LOADER_THREADS": 2}, **keys}
    with make_test_data_loader(cfg, dataset) as loader:
        assert loader.backend == backend
        return [(images.to(CPU), [t.to(CPU) for t in ts], idxs) for images, ts, idxs in loader]


def on_kernels(executor, run):
    """Returns the host tensors of `run(device, launch)`, with emulated or real kernels."""
    if executor == "emulated":
        return dict(run(CPU, emulated_launch()))
    device = torch.device("cuda", torch.cuda.current_device())
    before = torch.cuda.current_stream()
    try:
        with side_stream(device, with_cupy=True):
            return {name: tensor.cpu() for name, tensor in run(device, compile_kernels()).items()}
    finally:
        torch.cuda.set_stream(before)


def run_targets(plan, executor):
    """Returns a target plan's results as host tensors."""
    if executor == "numpy":
        return {name: torch.from_numpy(array) for name, array in run_numpy(plan).items()}
    return on_kernels(executor, partial(run_kernels, plan))


def first_work(dataset, count, seed=0, **options):
    """Returns the plan of a batch of the first items."""
    job = Job(dataset=dataset, size_divisible=0, form="container", **options)
    planned = FastPath(job).plan(np.arange(count), draws_at(seed, range(count)))
    return planned(slice(0, count))


def work_of(loader, items):
    """Returns what a loader plans for a batch of these items at the start of its run."""
    items = list(items)
    (work,) = plan_batches(loader._recipe, loader.device, [Batch(items, range(len(items)))])
    return work


def load_targets(dataset, executor, seed=0):
    """Returns the targets of the whole dataset, as the loader plans them, without the pixels."""
    work = first_work(dataset, len(dataset), seed)
    layers = [layer for load in work.targets.loads for layer in load()]
    results = run_targets(replace(work.targets.plan, layers=layers), executor)
    return work.assemble([torch.empty(0)], results)[1]
