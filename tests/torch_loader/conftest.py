import pytest
from torch_data import write_all


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return write_all(tmp_path_factory.mktemp("torchvision"))
