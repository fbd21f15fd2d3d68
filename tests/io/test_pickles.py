import pickle

import numpy as np
import pytest

from pet_loader import AnnotationError
from pet_loader._io.pickles import read_plain_pickle

GRID = np.arange(24).reshape(2, 3, 4)
PLAIN = [
    *(GRID.astype(kind) for kind in ("u1", ">i4", "<f8", "?", "S3", "U2")),
    *(np.asfortranarray(GRID), GRID.transpose(1, 0, 2), GRID[:0], np.float32(1.5), np.str_("é")),
    {"a": [1, 2.5, None, b"", b"\xff", ("x",)]},
]


def read(folder, value, protocol=4):
    (folder / "a.pkl").write_bytes(pickle.dumps(value, protocol))
    return read_plain_pickle(str(folder / "a.pkl"))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_plain_data_are_what_pickle_gives(protocol, tmp_path):
    expected = pickle.loads(pickle.dumps(PLAIN, protocol))
    for actual, value in zip(read(tmp_path, PLAIN, protocol), expected, strict=True):
        assert type(actual) is type(value)
        np.testing.assert_equal(actual, value, strict=True)


class Reduces:
    def __init__(self, *reduction):
        self.reduction = reduction

    def __reduce__(self):
        return self.reduction


REBUILD, SCALAR = GRID.__reduce__()[0], np.float32(0).__reduce__()[0]


@pytest.mark.parametrize(
    "value",
    [
        np.array([None]),
        np.zeros(1, [("a", "O")]),
        Reduces(np.ndarray, ((1,), "O", bytes(8))),
        Reduces(GRID.__reduce_ex__(5)[0], (bytes(8), "O", (1,), "C")),
        Reduces(SCALAR, ("O", bytes(8))),
        Reduces(REBUILD, (np.ndarray, (0,), "b"), (1, (1,), "O", False, bytes(8))),
        Reduces(print, ("hello",)),
    ],
)
def test_objects_and_calls_are_refused(value, tmp_path):
    with pytest.raises(AnnotationError, match=r"a\.pkl' cannot be read"):
        read(tmp_path, value)


def test_a_file_cannot_mark_numbers_as_objects(tmp_path):
    flagged = Reduces(np.dtype, ("i8", False, True), (3, "<", None, None, None, -1, -1, 63))
    assert not read(tmp_path, flagged).hasobject
    assert read(tmp_path, Reduces(REBUILD, (np.ndarray, (4,), "O"))).dtype == np.float64
