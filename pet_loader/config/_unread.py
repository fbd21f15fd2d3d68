"""Finds the keys of a config that look meant for the loader, but that it does not read."""

import difflib
from collections.abc import Iterator

from pet_loader.config._heads import SWITCHES
from pet_loader.config._keys import KEYS, OTHER_NAMES
from pet_loader.config._lookup import entries
from pet_loader.config._relatives import MASKRCNN_BENCHMARK, PET, Relative

_READ = (
    *KEYS,
    *SWITCHES,
    *(name for names in OTHER_NAMES.values() for name in names),
    *MASKRCNN_BENCHMARK.names(),
)

# Every key that is read, and every block that holds one.
KNOWN = {key.rsplit(".", up)[0] for key in _READ for up in range(key.count(".") + 1)}

_BLOCKS = KNOWN - set(_READ)
_PHASES = {"TRAIN", "TEST"}
_SHARED_BLOCKS = "MODEL", "KEYPOINT"  # full of a model's keys, whose names may be ours by chance
_OTHER_WORDS = {
    "TEST.BATCH_SIZE": "TEST.IMS_PER_GPU",
    "TRAIN.IMS_PER_GPU": "TRAIN.BATCH_SIZE",
    "TRAIN.IMS_PER_BATCH": "TRAIN.BATCH_SIZE",
    "DATA.NUM_WORKERS": "DATA.LOADER_THREADS",
    "TRAIN.NUM_WORKERS": "DATA.LOADER_THREADS",
    "TRAIN.EPOCHS": "SOLVER.SCHEDULER.TOTAL_EPOCHS",
    "TRAIN.MAX_ITER": "SOLVER.SCHEDULER.TOTAL_ITERS",
    "TRAIN.MIN_SIZE": "TRAIN.RESIZE.SCALES",
    "TEST.MIN_SIZE": "TEST.RESIZE.SCALE",
}
_SHUFFLE_KEYS = "TRAIN.SHUFFLE", "DATA.SHUFFLE", "DATA.SAMPLER.SHUFFLE"
# The blocks of one transform or one rule. No model keeps keys in them.
_LOADER_ONLY_BLOCKS = {block for block in _BLOCKS if block.startswith(("TRAIN.", "TEST."))} | {
    "DATA.FILTER",
    "DATA.SAMPLER.RFTSAMPLER",
}


def unread_keys(block: object, relative: Relative, prefix: str = "") -> Iterator[tuple[str, str]]:
    """Yields each misspelt or misplaced key, with a sentence on what may have been meant.

    Args:
        block: A mapping or any object with attributes.
        relative: Whose config it is. The other keys of Pet's relatives lie where they should.
        prefix: The block's own key and a dot.
    """
    for name, value in entries(block):
        key = prefix + name
        if key in relative.names() or key in relative.lookalikes:
            continue
        if key not in KNOWN:
            meant = _misspelt(prefix, name)
            if not meant and relative is PET:
                meant = _misplaced(prefix, name, value)
            if meant:
                yield key, f"Did you mean {meant}?"
            elif prefix[:-1] in _LOADER_ONLY_BLOCKS and relative in (PET, MASKRCNN_BENCHMARK):
                yield key, f"{prefix[:-1]} takes {', '.join(_names_in(prefix))}."
            elif key in _SHUFFLE_KEYS and not value:
                yield key, "A training loader always shuffles, and a test loader never does."
        elif "." in name:
            yield key, "Only overrides take dotted keys; write it as blocks within blocks."
        elif key in _BLOCKS:
            yield from unread_keys(value, relative, f"{key}.")


def _names_in(prefix: str) -> list[str]:
    keys = (key for key in KNOWN if key.rpartition(".")[0] == prefix[:-1])
    return sorted(key.removeprefix(prefix) for key in keys)


def _misspelt(prefix: str, name: str) -> str | None:
    if "." in name:
        return next(iter(difflib.get_close_matches(prefix + name.upper(), KNOWN, 1, 0.9)), None)
    close = difflib.get_close_matches(name.upper(), _names_in(prefix), 1, cutoff=0.85)
    return prefix + close[0] if close else None


def _misplaced(prefix: str, name: str, value: object) -> str | None:
    """Returns the key of ours that has this name in another block."""
    if prefix + name in _OTHER_WORDS:
        return _OTHER_WORDS[prefix + name]
    section = prefix.partition(".")[0]
    if section in _SHARED_BLOCKS:
        return None
    is_block = not isinstance(value, str | int | float | list | tuple | None)
    if is_block and not prefix:  # a section of the model's
        return None
    candidates = _BLOCKS if is_block else KEYS
    homes = sorted(key for key in candidates if key.endswith(f".{name}"))
    # A key of training is no misplaced key of testing, nor the other way round.
    homes = [key for key in homes if {section, key.partition(".")[0]} != _PHASES]
    return " or ".join(homes) or None
