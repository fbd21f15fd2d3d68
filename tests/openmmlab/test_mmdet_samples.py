"""mmdetection's shipped configs give its own samples, field by field, if the draws are fixed."""

import copy
import json
from functools import cache

import numpy as np
import pytest
import torch
from comparing import assert_levels
from draws import assert_alike, fix_draws
from mmcoco_data import SIZES, fast_samples, in_order, small_config, write_data
from openmmlab_helpers import assert_same
from toolboxes import default_scope

MASK_RCNN, SSD = "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py", "ssd/ssd300_coco.py"
YOLOX, RTMDET = "yolox/yolox_s_8xb8-300e_coco.py", "rtmdet/rtmdet-ins_s_8xb32-300e_coco.py"
# Each config's block, the fractions to fix draws at, and the mean and largest error of its pixels.
CASES = {
    "mask_rcnn": (MASK_RCNN, "train", (0.2, 0.7), 0.3, 2),
    "mask_rcnn-val": (MASK_RCNN, "val", (0.2,), 0.3, 2),
    "polygons": ("mask_rcnn/mask-rcnn_r50-caffe_fpn_ms-poly-1x_coco.py", "train", (0.3,), 0.3, 2),
    "htc": ("htc/htc_r50_fpn_1x_coco.py", "train", (0.3,), 0.3, 2),
    "lsj": ("common/lsj-100e_coco-instance.py", "train", (0.3, 0.8), 0.3, 2),
    "detr": ("detr/detr_r50_8xb2-150e_coco.py", "train", (0.3, 0.8), 0.4, 3),
    "pillow": ("glip/glip_atss_swin-t_a_fpn_dyhead_pretrain_obj365.py", "val", (0.3,), 0.4, 2),
    "ssd": (SSD, "train", (0.1, 0.9), 0.3, 2),  # its colours have a test of their own
    # The blended sample is resampled once, where upstream's is twice.
    "yolox": (YOLOX, "train", (0.3, 0.65), 1, 10),
    "yolox-val": (YOLOX, "val", (0.3,), 0.3, 2),
    "rtmdet": (RTMDET, "train", (0.3, 0.65), 0.8, 12),
}


@pytest.fixture(scope="module")
def block_of(tmp_path_factory):
    root = write_data(tmp_path_factory.mktemp("coco"))
    config = cache(lambda name: small_config("mmdet", name, root).to_dict())
    with default_scope("mmdet"):
        yield lambda name, phase="train": copy.deepcopy(
            in_order(config(name)[f"{phase}_dataloader"])
        )


def their_dataset(block):
    from mmdet.registry import DATASETS

    return DATASETS.build(copy.deepcopy(block["dataset"]))


def with_caches_of(dataset, other):
    """Fills the caches of mosaics and mixups with one sample, which ours draw too."""
    steps = getattr(getattr(dataset, "pipeline", None), "transforms", ())
    for step in steps:
        if hasattr(step, "results_cache"):
            dataset[other]
            step.results_cache[:] = step.results_cache[-1:] * 8
    return dataset


def assert_same_masks(ours, theirs):
    assert (type(ours), ours.height, ours.width) == (type(theirs), theirs.height, theirs.width)
    ours, theirs = ours.to_ndarray(), theirs.to_ndarray()
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return (ours != theirs).sum(), theirs.sum()


def assert_same_sample(ours, theirs, slack):
    assert type(ours) is type(theirs) and set(ours.keys()) == set(theirs.keys())
    assert_same(ours.metainfo, theirs.metainfo, atol=1e-9)
    for key in "gt_instances", "ignored_instances":
        found, expected = ours.get(key), theirs.get(key)
        assert set(found.keys()) == set(expected.keys())
        assert type(found.bboxes) is type(expected.bboxes)
        torch.testing.assert_close(found.labels.cpu(), expected.labels)
        boxes = found.bboxes.tensor.cpu(), expected.bboxes.tensor
        torch.testing.assert_close(*boxes, atol=slack, rtol=0)
        if "masks" in expected:
            wrong, area = assert_same_masks(found.masks, expected.masks)
            are_planes = isinstance(expected.masks.masks, np.ndarray)  # polygons are float32 here
            assert wrong <= area * (0 if are_planes else 0.05 if slack > 0.1 else 0.005)
    if "gt_sem_seg" in theirs:
        assert ours.gt_sem_seg.metainfo == theirs.gt_sem_seg.metainfo
        assert torch.equal(ours.gt_sem_seg.sem_seg.cpu(), theirs.gt_sem_seg.sem_seg)


@pytest.mark.parametrize("case", CASES)
def test_samples_are_mmdets(case, block_of, backend, monkeypatch):
    name, phase, fractions, mean, worst = CASES[case]
    block = block_of(name, phase)
    if block["dataset"]["type"] == "RepeatDataset":
        block["dataset"]["times"] = 1
    if case == "ssd":
        steps = block["dataset"]["dataset"]["pipeline"]
        steps[:] = [step for step in steps if step["type"] != "PhotoMetricDistortion"]
    for fraction in fractions:
        fix_draws(monkeypatch, fraction)
        samples = fast_samples(block, "mmdet", backend)
        assert len(samples) == len(SIZES)
        for idx, (image, sample) in enumerate(samples):
            theirs = with_caches_of(their_dataset(block), int(fraction * len(SIZES)))[idx]
            assert image.dtype == theirs["inputs"].dtype
            assert_levels(image.cpu(), theirs["inputs"].clamp(0, 255), mean=mean, worst=worst)
            # Upstream scales a mosaic's polygons by rounded sizes, and takes boxes from them.
            assert_same_sample(sample, theirs["data_samples"], 1 if case == "rtmdet" else 1e-3)


def test_an_edge_that_runs_through_a_rounding_tie_gets_mmdets_pixels(tmp_path):
    """Some pixels change if a polygon is drawn elsewhere and moved, or drawn from float32."""
    annotations = json.loads((write_data(tmp_path) / "ann.json").read_text())
    triangles = [[54.8, 30, 46.4, 58.8, 68, 55], [37.2, 49.8, 69.6, 28.2, 37.6, 37]]
    triangles += np.random.default_rng(0).uniform(0, 75, (22, 6)).round(1).tolist()
    for number, record in enumerate(annotations["annotations"]):
        record.update(iscrowd=0, segmentation=[triangles[number]])
    (tmp_path / "ann.json").write_text(json.dumps(annotations))
    with default_scope("mmdet"):
        block = in_order(small_config("mmdet", MASK_RCNN, tmp_path).to_dict()["train_dataloader"])
        block["dataset"]["pipeline"][2:] = [{"type": "PackDetInputs"}]
        for idx, (_, sample) in enumerate(fast_samples(block, "mmdet", "opencv")):
            assert_same_sample(sample, their_dataset(block)[idx]["data_samples"], 0)


def test_distortion_in_whole_levels_is_near_mmdets_in_floats(block_of, backend, monkeypatch):
    block = block_of(MASK_RCNN)
    block["dataset"]["pipeline"][2:-1] = [{"type": "PhotoMetricDistortion"}]
    theirs = their_dataset(block)
    for fraction in 0.1, 0.9:
        fix_draws(monkeypatch, fraction)
        for idx, (image, _) in enumerate(fast_samples(block, "mmdet", backend)):
            expected = theirs[idx]["inputs"]
            # Ours are clamped after each change, and upstream's never.
            in_range = ((expected >= 0) & (expected <= 255)).all(dim=0)
            assert in_range.float().mean() > 0.8
            assert_levels(image.cpu()[:, in_range], expected[:, in_range], mean=1.5, worst=4)
            assert (image.cpu() - expected.clamp(0, 255)).abs().mean() < 1.5


@pytest.mark.parametrize(
    "step",
    [
        {
            "type": "RandomFlip",
            "prob": [0.1, 0.3, 0.4],
            "direction": ["horizontal", "vertical", "diagonal"],
        },
        {"type": "RandomCrop", "crop_size": (0.7, 0.5), "crop_type": "relative"},
        {"type": "RandomCrop", "crop_size": (0.7, 0.5), "crop_type": "relative_range"},
        {"type": "RandomCrop", "crop_size": (70, 50), "recompute_bbox": True},
        {"type": "Resize", "scale_factor": (0.7, 1.3), "interpolation": "bicubic"},
        {"type": "Resize", "scale_factor": 0.6, "keep_ratio": True, "clip_object_border": False},
        {"type": "RandomResize", "scale": [(90, 40), (120, 70)], "resize_type": "FixScaleResize"},
        {"type": "Pad", "size_divisor": 48, "pad_val": {"img": (1, 2, 3)}},
        {"type": "Expand", "mean": (9, 80, 200), "to_rgb": False, "seg_ignore_label": 255},
        {
            "type": "FilterAnnotations",
            "by_mask": True,
            "min_gt_mask_area": 1200,
            "keep_empty": False,
        },
        {"type": "RandomApply", "transforms": [{"type": "Resize", "scale": (60, 70)}]},
    ],
    ids=lambda step: step["type"],
)
def test_other_arguments_mean_what_they_do_upstream(step, block_of, monkeypatch):
    block = block_of("htc/htc_r50_fpn_1x_coco.py")
    keys = "scale", "scale_factor", "pad_shape", "flip_direction", "img_shape", "sample_idx"
    block["dataset"]["pipeline"][2:] = [step, {"type": "PackDetInputs", "meta_keys": keys}]
    for fraction in 0.3, 0.7:
        fix_draws(monkeypatch, fraction)
        for idx, (image, sample) in enumerate(fast_samples(block, "mmdet", "opencv")):
            theirs = their_dataset(block)[idx]
            assert_levels(image, theirs["inputs"], mean=0.3, worst=2)
            assert_same_sample(sample, theirs["data_samples"], 1e-3)


@pytest.mark.parametrize("name", [SSD, RTMDET.replace("-ins", "")])
def test_draws_are_mmdets_in_distribution(name, block_of):
    def measures(image, sample):
        boxes = sample.gt_instances.bboxes
        return len(boxes), float(boxes.areas.sum()), float(image.float().mean())

    block = block_of(name)
    block["dataset"] = {
        "type": "RepeatDataset",
        "times": 60,
        "dataset": block["dataset"].get("dataset", block["dataset"]),
    }
    np.random.seed(0)
    dataset = their_dataset(block)
    theirs = [measures(*dataset[idx].values()) for idx in range(len(dataset))]
    ours = [measures(*pair) for pair in fast_samples(block | {"batch_size": 60}, "mmdet")]
    for pair in zip(np.transpose(ours), np.transpose(theirs[8:]), strict=True):
        assert_alike(*pair)


@pytest.mark.parametrize("filters", [None, {"min_size": 90, "filter_empty_gt": True}])
def test_entries_metainfo_and_batches_are_mmdets(filters, block_of):
    from mmengine.runner import Runner

    from pet_loader.openmmlab import build_dataloader

    block = block_of(MASK_RCNN) | {"batch_sampler": {"type": "AspectRatioBatchSampler"}}
    one = block["dataset"] | {"filter_cfg": filters, "metainfo": {"classes": ("person", "dog")}}
    parts = [one, one | {"indices": [2, 0], "metainfo": {"classes": ("cat",)}}]
    block |= {
        "dataset": {"type": "ConcatDataset", "datasets": parts},
        "sampler": {"type": "DefaultSampler"},
    }
    with pytest.warns(UserWarning, match="other classes"):
        ours = build_dataloader(block, 5, scope="mmdet")
    theirs = Runner.build_dataloader(block, seed=5)
    assert list(ours.batch_sampler) == list(theirs.batch_sampler) and len(ours) == len(theirs)
    assert ours.dataset.metainfo == theirs.dataset.metainfo
    for idx in range(len(theirs.dataset)):
        assert ours.dataset.get_data_info(idx) == theirs.dataset.get_data_info(idx)
