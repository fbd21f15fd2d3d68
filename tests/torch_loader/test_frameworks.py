"""Lightning, accelerate and transformers' Trainer train from a DataLoader on the fast path."""

import json

import pytest
import torch
from frameworks import RUNS, SIZE, numbered
from paths import ROOT
from programs import TORCHRUN, run
from torch_data import coco
from torchvision.transforms import v2

from pet_loader import DataLoader, detr_collate

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:lightning")


def assert_sound(*ranks):
    """Each epoch has all samples in another order, and a resume goes on with the same batches."""
    per_epoch = -(-SIZE // (2 * len(ranks)))
    assert [len(rank["whole"]) for rank in ranks] == [3 * per_epoch] * len(ranks)
    orders = [
        [
            idx
            for rank in ranks
            for idxs, _ in rank["whole"][first : first + per_epoch]
            for idx in idxs
        ]
        for first in range(0, 3 * per_epoch, per_epoch)
    ]
    assert all(set(order) == set(range(SIZE)) for order in orders)
    assert len(set(map(tuple, orders))) == 3
    for rank in ranks:
        for done, batches in rank["resumed"].items():
            assert batches == rank["whole"][int(done) :], done


@pytest.mark.parametrize("name", RUNS)
def test_one_process_trains_and_resumes(tmp_path, name):
    with torch.random.fork_rng([]):
        assert_sound(RUNS[name](tmp_path, 1))


def test_two_processes_share_each_epoch(tmp_path):
    run(*TORCHRUN, ROOT / "tests/support/frameworks.py", tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for name in RUNS:
        assert_sound(*(rank[name] for rank in ranks))


def test_accelerate_rebuilding_a_plain_loader_is_a_warning():
    from accelerate import Accelerator

    with pytest.warns(RuntimeWarning, match="prepare_loader"):
        Accelerator(cpu=True).prepare(DataLoader(numbered()))


def test_detr_takes_the_ready_made_batches(root):
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    backbone = ResNetConfig(embedding_size=4, hidden_sizes=[4, 8], depths=[1, 1], out_indices=[2])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "num_queries": 5}
    model = DetrForObjectDetection(DetrConfig(backbone_config=backbone, num_labels=5, **sizes))
    steps = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.SanitizeBoundingBoxes()]
    loader = DataLoader(coco(root, v2.Compose(steps)), 2, collate_fn=detr_collate, strict=True)
    loss = model(**next(iter(loader))).loss
    loss.backward()
    assert loss.isfinite()
