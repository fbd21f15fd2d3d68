"""The `opencv` back end's decoding of JPEG files, and its use of threads."""

import io
import threading

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from image_files import encoded
from PIL import Image
from small_data import pattern

from pet_loader._base.pool import Pool
from pet_loader._io import jpeg

PICTURE = Image.fromarray(pattern(50, 70))
STOPPING = [encoded(PICTURE, subsampling=kind) for kind in range(3)]
STOPPING += [encoded(PICTURE.convert("L")), encoded(PICTURE, optimize=True)]
OTHERS = [
    encoded(PICTURE, progressive=True),
    encoded(PICTURE, restart_marker_rows=1),
    encoded(PICTURE, "MPO", save_all=True, append_images=[PICTURE]),
]


@settings(max_examples=300)
@given(data=st.sampled_from(STOPPING + OTHERS), lines=st.integers(1, 70))
def test_the_top_lines_are_exactly_those_of_the_whole_file(data, lines, capfd):
    pixels = jpeg.decode(data, jpeg.read_header(data), lines)
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))
    np.testing.assert_array_equal(pixels[:lines], expected[:lines])
    assert len(pixels) == (min(lines + 2, 70) if data in STOPPING else 70)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["pose_heatmap", "imagenet", "mosaic", "ssd", "semseg"])
def test_stopping_early_changes_no_pixel(name, make_loader, monkeypatch):
    decode, heights = jpeg.decode, []

    def watched(data, header, lines):
        pixels = decode(data, header, lines)
        heights.append(len(pixels) / header.size_wh[1])
        return pixels

    keys = {"SOLVER__SCHEDULER__TOTAL_ITERS": 4}
    if name == "semseg":
        keys["TRAIN__TRANSFORMS"] = ["random_vertical_flip", "random_crop", "to_tensor"]
        keys["TRAIN__RANDOM_CROP__CROP_SCALES"] = [[64, 64]]
    monkeypatch.setattr(jpeg, "decode", watched)
    early = [images.tensors for images, *_ in make_loader(name, **keys)]
    monkeypatch.setattr(jpeg, "decode", lambda data, header, _: decode(data, header))
    whole = [images.tensors for images, *_ in make_loader(name, **keys)]
    assert min(heights) < 0.9
    torch.testing.assert_close(early, whole, atol=0, rtol=0)


def test_libraries_are_serial_inside_the_loader_and_left_as_they_were(make_loader):
    def torch_threads_elsewhere():
        found = []
        thread = threading.Thread(target=lambda: found.append(torch.get_num_threads()))
        thread.start()
        thread.join()
        return found, torch.get_num_threads()

    before, opencv_before = torch_threads_elsewhere(), cv2.getNumThreads()
    cv2.setNumThreads(3)
    with Pool(1) as pool:
        assert pool.submit([torch.get_num_threads]).results() == [1]
    first, second = (iter(make_loader(SOLVER__SCHEDULER__TOTAL_ITERS=99)) for _ in range(2))
    next(first), next(second)
    first.close()
    assert cv2.getNumThreads() == 1
    second.close()
    assert (cv2.getNumThreads(), torch_threads_elsewhere()) == (3, before)
    cv2.setNumThreads(opencv_before)
