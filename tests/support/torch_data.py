"""Small datasets in torchvision's layouts, and a comparison with what its loader gives."""

import json
from collections.abc import Mapping

import cv2
import numpy as np
import torch
from comparing import assert_levels
from converter_inputs import voc_object, voc_xml, write
from PIL import Image
from pycocotools import mask as mask_utils
from small_data import pattern
from torchvision import datasets

from pet_loader import DataLoader
from pet_loader.datasets import RecordDataset

SIZES_WH = (64, 48), (45, 61), (53, 53), (70, 37)


def write_images(root):
    """Writes smooth pictures in two class folders, and returns their relative paths."""
    names = [f"{'ab'[number % 2]}/{number}.png" for number in range(len(SIZES_WH))]
    for number, (name, size) in enumerate(zip(names, SIZES_WH, strict=True)):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = cv2.GaussianBlur(np.roll(pattern(*size), number, axis=2), (0, 0), 2.5)
        Image.fromarray(pixels).save(root / name)
    return names


def write_all(root):
    """Writes the pictures, and their annotations for COCO and VOC."""
    names = write_images(root / "images")
    images, annotations = [], []
    for number, (name, (width, height)) in enumerate(zip(names, SIZES_WH, strict=True)):
        images.append({"id": 10 + number, "file_name": name, "width": width, "height": height})
        triangle = [[8, 6, 35, 9, 20, 31]]
        (rle,) = mask_utils.frPyObjects([[1, 2, 7, 2, 7, 9, 1, 9]], height, width)
        whole = number == 1  # torchvision then holds the boxes as integers
        for box, drawn in [
            ([8, 6, 27, 25] if whole else [8.5, 6.25, 27, 25], triangle),
            ([1, 2, 6, 7], rle | {"counts": rle["counts"].decode()}),
            ([30, 20, width - 28, 12], triangle),  # it reaches outside
        ]:
            ids = {"id": len(annotations) + 1, "image_id": 10 + number, "category_id": box[1] // 6}
            ids["category_id"] = int(ids["category_id"]) + 1
            annotations.append(ids | {"bbox": box, "segmentation": drawn, "area": 9, "iscrowd": 0})
        head = f"<size><width>{width}</width><height>{height}</height></size>"
        objects = voc_object(), voc_object("cat", (3, 4, 12 + number, 30))
        write(root / f"VOCdevkit/VOC2012/Annotations/{number}.xml", voc_xml(*objects, head=head))
        (root / "VOCdevkit/VOC2012/JPEGImages").mkdir(exist_ok=True)
        with Image.open(root / "images" / name) as image:
            image.save(root / f"VOCdevkit/VOC2012/JPEGImages/{number}.jpg", subsampling=0)
    write(root / "VOCdevkit/VOC2012/ImageSets/Main/train.txt", "0\n1\n2\n3\n")
    categories = [{"id": key, "name": f"class {key}"} for key in range(1, 5)]
    file = {"images": images, "annotations": annotations, "categories": categories}
    (root / "coco.json").write_text(json.dumps(file))
    return root


def folder(root, transform=None, **options):
    return datasets.ImageFolder(root / "images", transform, **options)


def coco(root, transforms, keys=("image_id", "boxes", "labels", "masks")):
    plain = datasets.CocoDetection(root / "images", root / "coco.json", transforms=transforms)
    return datasets.wrap_dataset_for_transforms_v2(plain, keys)


def records(root, transforms, flip_idx=(0, 2, 1)):
    """Returns a dataset with every kind of target."""
    objects = {
        "boxes": [[8.5, 6, 35, 31], [1, 2, 7, 9]],
        "labels": [3, 1],
        "polygons": [[[8, 6, 35, 9, 20, 31]], [[1, 2, 7, 2, 7, 9]]],
        "keypoints": [[[20, 9, 2], [12.5, 20, 1], [0, 0, 0]], [[2, 3, 2], [4, 5, 2], [6, 7, 1]]],
    }
    paths = sorted((root / "images").glob("*/*.png"))
    listed = [{"path": path, **objects} for path in paths]
    return RecordDataset(listed, flip_idx=flip_idx, transforms=transforms)


def cifar(transform):
    dataset = datasets.CIFAR10.__new__(datasets.CIFAR10)  # its files are checked by their hashes
    datasets.VisionDataset.__init__(dataset, "cifar", transform=transform)
    dataset.data = np.stack([np.roll(pattern(32, 32), 5 * i, axis=1) for i in range(6)])
    dataset.targets = [3, 1, 4, 1, 5, 9]
    return dataset


def both_loaders(dataset, backend="opencv", batch_size=4, collate_fn=list, **options):
    """Returns an epoch of our loader on the fast path, and one of torch's."""
    arguments = {"batch_size": batch_size, "collate_fn": collate_fn, **options}
    ours = DataLoader(dataset, backend=backend, strict=True, seed=0, **arguments)
    batches = list(ours)
    assert ours.backend == backend
    return batches, list(torch.utils.data.DataLoader(dataset, **arguments))


def structure(value, *, shapes=True):
    """Returns the types of a batch, with each tensor's dtype, shape and format."""
    if isinstance(value, Mapping):
        return {key: structure(entry, shapes=shapes) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [structure(entry, shapes=shapes) for entry in value]
    if not torch.is_tensor(value):
        return type(value)
    sizes = (value.shape, getattr(value, "canvas_size", None)) if shapes else value.ndim
    return type(value), value.dtype, getattr(value, "format", None), sizes


def assert_like_torchs(ours, theirs, *, level=1.0, mean=1.0, worst=2.0, atol=1e-3, masks=0.0):
    """Compares batches. An image is the first of a pair, and `level` is 1/255 of its range."""

    def compare(actual, expected, key):
        if isinstance(expected, Mapping):
            for name in expected:
                compare(actual[name], expected[name], name)
        elif isinstance(expected, list | tuple):
            for pair in zip(actual, expected, strict=True):
                compare(*pair, key)
        elif not torch.is_tensor(expected):
            assert actual == expected
        elif key == "masks":
            assert (actual.cpu() != expected).sum() <= masks * expected.numel()
        elif key is None and expected.ndim >= 3:
            levels = (each.cpu().double() / level for each in (actual, expected))
            assert_levels(*levels, mean=mean, worst=worst)
        else:
            plain = (each.cpu().as_subclass(torch.Tensor) for each in (actual, expected))
            torch.testing.assert_close(*plain, atol=atol, rtol=0)

    assert structure(ours) == structure(theirs)
    compare(ours, theirs, None)
