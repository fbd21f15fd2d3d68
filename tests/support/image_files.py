"""One small photograph in many file formats, sound and broken."""

import io

from PIL import Image, ImageFilter
from small_data import pattern

PHOTO = Image.fromarray(pattern(64, 48)).filter(ImageFilter.GaussianBlur(2))


def encoded(image=PHOTO, kind="JPEG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def tagged(image, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encoded(image, exif=exif)


FORMATS = {
    "4:4:4": encoded(subsampling=0),
    "4:2:0": encoded(subsampling=2),
    "progressive": encoded(progressive=True),
    "grey": encoded(PHOTO.convert("L")),
    "cmyk": encoded(PHOTO.convert("CMYK")),
    "trailing bytes": encoded() + b"\0\0trailer",
    "upside-down tag": tagged(PHOTO, 3),
    "rgba": encoded(Image.merge("RGBA", [*PHOTO.split(), PHOTO.convert("L")]), "PNG"),
    "palette": encoded(PHOTO.convert("P"), "PNG"),
    "webp": encoded(kind="WEBP"),
    "bmp": encoded(kind="BMP"),
    "gif": encoded(kind="GIF"),
    "ppm up to 100": b"P6 64 48 100 " + (pattern(64, 48) % 101).tobytes(),
    "ppm up to 1023": b"P6 64 48 1023 "
    + (pattern(64, 48).astype(">u2") << 2).astype(">u2").tobytes(),
    "tiff with alpha": encoded(PHOTO.convert("LA"), "TIFF"),
    "float tiff": encoded(PHOTO.convert("F"), "TIFF"),
    "32-bit tiff": encoded(PHOTO.convert("I"), "TIFF"),
    "jpeg 2000": encoded(PHOTO.convert("YCbCr"), "JPEG2000"),
}
BAD = {
    "is missing": None,
    "zero bytes": b"",
    "HTML page": b"<!DOCTYPE html><html>404</html>",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
    "cut off or damaged": encoded()[:40],
    "damaged": encoded(kind="PNG")[:300],
    "not in any known image format": b"plain text",
    "is 80 x 60, but its record says 64 x 48": encoded(PHOTO.resize((80, 60))),
    "is 32 x 24, but its record says 64 x 48": encoded(PHOTO.resize((32, 24))),
}
