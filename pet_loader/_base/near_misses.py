"""Notices misspelt keys in blocks that may also hold keys of the user's own."""

import difflib
import warnings
from collections.abc import Collection, Iterable

from pet_loader.errors import DataWarning


def warn_of_near_misses(keys: Iterable[object], known: Collection[str], prefix: str = "") -> None:
    """Warns of each key that is not known, but is nearly one that is."""
    lowered = {name.lower(): name for name in known}
    for key in keys:
        close = difflib.get_close_matches(str(key).lower(), lowered, n=1, cutoff=0.8)
        if close and key not in known:
            message = f"{prefix}{key} has no effect. Did you mean {lowered[close[0]]}?"
            warning = DataWarning(message, kind="no-effect", record=f"{prefix}{key}")
            warnings.warn(warning, stacklevel=3)
