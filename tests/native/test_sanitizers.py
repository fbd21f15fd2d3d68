"""The extension under AddressSanitizer and UBSan, on spoilt files and random programs."""

import os
import pickle
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from marks import NEEDS_NATIVE
from native_builds import Files
from random_programs import ALL_STEPS, jpeg_files, random_program

from pet_loader._cpu.native import build, library, tables

pytestmark = [NEEDS_NATIVE, pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD")]

# SANITIZER_TRIALS=20000 makes a longer search.
TRIALS = int(os.getenv("SANITIZER_TRIALS", "400"))
FLAGS = "-O1 -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"
ODD_NUMBERS = 0, 1, -1, 2, 0.5, 7, 100, 109, 1000, 2**20 + 1, 2**31, -(2**31), 1e300, np.nan, np.inf
# It loads no torch, which is slow under a sanitizer. Each buffer gets a block of just its length.
CHILD = """
import importlib, pickle, sys
render = importlib.import_module(sys.argv[1]).render
for calls in pickle.load(sys.stdin.buffer):
    made = refused = 0
    for tables, layout, length, count in calls:
        lost = render(tables, layout, bytearray(length), bytearray(count), 0, count)
        made, refused = made + count - lost, refused + lost
    print(made, refused)
"""


def call_of(program, rng, spoil=None):
    dtype = rng.choice(["float32", "float16", "bfloat16", "uint8"])
    given = tables.tables_of(program, reduced_decoding=rng.random() < 0.5)
    given = given._replace(exif=rng.randrange(3))
    if spoil:
        spoil(given, rng)
    layout = tables.layout_of(program, dtype)._replace(channels_last=rng.random() < 0.3)
    plain = tuple(part.tobytes() if isinstance(part, np.ndarray) else part for part in given)
    length = int(np.prod(program.shape)) * {"float32": 4, "uint8": 1}.get(dtype, 2)
    return plain, tuple(layout), length, program.shape[0]


def with_odd_numbers(given, rng):
    for row in given.table:
        for column in rng.choices(range(given.columns), k=rng.randint(1, 3)):
            row[column] = rng.choice([*ODD_NUMBERS, row[column] + 1, row[column] - 1])
    if len(given.steps) and rng.random() < 0.3:
        given.steps[rng.randrange(len(given.steps)), rng.choice([0, 3])] = rng.randrange(5)


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(min(len(data), rng.choice([200, 700, len(data)])))
        byte, marker = rng.randbytes(1), bytes([0xFF, rng.randrange(0xC0, 0x100)])
        others = marker, b"", data[at : at + 40], b"\x01\x12\x00\x03", b"tiff:Orientation"
        data[at : at + rng.choice([0, 1, 1, 1, 9])] = rng.choice([byte, byte, byte, *others])
    return data[: rng.randrange(len(data))] if rng.random() < 0.1 else data


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """Returns the calls with sound programs, with spoilt programs, and with spoilt files."""
    folder, rng = tmp_path_factory.mktemp("spoilt"), random.Random(0)
    files = jpeg_files(folder)
    contents = [Path(path).read_bytes() for path in files.paths]
    sound, spoilt, of_spoilt_files = [], [], []
    for seed in range(TRIALS):
        program = random_program(files, seed, ALL_STEPS)
        sound.append(call_of(program, rng))
        spoilt += [call_of(program, rng, with_odd_numbers) for _ in range(3)]
        paths = [folder / f"{seed}-{number}.jpg" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(mutated(content, rng))
        program = random_program(Files(paths, files.size_wh), seed, ALL_STEPS[:3])
        if seed % 2:  # as from an archive
            program = replace(program, contents=tuple(Path(p).read_bytes() for p in program.paths))
        of_spoilt_files.append(call_of(program, rng))
    return pickle.dumps([sound, spoilt, of_spoilt_files])


def test_it_survives(calls, tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", FLAGS)
    name = library.library().__name__.rpartition(".")[2]
    words = build.command(name, tmp_path / f"{name}.abi3.so")
    subprocess.run(words, check=True)
    runtime = subprocess.check_output([words[0], "-print-file-name=libasan.so"], text=True).strip()
    # Python itself keeps memory to its end, so only a leak through our functions counts.
    environment = {"LD_PRELOAD": runtime, "PYTHONMALLOC": "malloc", "LSAN_OPTIONS": "exitcode=0"}
    command = [sys.executable, "-S", "-c", CHILD, name]
    done = subprocess.run(command, input=calls, cwd=tmp_path, env=environment, capture_output=True)
    report = done.stderr.decode()
    assert done.returncode == 0 and "render_sample" not in report, report[-4000:]
    sound, *spoilt = (tuple(map(int, line.split())) for line in done.stdout.splitlines())
    assert sound[0] > 5 * sound[1]  # a few have a blur
    assert len(spoilt) == 2 and all(min(counts) > TRIALS / 2 for counts in spoilt), spoilt
