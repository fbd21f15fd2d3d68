"""Trains torchvision's Mask R-CNN or Keypoint R-CNN from the loader, and scores it.

    python scripts/train_torchvision.py configs/mask_rcnn.yaml \\
        DATA.ROOT data TRAIN.BATCH_SIZE 2 SOLVER.SCHEDULER.TOTAL_ITERS 20

A config with MODEL.HAS_KEYPOINTS gives Keypoint R-CNN. The weights start at random.
"""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from coco_scores import coco_scores
from torchvision.models.detection import KeypointRCNN, MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.transform import GeneralizedRCNNTransform

import pet_loader


class PadOnly(GeneralizedRCNNTransform):
    """The model's own transform, less what the loader has done."""

    def __init__(self) -> None:
        super().__init__(0, 0, [0.0] * 3, [1.0] * 3)

    def resize(self, image: torch.Tensor, target: Any = None) -> tuple[torch.Tensor, Any]:
        return image, target


def train(model: Any, loader: pet_loader.Loader, rate: float = 1e-4) -> Iterator[dict[str, float]]:
    """Yields the losses of each step."""
    model.transform = PadOnly()
    model.to(loader.device).train()
    optimizer = torch.optim.AdamW(model.parameters(), rate)
    for images, targets, _ in loader:
        losses = model(list(images), list(targets))
        optimizer.zero_grad()
        torch.stack([*losses.values()]).sum().backward()
        optimizer.step()
        yield {name: loss.item() for name, loss in losses.items()}


@torch.inference_mode()
def evaluate(model: Any, loader: pet_loader.Loader) -> dict[str, float]:
    """Returns the AP of the boxes, and of the masks or keypoints."""
    model.eval()
    kinds = "bbox", "keypoints" if isinstance(model, KeypointRCNN) else "segm"
    results: dict[str, list[Any]] = {kind: [] for kind in kinds}
    for batch in loader:
        predictions = model(list(batch[0]))
        for kind in kinds:
            results[kind] += pet_loader.to_coco_results(loader.dataset, batch, predictions, kind)
    return {kind: coco_scores(loader.dataset, found, kind)[0] for kind, found in results.items()}


def main(config: str, *overrides: str) -> None:
    cfg = pet_loader.load_config(config, ["DATA.FORMAT.TARGET", "torchvision", *overrides])
    dataset, tested = (pet_loader.build_dataset(cfg, is_train) for is_train in (True, False))
    backbone = resnet_fpn_backbone(
        backbone_name="resnet18", weights=None, norm_layer=torch.nn.BatchNorm2d, trainable_layers=5
    )
    kind = KeypointRCNN if cfg.MODEL.HAS_KEYPOINTS else MaskRCNN
    model = kind(backbone, num_classes=len(tested.classes) + 1)  # 0 is the background
    for step, losses in enumerate(train(model, pet_loader.make_train_data_loader(cfg, dataset)), 1):
        print(step, *(f"{name} {loss:.3f}" for name, loss in losses.items()), sep="  ", flush=True)
    for name, ap in evaluate(model, pet_loader.make_test_data_loader(cfg, tested)).items():
        print(f"{name} AP {ap:.1f}")


if __name__ == "__main__":
    if sys.argv[1:2] in ([], ["--help"]):
        sys.exit(__doc__)
    main(*sys.argv[1:])
