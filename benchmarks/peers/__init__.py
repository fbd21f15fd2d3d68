"""What a skilled user could assemble instead of pet-loader, and the floor below them all.

Each module named in `PEERS` has `batches(work, device, settings)`, which yields
`(images, targets)` on the device. `targets` is None where a peer makes none.
"""

import importlib
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import torch

from benchmarks.peers.settings import Settings
from benchmarks.peers.workload import Workload

TORCHVISION, OPENCV, SPDL = "torchvision-v2", "opencv-dataloader", "spdl"
BARE_DALI, FLOOR = "bare-dali", "floor"

# Each one's module here, and the package that it needs.
PEERS = {
    TORCHVISION: ("with_torchvision", "torchvision"),
    OPENCV: ("with_opencv", "cv2"),
    SPDL: ("with_spdl", "spdl"),
    BARE_DALI: ("with_dali", "nvidia.dali"),
    FLOOR: ("floor", "cv2"),
}
MAKE_TARGETS = TORCHVISION, OPENCV, SPDL


def why_missing(peer: str) -> str | None:
    """Returns what keeps a peer from running, or None."""
    package = PEERS[peer][1]
    if find_spec(package.partition(".")[0]) and find_spec(package):
        return None
    return f"{package} is not installed. See the extras in pyproject.toml."


def candidates(peer: str, threads: int, device: torch.device) -> list[Settings]:
    """Returns the settings to try a peer with, on a share of `threads` cores."""
    if peer == FLOOR:
        return [Settings(workers=threads)]
    on_gpu = device.type == "cuda"
    # Many workers leave the main process no core, and few leave a core idle whenever one waits.
    other = threads * 3 // 4 if threads >= 8 else threads + 1
    found = [
        Settings(workers=threads, late=on_gpu),
        Settings(workers=other, prefetch=4, late=on_gpu),
    ]
    if peer in (TORCHVISION, OPENCV) and not on_gpu:
        found.append(Settings(workers=threads, late=True))
    return found


def peer_batches(
    peer: str, work: Workload, device: torch.device, settings: Settings
) -> Iterator[tuple[torch.Tensor, Any]]:
    """Yields a peer's `(images, targets)`."""
    return importlib.import_module(f"{__name__}.{PEERS[peer][0]}").batches(work, device, settings)
