"""Programs: the numbers from which an executor makes a batch's pixels."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np

from dali_pipes.steps import JITTER, SSD_DISTORT, Recolour, Step, Warp, Window, with_fields

# Whether EXIF orientations are applied. None follows Pillow, which turns TIFF files alone.
Turning = bool | None
HEAD_BYTES = 1024  # how much of each file's start executors search for an EXIF orientation


@dataclass(frozen=True, kw_only=True)
class TensorFormat:
    """The output `(pixel - mean) / std`, for pixels in 0..255 in the output's channel order."""

    bgr: bool = True
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    dtype: str = "float32"  # or "float16"; or "uint8", with the default mean and std
    channels_last: bool = False  # in memory; the shape is (n, 3, H, W) either way
    ends_as_bfloat16: bool = False  # it is converted next, so an executor may as well write that


@dataclass(frozen=True, kw_only=True)
class Program:
    """How files become one batch, which is padded with zeros at the right and bottom.

    Each source image has a row in every step. A sample is its first source, on which its others
    are pasted. A program that pastes begins with a `Window` that has a value for every source.
    """

    paths: Sequence[str]  # one per source
    source_wh: np.ndarray  # (sources, 2) int; executors check it against the files
    arrays: np.ndarray | None = None  # (sources, H, W, 3) RGB pixels, in place of the files
    contents: tuple[bytes, ...] = ()  # of the files, if read already; an empty one has not been
    starts: np.ndarray | None = None  # (n + 1,) offsets of each sample's sources; None: one each
    most_sources: int = 1  # of any sample of the loader
    steps: tuple[Step, ...]
    output_wh: np.ndarray  # (n, 2) int, before padding
    format: TensorFormat
    erased: np.ndarray | None = None  # (n, 12); see `dali_pipes.kernels.erase`
    size_divisible: int = 0
    exif_orientation: Turning = False
    structure: Hashable = ()  # equal for programs that differ in their rows alone
    padded_hw: np.ndarray | None = None  # (n, 2), in a program joined from several batches
    is_ragged: bool = False  # gives the (H, W, 3) uint8 pictures end to end, and no batch

    def rows(self, rows: slice) -> Self:
        """Returns the program of a run of samples."""
        sources, starts = rows, None
        if self.starts is not None:
            sources = slice(self.starts[rows.start], self.starts[rows.stop])
            starts = self.starts[rows.start : rows.stop + 1] - sources.start
        fields = vars(self) | {
            "paths": self.paths[sources],
            "contents": self.contents[sources],
            "source_wh": self.source_wh[sources],
            "arrays": None if self.arrays is None else self.arrays[sources],
            "starts": starts,
            "steps": tuple([step.rows(sources) for step in self.steps]),
            "output_wh": self.output_wh[rows],
            "erased": None if self.erased is None else self.erased[rows],
        }
        fields.pop("shape", None)
        return with_fields(type(self), fields)

    def for_dali(self, *, colour_in_graph: bool = True) -> "Program":
        """Returns what DALI's graph runs: this very program, or a ragged one of its first steps."""
        count = 1 if self.starts is not None else len(self.steps)
        for position, step in enumerate(self.steps[:count]):
            if not _has_graph_form(step) or (isinstance(step, Recolour) and not colour_in_graph):
                count = position
                break
        if count == len(self.steps):
            return self
        steps = self.steps[:count]
        sizes = [step.output_wh for step in steps if isinstance(step, Window | Warp)]
        return replace(
            self,
            starts=None,
            steps=steps,
            output_wh=sizes[-1] if sizes else self.source_wh,
            format=TensorFormat(bgr=False, dtype="uint8", channels_last=True),
            is_ragged=True,
        )

    @staticmethod
    def join(programs: Sequence["Program"]) -> "Program":
        """Returns DALI's programs for several batches as one. Each is padded as its batch is."""
        first = programs[0]
        if len(programs) == 1:
            return first
        shapes = [program.shape for program in programs]
        arrays = None if first.arrays is None else np.concatenate([p.arrays for p in programs])
        contents = [data for program in programs for data in program.contents]
        steps: Any = zip(*(program.steps for program in programs), strict=True)
        return replace(
            first,
            paths=[path for program in programs for path in program.paths],
            source_wh=np.concatenate([program.source_wh for program in programs]),
            arrays=arrays,
            contents=tuple(contents),
            steps=tuple(type(alike[0]).join(alike) for alike in steps),
            output_wh=np.concatenate([program.output_wh for program in programs]),
            erased=None,
            padded_hw=np.array([shape[2:] for shape in shapes for _ in range(shape[0])]),
        )

    def content(self, source: int) -> bytes:
        """Returns a file's content if that is at hand, or else no bytes."""
        return self.contents[source] if self.contents else b""

    @property
    def fills_with_mean(self) -> bool:
        """Whether the first step needs the mean colour of the first program's sources."""
        return bool(self.steps) and isinstance(self.steps[0], Warp) and self.steps[0].mean_fill

    @cached_property
    def shape(self) -> tuple[int, int, int, int]:
        """The shape of the padded batch."""
        unit, largest = max(self.size_divisible, 1), map(max, self.output_wh.T.tolist())
        width, height = (-(-side // unit) * unit for side in largest)
        return len(self.output_wh), 3, height, width


def picture_starts(size_wh: np.ndarray) -> np.ndarray:
    """Returns the n + 1 offsets of RGB pictures that lie end to end."""
    return np.append(0, np.cumsum(3 * size_wh.prod(axis=1)))


def _has_graph_form(step: Step) -> bool:
    if isinstance(step, Warp):
        return step.has_one_size
    if isinstance(step, Recolour):
        return step.on_all_rows and (step.uses == SSD_DISTORT or set(step.uses) <= set(JITTER))
    return isinstance(step, Window)


class CheckLevel(IntEnum):
    """How closely the host looks at a batch's files, to find those that DALI cannot take."""

    HEADERS = 0
    DECODE = 1  # also finds the bad ones
    RECODE = 2  # trusts DALI with none
