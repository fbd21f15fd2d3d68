"""What cannot be planned: torch's own loader and worker processes, with a seed for each batch."""

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils import data

from pet_loader._base.draws import drawing_from, draws_at
from pet_loader._base.monitor import Monitor
from pet_loader._torch.epochs import Pass
from pet_loader._torch.seeding import seed_from, seed_globally, seeded
from pet_loader._torch.sources import is_torchvisions
from pet_loader.engine._options import Options
from pet_loader.errors import DataWarning, ImageError
from pet_loader.transforms._base import as_torchvision_calls

_SPARES = 16  # substitutes that go with each batch, beyond one for each sample
_PASSED_ON = (
    *("num_workers", "pin_memory", "timeout", "multiprocessing_context", "prefetch_factor"),
    *("persistent_workers", "pin_memory_device", "in_order"),
)


class _Order(NamedTuple):
    entry: Any  # a batch of indices, or one index
    seed: int
    epoch: int
    spares: list[Any]


class _Orders:
    """A sampler whose content is set for each pass, so that workers can persist."""

    pending: Iterator[_Order]

    def __iter__(self) -> Iterator[_Order]:
        return self.pending


@dataclass
class _Batches(data.Dataset[Any]):
    """Its items are whole batches, each with the causes of the samples that were replaced."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_batching: bool
    is_torchvisions: bool

    def __getitem__(self, order: _Order) -> tuple[Any, list[tuple[str, str]]]:
        in_worker, faults = data.get_worker_info() is not None, list[tuple[str, str]]()
        if in_worker:
            seed_globally(order.seed)
        seeding = nullcontext() if in_worker else seeded(order.seed)
        calls = as_torchvision_calls() if self.is_torchvisions else nullcontext()
        with seeding, calls, drawing_from(draws_at(order.seed, [0], [(order.epoch, 0)])):
            indices = order.entry if self.is_batching else [order.entry]
            if (
                self.is_batching
                and getattr(self.dataset, "__getitems__", None)
                and not order.spares
            ):
                samples = self.dataset.__getitems__(indices)
            else:
                samples = [self._sample(idx, order.spares, faults) for idx in indices]
            return self.collate_fn(samples if self.is_batching else samples[0]), faults

    def _sample(self, idx: Any, spares: list[Any], faults: list[tuple[str, str]]) -> Any:
        while True:
            try:
                return self.dataset[idx]
            except (ImageError, OSError) as error:
                if not spares:
                    error.add_note(f"While loading dataset[{idx}].")
                    raise
                path = getattr(error, "path", None) or getattr(error, "filename", None)
                faults.append((str(path or f"dataset[{idx}]"), str(error)))
                idx = spares.pop()


class Workers:
    """Runs a loader's passes through torch's."""

    def __init__(self, loader: Any):
        self._dataset, self._is_batching = loader.dataset, loader.batch_sampler is not None
        self._orders, self._generator = _Orders(), torch.Generator()
        options = {name: getattr(loader, name) for name in _PASSED_ON if hasattr(loader, name)}
        options["generator"] = self._generator
        if isinstance(loader.dataset, data.IterableDataset):
            for name in "batch_size", "drop_last", "collate_fn", "worker_init_fn":
                options[name] = getattr(loader, name)
            self._loader = data.DataLoader(loader.dataset, **options)
            return
        self._loader = data.DataLoader(
            _Batches(
                loader.dataset,
                loader.collate_fn,
                self._is_batching,
                is_torchvisions(loader.dataset),
            ),
            batch_size=None,
            sampler=self._orders,
            collate_fn=_as_it_is,
            worker_init_fn=partial(_start_worker, loader.worker_init_fn),
            **options,
        )

    def batches(self, way: Pass, seed: int, monitor: Monitor, *, skips_bad: bool) -> Iterator[Any]:
        """Yields the rest of a pass, on the host."""
        self._generator.manual_seed(seed)
        if isinstance(self._dataset, data.IterableDataset):
            yield from islice(self._loader, way.done, None)
            return
        entries = way.listed if self._is_batching else [way.listed]
        pool = [idx for entry in entries for idx in entry] if skips_bad else []
        numbered = enumerate(way.remaining(), way.done)
        orders = (
            self._order(entry, seed_from(seed, number), way.epoch, pool)
            for number, entry in numbered
        )
        self._orders.pending = orders
        for batch, faults in self._loader:
            _count(faults, monitor, len(pool))
            yield batch

    def _order(self, entry: Any, seed: int, epoch: int, pool: list[Any]) -> _Order:
        if not pool:
            return _Order(entry, seed, epoch, [])
        count = _SPARES + (len(entry) if self._is_batching else 1)
        picked = np.random.default_rng(seed).integers(len(pool), size=count)
        return _Order(entry, seed, epoch, [pool[position] for position in picked])


def _count(faults: list[tuple[str, str]], monitor: Monitor, size: int) -> None:
    if not faults:
        return
    is_first, (path, cause) = not monitor.bad_files, faults[0]
    monitor.bad_files.update(faults)
    monitor.substituted += len(faults)
    count, share = len(monitor.bad_files), Options.max_bad_share
    if count > math.ceil(share * size):
        raise ImageError(
            f"{count} files of {size} are bad, which is past the share that may be skipped "
            f"({share:g}). For example, '{path}': {cause}",
            kind="too-many-bad-files",
            count=count,
        )
    if is_first:
        message = (
            f"'{path}': {cause}. Other samples take the place of bad ones; see loader.stats()."
        )
        warnings.warn(DataWarning(message, kind="substituted", path=path), stacklevel=2)


def _start_worker(users: Callable[[int], None] | None, number: int) -> None:
    info: Any = data.get_worker_info()
    object.__setattr__(info, "dataset", info.dataset.dataset)  # the user's own, as in torch
    if users is not None:
        users(number)


def _as_it_is(batch: Any) -> Any:
    return batch
