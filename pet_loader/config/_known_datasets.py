"""The datasets that Pet's catalog knows by name."""

from typing import Any

_Entry = tuple[str, str, dict[str, Any]]

_VOC_SPLITS = [(year, split) for year in (2007, 2012) for split in ("train", "val", "test")]
_COCO_COUNTS = {"train": (118287, 860001), "val": (5000, 36781), "test": (40670, -1)}
_REID_FOLDERS = {"train": "bounding_box_train", "query": "query", "gallery": "bounding_box_test"}
_VEHICLE_LISTS = {
    "train": "train_list",
    **{f"test_{n}": f"test_list_{n}" for n in (800, 1600, 2400)},
}
_PARSING = {
    "CIHP": (20, [(14, 15), (16, 17), (18, 19)]),
    "MHP-v2": (59, [(5, 6), (7, 8), *((label, label + 1) for label in range(22, 34, 2))]),
}


def built_in_datasets(root: str, coco: str) -> dict[str, _Entry]:
    """Returns each name's image folder, annotation file and fields.

    Args:
        root: The data directory. The first two are relative to it, and paths in fields include it.
        coco: The name of COCO's folder.
    """
    found: dict[str, _Entry] = {}
    for split, (count, objects) in _COCO_COUNTS.items():
        things = {"num_classes": 80, "num_instances": objects}
        file = "image_info" if split == "test" else "instances"
        found[f"coco_2017_{split}"] = (
            f"{coco}/{split}2017",
            f"{coco}/annotations/{file}_{split}2017.json",
            {"num_images": count, "bbox": things, "mask": things},
        )
    person = {"num_classes": 1}
    for split, folder in ("train", "Training"), ("val", "Validation"):
        found[f"keypoints_coco_2017_{split}"] = (
            f"{coco}/{split}2017",
            f"{coco}/annotations/person_keypoints_{split}2017.json",
            {"bbox": person, "mask": person, "keypoints": person},
        )
        found[f"dense_coco_2017_{split}"] = (
            f"{coco}/{split}2017",
            f"{coco}/annotations/densepose_coco_{split}.json",
            {
                "bbox": person,
                "mask": person,
                "keypoints": person,
                "uv": {"uv_root": f"{root}/DensePose"},
            },
        )
        panoptic = f"{root}/{coco}/annotations/panoptic_{split}2017"
        images, file, fields = found[f"coco_2017_{split}"]
        semseg = {"seg_root": panoptic, "seg_json": f"{panoptic}.json"}
        found[f"panoptic_coco_2017_{split}"] = images, file, {**fields, "semseg": semseg}
        lvis = {"num_classes": 1203}
        found[f"lvis_v1_{split}"] = (
            coco,
            f"{coco}/annotations/lvis_v1_{split}.json",
            {"bbox": lvis, "mask": lvis},
        )
        for name, (classes, flip_map) in _PARSING.items():
            parts = {"num_classes": classes, "flip_map": flip_map}
            found[f"{name}_{split}"] = (
                f"{name}/{folder}/Images",
                f"{name}/annotations/{name}_{split}.json",
                {
                    "bbox": person,
                    "mask": person,
                    "parsing": parts,
                    "semseg": {**parts, "seg_root": f"{root}/{name}/{folder}/Category_ids"},
                },
            )
        found[f"imagenet1k_2017_{split}"] = (
            f"ILSVRC2017/{split}",
            "",
            {"cls": {"num_classes": 1000}},
        )
        found[f"ade2017_sceneparsing_{split}"] = (
            f"ADE2017/images/{folder.lower()}",
            f"ADE2017/annotations/sceneparsing_{split}.json",
            {
                "semseg": {
                    "num_classes": 150,
                    "ignore_label": 255,
                    "label_shift": -1,
                    "seg_root": f"{root}/ADE2017/annotations/{folder.lower()}",
                }
            },
        )
    for split in "train", "val", "minival", "valminusminival":  # maskrcnn-benchmark's
        images = f"{coco}/{'train' if split == 'train' else 'val'}2014"
        types: dict[str, Any] = {"bbox": {}, "mask": {}}
        found[f"coco_2014_{split}"] = (
            images,
            f"{coco}/annotations/instances_{split}2014.json",
            types,
        )
        file = f"{coco}/annotations/person_keypoints_{split}2014.json"
        found[f"keypoints_coco_2014_{split}"] = images, file, {**types, "keypoints": person}
    for name, top in ("market1501", "Market-1501-v15.09.15"), ("dukemtmc", "DukeMTMC-reID"):
        for split, folder in _REID_FOLDERS.items():
            found[f"{name}_{split}"] = f"{top}/{folder}", "", {"cls": {}}
    for split, name in _VEHICLE_LISTS.items():
        file = f"VehicleID_V1.0/train_test_split/{name}.txt"
        found[f"vehicleid_{split}"] = "VehicleID_V1.0/image", file, {"cls": {}}
    for classes in 10, 100:
        found[f"cifar{classes}"] = "CIFAR", "", {"cls": {"num_classes": classes}}
    return found | _without_annotations(coco) | _converted_to_coco()


def _without_annotations(coco: str) -> dict[str, _Entry]:
    """Returns the sets that only COCO's server scores."""
    things, person = {"num_classes": 80}, {"num_classes": 1}
    people = {"bbox": person, "mask": person, "keypoints": person}
    sets = {
        "coco_2017_test-dev": ("image_info_test-dev2017", {"bbox": things, "mask": things}),
        "keypoints_coco_2017_test": ("image_info_test2017", people),
        "keypoints_coco_2017_test-dev": ("image_info_test-dev2017", people),
        "dense_coco_2017_test": ("densepose_coco_test", {**people, "uv": {}}),
    }
    return {
        name: (f"{coco}/test2017", f"{coco}/annotations/{file}.json", fields)
        for name, (file, fields) in sets.items()
    }


def _converted_to_coco() -> dict[str, _Entry]:
    """Returns VOC and Cityscapes as JSON files, where Pet and maskrcnn-benchmark keep them."""
    found: dict[str, _Entry] = {}
    boxes = {"bbox": {"num_classes": 20}}
    for year, split in _VOC_SPLITS:
        top = f"pascal_voc/VOC{year}_{'test' if split == 'test' else 'trainval'}"
        file = f"{top}/Json_Annos/voc_{year}_{split}.json"
        found[f"voc_{year}_{split}"] = f"{top}/JPEGImages", file, boxes
        top = f"voc/VOC{year}"
        file = f"{top}/Annotations/pascal_{split}{year}.json"
        found[f"voc_{year}_{split}_cocostyle"] = f"{top}/JPEGImages", file, {**boxes, "mask": {}}
    found["voc_2007_te-st"] = found["voc_2007_test"]  # Pet scores no set with "test" in its name
    for split in "train", "val", "test":
        found[f"cityscapes_fine_instanceonly_seg_{split}_cocostyle"] = (
            "cityscapes/images",
            f"cityscapes/annotations/instancesonly_filtered_gtFine_{split}.json",
            {"bbox": {}, "mask": {}},
        )
    return found
