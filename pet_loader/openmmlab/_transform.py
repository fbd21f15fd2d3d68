"""The base class of transforms, and their composition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from pet_loader.errors import with_kind
from pet_loader.openmmlab._hooks import ChecksHooks
from pet_loader.openmmlab._registry import TRANSFORMS
from pet_loader.openmmlab._scope import installed_scope

Results = dict[str, Any]
Step = Callable[[Results], Any]


class BaseTransform(ChecksHooks, ABC):
    """A step of a pipeline. Subclasses write `transform`."""

    _method_to_override = "transform"
    _scope: str | None = None  # the installed toolbox that the step was built for

    def __call__(self, results: Results) -> Any:
        return self.transform(results)

    @abstractmethod
    def transform(self, results: Results) -> Any:
        """Returns the dict with keys added or replaced, or None to discard the sample."""

    def _inner(self) -> list["Compose"]:
        """Returns the pipelines that this step runs."""
        return []

    def __repr__(self) -> str:
        shown = (f"{key}={value!r}" for key, value in vars(self).items() if key[0] != "_")
        return f"{type(self).__name__}({', '.join(shown)})"


class Compose:
    """Applies config dicts and callables in order, and returns None as soon as one does."""

    def __init__(self, transforms: Sequence[Mapping[str, Any] | Step] | None):
        if isinstance(transforms, str | Mapping):
            message = f"A pipeline is a list of steps, got {transforms!r}."
            raise with_kind(TypeError(message), "config")
        self.transforms: list[Step] = []
        for given in transforms or ():
            step = TRANSFORMS.build(given) if isinstance(given, Mapping) else given
            if not callable(step):
                message = (
                    "A step of a pipeline is a callable, or a dict whose 'type' builds one; got "
                    f"{given!r}."
                )
                raise with_kind(TypeError(message), "config")
            if isinstance(step, BaseTransform) and isinstance(given, Mapping):
                step._scope = installed_scope()
            self.transforms.append(step)

    def __call__(self, results: Results) -> Any:
        for step in self.transforms:
            results = step(results)
            if results is None:
                break
        return results

    def __iter__(self) -> Iterator[Step]:
        return iter(self.transforms)

    def __repr__(self) -> str:
        return f"Compose({self.transforms})"


def flattened(step: Step) -> list[Step]:
    """Returns the steps of a pipeline, with each `Compose` replaced by the steps in it."""
    if type(step) is not Compose:
        return [step]
    return [leaf for inner in step.transforms for leaf in flattened(inner)]


def needed(step: object, results: Results, key: str) -> Any:
    """Returns what a step cannot do without."""
    if key not in results:
        message = (
            f"{type(step).__name__} needs {key!r}, but the sample has only {list(results)}. "
            "Check the dataset and the steps before it."
        )
        raise with_kind(KeyError(message), "config")
    return results[key]
