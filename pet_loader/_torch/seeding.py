"""Seeds for the generators that users' samplers and transforms draw from."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def seed_from(*parts: object) -> int:
    """Returns a seed that is unrelated to that of any other parts."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])


def seed_globally(seed: int) -> None:
    """Seeds the CPU generators of torch, NumPy and Python."""
    torch.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seeds them for a block, and then leaves them as they were."""
    of_torch, of_numpy, of_python = torch.get_rng_state(), np.random.get_state(), random.getstate()
    seed_globally(seed)
    try:
        yield
    finally:
        torch.set_rng_state(of_torch)
        np.random.set_state(of_numpy)
        random.setstate(of_python)
