"""Paths that may be URLs, or run through an archive. Nothing here touches a file.

A URL loses its credentials and its query as it enters, in `named`. They stay in this module until a
request is made, so no message, log, cache or state can hold them.
"""

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://")
_ARCHIVE = re.compile(r"\.(?:zip|tar|tgz|txz|tbz2?|tar\.(?:gz|bz2|xz|zst))(?=/|$)", re.IGNORECASE)
_BRACES = re.compile(r"\{(\d+)\.\.(\d+)\}|\{([^{}]*,[^{}]*)\}")
_WEB = "http", "https"
_SHORTEST_SECRET = 4

LISTED_SECRET = (  # goes on from "Line 7 ", or the like
    "has a URL with a login or a query, which no index may hold. Give those with the dataset's "
    "folder or root, and they are sent for each file under it"
)


class Access(NamedTuple):
    """What a request needs beside a clean URL."""

    login: str = ""  # user:password
    query: str = ""


_named: dict[str, Access] = {}  # by the start of the URLs that it serves
_hosts: set[str] = set()
_namings = 0


def named(path: str | os.PathLike[str]) -> str:
    """Returns a path that a config names, with `~` expanded; or its URL, without secrets."""
    global _namings
    _namings += 1
    path = os.fspath(path)
    if not is_url(path):
        return os.path.expanduser(path)
    address, _, query = path.partition("?")
    scheme, login, host, rest = _parts(address)
    if scheme == "file":
        return unquote(rest)
    if login and ":" not in login and scheme not in _WEB:  # such as Azure's container@account
        login, host = "", f"{login}@{host}"
    url = f"{scheme}://{host}{rest}"
    _hosts.add(host_of(url))
    start = absolute(next(containers(url), url)).partition("{")[0]
    if login or query or start not in _named:
        _named[start] = _named[unquote(start)] = Access(login, query)  # `listed` unescapes
    for slash in re.finditer("/", start[len(host_of(start)) :]):  # its folders are escaped too
        _named.setdefault(start[: len(host_of(start)) + slash.end()], Access())
    return url


def name_its_folder(url: str) -> None:
    """Makes what came with a file's URL, its login and query, serve the files beside it too."""
    if any(access := _named.get(url, Access())):
        folder = posixpath.dirname(url)
        _named[folder] = _named[unquote(folder)] = access


def listed(name: str) -> str:
    """Returns a file's name from an annotation or a record. A web URL there is an escaped one."""
    if not (is_url(name) and is_web(name)):
        return name
    return host_of(name) + unquote(name[len(host_of(name)) :])


def has_secret(name: str) -> bool:
    """Tells whether a name is a URL with a login or a query, which no list of files may hold."""
    return is_url(name) and (":" in _parts(name)[1] or (is_web(name) and "?" in name))


def namings() -> int:
    """Counts the calls of `named`. What is known of a place is checked again after each."""
    return _namings


def has_urls() -> bool:
    """Tells whether any dataset of this process has named a URL."""
    return bool(_hosts)


def is_url(path: str) -> bool:
    """Tells whether a path begins with a scheme."""
    return "://" in path and _URL.match(path) is not None


def is_web(url: str) -> bool:
    """Tells whether a URL is one of HTTP."""
    return url.partition(":")[0].lower() in _WEB


def are_plain(paths: Sequence[str]) -> bool:
    """Tells, quickly, that none of these files has a URL or lies in an archive."""
    text = "\0".join(paths).lower()
    return not ("://" in text or ".zip/" in text or ".tar/" in text)


def is_plain(path: str) -> bool:
    """Tells whether a path is local, and no part of it is named like an archive."""
    return not (is_url(path) or _ARCHIVE.search(path))


def containers(path: str) -> Iterator[str]:
    """Yields each start of a path that is named like an archive, the shortest first."""
    first = len(host_of(path)) if is_url(path) else 0
    return (path[: match.end()] for match in _ARCHIVE.finditer(path, first))


def without_archives(path: str) -> str:
    """Returns the path that a member would have if its archive were unpacked where it lies."""
    return "/".join(part for part in path.split("/") if not _ARCHIVE.search(part))


def host_of(url: str) -> str:
    """Returns a URL up to the end of its host or bucket."""
    start = url.index("://") + 3
    return url[:start].lower() + url[start:].partition("/")[0]


def is_named(url: str) -> bool:
    """Tells whether a config has named a URL's host."""
    return host_of(url) in _hosts


def absolute(path: str | os.PathLike[str]) -> str:
    """Does what `os.path.abspath` does. No ".." leads a URL off its host."""
    if not is_url(path := os.fspath(path)):
        return os.path.abspath(path)
    host = host_of(path)
    return host + posixpath.normpath("/" + path[len(host) :].lstrip("/")).rstrip("/")


def real(path: str | os.PathLike[str]) -> str:
    """Does what `os.path.realpath` does."""
    return absolute(path) if is_url(os.fspath(path)) else os.path.realpath(path)


def request_for(url: str) -> tuple[str, Access]:
    """Returns a URL as it is sent, and its secrets. What a config wrote is already escaped."""
    host = host_of(url)
    fitting = (start for start in list(_named) if url.startswith(start) and len(start) >= len(host))
    starts = sorted(fitting, key=len)
    access = next(filter(any, (_named[start] for start in reversed(starts))), Access())
    if not is_web(url):
        return url, access
    written = starts[-1] if starts else host
    escaped = quote(os.fsencode(written[len(host) :]), "/%+:=,~@!$&'()*;")
    return host + escaped + quote(os.fsencode(url[len(written) :])), access


def without_secrets(text: str) -> str:
    """Returns a library's message without any login or query that `named` has seen."""
    for login, query in set(_named.values()):
        values = (pair.partition("=")[2] for pair in query.split("&"))
        for secret in login, query, login.partition(":")[2], *values:
            for form in {secret, unquote(secret), quote_plus(unquote(secret))}:
                text = text.replace(form, "...") if len(form) >= _SHORTEST_SECRET else text
    return text


def expanded(pattern: str) -> list[str]:
    """Returns the names that braces stand for, as in "train-{000..127}.tar" or "{a,b}.tar"."""
    if (match := _BRACES.search(pattern)) is None:
        return [pattern]
    first, last, listed = match.groups()
    numbers = range(int(first), int(last) + 1) if listed is None else ()
    options = [str(n).zfill(len(first)) for n in numbers] if listed is None else listed.split(",")
    ends = expanded(pattern[match.end() :])
    return [pattern[: match.start()] + option + end for option in options for end in ends]


def _parts(url: str) -> tuple[str, str, str, str]:
    """Returns a URL's scheme, login, host and path."""
    scheme, _, rest = url.partition("://")
    authority, slash, path = rest.partition("/")
    login, _, host = authority.rpartition("@")
    return scheme.lower(), login, host, slash + path
