"""Reads URLs through fsspec, whose credentials, retries and paging apply."""

import errno
import os
import posixpath
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, Protocol, TypeVar

from pet_loader._base import locations
from pet_loader._base.limits import Limit
from pet_loader._io.storage import copies
from pet_loader._io.storage.facts import Status, check_size, missing, unreadable
from pet_loader.errors import ConfigError, printable

_Answer = TypeVar("_Answer")

READS_IN_FLIGHT = 64  # to hide a store's latency

_FIRST_PART = 8 * 2**20  # nearly any image ends before, so its size need not be asked for
_VERSION_KEYS = "size", "ETag", "etag", "generation", "LastModified", "last_modified", "mtime"
_NOT_NAMED = "Its host is not asked, since it is not that of any dataset's folder or root"


class _Store(Protocol):
    def read(self, url: str, limit: Limit) -> bytes: ...

    def read_range(self, url: str, start: int, end: int) -> bytes: ...

    def info(self, url: str) -> tuple[int | None, object]: ...

    def entries(self, url: str) -> list[tuple[str, bool, object]]: ...


class _Bucket:
    """Any file system of fsspec's but HTTP, with the methods of `WebServer`."""

    def __init__(self, host: str):
        from fsspec import config, url_to_fs

        login = locations.request_for(host)[1].login
        address = host.replace("://", f"://{login}@", 1) if login else host
        options: dict[str, Any] = {"use_listings_cache": False}
        if host.startswith("s3://"):  # botocore would let ten requests through at a time
            configured = config.conf.get("s3", {}).get("config_kwargs", {})
            options["config_kwargs"] = {"max_pool_connections": READS_IN_FLIGHT} | configured
        self._files = url_to_fs(address, **options)[0]

    def read(self, url: str, limit: Limit) -> bytes:
        first = min(_FIRST_PART, limit.value + 1)
        try:
            data = self.read_range(url, 0, first)
        except OSError:
            if self.info(url)[0] != 0:  # an empty file has no range
                raise
            return b""
        if len(data) < first:
            return data
        check_size(url, size := self.info(url)[0] or 0, limit)
        return data + self.read_range(url, first, size) if size > first else data

    def read_range(self, url: str, start: int, end: int) -> bytes:
        return self._files.cat_file(self._path(url), start=start, end=end)

    def info(self, url: str) -> tuple[int | None, object]:
        facts = self._files.info(self._path(url))
        return None if facts["type"] == "directory" else facts["size"], _version(facts)

    def entries(self, url: str) -> list[tuple[str, bool, object]]:
        folder = self._path(url).strip("/")
        listed = self._files.ls(self._path(url), detail=True)
        inner = (facts for facts in listed if facts["name"].strip("/") != folder)
        return [
            (
                posixpath.basename(facts["name"].rstrip("/")),
                facts["type"] == "directory",
                _version(facts),
            )
            for facts in inner
        ]

    def _path(self, url: str) -> str:
        query = locations.request_for(url)[1].query
        return self._files._strip_protocol(url) + f"?{query}" * bool(query)


def read(url: str, limit: Limit, *, may_copy: bool) -> bytes:
    """Returns a whole file, perhaps from the copies on the local disk."""
    fetch = partial(_ask, url, lambda store: store.read(url, limit))
    return copies.through([url], fetch) if may_copy else fetch()


def read_range(url: str, start: int, end: int) -> bytes:
    """Returns a part of a file, which is shorter if the file ends before."""
    return _ask(url, lambda store: store.read_range(url, start, end))


def status(url: str) -> Status:
    """Returns a file's status. A folder's has no times; see `folder_status`."""
    size, version = _ask(url, lambda store: store.info(url))
    return Status.of(url, version, size)


def folder_status(url: str) -> Status:
    """Returns a status that changes with a folder's entries, which it has to list."""
    return Status.of(url, _entries(url, locations.namings()), None)


def entries(url: str) -> list[tuple[str, bool]]:
    """Returns each name in a folder, and whether it is a folder."""
    return [entry[:2] for entry in _entries(url, locations.namings())]


@lru_cache(maxsize=4)
def _entries(url: str, namings: int) -> list[tuple[str, bool, Any]]:
    return sorted(_ask(url, lambda store: store.entries(url)), key=lambda entry: entry[0])


def _version(facts: dict[str, Any]) -> object:
    return [str(facts.get(key)) for key in _VERSION_KEYS]


@cache
def _store(host: str, process: int) -> _Store:
    try:
        if not locations.is_web(host):
            return _Bucket(host)
        from pet_loader._io.storage.web import WebServer

        return WebServer()
    except (ImportError, ValueError) as error:
        cause = locations.without_secrets(str(error)).rstrip(".")
        advice = "For s3, gs and https, install pet-loader's extra of that name."
        raise ConfigError(f"'{host}' cannot be read: {cause}. {advice}", path=host) from None


def _ask(url: str, question: Callable[[_Store], _Answer]) -> _Answer:
    """Asks a URL's store, and turns its errors into ones that name the URL and hold no secret."""
    if not locations.is_named(url):
        raise unreadable(url, _NOT_NAMED, errno.EACCES)
    store = _store(locations.host_of(url), os.getpid())
    try:
        return question(store)
    except Exception as error:  # each library has errors of its own
        if getattr(error, "path", None) == url:
            raise
        said = printable(locations.without_secrets(f"{type(error).__name__}: {error}"))[:300]
        code = errno.EACCES if isinstance(error, PermissionError) else errno.EIO
        fault = (
            missing(url) if isinstance(error, FileNotFoundError) else unreadable(url, said, code)
        )
    raise fault  # outside the handler, so that the library's error is not its context
