"""Simple copy-paste, as MMDetection defines it."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pet_loader._base.checks import (
    integer,
    number,
)
from pet_loader._base.draws import Draws
from pet_loader._plan.object_pasting import paste_objects
from pet_loader._plan.scene import Scene
from pet_loader.errors import ConfigError
from pet_loader.transforms._arguments import Setting, setting, share
from pet_loader.transforms._base import Compose, Transform, refuse_classes


class CopyPaste(Transform):
    """Lays some objects of another sample on a sample, by their masks and at their own places.

    What they cover is taken from the masks beneath. In a sample that draws another, all masks then
    come as pixels, and each box is its mask's tight one.

    Args:
        transforms: What the other goes through first; usually the steps before this one.
        p: The share of samples that draw another.
        max_pasted: The most objects pasted. Each number from 0 up is as likely.
        box_slack: An object beneath stays if no edge of its box moves by more pixels than this,
        least_area: or else if more than this many of its pixels show.
    """

    _for_instances = False
    _refuses = "keypoints", "parsing", "semseg", "uv"
    p = Setting(share)
    max_pasted = setting(integer(1))
    box_slack = setting(number(0))
    least_area = setting(number(0))

    def __init__(
        self,
        transforms: Iterable[Callable[..., Any]] = (),
        p: float = 1.0,
        max_pasted: int = 99,
        box_slack: float = 10,
        least_area: float = 300,
    ):
        self.transforms = [transforms] if callable(transforms) else list(transforms)
        refuse_classes(self.transforms)
        self.p, self.max_pasted = p, max_pasted
        self.box_slack, self.least_area = box_slack, least_area

    def plan(self, scene: Scene, draws: Draws) -> None:
        """Draws each sample's other and its objects, and pastes them."""
        # That module builds on the containers.
        from pet_loader.transforms._torchvision.translate import translate

        if not {"bbox", "mask"} <= set(scene._schema.kinds):
            raise ConfigError("CopyPaste needs a target with boxes and masks.")
        chosen = draws.uniform() < self.p
        scene, draws = scene.where(chosen), draws.where(chosen)
        other = scene.others(1, draws)
        Compose(translate(self.transforms)).plan(other, draws.repeat(1))

        starts, rows = other._box_starts(), other.box_rows
        counts = np.diff(starts)
        wanted = draws.integers(0, np.minimum(counts, self.max_pasted))
        numbers = np.arange(len(rows)) - starts[rows]
        luck = draws.branch(counts.max(initial=0)).uniform()[rows, numbers]
        ranks = np.argsort(np.lexsort((luck, rows))) - starts[rows]
        other.keep(ranks < wanted[rows])
        paste_objects(scene, other, box_slack=self.box_slack, least_area=self.least_area)
        scene._shared.holds_pixels = True
