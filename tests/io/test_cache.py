"""The cache of indexes, listings and sizes: among real processes, and when things go wrong."""

import errno
import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from loading import load_all
from PIL import Image
from small_data import pattern, small_coco, write_coco

from pet_loader import ImageError
from pet_loader import transforms as t
from pet_loader._io import cache as _cache
from pet_loader._io import headers, listing
from pet_loader.datasets import COCODataset, ImageFolderDataset, _index

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="it forks, and reads /proc"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]

WAIT_S = 60  # only a failing test waits this long


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PET_LOADER_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path, cache):
    (tmp_path / "data").mkdir()
    return write_coco(tmp_path / "data", small_coco())[0]


@pytest.fixture
def calls(tmp_path, monkeypatch):
    """Returns the names of the building functions that any process has called since last asked."""
    log = tmp_path / "calls"

    def spy(module, name):
        def logged(*arguments, real=getattr(module, name), **options):  # noqa: B008
            with log.open("a") as file:
                file.write(f"{name} ")
            return real(*arguments, **options)

        monkeypatch.setattr(module, name, logged)

    def since():
        names = log.read_text().split()
        log.write_text("")
        return names

    log.touch()
    for module, name in (_index, "parse_coco"), (listing, "_walk"), (listing, "read_sizes"):
        spy(module, name)
    return since


@pytest.fixture
def fork():
    """The multiprocessing context, with `start(function)`. No process outlives the test."""
    context, started = multiprocessing.get_context("fork"), []

    class Fork:
        Barrier, Event, Queue = context.Barrier, context.Event, context.Queue

        @staticmethod
        def start(function):
            started.append(context.Process(target=function))
            started[-1].start()
            return started[-1]

    yield Fork
    for process in started:
        process.kill()
        process.join()


def left_edge(data):
    return COCODataset(data, data / "ann.json", ["bbox", "mask"])._index.boxes_xywh[0, 0]


def mapped_file(array):
    """Returns the inode and name of the shared mapping that holds an array, if any."""
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, mode, _, _, *file = line.split()
        start, stop = (int(address, 16) for address in span.split("-"))
        if start <= array.ctypes.data < stop and mode == "r--s":
            return tuple(file)
    return None


def stuck_writer(fork, data):
    """Returns a process that holds the lock, and has begun to write the index."""
    writing, pieces = fork.Event(), _cache._pieces

    def stall(*arguments):
        yield next(pieces(*arguments))
        writing.set()
        time.sleep(10 * WAIT_S)

    def work():
        _cache._pieces = stall
        left_edge(data)

    process = fork.start(work)
    assert writing.wait(WAIT_S)
    return process


def suffixes(cache):
    return sorted(path.suffix for path in cache.iterdir())


def test_ranks_build_once_and_map_the_same_files(data, cache, calls, fork, monkeypatch):
    (data / "set/a").mkdir(parents=True)
    Image.fromarray(pattern(8, 6)).save(data / "set/a/1.png")
    monkeypatch.setattr(listing, "_SETTLED_NS", 0)
    together, results, locked = fork.Barrier(4), fork.Queue(), _cache._locked
    # Every rank has found the cache empty before any goes on.
    monkeypatch.setattr(_cache, "_locked", lambda path: (together.wait(WAIT_S), locked(path))[1])

    def rank():
        index = COCODataset(data, data / "ann.json", ["bbox"])._index
        folder = ImageFolderDataset(data / "set")
        arrays = index.boxes_xywh, folder._names.data, folder._files.all()
        results.put([(array.tolist(), mapped_file(array)) for array in arrays])

    for _ in range(4):
        fork.start(rank)
    first, *others = [results.get(timeout=WAIT_S) for _ in range(4)]
    assert others == [first] * 3
    assert [values for values, _ in first] == [[[8, 10, 22, 24]] * 2, [*b"a/1.png\0"], [[8, 6]]]
    assert {Path(file[1]) for _, file in first} == set(cache.iterdir())
    assert calls() == ["parse_coco", "_walk", "read_sizes"]


def test_a_waiting_rank_takes_over_from_one_that_is_killed(data, cache, fork, monkeypatch):
    import fcntl

    writer, flock = stuck_writer(fork, data), fcntl.flock
    assert suffixes(cache) == [".lock", ".partial"]
    refusals = []

    def kill_once_refused(descriptor, operation):
        try:
            flock(descriptor, operation)
        except BlockingIOError:
            refusals.append(descriptor)
            writer.kill()
            raise

    monkeypatch.setattr(fcntl, "flock", kill_once_refused)
    assert left_edge(data) == 8
    assert refusals and suffixes(cache) == [".index"]


def test_a_holder_that_hangs_is_not_waited_for_without_end(data, cache, fork, monkeypatch, caplog):
    stuck_writer(fork, data)
    monkeypatch.setattr(_cache, "_LOCK_TIMEOUT_S", 0.05)
    assert left_edge(data) == 8 and "Going on without it" in caplog.text
    assert suffixes(cache) == [".index", ".lock", ".partial"]  # the other may yet finish


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_without_locks_all_ranks_build_and_get_whole_data(code, data, calls, fork, monkeypatch):
    def unsupported(*_):
        raise OSError(code, os.strerror(code))

    together, results, pieces = fork.Barrier(3), fork.Queue(), _cache._pieces
    monkeypatch.setattr("fcntl.flock", unsupported)
    monkeypatch.setattr(_cache, "_pieces", lambda *a: (together.wait(WAIT_S), pieces(*a))[1])
    for _ in range(3):
        fork.start(lambda: results.put(left_edge(data)))
    assert [results.get(timeout=WAIT_S) for _ in range(3)] == [8] * 3
    assert left_edge(data) == 8 and calls() == ["parse_coco"] * 3


def test_only_our_own_old_partial_files_are_removed(data, cache):
    cache.mkdir()
    old, new = (cache / f"{digit * 32}.{digit * 32}.partial" for digit in "01")
    for path in old, new, cache / "notes.partial":
        path.touch()
        if path != new:
            os.utime(path, (0, 0))
    left_edge(data)
    assert set(cache.glob("*.partial")) == {new, cache / "notes.partial"}


def test_a_changed_file_is_parsed_again_and_running_jobs_keep_their_data(data, calls):
    path = data / "ann.json"
    running, status = COCODataset(data, path, ["bbox", "mask"]), path.stat()
    assert (left_edge(data), calls()) == (8, ["parse_coco"])
    path.write_text(path.read_text().replace("[8, 10, 22", "[9, 10, 22"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (left_edge(data), calls()) == (9, ["parse_coco"])
    assert running[0][1]["bbox"].tensor[0, 0] == 8
    assert sorted(os.listdir(data)) == ["1.png", "2.png", "ann.json"]


def test_damage_anywhere_in_an_entry_is_noticed(data, cache, calls):
    left_edge(data)
    (entry,) = cache.iterdir()
    whole = entry.read_bytes()
    offsets = [whole.index(np.float32([8, 10, 22, 24]).tobytes()) + 3, *range(0, len(whole), 97)]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in offsets]
    for damaged in whole[:-1], whole[:20], b"", bytes(4), whole[:-200] + bytes(200), *flipped:
        calls()
        entry.unlink()
        entry.write_bytes(damaged)
        assert (left_edge(data), calls()) == (8, ["parse_coco"])
        assert entry.read_bytes() == whole


def test_an_unusable_cache_folder_costs_only_a_message(data, monkeypatch, caplog):
    monkeypatch.setenv("PET_LOADER_CACHE", str(data / "ann.json/no folder"))
    assert left_edge(data) == 8 and "Set PET_LOADER_CACHE" in caplog.text


def test_a_full_disk_leaves_nothing_behind(data, cache, fork):
    import resource

    results = fork.Queue()

    def work():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))
        sys.stderr = None  # pytest's is a file
        results.put(left_edge(data))

    fork.start(work)
    assert results.get(timeout=WAIT_S) == 8 and suffixes(cache) == []


def test_sizes_from_headers_follow_their_files(data, monkeypatch):
    file = small_coco()
    for image in file["images"]:
        del image["width"]
    files = write_coco(data, file, images=False)

    def sizes():
        dataset = COCODataset(*files, ["bbox"], transforms=t.ToTensor())
        return load_all(dataset, "opencv")[0][0].image_sizes

    assert sizes() == [(48, 64), (64, 48)]
    Image.fromarray(pattern(40, 40)).save(data / "2.png")
    assert sizes() == [(48, 64), (40, 40)]
    monkeypatch.setattr(headers, "_SPOT_CHECKS", 1)
    sizes()
    Image.fromarray(pattern(50, 50)).save(data / "2.png")
    with pytest.raises(ImageError, match="changed since"):
        sizes()
    assert sizes()[1] == (50, 50)


def test_a_split_that_is_unpacked_later_is_found(data):
    file = small_coco([(64, 48)])
    file["images"][0] |= {"file_name": None, "coco_url": "http://example.invalid/val/1.png"}
    files = write_coco(data, file, images=False)
    assert COCODataset(*files, []).get_img_info(0)["file_name"] == "./1.png"
    (data / "val").mkdir()
    assert COCODataset(*files, []).get_img_info(0)["file_name"] == "val/1.png"


def test_ctrl_c_ends_a_process_whose_header_read_never_returns(data, cache, fork):
    (data / "set/a").mkdir(parents=True)
    os.mkfifo(data / "set/a/1.jpg")

    def work():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            ImageFolderDataset(data / "set")._sizes_wh()
        except KeyboardInterrupt:
            others = set(threading.enumerate()) - {threading.current_thread()}
            sys.exit(7 if all(thread.daemon for thread in others) else 1)

    process = fork.start(work)
    with open(data / "set/a/1.jpg", "wb"):  # returns once the reader is there, which then waits
        os.kill(process.pid, signal.SIGINT)
        process.join(WAIT_S)
        assert process.exitcode == 7 and suffixes(cache) == [".index"]  # the listing
