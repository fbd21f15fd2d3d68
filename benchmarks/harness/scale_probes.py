"""The measurements of `scale.py`. Each runs in a new process, and begins after its imports.

torch is imported only where it is used, since its objects would slow pycocotools' parsing.
"""

import contextlib
import io
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RANKS = 8

_CONFIGS = Path(__file__).resolve().parents[2] / "configs"
_WARM_UP_BATCHES = 8

Figures = dict[str, Any]


@dataclass(frozen=True)
class Case:
    """An annotation file, and the config that loads it."""

    config: str
    file: Path
    pictures: Path
    cache: Path
    backend: str


def load_in_pycocotools(case: Case) -> Figures:
    """Returns the cost of `COCO(file)`."""
    from pycocotools.coco import COCO

    with _measured() as figures, contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(str(case.file))
    return figures | {"objects": len(coco.anns)}


def start_up(case: Case, batches: int = 0) -> Figures:
    """Returns the cost from `build_dataset` to one rank's first batch, and of later batches."""
    cfg = _config(case)
    with contextlib.ExitStack() as stack:
        with _measured() as figures:
            loader = stack.enter_context(_loader(cfg, 0))
            iterator = iter(loader)
            next(iterator)
        figures |= {"backend": loader.backend, "objects": len(loader.dataset._index.labels)}
        if batches:
            for _ in range(_WARM_UP_BATCHES):
                next(iterator)
            with _measured() as later:
                for _ in range(batches):
                    next(iterator)
            figures["batch_ms"] = 1e3 * later["seconds"] / batches
            figures["batch_cpu_ms"] = 1e3 * later["cpu_seconds"] / batches
    return figures


def rank_pss_mib(case: Case, rank: int, together: Any) -> float:
    """Returns how much a rank's PSS grows by its dataset and sampler, with the whole index in use.

    Args:
        case: What all ranks load.
        rank: This process's rank.
        together: A barrier. Shares of pages are right only while all ranks hold them.
    """
    cfg = _config(case)

    def pss() -> float:
        together.wait()
        mib = _mib("smaps_rollup", "Pss")
        together.wait()
        return mib

    before = pss()
    with _loader(cfg, rank) as loader:
        order = iter(loader.batch_sampler)
        next(order)
        for array in loader.dataset._index._arrays.values():
            array.reshape(-1).view("u1")[::512].sum()  # as an epoch would, touch every page
        grown = pss() - before
        del order
    return grown


def _config(case: Case) -> Any:
    from pet_loader import load_config

    os.environ["PET_LOADER_CACHE"] = str(case.cache)
    cfg = load_config(_CONFIGS / f"{case.config}.yaml", ["TRAIN.DATASETS", ["scale"]])
    cfg.DATA.BACKEND = case.backend
    cfg.DATA.CATALOG["scale"] = {
        "image_directory": case.pictures,
        "annotation_file": case.file,
        "annotation_types": ["bbox", "mask"],
    }
    return cfg


def _loader(cfg: Any, rank: int) -> Any:
    from pet_loader import build_dataset, make_train_data_loader

    return make_train_data_loader(cfg, build_dataset(cfg), rank=rank, world_size=RANKS)


@contextlib.contextmanager
def _measured() -> Iterator[Figures]:
    """Gives figures that are filled in at the end. Memory is the growth of the resident set."""
    figures: Figures = {}
    before, began, cpu_began = _mib("status", "VmRSS"), time.perf_counter(), time.process_time()
    yield figures
    figures["seconds"] = time.perf_counter() - began
    figures["cpu_seconds"] = time.process_time() - cpu_began
    figures["peak_mib"] = _mib("status", "VmHWM") - before
    figures["kept_mib"] = _mib("status", "VmRSS") - before


def _mib(file: str, key: str) -> float:
    lines = Path("/proc/self", file).read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:")) / 1024
