"""`pet-loader doctor`: its facts, its advice, and its comparison of back ends."""

import re
import shlex
import sys
from dataclasses import replace

import pytest
import torch
from commands import command
from marks import HOST_BACKEND, NEEDS_DALI
from PIL import Image, JpegImagePlugin

from pet_loader.cli import _doctor, _trials
from pet_loader.cli._machine import Machine, examine, remedies

DALI, CUPY = {"nvidia-dali-cuda130": "2.4.0"}, {"cupy-cuda13x": "14.2.0"}
SOUND = Machine(
    system="Linux",
    driver="580.65.06",
    gpus=["NVIDIA H100"],
    torch_cuda="13.0",
    torch_gpus=1,
    builds={"DALI": DALI, "CuPy": CUPY},
    has_nvcuvid=True,
)
BARE = {"DALI": {}, "CuPy": {}}


def pip_commands(lines):
    commands = [shlex.split(line) for line in lines if line.startswith("    ")]
    assert all(words[:3] == [sys.executable, "-m", "pip"] for words in commands)
    return [" ".join(words[3:]) for words in commands]


@pytest.mark.parametrize(
    ("changes", "said", "commands"),
    [
        ({}, "", []),
        ({"system": "Darwin"}, "only on Linux", []),
        ({"driver": None, "torch_gpus": 0}, "No NVIDIA driver", []),
        ({"driver": "470.1"}, "too old", []),
        ({"torch_gpus": 0}, "CUDA_VISIBLE_DEVICES", []),
        ({"has_nvcuvid": False}, "NVIDIA_DRIVER_CAPABILITIES=compute,utility,video", []),
        ({"builds": BARE}, "DALI and CuPy are not installed", ["nvidia-dali-cuda130"]),
        ({"builds": BARE, "torch_cuda": "12.8"}, "for CUDA 12", ["cupy-cuda12x"]),
        ({"torch_cuda": None, "torch_gpus": 0}, "without CUDA", ["whl/cu130"]),
        (
            {"driver": "550.54", "torch_gpus": 0, "builds": BARE},
            "this driver cannot run",
            ["whl/cu126", "nvidia-dali-cuda120"],
        ),
        (
            {"builds": {"DALI": DALI, "CuPy": CUPY | {"cupy-cuda12x": "14.2.0"}}},
            "Two builds",
            ["uninstall --yes nvidia-dali-cuda130 cupy-cuda13x cupy-cuda12x", "cupy-cuda13x>="],
        ),
    ],
)
def test_the_advice_fits_the_machine(changes, said, commands):
    lines = remedies(replace(SOUND, **changes))
    assert bool(lines) == bool(said) and said in " ".join(lines)
    assert all(part in line for part, line in zip(commands, pip_commands(lines), strict=True))


def test_builds_that_fail_are_installed_again():
    removal, installation = pip_commands(remedies(SOUND, broken=True))
    assert removal.startswith("uninstall") and "nvidia-cuda-nvrtc" in installation


@pytest.mark.parametrize(
    ("answer", "driver", "gpus"),
    [
        ("550.54.15, NVIDIA A100\n550.54.15, Tesla T4", "550.54.15", ["NVIDIA A100", "Tesla T4"]),
        ("NVIDIA-SMI has failed because it couldn't communicate with the driver", None, []),
    ],
)
def test_the_driver_is_asked(answer, driver, gpus, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho {shlex.quote(answer)}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    machine = examine()
    assert (machine.driver, machine.gpus) == (driver, gpus)


@NEEDS_DALI
@pytest.mark.parametrize("picked", [HOST_BACKEND, pytest.param("dali-gpu", marks=pytest.mark.gpu)])
def test_dali_is_compared_with_opencv(picked):
    if picked == HOST_BACKEND and examine().gpus:
        pytest.skip("this machine has a GPU")
    status, out, err = command("doctor", "TRAIN.RESIZE.SCALES", 128)
    assert (status, err) == (0, "")
    assert torch.__version__ in out and "(nvidia-dali-" in out and f"auto picks {picked}, " in out
    assert out.count(" ok: targets agree; ") == 7
    assert all(f"  {name} " in out for name in ("4:2:0 files", "a bad file", "hardware decoder"))
    assert ("proves nothing about a GPU" in out) == (picked == HOST_BACKEND)


@NEEDS_DALI
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (("TRAIN.RANDOM_HORIZONTAL_FLIP.PROB", 1), "targets differ"),
        (("TRAIN.COLOR_JITTER.BRIGHTNESS", 0.3), "targets agree"),
        (("DATA.ROOT", "nowhere"), "Im dir"),
    ],
)
def test_a_back_end_that_disagrees_fails(fault, said, tmp_path, monkeypatch):
    real = _trials.shipped_loader

    def faulty(name, root, backend, keys, overrides):
        return real(
            name, root, backend, keys, [*overrides, *(() if backend == "opencv" else fault)]
        )

    monkeypatch.setattr(_trials, "shipped_loader", faulty)
    _trials.generate_data(tmp_path)
    steps = "[color_jitter, resize, random_horizontal_flip, to_tensor, normalize]"
    overrides = "TRAIN.RESIZE.SCALES", 64, "TRAIN.TRANSFORMS", steps
    passed, detail = _trials.compare(_trials.TRIALS[0], "dali-cpu", tmp_path, overrides)
    assert not passed and said in detail
    with Image.open(min((tmp_path / "subsampled").rglob("*.jpg"))) as image:
        assert JpegImagePlugin.get_sampling(image) == 2  # 4:2:0


CRASHING = """
import ctypes, nvidia.dali.fn
nvidia.dali.fn.copy = lambda *_, **__: ctypes.string_at(1)  # only the mosaic's graph ends in it
"""


@NEEDS_DALI
def test_a_crash_in_dali_is_reported_and_the_other_trials_run(monkeypatch):
    monkeypatch.setattr(_doctor, "_CHILD", CRASHING + _doctor._CHILD)
    status, out, _ = command("doctor", "TRAIN.RESIZE.SCALES", 64)
    assert status == 1 and out.count(" ok: ") == 6
    assert re.search(r"mosaic +FAILED: the process crashed \(Segmentation fault\)", out)


@NEEDS_DALI
def test_a_hang_in_dali_is_reported(monkeypatch):
    monkeypatch.setattr(_doctor, "_CHILD", "import time; time.sleep(999)")
    monkeypatch.setattr(_doctor, "_LIMIT_S", 0.1)
    status, out, _ = command("doctor")
    assert status == 1 and out.count("FAILED: no answer after 0.1 s") == 7
