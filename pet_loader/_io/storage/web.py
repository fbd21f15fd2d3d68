"""fsspec's HTTP file system, held to limits and to ranges, and with the server's own causes."""

import errno
import warnings
from base64 import b64encode
from functools import cache
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote

from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from pet_loader._base import limits, locations
from pet_loader._base.limits import Limit
from pet_loader._io.storage.facts import check_size, missing, unreadable
from pet_loader.errors import DataWarning

_PARTIAL_CONTENT, _BEYOND_THE_END = 206, 416
_NO_RANGES = "The server does not send parts of files, which reading inside an archive needs"


class WebServer:
    """Reads files over HTTP. Any thread may call it."""

    def __init__(self) -> None:
        self._files = HTTPFileSystem(encoded=True)

    def read(self, url: str, limit: Limit) -> bytes:
        return self._ask(url, None, limit.value, limit)[1]

    def read_range(self, url: str, start: int, end: int) -> bytes:
        return self._ask(url, (start, end), end - start, None)[1]

    def info(self, url: str) -> tuple[int | None, object]:
        """Returns a file's size, or None for a folder; and what changes when it does."""
        # A signed URL allows only the method that it was signed for, so this is no HEAD.
        reply, _ = self._ask(url, (0, 1), 1, None)
        if reply.url.path.endswith("/"):
            return None, None
        length = reply.headers.get("Content-Range", "").rpartition("/")[2]
        size = int(length) if length.isdecimal() else reply.content_length or 0
        marks = reply.headers.get("ETag"), reply.headers.get("Last-Modified")
        if not any(marks):
            _warn_of_unmarked_files(locations.host_of(url))
        return size, (size, *marks)

    def entries(self, url: str) -> list[tuple[str, bool, object]]:
        """Returns what a folder's index page links to: each name, and whether it is a folder."""
        page = self._ask(f"{url}/", None, limits.FILE_BYTES.value, limits.FILE_BYTES)[1]
        parser = _Links()
        parser.feed(page.decode(errors="replace"))
        links = {unquote(link) for link in parser.links if "?" not in link and "#" not in link}
        names = {link.removeprefix("./").removesuffix("/"): link.endswith("/") for link in links}
        own = (name for name in names if "/" not in name and name not in ("", ".", ".."))
        return [(name, names[name], None) for name in own]

    def _ask(
        self, url: str, span: tuple[int, int] | None, most: int, limit: Limit | None
    ) -> tuple[Any, bytes]:
        return sync(self._files.loop, self._get, url, span, most, limit)

    async def _get(
        self, url: str, span: tuple[int, int] | None, most: int, limit: Limit | None
    ) -> tuple[Any, bytes]:
        """Returns the reply and its first `most` bytes. With a `limit`, more are an error."""
        address, (login, query) = locations.request_for(url)
        options = dict(self._files.kwargs)
        headers = options.pop("headers", {}) | {"Accept-Encoding": "identity"}
        if span is not None:
            headers["Range"] = f"bytes={span[0]}-{span[1] - 1}"
        if login:
            headers["Authorization"] = f"Basic {b64encode(unquote(login).encode()).decode()}"
        session = await self._files.set_session()
        target = self._files.encode_url(address + f"?{query}" * bool(query))
        async with session.get(target, headers=headers, **options) as reply:
            if reply.status == _BEYOND_THE_END:
                return reply, b""
            _check_status(url, reply.status, reply.reason)
            if span is not None and span[0] and reply.status != _PARTIAL_CONTENT:
                raise unreadable(url, _NO_RANGES)
            if limit is not None:
                check_size(url, reply.content_length or 0, limit)
            pieces, size = [], 0
            async for piece in reply.content.iter_any():
                pieces.append(piece)
                if (size := size + len(piece)) > most:
                    break
            if limit is not None:
                check_size(url, size, limit)
            return reply, b"".join(pieces)[:most]


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.links += [value for name, value in attrs if (tag, name) == ("a", "href") and value]


@cache
def _warn_of_unmarked_files(host: str) -> None:
    message = (
        f"'{host}' answers a range request with neither ETag nor Last-Modified. An edit that "
        "keeps a file's length goes unnoticed, and the cached labels stay. Have the server send "
        "one of them, or delete the cache after each edit."
    )
    warnings.warn(DataWarning(message, path=host), stacklevel=2)


def _check_status(url: str, status: int, reason: str) -> None:
    cause = f"The server answered {status} {reason or ''}".strip()
    if status in (404, 410):
        raise missing(url, cause)
    if status >= 300:
        raise unreadable(url, cause, errno.EACCES if status in (401, 403) else errno.EIO)
