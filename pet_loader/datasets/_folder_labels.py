"""Gives the images under a root their classes: by folder, or by re-identification names."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import takewhile

import numpy as np

from pet_loader._base.dropped import Dropped
from pet_loader._io.listing import MIRROR_FOLDERS, Listing
from pet_loader.datasets._classified import Classified, factorize, warn_about_folder
from pet_loader.datasets._folder_options import PREFIX, FolderOptions
from pet_loader.errors import with_kind

REID_NAME = re.compile(r"(-?\d{1,18})_c(\d{1,18})")  # 0002_c1s1_000451_03.jpg, 0001_c2_f00461.jpg

_FIRST_EXTENSIONS = ".png", ".jpg", ".jpeg"
_JUNK_IDENTITY = -1
_SPLITS = {"train", "val", "valid", "test", "training", "validation", "query", "bounding_box_train"}
# Names of folders that say only that they hold images.
_CONTAINERS = {"images", "image", "imgs", "img", "jpegimages", "pictures", "photos", "frames"}
_CHOOSE = f"Set {PREFIX}class_folder to top, to parent, or to the depth of the class folders."

Parts = tuple[str, ...]  # of a folder's path


def by_layout(
    root: str, listing: Listing, options: FolderOptions, mapped: Collection[str] = ()
) -> Classified:
    """Returns the files' classes, from their folders, or from their names if there is no folder.

    Args:
        root: The folder that was listed.
        listing: Its images.
        options: The user's choices.
        mapped: The names in the class map, which may settle which folders are the classes.
    """
    warn_of_hidden_folders(root, listing)
    if listing.empty_folders:
        warn_about_folder(root, "folders without images get no label", listing.empty_folders)
    folders = list(listing.folders)
    used = [folders[position] for position in np.unique(listing.folder_ids).tolist()]
    if used == [""]:
        return _by_name(root, listing)
    paths = {folder: tuple(folder.split("/")) for folder in used if folder}
    splits = sorted(_SPLITS & {folder.lower() for folder in folders})
    if options.class_folder is None:
        chosen = dict(zip(paths, _class_folders(list(paths.values())), strict=True))
    else:
        depth = options.class_folder if isinstance(options.class_folder, int) else None
        chosen = {key: path[:depth] for key, path in paths.items() if len(path) >= (depth or 0)}
    if len(splits) > 1 and options.class_folder is None:
        problem = f"it holds the splits {splits}, so the root is probably one level too high"
        warn_about_folder(root, problem)
    elif options.class_folder is None and not all(path[-1] in mapped for path in chosen.values()):
        _warn_if_ambiguous(root, sorted(set(chosen.values())))
        skipped = {name for key, path in paths.items() for name in path[len(chosen[key]) :]}
        if unusual := sorted(name for name in skipped if name.lower() not in _CONTAINERS):
            problem = "a name that all images' folders share is not taken as their class"
            warn_about_folder(root, problem, unusual, _CHOOSE, "class-folder")

    classes, ids = factorize(chosen[folder][-1] if folder in chosen else None for folder in folders)
    class_ids = ids[listing.folder_ids]
    loose = [os.fsdecode(listing.names[row]) for row in np.flatnonzero(class_ids < 0).tolist()]
    if loose:
        warn_about_folder(root, "images outside a class folder are skipped", loose)
    outside = Dropped(
        unit="files", reason="are outside a class folder", count=len(loose), total=listing.total
    )
    hints = listing.restore_hints(PREFIX, _FIRST_EXTENSIONS)
    if chosen != paths:
        hints.append(f"Set {PREFIX}class_folder to parent to label by a file's folder, as before.")
    return Classified(
        names=listing.names,
        classes=classes,
        class_ids=class_ids,
        total=listing.total,
        dropped=[*listing.dropped(PREFIX), outside],
        restore_hints=hints,
    )


def warn_of_hidden_folders(root: str, listing: Listing) -> None:
    """Warns of the folders that are left out though they hold images, or copies of some."""
    hidden = [
        folder
        for folder, images in listing.hidden_folders.items()
        if images or folder.endswith(MIRROR_FOLDERS)
    ]
    if hidden:
        warn_about_folder(root, "hidden and tools' folders are not classes", hidden)


def _class_folders(paths: Sequence[Parts]) -> list[Parts]:
    """Returns each folder's class folder: itself, or its parent if it is only a container."""
    has_parents = all(len(path) > 1 and path[-2].lower() not in _SPLITS for path in paths)
    if len(paths) > 1 and len({path[-1] for path in paths}) == 1 and has_parents:
        return _class_folders([path[:-1] for path in paths])  # one name for all tells none apart
    siblings = Counter(path[:-1] for path in paths)

    def is_container(path: Parts) -> bool:
        return len(path) > 1 and path[-1].lower() in _CONTAINERS and siblings[path[:-1]] == 1

    return [path[:-1] if is_container(path) else path for path in paths]


def _warn_if_ambiguous(root: str, paths: Sequence[Parts]) -> None:
    """Warns if the folders above the class folders could as well be the classes."""
    names = {path[-1] for path in paths}
    if len(names) == 1 and (name := min(names)).lower() in _CONTAINERS | _SPLITS:
        advice = "If a file has the labels, give it as annotation_file."
        warn_about_folder(root, f"all images get the one class {name!r}", (), advice)
        return
    levels = zip(*(path[:-1] for path in paths), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))  # such as train/
    tops = {path[shared] for path in paths if len(path) == shared + 1}
    nested = [
        "/".join(path)
        for path in paths
        if len(path) > shared + 1 and (path[shared] in tops or path[-1] not in tops)
    ]
    if nested:
        problem = "nested folders are taken as the classes, though those above them may be meant"
        warn_about_folder(root, problem, nested, _CHOOSE, "class-folder")


def _by_name(root: str, listing: Listing) -> Classified:
    identities, cameras = [], []
    for name in map(os.fsdecode, listing.names.tolist()):
        if (match := REID_NAME.match(name)) is None:
            message = (
                f"Found 0 images in subfolders of {root}, only loose ones such as {name!r}. "
                "Expected <root>/<class>/<image>, a label list as annotation_file, or "
                "re-identification names such as 0002_c1s1_000451_03.jpg."
                + " Name a shard by a range, as in train-{000..000}.tar."
                * root.endswith(".tar")
            )
            raise with_kind(RuntimeError(message), "folder", path=root, record=name)
        identities.append(None if int(match[1]) == _JUNK_IDENTITY else match[1])
        cameras.append(int(match[2]))
    classes, class_ids = factorize(identities)
    junk = Dropped(
        unit="files",
        reason=f"have the junk identity {_JUNK_IDENTITY}",
        count=identities.count(None),
        total=listing.total,
        asked_for=True,
    )
    return Classified(
        names=listing.names,
        classes=classes,
        class_ids=class_ids,
        numbering="identities",
        cameras=np.array(cameras, np.int64),
        total=listing.total,
        dropped=[*listing.dropped(PREFIX), junk],
        restore_hints=listing.restore_hints(PREFIX, _FIRST_EXTENSIONS),
    )
