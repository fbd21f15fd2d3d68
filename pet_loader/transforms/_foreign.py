"""Calls a user's transform, and checks that the whole target still fits the image."""

import inspect
import sys
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from PIL import Image

from pet_loader.errors import ConfigError, DataWarning, with_kind
from pet_loader.transforms._footprints import Footprint, footprints_of, object_counts, would_move
from pet_loader.transforms._motion import find_motion

# Watching a call costs about 10 ms. A step's first calls are watched, and few of the later ones.
_FIRST_CALLS = 128
_LATER_EVERY = 31
_OPT_OUT = "If the step is right as it is, give it the attribute check_target = False."
_TORCHVISION_GEOMETRY = (
    *("RandomHorizontalFlip", "RandomVerticalFlip", "RandomRotation", "RandomAffine"),
    *("RandomPerspective", "ElasticTransform", "RandomZoomOut", "ScaleJitter"),
    *("Resize", "RandomResize", "RandomShortestSize"),
    *("CenterCrop", "RandomCrop", "RandomResizedCrop"),
    *("AutoAugment", "RandAugment", "TrivialAugmentWide", "AugMix"),
)


def call_watched(step: Callable[..., Any], image: Any, target: Any, owner: object) -> Any:
    """Returns `step(image, target)`. `owner`, which holds the step, counts its calls."""
    transform = getattr(step, "__self__", step)  # a bound method's object
    if not getattr(transform, "check_target", True):
        return _call(step, image, target)
    calls = vars(owner).setdefault("_watched_calls", Counter())
    number = calls[id(step)]
    is_watched = number < _FIRST_CALLS or number % _LATER_EVERY == 0
    footprints = footprints_of(target) if is_watched else {}
    if footprints or not is_watched:  # a call with no object to watch does not count
        calls[id(step)] += 1
    counts = object_counts(target)
    grey = _grey(image) if footprints else None

    image, target = _call(step, image, target)
    _check_counts(step, counts, object_counts(target))
    if stayed := _unchanged(footprints, target):
        if (culprit := _torchvision_geometry(step)) is not None:
            raise ConfigError(_left_behind(culprit, "moves", list(stayed)), record=name_of(culprit))
        _check_motion(step, stayed, grey, _grey(image), owner)
    return image, target


def _call(step: Callable[..., Any], image: Any, target: Any) -> tuple[Any, Any]:
    try:
        result = step(image, target)
    except TypeError as error:
        if not _takes_one_argument(step):
            raise
        message = (
            f"The transform {name_of(step)} takes an image alone, but a step is called with "
            "(image, target). If it moves no pixels, wrap it: "
            "lambda image, target: (step(image), target). Else use one of pet_loader.transforms."
        )
        raise with_kind(TypeError(message), "config", record=name_of(step)) from error
    if not isinstance(result, tuple | list) or len(result) != 2:
        message = (
            f"The transform {name_of(step)} should return (image, target), got {result!r:.80}."
        )
        raise ConfigError(message, record=name_of(step))
    return result[0], result[1]


def _takes_one_argument(step: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(step.forward if isinstance(step, torch.nn.Module) else step)
    except (TypeError, ValueError):  # it is no callable, or one written in C
        return False
    kinds = [parameter.kind.name for parameter in signature.parameters.values()]
    return "VAR_POSITIONAL" not in kinds and sum("POSITIONAL" in kind for kind in kinds) == 1


def _check_counts(step: object, before: dict[str, int], after: dict[str, int]) -> None:
    counts = {name: count for name, count in after.items() if name in before}
    if len(set(counts.values())) > 1 and len(set(before.values())) == 1:
        raise ConfigError(
            f"The transform {name_of(step)} leaves different numbers of objects in the target's "
            f"entries: {counts}. Index the whole target, as in target[keep]. {_OPT_OUT}",
            record=name_of(step),
        )


def _unchanged(footprints: dict[str, Footprint], target: object) -> dict[str, Footprint]:
    now = footprints_of(target) if footprints else {}
    return {
        name: footprint
        for name, footprint in footprints.items()
        if name in now and np.array_equal(footprint.values, now[name].values)
    }


def _check_motion(
    step: object,
    stayed: dict[str, Footprint],
    before: np.ndarray | None,
    after: np.ndarray | None,
    owner: object,
) -> None:
    """Refuses a certain motion that leaves entries behind, and warns once of a likely one."""
    if before is None or after is None:
        return
    motion = find_motion(before, after)
    if motion is None:
        return
    names = [name for name, footprint in stayed.items() if would_move(footprint, motion)]
    if not names:
        return
    if motion.certain:
        raise ConfigError(_left_behind(step, "moves", names), record=name_of(step))
    warned = vars(owner).setdefault("_warned_of", set())
    if id(step) not in warned:
        warned.add(id(step))
        message = _left_behind(step, "seems to move", names)
        warnings.warn(DataWarning(message, kind="config", record=name_of(step)), stacklevel=2)


def _grey(image: object) -> np.ndarray | None:
    """Returns the (H, W) sum of the channels, whatever their order."""
    if isinstance(image, torch.Tensor) and image.ndim == 3:
        return image.detach().float().sum(dim=0).cpu().numpy()
    if not isinstance(image, Image.Image | np.ndarray):
        return None
    pixels = np.atleast_3d(np.asarray(image))
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        return None
    return np.einsum("yxc->yx", pixels, dtype=np.float32, casting="unsafe")


def _torchvision_geometry(step: object) -> object | None:
    """Returns a step of torchvision's that moves pixels, at any depth. It ignores our targets."""
    v2 = sys.modules.get("torchvision.transforms.v2")
    if any(type(step) is getattr(v2, name, None) for name in _TORCHVISION_GEOMETRY):
        return step
    is_torchvisions = type(step) is getattr(v2, name_of(step), None)
    inner = getattr(step, "transforms", ()) if is_torchvisions else ()
    return next(filter(None, map(_torchvision_geometry, inner)), None)


def _left_behind(step: object, verb: str, names: list[str]) -> str:
    return (
        f"The transform {name_of(step)} {verb} the pixels but not the target's {', '.join(names)}, "
        "which would then be wrong. Use one of pet_loader.transforms, or return the whole target "
        f"after its own resize, transpose or crop. {_OPT_OUT}"
    )


def name_of(step: object) -> str:
    return getattr(step, "__qualname__", type(step).__name__)
