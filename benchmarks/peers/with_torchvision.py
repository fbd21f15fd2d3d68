"""torchvision's v2 operators in a `DataLoader`, on channels-last uint8 tensors."""

from functools import cache, partial

import numpy as np
import torch
from torch.nn.functional import grid_sample
from torchvision.io import decode_image
from torchvision.transforms.v2 import functional

from benchmarks.baselines.mosaic import Pair
from benchmarks.peers.data_loader import loader_batches
from benchmarks.peers.samples import warp_window


class Torchvision:
    """The functional forms, which spare the dispatch of `Compose` and `tv_tensors`."""

    def read(self, path: str) -> np.ndarray:
        return _array(decode_image(path, mode="RGB"))

    def resize(self, image: np.ndarray, size_wh: Pair) -> np.ndarray:
        packed = _tensor(np.ascontiguousarray(image))
        return _array(functional.resize(packed, list(size_wh[::-1]), antialias=True))

    def mirror(self, image: np.ndarray) -> np.ndarray:
        return _array(functional.horizontal_flip(_tensor(image)))

    def warp(self, image: np.ndarray, inverse: np.ndarray, size_wh: Pair) -> np.ndarray:
        # `functional.affine` makes this call too, but only for an output as large as its input.
        first, end = warp_window(inverse, size_wh, (image.shape[1], image.shape[0]))
        window = _tensor(image[first[1] : end[1], first[0] : end[0]])[None].float()
        theta = np.column_stack([inverse[:, :2], inverse[:, 2] - first + 0.5])
        theta = 2 * theta / (end - first)[:, None] - [0, 0, 1]
        grid = _centres(size_wh) @ torch.from_numpy(theta.T).float()
        return _array(grid_sample(window, grid, align_corners=False)[0].round_().byte())

    def planes(self, image: np.ndarray) -> torch.Tensor:
        return _tensor(image)

    def scale(self, plane: torch.Tensor, gain: float, bias: float, out: np.ndarray) -> None:
        # `to_dtype` and `normalize` would each allocate an image, and collating copy it again.
        floats = torch.from_numpy(out).copy_(plane)
        torch.add(torch.tensor(bias), floats, alpha=gain, out=floats)


def _tensor(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(image).permute(2, 0, 1)


def _array(image: torch.Tensor) -> np.ndarray:
    return image.permute(1, 2, 0).numpy()


@cache
def _centres(size_wh: Pair) -> torch.Tensor:
    xs, ys = torch.meshgrid(*(torch.arange(float(side)) for side in size_wh), indexing="xy")
    return torch.stack([xs, ys, torch.ones_like(xs)], dim=2)[None]


batches = partial(loader_batches, Torchvision())
