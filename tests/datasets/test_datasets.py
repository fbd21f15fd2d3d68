import copy
import json
import pickle

import numpy as np
import pytest
import torch
from comparing import plain
from loading import load_all
from PIL import Image
from small_data import pattern, small_coco, write_coco

from pet_loader import (
    BatchCollator,
    ConfigError,
    DataWarning,
    build_dataset,
    build_transforms,
    catalog,
    register_dataset,
)
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, COCOInstanceDataset, ConcatDataset

POSE = {"DATA": {"DATASET_TYPE": "coco_instance_dataset"}}


@pytest.fixture
def files(tmp_path):
    """Five images: a person and a cat; a crowd; a sliver; a person with few keypoints; nothing."""
    file = small_coco([(64, 48)] * 5)
    person, crowd, sliver, faint, cat = file["annotations"]
    person["bbox"] = [-4, 10, 100, 24]
    crowd["iscrowd"] = 1
    sliver.update(bbox=[3, 3, 1, 20], area=0)
    faint["keypoints"][27:] = [0] * 24
    cat.update(image_id=1, category_id=5, keypoints=[0] * 51)
    return write_coco(tmp_path, file)


@pytest.fixture(autouse=True)
def own_catalog(monkeypatch):
    monkeypatch.setattr(catalog, "_registered", {})


@pytest.mark.parametrize("block", [2, 2048])
def test_filters(block, files, monkeypatch):
    monkeypatch.setattr("pet_loader.datasets._filters._BLOCK_IMAGES", block)
    assert COCODataset(*files, ["bbox"]).ids == [1, 4]
    assert COCODataset(*files, ["keypoints"]).ids == [1]
    assert COCODataset(*files, ["bbox"], filter_crowd_ann=False).ids == [1, 2, 4]
    assert COCODataset(*files, []).ids == [1, 2, 3, 4, 5]
    unfiltered = COCODataset(*files, ["bbox"], filter_empty_ann=False, unknown_keyword=1)
    assert [len(target) for _, target, _ in unfiltered] == [2, 0, 1, 1, 0]


@pytest.mark.parametrize("to_remove", [0, 1])
def test_an_item(to_remove, files):
    dataset = COCODataset(*files, ["bbox"], filter_invalid_ann=False, to_remove=to_remove)
    image, target, idx = pickle.loads(pickle.dumps(dataset))[-2]
    assert isinstance(image, Image.Image) and idx == 0
    np.testing.assert_array_equal(image, pattern(64, 48))
    assert target["label"].tensor.tolist() == [0, 1]
    assert target["bbox"].tensor[0].tolist() == [0, 10, 64 - to_remove, 34 - to_remove]
    assert dataset.get_img_info(1) == {"id": 4, "file_name": "4.png", "width": 64, "height": 48}
    assert dataset.category_id_to_contiguous_id == {1: 0, 5: 1}
    assert dataset.contiguous_id_to_category_id == {0: 1, 1: 5}
    dataset.pull_target(0)[0]["id"] = -1
    assert [record["id"] for record in dataset.pull_target(0)] == [11, 15]


def test_a_torch_data_loader_can_drive_a_dataset(files):
    dataset = COCODataset(*files, ["bbox", "mask"], {}, t.ToTensor())
    loader = torch.utils.data.DataLoader(dataset, 2, collate_fn=BatchCollator(32), num_workers=1)
    ((images, targets, idxs),) = loader
    assert (images.tensors.shape, idxs) == ((2, 3, 64, 64), (0, 1))
    torch.testing.assert_close(plain(targets), plain(load_all(dataset, "opencv")[0][1]))


def test_overriding_pull_target_is_not_silently_ignored():
    with pytest.warns(UserWarning, match="Override __getitem__"):
        type("Mine", (COCODataset,), {"pull_target": lambda self, idx: []})


def test_setting_ids_is_not_silently_ignored(files):
    with pytest.raises(AttributeError, match="Subset"):
        COCODataset(*files, ["bbox"]).ids = [1]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({"bbox": [5, 5, 0, 0]}, r"zero size.*\(1: 0\)"), ({"image_id": 99}, "none of its image ids")],
)
def test_unusable_detections_are_refused_at_once(fields, cause, files, tmp_path):
    entry = {"image_id": 1, "category_id": 1, "score": 1, "bbox": [0, 0, 9, 9], **fields}
    (tmp_path / "boxes.json").write_text(json.dumps([entry]))
    with pytest.raises(ValueError, match=rf"boxes\.json.*{cause}"):
        COCOInstanceDataset(
            *files, [], {}, build_transforms(POSE, False), False, tmp_path / "boxes.json"
        )


def test_instance_filters(files):
    assert COCOInstanceDataset(*files, ["bbox"], is_train=True).ann_ids == [11, 15, 14]
    assert COCOInstanceDataset(*files, ["keypoints"], is_train=True).ann_ids == [11, 14]
    dataset = COCOInstanceDataset(*files, ["keypoints"])
    assert (dataset.ids, dataset.ann_ids) == ([1, 1, 3, 4], [11, 15, 13, 14])
    image, instance, _ = dataset[0]
    assert image.shape == (48, 64, 3) and instance.bbox.tolist() == [-4, 10, 100, 24]


def test_test_boxes_come_from_a_detector(backend, files, tmp_path):
    found = [(4, 0.9, 1), (2, 0.3, 1), (99, 0.9, 1), (2, 0.5, 5), (2, 0.8, 1)]
    results = [
        {"image_id": image, "score": score, "category_id": kind, "bbox": [i, 0, 24, 32]}
        for i, (image, score, kind) in enumerate(found)
    ]
    (tmp_path / "boxes.json").write_text(json.dumps(results))
    options = {"bbox_file": tmp_path / "boxes.json", "image_thresh": 0.3}
    with pytest.warns(DataWarning, match="image_id the dataset lacks.*99"):
        dataset = COCOInstanceDataset(
            *files, ["keypoints"], {}, build_transforms(POSE, False), **options
        )
    ((images, targets, _),) = load_all(dataset, backend)
    assert images.tensors.shape == (3, 3, 256, 192)
    assert [int(target["image_id"]) for target in targets] == [2, 2, 4]
    expected = {
        "label": torch.tensor(1),
        "image_id": torch.tensor(2),
        "center": torch.tensor([15.0, 16]),
        "scale": torch.tensor([0.15, 0.2]),
        "score": torch.tensor(0.5),
        "bbox": torch.tensor([3.0, 0, 24, 32]),
    }
    torch.testing.assert_close([plain(targets[0]), plain(dataset[0][1])], [expected] * 2)
    assert len(COCOInstanceDataset(*files, ["keypoints"], is_train=True, **options)) == 2


def test_string_image_ids_are_handed_back(backend, tmp_path):
    file = small_coco([(64, 48)])
    file["images"][0]["id"] = file["annotations"][0]["image_id"] = "007"
    dataset = COCOInstanceDataset(
        *write_coco(tmp_path, file), [], {}, build_transforms(POSE, False)
    )
    assert load_all(dataset, backend)[0][1][0]["image_id"] == dataset[0][1]["image_id"] == "007"


def test_concat(files, data_root):
    first = COCODataset(*files, ["bbox"])
    joined = ConcatDataset([first, first])
    assert [joined.get_idxs(idx) for idx in (0, 2, -1)] == [(0, 0), (1, 0), (1, 1)]
    assert (joined[3][2], joined.get_img_info(3)["id"]) == (3, 4)
    coco = data_root / "coco"
    other = COCODataset(coco / "val2017", coco / "annotations/instances_val2017.json", ["bbox"])
    with pytest.warns(DataWarning, match="1: cat / leaf"):
        ConcatDataset([first, other])


def config(names, **keys):
    return {"TRAIN": {"DATASETS": names}, "MODEL": {"HAS_BOX": True, "HAS_MASK": True}, **keys}


def test_registered_and_configured_datasets_are_built(files):
    fields = {"mask": {"num_classes": 2}}
    entry = {"image_directory": files[0], "annotation_file": files[1]}
    entry["annotation_types"] = ["bbox", "mask"]
    register_dataset("mine", **entry, annotation_fields=fields)
    cfg = config(("mine", "other"), DATA={"CATALOG": {"other": entry}, "FORMAT": {"MASK": "mask"}})
    before = copy.deepcopy(cfg)
    dataset = build_dataset(cfg)
    assert isinstance(dataset, ConcatDataset) and len(dataset) == 4
    assert dataset[2][1]["mask"].mode == "mask"
    assert cfg == before and catalog.get_ann_fields("mine") == fields == {
        "mask": {"num_classes": 2}
    }
    assert catalog.contains("mine") and not catalog.contains("other")
    assert (catalog.get_im_dir("mine"), catalog.get_ann_fn("mine")) == tuple(map(str, files))


def test_built_in_names_lie_under_the_data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # the checkout may have a data/ of its own
    assert catalog.get_ann_fn("coco_2017_test") == "data/COCO/annotations/image_info_test2017.json"
    assert catalog.get_ann_types("coco_2017_train") == ["bbox", "mask"]
    assert {"CIHP_val", "cifar100", "keypoints_coco_2017_val"} <= set(catalog.datasets())
    (tmp_path / "coco").mkdir()
    monkeypatch.setenv("PET_DATA_DIR", str(tmp_path))
    assert catalog.get_im_dir("coco_2017_val") == str(tmp_path / "coco/val2017")
    with pytest.raises(KeyError):
        catalog.get_im_dir("nothing")


@pytest.mark.parametrize(
    ("cfg", "error", "message"),
    [
        (config("boxes"), TypeError, r"^dataset_list should be a list of strings, got boxes\.$"),
        (config([]), ValueError, "TRAIN.DATASETS is empty"),
        (
            config(["coco_2017_trian"]),
            ValueError,
            r"^Unknown dataset name: coco_2017_trian\..*_train",
        ),
        (config(["no_images"]), NotADirectoryError, r"^Im dir '.*gone' not found\."),
        (config(["no_file"]), FileNotFoundError, r"^Ann file '.*gone\.json' not found\.$"),
        (config(["boxes"]), ValueError, r"^boxes does not support annotation types: \{'mask'\}\.$"),
        (config(["boxes"], MODEL={"HAS_PANOSEG": True}), NotImplementedError, "HAS_PANOSEG"),
        (
            config(["x"], DATA={"CATALOG": {"x": {"image_dir": "."}}}),
            ConfigError,
            "image_directory",
        ),
    ],
)
def test_build_dataset_errors(cfg, error, message, files):
    root, path = files
    for name, images, file in [
        ("boxes", root, path),
        ("no_images", root / "gone", root / "gone.json"),
        ("no_file", root, root / "gone.json"),
    ]:
        register_dataset(
            name, image_directory=images, annotation_file=file, annotation_types=["bbox"]
        )
    with pytest.raises(error, match=message):
        build_dataset(cfg)
