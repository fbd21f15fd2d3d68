"""Recognises the datasets that give `(image, target)`, and finds their transforms."""

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pet_loader._base.user_code import users_methods
from pet_loader._torch.twins import CifarTwin, CocoTwin, FolderTwin, Twin, VocTwin
from pet_loader.datasets import ImageFolderList, _nested
from pet_loader.datasets._base import PlannedDataset
from pet_loader.datasets._torch_style import TorchStyleDataset
from pet_loader.engine._recipe import OffFastPath
from pet_loader.errors import DataWarning
from pet_loader.samplers._wrapped import innermost
from pet_loader.transforms._torchvision.table import entry_of
from pet_loader.transforms._torchvision.translate import in_sequence

_TWINS: dict[str, type[Twin]] = {
    "ImageFolder": FolderTwin,
    "DatasetFolder": FolderTwin,
    "CIFAR10": CifarTwin,
    "CocoDetection": CocoTwin,
    "VOCDetection": VocTwin,
}
_HOOKS = "__getitem__", "__getitems__", "__len__", "_load_image"
_DEFAULT_KEYS = {CocoTwin: {"image_id", "boxes", "labels"}, VocTwin: {"boxes", "labels"}}
_ALL_KEYS = {
    CocoTwin: {"segmentation", "area", "iscrowd", "bbox", "category_id", "masks"},
    VocTwin: {"annotation"},
}
_MOVED_KEYS = "boxes", "masks", "labels"


@dataclass(frozen=True, kw_only=True)
class Source:
    """One dataset inside all wrappers.

    Attributes:
        dataset: Its items, for planning.
        image_step: What is called on the image alone.
        joint_step: What is called last, on the image and the target.
        target_step: What is called on the target alone.
        keys: The entries of a target that transforms move. Without any, the target is plain.
        plain_target: Gives an item's plain target, or the other entries of its dict.
    """

    dataset: PlannedDataset
    image_step: Any
    joint_step: Any = None
    target_step: Callable[[Any], Any] | None
    keys: tuple[str, ...]
    plain_target: Callable[[int], Any]

    def __post_init__(self) -> None:
        for step in in_sequence([self.image_step]) if self.keys and not self.target_step else ():
            if (entry := entry_of(step)) is not None and entry.moves_targets:
                message = (
                    f"{type(step).__name__} moves the pixels and leaves the boxes behind, since "
                    "transform= gets the image alone. Pass the steps as transforms=."
                )
                warnings.warn(DataWarning(message, kind="config"), stacklevel=2)
                break
        if self.keys and (self.image_step or self.target_step):
            raise OffFastPath(
                "a dataset with boxes has transform or target_transform, not transforms"
            )
        if self.target_step and self.joint_step:
            raise OffFastPath("the dataset has both target_transform and transforms")


def gives_pairs(leaf: object) -> bool:
    """Tells whether a dataset's items may be pairs, and are not Pet's triples."""
    is_pets = isinstance(leaf, PlannedDataset)
    return not is_pets or isinstance(leaf, TorchStyleDataset | ImageFolderList)


def is_torchvisions(dataset: Any) -> bool:
    """Tells whether all items come from torchvision's datasets, or from subclasses of those."""
    base = getattr(sys.modules.get("torchvision.datasets"), "VisionDataset", ())
    return all(isinstance(member, base) for member in innermost(dataset))


def source_of(leaf: Any, twins: list[Twin]) -> Source:
    """Returns a leaf as it is now. `twins` keeps those that were made, for the next epoch.

    Raises:
        OffFastPath: It is of no known class, or has code of its own.
    """
    name = type(leaf).__name__
    if _nested.is_wrapper(leaf):
        raise OffFastPath(_nested.why_not_resolved(leaf))
    if isinstance(leaf, TorchStyleDataset | ImageFolderList):
        if replaced := users_methods(leaf, *_HOOKS, "pull_image"):
            raise OffFastPath(f"{name} has its own {replaced[0]}")
        return _ours(leaf)
    module = sys.modules.get("torchvision.tv_tensors._dataset_wrapper")
    wrapper = getattr(module, "VisionDatasetTVTensorWrapper", ())
    is_wrapped = isinstance(leaf, wrapper)
    if is_wrapped:
        _refuse_own_code(leaf, wrapper, ["__getitem__", "__len__"])
    inner = leaf._dataset if is_wrapped else leaf
    kind = _kind_of(inner)
    keys = _keys_of(kind, leaf._target_keys) if is_wrapped and kind in _DEFAULT_KEYS else None
    twin = next((twin for twin in twins if twin.is_current(inner, keys)), None) or kind(inner, keys)
    twins[:] = [*(other for other in twins if other.theirs is not inner), twin]
    if is_wrapped and (inner.transform or inner.target_transform or inner.transforms):
        raise OffFastPath(f"the dataset inside {name} has transforms of its own")
    image_step, target_step, joint_step = None, None, leaf.transforms
    if not is_wrapped and kind not in _DEFAULT_KEYS:  # those classes never call `transforms`
        image_step, target_step, joint_step = leaf.transform, leaf.target_transform, None
    elif type(joint_step) is sys.modules["torchvision.datasets.vision"].StandardTransform:
        image_step, target_step = joint_step.transform, joint_step.target_transform
        joint_step = None
    return Source(
        dataset=twin,
        image_step=image_step,
        joint_step=joint_step,
        target_step=target_step,
        keys=tuple(key for key in _MOVED_KEYS if key in (keys or ())),
        plain_target=twin.plain_target,
    )


def _ours(leaf: Any) -> Source:
    if isinstance(leaf, ImageFolderList):
        return Source(
            dataset=leaf,
            image_step=leaf.transforms,
            target_step=leaf.target_transform,
            keys=(),
            plain_target=lambda idx: int(leaf._labels[idx]),
        )
    kinds, targets = leaf._schema.kinds, leaf._targets
    keys = ["boxes", "labels"] if "bbox" in kinds else []
    keys += ["masks"] if "mask" in kinds else []
    keys += ["keypoints", "visibility"] if "keypoints" in kinds else []

    def plain_target(idx: int) -> Any:
        if not keys:
            return int(targets.labels[idx])
        return {"image_id": targets.image_ids[idx, None].tolist()[0]}

    return Source(
        dataset=leaf,
        image_step=leaf.transform,
        joint_step=leaf.transforms,
        target_step=leaf.target_transform,
        keys=tuple(keys),
        plain_target=plain_target,
    )


def _kind_of(theirs: Any) -> type[Twin]:
    datasets, name = sys.modules.get("torchvision.datasets"), type(theirs).__name__
    known = next((each for each in _TWINS if isinstance(theirs, getattr(datasets, each, ()))), None)
    if datasets is None or known is None:
        raise OffFastPath(f"{name} is not among the datasets that can be planned")
    _refuse_own_code(theirs, getattr(datasets, known), [*_HOOKS, "_load_target"])
    kind = _TWINS[known]
    if kind is FolderTwin:
        by_pillow = datasets.folder.default_loader, datasets.folder.pil_loader
        if theirs.loader not in by_pillow:
            raise OffFastPath(f"{name} has a loader of its own")
    if kind is CifarTwin:
        data = theirs.data
        if not (isinstance(data, np.ndarray) and data.dtype == np.uint8 and data.shape[3:] == (3,)):
            raise OffFastPath(f"{name}'s data are not 8-bit RGB images")
    return kind


def _refuse_own_code(thing: object, base: Any, hooks: Sequence[str]) -> None:
    for hook in hooks:
        if hook in vars(thing) or getattr(type(thing), hook, None) is not getattr(base, hook, None):
            raise OffFastPath(f"{type(thing).__name__} has its own {hook}")


def _keys_of(kind: Any, given: Any) -> list[str]:
    keys = _DEFAULT_KEYS[kind] | _ALL_KEYS[kind] if given == "all" else given
    keys = _DEFAULT_KEYS[kind] if given is None else keys
    if "boxes" not in keys:
        raise OffFastPath("the wrapper's target_keys lack boxes")
    return sorted(keys)
