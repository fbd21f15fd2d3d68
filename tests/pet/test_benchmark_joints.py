"""Each place where maskrcnn-benchmark's programs touch the loader."""

import shutil

import benchmark_stand_in as theirs
import pytest
import torch
from small_data import small_coco, write_coco
from yacs.config import CfgNode

from pet_loader import ConfigError, ImageError
from pet_loader.maskrcnn_benchmark import make_data_loader

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning:pet_loader.maskrcnn")


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    file = small_coco()
    file["categories"].reverse()
    file["annotations"].insert(0, file["annotations"][0] | {"id": 9, "segmentation": []})
    root, ann_file = write_coco(tmp_path, file)
    catalog = {
        "coco": {"factory": "COCODataset", "args": {"root": root, "ann_file": ann_file}},
        "voc": {"factory": "PascalVOCDataset", "args": {"root": root}},
        "city": {"factory": "CityScapesDataset", "args": {"root": root}},
    }
    theirs.install(monkeypatch, catalog)
    return catalog


def config(*names, dense=False, bbox_aug=False):
    model = {
        "DEVICE": "cpu",
        "MASK_ON": dense,
        "KEYPOINT_ON": dense,
        "ROI_HEADS": {},
    }
    return CfgNode(
        {
            "MODEL": model,
            "DATASETS": {"TRAIN": names, "TEST": names},
            "INPUT": {"MIN_SIZE_TRAIN": (40, 48, 56), "MIN_SIZE_TEST": 48},
            "SOLVER": {"IMS_PER_BATCH": 2, "MAX_ITER": 4},
            "TEST": {"IMS_PER_BATCH": 2, "BBOX_AUG": {"ENABLED": bbox_aug}},
            "PATHS_CATALOG": "paths_catalog.py",
        }
    )


@pytest.mark.filterwarnings("ignore::pet_loader.DataWarning")  # of the object without a polygon
def test_batches_hold_its_classes_and_its_labels(catalog):
    (loader,) = make_data_loader(config("coco", dense=True), is_train=False)
    ((images, (target, _), idxs),) = loader
    assert loader.off_fast_path is None and idxs == (0, 1)
    assert type(loader.dataset) is theirs.COCODataset  # `evaluate` goes by it
    assert (type(images), type(target)) == (theirs.ImageList, theirs.BoxList)
    assert type(target.get_field("keypoints")) is theirs.PersonKeypoints
    assert target.get_field("labels").tolist() == [2, 2]  # a person is second in the file
    assert target.get_field("masks").polygons == [[[0] * 6], [[8, 10, 30, 10, 30, 34, 8, 34]]]


@pytest.mark.parametrize("names", [["coco"], ["voc", "voc"], ["voc", "coco"]])
def test_training_resumes_with_the_same_batches(catalog, names):
    whole, resumed = (make_data_loader(config(*names), start_iter=done) for done in (0, 3))
    assert whole.off_fast_path is None and len(whole) == len(resumed) == 4  # its `max_iter`
    (*_, expected), (last,) = whole, resumed
    assert torch.equal(last[0].tensors, expected[0].tensors) and last[2] == expected[2]


def test_the_validation_loss_gets_one_loader_with_the_items_of_its_dataset(catalog):
    loader = make_data_loader(config("voc", "coco"), is_train=False, is_for_period=True)
    pairs = [pair for _, targets, idxs in loader for pair in zip(idxs, targets, strict=True)]
    assert len(pairs) == 4
    for idx, target in pairs:
        expected = loader.dataset[idx][1]
        assert torch.equal(target.bbox, expected.bbox)
        assert torch.equal(target.get_field("labels"), expected.get_field("labels"))


def reason_of(cfg):
    (loader,) = make_data_loader(cfg, is_train=False)
    assert type(loader) is torch.utils.data.DataLoader
    return loader.off_fast_path


def test_what_cannot_be_planned_keeps_its_own_loader(catalog, monkeypatch, caplog):
    assert "BBOX_AUG" in reason_of(config("coco", bbox_aug=True))
    assert "CityScapesDataset" in reason_of(config("city"))
    theirs.install(monkeypatch, catalog, f"Cutout {theirs.STEPS}")
    assert "Cutout" in reason_of(config("coco")) and "Cutout" in caplog.text
    assert caplog.records[-1].name.startswith("maskrcnn_benchmark.")  # which log.txt gets


@pytest.mark.filterwarnings("ignore::pet_loader.DataWarning")
def test_a_bad_first_image_is_named_or_skipped_like_any_other(catalog):
    (catalog["coco"]["args"]["root"] / "1.png").write_text("junk")
    with pytest.raises(ImageError, match=r"1\.png"):
        list(make_data_loader(config("coco")))
    keys = {"DATA.ON_BAD_IMAGE": "skip", "DATA.MAX_BAD_SHARE": 0.9}
    assert {i for *_, idxs in make_data_loader(config("coco"), overrides=keys) for i in idxs} == {1}


def test_its_catalog_may_name_images_in_an_archive(catalog, tmp_path_factory, caplog):
    arguments, expected = catalog["coco"]["args"], list(make_data_loader(config("coco")))
    folder = tmp_path_factory.mktemp("archive")
    shutil.make_archive(folder / "images", "zip", arguments["root"])
    arguments["root"] = folder / "images.zip"
    for found, wanted in zip(make_data_loader(config("coco")), expected, strict=True):
        assert torch.equal(found[0].tensors, wanted[0].tensors)
    assert "go unnoticed" in caplog.text


@pytest.mark.parametrize(("field", "reason"), [("labels", "item 0"), ("depth", "depth")])
def test_a_dataset_that_was_edited_in_place_is_noticed(catalog, monkeypatch, field, reason):
    shipped = theirs.COCODataset.__getitem__

    def edited(self, idx):
        item = shipped(self, idx)
        item[1].add_field(field, torch.ones(len(item[1])))
        return item

    monkeypatch.setattr(theirs.COCODataset, "__getitem__", edited)
    assert reason in reason_of(config("coco"))


def test_overrides_set_the_keys_that_its_config_lacks(catalog):
    def shapes(seed):
        loader = make_data_loader(config("coco"), overrides={"MISC.SEED": seed})
        return [images.image_sizes for images, _, _ in loader]

    assert shapes(1) == shapes(1) != shapes(2)
    for key, advice in ("MISC.SED", "MISC.SEED"), ("TRAIN.BATCH_SIZE", "SOLVER.IMS_PER_BATCH"):
        with pytest.raises(ConfigError, match=advice):
            make_data_loader(config("coco"), overrides={key: 1})
