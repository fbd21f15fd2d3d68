"""Pet's configs as they lie on disk, and those of its descendants."""

import pytest
import yaml
from PIL import Image

from pet_loader import (
    ConfigError,
    DataWarning,
    build_dataset,
    load_config,
    make_data_loader,
    make_test_data_loader,
)
from pet_loader.config._tree import settings

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")

PARSING_RCNN = {
    "PIXEL_MEANS": "[[[1, 2, 3]]]",
    "MODEL": {"FPN_ON": True, "FASTER_ON": True, "PARSING_ON": True},
    "SOLVER": {"MAX_ITER": 7},
    "TRAIN": {"DATASETS": '("CIHP_train", )', "SCALES": "(512, 640)", "MAX_SIZE": 1400},
    "TEST": {"SCALE": 800},
}
QANET = {
    "PIXEL_MEANS": [0.5, 0.4, 0.3],
    "PIXEL_STDS": [0.2, 0.2, 0.2],
    "MODEL": {"PARSING_ON": True},
    "SOLVER": {"MAX_EPOCHS": 3},
    "TRAIN": {"DATASETS": '("CIHP_train", )', "SCALES": "([384, 512], )"},
    "TEST": {"SCALE": "(384, 512)"},
}


@pytest.fixture
def load(tmp_path):
    def load(tree, *overrides):
        (tmp_path / "cfg.yaml").write_text(yaml.safe_dump(tree))
        return load_config(tmp_path / "cfg.yaml", overrides)

    return load


def targets_of(cfg):
    return {key.removeprefix("HAS_") for key, on in settings(cfg).MODEL.items() if on is True}


@pytest.mark.parametrize(
    ("model", "targets", "kind"),
    [
        ({"GLOBAL_HEAD": {"DET": {"RPN_ON": True}}}, {"BOX"}, "coco"),
        ({"ROI_HEAD": {"FASTER_ON": True, "MASK_ON": True}}, {"BOX", "MASK"}, "coco"),
        ({"GLOBAL_HEAD": {"SEMSEG": {"PSPNET_ON": True}}}, {"SEMSEG"}, "coco"),
        ({"GLOBAL_HEAD": {"CLS": {"FC_ON": True}, "DET_ON": False}}, {"CLS"}, "image_folder"),
        ({"INSTANCE_ON": True, "ROI_HEAD": {"KEYPOINT_ON": True}}, {"KEYPOINTS"}, "coco_instance"),
    ],
)
def test_the_heads_choose_the_targets(load, model, targets, kind):
    for cfg in {"MODEL": model}, load({"MODEL": model}):
        assert (targets_of(cfg), settings(cfg).DATA.DATASET_TYPE) == (targets, f"{kind}_dataset")


def test_a_head_whose_targets_are_unknown_is_named(load):
    with pytest.warns(DataWarning, match="MODEL.ROI_HEAD.DEPTH_ON"):
        load({"MODEL": {"ROI_HEAD": {"FASTER_ON": True, "DEPTH_ON": True}}})


def test_parsing_rcnns_keys_are_translated(load):
    cfg = settings(load(PARSING_RCNN))
    assert targets_of(cfg) == {"BOX", "PARSING"} and cfg.SOLVER.SCHEDULER.TOTAL_ITERS == 7
    assert (cfg.TRAIN.RESIZE.SCALES, cfg.TRAIN.RESIZE.MAX_SIZE) == ([512, 640], 1400)
    assert (cfg.TEST.RESIZE.SCALE, cfg.DATA.PIXEL_MEAN) == (800, [1, 2, 3])
    assert (cfg.DATA.FORMAT.IMAGE, cfg.DATA.FORMAT.TARGET) == ("bgr255", "boxlist")


def test_qanets_keys_are_translated(load):
    cfg = settings(load(QANET, "SOLVER.MAX_EPOCHS", 5))
    assert targets_of(cfg) == {"PARSING"} and cfg.DATA.DATASET_TYPE == "coco_instance_dataset"
    assert (cfg.TRAIN.SCALES, cfg.SOLVER.SCHEDULER.TOTAL_EPOCHS) == ([[384, 512]], 5)
    assert (cfg.DATA.FORMAT.IMAGE, cfg.DATA.PIXEL_MEAN) == ("rgb", [0.5, 0.4, 0.3])


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"MODEL": {"MASK_ON": True}}, "neither Parsing R-CNN's nor QANet's.*MODEL.HAS_BOX"),
        (QANET | {"MODEL": {"PARSING_ON": True, "HIER_ON": True}}, "MODEL.HIER_ON"),
        (QANET | {"TRAIN": {"AFFINE_MODE": "roi_align"}}, "TRAIN.AFFINE_MODE.*cv2"),
        (PARSING_RCNN | {"TRAIN": {"PREPROCESS_TYPE": "random_crop"}}, "TRAIN.RANDOM_CROP"),
    ],
)
def test_what_no_table_translates_is_refused_with_the_keys_to_write(load, tree, message):
    with pytest.raises(ConfigError, match=message):
        load(tree)


def test_empty_test_transforms_give_pets_engine_its_pil_images(make_cfg):
    cfg = make_cfg(TEST__TRANSFORMS=[], TEST__IMS_PER_GPU=2)
    dataset = build_dataset(cfg, is_train=False)
    with make_test_data_loader(cfg, dataset) as loader:
        images, targets, idxs = next(iter(loader))
    assert images == [dataset.pull_image(0), dataset.pull_image(1)] and idxs == (0, 1)
    assert [target.size for target in targets] == [image.size for image in images]


def test_bbox_aug_gets_pil_images(data_root):
    cfg = {"DATASETS": {"TEST": ["coco_2017_val"]}, "DATA": {"ROOT": data_root}}
    (loader,) = make_data_loader(cfg | {"TEST": {"BBOX_AUG": {"ENABLED": True}}}, is_train=False)
    with loader:
        assert isinstance(next(iter(loader))[0][0], Image.Image)
