"""Builds classification datasets from empty files, and reads their labels."""

import pytest
from class_folders import listed

import pet_loader
from pet_loader.datasets import ImageFolderDataset

quietly = pytest.mark.usefixtures("recwarn")  # warnings are then not errors


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def folder(root, ann_file=None, is_train=True, **options):
    return ImageFolderDataset(root, ann_file, ann_fields={"cls": options}, is_train=is_train)


def with_list(root, text, name="labels.csv", is_train=True, **options):
    (root / name).write_bytes(text.encode())
    return folder(root, root / name, is_train, **options)


def named(dataset):
    return [(path, dataset.classes[label]) for path, label in listed(dataset)]


def counts(dataset):
    return {drop.reason: drop.count for drop in dataset._dropped if drop.count}


def config(root, ann_file=None, **options):
    entry = {
        "image_directory": str(root),
        "annotation_file": ann_file and str(ann_file),
        "annotation_types": ["cls"],
        "annotation_fields": {"cls": options},
    }
    return {
        "MODEL": {"HAS_CLS": True},
        "SOLVER": {"SCHEDULER": {"TOTAL_EPOCHS": 1}},
        "DATA": {"DATASET_TYPE": "image_folder_dataset", "CATALOG": {"set": entry}},
        "TRAIN": {"DATASETS": ["set"], "BATCH_SIZE": 1, "TRANSFORMS": ["to_tensor"]},
    }


def loader_of(cfg):
    return pet_loader.make_train_data_loader(cfg, pet_loader.build_dataset(cfg), device="cpu")
