"""Images that correspond by their names, in one folder for each key."""

import os
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar

import numpy as np

from pet_loader._base import checks
from pet_loader._base.dropped import Dropped
from pet_loader._io.image_names import IMAGE_EXTENSIONS, extension_of
from pet_loader.errors import ConfigError
from pet_loader.generative._folders import FolderDataset
from pet_loader.openmmlab._toolbox import Results, checked, names, require_local, warn_of_setting

_NAME = "{}"


class BasicImageDataset(FolderDataset):
    """Gives `<key>_path` for each key of `data_prefix`, and the images' common name as `key`.

    Args:
        ann_file: A text file whose lines each begin with a file name. Without one, the folder of
            `search_key` is listed.
        data_prefix: The folder of each key, such as `{"img": "low", "gt": "high"}`.
        filename_tmpl: How a key's files are named, without the extension, such as "{}_x4".
        search_key: By default the first key.
        backend_args: None, as only local files are read.
        img_suffix: The endings of the files to list. By default, every format that is decoded.
        recursive: Whether to list subfolders too.
        keep_hidden: Whether to list hidden files and folders, and those of tools.
        arguments: Like the other ones, those of `BaseDataset`.
    """

    METAINFO: ClassVar[dict[str, Any]] = {
        "dataset_type": "basic_image_dataset",
        "task_name": "editing",
    }

    def __init__(
        self,
        ann_file: str | os.PathLike[str] | None = "",
        metainfo: Mapping[str, Any] | None = None,
        data_root: str | os.PathLike[str] | None = None,
        data_prefix: Mapping[str, str] = MappingProxyType({"img": ""}),
        pipeline: Sequence[Any] | None = (),
        test_mode: bool = False,
        filename_tmpl: Mapping[str, str] | None = None,
        search_key: str | None = None,
        backend_args: Any = None,
        img_suffix: str | Sequence[str] | None = None,
        recursive: bool = False,
        *,
        keep_hidden: bool = False,
        **arguments: Any,
    ):
        require_local(self, "backend_args", backend_args)
        keys = list(checked(self, "data_prefix", data_prefix, checks.mapping))
        if not keys:
            message = "BasicImageDataset's data_prefix needs a folder, such as {'gt': 'images'}."
            raise ConfigError(message, record="data_prefix")
        templates = checked(self, "filename_tmpl", filename_tmpl, checks.mapping)
        if unused := [key for key in templates if key not in keys]:
            warn_of_setting(self, "filename_tmpl", f"has {unused}, which data_prefix lacks.")
        self.filename_tmpl = {
            key: checked(self, "filename_tmpl", templates.get(key, _NAME), _template)
            for key in keys
        }
        self.search_key = checked(self, "search_key", search_key or keys[0], checks.choice(*keys))
        self.img_suffix = tuple(checked(self, "img_suffix", img_suffix, names))
        self.recursive = checked(self, "recursive", recursive, checks.boolean)
        of_suffixes = (extension_of(f"name{suffix}") for suffix in self.img_suffix)
        super().__init__(
            list(dict.fromkeys([*IMAGE_EXTENSIONS, *filter(None, of_suffixes)])),
            keep_hidden,
            ann_file=ann_file,
            metainfo=metainfo,
            data_root=data_root,
            data_prefix=data_prefix,
            pipeline=pipeline,
            test_mode=test_mode,
            **arguments,
        )

    def load_data_list(self) -> list[Results]:
        """Returns an entry for each name."""
        entries = []
        for file in self._get_path_list():
            name, extension = os.path.splitext(file.removeprefix("/"))
            entry = {"key": name}
            for key, folder in self.data_prefix.items():
                stem = self.filename_tmpl[key].replace(_NAME, name)
                entry[f"{key}_path"] = os.path.join(folder, stem + extension)
            entries.append(entry)
        return entries

    # Subclasses of upstream's override these three.
    def _get_path_list(self) -> list[str]:
        if self.ann_file:
            return self._get_path_list_from_ann()
        return self._get_path_list_from_folder()

    def _get_path_list_from_ann(self) -> list[str]:
        return [line.split()[0].replace("\\", "/") for line in self._annotation_lines().values()]

    def _get_path_list_from_folder(self) -> list[str]:
        folder, template = self.data_prefix[self.search_key], self.filename_tmpl[self.search_key]
        files = self._names_in(folder or os.curdir)
        before, _, after = template.partition(_NAME)
        parts = list(map(os.path.splitext, files))
        rules = {
            "lie in subfolders": [self.recursive or "/" not in file for file in files],
            "do not end in img_suffix": [file.endswith(self.img_suffix or "") for file in files],
            f"are not named {template}": [
                stem.startswith(before) and stem.removeprefix(before).endswith(after)
                for stem, _ in parts
            ],
        }
        kept = np.ones(len(files), bool)
        for number, (reason, passes) in enumerate(rules.items()):
            drop = Dropped(
                unit="images",
                reason=reason,
                count=int((kept & ~np.array(passes)).sum()),
                total=len(files),
                keep="" if number else "Set the dataset's recursive to true to keep them.",
                asked_for=bool(number),
            )
            self._note_dropped(folder, [drop])
            kept &= passes
        return [
            stem.removeprefix(before).removesuffix(after) + extension
            for (stem, extension), is_kept in zip(parts, kept, strict=True)
            if is_kept
        ]


def _template(value: Any) -> str:
    if not isinstance(value, str) or value.count(_NAME) != 1:
        raise checks.Expected("texts with one {} for the name, such as {}_x4")
    return value
