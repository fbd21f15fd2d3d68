"""A folder, a zip, a tar, a web server and a bucket give the same batches, in every dialect."""

import json
import os
import pickle
import shutil
import threading
from itertools import islice
from urllib.parse import quote

import pytest
import torch
from commands import command
from comparing import assert_same_batches, rerun_levels
from openmmlab_helpers import assert_same
from paths import CONFIGS
from stores import packed
from torchvision.transforms import v2

from pet_loader import DataLoader, openmmlab, tracking
from pet_loader._base import locations
from pet_loader._io import storage
from pet_loader.datasets import ImageFolderDataset, RecordDataset, YOLODataset

TO_TENSOR = v2.Compose([v2.Resize((24, 24)), v2.ToImage(), v2.ToDtype(torch.float32)])


@pytest.mark.parametrize("name", ["mask_rcnn", "imagenet", "semseg"])
def test_pets_batches_are_the_same_and_a_state_moves(name, root, folder, make_loader):
    keys = {"SOLVER__SCHEDULER__TOTAL_ITERS": 3, "TRAIN__BATCH_SIZE": 2}
    from_files = make_loader(name, DATA__ROOT=folder, **keys)
    expected = list(from_files)
    next(iter(from_files))
    elsewhere = make_loader(name, DATA__ROOT=root, **keys)
    elsewhere.load_state_dict(json.loads(json.dumps(from_files.state_dict())))
    assert_same_batches(elsewhere, expected[1:])


@pytest.mark.parametrize("name", ["faster_rcnn", "mosaic"])
@pytest.mark.parametrize("root", ["zip", "http"], indirect=True)
def test_every_back_end_takes_contents(name, root, folder, backend, make_loader):
    keys = {"SOLVER__SCHEDULER__TOTAL_ITERS": 3, "TRAIN__BATCH_SIZE": 2}
    ours, expected = (make_loader(name, backend, DATA__ROOT=at, **keys) for at in (root, folder))
    assert_same_batches(ours, expected, levels=rerun_levels(backend))
    assert ours.stats()["stage_s"]["reading"] > 0 == expected.stats()["stage_s"]["reading"]


def test_each_file_is_asked_for_once_and_many_at_a_time(web, backend, make_loader):
    loader = make_loader("faster_rcnn", backend, DATA__ROOT=f"{web.url}/data")
    together = threading.Barrier(18)  # all of three epochs

    def wait(_):
        together.wait(30)

    web.faults[".jpg"], web.requests = wait, []
    assert len(list(loader)) == 6 and len(web.requests) == 18


@pytest.mark.parametrize(("name", "inner"), [("cyclegan", "unpaired"), ("semantickitti", "kitti")])
def test_openmmlabs_batches_are_the_same_and_a_state_moves(name, inner, root, folder):
    def loader_at(place):
        block = openmmlab.load_config(CONFIGS / f"{name}.yaml")["train_dataloader"]
        block["dataset"]["data_root"] = f"{place}/{inner}"
        return openmmlab.build_dataloader(block | {"batch_size": 1})

    with loader_at(folder) as from_files, loader_at(root) as elsewhere:
        expected = list(islice(from_files, 3))
        next(iter(from_files))
        elsewhere.load_state_dict(from_files.state_dict())
        for batch, other in zip(elsewhere, expected[1:], strict=False):
            assert_same(batch["inputs"], other["inputs"])


def test_mmdets_batches_are_the_same(root, folder, monkeypatch):
    monkeypatch.setitem(openmmlab._scope.sys.modules, "mmcv._ext", None)
    steps = [{"type": name} for name in ("LoadImageFromFile", "LoadAnnotations", "PackDetInputs")]
    steps[-1]["meta_keys"] = ["img_id"]
    dataset = {"type": "CocoDataset", "pipeline": steps, "data_prefix": {"img": "train2017"}}
    dataset |= {"ann_file": "annotations/instances_train2017.json"}
    dataset |= {"metainfo": {"classes": ("person", "leaf", "puddle")}}
    blocks = (
        {"dataset": dataset | {"data_root": f"{place}/coco"}, "sampler": {"type": "DefaultSampler"}}
        for place in (root, folder)
    )
    assert_same(*(list(openmmlab.build_dataloader(block, scope="mmdet")) for block in blocks))


def test_tracking_pairs_are_the_same(root, folder):
    def first_batch(place):
        overrides = ["sampler.submodules.dataset.GOT10kDataset.dataset_root", f"{place}/got10k"]
        cfg = tracking.load_config(CONFIGS / "siamfcpp.yaml", [*overrides, "minibatch", 2])
        with tracking.build_dataloader("track", cfg) as loader:
            return next(iter(loader))

    assert_same(first_batch(root), first_batch(folder))


def test_records_may_name_files_under_a_root(root, folder):
    names = sorted(path.name for path in (folder / "coco/train2017").iterdir())
    ours, expected = (
        RecordDataset(
            zip(names, "abcabc", strict=True), f"{at}/coco/train2017", transform=TO_TENSOR
        )
        for at in (root, folder)
    )
    torch.testing.assert_close(*(list(DataLoader(d, 4, strict=True)) for d in (ours, expected)))
    locations._hosts.clear()  # as in a spawned worker
    torch.testing.assert_close(pickle.loads(pickle.dumps(ours))[3], expected[3])


def test_yolos_layout_is_read_from_its_download(folder, copy_on_web, tmp_path):
    shutil.copytree(folder / "coco/train2017", tmp_path / "signs/train/images")
    (tmp_path / "signs/train/labels").mkdir()
    for image in (tmp_path / "signs/train/images").iterdir():
        (tmp_path / f"signs/train/labels/{image.stem}.txt").write_text("0 0.5 0.5 0.2 0.4")
    (tmp_path / "signs/data.yaml").write_text("train: ../train/images\nnames: [stop]")
    archive = packed(tmp_path / "signs", "zip", tmp_path / "signs")
    expected = YOLODataset(tmp_path / "signs", "train", transforms=TO_TENSOR)
    for place in (
        archive,
        f"{copy_on_web.url}/signs.zip/data.yaml",
        f"{copy_on_web.url}/signs/data.yaml",
    ):
        torch.testing.assert_close(
            YOLODataset(place, "train", transforms=TO_TENSOR)[4], expected[4]
        )


def test_cocos_downloads_need_no_unpacking(folder, tmp_path, copy_on_web, make_loader):
    (coco := tmp_path / "coco").mkdir()
    shutil.make_archive(coco / "train2017", "zip", folder / "coco", "train2017")
    shutil.make_archive(coco / "annotations_trainval2017", "zip", folder / "coco", "annotations")
    expected = list(make_loader(DATA__ROOT=folder))
    for place in tmp_path, copy_on_web.url:
        assert_same_batches(make_loader(DATA__ROOT=place), expected)


def test_check_and_preview_read_there(root, tmp_path):
    keys = (
        "DATA.ROOT",
        root,
        "TEST.DATASETS",
        "[]",
        "TRAIN.BATCH_SIZE",
        2,
        "TRAIN.RESIZE.SCALES",
        64,
    )
    status, out, _ = command("check", "faster_rcnn", "--json", *keys)
    assert status == 0 and json.loads(out)["datasets"][0]["files_read"] == 6
    assert command("preview", "faster_rcnn", "-o", tmp_path / "sheet.png", *keys)[0] == 0


def test_a_listing_has_all_of_a_buckets_pages_and_notices_a_new_file(s3, folder):
    image = next((folder / "coco/train2017").iterdir()).read_bytes()[:700]
    s3.pipe({f"bucket/many/a/{number}.jpg": image for number in range(1001)})
    assert len(ImageFolderDataset("s3://bucket/many")) == 1001
    s3.pipe("bucket/many/b/new one#1?.jpg", image)
    assert ImageFolderDataset("s3://bucket/many").samples[-1] == (
        "s3://bucket/many/b/new one#1?.jpg",
        1,
    )


def test_odd_names_are_escaped_on_the_web(folder, copy_on_web, tmp_path):
    image = next((folder / "coco/train2017").iterdir())
    (tmp_path / "my photos/é").mkdir(parents=True)
    shutil.copy(image, tmp_path / "my photos/é/50%20 #1?.jpg")
    for written in "my photos", "my%20photos":
        dataset = ImageFolderDataset(f"{copy_on_web.url}/{written}", load_bytes=True)
        assert dataset.classes == ["é"] and dataset.pull_image(0) == image.read_bytes()


def test_a_url_that_a_file_lists_is_an_escaped_one(folder, copy_on_web, tmp_path, make_loader):
    path = tmp_path / "data/coco/annotations/instances_train2017.json"
    file, images = json.loads(path.read_text()), tmp_path / "my set/images"
    shutil.copytree(tmp_path / "data/coco/train2017", images)
    for image in file["images"]:
        odd = (images / image["file_name"]).rename(images / f"é 5%20{image['file_name']}")
        image["file_name"] = f"{copy_on_web.url}/my%20set/images/{quote(odd.name)}"
    path.write_text(json.dumps(file))
    assert_same_batches(
        make_loader(DATA__ROOT=f"{copy_on_web.url}/data"), make_loader(DATA__ROOT=folder)
    )

    urls = [image["file_name"] for image in file["images"]]
    sizes = [(image["width"], image["height"]) for image in file["images"]]
    root = f"{copy_on_web.url.replace('://', '://me:hunter2@')}/my%20set"
    copy_on_web.requests.clear()
    assert [
        image.size for image, _ in RecordDataset(zip(urls, "aabbcc", strict=True), root)
    ] == sizes
    assert all(headers["Authorization"] for _, headers in copy_on_web.requests)


@pytest.mark.parametrize("source", ["images", "list.txt"])
def test_yolos_files_are_asked_for_as_its_yaml_is(source, folder, copy_on_web, tmp_path):
    shutil.copytree(folder / "coco/train2017", tmp_path / "my set/images")
    (tmp_path / "my set/labels").mkdir()
    stems = [image.stem for image in (tmp_path / "my set/images").iterdir()]
    for stem in stems:
        (tmp_path / f"my set/labels/{stem}.txt").write_text("0 0.5 0.5 0.2 0.4")
    urls = (f"{copy_on_web.url}/my%20set/images/{stem}.jpg" for stem in stems)
    (tmp_path / "my set/list.txt").write_text("\n".join(urls))
    (tmp_path / "my set/data.yaml").write_text(f"train: {source}\nnames: [stop]")
    dataset = YOLODataset(f"{copy_on_web.url}/my%20set/data.yaml?sig=1", "train")
    assert [target["labels"].tolist() for _, target in dataset] == [[0]] * 6
    assert all(path.endswith("?sig=1") for path, _ in copy_on_web.requests)


def test_s3_has_a_connection_for_each_read_in_flight(s3):
    assert storage.isdir(locations.named("s3://bucket/data"))
    client = storage.remote._store("s3://bucket", os.getpid())._files.s3
    assert client.meta.config.max_pool_connections == storage.remote.READS_IN_FLIGHT
