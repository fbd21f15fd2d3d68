"""Batches that are made sample by sample reach the device in the same way in every dialect."""

import pytest
import torch

from pet_loader._base.devices import pinned, to_device
from pet_loader.generative import DataSample
from pet_loader.structures import BoxList, Targets

pytestmark = pytest.mark.gpu


@pytest.fixture
def batch():
    sample = DataSample(metainfo={"scale": torch.ones(1)}, gt=torch.arange(3))
    targets = Targets([{"boxes": [BoxList([[0, 0, 2, 2]], (4, 4))]}])
    return {"inputs": [torch.arange(2)], "data_samples": (sample,), "targets": targets, "id": "a"}


def test_all_but_metainfo_moves_and_keeps_its_form(batch):
    moved = to_device(pinned(batch), torch.device("cuda", 0), non_blocking=True)
    (sample,), (target,) = moved["data_samples"], moved["targets"]
    tensors = moved["inputs"][0], sample.gt, target["boxes"][0].bbox
    assert [tensor.device.type for tensor in tensors] == ["cuda"] * 3
    assert [tensor.tolist() for tensor in tensors] == [[0, 1], [0, 1, 2], [[0, 0, 2, 2]]]
    assert sample.scale.is_cpu and batch["data_samples"][0].gt.is_cpu
    assert [type(value) for value in moved.values()] == [list, tuple, Targets, str]


def test_tensors_and_data_fields_are_pinned(batch):
    result = pinned(batch)
    assert result["inputs"][0].is_pinned() and result["data_samples"][0].gt.is_pinned()
    assert not batch["inputs"][0].is_pinned()
