"""Points a config at the data to time: the user's, or generated."""

import os
from pathlib import Path
from typing import Any

from pet_loader import build_dataset
from pet_loader.datasets._synthetic import generate

_IMAGENET = "imagenet1k_2017_train"
_CLASS_FOLDERS = "ILSVRC2017/train", "imagefolder/train", "train"


def use_data_root(cfg: Any, root: Path) -> None:
    """Reads from a data directory. `root` may also be `coco/`, or hold other class folders."""
    root = root.expanduser().absolute()
    is_coco = root.name.lower() == "coco" and (root / "annotations").is_dir()
    cfg.DATA.ROOT = str(root.parent if is_coco else root)
    folders = [root / name for name in _CLASS_FOLDERS if (root / name).is_dir()]
    if folders and _IMAGENET in built_in_names(cfg):
        entry = {"image_directory": str(folders[0]), "annotation_types": ["cls"]}
        cfg.DATA.CATALOG[_IMAGENET] = entry


def use_generated(cfg: Any, scratch: Path) -> None:
    """Generates what the config trains on, with enough for a full batch."""
    generate(scratch, built_in_names(cfg), train=max(64, cfg.TRAIN.BATCH_SIZE))
    os.environ["PET_LOADER_CACHE"] = cfg.DATA.ROOT = str(scratch)


def built_in_names(cfg: Any) -> list[str]:
    """Returns the training sets that the config's own catalog does not describe."""
    return [name for name in cfg.TRAIN.DATASETS if name not in cfg.DATA.CATALOG]


def has_data(cfg: Any) -> bool:
    """Tells whether the training sets' folders and annotation files exist."""
    try:
        build_dataset(cfg)
    except (NotADirectoryError, FileNotFoundError):
        return False
    return True


def fill_batches(cfg: Any, samples: int) -> None:
    """Repeats a dataset that is smaller than a batch, so that batches have the size reported."""
    if 0 < samples < cfg.TRAIN.BATCH_SIZE:
        cfg.TRAIN.DATASETS = cfg.TRAIN.DATASETS * -(-cfg.TRAIN.BATCH_SIZE // samples)
        # Drop the short last batch, unless groups might then leave none.
        cfg.MISC.CUDNN = not cfg.DATA.SAMPLER.ASPECT_RATIO_GROUPING
