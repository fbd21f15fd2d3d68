"""`ON_BAD_IMAGE: skip`."""

import gc
import json
import shutil
import weakref
from itertools import islice
from unittest import mock

import pytest
from comparing import assert_same_batches, rgb
from image_files import BAD
from loading import RAW_PIXELS
from PIL import Image
from small_data import pattern, small_coco, write_coco

from pet_loader import (
    DataWarning,
    ImageError,
    build_dataset,
    make_test_data_loader,
    make_train_data_loader,
)
from pet_loader import transforms as t
from pet_loader._io.listing import Sizes
from pet_loader.datasets import COCODataset, ImageFolderDataset

pytestmark = pytest.mark.filterwarnings("ignore:.*Other samples take the place")


def damage(path, data):
    path.unlink() if data is None else path.write_bytes(data)


def damaged_dataset(folder, count, faults, transforms=None):
    """Each image's red level, and the left edge of its box, tell which it is."""
    file = small_coco([(64, 48), (64, 48), (48, 64)] * (count // 3))
    for idx, (image, box) in enumerate(zip(file["images"], file["annotations"], strict=True)):
        size, box["bbox"] = (image["width"], image["height"]), [idx / 8, 4, 20, 20]
        Image.new("RGB", size, (idx, 9, 9)).save(folder / image["file_name"])
    files = write_coco(folder, file)
    bad = {3 * position + 1: data for position, data in enumerate(faults)}
    for idx, data in bad.items():
        damage(folder / f"{idx + 1}.png", data)
    return COCODataset(*files, ["bbox"], {}, transforms or t.ToTensor()), set(bad)


def skipping(dataset, backend, batch_size=4, iterations=90, start_iter=1, options=None, **data):
    cfg = {
        "DATA": {"BACKEND": backend, "ON_BAD_IMAGE": "skip", "LOADER_THREADS": 2, **data},
        "TRAIN": {"BATCH_SIZE": batch_size},
        "SOLVER": {"SCHEDULER": {"TOTAL_ITERS": iterations}},
    }
    return make_train_data_loader(cfg, dataset, start_iter, **(options or {}))


@pytest.mark.parametrize("slow", [False, True])
def test_five_percent_of_bad_images_are_replaced_reproducibly(slow, backend, tmp_path):
    steps = t.Compose([t.ToTensor(), *[lambda *both: both] * slow])
    dataset, bad = damaged_dataset(tmp_path, 180, BAD.values(), steps)
    assert len(bad) == 9
    loader = skipping(dataset, backend)
    with pytest.warns(DataWarning, match="Other samples take the place") as caught:
        batches = list(loader)
    assert len(caught) == 1

    planned = list(loader.batch_sampler)
    assert [len(idxs) for *_, idxs in batches] == [len(idxs) for idxs in planned]
    for (images, targets, idxs), wanted in zip(batches, planned, strict=True):
        assert [a == b for a, b in zip(idxs, wanted, strict=True)] == [b not in bad for b in wanted]
        assert not bad.intersection(idxs) and len(set(images.image_sizes)) == 1
        assert [rgb(image)[0, 0, 0] for image in images] == list(idxs)
        assert [target["bbox"].tensor[0, 0] * 8 for target in targets] == list(idxs)

    stats = json.loads(json.dumps(loader.stats()))
    assert stats["substituted"] == sum(idx in bad for idxs in planned for idx in idxs) > 9
    for position, cause in enumerate(BAD):
        assert cause in stats["bad_files"].pop(str(tmp_path / f"{3 * position + 2}.png"))
    assert not stats["bad_files"]

    assert_same_batches(skipping(dataset, backend, LOADER_THREADS=5, PREFETCH=1), batches)
    assert_same_batches(skipping(dataset, "opencv", start_iter=51), batches[50:])


def test_substitutes_are_the_same_for_any_number_of_elastic_ranks(tmp_path):
    dataset, _ = damaged_dataset(tmp_path, 30, [b"", None])

    def order(ranks):
        shards = [{"rank": rank, "world_size": ranks} for rank in range(ranks)]
        keys = {"iterations": 20, "SAMPLER": {"ELASTIC": True}}
        loaders = [skipping(dataset, "opencv", options=shard, **keys) for shard in shards]
        return [idx for step in zip(*loaders, strict=True) for *_, idxs in step for idx in idxs]

    assert order(4) == order(1)


@pytest.mark.parametrize("name", ["imagenet", "mosaic", "pose_heatmap", "semseg", "parsing"])
def test_every_kind_of_sample_can_be_skipped(name, backend, make_cfg, data_root, tmp_path):
    """The bad file is a header that planning needs, a tile, a window's source, or a label map."""
    folder, files = {
        "imagenet": ("ILSVRC2017", "train/*/*"),
        "semseg": ("ADE2017", "**/train*/*.png"),
        "parsing": ("CIHP", "Training/Category_ids/*.png"),
    }.get(name, ("coco", "**/train2017/*.jpg"))
    shutil.copytree(data_root / folder, tmp_path / folder)
    broken = sorted((tmp_path / folder).glob(files))[1]
    broken.write_bytes(b"<html>")
    keys = {"DATA__ON_BAD_IMAGE": "skip", "DATA__ROOT": tmp_path, "TRAIN__BATCH_SIZE": 8}
    cfg = make_cfg(name, backend, SOLVER__SCHEDULER__TOTAL_EPOCHS=1, **keys, **RAW_PIXELS)
    loader = make_train_data_loader(cfg, build_dataset(cfg))
    batches = list(loader)
    assert [len(idxs) for *_, idxs in batches] == [len(idxs) for idxs in loader.batch_sampler]
    assert list(loader.stats()["bad_files"]) == [str(broken)]

    cfg.DATA.BACKEND = "opencv"
    expected = make_train_data_loader(cfg, loader.dataset)
    assert_same_batches(batches, expected, levels=20, atol=1e-5)


@pytest.mark.parametrize(("faults", "passes"), [(3, True), (4, False)])
def test_the_share_of_the_dataset_is_bounded(faults, passes, backend, tmp_path):
    loader = skipping(damaged_dataset(tmp_path, 30, [b""] * faults)[0], backend, iterations=9)
    if passes:
        assert len(list(loader)) == 9
    else:
        with pytest.raises(ImageError, match=r"4 files of a dataset of 30.*MAX_BAD_SHARE.*empty"):
            list(loader)


def test_a_large_dataset_with_many_bad_files_fails_early(tmp_path):
    files = write_coco(tmp_path, small_coco([(64, 48)] * 3000), images=False)
    Image.fromarray(pattern(64, 48)).save(tmp_path / "1.png")
    for number in range(3, 3000, 2):
        (tmp_path / f"{number}.png").symlink_to("1.png")
    loader = skipping(COCODataset(*files, ["bbox"], {}, t.ToTensor()), "opencv")
    with pytest.raises(ImageError, match=r"5\d of the \d+ files read were bad"):
        list(loader)


def test_a_dataset_without_a_sound_image_is_an_error(backend, tmp_path):
    (tmp_path / "cats").mkdir()
    (tmp_path / "cats/1.jpg").write_bytes(b"")
    dataset = ImageFolderDataset(tmp_path, transforms=t.ToTensor())
    with pytest.raises(ImageError, match=r"50 substitutes in a row.*1\.jpg"):
        list(skipping(dataset, backend, MAX_BAD_SHARE=1))


def test_evaluation_never_skips(backend, tmp_path):
    dataset, _ = damaged_dataset(tmp_path, 30, [b""])
    cfg = {"DATA": {"BACKEND": backend, "ON_BAD_IMAGE": "skip"}}
    with pytest.raises(ImageError, match=r"2\.png.*zero bytes"):
        list(make_test_data_loader(cfg, dataset))


def test_a_fault_that_passes_costs_no_sample(tmp_path):
    calls = []

    def flaky(image, target):
        calls.append(1)
        if len(calls) == 3:
            raise ImageError("The server was away.")
        return image, target

    dataset, _ = damaged_dataset(tmp_path, 12, [], t.Compose([flaky, t.ToTensor()]))
    loader = skipping(dataset, "opencv", iterations=3)
    assert [list(idxs) for *_, idxs in islice(loader, 3)] == list(loader.batch_sampler)
    assert loader.stats()["substituted"] == 0


@pytest.mark.parametrize("policy", ["error", "skip"])
def test_a_stale_cached_size_is_no_bad_image(policy, backend, tmp_path):
    (tmp_path / "cats").mkdir()
    for number in range(4):
        Image.new("RGB", (16, 16)).save(tmp_path / f"cats/{number}.png")
    dataset = ImageFolderDataset(tmp_path, transform=t.ToTensor())
    loader = skipping(dataset, backend, batch_size=1, iterations=12, ON_BAD_IMAGE=policy)
    Image.new("RGB", (24, 16)).save(tmp_path / "cats/2.png")
    with mock.patch.object(Sizes, "forget", autospec=True, side_effect=Sizes.forget) as forget:
        widths = sorted((idx, images.image_sizes[0][1]) for images, _, (idx,) in loader)
    assert widths == sorted([(0, 16), (1, 16), (2, 24), (3, 16)] * 3)
    assert forget.call_count == 1 and not loader.stats()["bad_files"]


def test_a_failed_batchs_memory_needs_no_garbage_collection(tmp_path):
    dataset, _ = damaged_dataset(tmp_path, 30, [None, b""])
    gc.collect()
    gc.disable()
    try:
        before = sum(type(one) is weakref.finalize and one.alive for one in gc.get_objects())
        assert sum(1 for _ in skipping(dataset, "opencv", iterations=200)) == 200
        after = sum(type(one) is weakref.finalize and one.alive for one in gc.get_objects())
    finally:
        gc.enable()
    assert after - before < 3  # each batch's buffer has a finalizer
