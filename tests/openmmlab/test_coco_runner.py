"""mmdetection's and mmpose's models, hooks and metrics, fed by our loaders under the Runner.

With `RUNNER_EPOCHS=100` and pytest's `-s`, the models learn enough for scores worth printing.
"""

import os
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
import torchvision
from mmcoco_data import small_config
from openmmlab_helpers import assert_same
from toolboxes import default_scope, import_toolbox

from benchmarks.systems.mmcoco import coco_datasets
from pet_loader._synthetic.coco import generate_coco
from pet_loader.openmmlab import feed_runner

EPOCHS = int(os.getenv("RUNNER_EPOCHS", "3"))
TINY_RESNET = {"type": "ResNet", "depth": 18, "stem_channels": 8, "base_channels": 8}
pytestmark = pytest.mark.filterwarnings("ignore")


def nms(boxes, scores, iou_threshold, offset):
    return torchvision.ops.nms(boxes, scores, iou_threshold)


def roi_align(layer, features, rois):
    options = layer.output_size, layer.spatial_scale, layer.sampling_ratio, layer.aligned
    return torchvision.ops.roi_align(features, rois, *options)


def crop_masks(masks, rois, size, scale, sampling_ratio, pooling, aligned):
    return torchvision.ops.roi_align(masks, rois, size, scale, sampling_ratio, aligned)


@contextmanager
def toolbox(scope):
    """Replaces the operators that only a compiled mmcv has by torchvision's."""
    import_toolbox("mmdet")
    from mmengine import Config

    with (
        default_scope(scope),
        mock.patch("mmcv._ext.nms", nms),
        mock.patch("mmcv.ops.RoIAlign.forward", roi_align),
        mock.patch("mmdet.structures.mask.structures.roi_align", crop_masks),
        mock.patch.object(Config, "pretty_text", ""),  # formatting it takes seconds
        mock.patch("mmengine.runner.runner.collect_env", dict),
        mock.patch.dict("os.environ", TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"),  # mmengine's files
        torch.random.fork_rng([]),
    ):
        yield


def shrunken(scope, name, root, kind):
    """Returns a config that trains and validates on the same generated images."""
    cfg = small_config(scope, name, root)
    file = str(root / f"coco/annotations/{kind}_train2017.json")
    for block in cfg.train_dataloader, cfg.val_dataloader:
        block.update(num_workers=0, persistent_workers=False, pin_memory=False)
        for dataset in coco_datasets(block):
            dataset.update(ann_file=file, data_prefix={"img": "coco/train2017"})
            if scope == "mmdet":
                dataset.metainfo = {"classes": ("person", "leaf", "puddle")}
            else:
                dataset.bbox_file = None
    cfg.val_evaluator.ann_file = file
    cfg.test_dataloader = cfg.test_cfg = cfg.test_evaluator = None
    cfg.work_dir, cfg.log_level, cfg.env_cfg.mp_cfg = str(root / "run"), "ERROR", {}
    cfg.train_cfg.update(max_epochs=EPOCHS, val_interval=EPOCHS, dynamic_intervals=None)
    cfg.default_hooks.checkpoint.update(interval=EPOCHS - 2, save_best=None, max_keep_ckpts=-1)
    cfg.optim_wrapper = {"type": "OptimWrapper", "optimizer": {"type": "Adam", "lr": 3e-3}}
    cfg.param_scheduler, cfg.randomness = None, {"seed": 0}
    hooks = cfg.get("custom_hooks", ())
    cfg.custom_hooks = [hook for hook in hooks if "Switch" in hook.type]
    for hook in cfg.custom_hooks:  # the last epoch goes without the strong augmentations
        is_yolox = "num_last_epochs" in hook
        hook.update({"num_last_epochs": 0} if is_yolox else {"switch_epoch": EPOCHS - 1})
    return cfg


def yolox(root):
    cfg = shrunken("mmdet", "yolox/yolox_s_8xb8-300e_coco.py", root, "instances")
    cfg.model.data_preprocessor.update(batch_augments=None)
    cfg.model.backbone.widen_factor = 0.125
    cfg.model.neck.update(in_channels=[32, 64, 128], out_channels=32)
    cfg.model.bbox_head.update(num_classes=3, in_channels=32, feat_channels=32)
    cfg.model.test_cfg.score_thr = 0.001 if EPOCHS > 10 else 0
    return cfg


def mask_rcnn(root):
    cfg = shrunken("mmdet", "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py", root, "instances")
    model, heads = cfg.model, cfg.model.roi_head
    model.backbone = TINY_RESNET | {"norm_eval": False}
    model.neck.update(in_channels=[8, 16, 32, 64], out_channels=16)
    model.rpn_head.update(in_channels=16, feat_channels=16)
    heads.bbox_roi_extractor.out_channels = heads.mask_roi_extractor.out_channels = 16
    heads.bbox_head.update(in_channels=16, fc_out_channels=64, num_classes=3)
    heads.mask_head.update(in_channels=16, conv_out_channels=16, num_convs=1, num_classes=3)
    model.train_cfg.rpn_proposal.max_per_img = model.test_cfg.rpn.max_per_img = 50
    model.train_cfg.rcnn.sampler.num, model.test_cfg.rcnn.max_per_img = 32, 10
    return cfg


def rtmpose(root):
    name = "body_2d_keypoint/rtmpose/coco/rtmpose-t_8xb256-420e_coco-256x192.py"
    cfg = shrunken("mmpose", name, root, "person_keypoints")
    cfg.model.backbone = TINY_RESNET
    cfg.model.head.update(in_channels=64)
    cfg.model.head.gau_cfg.update(hidden_dims=64, s=32)
    return cfg


def run(cfg, *, ours=True, trains=True, **settings):
    """Returns the scores, and what each step was given or each validation step predicted."""
    from mmengine.hooks import Hook
    from mmengine.runner import Runner

    steps = []

    class Recorder(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch):
            steps.append([image.clone() for image in data_batch["inputs"]])

        def after_val_iter(self, runner, batch_idx, data_batch, outputs):
            steps.extend(() if trains else (each.pred_instances for each in outputs))

    cfg = cfg.copy()
    cfg.merge_from_dict(settings)
    runner = Runner.from_cfg(cfg)
    runner = feed_runner(runner, backend="opencv") if ours else runner
    runner.register_hook(Recorder())
    if trains:
        runner.train()
    else:
        runner.val()
    assert (
        not ours
        or (runner.train_dataloader if trains else runner.val_dataloader).off_fast_path is None
    )
    logged = runner.message_hub.log_scalars.items()
    return {key: value.current() for key, value in logged if key.endswith(("/AP", "_mAP"))}, steps


@pytest.mark.parametrize(
    ("scope", "configure"), [("mmdet", yolox), ("mmdet", mask_rcnn), ("mmpose", rtmpose)]
)
def test_a_model_trains_resumes_and_scores_as_through_the_toolbox(scope, configure, tmp_path):
    generate_coco(tmp_path, train=4 if EPOCHS < 10 else 24, val=1)
    with toolbox(scope):
        cfg = configure(tmp_path)
        _, inputs = run(cfg)
        first = tmp_path / f"run/epoch_{EPOCHS - 2}.pth"
        _, resumed = run(cfg, resume=True, load_from=str(first), work_dir=str(tmp_path / "again"))
        weights = {"load_from": str(tmp_path / f"run/epoch_{EPOCHS}.pth"), "trains": False}
        (ours, found), (theirs, expected) = (run(cfg, ours=o, **weights) for o in (True, False))
    assert_same(resumed, inputs[-2 * len(inputs) // EPOCHS :])
    print(configure.__name__, ours, theirs)
    assert ours and ours == pytest.approx(theirs, abs=0.001)
    key = "scores" if scope == "mmdet" else "keypoint_scores"
    best = [[float(each.get(key).max()) for each in side] for side in (found, expected)]
    assert best[0] == pytest.approx(best[1], rel=0.02) and min(best[0]) > 0


def test_a_switch_that_we_cannot_plan_leaves_the_loader_to_the_runner(tmp_path, caplog):
    from mmengine.runner import Runner

    generate_coco(tmp_path, train=2, val=1)
    with toolbox("mmpose"):
        cfg = rtmpose(tmp_path)
        cfg.custom_hooks[0].switch_pipeline.insert(1, {"type": "PhotometricDistortion"})
        runner = feed_runner(Runner.from_cfg(cfg))
        assert type(runner.train_dataloader) is torch.utils.data.DataLoader
        assert runner.val_dataloader.off_fast_path is None
    assert "PhotometricDistortion is not built in" in caplog.text
