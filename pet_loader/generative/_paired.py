"""A folder of files that each hold two images side by side."""

import os
from collections.abc import Sequence
from typing import Any

from pet_loader._base import checks
from pet_loader.generative._folders import FolderDataset
from pet_loader.openmmlab._toolbox import Results, checked, require_local


class PairedImageDataset(FolderDataset):
    """The images under `<data_root>/train`, each as `pair_path`, as pix2pix has them.

    Args:
        test_dir: The folder that is read in test mode.
        extensions: Those of the files to list. By default, of every format that is decoded.
        keep_hidden: Whether to list hidden files and folders, and those of tools.
    """

    _layout = "data_root should hold train, and for test mode the folder that test_dir names."

    def __init__(
        self,
        data_root: str | os.PathLike[str],
        pipeline: Sequence[Any] | None,
        io_backend: Any = None,
        test_mode: bool = False,
        test_dir: str = "test",
        *,
        extensions: Sequence[str] | None = None,
        keep_hidden: bool = False,
    ):
        require_local(self, "io_backend", io_backend)
        in_test = checked(self, "test_mode", test_mode, checks.boolean)
        split = checked(self, "test_dir", test_dir, checks.path) if in_test else "train"
        folder = os.path.join(checked(self, "data_root", data_root, checks.path), split)
        super().__init__(
            extensions, keep_hidden, data_root=folder, pipeline=pipeline, test_mode=in_test
        )

    def load_data_list(self) -> list[Results]:
        """Lists the folder."""
        return [{"pair_path": path} for path in sorted(self.scan_folder(self.data_root))]
