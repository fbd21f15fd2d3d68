"""The steps of timm's `create_transform` that are not torchvision's."""

from typing import Any

import numpy as np
from PIL import Image

from pet_loader._base.draws import Draws
from pet_loader._plan.scene import FILTERS, Scene
from pet_loader.transforms._classification import random_window
from pet_loader.transforms._erasing import erase
from pet_loader.transforms._policies import jittered
from pet_loader.transforms._policy_ops import Canvas, apply_ops, timm_ops
from pet_loader.transforms._torchvision import conversions
from pet_loader.transforms._torchvision.state import form_of, require


def random_resized_crop(step: Any, scene: Scene, draws: Draws) -> None:
    require(form_of(scene).holder == "PIL", "gets a tensor")
    scene._crop(*random_window(scene.size_wh, draws, step.scale, step.ratio), None)
    names = [mode.value for mode in _options(step.interpolation)]
    require(set(names) <= FILTERS.keys(), f"uses the filter {names[0]}")
    picked = draws.choice(names)
    for name in names:
        (scene if len(names) == 1 else scene.where(picked == name)).resize(step.size[::-1], name)


def maybe_to_tensor(step: Any, scene: Scene, draws: Draws) -> None:
    if form_of(scene).holder == "PIL":
        conversions.to_tensor(step, scene, draws)


def maybe_pil_to_tensor(step: Any, scene: Scene, draws: Draws) -> None:
    if form_of(scene).holder == "PIL":
        conversions.pil_to_tensor(step, scene, draws)


def rand_augment(step: Any, scene: Scene, draws: Draws) -> None:
    if step.choice_weights is None:
        picks = draws.branch(step.num_layers).integers(0, len(step.ops) - 1)
    else:  # without replacement: the first to end of exponential waits with these rates
        waits = -np.log1p(-draws.branch(len(step.ops)).uniform())
        picks = np.argsort(waits / np.maximum(step.choice_weights, 1e-30), axis=1)
    for layer in range(step.num_layers):
        _apply(list(step.ops), picks[:, layer], scene, draws)


def auto_augment(step: Any, scene: Scene, draws: Draws) -> None:
    require(len(set(map(len, step.policy))) == 1, "has policies of several lengths")
    picked = draws.integers(0, len(step.policy) - 1)
    for layer in zip(*step.policy, strict=True):
        _apply(list(layer), picked, scene, draws)


def random_erasing(step: Any, scene: Scene, draws: Draws) -> None:
    require(step.min_count == step.max_count == 1, "erases several rectangles")
    require(scene._shared.format and scene._shared.erased is None, "gets no fresh floats")
    areas, aspects = (step.min_area, step.max_area), np.exp(step.log_aspect_ratio).tolist()
    erase(scene, draws, step.probability, areas, aspects, step.mode or "const")


def _apply(ops: list[Any], picked: np.ndarray, scene: Scene, draws: Draws) -> None:
    """Gives each row the `AugmentOp` that it has picked."""
    first, form = ops[0], form_of(scene)
    require((form.holder, form.channels) == ("PIL", 3), "gets no RGB image")
    settings = first.hparams, first.kwargs, first.magnitude_std, first.magnitude_max
    for op in ops:
        own = op.hparams, op.kwargs, op.magnitude_std, op.magnitude_max
        require(own == settings, "has ops that differ in their settings")
    known = timm_ops(
        first.hparams.get("translate_pct", 0.45), first.hparams.get("translate_const", 0)
    )
    for op in ops:
        require(getattr(op, "name", None) in known, f"has the op {getattr(op, 'name', op)}")
    names = [Image.Resampling(kind).name.lower() for kind in _options(first.kwargs["resample"])]
    canvas = Canvas([FILTERS[name] for name in names], tuple(first.kwargs["fillcolor"]))
    shares, levels = np.array([(op.prob, op.magnitude) for op in ops])[picked].T
    magnitudes = jittered(draws, levels, first.magnitude_std, first.magnitude_max or 10)
    picked = np.where(draws.uniform() < shares, picked, -1)
    apply_ops(scene, draws, [known[op.name] for op in ops], picked, magnitudes, canvas)


def _options(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
