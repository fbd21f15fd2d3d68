"""Draws and checks the samples of mmdetection's and mmpose's datasets, ours or the toolbox's."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np

from pet_loader._io.images import read_image
from pet_loader._mmcoco.dataset import turns_images
from pet_loader.cli._report import Contents, Report, name_of
from pet_loader.cli._scan import read_all
from pet_loader.cli._tile import WHITE, Tile, colour_of, from_planes
from pet_loader.openmmlab._planner import all_steps

_IGNORE_LABEL = 255


def coco_parts(dataset: Any) -> list[Any]:
    """Returns the datasets of COCO files inside any wrappers, which may be the toolbox's."""
    inner = getattr(dataset, "datasets", None) or [getattr(dataset, "dataset", None)]
    if inner != [None]:
        return [part for each in inner for part in coco_parts(each)]
    return [dataset] if hasattr(dataset, "cat_ids") or hasattr(dataset, "data_mode") else []


def check_coco(report: Report, where: str, dataset: Any) -> None:
    """Reads each image once, and counts the objects."""
    sizes, counts = dict[str, Any](), Counter[int]()
    for path, size_wh, labels in _entries(dataset):
        sizes[path] = size_wh
        counts.update(labels)
    paths, turns = list(sizes), turns_images(list(_steps(dataset.pipeline)))

    def read(number: int) -> None:
        read_image(paths[number], sizes[paths[number]], exif_orientation=turns)

    files = sum(1 for _ in read_all(report, where, len(paths), read))
    dropped = getattr(dataset, "_dropped", ())
    contents = Contents(where=where, samples=len(dataset), files_read=files, dropped=dropped)
    report.add_classes(contents, "objects", counts, dataset.metainfo.get("classes") or ())


def _steps(pipeline: Any) -> Iterator[Any]:
    return (leaf for step in pipeline.transforms for leaf in all_steps(step))


def _entries(dataset: Any) -> Iterator[tuple[str, Any, list[int]]]:
    """Yields each entry's file, the size that it should have if that is known, and its labels."""
    if hasattr(dataset, "_infos"):
        infos = dataset._infos(np.arange(len(dataset)), ["img_path"])
        sizes = dataset._sizes_wh().tolist()
    else:
        infos = list(map(dataset.get_data_info, range(len(dataset))))
        sizes = [(info["width"], info["height"]) if "width" in info else None for info in infos]
    for idx, (info, size_wh) in enumerate(zip(infos, sizes, strict=True)):
        labels = dataset.get_cat_ids(idx) if hasattr(dataset, "cat_ids") else []
        yield info["img_path"], size_wh, labels


def coco_tiles(dataset: Any, batch: Any, height: int) -> Iterator[Tile]:
    """Yields each sample's image with its objects, or its crop with its joints' labels."""
    metainfo, names = (
        dataset.metainfo,
        [type(step).__name__ for step in dataset.pipeline.transforms],
    )
    # A test pipeline loads its targets last, and so leaves them in the file's coordinates.
    are_unmoved = names[-2:] == ["LoadAnnotations", "PackDetInputs"]
    for image, sample in zip(batch["inputs"], batch["data_samples"], strict=True):
        size_wh = np.array(image.shape[:0:-1])
        caption = f"image {sample.get('img_id')}, {size_wh[0]} x {size_wh[1]}"
        tile = Tile(from_planes(image, bgr=True), height, caption)
        if "gt_instance_labels" in sample:
            _draw_person(tile, sample, size_wh, metainfo)
        else:
            zoom = np.tile(sample.get("scale_factor", (1, 1)) if are_unmoved else (1, 1), 2)
            _draw_objects(tile, sample, zoom, metainfo.get("classes") or ())
        yield tile


def _draw_objects(tile: Tile, sample: Any, zoom: np.ndarray, classes: Any) -> None:
    if "gt_sem_seg" in sample:
        tile.labels(sample.gt_sem_seg.sem_seg[0].cpu().numpy(), _IGNORE_LABEL)
    for objects in sample.gt_instances, sample.ignored_instances:
        if "bboxes" not in objects:
            continue
        is_ignored, labels = objects is sample.ignored_instances, objects.labels.tolist()
        if "masks" in objects:
            extent = zoom * (0, 0, objects.masks.width, objects.masks.height)
            for plane, label in zip(_planes(objects.masks), labels, strict=True):
                tile.tint(0.5 * plane, WHITE if is_ignored else colour_of(label), extent)
        boxes = getattr(objects.bboxes, "tensor", objects.bboxes).cpu().numpy()
        for box, label in zip(boxes * zoom, labels, strict=True):
            name = name_of(label, classes) + " (ignored)" * is_ignored
            tile.box(box, WHITE if is_ignored else colour_of(label), name)


def _planes(masks: Any) -> Iterator[np.ndarray]:
    for mask in masks.masks:
        if isinstance(mask, np.ndarray):
            yield mask
        else:
            outlines = [np.rint(outline).astype(np.int32).reshape(-1, 2) for outline in mask]
            yield cv2.fillPoly(np.zeros((masks.height, masks.width), np.uint8), outlines, (1,))


def _draw_person(tile: Tile, sample: Any, size_wh: np.ndarray, metainfo: Mapping[str, Any]) -> None:
    """Draws the joints where the labels put them, since those are what a model learns."""
    labels = sample.gt_instance_labels
    if "keypoint_labels" in labels:
        shares = labels.keypoint_labels[0].cpu().numpy()
    elif "keypoint_x_labels" in labels:
        bins = [labels.get(f"keypoint_{axis}_labels")[0].cpu().numpy() for axis in "xy"]
        shares = np.column_stack([axis.argmax(axis=1) / axis.shape[1] for axis in bins])
    elif "gt_fields" in sample:
        maps = sample.gt_fields.heatmaps
        maps = (maps[-1] if isinstance(maps, list) else maps).cpu().numpy()
        tile.tint(0.6 * maps.max(axis=0) / max(maps.max(), 1e-9), WHITE)
        peaks = [maps.max(axis=1).argmax(axis=1), maps.max(axis=2).argmax(axis=1)]
        shares = np.column_stack(peaks) / maps.shape[:0:-1]
    else:
        return
    points, colours = shares * size_wh, metainfo["keypoint_colors"].tolist()
    shows = labels.keypoint_weights.reshape(-1, len(colours))[-1].cpu().numpy() > 0
    for link, colour in zip(
        metainfo["skeleton_links"], metainfo["skeleton_link_colors"].tolist(), strict=True
    ):
        if shows[list(link)].all():
            tile.line(points[link[0]], points[link[1]], tuple(colour))
    for joint in np.flatnonzero(shows[: len(points)]).tolist():
        tile.dot(points[joint], tuple(colours[joint]))
