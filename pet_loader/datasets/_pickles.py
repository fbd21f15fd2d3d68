"""Reads pickles that hold arrays and plain data, and refuses all else."""

import codecs
import pickle
from typing import Any

import numpy as np

from pet_loader.errors import AnnotationError


def _makers() -> dict[tuple[str, str], Any]:
    # NumPy's own reductions name the private functions, which have moved between its versions.
    array = np.zeros(1)
    private = {
        ("multiarray", "_reconstruct"): array.__reduce__()[0],
        ("multiarray", "scalar"): array[0].__reduce__()[0],
        ("numeric", "_frombuffer"): array.__reduce_ex__(5)[0],
    }
    return {
        ("numpy", "ndarray"): np.ndarray,
        ("numpy", "dtype"): _plain_dtype,
        ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],
        **{
            (f"numpy.{core}.{module}", name): maker
            for (module, name), maker in private.items()
            for core in ("core", "_core")
        },
    }


def _plain_dtype(*arguments: Any) -> np.dtype:
    dtype = np.dtype(*arguments)
    if dtype.kind not in "biufSU":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, not of numbers or text")
    return dtype


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (maker := _makers().get((module, name))) is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return maker


def read_plain_pickle(path: str) -> Any:
    """Returns a file's arrays, lists, dicts, numbers and strings. It runs no code from the file."""
    with open(path, "rb") as file:
        try:
            return _Unpickler(file, encoding="latin1").load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise AnnotationError(f"Pickle file '{path}' cannot be read: {error}.") from error
