"""The stand-in for torch's DataLoader."""

import logging
import time
import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Mapping, Sized
from contextlib import closing
from numbers import Integral
from typing import Any, Self

import torch
from torch.utils import data

from pet_loader._base.cores import default_threads
from pet_loader._base.devices import Device
from pet_loader._base.monitor import Monitor
from pet_loader._torch.collating import Collator, moved
from pet_loader._torch.epochs import Epochs, Pass
from pet_loader._torch.facts import facts_of
from pet_loader._torch.recipe import EpochRecipe, EpochSchedule, Planner, collate_for, planner_of
from pet_loader._torch.seeding import seed_from, seeded
from pet_loader._torch.twins import Twin
from pet_loader._torch.workers import Workers
from pet_loader.engine import Loader, _state
from pet_loader.engine._options import Adapter, Options
from pet_loader.engine._placement import choose_backend, find_device, find_shard
from pet_loader.engine._recipe import OffFastPath
from pet_loader.errors import ConfigError
from pet_loader.samplers import IdentitySampler

Batches = Generator[Any, None, None]
_ENDED = object()


class DataLoader(data.DataLoader[Any]):
    """torch's DataLoader, which decodes and augments on the GPU and delivers batches there.

    It takes all of torch's arguments. Each `iter` is the next epoch, with a new order and new
    draws. If a dataset or a transform cannot be planned, torch's worker processes do the work, and
    `off_fast_path` says why.

    Args:
        num_workers: On the fast path the number of threads, for which 0 means the default.
        collate_fn: On the fast path it gets samples that are on the device.
        device: Where batches arrive. By default this process's GPU, else the CPU.
        backend: "auto", "dali-gpu", "dali-cpu", "native" or "opencv".
        seed: Of the order and the draws. By default it is drawn from torch's generator.
        on_bad_image: "error", or "skip" to put another sample of the epoch in a bad one's place.
        adapter: Called on each batch, in the consumer's thread.
        strict: Whether leaving the fast path is an error.
        reduced_decoding: Lets `native` decode large JPEG files at a part of their size.
    """

    _backend_used: str | None
    _workers: Workers | None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        device: Device | None = None,
        backend: str = "auto",
        seed: int | None = None,
        on_bad_image: str = "error",
        adapter: Adapter | None = None,
        strict: bool = False,
        reduced_decoding: bool = False,
        **torchs_keywords: Any,
    ):
        if collate_fn is None and batch_size is not None:
            collate_fn = collate_for(dataset)
        super().__init__(
            *(dataset, batch_size, shuffle, sampler, batch_sampler, num_workers, collate_fn),
            *(pin_memory, drop_last, timeout, worker_init_fn, multiprocessing_context, generator),
            **torchs_keywords,
        )
        for given in sampler, batch_sampler:
            if isinstance(given, IdentitySampler) and given.batch_size != self.batch_size:
                message = f"Pass an IdentitySampler as sampler, with batch_size={given.batch_size}."
                raise ConfigError(message, record="batch_size")
        if not isinstance(seed, Integral | None):
            raise TypeError(f"seed is a whole number or None, got {seed!r}.")
        # Lightning builds a loader again from `vars`, so those hold what was asked for.
        self.device, self.backend = device, backend
        self.seed, self.on_bad_image = None if seed is None else int(seed), on_bad_image
        self.adapter, self.strict, self.reduced_decoding = adapter, strict, reduced_decoding
        self._options()
        is_iterable = isinstance(dataset, data.IterableDataset)
        self._epochs = Epochs(None if is_iterable else self._index_sampler, self.seed, generator)
        self._reason: str | None = None
        self._forget_run()
        self._planner()

    @property
    def device(self) -> torch.device:
        """Where batches arrive."""
        return find_device(vars(self)["device"])

    @device.setter
    def device(self, device: Device | None) -> None:
        vars(self)["device"] = device

    @property
    def backend(self) -> str:
        """The back end that makes the batches, or "torch" for its workers."""
        if self._reason is not None:
            return "torch"
        return self._backend_used or choose_backend(vars(self)["backend"], self.device)

    @backend.setter
    def backend(self, backend: str) -> None:
        vars(self)["backend"], self._backend_used = backend, None

    @property
    def off_fast_path(self) -> str | None:
        """Why torch's workers make the batches, or None if they are planned."""
        return self._reason

    def __iter__(self) -> "_Iterator":  # type: ignore[override]
        iterator = _Iterator(self, self._pass())
        self._iterators.add(iterator)
        return iterator

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order and the draws of the next pass, and tells the sampler."""
        if not isinstance(epoch, Integral) or int(epoch) < 0:
            raise ValueError(f"An epoch is a whole number from 0 up, got {epoch!r}.")
        self._epochs.choose(int(epoch))

    def state_dict(self) -> dict[str, Any]:
        """Returns the JSON-safe state after the last batch delivered."""
        return _state.save(*self._epochs.save(), facts_of(self))

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Ends any running iterator. The next one goes on with the batch after the saved one."""
        done, position = _state.load(state, facts_of(self))
        self._epochs.restore(done, position)
        for iterator in list(self._iterators):
            if iterator.has_begun:
                iterator.close()

    def stats(self) -> dict[str, Any]:
        """Returns the counters of `Loader.stats`, summed over all epochs."""
        return {"backend": self.backend, **self._monitor.stats()}

    def close(self) -> None:
        """Ends all iterators, with their threads and workers. The loader can be iterated again."""
        for iterator in list(self._iterators):
            iterator.close()
        self._workers = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        running = "_iterators", "_monitor", "_twins", "_workers"
        return {name: value for name, value in vars(self).items() if name not in running}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._forget_run()

    def check_worker_number_rationality(self) -> None:
        """Does nothing, since the fast path starts no workers. Off it, torch's loader checks."""

    @property
    def _is_accelerate_prepared(self) -> bool:
        """accelerate asks this just before it builds a plain loader from our parts."""
        if self._reason is None:
            warnings.warn(
                "accelerate is building a plain DataLoader in place of pet_loader's, which loads "
                "on the CPU. Call pet_loader.huggingface.prepare_loader(accelerator, loader).",
                RuntimeWarning,
                stacklevel=2,
            )
        return False

    def _forget_run(self) -> None:
        self._iterators: weakref.WeakSet[_Iterator] = weakref.WeakSet()
        self._monitor, self._twins = Monitor(), list[Twin]()
        self._workers = None

    def _options(self) -> Options:
        return Options(
            backend=self._backend_used or vars(self)["backend"],
            device=vars(self)["device"],
            threads=self.num_workers or default_threads(),
            prefetch=self.prefetch_factor or 2,
            on_bad_image=self.on_bad_image,
            timeout_s=self.timeout,
            reduced_decoding=self.reduced_decoding,
        )

    def _planner(self) -> Planner | None:
        """Returns the planner of the dataset and the steps as they are now, if they have one."""
        collator = Collator(self.collate_fn, self.batch_sampler is not None)
        try:
            planner = planner_of(self.dataset, collator, self._twins)
        except OffFastPath as reason:
            if self.strict:
                message = f"strict is set, but this is off the fast path, because {reason}."
                raise ConfigError(message, record="strict") from None
            if str(reason) != self._reason:
                message = "Loading with torch's own DataLoader, off the fast path, because %s."
                logging.getLogger("pet_loader").warning(message, reason)
            self._reason = str(reason)
            return None
        self._reason = None
        return planner

    def _length(self) -> int | None:
        try:
            return len(self)
        except TypeError:
            return None

    def _pass(self) -> Batches:
        """Yields an epoch. Which one is settled at the first batch, as Lightning needs."""
        planner, way = self._planner(), self._epochs.begin(self._length())
        seed = seed_from(self._epochs.seed, "draws", way.epoch, find_shard(None, None)[0])
        batches = (
            self._by_workers(way, seed) if planner is None else self._planned(planner, way, seed)
        )
        self._epochs.current = way
        with closing(batches):
            while True:
                with seeded(seed_from(seed, "collate", way.done)):  # for the user's own functions
                    if (batch := next(batches, _ENDED)) is _ENDED:
                        break
                    batch = batch if self.adapter is None else self.adapter(batch)
                way.done += 1
                self._epochs.current = way
                yield batch
                del batch  # the user decides how long it lives
        way.is_finished = True

    def _planned(self, planner: Planner, way: Pass, seed: int) -> Batches:
        schedule = EpochSchedule(
            way,
            len(planner.dataset),
            is_batching=self.batch_sampler is not None,
            skips_bad=self.on_bad_image == "skip",
        )
        with Loader(EpochRecipe(planner, schedule, seed), self._options()) as engine:
            self._monitor.nvtx = engine.device.type == "cuda"
            engine._monitor = self._monitor
            try:
                yield from engine
            finally:
                self._backend_used = engine.backend  # a GPU path that cannot start is tried once

    def _by_workers(self, way: Pass, seed: int) -> Batches:
        workers, monitor, device = self._workers or Workers(self), self._monitor, self.device
        if self.persistent_workers:
            self._workers = workers
        began = time.perf_counter()
        for batch in workers.batches(way, seed, monitor, skips_bad=self.on_bad_image == "skip"):
            monitor.wait_s += time.perf_counter() - began
            monitor.delivered += 1
            yield moved(batch, device)
            began = time.perf_counter()


class _Iterator:
    def __init__(self, loader: Sized, batches: Batches):
        self._loader, self._batches, self.has_begun = loader, batches, False

    def close(self) -> None:
        """Ends the threads or the workers."""
        self._batches.close()

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        self.has_begun = True
        return next(self._batches)
