"""What OpenMMLab-style datasets drop and report, settings without effect, and their states."""

import json
import logging
import random
import shutil

import numpy as np
import pytest
import torch
import yaml
from commands import command, generated_for
from openmmlab_helpers import block_of, generate
from PIL import Image
from stalled_files import stalling

from pet_loader import DataWarning
from pet_loader._base.cores import default_threads
from pet_loader.generative import DataPreprocessor, UnpairedImageDataset
from pet_loader.openmmlab import (
    DATASETS,
    TRANSFORMS,
    BaseDataset,
    DefaultSampler,
    build_dataloader,
)
from pet_loader.pointcloud import SemanticKittiDataset

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")
quietly = pytest.mark.usefixtures("recwarn")  # warnings are then not errors

MAPPING = SemanticKittiDataset.METAINFO["seg_label_mapping"]


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return generate("semantickitti", tmp_path_factory.mktemp("scans"))


def entries_in(root, entries):
    (root / "ann.json").write_text(json.dumps({"metainfo": {}, "data_list": entries}))
    return {"ann_file": "ann.json", "data_root": str(root)}


def loader_of(dataset, **block):
    block = {"dataset": dataset, "sampler": {"type": "DefaultSampler"}, **block}
    return build_dataloader(block, device="cpu", backend="opencv")


class Picky(BaseDataset):
    def parse_data_info(self, raw_data_info):
        return [raw_data_info] if raw_data_info["size"] else []

    def filter_data(self):
        return [entry for entry in self.data_list if entry["size"] >= self.filter_cfg["least"]]


class Scale:
    def __init__(self, factor, table_file=None):
        self.factor, self.table_file = factor, table_file

    def __call__(self, results):
        return results


@quietly
@pytest.mark.parametrize("seed", range(10))
def test_entries_kept_and_dropped_are_those_in_the_file(seed, tmp_path):
    rng = random.Random(seed)
    where = entries_in(
        tmp_path, [{"size": 9}] * 2 + [{"size": rng.randrange(5)} for _ in range(18)]
    )
    options = {"filter_cfg": {"least": rng.randrange(5)}, "indices": rng.choice([None, 2, [1]])}
    dataset = Picky(**where, **options)
    assert len(dataset) + sum(drop.count for drop in dataset._dropped) == 20


def test_a_filters_count_is_in_the_warning_and_the_error(tmp_path):
    counts = "2 of 2 entries are rejected by Picky.filter_data. Change filter_cfg"
    with pytest.warns(DataWarning, match=counts):
        dataset = Picky(**entries_in(tmp_path, [{"size": 1}] * 2), filter_cfg={"least": 2})
    with pytest.raises(ValueError, match=f"0 samples.*{counts}"):
        loader_of(dataset)


def test_samples_that_the_pipeline_discards_are_logged(tmp_path, caplog):
    where = entries_in(tmp_path, [{"img_path": "a"}])
    with caplog.at_level(logging.INFO, "pet_loader"), pytest.raises(RuntimeError):
        BaseDataset(**where, pipeline=[lambda _: None], max_refetch=11)[0]
    assert [record.args[1] for record in caplog.records] == [1, 10]


def test_check_lists_every_faulty_entry(tmp_path):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    entries = [
        {"img_path": "a.png"},
        7,
        {"img": "a.png"},
        {"img_path": None},
        {"img_path": "b.png"},
    ]
    pipeline = [{"type": "LoadImageFromFile", "key": "img"}, {"type": "PackInputs"}]
    dataset = {"type": "BaseDataset", "pipeline": pipeline, **entries_in(tmp_path, entries)}
    block = {"dataset": dataset, "sampler": {"type": "DefaultSampler"}}
    (tmp_path / "c.yaml").write_text(yaml.safe_dump({"train_dataloader": block}))
    problems = json.loads(command("check", tmp_path / "c.yaml", "--json").out)["problems"]
    assert {problem["kind"]: problem["count"] for problem in problems} == {
        "record": 3,
        "file-missing": 1,
    }


@quietly
def test_unpaired_folders_list_every_format_and_no_hidden_file(tmp_path):
    for name in "trainA/1.jpg", "trainA/2.webp", "trainA/.old/3.jpg", "trainB/1.png":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (8, 8)).save(tmp_path / name)
    dataset = UnpairedImageDataset(tmp_path, [])
    assert dataset.paths_a == [f"{tmp_path}/trainA/{name}" for name in ("1.jpg", "2.webp")]
    assert [(drop.count, drop.total) for drop in dataset._dropped] == [(1, 3)]
    old = UnpairedImageDataset(tmp_path, [], extensions=[".jpg", ".png"], keep_hidden=True)
    assert old.paths_a == [f"{tmp_path}/trainA/{name}" for name in (".old/3.jpg", "1.jpg")]
    with pytest.raises(ValueError, match=r"dataset's extensions.*dataset's keep_hidden"):
        loader_of(dataset).load_state_dict(loader_of(old).state_dict())


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"data_prefix": {"pts_semantic_msk": "x"}}, "no effect. Did you mean pts_semantic_mask"),
        ({"metainfo": {"seg_label_maping": {}}}, "no effect. Did you mean seg_label_mapping"),
        ({"modality": {"use_camra": True}}, "no effect. Did you mean use_camera"),
        ({"filter_cfg": {"min_size": 3}}, "filter_cfg has no effect"),
        ({"metainfo": {"classes": ["road", "car"]}}, "classes only name the labels"),
        ({"ignore_index": 255}, "ignored points get 19"),
    ],
)
def test_a_datasets_setting_without_effect_warns(settings, warning, scans):
    with pytest.warns(DataWarning, match=warning) as caught:
        DATASETS.build(block_of("semantickitti", scans, **settings)["dataset"])
    assert [caught_warning.message.kind for caught_warning in caught] == ["no-effect"]


@pytest.mark.parametrize(
    ("step", "warning"),
    [
        ({"type": "Resize", "keys": ["img", "gtt"], "scale": 2}, r"\['gtt'\].*Did you mean gt"),
        ({"type": "PackInputs", "keys": ["image"]}, r"keys has \['image'\]"),
        ({"type": "PackInputs", "data_keys": ["label"]}, r"data_keys has \['label'\]"),
        ({"type": "Pack3DDetInputs", "keys": ["point"]}, r"keys has \['point'\]"),
        ({"type": "Crop", "keys": ["img", "gt"], "crop_size": [2, 2]}, "window of their own"),
    ],
)
def test_a_steps_suspicious_keys_warn_once(step, warning):
    def run_twice(built):
        return [built(dict.fromkeys(("img", "gt"), np.zeros((4, 4, 3), np.uint8))) for _ in "12"]

    with pytest.warns(DataWarning, match=warning) as caught:
        run_twice(TRANSFORMS.build(step))
    assert len(caught) == 1


@pytest.mark.parametrize(
    "step",
    [
        {"type": "LoadAnnotations3D", "with_seg_3d": True, "seg_offset": 65536},
        {
            "type": "LoadImageFromFile",
            "key": "a",
            "color_type": "unchanged",
            "channel_order": "rgb",
        },
    ],
)
def test_a_steps_setting_without_effect_warns(step):
    with pytest.warns(DataWarning, match=f"{list(step)[-1]} has no effect"):
        TRANSFORMS.build(step)


def test_a_mean_for_unit_pixels_warns_of_bytes():
    preprocessor, pixels = DataPreprocessor(0.5, 0.5), torch.ones(1, 3, 2, 2)
    assert preprocessor({"inputs": pixels})["inputs"].max() == 1
    with pytest.warns(DataWarning, match="for pixels from 0 to 1"):
        preprocessor({"inputs": pixels.byte()})


def test_a_sampler_of_another_shard_warns(tmp_path):
    dataset = BaseDataset(**entries_in(tmp_path, [{"img_path": "a"}] * 2))
    block = {"dataset": dataset, "sampler": DefaultSampler(dataset)}
    with pytest.warns(DataWarning, match="is for rank 0 of 1, so the loader's rank 1 of 2"):
        build_dataloader(block, device="cpu", rank=1, world_size=2)


def test_ids_that_become_class_0_warn_while_loading(scans):
    block = block_of("semantickitti", scans, metainfo={"seg_label_mapping": {0: 19}})
    with pytest.warns(DataWarning, match=r"lacks the ids \[.*\.label', which become class 0"):
        DATASETS.build(block["dataset"])[0]


def test_a_load_dim_other_than_the_entrys_warns(scans):
    pipeline = [{"type": "LoadPointsFromFile", "coord_type": "LIDAR"}]
    with pytest.warns(DataWarning, match="load_dim is 6, but .* has num_pts_feats 4"):
        DATASETS.build(block_of("semantickitti", scans, pipeline=pipeline)["dataset"])[0]


def test_check_warns_of_labels_that_are_all_ignored(tmp_path):
    overrides = generated_for("semantickitti", tmp_path)
    for path in tmp_path.glob("sequences/08/labels/*"):
        path.write_bytes(bytes(path.stat().st_size))
    report = json.loads(command("check", "semantickitti", *overrides, "--json").out)
    found = [(problem["where"], problem["kind"]) for problem in report["problems"]]
    assert found == [("val_dataloader", "label-ignored")]


def test_check_passes_on_a_steps_warning(tmp_path):
    overrides = generated_for("semantickitti", tmp_path)
    load = "{type: LoadPointsFromFile, coord_type: LIDAR, load_dim: 8}"
    words = "val_dataloader.dataset.pipeline", f"[{load}]", "--json"
    (problem,) = json.loads(command("check", "semantickitti", *overrides, *words).out)["problems"]
    assert "has num_pts_feats 4" in problem["examples"][0]


def test_an_image_that_does_not_answer_is_named(tmp_path):
    block = block_of("cyclegan", generate("cyclegan", tmp_path)) | {"timeout": 0.2}
    with stalling(tmp_path / "trainA/z.jpg"), pytest.raises(TimeoutError, match=r"z\.jpg"):
        build_dataloader(block, device="cpu")


def test_a_state_covers_the_label_mapping(scans):
    def loader(mapping):
        block = block_of("semantickitti", scans, metainfo={"seg_label_mapping": mapping})
        return build_dataloader(block, device="cpu")

    with pytest.raises(ValueError, match="seg_label_mapping was"):
        loader(MAPPING | {10: 1}).load_state_dict(loader(MAPPING).state_dict())


def test_a_state_covers_own_steps_and_labels_but_no_path(tmp_path):
    def loader(root, step, label=0):
        entries_in(root, [{"img_path": "a.png", "gt_label": label}])
        prefix = {"img_path": str(root)}
        return loader_of(BaseDataset(root / "ann.json", data_prefix=prefix, pipeline=[step]))

    (first := tmp_path / "first").mkdir()
    state = loader(first, Scale(2, first / "t.npy")).state_dict()
    moved = shutil.move(first, tmp_path / "moved")
    loader(moved, Scale(2, moved / "t.npy")).load_state_dict(state)
    with pytest.raises(ValueError, match="factor was 2 and is now 3"):
        loader(moved, Scale(3)).load_state_dict(state)
    with pytest.raises(ValueError, match="labels was"):
        loader(moved, Scale(2), label=1).load_state_dict(state)


def test_threads_default_to_the_ranks_share_of_the_cores(tmp_path):
    dataset = BaseDataset(**entries_in(tmp_path, [{"img_path": "a"}]))
    assert loader_of(dataset)._options.threads == default_threads()
    assert loader_of(dataset, num_workers=0)._options.threads == 0


def test_only_a_training_loader_warns_that_it_repeats_itself(scans, recwarn):
    for split, warnings in ("val", 0), ("train", 1):
        with build_dataloader(block_of("semantickitti", scans, split), device="cpu") as loader:
            assert len(list(loader)) == len(list(loader))
            loader.sampler.set_epoch(1)
            list(loader)
        assert (
            sum("repeats itself" in str(caught_warning.message) for caught_warning in recwarn)
            == warnings
        )
    with pytest.raises(AttributeError):
        loader.batch_size = 1
