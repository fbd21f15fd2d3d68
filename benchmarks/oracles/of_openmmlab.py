"""The pipelines of MMDetection and MMPose, which `scripts/setup` installs for the tests."""

import contextlib
import io
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from benchmarks.oracles import Oracle
from pet_loader.config._tree import Config

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests/support"))

Steps = list[dict[str, Any]]

_JOINT_KEYS = {
    "heatmaps": "keypoints",
    "keypoint_x_labels": "keypoints_x",
    "keypoint_y_labels": "keypoints_y",
    "keypoint_weights": "keypoints_weight",
}


def yolox(cfg: Config, ours: Any) -> Oracle:
    """Returns the pipeline of MMDetection's YOLOX-s."""
    size = tuple(cfg.TRAIN.MOSAIC.SIZE[::-1])
    border = -size[0] // 2, -size[1] // 2
    steps: Steps = [
        {"type": "Mosaic", "img_scale": size, "pad_val": 114.0},
        {"type": "RandomAffine", "scaling_ratio_range": (0.1, 2), "border": border},
        {"type": "MixUp", "img_scale": size, "ratio_range": (0.8, 1.6), "pad_val": 114.0},
        {"type": "YOLOXHSVRandomAug"},
        {"type": "RandomFlip", "prob": 0.5},
        {"type": "Resize", "scale": size, "keep_ratio": True},
        {"type": "Pad", "pad_to_square": True, "pad_val": {"img": (114.0,) * 3}},
        {"type": "FilterAnnotations", "min_gt_bbox_wh": (1, 1), "keep_empty": False},
    ]
    return _detection(cfg, ours, [{"type": "LoadAnnotations"}], steps)


def lsj_copy_paste(cfg: Config, ours: Any) -> Oracle:
    """Returns the pipeline of MMDetection's simple copy-paste, with large-scale jitter."""
    size = tuple(cfg.TRAIN.EFFICIENT_DET_RESIZE_CROP.SIZE[::-1])
    crop = {"crop_size": size, "recompute_bbox": True, "allow_negative_crop": True}
    loading: Steps = [
        {"type": "LoadAnnotations", "with_mask": True},
        {"type": "RandomResize", "scale": size, "ratio_range": (0.1, 2.0), "keep_ratio": True},
        {"type": "RandomCrop", **crop},
        {"type": "FilterAnnotations", "min_gt_bbox_wh": (1e-2, 1e-2), "keep_empty": False},
        {"type": "RandomFlip", "prob": 0.5},
        {"type": "Pad", "size": size, "pad_val": {"img": (104, 116, 124)}},
    ]
    return _detection(cfg, ours, loading, [{"type": "CopyPaste", "max_num_pasted": 100}])


def pose(cfg: Config, ours: Any) -> Oracle:
    """Returns the pipeline of MMPose's ViTPose, or with SimCC labels that of its RTMPose."""
    size, keypoint = tuple(cfg.TRAIN.SCALES[0]), cfg.KEYPOINT
    codec = {"type": "UDPHeatmap", "heatmap_size": keypoint.PROB_SIZE, "sigma": keypoint.SIGMA}
    on_the_crop: Steps = []
    if keypoint.TARGET_TYPE == "simcc":
        codec = {"type": "SimCCLabel", "sigma": keypoint.SIMCC_SIGMA, "normalize": False}
        sides = {"min_height": 0.2, "min_width": 0.2, "max_height": 0.4, "max_width": 0.4}
        hole = {"type": "CoarseDropout", "min_holes": 1, "max_holes": 1, "p": 1.0, **sides}
        blurs = [{"type": "Blur", "p": 0.1}, {"type": "MedianBlur", "p": 0.1}]
        toolbox_of("mmdet")
        on_the_crop = [
            {"type": "mmdet.YOLOXHSVRandomAug"},
            {"type": "Albumentation", "transforms": [*blurs, hole]},
        ]
    steps: Steps = [
        {"type": "LoadImage"},
        {"type": "GetBBoxCenterScale"},
        {"type": "RandomFlip", "direction": "horizontal"},
        {"type": "RandomHalfBody"},
        {"type": "RandomBBoxTransform", "scale_factor": cfg.TRAIN.RANDOM_BOX.SCALE},
        {"type": "TopdownAffine", "input_size": size, "use_udp": keypoint.UDP},
        *on_the_crop,
        {"type": "GenerateTarget", "encoder": codec | {"input_size": size}},
        {"type": "PackPoseInputs"},
    ]
    toolbox = toolbox_of("mmpose")
    layout = Path(toolbox.__file__).parent / ".mim/configs/_base_/datasets/coco.py"
    block = _coco(ours, steps) | {"metainfo": {"from_file": str(layout)}}
    return Oracle(_built("mmpose", block), list, partial(_preprocessed, cfg, _joints))


def _detection(cfg: Config, ours: Any, loading: Steps, mixing: Steps) -> Oracle:
    inner = _coco(ours, [{"type": "LoadImageFromFile"}, *loading])
    inner |= {"metainfo": {"classes": ours.classes}, "filter_cfg": {"filter_empty_gt": True}}
    steps = [*mixing, {"type": "PackDetInputs"}]
    block = {"type": "MultiImageMixDataset", "dataset": inner, "pipeline": steps}
    return Oracle(_built("mmdet", block), list, partial(_preprocessed, cfg, _objects))


def _coco(ours: Any, steps: Steps) -> dict[str, Any]:
    files = {"ann_file": str(ours.ann_file), "data_prefix": {"img": str(ours.root)}}
    return {"type": "CocoDataset", "pipeline": steps, **files}


def toolbox_of(name: str) -> Any:
    if find_spec(name) is None:
        raise RuntimeError(f"This baseline needs {name}. Run scripts/setup, or pass --no-baseline.")
    from toolboxes import import_toolbox

    return import_toolbox(name)


def _built(name: str, block: dict[str, Any]) -> Any:
    toolbox_of(name)
    from toolboxes import default_scope

    with default_scope(name), contextlib.redirect_stdout(io.StringIO()):
        return sys.modules[f"{name}.registry"].DATASETS.build(block)


def _preprocessed(
    cfg: Config,
    target_of: Callable[[Any], dict[str, Any]],
    samples: list[Any],
    device: torch.device,
) -> Any:
    """Does what a model's `data_preprocessor` does to samples of one size."""
    images = torch.stack([sample["inputs"] for sample in samples]).to(device)
    mode, scaling = cfg.DATA.FORMAT.IMAGE, [cfg.DATA.PIXEL_MEAN, cfg.DATA.PIXEL_STD]
    images = (images.flip(1) if mode.startswith("rgb") else images).float()
    if any(cfg.DATA.PIXEL_MEAN):
        unit = 1 if mode.endswith("255") else 255
        mean, std = unit * torch.tensor(scaling, device=device)[..., None, None]
        images.sub_(mean).div_(std)
    return images, [target_of(sample["data_samples"].to(device)) for sample in samples]


def _objects(sample: Any) -> dict[str, Any]:
    objects = sample.gt_instances
    masks = {"masks": objects.masks.masks} if "masks" in objects else {}
    return {"boxes": objects.bboxes.tensor, "labels": objects.labels, **masks}


def _joints(sample: Any) -> dict[str, Any]:
    labels = {key: value[0] for key, value in sample.gt_instance_labels.items()}
    labels |= dict(sample.gt_fields.items()) if "gt_fields" in sample else {}
    labels["keypoint_weights"] = labels["keypoint_weights"][:, None]
    return {ours: labels[theirs] for theirs, ours in _JOINT_KEYS.items() if theirs in labels}
