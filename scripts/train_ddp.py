"""Trains a small model from the loader, under torchrun or alone, and resumes from a checkpoint.

    torchrun --nproc-per-node 2 scripts/train_ddp.py configs/mask_rcnn.yaml \\
        --checkpoint run/last.pt DATA.ROOT data SOLVER.SCHEDULER.TOTAL_ITERS 20

The model predicts which classes an image shows. It stands in for a detector.
"""

import argparse
import json
import os
import zlib
from pathlib import Path
from typing import Any

import torch
from torch import distributed, nn

from pet_loader import build_dataset, load_config, make_train_data_loader


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    add = parser.add_argument
    add("config", help="a detection config")
    add("overrides", nargs="*", metavar="KEY VALUE", help="config overrides")
    add("--checkpoint", type=Path, help="a file that all ranks see; resumed from if it exists")
    add("--checkpoint-every", type=int, default=10, metavar="STEPS", help="default: 10")
    add("--log-dir", type=Path, help="where each rank writes its steps, as JSON")
    return parser.parse_intermixed_args()


def make_model(classes: int) -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 16, 16, stride=16),
        nn.GroupNorm(1, 16),
        nn.ReLU(),
        nn.AdaptiveMaxPool2d(1),
        nn.Flatten(),
        nn.Linear(16, classes),
    )


def save(parts: dict[str, Any], path: Path) -> None:
    """Writes the checkpoint whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
    partial.replace(path)


def checksums(images: Any, targets: Any) -> list[int]:
    """Returns a number for each sample that tells whether two runs saw the same."""
    pairs = zip(images, targets, strict=True)
    tensors = (torch.cat([image.flatten(), t["bbox"].tensor.flatten()]) for image, t in pairs)
    return [zlib.crc32(tensor.cpu().numpy().tobytes()) for tensor in tensors]


def main() -> None:
    arguments = parse_arguments()
    cfg = load_config(arguments.config, arguments.overrides)
    dataset = build_dataset(cfg)
    loader = make_train_data_loader(cfg, dataset)  # finds this rank's shard and device
    device, rank = loader.device, int(os.getenv("RANK", "0"))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    classes = len(getattr(dataset, "datasets", [dataset])[0].classes)
    model = make_model(classes).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    # The loader's state is the same on every rank, so rank 0's checkpoint serves all.
    parts: dict[str, Any] = {"model": model, "optimizer": optimizer, "loader": loader}
    if arguments.checkpoint and arguments.checkpoint.exists():
        saved = torch.load(arguments.checkpoint, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    first = loader.state_dict()["batches_done"] + 1

    if "RANK" in os.environ:
        # NCCL needs a GPU for each process.
        has_gpu_per_rank = torch.cuda.device_count() >= int(os.getenv("LOCAL_WORLD_SIZE", "1"))
        distributed.init_process_group("nccl" if has_gpu_per_rank else "gloo")
        model = nn.parallel.DistributedDataParallel(model)

    steps = []
    for iteration, (images, targets, idxs) in enumerate(loader, first):
        shown = torch.zeros(len(targets), classes, device=device)
        for row, target in zip(shown, targets, strict=True):
            row.index_fill_(0, target["label"].tensor, 1)
        loss = nn.functional.binary_cross_entropy_with_logits(model(images.tensors), shown)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if arguments.log_dir:
            seen = {"idxs": idxs, "checksums": checksums(images, targets)}
            steps.append({"iteration": iteration, "loss": loss.item(), **seen})
        if rank == 0 and (iteration % 10 == 0 or iteration in (first, len(loader))):
            progress = f"{iteration}/{len(loader)}  loss {loss.item():.4f}"
            print(f"[{loader.backend}] {progress}", flush=True)
        due = iteration % max(arguments.checkpoint_every, 1) == 0 or iteration == len(loader)
        if rank == 0 and arguments.checkpoint and due:
            save(parts, arguments.checkpoint)

    if arguments.log_dir:
        weights = sum(parameter.sum().item() for parameter in model.parameters())
        arguments.log_dir.mkdir(parents=True, exist_ok=True)
        log = json.dumps({"steps": steps, "weight_sum": weights})
        (arguments.log_dir / f"rank{rank}.json").write_text(log)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
