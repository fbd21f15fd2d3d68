"""Reads pickles that hold arrays and plain data, and refuses all else.

NumPy's own constructors would let a file describe an array of objects, whose bytes are pointers.
So a file gets none of them, and no state reaches NumPy unchecked.
"""

import codecs
import pickle
from typing import Any, ClassVar

import numpy as np

from pet_loader._io import storage
from pet_loader.errors import AnnotationError


def _plain(dtype: Any) -> np.dtype:
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biufSU":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, not of numbers or text")
    return dtype


def _as_bytes(data: Any) -> bytes:
    return codecs.latin_1_encode(data)[0] if isinstance(data, str) else data


def _from_buffer(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> np.ndarray:
    flat = np.frombuffer(data, _plain(dtype))
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _scalar(dtype: Any, data: Any) -> Any:
    return np.frombuffer(_as_bytes(data), dtype)[0] if _plain(dtype).itemsize else dtype.type()


_NUMPY = {
    ("multiarray", "_reconstruct"): lambda *_: np.empty(0),
    ("multiarray", "scalar"): _scalar,
    ("numeric", "_frombuffer"): _from_buffer,
}
_MAKERS: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): "ndarray",  # only ever an argument
    ("numpy", "dtype"): lambda name, *_: np.dtype(_plain(np.dtype(name)), False, True),
    ("_codecs", "encode"): lambda text, _: _as_bytes(text),
    ("__builtin__", "bytes"): lambda: b"",
    **{
        (f"numpy.{core}.{module}", name): maker
        for (module, name), maker in _NUMPY.items()
        for core in ("core", "_core")
    },
}


class _Unpickler(pickle._Unpickler):  # the C version has no hook for setting a state
    stack: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        if (maker := _MAKERS.get((module, name))) is None:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not plain data")
        return maker

    def _set_state(self) -> None:
        state, made = self.stack.pop(), self.stack[-1]
        if isinstance(made, np.dtype):  # only the byte order is the file's to choose
            reduced: Any = made.newbyteorder(state[1]).__reduce__()
            made.__setstate__(reduced[2])  # type: ignore[attr-defined]
        elif type(made) is np.ndarray and made.shape == (0,):
            _plain(state[-3])
            made.__setstate__(state)
        else:
            raise pickle.UnpicklingError(f"it sets the state of a {type(made).__name__}")

    dispatch: ClassVar[Any] = pickle._Unpickler.dispatch | {pickle.BUILD[0]: _set_state}


def read_plain_pickle(path: str) -> Any:
    """Returns a file's arrays, lists, dicts, numbers and strings. It runs no code from the file."""
    with storage.open_file(path) as file:
        try:
            return _Unpickler(file, encoding="latin1").load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            cause = str(error) or "it ends early"
            message = f"Pickle file '{path}' cannot be read: {cause}."
            raise AnnotationError(message, path=path) from error
