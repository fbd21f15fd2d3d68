"""mmdetection's datasets of COCO files, with its filters and its order."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import pairwise
from types import MappingProxyType
from typing import Any

import numpy as np

from dali_pipes.layers import Runs
from pet_loader._base import checks, ragged
from pet_loader._base.dropped import Tally
from pet_loader._io.findings import Note
from pet_loader._io.images import read_labels
from pet_loader._mmcoco.dataset import CocoItems, Columns
from pet_loader._mmcoco.steps import Step
from pet_loader._mmdet.annotations import LoadAnnotations, loading_step
from pet_loader._mmdet.classes import COCO_CLASSES, labels_by_name, labels_in_order, metainfo_of
from pet_loader._plan.layers import Plane
from pet_loader._plan.run_table import RunTable
from pet_loader._plan.samples import Samples, objects_array
from pet_loader.datasets._index import Index
from pet_loader.openmmlab._toolbox import NotBuiltIn, Results, all_steps, checked, require_local
from pet_loader.structures._rings import Rings
from pet_loader.structures._rle import decode_rle

Size = tuple[int, ...]

_FILTERS = {"filter_empty_gt": checks.boolean, "min_size": checks.number()}


class CocoDataset(CocoItems):
    """The images of a COCO file, in its order. Crowds become `ignored_instances`."""

    def __init__(
        self,
        ann_file: Any = "",
        metainfo: Mapping[str, Any] | None = None,
        data_root: Any = "",
        data_prefix: Mapping[str, str] = MappingProxyType({"img_path": ""}),
        filter_cfg: Mapping[str, Any] | None = None,
        indices: Any = None,
        serialize_data: bool = True,
        pipeline: Sequence[Any] = (),
        test_mode: bool = False,
        lazy_init: bool = False,
        max_refetch: int = 1000,
        seg_map_suffix: str = ".png",
        proposal_file: str | None = None,
        backend_args: Any = None,
        return_classes: bool = False,
        caption_prompt: Any = None,
    ):
        require_local(self, "backend_args", backend_args)
        if proposal_file is not None:
            raise NotBuiltIn("A dataset's proposal_file is not built in.", record="proposal_file")
        super().__init__(
            ann_file=ann_file,
            data_root=data_root,
            data_prefix=data_prefix,
            filter_cfg=filter_cfg,
            pipeline=pipeline,
            test_mode=test_mode,
            max_refetch=max_refetch,
        )
        self.seg_map_suffix = checked(self, "seg_map_suffix", seg_map_suffix, checks.text)
        self.return_classes = checked(self, "return_classes", return_classes, checks.boolean)
        self.caption_prompt = caption_prompt
        loaded = loading_step(list(all_steps(self.pipeline)))
        self._index = self._with_masks if loaded and loaded.with_mask else self._read()
        self._label_of = self._classify(checked(self, "metainfo", metainfo, checks.mapping))
        listed = [
            category for category in self._index.labels_as_listed if self._label_of[category] >= 0
        ]
        self.cat_ids = [self._index.category_ids[category] for category in listed]
        self.cat2label = {key: label for label, key in enumerate(self.cat_ids)}
        images, objects = self._filter_images(), self._filter_objects()
        self._used = objects.kept
        rows = np.argsort(self._index.image_positions)
        self._keep(rows[images.kept[rows]], indices, images, objects)
        if loaded and loaded.with_mask and not (loaded.poly2mask or self.test_mode):
            self._warn_of_rles()

    def get_cat_ids(self, idx: int) -> list[int]:
        """Returns the labels of an entry's objects."""
        objects = self._objects(self._rows(np.array([self._position(idx)])))[1]
        return self._label_of[self._index.labels[objects]].tolist()

    @cached_property
    def _with_masks(self) -> Index:
        """The same index with its masks, which take long to read."""
        return self._read("mask")

    def _classify(self, metainfo: Mapping[str, Any]) -> np.ndarray:
        """Sets the metainfo, and returns each category's label, or -1."""
        self._metainfo = metainfo_of("CocoDataset", metainfo, COCO_CLASSES)
        return labels_by_name(self, self._index, self._metainfo["classes"])

    def _filter_images(self) -> Tally:
        index, images = self._index, Tally("images", len(self._index.sizes_wh))
        filters = {} if self.test_mode else self._filters(_FILTERS)
        if filters.get("filter_empty_gt"):
            is_empty = ragged.sums(index.object_starts, self._label_of[index.labels] >= 0) == 0
            keep = "Check metainfo's classes, or set filter_cfg.filter_empty_gt to false."
            images.drop(is_empty, "have no annotation of the classes", keep)
        least = filters.get("min_size", 0)
        keep = "Lower filter_cfg.min_size to keep them."
        images.drop(index.sizes_wh.min(axis=1) < least, f"have a side under {least:g}", keep)
        return images

    def _filter_objects(self) -> Tally:
        index = self._index
        objects = Tally("objects", len(index.labels))
        corner, sides = np.hsplit(index.boxes_xywh, 2)
        size_wh = index.sizes_wh[ragged.owners(index.object_starts)]
        keep = "List their categories in metainfo's classes to keep them."
        objects.drop(self._label_of[index.labels] < 0, "are of other classes", keep)
        objects.drop(index.ignored, "are marked ignore")
        is_outside = (np.minimum(corner + sides, size_wh) <= np.maximum(corner, 0)).any(axis=1)
        is_small = (index.areas <= 0) | (sides < 1).any(axis=1)
        objects.drop(is_outside | is_small, "have no area, or a side under a pixel")
        return objects

    def _warn_of_rles(self) -> None:
        objects = np.flatnonzero(self._used & ~self._index.crowd)
        if ids := self._index.ann_ids.at(objects[self._index.has("rle", objects)]):
            problem = "without poly2mask, annotations with an RLE become ignored_instances"
            Note.about("no-mask", problem, ids).warn(self.ann_file)

    def _has_mask(self, objects: np.ndarray, loaded: LoadAnnotations) -> np.ndarray:
        index = self._with_masks
        return index.has("ring_owner", objects) | (index.has("rle", objects) & loaded.poly2mask)

    def _rows(self, items: np.ndarray) -> np.ndarray:
        return self._entries[items]

    def _objects(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the offsets of each image's objects, and their positions in the index."""
        starts, objects = ragged.select(self._index.object_starts, rows)
        used = self._used[objects]
        return ragged.starts_of(used)[starts], objects[used]

    def _boxes(self, objects: np.ndarray) -> np.ndarray:
        corner, sides = np.hsplit(self._index.boxes_xywh[objects], 2)
        return np.hstack([corner, corner + sides])

    def _samples(self, items: np.ndarray, steps: Sequence[Step]) -> Samples:
        index, rows, loaded = self._index, self._rows(items), loading_step(steps)
        starts, objects = self._objects(rows)
        if loaded is None:
            fields = self._pictures(rows, steps, kinds=())
            return Samples(object_starts=0 * starts, labels=objects[:0], **fields)
        has_maps = loaded.with_seg and "seg" in self.data_prefix
        kinds = ("label", "bbox", *["mask"] * loaded.with_mask, *["semseg"] * has_maps)
        fields = self._pictures(rows, steps, kinds=kinds, tv_tensors=True)
        sizes, is_ignored = list(map(tuple, fields["size_wh"].tolist())), index.crowd[objects]
        if loaded.with_mask:
            is_ignored = is_ignored | ~self._has_mask(objects, loaded)
            fields["dense"] = np.full(len(rows), loaded.poly2mask)
            fields |= self._masks(starts, objects, sizes, loaded)
        if has_maps:
            pairs = zip(self._map_paths(rows), sizes, strict=True)
            fields["semseg"] = objects_array([partial(_read_map, *pair) for pair in pairs])
        labels = self._label_of[index.labels[objects]]
        return Samples(
            object_starts=starts,
            labels=np.where(is_ignored, ~labels, labels),
            boxes=self._boxes(objects),
            **fields,
        )

    def _masks(
        self, starts: np.ndarray, objects: np.ndarray, sizes: list[Size], loaded: LoadAnnotations
    ) -> dict[str, Any]:
        """Returns polygons, or planes: upstream draws those at the file's size, then resizes."""
        rings = self._with_masks.rings(objects)
        if not loaded.poly2mask:
            return {"rings": rings, "bitmaps": np.full(len(objects), None)}
        loads = []
        for (start, stop), size in zip(pairwise(starts.tolist()), sizes, strict=True):
            runs = cache(partial(_runs, rings.span(start, stop), size))  # an image's, at once
            positions = enumerate(objects[start:stop].tolist())
            loads += [partial(self._plane, position, runs, i, size) for i, position in positions]
        no_rings = Rings(0 * rings.object_starts, rings.ring_starts[:1], rings.vertices[:0])
        return {"rings": no_rings, "bitmaps": objects_array(loads)}

    def _plane(
        self, position: int, runs: Callable[[], list[Runs]], i: int, size_wh: Size, files: object
    ) -> Plane:
        if counts := self._with_masks.text("rle", position):
            return decode_rle({"size": size_wh[::-1], "counts": counts})
        return runs()[i]

    def _map_paths(self, rows: np.ndarray) -> list[Any]:
        if "seg" not in self.data_prefix:
            return [None] * len(rows)
        paths = self._paths(self.data_prefix["seg"], rows)
        return [os.path.splitext(path)[0] + self.seg_map_suffix for path in paths]

    def _columns(self, items: np.ndarray) -> Columns:
        rows, sizes = self._rows(items), self._index.sizes_wh
        columns = super()._columns(items) | {
            "seg_map_path": lambda: self._map_paths(rows),
            "width": lambda: sizes[rows, 0].tolist(),
            "height": lambda: sizes[rows, 1].tolist(),
            "instances": lambda: list(map(self._instances, rows.tolist())),
        }
        if self.return_classes:
            columns["text"] = lambda: [self._metainfo["classes"]] * len(rows)
            columns["caption_prompt"] = lambda: [self.caption_prompt] * len(rows)
            columns["custom_entities"] = lambda: [True] * len(rows)
        return columns

    def _instances(self, row: int) -> list[Results]:
        index, objects = self._with_masks, self._objects(np.array([row]))[1]
        rings, instances = index.rings(objects), []
        for i, (position, box) in enumerate(zip(objects, self._boxes(objects), strict=True)):
            instance = {
                "ignore_flag": int(index.crowd[position]),
                "bbox": box.tolist(),
                "bbox_label": int(self._label_of[index.labels[position]]),
            }
            if counts := index.text("rle", position).decode():
                instance["mask"] = {"size": index.sizes_wh[row, ::-1].tolist(), "counts": counts}
            elif outlines := rings.of(i):
                instance["mask"] = [outline.tolist() for outline in outlines]
            instances.append(instance)
        return instances


class LVISV1Dataset(CocoDataset):
    """LVIS, all of whose categories have labels. A file's name comes from its `coco_url`."""

    def _classify(self, metainfo: Mapping[str, Any]) -> np.ndarray:
        index, listed = self._index, self._index.labels_as_listed
        names = tuple(index.classes[category] for category in listed)
        self._metainfo = metainfo_of("LVISV1Dataset", metainfo, names)
        return labels_in_order(index, listed)


def _runs(rings: Rings, size_wh: Size) -> list[Runs]:
    table = RunTable.of_rles(rings.as_written().encoded(*size_wh), range(len(rings)))
    return [Runs(runs, size_wh) for runs in table.split(len(rings))]


def _read_map(path: str, size_wh: tuple[int, ...], files: object) -> np.ndarray:
    return read_labels(path, size_wh)
