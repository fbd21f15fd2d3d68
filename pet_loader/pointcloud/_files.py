"""Reads scans and label files, which have no header."""

import os
from typing import Any, BinaryIO

import numpy as np

from pet_loader._base import limits
from pet_loader._base.monitor import waiting_for
from pet_loader._io import storage
from pet_loader.errors import ImageError

_HTML = "html-page", "an HTML page, perhaps from a failed download"
_TEXTS = {
    b"version https://git-lfs": ("git-lfs-pointer", "a Git LFS pointer; run `git lfs pull`"),
    b"<!doctype": _HTML,
    b"<html": _HTML,
    b"# .pcd v": ("scan", "a PCD file, but only raw values and .npy arrays are read"),
    b"ply\nformat": ("scan", "a PLY file, but only raw values and .npy arrays are read"),
}


class ScanError(ImageError, ValueError):
    """A scan or label file that cannot be used. As an `ImageError`, it can be skipped."""


def bad_file(path: str, fault: str, noun: str = "Scan", *, kind: str = "scan") -> ScanError:
    """Returns the error that goes on from "Scan 'path' " with `fault`."""
    return ScanError(f"{noun} '{path}' {fault}", kind=kind, path=path)


def read_rows(path: Any, dtype: np.dtype, width: int, noun: str) -> np.ndarray:
    """Returns a raw little-endian file, or a `.npy` array, as (N, width) values."""
    path = os.fspath(path)
    try:
        with waiting_for(path), storage.open_file(path, limits.FILE_BYTES) as file:
            is_array = path.lower().endswith(".npy")
            data = np.lib.format.read_array(file) if is_array else _bytes_of(file)
    except FileNotFoundError:
        raise bad_file(path, "is missing.", noun, kind="file-missing") from None
    except (OSError, ValueError, EOFError, SyntaxError) as error:
        raise bad_file(path, f"is unreadable: {error}.", noun, kind="file-unreadable") from error
    if is_array:
        fits = data.size % width == 0 if data.ndim == 1 else data.shape[1:] == (width,)
        if not fits or data.dtype.kind not in ("biuf" if dtype.kind == "f" else "biu"):
            found = f"{data.dtype} of shape {data.shape}"
            raise bad_file(path, f"holds {found}, not rows of {width} {dtype}.", noun)
        return np.ascontiguousarray(data, dtype).reshape(-1, width)
    for start, (kind, what) in _TEXTS.items():
        if data[: len(start)].tobytes().lower() == start:
            raise bad_file(path, f"is {what}.", noun, kind=kind)
    if len(data) % (row_bytes := width * dtype.itemsize):
        raise bad_file(
            path,
            f"is cut off, or does not hold rows of {width} {dtype}: its {len(data):,} bytes are no "
            f"multiple of {row_bytes}.",
            noun,
        )
    return data.view(dtype.newbyteorder("<")).astype(dtype, copy=False).reshape(-1, width)


def _bytes_of(file: BinaryIO) -> np.ndarray:
    """Returns a file's content as an array that may be written to."""
    data = np.empty(file.seek(0, os.SEEK_END), np.uint8)
    file.seek(0)
    return data[: file.readinto(data)]  # type: ignore[attr-defined]
