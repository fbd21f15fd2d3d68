"""Counts the COCO configs of mmdetection and mmpose that give batches on the fast path.

    python scripts/count_configs.py [--list]

A config counts if its training, validation and test blocks all do, on generated data. The configs
come from the toolboxes' wheels, which scripts/setup installs. Reading them takes some minutes.
"""

import argparse
import json
import os
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mmengine import Config
from PIL import Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that it runs from a checkout

from benchmarks.systems.mmcoco import coco_datasets
from pet_loader import ConfigError
from pet_loader._synthetic.coco import generate_coco, read_annotations
from pet_loader.openmmlab import build_dataloader

_KINDS = {"mmdet": "instances", "mmpose": "person_keypoints"}


def write_data(root: Path) -> None:
    """Generates COCO, with semantic maps and a detector's boxes."""
    generate_coco(root, train=4, val=1)
    file = read_annotations(root, "person_keypoints", "train")
    for image in file["images"]:
        name = Path(image["file_name"]).with_suffix(".png")
        Image.new("L", (image["width"], image["height"])).save(root / name)
    boxes = [person | {"score": 0.9} for person in file["annotations"]]
    (root / "boxes.json").write_text(json.dumps(boxes))


def why_slow(scope: str, block: dict[str, Any], root: Path) -> str | None:
    """Returns what keeps a block off the fast path, or None once it has given a batch."""
    for dataset in coco_datasets(block):
        dataset.update(
            data_root=str(root), ann_file=f"coco/annotations/{_KINDS[scope]}_train2017.json"
        )
        maps = {"seg": "."} if "seg" in dataset.get("data_prefix", ()) else {}
        dataset["data_prefix"] = {"img": "coco/train2017", **maps}
        if dataset.get("bbox_file"):
            dataset["bbox_file"] = str(root / "boxes.json")
        if scope == "mmdet":
            dataset["metainfo"] = {"classes": ("person", "leaf", "puddle")}
    try:
        with build_dataloader(block | {"batch_size": 2}, scope=scope) as loader:
            if loader.off_fast_path is None:
                next(iter(loader))
            return loader.off_fast_path
    except (ConfigError, KeyError) as error:
        return str(error).partition(". ")[0]


def coco_configs(scope: str) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    """Yields the name and the dataloader blocks of each config that trains on COCO."""
    spec: Any = find_spec(scope)
    folder = Path(spec.origin).parent / ".mim/configs"
    for path in sorted(set(folder.rglob("*.py")) - set(folder.glob("_base_/**/*.py"))):
        try:
            cfg = Config.fromfile(path, import_custom_modules=False).to_dict()
        except (OSError, ImportError, KeyError, SyntaxError, AttributeError):
            continue  # it builds on another toolbox's configs
        train = cfg.get("train_dataloader") or {}
        # For mmpose, not the mixtures that merely include it.
        datasets = coco_datasets(train) if scope == "mmdet" else [train.get("dataset", {})]
        if any(dataset.get("type") == "CocoDataset" for dataset in datasets):
            blocks = (cfg.get(f"{phase}_dataloader") for phase in ("train", "val", "test"))
            yield str(path.relative_to(folder)), list(filter(None, blocks))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--list", action="store_true", help="name each config that is slow")
    lists = parser.parse_args().list
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PET_LOADER_CACHE"] = folder
        write_data(Path(folder))
        for scope in _KINDS:
            reasons, known = Counter[str | None](), dict[str, str | None]()
            for name, blocks in coco_configs(scope):
                for text, block in (texts := {repr(block): block for block in blocks}).items():
                    if text not in known:
                        known[text] = why_slow(scope, block, Path(folder))
                reason = next(filter(None, map(known.get, texts)), None)
                reasons[reason] += 1
                if lists and reason:
                    print(f"{name}: {reason}")
            fast = reasons.pop(None, 0)
            print(f"{scope}: {fast} of {fast + reasons.total()} configs are on the fast path.")
            for reason, count in reasons.most_common():
                print(f"{count:5} {reason}")


if __name__ == "__main__":
    main()
