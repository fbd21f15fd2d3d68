"""Two folders of images that do not correspond."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pet_loader._base.draws import current_draws
from pet_loader.errors import ConfigError
from pet_loader.generative._folders import FolderDataset
from pet_loader.openmmlab._toolbox import Results, require_local


class UnpairedImageDataset(FolderDataset):
    """Pairs each image under `trainA` with a random one under `trainB`, as CycleGAN does.

    In test mode the folders are `testA` and `testB`, and both are taken in order. The smaller
    folder repeats. The pipeline gets `img_<domain_a>_path` and `img_<domain_b>_path`.

    Args:
        extensions: Those of the files to list. By default, of every format that is decoded.
        keep_hidden: Whether to list hidden files and folders, and those of tools.

    Attributes:
        paths_a: The sorted files of the first domain.
        paths_b: Those of the second.
    """

    _layout = "data_root should hold trainA and trainB, and for test mode testA and testB."

    def __init__(
        self,
        data_root: str | os.PathLike[str],
        pipeline: Sequence[Any] | None,
        io_backend: Any = None,
        test_mode: bool = False,
        domain_a: str = "A",
        domain_b: str = "B",
        *,
        extensions: Sequence[str] | None = None,
        keep_hidden: bool = False,
    ):
        require_local(self, "io_backend", io_backend)
        if domain_a == domain_b:
            message = f"domain_a and domain_b must differ, but both are {domain_a!r}."
            raise ConfigError(message, record="domain_b")
        self.domain_a, self.domain_b = domain_a, domain_b
        super().__init__(
            extensions, keep_hidden, data_root=data_root, pipeline=pipeline, test_mode=test_mode
        )

    def load_data_list(self) -> list[Results]:
        """Lists both folders. Returns the pairs of test mode."""
        split = os.path.join(self.data_root, "test" if self.test_mode else "train")
        self.paths_a, self.paths_b = (sorted(self.scan_folder(split + side)) for side in "AB")
        a, b = self.paths_a, self.paths_b
        return [
            {f"img_{self.domain_a}_path": a[i % len(a)], self._key_b: b[i % len(b)]}
            for i in range(max(len(a), len(b)))
        ]

    @property
    def _key_b(self) -> str:
        return f"img_{self.domain_b}_path"

    def _draw_b(self) -> np.ndarray:
        return current_draws().next_slot().integers(0, len(self.paths_b) - 1)

    def _pipeline_input(self, idx: int) -> Results:
        results = self.get_data_info(idx)
        del results["sample_idx"]  # upstream's pipeline does not get it
        if not self.test_mode:
            results[self._key_b] = self.paths_b[self._draw_b()[0]]
        return results

    def _paths(self) -> Iterator[str]:
        yield from super()._paths()
        yield from self.paths_b
