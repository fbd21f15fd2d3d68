"""Finds this process's shard, device and back end."""

import importlib
import os
import warnings

import torch

from dali_pipes.setup_errors import install_hint
from pet_loader._cpu.native.library import why_missing
from pet_loader.samplers._distributed import group_shard

_LOCAL_RANKS = "LOCAL_RANK", "SLURM_LOCALID", "OMPI_COMM_WORLD_LOCAL_RANK"
_NEEDS = {"dali-cpu": ("nvidia.dali",), "dali-gpu": ("nvidia.dali", "cupy")}


def find_shard(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Returns rank and world size: as given, else the process group's, else the launcher's."""
    found = group_shard() or (int(os.getenv("RANK") or 0), int(os.getenv("WORLD_SIZE") or 1))
    world_size = found[1] if world_size is None else world_size
    if rank is None:
        rank = 0 if world_size == 1 else found[0]
    if not 0 <= rank < world_size:
        raise ValueError(f"Rank {rank} is not one of {world_size} ranks.")
    return rank, world_size


def share_of(total: int, world_size: int, key: str) -> int:
    """Returns one rank's share of the batch size that the config has under `key`."""
    if total % world_size:
        raise ValueError(
            f"The batch size {key} ({total}) must be divisible by the number of ranks "
            f"({world_size}). Use a multiple, such as {(total // world_size + 1) * world_size}."
        )
    return total // world_size


def find_device(device: torch.device | str | int | None) -> torch.device:
    """Returns the device to deliver to: as given, else this process's GPU, else the CPU."""
    if device is None:
        device = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != "cuda":
        raise ValueError(f"The loader delivers to 'cpu' or 'cuda', got device '{device}'.")
    if (device.index or 0) >= torch.cuda.device_count():
        raise RuntimeError(
            f"Device '{device}' was asked for, but torch sees {torch.cuda.device_count()} GPUs. "
            "Check the NVIDIA driver and CUDA_VISIBLE_DEVICES, or pass device='cpu'."
        )
    return torch.device("cuda", _gpu_of_this_process()) if device.index is None else device


def _gpu_of_this_process() -> int:
    named = (int(os.environ[name]) for name in _LOCAL_RANKS if os.getenv(name))
    local = next(named, find_shard(None, None)[0]) % torch.cuda.device_count()
    if not torch.cuda.is_initialized():
        return local
    # GPU 0 is current by default, so that alone does not show that the program chose it. It did
    # if it uses GPU 0 and does not use its local rank's GPU.
    in_use = torch._C._cuda_hasPrimaryContext  # type: ignore[attr-defined]
    current = torch.cuda.current_device()
    was_chosen = current != 0 or (in_use(0) and not in_use(local))
    return current if was_chosen else local


def why_unavailable(backend: str, device: torch.device) -> str | None:
    """Returns what keeps a back end from running, and what to do about it, or None."""
    if backend == "dali-gpu" and device.type != "cuda":
        seen = "the device is 'cpu'" if torch.cuda.is_available() else "torch sees none"
        return f"it needs a GPU, but {seen}. Check the driver, or set DATA.BACKEND to auto"
    if backend == "native":
        return why_missing()
    for module in _NEEDS.get(backend, ()):
        try:
            importlib.import_module(module)
        except (ImportError, OSError, RuntimeError) as error:
            return f"{module} cannot be imported ({error}). {install_hint()}"
    return None


def host_backend() -> str:
    """Returns the fastest back end here that needs no GPU."""
    return "opencv" if why_missing() else "native"


def choose_backend(wanted: str, device: torch.device) -> str:
    """Returns the back end for `DATA.BACKEND`. Only `auto` falls back."""
    if wanted == "auto" and device.type != "cuda":
        return host_backend()
    backend = "dali-gpu" if wanted == "auto" else wanted
    problem = why_unavailable(backend, device)
    if problem is None:
        return backend
    if wanted != "auto":
        raise RuntimeError(f"The {backend} back end cannot run: {problem}")
    warnings.warn(
        f"Loading on the CPU with {host_backend()}, because {problem}", RuntimeWarning, stacklevel=2
    )
    return host_backend()
