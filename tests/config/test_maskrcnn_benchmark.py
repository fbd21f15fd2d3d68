"""maskrcnn-benchmark's configs and entry point."""

import pytest
import torch
import yaml
from comparing import assert_same_batches

from pet_loader import ConfigError, build_transforms, load_config, make_data_loader
from pet_loader.structures import BoxList

CONFIG = """\
MODEL:
  META_ARCHITECTURE: "GeneralizedRCNN"
  RPN:
    ANCHOR_STRIDE: (4, 8, 16, 32, 64)
  MASK_ON: True
DATASETS:
  TRAIN: ("coco_2017_train", "coco_2017_val")
  TEST: ("coco_2017_val", "coco_2017_train")
INPUT:
  MIN_SIZE_TRAIN: (96, 128)
  MIN_SIZE_TEST: 100
DATALOADER:
  SIZE_DIVISIBILITY: 32
SOLVER:
  BASE_LR: 0.02
  IMS_PER_BATCH: 4
  MAX_ITER: 5
TEST:
  IMS_PER_BATCH: 2
"""


@pytest.fixture
def load(tmp_path, data_root):
    (tmp_path / "e2e.yaml").write_text(CONFIG)
    return lambda *words: load_config(tmp_path / "e2e.yaml", ["DATA.ROOT", data_root, *words])


@pytest.mark.filterwarnings("error::pet_loader.DataWarning")
def test_it_gives_the_batches_of_the_matching_pet_config(backend, load, make_loader):
    loader = make_data_loader(load("DATA.BACKEND", backend))
    keys = {
        "DATA__TO_REMOVE": 1,
        "DATA__FORMAT__TARGET": "boxlist",
        "TRAIN__DATASETS": ["coco_2017_train", "coco_2017_val"],
        "TRAIN__TRANSFORMS": [
            "color_jitter",
            "resize",
            "random_horizontal_flip",
            "to_tensor",
            "normalize",
        ],
        "SOLVER__SCHEDULER__TOTAL_ITERS": 5,
    }
    batches = list(loader)
    assert_same_batches(batches, make_loader("mask_rcnn", "opencv", **keys), levels=8)
    target = batches[0][1][0]
    assert isinstance(target, BoxList) and (target.fields(), target.to_remove) == (
        ["labels", "masks"],
        1,
    )
    resumed = make_data_loader(load("DATA.BACKEND", backend), start_iter=3)
    assert len(resumed) == 5 and [batch[2] for batch in resumed] == [
        batch[2] for batch in batches[3:]
    ]


def test_test_loaders(load, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert [len(loader) for loader in make_data_loader(load(), is_train=False)] == [3, 6]
    assert len(make_data_loader(load(), is_train=False, is_for_period=True)) == 9
    loader = make_data_loader(load(), is_train=False, is_distributed=True)[0]
    assert [idxs for *_, idxs in loader] == [(0,), (1,), (2,)]
    dataset = loader.dataset
    assert (dataset.id_to_img_map[0], dataset.categories[3]) == (
        13,
        "leaf",
    ) and 13 in dataset.coco.imgs
    assert dataset.json_category_id_to_contiguous_id == {1: 1, 3: 2, 7: 3}
    assert dataset.contiguous_category_id_to_json_id == {1: 1, 2: 3, 3: 7}


def test_their_keys_reach_the_transforms(load):
    words = "INPUT.TO_BGR255 False INPUT.PIXEL_MEAN (0.4,0.5,0.6) INPUT.HUE 0.1"
    cfg = load(*words.split(), "INPUT.VERTICAL_FLIP_PROB_TRAIN", 0.2)
    cfg.INPUT.MAX_SIZE_TRAIN = 77
    jitter, resize, across, down, _, normalize = build_transforms(cfg).transforms
    assert (jitter.hue, resize.max_size, across.prob, down.prob) == (0.1, 77, 0.5, 0.2)
    assert (normalize.mode, normalize.mean, normalize.std) == ("rgb", (0.4, 0.5, 0.6), (1, 1, 1))
    assert (cfg.SOLVER.MAX_ITER, cfg.SOLVER.BASE_LR, cfg.DATALOADER.NUM_WORKERS) == (5, 0.02, 4)


def test_a_yacs_node_serves(data_root):
    node = pytest.importorskip("yacs.config").CfgNode(
        {**yaml.safe_load(CONFIG), "DATA": {"ROOT": str(data_root)}}
    )
    images, targets, _ = next(iter(make_data_loader(node)))
    assert images.tensors.dtype == torch.float32 and targets[0].get_field("labels").min() >= 1


def test_errors_name_their_keys(load):
    with pytest.raises(ConfigError, match=r"SOLVER\.IMS_PER_BATCH takes"):
        load("SOLVER.IMS_PER_BATCH", 0)
    with pytest.raises(ConfigError, match=r"set SOLVER\.IMS_PER_BATCH, not TRAIN\.BATCH_SIZE"):
        load("TRAIN.BATCH_SIZE", 2)
