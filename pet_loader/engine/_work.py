"""What a data system hands to the engine: a schedule of batches, and the work that makes each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch
from dali_pipes.program import Program
from pet_loader.errors import ImageError

BACKENDS = "auto", "dali-gpu", "dali-cpu", "opencv"


@dataclass(frozen=True)
class Batch:
    """One rank's samples for one step.

    A sample is a pure function of its item and its place. The place is its position in the whole
    run, over all ranks, and keys its draws. A substitute for a bad sample has one above 2**48.
    """

    items: list[int]  # dataset indices
    places: Sequence[int]


def placed(
    batches: Iterable[list[int]], first: int, batch_size: int, rank: int, world_size: int
) -> Iterator[Batch]:
    """Yields one rank's batches with their places. `first` is the first one's number in the run."""
    for number, items in enumerate(batches, first):
        start = (number * world_size + rank) * batch_size
        yield Batch(items, range(start, start + len(items)))


class Schedule(Protocol):
    """One rank's batches, in order."""

    def __len__(self) -> int: ...

    def after(self, done: int) -> Iterator[Batch]:
        """Returns the batches that follow the first `done`.

        It is called by `iter`, and must note there whatever the user may change later, such as an
        epoch. The result is consumed in the producer's thread.
        """

    def position(self, done: int) -> dict[str, Any]:
        """Returns what `after(done)` needs in a new process: JSON-safe, equal on all ranks."""

    def seek(self, position: Mapping[str, Any]) -> None:
        """Takes a saved `position`."""


class Epochs(Protocol):
    """A training schedule that can be run again, with another order and other draws."""

    @property
    def epoch(self) -> int: ...

    def set_epoch(self, epoch: int) -> None: ...


class TargetWork(Protocol):
    """All of a batch that is not pixels. It may be executed more than once."""

    def tasks(self, *, kernels: bool) -> Sequence[Callable[[], Any]]:
        """Returns what runs on threads beforehand, such as reading files. `loaded` has the results.

        `kernels` tells which of the two methods below will follow.
        """

    def on_host(self, loaded: list[Any], images: list[torch.Tensor]) -> Mapping[str, np.ndarray]:
        """Returns the targets, made with NumPy."""

    def on_device(
        self, loaded: list[Any], images: list[torch.Tensor], device: torch.device, launch: Launch
    ) -> Arena:
        """Returns the same targets, queued on the current stream."""


@dataclass(frozen=True, kw_only=True)
class Work:
    """One planned batch.

    Attributes:
        pixels: One plan for each image tensor of the batch, such as two for pairs, or none. They
            have the same number of rows.
        targets: Everything else.
        assemble: Makes what the user gets from the (n, 3, H, W) tensors and the targets, all on
            the device. It runs in the consumer's thread.
    """

    pixels: tuple[Program, ...]
    targets: TargetWork
    assemble: Callable[[list[torch.Tensor], Mapping[str, torch.Tensor]], Any]


# Plans several batches at once, in the producer's thread, and gives one `Work` for each.
Plan = Callable[[Sequence[Batch]], Iterable[Work]]


@dataclass(frozen=True, kw_only=True)
class Source:
    """What a loader loads.

    Attributes:
        dataset: Shown to the user. Substitutes for bad samples are drawn from its indices.
        batch_sampler: Shown to the user.
        schedule: The batches.
        plan: Makes their work. Like the tasks of that work, it raises `ImageError` for a bad image.
        batch_size: The most samples in a batch.
        fingerprint: Returns the JSON-safe facts of data and config that a state must match.
        current_facts: Returns more such facts, which a program may change while it runs. It is
            called for each state, and `fingerprint` just once.
        plan_settings: Returns a value that changes when the batches made ahead are out of date.
            It is called for each batch.
        restore_hints: How to get the samples of an earlier release, where they differ.
        epochs: The schedule again, if it is for training.
        sources_per_sample: The most files that one pixel plan reads for a sample.
        chunk_samples: About how many samples `plan` gets at once.
        groups: A group for each item, within which its substitutes stay.
        off_fast_path: Why the samples are made one by one on the host, if they are.
        on_image_error: Drops any cached facts that may have caused an error, and tells whether
            planning the batch again could help.
    """

    dataset: Any
    batch_sampler: Any
    schedule: Schedule
    plan: Plan
    batch_size: int
    fingerprint: Callable[[], Mapping[str, Any]]
    current_facts: Callable[[], Mapping[str, Any]] = dict
    plan_settings: Callable[[], object] = tuple
    restore_hints: Sequence[str] = ()
    epochs: Epochs | None = None
    sources_per_sample: int = 1
    chunk_samples: int = 512  # a NumPy call costs the same for 2 samples as for hundreds
    groups: np.ndarray | None = None
    off_fast_path: str | None = None
    on_image_error: Callable[[ImageError], bool] = lambda error: False


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a loader works. None of these changes a batch, unless an image is bad."""

    backend: str = "auto"
    device: torch.device | str | int | None = None
    threads: int = 4
    prefetch: int = 2
    seed: int = 0  # of the substitutes
    on_bad_image: str = "error"
    max_bad_share: float = 0.1
    timeout_s: float = 300.0  # 0: wait for ever
    hw_decoder_load: float | None = None
    gpu_window_decoding: bool = False
    dali_queue_depth: int = 3
    adapter: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        for name, choices in {"backend": BACKENDS, "on_bad_image": ("error", "skip")}.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} is one of {choices}, got {getattr(self, name)!r}.")
        if not 0 <= self.max_bad_share <= 1:
            raise ValueError(f"max_bad_share lies from 0 to 1, got {self.max_bad_share!r}.")
        if self.timeout_s < 0 or self.prefetch < 1:
            raise ValueError(
                "The time-out must not be negative, and at least 1 batch is prefetched; got "
                f"{self.timeout_s!r} and {self.prefetch!r}."
            )
