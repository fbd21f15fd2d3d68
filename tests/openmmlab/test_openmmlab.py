"""The registries, the base dataset, the samplers and collation."""

import copy
import json
import os
import pickle
import subprocess
import sys
from collections import namedtuple
from itertools import islice
from typing import ClassVar

import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

from pet_loader import AnnotationError, ConfigError, openmmlab
from pet_loader.generative import Resize
from pet_loader.openmmlab import (
    TRANSFORMS,
    BaseDataset,
    Compose,
    DefaultSampler,
    InfiniteSampler,
    Registry,
    default_collate,
    load_config,
    pseudo_collate,
)

CONTENT = {
    "metainfo": {"a": "file", "b": "file", "c": "file"},
    "data_list": [{"img_path": f"é{i}.jpg", "tags": [i]} for i in range(5)],
}
WRITERS = {
    "pkl": pickle.dumps,
    "json": lambda content: b"\xef\xbb\xbf" + json.dumps(content, ensure_ascii=False).encode(),
    "yaml": lambda content: yaml.dump(content).replace("\n", "\r\n").encode(),
}


@pytest.fixture
def make(tmp_path):
    def make(content=CONTENT, suffix="json", kind=BaseDataset, **options):
        data = content if isinstance(content, bytes) else WRITERS[suffix](content)
        (tmp_path / f"ann.{suffix}").write_bytes(data)
        return kind(f"ann.{suffix}", data_root=tmp_path, **options)

    return make


def tags(dataset):
    return [dataset[i]["tags"][0] for i in range(len(dataset))]


def test_a_registry_builds_by_name_or_class_and_leaves_the_config():
    registry, cfg = Registry("thing"), {"type": "made", "a": 1}
    assert registry.register_module("made", module=dict) is dict
    assert registry.build(cfg, {"a": 2, "b": 3}) == {"a": 1, "b": 3}
    assert cfg == {"type": "made", "a": 1} and registry.get("other") is None
    assert registry.build({"type": dict, "a": 1}) == {"a": 1}
    with pytest.raises(KeyError, match="force=True"):
        registry.register_module("made")(list)
    registry.register_module("made", force=True)(list)
    assert registry.get("made") is list


@pytest.mark.parametrize(
    ("cfg", "error", "message"),
    [
        ("Resize", TypeError, "a dict with a 'type'"),
        ({"scale": 2}, KeyError, "has no 'type'"),
        ({"type": "Resise"}, KeyError, "Did you mean Resize"),
        ({"type": "Zzz"}, KeyError, "known ones are.*PointSample"),
        ({"type": 3}, TypeError, "a name or a class"),
        ({"type": "Resize", "scales": 2}, TypeError, "no setting 'scales'. Did you mean scale"),
    ],
)
def test_a_bad_config_names_its_fault(cfg, error, message):
    with pytest.raises(error, match=message):
        TRANSFORMS.build(cfg)


def test_built_in_names_are_taken_and_may_have_a_scope():
    assert TRANSFORMS.get("mmagic.Resize") is Resize
    with pytest.raises(KeyError, match="already"):
        TRANSFORMS.register_module("PointShuffle", module=dict)
    for registry in TRANSFORMS, openmmlab.DATASETS, openmmlab.DATA_SAMPLERS, openmmlab.MODELS:
        assert all(registry.get(name).__name__ == name for name in registry._names(None))


def test_types_are_known_without_imports_and_need_no_mmengine():
    code = (
        "import sys; sys.modules.update(mmengine=None, mmcv=None)\n"
        "from pet_loader.openmmlab import TRANSFORMS as T\n"
        "print(T.build({'type': 'PointShuffle'}), T.build({'type': 'Flip', 'keys': 'a'}).keys)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"PointShuffle() ['a']"


def test_compose_stops_at_none_and_refuses_what_it_cannot_call():
    seen = []
    assert Compose([lambda r: r | {"a": 1}, seen.append, seen.append])({}) is None
    assert seen == [{"a": 1}] and Compose(None)({"b": 2}) == {"b": 2}
    for steps in ["Resize"], [{"type": dict}], {"type": "PointShuffle"}:
        with pytest.raises(TypeError, match="pipeline"):
            Compose(steps)


@pytest.mark.parametrize("suffix", WRITERS)
def test_entries_get_their_prefix_and_are_copied(make, tmp_path, suffix):
    dataset = make(suffix=suffix, data_prefix={"img_path": "images"})
    dataset[-2]["tags"].append("changed")
    assert dataset[-2] == {"img_path": f"{tmp_path}/images/é3.jpg", "tags": [3], "sample_idx": 3}
    with pytest.raises(IndexError, match="5 samples"):
        dataset[5]


def test_the_argument_wins_over_the_class_and_that_over_the_file(make, tmp_path):
    class Own(BaseDataset):
        METAINFO: ClassVar = {"a": "class", "b": "class"}

    (tmp_path / "names.txt").write_bytes(b"\xef\xbb\xbfcar\r\ntraffic sign \r\n\r\n")
    dataset = make(kind=Own, metainfo={"a": "argument", "d": str(tmp_path / "names.txt")})
    dataset.metainfo["d"].clear()
    expected = {"a": "argument", "b": "class", "c": "file", "d": ["car", "traffic sign"]}
    assert dataset.metainfo == expected


@pytest.mark.parametrize(
    ("indices", "expected"), [(2, [0, 1]), (0, []), (-2, [3, 4]), ([4, 0, 4], [4, 0, 4])]
)
def test_subsets(make, indices, expected):
    whole = make()
    assert tags(make(indices=indices)) == tags(whole.get_subset(indices)) == expected
    assert len(whole) == 5
    whole.get_subset_(indices)
    assert tags(whole) == expected


def test_entries_are_parsed_then_filtered_then_selected_on_first_use(make, tmp_path):
    class Doubled(BaseDataset):
        def parse_data_info(self, raw):
            return [raw, raw]

        def filter_data(self):
            return [entry for entry in self.data_list if entry["tags"][0] >= self.filter_cfg["min"]]

    dataset = make(b"", kind=Doubled, filter_cfg={"min": 3}, indices=3, lazy_init=True)
    (tmp_path / "ann.json").write_text(json.dumps(CONTENT))
    assert tags(dataset) == [3, 3, 4]


def test_a_discarded_sample_is_drawn_again_only_in_training(make):
    pipeline = [lambda results: results if results["sample_idx"] == 2 else None]
    assert tags(make(pipeline=pipeline)) == [2] * 5
    with pytest.raises(RuntimeError, match="sample 1, which test mode"):
        make(pipeline=pipeline, test_mode=True)[1]
    with pytest.raises(RuntimeError, match="discarded 1 samples"):
        make(pipeline=pipeline, max_refetch=0)[1]


@pytest.mark.parametrize(
    ("content", "suffix", "error", "message"),
    [
        *(([1], suffix, TypeError, rf"ann\.{suffix}") for suffix in WRITERS),
        ({"data_list": []}, "json", ValueError, "ann.json.*needs a dict metainfo"),
        (CONTENT | {"data_list": [3]}, "json", AnnotationError, "Entry 0 of.*not a dict"),
        (CONTENT | {"data_list": [{}]}, "pkl", AnnotationError, "Entry 0 of.*'img_path'"),
        (b'{"metainfo": {', "json", AnnotationError, "ann.json.*cut off"),
        (b"a: !!python/name:os.getcwd", "yaml", AnnotationError, "ann.yaml"),
        (CONTENT | {"metainfo": {"f": os.getcwd}}, "pkl", AnnotationError, "not plain data"),
        (b"", "csv", ConfigError, "must end in"),
    ],
)
def test_a_bad_annotation_file_is_named(make, content, suffix, error, message):
    with pytest.raises(error, match=message):
        make(content, suffix)


def test_bad_subsets_and_missing_files_are_named(make, tmp_path):
    for indices, error in (6, ValueError), (-6, ValueError), ([5], IndexError), (1.5, TypeError):
        with pytest.raises(error, match="indices"):
            make(indices=indices)
    with pytest.raises(FileNotFoundError, match=r"none\.pkl"):
        BaseDataset("none.pkl", data_root=tmp_path)
    with pytest.raises(ConfigError, match="never run"):
        load_config(tmp_path / "config.py")


@given(size=st.integers(1, 12), world=st.integers(1, 5), round_up=st.booleans())
def test_ranks_take_turns_at_one_order(size, world, round_up):
    order = list(DefaultSampler(range(size), seed=3, world_size=1))
    assert sorted(order) == list(range(size))
    order = (order * world)[: -(-size // world) * world] if round_up else order
    for rank in range(world):
        sampler = DefaultSampler(range(size), True, 3, round_up, rank=rank, world_size=world)
        assert list(sampler) == order[rank::world] and len(sampler) == len(order[rank::world])


@given(size=st.integers(1, 12), world=st.integers(1, 5))
def test_the_infinite_order_chains_permutations(size, world):
    order = list(islice(InfiniteSampler(range(size), world_size=1), 12 * size * world))
    passes = [tuple(order[start : start + size]) for start in range(0, len(order), size)]
    assert all(sorted(order) == list(range(size)) for order in passes)
    assert size == 1 or len(set(passes)) > 1
    for rank in range(world):
        sampler = InfiniteSampler(range(size), rank=rank, world_size=world)
        assert list(islice(sampler, 12 * size)) == order[rank::world] and len(sampler) == size


def test_collation():
    pair = namedtuple("pair", "a b")
    batch = [{"x": {"y": torch.tensor([i]), "s": "t"}, "p": pair(i, [i, 7])} for i in (1, 2)]
    before, joined = copy.deepcopy(batch), pseudo_collate(batch)
    assert joined["x"]["y"][1] is batch[1]["x"]["y"] and joined["x"]["s"] == ["t", "t"]
    assert joined["p"] == pair([1, 2], [[1, 2], [7, 7]]) and batch == before
    stacked = default_collate(batch)
    assert (stacked["x"]["y"].tolist(), stacked["p"].a.tolist()) == ([[1], [2]], [1, 2])
    with pytest.raises(RuntimeError, match="lengths"):
        pseudo_collate([[1], [1, 2]])
