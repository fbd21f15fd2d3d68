"""Images with a label each, as conditional GANs train on."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pet_loader._base import checks, faults
from pet_loader._base.dropped import Dropped
from pet_loader._io import storage
from pet_loader._io.image_names import is_hidden
from pet_loader._io.listing import MIRROR_FOLDERS
from pet_loader._io.text import read_lines
from pet_loader.errors import AnnotationError, ConfigError
from pet_loader.generative._folders import FolderDataset, require_annotation_file
from pet_loader.openmmlab._toolbox import Results, checked, file_content, names


class BasicConditionalDataset(FolderDataset):
    """Gives `gt_path` and `gt_label`.

    Args:
        ann_file: A `.txt` file of lines "path label", or a `.json` dict from paths to labels.
            Without one, each subfolder is a class, numbered in sorted order.
        data_prefix: The images' folder.
        extensions: Those of the files to list. By default, of every format that is decoded.
        classes: Their names, or a file with one on each line.
        keep_hidden: Whether to list hidden files and folders, and those of tools.
        arguments: Like the other ones, those of `BaseDataset`.
    """

    def __init__(
        self,
        ann_file: str | os.PathLike[str] | None = "",
        metainfo: Mapping[str, Any] | None = None,
        data_root: str | os.PathLike[str] | None = "",
        data_prefix: str | os.PathLike[str] | Mapping[str, str] = "",
        extensions: Sequence[str] | None = None,
        lazy_init: bool = False,
        classes: str | Sequence[str] | None = None,
        *,
        keep_hidden: bool = False,
        **arguments: Any,
    ):
        folders = data_prefix if isinstance(data_prefix, Mapping) else {"gt_path": data_prefix}
        if "gt_path" not in folders or not (ann_file or data_root or folders["gt_path"]):
            raise ConfigError(
                f"{type(self).__name__} needs an ann_file, a data_root or a data_prefix.",
                record="data_prefix",
            )
        facts = dict(checked(self, "metainfo", metainfo, checks.mapping))
        if classes is not None:
            listed = read_lines(classes) if isinstance(classes, str) else classes
            facts.setdefault("classes", tuple(checked(self, "classes", listed, names)))
        super().__init__(
            extensions,
            keep_hidden,
            ann_file=ann_file,
            metainfo=facts,
            data_root=data_root,
            data_prefix=folders,
            lazy_init=lazy_init,
            **arguments,
        )

    @property
    def img_prefix(self) -> str:
        """The images' folder."""
        return self.data_prefix["gt_path"]

    @property
    def CLASSES(self) -> Sequence[str] | None:
        """The names of the classes, if they are known."""
        return self._metainfo.get("classes")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each name."""
        return {name: label for label, name in enumerate(self.CLASSES or ())}

    def get_gt_labels(self) -> np.ndarray:
        """Returns the label of each sample."""
        return np.array([self.get_data_info(idx)["gt_label"] for idx in range(len(self))])

    def get_cat_ids(self, idx: int) -> list[int]:
        """Returns a sample's label, in a list."""
        return [int(self.get_data_info(idx)["gt_label"])]

    def load_data_list(self) -> list[Results]:
        """Returns an entry for each image."""
        if not self.ann_file:
            labelled = self._from_folders()
        elif self.ann_file.lower().endswith(".json"):
            labelled = self._from_json()
        else:
            labelled = self._from_lines()
        return [
            {"gt_path": os.path.join(self.img_prefix, path), "gt_label": label}
            for path, label in labelled
        ]

    def _from_folders(self) -> list[tuple[str, Any]]:
        root = self.img_prefix
        files = [name.partition("/") for name in self._names_in(root)]
        listed = storage.entries(root)  # an empty folder has a label too
        folders = sorted(name for name, is_folder in listed if is_folder and self._is_class(name))
        classes = self._metainfo.setdefault("classes", tuple(folders))
        if len(classes) != len(folders):
            message = f"'{root}' has {len(folders)} folders, but there are {len(classes)} classes."
            raise ConfigError(message, path=root, record="classes")
        labels = {folder: label for label, folder in enumerate(folders)}
        labelled = [
            (f"{folder}/{rest}", labels[folder]) for folder, _, rest in sorted(files) if rest
        ]
        loose, reason = len(files) - len(labelled), "lie in no class's folder"
        self._note_dropped(
            root, [Dropped(unit="images", reason=reason, count=loose, total=len(files))]
        )
        return labelled

    def _is_class(self, folder: str) -> bool:
        return folder not in MIRROR_FOLDERS and (self._keep_hidden or not is_hidden(folder))

    def _from_lines(self) -> list[tuple[str, Any]]:
        labelled = []
        for number, line in self._annotation_lines().items():
            *path, label = line.rsplit(maxsplit=1)
            if path and label.isdecimal():
                labelled.append((path[0].replace("\\", "/"), int(label)))
            else:
                self._report(f"line {number}", line)
        return labelled

    def _from_json(self) -> list[tuple[str, Any]]:
        require_annotation_file(self.ann_file)
        content, labelled = file_content(self.ann_file), []
        if not isinstance(content, dict):
            message = f"Annotation file '{self.ann_file}' should hold a dict from paths to labels."
            raise AnnotationError(message, path=self.ann_file)
        for path, given in content.items():
            label = int(given) if isinstance(given, str) and given.isdecimal() else given
            is_vector = isinstance(label, list) and all(isinstance(x, int | float) for x in label)
            if is_vector or isinstance(label, int):
                labelled.append((path.replace("\\", "/"), label))
            else:
                self._report(f"entry {path!r}", given)
        return labelled

    def _report(self, record: str, found: Any) -> None:
        message = f"In '{self.ann_file}', {record} needs a path and a label, but has {found!r:.80}."
        faults.report(AnnotationError(message, kind="record", path=self.ann_file, record=record))


class ImageNet(BasicConditionalDataset):
    """`BasicConditionalDataset` by the name that configs use. It brings no names of classes."""
