"""`throughput.py`, and what it measures with. No test depends on how fast anything is."""

import json
import os
import shutil
import subprocess
import sys
from itertools import repeat

import pytest
from loading import CPU
from paths import CONFIGS, ROOT
from programs import TORCHRUN, run

from benchmarks import peers, throughput
from benchmarks.harness import data, measure
from benchmarks.harness.apart import run_apart
from benchmarks.harness.compare import Comparison, Request
from benchmarks.harness.latency import slow_environment
from benchmarks.harness.measure import Trial
from benchmarks.reports import report
from benchmarks.systems import pet, read_config
from pet_loader import build_dataset
from pet_loader._synthetic import generate
from pet_loader.engine._placement import why_unavailable

SHORT = "--backend", "opencv", "--batch-size", 4, "--threads", 1, "--repeats", 1, "--seconds", 0
NEEDS_COMPILER = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.fixture(autouse=True)
def small_data(monkeypatch):
    monkeypatch.setenv("PET_LOADER_CACHE", os.environ["PET_LOADER_CACHE"])  # which they move
    monkeypatch.setattr(data, "_GENERATED", 4)
    monkeypatch.setattr(data, "LEAST_ENTRIES", 20)


@pytest.fixture
def benchmark(tmp_path):
    def results(config, *options):
        words = *SHORT, "--config", CONFIGS / f"{config}.yaml", "--json", tmp_path / "r.json"
        throughput.main(list(map(str, (*words, *options))))
        return json.loads((tmp_path / "r.json").read_text())

    return results


def scripted(monkeypatch, rate_of):
    """Replaces each timing by `rate_of(contender)`, and returns the list of those timed."""
    timed = []

    def time(_, entry):
        timed.append(entry)
        return [Trial(rate_of(entry), 1.0, 1.0, None, images=1, delayed_reads=1)]

    monkeypatch.setattr(Comparison, "_time", time)
    return timed


def test_each_rank_and_the_sum_are_reported(tmp_path):
    options = "--config", "configs/cifar.yaml", "--json", tmp_path / "r.json"
    done = run(*TORCHRUN, "benchmarks/throughput.py", *SHORT, *options)
    assert "generated data" in done.stdout and "pet-baseline rank 1" in done.stdout
    whole = json.loads((tmp_path / "r.json").read_text())
    ours, baseline = whole["results"].values()
    assert ours["images_per_s"] == pytest.approx(sum(r["images_per_s"] for r in ours["ranks"]))
    assert ours["ratio"] == pytest.approx(ours["images_per_s"] / baseline["images_per_s"])
    assert whole["samples"] >= 2000


def test_a_missing_folder_is_named(benchmark, tmp_path):
    with pytest.raises(SystemExit, match=str(tmp_path)):
        benchmark("mask_rcnn", "--data-root", tmp_path)


def test_a_few_class_folders_stand_in_for_imagenet(benchmark, tmp_path, monkeypatch):
    generate(tmp_path, ["imagenet1k_2017_train"], train=3, val=3)
    (tmp_path / "ILSVRC2017").rename(tmp_path / "imagefolder")
    monkeypatch.setitem(peers.PEERS, peers.SPDL, ("with_spdl", "no_such_package"))
    options = "--peer", "floor", "--peer", "spdl", "--consumer"
    whole = benchmark("imagenet", "--data-root", tmp_path, *options)
    assert (whole["data"], whole["samples"], whole["batch_size"]) == (str(tmp_path), 21, 4)
    assert list(whole["results"]) == ["opencv", "floor", "pet-baseline"]
    assert "not installed" in whole["missing"]["spdl"]
    ours, step = whole["results"]["opencv"], whole["consumer"]["opencv"]
    assert "plan" in ours["stage_s"] and not whole["results"]["floor"]["stage_s"]
    assert step["ratio"] == pytest.approx(step["step_ms"] / step["preloaded_step_ms"])


def test_what_the_data_root_lacks_can_be_generated(benchmark, tmp_path):
    whole = benchmark("parsing", "--data-root", tmp_path, "--generate-missing")
    assert whole["data"].startswith("generated") and whole["results"]["opencv"]["ratio"] > 0
    assert [path.name for path in tmp_path.iterdir()] == ["r.json"]


@pytest.mark.parametrize("name", ["mask_rcnn", "pose_heatmap", "reid"])
def test_repeated_entries_are_the_same_files_in_one_dataset(name, tmp_path):
    def files(dataset):
        items = [dataset.get_img_info(idx)["file_name"] for idx in range(len(dataset))]
        return sorted(os.path.realpath(os.path.join(dataset.root, item)) for item in items)

    cfg = read_config(CONFIGS / f"{name}.yaml", ["DATA.ROOT", tmp_path / "data"])[1]
    generate(tmp_path / "data", cfg.TRAIN.DATASETS, train=3, val=1)
    once = files(build_dataset(cfg))
    options = {"data_root": tmp_path / "data", "scratch": tmp_path, "threads": 1}
    longer, _, samples, _ = pet.prepare(cfg, batch_size=3 * len(once) + 20, **options)
    assert samples >= 3 * len(once) + 20
    assert files(build_dataset(longer)) == sorted(once * (samples // len(once)))


@pytest.mark.parametrize(
    ("config", "system"),
    [
        ("ssd", "pet"),
        ("siamfcpp", "tracking"),
        ("cyclegan", "generative"),
        ("semantickitti", "pointcloud"),
    ],
)
def test_each_config_finds_its_system(config, system):
    assert read_config(CONFIGS / f"{config}.yaml", [])[0] == system


def test_the_other_systems_take_overrides_but_no_peers(benchmark):
    file = CONFIGS / "cyclegan.yaml"
    raw = read_config(file, ["train_dataloader.batch_size", "7"])[1]
    assert raw["train_dataloader"]["batch_size"] == 7
    with pytest.raises(ValueError, match=r"Unknown key in overrides: train_dataloader\.size"):
        read_config(file, ["train_dataloader.size", "7"])
    with pytest.raises(SystemExit, match="for Pet's configs"):
        benchmark("cyclegan", "--peers")


@pytest.mark.parametrize(("limit_s", "repeats"), [(600, 3), (0, 1)])
def test_a_peer_keeps_its_best_setting_while_time_allows(limit_s, repeats, tmp_path, monkeypatch):
    timed = scripted(monkeypatch, lambda entry: 10 * entry.workers)
    options = {"backends": ["opencv"], "peers": [peers.OPENCV], "threads": 2, "time_limit": limit_s}
    results = Comparison(Request(config=CONFIGS / "imagenet.yaml", **options), tmp_path).run()
    peer = results["results"][peers.OPENCV]
    assert (peer["settings"]["workers"], peer["min_images_per_s"], peer["ratio"]) == (3, 30, 1.5)
    assert peer["repeats"] == repeats
    assert len(timed) == 3 * repeats + len(peer["tried"]) - 1


def test_a_loader_that_fails_costs_no_other_its_figures(benchmark, tmp_path, monkeypatch):
    def rate_of(entry):
        if entry.name == "floor":
            raise RuntimeError("It broke.")
        return 50

    scripted(monkeypatch, rate_of)
    with pytest.raises(SystemExit, match="It broke"):
        benchmark("imagenet", "--peer", "floor")
    whole = json.loads((tmp_path / "r.json").read_text())
    assert (list(whole["results"]), list(whole["failed"])) == (
        ["opencv", "pet-baseline"],
        ["floor"],
    )


@NEEDS_COMPILER
def test_latency_is_held_against_the_usual_threads_without_it(benchmark, monkeypatch):
    timed = scripted(monkeypatch, lambda entry: 60 if entry.start_env else 80)
    whole = benchmark("cifar", "--latency-ms", 5, "--no-baseline")
    assert [entry.cfg.DATA.LOADER_THREADS for entry in timed] == [1, 8]
    assert timed[1].start_env["SLOW_READS_US"] == "5000"
    assert whole["latency"]["results"]["opencv"]["ratio"] == 0.75


def test_the_sweep_changes_one_key_at_a_time_and_survives_a_crash(tmp_path, monkeypatch):
    def rate(entry):
        if entry.cfg.DATA.HW_DECODER_LOAD == 0.9:
            raise RuntimeError("its process failed")
        return 1

    timed = scripted(monkeypatch, rate)
    monkeypatch.setattr("benchmarks.harness.compare.choose_backend", lambda *_: "dali-gpu")
    request = Request(config=CONFIGS / "cifar.yaml", sweep=True, threads=16)
    points = Comparison(request, tmp_path).run()["sweep"]
    keys = "LOADER_THREADS", "HW_DECODER_LOAD", "DALI_QUEUE_DEPTH"
    assert [tuple(entry.cfg.DATA[key] for key in keys) for entry in timed] == [
        *((16, load, 3) for load in (None, 0.3, 0.9)),
        *((16, None, depth) for depth in (2, 4)),
        *((threads, None, 3) for threads in (8, 4)),
    ]
    assert [point["change"] for point in points if "failed" in point] == [
        "DATA.HW_DECODER_LOAD 0.9"
    ]
    assert sum("images_per_s" in point for point in points) == 6


_READS = """
import sys
from benchmarks.harness.latency import delayed_reads
def count(read):
    before = delayed_reads()
    read()
    print(delayed_reads() - before)
image, text, dali = sys.argv[1:]
count(lambda: open(image, "rb", buffering=0).read())
count(lambda: open(text, "rb").read())
if dali:
    import numpy as np
    from nvidia.dali import Pipeline, fn
    with Pipeline(3, 2, None, prefetch_queue_depth=1) as pipeline:
        paths = np.frombuffer(image.encode(), np.uint8)
        pipeline.set_outputs(fn.io.file.read(paths, dont_use_mmap=True))
    count(pipeline.run)
"""


@NEEDS_COMPILER
def test_each_read_of_an_image_is_delayed_once_in_python_and_in_dali(tmp_path):
    files = tmp_path / "image.JPEG", tmp_path / "notes.json"
    for file in files:
        file.write_bytes(bytes(300_000))
    dali = "" if why_unavailable("dali-cpu", CPU) else "dali"
    environment = os.environ | slow_environment(1, tmp_path)
    command = sys.executable, "-c", _READS, *files, dali
    counts = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    assert counts.split() == ["1", "0", "3"][: 3 if dali else 2]


def test_a_timing_covers_whole_rounds():
    assert measure.rate(repeat(5), 3, CPU, 0, least=2)[0] == 30


def test_ranks_add_up_and_repeats_give_their_median():
    def trial(rate, gpu):
        return Trial(rate, 2.0, 100.0, gpu, images=10, stage_s={"plan": 0.5})

    repeats = [[trial(rate, rate), trial(1, None)] for rate in (9, 99, 19)]
    result = report.summarize({"opencv": repeats})["opencv"]
    assert (result["images_per_s"], result["peak_host_mib"], result["peak_gpu_mib"]) == (
        20,
        200,
        99,
    )
    assert (result["images"], result["stage_s"]) == (60, {"plan": 3.0})


def test_a_run_that_fails_is_an_error_and_not_a_wait():
    with pytest.raises(RuntimeError, match="process failed"):
        run_apart(int)
