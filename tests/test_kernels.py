import numpy as np
import pytest
import torch
from emulation import emulated_launch
from helpers import CPU, run_targets
from hypothesis import given
from hypothesis import strategies as st

from dali_pipes import kernels
from dali_pipes.plan import OP_WIDTH, Heatmaps, Op, TargetPlan
from dali_pipes.targets import run_kernels
from pet_loader._ragged import starts_of

on_kernels = pytest.mark.parametrize(
    "kind", ["emulated", pytest.param("cupy", marks=pytest.mark.gpu)]
)


def random_plan(counts, seed, sigma=2.0):
    rng, rows, objects = np.random.default_rng(seed), len(counts), sum(counts)
    ops = rng.uniform(0.5, 1.5, (rows, 5, OP_WIDTH))
    ops[..., 0] = rng.choice(list(Op), (rows, 5))
    ops[np.isin(ops[..., 0], [Op.FLIP_X, Op.FLIP_Y, Op.CLIP]), 1:3] *= [90, 1]
    ops[ops[..., 0] == Op.CROP, 1:5] *= [10, -10, 90, 90]
    keypoints = rng.uniform(-40, 140, (objects, 5, 3))
    keypoints[..., 2] = rng.integers(0, 3, (objects, 5))
    return TargetPlan(
        ops=ops.astype(np.float32),
        object_starts=starts_of(counts),
        boxes=rng.uniform(-20, 120, (objects, 4)).astype(np.float32),
        keypoints=keypoints.astype(np.float32),
        partners=np.array([0, 2, 1, 4, 3]),
        vertex_starts=starts_of(counts) * 7,
        vertices=rng.uniform(-20, 120, (objects * 7, 2)).astype(np.float32),
        heatmaps=Heatmaps(size_wh=(22, 30), image_wh=(96, 64), sigma=sigma),
        copied={"label": rng.integers(0, 2**40, objects), "bytes": np.arange(3, dtype=np.uint8)},
    )


@on_kernels
@given(
    counts=st.lists(st.sampled_from([0, 0, 1, 3, 140]), min_size=1, max_size=4),
    seed=st.integers(0, 999),
    sigma=st.sampled_from([0.4, 1, 1.5, 2, 2.3, 3]),
)
def test_kernels_match_numpy(kind, counts, seed, sigma):
    plan = random_plan(counts, seed, sigma)
    actual = run_targets(plan, kind)
    for name, expected in run_targets(plan, "numpy").items():
        torch.testing.assert_close(actual[name], expected, atol=1e-6 * (name == "heatmaps"), rtol=0)


def test_a_batch_is_one_upload_and_one_launch_per_kind(monkeypatch):
    launches, copies, copy = [], [], torch.Tensor.copy_
    monkeypatch.setattr(torch.Tensor, "copy_", lambda *a, **k: copies.append(1) or copy(*a, **k))
    arena = run_kernels(random_plan([2, 0, 3], 0), CPU, lambda name, *_: launches.append(name))
    assert (launches, len(copies)) == (list(kernels.NAMES[:4]), 1)
    assert {view.untyped_storage().data_ptr() for view in arena.values()} == {
        arena.buffer.data_ptr()
    }


def test_the_emulator_refuses_arguments_of_the_wrong_type():
    with pytest.raises(TypeError, match="transform_boxes"):
        emulated_launch()("transform_boxes", 1, (np.uint64(0), np.int64(1), *[np.uint64(0)] * 3))


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_kernels_compile_with_nvrtc(architecture):
    nvrtc = pytest.importorskip("cupy.cuda").nvrtc
    assert "#include" not in kernels.source()
    program = nvrtc.createProgram(kernels.source(), "kernels.cu", [], [])
    try:
        nvrtc.compileProgram(program, [f"--gpu-architecture={architecture}", *kernels.OPTIONS])
    finally:
        assert not nvrtc.getProgramLog(program).strip()
    assert all(name.encode() in nvrtc.getCUBIN(program) for name in kernels.NAMES)
