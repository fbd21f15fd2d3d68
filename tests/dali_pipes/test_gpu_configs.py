"""The shipped configs on `dali-gpu`, against the CPU. tests/pet has the generated data."""

import json
from itertools import islice

import pytest
import torch
from commands import generated_for
from comparing import assert_levels, plain
from loading import CPU
from marks import needs_shared
from paths import CONFIGS, ROOT
from programs import TORCHRUN, run

from pet_loader import openmmlab, tracking

pytestmark = pytest.mark.gpu

DATA = ROOT.parent / "shared/data"
RAW = {"DATA__PIXEL_MEAN": [0] * 3, "DATA__PIXEL_STD": [1] * 3, "DATA__FORMAT__IMAGE": "bgr255"}


@needs_shared(DATA / "coco")
@pytest.mark.parametrize("name", ["mask_rcnn", "keypoint_rcnn", "pose_heatmap"])
def test_the_main_configs_on_real_images(name, make_loader):
    keys = {"DATA__ROOT": DATA, "TRAIN__RESIZE__SCALES": [800], **RAW}
    ours = make_loader(name, "dali-gpu", **keys)
    on_host = make_loader(name, "opencv", options={"device": CPU}, **keys)
    for (images, targets, idxs), (expected, others, wanted) in zip(ours, on_host, strict=True):
        assert idxs == wanted and images.tensors.is_cuda
        torch.testing.assert_close(plain(targets), plain(others), atol=1e-6, rtol=0)
        worst = 16 if name == "pose_heatmap" else 8  # a warp's limit adds to the decoder's
        assert_levels(images.tensors.cpu(), expected.tensors, mean=1, worst=worst)


def other_batches(name, root, overrides, **options):
    if name == "siamfcpp":
        cfg = tracking.load_config(CONFIGS / "siamfcpp.yaml", overrides)
        loader = tracking.build_dataloader("track", cfg, **options)
    else:
        block = openmmlab.load_config(CONFIGS / f"{name}.yaml")["train_dataloader"]
        block["dataset"]["data_root"] = str(root)
        loader = openmmlab.build_dataloader(block, seed=0, **options)
    with loader:
        return list(islice(loader, 2))


def split(name, batch):
    """Returns a batch's images, and all else."""
    if name == "siamfcpp":
        return [batch.pop("im_z"), batch.pop("im_x")], batch
    if name == "semantickitti":
        labels = [sample.gt_pts_seg.pts_semantic_mask for sample in batch["data_samples"]]
        return [], [batch["inputs"], labels]
    samples = batch["data_samples"]
    images = [image for sample in samples for image in (sample.img_horse, sample.img_zebra)]
    return images, [json.dumps(sample.metainfo, default=str) for sample in samples]


@pytest.mark.parametrize("name", ["siamfcpp", "cyclegan", "semantickitti"])
def test_the_other_systems_give_the_targets_of_the_cpu(name, tmp_path):
    overrides = list(generated_for(name, tmp_path))
    ours = other_batches(name, tmp_path, overrides, backend="dali-gpu")
    on_host = other_batches(name, tmp_path, overrides, backend="opencv", device=CPU)
    assert ours
    for batch, expected in zip(ours, on_host, strict=True):
        (images, targets), (wanted, others) = split(name, batch), split(name, expected)
        if name == "cyclegan":
            assert targets == others and images
        else:
            torch.testing.assert_close(plain(targets), plain(others), atol=1e-6, rtol=0)
        for image, reference in zip(images, wanted, strict=True):
            assert image.is_cuda
            assert_levels(image.cpu(), reference, mean=1, worst=16)


RANK = """
import json, pathlib, sys, torch, pet_loader
torch.distributed.init_process_group("gloo")
keys = ["DATA.ROOT", sys.argv[1], "TRAIN.BATCH_SIZE", 4, "TRAIN.RESIZE.SCALES", 64]
cfg = pet_loader.load_config("configs/faster_rcnn.yaml", keys)
with pet_loader.make_train_data_loader(cfg, pet_loader.build_dataset(cfg)) as loader:
    images, targets, idxs = next(iter(loader))
found = {
    "backend": loader.backend,
    "devices": sorted({str(images.tensors.device), str(targets[0]["bbox"].tensor.device)}),
    "contexts": [index for index in (0, 1) if torch._C._cuda_hasPrimaryContext(index)],
    "idxs": idxs,
}
pathlib.Path(sys.argv[2], f"{torch.distributed.get_rank()}.json").write_text(json.dumps(found))
torch.distributed.destroy_process_group()
"""


def test_two_ranks_each_use_their_own_device(data_root, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    (tmp_path / "rank.py").write_text(f"import sys; sys.path.insert(0, '.')\n{RANK}")
    run(*TORCHRUN, tmp_path / "rank.py", data_root, tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1)]
    assert not set(ranks[0].pop("idxs")) & set(ranks[1].pop("idxs"))
    assert ranks == [
        {"backend": "dali-gpu", "devices": [f"cuda:{rank}"], "contexts": [rank]} for rank in (0, 1)
    ]
