"""A generated dataset, and loaders of the shipped configs on it."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from pet_loader import Loader, build_dataset, load_config, make_train_data_loader
from pet_loader.cli._configs import shipped

THREADS = min(os.cpu_count() or 1, 16)


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Gives a temporary folder. It is the index cache meanwhile, so its files leave no trace."""
    before = os.environ.get("PET_LOADER_CACHE")
    with tempfile.TemporaryDirectory(prefix="pet-loader-") as scratch:
        os.environ["PET_LOADER_CACHE"] = scratch
        try:
            yield Path(scratch)
        finally:
            if before is None:
                del os.environ["PET_LOADER_CACHE"]
            else:
                os.environ["PET_LOADER_CACHE"] = before


def shipped_loader(
    name: str, root: Path, backend: str, keys: Mapping[str, Any], overrides: Sequence[str]
) -> Loader:
    """Returns a shipped config's training loader. The user's `overrides` come after `keys`."""
    keys = {"DATA.ROOT": root, "DATA.LOADER_THREADS": THREADS, **keys}
    words = [word for pair in keys.items() for word in pair]
    cfg = load_config(shipped(name), [*words, *overrides])
    cfg.DATA.BACKEND = backend
    return make_train_data_loader(cfg, build_dataset(cfg), rank=0, world_size=1)
