"""Devices, streams and the absence of synchronisation, on a real GPU or a simulated one."""

from contextlib import contextmanager

import pytest
import torch
from comparing import assert_levels, assert_same_batches, plain, tensors_in
from PIL import Image
from small_data import pattern, small_coco, write_coco

from pet_loader import make_test_data_loader
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset

pytestmark = pytest.mark.gpu


@contextmanager
def never_synchronising():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_auto_picks_the_gpu_and_delivers_there(make_loader):
    loader = make_loader("keypoint_rcnn", "auto", MODEL__HAS_MASK=True)
    images, (target, *_), _ = next(iter(loader))
    tensors = [target[key].tensor for key in ("label", "bbox")]
    tensors += [images.tensors, target["keypoints"].keypoints, target["mask"].instances.vertices]
    assert loader.backend == "dali-gpu"
    assert {tensor.device for tensor in tensors} == {loader.device}
    chosen = target[torch.zeros(2, dtype=torch.int64, device=loader.device)]
    assert len(chosen["mask"]) == 2 and chosen["mask"].get_mask_tensor().any()


@pytest.mark.parametrize("name", ["dali-gpu", "opencv"])
@pytest.mark.parametrize("config", ["mask_rcnn", "pose_heatmap", "imagenet", "semseg", "reid"])
def test_the_consumer_never_synchronises(config, name, make_loader):
    batches = iter(make_loader(config, name, SOLVER__SCHEDULER__TOTAL_ITERS=12))
    next(batches)
    with never_synchronising():
        entries = [item.to(ims.tensors.device).items() for ims, ts, _ in batches for item in ts]
    assert len(entries) > 10


@pytest.mark.parametrize("name", ["dali-gpu", "opencv"])
def test_batches_dropped_behind_a_busy_stream_are_read_intact(name, make_loader):
    def totals(busy):
        sums = []
        for images, targets, _ in make_loader(
            "pose_heatmap", name, SOLVER__SCHEDULER__TOTAL_ITERS=30
        ):
            if busy:
                torch.cuda._sleep(20_000_000)
            sums += [
                images.tensors.double().mean(),
                *(item["keypoints"].double().sum() for item in targets),
            ]
        return torch.stack(sums).cpu()

    expected = totals(busy=False)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.testing.assert_close(totals(busy=True), expected, atol=0.01, rtol=0)


def test_the_gpu_agrees_with_opencv_on_the_host(make_loader):
    on_host = list(make_loader(options={"device": "cpu"}))
    assert_same_batches(make_loader(), on_host)
    for (images, targets, _), (expected, others, _) in zip(
        make_loader("mask_rcnn", "dali-gpu"), on_host, strict=True
    ):
        assert_levels(images.tensors.cpu(), expected.tensors, mean=1, worst=8)
        torch.testing.assert_close(plain(targets), plain(others), atol=0, rtol=0)


def test_using_the_structures_never_synchronises(make_loader):
    _, targets, _ = next(iter(make_loader("keypoint_rcnn", "dali-gpu", MODEL__HAS_MASK=True)))
    target = targets[0]
    everything = torch.ones(len(target), dtype=torch.bool)
    with never_synchronising():
        results = [target[[0, 0]], target[everything], target[::-1], target.transpose(0)]
        results.append(target.resize((50, 40)).crop((4, 4, 30, 30)))
        devices = {item.device for result in results for item in tensors_in(result)}
    assert devices == {target["label"].tensor.device}
    torch.testing.assert_close(plain(results[1]), plain(target), atol=0, rtol=0)


def test_masks_whose_width_is_no_whole_number_of_blocks(make_loader):
    keys = {"DATA__FORMAT__MASK": "mask", "TRAIN__RESIZE__SCALES": [97]}
    ours = make_loader("mask_rcnn", "dali-gpu", **keys)
    assert_same_batches(ours, make_loader(options={"device": "cpu"}, **keys), levels=8)


def subsampled_images(folder, **keys):
    """Returns crops of JPEG files with half-size chroma and sharp colour edges."""
    file = small_coco([(160, 120)] * 8)
    for image in file["images"]:
        image["file_name"] += ".jpg"
        Image.fromarray(pattern(160, 120)).save(folder / image["file_name"], subsampling="4:2:0")
    steps = t.Compose([t.CenterCrop((90, 70)), t.ToTensor()])
    dataset = COCODataset(*write_coco(folder, file), [], {}, steps)
    cfg = {"TEST": {"IMS_PER_GPU": 8, "SIZE_DIVISIBILITY": 0}, "DATA": keys}
    with make_test_data_loader(cfg, dataset) as loader:
        return next(iter(loader))[0].tensors.cpu()


@pytest.mark.real_gpu("simulation decodes with libjpeg, which is the reference")
@pytest.mark.parametrize("load", [0, 1], ids=["in CUDA", "in hardware"])
def test_nvjpeg_upsamples_chroma_as_libjpeg_does(load, tmp_path):
    decoded = subsampled_images(tmp_path, BACKEND="dali-gpu", HW_DECODER_LOAD=load)
    assert_levels(decoded, subsampled_images(tmp_path, BACKEND="opencv"), mean=1, worst=8)
