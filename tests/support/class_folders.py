"""Writes and lists folders of small images."""

import os

from PIL import Image
from small_data import pattern


def write(root, *names, size=(8, 6)):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pattern(*size)).save(root / name, "PNG")
    return root


def listed(dataset):
    return [(os.path.relpath(path, dataset.root), label) for path, label in dataset.samples]
