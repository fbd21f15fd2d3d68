import copy
import pickle
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from paths import CONFIGS, PET_CONFIGS, ROOT

from pet_loader import ConfigError, DataWarning, build_transforms, load_config
from pet_loader.config._keys import KEYS

PET_STYLE = """\
MODEL: {BACKBONE: {LAYERS: "(3, 4)"}}
SOLVER:
  SCHEDULER: {TOTAL_EPOCHS: None, TOTAL_ITERS: 1e4}
DATA:
  ROOT: ~/sets
  SAMPLER:
    ASPECT_RATIO_GROUPING: True
    RFTSAMPLER: {REPEAT_THRESHOLD: 1e-4}
TRAIN:
  DATASETS: ("a",)
  SCALES: (800,)
  RESIZE: &resize
    SCALES: (640, 800)
    MAX_SIZE: 1000
  RANDOM_CROP: {CROP_SCALES: "(512, 640)", IOU_THS: 0.5}
TEST:
KEYPOINT: {HEATMAP_SIZE: [24, 32]}
OTHER:
  <<: *resize
  MAX_SIZE: 5
"""


def load(folder, text, overrides=None, **options):
    (folder / "c.yaml").write_text(text, **options)
    return load_config(folder / "c.yaml", overrides)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}])
def test_a_pet_config_reads_as_intended(options, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/me")
    cfg = load(tmp_path, PET_STYLE, **options)
    assert cfg.SOLVER.SCHEDULER == {"TOTAL_EPOCHS": None, "TOTAL_ITERS": 10000}
    assert (cfg.DATA.ROOT, cfg.DATA.SAMPLER.ASPECT_RATIO_GROUPING) == ("/home/me/sets", [1])
    assert cfg.DATA.SAMPLER.RFTSAMPLER.REPEAT_THRESHOLD == 1e-4
    assert (cfg.TRAIN.DATASETS, cfg.TRAIN.RESIZE.SCALES) == (["a"], [640, 800])
    assert (cfg.TRAIN.RANDOM_CROP.CROP_SCALES, cfg.TRAIN.RANDOM_CROP.IOU_THS) == (
        [[512, 640]],
        [0.5],
    )
    assert (cfg.TEST.IMS_PER_GPU, cfg.KEYPOINT.PROB_SIZE) == (1, [24, 32])
    assert (cfg.MODEL.BACKBONE.LAYERS, cfg.OTHER.MAX_SIZE) == ("(3, 4)", 5)
    assert pickle.loads(pickle.dumps(cfg)) == copy.deepcopy(cfg) == cfg


def test_bases_and_overrides(tmp_path):
    (tmp_path / "base.yaml").write_text("TRAIN: {BATCH_SIZE: 2, SIZE_DIVISIBILITY: 8}\nMINE: 1")
    words = (
        "TRAIN.DATASETS [a,b] MODEL.HAS_BOX true TRAIN.RESIZE.SCALES (1,2) MINE 2 DATA.ROOT 2017"
    )
    cfg = load(tmp_path, "_BASE_: base.yaml\nTRAIN: {BATCH_SIZE: 6}", words.split())
    assert (cfg.TRAIN.BATCH_SIZE, cfg.TRAIN.SIZE_DIVISIBILITY, cfg.MINE) == (6, 8, 2)
    assert (cfg.TRAIN.DATASETS, cfg.TRAIN.RESIZE.SCALES) == (["a", "b"], [1, 2])
    assert (cfg.MODEL.HAS_BOX, cfg.DATA.ROOT) == (True, "2017")


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("", None, "is empty"),
        ("- 1", None, "holds a list"),
        ("TRAIN:\n\tBATCH_SIZE: 1", None, "line 2.*tabs"),
        ("A: 1\nB: 2\nA: 3", None, "line 3: the key A is repeated"),
        ("A: !!python/object/apply:os.getcwd []", None, "line 1.*python/object"),
        ("_BASE_: c.yaml", None, "its own _BASE_"),
        ("_BASE_: [a, b]", None, "_BASE_ takes one file"),
        ("A: &a [*a]", None, r"line 1: the alias \*a lies inside its own value"),
        ("A: 1\nB: 2017-13-01", None, "line 2: '2017-13-01' is not a valid timestamp"),
        ("A: !!bool maybe", None, "line 1: 'maybe' is not a valid bool"),
        (f"TRAIN: {{BATCH_SIZE: {'9' * 400}}}", None, "TRAIN.BATCH_SIZE takes"),
        ("A: 1", ["TRAIN", "{BATCH_SIZE: 1, BATCH_SIZE: 2}"], "override of TRAIN.*repeated"),
        ("TRAIN:\n\xa0\xa0BATCH_SIZE: 1", None, "line 2.*no-break spaces"),
        ("A:\xa01\nB: 2", None, "no-break spaces"),
        ("TRAIN: 3", None, "TRAIN should be a block"),
        (
            "TRAIN: {BATCH_SIZE: 0}",
            None,
            "TRAIN.BATCH_SIZE takes a whole number of at least 1, got 0",
        ),
        ("TRAIN: {BATCH_SIZE: len('ab')}", None, "TRAIN.BATCH_SIZE takes"),
        ("DATA: {BACKEND: gpu}", None, "DATA.BACKEND takes one of auto, dali-gpu"),
        ("DATA: {PIXEL_STD: [1, 0, 1]}", None, "DATA.PIXEL_STD"),
        ("A: 1", ["TRAIN.BATCHSIZE", 1], "Unknown key.*Did you mean TRAIN.BATCH_SIZE"),
    ],
)
def test_a_bad_config_is_named_with_the_cause(text, overrides, message, tmp_path):
    with pytest.raises(ConfigError, match=rf"c\.yaml.*{message}"):
        load(tmp_path, text, overrides)


def test_a_missing_base_names_both_files(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.yaml', the _BASE_ of '.*c\.yaml'"):
        load(tmp_path, "_BASE_: gone.yaml")


def test_likely_mistakes_warn(tmp_path):
    with pytest.warns(
        DataWarning, match="TRAIN.BATCHSIZE is not read. Did you mean TRAIN.BATCH_SIZE"
    ):
        load(tmp_path, "TRAIN: {BATCHSIZE: 2}")
    for data in {"FORMAT": {"IMAGE": "bgr255"}}, {"PIXEL_MEAN": [100] * 3}:
        with pytest.warns(DataWarning, match="PIXEL_MEAN"):
            build_transforms({"DATA": data})


def as_attributes(tree):
    if not isinstance(tree, dict):
        return tree
    return type("Block", (), {key: as_attributes(value) for key, value in tree.items()})


INSTANCES = {"DATASET_TYPE": "coco_instance_dataset"}
WITHOUT_EFFECT = [
    ({"TRAIN": {"BATCHSIZE": 2}}, "TRAIN.BATCHSIZE", "mean TRAIN.BATCH_SIZE"),
    ({"train": {"BATCH_SIZE": 2}}, "train", "mean TRAIN"),
    ({"TRAIN.BATCH_SIZE": 2}, "TRAIN.BATCH_SIZE", "dotted"),
    ({"TRAIN": {"MAX_SIZE": 9}}, "TRAIN.MAX_SIZE", "mean TRAIN.RESIZE.MAX_SIZE?"),
    ({"SOLVER": {"TOTAL_ITERS": 9}}, "SOLVER.TOTAL_ITERS", "mean SOLVER.SCHEDULER.TOTAL_ITERS"),
    ({"TRAIN": {"SAMPLER": {"ELASTIC": True}}}, "TRAIN.SAMPLER", "mean DATA.SAMPLER"),
    ({"TEST": {"BATCH_SIZE": 2}}, "TEST.BATCH_SIZE", "mean TEST.IMS_PER_GPU"),
    ({"TRAIN": {"EPOCHS": 3}}, "TRAIN.EPOCHS", "mean SOLVER.SCHEDULER.TOTAL_EPOCHS"),
    ({"TRAIN": {"SHUFFLE": False}}, "TRAIN.SHUFFLE", "always shuffles"),
    ({"TRAIN": {"SCALES": [320]}}, "TRAIN.SCALES", "TRAIN.RESIZE.SCALES takes its place"),
    ({"TEST": {"SCALE": 320}}, "TEST.SCALE", "TEST.RESIZE.SCALE takes its place"),
    ({"TRAIN": {"RESIZE": {"MIN_SIZE": 9}}}, "TRAIN.RESIZE.MIN_SIZE", "takes MAX_SIZE, SCALES"),
    ({"TRAIN": {"RANDOM_ERASING": {"P": 0}}}, "TRAIN.RANDOM_ERASING.P", "takes PROB."),
    (
        {"MODEL": {"HAS_BOX": True, "MASK_ON": True}},
        "MODEL.MASK_ON",
        "MODEL.HAS_MASK takes its place",
    ),
    ({"DATASETS": {"TRAIN": []}, "TRAIN": {"BATCH_SIZE": 2}}, "TRAIN.BATCH_SIZE", "IMS_PER_BATCH"),
    ({"TRAIN": {"COLOR_JITTER": {"HUE": 0.1}}}, "TRAIN.COLOR_JITTER.HUE", "no color_jitter"),
    ({"TRAIN": {"RESIZE": {"SCALE_FACTOR": 2}}}, "TRAIN.RESIZE.SCALE_FACTOR", "is choice"),
    ({"TRAIN": {"USE_FLIPPED": False}}, "TRAIN.USE_FLIPPED", "is coco_dataset"),
    ({"DATA": INSTANCES, "TRAIN": {"MOSAIC_PROB": 1}}, "TRAIN.MOSAIC_PROB", "is coco_instance"),
    ({"DATA": INSTANCES, "TRAIN": {"SCALES": [[48, 64]] * 2}}, "TRAIN.SCALES", "Only the first"),
    (
        {"SOLVER": {"SCHEDULER": {"TOTAL_EPOCHS": 1, "TOTAL_ITERS": 5}}},
        "SOLVER.SCHEDULER.TOTAL_ITERS",
        "TOTAL_EPOCHS is not null",
    ),
]


@pytest.mark.parametrize("form", ["file", "dict", "object"])
@pytest.mark.parametrize(("tree", "key", "advice"), WITHOUT_EFFECT)
def test_a_key_without_effect_warns_once(tree, key, advice, form, tmp_path):
    with pytest.warns(DataWarning) as caught:
        cfg = {"dict": tree, "object": as_attributes(tree)}.get(form)
        build_transforms(cfg or load(tmp_path, yaml.safe_dump(tree)))
    (warning,) = (one.message for one in caught)
    assert (warning.kind, warning.record) == ("config", key) and advice in str(warning)


def test_a_key_that_is_misspelt_after_loading_warns():
    cfg = load_config()
    cfg.TRAIN.BATCH_SIZ = 2
    with pytest.warns(DataWarning, match="TRAIN.BATCH_SIZ is not read"):
        build_transforms(cfg)


@pytest.mark.parametrize("name", PET_CONFIGS)
def test_a_shipped_config_beside_a_models_keys_gives_no_warning(name):
    with warnings.catch_warnings(record=True, action="always") as caught:
        cfg = load_config(CONFIGS / f"{name}.yaml")
        cfg.update(MASK={"SIZE": 28}, VIS={"ENABLED": True})
        cfg.MODEL.update(TYPE="rcnn", BATCH_SIZE=512)
        cfg.TRAIN.update(SHUFFLE=True, AUTO_RESUME=True)
        cfg.TEST.update(BBOX_AUG={"ENABLED": False})
        for is_train in True, False:
            build_transforms(cfg, is_train)
    assert [str(one.message) for one in caught] == []


def test_arrays_and_ranges_serve_as_values():
    tree = {"TRAIN": {"RESIZE": {"SCALES": range(640, 801, 80)}}, "DATA": {"PIXEL_STD": np.ones(3)}}
    resize, *_, normalize = build_transforms(tree).transforms
    assert (resize.min_size, normalize.std) == ((640, 720, 800), (1, 1, 1))


def test_unknown_transforms_are_refused():
    with pytest.raises(ValueError, match=r"TRAIN.TRANSFORMS: resise\. Did you mean resize"):
        build_transforms({"TRAIN": {"TRANSFORMS": ["resise"]}})


def test_any_tree_serves_as_a_config():
    tree = {"TRAIN": {"RESIZE": {"SCALES": (100,)}}}
    frozen = pytest.importorskip("yacs.config").CfgNode(tree)
    frozen.freeze()
    attributes = SimpleNamespace(TRAIN=SimpleNamespace(RESIZE=SimpleNamespace(SCALES="(100,)")))
    for cfg in tree, frozen, attributes:
        assert build_transforms(cfg).transforms[0].get_size((40, 20)) == (100, 200)


def test_every_key_is_documented():
    page = (ROOT / "docs/reference/configuration.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in page] == []
