"""What all commands share: help, configs by name, overrides, errors, and a quiet start."""

import subprocess
import sys

import pytest
from commands import command, generated_for
from marks import HAS_DALI
from paths import CONFIGS, ROOT

from pet_loader import ConfigError
from pet_loader.cli import main


@pytest.mark.parametrize("name", ["", "doctor", "demo", "check", "preview", "convert"])
def test_help_has_examples(name):
    status, out, _ = command(*name.split(), "--help")
    assert status == 0 and f"examples:\n  pet-loader {name}" in out


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("preview mask_rcn", 1, "Did you mean mask_rcnn"),
        ("preview elsewhere/mask_rcnn.yaml", 1, "neither a file nor a shipped config"),
        ("preview mask_rcnn -o sheet.gif", 1, "must end in one of .png"),
        ("preview mask_rcnn -o no/sheet.png", 1, "folder 'no' does not exist"),
        (
            "preview mask_rcnn DATA.ROOT a\x1b[2Jb",
            1,
            r"'a\x1b[2Jb/COCO/train2017' not found. Built",
        ),
        ("preview mask_rcnn TRAIN.BATCH_SISE 2", 1, "Did you mean TRAIN.BATCH_SIZE"),
        ("preview mask_rcnn TRAIN.BATCH_SIZE", 1, "keys and values in turn"),
        ("preview mask_rcnn --count 0", 2, "takes a number from 1 to 512"),
        ("preview mask_rcnn --tset", 2, "unrecognized arguments: --tset"),
        ("preview siamfcpp --test", 1, "has no test loader"),
        ("preview cyclegan train_dataloder.batch_size 2", 1, "Did you mean train_dataloader"),
        ("preview cyclegan train_dataloader.dataset.pipeline.9.key a", 1, "Unknown key in"),
        ("preview cyclegan train_dataloader.batch_size.x 2", 1, "Unknown key in"),
        ("doctor DATA.BACKEND gpu", 1, "DATA.BACKEND takes"),
        ("demo DATA.LOADER_THREADS -1", 1, "DATA.LOADER_THREADS takes"),
        ("convert voc a b c \x1b[2J", 2, r"unrecognized arguments: \x1b[2J"),
    ],
)
def test_an_error_is_one_plain_line(words, status, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = command(*words.split())
    assert outcome[:2] == (status, "") and said in outcome.err.splitlines()[-1]
    assert "Traceback" not in outcome.err and not list(tmp_path.iterdir())


@pytest.mark.parametrize("place", [0, 1, 2, 4])
@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("preview mask_rcnn TRAIN.BATCH_SIZE 0", ConfigError),
        ("convert semantickitti nowhere out", FileNotFoundError),
    ],
)
def test_a_traceback_can_be_asked_for(words, error, place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = words.split()
    assert command(*words).status == 1
    with pytest.raises(error):
        main([*words[:place], "--traceback", *words[place:]])


def test_a_warning_is_one_plain_line(data_root, tmp_path):
    config = tmp_path / "mine.yaml"
    config.write_text(f'_BASE_: {CONFIGS / "cifar.yaml"}\nTRAIN: {{"BATCH_SIZE\\e": 2}}\n')
    status, _, err = command("preview", config, "-o", tmp_path / "a.png", "DATA.ROOT", data_root)
    assert status == 0 and err.count("\n") == 1
    assert err.startswith("pet-loader: warning: Config ") and r"BATCH_SIZE\x1b is not read" in err


def test_an_override_changes_one_use_of_an_alias(tmp_path):
    keys = *generated_for("cyclegan", tmp_path), "-o", tmp_path / "a.png", "--count", 1
    wrong = "val_dataloader.dataset.pipeline.0.color_type", "sepia"
    assert command("preview", "cyclegan", *keys, *wrong).status == 0
    assert "sepia" in command("preview", "cyclegan", *keys, *wrong, "--test").err


_START_UP = """
import importlib, pkgutil, sys, threading
import pet_loader
for module in pkgutil.iter_modules(pet_loader.__path__):
    if module.name[0] != "_":
        importlib.import_module(f"pet_loader.{module.name}")
assert not {"nvidia.dali", "cupy"} & set(sys.modules) and threading.active_count() == 1
for backend in sys.argv[2:]:
    keys = "DATA.ROOT", sys.argv[1], "DATA.BACKEND", backend, "TRAIN.BATCH_SIZE", 1
    cfg = pet_loader.load_config("configs/mask_rcnn.yaml", keys)
    next(iter(pet_loader.make_train_data_loader(cfg, pet_loader.build_dataset(cfg))))
"""


def test_importing_and_starting_are_quiet(data_root):
    words = [sys.executable, "-c", _START_UP, data_root, "auto", *["dali-cpu"] * HAS_DALI]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True, timeout=240)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
