"""Crops one pair on the host, with the geometry and the renderer that loaders use."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from pet_loader._base.checks import integer, number
from pet_loader._cpu.render import mean_colour, render
from pet_loader.tracking._component import TRACK_TRANSFORMERS, Component, Stream
from pet_loader.tracking._windows import Uniform, draw_windows, uniform_from, warp_of

CROP_SIZE = integer(2, 2**14)


@TRACK_TRANSFORMERS.register
class RandomCropTransformer(Component):
    """Replaces "data1" by the template crop and "data2" by the search crop, each with its box.

    Args:
        seed: Of the draws. Inside a loader, the loader's draws are used.
    """

    default_hyper_params: ClassVar = {
        "context_amount": 0.5,
        "max_scale": 0.3,
        "max_shift": 0.4,
        "max_scale_temp": 0.0,
        "max_shift_temp": 0.0,
        "z_size": 127,
        "x_size": 303,
    }
    _checks: ClassVar = dict.fromkeys(default_hyper_params, number(0)) | {
        "z_size": CROP_SIZE,
        "x_size": CROP_SIZE,
    }

    def __init__(self, seed: int = 0):
        super().__init__()
        self._stream = Stream(seed, slot=1)

    def __call__(self, sampled_data: Mapping[str, Any]) -> dict[str, Any]:
        sides = sampled_data["data1"], sampled_data["data2"]
        im_z, bbox_z, im_x, bbox_x, *_ = _crop(
            [side["image"] for side in sides],
            [side["anno"] for side in sides],
            self._hyper_params,
            uniform_from(self._stream.next()),
        )
        crops = {"data1": {"image": im_z, "anno": bbox_z}, "data2": {"image": im_x, "anno": bbox_x}}
        return {**sampled_data, **crops}


def crop_track_pair(
    im_temp: np.ndarray,
    bbox_temp: ArrayLike,
    im_curr: np.ndarray,
    bbox_curr: ArrayLike,
    config: Mapping[str, Any] | None = None,
    avg_chans: ArrayLike | None = None,
    rng: Any = np.random,
    DEBUG: bool = False,
    mask_tmp: np.ndarray | None = None,
    mask_curr: np.ndarray | None = None,
) -> tuple[Any, ...]:
    """Returns `(im_z, bbox_z, im_x, bbox_x, mask_z, mask_x)`, with float32 xyxy boxes in the crops.

    Args:
        im_temp: The template's (H, W, 3) uint8 frame.
        bbox_temp: The xyxy box in it.
        im_curr: The search frame.
        bbox_curr: The xyxy box in it.
        config: Hyper-parameters of `RandomCropTransformer`; others keep their defaults.
        avg_chans: The colour outside both frames. By default the mean of `im_temp`.
        rng: Its `uniform(low, high)` is called six times for each attempt.
        DEBUG: Has no effect.
        mask_tmp: An (H, W) mask to crop with the template. Without it, `mask_z` is None.
        mask_curr: The same for the search frame.
    """

    def uniform(rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.array([list(map(rng.uniform, low, high))])

    config = {**RandomCropTransformer.default_hyper_params, **(config or {})}
    frames, boxes = (im_temp, im_curr), (bbox_temp, bbox_curr)
    return _crop(frames, boxes, config, uniform, avg_chans, (mask_tmp, mask_curr))


def get_subwindow_tracking(
    im: np.ndarray,
    pos: ArrayLike,
    model_sz: int,
    original_sz: float,
    avg_chans: ArrayLike = (0, 0, 0),
    mask: np.ndarray | None = None,
) -> Any:
    """Returns a square window, resampled bilinearly without antialiasing; with `mask`, a pair.

    Args:
        im: (H, W, 3) uint8 pixels, whose centres lie on whole numbers.
        pos: The window's centre, (x, y).
        model_sz: The side of the result.
        original_sz: The side of the window, in the pixels of `im`.
        avg_chans: The colour outside `im`, which is truncated.
        mask: (H, W) values, cut on the same grid by their nearest pixel, with 0 outside.
    """
    if model_sz < 2:
        raise ValueError(f"model_sz must be at least 2, got {model_sz!r}.")
    centre, size = np.asarray(pos, np.float64).reshape(1, 2), int(model_sz)
    warp = warp_of(centre, np.array([original_sz], np.float64), size, np.array([im.shape[1::-1]]))
    patch = render(im, [warp], 0, tuple(np.asarray(avg_chans).astype(int).ravel().tolist()))
    if mask is None:
        return patch
    samples_xy = np.rint(centre.T + np.linspace(-0.5, 0.5, size) * (original_sz - 1))
    xs, ys = np.clip(samples_xy, -1, [[mask.shape[1]], [mask.shape[0]]]).astype(np.int64) + 1
    return patch, np.pad(mask, [(1, 1)] * 2 + [(0, 0)] * (mask.ndim - 2))[ys[:, None], xs]


def _crop(
    frames: Sequence[np.ndarray],
    boxes: Sequence[ArrayLike],
    config: Mapping[str, Any],
    uniform: Uniform,
    fill: ArrayLike | None = None,
    masks: Sequence[np.ndarray | None] = (None, None),
) -> tuple[Any, ...]:
    if (shapes := list(map(np.shape, boxes))) != [(4,), (4,)]:
        raise ValueError(f"A pair is cropped around two xyxy boxes, got the shapes {shapes}.")
    names = "the template frame", "the search frame"
    windows = draw_windows(np.array([boxes]), config, uniform, lambda _, side: names[side])
    fill = mean_colour(frames[0]) if fill is None else fill
    crops, cut_masks = [], []
    for side, size in enumerate((config["z_size"], config["x_size"])):
        window = windows.centres_xy[0, side], size, windows.sides[0, side]
        cut = get_subwindow_tracking(frames[side], *window, fill, masks[side])
        patch, mask = (cut, None) if masks[side] is None else cut
        crops += [patch, windows.boxes[0, side]]
        cut_masks.append(mask)
    return *crops, *cut_masks
