"""Transforms that set, copy or recode the values of a results dict."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from pet_loader._base import checks
from pet_loader.errors import ConfigError
from pet_loader.generative._geometry import Keys, some_names
from pet_loader.generative._images import PlannedImage, channels_of, copied, looked_up
from pet_loader.generative._rows import Varying
from pet_loader.openmmlab import BaseTransform
from pet_loader.openmmlab._toolbox import Results, checked, needed

_TRIMAP_LEVELS = 0, 128, 255  # background, unknown, foreground


class SetValues(BaseTransform):
    """Puts a copy of each of a dict's values into the results, such as `{"scale": 4}`."""

    def __init__(self, dictionary: Mapping[str, Any]):
        self.dictionary = dict(checked(self, "dictionary", dictionary, checks.mapping))

    def transform(self, results: Results) -> Results:
        results.update(copy.deepcopy(self.dictionary))
        return results


class CopyValues(BaseTransform):
    """Puts a copy of each of `src_keys` under its counterpart in `dst_keys`."""

    def __init__(self, src_keys: Keys, dst_keys: Keys):
        self.src_keys = checked(self, "src_keys", src_keys, some_names)
        self.dst_keys = checked(self, "dst_keys", dst_keys, some_names)
        if len(self.src_keys) != len(self.dst_keys):
            message = f"CopyValues needs one of dst_keys for each of {src_keys}, got {dst_keys}."
            raise ConfigError(message, record="dst_keys")

    def transform(self, results: Results) -> Results:
        for source, target in zip(self.src_keys, self.dst_keys, strict=True):
            results[target] = _copy(needed(self, results, source))
        return results


def _copy(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_copy, value))
    if isinstance(value, PlannedImage):
        return copied(value)
    return value if isinstance(value, Varying) else copy.deepcopy(value)


class FormatTrimap(BaseTransform):
    """Recodes the levels 0, 128 and 255 of a grey `trimap` as 0, 1 and 2, or as three channels.

    Another level stays as it is. With `to_onehot` it is 0 in all three.
    """

    def __init__(self, to_onehot: bool = False):
        self.to_onehot = checked(self, "to_onehot", to_onehot, checks.boolean)

    def transform(self, results: Results) -> Results:
        trimap, levels = needed(self, results, "trimap"), np.arange(256, dtype=np.uint8)
        if (channels := channels_of(trimap)) != 1:
            raise ConfigError(
                f"FormatTrimap needs a trimap of one channel, got {channels}. Load it with "
                "color_type grayscale."
            )
        if self.to_onehot:
            table = np.equal.outer(_TRIMAP_LEVELS, levels).astype(np.uint8)
        else:
            levels[list(_TRIMAP_LEVELS)] = 0, 1, 2
            table = levels[None]
        trimap = looked_up(trimap, table)
        if isinstance(trimap, np.ndarray) and not self.to_onehot:
            trimap = trimap[..., 0]
        results["trimap"] = trimap
        results["format_trimap_to_onehot"] = self.to_onehot
        return results
