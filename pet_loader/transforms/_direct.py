"""Plans and executes transforms for one image and target that the caller holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from dali_pipes.kernels.erase import erase_on_host
from dali_pipes.program import Program, TensorFormat
from pet_loader._cpu.pasting import Composer
from pet_loader._cpu.render import render, render_into
from pet_loader._io.depth import warn_of_depth
from pet_loader._io.images import to_rgb
from pet_loader._plan.lowering import lower
from pet_loader._plan.recording import Recording, Shared
from pet_loader._plan.samples import Samples
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.structures import KeypointsInstance
from pet_loader.transforms._direct_instance import instance_recording, updated_instance
from pet_loader.transforms._direct_target import HeldTarget
from pet_loader.transforms._direct_tensors import HeldTensors, holds_tv_tensors, is_tv_tensor


@dataclass(frozen=True)
class _Lender:
    """A dataset whose item is being transformed. Its samples have their items in place of paths."""

    dataset: Any
    item: int
    pool: np.ndarray | None  # the items that it lends, if not all

    def _samples(self, items: np.ndarray) -> Samples:
        items = items if self.pool is None else self.pool[items].astype(np.int64)
        return replace(self.dataset._samples(items), paths=items.astype(object), arrays=None)

    def _member_ranges(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.pool is None:
            return self.dataset._member_ranges(items)
        return np.zeros_like(items), np.full_like(items, len(self.pool))

    def pixels(self, item: int, size_wh: tuple[int, ...]) -> np.ndarray:
        image = self.dataset.pull_image(item)
        if _size_of(image) != size_wh:
            raise ConfigError(
                f"{type(self.dataset).__name__}.pull_image({item}) gives an image of "
                f"{_size_of(image)}, but that item's targets are for {size_wh}."
            )
        return _pixels_of(image)


_lender: ContextVar[_Lender | None] = ContextVar("lender", default=None)
_pool: ContextVar[tuple[object, np.ndarray | None]] = ContextVar("pool", default=(None, None))


@contextmanager
def lending_only(dataset: object, items: np.ndarray) -> Iterator[None]:
    """Makes a dataset, in this thread, lend none but these of its items."""
    token = _pool.set((dataset, items))
    try:
        yield
    finally:
        _pool.reset(token)


@contextmanager
def lending(dataset: Any, item: int) -> Iterator[None]:
    """Lets the direct calls on a dataset's item, in this thread, draw its other items."""
    limited, pool = _pool.get()
    token = _lender.set(_Lender(dataset, item, pool if limited is dataset else None))
    try:
        yield
    finally:
        _lender.reset(token)


class DirectCall:
    """A one-row `scene` for an image and its target, and their results once it is planned.

    Args:
        image: A PIL image, an (H, W, 3) array or a (3, H, W) tensor.
        target: Its target, or None.
        bgr: Whether an array is one of SSD's, which are BGR and may be normalised already.
    """

    def __init__(self, image: Any, target: Any, *, bgr: bool):
        bgr = bgr and isinstance(image, np.ndarray) and image.ndim == 3
        if bgr:
            normalised = image.dtype.kind == "f"
            image = torch.tensor(image).permute(2, 0, 1).float() if normalised else image[..., ::-1]
        self._levels = (
            image if is_tv_tensor(image, "Image") and image.dtype == torch.uint8 else None
        )
        if self._levels is not None:
            image = image.permute(1, 2, 0).numpy()
        self._image, self._target, self._lender = image, target, _lender.get()
        size_wh = np.array([_size_of(image)])
        form = TensorFormat() if isinstance(image, torch.Tensor) else None
        shared = Shared(dataset=self._lender, format=form, as_bgr_array=bgr)
        if isinstance(target, KeypointsInstance):
            self._recording = instance_recording(size_wh, target, shared)
        else:
            if holds_tv_tensors(target):
                partners = self._lender and self._lender.dataset._schema.partners
                self._target = HeldTensors(target, size_wh, partners)
            else:
                self._target = HeldTarget(target, size_wh)
            items = None if self._lender is None else np.array([self._lender.item])
            self._recording = Recording(self._target.samples, shared, items, clips=False)
        self.scene = Scene(self._recording)

    def image(self) -> Any:
        """Returns the transformed image: in the form that is planned, else in the one given."""
        image, shared = self._image, self._recording.shared
        if shared.format is not None:
            tensor = self._tensor(shared.format)
            if shared.erased is not None:
                planes = tensor.cpu().numpy().copy()
                erase_on_host(planes[None], shared.erased)
                tensor = torch.from_numpy(planes).to(tensor.device)
            return tensor.permute(1, 2, 0).contiguous().numpy() if shared.as_bgr_array else tensor
        if not self._recording.steps and not shared.as_bgr_array:
            return image if self._levels is None else self._levels
        pixels, composer = self._composed(lower(self._recording, TensorFormat()))
        pixels = render(pixels, composer.rest, 0)
        if self._levels is not None:
            return type(self._levels)(np.ascontiguousarray(pixels.transpose(2, 0, 1)))
        if shared.as_bgr_array or not isinstance(image, Image.Image):
            return np.array(pixels[..., :: -1 if shared.as_bgr_array else 1], order="C")
        return Image.fromarray(pixels)

    def target(self) -> Any:
        """Returns the transformed target."""
        if (instances := self._recording.shared.instances) is not None:
            return updated_instance(self._target, self._recording, instances)
        return self._target.after(self._recording)

    def _composed(self, program: Program) -> tuple[np.ndarray, Composer]:
        def read(source: int) -> np.ndarray:
            if source == 0 or self._lender is None:
                return _pixels_of(self._image)
            size_wh = tuple(program.source_wh[source].tolist())
            return self._lender.pixels(int(program.paths[source]), size_wh)

        composer = Composer(program)
        return composer.compose(0, read)[0], composer

    def _tensor(self, form: TensorFormat) -> torch.Tensor:
        image = self._image
        if isinstance(image, torch.Tensor):
            mean, std = torch.tensor([form.mean, form.std], device=image.device)[..., None, None]
            return ((image if form.bgr else image.flip(0)) - mean) / std
        planes = np.empty((3, *self._recording.size_wh[0, ::-1]), np.float32)
        pixels, composer = self._composed(lower(self._recording, form))
        render_into(planes, pixels, composer.rest, 0, form)
        return torch.from_numpy(planes)


def _pixels_of(image: Image.Image | np.ndarray) -> np.ndarray:
    if not isinstance(image, Image.Image):
        return np.ascontiguousarray(image)
    warn_of_depth(getattr(image, "filename", "") or f"<{image.mode} image>", image)
    return to_rgb(image)


def _size_of(image: Any) -> tuple[int, int]:
    if isinstance(image, Image.Image):
        return image.size
    if isinstance(image, torch.Tensor) and image.ndim == 3 and len(image) == 3:
        return image.shape[2], image.shape[1]
    if isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,):
        return image.shape[1], image.shape[0]
    raise TypeError(
        "A transform takes a PIL image, an (H, W, 3) uint8 array or a (3, H, W) tensor, got "
        f"{type(image).__name__} {getattr(image, 'dtype', '')} {getattr(image, 'shape', '')}."
    )
