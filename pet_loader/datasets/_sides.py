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
    place_of = {own: place for place, own in enumerate(words)}
    if len(place_of) < len(words):
        return Pairing(None, [])
    mirrored = [tuple(_OTHER_SIDE.get(word, word) for word in own) for own in words]
    partners = [place_of.get(other, place) for place, other in enumerate(mirrored)]

    alone = {own: place for own, place in place_of.items() if partners[place] == place}
    options = {
        place: [alone[other] for other in _with_one_side_changed(own) if other in alone]
        for own, place in alone.items()
    }
    for place, others in options.items():
        if len(others) == 1 and options[others[0]] == [place]:
            partners[place] = others[0]

    left_over = [place for place in alone.values() if partners[place] == place]
    sided = [place for place in left_over if options[place] or mirrored[place] != words[place]]
    doubtful = [place for place in left_over if any(map(_SPELLED_OUT.search, words[place]))]
    is_known = not sided and len(left_over) < len(names)
    unpaired = [names[place] for place in sorted({*sided, *doubtful})]
    return Pairing(partners if is_known else None, unpaired)


def _with_one_side_changed(words: _Words) -> Iterator[_Words]:
    for place, word in enumerate(words):
        for side in _SIDE_IN_A_WORD.finditer(word):
            changed = word[: side.start()] + _OTHER_SIDE[side[0]] + word[side.end() :]
            yield *words[:place], changed, *words[place + 1 :]
