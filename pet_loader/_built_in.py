"""The datasets that Pet's catalog knows by name."""

from typing import Any

_COCO_COUNTS = {"train": (118287, 860001), "val": (5000, 36781), "test": (40670, -1)}
_PARSING = {
    "CIHP": (20, [(14, 15), (16, 17), (18, 19)]),
    "MHP-v2": (59, [(5, 6), (7, 8), *((label, label + 1) for label in range(22, 34, 2))]),
}


def built_in_datasets(coco: str) -> dict[str, tuple[str, str, dict[str, Any]]]:
    """Returns each name's image folder, annotation file and fields, under the data directory.

    Args:
        coco: The name of COCO's folder.
    """
    found: dict[str, tuple[str, str, dict[str, Any]]] = {}
    for split, (images, objects) in _COCO_COUNTS.items():
        things = {"num_classes": 80, "num_instances": objects}
        file = "image_info" if split == "test" else "instances"
        found[f"coco_2017_{split}"] = (
            f"{coco}/{split}2017",
            f"{coco}/annotations/{file}_{split}2017.json",
            {"num_images": images, "bbox": things, "mask": things},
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
            {"bbox": person, "mask": person, "keypoints": person, "uv": person},
        )
        for name, (classes, flip_map) in _PARSING.items():
            parts = {"num_classes": classes, "flip_map": flip_map}
            found[f"{name}_{split}"] = (
                f"{name}/{folder}/Images",
                f"{name}/annotations/{name}_{split}.json",
                {"bbox": person, "mask": person, "parsing": parts, "semseg": parts},
            )
        found[f"imagenet1k_2017_{split}"] = (
            f"ILSVRC2017/{split}",
            "",
            {"cls": {"num_classes": 1000}},
        )
        found[f"ade2017_sceneparsing_{split}"] = (
            f"ADE2017/images/{folder.lower()}",
            f"ADE2017/annotations/sceneparsing_{split}.json",
            {"semseg": {"num_classes": 150, "ignore_label": 255, "label_shift": -1}},
        )
    for classes in 10, 100:
        found[f"cifar{classes}"] = "CIFAR", "", {"cls": {"num_classes": classes}}
    return found
