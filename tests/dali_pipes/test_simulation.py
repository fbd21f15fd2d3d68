"""The simulated devices can fail: each fault put into the product makes a `gpu` test fail."""

import shutil
import subprocess
import sys

import pytest
import simulation
import torch
from marks import NEEDS_DALI
from paths import ROOT

FAULTS = {
    "no wait_event": (
        ("dali_pipes/streams.py", "stream.wait_event(event)", "pass"),
        "test_gpu.py::test_the_gpu_agrees_with_opencv_on_the_host",
        "Tensor-likes are not",
    ),
    "no record_stream": (
        ("dali_pipes/streams.py", "tensor.record_stream(stream)", "pass"),
        "test_gpu.py::test_batches_dropped_behind_a_busy_stream_are_read_intact[dali-gpu]",
        "no record_stream protects it",
    ),
    "no bounds check": (
        ("dali_pipes/kernels/dense.cu", "+ 2;\n    if (x >= row.width) return;", "+ 2;"),
        "test_gpu.py::test_masks_whose_width_is_no_whole_number_of_blocks",
        "rasterize_polygons met an illegal memory access",
    ),
    "an item() in delivery": (
        (
            "pet_loader/engine/_execute.py",
            "    receive()\n",
            "    receive(), results[0][0].max().item()\n",
        ),
        "test_gpu.py::test_the_consumer_never_synchronises[mask_rcnn-dali-gpu]",
        "called a synchronizing CUDA operation (item)",
    ),
}


@NEEDS_DALI
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_the_product_fails_a_test(fault, tmp_path):
    (file, sound, broken), test, said = FAULTS[fault]
    for folder in "dali_pipes", "pet_loader", "tests", "configs":
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    (ROOT / "build").mkdir(exist_ok=True)
    (tmp_path / "build").symlink_to(ROOT / "build")  # the compiled kernels, named by their source
    source = (tmp_path / file).read_text()
    assert source.count(sound) == 1
    (tmp_path / file).write_text(source.replace(sound, broken))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", f"tests/dali_pipes/{test}"],
        cwd=tmp_path,
        env=simulation.environment(),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and said in done.stdout, done.stdout[-3000:]


@pytest.fixture
def simulated():
    if not simulation.is_active():
        pytest.skip("this is about the simulated devices")


@pytest.mark.gpu
def test_device_tensors_stay_apart_from_the_hosts(simulated):
    first, second = (torch.ones(3, device=f"cuda:{index}") for index in (0, 1))
    assert (first * 2).device == torch.device("cuda:0") and second[1:].device.index == 1
    with pytest.raises(TypeError, match="numpy"):
        first.numpy()
    for other in torch.ones(3), second:
        with pytest.raises(RuntimeError, match="same device"):
            first + other
    assert (first.cpu() + second.cpu()).tolist() == [2, 2, 2]


@pytest.mark.gpu
def test_a_side_streams_work_shows_only_after_a_wait(simulated):
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        values = torch.tensor([1, 2], dtype=torch.uint8).to("cuda", non_blocking=True)
    assert values.tolist() == [0xCD, 0xCD]
    torch.cuda.current_stream().wait_stream(side)
    assert values.tolist() == [1, 2]


@pytest.mark.gpu
def test_freed_memory_is_overwritten(simulated):
    from simulation import memory

    values = torch.zeros(4, dtype=torch.uint8).to("cuda")
    freed = memory.block_of(values).memory
    del values
    torch.cuda.synchronize()
    assert freed.tolist() == [0xDD] * 4


@pytest.mark.gpu
@pytest.mark.parametrize(
    "operation",
    [
        lambda tensor: tensor.tolist(),
        lambda tensor: tensor.nonzero(),
        lambda tensor: tensor[tensor > 0],
        lambda tensor: tensor[[0, 1]],
        lambda tensor: tensor.cpu(),
        lambda tensor: tensor.copy_(torch.ones(3)),
        lambda tensor: torch.tensor([1.0], device=tensor.device),
    ],
)
def test_each_way_to_synchronise_is_noticed(operation):
    values = torch.ones(3, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        with pytest.raises(RuntimeError, match="synchronizing CUDA operation"):
            operation(values)
    finally:
        torch.cuda.set_sync_debug_mode("default")
