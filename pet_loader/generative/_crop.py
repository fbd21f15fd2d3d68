"""The crops. Each takes an image, or a list of frames, under each key."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from pet_loader._base import checks
from pet_loader._base.draws import Draws, current_draws
from pet_loader.errors import ConfigError
from pet_loader.generative._geometry import Keys, some_names
from pet_loader.generative._images import Frame, Image, cropped, first_frame, per_row, size_of
from pet_loader.generative._rows import Varying
from pet_loader.generative._sizes import require_sizes
from pet_loader.openmmlab import BaseTransform
from pet_loader.openmmlab._toolbox import Results, checked, needed, warn_of_setting

_TARGETS = {"gt", "alpha", "trimap", "mask"}  # keys that must stay aligned with an input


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
        self.keys = checked(self, "keys", keys, some_names)
        self.crop_size = tuple(checked(self, "crop_size", crop_size, checks.pair))
        self.random_crop = checked(self, "random_crop", random_crop, checks.boolean)
        self.is_pad_zeros = checked(self, "is_pad_zeros", is_pad_zeros, checks.boolean)
        if self.random_crop and len(self.keys) > 1 and _TARGETS.intersection(self.keys):
            problem = (
                f"{self.keys} each get a window of their own, so a target will not fit its image. "
                "For one window, use FixedCrop."
            )
            warn_of_setting(self, "keys", problem, "config")

    def transform(self, results: Results) -> Results:
        draws = current_draws().next_slot()
        for key in self.keys:
            image = needed(self, results, key)
            results[key], results[f"{key}_crop_bbox"] = self._cropped(key, image, draws)
        results["crop_size"] = self.crop_size
        return results

    def _cropped(self, key: str, image: Image, draws: Draws) -> tuple[Image, Any]:
        frame, wanted = first_frame(key, image), np.array(self.crop_size[::-1])
        # Upstream pads each side by the whole shortfall, rounded down to an even number.
        shortfall = np.maximum(wanted - size_of(frame), 0)
        rim = shortfall // 2 * 2 if self.is_pad_zeros else np.zeros_like(shortfall)
        canvas = size_of(frame) + 2 * rim
        size = np.minimum(wanted, canvas)
        corner = (canvas - size) // 2
        if self.random_crop:
            corner = _anywhere(draws, canvas - size)
        image = cropped(image, corner - rim, size, overhangs=self.is_pad_zeros)
        return image, _bbox(frame, corner, size)


class FixedCrop(BaseTransform):
    """Cuts one window out of all its keys, which must have one size.

    It sets `<key>_crop_bbox` to [x, y, w, h].

    Args:
        keys: The images.
        crop_size: (height, width). The window ends at the image's edges.
        crop_pos: The (x, y) of its top-left corner. By default it is drawn.
    """

    def __init__(self, keys: Keys, crop_size: Sequence[int], crop_pos: Sequence[int] | None = None):
        self.keys = checked(self, "keys", keys, some_names)
        self.crop_size = tuple(checked(self, "crop_size", crop_size, checks.pair))
        position = checks.optional(checks.many(checks.integer(0), 2))
        corner = checked(self, "crop_pos", crop_pos, position)
        self.crop_pos = None if corner is None else tuple(corner)

    def transform(self, results: Results) -> Results:
        draws, first = current_draws().next_slot(), self.keys[0]
        whole = _size(self, results, first)
        for key in self.keys[1:]:
            is_alike = (_size(self, results, key) == whole).all(axis=1)
            require_sizes(self, results, (first, key), is_alike, "images of one size")
        size = np.minimum(self.crop_size[::-1], whole)
        if self.crop_pos is None:
            corner = _anywhere(draws, whole - size)
        else:
            corner = np.broadcast_to(self.crop_pos, whole.shape)
            size = np.minimum(size, whole - corner)
            need = f"its crop_pos {self.crop_pos} to lie in the image"
            require_sizes(self, results, [first], (size > 0).all(axis=1), need)
        for key in self.keys:
            results[f"{key}_crop_bbox"] = _bbox(first_frame(key, results[key]), corner, size)
            results[key] = cropped(results[key], corner, size)
        results["crop_size"], results["crop_pos"] = self.crop_size, self.crop_pos
        return results


class PairedRandomCrop(BaseTransform):
    """Cuts the same square out of an image, and of one `results["scale"]` times as large.

    Args:
        gt_patch_size: The side of the square in the large image, a multiple of the scale.
        lq_key: The small image.
        gt_key: The large image.
    """

    def __init__(self, gt_patch_size: int, lq_key: str = "img", gt_key: str = "gt"):
        self.gt_patch_size = checked(self, "gt_patch_size", gt_patch_size, checks.integer(1))
        self.lq_key = checked(self, "lq_key", lq_key, checks.text)
        self.gt_key = checked(self, "gt_key", gt_key, checks.text)

    def transform(self, results: Results) -> Results:
        draws, side = current_draws().next_slot(), self.gt_patch_size
        keys = self.lq_key, self.gt_key
        small, large = (_size(self, results, key) for key in keys)
        scale = _scales(self, results, len(small))
        if (uneven := scale[side % scale > 0]).size:
            message = (
                f"PairedRandomCrop's gt_patch_size {side} is no multiple of the scale {uneven[0]}."
            )
            raise ConfigError(message, record="gt_patch_size")
        in_scale = (small * scale == large).all(axis=1)
        if not in_scale.all():
            factor = scale.flat[np.argmin(in_scale) % scale.size]
            need = f"{self.gt_key} to be {factor} times the size of {self.lq_key}"
            require_sizes(self, results, keys, in_scale, need)
        need = f"{self.gt_key} to hold a patch of {side} x {side}"
        require_sizes(self, results, keys, (large >= side).all(axis=1), need)
        patch = np.full_like(large, side)
        corner = _anywhere(draws, small - patch // scale)
        results[self.lq_key] = cropped(results[self.lq_key], corner, patch // scale)
        results[self.gt_key] = cropped(results[self.gt_key], corner * scale, patch)
        return results


class ModCrop(BaseTransform):
    """Cuts the right and bottom off an image, down to multiples of `results["scale"]`."""

    def __init__(self, key: str = "gt"):
        self.key = checked(self, "key", key, checks.text)

    def transform(self, results: Results) -> Results:
        whole = _size(self, results, self.key)
        size = whole - whole % _scales(self, results, len(whole))
        need = "sides that are no shorter than the scale"
        require_sizes(self, results, [self.key], size.all(axis=1), need)
        results[self.key] = cropped(results[self.key], np.zeros_like(size), size)
        return results


class CropLike(BaseTransform):
    """Gives an image the size of another, by cutting or adding black at the right and bottom."""

    def __init__(self, target_key: str, reference_key: str):
        self.target_key = checked(self, "target_key", target_key, checks.text)
        self.reference_key = checked(self, "reference_key", reference_key, checks.text)

    def transform(self, results: Results) -> Results:
        size, image = (
            _size(self, results, self.reference_key),
            needed(self, results, self.target_key),
        )
        results[self.target_key] = cropped(image, np.zeros_like(size), size, overhangs=True)
        return results


class _LongEdgeCrop(BaseTransform):
    def __init__(self, keys: Keys = "img"):
        self.keys = checked(self, "keys", keys, some_names)

    def transform(self, results: Results) -> Results:
        draws = current_draws().next_slot()
        for key in self.keys:
            whole = _size(self, results, key)
            size = whole.min(axis=1, keepdims=True).repeat(2, axis=1)
            results[key] = cropped(results[key], self._corner(draws, whole - size), size)
        return results

    @abstractmethod
    def _corner(self, draws: Draws, room_wh: np.ndarray) -> np.ndarray: ...


class CenterCropLongEdge(_LongEdgeCrop):
    """Keeps the largest square at the centre of each image."""

    def _corner(self, draws: Draws, room_wh: np.ndarray) -> np.ndarray:
        return room_wh // 2


class RandomCropLongEdge(_LongEdgeCrop):
    """Keeps a square of the short edge's length, drawn separately for each key."""

    def _corner(self, draws: Draws, room_wh: np.ndarray) -> np.ndarray:
        return _anywhere(draws, np.maximum(room_wh - 1, 0))  # upstream never draws the last place


def _size(step: object, results: Results, key: str) -> np.ndarray:
    return size_of(first_frame(key, needed(step, results, key)))


def _scales(step: object, results: Results, rows: int) -> np.ndarray:
    """Returns a column with each row's `scale`, or with one for all."""
    scale = needed(step, results, "scale")
    values = list(map(scale.of_row, range(rows))) if isinstance(scale, Varying) else [scale]
    whole = [checked("The sample", "scale", value, checks.integer(1)) for value in values]
    return np.array(whole, np.int64)[:, None]


def _anywhere(draws: Draws, room_wh: np.ndarray) -> np.ndarray:
    """Draws x and then y, each from 0 to its room."""
    return np.column_stack([draws.integers(0, room) for room in room_wh.T])


def _bbox(frame: Frame, corner_xy: np.ndarray, size_wh: np.ndarray) -> Any:
    return per_row(frame, lambda row: corner_xy[row].tolist() + size_wh[row].tolist())
