import copy
import pickle
from types import SimpleNamespace

import pytest
from helpers import ROOT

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
    page = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in KEYS if f"`{key}`" not in page] == []
