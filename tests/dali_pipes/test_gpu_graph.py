"""Checks the GPU graphs against DALI's operator registries, which needs no driver."""

import re

import pytest
import simulation
from helpers import PET_CONFIGS, ROOT, assert_same_batches, first_work

from dali_pipes import feed
from pet_loader import build_dataset

dali = pytest.importorskip("nvidia.dali")
graph = pytest.importorskip("dali_pipes.graph")

JITTER = {f"TRAIN__COLOR_JITTER__{k}": 0.2 for k in ("BRIGHTNESS", "CONTRAST", "SATURATION", "HUE")}
CHAINS = [
    ["color_jitter", "resize", "random_crop", "random_vertical_flip"],
    ["random_horizontal_flip", "random_crop", "resize"],
    ["ssd_crop_and_expand", "ssd_distort", "resize", "random_horizontal_flip"],
    [],
]


def gpu_pipeline(cfg, is_train, **options):
    return graph_of(first_work(build_dataset(cfg, is_train), 2, **options).pixels)


def graph_of(plans, **options):
    pipeline = dali.Pipeline(batch_size=2, num_threads=1, device_id=None)
    settings = graph.Settings(
        max_rows=2, threads=1, device_id=0, max_pixels=9, hw_decoder_load=0.5, **options
    )
    graph.define(pipeline, plans, feed.columns(plans), lambda: [], settings)
    return pipeline


def check(pipeline):
    """Returns the operators' names by device, once sure that no pixels come back to the host."""
    assert pipeline.serialize()
    registries = {
        "cpu": dali.backend.RegisteredCPUOps(),
        "mixed": dali.backend.RegisteredMixedOps(),
        "gpu": dali.backend.RegisteredGPUOps(),
    }
    used = {device: set() for device in registries}
    for operator in pipeline._ops:
        name, device = operator._op.schema.Name(), operator._op.device
        assert name in registries[device], f"{name} has no {device} version"
        for node in operator.inputs:
            assert node.device == "gpu" or node.source._op.device == "cpu", f"{name} reads back"
            assert node.device == "cpu" or device == "gpu", f"{name} reads back"
        used[device].add(name)
    return used


def check_ours(pipeline, plans=1):
    used = check(pipeline)
    decodes = "PeekImageShape" in used["cpu"]
    assert decodes <= len(used["mixed"]) <= decodes * plans and "CropMirrorNormalize" in used["gpu"]
    # Beside reading and checking headers, the host only routes and casts per-sample arguments.
    headers = {
        "PeekImageShape",
        "Slice",
        "Cat",
        "Reshape",
        "_TensorSubscript",
        "_ArithmeticGenericOp",
    }
    routing = {"ExternalSource", "io__file__Read", "_conditional__Split", "Cast"}
    assert used["cpu"] <= routing | headers | {"SubscriptDimCheck"}
    devices = [node.device for node in pipeline._graph_outputs]
    assert devices == ["gpu"] * plans + ["cpu"] * 2 * decodes * plans
    return used


@pytest.mark.parametrize("is_train", [True, False])
@pytest.mark.parametrize("name", PET_CONFIGS)
def test_shipped_configs_have_a_gpu_graph(name, is_train, make_cfg):
    used = check_ours(gpu_pipeline(make_cfg(name), is_train))
    assert used["mixed"] == (set() if name == "cifar" else {"decoders__Image"})


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("name", ["mask_rcnn", "pose_heatmap", "imagenet", "mosaic"])
def test_a_gpu_decodes_whole_rgb_files_unless_told_otherwise(name, windows, make_cfg):
    plans = first_work(build_dataset(make_cfg(name)), 2).pixels
    check_ours(pipeline := graph_of(plans, gpu_window_decoding=windows))
    (decoder,) = (own._op for own in pipeline._ops if own._op.device == "mixed")
    sliced = windows and name != "mask_rcnn"
    assert decoder.schema.Name() == ("decoders__ImageSlice" if sliced else "decoders__Image")
    assert decoder._init_args["output_type"] == dali.types.RGB
    assert decoder._init_args["jpeg_fancy_upsampling"] is not sliced


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["pose_heatmap", "imagenet", "mosaic"])
def test_window_decoding_gives_the_same_batches(name, make_loader):
    if not simulation.is_active():
        pytest.skip("it may crash a GPU's process, so gpu_check tries it in one of its own")
    windows = make_loader(name, "dali-gpu", DATA__GPU_WINDOW_DECODING=True, DATA__HW_DECODER_LOAD=1)
    assert_same_batches(windows, make_loader(name, "dali-gpu"))


@pytest.mark.parametrize("probability", [0.5, 1])
def test_no_thread_of_the_paste_kernel_starts_beyond_its_canvas(probability, make_cfg):
    """Its blocks start at multiples of 32 bytes, and each thread of a line looks up its patch."""
    cfg = make_cfg("mosaic", TRAIN__MOSAIC_PROB=probability)
    (plan,) = first_work(build_dataset(cfg), 12).pixels
    line_bytes = 3 * feed.columns([plan])["0/tile.canvas"][:, 1]
    assert (plan.mosaic.canvas_wh[:, 0] % 32).any() and len(line_bytes) > 12
    assert not (line_bytes % 32).any()


def test_only_one_file_uses_dalis_private_names():
    sources = {path.name: path.read_text() for path in (ROOT / "dali_pipes").rglob("*.py")}
    private = re.compile(r"\b(fn|[pP]ipeline)\._[a-z]")
    assert [name for name, text in sources.items() if private.search(text)] == ["private_api.py"]
    pins = re.findall(r"nvidia-dali-cuda\d+(.*)\"", (ROOT / "pyproject.toml").read_text())
    major, minor = map(int, dali.__version__.split(".")[:2])
    assert pins == [f">=2.4,<{major}.{minor + 1}"] * 2


@pytest.mark.parametrize("chain", CHAINS)
def test_every_step_has_a_gpu_graph(chain, make_cfg):
    cfg = make_cfg("faster_rcnn", TRAIN__TRANSFORMS=[*chain, "to_tensor"], **JITTER)
    check_ours(gpu_pipeline(cfg, True, dtype="float16", channels_last=True))


def test_the_check_refuses_a_graph_that_reads_back():
    pipeline = dali.Pipeline(batch_size=1, num_threads=1, device_id=None)
    with pipeline:
        images = dali.fn.decoders.image(dali.fn.external_source(name="files"), device="mixed")
        pipeline.set_outputs(dali.fn.flip(images.cpu()))
    with pytest.raises(AssertionError, match="reads back"):
        check(pipeline)
