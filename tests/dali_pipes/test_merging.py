"""Several small batches in one run of DALI."""

import tempfile
from itertools import product

import pytest
from comparing import assert_same_batches, rerun_levels
from loading import load_all
from PIL import Image
from small_data import small_coco, write_coco

from pet_loader import make_test_data_loader, make_train_data_loader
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


@pytest.mark.parametrize(
    ("name", "channels_last"),
    [*product(["mask_rcnn", "pose_heatmap", "cifar"], [False, True]), ("mosaic", False)],
)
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
    first, second = (images.tensors for images, *_ in merged[:2])
    is_finished_by_dali = name != "mosaic"  # and then nothing was copied
    assert (second.data_ptr() == first.data_ptr() + first.nbytes) == is_finished_by_dali


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:.*Other samples take the place")
def test_no_run_is_larger_than_its_pipelines_first(tmp_path, monkeypatch):
    """That run fixes the hardware decoder's share, and after a bad file it is one batch."""
    files = write_coco(tmp_path, small_coco([(64, 48)] * 60))
    (tmp_path / "1.png").write_bytes(b"")
    sizes, execute = {}, runner.Runner._execute

    def noted(self, run):
        results = execute(self, run)
        if self._pipeline is not None:
            sizes.setdefault(self._pipeline, []).append(len(run))
        return results

    monkeypatch.setattr(runner.Runner, "_execute", noted)
    cfg = {
        "DATA": {"BACKEND": "dali-gpu", "ON_BAD_IMAGE": "skip", "LOADER_THREADS": 2},
        "TRAIN": {"BATCH_SIZE": 2},
        "SOLVER": {"SCHEDULER": {"TOTAL_ITERS": 80}},
    }
    loader = make_train_data_loader(cfg, COCODataset(*files, ["bbox"], {}, t.ToTensor()))
    assert len(list(loader)) == 80 and loader.stats()["substituted"]
    assert {counts[0] for counts in sizes.values()} >= {1, 8}
    assert all(counts[0] == max(counts) for counts in sizes.values())


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_the_queue_depth_changes_no_batch(depth, backend, make_loader, runs):
    keys = {"TRAIN__BATCH_SIZE": 16, "SOLVER__SCHEDULER__TOTAL_ITERS": 6}
    batches = list(make_loader("cifar", backend, DATA__DALI_QUEUE_DEPTH=depth, **keys))
    assert len(runs) == 6
    assert_same_batches(batches, make_loader("cifar", backend, **keys))


def test_an_odd_format_needs_no_temporary_folder(backend, tmp_path, monkeypatch):
    loader = small_loader(tmp_path, backend)
    Image.open(tmp_path / "1.png").save(tmp_path / "1.png", "GIF")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    expected = make_test_data_loader({"DATA": {"BACKEND": "opencv"}}, loader.dataset)
    for (images, *_), (others, *_) in zip(loader, expected, strict=True):
        assert (images.tensors.cpu() - others.tensors.cpu()).abs().max() <= 1 / 255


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


def test_a_failure_that_stays_is_an_error(backend, make_loader, monkeypatch):
    def broken(*_):
        raise RuntimeError("out of memory")

    batches = iter(make_loader(backend=backend, SOLVER__SCHEDULER__TOTAL_ITERS=40))
    next(batches)
    monkeypatch.setattr(runner.Runner, "_checked", broken)
    with pytest.raises(RuntimeError, match=r"all sound.*\d\.jpg.*It said: out of memory"):
        list(batches)


def test_after_a_recoded_file_later_batches_are_checked_before_dali_fails_on_them(
    tmp_path, monkeypatch
):
    runner = pytest.importorskip("dali_pipes.runner")
    file, builds, build = small_coco([(16, 12)] * 64), [], runner.Runner._build
    for number in 0, 63:  # the second lies beyond the runs that are queued at the start
        file["images"][number]["file_name"] = f"{number}.tif"
    monkeypatch.setattr(runner.Runner, "_build", lambda *given: builds.append(1) or build(*given))

    def builds_for(count):
        part = file | {key: file[key][:count] for key in ("images", "annotations")}
        dataset = COCODataset(*write_coco(tmp_path, part), [], {}, t.ToTensor())
        builds.clear()
        batches = load_all(dataset, "dali-cpu", batch_size=1)
        assert_same_batches(batches, load_all(dataset, "opencv", batch_size=1))
        return len(builds)

    assert builds_for(64) == builds_for(63)
