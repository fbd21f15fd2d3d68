"""Resizing, cropping and mirroring. Each takes an image, or a list of frames, under each key."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dali_pipes.steps import Filter
from pet_loader._base import checks
from pet_loader._base.draws import Draws, current_draws
from pet_loader.errors import ConfigError
from pet_loader.generative._rows import edited, first_frame, per_row, shape_of, size_of
from pet_loader.openmmlab import BaseTransform
from pet_loader.openmmlab._toolbox import (
    Results,
    checked,
    names,
    needed,
    ratio,
    warn_of_absent,
    warn_of_setting,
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
_TARGETS = {"gt", "alpha", "trimap", "mask"}  # keys that must stay aligned with an input
_some_names = checks.many(checks.text)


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
        backend: None or "cv2"; or "pillow" for Pillow's antialiased filters, on 8-bit colour.
        output_keys: Where the results go, if not under `keys`.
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
        self.keys = checked(self, "keys", keys, _some_names)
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
                results[output_key], results["scale_factor"] = self._resize(key, results[key])
                results[f"{output_key}_shape"] = shape_of(first_frame(key, results[output_key]))
        results["keep_ratio"], results["interpolation"] = self.keep_ratio, self.interpolation
        results["backend"] = self.backend
        return results

    def _resize(self, key: str, image: Any) -> tuple[Any, Any]:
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
        how: dict[str, Any] = {"opencv_filters": np.full(len(before), kind)}
        if self.backend == "pillow":
            how = {"pillow_filter": kind}

        def scale_factor(row: int) -> Any:
            return factor[row].item() if self.keep_ratio else (after / before)[row].astype("f4")

        resized = edited(image, lambda scene: scene._resize(after, **how), after)
        return resized, per_row(frame, scale_factor)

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


class Crop(BaseTransform):
    """Cuts a window out of each image, drawn separately for each key.

    It sets `<key>_crop_bbox` to [x, y, w, h].

    Args:
        keys: The images.
        crop_size: (height, width). A smaller image keeps its own.
        random_crop: Whether the window lies anywhere, or at the centre.
        is_pad_zeros: Whether an image that is too small is first set on black.
    """

    def __init__(
        self,
        keys: Keys,
        crop_size: Sequence[int],
        random_crop: bool = True,
        is_pad_zeros: bool = False,
    ):
        self.keys = checked(self, "keys", keys, _some_names)
        self.crop_size = tuple(checked(self, "crop_size", crop_size, checks.pair))
        self.random_crop = checked(self, "random_crop", random_crop, checks.boolean)
        self.is_pad_zeros = checked(self, "is_pad_zeros", is_pad_zeros, checks.boolean)
        if self.random_crop and len(self.keys) > 1 and _TARGETS.intersection(self.keys):
            problem = (
                f"{self.keys} each get a window of their own, so a target will not fit its image. "
                "For one window, put Crop in a TransformBroadcaster with share_random_params."
            )
            warn_of_setting(self, "keys", problem, "config")

    def transform(self, results: Results) -> Results:
        draws = current_draws().next_slot()
        for key in self.keys:
            image = needed(self, results, key)
            results[key], results[f"{key}_crop_bbox"] = self._crop(key, image, draws)
        results["crop_size"] = self.crop_size
        return results

    def _crop(self, key: str, image: Any, draws: Draws) -> tuple[Any, Any]:
        frame, wanted = first_frame(key, image), np.array(self.crop_size[::-1])
        # Upstream pads each side by the whole shortfall, rounded down to an even number.
        shortfall = np.maximum(wanted - size_of(frame), 0)
        rim = shortfall // 2 * 2 if self.is_pad_zeros else np.zeros_like(shortfall)
        canvas = size_of(frame) + 2 * rim
        size = np.minimum(wanted, canvas)
        corner = (canvas - size) // 2
        if self.random_crop:
            corner = np.column_stack([draws.integers(0, room) for room in (canvas - size).T])
        fill = (0, 0, 0) if self.is_pad_zeros else None
        cropped = edited(image, lambda scene: scene._crop(corner - rim, size, fill), size)
        return cropped, per_row(frame, lambda row: corner[row].tolist() + size[row].tolist())


class Flip(BaseTransform):
    """Mirrors all its keys, or none, and appends what it did to `flip_infos`.

    `direction` is "horizontal" or "vertical".
    """

    def __init__(self, keys: Keys, flip_ratio: float = 0.5, direction: str = "horizontal"):
        self.keys = checked(self, "keys", keys, _some_names)
        self.flip_ratio = checked(self, "flip_ratio", flip_ratio, ratio)
        self.direction = checked(self, "direction", direction, checks.choice(*_DIRECTIONS))

    def transform(self, results: Results) -> Results:
        flips = current_draws().next_slot().uniform() < self.flip_ratio
        axis = _DIRECTIONS.index(self.direction)
        for key in self.keys:
            frame = first_frame(key, needed(self, results, key))
            results[key] = edited(
                results[key], lambda scene: scene.where(flips)._mirror(axis, 0), size_of(frame)
            )
        info = {"keys": list(self.keys), "direction": self.direction, "ratio": self.flip_ratio}
        info["flip"] = per_row(frame, lambda row: bool(flips[row]))
        results["flip_infos"] = [*results.get("flip_infos", ()), info]
        return results
