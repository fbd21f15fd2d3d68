"""The record that goes with an image, and the sample that holds both."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch

from pet_loader.generative import _tensors
from pet_loader.openmmlab._toolbox import DataElement, Results

LABEL = "gt_label"


class LabelData(DataElement):
    """A class label, under `label`: int64 of shape (1,), or a vector."""

    _toolbox_class = "mmagic.structures.data_sample.LabelData"


class DataSample(DataElement):
    """The data fields and metainfo of one sample or, once stacked, of a batch."""

    _toolbox_class = "mmagic.structures.DataSample"

    @classmethod
    def stack(cls, data_samples: Sequence["DataSample"]) -> Self:
        """Returns one record: tensor fields gain a first axis, and all else becomes lists.

        Tensors that are already the rows of one batch are not copied.
        """
        if not data_samples:
            raise ValueError("There are no data samples to stack.")
        first = data_samples[0]
        for other in data_samples:
            differing = (other._data.keys() ^ first._data) | (other._meta.keys() ^ first._meta)
            if differing:
                raise ValueError(f"Only some of the samples to stack have {sorted(differing)}.")
        stacked = cls(
            metainfo={k: [sample._meta[k] for sample in data_samples] for k in first._meta}
        )
        stacked.set_data(
            {k: _stack(k, [sample._data[k] for sample in data_samples]) for k in first._data}
        )
        vars(stacked)["_count"] = len(data_samples)
        return stacked

    def split(self) -> list[Self]:
        """Undoes `stack`. Tensors are views."""
        count = len(self)
        data = {key: _split_labels(values) for key, values in self._data.items()}
        for key, values in (data | self._meta).items():
            if not isinstance(values, torch.Tensor | list | tuple) or len(values) != count:
                raise ValueError(f"{key} does not have one value for each of {count} samples.")
        samples = [
            type(self)(metainfo={key: values[row] for key, values in self._meta.items()})
            for row in range(count)
        ]
        for row, sample in enumerate(samples):
            sample.set_data({key: values[row] for key, values in data.items()})
        return samples

    def __len__(self) -> int:
        """Returns how many samples were stacked, or 1."""
        return vars(self).get("_count", 1)

    @property
    def is_stacked(self) -> bool:
        """Whether this record came from `stack`."""
        return "_count" in vars(self)

    def _in_toolbox(self, scope: str) -> Any:
        sample = copy.copy(self)
        for key, value in self.items():  # upstream's models expect tensors for numbers
            if key == LABEL and not isinstance(value, LabelData):
                sample.set_data({key: LabelData(label=as_label(value))})
            elif isinstance(value, int | float):
                sample.set_data({key: torch.tensor([value])})
        return DataElement._in_toolbox(sample, scope)


def as_ours(sample: Any) -> DataSample:
    """Returns one of mmengine's records, with the same values, as a `DataSample`."""
    twin = DataSample(metainfo=sample.metainfo)
    for key, value in sample.items():
        is_label = key == LABEL and hasattr(value, "label")
        twin.set_data({key: LabelData(label=value.label) if is_label else value})
    return twin


def in_class_of(record: Any, sample: DataSample) -> Any:
    """Undoes `as_ours`, which `record` was given to."""
    twin = type(record)()
    for key, value in sample.metainfo.items():
        twin.set_field(value, key, field_type="metainfo")
    for key, value in sample.items():
        is_label = isinstance(value, LabelData)
        twin.set_data({key: type(record.get(key))(label=value.label) if is_label else value})
    return twin


def as_label(value: Any) -> torch.Tensor:
    """Returns a class as int64 of shape (1,), and a vector as it is."""
    label = torch.as_tensor(value)
    return label.long()[None] if label.ndim == 0 else label


def packed(
    inputs: Results,
    data: Results,
    metainfo: Results,
    convert: Callable[[Any], Any],
    *,
    wraps_label: bool,
) -> Results:
    """Returns the sample of these parts, with each input and data field converted."""
    inputs = {key: convert(value) for key, value in inputs.items()}
    sample = DataSample(metainfo=metainfo)
    for key, value in data.items():
        is_label = key == LABEL and wraps_label
        value = LabelData(label=convert(as_label(value))) if is_label else convert(value)
        sample.set_data({key: value})
    return {
        "inputs": next(iter(inputs.values())) if len(inputs) == 1 else inputs,
        "data_samples": sample,
    }


def as_tensor(value: Any) -> Any:
    """Returns an image as (C, H, W), and two or more frames as (t, C, H, W). Text stays."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        planes = np.atleast_3d(value).transpose(2, 0, 1) if value.ndim in (2, 3) else value
        return torch.from_numpy(np.array(planes, order="C"))
    if isinstance(value, list) and value:
        frames = list(map(as_tensor, value))
        if all(isinstance(frame, torch.Tensor) for frame in frames):
            return torch.stack(frames) if len(frames) > 1 else frames[0]
    return value


def _split_labels(value: Any) -> Any:
    return [LabelData(label=row) for row in value.label] if isinstance(value, LabelData) else value


def _stack(key: str, values: list[Any]) -> Any:
    if all(isinstance(value, LabelData) for value in values):
        return LabelData(label=_stack(key, [value.label for value in values]))
    if not all(isinstance(value, torch.Tensor) for value in values):
        return values
    if len(shapes := {tuple(value.shape) for value in values}) > 1:
        raise RuntimeError(
            f"{key} cannot be stacked, as it has the shapes {sorted(shapes)}. Resize or crop it, "
            "or set stack_data_sample=False."
        )
    return _tensors.stack(values)
