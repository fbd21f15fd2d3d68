"""Runs a pipeline of built-in steps on many samples at once, which gives pixel plans."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from dali_pipes.views import standalone
from pet_loader._base.devices import pinned, to_device
from pet_loader._base.draws import Draws, drawing_from, draws_at
from pet_loader._io.listing import forget_stale_sizes
from pet_loader.engine._recipe import OffFastPath, Planned
from pet_loader.engine._work import Work
from pet_loader.errors import ImageError
from pet_loader.generative import _crop, _geometry, _values
from pet_loader.generative._finishing import Finishing
from pet_loader.generative._images import PlannedImage, in_memory
from pet_loader.generative._load import LoadImageFromFile
from pet_loader.generative._noise import RandomNoise
from pet_loader.generative._rows import Field, Stored, Varying
from pet_loader.generative._sample import LABEL, as_tensor, packed
from pet_loader.generative._unpaired import UnpairedImageDataset
from pet_loader.generative._wrappers import KeyMapper
from pet_loader.openmmlab import BaseDataset
from pet_loader.openmmlab._toolbox import Collate, Planner, Results, refuse_overrides

Images = Mapping[PlannedImage, torch.Tensor]


class ImagePlanner(Planner):
    """Runs the steps once for a whole chunk, on values that stand for all of its samples."""

    step_types = (
        *(LoadImageFromFile, KeyMapper, RandomNoise),
        *(_geometry.Resize, _geometry.Flip, _geometry.RandomTransposeHW, _geometry.NumpyPad),
        *(_crop.Crop, _crop.FixedCrop, _crop.PairedRandomCrop, _crop.ModCrop, _crop.CropLike),
        *(_crop.CenterCropLongEdge, _crop.RandomCropLongEdge),
        *(_values.SetValues, _values.CopyValues, _values.FormatTrimap),
    )

    def __init__(self, dataset: BaseDataset, steps: list[Any], collate: Collate):
        super().__init__(dataset, steps, collate)
        refuse_overrides(dataset, "get_data_info")
        constants = (step.dictionary for step in steps if isinstance(step, _values.SetValues))
        if any(np.ndim(v) > 1 for each in constants for v in each.values() if hasattr(v, "shape")):
            raise OffFastPath("SetValues holds an image")
        entries = dataset.data_list
        if any(entry.keys() != entries[0].keys() for entry in entries):
            raise OffFastPath("the entries of the dataset differ in their keys")
        self._fields = {key: Field([entry[key] for entry in entries]) for key in entries[0]}
        if not isinstance(dataset, UnpairedImageDataset):
            self._fields["sample_idx"] = Field(dataset._sample_indices())
        elif not dataset.test_mode:
            self._fields[dataset._key_b] = Field(dataset.paths_b)
        # A trial with no samples, which also finds a missing key.
        if not _images_in(self._parts(np.arange(0), draws_at(0, []))):
            raise OffFastPath("PackInputs gets no image")

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        parts = self._parts(items, draws)
        images = _images_in(parts)
        programs = [image.pixel_plan() for image in images]
        steps = {i: step for i, image in enumerate(images) if (step := image.unpacking())}
        copied = _labels(parts[1].get(LABEL)) if self._steps[-1]._wraps_label else {}

        def work_of(rows: slice) -> Work:
            finishing = Finishing(
                steps={position: step.rows(rows) for position, step in steps.items()},
                copied={name: values[rows] for name, values in copied.items()},
            )
            return Work(
                pixels=tuple(program.rows(rows) for program in programs),
                targets=finishing,
                assemble=partial(self._assemble, parts, images, rows, finishing),
            )

        return work_of

    def refuse_joining(self) -> None:
        if isinstance(self._dataset, UnpairedImageDataset):
            raise OffFastPath("an UnpairedImageDataset is part of a ConcatDataset")

    def forget_sizes(self, error: ImageError) -> bool:
        return forget_stale_sizes(self._forget_all_sizes, error)

    def _parts(self, items: np.ndarray, draws: Draws) -> list[Results]:
        """Returns what `PackInputs` keeps of these samples: inputs, data fields and metainfo."""
        dataset = self._dataset
        results: Results = {
            key: in_memory(field, items) if field.holds_images else Stored(field, items)
            for key, field in self._fields.items()
        }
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
        planned: list[PlannedImage],
        rows: slice,
        finishing: Finishing,
        batches: list[torch.Tensor],
        targets: Mapping[str, torch.Tensor],
    ) -> Any:
        columns = {
            image: finishing.pictures(position, image.size_wh[rows], batches, targets)
            for position, image in enumerate(planned)
        }
        samples, convert = [], partial(_on_device, batches[0].device)
        wraps_label = self._steps[-1]._wraps_label
        for number, row in enumerate(range(rows.start, rows.stop)):
            images = {image: column[number] for image, column in columns.items()}
            inputs, data, metainfo = (_of_row(part, row, images) for part in parts)
            data |= {name: standalone(targets[name][number]) for name in finishing.copied}
            samples.append(packed(inputs, data, metainfo, convert, wraps_label=wraps_label))
        return self._collate(samples)


def _labels(labels: Any) -> dict[str, np.ndarray]:
    """Returns the labels that can go to the device in one copy, as a column."""
    if not isinstance(labels, Stored) or not labels.field.holds_integers:
        return {}
    values = [labels.field.values[entry] for entry in labels.entries.tolist()]
    return {LABEL: np.array(values, np.int64)[:, None]}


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


def _on_device(device: torch.device, value: Any) -> Any:
    """Returns an input or a data field. An array from the dataset's entry has to be moved too."""
    value = as_tensor(value)
    if isinstance(value, torch.Tensor) and value.is_cpu and device.type == "cuda":
        return to_device(pinned(value), device, users_too=False, non_blocking=True)
    return value
