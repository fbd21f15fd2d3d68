"""Which keypoints a mirror exchanges, going by their names."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_SIDE_IN_A_WORD = re.compile(r"left|right|^[lr]|[lr]$")
_SPELLED_OUT = re.compile(r"^(left|right)|(left|right)$")

_Words = tuple[str, ...]


class Pairing(NamedTuple):
    """What the names of one skeleton tell.

    Attributes:
        partners: The keypoint that each becomes in a mirror, or None if that is not known.
        unpaired: The names that have a side, but no partner.
    """

    partners: list[int] | None
    unpaired: list[str]


def pair_names(names: Sequence[str]) -> Pairing:
    """Pairs names that differ only in their side: left_eye, eyeLeft, leftear, lwrist, LF_paw."""
    words = [tuple(word.lower() for word in _WORD.findall(name)) for name in names]
    position_of = {name: i for i, name in enumerate(words)}
    if len(position_of) < len(words):
        return Pairing(None, [])
    # First pair the names in which the side is a word to itself.
    mirrored = [tuple(_OTHER_SIDE.get(word, word) for word in name) for name in words]
    partners = [position_of.get(other, i) for i, other in enumerate(mirrored)]

    # Of the rest, pair two names if each becomes only the other by changing one side in a word.
    alone = {name: i for name, i in position_of.items() if partners[i] == i}
    options = {
        i: [alone[other] for other in _with_one_side_changed(name) if other in alone]
        for name, i in alone.items()
    }
    for i, others in options.items():
        if len(others) == 1 and options[others[0]] == [i]:
            partners[i] = others[0]

    left_over = [i for i in alone.values() if partners[i] == i]
    sided = [i for i in left_over if options[i] or mirrored[i] != words[i]]
    spelled_out = [i for i in left_over if any(map(_SPELLED_OUT.search, words[i]))]
    is_known = not sided and len(left_over) < len(names)
    unpaired = [names[i] for i in sorted({*sided, *spelled_out})]
    return Pairing(partners if is_known else None, unpaired)


def _with_one_side_changed(words: _Words) -> Iterator[_Words]:
    for i, word in enumerate(words):
        for side in _SIDE_IN_A_WORD.finditer(word):
            changed = word[: side.start()] + _OTHER_SIDE[side[0]] + word[side.end() :]
            yield *words[:i], changed, *words[i + 1 :]
