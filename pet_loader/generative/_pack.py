"""The last step of a pipeline, which turns a results dict into inputs and a data sample."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from pet_loader.generative._sample import DataSample
from pet_loader.openmmlab._arguments import checked, names, warn_of_absent
from pet_loader.openmmlab._transform import BaseTransform, Results

_USUAL_KEYS = "merged", "img"  # a sample has one of them
_FIELDS = {
    "gt": "gt_img",
    "ref": "ref_img",
    **{key: f"gt_{key}" for key in ("merged", "fg", "bg", "alpha")},
    **{key: key for key in ("trimap", "mask", "ori_alpha", "ori_trimap")},
    **{key: key for key in ("img_lq", "ref_lq", "gray")},
}
_METAINFO = (
    *(f"{key}_path" for key in ("img", "gt", "merged", "trimap")),
    *(f"ori_{key}_shape" for key in ("img", "gt", "merged", "trimap")),
    *(f"{key}_channel_order" for key in ("img", "gt", "trimap")),
    *("ori_shape", "img_shape", "img_color_type", "gt_color_type", "sample_idx"),
)


class PackInputs(BaseTransform):
    """Returns `{"inputs", "data_samples"}`, with images as contiguous (C, H, W) tensors.

    Args:
        keys: The inputs. They come as a dict, or as a bare tensor if just one is present.
        meta_keys: Metainfo, beside the usual paths, shapes and channel orders.
        data_keys: Data fields, beside the usual `gt`, `alpha`, `trimap` and so on.
    """

    def __init__(
        self,
        keys: str | Sequence[str] = _USUAL_KEYS,
        meta_keys: str | Sequence[str] = (),
        data_keys: str | Sequence[str] = (),
    ):
        self.keys = checked(self, "keys", keys, names)
        self.meta_keys = checked(self, "meta_keys", meta_keys, names)
        self.data_keys = checked(self, "data_keys", data_keys, names)

    def transform(self, results: Results) -> Results:
        inputs, data, metainfo = self._parts(results)
        return packed(inputs, data, metainfo, as_tensor)

    def _parts(self, results: Results) -> list[Results]:
        """Returns the inputs, the data fields and the metainfo, as they are."""
        is_usual = self.keys == list(_USUAL_KEYS) and any(key in results for key in self.keys)
        warn_of_absent(self, "keys", () if is_usual else self.keys, results)
        warn_of_absent(self, "data_keys", self.data_keys, results)
        chosen = {*self.meta_keys, *self.data_keys}
        fields = {key: name for key, name in _FIELDS.items() if key not in chosen}
        metainfo = [*self.meta_keys, *(key for key in _METAINFO if key not in chosen)]
        return [
            {key: results[key] for key in self.keys if key in results},
            {key: results[key] for key in self.data_keys if key in results}
            | {name: results[key] for key, name in fields.items() if key in results},
            {key: results[key] for key in metainfo if key in results},
        ]


def packed(
    inputs: Results, data: Results, metainfo: Results, convert: Callable[[Any], Any]
) -> Results:
    """Returns the sample of these parts, with each input and data field converted."""
    inputs = {key: convert(value) for key, value in inputs.items()}
    sample = DataSample(metainfo=metainfo)
    sample.set_data({key: convert(value) for key, value in data.items()})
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
