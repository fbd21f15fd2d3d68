"""A config as the peers see it: which files make each sample, and what is drawn for it."""

import math
import random
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.baselines.coco import image_path
from benchmarks.baselines.mosaic import Pair, draw_tiles
from benchmarks.baselines.pet import counterparts, sample_order
from benchmarks.baselines.transforms import draw_size
from benchmarks.baselines.warp import Warp
from benchmarks.peers.samples import Arrays, Labelled, Person, Sample, Scene, Tile
from pet_loader.config._tree import Config

_LAST_STEPS = ["random_horizontal_flip", "to_tensor", "normalize"]


class Workload:
    """The entries of a training set, and their order, which is pet-loader's.

    Attributes:
        paths: Each entry's file.
        order: This rank's batches of entries.
        channels: For each output channel, its RGB index and the gain and bias that normalise it.
    """

    def __init__(self, cfg: Config, dataset: Any, world_size: int):
        self.cfg, self.batch_size = cfg, cfg.TRAIN.BATCH_SIZE // world_size
        self.order: Iterable[list[int]] = sample_order(cfg, dataset, world_size)
        self.paths: list[str] = []
        for member in counterparts(cfg, dataset):
            self._add(member)
        mode, data = cfg.DATA.FORMAT.IMAGE, cfg.DATA
        sources = (2, 1, 0) if "bgr" in mode else (0, 1, 2)
        divisor = 1 if "255" in mode else 255
        self.channels = [
            (source, 1 / (divisor * std), -mean / std)
            for source, mean, std in zip(sources, data.PIXEL_MEAN, data.PIXEL_STD, strict=True)
        ]

    def sources(self, idx: int) -> list[int]:
        """Returns the entries whose files make up a sample."""
        return [idx]

    def draw(self, sources: Sequence[int]) -> Sample:
        """Returns a sample with fresh draws."""
        raise NotImplementedError

    def draw_batch(self, idxs: Sequence[int]) -> list[Sample]:
        """Returns a batch's samples."""
        return [self.draw(self.sources(idx)) for idx in idxs]

    def padded_hw(self, samples: Sequence[Sample]) -> Pair:
        """Returns the size of the batch that holds these samples."""
        unit = max(self.cfg.TRAIN.SIZE_DIVISIBILITY, 1)
        width, height = map(max, zip(*(sample.size_wh for sample in samples), strict=True))
        return math.ceil(height / unit) * unit, math.ceil(width / unit) * unit

    def _add(self, member: Any) -> None:
        raise NotImplementedError

    def _flips(self) -> bool:
        return random.random() < self.cfg.TRAIN.RANDOM_HORIZONTAL_FLIP.PROB


class Classification(Workload):
    """Class folders, through a random resized crop."""

    def __init__(self, cfg: Config, dataset: Any, world_size: int):
        self.labels: list[int] = []
        super().__init__(cfg, dataset, world_size)

    def draw(self, sources: Sequence[int]) -> Labelled:
        (idx,), crop = sources, self.cfg.TRAIN.RANDOM_RESIZED_CROP
        size = crop.SIZE[1], crop.SIZE[0]
        return Labelled([self.paths[idx]], size, self._flips(), self.labels[idx], crop)

    def _add(self, member: Any) -> None:
        self.paths += map(str, member.paths)
        self.labels += member.labels


class Pose(Workload):
    """People, warped to one size, with heatmaps."""

    def __init__(self, cfg: Config, dataset: Any, world_size: int):
        self._people: list[tuple[Any, dict[str, Any], Pair]] = []
        super().__init__(cfg, dataset, world_size)

    def draw(self, sources: Sequence[int]) -> Person:
        (member, person, source_hw), path = self._people[sources[0]], self.paths[sources[0]]
        warp = Warp.draw(self.cfg.TRAIN, person["bbox"], source_hw)
        return Person([path], warp.size, warp, partial(member.target, person, path, warp))

    def _add(self, member: Any) -> None:
        for person in member.people:
            image = member.coco.imgs[person["image_id"]]
            self.paths.append(image_path(member.root, image))
            self._people.append((member, person, (image["height"], image["width"])))


class Detection(Workload):
    """Boxes and polygons, which are turned into arrays once, ahead of the first batch."""

    def __init__(self, cfg: Config, dataset: Any, world_size: int):
        self.sizes_wh: list[Pair] = []
        self._objects: list[Arrays] = []
        super().__init__(cfg, dataset, world_size)

    def sources(self, idx: int) -> list[int]:
        others = 3 if self.cfg.TRAIN.MOSAIC_PROB else 0
        return [idx, *(random.randint(0, len(self.paths) - 1) for _ in range(others))]

    def draw(self, sources: Sequence[int]) -> Scene:
        sizes = [self.sizes_wh[idx] for idx in sources]
        canvas, layout = sizes[0], [(sizes[0], (0, 0))]
        if len(sources) > 1:
            canvas, layout = (2 * canvas[0], 2 * canvas[1]), draw_tiles(sizes)
        tiles = [
            Tile(size, scaled_wh, corner_xy, self._objects[idx])
            for idx, size, (scaled_wh, corner_xy) in zip(sources, sizes, layout, strict=True)
        ]
        paths, size = [self.paths[idx] for idx in sources], draw_size(self.cfg, *canvas)
        return Scene(paths, size, self._flips(), canvas, tiles, self.cfg.DATA.TO_REMOVE)

    def _add(self, member: Any) -> None:
        for idx, image_id in enumerate(member.ids):
            image = member.coco.imgs[image_id]
            self.paths.append(image_path(member.root, image))
            self.sizes_wh.append((image["width"], image["height"]))
            target = member.target(idx, self.sizes_wh[-1])
            objects = {"label": target.labels.numpy(), "bbox": target.boxes.numpy()}
            if target.polygons is not None:
                rings = [ring for polygon in target.polygons for ring in polygon]
                objects["vertices"] = torch.cat([torch.zeros(0, 2), *rings]).numpy()
                objects["ring_lengths"] = np.array([len(ring) for ring in rings], np.int64)
                objects["ring_counts"] = np.array(list(map(len, target.polygons)), np.int64)
            self._objects.append(objects)


def workload_type(cfg: Config) -> type[Workload]:
    """Returns the workload that does a Pet config's work, or raises ValueError if none does."""
    kind, train, form = cfg.DATA.DATASET_TYPE, cfg.TRAIN, cfg.DATA.FORMAT
    flags = {name for name, on in cfg.MODEL.items() if name.startswith("HAS_") and on}
    if (form.DTYPE, form.CHANNELS_LAST, form.MASK) == ("float32", False, "poly"):
        if kind == "coco_instance_dataset" and flags == {"HAS_KEYPOINTS"}:
            return Pose
        crops = ["random_resized_crop", *_LAST_STEPS] == train.TRANSFORMS
        linear = train.RANDOM_RESIZED_CROP.INTERPOLATION == "bilinear"
        if kind == "image_folder_dataset" and crops and linear:
            return Classification
        allowed = {0: {"HAS_BOX", "HAS_MASK"}, 1: {"HAS_BOX"}}.get(train.MOSAIC_PROB)
        resizes = ["resize", *_LAST_STEPS] == train.TRANSFORMS
        if kind == "coco_dataset" and resizes and allowed and flags <= allowed:
            return Detection
    raise ValueError(
        "The peers do not do this config's work. They run configs like mask_rcnn, mosaic, "
        "pose_heatmap and imagenet, with float32 planes as output."
    )
