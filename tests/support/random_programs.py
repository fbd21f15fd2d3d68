"""Seeded programs of every kind of step, on JPEG files of every common kind."""

import random

import numpy as np
from image_files import encoded
from native_builds import Files
from PIL import Image, ImageFilter
from small_data import pattern

from dali_pipes.steps import Filter
from pet_loader import transforms as t
from pet_loader._base.draws import draws_at

KINDS_OF_JPEG = {
    "444": {"subsampling": 0},
    "422": {"subsampling": 1},
    "420": {"subsampling": 2},
    "progressive": {"subsampling": 2, "progressive": True},
    "restarts": {"subsampling": 2, "restart_marker_blocks": 3},
    "rgb": {"keep_rgb": True},
    "grey": {},
}


def jpeg_files(folder, size_wh=(75, 53), blur=0):
    """Writes a file of each kind."""
    picture = Image.fromarray(pattern(*size_wh)).filter(ImageFilter.GaussianBlur(blur))
    paths = [folder / f"{kind}.jpg" for kind in KINDS_OF_JPEG]
    for path, options in zip(paths, KINDS_OF_JPEG.values(), strict=True):
        path.write_bytes(encoded(picture.convert("L" if path.stem == "grey" else "RGB"), **options))
    return Files(paths, size_wh)


def _sizes(draws, low=1, high=90):
    return draws.branch(2).integers(low, high)


def _resize(scene, draws, rng):
    scene.resize(_sizes(draws), rng.choice(["bilinear", "bilinear", "bicubic", "lanczos"]))


def _resize_as_opencv(scene, draws, rng):
    scene._resize(_sizes(draws), opencv_filters=np.full(len(scene), rng.choice(list(Filter))))


def _mirror(scene, draws, rng):
    scene.where(draws.uniform() < 0.5).mirror(vertically=rng.random() < 0.5)


def _crop(scene, draws, rng):
    scene.crop(_sizes(draws, -20, 30), _sizes(draws), (9, 99, 199))


def _warp(scene, draws, rng):
    t.RandomAffine(180, (0.4, 0.4), (0.5, 2), fill=(1, 99, 250)).plan(scene, draws)


def _warp_with_any_filter(scene, draws, rng):
    matrices = np.eye(2, 3) + draws.branch(6).uniform(-0.4, 0.4).reshape(-1, 2, 3) * [1, 1, 80]
    kind = rng.choice([Filter.NEAREST, Filter.CUBIC])
    scene._warp(matrices, np.array([rng.randint(1, 70), 31]), (5, 6, 7), kind=kind)


def _jitter(scene, draws, rng):
    t.ColorJitter(0.2, 0.2, 0.2, 0.1).plan(scene, draws)


def _any_colour(scene, draws, rng):
    rng.choice([t.SSD_Distort(), t.RandAugment(), t.RandomHSV()]).plan(scene, draws)


def _paste(scene, draws, rng):
    others = scene.others(2, draws)
    rng.choice([_resize, _crop, _mirror])(
        others, draws_at(rng.randrange(99), range(len(others))), rng
    )
    corners = np.random.default_rng(rng.randrange(99)).integers(-30, 45, (len(others), 2))
    scene.paste(others, at=corners, weight=rng.choice([None, 0.3]))


# After these, a level of difference stays about that. The others may jump at a threshold.
SMOOTH_STEPS = _resize, _mirror, _crop, _warp, _jitter, _paste
ALL_STEPS = *SMOOTH_STEPS, _resize_as_opencv, _warp_with_any_filter, _any_colour


def random_program(files, seed, steps, **form):
    rng = random.Random(seed)

    def write(scene, draws):
        for step in rng.choices(steps, k=rng.randint(1, 5)):
            step(scene, draws, rng)

    return files.program(write, seed, **form)
