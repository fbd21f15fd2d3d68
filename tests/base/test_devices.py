"""What moving a batch does with objects of the user's."""

import torch

from pet_loader._base.devices import to_device
from pet_loader.openmmlab._element import DataElement


class Movable:
    def to(self, device):
        return f"on {device}"


def test_users_objects_move_only_if_asked():
    batch = {
        "mine": [Movable()],
        "ours": DataElement(tensor=torch.ones(1)),
        "tensor": torch.ones(1),
    }
    assert to_device(batch, "meta")["mine"] == ["on meta"]
    moved = to_device(batch, "meta", users_too=False, non_blocking=True)
    assert (
        moved["mine"] == batch["mine"] and moved["ours"].tensor.is_meta and moved["tensor"].is_meta
    )


def test_a_data_sample_moves_its_nested_tensors_and_leaves_users_objects():
    moved = DataElement(mine=(mine := Movable()), inner=DataElement(x=torch.ones(1))).to("meta")
    assert moved.mine is mine and moved.inner.x.is_meta
