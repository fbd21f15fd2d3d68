"""What only a GPU can show: devices, streams and the absence of synchronisation."""

import pytest
import torch
from helpers import assert_levels, assert_same_batches, plain

pytestmark = pytest.mark.gpu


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
@pytest.mark.parametrize("config", ["mask_rcnn", "pose_heatmap", "imagenet"])
def test_the_consumer_never_synchronises(config, name, make_loader):
    batches = iter(make_loader(config, name))
    next(batches)
    torch.cuda.set_sync_debug_mode("error")
    try:
        entries = [t.to(images.tensors.device).items() for images, ts, _ in batches for t in ts]
    finally:
        torch.cuda.set_sync_debug_mode("default")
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
                *(t["keypoints"].double().sum() for t in targets),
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
