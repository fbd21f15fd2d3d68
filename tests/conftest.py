import gc
import os
import sys
import threading
import time

import pytest
import simulation
import torch
from hypothesis import HealthCheck, settings
from marks import DALI_BACKENDS, NATIVE
from paths import CONFIGS, SHARED
from small_data import generate_shipped

from pet_loader import build_dataset, load_config, make_test_data_loader, make_train_data_loader

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


# Overrides that shrink the shipped configs whose sizes `TRAIN.RESIZE.SCALES` does not set.
SMALLER = {
    "reid": {"TEST.RESIZE.SCALE": [64, 32]},
    "reid_pk": {"TEST.RESIZE.SCALE": [64, 32], "DATA.SAMPLER.INSTANCES": 2},
    "rtdetr": {"TRAIN.RESIZE_BATCH.SIDES": [64, 96, 96, 128], "TEST.RESIZE.SCALE": [96, 96]},
    "detr": {"TRAIN.RESIZE_AND_CROP": {"SHORT_SIDES": [80, 120], "CROP_SIDES": [60, 100]}},
    "yolox": {f"TRAIN.{step}.SIZE": 96 for step in ("MOSAIC", "YOLOX_AFFINE", "LETTERBOX")},
    "lsj_copy_paste": {"TRAIN.EFFICIENT_DET_RESIZE_CROP.SIZE": 128},
    "deit": {"TRAIN.RANDOM_RESIZED_CROP.SIZE": 48, "TRAIN.MIX_BATCH.CLASSES": 10},
    "vitpose": {"TRAIN.SCALES": [[48, 64]], "KEYPOINT.PROB_SIZE": [12, 16]},
    "rtmpose": {"TRAIN.SCALES": [[48, 64]]},
    "semseg": {"TRAIN.RANDOM_CROP.CROP_SCALES": [[112, 112]]},
    "parsing": {"TRAIN.SCALES": [[192, 256]], "TEST.SCALE": [192, 256]},
}
# Tracing for coverage slows Python. These tests spend their time in code that is not counted.
UNTRACED = (
    *("tests/benchmarks/", "tests/config/", "tests/samplers/", "tests/structures/"),
    *("test_mutations.py", "test_mmagic_configs.py", "test_runner_training.py", "test_docs.py"),
    *("test_frameworks.py", "test_policies.py", "its_oracles_distribution", "test_toolboxes.py"),
    *("test_coco_runner.py", "test_pretrained.py", "test_consumers.py", "test_draws.py", "s3"),
    *("tests/cli/", "tests/datasets/", "test_sanitizers.py", "test_reference.py", "test_pins.py"),
    *("tests/pet/test_loader.py", "[native"),
    *("test_alignment.py", "test_resume.py", "test_pixels.py"),
)
# `scripts/test` leaves these to `.ci/run`. Most start processes, train, or draw many samples.
SLOW = (
    *("tests/benchmarks/", "test_nodes.py", "test_programs.py", "test_doctor.py", "process_ends"),
    *("test_simulation.py", "test_mutations.py", "test_sanitizers.py", "test_pretrained.py"),
    *("test_frameworks.py", "test_runner_training.py", "test_coco_runner.py", "_distribution"),
    *("test_mmagic_configs.py", "test_consumers.py", "_ranks_", "forked_child", "dali-cpu", "s3"),
)


def pytest_itemcollected(item):
    if any(part in item.nodeid for part in SLOW):
        item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # or each full collection would walk through all of torch again


def pytest_runtest_setup(item):
    for marker in item.iter_markers("reference"):
        if not marker.kwargs["needs"].exists():
            pytest.skip(f"{marker.kwargs['needs'].relative_to(SHARED.parent)} is not at hand")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no GPU; scripts/gpu_check --simulate runs this")
    if (marker := item.get_closest_marker("real_gpu")) and simulation.is_active():
        pytest.skip(f"only a real GPU can judge this: {marker.args[0]}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI, with the shared material at hand, a test against it must not skip."""
    report = yield
    is_due = os.getenv("CI") == "true" and SHARED.is_dir() and item.get_closest_marker("reference")
    needs_a_gpu = item.get_closest_marker("gpu") and not torch.cuda.is_available()
    if report.skipped and is_due and not needs_a_gpu and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"A reference test may not skip in CI. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Hides any GPU from the tests that are not marked for one, and from their child processes."""
    with pytest.MonkeyPatch.context() as patch:
        if torch.cuda.is_available() and not item.get_closest_marker("gpu"):
            torch.cuda.init()  # it reads the variable only once
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            patch.setattr(torch.cuda, "is_available", lambda: False)
        return (yield)


@pytest.fixture(params=["opencv", NATIVE, *DALI_BACKENDS])
def backend(request):
    return request.param


@pytest.fixture(params=["numpy", "emulated", pytest.param("cupy", marks=pytest.mark.gpu)])
def executor(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    os.environ["PET_LOADER_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    for name in "PET_DATA_DIR", "RANK", "WORLD_SIZE", "LOCAL_RANK":
        os.environ.pop(name, None)
    os.environ.pop("COVERAGE_PROCESS_START", None)  # a traced child imports torch slowly


@pytest.fixture(autouse=True)
def untraced_where_it_adds_nothing(request):
    coverage = sys.modules.get("coverage")
    tracer = coverage and coverage.Coverage.current()
    if tracer is None or not any(part in request.node.nodeid for part in UNTRACED):
        yield
        return
    tracer.stop()
    yield
    tracer.start()


@pytest.fixture(autouse=True)
def no_thread_is_left():
    earlier = set(threading.enumerate())  # of a test that has failed for them already
    yield
    ours = [
        new for new in set(threading.enumerate()) - earlier if new.name.startswith("pet-loader")
    ]
    deadline = time.monotonic() + 30
    for thread in ours:  # `close` waits only a second for a batch in the making
        thread.join(max(deadline - time.monotonic(), 0))
    assert not [thread.name for thread in ours if thread.is_alive()]


@pytest.fixture(autouse=True)
def no_simulated_fault_is_left():
    yield
    if streams := sys.modules.get("simulation.streams"):
        streams.raise_faults()


@pytest.fixture(scope="session")
def data_root(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    generate_shipped(root)
    return root


@pytest.fixture
def make_cfg(data_root):
    """Returns a shipped config on the generated data, made small. `A__B=1` overrides A.B."""

    def make(name="mask_rcnn", backend="opencv", **overrides):
        keys = {
            "DATA.ROOT": data_root,
            "DATA.BACKEND": backend,
            "DATA.LOADER_THREADS": 2,
            "TRAIN.BATCH_SIZE": 4,
            "TRAIN.RESIZE.SCALES": [96, 128],
            "TEST.RESIZE.SCALE": 96,
            "SOLVER.SCHEDULER.TOTAL_EPOCHS": None,
            "SOLVER.SCHEDULER.TOTAL_ITERS": 6,
        }
        keys |= SMALLER.get(name, {})
        keys |= {key.replace("__", "."): value for key, value in overrides.items()}
        return load_config(CONFIGS / f"{name}.yaml", [x for pair in keys.items() for x in pair])

    return make


@pytest.fixture
def make_loader(make_cfg):
    loaders = []

    def make(*arguments, train=True, options=None, **overrides):
        cfg = make_cfg(*arguments, **overrides)
        builder = make_train_data_loader if train else make_test_data_loader
        loaders.append(builder(cfg, build_dataset(cfg, train), **(options or {})))
        return loaders[-1]

    yield make
    for loader in loaders:
        loader.close()
