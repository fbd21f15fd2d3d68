"""Splits a label list or a CSV file into rows, and finds the columns of images and of labels."""

import csv
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pet_loader.datasets._folder_options import PREFIX, FolderOptions
from pet_loader.datasets._image_names import IMAGE_EXTENSIONS, extension_of
from pet_loader.datasets._text import read_text
from pet_loader.errors import AnnotationError, ConfigError, DataWarning

# Headers without case and punctuation, the likeliest first.
_IMAGE_HEADERS = (
    *("imagepath", "imgpath", "filepath", "filepaths", "path", "filename", "filenames", "file"),
    *("fname", "imagefile", "imagename", "imgname", "image", "images", "img"),
    *("imageid", "imgid", "id", "name"),
)
_LABEL_HEADERS = (
    *("label", "labels", "class", "classname", "labelname", "category", "target"),
    *("classid", "labelid", "categoryid", "classindex", "choice"),
)
_SPLIT_HEADERS = "split", "set", "subset", "dataset", "phase", "partition", "usage", "isvalid"
_NEVER_LABELS = "width", "height", "size", "url", "date", "score", "confidence", "index", "fold"
_DELIMITERS = "\t", ";", ","
_SAMPLE_LINES = 100
_IMAGE_NAME = rf".+?(?:{'|'.join(map(re.escape, IMAGE_EXTENSIONS))})"
_NAME_AND_REST = re.compile(rf"(?P<name>{_IMAGE_NAME})(?:[\s,;]+(?P<rest>.*))?", re.IGNORECASE)


class Row(NamedTuple):
    """The cells of a line that is not blank."""

    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        """Returns a cell, or "" if the row has none there."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True, kw_only=True)
class LabelTable:
    """The rows below any header, and the positions of the columns."""

    rows: list[Row]
    width: int
    image: int
    label: int | None  # None in a list of paths alone
    split: int | None


def read_table(path: str, options: FolderOptions) -> LabelTable:
    """Reads a file of an image and a label to a line, with or without a header."""
    text = read_text(path)
    is_csv = extension_of(path) in (".csv", ".tsv")
    rows = [row for row in _rows(path, text, is_csv) if any(row.cells)]
    header, rows = _split_header(rows, options)
    if not rows:
        raise AnnotationError(f"'{path}' lists no images.", kind="label-list", path=path)
    names = list(map(_plain, header))
    width = len(header) or _usual_width(rows)
    image = _chosen(path, "image_column", options.image_column, header, width)
    label = _chosen(path, "label_column", options.label_column, header, width)
    if image is None:
        with_files = [column for column in range(width) if _is_image(rows[0].cell(column))]
        named = _find(names, _IMAGE_HEADERS)
        image = with_files[0] if with_files and named not in with_files else named or 0
    split = _find(names, _SPLIT_HEADERS)
    if label is None:
        label = _label_column(path, header, [c for c in range(width) if c not in (image, split)])
    return LabelTable(rows=rows, width=width, image=image, label=label, split=split)


def _rows(path: str, text: str, is_csv: bool) -> Iterator[Row]:
    sample = [line for line in text.split("\n", _SAMPLE_LINES)[:_SAMPLE_LINES] if line.strip()]
    uses = {mark: sum(mark in line for line in sample) for mark in _DELIMITERS}
    delimiter = max(uses, key=uses.__getitem__)
    if not is_csv or 2 * uses[delimiter] < len(sample):
        for number, written in enumerate(text.splitlines(), 1):
            yield Row(number, _words(written.strip()))
        return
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


def _words(line: str) -> list[str]:
    """Splits a line of a plain list, in which names and labels may have spaces."""
    if len(words := line.split()) == 2 and words[1].isdecimal() and _is_image(words[0]):
        return words  # the usual line, quickly
    if "\t" in line:
        return [cell.strip() for cell in line.split("\t") if cell.strip()]
    if match := _NAME_AND_REST.fullmatch(line):
        rest = match["rest"] or ""
        numbers = re.split(r"[\s,;]+", rest)
        are_numbers = all(re.fullmatch(r"-?\d[\d.eE+]*", word) for word in numbers)
        return [match["name"], *(numbers if are_numbers else [rest] if rest else [])]
    words = line.rsplit(maxsplit=1)
    return [word.strip(",;") for word in words] if len(words) > 1 else re.split("[,;]", line)


def _split_header(rows: list[Row], options: FolderOptions) -> tuple[list[str], list[Row]]:
    """Returns the header, if any, and the rows below it. Titles and units are passed over."""
    given = [options.image_column, options.label_column]
    headers = {*_IMAGE_HEADERS, *_LABEL_HEADERS}
    headers.update(_plain(name) for name in given if isinstance(name, str))
    top = rows[:_SAMPLE_LINES]
    first = next((i for i, row in enumerate(top) if any(map(_is_image, row.cells))), None)
    if first and _could_be_header(rows[first - 1], rows[first:]):
        tables = [row.cells for row in top[:first] if sum(map(bool, row.cells)) > 1]
        named = [cells for cells in tables if headers.intersection(map(_plain, cells))]
        return (named or tables or [[]])[-1], rows[first:]
    # Without extensions, only the names of columns tell a header from an image.
    for position, row in enumerate(top[:first]):
        if headers.intersection(map(_plain, row.cells)):
            return row.cells, rows[position + 1 :]
        if sum(map(bool, row.cells)) > 1:
            break
    return [], rows


def _could_be_header(row: Row, below: Sequence[Row]) -> bool:
    """Tells a header from a row whose image has no extension, and whose label is like others."""
    cells = set(filter(None, row.cells))
    is_label = any(cell.lstrip("-").isdecimal() for cell in cells)
    is_stem = len(cells) == 1 and "/" in min(cells) and len(below[0].cells) == 1
    return (
        not is_label
        and not is_stem
        and not any(cells.intersection(other.cells) for other in below[:1000])
    )


def _usual_width(rows: Sequence[Row]) -> int:
    """Returns the number of cells that most rows have, apart from empty ones at their ends."""
    widths = [max(i for i, cell in enumerate(row.cells, 1) if cell) for row in rows[:_SAMPLE_LINES]]
    return max(sorted(set(widths), reverse=True), key=widths.count)


def _chosen(
    path: str, key: str, given: str | int | None, header: list[str], width: int
) -> int | None:
    """Returns the position of the column that an option names, or numbers from 1."""
    if given is None:
        return None
    if isinstance(given, int) and given <= width:
        return given - 1
    if (column := _find(list(map(_plain, header)), [_plain(str(given))])) is None:
        found = f"the columns {header!r:.200}" if header else f"{width} columns and no header"
        message = f"{PREFIX}{key} is {given!r}, but '{path}' has {found}."
        raise ConfigError(message, path=path, record=PREFIX + key)
    return column


def _label_column(path: str, header: list[str], others: list[int]) -> int | None:
    if not header:
        if len(others) > 1:
            message = (
                f"'{path}' has several columns and no header, so column {others[0] + 1} is taken "
                f"as the label. Set {PREFIX}label_column to choose it, counting from 1."
            )
            warnings.warn(DataWarning(message, kind="label-list", path=path), stacklevel=5)
        return others[0] if others else None
    others = [column for column in others if header[column]]  # pandas' index has no name
    names = [_plain(header[column]) for column in others]
    named = _find(names, _LABEL_HEADERS)
    if named is None and (len(others) > 1 or _find(names, _NEVER_LABELS) is not None):
        message = (
            f"'{path}' has the columns {header!r:.200}, and none is called label or class. Name "
            f"the one that holds each image's class in {PREFIX}label_column."
        )
        raise AnnotationError(message, kind="label-list", path=path, record="header")
    return others[named or 0] if others else None


def _find(names: list[str], wanted: Sequence[str]) -> int | None:
    return next((names.index(name) for name in wanted if name in names), None)


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.lower())


def _is_image(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_EXTENSIONS)
