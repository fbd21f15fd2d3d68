"""Keeps a `DataLoader` on the fast path under accelerate and transformers' `Trainer`."""

from typing import Any

from torch.utils import data

from pet_loader._torch.epochs import Epochs
from pet_loader._torch.loader import Batches, DataLoader

__all__ = ["TrainerMixin", "prepare_loader"]

_COPIED = (
    *("num_workers", "collate_fn", "pin_memory", "timeout", "worker_init_fn", "generator"),
    *("prefetch_factor", "persistent_workers", "on_bad_image", "adapter", "strict"),
    "reduced_decoding",
)


def prepare_loader(accelerator: Any, loader: DataLoader) -> DataLoader:
    """Does for our loader what `accelerator.prepare` does for torch's.

    Each process gets its share of the batches, unless the sampler is a distributed one already.
    `accumulate`, `gather_for_metrics`, `save_state` and `load_state` then work as usual.
    """
    from accelerate.data_loader import BatchSamplerShard

    if isinstance(loader, _Prepared):
        return loader
    if isinstance(loader.dataset, data.IterableDataset) or loader.batch_sampler is None:
        return accelerator.prepare(loader)
    shares = loader.batch_sampler
    is_sharded = any(hasattr(sampler, "num_replicas") for sampler in loader._epochs.samplers())
    if accelerator.num_processes > 1 and not is_sharded:
        shares = BatchSamplerShard(
            shares,
            accelerator.num_processes,
            accelerator.process_index,
            accelerator.split_batches,
            accelerator.even_batches,
        )
    prepared = _Prepared(
        loader.dataset,
        batch_sampler=shares,
        multiprocessing_context=loader.multiprocessing_context,
        device=accelerator.device,
        backend=vars(loader)["backend"],
        seed=loader.seed,
        **{name: getattr(loader, name) for name in _COPIED},
    )
    _agree_on_the_order(prepared._epochs)
    batch_size = getattr(loader.batch_sampler, "batch_size", 0)
    processes = 1 if accelerator.split_batches and not is_sharded else accelerator.num_processes
    prepared.total_batch_size = batch_size * processes
    if batch_size and not getattr(loader.batch_sampler, "drop_last", False):
        prepared.remainder = len(loader.dataset) % prepared.total_batch_size  # type: ignore[arg-type]
    return accelerator.prepare(prepared)


def _agree_on_the_order(epochs: Epochs) -> None:
    """Gives all processes the first one's seed, so that their shares are of one order."""
    from accelerate.utils import broadcast_object_list

    _, position = epochs.save()
    epochs.restore(0, broadcast_object_list([position])[0])


class _Prepared(DataLoader):
    """Has the attributes that accelerate reads of its own loaders."""

    _is_accelerate_prepared = use_stateful_dataloader = True
    end_of_dataloader = False
    remainder = -1
    total_batch_size = 0

    def _pass(self) -> Batches:
        from accelerate.state import GradientState

        state, length, self.end_of_dataloader = GradientState(), self._length(), False
        state._add_dataloader(self)
        try:
            for batch in super()._pass():
                self.end_of_dataloader = getattr(self._epochs.current, "done", None) == length
                yield batch
        finally:
            if self in state.dataloader_references:
                state._remove_dataloader(self)


class TrainerMixin:
    """Makes a `Trainer` build our loaders: `class MyTrainer(TrainerMixin, Trainer): pass`.

    The datasets give `(image, target)`, and the `data_collator` makes the model's keywords of them.

    Attributes:
        loader_options: Further keywords of `DataLoader`, such as `on_bad_image`.
    """

    loader_options: dict[str, Any] = {}  # noqa: RUF012

    def get_train_dataloader(self: Any) -> DataLoader:
        """Returns the loader of `train_dataset`."""
        sampler = self._get_train_sampler()
        return self._fast_loader(self.train_dataset, self._train_batch_size, sampler)

    def get_eval_dataloader(self: Any, eval_dataset: Any = None) -> DataLoader:
        """Returns the loader of a dataset, of one of `eval_dataset` by name, or else of that."""
        if isinstance(eval_dataset, str):
            eval_dataset = self.eval_dataset[eval_dataset]
        return self.get_test_dataloader(self.eval_dataset if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self: Any, test_dataset: Any) -> DataLoader:
        """Returns a loader of a dataset in its order."""
        return self._fast_loader(test_dataset, self.args.eval_batch_size, None)

    def get_resumed_dataloader(self, dataloader: DataLoader, num_batches: int) -> DataLoader:
        """Returns the loader, whose next pass reads none of its first batches."""
        dataloader._epochs.skip(num_batches)
        return dataloader

    def _fast_loader(self: Any, dataset: Any, batch_size: int, sampler: Any) -> DataLoader:
        if dataset is None:
            raise ValueError(
                "The Trainer needs a train_dataset to train, and an eval_dataset to evaluate."
            )
        args = self.args
        options = {
            "sampler": sampler,
            "collate_fn": self.data_collator,
            "num_workers": args.dataloader_num_workers,
            "prefetch_factor": args.dataloader_prefetch_factor,
            "persistent_workers": args.dataloader_persistent_workers,
            "drop_last": args.dataloader_drop_last,
            "seed": args.seed if args.data_seed is None else args.data_seed,
        }
        loader = DataLoader(dataset, batch_size, **options | self.loader_options)
        return prepare_loader(self.accelerator, loader)
