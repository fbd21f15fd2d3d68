"""Draws the layers of dense targets on the host. The kernels in `dali_pipes` give the same."""

import cv2
import numpy as np

from dali_pipes.layers import Rasterized, Runs, Sampled, Source
from pet_loader.structures._rings import Rings


def draw_layer(source: Source, out: np.ndarray) -> None:
    """Fills an (H, W) plane."""
    if isinstance(source, Rasterized):
        _rasterize(source, out)
    elif isinstance(source, Runs):
        pixels, left, top = runs_in_their_box(source.runs)
        out[...] = 0
        out[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    elif not source.pixels.size:
        out[...] = source.fill
    elif source.smooth:
        _blend(source, out)
    elif source.shear:
        xs = np.floor(source.xs + source.shear[0][:, None] + 0.5)
        ys = np.floor(source.ys[:, None] + source.shear[1] + 0.5)
        out[...] = cv2.remap(source.pixels, xs, ys, cv2.INTER_NEAREST, borderValue=[source.fill])
    else:
        framed = _framed(source)
        columns, lines = (
            np.floor(axis + 0.5).astype(np.int64) + 1 for axis in (source.xs, source.ys)
        )
        # An object covers little of its plane, so sample only the part that shows it.
        across, down = _span(columns, framed.shape[1]), _span(lines, framed.shape[0])
        part = framed.take(columns[across], axis=1, mode="clip")
        out[...] = source.fill
        out[down, across] = part.take(lines[down], axis=0, mode="clip")


def drawn(source: Sampled | Runs) -> np.ndarray:
    """Returns a layer as (H, W) uint8 pixels."""
    shape = source.size_wh[::-1] if isinstance(source, Runs) else (len(source.ys), len(source.xs))
    plane = np.empty(shape, np.uint8)
    if plane.size:
        draw_layer(source, plane)
    return plane


def runs_in_their_box(runs: np.ndarray) -> tuple[np.ndarray, int, int]:
    """Returns the pixels of a mask's runs within their tight box, and its left and top edges."""
    if not len(runs):
        return np.zeros((0, 0), np.uint8), 0, 0
    left, top = int(runs[0, 0]), int(runs[:, 1].min())
    width, height = int(runs[-1, 0]) + 1 - left, int(runs[:, 2].max()) - top
    edges = (runs[:, :1] - left) * height + (runs[:, 1:] - top)
    lengths = np.diff(np.concatenate([[0], edges.ravel(), [width * height]]))
    by_column = (np.arange(len(lengths), dtype=np.uint8) & 1).repeat(lengths)
    return cv2.transpose(by_column.reshape(width, height)), left, top


def _span(positions: np.ndarray, framed_length: int) -> slice:
    inside = np.flatnonzero((positions > 0) & (positions < framed_length - 1))
    return slice(inside[0], inside[-1] + 1) if len(inside) else slice(0)


def _framed(source: Sampled) -> np.ndarray:
    return cv2.copyMakeBorder(source.pixels, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=[source.fill])


def _blend(source: Sampled, out: np.ndarray) -> None:
    values, spans = _framed(source).astype(np.float32), []
    for axis, side in zip((source.xs, source.ys), source.pixels.shape[::-1], strict=True):
        spans.append(np.flatnonzero((axis > -1) & (axis < side)))
        low = np.floor(axis[spans[-1]])
        share, index = axis[spans[-1]] - low, low.astype(np.int64) + 1
        values = (values[:, index] * (1 - share) + values[:, index + 1] * share).T
    out[...] = 0
    out[np.ix_(spans[1], spans[0])] = values >= 0.5


def _rasterize(source: Rasterized, out: np.ndarray) -> None:
    rings = Rings(np.array([0, len(source.ring_starts) - 1]), source.ring_starts, source.vertices)
    rings.draw(0, out)
    left, top, right, bottom = source.bounds
    out[:top] = out[bottom:] = out[:, :left] = out[:, right:] = 0
