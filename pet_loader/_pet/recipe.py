"""Pet's datasets and transforms as a recipe for the engine."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from pet_loader._base.draws import Draws
from pet_loader._io.listing import forget_stale_sizes
from pet_loader._pet import planned
from pet_loader._pet.collate import BatchCollator, in_form
from pet_loader._pet.fingerprint import StepSettings, fingerprint
from pet_loader._pet.job import Job
from pet_loader._pet.splits import Splits
from pet_loader.config._tree import Config
from pet_loader.datasets import ImageFolderList
from pet_loader.datasets._base import PlannedDataset
from pet_loader.engine._recipe import OffFastPath, Planned, Recipe
from pet_loader.engine._schedule import Schedule
from pet_loader.errors import ConfigError, ImageError
from pet_loader.samplers._wrapped import image_info, innermost, locate
from pet_loader.structures import ImageContainer, ImageList, Label, SegmentationMask
from pet_loader.transforms._base import flatten


class PetRecipe(Recipe):
    """Gives batches of `(images, targets, idxs)`."""

    def __init__(self, cfg: Config, dataset: Any, schedule: Schedule, world_size: int):
        super().__init__(dataset, schedule, cfg.MISC.SEED or 0)
        phase = cfg.TRAIN if schedule.is_training else cfg.TEST
        self._job = Job(
            dataset=dataset,
            size_divisible=phase.SIZE_DIVISIBILITY,
            form=cfg.DATA.FORMAT.TARGET,
            threads=max(cfg.DATA.LOADER_THREADS, 1),
            dtype=cfg.DATA.FORMAT.DTYPE,
            channels_last=cfg.DATA.FORMAT.CHANNELS_LAST,
        )
        self._splits = Splits(dataset)
        self._is_untransformed = not (schedule.is_training or phase.TRANSFORMS) and all(
            isinstance(member, PlannedDataset) and not list(flatten(member.transforms))
            for member in innermost(dataset)
        )
        self.restore_hints = [
            hint for member in innermost(dataset) for hint in getattr(member, "_restore_hints", ())
        ]
        if cfg.TRAIN.USE_HALF_BODY:
            hint = "The first release had no half-body step; TRAIN.USE_HALF_BODY: false is like it."
            self.restore_hints = [*self.restore_hints, hint]
        # Taken now, since the program may go on to change its config and its steps.
        self._fingerprint = fingerprint(
            cfg, dataset, training=schedule.is_training, world_size=world_size
        )
        self._settings = StepSettings(
            dataset, None if self.off_fast_path else self._fast_path.steps
        )

    def prepare(self) -> None:
        if self._is_untransformed:
            raise OffFastPath("TEST.TRANSFORMS is empty, which asks for PIL images")
        self._fast_path = planned.FastPath(self._job, self._splits.nesting)
        self.chunk_samples = self._fast_path.chunk_samples

    def plan(self, items: np.ndarray, draws: Draws) -> Planned:
        return self._fast_path.plan(items, draws)

    def load(self, item: int) -> tuple[Any, Any, int]:
        with self._splits.keeping(item):
            image, target, *_ = self.dataset[item]
        if isinstance(target, int) and isinstance(locate(self.dataset, item)[0], ImageFolderList):
            label = target
            target = ImageContainer(image.shape[:0:-1])
            target["label"] = Label(target.size, [label])
        if isinstance(target, ImageContainer) and isinstance(target.get("mask"), SegmentationMask):
            # Reading lazy masks makes them here, on a pool thread, not in the consumer's.
            getattr(target["mask"].instances, "masks", None)
        return image, in_form(target, self._job.form, self._image_id(item)), item

    def collate(self, samples: list[Any]) -> tuple[Any, Any, Any]:
        job = self._job
        if self._is_untransformed:
            images, targets, idxs = BatchCollator(-1)(samples)
            return list(images), targets, idxs
        images, targets, idxs = BatchCollator(job.size_divisible)(samples)
        if isinstance(images, ImageList):
            layout = torch.channels_last if job.channels_last else torch.preserve_format
            images.tensors = _in_dtype(images.tensors, job.dtype).to(memory_format=layout)
        elif job.dtype != "float32":
            images = tuple(_in_dtype(image, job.dtype) for image in images)
        return images, targets, idxs

    def fingerprint(self) -> dict[str, Any]:
        return self._fingerprint

    def current_facts(self) -> dict[str, Any]:
        return self._settings.facts()

    def position(self, done: int) -> Mapping[str, Any]:
        return {**super().position(done), **self._splits.save()}

    def restore(self, position: Mapping[str, Any]) -> None:
        super().restore(position)
        self._splits.restore(position)
        if self.off_fast_path is None:
            self._fast_path.dataset.nesting = self._splits.nesting

    def plan_settings(self) -> object:
        return self._settings.built_in()

    def forget_sizes(self, error: ImageError) -> bool:
        if self.off_fast_path is not None:
            return False
        return forget_stale_sizes(self._fast_path.dataset._forget_sizes, error)

    def _image_id(self, item: int) -> torch.Tensor | str | int:
        """Returns an item's id as a tensor, unless it does not fit one."""
        image_id = item
        if self._job.form == "torchvision":
            image_id = image_info(self.dataset, item).get("id", item)
        fits = not isinstance(image_id, str) and abs(image_id) < 2**63
        return torch.tensor(image_id) if fits else image_id


def _in_dtype(images: torch.Tensor, dtype: str) -> torch.Tensor:
    if dtype == "uint8" and images.is_floating_point():
        low, high = images.aminmax()
        if low < -0.5 or high > 255.5 or (0 < high <= 1 and images.frac().any()):
            raise ConfigError(planned.NOT_BYTES, record="DATA.FORMAT.DTYPE")
        images = images.round()
    return images if dtype == "float32" else images.to(getattr(torch, dtype))
