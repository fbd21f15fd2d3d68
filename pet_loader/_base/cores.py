"""How many threads a rank uses when its config does not say."""

import os

import torch

_LOCAL_SIZES = "LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"
_LEAST = 4  # reads must overlap even on a small machine
_MOST = 16  # DALI's runs, and so its GPU memory, grow with the threads


def default_threads() -> int:
    """Returns this rank's share of the cores, from 4 to 16."""
    return min(max(cores_of_rank(), _LEAST), _MOST)


def cores_of_rank() -> int:
    """Returns this rank's share of the cores that the process may use, rounded down."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    ranks = next((int(os.environ[name]) for name in _LOCAL_SIZES if os.getenv(name)), None)
    if ranks is None:  # other launchers start one rank for each GPU
        ranks = torch.cuda.device_count() if int(os.getenv("WORLD_SIZE") or 1) > 1 else 1
    return (cores or 1) // max(ranks, 1)
