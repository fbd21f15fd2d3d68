"""Trains a small model from the loader, under torchrun or alone.

    torchrun --nproc-per-node 2 scripts/train_ddp.py configs/mask_rcnn.yaml \\
        DATA.ROOT data SOLVER.SCHEDULER.TOTAL_ITERS 20

The model predicts which classes an image shows. It stands in for a detector.
"""

import argparse
import json
import os
from pathlib import Path

import torch
from torch import distributed, nn

from pet_loader import build_dataset, load_config, make_train_data_loader


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("config", help="a detection config")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="config overrides")
    parser.add_argument("--log-dir", type=Path, help="where each rank writes its steps, as JSON")
    arguments = parser.parse_intermixed_args()

    cfg = load_config(arguments.config, arguments.overrides)
    dataset = build_dataset(cfg)
    loader = make_train_data_loader(cfg, dataset)  # finds this rank's shard and device
    device, rank = loader.device, int(os.getenv("RANK", "0"))
    classes = len(getattr(dataset, "datasets", [dataset])[0].classes)

    torch.manual_seed(0)
    model: nn.Module = nn.Sequential(
        nn.Conv2d(3, 16, 16, stride=16),
        nn.GroupNorm(1, 16),
        nn.ReLU(),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(16, classes),
    ).to(device)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if "RANK" in os.environ:
        # NCCL needs a GPU for each process.
        own_gpus = torch.cuda.device_count() >= int(os.getenv("LOCAL_WORLD_SIZE", "1"))
        distributed.init_process_group("nccl" if own_gpus else "gloo")
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    steps = []
    for iteration, (images, targets, idxs) in enumerate(loader, 1):
        shown = torch.zeros(len(targets), classes, device=device)
        for row, target in zip(shown, targets, strict=True):
            row.index_fill_(0, target["label"].tensor, 1)
        loss = nn.functional.binary_cross_entropy_with_logits(model(images.tensors), shown)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        steps.append({"idxs": idxs, "loss": loss.item()})
        if rank == 0 and (iteration % 10 == 0 or iteration in (1, len(loader))):
            print(
                f"[{loader.backend}] {iteration}/{len(loader)}  loss {loss.item():.4f}", flush=True
            )

    if arguments.log_dir:
        weights = sum(parameter.sum().item() for parameter in model.parameters())
        arguments.log_dir.mkdir(parents=True, exist_ok=True)
        log = json.dumps({"steps": steps, "weight_sum": weights})
        (arguments.log_dir / f"rank{rank}.json").write_text(log)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
