"""Which epoch a DataLoader is in, and the batches of indices that its sampler gives for it."""

import base64
import copy
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from numbers import Integral
from typing import Any

import torch
from torch.utils import data

from pet_loader._torch.seeding import seed_from, seeded
from pet_loader.engine._state import is_count

_WITHOUT_EPOCHS = (
    *(data.SequentialSampler, data.RandomSampler),
    *(data.SubsetRandomSampler, data.WeightedRandomSampler),
)
_MOST_LISTED = 1 << 22  # indices; a longer or endless sampler is read as the run goes
_FIRST_BATCHES = 256  # of such a sampler


class _OurEpoch(int):
    """Tells an epoch that we gave a sampler from an equal one that the user has set since."""


@dataclass(kw_only=True)
class Pass:
    """One iterator's way through an epoch.

    Attributes:
        done: The batches that have been delivered, or were before a resume.
        listed: The epoch's first entries: all of them, unless there are very many.
        rest: The others.
        generators: The states of the user's generators as the epoch began.
    """

    epoch: int
    done: int
    listed: list[Any]
    rest: Iterator[Any]
    generators: list[str]
    is_finished: bool = False

    def remaining(self) -> Iterator[Any]:
        """Returns the entries after those that are done."""
        return islice(chain(self.listed, self.rest), self.done, None)


class Epochs:
    """Counts epochs, whether they are chosen through the loader, through its sampler or not at all.

    Args:
        entries: The batch sampler, or else the sampler. None for an iterable dataset.
        seed: Of the run. Without one, it is drawn at the first epoch.
        generator: The loader's.
    """

    def __init__(self, entries: Any, seed: int | None, generator: torch.Generator | None):
        self._entries, self.seed, self._generator = entries, seed, generator
        self._next = self._skipped = self._left_out = 0
        self._is_chosen = False
        self._given: dict[int, object] = {}  # what each sampler held when it was last set
        self._beginnings: dict[int, list[str]] = {}  # the generators' states, of a few epochs
        self.current: Pass | None = None  # the one that has delivered last
        for sampler in self.samplers():
            if type(sampler) in _WITHOUT_EPOCHS:
                # Only by this method does Lightning say which epoch a resumed run is in.
                vars(sampler).update(epoch=0, set_epoch=partial(setattr, sampler, "epoch"))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"current": None}  # it holds an iterator

    def choose(self, epoch: int) -> None:
        """Makes an epoch the next. One that was resumed keeps its place."""
        if epoch != self._next:
            self._skipped = 0
        self._next, self._is_chosen, self.current = epoch, True, None
        self._tell_samplers(epoch)

    def skip(self, count: int) -> None:
        """Makes the next pass leave out its first batches, whichever epoch is chosen for it."""
        self._left_out = count

    def begin(self, length: int | None) -> Pass:
        """Returns the next pass, given the number of batches in one."""
        self._follow_samplers()
        if self._skipped and self._skipped == length and not self._is_chosen:
            self._begun(length)  # so that generators stand where that epoch left them
        return self._begun(length)

    def _begun(self, length: int | None) -> Pass:
        epoch, skipped, self._left_out = self._next, self._left_out or self._skipped, 0
        self._tell_samplers(epoch)
        self._next, self._skipped, self._is_chosen = epoch + 1, 0, False
        for generator, state in zip(
            self.generators(), self._beginnings.get(epoch, ()), strict=False
        ):
            generator.set_state(torch.tensor(list(base64.b64decode(state)), dtype=torch.uint8))
        states = self._generator_states()
        self._beginnings = {epoch: states}
        if self.seed is None or self._generator is not None:  # torch draws this in every epoch
            drawn = _drawn_seed(self._generator)
            self.seed = drawn if self.seed is None else self.seed
        with seeded(seed_from(self.seed, "order", epoch)):
            rest = iter(() if self._entries is None else self._entries)
            listed = _first_entries(rest, length)
        self._given = self._held_epochs()
        return Pass(epoch=epoch, done=skipped, listed=listed, rest=rest, generators=states)

    def save(self) -> tuple[int, dict[str, Any]]:
        """Returns the batches done, and the position."""
        if self.seed is None:
            self.seed = _drawn_seed(self._generator and self._generator.clone_state())
        now = self.current
        if now is not None and not now.is_finished:
            epoch, done, generators = now.epoch, now.done, now.generators
        else:
            epoch, done = self._next, self._skipped
            generators = self._beginnings.get(epoch) or self._generator_states()
        return done, {"epoch": epoch, "seed": self.seed, "generators": generators}

    def restore(self, done: int, position: Mapping[str, Any]) -> None:
        """Goes back to what `save` returned."""
        epoch, seed, generators = map(position.get, ("epoch", "seed", "generators"))
        if not (is_count(epoch) and type(seed) is int and isinstance(generators, list)):
            raise ValueError(f"This is not the state of a DataLoader: {position!r:.200}.")
        self.choose(position["epoch"])
        self.seed, self._skipped, self._is_chosen = seed, done, False
        self._beginnings = {self._next: generators}

    def samplers(self) -> list[Any]:
        """Returns the batch sampler, and the samplers inside it."""
        found = [] if self._entries is None else [self._entries]
        for sampler in found:
            inner = (getattr(sampler, name, None) for name in ("batch_sampler", "sampler"))
            found += [each for each in inner if each is not None and not _is_among(each, found)]
        return found

    def generators(self) -> list[torch.Generator]:
        """Returns the user's generators, which run on from epoch to epoch as they do in torch."""
        held = [self._generator, *(getattr(each, "generator", None) for each in self.samplers())]
        return list({id(g): g for g in held if isinstance(g, torch.Generator)}.values())

    def _generator_states(self) -> list[str]:
        states = (generator.get_state().numpy().tobytes() for generator in self.generators())
        return [base64.b64encode(state).decode() for state in states]

    def _tell_samplers(self, epoch: int) -> None:
        for sampler in self.samplers():
            # Of one that does not show its epoch, we could not know that the user has set it.
            if hasattr(sampler, "set_epoch") and (self._is_chosen or hasattr(sampler, "epoch")):
                sampler.set_epoch(_OurEpoch(epoch))
        self._given = self._held_epochs()

    def _held_epochs(self) -> dict[int, object]:
        return {
            number: sampler.epoch
            for number, sampler in enumerate(self.samplers())
            if hasattr(sampler, "set_epoch")
            and isinstance(getattr(sampler, "epoch", None), Integral)
        }

    def _follow_samplers(self) -> None:
        for number, held in self._held_epochs().items():
            given = self._given.get(number, 0)
            is_news = held != given or type(held) is not type(given)
            if is_news and not isinstance(held, _OurEpoch):  # another loader may share the sampler
                self.choose(int(held))  # type: ignore[call-overload]
                return


def _drawn_seed(generator: torch.Generator | None) -> int:
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator)) % 2**53


def _is_among(thing: object, things: Iterable[object]) -> bool:
    return any(thing is other for other in things)


def _first_entries(entries: Iterator[Any], length: int | None) -> list[Any]:
    """Lists entries now, while the generators are seeded. A sampler may reuse its list."""
    listed = [copy.copy(entry) for entry in islice(entries, _FIRST_BATCHES)]
    width = len(listed[0]) if listed and isinstance(listed[0], Sized) else 1
    if length is not None and length * width <= _MOST_LISTED:
        listed += map(copy.copy, islice(entries, length + 1))
    return listed
