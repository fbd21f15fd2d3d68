"""Joins each sample's sources into one picture, with OpenCV."""

from collections.abc import Callable

import cv2
import numpy as np

from dali_pipes.program import Program
from dali_pipes.steps import Paste
from pet_loader._cpu.render import render


class Composer:
    """Runs a program's steps from `first_step` to its last paste.

    Attributes:
        rest: The later steps, which concern only each sample's first source.
    """

    def __init__(self, program: Program, first_step: int = 0):
        steps = program.steps[first_step:]
        end = max((i + 1 for i, step in enumerate(steps) if isinstance(step, Paste)), default=0)
        self._steps = [(step, step.active().tolist()) for step in steps[:end]]
        self._starts = None if program.starts is None else program.starts.tolist()
        self.rest = steps[end:]

    def compose(self, sample: int, read: Callable[[int], np.ndarray]) -> tuple[np.ndarray, int]:
        """Returns a sample's picture, and its row in `rest`. What `read` gives is not changed."""
        if self._starts is None:
            return read(sample), sample
        rows = range(*self._starts[sample : sample + 2])
        sources = {row: read(row) for row in rows}
        pictures = dict(sources)
        for step, active in self._steps:
            for row in (row for row in rows if active[row]):
                if not isinstance(step, Paste):
                    pictures[row] = render(pictures[row], [step], row)
                    continue
                beneath = row - int(step.rows_back[row])
                if np.may_share_memory(pictures[beneath], sources[beneath]):
                    pictures[beneath] = pictures[beneath].copy()
                _paste(pictures[beneath], pictures.pop(row), step, row)
        return pictures[rows.start], rows.start


def _paste(canvas: np.ndarray, patch: np.ndarray, step: Paste, row: int) -> None:
    (left, top), weight = step.corner_xy[row].tolist(), float(step.weight[row])
    covered = canvas[top : top + patch.shape[0], left : left + patch.shape[1]]
    if step.stencils is not None:
        cv2.copyTo(patch, step.stencils[row], covered)
    elif weight == 1:
        covered[...] = patch
    else:
        covered[...] = cv2.addWeighted(patch, weight, covered, 1 - weight, 0)
