"""The facts about a skeleton, as mmpose's models, metrics and visualisers read them."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from pet_loader.errors import ConfigError
from pet_loader.openmmlab._toolbox import NotBuiltIn, installed_scope, toolbox_class

_HEAD, _LEFT, _RIGHT, _LINK = (51, 153, 255), (0, 255, 0), (255, 128, 0), (96, 96, 255)
# COCO's paired joints, each with its sigma in the OKS and its weight in the loss.
_PAIRED = {
    **{"eye": (0.025, 1), "ear": (0.035, 1), "shoulder": (0.079, 1), "elbow": (0.072, 1.2)},
    **{"wrist": (0.062, 1.5), "hip": (0.107, 1), "knee": (0.087, 1.2), "ankle": (0.089, 1.5)},
}
_NOSE_SIGMA, _FIRST_OF_BODY, _FIRST_OF_LOWER = 0.026, 5, 11
_LINKS = (
    *((15, 13), (13, 11), (16, 14), (14, 12), (11, 12), (5, 11), (6, 12), (5, 6), (5, 7), (6, 8)),
    *((7, 9), (8, 10), (1, 2), (0, 1), (0, 2), (1, 3), (2, 4), (3, 5), (4, 6)),
)
_LIMBS = {0, 1, 2, 3, 8, 9, 10, 11}  # the links that have their side's colour


def metainfo_of(given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the facts of a `dataset_info`, or of the file that holds one; by default COCO's."""
    if "from_file" in given:
        path = given["from_file"]
        if os.path.basename(path) == "coco.py" and not os.path.isfile(path):
            return _parsed(_coco())
        if installed_scope() is None:
            raise NotBuiltIn(f"The metainfo's file '{path}' is Python.", record="metainfo")
        return toolbox_class("mmpose.datasets.datasets.utils.parse_pose_metainfo")(dict(given))
    try:
        return _parsed(given or _coco())
    except KeyError as error:
        message = f"The metainfo of a skeleton lacks {error}, or names such a joint and lacks it."
        raise ConfigError(message, record="metainfo") from None


def _coco() -> dict[str, Any]:
    names = ["nose", *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right"))]
    colours = [_HEAD] * _FIRST_OF_BODY + [_LEFT, _RIGHT] * 6
    joints = {
        i: {
            "name": name,
            "color": colours[i],
            "type": "upper" if i < _FIRST_OF_LOWER else "lower",
            "swap": names[i + 1 if i % 2 else i - 1] if i else "",
        }
        for i, name in enumerate(names)
    }
    links = {
        i: {"link": (names[one], names[other]), "color": colours[one] if i in _LIMBS else _HEAD}
        for i, (one, other) in enumerate(_LINKS)
    }
    sigmas, weights = np.repeat(list(_PAIRED.values()), 2, axis=0).T
    return {
        "dataset_name": "coco",
        "keypoint_info": joints,
        "skeleton_info": links,
        "joint_weights": [1, *weights],
        "sigmas": [_NOSE_SIGMA, *sigmas],
    }


def _parsed(info: Mapping[str, Any]) -> dict[str, Any]:
    joints, links = info["keypoint_info"], list(info["skeleton_info"].values())
    number_of = {joint["name"]: number for number, joint in joints.items()}
    partners = {i: number_of[joint.get("swap") or joint["name"]] for i, joint in joints.items()}
    return {
        "dataset_name": info["dataset_name"],
        "num_keypoints": len(joints),
        "keypoint_id2name": {number: name for name, number in number_of.items()},
        "keypoint_name2id": number_of,
        "upper_body_ids": [i for i, joint in joints.items() if joint.get("type") == "upper"],
        "lower_body_ids": [i for i, joint in joints.items() if joint.get("type") == "lower"],
        "flip_indices": list(partners.values()),
        "flip_pairs": [(partner, i) for i, partner in partners.items() if partner != i],
        "keypoint_colors": np.array([j.get("color", _RIGHT) for j in joints.values()], np.uint8),
        "num_skeleton_links": len(links),
        "skeleton_links": [tuple(number_of[name] for name in link["link"]) for link in links],
        "skeleton_link_colors": np.array([link.get("color", _LINK) for link in links], np.uint8),
        "dataset_keypoint_weights": np.array(info["joint_weights"], np.float32),
        "sigmas": np.array(info["sigmas"], np.float32),
    }
