"""The loader that users iterate over."""

import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Self

import torch

from pet_loader.engine._producer import Batches, Producer

_STATE_VERSION = 1


class Loader:
    """A schedule of batches, made ahead of the consumer. Get one from a `make_*_data_loader`.

    Each `iter` starts the schedule again, from `start_iter`, and gives the same batches. A batch
    stays valid for as long as it is referenced. An iterator's threads end when it is exhausted,
    fails or is dropped, or when the loader is closed.

    Attributes:
        dataset: What is loaded.
        backend: "dali-gpu", "dali-cpu" or "opencv".
        device: Where batches arrive.
        batch_sampler: This rank's batches of dataset indices.
    """

    def __init__(
        self,
        produce: Callable[[int], Batches],
        *,
        dataset: Any,
        batch_sampler: Any,
        backend: str,
        device: torch.device,
        start: int,
        prefetch: int,
        adapter: Callable[[Any], Any] | None,
        fingerprint: Mapping[str, Any],
    ):
        self.dataset = dataset
        self.batch_sampler = batch_sampler
        self.backend = backend
        self.device = device
        self._produce = produce
        self._prefetch = prefetch
        self._adapter = adapter
        self._fingerprint = dict(fingerprint)
        self._start = self._done = min(start, len(self))
        self._resume_at: int | None = None
        self._iterators: weakref.WeakSet[_Iterator] = weakref.WeakSet()
        self._delivered = 0
        self._waited_s = 0.0

    def __len__(self) -> int:
        """Returns the length of the whole schedule, even when resuming."""
        return len(self.batch_sampler)

    def __iter__(self) -> "_Iterator":
        self._done = self._start if self._resume_at is None else self._resume_at
        self._resume_at = None
        iterator = _Iterator(self, self._done)
        self._iterators.add(iterator)
        return iterator

    def state_dict(self) -> dict[str, Any]:
        """Returns the place after the last batch delivered, as JSON-safe data."""
        return {
            "version": _STATE_VERSION,
            "batches_done": self._done,
            "fingerprint": dict(self._fingerprint),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next `iter` go on from a saved place, and ends any running iterator."""
        version = state.get("version") if isinstance(state, Mapping) else None
        if version != _STATE_VERSION:
            raise ValueError(
                f"This loader reads states of version {_STATE_VERSION}, got version {version!r}."
            )
        done, saved = state.get("batches_done"), state.get("fingerprint")
        if not isinstance(done, int) or done < 0 or not isinstance(saved, Mapping):
            raise ValueError(f"This is not a complete loader state: {state!r}.")
        differences = [
            f"{key} was {value!r} and is now {self._fingerprint.get(key)!r}"
            for key, value in saved.items()
            if value != self._fingerprint.get(key)
        ]
        if differences:
            raise ValueError(f"The state belongs to another run: {'; '.join(differences)}.")
        self.close()
        self._resume_at = self._done = done

    def stats(self) -> dict[str, Any]:
        """Returns the back end, the batches delivered, and the seconds spent waiting for them."""
        return {"backend": self.backend, "batches": self._delivered, "wait_s": self._waited_s}

    def close(self) -> None:
        """Ends all running iterators and their threads. The loader can be iterated again."""
        for iterator in list(self._iterators):
            iterator.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Iterator:
    def __init__(self, loader: Loader, done: int):
        self._loader = loader
        self._done = done
        self._producer = Producer(loader._produce(done), loader._prefetch)
        # The thread holds no reference to this object, so dropping it ends the thread.
        self.close = weakref.finalize(self, self._producer.stop)

    def __iter__(self) -> Self:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        loader = self._loader
        began = time.perf_counter()
        ready = self._producer.get()
        loader._waited_s += time.perf_counter() - began
        if ready is None:
            raise StopIteration
        self._done += 1
        batch = ready() if loader._adapter is None else loader._adapter(ready())
        loader._done = self._done
        loader._delivered += 1
        return batch
