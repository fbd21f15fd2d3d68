"""A dataset with every kind of target, whose pixels say where those targets must lie.

Red is full on objects, green on their upper halves, and blue around keypoints. Blue is BACKGROUND
elsewhere, so that only a black fill has none.
"""

import cv2
import numpy as np
from PIL import Image
from pycocotools import mask as mask_utils
from small_data import write_coco, write_uv_tables

from pet_loader import transforms as t
from pet_loader.datasets import COCODataset

SIZES = [(96, 72), (72, 96), (90, 90), (110, 70)]
BACKGROUND = 60
UPPER, LOWER = 3, 4  # parsing labels
HEAD, TORSO = 14, 1  # DensePose's parts for them, which no mirror exchanges
OBJECT, VOID = 1, 255  # semantic labels
KINDS = ["bbox", "mask", "keypoints", "parsing", "uv", "semseg"]
_RIM = 3  # pixels by which resampling may blur an edge


def write_painted(root):
    """Writes the files. Each image has two objects; the last image's masks are RLEs."""
    rng, images, annotations = np.random.default_rng(0), [], []
    write_uv_tables(root)
    for folder in "Images", "Category_ids", "Human_ids", "semseg":
        (root / folder).mkdir()
    for image_id, (width, height) in enumerate(SIZES, 1):
        pixels = np.full((height, width, 3), (0, 0, BACKGROUND), np.uint8)
        parts, people = np.zeros((2, height, width), np.uint8)
        for person in 1, 2:
            left = (person - 1) * width // 2 + int(rng.integers(2, 6))
            top = int(rng.integers(2, 16))
            box = [left, top, width // 2 - 9, 2 * int(rng.integers(18, 26))]
            record = _paint(box, pixels, parts, as_rle=image_id == len(SIZES))
            people[(parts > 0) & (people == 0)] = person
            keys = {"id": len(annotations) + 1, "image_id": image_id, "parsing_id": person}
            annotations.append({**keys, "category_id": 1, "iscrowd": 0, **record})
        name = f"{image_id}.png"
        planes = {"Images": pixels, "Category_ids": parts, "Human_ids": people}
        for folder, plane in (planes | {"semseg": (parts > 0).astype(np.uint8)}).items():
            Image.fromarray(plane).save(root / folder / name)
        images.append({"id": image_id, "file_name": name, "width": width, "height": height})
    person = {"id": 1, "name": "person", "keypoints": ["left_eye", "right_eye"]}
    write_coco(
        root / "Images", {"images": images, "annotations": annotations, "categories": [person]}
    )
    return root


def _paint(box, pixels, parts, *, as_rle):
    left, top, width, height = box
    right, middle, bottom = left + width, top + height // 2, top + height
    pixels[top:bottom, left:right, 0] = pixels[top:middle, left:right, 1] = 255
    parts[top:middle, left:right], parts[middle:bottom, left:right] = UPPER, LOWER
    eyes = [(right - 7, top + 8), (left + 7, top + 8)]
    for x, y in eyes:
        pixels[y - 4 : y + 4, x - 4 : x + 4, 2] = 255
    mask = np.zeros_like(parts)
    mask[top:bottom, left:right] = 1
    is_upper = np.repeat(np.arange(256) < 128, 256).reshape(256, 256)
    masks = [[]] * 14
    masks[HEAD - 1], masks[TORSO - 1] = _rle(is_upper), _rle(~is_upper)
    outline = [left, top, right, top, right, bottom, left, bottom]
    return {
        "bbox": box,
        "area": width * height,
        "segmentation": _rle(mask) if as_rle else [outline],
        "keypoints": [value for x, y in eyes for value in (x, y, 2)],
        "dp_x": [70, 190, 70, 190],
        "dp_y": [64, 64, 192, 192],
        "dp_I": [23, 24, 1, 2],
        "dp_U": [0.1, 0.2, 0.3, 0.4],
        "dp_V": [0.5, 0.6, 0.7, 0.8],
        "dp_masks": masks,
    }


def _rle(mask):
    rle = mask_utils.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def painted_dataset(root, steps, kinds=KINDS, **options):
    fields = {"semseg": {"seg_root": root / "semseg"}, "uv": {"uv_root": root}}
    fields = {kind: fields.get(kind, {}) for kind in kinds}
    files = root / "Images", root / "Images/ann.json"
    chain = t.Compose([*steps, t.ToTensor()])
    return COCODataset(*files, kinds, fields, chain, True, min_keypoints=0, **options)


def _inner(region):
    kernel = np.ones((2 * _RIM + 1,) * 2, np.uint8)
    return cv2.erode(region.astype(np.uint8), kernel, borderValue=0) > 0


def _is_thin(region):
    """Tells whether a region is no more than the rounding along an edge, or a sliver of a cover."""
    return not cv2.erode(region.astype(np.uint8), np.ones((_RIM + 1,) * 2), borderValue=0).any()


def check_painted(pixels, target, blends=0):
    """Asserts that every target lies on its pixels. Returns how much of each kind it could check.

    Each blend halves an object's colours, and lets other objects show through it.
    """
    assert pixels.shape[1::-1] == target.size
    red, green, _ = np.moveaxis(pixels > 150 / 2**blends, 2, 0)
    blue = pixels[..., 2] > BACKGROUND + 15  # a dot may have shrunk to less than a pixel
    is_opaque, counts = not blends, dict.fromkeys(KINDS, 0)
    masks = target["mask"].convert("mask").instances.masks.numpy() > 0
    assert not _inner(red & ~masks.any(axis=0)).any(), "an object has no mask"
    points, parts = (tensor.numpy() for tensor in target["uv"].to_tensors())
    for position, (mask, box) in enumerate(zip(masks, target["bbox"].tensor.numpy(), strict=True)):
        assert (box[:2] >= 0).all() and (box[2:] > box[:2]).all()
        assert (box[2:] <= np.add(target.size, 1e-3)).all()  # float32 may overshoot in a resize
        assert red[_inner(mask)].all(), "a mask is off its object"
        cells = np.argwhere(mask)[:, ::-1] + 0.5
        assert ((cells > box[:2] - 2) & (cells < box[2:] + 2)).all(), "a mask leaves its box"
        counts["mask"] += _inner(mask).sum()
        counts["bbox"] += 1

        labels = target["parsing"].parsing[position].numpy()
        assert _is_thin(mask != (labels > 0)), "a parsing map is off its mask"
        counts["parsing"] += _check_halves(labels == UPPER, labels == LOWER, green, is_opaque)

        lines, columns = np.indices(mask.shape) + 0.5
        xs, ys = (
            (at - box[i]) / (box[i + 2] - box[i]) * 256 for i, at in enumerate((columns, lines))
        )
        in_box = (xs >= 0) & (xs < 256) & (ys >= 0) & (ys < 256)
        shown = parts[position][(ys * in_box).astype(int), (xs * in_box).astype(int)] * in_box
        assert _is_thin(mask != (shown > 0)), "DensePose's parts are off their mask"
        _check_halves(shown == HEAD, shown == TORSO, green, is_opaque)
        for x, y, patch in points[position, :3, : int((points[position, 2] > 0).sum())].T:
            around = _around(box[:2] + np.array([x, y]) / 256 * (box[2:] - box[:2]))
            assert red[around].any() and (patch < 23 or green[around].any())
            counts["uv"] += 1

        for x, y, visible in target["keypoints"].keypoints[position].tolist():
            assert not visible or blue[_around((x, y))].any(), "a keypoint is off its dot"
            counts["keypoints"] += visible > 0

    if "semseg" in target:
        labels = target["semseg"].semseg[0].numpy()
        assert _is_thin(red != (labels == OBJECT)), "the semantic map is off its objects"
        is_fill = pixels[..., 2] < BACKGROUND / 2
        assert _is_thin(is_fill != (labels == VOID)), "the ignore label is off the padding"
        counts["semseg"] += _inner(labels == OBJECT).sum()
    return counts


def _check_halves(upper, lower, green, is_opaque):
    assert green[_inner(upper)].all() and not (is_opaque and green[_inner(lower)].any())
    return _inner(upper).sum()


def _around(xy):
    x, y = map(int, xy)
    return slice(max(y - 2, 0), y + 3), slice(max(x - 2, 0), x + 3)
