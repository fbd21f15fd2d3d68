"""Runs a pipeline of built-in steps on many samples at once, which gives pixel plans."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.program import Program
from dali_pipes.views import standalone
from pet_loader._base.devices import pinned, to_device
from pet_loader._base.draws import Draws, drawing_from, draws_at
from pet_loader._io.listing import forget_stale_sizes
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.engine._work import TargetWork, Work
from pet_loader.errors import ImageError
from pet_loader.generative._dataset import UnpairedImageDataset
from pet_loader.generative._geometry import Crop, Flip, Resize
from pet_loader.generative._load import LoadImageFromFile
from pet_loader.generative._rows import Field, PlannedImage, Stored, Varying
from pet_loader.generative._sample import as_tensor, packed
from pet_loader.generative._wrappers import KeyMapper
from pet_loader.openmmlab import BaseDataset
from pet_loader.openmmlab._toolbox import Collate, Planner, Results, refuse_overrides

Images = Mapping[PlannedImage, torch.Tensor]


class ImagePlanner(Planner):
    """Runs the steps once for a whole chunk, on values that stand for all of its samples."""

    step_types = LoadImageFromFile, Resize, Crop, Flip, KeyMapper

    def __init__(self, dataset: BaseDataset, steps: list[Any], collate: Collate):
        super().__init__(dataset, steps, collate)
        refuse_overrides(dataset, "get_data_info")
        entries = dataset.data_list
        if any(entry.keys() != entries[0].keys() for entry in entries):
            raise OffFastPath("the entries of the dataset differ in their keys")
        self._fields = {key: Field([entry[key] for entry in entries]) for key in entries[0]}
        if not isinstance(dataset, UnpairedImageDataset):
            self._fields["sample_idx"] = Field(range(len(entries)))
        elif not dataset.test_mode:
            self._fields[dataset._key_b] = Field(dataset.paths_b)
        # A trial with no samples, which also finds a missing key.
        if not _images_in(self._parts(np.arange(0), draws_at(0, []))):
            raise OffFastPath("PackInputs gets no image that LoadImageFromFile has loaded")

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        parts = self._parts(items, draws)
        plans = {image: image.pixel_plan() for image in _images_in(parts)}

        def work_of(rows: slice) -> Work:
            return Work(
                pixels=tuple(plan.rows(rows) for plan in plans.values()),
                targets=_NoTargets(),
                assemble=partial(self._assemble, parts, plans, range(rows.start, rows.stop)),
            )

        return work_of

    def forget_sizes(self, error: ImageError) -> bool:
        return forget_stale_sizes(self._forget_all_sizes, error)

    def _parts(self, items: np.ndarray, draws: Draws) -> list[Results]:
        """Returns what `PackInputs` keeps of these samples: inputs, data fields and metainfo."""
        dataset = self._dataset
        results: Results = {key: Stored(field, items) for key, field in self._fields.items()}
        with drawing_from(draws):
            if isinstance(dataset, UnpairedImageDataset) and not dataset.test_mode:
                results[dataset._key_b] = Stored(self._fields[dataset._key_b], dataset._draw_b())
            for step in self._steps[:-1]:
                results = step(results)
        inputs, data, metainfo = self._steps[-1]._parts(results)
        if _images_in(metainfo):
            raise OffFastPath("PackInputs has an image among its meta_keys")
        return [inputs, data, metainfo]

    def _forget_all_sizes(self) -> bool:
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
        for number, row in enumerate(rows):
            images = {image: column[number] for image, column in columns.items()}
            inputs, data, metainfo = (_of_row(part, row, images) for part in parts)
            samples.append(packed(inputs, data, metainfo, convert))
        return self._collate(samples)


class _NoTargets(TargetWork):
    """The images are all there is to make."""


def _images_in(value: Any) -> list[PlannedImage]:
    """Returns the distinct images in nested dicts and lists."""
    if not isinstance(value, dict | list):
        return [value] if isinstance(value, PlannedImage) else []
    inner = value.values() if isinstance(value, dict) else value
    return list(dict.fromkeys(image for item in inner for image in _images_in(item)))


def _of_row(value: Any, row: int, images: Images) -> Any:
    if isinstance(value, PlannedImage):
        return images[value]
    if isinstance(value, Varying):
        return copy.deepcopy(value.of_row(row))
    if isinstance(value, dict):
        return {key: _of_row(item, row, images) for key, item in value.items()}
    return [_of_row(item, row, images) for item in value] if isinstance(value, list) else value


def _unpadded(image: torch.Tensor, size_wh: list[int]) -> torch.Tensor:
    width, height = size_wh
    is_unpadded = image.shape[1:] == (height, width)
    return standalone(image if is_unpadded else image[:, :height, :width].contiguous())


def _on_device(device: torch.device, value: Any) -> Any:
    """Returns an input or a data field. An array from the dataset's entry has to be moved too."""
    value = as_tensor(value)
    if isinstance(value, torch.Tensor) and value.is_cpu and device.type == "cuda":
        return to_device(pinned(value), device, users_too=False, non_blocking=True)
    return value
