"""Points one of Pet's configs at the data to time: the user's, or generated."""

import json
import math
import os
from pathlib import Path
from typing import Any

from pet_loader import build_dataset
from pet_loader._synthetic import generate
from pet_loader.config._tree import Config

LEAST_ENTRIES = 2000

_GENERATED = 64
_IMAGENET = "imagenet1k_2017_train"
_CLASS_FOLDERS = "ILSVRC2017/train", "imagefolder/train", "train"


def use_data_root(cfg: Config, root: Path) -> None:
    """Reads from a data directory. `root` may also be `coco/`, or hold other class folders."""
    root = root.expanduser().absolute()
    is_coco = root.name.lower() == "coco" and (root / "annotations").is_dir()
    cfg.DATA.ROOT = str(root.parent if is_coco else root)
    folders = [root / name for name in _CLASS_FOLDERS if (root / name).is_dir()]
    if folders and _IMAGENET in built_in_names(cfg):
        entry = {"image_directory": str(folders[0]), "annotation_types": ["cls"]}
        cfg.DATA.CATALOG[_IMAGENET] = entry


def use_generated(cfg: Config, scratch: Path) -> None:
    """Generates what the config trains on."""
    generate(scratch, built_in_names(cfg), train=_GENERATED, val=1)
    os.environ["PET_LOADER_CACHE"] = cfg.DATA.ROOT = str(scratch)


def built_in_names(cfg: Config) -> list[str]:
    """Returns the training sets that the config's own catalog does not describe."""
    return [name for name in cfg.TRAIN.DATASETS if name not in cfg.DATA.CATALOG]


def lengthen(cfg: Config, scratch: Path) -> None:
    """Repeats a small dataset's entries, so that passes are long and batches are full.

    The copies name the same files, and each is read and decoded on its own.
    """
    dataset = build_dataset(cfg)
    wanted = max(LEAST_ENTRIES, cfg.TRAIN.BATCH_SIZE)
    if not 0 < len(dataset) < wanted:
        return
    copies = math.ceil(wanted / len(dataset))
    entry = None
    if len(cfg.TRAIN.DATASETS) == 1:
        entry = _repeated(dataset, copies, cfg.DATA.DATASET_TYPE, scratch / "repeated")
    if entry is None:
        cfg.TRAIN.DATASETS = cfg.TRAIN.DATASETS * copies
    else:
        os.environ["PET_LOADER_CACHE"] = str(scratch)
        cfg.DATA.CATALOG[cfg.TRAIN.DATASETS[0]] = entry
    # Drop the short last batch, unless groups might then leave none.
    cfg.MISC.CUDNN = not cfg.DATA.SAMPLER.ASPECT_RATIO_GROUPING


def _repeated(dataset: Any, copies: int, kind: str, folder: Path) -> dict[str, Any] | None:
    """Returns the catalog entry of one longer dataset, or None if only joining can make one."""
    fields = dataset.ann_fields
    entry = {"annotation_types": sorted(dataset.ann_types), "annotation_fields": fields}
    if kind == "image_folder_dataset" and not dataset.ann_file:
        _link_images(Path(dataset.root).absolute(), copies, folder)
        return entry | {"image_directory": str(folder)}
    if kind.startswith("coco") and "seg_json" not in fields.get("semseg", {}):
        file = folder.with_suffix(".json")
        repeat_coco(Path(dataset.ann_file), copies, file)
        return entry | {"image_directory": str(dataset.root), "annotation_file": str(file)}
    return None


def _link_images(root: Path, copies: int, folder: Path) -> None:
    for parent, _, names in os.walk(root, followlinks=True):
        links = folder / Path(parent).relative_to(root)
        links.mkdir(parents=True)
        for path in (Path(parent, name) for name in names):
            for copy in range(copies):
                (links / f"{path.stem}_{copy}{path.suffix}").symlink_to(path)


def repeat_coco(source: Path, copies: int, file: Path) -> None:
    coco = json.loads(source.read_bytes())
    images, objects = coco["images"], coco.get("annotations", [])
    numbers = {image["id"]: number for number, image in enumerate(images, 1)}
    objects = [record for record in objects if record["image_id"] in numbers]
    coco["images"], coco["annotations"] = [], []
    for first in range(0, copies * len(images), len(images)):
        coco["images"] += [image | {"id": first + numbers[image["id"]]} for image in images]
        for record in objects:
            ids = {
                "id": len(coco["annotations"]) + 1,
                "image_id": first + numbers[record["image_id"]],
            }
            coco["annotations"].append(record | ids)
    file.write_text(json.dumps(coco))
