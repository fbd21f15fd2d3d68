"""A stand-in for maskrcnn-benchmark, which is not on PyPI, with the same checks at each joint."""

import sys
from functools import partial
from types import SimpleNamespace

import torch
from PIL import Image
from pycocotools.coco import COCO
from torch.utils.data import ConcatDataset, DataLoader

from pet_loader import structures

STEPS = "ColorJitter Resize RandomHorizontalFlip RandomVerticalFlip ToTensor Normalize"


class ImageList(structures.ImageList):
    pass


class BoxList(structures.BoxList):
    def __init__(self, bbox, size, mode="xyxy"):
        super().__init__(bbox, size, mode, to_remove=1)


class PersonKeypoints(structures.PersonKeypoints):
    pass


class SegmentationMask:
    def __init__(self, instances, size, mode):
        assert not instances or isinstance(instances[0][0], list)
        kept = ([ring for ring in rings if len(ring) >= 6] for rings in instances)
        self.polygons = list(filter(None, kept))


class COCODataset:
    def __init__(self, ann_file, root, transforms):
        self.coco, self.root, self._transforms = COCO(ann_file), root, transforms
        self.ids = sorted(self.coco.imgToAnns)
        self.json_category_id_to_contiguous_id = {k: i for i, k in enumerate(self.coco.cats, 1)}

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, idx):
        image = Image.open(self.root / self.coco.imgs[self.ids[idx]]["file_name"])
        objects = self.coco.imgToAnns[self.ids[idx]]
        target = BoxList([each["bbox"] for each in objects], image.size, "xywh").convert("xyxy")
        labels = [self.json_category_id_to_contiguous_id[each["category_id"]] for each in objects]
        target.add_field("labels", torch.tensor(labels))
        return image, target, idx


class PascalVOCDataset:
    def __init__(self, root, transforms):
        self.ids, self._imgpath, self.transforms = ["1", "2"], f"{root}/%s.png", transforms

    def __len__(self):
        return len(self.ids)

    def get_groundtruth(self, idx):
        with Image.open(self._imgpath % self.ids[idx]) as image:
            target = BoxList([[idx, 2, 30, 20]], image.size)
        target.add_field("labels", torch.tensor([12]))
        return target

    def __getitem__(self, idx):
        return Image.open(self._imgpath % self.ids[idx]), self.get_groundtruth(idx), idx


FACTORIES = {
    "COCODataset": COCODataset,
    "PascalVOCDataset": PascalVOCDataset,
    "CityScapesDataset": PascalVOCDataset,
}


def _make_data_loader(catalog, steps, cfg, is_train, is_distributed, start_iter, is_for_period):
    transforms = SimpleNamespace(transforms=[type(name, (), {})() for name in steps.split()])
    entries = map(catalog.get, cfg.DATASETS.TRAIN if is_train else cfg.DATASETS.TEST)
    datasets = [FACTORIES[e["factory"]](**e["args"], transforms=transforms) for e in entries]
    if is_train or is_for_period:
        return DataLoader(datasets[0] if len(datasets) == 1 else ConcatDataset(datasets))
    return list(map(DataLoader, datasets))


def install(monkeypatch, catalog, steps=STEPS):
    """Makes the stand-in importable. `catalog` has the factory and arguments of each name."""
    modules = {
        "structures.image_list": {"ImageList": ImageList},
        "structures.bounding_box": {"BoxList": BoxList},
        "structures.keypoint": {"PersonKeypoints": PersonKeypoints},
        "structures.segmentation_mask": {"SegmentationMask": SegmentationMask},
        "utils.imports": {"import_file": lambda *_: SimpleNamespace(DatasetCatalog=catalog)},
        "data.build": {"make_data_loader": partial(_make_data_loader, catalog, steps)},
    }
    for name, members in modules.items():
        module = SimpleNamespace(__spec__=None, **members)
        monkeypatch.setitem(sys.modules, f"maskrcnn_benchmark.{name}", module)
