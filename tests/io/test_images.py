"""Image files as users have them."""

import io
import os
import re
import tempfile
import threading
import time
import warnings

import cv2
import numpy as np
import pytest
from comparing import assert_levels, rgb
from image_files import BAD, FORMATS, PHOTO, encoded, tagged
from loading import load_all
from PIL import Image, ImageOps
from small_data import pattern, small_coco, write_coco

from pet_loader import DataWarning, ImageError, make_test_data_loader
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, COCOInstanceDataset, ImageFolderDataset

pytestmark = pytest.mark.filterwarnings("ignore:.*EXIF orientation that its size cannot confirm")


def dataset_with(folder, data, count=7, **options):
    """Returns a dataset of sound images, of which the fourth holds `data` instead."""
    files = write_coco(folder, small_coco([(64, 48)] * count))
    (folder / "4.png").write_bytes(data)
    return COCODataset(*files, ["bbox"], {}, t.ToTensor(), **options)


def fourth_image(dataset, backend):
    images = [
        rgb(image) for batch, *_ in load_all(dataset, backend, batch_size=2) for image in batch
    ]
    assert len(images) == len(dataset)
    for sound in images[:3] + images[4:]:
        np.testing.assert_array_equal(sound, pattern(64, 48))
    return images[3]


def assert_decoded(actual, expected, backend):
    assert_levels(actual, expected, mean=1, worst=8 if backend == "dali-gpu" else 1)


@pytest.mark.parametrize("name", FORMATS)
def test_formats_load_as_in_pillow(name, backend, tmp_path):
    expected = Image.open(io.BytesIO(FORMATS[name])).convert("RGB")
    assert_decoded(fourth_image(dataset_with(tmp_path, FORMATS[name]), backend), expected, backend)


@pytest.mark.parametrize("kind", ["PNG", "PPM"])
def test_16_bit_grey_gives_its_high_byte(kind, backend, tmp_path):
    levels = pattern(64, 48)[..., 0]
    data = encoded(Image.fromarray(levels.astype(np.uint16) * 257), kind)
    np.testing.assert_array_equal(
        fourth_image(dataset_with(tmp_path, data), backend)[..., 1], levels
    )


@pytest.mark.parametrize("orientation", [2, 3, 5, 6, 8])
@pytest.mark.parametrize("applied", [False, True])
def test_a_tiffs_orientation_follows_the_option(orientation, applied, backend, tmp_path):
    stored = PHOTO.transpose(Image.Transpose.TRANSPOSE) if applied and orientation > 4 else PHOTO
    data = encoded(stored, "TIFF", tiffinfo={0x0112: orientation})
    image = fourth_image(dataset_with(tmp_path, data, exif_orientation=applied), backend)
    np.testing.assert_array_equal(image, Image.open(io.BytesIO(data)).copy() if applied else PHOTO)


def test_only_the_file_that_dali_cannot_read_is_decoded_on_the_host(backend, tmp_path, monkeypatch):
    dataset, recoded, encode = dataset_with(tmp_path, FORMATS["gif"]), [], cv2.imencode
    monkeypatch.setattr(cv2, "imencode", lambda *given: recoded.append(1) or encode(*given))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert len(load_all(dataset, backend)[0][2]) == 7
    assert len(recoded) == ("dali" in backend) and not list(tmp_path.glob("pet-loader-*"))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (tagged(PHOTO, 3), "size cannot confirm"),
        (tagged(PHOTO.transpose(Image.Transpose.ROTATE_90), 6), "only when turned"),
        (encoded()[:-50], "cut off"),
        (encoded()[:-50] + bytes(4000), "cut off"),
    ],
    ids=["upside down", "sideways", "cut", "cut and padded"],
)
def test_odd_files_get_one_warning_and_a_summary(data, cause, backend, tmp_path, caplog):
    dataset = dataset_with(tmp_path, data)
    (tmp_path / "6.png").write_bytes(data)
    loader = make_test_data_loader({"DATA": {"BACKEND": backend}}, dataset)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert len([*loader, *loader]) == 14
    assert [cause in str(one.message) for one in caught] == [True]
    paths = [str(tmp_path / name) for name in ("4.png", "6.png")]
    assert list(loader.stats()["doubtful_files"].values()) == [paths]
    assert [record.message.startswith("2 images") for record in caplog.records] == [True]


@pytest.mark.parametrize(("side", "warns"), [(48, True), (64, False)])
def test_a_sideways_tag_warns_only_on_a_square(side, warns, backend, tmp_path):
    files = write_coco(tmp_path, small_coco([(side, 48)]))
    (tmp_path / "1.png").write_bytes(tagged(PHOTO.resize((side, 48)), 6))
    dataset = COCODataset(*files, ["bbox"], {}, t.ToTensor())
    with make_test_data_loader({"DATA": {"BACKEND": backend}}, dataset) as loader:
        list(loader)
    assert bool(loader.stats()["doubtful_files"]) == warns


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_the_limit_on_pixels_is_ours_and_adjustable(kind, backend, tmp_path, monkeypatch):
    dataset = dataset_with(tmp_path, encoded(PHOTO.resize((640, 480)), kind))
    monkeypatch.setenv("PET_MAX_IMAGE_PIXELS", "4_000")
    with pytest.raises(ImageError, match=r"4\.png' has 307,200 pixels.*PET_MAX_IMAGE_PIXELS"):
        load_all(dataset, backend)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    (tmp_path / "4.png").write_bytes(encoded(kind=kind))
    assert len(load_all(dataset, backend)[0][2]) == 7


def test_a_cut_jpeg_loads_as_far_as_it_goes(backend, tmp_path):
    data = encoded(quality=95, subsampling=0)
    with pytest.warns(DataWarning, match=r"4\.png' is cut off"):
        image = fourth_image(dataset_with(tmp_path, data[:-200]), backend)
    assert_decoded(image[:16], np.asarray(Image.open(io.BytesIO(data)))[:16], backend)


def test_exif_orientation_applies_if_asked_for_or_needed(backend, tmp_path):
    sideways = tagged(PHOTO.transpose(Image.Transpose.ROTATE_90), 6)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(sideways)))
    with pytest.warns(DataWarning, match="EXIF"):
        assert_decoded(fourth_image(dataset_with(tmp_path, sideways), backend), upright, backend)
    for data in sideways, tagged(PHOTO, 3):
        expected = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
        image = fourth_image(dataset_with(tmp_path, data, exif_orientation=True), backend)
        assert_decoded(image, expected, backend)


@pytest.mark.parametrize("pose", [False, True])
@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named_after_the_batches_before_it(cause, pose, backend, tmp_path):
    dataset = dataset_with(tmp_path, BAD[cause] or b"")
    if BAD[cause] is None:
        (tmp_path / "4.png").unlink()
    if pose:
        steps = [t.Box2CS(1), t.Affine((32, 32)), t.ToTensor(), t.ExtractTargetTensor()]
        dataset = COCOInstanceDataset(dataset.root, dataset.ann_file, [], {}, t.Compose(steps))
    before = set(threading.enumerate())
    message, delivered = re.escape(str(tmp_path / "4.png")) + f".*{cause}", []
    with pytest.raises(ImageError, match=message):
        for *_, idxs in make_test_data_loader({"DATA": {"BACKEND": backend}}, dataset):
            delivered += idxs
    assert delivered == [0, 1, 2] and set(threading.enumerate()) <= before
    with pytest.raises(ImageError, match=message):
        dataset[3]


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="needs Linux")
def test_failures_leave_no_native_thread_or_open_file(backend, tmp_path):
    def fail():
        with pytest.raises(ImageError):
            load_all(dataset, backend, batch_size=1)

    def counts():
        return np.array([len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")])

    dataset = dataset_with(tmp_path, b"plain text")
    fail()
    before = counts()
    for _ in range(8):
        fail()
    for _ in range(100):  # the system may still list a thread that has just been joined
        if (counts() <= before).all():
            break
        time.sleep(0.05)
    assert (counts() <= before).all()


def test_a_missing_file_whose_name_is_not_utf_8_is_named(backend, tmp_path):
    (tmp_path / "cats").mkdir()
    path = tmp_path / os.fsdecode(b"cats/\xe9.jpg")
    path.write_bytes(encoded())
    dataset = ImageFolderDataset(tmp_path, transforms=t.ToTensor())
    assert len(load_all(dataset, backend)) == 1
    path.unlink()
    with pytest.raises(ImageError, match="is missing"):
        load_all(dataset, backend)


def test_tiny_thin_and_huge_images_share_a_batch(backend, tmp_path):
    sizes = [(1, 1), (3000, 1), (2, 900), (8660, 5774)]
    file = small_coco(sizes)
    for image, size in zip(file["images"], sizes, strict=True):
        Image.new("RGB", size, (90, 90, 90)).save(tmp_path / image["file_name"], "JPEG")
    steps = t.Compose([t.Resize([32], 64), t.ToTensor()])
    files = write_coco(tmp_path, file | {"annotations": []})
    dataset = COCODataset(
        *files, ["bbox"], {}, steps, filter_empty_ann=False, filter_invalid_ann=False
    )
    ((images, _, _),) = load_all(dataset, backend)
    assert [min(size) for size in images.image_sizes] == [32, 1, 1, 32]
    for image in images:
        assert_levels(image, np.full(image.shape, 90), mean=1, worst=2)
