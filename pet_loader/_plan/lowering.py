"""Turns a recording into a program, with as few passes over the pixels as give the same result.

A resize, the mirrors around it and a crop after it become one `Window`. So an executor decodes only
what the first step reads, resamples once, and builds no canvas that a resize or crop then discards.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dali_pipes.program import Program, TensorFormat
from dali_pipes.steps import Filter, Paste, Recolour, Step, Warp, Window
from pet_loader._base import ragged
from pet_loader._plan.recording import Crop, Mirror, Overlay, Recording, Resize


def lower(recording: Recording, form: TensorFormat, size_divisible: int = 0) -> Program:
    """Returns the program that makes the recording's pictures as one batch in a format."""
    sources, shared, steps = recording.sources, recording.shared, _merged(recording)
    program = Program(
        paths=sources.paths.tolist(),
        source_wh=sources.size_wh,
        arrays=sources.arrays,
        steps=tuple(step for step in steps if not isinstance(step, Overlay)),
        output_wh=recording.size_wh,
        format=form,
        erased=shared.erased,
        size_divisible=size_divisible,
        exif_orientation=sources.schema.exif_orientation,
        structure=(*shared.calls, form),
    )
    if len(program.steps) == len(steps):
        return program
    everyone = np.arange(len(recording))
    return _with_others(program, list(_groups(recording, steps, everyone, everyone)))


def _merged(recording: Recording) -> list[Step | Overlay]:
    merger = _Merger()
    for step in recording.steps:
        if isinstance(step, Resize):
            merger.resize(step)
        elif isinstance(step, Mirror):
            merger.mirror(step)
        elif isinstance(step, Crop):
            merger.crop(step)
        elif isinstance(step, Warp):
            merger.warp(step)
        else:
            merger.steps.append(step)
    return merger.steps


class _Merger:
    """Appends steps, each into the last one if that gives the same pixels."""

    def __init__(self) -> None:
        self.steps: list[Step | Overlay] = []
        self._canvas: int | None = None  # the position of a window that only pads

    def resize(self, step: Resize) -> None:
        held = self._shrink_canvas(step)
        # Picking the nearest pixel does not commute with a mirror.
        is_symmetric = step.opencv_filters is None and step.pillow_filter != Filter.NEAREST
        window = self._window(step.input_wh, reuse=is_symmetric and self._ends_in_mirror())
        window = replace(
            window,
            scaled_wh=step.output_wh,
            output_wh=step.output_wh,
            pillow_filter=step.pillow_filter,
            opencv_filters=step.opencv_filters,
            resizes=True,
        )
        if held is not None:
            window = replace(window, held_xy=held[0], held_wh=held[1], holds_a_part=True)
        self.steps.append(window)

    def mirror(self, step: Mirror) -> None:
        colours = self._pop_colours(only_pointwise=False)
        window = self._window(step.input_wh, reuse=True)
        opposite = window.scaled_wh - window.origin_xy - window.output_wh
        origin_xy = np.where(step.mirror_xy, opposite, window.origin_xy)
        mirror_xy = window.mirror_xy ^ step.mirror_xy
        window = replace(window, mirror_xy=mirror_xy, origin_xy=origin_xy, mirrors=True)
        self.steps += [window, *colours]

    def crop(self, step: Crop) -> None:
        # Colour only the pixels that are shown, but never a fill.
        colours = self._pop_colours(only_pointwise=True) if step.fill_rgb is None else []
        last = self._last_window()
        # A crop without a fill stays inside an earlier one, so it only narrows that window.
        merges = last is not None and not last.holds_a_part and not (last.crops and step.fill_rgb)
        window = self._window(step.input_wh, reuse=merges)
        window = replace(
            window,
            origin_xy=window.origin_xy + step.origin_xy,
            output_wh=step.output_wh,
            crops=True,
            fill_rgb=step.fill_rgb or window.fill_rgb,
        )
        self._canvas = len(self.steps) if step.is_canvas else None
        self.steps += [window, *colours]

    def warp(self, step: Warp) -> None:
        if step.has_one_size and self._ends_in_mirror():
            mirror_xy = self._window(step.input_wh, reuse=True).mirror_xy
            mirrored = step.matrix[:, :, :2] * mirror_xy[:, None, :]
            shift = mirrored @ (step.input_wh - 1)[:, :, None]
            step = replace(step, matrix=step.matrix + np.dstack([-2 * mirrored, shift]))
        self.steps.append(step)

    def _shrink_canvas(self, resize: Resize) -> tuple[np.ndarray, np.ndarray] | None:
        """Cuts a canvas that is about to be resized down to a rim. Returns its corner and size.

        DALI's nearest filter reads past the end of a line, where the others repeat the border, so
        its rows keep the rim up to the right edge. Antialiasing treats the canvas's edge otherwise
        than a rim, so an edge within the filter's reach is kept.
        """
        position, self._canvas = self._canvas, None
        if position is None:
            return None
        window, *later = self.steps[position:]
        keeps_fill_plain = all(isinstance(step, Recolour) and step.is_pointwise for step in later)
        if not (isinstance(window, Window) and keeps_fill_plain):
            return None
        filters, reach = resize.opencv_filters, np.ones_like(resize.input_wh)
        if filters is None:
            filters = np.full(len(reach), resize.pillow_filter)
            reach = 1 + np.ceil(2 * resize.input_wh / resize.output_wh)
        first, last = window.origin_xy, window.origin_xy + window.output_wh
        start = np.where(first >= -reach, first, -1)
        size = np.where(last <= window.scaled_wh + reach, last, window.scaled_wh + 1) - start
        is_nearest = filters == Filter.NEAREST
        size[is_nearest, 0] = (last - start)[is_nearest, 0]
        self.steps[position] = replace(window, origin_xy=start, output_wh=size)
        return start - window.origin_xy, size

    def _pop_colours(self, *, only_pointwise: bool) -> list[Recolour]:
        colours: list[Recolour] = []
        while self.steps and isinstance(last := self.steps[-1], Recolour):
            if only_pointwise and not last.is_pointwise:
                break
            colours.insert(0, last)
            self.steps.pop()
        return colours

    def _last_window(self) -> Window | None:
        return self.steps[-1] if self.steps and isinstance(self.steps[-1], Window) else None

    def _ends_in_mirror(self) -> bool:
        last = self._last_window()
        return last is not None and not last.resizes and not last.crops

    def _window(self, size_wh: np.ndarray, *, reuse: bool) -> Window:
        """Removes and returns the last step if it is a window to reuse, or else makes a new one."""
        last = self._last_window()
        if reuse and last is not None:
            self.steps.pop()
            return last
        return Window.identity(size_wh)


@dataclass(eq=False)
class _Group:
    """The rows of one recording that show in the batch."""

    recording: Recording
    steps: list[Step | Overlay]
    rows: np.ndarray
    samples: np.ndarray  # that those rows are part of
    positions: np.ndarray | None = None  # of all its rows among the sources; -1 for unused ones

    def sources(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.positions)[rows]


def _groups(
    recording: Recording, steps: list[Step | Overlay], rows: np.ndarray, samples: np.ndarray
) -> Iterator[_Group]:
    """Yields a recording's group, and then those of all that is pasted on it."""
    yield _Group(recording, steps, rows, samples)
    sample_of_row = np.full(len(recording), -1)
    sample_of_row[rows] = samples
    overlays = [step for step in steps if isinstance(step, Overlay)]
    for other in dict.fromkeys(step.other for step in overlays):
        pasted = np.sort(np.concatenate([step.rows for step in overlays if step.other is other]))
        owners = sample_of_row[other.parent_rows[pasted]]
        yield from _groups(other, _merged(other), pasted[owners >= 0], owners[owners >= 0])


def _with_others(program: Program, groups: list[_Group]) -> Program:
    """Returns the program with a row for each source of each sample."""
    samples = np.concatenate([group.samples for group in groups])
    order, count = np.argsort(samples, kind="stable"), len(samples)
    ends = np.cumsum([len(group.rows) for group in groups])
    for group, positions in zip(groups, np.split(np.argsort(order), ends[:-1]), strict=True):
        group.positions = np.full(len(group.recording), -1)
        group.positions[group.rows] = positions

    def of_sources(field: str) -> np.ndarray:
        parts = [getattr(group.recording.sources, field)[group.rows] for group in groups]
        return np.concatenate(parts)[order]

    steps: list[Step] = [_take_first_windows(groups).rows(order)]
    group_of = {group.recording: group for group in groups}
    for group in reversed(groups):  # a picture is finished before it is pasted
        for step in group.steps:
            if isinstance(step, Overlay):
                steps.append(_paste(step, group_of[step.other], group, count))
            else:
                steps.append(step.rows(group.rows).spread(group.sources(group.rows), count))
    return replace(
        program,
        paths=of_sources("paths").tolist(),
        source_wh=of_sources("size_wh"),
        arrays=None if program.arrays is None else of_sources("arrays"),
        starts=ragged.starts_of(np.bincount(samples, minlength=len(program.output_wh))),
        most_sources=sum(group.recording.rows_per_sample for group in groups),
        steps=tuple(steps),
    )


def _paste(step: Overlay, other: _Group, beneath: _Group, count: int) -> Paste:
    sources = other.sources(step.rows)
    rows_back = sources - beneath.sources(step.other.parent_rows[step.rows])
    paste = Paste(
        rows_back=rows_back, corner_xy=step.corner_xy, weight=step.weight, stencils=step.stencils
    )
    return paste.rows(sources >= 0).spread(sources[sources >= 0], count)


def _take_first_windows(groups: list[_Group]) -> Window:
    """Removes the groups' first steps where one window can do them all, and returns that."""
    windows: list[Window] = []
    for group in groups:
        first = next(iter(group.steps), None)
        if isinstance(first, Window) and all(_fit_together(first, window) for window in windows):
            del group.steps[0]
        else:
            first = Window.identity(group.recording.sources.size_wh.astype(np.int64))
        windows.append(first.rows(group.rows))
    resizing = next((window for window in windows if window.resizes), windows[0])
    if resizing.opencv_filters is not None:
        windows = [
            window if window.resizes else replace(window, opencv_filters=0 * window.input_wh[:, 0])
            for window in windows
        ]
    return replace(
        Window.join(windows),
        pillow_filter=resizing.pillow_filter,
        resizes=resizing.resizes,
        mirrors=any(window.mirrors for window in windows),
        crops=any(window.crops for window in windows),
        fill_rgb=next((window.fill_rgb for window in windows if window.fill_rgb), None),
    )


def _fit_together(first: Window, second: Window) -> bool:
    resizing = [window for window in (first, second) if window.resizes]
    filters = {(window.pillow_filter, window.opencv_filters is None) for window in resizing}
    return len(filters) < 2 and len({first.fill_rgb, second.fill_rgb} - {None}) < 2
