"""Transforms that run others under different names."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from pet_loader._base.checks import boolean, optional
from pet_loader._base.draws import current_draws, drawing_from
from pet_loader.errors import ConfigError, with_kind
from pet_loader.openmmlab import BaseTransform, Compose
from pet_loader.openmmlab._toolbox import Results, Step, checked, needed

Steps = Mapping[str, Any] | Step | Sequence[Mapping[str, Any] | Step] | None

_ABSENT = object()


class KeyMapper(BaseTransform):
    """Runs transforms on a copy of the dict, with further names, and writes some of it back.

    Args:
        transforms: A list of steps, or one.
        mapping: `{inner name: outer name}`. An outer name may be a list or dict of names, and
            `...` hides the inner one.
        remapping: `{inner name: outer name}` of what is written back. With neither mapping, all is.
        auto_remap: Whether `mapping` serves as `remapping`; by default, if there is none.
        allow_nonexist_keys: Whether names that are missing are passed over.
    """

    def __init__(
        self,
        transforms: Steps = None,
        mapping: Mapping[str, Any] | None = None,
        remapping: Mapping[str, Any] | None = None,
        auto_remap: bool | None = None,
        allow_nonexist_keys: bool = False,
    ):
        auto_remap = checked(self, "auto_remap", auto_remap, optional(boolean))
        if auto_remap and remapping is not None:
            raise ConfigError(f"{type(self).__name__} takes auto_remap or remapping, not both.")
        for key, value in {"mapping": mapping, "remapping": remapping}.items():
            if not isinstance(value, Mapping | None):
                raise ConfigError(f"{type(self).__name__}'s {key} must be a dict, got {value!r}.")
        single = isinstance(transforms, Mapping) or callable(transforms)
        steps: Any = [transforms] if single else transforms
        self.transforms = Compose(steps)
        self.auto_remap = remapping is None if auto_remap is None else auto_remap
        self.mapping = copy.deepcopy(mapping)
        self.remapping = self.mapping if self.auto_remap else copy.deepcopy(remapping)
        self.allow_nonexist_keys = checked(
            self, "allow_nonexist_keys", allow_nonexist_keys, boolean
        )

    def transform(self, results: Results) -> Results:
        inner = results | self._gather(results, dict(self.mapping or {}))
        outputs = self._run(inner)
        if self.remapping is None:
            return results | outputs
        self._scatter(outputs, self.remapping, results)
        return results

    def _inner(self) -> list[Compose]:
        return [self.transforms]

    def _run(self, inner: Results) -> Results:
        outputs = self.transforms({k: v for k, v in inner.items() if v is not _ABSENT})
        if outputs is None:
            message = f"A transform inside {type(self).__name__} must not return None."
            raise with_kind(ValueError(message), "config")
        return outputs

    def _gather(self, results: Results, names: Any) -> Any:
        if isinstance(names, Mapping):
            return {key: self._gather(results, outer) for key, outer in names.items()}
        if isinstance(names, list | tuple):
            return [self._gather(results, outer) for outer in names]
        if names is ... or (self.allow_nonexist_keys and names not in results):
            return _ABSENT
        return needed(self, results, names)

    def _scatter(self, value: Any, names: Any, results: Results) -> None:
        if value is _ABSENT or names is ...:
            return
        if isinstance(names, Mapping):
            for key, outer in names.items():
                may_lack = self.allow_nonexist_keys or outer is ...
                found = value.get(key, _ABSENT) if may_lack else needed(self, value, key)
                self._scatter(found, outer, results)
        elif isinstance(names, list | tuple):
            if not isinstance(value, list | tuple) or len(value) != len(names):
                message = f"{type(self).__name__} has no value for each of {names}."
                raise with_kind(ValueError(message), "config")
            for part, outer in zip(value, names, strict=True):
                self._scatter(part, outer, results)
        else:
            results[names] = value


class TransformBroadcaster(KeyMapper):
    """A `KeyMapper` whose inner names stand for equally long lists. It runs once per position.

    With `share_random_params`, the built-in transforms draw the same at every position.
    """

    def __init__(
        self,
        transforms: Steps,
        mapping: Mapping[str, Any] | None = None,
        remapping: Mapping[str, Any] | None = None,
        auto_remap: bool | None = None,
        allow_nonexist_keys: bool = False,
        share_random_params: bool = False,
    ):
        super().__init__(transforms, mapping, remapping, auto_remap, allow_nonexist_keys)
        self.share_random_params = checked(
            self, "share_random_params", share_random_params, boolean
        )

    def _run(self, inner: Results) -> Results:
        lists = {key: inner[key] for key in self.mapping or inner if inner[key] is not _ABSENT}
        lengths = {k: len(v) if isinstance(v, list | tuple) else None for k, v in lists.items()}
        if len(set(lengths.values())) != 1 or not all(lengths.values()):
            message = f"TransformBroadcaster needs lists of one length, got {lengths}."
            raise with_kind(ValueError(message), "config")
        draws, outputs = current_draws().next_slot(), []
        for values in zip(*lists.values(), strict=True):
            with drawing_from(copy.copy(draws) if self.share_random_params else draws):
                outputs.append(super()._run(inner | dict(zip(lists, values, strict=True))))
        keys = dict.fromkeys(key for output in outputs for key in output)
        return {key: [output.get(key, _ABSENT) for output in outputs] for key in keys}
