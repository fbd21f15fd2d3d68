import loading
import numpy as np
import pytest
import torch
from emulation import emulated_launch
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import CPU, run_targets

from dali_pipes import kernels
from dali_pipes.kernels.erase import NOISE_LENGTH, OFFSETS, erase_on_host
from dali_pipes.kernels.targets import run_kernels
from dali_pipes.layers import Layer, Rasterized, Runs, Sampled
from dali_pipes.target_plan import OP_WIDTH, Heatmaps, Op, TargetPlan
from pet_loader._base.ragged import starts_of
from pet_loader._plan.run_table import RunTable
from pet_loader.engine._annotations import AnnotationWork

on_kernels = pytest.mark.parametrize(
    "kind", ["emulated", pytest.param("cupy", marks=pytest.mark.gpu)]
)


def random_plan(counts, seed, sigma=2.0):
    rng, rows, objects = np.random.default_rng(seed), len(counts), sum(counts)
    ops = rng.uniform(0.5, 1.5, (rows, 5, OP_WIDTH))
    ops[..., 0] = rng.choice([op for op in Op if op <= Op.AFFINE], (rows, 5))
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
        joint_labels=Heatmaps(size_wh=(22, 30), image_wh=(96, 64), sigma=sigma),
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
    kinds = ["transform_boxes", "transform_keypoints", "transform_vertices", "draw_heatmaps"]
    assert (launches, len(copies)) == (kinds, 1)
    start = arena.buffer.data_ptr()
    assert all(0 <= view.data_ptr() - start < len(arena.buffer) for view in arena.values())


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


def dense_plan(sources, size_wh, dtype=np.uint8):
    stacks = {
        "first": ((0, 3, 3), np.dtype(np.uint8)),
        "out": ((len(sources), *size_wh[::-1]), np.dtype(dtype)),
    }
    layers = [Layer("out", plane, source) for plane, source in enumerate(sources)]
    ops = np.zeros((1, 0, OP_WIDTH), np.float32)
    return TargetPlan(ops=ops, object_starts=np.zeros(2, int), dense=stacks, layers=layers)


@on_kernels
@settings(max_examples=150)
@given(
    seed=st.integers(0, 9999),
    grid=st.sampled_from([0.01, 0.1, 0.5, 1]),
    width=st.sampled_from([1, 40, 150]),
)
def test_polygons_get_pycocotools_pixels_exactly(kind, seed, grid, width):
    rng, sources = np.random.default_rng(seed), []
    for rings in 0, 1, 3:
        counts = rng.integers(3, 9, rings)
        vertices = np.round(rng.uniform(-15, [width + 15, 60], (counts.sum(), 2)) / grid) * grid
        bounds = (0, 0, width, 45) if seed % 3 else (width // 4, 9, width - width // 3, 30)
        sources.append(
            Rasterized(
                vertices=vertices.astype(np.float32), ring_starts=starts_of(counts), bounds=bounds
            )
        )
    plan = dense_plan(sources, (width, 45))
    assert torch.equal(run_targets(plan, kind)["out"], run_targets(plan, "numpy")["out"])


@on_kernels
@given(seed=st.integers(0, 999), width=st.sampled_from([1, 40, 150]))
def test_runs_give_their_masks_back(kind, seed, width):
    shares = np.array([0, 0.02, 0.5, 0.98, 1])[:, None, None]
    masks = (np.random.default_rng(seed).random((5, 45, width)) < shares).astype(np.uint8)
    runs = [RunTable.of_pixels(mask, 0, 0, 0).split(1)[0] for mask in masks]
    plan = dense_plan([Runs(some, (width, 45)) for some in runs], (width, 45))
    for executor in kind, "numpy":
        assert np.array_equal(run_targets(plan, executor)["out"], masks)


@on_kernels
@given(seed=st.integers(0, 999), dtype=st.sampled_from([np.uint8, np.float32, np.int64]))
def test_sampled_planes_match_numpy(kind, seed, dtype):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 256, (20, 30), np.uint8)
    xs, ys = (np.linspace(*rng.uniform(-9, 39, 2), count, dtype=np.float32) for count in (90, 70))
    shear = tuple(np.linspace(0, rng.uniform(-50, 50), n, dtype=np.float32) for n in (70, 90))
    sources = [
        Sampled(pixels=labels, xs=xs, ys=ys, fill=255),
        Sampled(pixels=labels[2:, 3:], xs=xs, ys=ys, shear=shear, fill=7),
        Sampled(pixels=labels % 2, xs=xs, ys=ys, smooth=True),
        Sampled(pixels=labels[:0], xs=xs, ys=ys),
    ]
    plan = dense_plan(sources, (90, 70), dtype)
    assert torch.equal(run_targets(plan, kind)["out"], run_targets(plan, "numpy")["out"])


@on_kernels
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_erasing_matches_numpy(kind, dtype, layout):
    table = [
        [3, 1, 150, 110, 2, NOISE_LENGTH - 99],
        [0, 5, 9, 2, 1, 7],
        [4, 4, 3, 3, 0, 0],
        [1, 1, 0, 0, 2, 0],
    ]
    table = np.hstack([table, [[0, 0, 0, 1, 1, 1], [1, -2, 3, 0.5, 2, 4]] * 2], dtype=np.float32)
    table[2, OFFSETS] = 7, 8, 6
    images = torch.full((4, 3, 120, 160), 9, dtype=dtype).contiguous(memory_format=layout)
    work = AnnotationWork(random_plan([0] * 4, 0), erased=table)

    def run(device, launch):
        batch = images.to(device, copy=True)
        return {**work.on_device([], [batch], device, launch), "images": batch}

    actual = loading.on_kernels(kind, run)["images"]
    erase_on_host(images.numpy(), table)
    assert images[2, :, 5, 5].tolist() == [7, 8, 6]
    torch.testing.assert_close(
        actual, images, atol=1e-5, rtol=1e-3 if dtype == torch.float16 else 1e-5
    )
