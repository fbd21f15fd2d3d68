"""Files that decoders disagree on, and pictures that lose their content in 8 bits."""

import io
import struct
import warnings

import cv2
import numpy as np
import pytest
from comparing import rgb
from loading import load_all
from PIL import Image, ImageOps, PngImagePlugin
from small_data import small_coco, write_coco

from pet_loader import DataWarning, ImageError
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset

COARSE = np.random.default_rng(0).integers(0, 256, (3, 4, 3), np.uint8)
PHOTO = Image.fromarray(COARSE).resize((64, 48), Image.Resampling.BILINEAR)
LEVELS = np.linspace(0, 1, 64 * 48).reshape(48, 64)
XMP = '<rdf:Description tiff:Orientation="3"/>'


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exif_of(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


def png_with_text(key, text):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt(key, text, zip=True)
    return saved(PHOTO, "PNG", pnginfo=chunks)


def bmp_with_masks(dtype, fields):
    """`fields` are the width and the shift of red, green and blue."""
    planes = np.asarray(PHOTO)[::-1].astype(np.uint32).transpose(2, 0, 1)
    words = sum(p >> 8 - bits << at for p, (bits, at) in zip(planes, fields, strict=True))
    body, masks = words.astype(dtype).tobytes(), [2**bits - 1 << at for bits, at in fields]
    info = struct.pack("<IiiHHII16x3I", 40, 64, 48, 1, 8 * np.dtype(dtype).itemsize, 3, 0, *masks)
    return b"BM" + struct.pack("<I4xI", 66 + len(body), 66) + info + body


def bare_cmyk(**options):
    data = saved(PHOTO.convert("CMYK"), "JPEG", **options)
    marker = data.index(b"\xff\xee\x00\x0eAdobe")
    return data[:marker] + data[marker + 16 :]


def loaded(folder, data, backend, **options):
    """Returns the pixels of a file that is loaded beside a sound one, and the warnings."""
    files = write_coco(folder, small_coco([(64, 48)] * 2))
    (folder / "2.png").write_bytes(data)
    dataset = COCODataset(*files, ["bbox"], {}, t.ToTensor(), **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        ((images, _, _),) = load_all(dataset, backend)
    return rgb(images[1]), [one.message for one in caught if one.category is DataWarning]


LONG_ENTRY = b"Exif\0\0MM\0*" + struct.pack(">IHHHIII", 8, 1, 0x0112, 4, 1, 3, 0)
ODD = {
    "bare cmyk": bare_cmyk(),
    "bare cmyk behind a profile": bare_cmyk(icc_profile=bytes(5000)),
    "bmp xbgr": bmp_with_masks("<u4", [(8, 24), (8, 16), (8, 8)]),
    "bmp 565": bmp_with_masks("<u2", [(5, 11), (6, 5), (5, 0)]),
    "turned by xmp in jpeg": saved(PHOTO, "JPEG", xmp=XMP.encode()),
    "turned by xmp in webp": saved(PHOTO, "WEBP", xmp=XMP.encode()),
    "turned by xmp in png": png_with_text("XML:com.adobe.xmp", XMP),
    "turned by a raw profile": png_with_text(
        "Raw profile type exif", f"\nexif\n 1\n{exif_of(3).tobytes().hex()}"
    ),
    "turned by a 32-bit entry": saved(PHOTO, "JPEG", exif=LONG_ENTRY),
}


@pytest.mark.parametrize("name", ODD)
def test_an_odd_file_gives_pillows_pixels(name, backend, tmp_path):
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(ODD[name]))).convert("RGB"))
    pixels, _ = loaded(tmp_path, ODD[name], backend, exif_orientation=name.startswith("turned"))
    np.testing.assert_allclose(pixels, expected, atol=1)


def test_an_ignored_xmp_orientation_warns(backend, tmp_path):
    _, (warning,) = loaded(tmp_path, ODD["turned by xmp in jpeg"], backend)
    assert warning.kind == "exif-unconfirmed"


def grey(top, dtype, kind, least=0):
    return saved(Image.fromarray((least + LEVELS * (top - least)).astype(dtype)), kind)


def colour(top, suffix):
    return cv2.imencode(suffix, np.dstack([LEVELS * top] * 3).astype(np.uint16))[1].tobytes()


DEEP = {
    "8 bits in 16": (grey(255, np.uint16, "PNG"), "image-dark"),
    "10 bits": (grey(1023, np.uint16, "PNG"), "image-dark"),
    "12 bits": (grey(4095, np.uint16, "TIFF"), "image-dark"),
    "14 bits": (grey(16383, np.uint16, "PNG"), "image-dark"),
    "15 bits": (grey(16384, np.uint16, "PNG"), None),
    "12-bit colour png": (colour(4095, ".png"), "image-dark"),
    "12-bit colour tiff": (colour(4095, ".tiff"), "image-dark"),
    "16-bit colour": (colour(65535, ".png"), None),
    "dark 8-bit tiff": (grey(9, np.uint8, "TIFF"), None),
    "floats to 1": (grey(1, np.float32, "TIFF"), "image-dark"),
    "floats to 255": (grey(255, np.float32, "TIFF"), None),
    "floats to 4095": (grey(4095, np.float32, "TIFF"), "image-clipped"),
    "signed": (grey(30000, np.int32, "TIFF", least=-1000), "image-clipped"),
}


@pytest.mark.parametrize("name", DEEP)
def test_a_picture_that_8_bits_cannot_show_warns(name, backend, tmp_path):
    data, kind = DEEP[name]
    pixels, caught = loaded(tmp_path, data, backend)
    expected = [] if kind is None else [(kind, str(tmp_path / "2.png"))]
    assert [(warning.kind, warning.path) for warning in caught] == expected
    assert (np.diff(pixels[..., 0].ravel()) >= 0).all()  # nothing wraps around


def test_a_deep_picture_that_is_handed_to_a_transform_warns():
    with pytest.warns(DataWarning, match="nearly black"):
        t.ToTensor()(Image.fromarray((LEVELS * 4095).astype(np.uint16)))


def test_a_size_that_fits_before_turning_names_the_option(backend, tmp_path):
    data = saved(PHOTO, "JPEG", exif=exif_of(6))
    with pytest.raises(ImageError, match=r"48 x 64.*64 x 48.*DATA\.EXIF_ORIENTATION") as caught:
        loaded(tmp_path, data, backend, exif_orientation=True)
    assert (caught.value.kind, caught.value.path) == ("image-size", str(tmp_path / "2.png"))


def test_a_file_name_cannot_act_on_the_terminal(backend, tmp_path):
    file = small_coco([(64, 48)])
    file["images"][0]["file_name"] = "a\x1b[2J.png"
    dataset = COCODataset(*write_coco(tmp_path, file, images=False), ["bbox"], {}, t.ToTensor())
    with pytest.raises(ImageError, match=r"a\\x1b\[2J\.png' is missing") as caught:
        load_all(dataset, backend)
    assert (caught.value.kind, caught.value.path) == ("file-missing", f"{tmp_path}/a\x1b[2J.png")
