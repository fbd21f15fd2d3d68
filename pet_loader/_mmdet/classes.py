"""The classes of a detection dataset, and the labels that they get."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pet_loader.datasets._index import Index
from pet_loader.openmmlab._toolbox import (
    installed_scope,
    metainfo_value,
    toolbox_class,
    warn_of_setting,
)

COCO_CLASSES = tuple(
    name.replace("_", " ")
    for name in """
    person bicycle car motorcycle airplane bus train truck boat traffic_light fire_hydrant stop_sign
    parking_meter bench bird cat dog horse sheep cow elephant bear zebra giraffe backpack umbrella
    handbag tie suitcase frisbee skis snowboard sports_ball kite baseball_bat baseball_glove
    skateboard surfboard tennis_racket bottle wine_glass cup fork knife spoon bowl banana apple
    sandwich orange broccoli carrot hot_dog pizza donut cake chair couch potted_plant bed
    dining_table toilet tv laptop mouse remote keyboard cell_phone microwave oven toaster sink
    refrigerator book clock vase scissors teddy_bear hair_drier toothbrush
    """.split()  # noqa: SIM905
)


def metainfo_of(dataset: str, given: Mapping[str, Any], classes: tuple[str, ...]) -> dict[str, Any]:
    """Returns the given facts over the usual ones, which an installed toolbox gives a palette."""
    usual = {"classes": classes}
    if installed_scope() is not None:
        usual = toolbox_class(f"mmdet.datasets.{dataset}").METAINFO
    return usual | {key: metainfo_value(value) for key, value in given.items()}


def labels_by_name(owner: object, index: Index, classes: Any) -> np.ndarray:
    """Returns the label of each of the index's categories, or -1 if `classes` lacks its name.

    As upstream, labels count the categories in the file's order, whatever that of `classes` is.
    """
    names = [classes] if isinstance(classes, str) else list(classes)
    listed = [c for c in index.labels_as_listed if not names or index.classes[c] in names]
    found = [index.classes[category] for category in listed]
    if found != names[: len(found)] or not found:
        problem = (
            f"has the classes {names!r:.120}, but labels count those of them that '{index.path}' "
            f"has, in its order: {found!r:.120}. List the file's categories, in that order."
        )
        warn_of_setting(owner, "metainfo", problem, "config")
    return labels_in_order(index, listed)


def labels_in_order(index: Index, listed: list[int]) -> np.ndarray:
    """Returns each category's position among those listed, or -1."""
    labels = np.full(len(index.classes), -1)
    labels[listed] = np.arange(len(listed))
    return labels
