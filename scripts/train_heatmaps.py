"""Trains a small top-down pose network from the loader, and scores its keypoints.

    python scripts/train_heatmaps.py configs/pose_heatmap.yaml \\
        DATA.ROOT data TRAIN.BATCH_SIZE 16 SOLVER.SCHEDULER.TOTAL_EPOCHS 40
"""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from coco_scores import coco_scores
from torch import nn

import pet_loader


def pose_network(joints: int = 17, width: int = 32) -> nn.Module:
    """Returns a network whose maps are a quarter of its input's size."""
    layers: list[nn.Module] = [nn.Conv2d(3, width, 5, stride=4, padding=2)]
    for dilation in 1, 2, 4, 1:
        layers += nn.BatchNorm2d(width), nn.ReLU()
        layers.append(nn.Conv2d(width, width, 3, padding=dilation, dilation=dilation))
    return nn.Sequential(*layers, nn.BatchNorm2d(width), nn.ReLU(), nn.Conv2d(width, joints, 1))


def heatmap_loss(model: nn.Module, batch: Any) -> torch.Tensor:
    """Returns the cross-entropy of where each labelled joint lies."""
    images, targets, _ = batch
    maps, weights = targets.stacked("keypoints"), targets.stacked("keypoints_weight")
    logarithms = model(images.tensors).flatten(2).log_softmax(2)
    return -(weights * maps.flatten(2) * logarithms).sum() / maps.sum().clamp(min=1)


def train(model: nn.Module, loader: pet_loader.Loader) -> Iterator[float]:
    """Yields the loss of each step."""
    optimizer = torch.optim.Adam(model.to(loader.device).train().parameters(), 0.01)
    for batch in loader:
        optimizer.zero_grad()
        loss = heatmap_loss(model, batch)
        loss.backward()
        optimizer.step()
        yield loss.item()


@torch.inference_mode()
def evaluate(model: nn.Module, loader: pet_loader.Loader) -> float:
    """Returns the keypoint AP."""
    model.eval()
    results = []
    for batch in loader:
        maps = model(batch[0].tensors)
        peaks, cells = maps.flatten(2).softmax(2).max(2)
        stride, width = batch[0].tensors.shape[3] // maps.shape[3], maps.shape[3]
        points = torch.stack([cells % width * stride, cells // width * stride, peaks], dim=2)
        predictions = [{"keypoints": joints, "scores": joints[:, 2].mean()} for joints in points]
        results += pet_loader.to_coco_results(loader.dataset, batch, predictions, "keypoints")
    return coco_scores(loader.dataset, results, "keypoints")[0]


def main(config: str, *overrides: str) -> None:
    cfg, model = pet_loader.load_config(config, overrides), pose_network()
    loader = pet_loader.make_train_data_loader(cfg, pet_loader.build_dataset(cfg))
    for step, loss in enumerate(train(model, loader), 1):
        if step % 20 == 0 or step == 1:
            print(f"{step}/{len(loader)}  loss {loss:.3f}", flush=True)
    tested = pet_loader.make_test_data_loader(cfg, pet_loader.build_dataset(cfg, is_train=False))
    print(f"keypoint AP {evaluate(model, tested):.1f}")


if __name__ == "__main__":
    if sys.argv[1:2] in ([], ["--help"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
