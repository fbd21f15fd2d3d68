"""The untransformed target of one sample, as structures on the host."""

from functools import partial
from typing import Any

import numpy as np
import torch

from pet_loader import structures as s
from pet_loader._plan.planes import pixels_of
from pet_loader._plan.samples import Load, Samples, Schema
from pet_loader.structures._base import Size
from pet_loader.structures._keypoints import PERSON_PARTNERS
from pet_loader.structures._rings import Rings


def keypoints_of(schema: Schema, points: torch.Tensor, size: Size) -> s.Keypoints:
    """Returns the structure for one image's keypoints."""
    if schema.partners == PERSON_PARTNERS:
        return s.PersonKeypoints(points, size, to_remove=schema.to_remove)
    return s.Keypoints(points, size, to_remove=schema.to_remove, flip_inds=schema.partners)


def label_maps_of(schema: Schema, kind: str, maps: Any, size: Size) -> Any:
    """Returns the structure for one image's "parsing" or "semseg"."""
    if kind == "parsing":
        return s.Parsing(maps, size, schema.parsing_flip_map)
    return s.SemanticSegmentation(maps, size, schema.semseg_flip_map, schema.ignore_label)


def image_target(samples: Samples, row: int, kinds: tuple[str, ...]) -> s.ImageContainer:
    """Returns the named entries of a whole image's target, with its boxes clipped."""
    schema, objects, files = samples.schema, samples.objects(row), dict[Any, Any]()
    target = s.ImageContainer(size := samples.size(row))
    for kind in kinds:
        values: Any = vars(samples).get({"label": "labels", "bbox": "boxes"}.get(kind, kind))
        if kind == "label":
            target[kind] = s.Label(size, values[objects])
        elif kind == "bbox":
            target[kind] = s.BoxList(values[objects].copy(), size, to_remove=schema.to_remove)
        elif kind == "mask":
            target[kind] = s.SegmentationMask._of(_masks(samples, row))
        elif kind == "keypoints":
            target[kind] = keypoints_of(schema, torch.from_numpy(values[objects]), size)
        elif kind == "uv":
            entries = [load(files) for load in values[objects]]
            target[kind] = s.DenseposeUVs(entries, size, uv_root=schema.uv_root)
        elif kind == "camera" and samples.cameras is not None:
            target.add_extra_data(kind, torch.tensor(samples.cameras[row]))
        else:
            loads = values[objects] if kind == "parsing" else [values[row]]
            target[kind] = label_maps_of(
                schema, kind, [pixels_of(load(files)) for load in loads], size
            )
    return target.clip_to_image(remove_empty=False)


def instance_target(samples: Samples, row: int) -> s.KeypointsInstance:
    """Returns the target of a sample that is one object."""
    schema, raw = samples.schema, dict[str, Any]()
    if samples.keypoints is not None:
        raw["keypoints"] = samples.keypoints[row]
    if samples.rings is not None and samples.bitmaps is not None:
        load = samples.bitmaps[row]
        raw["mask"] = samples.rings.of(row) if load is None else load({})
    for kind, loads in ("parsing", samples.parsing), ("uv", samples.uv):
        if loads is not None:
            raw[kind] = loads[row]({})
    target = s.KeypointsInstance(
        None if samples.boxes is None else samples.boxes[row],
        samples.size(row),
        int(samples.labels[row]),
        None,
        raw,
        image_id=samples.image_ids[row],
        score=1.0 if samples.scores is None else float(samples.scores[row]),
        flip_map=schema.parsing_flip_map,
        uv_root=schema.uv_root,
    )
    if target.keypoints is not None:
        target.keypoints.flip_inds = schema.partners or ()
    return target


def _masks(samples: Samples, row: int) -> s.PolygonList | s.BinaryMaskList:
    if samples.rings is None or samples.bitmaps is None or samples.dense is None:
        raise ValueError("These samples have no masks.")
    objects, size, to_remove = samples.objects(row), samples.size(row), samples.schema.to_remove
    rings = samples.rings.span(objects.start, objects.stop)
    if not samples.dense[row]:
        return s.PolygonList._of(rings, size, to_remove)
    planes = [
        partial(_loaded, load) if load else partial(_drawn, rings.span(i, i + 1), size)
        for i, load in enumerate(samples.bitmaps[objects])
    ]
    return s.BinaryMaskList._lazy(planes, size, to_remove)


def _loaded(load: Load) -> np.ndarray:
    return pixels_of(load({}))


def _drawn(rings: Rings, size: Size) -> np.ndarray:
    return rings.rasterize(*size)[0]
