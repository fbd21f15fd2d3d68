"""States of the tracking and OpenMMLab loaders, as version 1 stored them. Never regenerate them."""

import json

import openmmlab_helpers
import pytest
import torch
from paths import ROOT
from tracking_helpers import small_cfg, small_videos

from pet_loader import openmmlab, tracking


def loader_of(name, folder):
    if name == "siamfcpp":
        return tracking.build_dataloader("track", small_cfg(small_videos(folder)), 3, device="cpu")
    block = openmmlab_helpers.block_of(name, openmmlab_helpers.generate(name, folder))
    return openmmlab.build_dataloader(block, 3, device="cpu")


def facts_of(name, batch):
    """Returns numbers that depend on a batch's samples and on their draws."""
    if name == "siamfcpp":
        return batch["bbox_x"].flatten().tolist()
    if name == "cyclegan":
        return [image[:, :64, :64].float().mean().item() for image in batch["inputs"]["img_zebra"]]
    return [value for points in batch["inputs"]["points"] for value in points[0].tolist()]


@pytest.mark.parametrize("name", ["siamfcpp", "cyclegan", "semantickitti"])
def test_a_stored_state_opens_and_gives_the_next_batch(name, tmp_path):
    stored = json.loads((ROOT / f"tests/fixtures/state_v1_{name}.json").read_text())
    with loader_of(name, tmp_path) as loader:
        loader.load_state_dict(stored["state"])
        facts = facts_of(name, next(iter(loader)))
    torch.testing.assert_close(facts, stored["next"], atol=0.1, rtol=0)
