import numpy as np
import pytest
from torch_data import write_all

from pet_loader.transforms import Draws


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return write_all(tmp_path_factory.mktemp("recipes"))


@pytest.fixture(params=[0.25, 0.75])
def fraction(request, monkeypatch):
    """Makes our draws and NumPy's all fall at one fraction of their range."""

    def uniform(low=0.0, high=1.0, size=None):
        return low + (high - low) * np.full(size or (), request.param)

    def randint(low, high=None, size=None):
        return uniform(*((0, low) if high is None else (low, high)), size).astype(int)[()]

    monkeypatch.setattr(Draws, "uniform", lambda d, *span: uniform(*span or (0, 1), d._keys.shape))
    monkeypatch.setattr(np.random, "uniform", lambda *given: uniform(*given)[()])
    monkeypatch.setattr(np.random, "rand", lambda *size: uniform(size=size)[()])
    monkeypatch.setattr(np.random, "randint", randint)
    return request.param
