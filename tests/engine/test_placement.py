"""The choice of device and back end, with torch's view of the GPUs set by the test."""

import subprocess
import sys

import pytest
import torch
from loading import CPU
from marks import HOST_BACKEND
from paths import ROOT

from dali_pipes.kernels import compile_kernels
from pet_loader.engine._placement import choose_backend, find_device

GPU = torch.device("cuda", 0)


@pytest.mark.parametrize(
    ("variables", "visible", "current", "in_use", "expected"),
    [
        ({}, 4, 0, [], 0),
        ({"LOCAL_RANK": "2"}, 4, 0, [], 2),
        ({"LOCAL_RANK": "2"}, 1, 0, [], 0),
        ({"LOCAL_RANK": "2"}, 4, 3, [3], 3),
        ({"LOCAL_RANK": "2"}, 4, 0, [0], 0),
        ({"LOCAL_RANK": "2"}, 4, 0, [2], 2),
        ({"SLURM_LOCALID": "1"}, 4, 0, [], 1),
        ({"RANK": "6", "WORLD_SIZE": "8"}, 4, 0, [], 2),
    ],
)
def test_each_rank_finds_its_gpu(variables, visible, current, in_use, expected, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: bool(in_use))
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    monkeypatch.setattr(torch._C, "_cuda_hasPrimaryContext", in_use.__contains__, raising=False)
    assert find_device(None) == torch.device("cuda", expected)
    assert (find_device("cpu"), find_device(0)) == (CPU, GPU)


@pytest.mark.parametrize("module", ["nvidia.dali", "cupy"])
def test_only_auto_falls_back_without_a_package(module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.warns(RuntimeWarning, match=r"pip install '\.\[cuda1[23]\]'"):
        assert choose_backend("auto", GPU) == HOST_BACKEND
    with pytest.raises(RuntimeError, match=r"dali-gpu .* cannot be imported.*pip install"):
        choose_backend("dali-gpu", GPU)
    assert choose_backend("auto", CPU) == HOST_BACKEND


def test_pose_on_opencv_needs_no_dali_cupy_or_pycocotools(data_root):
    script = f"""
import sys
sys.modules["nvidia.dali"] = sys.modules["cupy"] = sys.modules["pycocotools"] = None
import dali_pipes.kernels.targets, dali_pipes.feed
assert "pet_loader" not in sys.modules
from pet_loader import *
cfg = load_config("configs/pose_heatmap.yaml", ["DATA.ROOT", r"{data_root}"])
loader = make_train_data_loader(cfg, build_dataset(cfg), device="cpu")
print(next(iter(loader))[0].tensors.shape[1:])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("torch.Size([3, 256, 192])\n", "")


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs CuPy to fail")
def test_a_library_that_cannot_start_gives_advice():
    pytest.importorskip("cupy")
    with pytest.raises(RuntimeError, match=r"CuPy could not start.*pip install"):
        compile_kernels()
