"""Measures how much of a loader's batches is padding."""

import contextlib
import math
import warnings
from itertools import islice

from pet_loader import ImageError, Loader
from pet_loader.cli._report import Padding, Report
from pet_loader.engine._planning import plan_batches

_MOST_BATCHES, _MOST_SAMPLES = 200, 2048


def measure_padding(report: Report, where: str, loader: Loader) -> None:
    """Notes the padding of a loader's first batches. It follows from their plans alone."""
    if loader.off_fast_path is not None:
        return
    recipe, shares = loader._recipe, []
    count = min(_MOST_BATCHES, math.ceil(_MOST_SAMPLES / recipe.schedule.batch_size))
    for batch in islice(recipe.schedule.after(0), count):
        # Reading all the files has reported the bad and the doubtful ones.
        with contextlib.suppress(ImageError), warnings.catch_warnings(action="ignore"):
            (work,) = plan_batches(recipe, loader.device, [batch])
            plans = [plan for plan in work.pixels if plan.size_divisible >= 0]
            shown = sum(int(plan.output_wh.prod(axis=1).sum()) for plan in plans)
            if whole := sum(plan.shape[0] * plan.shape[2] * plan.shape[3] for plan in plans):
                shares.append(round(1 - shown / whole, 4))
    if shares:
        report.padding.append(Padding(where=where, shares=shares))
