"""Builds the loader of a whole training run."""

from collections.abc import Iterator
from typing import Any

from pet_loader._base.devices import Device
from pet_loader._io.on_threads import read_once, read_timeout
from pet_loader.engine import Loader
from pet_loader.engine._options import Adapter, Options
from pet_loader.engine._placement import find_shard, share_of
from pet_loader.errors import ConfigError, ImageError
from pet_loader.tracking._build import AdaptorDataset, build_datapipeline, pipeline_seed
from pet_loader.tracking._config import data_node
from pet_loader.tracking._recipe import PairRecipe
from pet_loader.tracking._schedule import Steps


def build_dataloader(
    task: str,
    cfg: Any,
    seed: int = 0,
    backend: str = "auto",
    *,
    device: Device | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    adapter: Adapter | None = None,
    on_bad_image: str = "error",
    max_bad_share: float = 0.1,
    timeout: float = 300.0,
) -> Loader:
    """Returns the loader of all epochs, whose batches are dicts of tensors on the device.

    A sample is a function of `seed` and its position in the run. The number of ranks only decides
    how each step's `minibatch` samples are split.

    Args:
        task: "track".
        cfg: The `data` node, or a tree that has it; see `load_config`.
        seed: Give every rank the same.
        backend: "auto", "dali-gpu", "dali-cpu", "native" or "opencv".
        device: As for `make_train_data_loader`, like `rank`, `world_size` and `adapter`.
        on_bad_image: "error", or "skip" to draw another pair.
        max_bad_share: The share of bad files past which skipping is an error.
        timeout: The most seconds to wait for a batch, or for a file while indexing; 0
            waits for ever.
    """
    seed = int(seed or 0)
    node = data_node(task, cfg)
    rank, world_size = find_shard(rank, world_size)
    options = Options(
        backend=backend,
        device=device,
        threads=max(node.num_workers // world_size, 1),
        on_bad_image=on_bad_image,
        max_bad_share=max_bad_share,
        timeout_s=timeout,
        adapter=adapter,
    )
    batch_size = share_of(node.minibatch, world_size, "data.minibatch")
    dataset = AdaptorDataset(task, node, node.num_epochs, node.nr_image_per_epoch, seed)
    if len(dataset) < node.minibatch:
        raise ConfigError(
            f"data.num_epochs * data.nr_image_per_epoch is {len(dataset)}, which does not fill "
            f"one data.minibatch of {node.minibatch}."
        )
    steps = Steps(len(dataset) // node.minibatch, node.minibatch, rank * batch_size, batch_size)
    with read_timeout(options.timeout_s):
        # Only users' own components draw from this seed, and theirs must differ between ranks.
        pipeline = build_datapipeline(task, node, pipeline_seed(0, rank, seed))
        recipe = PairRecipe(dataset, steps, pipeline)
        try:
            read_once(recipe.try_first_pair, title="Loading a first pair")
        except ImageError:
            if on_bad_image != "skip":
                raise
    return Loader(recipe, options)


def feed_trainer(trainer: Any, loader: Loader) -> None:
    """Gives one of video_analyst's trainers the loader's batches from the epoch that it starts in.

    Its snapshots hold no state of the loader, so a resumed run would otherwise get the first
    epoch's pairs again. No skipped batch is decoded.
    """

    def batches() -> Iterator[Any]:
        # The trainer reads its snapshot only when it is about to ask for a batch.
        done = trainer._state["epoch"] * trainer.get_hps()["num_iterations"]
        loader._progress.jump(done)
        yield from loader

    trainer.set_dataloader(batches())
