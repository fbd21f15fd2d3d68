"""The preprocessor of matting models."""

from typing import Any

import torch

from pet_loader._base import checks
from pet_loader.generative._preprocessor import DataPreprocessor, Numbers
from pet_loader.generative._sample import DataSample
from pet_loader.openmmlab._toolbox import checked

_RESCALE = "rescale_to_zero_one"


class MattorPreprocessor(DataPreprocessor):
    """Appends each sample's `trimap` to its normalised image, as 1 or 3 more channels.

    In training `gt_fg`, `gt_bg`, `gt_merged` and `gt_alpha` are divided by 255. In evaluation a
    batch has one sample. `proc_trimap` is "rescale_to_zero_one" or "as_is".
    """

    def __init__(
        self,
        mean: Numbers = (123.675, 116.28, 103.53),
        std: Numbers = (58.395, 57.12, 57.375),
        output_channel_order: str | None = "RGB",
        proc_trimap: str = _RESCALE,
        stack_data_sample: bool = True,
    ):
        super().__init__(
            mean,
            std,
            output_channel_order=output_channel_order,
            data_keys=["gt_fg", "gt_bg", "gt_merged", "gt_alpha"],
            stack_data_sample=stack_data_sample,
        )
        kinds = checks.choice(_RESCALE, "as_is", "as-is")
        self.proc_trimap = checked(self, "proc_trimap", proc_trimap, kinds)

    def _process(self, data: dict[str, Any], training: bool) -> dict[str, Any]:
        """Returns float32 `inputs` of shape (N, 4 or 6, H, W), and the `data_samples`."""
        result = super()._process(data, training)
        images, samples = result["inputs"], result["data_samples"]
        if not isinstance(images, torch.Tensor) or images.ndim != 4:
            raise ValueError("The inputs of matting are one (C, H, W) image for each sample.")
        if not training and len(images) != 1:
            raise ValueError(f"Matting is evaluated in batches of 1, got {len(images)} samples.")
        if not isinstance(samples, DataSample):
            samples = DataSample.stack(
                [DataSample(trimap=sample.get("trimap")) for sample in samples]
            )
        trimaps = samples.get("trimap")
        if not isinstance(trimaps, torch.Tensor):
            raise ValueError("Every data sample needs a trimap tensor.")
        if trimaps.shape[2:] != images.shape[2:] or trimaps.shape[1] not in (1, 3):
            raise ValueError(
                f"A trimap has 1 or 3 channels and its image's size {tuple(images.shape[2:])}, got "
                f"the shape {tuple(trimaps.shape[1:])}."
            )
        trimaps = trimaps / 255 if self.proc_trimap == _RESCALE else trimaps
        return result | {"inputs": torch.cat([images.float(), trimaps.float()], 1)}

    def _scale_field(self, images: torch.Tensor) -> torch.Tensor:
        return images / 255
