"""The C extension. `tests/dali_pipes/test_pixel_kernels.py` holds each of its ops to OpenCV's."""

import os
import platform
import shutil
import subprocess
import sysconfig
import warnings
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from comparing import assert_levels
from hypothesis import given
from hypothesis import strategies as st
from image_files import FORMATS, PHOTO, encoded, tagged
from marks import NEEDS_NATIVE
from native_builds import BUILDS, Files, on_native, on_opencv
from PIL import Image
from random_programs import SMOOTH_STEPS, jpeg_files, random_program

from pet_loader._cpu import opencv
from pet_loader._cpu.native import build, library, tables
from pet_loader.engine._placement import choose_backend

pytestmark = NEEDS_NATIVE
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return jpeg_files(tmp_path_factory.mktemp("kinds"))


@pytest.fixture(scope="module")
def smooth_files(tmp_path_factory):
    return jpeg_files(tmp_path_factory.mktemp("smooth"), blur=2)


def levels(batch):
    return batch.permute(0, 2, 3, 1).numpy()


@given(st.integers(0, 74), st.integers(0, 52), st.integers(1, 75), st.integers(1, 53))
def test_a_decoded_window_is_pillows_bit_for_bit(files, left, top, width, height):
    width, height = min(width, 75 - left), min(height, 53 - top)
    program = files.program(lambda scene, _: scene.crop((left, top), (width, height)))
    batch, refused = on_native("native", program)
    box = left, top, left + width, top + height
    expected = [Image.open(path).convert("RGB").crop(box) for path in files.paths]
    np.testing.assert_array_equal(levels(batch), expected)
    assert not refused


@pytest.mark.parametrize("name", BUILDS)
@given(seed=st.integers(0, 9999))
def test_random_programs_give_opencvs_pixels(name, smooth_files, seed):
    program = random_program(smooth_files, seed, SMOOTH_STEPS)
    batch, refused = on_native(name, program)
    assert_levels(batch, on_opencv(program), mean=0.7, worst=10)  # 2 for each step
    assert not refused


@pytest.mark.parametrize("name", BUILDS)
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "uint8"])
def test_each_type_is_the_rounded_float(name, channels_last, dtype, files):
    def write(scene, draws):
        scene.resize(draws.branch(2).integers(20, 120))

    # The channels reach float16's subnormal numbers, and its infinity.
    form = {} if dtype == "uint8" else {"mean": (100, 100, 100), "std": (58, 3e5, 1e-3)}
    exact = on_native(name, files.program(write, **form))[0]
    form |= {"ends_as_bfloat16": True} if dtype == "bfloat16" else {"dtype": dtype}
    batch, refused = on_native(name, files.program(write, channels_last=channels_last, **form))
    expected = (exact.round() if dtype == "uint8" else exact).to(getattr(torch, dtype))
    assert torch.equal(batch, expected) and not refused
    assert batch.is_contiguous(memory_format=torch.channels_last) == channels_last


ODD = FORMATS | {
    "cut off": encoded()[:-200],
    "stray bytes": encoded()[:20] + b"stray" + encoded()[20:],
    "upright tag": tagged(PHOTO, 1),
    "late tag": encoded()[:2] + b"\xff\xfe\x08\x02" + bytes(2048) + tagged(PHOTO, 3)[2:],
    "xmp tag": encoded(xmp=b'<x tiff:Orientation="3"/>'),
}
PLAIN = {"4:4:4", "4:2:0", "progressive", "grey", "trailing bytes", "upright tag"}
ALSO_PLAIN = {None: {"upside-down tag", "late tag", "xmp tag"}, False: {"late tag"}, True: set()}


@pytest.mark.parametrize("turning", ALSO_PLAIN)
@pytest.mark.parametrize("form", [{}, {"ends_as_bfloat16": True}], ids=["float32", "bfloat16"])
def test_only_doubtful_files_go_to_opencv_and_keep_their_warnings(turning, form, tmp_path):
    paths = [tmp_path / f"{number}.jpg" for number in range(len(ODD))]
    for path, content in zip(paths, ODD.values(), strict=True):
        path.write_bytes(content)
    program = Files(paths, PHOTO.size).program(lambda *_: None, **form)
    program = replace(program, exif_orientation=turning)
    with warnings.catch_warnings(record=True, action="always") as ours:
        batch, refused = on_native("native", program)
    with warnings.catch_warnings(record=True, action="always") as expected:
        assert torch.equal(batch.float(), on_opencv(program))
    assert [str(each.message) for each in ours] == [str(each.message) for each in expected] != []
    assert ODD.keys() - {list(ODD)[sample] for sample in refused} == PLAIN | ALSO_PLAIN[turning]


def test_a_bad_file_counts_though_nothing_of_it_shows(tmp_path):
    program = Files([tmp_path / "gone.jpg"], (9, 9)).program(
        lambda scene, _: scene.crop((20, 20), (5, 5), (0, 0, 0))
    )
    with pytest.raises(OSError, match="is missing"):
        on_native("native", program)


@pytest.mark.parametrize(
    "name",
    ["mask_rcnn", "mosaic", "pose_heatmap", "imagenet", "rtdetr", "yolox", "lsj_copy_paste", "ssd"],
)
def test_a_shipped_config_needs_no_opencv(name, make_loader):
    with mock.patch.object(opencv, "fill") as fill:
        assert len(list(make_loader(name, "native"))) == 6
    assert not fill.called


@pytest.mark.parametrize("side", [150, 100, 50, 23])
def test_reduced_decoding_moves_nothing(side, tmp_path):
    def write(scene, _):
        scene.crop((37, 21), (403, 349))
        scene.resize((side, side))
        scene.mirror()

    # On these slopes, a shift by one source pixel is half a level.
    across, down = np.meshgrid(np.arange(451), np.arange(370))
    slopes = np.dstack([across / 2, down / 2, (across + down) / 4]).astype(np.uint8)
    Image.fromarray(slopes).save(tmp_path / "slopes.jpg", quality=98)
    program = Files([tmp_path / "slopes.jpg"], (451, 370)).program(write)
    reduced, refused = on_native("native", program, reduced_decoding=True)
    full = on_native("native", program)[0]
    assert_levels(reduced, full, mean=0.4, worst=2)
    assert (reduced - full).mean(dim=(0, 2, 3)).abs().max() < 0.25
    assert torch.equal(reduced, full) == (side == 150) and not refused  # it shrinks by under 3


def test_reduced_decoding_reaches_the_loader_or_warns(make_loader):
    keys = {"name": "imagenet", "TRAIN__RANDOM_RESIZED_CROP__SIZE": 8}
    full, reduced = (
        next(iter(make_loader(backend="native", DATA__REDUCED_DECODING=on, **keys)))[0].tensors
        for on in (False, True)
    )
    assert 0 < (full - reduced).abs().mean() < 0.05
    with pytest.warns(RuntimeWarning, match="it needs native, but opencv runs"):
        make_loader(DATA__REDUCED_DECODING=True)


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"columns": 4}, "whole rows"),
        ({"table": b""}, "whole rows"),
        ({"steps": np.array([0, 2, 99, 0, 0], np.int32)}, "columns that the table lacks"),
        ({"steps": np.array([5, 2, 0, 0, 0], np.int32)}, "unknown kind"),
        ({"steps": bytes(8)}, "few enough steps"),
        ({"paths": b"one\0"}, "too few entries"),
        ({"paths": bytes(9)}, "too many entries"),
        ({"contents": (b"",)}, "not one entry for each row"),
        ({"contents": ("text",) * 7}, "not bytes"),
        ({"starts": np.arange(7, dtype=np.int32)}, "one entry more"),
        ({"starts": np.arange(1, 9, dtype=np.int32)}, "rows that the table lacks"),
        ({"width": 76}, "as long as the batch"),
        ({"height": 0}, "impossible side"),
        ({"type": 4}, "type is unknown"),
        ({"end": 8}, "not in the batch"),
    ],
)
def test_each_length_is_checked(change, fault, files):
    def changed(record):
        return record._replace(**{key: change[key] for key in change.keys() & record._fields})

    program = files.program(lambda scene, _: scene.mirror())
    given = tables.tables_of(program, reduced_decoding=False), tables.layout_of(program, "float32")
    out, progress = np.empty(program.shape, np.float32), bytearray(7)
    with pytest.raises(ValueError, match=fault):
        library.library().render(*map(changed, given), out, progress, 0, change.get("end", 7))


@pytest.fixture
def asked_afresh():
    library.why_missing.cache_clear()
    yield
    library.why_missing.cache_clear()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"CC": "no-compiler"}, "the C compiler 'no-compiler' did not start"),
        ({"CFLAGS": "-fsyntax-only -include no_jpeglib.h"}, "no_jpeglib.h"),
    ],
)
def test_a_failed_build_says_why(setting, cause, tmp_path, monkeypatch, asked_afresh):
    with mock.patch.dict(os.environ, setting):
        assert build.build(tmp_path) == [tmp_path / build.FAILURE_FILE]
    monkeypatch.setattr(build, "FOLDER", tmp_path)
    assert choose_backend("auto", CPU) == "opencv"
    with pytest.raises(RuntimeError, match=f"native back end cannot run.*{cause}.*libjpeg-dev"):
        choose_backend("native", CPU)


def test_a_stale_build_is_not_used(monkeypatch, asked_afresh):
    monkeypatch.setattr(build, "sources_hash", lambda: "another")
    assert "sources have changed" in library.why_missing()


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="no compiler for Arm")
def test_it_compiles_for_arm_without_a_warning(tmp_path, monkeypatch):
    # This machine's headers of libjpeg and Python serve, since nothing is linked.
    headers = f"/usr/include/{sysconfig.get_config_var('MULTIARCH') or platform.machine()}"
    (tmp_path / "aarch64-linux-gnu").symlink_to(headers)  # where Debian's pyconfig.h looks
    monkeypatch.setenv("CC", "aarch64-linux-gnu-gcc")
    monkeypatch.setenv("CFLAGS", f"-c -O1 -Wall -Werror -idirafter {headers} -idirafter .")
    words = build.command(build.PORTABLE, tmp_path)
    subprocess.run(words[: words.index("-ljpeg")], cwd=tmp_path, check=True)
    assert len(list(tmp_path.glob("*.o"))) == len(list(build.FOLDER.glob("*.c")))
