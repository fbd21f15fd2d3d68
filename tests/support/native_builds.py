"""Runs programs on each build of the C extension."""

from dataclasses import replace
from importlib import import_module
from unittest import mock

import numpy as np
import pytest
from marks import NEEDS_NATIVE

from dali_pipes.program import TensorFormat
from pet_loader._base.draws import draws_at
from pet_loader._cpu import opencv
from pet_loader._cpu.native import renderer
from pet_loader._plan.lowering import lower
from pet_loader._plan.recording import Recording, Shared
from pet_loader._plan.samples import Samples
from pet_loader.transforms import Scene

# The first is the build that this CPU would get.
BUILDS = [pytest.param(name, marks=NEEDS_NATIVE) for name in ("native", "native portable")]


def on_native(build, program, reduced_decoding=False):
    """Returns a program's batch, and the samples of it that went to OpenCV."""
    module = renderer.library()
    if build == "native portable":
        module = import_module("pet_loader._cpu.native._portable")
    maker = renderer.Renderer(pinned=False, threads=1, reduced_decoding=reduced_decoding)
    with (
        mock.patch.object(renderer, "library", lambda: module),
        mock.patch.object(opencv, "fill", wraps=opencv.fill) as fill,
    ):
        batch = _run(maker, program)
    return batch, [call.args[2] for call in fill.call_args_list]


def on_opencv(program):
    return _run(opencv.Renderer(pinned=False), program)


def _run(maker, program):
    (batch,), tasks = maker.tasks([program])
    for task in tasks:
        task()
    return batch.tensor()


class Files:
    """A dataset of image files whose sizes are given."""

    def __init__(self, paths, size_wh):
        self.paths = np.array([str(path) for path in paths], object)
        self.size_wh = np.broadcast_to(size_wh, (len(paths), 2))

    def _samples(self, items):
        return replace(Samples.pictures(self.size_wh[items]), paths=self.paths[items])

    def _member_ranges(self, items):
        return np.zeros_like(items), np.full_like(items, len(self.paths))

    def program(self, write, seed=0, **form):
        """Returns the program of all files, after `write(scene, draws)`."""
        items = np.arange(len(self.paths))
        recording = Recording(self._samples(items), Shared(dataset=self), items)
        write(Scene(recording), draws_at(seed, items))
        return lower(recording, TensorFormat(**{"bgr": False, **form}))
