"""Real models and a real trainer, fed by the loader through the shipped scripts."""

import numpy as np
import pytest
import torch
from comparing import assert_same_batches, rerun_levels
from torch import nn

POSE = {
    "TRAIN__SCALES": [[64, 64]],
    "TEST__SCALE": [64, 64],
    "KEYPOINT__PROB_SIZE": [16, 16],
    "KEYPOINT__SIGMA": 1,
}


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield
    torch.set_num_threads(threads)


def tiny_rcnn(config):
    from torchvision.models import detection
    from torchvision.models.detection import faster_rcnn, keypoint_rcnn, mask_rcnn, rpn
    from torchvision.ops import MultiScaleRoIAlign

    backbone = nn.Sequential(
        *(nn.Conv2d(3, 16, 4, 4), nn.GroupNorm(1, 16), nn.ReLU()),
        *(nn.Conv2d(16, 16, 3, 2, 1), nn.ReLU()),
    )
    backbone.out_channels = 16
    options = {
        "rpn_anchor_generator": rpn.AnchorGenerator(((24, 36),), ((1.0,),)),
        "rpn_post_nms_top_n_train": 24,
        "rpn_post_nms_top_n_test": 24,
        "box_batch_size_per_image": 24,
        "box_roi_pool": MultiScaleRoIAlign(["0"], 4, 1),
        "box_head": faster_rcnn.TwoMLPHead(16 * 4 * 4, 64),
        "box_predictor": faster_rcnn.FastRCNNPredictor(64, 4 if config == "mask_rcnn" else 2),
    }
    pool = MultiScaleRoIAlign(["0"], 6, 1)
    if config == "mask_rcnn":
        return detection.MaskRCNN(
            backbone,
            mask_roi_pool=pool,
            mask_head=mask_rcnn.MaskRCNNHeads(16, (16,), 1),
            mask_predictor=mask_rcnn.MaskRCNNPredictor(16, 16, 4),
            **options,
        )
    return detection.KeypointRCNN(
        backbone,
        keypoint_roi_pool=pool,
        keypoint_head=keypoint_rcnn.KeypointRCNNHeads(16, (16,)),
        keypoint_predictor=keypoint_rcnn.KeypointRCNNPredictor(16, 17),
        **options,
    )


@pytest.mark.parametrize(
    ("config", "head", "kind"),
    [("mask_rcnn", "loss_mask", "segm"), ("keypoint_rcnn", "loss_keypoint", "keypoints")],
)
def test_torchvision_learns_to_find_unseen_objects(config, head, kind, make_loader):
    pytest.importorskip("torchvision")
    import train_torchvision

    keys = {"DATA__FORMAT__TARGET": "torchvision", "TRAIN__RESIZE__SCALES": [96]}
    loader = make_loader(config, TRAIN__BATCH_SIZE=2, SOLVER__SCHEDULER__TOTAL_ITERS=100, **keys)
    model = tiny_rcnn(config)
    losses = [step[head] for step in train_torchvision.train(model, loader, rate=0.005)]
    scores = train_torchvision.evaluate(model, make_loader(config, train=False, **keys))
    assert np.mean(losses[-10:]) < 0.8 * np.mean(losses[:3])
    assert scores["bbox"] > 15 and scores[kind] > 5


def test_a_heatmap_network_overfits_generated_people(make_loader):
    import train_heatmaps

    steady = {"TRAIN__ROT_FACTOR": 0, "TRAIN__SCALE_FACTOR": 0, "TRAIN__BATCH_SIZE": 8}
    loader = make_loader("pose_heatmap", SOLVER__SCHEDULER__TOTAL_ITERS=120, **steady, **POSE)
    seen = make_loader(
        "pose_heatmap", train=False, TEST__DATASETS=["keypoints_coco_2017_train"], **POSE
    )
    model = train_heatmaps.pose_network(width=16)
    assert train_heatmaps.evaluate(model, seen) < 5
    list(train_heatmaps.train(model, loader))
    assert train_heatmaps.evaluate(model, seen) > 80


class Crash(Exception):
    pass


@pytest.mark.filterwarnings("ignore::UserWarning:lightning", "ignore::FutureWarning:lightning")
@pytest.mark.parametrize("crash_at", [4, 5])  # right after a checkpoint, and a step later
def test_lightning_resumes_with_the_next_batch(crash_at, backend, make_cfg, make_loader, tmp_path):
    pytest.importorskip("lightning")
    import train_lightning

    keys = {"SOLVER__SCHEDULER__TOTAL_ITERS": 9, **POSE}
    cfg = make_cfg("pose_heatmap", backend, **keys)

    class Recording(train_lightning.Pose):
        def training_step(self, batch):
            if len(self.batches) == self.crash_at:
                raise Crash
            self.batches.append(batch)
            return super().training_step(batch)

    def run(folder, crash_at=None):
        torch.manual_seed(0)
        module = Recording(cfg)
        module.batches, module.crash_at = [], crash_at
        try:
            train_lightning.fit(module, tmp_path / folder, 2, devices=1, enable_progress_bar=False)
        except Crash:
            module.trainer.train_dataloader.close()
        return module

    unbroken, before, after = run("unbroken"), run("broken", crash_at), run("broken")
    expected = list(make_loader("pose_heatmap", backend, **keys))
    levels = rerun_levels(backend) / (255 * min(cfg.DATA.PIXEL_STD))
    assert_same_batches(unbroken.batches, expected, levels=levels)
    assert_same_batches(before.batches[:4] + after.batches, expected, levels=levels)
    if after.device.type == "cpu":  # a GPU's convolutions may add in any order
        torch.testing.assert_close(after.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("form", ["container", "boxlist", "torchvision"])
def test_batches_survive_lightnings_transfer(form, make_loader):
    move = pytest.importorskip("lightning.fabric.utilities").move_data_to_device
    loader = make_loader("keypoint_rcnn", MODEL__HAS_MASK=True, DATA__FORMAT__TARGET=form)
    batch = next(iter(loader))
    same = move(batch, loader.device)
    assert_same_batches([same], [batch])
    assert [*map(type, (*same, *same[1]))] == [*map(type, (*batch, *batch[1]))]
    assert same[0].tensors is batch[0].tensors

    images, (target, *_), _ = move(batch, "meta")  # a second device that every machine has
    boxes = {"container": lambda: target["bbox"].bbox, "boxlist": lambda: target.bbox}
    assert images.tensors.is_meta and boxes.get(form, lambda: target["boxes"])().is_meta


def test_stacked_targets_are_not_copied_after_a_transfer(make_loader):
    move = pytest.importorskip("lightning.fabric.utilities").move_data_to_device
    loader = make_loader("pose_heatmap", **POSE)
    _, targets, _ = next(iter(loader))
    assert move(targets, loader.device).stacked("keypoints") is targets.stacked("keypoints")
    assert move(targets, "meta").stacked("keypoints").is_meta
