"""The record behind data samples: data fields, and metainfo that stays on the host."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import torch

from pet_loader._base.devices import map_leaves, pinned, to_device
from pet_loader.openmmlab._scope import toolbox_class


class DataElement:
    """Data fields and metainfo, both readable as attributes. Setting an attribute sets a field."""

    # The class that stands in for this very one under its toolbox's scope, by its whole path.
    _toolbox_class: ClassVar[str]
    _data: dict[str, Any]
    _meta: dict[str, Any]
    __iter__ = None  # or Python would iterate with `__getitem__`

    def __init__(self, *, metainfo: Mapping[str, Any] | None = None, **data: Any):
        vars(self).update(_data={}, _meta=dict(metainfo or {}))
        self.set_data(data)

    def __getattr__(self, name: str) -> Any:
        if "_data" not in vars(self):  # while it is being copied or unpickled
            raise AttributeError(name)
        if name not in self:
            raise AttributeError(f"This {type(self).__name__} has no {name!r}: {self.all_keys()}.")
        return self.get(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self.set_data({name: value})

    def __delattr__(self, name: str) -> None:
        getattr(self, name)
        del (self._data if name in self._data else self._meta)[name]

    def __contains__(self, name: object) -> bool:
        return name in self._data or name in self._meta

    def __getitem__(self, name: str) -> Any:
        # mmengine's evaluator hands a metric the sample itself, where the metric expects a dict.
        return self._data[name] if name in self._data else self._meta[name]

    def __copy__(self) -> Self:
        return self._with(dict(self._data))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(data={self.keys()}, metainfo={self.metainfo_keys()})"

    @property
    def metainfo(self) -> dict[str, Any]:
        """A copy of the metainfo's dict."""
        return dict(self._meta)

    def set_data(self, data: Mapping[str, Any]) -> None:
        """Adds or replaces data fields."""
        if taken := self._meta.keys() & data.keys():
            raise AttributeError(f"{sorted(taken)} is metainfo, so it cannot be a data field too.")
        self._data.update(data)

    def set_metainfo(self, metainfo: Mapping[str, Any]) -> None:
        """Adds or replaces metainfo."""
        if taken := self._data.keys() & metainfo.keys():
            raise AttributeError(f"{sorted(taken)} is a data field, so it cannot be metainfo too.")
        self._meta.update(metainfo)

    def get(self, key: str, default: Any = None) -> Any:
        """Returns a data field or a value of the metainfo."""
        return self._data[key] if key in self._data else self._meta.get(key, default)

    def keys(self) -> list[str]:
        """Returns the names of the data fields."""
        return list(self._data)

    def items(self) -> list[tuple[str, Any]]:
        """Returns the data fields with their names."""
        return list(self._data.items())

    def metainfo_keys(self) -> list[str]:
        """Returns the names in the metainfo."""
        return list(self._meta)

    def all_keys(self) -> list[str]:
        """Returns the names of both kinds."""
        return [*self._meta, *self._data]

    def to_dict(self) -> dict[str, Any]:
        """Returns metainfo and fields as one dict, with nested records as dicts."""
        items = (self._meta | self._data).items()
        return {
            key: value.to_dict() if isinstance(value, DataElement) else value
            for key, value in items
        }

    def to(self, device: torch.device | str | int, **options: Any) -> Self:
        """Returns a new record whose data tensors are on `device`."""
        return self._with(to_device(self._data, torch.device(device), users_too=False, **options))

    def cpu(self) -> Self:
        """Returns a new record whose data tensors are on the host."""
        return self.to("cpu")

    def _in_toolbox(self, scope: str) -> Any:
        """Returns the same values, uncopied, in the toolbox's class."""
        twin = toolbox_class(self._toolbox_class)()
        for key, value in self._meta.items():
            twin.set_field(value, key, field_type="metainfo")
        twin.set_data(in_toolbox_classes(self._data, scope))
        return twin

    def _pinned(self) -> Self:
        return self._with(pinned(self._data))

    def _with(self, data: dict[str, Any]) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _data=data, _meta=dict(self._meta))
        return twin


def in_toolbox_classes(value: Any, scope: str | None) -> Any:
    """Returns a sample with our records as those of an installed toolbox. Subclasses stay."""

    def convert(leaf: Any) -> Any:
        path = vars(type(leaf)).get("_toolbox_class", "")
        return leaf._in_toolbox(scope) if path.startswith((f"{scope}.", "mmengine.")) else leaf

    return value if scope is None else map_leaves(value, convert)
