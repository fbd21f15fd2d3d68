"""Lists the members of a zip or an uncompressed tar, as arrays for the cache."""

import os
import posixpath
import tarfile
import zipfile
import zlib
from typing import IO, NamedTuple

import numpy as np

from pet_loader._base.strings import Strings
from pet_loader._io.cache import Entry
from pet_loader._io.storage.facts import unreadable

IN_TAR = -1  # in place of a zip's method
TAR_BLOCK = tarfile.BLOCKSIZE

_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zstd"}
_DAMAGED = "The archive is cut off or damaged"
_ENCRYPTED, _UTF8 = 0x1, 0x800  # among a zip member's flags
_LONGEST_ZIP_EXTRAS = 30 + 2 * 0xFFFF  # a header with its name and its extra field


class Member(NamedTuple):
    """Where a member lies. It begins with its header."""

    start: int
    end: int
    stored_size: int
    size: int
    method: int
    checksum: int  # of a zip member's content, or of a tar member's header


def list_members(path: str, file: IO[bytes], size: int) -> Entry:
    """Returns "names" in byte order, their "members", and "hashes" with their "order".

    An empty folder is a name that ends in a slash. Of two members with one name, the last counts.
    """
    head = file.read(6)
    for start, name in _COMPRESSED.items():
        if head.startswith(start) and not path.lower().endswith(".zip"):
            advice = "Decompress it to a .tar, or repack it as a .zip"
            raise unreadable(
                path, f"A tar that {name} has compressed cannot be read in place. {advice}"
            )
    file.seek(0)
    try:
        found = _of_zip(path, file, size) if path.lower().endswith(".zip") else _of_tar(path, file)
    except (
        zipfile.BadZipFile,
        tarfile.TarError,
        ValueError,
        NotImplementedError,
        MemoryError,
    ) as error:
        if isinstance(error.__context__, OSError) and error.__context__.filename == path:
            raise error.__context__ from None  # zipfile takes any failed read for damage
        raise unreadable(path, f"{_DAMAGED} ({error})") from None
    names = sorted(found.keys() - {b"", b"/"})
    hashes = np.fromiter(map(zlib.crc32, names), np.int64, len(names))
    order = np.argsort(hashes, kind="stable")
    members = np.array([found[name] for name in names], np.int64).reshape(-1, len(Member._fields))
    arrays = {"members": members, "hashes": hashes[order], "order": order}
    return arrays | Strings.of(names).to_arrays("names"), {}


def _of_zip(path: str, file: IO[bytes], size: int) -> dict[bytes, Member]:
    with zipfile.ZipFile(file) as archive:
        infos = sorted(archive.infolist(), key=lambda info: info.header_offset)
    found, ends = {}, [*(info.header_offset for info in infos[1:]), size]
    for info, end in zip(infos, ends, strict=False):
        if info.flag_bits & _ENCRYPTED:
            raise unreadable(path, "The archive is encrypted. Repack it without a password")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            method = zipfile.compressor_names.get(info.compress_type, info.compress_type)  # type: ignore[attr-defined]
            raise unreadable(
                path, f"The archive is compressed with {method}. Repack it with zip -0"
            )
        start = info.header_offset
        if not 0 <= start <= end - info.compress_size:
            raise unreadable(path, _DAMAGED)
        end = min(end, start + _LONGEST_ZIP_EXTRAS + info.compress_size)
        name = info.filename.encode("utf-8" if info.flag_bits & _UTF8 else "cp437")
        sizes = info.compress_size, info.file_size
        found[_clean(name.replace(b"\\", b"/"))] = Member(
            start, end, *sizes, info.compress_type, info.CRC
        )
    return found


def _of_tar(path: str, file: IO[bytes]) -> dict[bytes, Member]:
    found, links = {}, {}
    with tarfile.open(fileobj=file, mode="r:") as archive:
        while (info := archive.next()) is not None:
            archive.members.clear()  # type: ignore[attr-defined]
            name = _clean(os.fsencode(info.name) + b"/" * info.isdir())
            if info.issparse():
                raise unreadable(path, f"Its member {info.name!r} is sparse. Repack it without -S")
            if info.islnk() or info.issym():
                folder = posixpath.dirname(name) if info.issym() else b""
                links[name] = _clean(posixpath.join(folder, os.fsencode(info.linkname)))
            elif info.isreg() or info.isdir():
                file.seek(start := info.offset_data - TAR_BLOCK)
                checksum, end = zlib.crc32(file.read(TAR_BLOCK)), info.offset_data + info.size
                found[name] = Member(start, end, info.size, info.size, IN_TAR, checksum)
        # At a header that is cut or damaged, tarfile ends as quietly as at the proper end.
        file.seek(archive.offset)
        if file.read(TAR_BLOCK) != bytes(TAR_BLOCK):
            raise unreadable(path, _DAMAGED)
    # A link that leads out of the archive is listed, and is missing when it is read.
    nowhere = Member(0, 0, 0, 0, IN_TAR, 0)
    return found | {name: found.get(target, nowhere) for name, target in links.items()}


def _clean(name: bytes) -> bytes:
    """Returns a name without "./", and without what would lead above the archive."""
    return posixpath.normpath(b"/" + name.lstrip(b"/"))[1:] + b"/" * name.endswith(b"/")
