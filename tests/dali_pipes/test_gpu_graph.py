"""Checks the GPU graphs against DALI's operator registries, which needs no driver."""

import re

import pytest
import simulation
from comparing import assert_same_batches
from loading import first_work
from paths import PET_CONFIGS, ROOT

from pet_loader import build_dataset

dali = pytest.importorskip("nvidia.dali")
graphs = pytest.importorskip("gpu_graphs")

JITTER = {f"TRAIN__COLOR_JITTER__{k}": 0.2 for k in ("BRIGHTNESS", "CONTRAST", "SATURATION", "HUE")}
CHAINS = [
    ["color_jitter", "resize", "random_crop", "random_vertical_flip"],
    ["random_horizontal_flip", "random_crop", "resize"],
    ["ssd_crop_and_expand", "ssd_distort", "resize", "random_horizontal_flip"],
    [],
]


def gpu_pipeline(cfg, is_train, **options):
    return graphs.graph_of(first_work(build_dataset(cfg, is_train), 2, **options).pixels)


@pytest.mark.parametrize("is_train", [True, False])
@pytest.mark.parametrize("name", PET_CONFIGS)
def test_shipped_configs_have_a_gpu_graph(name, is_train, make_cfg):
    used = graphs.check_ours(gpu_pipeline(make_cfg(name), is_train))
    assert used["mixed"] == (set() if name == "cifar" else {"decoders__Image"})


@pytest.mark.parametrize("windows", [False, True])
@pytest.mark.parametrize("name", ["mask_rcnn", "pose_heatmap", "imagenet", "mosaic"])
def test_a_gpu_decodes_whole_rgb_files_unless_told_otherwise(name, windows, make_cfg):
    plans = first_work(build_dataset(make_cfg(name)), 2).pixels
    graphs.check_ours(pipeline := graphs.graph_of(plans, gpu_window_decoding=windows))
    (decoder,) = (node._op for node in pipeline._ops if node._op.device == "mixed")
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
    graphs.check_ours(gpu_pipeline(cfg, True, dtype="float16", channels_last=True))


def test_the_check_refuses_a_graph_that_reads_back():
    pipeline = dali.Pipeline(batch_size=1, num_threads=1, device_id=None)
    with pipeline:
        images = dali.fn.decoders.image(dali.fn.external_source(name="files"), device="mixed")
        pipeline.set_outputs(dali.fn.flip(images.cpu()))
    with pytest.raises(AssertionError, match="reads back"):
        graphs.check(pipeline)
