"""Trains small networks on generated data, through a recipe and through its oracle's pipeline.

    python scripts/compare_learning.py --seeds 3 --steps 300

Both get the same sample order and first weights. It prints COCO's AP for each run.
"""

import argparse
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import torch
from coco_scores import coco_scores
from torch import nn
from torch.nn import functional
from train_heatmaps import pose_network

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))  # for the oracles

import pet_loader  # noqa: E402
from benchmarks.baselines.pet import sample_order  # noqa: E402
from benchmarks.oracles import oracle_batches  # noqa: E402
from pet_loader._synthetic import generate_coco  # noqa: E402

Batch = tuple[torch.Tensor, list[Any]]

SIDE, STRIDE, CPU = 96, 4, torch.device("cpu")
SMALL: dict[str, dict[str, Any]] = {
    "yolox": {
        **{f"TRAIN.{step}.SIZE": SIDE for step in ("MOSAIC", "YOLOX_AFFINE", "LETTERBOX")},
        "TEST.LETTERBOX.SIZE": SIDE,
    },
    "vitpose": {"TRAIN.SCALES": [[72, 96]], "TEST.SCALE": [72, 96], "KEYPOINT.PROB_SIZE": [18, 24]},
}


def box_loss(maps: torch.Tensor, targets: list[Any]) -> torch.Tensor:
    """The cells near a box's centre give its class, and their distances to its four edges."""
    classes, edges = torch.zeros_like(maps[:, 4:]), torch.zeros_like(maps[:, :4])
    cells = _cells(maps)
    for row, target in enumerate(targets):
        for box, label in zip(target["boxes"], target["labels"], strict=True):
            near, far = box[:2, None, None], box[2:, None, None]
            reach = ((far - near) / 4).clamp(min=STRIDE / 2)
            is_central = ((cells - (near + far) / 2).abs() <= reach).all(dim=0)
            classes[row, label, is_central] = 1
            edges[row][:, is_central] = torch.cat([cells - near, far - cells])[:, is_central]
    chosen = classes.amax(dim=1, keepdim=True)
    wrong_class = functional.binary_cross_entropy_with_logits(maps[:, 4:], classes, reduction="sum")
    wrong_edges = (chosen * (maps[:, :4] - edges / STRIDE).abs()).sum() / 4
    return (wrong_class + wrong_edges) / chosen.sum().clamp(min=1)


def found_boxes(maps: torch.Tensor) -> dict[str, torch.Tensor]:
    from torchvision.ops import batched_nms

    cells, (scores, labels) = _cells(maps), maps[4:].sigmoid().flatten(1).max(dim=0)
    boxes = torch.cat([cells - STRIDE * maps[:2], cells + STRIDE * maps[2:4]]).flatten(1).T
    kept = batched_nms(boxes, scores, labels, 0.4)[:20]
    return {"boxes": boxes[kept], "labels": labels[kept], "scores": scores[kept]}


def _cells(maps: torch.Tensor) -> torch.Tensor:
    """Returns the (2, h, w) centres of the cells, in pixels."""
    lines, columns = (STRIDE * (torch.arange(side) + 0.5) for side in maps.shape[-2:])
    return torch.stack(torch.meshgrid(columns, lines, indexing="xy"))


def joint_loss(maps: torch.Tensor, targets: list[Any]) -> torch.Tensor:
    wanted = torch.stack([t["keypoints"] * t["keypoints_weight"][..., None] for t in targets])
    return -(wanted.flatten(2) * maps.flatten(2).log_softmax(2)).sum() / wanted.sum()


def found_joints(maps: torch.Tensor) -> dict[str, torch.Tensor]:
    """Returns each map's centre of weight. With UDP, its corner cells lie on the corner pixels."""
    shares, cells = (3 * maps).flatten(1).softmax(1), torch.tensor(maps.shape[:0:-1])
    numbers = _cells(maps).flatten(1).T / STRIDE - 0.5
    xy = shares @ numbers * (STRIDE * cells - 1) / (cells - 1)
    return {"keypoints": functional.pad(xy, (0, 1), value=1), "scores": shares.amax(1).mean()}


def our_batches(cfg: Any, dataset: Any) -> Iterator[Batch]:
    for images, targets, _ in pet_loader.make_train_data_loader(cfg, dataset, device=CPU):
        if cfg.MODEL.HAS_KEYPOINTS:
            yield images.tensors, targets
        else:
            objects = [{"boxes": t["bbox"].bbox, "labels": t["label"].tensor} for t in targets]
            yield images.tensors, objects


def their_batches(cfg: Any, dataset: Any) -> Iterator[Batch]:
    return oracle_batches(cfg, dataset, sample_order(cfg, dataset, 1), CPU)


def trained_score(cfg: Any, batches_of: Callable[[Any, Any], Iterator[Batch]]) -> float:
    """Returns the AP on the validation set, after training from the config's seed."""
    for seed in random.seed, np.random.seed, torch.manual_seed:
        seed(cfg.MISC.SEED)
    dataset, is_pose = pet_loader.build_dataset(cfg), cfg.MODEL.HAS_KEYPOINTS
    network = pose_network(17 if is_pose else 4 + len(dataset.classes))
    model = nn.Sequential(nn.BatchNorm2d(3), network)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 0.02, cfg.SOLVER.SCHEDULER.TOTAL_ITERS
    )
    for images, targets in batches_of(cfg, dataset):
        optimizer.zero_grad()
        (joint_loss if is_pose else box_loss)(model(images), targets).backward()
        optimizer.step()
        schedule.step()

    tested, results = pet_loader.build_dataset(cfg, is_train=False), []
    decode, kind = (found_joints, "keypoints") if is_pose else (found_boxes, "bbox")
    with torch.inference_mode():
        for batch in pet_loader.make_test_data_loader(cfg, tested, device=CPU):
            predictions = list(map(decode, model.eval()(batch[0].tensors)))
            results += pet_loader.to_coco_results(tested, batch, predictions, kind)
    return coco_scores(tested, results, kind)[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=3, help="default: 3")
    parser.add_argument("--steps", type=int, default=300, help="of 16 samples each (default: 300)")
    parser.add_argument("--recipe", action="append", choices=SMALL, help="default: both")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        generate_coco(Path(folder), train=128, val=64)
        for name in arguments.recipe or SMALL:
            keys = {"DATA.ROOT": folder, "DATA.LOADER_THREADS": 1, "TRAIN.BATCH_SIZE": 16}
            keys |= {"SOLVER.SCHEDULER": {"TOTAL_EPOCHS": None, "TOTAL_ITERS": arguments.steps}}
            overrides = [word for pair in (keys | SMALL[name]).items() for word in pair]
            for source, batches_of in ("pet-loader", our_batches), ("oracle", their_batches):
                scores = []
                for seed in range(arguments.seeds):
                    file = ROOT / f"configs/{name}.yaml"
                    cfg = pet_loader.load_config(file, [*overrides, "MISC.SEED", seed])
                    scores.append(trained_score(cfg, batches_of))
                each = ", ".join(f"{score:.1f}" for score in scores)
                print(f"{name:8} {source:11} AP {mean(scores):.1f}  ({each})", flush=True)


if __name__ == "__main__":
    main()
