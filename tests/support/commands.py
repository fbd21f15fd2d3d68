"""Runs the `pet-loader` command in this process, and sets the other systems' configs up."""

import contextlib
import io
from typing import NamedTuple

from pet_loader.cli import main
from pet_loader.generative import generate_unpaired
from pet_loader.pointcloud import generate_semantickitti
from pet_loader.tracking import generate_sequences


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def command(*words):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = main(list(map(str, words)))
        except SystemExit as stop:
            status = stop.code
    outcome = Outcome(status, out.getvalue(), err.getvalue())
    assert all(line.isprintable() for line in (outcome.out + outcome.err).split("\n")), outcome
    return outcome


def generated_for(config, root):
    """Generates the data of another system's config, and returns the overrides that name it."""
    if config == "siamfcpp":
        generate_sequences(root, sequences=2, frames=5, size_wh=(160, 120))
        dataset = "sampler.submodules.dataset.GOT10kDataset"
        return f"{dataset}.dataset_root", root, "minibatch", 2, "num_workers", 1
    if config == "cyclegan":
        generate_unpaired(root, train=3, test=2, size_wh=(64, 64))
    else:
        generate_semantickitti(root, train=3, val=1, points=4000)
    return "train_dataloader.dataset.data_root", root, "val_dataloader.dataset.data_root", root
