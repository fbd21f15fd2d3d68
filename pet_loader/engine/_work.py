"""One planned batch: what the executors are asked to make."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch

from dali_pipes.arena import Arena
from dali_pipes.kernels import Launch
from dali_pipes.program import Program


class TargetWork(Protocol):
    """All of a batch that is not pixels. It may be executed more than once.

    A subclass inherits methods that make nothing, and an `on_device` that uploads the host's work.
    """

    def tasks(self, *, kernels: bool) -> Sequence[Callable[[], Any]]:
        """Returns what runs on threads beforehand, such as reading files. `loaded` has the results.

        `kernels` tells which of the two methods below will follow.
        """
        return ()

    def on_host(self, loaded: list[Any], images: list[torch.Tensor]) -> Mapping[str, np.ndarray]:
        """Returns the targets, made with NumPy."""
        return {}

    def on_device(
        self, loaded: list[Any], images: list[torch.Tensor], device: torch.device, launch: Launch
    ) -> Arena:
        """Returns the same targets, queued on the current stream."""
        return Arena(self.on_host(loaded, images), device)


@dataclass(frozen=True, kw_only=True)
class Work:
    """One planned batch.

    Attributes:
        pixels: One program for each image tensor of the batch, such as two for pairs, or none.
            They have the same number of rows.
        targets: Everything else.
        assemble: Makes what the user gets from the (n, 3, H, W) tensors and the targets, all on
            the device. It runs in the consumer's thread.
    """

    pixels: tuple[Program, ...]
    targets: TargetWork
    assemble: Callable[[list[torch.Tensor], Mapping[str, torch.Tensor]], Any]
