"""Turns a collated batch into a model's input, and a model's output back into images."""

import copy
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import torch

from pet_loader._base import checks
from pet_loader._base.devices import map_leaves, to_device
from pet_loader.errors import ConfigError
from pet_loader.generative import _channels, _padding, _tensors
from pet_loader.generative._sample import DataSample, as_ours, in_class_of
from pet_loader.openmmlab._toolbox import ChecksHooks, checked, names, warn_once

Numbers = float | Sequence[float] | None
Keys = str | Sequence[str] | None
Samples = DataSample | Sequence[DataSample] | None


class DataPreprocessor(ChecksHooks, torch.nn.Module):
    """Converts the channel order of a batch, normalises it, and pads it at the right and bottom.

    Until it is moved with `to` or `cuda`, it works wherever the batch is. It never reads a value
    back from a GPU, and changes neither the caller's tensors nor the caller's samples.

    Args:
        mean: One or three values, in the order after conversion. None, with `std` None too, turns
            normalising off.
        std: Likewise.
        pad_size_divisor: What height and width become multiples of.
        pad_value: A list of images is padded with it before normalising, and a tensor after.
        pad_mode: "constant", "reflect", "replicate" or "circular".
        non_image_keys: Inputs, beside "noise", that are only stacked.
        non_concentate_keys: Further inputs whose equal values become one. Also spelled
            `non_concatenate_keys`.
        output_channel_order: "RGB", "BGR", or None to convert nothing.
        data_keys: The samples' fields to process. They are never padded.
        input_view: The shape in which `forward` broadcasts `mean` and `std`.
        output_view: The same for `destruct`.
        stack_data_sample: Whether the samples come out as one stacked `DataSample`.
    """

    # Subclasses may replace these two.
    _NON_IMAGE_KEYS: Sequence[str] = ("noise",)
    _NON_CONCATENATE_KEYS: Sequence[str] = "num_batches", "mode", "sample_kwargs", "eq_cfg"
    _method_to_override = "forward"

    mean: torch.Tensor | None
    std: torch.Tensor | None
    _anchor: torch.Tensor

    def __init__(
        self,
        mean: Numbers = 127.5,
        std: Numbers = 127.5,
        pad_size_divisor: int = 1,
        pad_value: float = 0,
        pad_mode: str = "constant",
        non_image_keys: Keys = None,
        non_concentate_keys: Keys = None,
        output_channel_order: str | None = None,
        data_keys: Keys = "gt_img",
        input_view: Sequence[int] | None = None,
        output_view: Sequence[int] | None = None,
        stack_data_sample: bool = True,
        *,
        non_concatenate_keys: Keys = None,
    ):
        super().__init__()
        for key, given, check in ("mean", mean, checks.number()), ("std", std, checks.positive):
            values = checked(self, key, given, checks.optional(checks.many(check)))
            if values is not None and len(values) not in (1, 3):
                raise ConfigError(f"{key} has 1 or 3 values, got {given!r}.")
            tensor = None if values is None else torch.tensor(values).view(-1, 1, 1)
            self.register_buffer(key, tensor, persistent=False)
        if (self.mean is None) != (self.std is None):
            raise ConfigError(f"Give both mean and std, or neither; got {mean!r} and {std!r}.")
        self._is_for_unit_pixels = self.std is not None and bool((self.std < 1).all())
        self.register_buffer("_anchor", torch.empty(0), persistent=False)
        order = checks.optional(checks.choice("RGB", "BGR"))
        view = checks.optional(checks.many(checks.integer(-1)))
        self.pad_size_divisor = checked(
            self, "pad_size_divisor", pad_size_divisor, checks.integer(1)
        )
        self.pad_value = checked(self, "pad_value", pad_value, checks.number())
        self.pad_mode = checked(self, "pad_mode", pad_mode, checks.choice(*_padding.MODES))
        self.output_channel_order = checked(
            self, "output_channel_order", output_channel_order, order
        )
        self.data_keys = checked(self, "data_keys", data_keys, names)
        self.input_view = checked(self, "input_view", input_view, view)
        self.output_view = checked(self, "output_view", output_view, view)
        self.stack_data_sample = checked(
            self, "stack_data_sample", stack_data_sample, checks.boolean
        )
        self._non_image = set(self._NON_IMAGE_KEYS)
        self._non_image.update(checked(self, "non_image_keys", non_image_keys, names))
        self._non_concatenate = set(self._NON_CONCATENATE_KEYS)
        for keys in non_concentate_keys, non_concatenate_keys:
            self._non_concatenate.update(checked(self, "non_concentate_keys", keys, names))
        self._sent_to_host = False
        self._logged: set[str] = set()

    @property
    def device(self) -> torch.device:
        """Where the module has been moved."""
        return self._anchor.device

    def to(self, *arguments: Any, **options: Any) -> Self:
        given = (*arguments, options.get("device"))
        self._sent_to_host |= any(isinstance(argument, str | torch.device) for argument in given)
        return super().to(*arguments, **options)

    def cpu(self) -> Self:
        return self.to("cpu")

    def cast_data(self, data: Any) -> Any:
        """Returns the data with its tensors on this module's device, if one has been chosen."""
        device = self.device
        if device.type == "cpu" and not self._sent_to_host:
            return data
        return to_device(data, device, users_too=False, non_blocking=device.type == "cuda")

    def forward(self, data: Mapping[str, Any], training: bool = False) -> dict[str, Any]:
        """Returns `inputs` and `data_samples`, ready for a model.

        Args:
            data: Has `inputs`, which are a tensor, a list of tensors, a dict of either, or a list
                of dicts; and perhaps `data_samples`, one for each image. mmengine's records come
                back in their own class.
            training: If true, the `data_keys` fields are converted and normalised like the inputs.
                If false, they only become BGR.
        """
        given = data.get("data_samples")
        first = given[0] if isinstance(given, list | tuple) and given else given
        result = self._process(self.cast_data(dict(data)), training)
        if _is_foreign(first):
            samples, restore = result["data_samples"], partial(in_class_of, first)
            result["data_samples"] = map_leaves(samples, restore)
        return result

    def destruct(
        self,
        outputs: torch.Tensor,
        data_samples: Samples = None,
        key: str = "img",
        *,
        same_padding: bool = True,
    ) -> Any:
        """Returns a model's output as BGR in 0..255, without padding, and not rounded.

        Args:
            outputs: A batch, or with one plain sample a single image.
            data_samples: What `forward` returned, or one of them.
            key: The input or field whose channel order the outputs have.
            same_padding: If true, a whole batch loses the first sample's padding. If false, each
                image loses its own, and the result is a list.
        """
        if self.mean is not None:
            mean, std = self._broadcast(outputs, self.output_view)
            outputs = outputs * std + mean
        orders = _each(data_samples, f"{key}_output_channel_order")
        order = _channels.agreed({stated or "BGR" for stated in orders or [None]}, key)
        outputs = self._convert(outputs, order, "BGR")[0].clamp(0, 255)
        return self._destruct_padding(outputs, data_samples, same_padding)

    def _process(self, data: dict[str, Any], training: bool) -> dict[str, Any]:
        samples = [copy.copy(sample) for sample in _listed(data.get("data_samples"))]
        inputs = self._inputs(data["inputs"], samples)
        if not samples:
            return data | {"inputs": inputs, "data_samples": None}
        if not self.stack_data_sample:
            for sample in samples:
                sample.set_metainfo(self._fields(sample, [sample], training))
            return data | {"inputs": inputs, "data_samples": samples}
        stacked = DataSample.stack(samples)
        facts = self._fields(stacked, samples, training)
        stacked.set_metainfo({key: [value] * len(samples) for key, value in facts.items()})
        return data | {"inputs": inputs, "data_samples": stacked}

    def _destruct_padding(
        self, batch_tensor: torch.Tensor, data_samples: Samples, same_padding: bool = True
    ) -> Any:
        paddings = _each(data_samples, "padding_size")
        if same_padding or _is_single(data_samples):
            return _padding.trim(batch_tensor, paddings[0] if paddings else None)
        paddings = paddings or [None] * len(batch_tensor)
        _check_count(len(paddings), len(batch_tensor))
        return list(map(_padding.trim, batch_tensor, paddings))

    def _inputs(self, inputs: Any, samples: list[DataSample]) -> Any:
        if isinstance(inputs, list | tuple) and inputs and isinstance(inputs[0], Mapping):
            inputs = {key: [sample[key] for sample in inputs] for key in inputs[0]}
        paddings: dict[str, list[list[int]]] = {}
        if isinstance(inputs, Mapping):
            result = {
                key: self._entry(key, value, samples, paddings) for key, value in inputs.items()
            }
        elif isinstance(inputs, torch.Tensor | list | tuple):
            result = self._entry("img", inputs, samples, paddings)
        else:
            raise ValueError(
                f"inputs are a tensor, a dict, or a list of either, got {inputs!r:.80}."
            )
        if len({str([row[-2:] for row in rows]) for rows in paddings.values()}) > 1:
            raise ValueError(f"The images of a sample need different padding: {paddings}.")
        if paddings:
            rows = next(iter(paddings.values()))
            sizes = torch.tensor(rows, dtype=torch.float32, device="cpu")
            for sample, size in zip(samples, sizes, strict=True):
                sample.set_metainfo({"padding_size": size})
        return result

    def _entry(
        self, key: str, value: Any, samples: list[DataSample], paddings: dict[str, list[list[int]]]
    ) -> Any:
        """Returns one input, and notes an image's padding."""
        if isinstance(value, list | tuple):
            if key in self._non_concatenate and value:
                if any(item is not value[0] and item != value[0] for item in value):
                    raise ValueError(f"{key} must be the same for a whole batch, got {value!r}.")
                return value[0]
            if not value or not all(isinstance(item, torch.Tensor) for item in value):
                raise ValueError(
                    f"{key} must be a list of tensors, or one of non_concentate_keys; got "
                    f"{value!r:.80}."
                )
            if key in self._non_image:
                return torch.stack(list(value))
        elif key in self._non_image or not isinstance(value, torch.Tensor):
            return value
        value, paddings[key] = self._images(key, value, samples)
        return value

    def _images(
        self, key: str, images: Any, samples: list[DataSample]
    ) -> tuple[torch.Tensor, list[list[int]]]:
        is_tensor = isinstance(images, torch.Tensor)
        each = [images] if is_tensor else images
        shapes = sorted({tuple(image.shape) for image in each})
        most_axes = 5 if is_tensor else 4
        if len({shape[:-2] for shape in shapes}) > 1 or not 3 <= len(shapes[0]) <= most_axes:
            raise ValueError(
                f"{key} must hold (C, H, W) or (t, C, H, W) images with equal t and C, but has the "
                f"shapes {shapes}."
            )
        count = 1 if is_tensor and images.ndim == 3 else len(images)
        if not samples:
            samples += [DataSample() for _ in range(count)]
        _check_count(len(samples), count)

        size = _padding.padded_size(each, self.pad_size_divisor)
        leading = [0] if is_tensor else [0] * (len(shapes[0]) - 2)
        paddings = [
            [*leading, size[0] - image.shape[-2], size[1] - image.shape[-1]] for image in each
        ]
        how = size, self.pad_mode, self.pad_value
        if not is_tensor:
            images = _tensors.stack([_padding.pad(image, *how) for image in images])
        order = _channels.source_order(images, key, samples)
        images, order = self._convert(images, order, self.output_channel_order)
        for sample in samples:
            sample.set_metainfo({f"{key}_output_channel_order": order})
        return _padding.pad(self._normalize(images), *how), paddings * (count if is_tensor else 1)

    def _fields(
        self, record: DataSample, samples: list[DataSample], training: bool
    ) -> dict[str, Any]:
        """Processes the `data_keys` of one sample or a stack. Returns the metainfo of each."""
        facts: dict[str, Any] = {}
        for key in self.data_keys:
            if (images := record.get(key)) is None:
                self._log_once(f"The data samples have no {key}, which is one of data_keys.")
                continue
            if not isinstance(images, torch.Tensor):
                raise ValueError(f"{key} is one of data_keys, but holds {images!r:.80}.")
            order = _channels.source_order(images, key, samples)
            target = self.output_channel_order if training else "BGR"
            images, order = self._convert(images, order, target)
            record.set_data({key: self._scale_field(images) if training else images})
            facts |= {
                f"{key}_enable_norm": self.mean is not None,
                f"{key}_output_channel_order": order,
                f"{key}_mean": self.mean,
                f"{key}_std": self.std,
            }
        return facts

    def _scale_field(self, images: torch.Tensor) -> torch.Tensor:
        return self._normalize(images)

    def _normalize(self, images: torch.Tensor) -> torch.Tensor:
        if self.mean is None:
            return images
        if self._is_for_unit_pixels and images.dtype == torch.uint8:
            problem = (
                "and std are for pixels from 0 to 1, but these go to 255. Multiply both by 255."
            )
            warn_once(self, "mean", problem, "config")
        return _tensors.normalize(images, *self._broadcast(images, self.input_view))

    def _broadcast(self, images: torch.Tensor, view: Sequence[int] | None) -> list[torch.Tensor]:
        """Returns mean and std, in a shape and on a device that fit the images."""
        constants = [constant for constant in (self.mean, self.std) if constant is not None]
        if view is None:
            axis = _channels.channel_axis(images)
            view = [-1] + [1] * (images.ndim - axis - 1)
            if max(map(len, constants)) == 3 and images.shape[axis] != 3:
                raise ValueError(
                    f"mean and std are for 3 channels, but the images have {images.shape[axis]}."
                )
        return [
            constant.to(images.device, non_blocking=constant.is_cpu).view(view)
            for constant in constants
        ]

    def _convert(
        self, images: torch.Tensor, source: str, target: str | None
    ) -> tuple[torch.Tensor, str]:
        if source == _channels.SINGLE and target is not None:
            self._log_once("Images of a single channel have no channel order to convert.")
        return _channels.convert(images, source, target)

    def _log_once(self, message: str) -> None:
        if message not in self._logged:
            self._logged.add(message)
            logging.getLogger("pet_loader").warning(message)


def _is_foreign(sample: Any) -> bool:
    """Tells whether a sample is one of mmengine's records."""
    return hasattr(type(sample), "set_field")


def _is_single(samples: Any) -> bool:
    """Tells whether this is the record of one sample, and no batch."""
    if _is_foreign(samples):  # a stack of them has a list for every fact
        facts = samples.metainfo_values()
        return not facts or not all(isinstance(fact, list) for fact in facts)
    return isinstance(samples, DataSample) and not samples.is_stacked


def _listed(samples: Any) -> list[DataSample]:
    if _is_single(samples):
        samples = [samples]
    elif hasattr(samples, "split"):
        samples = samples.split()
    return [as_ours(sample) if _is_foreign(sample) else sample for sample in samples or ()]


def _each(samples: Any, key: str) -> list[Any]:
    """Returns each sample's value of a key, or None where it has none."""
    if isinstance(samples, list | tuple | None):
        return [sample.get(key) for sample in samples or ()]
    return [samples.get(key)] if _is_single(samples) else samples.get(key, [])


def _check_count(samples: int, images: int) -> None:
    if samples != images:
        raise ValueError(f"There are {samples} data samples for {images} images.")
