"""Patches torch, DALI and the arenas as soon as a process has imported them."""

import importlib
import importlib.util
import os
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2]))

PATCHES = {
    "torch": "simulation.torch_cuda",
    "nvidia.dali": "simulation.dali",
    "dali_pipes.arena": "simulation.arenas",
}


class PatchAfterImport:
    def find_spec(self, name, path=None, target=None):
        if name not in PATCHES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, (finder.find_spec(name, path) for finder in others)), None)
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_patch(module):
                execute(module)
                importlib.import_module(PATCHES[name]).install(module)

            spec.loader.exec_module = execute_and_patch
        return spec


if os.getenv("CUDA_VISIBLE_DEVICES") != "":
    sys.meta_path.insert(0, PatchAfterImport())
