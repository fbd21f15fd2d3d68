"""Resizing, mirroring and padding. Each takes an image, or a list of frames, under each key."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dali_pipes.steps import Filter
from pet_loader._base import checks
from pet_loader._base.draws import current_draws
from pet_loader.engine._recipe import OffFastPath
from pet_loader.errors import ConfigError
from pet_loader.generative._images import (
    Frame,
    Image,
    PlannedImage,
    cropped,
    each_frame,
    first_frame,
    mirrored,
    per_row,
    resized,
    shape_of,
    size_of,
    transposed,
)
from pet_loader.openmmlab import BaseTransform
from pet_loader.openmmlab._toolbox import (
    Results,
    checked,
    names,
    needed,
    ratio,
    warn_of_absent,
)

Keys = str | Sequence[str]

_FILTERS = {
    "nearest": Filter.NEAREST,
    "bilinear": Filter.LINEAR,
    "bicubic": Filter.CUBIC,
    "area": Filter.AREA,
    "lanczos": Filter.LANCZOS,
}
_DIRECTIONS = "horizontal", "vertical"
_FACTS_OF_FILE = "ori_{}_shape", "{}_channel_order", "{}_color_type"
some_names = checks.many(checks.text)


class Resize(BaseTransform):
    """Resamples with OpenCV's filters, which do not antialias. An absent key is a warning.

    Args:
        keys: The images.
        scale: (width, height), or a factor. With `keep_ratio` a pair bounds the long and the short
            edge, and a -1 in it leaves the long edge free.
        keep_ratio: Whether both edges change by one factor.
        size_factor: Instead of `scale`, rounds each edge down to a multiple.
        max_size: With `size_factor`, the longest edge.
        interpolation: "nearest", "bilinear", "bicubic", "area" or "lanczos".
        backend: None or "cv2"; or "pillow" for Pillow's antialiased filters, on 8-bit images.
        output_keys: Where the results go, if not under `keys`. Each gets its source's original
            shape, channel order and colour type.
    """

    def __init__(
        self,
        keys: Keys = "img",
        scale: float | Sequence[int] | None = None,
        keep_ratio: bool = False,
        size_factor: int | None = None,
        max_size: int | None = None,
        interpolation: str = "bilinear",
        backend: str | None = None,
        output_keys: Keys | None = None,
    ):
        count = checks.optional(checks.integer(1))
        self.keys = checked(self, "keys", keys, some_names)
        self.output_keys = checked(self, "output_keys", output_keys, names) or self.keys
        self.scale = checked(self, "scale", scale, checks.optional(_scale))
        self.keep_ratio = checked(self, "keep_ratio", keep_ratio, checks.boolean)
        self.size_factor = checked(self, "size_factor", size_factor, count)
        self.max_size = checked(self, "max_size", max_size, count)
        backends = checks.optional(checks.choice("cv2", "pillow"))
        self.backend = checked(self, "backend", backend, backends)
        filters = (name for name in _FILTERS if name != "area" or backend != "pillow")
        self.interpolation = checked(self, "interpolation", interpolation, checks.choice(*filters))
        if len(self.output_keys) != len(self.keys):
            raise ConfigError(f"Resize needs one output key for each of {keys}, got {output_keys}.")
        if (self.scale is None) == (self.size_factor is None):
            raise ConfigError("Resize needs either scale or size_factor, and not both.")
        has_misplaced_option = self.keep_ratio if self.size_factor else self.max_size
        if has_misplaced_option:
            raise ConfigError("Resize's keep_ratio goes with scale, and max_size with size_factor.")
        if isinstance(self.scale, tuple) and -1 in self.scale and not self.keep_ratio:
            raise ConfigError(f"Resize's scale {scale} has a -1, which needs keep_ratio.")

    def transform(self, results: Results) -> Results:
        warn_of_absent(self, "keys", self.keys, results)
        for key, output_key in zip(self.keys, self.output_keys, strict=True):
            if key in results:
                results[output_key], results["scale_factor"] = self._resized(key, results[key])
                results[f"{output_key}_shape"] = shape_of(first_frame(key, results[output_key]))
                for fact in _FACTS_OF_FILE:
                    if fact.format(key) in results:
                        results[fact.format(output_key)] = results[fact.format(key)]
        results["keep_ratio"], results["interpolation"] = self.keep_ratio, self.interpolation
        results["backend"] = self.backend
        return results

    def _resized(self, key: str, image: Image) -> tuple[Image, Any]:
        frame = first_frame(key, image)
        before, kind = size_of(frame), _FILTERS[self.interpolation]
        if self.size_factor:
            after = np.minimum(before, self.max_size or before) // self.size_factor
            after = np.maximum(after, 1) * self.size_factor
        elif isinstance(self.scale, tuple) and not self.keep_ratio:
            after = np.tile(self.scale, (len(before), 1))
        else:
            factor = self._factor(before)
            after = np.maximum((before * factor[:, None] + 0.5).astype(np.int64), 1)

        def scale_factor(row: int) -> Any:
            return factor[row].item() if self.keep_ratio else (after / before)[row].astype("f4")

        image = resized(image, after, kind, as_pillow=self.backend == "pillow")
        return image, per_row(frame, scale_factor)

    def _factor(self, size_wh: np.ndarray) -> np.ndarray:
        if not isinstance(self.scale, tuple):
            return np.full(len(size_wh), self.scale)
        short, long = size_wh.min(axis=1), size_wh.max(axis=1)
        if -1 in self.scale:
            return max(self.scale) / short
        return np.minimum(max(self.scale) / long, min(self.scale) / short)


def _scale(value: Any) -> float | tuple[int, ...]:
    if not isinstance(checks.literal(value), list | tuple):
        return checks.positive(value)
    sides = tuple(checks.many(checks.integer(-1), 2)(value))
    if 0 in sides or max(sides) < 0:
        raise checks.Expected("a width and a height above 0, one of which may be -1")
    return sides


class Flip(BaseTransform):
    """Mirrors all its keys, or none, and appends what it did to `flip_infos`.

    `direction` is "horizontal" or "vertical".
    """

    def __init__(self, keys: Keys, flip_ratio: float = 0.5, direction: str = "horizontal"):
        self.keys = checked(self, "keys", keys, some_names)
        self.flip_ratio = checked(self, "flip_ratio", flip_ratio, ratio)
        self.direction = checked(self, "direction", direction, checks.choice(*_DIRECTIONS))

    def transform(self, results: Results) -> Results:
        flips = current_draws().next_slot().uniform() < self.flip_ratio
        axis = _DIRECTIONS.index(self.direction)
        for key in self.keys:
            frame = first_frame(key, needed(self, results, key))
            results[key] = mirrored(results[key], flips, axis)
        info = {"keys": list(self.keys), "direction": self.direction, "ratio": self.flip_ratio}
        info["flip"] = per_row(frame, lambda row: bool(flips[row]))
        results["flip_infos"] = [*results.get("flip_infos", ()), info]
        return results


class RandomTransposeHW(BaseTransform):
    """Exchanges height and width of all its keys, or of none, and sets `transpose`."""

    def __init__(self, keys: Keys, transpose_ratio: float = 0.5):
        self.keys = checked(self, "keys", keys, some_names)
        self.transpose_ratio = checked(self, "transpose_ratio", transpose_ratio, ratio)

    def transform(self, results: Results) -> Results:
        chosen = current_draws().next_slot().uniform() < self.transpose_ratio
        for key in self.keys:
            frame = first_frame(key, needed(self, results, key))
            results[key] = transposed(results[key], chosen)
        results["transpose"] = per_row(frame, lambda row: bool(chosen[row]))
        return results


class NumpyPad(BaseTransform):
    """Pads as `numpy.pad` does. Only black lines and columns are planned.

    Args:
        keys: The images.
        padding: `((top, bottom), (left, right), (0, 0))`, or whatever else `numpy.pad` takes.
        kwargs: Further arguments of `numpy.pad`, such as `mode`.
    """

    def __init__(self, keys: Keys, padding: Any, **kwargs: Any):
        self.keys = checked(self, "keys", keys, some_names)
        self.padding = checked(self, "padding", padding, _padding)
        self.kwargs = kwargs

    def transform(self, results: Results) -> Results:
        for key in self.keys:
            results[key] = each_frame(needed(self, results, key), self._padded)
        return results

    def _padded(self, frame: Frame) -> Frame:
        size_wh = size_of(frame)
        if not isinstance(frame, PlannedImage):
            return np.pad(frame, self.padding, **self.kwargs)
        amounts = np.broadcast_to(self.padding, (3, 2))
        is_black = self.kwargs.items() <= {"mode": "constant", "constant_values": 0}.items()
        if not is_black or amounts[2].any():
            raise OffFastPath("NumpyPad adds something other than black lines and columns")
        before_xy, after_xy = amounts[1::-1].T
        corner = np.broadcast_to(-before_xy, size_wh.shape)
        return cropped(frame, corner, size_wh + before_xy + after_xy, overhangs=True)


def _padding(value: Any) -> Any:
    amounts, count = checks.literal(value), checks.integer(0)
    if not isinstance(amounts, list | tuple):
        return count(amounts)
    return tuple(map(_padding, amounts))
