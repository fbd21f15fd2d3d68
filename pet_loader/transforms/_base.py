"""The base of all built-in transforms, and their composition."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, ClassVar

from pet_loader._base.draws import Draws, current_draws
from pet_loader._plan.scene import Planner
from pet_loader.errors import with_kind
from pet_loader.transforms._direct import DirectCall
from pet_loader.transforms._foreign import call_watched

# What a subclass overrides in torchvision, Albumentations and detectron2.
_FOREIGN_HOOKS = {"forward", "transform", "get_params", "make_params", "apply", "get_transform"}


class Transform(ABC):
    """A transform is defined once, by what it writes into a plan.

    A loader plans many samples and executes them on its back end. A direct call plans one and
    executes it with OpenCV; its draws follow Python's `random.seed`.
    """

    _for_instances: ClassVar[bool | None] = None  # None: it serves both kinds of target
    _refuses: ClassVar[Sequence[str]] = ()  # target entries that it cannot transform
    _takes_bgr: ClassVar[bool | None] = None  # what an array that it is called on holds

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__call__ is Transform.__call__ and (hooks := _FOREIGN_HOOKS & vars(cls).keys()):
            warnings.warn(
                f"{cls.__name__}.{min(hooks)} is never called, since a built-in transform has no "
                "such step. Override __call__(image, target) instead.",
                stacklevel=3,
            )

    def __call__(self, image: Any, target: Any = None) -> tuple[Any, Any]:
        """Returns the transformed image and target.

        Args:
            image: A PIL image or an (H, W, 3) uint8 RGB array; a tensor after `ToTensor`.
            target: An `ImageContainer` or another structure, a `KeypointsInstance`, or None.
        """
        return _call([self], image, target)

    @abstractmethod
    def _plan(self, plan: Planner, draws: Draws) -> None:
        """Draws the parameters of every row, and writes them into the plan."""

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class Compose:
    """Applies transforms in order. They may be any callables on `(image, target)`.

    With only built-in ones a loader runs on its fast path. Others make it work sample by sample.
    """

    def __init__(self, transforms: Iterable[Callable[..., Any]]):
        self.transforms = list(transforms)

    def __call__(self, image: Any, target: Any = None) -> tuple[Any, Any]:
        """Returns the transformed image and target."""
        steps = (step for transform in self.transforms for step in flatten(transform))
        for built_in, run in groupby(steps, is_built_in):
            if built_in:
                image, target = _call(list(run), image, target)
            else:
                for step in run:
                    image, target = call_watched(step, image, target, self)
        return image, target

    def __repr__(self) -> str:
        return "Compose([" + "".join(f"\n    {step!r}," for step in self.transforms) + "\n])"


def flatten(transform: Any) -> Iterator[Any]:
    """Yields the steps of a transform, which may be None or hold others."""
    if type(transform).__call__ is Compose.__call__:
        for inner in transform.transforms:
            yield from flatten(inner)
    elif transform is not None:
        yield transform


def call_any(transform: Callable[..., Any], image: Any, target: Any, owner: Any) -> Any:
    """Calls the transform that `owner` holds, with the checks that a `Compose` gives its steps."""
    if is_built_in(transform) or type(transform).__call__ is Compose.__call__:
        return transform(image, target)
    return call_watched(transform, image, target, owner)


def is_built_in(step: Any) -> bool:
    """Tells whether planning a step does all that calling it would."""
    return type(step).__call__ is Transform.__call__


def plan_steps(steps: Sequence[Transform], plan: Planner, draws: Draws) -> None:
    """Writes the steps into the plan, each with draws of its own."""
    for step in steps:
        name = type(step).__name__
        if step._for_instances not in (None, plan.instances is not None):
            wanted = "needs" if step._for_instances else "does not take"
            message = f"{name} {wanted} a KeypointsInstance, the target of COCOInstanceDataset."
            raise with_kind(TypeError(message), "config")
        if refused := [kind for kind in step._refuses if kind in plan.kinds]:
            message = f"{name} cannot transform targets that have {refused}."
            raise with_kind(TypeError(message), "config")
        step._plan(plan, draws.next_slot())


def _call(steps: Sequence[Transform], image: Any, target: Any) -> tuple[Any, Any]:
    orders = (step._takes_bgr for step in steps if step._takes_bgr is not None)
    call = DirectCall(image, target, bgr=next(orders, False))
    plan_steps(steps, call.plan, current_draws())
    return call.image(), call.target()
