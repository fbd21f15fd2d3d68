"""The toolboxes' own models, configs and hooks, trained from our loaders by mmengine's Runner."""

from contextlib import ExitStack
from unittest import mock

import pytest
import torch
from mmagic_data import with_data
from openmmlab_helpers import assert_same
from toolboxes import default_scope, shipped_config

from pet_loader.openmmlab import _recipe, feed_runner
from pet_loader.pointcloud import generate_semantickitti

STEPS = 4


class Features(torch.nn.Module):
    """Stands in for the Inception network, whose weights would be a download."""

    def forward(self, images):
        return [images.mean(dim=(2, 3))]


def trained(cfg, **settings):
    """Returns the Runner after its run, the inputs of each step, and the items planned."""
    from mmengine.hooks import Hook
    from mmengine.runner import Runner

    inputs, planned, plan = [], [], _recipe.PipelineRecipe.plan

    class Recorder(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch):
            fields = [dict(sample.items()) for sample in data_batch["data_samples"]]
            inputs.append([data_batch["inputs"], fields])

    def noted(recipe, items, draws):
        if recipe.schedule.is_training:
            planned.extend(items.tolist())
        return plan(recipe, items, draws)

    cfg = cfg.copy()
    cfg.merge_from_dict(settings)
    with (
        mock.patch.object(_recipe.PipelineRecipe, "plan", noted),
        mock.patch.object(type(cfg), "pretty_text", ""),  # formatting it takes seconds
        mock.patch.object(Runner, "_init_model_weights"),  # MMagic's GANs fail in it
        mock.patch.dict("os.environ", TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1"),  # mmengine's files
        torch.random.fork_rng([]),
    ):
        runner = feed_runner(Runner.from_cfg(cfg), backend="opencv")
        runner.register_hook(Recorder())
        runner.train()
    assert runner.train_dataloader.off_fast_path is None
    return runner, inputs, planned


def shrunken(name, tmp_path, size_wh, scale=1):
    cfg = shipped_config("mmagic", name)
    for key in "train_dataloader", "val_dataloader":
        cfg[key] = with_data(cfg.to_dict()[key], tmp_path / key, size_wh, scale)
    cfg.test_dataloader = cfg.test_cfg = cfg.test_evaluator = None
    cfg.work_dir, cfg.log_level = str(tmp_path / "run"), "ERROR"
    cfg.env_cfg.mp_cfg = {}
    cfg.train_cfg.update(max_iters=STEPS, val_interval=STEPS, dynamic_intervals=None)
    cfg.default_hooks.checkpoint.update(interval=2, save_best=None, out_dir=None)
    for hook in cfg.get("custom_hooks", []):
        hook.interval = 2
    return cfg


def all_steps(pipeline):
    for step in pipeline if isinstance(pipeline, list) else [pipeline]:
        yield step
        yield from all_steps(step.get("transforms", []))


def translation(name, tmp_path):
    cfg = shrunken(name, tmp_path, (80, 40))
    sizes = {"scale": (36, 36), "crop_size": (32, 32)}
    for key in "train_dataloader", "val_dataloader":
        cfg[key].batch_size = 1  # the visualisation hook needs full batches
        for step in all_steps(cfg[key].dataset.pipeline):
            step.update({name: size for name, size in sizes.items() if name in step})
            if key == "val_dataloader" and "scale" in step:
                step.scale = sizes["crop_size"]
    cfg.model.generator.base_channels = cfg.model.discriminator.base_channels = 4
    cfg.model.discriminator.num_conv = 2
    fid = next(metric for metric in cfg.metrics if metric.type == "TransFID")
    cfg.val_evaluator.metrics = [
        fid | {"fake_nums": 3, "inception_pkl": str(tmp_path / "real.pkl")}
    ]
    return cfg


def cyclegan(tmp_path):
    cfg = translation("cyclegan/cyclegan_lsgan-resnet-in_1xb1-270kiters_horse2zebra.py", tmp_path)
    cfg.model.generator.num_blocks = 1
    return cfg


def pix2pix(tmp_path):
    cfg = translation("pix2pix/pix2pix_vanilla-unet-bn_1xb1-80kiters_facades.py", tmp_path)
    cfg.model.generator.num_down = 5
    return cfg


def dcgan(tmp_path):
    cfg = shrunken("dcgan/dcgan_1xb128-300kiters_celeba-cropped-64.py", tmp_path, (80, 72))
    cfg.model.generator.base_channels, cfg.model.discriminator.base_channels = 16, 2
    cfg.val_evaluator.metrics = [cfg.metrics[0] | {"fake_nums": 4}]
    return cfg


def srcnn(tmp_path):
    cfg = shrunken("srcnn/srcnn_x4k915_1xb16-1000k_div2k.py", tmp_path, (144, 132), scale=4)
    cfg.model.generator.channels = 3, 4, 4, 3
    return cfg


def segmentor(tmp_path):
    """MinkUNet's data and schedule, with a model that needs no compiled operator."""
    from mmdet3d.registry import MODELS
    from mmdet3d.structures import PointData
    from mmengine.model import BaseModel

    @MODELS.register_module(force=True)
    class PointwiseSegmentor(BaseModel):
        def __init__(self):
            super().__init__({"type": "mmdet3d.Det3DDataPreprocessor"})
            self.classify = torch.nn.Linear(4, 19)

        def forward(self, inputs, data_samples, mode):
            logits = list(map(self.classify, inputs["points"]))
            if mode == "loss":
                labels = torch.cat([each.gt_pts_seg.pts_semantic_mask for each in data_samples])
                loss = torch.nn.functional.cross_entropy(torch.cat(logits), labels, ignore_index=19)
                return {"loss": loss}
            for sample, scores in zip(data_samples, logits, strict=True):
                sample.pred_pts_seg = PointData(pts_semantic_mask=scores.argmax(1))
            return data_samples

    name = "minkunet/minkunet34_w32_spconv_8xb2-laser-polar-mix-3x_semantickitti.py"
    cfg = shipped_config("mmdet3d", name)
    generate_semantickitti(tmp_path, train=4, val=2, points=300)
    for block in cfg.train_dataloader, cfg.val_dataloader:
        block.dataset.data_root, block.num_workers = str(tmp_path), 1
    cfg.model = {"type": "PointwiseSegmentor"}
    cfg.work_dir, cfg.log_level, cfg.env_cfg.mp_cfg = str(tmp_path / "run"), "ERROR", {}
    cfg.train_cfg.update(max_epochs=2, val_interval=2)
    return cfg


@pytest.mark.parametrize(
    ("scope", "configure", "checkpoint", "score"),
    [
        ("mmagic", cyclegan, "iter_2.pth", "fid"),
        ("mmagic", pix2pix, "iter_2.pth", "fid"),
        ("mmagic", dcgan, "iter_2.pth", "ms-ssim"),
        ("mmagic", srcnn, "iter_2.pth", "PSNR"),
        ("mmdet3d", segmentor, "epoch_1.pth", "miou"),
    ],
)
def test_a_model_trains_validates_and_resumes(tmp_path, scope, configure, checkpoint, score):
    with default_scope(scope), ExitStack() as patches:
        if score == "fid":
            network = Features(), "PyTorch"
            patches.enter_context(
                mock.patch("mmagic.evaluation.metrics.fid.load_inception", lambda *_: network)
            )
        cfg = configure(tmp_path)
        runner, inputs, planned = trained(cfg)
        scores = {k: v.current() for k, v in runner.message_hub.log_scalars.items() if score in k}
        assert scores and all(value >= 0 for value in scores.values())
        assert len(inputs) == STEPS
        (saved,) = (tmp_path / "run").rglob(checkpoint)
        _, resumed, planned_again = trained(cfg, resume=True, load_from=str(saved))
    assert_same(resumed, inputs[2:])
    skipped = 2 * len(inputs[0][1])
    assert planned_again[:4] == planned[skipped : skipped + 4]  # so it decodes none of those
