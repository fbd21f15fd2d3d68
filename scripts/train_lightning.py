"""Trains a small pose network with a Lightning `Trainer`. Run it again to resume.

    python scripts/train_lightning.py checkpoints configs/pose_heatmap.yaml \\
        DATA.ROOT data TRAIN.BATCH_SIZE 16 SOLVER.SCHEDULER.TOTAL_EPOCHS 40

The first argument is the folder for the checkpoint.
"""

import sys
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from train_heatmaps import heatmap_loss, pose_network

import pet_loader


class Pose(lightning.LightningModule):
    """The network and its loader."""

    def __init__(self, cfg: Any):
        super().__init__()
        self.cfg, self.network = cfg, pose_network()

    def train_dataloader(self) -> pet_loader.Loader:
        # By now the trainer has made the process group, and chosen this rank's device.
        dataset = pet_loader.build_dataset(self.cfg)
        return pet_loader.make_train_data_loader(self.cfg, dataset, device=self.device)

    def training_step(self, batch: Any) -> torch.Tensor:
        loss = heatmap_loss(self.network, batch)
        self.log("loss", loss, prog_bar=True, batch_size=len(batch[2]))
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.01)


def fit(module: Pose, folder: Path, every: int = 20, **options: Any) -> None:
    """Trains from the folder's checkpoint, if any. It holds the loader's state too."""
    saving = ModelCheckpoint(
        folder, "last", every_n_train_steps=every, enable_version_counter=False
    )
    # The loader is the whole schedule, so that is one epoch.
    trainer = lightning.Trainer(max_epochs=1, callbacks=[saving], logger=False, **options)
    trainer.fit(module, ckpt_path=next(folder.glob("last.ckpt"), None))


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    fit(Pose(pet_loader.load_config(sys.argv[2], sys.argv[3:])), Path(sys.argv[1]))
