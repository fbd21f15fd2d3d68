"""The base of all transforms that are planned, and their composition."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from itertools import groupby
from typing import Any, ClassVar

from pet_loader._base.draws import Draws, current_draws
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError, with_kind
from pet_loader.transforms._direct import DirectCall
from pet_loader.transforms._foreign import name_of

# What a subclass overrides in torchvision, Albumentations and detectron2.
_FOREIGN_HOOKS = {"forward", "transform", "get_params", "make_params", "apply", "get_transform"}
_is_in_torchvision = ContextVar("is_in_torchvision", default=False)


@contextmanager
def as_torchvision_calls() -> Iterator[None]:
    """Makes a step that gets an image alone return it alone, as `transform=` expects."""
    token = _is_in_torchvision.set(True)
    try:
        yield
    finally:
        _is_in_torchvision.reset(token)


def _or_image_alone(call: Callable[..., tuple[Any, Any]]) -> Callable[..., Any]:
    @wraps(call)
    def called(self: object, *arguments: Any, **keywords: Any) -> Any:
        pair = call(self, *arguments, **keywords)
        has_no_target = len(arguments) + len(keywords) == 1
        return pair[0] if has_no_target and _is_in_torchvision.get() else pair

    return called


class Transform(ABC):
    """The base of a transform that runs on every back end. A subclass writes `plan`.

    A loader plans hundreds of samples at once, and executes them on its back end. A direct call
    plans one and executes it with OpenCV; its draws follow Python's `random.seed`.
    """

    _for_instances: ClassVar[bool | None] = None  # None: it serves both kinds of target
    _refuses: ClassVar[Sequence[str]] = ()  # target entries that it cannot transform
    _takes_bgr: ClassVar[bool | None] = None  # what an array that it is called on holds
    _takes_a_slot: ClassVar[bool] = True
    _is_ours: ClassVar[bool] = True  # or it stands for a step of torchvision or timm

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__call__ is Transform.__call__ and (hooks := _FOREIGN_HOOKS & vars(cls).keys()):
            warnings.warn(
                f"{cls.__name__}.{min(hooks)} is never called, since a Transform has no such "
                "step. Override plan(scene, draws) or __call__(image, target) instead.",
                stacklevel=3,
            )

    @_or_image_alone
    def __call__(self, image: Any, target: Any = None) -> tuple[Any, Any]:
        """Returns the transformed image and target.

        Args:
            image: A PIL image or an (H, W, 3) uint8 RGB array; a tensor after `ToTensor`.
            target: An `ImageContainer` or another structure, a `KeypointsInstance`, or None.
        """
        return self._apply_now(image, target)

    @abstractmethod
    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws the parameters of every row, and calls the scene's methods with them.

        It must make the same calls whatever it draws, and for a scene without rows too. To treat
        only some rows, use `scene.where`.
        """

    def _name(self) -> str:
        return type(self).__name__

    def _inner_steps(self) -> list[Callable[..., Any]]:
        """Returns the steps that this one chooses among."""
        return []

    def _apply_now(self, image: Any, target: Any) -> tuple[Any, Any]:
        return _call([self], image, target)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class Compose:
    """Applies transforms in order. They may be any callables on `(image, target)`.

    If each is a `Transform`, a loader runs on its fast path. Others make it work sample by sample.
    """

    def __init__(self, transforms: Iterable[Callable[..., Any]]):
        self.transforms = list(transforms)
        refuse_classes(self.transforms)

    @_or_image_alone
    def __call__(self, image: Any, target: Any = None) -> tuple[Any, Any]:
        """Returns the transformed image and target."""
        steps = (step for transform in self.transforms for step in flatten(transform))
        for plannable, run in groupby(steps, is_plannable):
            if plannable:
                image, target = _call(list(run), image, target)
            else:
                for step in run:
                    image, target = _call_foreign(step, image, target, self)
        return image, target

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Plans the transforms, each with a slot of the draws. All must be a `Transform`."""
        steps = [step for transform in self.transforms for step in flatten(transform)]
        if (step := first_unplannable(steps)) is not None:
            raise ConfigError(f"{name_of(step)} is not a Transform, so it cannot be planned.")
        plan_steps(steps, scene, draws)

    def __repr__(self) -> str:
        return "Compose([" + "".join(f"\n    {step!r}," for step in self.transforms) + "\n])"


def refuse_classes(steps: Iterable[object]) -> None:
    """Raises for a transform's class that stands in place of an instance."""
    for step in steps:
        if isinstance(step, type) and issubclass(step, Transform):
            raise ConfigError(f"{step.__name__} is a class. Make one: {step.__name__}(...).")


def flatten(transform: Any) -> Iterator[Any]:
    """Yields the steps of a transform, which may be None or hold others."""
    if type(transform).__call__ is Compose.__call__:
        for inner in transform.transforms:
            yield from flatten(inner)
    elif transform is not None:
        yield transform


def call_any(transform: Callable[..., Any], image: Any, target: Any, owner: Any) -> Any:
    """Calls the transform that `owner` holds, with the checks that a `Compose` gives its steps."""
    if is_plannable(transform) or type(transform).__call__ is Compose.__call__:
        return transform(image, target)
    return _call_foreign(transform, image, target, owner)


def _call_foreign(step: Callable[..., Any], image: Any, target: Any, owner: Any) -> Any:
    # That module builds on this one.
    from pet_loader.transforms._torchvision.calling import call_in_pets_pipeline

    return call_in_pets_pipeline(step, image, target, owner)


def is_plannable(step: Any) -> bool:
    """Tells whether planning a step does all that calling it would."""
    return first_unplannable([step]) is None


def first_unplannable(steps: Iterable[Any]) -> Any:
    """Returns the first of the steps, or of those inside them, that must be called; or None."""
    return next((s for s in walk(steps) if type(s).__call__ is not Transform.__call__), None)


def walk(steps: Iterable[Any]) -> Iterator[Any]:
    """Yields each step, and after it those that it chooses among."""
    for step in steps:
        yield step
        if isinstance(step, Transform):
            yield from walk(step._inner_steps())


def plan_steps(steps: Sequence[Transform], scene: Scene, draws: Draws) -> None:
    """Plans the steps in order, each with a slot of the draws."""
    shared = scene._shared
    outer = shared.transform
    for step in steps:
        name = shared.transform = step._name()
        if step._for_instances not in (None, shared.instances is not None):
            wanted = "needs" if step._for_instances else "does not take"
            message = f"{name} {wanted} a KeypointsInstance, the target of COCOInstanceDataset."
            raise with_kind(TypeError(message), "config")
        if refused := [kind for kind in step._refuses if kind in scene._schema.kinds]:
            message = f"{name} cannot transform targets that have {refused}."
            raise with_kind(TypeError(message), "config")
        shared.form.has_our_steps |= step._is_ours
        step.plan(scene, draws.next_slot() if step._takes_a_slot else draws._aside())
    shared.transform = outer


def _call(steps: Sequence[Transform], image: Any, target: Any) -> tuple[Any, Any]:
    orders = (step._takes_bgr for step in steps if step._takes_bgr is not None)
    call = DirectCall(image, target, bgr=next(orders, False))
    plan_steps(steps, call.scene, current_draws())
    return call.image(), call.target()
