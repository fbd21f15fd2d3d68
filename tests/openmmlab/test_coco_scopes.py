"""What is particular to the scopes mmdet and mmpose: falling back, switching, and no toolbox."""

import json
from itertools import islice

import numpy as np
import pytest
import torch
import yaml
from commands import command
from draws import fix_draws
from mmcoco_data import CLASSES, SIZES, fast_samples, write_data
from openmmlab_helpers import assert_same
from PIL import Image
from toolboxes import default_scope

from pet_loader import ConfigError, DataWarning, ImageError
from pet_loader._plan.masks import _measure_polygons
from pet_loader.openmmlab import TRANSFORMS, Compose, _scope, build_dataloader
from pet_loader.structures._rings import Rings

LOAD = [{"type": "LoadImageFromFile"}, {"type": "LoadAnnotations", "with_mask": True}]
PACK, FLIP = {"type": "PackDetInputs"}, {"type": "RandomFlip", "prob": 0.5}
RESIZE = {"type": "RandomResize", "scale": (90, 90), "ratio_range": (0.5, 1.5), "keep_ratio": True}
MAPS = {"type": "MSRAHeatmap", "input_size": (48, 64), "heatmap_size": (12, 16), "sigma": 2}
POSE = [
    *({"type": name} for name in ("LoadImage", "GetBBoxCenterScale", "RandomBBoxTransform")),
    {"type": "TopdownAffine", "input_size": (48, 64)},
    {"type": "Albumentation", "transforms": [{"type": "Blur", "blur_limit": 3}]},
    {"type": "GenerateTarget", "encoder": MAPS},
    {"type": "PackPoseInputs"},
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("coco"))


@pytest.fixture
def no_toolbox(monkeypatch):
    monkeypatch.setitem(_scope.sys.modules, "mmcv._ext", None)


@pytest.fixture
def mmdet():
    with default_scope("mmdet"):
        yield


def block(root, *steps, scope="mmdet", **dataset):
    files = {"data_root": str(root), "ann_file": "ann.json", "data_prefix": {"img": ""}}
    usual = {"pipeline": POSE}
    if scope == "mmdet":
        usual = {"pipeline": [*LOAD, *steps, PACK], "metainfo": {"classes": CLASSES}}
    dataset = {"type": "CocoDataset", **files, **usual, **dataset}
    return {"dataset": dataset, "sampler": {"type": "DefaultSampler"}, "batch_size": 2}


def mixed(root, *steps):
    inner = block(root, pipeline=[LOAD[0], {"type": "LoadAnnotations"}])
    dataset = {"type": "MultiImageMixDataset", "dataset": inner["dataset"]}
    return inner | {"dataset": dataset | {"pipeline": [*steps, PACK]}}


@pytest.mark.parametrize("scope", ["mmdet", "mmpose"])
def test_without_the_toolbox_samples_are_ours_and_resume(scope, root, backend, no_toolbox):
    given = block(root, RESIZE, FLIP, scope=scope)
    if scope == "mmdet":
        given["batch_sampler"] = {"type": "AspectRatioBatchSampler"}
    loader, resumed = (build_dataloader(given, 3, backend, scope=scope) for _ in "ab")
    with loader, resumed:
        expected = list(loader)
        loader.set_epoch(1)
        loader.set_epoch(0)
        next(iter(loader))
        resumed.load_state_dict(json.loads(json.dumps(loader.state_dict())))
        assert_same(list(resumed), expected[1:])
    sample = expected[0]["data_samples"][0]
    assert type(sample).__module__.startswith("pet_loader") and len(sample.gt_instances)
    target = sample.gt_instances.bboxes.tensor if scope == "mmdet" else sample.gt_fields.heatmaps
    assert target.device == expected[0]["inputs"][0].device == loader.device


def test_an_item_is_what_the_loader_plans(root, no_toolbox):
    given = block(root, RESIZE, FLIP, {"type": "RandomCrop", "crop_size": (9, 9)})
    with (
        build_dataloader(given, 0, "opencv", scope="mmdet") as planned,
        build_dataloader(given | {"collate_fn": list}, 0, scope="mmdet") as one_by_one,
    ):
        assert "collate_fn" in one_by_one.off_fast_path
        for batch, samples in zip(planned, one_by_one, strict=True):
            assert_same(batch, {key: [each[key] for each in samples] for key in batch})


def test_a_sample_without_objects_is_drawn_again(root, no_toolbox):
    crop = {"type": "RandomCrop", "crop_size": (4, 4)}

    def counts(step, **dataset):
        given = block(root, step, **dataset)
        given["dataset"] = {"type": "RepeatDataset", "times": 10, "dataset": given["dataset"]}
        samples = fast_samples(given, "mmdet")
        return [len(each.gt_instances) + len(each.ignored_instances) for _, each in samples]

    assert min(counts(crop)) > 0 == min(counts(crop | {"allow_negative_crop": True}))
    nothing = {"type": "FilterAnnotations", "min_gt_bbox_wh": (999, 999)}
    with pytest.raises(RuntimeError, match="discarded 4 samples in a row"):
        counts(nothing, max_refetch=3)
    with pytest.raises(RuntimeError, match="test mode forbids"):
        counts(nothing, test_mode=True)


def test_a_mixup_finds_the_images_that_have_objects(root, tmp_path, no_toolbox):
    file = json.loads((root / "ann.json").read_text())
    file["annotations"] = [each for each in file["annotations"] if each["image_id"] in (2, 4, 30)]
    (tmp_path / "few.json").write_text(json.dumps(file))
    given = mixed(root, {"type": "MixUp", "img_scale": (60, 60), "ratio_range": (1, 1)})
    given["dataset"]["dataset"]["ann_file"] = str(tmp_path / "few.json")
    assert min(len(sample.gt_instances) for _, sample in fast_samples(given, "mmdet")) >= 3


def test_skipped_types_are_left_out_from_the_next_pass(root, no_toolbox):
    with build_dataloader(
        mixed(root, {"type": "Mosaic", "img_scale": (40, 40)}), scope="mmdet"
    ) as loader:
        assert next(iter(loader))["inputs"][0].shape == (3, 80, 80)
        loader.dataset.update_skip_type_keys(["Mosaic"])
        assert next(iter(loader))["inputs"][0].shape[:0:-1] in SIZES
        assert loader.off_fast_path is None


def test_a_pipeline_of_the_toolboxs_own_steps_may_be_set_later(root, mmdet, caplog):
    from mmcv.transforms import Compose

    with build_dataloader(block(root), scope="mmdet") as loader:
        state, expected = loader.state_dict(), list(loader)
        loader.dataset.pipeline = Compose([*LOAD, PACK])
        loader.load_state_dict(state)
        for batch, other in zip(loader, expected, strict=True):
            pairs = zip(batch["data_samples"], other["data_samples"], strict=True)
            masks = (
                (one.gt_instances.masks.masks, two.gt_instances.masks.masks) for one, two in pairs
            )
            assert all(np.array_equal(*pair) for pair in masks)
    assert "sample by sample from now on" in caplog.text


UNBUILT = {
    "The transform RandomShift is not": {"type": "RandomShift"},
    "Pad's padding_mode='edge'": {"type": "Pad", "size": (150, 150), "padding_mode": "edge"},
    "bbox_clip_border=False": {
        "type": "RandomCrop",
        "crop_size": (90, 90),
        "bbox_clip_border": False,
    },
    "comes twice": {"type": "LoadAnnotations"},
}


@pytest.mark.parametrize("said", UNBUILT)
def test_what_is_not_built_in_goes_to_the_toolbox_or_is_an_error(said, root, mmdet, monkeypatch):
    given = block(
        root, UNBUILT[said], pipeline=[LOAD[0], {"type": "LoadAnnotations"}, UNBUILT[said], PACK]
    )
    with build_dataloader(given, scope="mmdet") as loader:
        assert said in loader.off_fast_path and type(loader.dataset).__module__.startswith("mmdet")
        assert len(next(iter(loader))["data_samples"]) == 2
    monkeypatch.setitem(_scope.sys.modules, "mmcv._ext", None)
    with pytest.raises(ConfigError, match=f"{said}.*needs it installed"):
        build_dataloader(given, scope="mmdet")


def test_a_users_step_wins_in_either_registry(root, mmdet, monkeypatch):
    from mmdet.registry import TRANSFORMS as THEIRS

    class Darken:
        def __init__(self, prob):
            pass

        def __call__(self, results):
            return results | {"img": 0 * results["img"]}

    for table in TRANSFORMS._modules, THEIRS.module_dict:
        with monkeypatch.context() as patch:
            patch.setitem(table, "RandomFlip", Darken)
            with build_dataloader(block(root, FLIP), scope="mmdet") as loader:
                assert "RandomFlip is your own" in loader.off_fast_path
                assert not next(iter(loader))["inputs"][0].any()


@pytest.mark.parametrize(
    ("step", "said"),
    [
        ({"type": "Resise", "scale": 9}, "Did you mean Resize"),
        ({"type": "Resize", "scale": 9, "keep_ration": True}, "keep_ration.*keep_ratio"),
        ({"type": "Resize"}, "needs a scale"),
        ({"type": "RandomResize", "scale": (9, 9)}, "two scales, or one with a ratio_range"),
        ({"type": "RandomFlip", "prob": 2}, "RandomFlip's prob takes a number from 0 to 1"),
        ({"type": "RandomFlip"}, "RandomFlip needs prob"),
        ({"type": "Pad", "size": (9, 9), "pad_val": 300}, "Pad's pad_val takes"),
        ({"type": "RandomCrop", "crop_size": (0.5, 0.5)}, "crop_size takes a whole number"),
        ({"type": "Mosaic"}, "only in a MultiImageMixDataset"),
    ],
)
def test_a_bad_step_is_named(step, said, root, no_toolbox):
    with pytest.raises(ConfigError, match=said):
        build_dataloader(block(root, step), scope="mmdet")


def test_our_step_cannot_be_called_among_others(root, no_toolbox):
    dataset = build_dataloader(block(root), scope="mmdet").dataset
    dataset.pipeline = Compose([*dataset.pipeline, print])
    with pytest.raises(ConfigError, match="print is not built in"):
        dataset[0]


def test_classes_in_another_order_than_the_files_are_told(root, no_toolbox):
    with pytest.warns(DataWarning, match="labels count those of them"):
        build_dataloader(block(root, metainfo={"classes": CLASSES[::-1]}), scope="mmdet")


def test_a_skeleton_of_another_size_is_refused(root, no_toolbox):
    facts = {"keypoint_info": {0: {"name": "tip"}}, "skeleton_info": {}, "dataset_name": "tips"}
    facts |= {"joint_weights": [1], "sigmas": [1]}
    with pytest.raises(ConfigError, match=r"17 keypoints for each object.*describes 1"):
        build_dataloader(block(root, scope="mmpose", metainfo=facts), scope="mmpose")


def test_a_bad_image_is_named_or_replaced(tmp_path, no_toolbox):
    given = mixed(write_data(tmp_path), {"type": "Mosaic", "img_scale": (40, 40)})
    (tmp_path / "4.jpg").write_bytes(b"<html>")
    with pytest.raises(ImageError, match=r"4\.jpg"):
        fast_samples(given, "mmdet")
    options = {"scope": "mmdet", "on_bad_image": "skip", "max_bad_share": 0.5}
    with build_dataloader(given, **options) as loader, pytest.warns(DataWarning):
        assert len(list(loader)) == 3
    assert list(loader.stats()["bad_files"]) == [str(tmp_path / "4.jpg")]


def test_lvis_names_its_files_by_url(root, tmp_path, no_toolbox):
    file = json.loads((root / "ann.json").read_text())
    for image in file["images"]:
        image["coco_url"] = f"http://images.cocodataset.org/{root.name}/{image.pop('file_name')}"
    (tmp_path / "lvis.json").write_text(json.dumps(file))
    files = {"ann_file": str(tmp_path / "lvis.json"), "data_root": str(root.parent)}
    given = block(root, type="LVISV1Dataset", metainfo=None, **files)
    pairs = zip(fast_samples(given, "mmdet"), fast_samples(block(root), "mmdet"), strict=True)
    assert all(torch.equal(a[0], b[0]) and a[1].img_path == b[1].img_path for a, b in pairs)
    assert build_dataloader(given, scope="mmdet").dataset.metainfo["classes"] == CLASSES


def test_a_polygon_that_wraps_around_a_corner_does_not_stretch_its_box():
    hook = [5, 5, 5, -9, -9, -9, -9, 15, -5, 15, -5, -5, 3, -5, 3, 5]
    rings = Rings.from_lists([[hook], [[-5, -5, 4, -5, 4, 6, -5, 6]]]).within(
        np.array([0, 0, 20, 20])
    )
    boxes, areas = _measure_polygons(rings, np.full((2, 2), 20))
    assert boxes.tolist() == [[3, 0, 5, 5], [0, 0, 4, 6]] and areas.tolist() == [10, 24]


@pytest.mark.parametrize("suffix", [".py", ".yaml"])
@pytest.mark.parametrize("scope", ["mmdet", "mmpose"])
def test_the_commands_take_such_a_config(scope, suffix, root, tmp_path, no_toolbox, monkeypatch):
    fix_draws(monkeypatch, 0.5)
    cfg = {"default_scope": scope, "train_dataloader": block(root, FLIP, scope=scope)}
    text = "\n".join(f"{key} = {value!r}" for key, value in cfg.items())
    config = tmp_path / f"config{suffix}"
    config.write_text(text if suffix == ".py" else yaml.safe_dump(json.loads(json.dumps(cfg))))
    status, out, _ = command("check", config, "--json")
    assert status == 0 and json.loads(out)["datasets"][0]["files_read"] == len(SIZES)
    assert command("preview", config, "-o", tmp_path / "sheet.png")[0] == 0
    assert np.array(Image.open(tmp_path / "sheet.png")).max() == 255


@pytest.mark.parametrize("scope", ["mmdet", "mmpose"])
def test_the_benchmark_times_both_loaders(scope, root, tmp_path, monkeypatch):
    from benchmarks.systems import mmcoco

    monkeypatch.setattr(mmcoco, "ENTRIES", 12)
    monkeypatch.setenv("PET_LOADER_CACHE", str(tmp_path))
    raw = {"default_scope": scope, "train_dataloader": block(root, scope=scope)}
    sizes = {"batch_size": 3, "threads": 1}
    cfg, _, images, _ = mmcoco.prepare(raw, data_root=root, scratch=tmp_path, **sizes)
    with default_scope(scope):
        cpu = torch.device("cpu")
        for batches in mmcoco.ours(cfg, "opencv", cpu), mmcoco.baseline(cfg, cpu):
            assert (images, list(islice(batches, 2))) == (12, [3, 3])
            batches.close()
