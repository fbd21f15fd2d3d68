"""Splits a label list or a CSV file into rows of cells."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pet_loader._io.image_names import IMAGE_EXTENSIONS, extension_of
from pet_loader._io.text import read_text
from pet_loader.errors import AnnotationError

SAMPLE_LINES = 100

_DELIMITERS = "\t", ";", ","
_IMAGE_NAME = rf".+?(?:{'|'.join(map(re.escape, IMAGE_EXTENSIONS))})"
_NAME_AND_REST = re.compile(rf"({_IMAGE_NAME})(?:([\s,;]+)(.*))?", re.IGNORECASE)


class Row(NamedTuple):
    """The cells of a line that is not blank."""

    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        """Returns a cell, or "" if the row has none there."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def read_rows(path: str, exists: Callable[[str], bool]) -> list[Row]:
    """Returns the rows. `exists` tells whether a name, with or without extension, is an image's."""
    text = read_text(path)
    sample = [line for line in text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES] if line.strip()]
    uses = {mark: sum(mark in line for line in sample) for mark in _DELIMITERS}
    delimiter = max(uses, key=uses.__getitem__)
    is_csv = extension_of(path) in (".csv", ".tsv") and 2 * uses[delimiter] >= len(sample)
    rows = _csv_rows(path, text, delimiter) if is_csv else _plain_rows(text, exists)
    return [row for row in rows if any(row.cells)]


def is_image(cell: str) -> bool:
    """Tells whether a cell ends in an image's extension."""
    return cell.lower().endswith(IMAGE_EXTENSIONS)


def _csv_rows(path: str, text: str, delimiter: str) -> Iterator[Row]:
    stream = io.StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            yield Row(line, [cell.strip() for cell in cells])
            line = reader.line_num + 1
    except csv.Error as error:
        message = f"Line {line} of '{path}' is not CSV ({error}). Check its quotation marks."
        raise AnnotationError(
            message, kind="label-list", path=path, record=f"line {line}"
        ) from None


def _plain_rows(text: str, exists: Callable[[str], bool]) -> Iterator[Row]:
    lines = [line.strip() for line in text.splitlines()]
    # Only the files tell whether "12 Cessna 172" is the image "12" or the image "12 Cessna".
    unclear = [line for line in lines if len(line.split()) > 2 and not _NAME_AND_REST.match(line)]
    by_first_word = sum(exists(line.split()[0]) for line in unclear)
    by_last_space = sum(exists(line.rsplit(maxsplit=1)[0]) for line in unclear)
    for number, line in enumerate(lines, 1):
        cells = _cells(line, one_word_names=by_first_word > by_last_space)
        is_comment = line.startswith("#") and "\t" not in line and not exists(cells[0])
        if not is_comment:
            yield Row(number, cells)


def _cells(line: str, *, one_word_names: bool) -> list[str]:
    """Splits a line of a plain list, in which names and labels may have spaces."""
    if len(words := line.split()) == 2 and words[1].isdecimal() and is_image(words[0]):
        return words  # the usual line, quickly
    if "\t" in line:
        return [cell.strip() for cell in line.split("\t") if cell.strip()]
    if match := _NAME_AND_REST.fullmatch(line):
        name, separator, rest = match.groups("")
        return [name, *_after_name(rest, separator.strip()[:1])]
    if len(words) < 2:
        return re.split("[,;]", line)
    if one_word_names:
        name, rest = line.split(maxsplit=1)
        return [name, *_after_name(rest)]
    return [word.strip(",;") for word in line.rsplit(maxsplit=1)]


def _after_name(rest: str, delimiter: str = "") -> list[str]:
    """Splits the rest of a line into numbers, or at the delimiter. Otherwise it is one label."""
    numbers = re.split(r"[\s,;]+", rest)
    if all(re.fullmatch(r"-?\d[\d.eE+]*", word) for word in numbers):
        return numbers
    return [cell.strip() for cell in rest.split(delimiter)] if delimiter else [rest]
