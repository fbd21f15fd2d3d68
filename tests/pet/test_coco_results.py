"""A batch's own targets, handed in as predictions, must come back as the annotations."""

import json

import numpy as np
import pytest
import torch
from coco_scores import coco_scores
from loading import load_all
from pycocotools import mask as rles
from pycocotools.cocoeval import COCOeval
from small_data import small_coco, write_coco

from pet_loader import ClassAdapter, gather_results, make_test_data_loader, to_coco_results
from pet_loader import transforms as t
from pet_loader._pet.collate import in_form
from pet_loader.datasets import COCODataset
from pet_loader.transforms import Affine, Box2CS, ToTensor

SQUEEZED = {"TEST__RESIZE__SCALE": [300, 200], "TEST__IMS_PER_GPU": 3}


def perfect(target):
    if isinstance(target, dict):
        fields = dict(target)
    elif hasattr(target, "get_field"):
        fields = {"boxes": target.bbox, "labels": target.get_field("labels")}
    else:
        fields = in_form(target, "torchvision", 0) | {"labels": target["label"].tensor}
    return fields | {"scores": torch.ones(len(fields["labels"]))}


def round_trip(loader, iou_type="bbox", predict=perfect):
    results = [
        result
        for batch in loader
        for result in to_coco_results(loader.dataset, batch, [*map(predict, batch[1])], iou_type)
    ]
    return json.loads(json.dumps(gather_results(loader, results)))


def pairs(loader, results):
    members = getattr(loader.dataset, "datasets", [loader.dataset])
    annotations = [objects for member in members for objects in member.img_to_anns]
    found = [
        pair
        for sample in zip(results, annotations, strict=True)
        for pair in zip(*sample, strict=True)
    ]
    assert len(found) > 5
    for result, annotation in found:
        assert result["image_id"] == annotation["image_id"]
        assert result["category_id"] == annotation["category_id"]
    return found


@pytest.mark.parametrize(
    ("config", "keys"),
    [
        ("faster_rcnn", SQUEEZED),
        ("faster_rcnn", {"DATA__FORMAT__TARGET": "torchvision", "TEST__SIZE_DIVISIBILITY": -1}),
        ("faster_rcnn", {"DATA__FORMAT__TARGET": "boxlist", "DATA__TO_REMOVE": 1}),
        ("faster_rcnn", {"TEST__DATASETS": ["coco_2017_val", "coco_2017_train"]}),
        ("ssd", {}),
    ],
)
def test_boxes_return_to_their_annotations(config, keys, make_loader):
    loader = make_loader(config, train=False, **keys)
    for result, annotation in pairs(loader, round_trip(loader)):
        np.testing.assert_allclose(result["bbox"], annotation["bbox"], atol=1e-3)


def test_keypoints_return_to_their_annotations(make_loader):
    loader = make_loader("keypoint_rcnn", train=False, **SQUEEZED)
    results = round_trip(loader, "keypoints")
    for result, annotation in pairs(loader, results):
        np.testing.assert_allclose(result["keypoints"], annotation["keypoints"], atol=1e-3)
    assert coco_scores(loader.dataset, results, "keypoints")[0] == pytest.approx(100)


@pytest.mark.parametrize("padding", [(0, 0, 0, 0), (0, 24, 0, 20)])  # to the batch's 320 x 224
def test_masks_return_to_their_annotations(padding, make_loader):
    def predict(target):
        fields = perfect(target)
        return fields | {"masks": torch.nn.functional.pad(fields["masks"][:, None], padding)}

    loader = make_loader("mask_rcnn", train=False, **SQUEEZED)
    for result, annotation in pairs(loader, round_trip(loader, "segm", predict)):
        expected = loader.dataset.coco.annToRLE(annotation)
        assert rles.iou([result["segmentation"]], [expected], [0]).item() > 0.95


def test_keypoints_return_from_top_down_crops(make_loader):
    loader = make_loader("pose_heatmap", train=False, KEYPOINT__PIXEL_STD=150)
    dataset, (batch,) = loader.dataset, loader
    steps, dataset.transforms = dataset.transforms, None
    predictions = []
    for idx in batch[2]:
        _, warped = Affine((192, 256))(*Box2CS(0.75)(*dataset[idx][:2]))
        predictions.append({"keypoints": warped.keypoints.joints, "scores": 0.5})
    dataset.transforms = steps
    results = to_coco_results(dataset, batch, predictions, "keypoints")
    for (result,), ann_id in zip(results, dataset.ann_ids, strict=True):
        annotation = dataset.coco.anns[ann_id]
        found, expected = (
            np.reshape(entry["keypoints"], (17, 3)) for entry in (result, annotation)
        )
        labelled = expected[:, 2] > 0
        np.testing.assert_allclose(found[labelled, :2], expected[labelled, :2], atol=1e-2)
        assert (result["image_id"], result["category_id"]) == (annotation["image_id"], 1)


@pytest.mark.parametrize("iou_type", ["bbox", "segm"])
def test_an_image_without_detections_has_no_results(iou_type, make_loader):
    loader = make_loader("mask_rcnn", train=False)
    assert round_trip(loader, iou_type, lambda target: perfect(target[:0])) == [[]] * 5


@pytest.mark.parametrize(
    ("change", "iou_type", "message"),
    [
        ({"labels": [3]}, "bbox", "not one of the dataset's 3 classes"),
        ({"labels": [-1]}, "bbox", "not one of the dataset's 3 classes"),
        ({"scores": [1, 1]}, "bbox", r"differ in number: \[1, 1, 2\]"),
        ({"masks": torch.ones(1, 28, 28)}, "segm", "neither their image"),
        ({}, "keypoints", "needs 'keypoints'"),
        ({}, "boxes", "iou_type is one of"),
    ],
)
def test_a_wrong_prediction_is_refused(change, iou_type, message, make_loader):
    loader = make_loader("mask_rcnn", train=False)
    with pytest.raises(ValueError, match=message):
        round_trip(loader, iou_type, lambda target: perfect(target[0]) | change)


@pytest.mark.parametrize(("config", "step"), [("faster_rcnn", "Flip"), ("mosaic", "a mosaic")])
def test_geometry_that_cannot_be_undone_is_refused(config, step, make_loader):
    with pytest.raises(ValueError, match=f"taken back through .*{step}"):
        round_trip(make_loader(config))


def test_labels_keep_their_base_in_a_models_own_containers(make_loader):
    class Own(dict):
        def __init__(self, size):
            self.size = size

    adapted = make_loader(
        "faster_rcnn", train=False, options={"adapter": ClassAdapter(image_container=Own)}
    )

    def predict(target):
        return perfect({"boxes": target["bbox"].tensor, "labels": target["label"].tensor})

    pairs(adapted, round_trip(adapted, predict=predict))


def test_masks_at_the_original_size_are_refused(make_loader):
    loader = make_loader(train=False)
    batch = next(iter(loader))
    prediction = perfect(batch[1][0])
    prediction["masks"] = torch.ones(len(prediction["labels"]), 480, 640)
    with pytest.raises(ValueError, match="neither their image's size"):
        to_coco_results(loader.dataset, batch, [prediction], "segm")


@pytest.mark.parametrize(
    ("images", "annotations"),
    [
        ({"width": 0, "height": None}, {"iscrowd": "0", "area": "528"}),
        ({"width": "64"}, {"id": "a41", "bbox": ["8", "10", "22", "24"]}),
    ],
)
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_an_untidy_file_scores_as_a_clean_one(iou_type, images, annotations, tmp_path):
    file = small_coco([(64, 48)])
    write_coco(tmp_path, file)
    file["images"][0] |= images
    file["annotations"][0] |= annotations
    kinds = ["bbox", "mask", "keypoints"]
    dataset = COCODataset(*write_coco(tmp_path, file, images=False), kinds, {}, ToTensor())
    (results,) = round_trip(make_test_data_loader({}, dataset), iou_type)
    evaluation = COCOeval(dataset.coco, dataset.coco.loadRes(results), iou_type)
    for step in evaluation.evaluate, evaluation.accumulate, evaluation.summarize:
        step()
    assert evaluation.stats[0] == pytest.approx(1)


def test_results_through_a_subset_have_their_own_images_ids(make_loader):
    dataset = make_loader("faster_rcnn", train=False).dataset
    subset = torch.utils.data.Subset(dataset, [3, 1])
    with make_test_data_loader({"TEST": {"IMS_PER_GPU": 2}}, subset, device="cpu") as loader:
        (batch,) = loader
    box = {"boxes": [[0, 0, 9, 9]], "scores": [1.0], "labels": [0]}
    results = to_coco_results(subset, batch, [box, box])
    assert [result["image_id"] for (result,) in results] == [dataset.ids[3], dataset.ids[1]]


def test_a_mirror_beside_a_function_in_a_container_cannot_be_undone_either(tmp_path):
    step = t.RandomApply([t.RandomHorizontalFlip(), lambda image, target: (image, target)])
    steps = t.Compose([step, t.ToTensor()])
    dataset = COCODataset(*write_coco(tmp_path, small_coco()), ["bbox"], {}, steps)
    (batch,) = load_all(dataset, "opencv")
    predictions = [{"boxes": torch.zeros(0, 4), "scores": [], "labels": []}] * 2
    with pytest.raises(ValueError, match="RandomHorizontalFlip"):
        to_coco_results(dataset, batch, predictions, "bbox")
