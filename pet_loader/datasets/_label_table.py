"""Finds the header of a label list or a CSV file, and the columns of images and of labels."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pet_loader.datasets._folder_options import PREFIX, FolderOptions
from pet_loader.datasets._label_rows import SAMPLE_LINES, Row, is_image, read_rows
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
_NEVER_LABELS = "width", "height", "size", "url", "date", "score", "confidence", "fold"
_INDEX_HEADER = re.compile(r"|index|idx|unnamed\d+")  # pandas writes no name, and reads Unnamed: 0
_ID_HEADERS = "id", "imageid", "imgid", "fileid", "uid", "uuid", "no", "row", "name", "imagename"


@dataclass(frozen=True, kw_only=True)
class LabelTable:
    """The rows below any header, and the positions of the columns."""

    rows: list[Row]
    width: int
    image: int
    label: int | None  # None in a list of paths alone
    split: int | None


def read_table(path: str, options: FolderOptions, exists: Callable[[str], bool]) -> LabelTable:
    """Reads a file of an image and a label to a line, with or without a header."""
    header, rows = _split_header(read_rows(path, exists), options)
    if not rows:
        raise AnnotationError(f"'{path}' lists no images.", kind="label-list", path=path)
    names = list(map(_plain, header))
    width = len(header) or _usual_width(rows)
    image = _chosen(path, "image_column", options.image_column, header, width)
    label = _chosen(path, "label_column", options.label_column, header, width)
    if image is None:
        with_files = [column for column in range(width) if is_image(rows[0].cell(column))]
        named = _find(names, _IMAGE_HEADERS)
        name_misleads = with_files and named not in with_files
        image = with_files[0] if name_misleads else named or 0
    split = _find(names, _SPLIT_HEADERS)
    if label is None:
        others = [column for column in range(width) if column not in (image, split)]
        label = _label_column(path, header, rows, image, others)
    return LabelTable(rows=rows, width=width, image=image, label=label, split=split)


def _split_header(rows: list[Row], options: FolderOptions) -> tuple[list[str], list[Row]]:
    """Returns the header, if any, and the rows below it. Titles and units are passed over."""
    given = [options.image_column, options.label_column]
    headers = {*_IMAGE_HEADERS, *_LABEL_HEADERS}
    headers.update(_plain(name) for name in given if isinstance(name, str))
    top = rows[:SAMPLE_LINES]
    first = next((i for i, row in enumerate(top) if any(map(is_image, row.cells))), None)
    if first and _could_be_header(rows[first - 1], rows[first:]):
        tables = [row.cells for row in top[:first] if _has_columns(row)]
        named = [cells for cells in tables if headers.intersection(map(_plain, cells))]
        candidates = named or tables
        return candidates[-1] if candidates else [], rows[first:]
    # Without extensions, only the names of columns tell a header from an image.
    for position, row in enumerate(top[:first]):
        if headers.intersection(map(_plain, row.cells)):
            return row.cells, rows[position + 1 :]
        if sum(map(bool, row.cells)) > 1:
            break
    return [], rows


def _has_columns(row: Row) -> bool:
    """Tells a header from a title. Of two columns, the first has no name if it is an index."""
    return sum(map(bool, row.cells)) > 1 or (len(row.cells) == 2 and not row.cells[0])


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
    widths = [max(i for i, cell in enumerate(row.cells, 1) if cell) for row in rows[:SAMPLE_LINES]]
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


def _label_column(
    path: str, header: list[str], rows: Sequence[Row], image: int, others: list[int]
) -> int | None:
    """Returns which of the `others` has the labels, or None if the images' folders give them."""
    names = [_plain(header[column]) if header else None for column in others]
    if (named := _find(names, _LABEL_HEADERS)) is not None:
        return others[named]
    candidates = {
        column: name
        for column, name in zip(others, names, strict=True)
        if not _is_index(name, [row.cell(column) for row in rows], leads=column < image)
    }
    label = min(candidates, default=None)
    if label is None:
        if not others or any(re.search(r"[/\\]", row.cell(image)) for row in rows):
            return None
        problem = "has only images and an index of its rows, and its paths have no class folders"
    elif header and (len(candidates) > 1 or candidates[label] in _NEVER_LABELS):
        problem = f"has the columns {header!r:.200}, and none is called label or class"
    else:
        if len(candidates) > 1:
            message = (
                f"'{path}' has several columns and no header, so column {label + 1} is taken "
                f"as the label. Set {PREFIX}label_column to choose it, counting from 1."
            )
            warnings.warn(DataWarning(message, kind="label-list", path=path), stacklevel=5)
        return label
    message = (
        f"'{path}' {problem}. Name the column that holds each image's class in "
        f"{PREFIX}label_column."
    )
    raise AnnotationError(message, kind="label-list", path=path, record="header")


def _is_index(name: str | None, cells: list[str], *, leads: bool) -> bool:
    """Tells whether a column only identifies the rows. One that `leads` is left of the images."""
    if name is not None and _INDEX_HEADER.fullmatch(name):
        return True
    could_be = name in _ID_HEADERS or (leads and all(map(str.isdecimal, cells)))
    return could_be and len(set(cells)) == len(cells)


def _find(names: Sequence[str | None], wanted: Sequence[str]) -> int | None:
    return next((names.index(name) for name in wanted if name in names), None)


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", header.lower())
