"""How a loader works, as opposed to what it loads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pet_loader._base.devices import Device

HOST_BACKENDS = "native", "opencv"  # those without DALI
BACKENDS = "auto", "dali-gpu", "dali-cpu", *HOST_BACKENDS

Adapter = Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class Options:
    """A loader's settings. None of these changes a sample, unless an image is bad."""

    backend: str = "auto"
    device: Device | None = None
    threads: int = 4
    prefetch: int = 2
    on_bad_image: str = "error"
    max_bad_share: float = 0.1
    timeout_s: float = 300.0  # 0: wait for ever
    hw_decoder_load: float | None = None
    gpu_window_decoding: bool = False
    gpu_colour_kernel: bool = False
    reduced_decoding: bool = False
    dali_queue_depth: int = 3
    adapter: Adapter | None = None

    def __post_init__(self) -> None:
        for name, choices in {"backend": BACKENDS, "on_bad_image": ("error", "skip")}.items():
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} is one of {choices}, got {getattr(self, name)!r}.")
        if not 0 <= self.max_bad_share <= 1:
            raise ValueError(f"max_bad_share lies from 0 to 1, got {self.max_bad_share!r}.")
        if self.timeout_s < 0 or self.prefetch < 1:
            raise ValueError(
                "The time-out must not be negative, and at least 1 batch is prefetched; got "
                f"{self.timeout_s!r} and {self.prefetch!r}."
            )
