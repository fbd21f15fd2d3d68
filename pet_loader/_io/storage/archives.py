"""Reads the members of an archive by their offsets, wherever the archive lies."""

import io
import os
import posixpath
import stat
import struct
import threading
import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import IO, Any

from pet_loader._base import limits, locations
from pet_loader._base.limits import Limit
from pet_loader._base.monitor import waiting_for
from pet_loader._base.strings import Strings
from pet_loader._io import cache
from pet_loader._io.storage import copies, remote
from pet_loader._io.storage.facts import Status, check_size, missing, unreadable
from pet_loader._io.storage.members import IN_TAR, TAR_BLOCK, Member, list_members

_VERSION = 1
_ZIP_HEADER = struct.Struct("<26xHH")  # the lengths of its name and extra field
_BLOCK_BYTES = 4 * 2**20
_LONGEST_READ = 2**30
_LEAST_MAPPED = 50_000  # members; a map holds a descriptor, and there may be thousands of shards
_CHANGED = "It is damaged, or its archive has changed since it was indexed"


class Archive:
    """A zip or an uncompressed tar. Members have the archive's path before their names."""

    def __init__(self, path: str, status: Any):
        self.path, self.stamp = path, _stamp(status)
        self._is_remote, self._size = locations.is_url(path), status.st_size
        stamp = [_VERSION, *self.stamp, status.st_ctime_ns]  # copying tools restore mtime
        arrays = cache.shared([locations.real(path), "members"], stamp, self._list)[0]
        self.changed_ns = status.st_ctime_ns
        if len(arrays["order"]) < _LEAST_MAPPED:
            arrays = {name: array.copy() for name, array in arrays.items()}
        self._members, self._hashes, self._order = (
            arrays[k] for k in ("members", "hashes", "order")
        )
        self.names = Strings.from_arrays(arrays, "names")

    def read(self, name: str, limit: Limit) -> bytes:
        """Returns a member's content."""
        member = self._member(name)
        check_size(f"{self.path}/{name}", max(member.size, member.stored_size), limit)
        fetch = partial(self._unpacked, name, member, self._read_range)
        if self._is_remote and limit is limits.FILE_BYTES:
            return copies.through([self.path, self.stamp, member], fetch)
        return fetch()

    def head(self, name: str, size: int) -> bytes:
        """Returns about so many of a member's first bytes, unchecked."""
        member = self._member(name)
        end = min(member.end, member.start + TAR_BLOCK + size)
        return _content(member, self._read_range(member.start, end), size)

    def read_in_order(self, names: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Yields members with their contents as they lie, in few large reads."""
        with self._open() as file:

            def read_range(start: int, end: int) -> bytes:
                file.seek(start)
                return file.read(end - start)

            for member, name in sorted((self._member(name), name) for name in names):
                check_size(
                    f"{self.path}/{name}", max(member.size, member.stored_size), limits.FILE_BYTES
                )
                with waiting_for(f"{self.path}/{name}"):
                    yield name, self._unpacked(name, member, read_range)

    def status(self, name: str) -> Status:
        """Returns the status of a member or of a folder."""
        folder = os.fsencode(f"{name}/")
        first = bisect_left(self.names, folder)
        is_folder = not name or (first < len(self.names) and self.names[first].startswith(folder))
        size = None if is_folder else self._member(name).size
        return Status.of(f"{self.path}/{name}", [*self.stamp, self.changed_ns], size)

    def entries(self, name: str) -> list[tuple[str, bool]]:
        """Returns each name in a folder, and whether it is a folder."""
        self.status(name)
        folder, found = os.fsencode(f"{name}/" if name else ""), []
        position = bisect_left(self.names, folder)
        while position < len(self.names) and (inner := self.names[position]).startswith(folder):
            first, slash, _ = inner[len(folder) :].partition(b"/")
            if first:
                found.append((os.fsdecode(first), bool(slash)))
            # "0" follows "/", so this skips all that a folder holds.
            position = (
                bisect_left(self.names, folder + first + b"0", position) if slash else position + 1
            )
        return found

    def folders_near(self, name: str) -> list[str]:
        """Returns the folders inside the last one of a missing name's that exists."""
        parent = posixpath.dirname(name)
        try:
            return [inner for inner, is_folder in self.entries(parent) if is_folder]
        except FileNotFoundError:
            return self.folders_near(parent)

    def _member(self, name: str) -> Member:
        wanted = os.fsencode(name)
        key = zlib.crc32(wanted)
        position = int(self._hashes.searchsorted(key))
        while position < len(self._hashes) and self._hashes.item(position) == key:
            if self.names[number := self._order.item(position)] == wanted:
                if (member := Member(*self._members[number].tolist())).end:
                    return member
                break
            position += 1
        raise missing(f"{self.path}/{name}")

    def _unpacked(
        self, name: str, member: Member, read_range: Callable[[int, int], bytes]
    ) -> bytes:
        stored = read_range(member.start, member.end)
        data = _content(member, stored, member.size + 1)
        checked = stored[:TAR_BLOCK] if member.method == IN_TAR else data
        if len(data) != member.size or zlib.crc32(checked) != member.checksum:
            raise unreadable(f"{self.path}/{name}", _CHANGED)
        return data

    def _read_range(self, start: int, end: int) -> bytes:
        if self._is_remote:
            return remote.read_range(self.path, start, end)
        # A descriptor for each read serves any thread or process, and any number of archives.
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            if _stamp(os.fstat(descriptor)) != self.stamp:
                raise unreadable(self.path, "The archive has changed since it was indexed")
            firsts = range(start, end, _LONGEST_READ)
            return b"".join(
                [os.pread(descriptor, min(end - at, _LONGEST_READ), at) for at in firsts]
            )
        finally:
            os.close(descriptor)

    def _open(self) -> IO[bytes]:
        if self._is_remote:
            return io.BufferedReader(_Ranges(self.path, self._size), _BLOCK_BYTES)
        return open(self.path, "rb")

    def _list(self) -> cache.Entry:
        with self._open() as file:
            return list_members(self.path, file, self._size)


class _Ranges(io.RawIOBase):
    """A remote file, read by ranges."""

    def __init__(self, url: str, size: int):
        self._url, self._size, self._position = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError("The position is before the file's start.")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._size)
        if end <= self._position:
            return 0
        check_size(self._url, end - self._position, limits.ANNOTATION_BYTES)
        with waiting_for(f"{self._url}, from byte {self._position:,}"):
            data = remote.read_range(self._url, self._position, end)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _content(member: Member, stored: bytes, most: int) -> bytes:
    """Returns up to `most` bytes of what follows a member's header; fewer if it is damaged."""
    if member.method == IN_TAR:
        return stored[TAR_BLOCK : TAR_BLOCK + most]
    if len(stored) < _ZIP_HEADER.size:
        return b""
    first = _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack_from(stored))
    data = memoryview(stored)[first : first + member.stored_size]
    if member.method == zipfile.ZIP_STORED:
        return data[:most].tobytes()
    try:
        return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, most)
    except zlib.error:
        return b""


def _stamp(status: Any) -> list[int]:
    return [status.st_size, status.st_mtime_ns]


_known: dict[str, tuple[Archive | None, int]] = {}  # with the count of namings when last checked
_locks: dict[tuple[str, int], threading.Lock] = {}


def find_archive(path: str, *, is_read: bool) -> tuple[Archive, str] | None:
    """Returns the archive that an absolute path runs through, and the name in it; or None.

    An archive that `is_read` stays as it was indexed, so that a change to it is an error.
    """
    for container in locations.containers(path):
        archive, namings = _known.get(container, (None, -1))
        if namings < 0 or not (is_read or namings == locations.namings()):
            archive = _checked(container)
        if archive is not None:
            return archive, path[len(container) + 1 :]
    return None


def status_as_file(path: str) -> os.stat_result | Status:
    """Returns an archive's own status, without indexing it."""
    with waiting_for(path):
        return remote.status(path) if locations.is_url(path) else os.stat(path)


def _checked(path: str) -> Archive | None:
    with _locks.setdefault((path, os.getpid()), threading.Lock()):
        (archive, checked), namings = _known.get(path, (None, -1)), locations.namings()
        if checked != namings:
            status = status_as_file(path)
            if stat.S_ISDIR(status.st_mode):
                archive = None
            elif archive is None or archive.changed_ns != status.st_ctime_ns:
                archive = Archive(path, status)
            _known[path] = archive, namings
        return archive
