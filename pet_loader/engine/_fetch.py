"""Reads ahead the images that lie in archives or behind URLs, which no executor can open."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice

from dali_pipes.program import Program
from pet_loader._base import locations
from pet_loader._base.pool import Task
from pet_loader._io.images import read_file
from pet_loader.engine._work import Work

_MEMBERS_PER_TASK = 8  # a local read is quicker than handing it to a thread


def reading_tasks(work: Work) -> list[Task]:
    """Returns the tasks that read a batch's files, or none if all are plain local ones."""
    paths = [path for program in work.pixels if _is_elsewhere(program) for path in program.paths]
    count = 1 if any(map(locations.is_url, paths)) else _MEMBERS_PER_TASK
    return [partial(_read, paths[first : first + count]) for first in range(0, len(paths), count)]


def with_contents(work: Work, results: Sequence[list[bytes]]) -> Work:
    """Returns the work with what those tasks have read."""
    contents: Iterator[bytes] = chain.from_iterable(results)
    pixels = [
        replace(p, contents=tuple(islice(contents, len(p.paths)))) if _is_elsewhere(p) else p
        for p in work.pixels
    ]
    return replace(work, pixels=tuple(pixels))


def _is_elsewhere(program: Program) -> bool:
    return program.arrays is None and not locations.are_plain(program.paths)


def _read(paths: Sequence[str]) -> list[bytes]:
    return list(map(read_file, paths))
