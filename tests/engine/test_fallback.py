"""A first run on a machine where the GPU path cannot start."""

import pytest
from comparing import assert_same_batches
from marks import HOST_BACKEND

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["nvidia.dali.Pipeline.build", "nvidia.dali.Pipeline.run", "cupy.RawModule"])
def library(request, monkeypatch):
    """Makes one call fail as it does with a driver that is too old."""

    def fail(*_, **__):
        raise RuntimeError("CUDA driver version is insufficient\n\x1b[2J")

    monkeypatch.setattr(request.param, fail)
    return "CuPy" if "cupy" in request.param else "DALI"


def test_auto_goes_on_with_the_cpu_and_says_why(library, make_loader):
    loader = make_loader("mask_rcnn", "auto", options={"start_iter": 2})
    said = (
        rf"{HOST_BACKEND}, because {library} could not start.*version is insufficient.*pip install"
    )
    with pytest.warns(RuntimeWarning, match=said) as caught:
        batches = list(loader)
    assert len(caught) == 1 and str(caught[0].message).isprintable()
    assert loader.backend == loader.stats()["backend"] == HOST_BACKEND
    assert batches[0][0].tensors.device == loader.device
    assert_same_batches(batches, list(make_loader("mask_rcnn", HOST_BACKEND))[1:])


def test_a_back_end_that_is_named_does_not_fall_back(library, make_loader):
    with pytest.raises(RuntimeError, match=rf"{library} could not start.*DATA.BACKEND to opencv"):
        list(make_loader("mask_rcnn", "dali-gpu"))


def test_a_bad_file_is_no_reason_to_fall_back(make_loader, monkeypatch):
    monkeypatch.setenv("PET_MAX_IMAGE_PIXELS", "1000000")
    loader = make_loader("mask_rcnn", "auto")
    monkeypatch.setenv("PET_MAX_IMAGE_PIXELS", "10")
    with pytest.raises(OSError, match="and the limit is 10"):
        list(loader)
    assert loader.backend == "dali-gpu"


def test_an_empty_schedule_gives_no_batch(make_loader):
    assert list(make_loader("mask_rcnn", "auto", options={"start_iter": 7})) == []
