"""What the transforms do to an image: at once to an array, or as a plan for many samples.

The functions here take either, or a list of frames. An array counts as one row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dali_pipes.kernels.unpack import Unpack, normal_noise
from dali_pipes.program import Program, TensorFormat
from dali_pipes.steps import Colour, Filter
from pet_loader._cpu.render import render
from pet_loader._io.images import read_image
from pet_loader._plan.lowering import lower
from pet_loader._plan.recording import Recording, Shared
from pet_loader._plan.samples import Samples
from pet_loader._plan.scene import Scene
from pet_loader.engine._recipe import OffFastPath
from pet_loader.generative._rows import Field, Varying

Edit = Callable[[Scene], None]


class _NotAnImage(TypeError, ValueError):
    """Upstream raises `ValueError` for an array of another rank."""


class Noise(NamedTuple):
    """Gaussian noise. Each field has a value for each row, as in `Unpack`."""

    sigma: np.ndarray
    is_grey: np.ndarray
    seeds: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class PlannedImage:
    """One image of each row: its source, and what is to be done to it.

    A program makes three uint8 channels with the `edits`. The later fields apply to what it made,
    so the edits of a transposed row exchange their axes.
    """

    paths: list[str]
    source_wh: np.ndarray
    size_wh: np.ndarray
    bgr: bool
    arrays: np.ndarray | None = None  # (rows, H, W, 3) uint8, in place of the files
    edits: tuple[Edit, ...] = ()
    transposed: np.ndarray | None = None
    channels: int = 3
    levels: bytes | None = None
    is_float: bool = False
    noise: Noise | None = None

    def pixel_plan(self) -> Program:
        """Returns the plan of the uint8 images."""
        sources = Samples.pictures(self.source_wh, self.paths)
        if self.arrays is not None:
            sources = replace(
                sources, schema=replace(sources.schema, in_memory=True), arrays=self.arrays
            )
        return lower(_recorded(sources, self.edits), TensorFormat(bgr=self.bgr, dtype="uint8"))

    def unpacking(self) -> Unpack | None:
        """Returns what is left to do after the plan, if anything."""
        is_plain = self.channels == 3 and self.levels is None and not self.is_float
        if is_plain and self.transposed is None:
            return None
        zeros = np.zeros(len(self.size_wh), np.int64)
        noise = self.noise or Noise(zeros, zeros, zeros)
        return Unpack(
            transposed=zeros if self.transposed is None else self.transposed,
            size_wh=self.size_wh,
            channels=self.channels,
            levels=self.levels,
            is_float=self.is_float,
            sigma=noise.sigma.astype(np.float32),
            is_grey_noise=noise.is_grey,
            seeds=noise.seeds,
        )

    def check_source(self, row: int) -> None:
        """Raises `ImageError` if a row's file is not of the size that was planned with."""
        if self.arrays is None:
            read_image(self.paths[row], self.source_wh[row].tolist(), exif_orientation=False)


def in_memory(field: Field, entries: np.ndarray) -> PlannedImage:
    """Plans the images that some entries hold as arrays, with their channels as they are."""
    shape = field.values[0].shape
    arrays = np.array([field.values[entry] for entry in entries.tolist()], np.uint8)
    sizes = np.tile(shape[1::-1], (len(entries), 1))
    return PlannedImage(
        paths=[""] * len(entries),
        source_wh=sizes,
        size_wh=sizes,
        bgr=False,
        arrays=arrays.reshape(-1, *shape),
    )


Frame = np.ndarray | PlannedImage
Image = Any  # a frame, or a list of them


def size_of(frame: Frame) -> np.ndarray:
    """Returns the (rows, 2) widths and heights."""
    if isinstance(frame, PlannedImage):
        return frame.size_wh
    if isinstance(frame, Varying):
        raise OffFastPath("the dataset's entries hold images that are not 8-bit colour of one size")
    if not isinstance(frame, np.ndarray) or frame.ndim not in (2, 3):
        raise _NotAnImage(f"An image is an (H, W) or (H, W, C) array, got {frame!r:.80}.")
    return np.array([frame.shape[1::-1]])


def channels_of(frame: Frame) -> int:
    """Returns how many channels an image has."""
    size_of(frame)
    return frame.channels if isinstance(frame, PlannedImage) else np.atleast_3d(frame).shape[2]


def shape_of(frame: Frame) -> Any:
    """Returns what `frame.shape` is or will be."""
    if isinstance(frame, PlannedImage):
        return Varying(lambda row: (*frame.size_wh[row, ::-1].tolist(), frame.channels))
    return frame.shape


def per_row(frame: Frame, of_row: Callable[[int], Any]) -> Any:
    """Returns a value that goes with an image."""
    return Varying(of_row) if isinstance(frame, PlannedImage) else of_row(0)


def first_frame(key: str, image: Image) -> Frame:
    """Returns an image, or the first of a list of frames, which must have one size."""
    sizes = np.array([size_of(frame) for frame in frames_of(image)])
    if not len(sizes) or (sizes != sizes[0]).any():
        raise ValueError(f"The frames of {key} must have one size, got {sizes.tolist()!r:.80}.")
    return frames_of(image)[0]


def frames_of(image: Image) -> list[Frame]:
    """Returns a list of frames as it is, and a single image in a list."""
    return image if isinstance(image, list) else [image]


def each_frame(image: Image, change: Callable[[Frame], Frame]) -> Image:
    """Returns an image, or each of a list of frames, after a change."""
    return list(map(change, image)) if isinstance(image, list) else change(image)


def copied(frame: Frame) -> Frame:
    """Returns an image that shares no memory with this one."""
    return replace(frame) if isinstance(frame, PlannedImage) else frame.copy()


def in_one_channel(image: PlannedImage, op: Colour) -> PlannedImage:
    """Plans a colour op that makes all channels alike, and keeps one."""

    def edit(scene: Scene) -> None:
        scene._recolour((op,), np.full((len(scene), 1), op), np.zeros((len(scene), 1, 2)))

    return replace(image, edits=(*image.edits, edit), channels=1)


def resized(image: Image, size_wh: np.ndarray, kind: Filter, *, as_pillow: bool) -> Image:
    """Resamples with one of OpenCV's filters, or of Pillow's. The result has a channel axis."""

    def edit(scene: Scene) -> None:
        if as_pillow:
            scene._resize(size_wh, pillow_filter=kind)
        else:
            scene._resize(size_wh, opencv_filters=np.full(len(size_wh), kind))

    def resize(frame: Frame) -> Frame:
        if isinstance(frame, PlannedImage):
            if frame.is_float or frame.transposed is not None:  # either changes the rounding
                raise OffFastPath("Resize follows RandomTransposeHW, RandomNoise or to_float32")
        elif as_pillow and channels_of(frame) == 1:  # Pillow's filters get three channels
            rgb = np.atleast_3d(frame).repeat(3, axis=2)
            return np.ascontiguousarray(np.asarray(resize(rgb))[..., :1])
        else:
            frame = np.atleast_3d(frame)
        return _edited(frame, edit, size_wh)

    return each_frame(image, resize)


def cropped(
    image: Image, corner_xy: np.ndarray, size_wh: np.ndarray, *, overhangs: bool = False
) -> Image:
    """Cuts out a window. Where it `overhangs`, it is black."""

    def crop(frame: Frame) -> Frame:
        turned = _transposed_rows(frame)[:, None]
        corner, size = (np.where(turned, xy[:, ::-1], xy) for xy in (corner_xy, size_wh))
        fill = (0, 0, 0) if overhangs else None
        return _edited(frame, lambda scene: scene._crop(corner, size, fill), size_wh)

    return each_frame(image, crop)


def mirrored(image: Image, chosen: np.ndarray, axis: int) -> Image:
    """Mirrors the chosen rows: left to right for axis 0, and top to bottom for 1."""

    def mirror(frame: Frame) -> Frame:
        turned = _transposed_rows(frame)

        def edit(scene: Scene) -> None:
            scene.where(chosen & ~turned)._mirror(axis, 0)
            if isinstance(frame, PlannedImage) and frame.transposed is not None:
                scene.where(chosen & turned)._mirror(1 - axis, 0)

        return _edited(frame, edit, size_of(frame))

    return each_frame(image, mirror)


def transposed(image: Image, chosen: np.ndarray) -> Image:
    """Exchanges the lines and the columns of the chosen rows."""

    def transpose(frame: Frame) -> Frame:
        size_wh = np.where(chosen[:, None], size_of(frame)[:, ::-1], size_of(frame))
        if not isinstance(frame, PlannedImage):
            return np.ascontiguousarray(frame.swapaxes(0, 1)) if chosen[0] else frame
        _refuse_finished(frame)
        return replace(frame, transposed=_transposed_rows(frame) ^ chosen, size_wh=size_wh)

    return each_frame(image, transpose)


def looked_up(frame: Frame, levels: np.ndarray) -> Frame:
    """Makes C channels of one, with a (C, 256) uint8 table of each level's new value."""
    if not isinstance(frame, PlannedImage):
        indices = frame.reshape(frame.shape[:2]).astype(np.uint8)
        return levels.T[indices].astype(frame.dtype)
    _refuse_finished(frame)
    return replace(frame, levels=levels.tobytes(), channels=len(levels))


def with_noise(frame: Frame, noise: Noise) -> Frame:
    """Returns the image in float32, with noise that is neither rounded nor clipped."""
    planes = channels_of(frame)
    if isinstance(frame, PlannedImage):
        _refuse_finished(frame)
        return replace(frame, noise=noise, is_float=True)
    shape = 1 if noise.is_grey[0] else planes, *frame.shape[:2]
    values = normal_noise(int(noise.seeds[0]), shape) * np.float32(noise.sigma[0])
    noisy = np.atleast_3d(frame).astype(np.float32) + values.transpose(1, 2, 0)
    return noisy.reshape(frame.shape)


def _transposed_rows(frame: Frame) -> np.ndarray:
    if isinstance(frame, PlannedImage) and frame.transposed is not None:
        return frame.transposed
    return np.zeros(len(size_of(frame)), bool)


def _refuse_finished(frame: PlannedImage) -> None:
    if frame.noise is not None or frame.levels is not None:
        raise OffFastPath("a step changes an image after RandomNoise or FormatTrimap")


def _edited(frame: Frame, edit: Edit, size_wh: np.ndarray) -> Frame:
    """Returns an image after a step that gives it this size."""
    if isinstance(frame, PlannedImage):
        _refuse_finished(frame)
        return replace(frame, edits=(*frame.edits, edit), size_wh=size_wh)
    recording = _recorded(Samples.pictures(size_of(frame)), [edit])
    pixels = render(frame, lower(recording, TensorFormat()).steps, 0)
    return pixels.reshape(*pixels.shape[:2], *frame.shape[2:])  # OpenCV drops a lone channel


def _recorded(pictures: Samples, edits: Sequence[Edit]) -> Recording:
    recording = Recording(pictures, Shared())
    for edit in edits:
        edit(Scene(recording))
    return recording
