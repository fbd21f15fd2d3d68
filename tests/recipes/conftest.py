import pytest
from draws import fix_draws
from torch_data import write_all


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return write_all(tmp_path_factory.mktemp("recipes"))


@pytest.fixture(params=[0.25, 0.75])
def fraction(request, monkeypatch):
    fix_draws(monkeypatch, request.param)
    return request.param
