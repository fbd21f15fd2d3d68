"""Writes annotation files of COCO's make, at any size, in seconds.

Objects take their shapes from a pool, and images their pixels from a few files. As in COCO, ids
are sparse, annotations are not in the order of their images, and one in 80 is a crowd's RLE.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

_SIZES_WH = (640, 480), (640, 427), (480, 640), (500, 500)
_PICTURES = 64
_SHAPES = 4096
_CROWD_SHARE = 1 / 80
_RUN = 100_000


def write_pictures(folder: Path) -> None:
    """Writes the JPEG files that the annotations name."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for number in range(_PICTURES):
        coarse = Image.fromarray(rng.integers(0, 256, (60, 80, 3), np.uint8))
        coarse.resize(_size(number)).save(folder / f"{number:012d}.jpg", quality=95)


def write_annotations(path: Path, images: int, objects: int, *, polygons: bool) -> None:
    """Writes a COCO file. With polygons, 118,000 images and 860,000 objects take 420 MB."""
    rng = np.random.default_rng(0)
    shapes = [_fields(_polygons(rng), polygons) for _ in range(_SHAPES)]
    shapes += [_fields(_crowd(rng, *size), polygons) for size in _SIZES_WH]
    image_ids = rng.permutation(5 * images)[:images] + 1
    rows = rng.integers(0, images, objects)
    crowd = rng.random(objects) < _CROWD_SHARE
    chosen = np.where(crowd, _SHAPES + rows % len(_SIZES_WH), rng.integers(0, _SHAPES, objects))
    columns = chosen, image_ids[rows], rng.integers(1, 81, objects), rng.permutation(objects) + 1
    categories = [{"id": i, "name": f"class {i}"} for i in range(1, 81)]
    with path.open("w") as file:
        file.write('{"info":{},"licenses":[],"images":[')
        file.write(",".join(_image(*pair) for pair in enumerate(image_ids.tolist())))
        file.write('],"annotations":[')
        for first in range(0, objects, _RUN):
            run = zip(*(column[first : first + _RUN].tolist() for column in columns), strict=True)
            texts = [
                f'{{{shapes[shape]},"image_id":{image},"category_id":{category},"id":{object_id}}}'
                for shape, image, category, object_id in run
            ]
            file.write("," * (first > 0) + ",".join(texts))
        file.write(f'],"categories":{json.dumps(categories)}}}')


def _size(number: int) -> tuple[int, int]:
    return _SIZES_WH[number % len(_SIZES_WH)]


def _image(row: int, image_id: int) -> str:
    width, height = _size(row)
    return (
        f'{{"license":3,"file_name":"{row % _PICTURES:012d}.jpg",'
        f'"coco_url":"http://images.example.org/train2017/{image_id:012d}.jpg",'
        f'"height":{height},"width":{width},"date_captured":"2013-11-14 11:18:45",'
        f'"flickr_url":"http://farm9.example.org/8186/{image_id:010d}_4e622c8349_z.jpg",'
        f'"id":{image_id}}}'
    )


def _fields(record: dict[str, Any], polygons: bool) -> str:
    kept = {key: value for key, value in record.items() if polygons or key != "segmentation"}
    return json.dumps(kept, separators=(",", ":"))[1:-1]


def _polygons(rng: np.random.Generator) -> dict[str, Any]:
    radius = rng.uniform(5, 100)
    centre, rings = rng.uniform(radius, 420 - radius, 2), []
    for _ in range(1 + (rng.random() < 0.12)):
        angles = np.sort(rng.uniform(0, 2 * np.pi, 4 + rng.geometric(1 / 16)))
        rays = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(0.6, 1, (len(angles), 1))
        rings.append((centre + radius * rays).round(2))
    points = np.concatenate(rings)
    box = np.concatenate([points.min(axis=0), np.ptp(points, axis=0)]).round(2).tolist()
    flat = [ring.ravel().tolist() for ring in rings]
    return {"segmentation": flat, "area": box[2] * box[3] * 0.6, "iscrowd": 0, "bbox": box}


def _crowd(rng: np.random.Generator, width: int, height: int) -> dict[str, Any]:
    edges = np.sort(rng.choice(width * height, 460, replace=False))
    counts = np.diff(edges, prepend=0, append=width * height).tolist()
    rle = {"counts": counts, "size": [height, width]}
    box = [0, 0, width, height]
    return {"segmentation": rle, "area": sum(counts[1::2]), "iscrowd": 1, "bbox": box}
