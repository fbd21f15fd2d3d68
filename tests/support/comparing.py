"""Compares batches, targets and pixels."""

import numpy as np
import simulation
import torch

from pet_loader.structures import (
    BoxList,
    DenseposeUVs,
    ImageContainer,
    Keypoints,
    Label,
    Parsing,
    SegmentationMask,
    SemanticSegmentation,
)


def plain(value):
    """Returns a target, or a batch's targets, as nested lists and host tensors."""
    if isinstance(value, ImageContainer | dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, BoxList):
        return [value.size, plain(value.bbox), plain(value.extra_fields)]
    if isinstance(value, Parsing | SemanticSegmentation):
        return [value.size, plain(value._maps)]
    if isinstance(value, DenseposeUVs):
        return [value.size, value.flip, plain(value.to_tensors())]
    if isinstance(value, Label):
        return [value.size, plain(value.tensor)]
    if isinstance(value, Keypoints):
        return [value.size, plain(value.keypoints)]
    if isinstance(value, SegmentationMask):
        held = value.instances
        if value.mode == "mask":
            return [value.size, plain(held.masks)]
        return [value.size, plain(held.vertices), [instance.polygons for instance in held]]
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.cpu() if isinstance(value, torch.Tensor) else value


def tensors_in(value):
    """Returns the tensors of a target, where they lie."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, SegmentationMask):
        return [value.instances.masks if value.mode == "mask" else value.instances.vertices]
    if isinstance(value, ImageContainer | dict):
        return [tensor for _, entry in value.items() for tensor in tensors_in(entry)]
    if isinstance(value, BoxList):
        return [value.bbox, *tensors_in(value.extra_fields)]
    return [value.keypoints if isinstance(value, Keypoints) else value.tensor]


def rerun_levels(backend):
    """A real GPU decodes a JPEG file in hardware or in CUDA, depending on its position in a run."""
    return 8 if backend == "dali-gpu" and not simulation.is_active() else 0


def assert_same_batches(actual, expected, *, levels=0.0, atol=0.0):
    """Compares runs. Pixels may differ by `levels`, and targets by `atol`."""
    actual, expected = list(actual), list(expected)
    assert [batch[2] for batch in actual] == [batch[2] for batch in expected]
    assert actual
    for (images, targets, _), (other_images, other_targets, _) in zip(
        actual, expected, strict=True
    ):
        assert images.image_sizes == other_images.image_sizes
        torch.testing.assert_close(
            images.tensors.cpu(), other_images.tensors.cpu(), atol=levels, rtol=0
        )
        torch.testing.assert_close(plain(targets), plain(other_targets), atol=atol, rtol=0)


def assert_levels(actual, expected, *, mean, worst):
    error = np.abs(np.asarray(actual, np.float64) - np.asarray(expected, np.float64))
    assert np.shape(actual) == np.shape(expected)
    assert error.mean() <= mean and error.max() <= worst, (error.mean(), error.max())


def rgb(image):
    """Returns the (H, W, 3) RGB levels of what `ToTensor` gives."""
    return image.cpu().flip(0).permute(1, 2, 0).numpy()
