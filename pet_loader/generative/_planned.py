"""Runs a pipeline of built-in steps on many samples at once, which gives pixel plans."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch
from dali_pipes.program import Program
from dali_pipes.views import standalone
from pet_loader._base.draws import drawing_from, draws_at
from pet_loader._io.listing import forget_stale_sizes
from pet_loader._pet.planned import OffFastPath
from pet_loader.engine._work import Batch, Work
from pet_loader.generative._dataset import UnpairedImageDataset
from pet_loader.generative._pack import as_tensor, packed
from pet_loader.generative._rows import Field, PlannedImage, Stored, Varying
from pet_loader.openmmlab._collate import Collate
from pet_loader.openmmlab._dataset import BaseDataset
from pet_loader.openmmlab._fast_path import refuse_overrides
from pet_loader.openmmlab._transform import Results

Images = Mapping[PlannedImage, torch.Tensor]


def planning(dataset: BaseDataset, steps: list[Any], collate: Collate, seed: int) -> dict[str, Any]:
    """Returns the fields of a `Source` that plan batches, or raises `OffFastPath`."""
    refuse_overrides(dataset, "get_data_info")
    planner = _Planner(dataset, steps, collate, seed)
    if not _images_in(planner.parts([], [])):  # with no rows, which also finds a missing key
        raise OffFastPath("PackInputs gets no image that LoadImageFromFile has loaded")
    return {"plan": planner.plan, "on_image_error": partial(forget_stale_sizes, planner.forget)}


class _Planner:
    def __init__(self, dataset: BaseDataset, steps: list[Any], collate: Collate, seed: int):
        self._dataset, self._steps, self._collate, self._seed = dataset, steps, collate, seed
        entries = dataset.data_list
        if any(entry.keys() != entries[0].keys() for entry in entries):
            raise OffFastPath("the entries of the dataset differ in their keys")
        self._fields = {key: Field([entry[key] for entry in entries]) for key in entries[0]}
        if not isinstance(dataset, UnpairedImageDataset):
            self._fields["sample_idx"] = Field(range(len(entries)))
        elif not dataset.test_mode:
            self._fields[dataset._key_b] = Field(dataset.paths_b)

    def parts(self, items: Sequence[int], places: Sequence[int]) -> list[Results]:
        """Returns what `PackInputs` keeps of these samples."""
        dataset, entries = self._dataset, np.array(items, np.int64)
        results: Results = {key: Stored(field, entries) for key, field in self._fields.items()}
        with drawing_from(draws_at(self._seed, places)):
            if isinstance(dataset, UnpairedImageDataset) and not dataset.test_mode:
                results[dataset._key_b] = Stored(self._fields[dataset._key_b], dataset._draw_b())
            for step in self._steps[:-1]:
                results = step(results)
        parts = self._steps[-1]._parts(results)
        if _images_in(parts[2]):
            raise OffFastPath("PackInputs has an image among its meta_keys")
        return parts

    def plan(self, batches: Sequence[Batch]) -> Iterator[Work]:
        parts = self.parts(
            [item for batch in batches for item in batch.items],
            [place for batch in batches for place in batch.places],
        )
        plans = {image: image.pixel_plan() for image in _images_in(parts)}
        for span in pairwise(accumulate((len(batch.items) for batch in batches), initial=0)):
            yield Work(
                pixels=tuple(plan.rows(slice(*span)) for plan in plans.values()),
                targets=_NoTargets(),
                assemble=partial(self._assemble, parts, plans, range(*span)),
            )

    def forget(self) -> bool:
        """Drops the cached sizes, and tells whether there were any."""
        known = [field.sizes for field in self._fields.values() if field.sizes is not None]
        for sizes in known:
            sizes.forget()
        return bool(known)

    def _assemble(
        self,
        parts: list[Results],
        plans: Mapping[PlannedImage, Program],
        rows: range,
        batches: list[torch.Tensor],
        _: object,
    ) -> Any:
        columns = {}
        for image, batch in zip(plans, batches, strict=True):
            sizes = image.size_wh[rows.start : rows.stop].tolist()
            columns[image] = [_unpadded(*pair) for pair in zip(batch.unbind(), sizes, strict=True)]
        samples, convert = [], partial(_on_device, batches[0].device)
        for position, row in enumerate(rows):
            images = {image: column[position] for image, column in columns.items()}
            inputs, data, metainfo = (_of_row(part, row, images) for part in parts)
            samples.append(packed(inputs, data, metainfo, convert))
        return self._collate(samples)


class _NoTargets:
    def tasks(self, *, kernels: bool) -> Sequence[Callable[[], Any]]:
        return ()

    def on_host(self, loaded: list[Any], images: list[torch.Tensor]) -> Mapping[str, np.ndarray]:
        return {}

    def on_device(
        self, loaded: list[Any], images: list[torch.Tensor], device: torch.device, launch: Launch
    ) -> Arena:
        return Arena({}, device)


def _images_in(value: Any) -> list[PlannedImage]:
    """Returns the distinct images in nested dicts and lists."""
    if not isinstance(value, dict | list):
        return [value] if isinstance(value, PlannedImage) else []
    inner = value.values() if isinstance(value, dict) else value
    return list(dict.fromkeys(image for own in inner for image in _images_in(own)))


def _of_row(value: Any, row: int, images: Images) -> Any:
    if isinstance(value, PlannedImage):
        return images[value]
    if isinstance(value, Varying):
        return copy.deepcopy(value.of_row(row))
    if isinstance(value, dict):
        return {key: _of_row(own, row, images) for key, own in value.items()}
    return [_of_row(own, row, images) for own in value] if isinstance(value, list) else value


def _unpadded(image: torch.Tensor, size_wh: list[int]) -> torch.Tensor:
    width, height = size_wh
    fills_its_place = image.shape[1:] == (height, width)
    return standalone(image if fills_its_place else image[:, :height, :width].contiguous())


def _on_device(device: torch.device, value: Any) -> Any:
    """Returns an input or a data field. An array from the dataset's entry has to be moved too."""
    value = as_tensor(value)
    if isinstance(value, torch.Tensor) and value.is_cpu and device.type == "cuda":
        return value.pin_memory().to(device, non_blocking=True)
    return value
