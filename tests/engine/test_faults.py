"""Stalled reads, interruptions and errors in threads. A named pipe is a file that never answers."""

import contextlib
import gc
import io
import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from image_files import FORMATS, tagged
from marks import NEEDS_DALI, NEEDS_NATIVE
from paths import ROOT
from PIL import Image
from small_data import small_coco, write_coco

from pet_loader import ImageError, make_test_data_loader
from pet_loader import transforms as t
from pet_loader._io.images import read_image, read_labels, read_size
from pet_loader.datasets import COCODataset

needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("pet-loader")]


@pytest.fixture
def stalling(tmp_path):
    """Returns the files of a dataset whose 40th image stalls until the test has ended."""
    files = write_coco(tmp_path, small_coco([(64, 48)] * 44))
    pipe = tmp_path / "40.png"
    pipe.unlink()
    os.mkfifo(pipe)
    yield files
    while our_threads():
        with contextlib.suppress(OSError):
            os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
        time.sleep(0.01)


def loader_of(files, backend, steps=(), **data):
    dataset = COCODataset(*files, ["bbox"], {}, t.Compose([t.ToTensor(), *steps]))
    return make_test_data_loader({"DATA": {"BACKEND": backend, **data}}, dataset)


@needs_pipes
@pytest.mark.parametrize("slow", [False, True])
def test_a_stalled_read_times_out_and_is_named(slow, stalling, backend):
    loader = loader_of(stalling, backend, [lambda *both: both] * slow, TIMEOUT=2)
    with pytest.raises(TimeoutError, match=r"2 s, and reading '[^']*/40\.png' does not finish"):
        list(loader)


def test_a_step_that_hangs_times_out_and_its_sample_is_named(tmp_path):
    release = threading.Event()
    files = write_coco(tmp_path, small_coco([(64, 48)]))
    loader = loader_of(files, "opencv", [lambda *both: release.wait() and both], TIMEOUT=0.5)
    batches = iter(loader)
    with pytest.raises(TimeoutError, match=r"dataset\[0\]"):
        next(batches)
    with pytest.raises(RuntimeError, match=r"has failed.*dataset\[0\]"):
        next(batches)
    release.set()
    for thread in our_threads():
        thread.join()


@needs_pipes
@pytest.mark.parametrize("how", ["close", "drop"])
def test_closing_does_not_wait_for_a_stalled_read(how, stalling, backend):
    loader = loader_of(stalling, backend, PREFETCH=99)
    batches = iter(loader)
    next(batches)
    time.sleep(0.5)
    if how == "close":
        loader.close()
        assert not list(batches)
    else:
        del loader, batches
        gc.collect()
    assert our_threads()  # the test would hang if it had waited for them


PROGRAM = """
import signal, sys
from pet_loader import make_test_data_loader, transforms
from pet_loader.datasets import COCODataset
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
handlers = lambda: [signal.getsignal(number) for number in signal.valid_signals()]
before, (root, file, backend, how) = handlers(), sys.argv[1:]
dataset = COCODataset(root, file, ["bbox"], {}, transforms.ToTensor())
data = {"BACKEND": backend, "PREFETCH": 99, "TIMEOUT": 3 if how == "time-out" else 0}
batches = iter(make_test_data_loader({"DATA": data}, dataset))
next(batches)
print(handlers() == before, flush=True)
sys.stdin.read()
if how != "exit":
    list(batches)
"""


@needs_pipes
@pytest.mark.parametrize(
    ("backend", "how", "status"),
    [
        ("opencv", "exit", 0),
        pytest.param("native", "ctrl-c", -signal.SIGINT, marks=NEEDS_NATIVE),
        pytest.param("native", "time-out", 1, marks=NEEDS_NATIVE),
        pytest.param("dali-cpu", "exit", 0, marks=NEEDS_DALI),
        pytest.param("dali-cpu", "time-out", 1, marks=NEEDS_DALI),
        pytest.param("dali-gpu", "ctrl-c", -signal.SIGINT, marks=[NEEDS_DALI, pytest.mark.gpu]),
    ],
)
def test_the_process_ends_despite_a_stalled_read(how, status, stalling, backend):
    command = [sys.executable, "-c", PROGRAM, *stalling, backend, how]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT, text=True, **pipes) as child:
        try:
            assert child.stdout.readline() == "True\n", child.stderr.read()
            time.sleep(0.5)
            child.stdin.close()
            if how == "ctrl-c":
                time.sleep(0.5)
                child.send_signal(signal.SIGINT)
            assert child.wait(60) == status, child.stderr.read()
        finally:
            child.kill()


@pytest.mark.parametrize(
    "where",
    [
        "pet_loader._pet.planned.lower",
        "pet_loader.engine._annotations.AnnotationWork.tasks",
        "pet_loader.engine._execute.hand_over",
        "pet_loader.engine._execute.launcher",
        "pet_loader._pet.assemble.ImageList",
    ],
)
def test_an_error_in_any_stage_reaches_the_consumer(where, backend, make_loader, monkeypatch):
    def broken(*_, **__):
        raise MemoryError("mine")

    loader = make_loader(backend=backend)
    monkeypatch.setattr(where, broken)
    with pytest.raises(MemoryError, match="mine") as caught:
        list(loader)
    assert caught.traceback[-1].name == "broken"


def test_stats_give_the_time_of_each_stage(backend, make_loader):
    loader = make_loader(backend=backend)
    list(loader)
    stats, idle = loader.stats(), "threads" if "dali" in backend else "dali"
    assert (stats["backend"], stats["batches"]) == (backend, 6) and stats["wait_s"] > 0
    stages = {"plan", "threads", "dali", "targets", "assemble"}
    assert {stage for stage, seconds in stats["stage_s"].items() if seconds > 0} == stages - {idle}


def tiff():
    file = io.BytesIO()
    Image.new("RGB", (64, 48)).save(file, "TIFF")
    return file.getvalue()


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=600)
@given(
    data=st.sampled_from([*FORMATS.values(), tiff(), tagged(Image.new("RGB", (48, 64)), 6)]),
    changes=st.lists(st.tuples(st.integers(0, 220), st.integers(0, 255)), min_size=1, max_size=4),
    length=st.none() | st.integers(0, 700),
    exif=st.booleans(),
)
def test_mutated_headers_give_results_or_our_error(data, changes, length, exif, tmp_path):
    data, path = bytearray(data), str(tmp_path / "image")
    for position, value in changes:
        data[position % len(data)] = value
    (tmp_path / "image").write_bytes(data[:length])
    readers = {
        (48, 64, 3): lambda: read_image(path, (64, 48), exif_orientation=exif).shape,
        (48, 64): lambda: read_labels(path, (64, 48)).shape,
        True: lambda: min(read_size(path, exif_orientation=exif)) > 0,
    }
    for expected, read in readers.items():
        try:
            assert read() == expected
        except ImageError as error:
            assert error.path == path and path in str(error)
