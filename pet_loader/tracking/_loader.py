"""Builds the loader of a whole training run."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch.utils.data import default_collate

from pet_loader._base.draws import drawing_from, draws_at
from pet_loader._io import cache
from pet_loader._io.on_threads import read_once, read_timeout
from pet_loader._pet.collate import to_device
from pet_loader.engine import Loader
from pet_loader.engine._per_sample import per_sample
from pet_loader.engine._placement import find_device, find_shard, share_of
from pet_loader.engine._state import is_count
from pet_loader.engine._work import Batch, Options, Source
from pet_loader.errors import ConfigError, ImageError
from pet_loader.tracking._build import AdaptorDataset, build_datapipeline, pipeline_seed
from pet_loader.tracking._config import data_node
from pet_loader.tracking._fingerprint import fingerprint
from pet_loader.tracking._planned import plan_pairs, why_not_planned
from pet_loader.tracking._sampler import TrackPairSampler
from pet_loader.tracking._table import Table

_EPOCH_PLACES = 1 << 34  # more than any run has samples


def build_dataloader(
    task: str,
    cfg: Any,
    seed: int = 0,
    backend: str = "auto",
    *,
    device: torch.device | str | int | None = None,
    rank: int | None = None,
    world_size: int | None = None,
    adapter: Callable[[Any], Any] | None = None,
    on_bad_image: str = "error",
    max_bad_share: float = 0.1,
    timeout: float = 300.0,
) -> Loader:
    """Returns the loader of all epochs, whose batches are dicts of tensors on the device.

    A sample is a function of `seed` and its place in the run. The number of ranks only decides how
    each step's `minibatch` samples are split.

    Args:
        task: "track".
        cfg: The `data` node, or a tree that has it; see `load_config`.
        seed: Give every rank the same.
        backend: "auto", "dali-gpu", "dali-cpu" or "opencv".
        device: As for `make_train_data_loader`, like `rank`, `world_size` and `adapter`.
        on_bad_image: "error", or "skip" to draw another pair.
        max_bad_share: The share of bad files past which skipping is an error.
        timeout: The most seconds to wait for a batch, or for a file while indexing; 0
            waits for ever.
    """
    seed = int(seed or 0)
    node, place = data_node(task, cfg), find_device(device)
    rank, world_size = find_shard(rank, world_size)
    options = Options(
        backend=backend,
        device=place,
        threads=max(node.num_workers // world_size, 1),
        seed=seed,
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
    # Only users' own components draw from this seed, and theirs must differ between ranks.
    with read_timeout(options.timeout_s):
        pipeline = build_datapipeline(task, node, pipeline_seed(0, rank, seed))
    sampler = getattr(pipeline, "sampler", None)
    tables = sampler._pairs.tables if isinstance(sampler, TrackPairSampler) else []
    plan: Any = partial(plan_pairs, pipeline, seed)
    if reason := why_not_planned(pipeline):
        deliver = partial(to_device, device=place, non_blocking=True)
        plan = per_sample(pipeline.__getitem__, default_collate, deliver, seed=seed)
    steps = Steps(len(dataset) // node.minibatch, node.minibatch, rank * batch_size, batch_size)
    source = Source(
        dataset=dataset,
        batch_sampler=steps,
        schedule=steps,
        plan=plan,
        batch_size=batch_size,
        fingerprint=partial(fingerprint, pipeline, tables, seed, node.minibatch),
        restore_hints=[hint for table in tables for hint in table.restore_hints],
        epochs=steps,
        off_fast_path=reason,
        on_image_error=partial(_forget_sizes, tables),
    )
    with read_timeout(options.timeout_s):
        read_once(partial(_try_a_sample, source, pipeline, options), title="Loading a first pair")
    return Loader(source, options)


class Steps:
    """One rank's share of each step. A sample's index is its place in the run.

    An epoch, as `Loader.set_epoch` means it, is a whole run with other pairs.
    """

    def __init__(self, count: int, minibatch: int, offset: int, batch_size: int):
        self._starts, self.batch_size = range(offset, count * minibatch, minibatch), batch_size
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        return len(self._starts)

    def __iter__(self) -> Iterator[list[int]]:
        return (batch.items for batch in self.after(0))

    def after(self, done: int) -> Iterator[Batch]:
        first, size = self.epoch * _EPOCH_PLACES, self.batch_size  # it may be set meanwhile
        return (
            Batch(list(range(start, start + size)), range(first + start, first + start + size))
            for start in self._starts[done:]
        )

    def position(self, done: int) -> dict[str, Any]:
        return {"epoch": self.epoch} if self.epoch else {}

    def seek(self, position: Mapping[str, Any]) -> None:
        if not is_count(epoch := position.get("epoch", 0)):
            raise ValueError(f"This is not the position of a tracking loader: {position!r}.")
        self.epoch = epoch


def _try_a_sample(source: Source, pipeline: Any, options: Options) -> None:
    """Makes bad paths and a filter that accepts nothing fail now, and on every rank."""
    skipped = [ImageError] if options.on_bad_image == "skip" else []
    with contextlib.suppress(*skipped), drawing_from(draws_at(options.seed, [0])):
        try:
            if source.off_fast_path is None:
                list(source.plan([Batch([0], [0])]))  # its errors name the frames
            pipeline[0]
        except ImageError as error:
            source.on_image_error(error)
            raise


def _forget_sizes(tables: Sequence[Table], error: ImageError) -> bool:
    """Drops a cached index if indexing the frame's sequence again would give other sizes."""
    if error.path is not None and error.kind == "image-size":
        for table in tables:
            if table.cache_key and table.is_stale_at(error.path):
                cache.remove(table.cache_key)
        error.add_note(
            "The frames of a sequence are taken to be of one size if its first, middle and last "
            "are. If those have changed, the next start reads them again."
        )
    return False
