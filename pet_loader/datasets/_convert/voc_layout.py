"""Finds a split's XML files and images, as VOC and the labelling tools lay them out."""

import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pet_loader._io.image_names import (
    IMAGE_EXTENSIONS,
    extension_of,
    is_hidden,
    natural_key,
)
from pet_loader._io.text import as_text, read_bytes
from pet_loader.datasets._convert.source import converting
from pet_loader.errors import AnnotationError, DataWarning, with_kind

EVERY_FILE = "all"  # the split that needs no list

_XML_FOLDERS = "annotations", "annotation", "annots", "labels", "xmls", "xml"
_IMAGE_FOLDERS = "jpegimages", "images", "image", "imgs", "img"


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Where a split lies. An id is an XML file's path in its folder, without the extension."""

    files: dict[Path, str]  # the ids, in order
    xml_directory: Path
    image_directory: Path
    every_file: list[Path]  # of all splits
    is_listed: bool


def find_layout(root: Path, split: str) -> Layout:
    """Returns the split of a list in ImageSets/Main, or of a folder, or else all files."""
    listing, lists = root / "ImageSets/Main" / f"{split}.txt", _lists(root)
    folders = {folder.name: folder for folder in _subfolders(root) if _is_split(folder)}
    if not listing.is_file() and split in folders:
        xml_directory = _xml_directory(folders[split])
        return Layout(
            files=_xml_files(xml_directory),
            xml_directory=xml_directory,
            image_directory=_image_directory(folders[split], xml_directory),
            every_file=[
                file for folder in folders.values() for file in _xml_files(_xml_directory(folder))
            ],
            is_listed=False,
        )
    xml_directory = _xml_directory(root)
    files = every_file = _xml_files(xml_directory) if _holds_annotations(root) else {}
    if listing.is_file():
        with converting(listing):
            files = _listed_ids(listing, xml_directory if files else root / "Annotations")
    elif not files or (lists and split != EVERY_FILE):
        message = f"'{listing}' not found. {_advice(root, lists or list(folders))}"
        raise with_kind(FileNotFoundError(message), "not-found", path=str(listing))
    elif split != EVERY_FILE:
        message = (
            f"'{root}' has no list or folder for the split {split!r}, so all {len(files):,} XML "
            f"files are converted. Call the split {EVERY_FILE!r} if that is meant."
        )
        warnings.warn(DataWarning(message, kind="no-effect", path=str(root)), stacklevel=4)
    return Layout(
        files=files,
        xml_directory=xml_directory,
        image_directory=_image_directory(root, xml_directory),
        every_file=list(every_file),
        is_listed=listing.is_file(),
    )


class Images:
    """The image files under a folder."""

    def __init__(self, directory: Path):
        self.names = _files_under(directory, IMAGE_EXTENSIONS)
        self._by_stem: dict[str, list[str]] = {}
        for name in self.names:
            self._by_stem.setdefault(os.path.splitext(name)[0], []).append(name)

    def name_of(self, image_id: str, filename: str) -> str:
        """Returns the image of an id. The XML's <filename> is often stale, so it comes second."""
        filename = re.split(r"[/\\]", filename.strip())[-1]
        named = "/".join([*image_id.split("/")[:-1], filename])
        stem = os.path.splitext(named)[0]
        if found := self._by_stem.get(image_id):
            return next((name for name in (named, f"{image_id}.jpg") if name in found), found[0])
        for name in image_id, named:  # some tools write a.jpg.xml
            if name in self._by_stem.get(os.path.splitext(name)[0], ()):
                return name
        is_image = extension_of(named) in IMAGE_EXTENSIONS
        return named if is_image and stem == image_id else f"{image_id}.jpg"


def _subfolders(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir()) if folder.is_dir() else []
    return [path for path in paths if path.is_dir() and not is_hidden(path.name)]


def _named_subfolder(folder: Path, names: Sequence[str]) -> Path | None:
    found = {path.name.lower(): path for path in reversed(_subfolders(folder))}
    return next((found[name] for name in names if name in found), None)


def _xml_directory(folder: Path) -> Path:
    named = _named_subfolder(folder, _XML_FOLDERS)
    if named is None and not _has_xml(folder):
        beside = _named_subfolder(folder, _IMAGE_FOLDERS)
        return beside if beside and _has_xml(beside) else folder
    return named or folder


def _has_xml(folder: Path) -> bool:
    return any(folder.glob("[!.]*.[xX][mM][lL]"))


def _holds_annotations(folder: Path) -> bool:
    return _xml_directory(folder) != folder or _has_xml(folder)


def _is_split(folder: Path) -> bool:
    is_part = folder.name.lower() in (*_XML_FOLDERS, *_IMAGE_FOLDERS)
    is_whole = (folder / "ImageSets").is_dir()  # such as VOC2007 in VOCdevkit
    return not is_part and not is_whole and _holds_annotations(folder)


def _image_directory(folder: Path, xml_directory: Path) -> Path:
    if named := _named_subfolder(folder, _IMAGE_FOLDERS):
        return named
    for candidate in xml_directory, folder:
        if candidate.is_dir() and any(
            extension_of(n) in IMAGE_EXTENSIONS for n in os.listdir(candidate)
        ):
            return candidate
    return folder / "JPEGImages"


def _files_under(directory: Path, extensions: Sequence[str]) -> list[str]:
    """Returns the relative paths of the files that are not hidden, in natural order."""
    names = []
    for folder, subfolders, files in os.walk(directory):
        subfolders[:] = [name for name in subfolders if not is_hidden(name)]
        prefix = Path(folder).relative_to(directory)
        wanted = (name for name in files if extension_of(name) in extensions)
        names += [(prefix / name).as_posix() for name in wanted if not is_hidden(name)]
    return sorted(names, key=lambda name: (natural_key(name), name))


def _xml_files(directory: Path) -> dict[Path, str]:
    return {directory / name: name[:-4] for name in _files_under(directory, [".xml"])}


def _lists(root: Path) -> list[str]:
    """Returns the splits in ImageSets/Main, without the lists of single classes."""
    lists = sorted(path.stem for path in root.glob("ImageSets/Main/[!.]*.txt"))
    return [name for name in lists if name.partition("_")[2] not in lists]


def _advice(root: Path, splits: Sequence[str]) -> str:
    if splits:
        return f"The splits are: {', '.join(splits)}."
    below = sorted([*root.glob("*/ImageSets"), *root.glob("VOCdevkit/*/ImageSets")])
    example = below[0].parent if below else "VOCdevkit/VOC2007"
    return (
        "The root is the folder that holds Annotations, the XML files, or a folder for each "
        f"split, such as '{example}'."
    )


def _listed_ids(listing: Path, xml_directory: Path) -> dict[Path, str]:
    """Returns the image ids by their XML file, in the list's order."""
    ids: dict[Path, str] = {}
    for number, line in enumerate(as_text(read_bytes(listing)).splitlines(), 1):
        if not (image_id := line.strip().replace("\\", "/")):
            continue
        path, record = Path(f"{xml_directory}/{image_id}.xml"), f"line {number}"
        if path in ids:
            raise AnnotationError(f"{record} repeats the image {image_id!r}", record=record)
        if not os.path.isfile(path):
            if re.fullmatch(r"\S+\s+(-1|0|1)", image_id):
                raise AnnotationError(
                    f"{record} is {image_id!r}, as in the list of a single class; "
                    "use a split with one image id per line, such as trainval",
                    record=record,
                )
            message = (
                f"'{path}' not found, though {record} of '{listing}' lists {image_id!r}. Each "
                f"line should be the name of a file in {xml_directory.name}, without its extension."
            )
            raise with_kind(FileNotFoundError(message), "not-found", path=str(path), record=record)
        ids[path] = image_id
    if not ids:
        raise AnnotationError("it lists no images")
    return ids
