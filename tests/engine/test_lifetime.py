"""What a program does to a built loader: assigning, iterating again, forking and interrupting."""

import signal
import subprocess
import sys
import time
import warnings

import pytest
import torch
from comparing import assert_same_batches
from marks import NEEDS_DALI
from paths import ROOT

from pet_loader._base import cores as _cores
from pet_loader.engine._producer import Producer


@pytest.mark.parametrize("name", ["dataset", "batch_sampler", "device"])
def test_what_a_loader_was_built_from_cannot_be_replaced(name, make_loader):
    loader = make_loader()
    setattr(loader, name, getattr(loader, name))
    with pytest.raises(AttributeError, match=f"Setting {name} would not change"):
        setattr(loader, name, torch.device("meta"))


@pytest.mark.parametrize("name", ["batch_size", "num_workers", "collate_fn", "sampler", "epoch"])
def test_setting_what_a_loader_does_not_read_is_a_warning(name, make_loader):
    loader = make_loader()
    with pytest.warns(RuntimeWarning, match=f"Setting {name} does not change"):
        setattr(loader, name, 2)
    with warnings.catch_warnings(action="error"):
        loader.my_note = 1


@NEEDS_DALI
def test_setting_the_back_end_takes_effect(make_loader):
    loader = make_loader()
    loader.backend = "dali-cpu"
    assert_same_batches(loader, make_loader(backend="dali-cpu"))
    with pytest.raises(ValueError, match="backend is one of"):
        loader.backend = "dali"


@NEEDS_DALI
def test_a_loader_off_the_fast_path_keeps_to_opencv(make_cfg):
    from pet_loader import build_dataset, make_train_data_loader

    dataset = build_dataset(cfg := make_cfg())
    dataset.transforms.transforms.append(lambda *both: both)
    with pytest.raises(ValueError, match="needs the opencv back end"):
        make_train_data_loader(cfg, dataset).backend = "dali-cpu"


def order(loader):
    return [idxs for *_, idxs in loader]


def test_only_a_finished_training_loader_warns_that_it_repeats(make_loader):
    loader, testing = make_loader(), make_loader(train=False)
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        next(iter(loader))
        first = order(loader)
        assert order(testing) == order(testing)
    with pytest.warns(RuntimeWarning, match="repeats itself.*set_epoch"):
        assert order(loader) == first
    with warnings.catch_warnings(action="error", category=RuntimeWarning):
        loader.set_epoch(1)
        assert order(loader) != first
    with pytest.raises(ValueError, match="whole number"):
        loader.set_epoch(-1)


FORK = """
import os, sys, pet_loader
keys = ["DATA.ROOT", sys.argv[1], "DATA.BACKEND", sys.argv[2], "TRAIN.RESIZE.SCALES", 64]
cfg = pet_loader.load_config("configs/faster_rcnn.yaml", [*keys, "TRAIN.BATCH_SIZE", 2])
batches = iter(pet_loader.make_train_data_loader(cfg, pet_loader.build_dataset(cfg)))
next(batches)
if not (child := os.fork()):
    try:
        next(batches)
    except RuntimeError as error:
        print(error)
    sys.exit(3)
status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
print(status, len([next(batches) for _ in range(5)]))
"""


@pytest.mark.parametrize("name", ["opencv", pytest.param("dali-cpu", marks=NEEDS_DALI)])
def test_a_forked_child_exits_and_its_parent_goes_on(name, data_root):
    command = [sys.executable, "-c", FORK, data_root, name]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "was forked" in done.stdout and done.stdout.endswith("\n3 5\n")


def test_ctrl_c_while_a_dropped_iterator_ends_is_not_lost(make_loader, monkeypatch):
    loader = make_loader()
    batches = iter(loader)
    monkeypatch.setattr(Producer, "stop", lambda _: signal.raise_signal(signal.SIGINT))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            del batches
            for _ in range(3000):
                time.sleep(0.01)
    finally:
        signal.signal(signal.SIGINT, before)


def test_ctrl_c_at_any_line_of_taking_a_batch_leaves_the_loader_sound(make_loader):
    loader = make_loader(SOLVER__SCHEDULER__TOTAL_ITERS=1000, TRAIN__BATCH_SIZE=1)
    for lines in range(1, 60):
        batches, left = iter(loader), iter(range(lines, -1, -1))

        def interrupt(frame, event, _, left=left):
            if event == "line" and next(left, None) == 0:
                raise KeyboardInterrupt
            return interrupt

        before = sys.gettrace()
        with pytest.raises(KeyboardInterrupt):
            sys.settrace(interrupt)
            try:
                list(batches)
            finally:
                sys.settrace(before)
        assert len(next(batches)[2]) == 1
        batches.close()


def test_dropping_a_batch_runs_no_python_code(make_loader):
    """A finaliser would swallow a Ctrl-C."""
    batch, calls = next(iter(make_loader())), []
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    del batch
    sys.setprofile(None)
    assert calls == []


@pytest.mark.parametrize(
    ("cores", "variables", "expected"),
    [(2, {}, 4), (12, {}, 12), (96, {"LOCAL_WORLD_SIZE": "8"}, 12), (96, {}, 16)],
)
def test_threads_default_to_the_ranks_share_of_cores(cores, variables, expected, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(cores))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert _cores.default_threads() == expected


def test_a_setting_changed_within_a_loop_restarts_any_back_end(backend, make_loader):
    loader = make_loader("faster_rcnn", backend, TRAIN__RESIZE__SCALES=[96])
    sides = []
    for _, targets, _ in loader:
        sides.append({min(target.size) for target in targets})
        if len(sides) == 2:
            loader.dataset.transforms.transforms[0].min_size = (64,)
    assert sides == [{96}] * 2 + [{64}] * 4
