"""`ON_BAD_IMAGE: skip`: finds a batch's bad samples, and draws substitutes for them."""

import math
import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from pet_loader._base.draws import draws_at
from pet_loader._io.images import read_image
from pet_loader.engine._execute import Executor, Ticket
from pet_loader.engine._planning import plan_batches
from pet_loader.engine._schedule import Batch
from pet_loader.engine._work import Work
from pet_loader.errors import DataWarning, ImageError

_ATTEMPT = 1 << 48  # added to a position for each substitute; no run has as many samples
_MAX_ATTEMPTS = 50
_MAX_RETRIES = 3
_LEAST_FILES = 500  # among fewer files, the share of bad ones says little


class Substitutes:
    """Replaces bad samples, or lets their errors through.

    A substitute is a function of the seed and the bad sample's position. It does not depend on
    which files are already known to be bad, so a resumed run draws the same.
    """

    def __init__(self, executor: Executor):
        self._recipe, self._options, self._pool = executor.recipe, executor.options, executor.pool
        self._plan = partial(plan_batches, executor.recipe, executor.device)
        self._monitor = executor.watch.monitor
        self._files = self._failures = 0

    def replan(self, ticket: Ticket) -> None:
        """Gives a ticket that has an `ImageError` new work, unless skipping is off or fails."""
        ticket.retries += 1
        if self._options.on_bad_image != "skip" or ticket.retries > _MAX_RETRIES:
            return
        items, positions = list(ticket.batch.items), list(ticket.batch.positions)
        rows = list(range(len(items)))
        for attempt in range(_MAX_ATTEMPTS + 1):
            alone = [
                replace(ticket.batch, items=[items[i]], positions=[positions[i]]) for i in rows
            ]
            errors = self._errors(alone)
            bad = [(row, error) for row, error in zip(rows, errors, strict=True) if error]
            if not bad:
                break
            if attempt == 0:
                ticket.substituted += len(bad)
            for row, error in bad:
                ticket.bad_files[error.path or f"dataset[{items[row]}]"] = str(error)
                positions[row] += _ATTEMPT
                items[row] = self._draw(items[row], positions[row])
            rows = [row for row, _ in bad]
        else:
            raise ImageError(
                f"{_MAX_ATTEMPTS} substitutes in a row were bad too. The first fault was: "
                f"{ticket.error}",
                kind="too-many-bad-files",
            ) from ticket.error
        ticket.batch = replace(ticket.batch, items=items, positions=positions)
        (ticket.work,) = self._plan([ticket.batch])
        ticket.error = None

    def count(self, ticket: Ticket) -> None:
        """Takes note of a batch that is next in order, and raises if too much has been bad."""
        paths = sum(len(plan.paths) for plan in ticket.work.pixels)
        self._files += max(paths, len(ticket.batch.items))
        if not ticket.bad_files:
            return
        known = self._monitor.bad_files
        is_first = not known
        known.update(ticket.bad_files)
        self._monitor.substituted += ticket.substituted
        self._failures += ticket.substituted
        share, size = self._options.max_bad_share, len(self._recipe.dataset)
        examples = " ".join(list(known.values())[:3])
        if len(known) > math.ceil(share * size):
            found = f"{len(known)} files of a dataset of {size} are bad"
        elif self._failures > share * max(self._files, _LEAST_FILES):
            found = f"{self._failures} of the {self._files} files read were bad"
        else:
            if is_first:
                warning = DataWarning(
                    f"{examples} Other samples take the place of bad ones; loader.stats() lists "
                    "them.",
                    kind="substituted",
                    path=next(iter(known)),
                    count=len(known),
                )
                warnings.warn(warning, stacklevel=2)
            return
        raise ImageError(
            f"{found}, which is past the share that may be skipped ({share:g}; DATA.MAX_BAD_SHARE, "
            f"or the builder's `max_bad_share`). For example: {examples}",
            kind="too-many-bad-files",
            count=len(known),
        )

    def _errors(self, samples: list[Batch]) -> list[ImageError | None]:
        """Returns what keeps each sample from loading."""
        tasks = []
        for sample in samples:
            try:
                (work,) = self._plan([sample])
                tasks.append(partial(_try, work))
            except ImageError as error:
                tasks.append(partial(lambda found: found, error))
        return self._pool.submit(tasks).results()

    def _draw(self, item: int, position: int) -> int:
        groups = self._recipe.schedule.groups
        fraction = float(draws_at(self._recipe.seed + 1, [position]).uniform()[0])
        # Stay in the group, or the padded batch would grow. Leave it after half of the attempts,
        # since all of its images may be bad.
        if groups is not None and position // _ATTEMPT <= _MAX_ATTEMPTS // 2:
            alike = np.flatnonzero(groups == groups[item])
            return int(alike[int(fraction * len(alike))])
        return int(fraction * len(self._recipe.dataset))


def _try(work: Work) -> ImageError | None:
    try:
        for task in work.targets.tasks(kernels=True):
            task()
        for plan in (plan for plan in work.pixels if plan.arrays is None):
            for path, size_wh in zip(plan.paths, plan.source_wh.tolist(), strict=True):
                read_image(path, size_wh, exif_orientation=plan.exif_orientation)
    except ImageError as error:
        return error
    return None
