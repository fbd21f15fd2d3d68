"""Finds the generators behind the catalog's names."""

from collections.abc import Callable, Iterable
from pathlib import Path

from pet_loader._synthetic.ade import generate_ade
from pet_loader._synthetic.cifar import generate_cifar10, generate_cifar100
from pet_loader._synthetic.cihp import generate_cihp
from pet_loader._synthetic.coco import generate_coco
from pet_loader._synthetic.densepose import generate_densepose
from pet_loader._synthetic.imagenet import generate_imagenet
from pet_loader._synthetic.lvis import generate_lvis
from pet_loader._synthetic.market import generate_market

_Steps = tuple[Callable[..., None], ...]

_FAMILIES: dict[str, _Steps] = {
    "coco_2017": (generate_coco,),
    "keypoints_coco_2017": (generate_coco,),
    "dense_coco_2017": (generate_coco, generate_densepose),
    "lvis_v1": (generate_coco, generate_lvis),
    "imagenet1k_2017": (generate_imagenet,),
    "ade2017_sceneparsing": (generate_ade,),
    "CIHP": (generate_cihp,),
}
_STEPS: dict[str, _Steps] = {
    **{f"{name}_{split}": steps for name, steps in _FAMILIES.items() for split in ("train", "val")},
    **{f"market1501_{split}": (generate_market,) for split in ("train", "query", "gallery")},
    "cifar10": (generate_cifar10,),
    "cifar100": (generate_cifar100,),
}


def generate(
    root: Path, names: Iterable[str], *, train: int = 64, val: int = 16, seed: int = 0
) -> None:
    """Writes every split of the named built-in datasets under `root`, where the catalog looks.

    A dataset's files depend on the counts and the seed, and not on what else is named.

    Args:
        root: The data directory.
        names: Names in the catalog.
        train: The number of training images. CIFAR gets 20 times as many, Market-1501 8 times.
        val: The number of validation images, likewise.
        seed: Chooses the pictures.
    """
    names = list(names)
    if unknown := [name for name in names if name not in _STEPS]:
        raise ValueError(
            f"No data can be generated for {', '.join(unknown)}. "
            f"The known names are {', '.join(_STEPS)}."
        )
    for step in dict.fromkeys(step for name in names for step in _STEPS[name]):
        step(root, train=train, val=val, seed=seed)
