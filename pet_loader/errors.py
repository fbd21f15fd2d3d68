"""The errors and the warning that bad input gives. Each names the file or key, and the cause."""

import re
from typing import TypeVar

__all__ = ["AnnotationError", "ConfigError", "DataWarning", "ImageError"]


E = TypeVar("E", bound=BaseException)


_LOGIN = re.compile(r"(\w:/+)[^\s/:@]*:[^\s/]*@")
_QUERY = re.compile(r"""(\w:/[^\s?'"]*)\?[^\s'"=]*=[^\s'",]*""")


def printable(text: object) -> str:
    """Returns one line in which whatever a terminal would obey is spelled out, as in `\\x1b`.

    A URL's login and query are left out, since an error may quote any value that was misplaced.
    """
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))
    return _QUERY.sub(r"\1?...", _LOGIN.sub(r"\1...@", line)) if ":/" in line else line


def with_kind(error: E, kind: str, *, path: str | None = None, record: str | None = None) -> E:
    """Gives one of Python's own errors what ours have: escaped text, kind, path and record."""
    error.args = tuple(printable(arg) if isinstance(arg, str) else arg for arg in error.args)
    vars(error).update(kind=kind, path=path, record=record)
    return error


class _Fault(Exception):
    """Something wrong with the user's input, described for programs as well as for people.

    Control characters in the message are spelled out, so that printing it is safe.

    Attributes:
        kind: The sort of fault, by the name that `pet-loader check --json` gives it.
        path: The file, if the fault is in a single one.
        record: The place in that file, such as "annotation 17", "line 4" or a config key.
    """

    kind: str = "other"
    path: str | None = None
    record: str | None = None
    _count: int = 1  # how many records the message stands for

    def __init__(
        self,
        *args: object,
        kind: str | None = None,
        path: str | None = None,
        record: str | None = None,
        count: int = 1,
    ):
        super().__init__(*(printable(arg) if isinstance(arg, str) else arg for arg in args))
        self.kind, self.path, self.record = kind or self.kind, path, record
        self._count = count


class ConfigError(_Fault, ValueError):
    """A config file, key or override that cannot be used."""

    kind = "config"


class AnnotationError(_Fault, ValueError):
    """An annotation or detection file that cannot be used."""

    kind = "annotation-file"


class ImageError(_Fault, OSError):
    """An image file that is missing, undecodable, or of another size than its record says."""


class DataWarning(_Fault, UserWarning):
    """Something doubtful in a dataset or config, with which loading goes on."""
