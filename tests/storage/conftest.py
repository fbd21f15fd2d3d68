import shutil

import pytest
from stores import packed, s3_server, web_server

from pet_loader._base import locations
from pet_loader._synthetic import generate
from pet_loader.generative import generate_unpaired
from pet_loader.pointcloud import generate_semantickitti
from pet_loader.tracking import generate_sequences

PLACES = "zip", "tar", "http", "s3", "zip on s3", "tar on http"


@pytest.fixture(autouse=True)
def no_host_is_named(monkeypatch):
    monkeypatch.setattr(locations, "_hosts", set())
    monkeypatch.setattr(locations, "_named", {})


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Data of each dialect in "data", and beside it the same as archives."""
    served = tmp_path_factory.mktemp("served")
    data = served / "data"
    generate(
        data,
        ["coco_2017_train", "imagenet1k_2017_train", "ade2017_sceneparsing_train"],
        train=6,
        val=1,
    )
    generate_unpaired(data / "unpaired", train=3, test=1)
    generate_semantickitti(data / "kitti", train=3, val=1, points=200)
    generate_sequences(data / "got10k")
    for kind in "zip", "tar":
        packed(data, kind, served / "data")
    return data


@pytest.fixture(scope="session")
def s3(folder):
    with pytest.MonkeyPatch.context() as patch, s3_server(patch) as files:
        files.mkdir("bucket")
        files.put(f"{folder.parent}/", "bucket", recursive=True)
        yield files


@pytest.fixture
def web(folder):
    with web_server(folder.parent) as server:
        yield server


@pytest.fixture
def copy_on_web(folder, tmp_path):
    """A server of COCO's part alone, whose files a test may change."""
    shutil.copytree(folder / "coco", tmp_path / "data/coco")
    with web_server(tmp_path) as server:
        yield server


@pytest.fixture(params=PLACES)
def root(request, folder):
    """Where the same data lie, in each way."""
    archive, _, store = request.param.rpartition(" on ")
    if store in ("zip", "tar"):
        return f"{folder}.{store}"
    if store == "s3":
        request.getfixturevalue("s3")
    host = "s3://bucket" if store == "s3" else request.getfixturevalue("web").url
    return f"{host}/data" + f".{archive}" * bool(archive)
