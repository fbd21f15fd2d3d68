"""Shipped OpenMMLab-style configs on generated data, and comparisons of their batches."""

import json
from itertools import islice

import numpy as np
import pytest
import torch
from marks import needs_shared
from paths import CONFIGS, SHARED

from pet_loader.generative import generate_unpaired
from pet_loader.openmmlab import build_dataloader, load_config
from pet_loader.openmmlab._element import DataElement
from pet_loader.pointcloud import LiDARPoints, generate_semantickitti


def generate(name, root):
    if name == "cyclegan":
        generate_unpaired(root, train=6, test=3, size_wh=(72, 56))
    else:
        generate_semantickitti(root, train=6, val=3, points=300)
    return root


def block_of(name, root, split="train", *, batch_size=2, **dataset):
    block = load_config(CONFIGS / f"{name}.yaml")[f"{split}_dataloader"]
    block["dataset"] |= {"data_root": str(root), **dataset}
    return block | {"batch_size": batch_size, "num_workers": 2}


def unchanged(results):
    return results


def one_by_one(block):
    """Returns the block with a step that takes it off the fast path."""
    pipeline = [unchanged, *block["dataset"]["pipeline"]]
    return block | {"dataset": block["dataset"] | {"pipeline": pipeline}}


def take(block, count, *arguments, **options):
    with build_dataloader(block, *arguments, **options) as loader:
        return list(islice(loader, count))


def plain(value):
    if isinstance(value, DataElement) or hasattr(type(value), "set_field"):  # or mmengine's
        return {"data": plain(dict(value.items())), "metainfo": plain(value.metainfo)}
    if isinstance(value, LiDARPoints):
        return plain(value.tensor)
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.cpu().numpy() if isinstance(value, torch.Tensor) else value


def assert_same(actual, expected, atol=0.0, rtol=0.0, where="batch"):
    """Compares nested values. Where `expected` is an array, so is the dtype."""
    actual, expected = plain(actual), plain(expected)
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys(), where
        for key in expected:
            assert_same(actual[key], expected[key], atol, rtol, f"{where}.{key}")
    elif isinstance(expected, list):
        actual = actual.ravel().tolist() if isinstance(actual, np.ndarray) else actual
        assert len(actual) == len(expected), where
        for row, pair in enumerate(zip(actual, expected, strict=True)):
            assert_same(*pair, atol, rtol, f"{where}[{row}]")
    elif isinstance(expected, np.ndarray):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
        np.testing.assert_allclose(actual.astype(float), expected, rtol, atol, err_msg=where)
    elif isinstance(expected, float):
        assert abs(actual - expected) <= min(atol, 1e-5) + rtol * abs(expected), where
    else:
        assert (actual, type(actual)) == (expected, type(expected)), where


def differ(first, second):
    try:
        assert_same(first, second)
    except AssertionError:
        return True
    return False


def reference_cases(system, *ops):
    """Returns the recorded cases as parameters, with their arrays and whole paths."""
    folder = SHARED / "reference" / system
    if not folder.is_dir():
        return [pytest.param(None, marks=needs_shared(folder))]
    arrays = np.load(folder / "arrays.npz")

    def resolved(record):
        if "npz" in record:
            return arrays[record["npz"]]
        for key, value in record.items():
            start = value.split("/")[0] if isinstance(value, str) else None
            if start in ("inputs", "data") and key != "type":
                record[key] = str((folder if start == "inputs" else SHARED) / value)
        return record

    cases = json.loads((folder / "cases.json").read_text(), object_hook=resolved)
    return [
        pytest.param(case, id=f"{case['op']}-{case['name']}", marks=needs_shared(folder))
        for case in cases
        if case["op"] in ops
    ]


class Scripted:
    """Draws that are given, in the order in which they are asked for."""

    def __init__(self, *, uniform=(), integers=()):
        self.reals, self.wholes = list(uniform), list(integers)

    def next_slot(self):
        return self

    def uniform(self):
        return np.array([self.reals.pop(0)])

    def integers(self, low, high):
        assert low <= self.wholes[0] <= high
        return np.array([self.wholes.pop(0)])
