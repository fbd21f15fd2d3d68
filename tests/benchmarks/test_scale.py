"""The scale benchmark's data, probes and verdicts."""

import os
import threading
import tracemalloc

import numpy as np
import pytest
from pycocotools.coco import COCO
from small_data import small_coco, write_coco

from benchmarks import scale, scale_rle
from benchmarks.harness import scale_probes
from benchmarks.harness.scale_data import write_annotations, write_pictures
from pet_loader.datasets import COCODataset

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scale")
    write_pictures(folder)
    write_annotations(folder / "ann.json", 700, 5000, polygons=True)
    return scale_probes.Case("mask_rcnn", folder / "ann.json", folder, folder / "cache", "opencv")


def test_the_index_holds_what_pycocotools_reads(case):
    coco, index = COCO(case.file), COCODataset(case.pictures, case.file, ["mask"])._index
    records = [record for key in sorted(coco.imgs) for record in coco.imgToAnns[key]]
    assert index.ann_ids.tolist() == [record["id"] for record in records] and len(records) == 5000
    np.testing.assert_array_equal(index.boxes_xywh, np.float32([r["bbox"] for r in records]))
    flat = [v for r in records if not r["iscrowd"] for ring in r["segmentation"] for v in ring]
    np.testing.assert_array_equal(index.rings(np.arange(5000)).vertices.ravel(), np.float32(flat))
    crowds = np.flatnonzero(index.crowd)
    assert len(crowds) > 20
    assert all(index.text("rle", i) == coco.annToRLE(records[i])["counts"] for i in crowds)


@pytest.mark.skipif(not os.path.exists("/proc/self/smaps_rollup"), reason="it needs Linux")
def test_the_probes_fill_the_table(case, monkeypatch):
    monkeypatch.setenv("PET_LOADER_CACHE", "")  # the probes set it
    ours, peer = scale_probes.start_up(case, 2), scale_probes.load_in_pycocotools(case)
    assert ours["objects"] == peer["objects"] == 5000 and ours["batch_cpu_ms"] > 0
    pss = scale_probes.rank_pss_mib(case, 1, threading.Barrier(1))
    peer |= {"seconds": 10 * ours["seconds"], "peak_mib": 1, "kept_mib": 1}
    coco = {"cold": ours, "warm": ours, "pycocotools": peer, "pss_mib": [pss], "file_mb": 2}
    warm, _, cold, *_ = scale.table({"coco": coco, "rows": scale.rows({"coco": coco})}).split("\n")[
        1:
    ]
    assert warm.split()[-3:] == ["0.100", "0.05", "MISSED"]
    assert cold.split()[-3:] == ["0.100", "0.5", "met"]


def index_bytes(dataset):
    return sum(array.nbytes for array in dataset._index._arrays.values())


def test_masks_that_are_not_wanted_are_not_read(case, monkeypatch):
    with_masks = index_bytes(COCODataset(case.pictures, case.file, ["mask"]))
    monkeypatch.setattr("pet_loader.datasets._parse_masks._rles", None)
    assert index_bytes(COCODataset(case.pictures, case.file, ["bbox"])) < with_masks / 3


def test_one_large_record_takes_only_its_own_room(tmp_path):
    file, long = small_coco([(64, 48)] * 5000), "x" * 4000
    for record in file["annotations"]:
        del record["keypoints"]
    file["images"][0].update(id=long, file_name=long)
    file["annotations"][0].update(id=long, image_id=long, keypoints=[9, 9, 2] * 1000)
    root, path = write_coco(tmp_path, file, images=False)
    tracemalloc.start()
    try:
        dataset = COCODataset(root, path, ["keypoints"], filter_empty_ann=False)
        dataset._identity()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert dataset.ids[-1] == long and peak < 5000 * len(long) / 2
    assert index_bytes(dataset) < path.stat().st_size


def test_the_rle_benchmark_indexes_each_kind_of_file(monkeypatch, capsys):
    monkeypatch.setenv("PET_LOADER_CACHE", "")  # the benchmark sets it
    monkeypatch.setattr(scale_rle.gc, "collect", int)  # it is slow in a process with torch
    scale_rle.main(["--size", "0.01"])
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:]]
    assert [row[2] for row in rows] == ["600", "300", "80", "200"]
