"""Trains from a DataLoader under Lightning, accelerate and Trainer, in one process or several.

Run as a program, it saves what each rank saw as <folder>/<rank>.json.
"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import torch
from torch_data import cifar
from torchvision.transforms import v2

from pet_loader import DataLoader

SIZE = 14


def numbered():
    """Returns a dataset whose labels are its indices."""
    steps = [v2.RandomResizedCrop(4), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    dataset = cifar(v2.Compose(steps))
    dataset.data, dataset.targets = np.resize(dataset.data, (SIZE, 32, 32, 3)), list(range(SIZE))
    return dataset


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.classify, self.seen = torch.nn.Linear(48, SIZE), []

    def forward(self, pixel_values, labels):
        if self.training:
            self.seen.append([labels.tolist(), round(pixel_values.sum().item(), 3)])
        logits = self.classify(pixel_values.flatten(1))
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


def with_lightning(folder, processes):
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch):
            return self.model(*batch)["loss"]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

        def train_dataloader(self):
            return DataLoader(numbered(), 2, shuffle=True, seed=0, strict=True)

    def run(name, callback, checkpoint=None):
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=processes,
            max_epochs=3,
            callbacks=[callback],
            logger=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        module = Module()
        trainer.fit(module, ckpt_path=checkpoint and folder / name / checkpoint)
        loader = trainer.train_dataloader
        assert type(loader) is DataLoader and loader.stats()["batches"] == len(module.model.seen)
        return module.model.seen

    def saving(name, **when):
        return ModelCheckpoint(folder / name, "{step}", save_top_k=-1, **when)

    whole = run("steps", saving("steps", every_n_train_steps=1))
    per_epoch = len(whole) // 3
    assert run("epochs", saving("epochs")) == whole
    resumed = {
        done: run(name, saving("later", every_n_epochs=0), f"step={done}.ckpt")
        for name, done in [
            ("steps", per_epoch + 2),
            ("epochs", per_epoch),
            ("steps", 2 * per_epoch),
        ]
    }
    return {"whole": whole, "resumed": resumed}


def with_accelerate(folder, processes):
    from accelerate import Accelerator

    from pet_loader.huggingface import prepare_loader

    def run(saved_at=None, resumes=False):
        accelerator = Accelerator(cpu=True, gradient_accumulation_steps=3)
        torch.manual_seed(accelerator.process_index + 10 * resumes)
        model = Model()
        wrapped = accelerator.prepare(model)
        loader = prepare_loader(accelerator, DataLoader(numbered(), 2, True, strict=True))
        if resumes:
            accelerator.load_state(folder / "accelerate")
        for _ in range(2 if resumes else 3):
            for batch in loader:
                with accelerator.accumulate(wrapped):
                    accelerator.backward(wrapped(*batch)["loss"])
                if len(model.seen) == saved_at:
                    accelerator.save_state(folder / "accelerate")
                    accelerator.wait_for_everyone()
            assert accelerator.sync_gradients  # it knew the last batch
        ordered = prepare_loader(accelerator, DataLoader(numbered(), 2))
        gathered = [accelerator.gather_for_metrics(labels).tolist() for _, labels in ordered]
        assert [label for some in gathered for label in some] == list(range(SIZE))
        return model.seen

    done = -(-SIZE // (2 * processes)) + 2
    return {"whole": run(saved_at=done), "resumed": {done: run(resumes=True)}}


def with_trainer(folder, processes):
    import transformers

    from pet_loader.huggingface import TrainerMixin

    class Trainer(TrainerMixin, transformers.Trainer):
        loader_options = {"strict": True}  # noqa: RUF012

    def collate(samples):
        images, labels = zip(*samples, strict=True)
        return {"pixel_values": torch.stack(images), "labels": torch.tensor(labels)}

    def run(checkpoint=None):
        arguments = transformers.TrainingArguments(
            folder / "trainer",
            per_device_train_batch_size=2,
            per_device_eval_batch_size=2,
            num_train_epochs=3,
            save_steps=done,
            use_cpu=True,
            ddp_backend="gloo" if processes > 1 else None,
            disable_tqdm=True,
            report_to=[],
        )
        model = Model()
        trainer = Trainer(model, arguments, collate, numbered(), numbered())
        trainer.train(checkpoint)
        assert trainer.predict(numbered()).label_ids.tolist() == list(range(SIZE))
        assert trainer.evaluate()["eval_loss"] > 0
        return model.seen

    done = -(-SIZE // (2 * processes)) + 2
    return {"whole": run(), "resumed": {done: run(str(folder / f"trainer/checkpoint-{done}"))}}


RUNS = {"lightning": with_lightning, "accelerate": with_accelerate, "trainer": with_trainer}

if __name__ == "__main__":
    folder, processes = Path(sys.argv[1]), int(os.environ["WORLD_SIZE"])
    results = {name: run(folder, processes) for name, run in RUNS.items()}
    (folder / f"{os.environ['RANK']}.json").write_text(json.dumps(results))
