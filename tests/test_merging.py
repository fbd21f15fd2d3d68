"""Several small batches in one run of DALI."""

import pytest
from helpers import assert_same_batches, small_coco, write_coco
from test_loader import rerun_levels

from pet_loader import make_test_data_loader
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset

runner = pytest.importorskip("dali_pipes.runner")


@pytest.fixture(params=["dali-cpu", pytest.param("dali-gpu", marks=pytest.mark.gpu)])
def backend(request):
    return request.param


@pytest.fixture
def runs(monkeypatch):
    """Returns the list of the row counts that DALI is fed."""
    counts, next_columns = [], runner.Runner._next_columns

    def counted(self):
        columns = next_columns(self)
        counts.append(len(columns[0]))
        return columns

    monkeypatch.setattr(runner.Runner, "_next_columns", counted)
    return counts


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", ["mask_rcnn", "mosaic", "pose_heatmap", "cifar"])
def test_merging_changes_no_batch(name, channels_last, backend, make_loader, runs, monkeypatch):
    keys = {"TRAIN__BATCH_SIZE": 2, "DATA__FORMAT__CHANNELS_LAST": channels_last}
    loader = make_loader(name, backend, SOLVER__SCHEDULER__TOTAL_ITERS=11, **keys)
    merged = list(loader)
    assert len(runs) == 2
    monkeypatch.setattr("pet_loader.engine._execute._RUN_SAMPLES", 1)
    alone = list(
        make_loader(
            name, backend, SOLVER__SCHEDULER__TOTAL_ITERS=11, DATA__LOADER_THREADS=1, **keys
        )
    )
    assert len(runs) == 2 + 11
    assert_same_batches(merged, alone, levels=rerun_levels(backend))
    for (ours, *_), (theirs, *_) in zip(merged, alone, strict=True):
        assert ours.tensors.stride() == theirs.tensors.stride()
    assert len({images.tensors.untyped_storage().data_ptr() for images, *_ in merged}) == 2


def small_loader(folder, backend):
    dataset = COCODataset(*write_coco(folder, small_coco()), ["bbox"], {}, t.ToTensor())
    return make_test_data_loader({"DATA": {"BACKEND": backend}}, dataset)


@pytest.mark.parametrize(
    ("failures", "message"), [(1, runner.NOT_MERGING), (2, runner.HOST_DECODING)]
)
def test_a_failure_that_no_file_explains_is_announced(
    failures, message, backend, tmp_path, monkeypatch
):
    expected, checked = list(small_loader(tmp_path, backend)), runner.Runner._checked
    errors = [RuntimeError("odd")] * failures

    def flaky(*arguments):
        if errors:
            raise errors.pop()
        return checked(*arguments)

    monkeypatch.setattr(runner.Runner, "_checked", flaky)
    with pytest.warns(RuntimeWarning, match=f"{message}.*DALI said: odd"):
        assert_same_batches(small_loader(tmp_path, backend), expected)


@pytest.mark.filterwarnings(f"ignore:{runner.HOST_DECODING}")
def test_a_failure_that_stays_is_an_error(backend, tmp_path, monkeypatch):
    def broken(*_):
        raise RuntimeError("out of memory")

    monkeypatch.setattr(runner.Runner, "_checked", broken)
    with pytest.raises(RuntimeError, match=r"all sound.*1\.png.*It said: out of memory"):
        list(small_loader(tmp_path, backend))
