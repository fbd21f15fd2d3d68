"""The last step of a pipeline, which turns a results dict into inputs and a data sample."""

from collections.abc import Sequence

from pet_loader.generative._planned import ImagePlanner
from pet_loader.generative._sample import LABEL, as_tensor, packed
from pet_loader.openmmlab._toolbox import PackingStep, Results, checked, names, warn_of_absent

_USUAL_KEYS = "merged", "img"  # a sample has one of them
_FIELDS = {
    "gt": "gt_img",
    "ref": "ref_img",
    **{key: f"gt_{key}" for key in ("merged", "fg", "bg", "alpha")},
    **{key: key for key in ("trimap", "mask", "ori_alpha", "ori_trimap")},
    **{key: key for key in ("img_lq", "ref_lq", "gray", "cropped_img", "pred_img")},
    **{key: key for key in (LABEL, "gt_heatmap", "gt_unsharp", "gt_rgb")},
    **{key: key for key in ("prompt", "latent", "feats")},
}
_METAINFO = (
    *(f"{key}_path" for key in ("img", "gt", "merged", "trimap")),
    *(f"ori_{key}_shape" for key in ("img", "gt", "merged", "trimap")),
    *(f"{key}_channel_order" for key in ("img", "gt", "trimap")),
    *("ori_shape", "img_shape", "img_color_type", "gt_color_type", "sample_idx"),
    *("num_input_frames", "num_output_frames", "mask_bbox", "empty_box", "coord", "cell"),
)


class PackInputs(PackingStep):
    """Returns `{"inputs", "data_samples"}`, with images as contiguous (C, H, W) tensors.

    Args:
        keys: The inputs. They come as a dict, or as a bare tensor if just one is present.
        meta_keys: Metainfo, beside the usual paths, shapes and channel orders.
        data_keys: Data fields, beside the usual `gt`, `alpha`, `trimap` and so on.
    """

    _planner_type = ImagePlanner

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
        return packed(inputs, data, metainfo, as_tensor, wraps_label=self._wraps_label)

    @property
    def _wraps_label(self) -> bool:
        """Whether `gt_label` becomes `LabelData`. One that `data_keys` names stays as it is."""
        return LABEL not in self.data_keys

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
