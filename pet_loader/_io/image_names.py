"""What the name of a file or folder says: whether it is an image, hidden, and where it sorts."""

import os
import re
from typing import Any

from pet_loader._base import checks, locations

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif"),
    *(".bmp", ".dib", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx"),
    *(".tga", ".pcx", ".qoi", ".sgi", ".ras", ".psd", ".dds"),
)
# Files that lie beside images, and that nobody takes for one.
_NOTE_EXTENSIONS = frozenset(
    {".txt", ".xml", ".json", ".csv", ".tsv", ".list", ".yaml", ".yml", ".md", ".html", ".label"}
    | {".ini", ".db", ".ico", ".log", ".cache", ".xmp", ".py", ".sh", ".ipynb"}
    | {".zip", ".tar", ".gz"}
)
_TOOLS_FOLDERS = frozenset(
    {"__macosx", "__pycache__", "@eadir", "@recycle", "#recycle", "#snapshot", "$recycle.bin"}
    | {"lost+found", "system volume information"}
)


def image_path(root: str, name: bytes) -> str:
    """Returns where an indexed file name lies. The name keeps its bytes, whatever the locale."""
    text = os.fsdecode(name)
    return text if locations.is_url(text) else os.path.join(root, text)


def image_paths(root: str, names: list[bytes]) -> list[str]:
    """Returns `image_path` of many names, for which single calls are too slow."""
    joined = os.fsdecode(b"\0".join(names))
    texts = joined.split("\0")
    if len(texts) != len(names) or "://" in joined:  # there are none, or one has a NUL or a scheme
        return [image_path(root, name) for name in names]
    folder = os.path.join(root, "")
    return [text if text.startswith(os.sep) else folder + text for text in texts]


def extension_of(name: str) -> str:
    """Returns a name's extension in lower case, such as ".jpg", or ""."""
    return os.path.splitext(name)[1].lower()


def is_note(name: str) -> bool:
    """Tells whether a file is plainly not an image: text, an archive, or a system's own."""
    is_dot_file = name.startswith(".") and extension_of(name) not in IMAGE_EXTENSIONS
    return is_dot_file or name.startswith("._") or extension_of(name) in _NOTE_EXTENSIONS


def is_hidden(name: str) -> bool:
    """Tells whether a file or folder is hidden, or belongs to a tool or a file server."""
    return name.startswith(".") or name.lower() in _TOOLS_FOLDERS


def natural_key(text: str) -> list[Any]:
    """Returns the key of an order that ignores case, and puts n2 before n10."""
    parts: list[Any] = re.split(r"(\d{1,255})", text.lower())
    parts[1::2] = map(int, parts[1::2])
    return parts


def extensions(value: Any) -> tuple[str, ...]:
    """Checks a setting that lists extensions. None stands for all that are decoded."""
    if checks.literal(value) is None:
        return IMAGE_EXTENSIONS
    names = checks.many(checks.text)(value)
    if not all(re.fullmatch(r"\.?\w+", name) for name in names):
        raise checks.Expected("a list of extensions, such as [.jpg, .png]")
    return tuple(f".{name.lower().lstrip('.')}" for name in names)
