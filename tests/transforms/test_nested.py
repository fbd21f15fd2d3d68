"""Any nesting of transforms gives the same batches everywhere, with all targets on their pixels."""

from collections import Counter

import numpy as np
import pytest
import torch
from comparing import assert_levels, plain, rgb
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from loading import load_all
from painted import KINDS, check_painted, painted_dataset, write_painted

from pet_loader import transforms as t
from pet_loader._base.draws import drawing_from, draws_at
from pet_loader.transforms._base import flatten, walk


class Shift(t.Transform):
    """A user's crop, which may overhang."""

    def plan(self, scene, draws):
        origin = draws.branch(2).integers(-15, 25)
        scene.crop(origin, np.rint(scene.size_wh * draws.branch(2).uniform(0.85, 1.1)))


class Sticker(t.Transform):
    """A user's opaque paste of two transformed others, which cover objects and each other."""

    def plan(self, scene, draws):
        others, streams = scene.others(2, draws), draws.repeat(2)
        t.Compose([t.RandomHorizontalFlip(), t.RandomApply([AFFINE])]).plan(others, streams)
        others.crop(10, (50, 45))
        scene.paste(others, at=streams.branch(2).integers(-25, 70))


AFFINE = t.RandomAffine(40, (0.2, 0.2), (0.85, 1.2), 10)
MOSAIC = t.Compose([t.Mosaic(0.8, fill=0), t.Resize(110, None)])
MAYBE_MOSAIC = t.RandomApply([MOSAIC], 0.6)
MIXUP = t.MixUp(0.7, fill=0)
FLIP = t.RandomHorizontalFlip()
LEAVES = [AFFINE, MOSAIC, MIXUP, FLIP, Shift(), Sticker(), t.Resize([80, 100], None)]

nested = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.one_of(
        st.builds(t.RandomApply, st.lists(inner, min_size=1, max_size=2), st.just(0.6)),
        st.builds(t.RandomChoice, st.lists(inner, min_size=2, max_size=3)),
    ),
    max_leaves=3,
)
pipelines = st.lists(nested, min_size=1, max_size=3).filter(lambda steps: blends_in(steps) < 2)
EVERYTHING = [FLIP, MOSAIC, t.RandomChoice([AFFINE, Shift()]), t.RandomApply([Sticker()]), FLIP]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_painted(tmp_path_factory.mktemp("painted"))


def blends_in(steps):
    return sum(isinstance(step, t.MixUp) for step in walk(flatten(t.Compose(steps))))


def dataset_of(root, steps, **options):
    return painted_dataset(root, steps, KINDS[:-1] if blends_in(steps) else KINDS, **options)


def loaded(dataset, backend, seed):
    batches = load_all(dataset, backend, batch_size=3, MISC={"SEED": seed})
    return [pair for images, targets, _ in batches for pair in zip(images, targets, strict=True)]


@settings(max_examples=20, phases=[Phase.explicit, Phase.generate])  # shrinking takes minutes
@example(steps=EVERYTHING, seed=0)
@example(steps=[MOSAIC, AFFINE, MIXUP, FLIP], seed=1)
@example(steps=[t.RandomChoice([Sticker(), MAYBE_MOSAIC]), MAYBE_MOSAIC, Sticker()], seed=85)
@given(steps=pipelines, seed=st.integers(0, 999))
def test_back_ends_agree_and_targets_lie_on_their_pixels(steps, seed, backend, root):
    dataset = dataset_of(root, steps)
    samples = loaded(dataset, backend, seed)
    for image, target in samples:
        check_painted(rgb(image), target, blends_in(steps))
    if backend != "opencv":
        for (image, target), expected in zip(samples, loaded(dataset, "opencv", seed), strict=True):
            assert_levels(image, expected[0], mean=0.5, worst=8)
            torch.testing.assert_close(plain(target), plain(expected[1]), rtol=0, atol=0)


@settings(max_examples=25, phases=[Phase.explicit, Phase.generate])
@example(steps=EVERYTHING, seed=0, to_remove=1)
@given(steps=pipelines, seed=st.integers(0, 999), to_remove=st.just(0))
def test_a_datasets_item_is_what_the_loader_plans(steps, seed, to_remove, root):
    dataset = dataset_of(root, steps, to_remove=to_remove)
    for idx, (expected, expected_target) in enumerate(loaded(dataset, "opencv", seed)):
        with drawing_from(draws_at(seed, [idx])):
            image, target, _ = dataset[idx]
        assert_levels(image, expected, mean=0.3, worst=2)
        for kind in "label", "bbox", "keypoints":
            torch.testing.assert_close(
                plain(target[kind]), plain(expected_target[kind]), rtol=0, atol=1e-3
            )
        check_painted(rgb(image), target, blends_in(steps))


def test_the_check_sees_every_kind_and_can_fail(root):
    samples = loaded(dataset_of(root, EVERYTHING), "opencv", 0)
    counts = sum(
        (Counter(check_painted(rgb(image), target)) for image, target in samples), Counter()
    )
    assert min(counts[kind] for kind in KINDS) > 10
    image, target = samples[0]
    for kind in KINDS:
        wrong = target[:]
        wrong[kind] = target[kind].transpose(0) if kind != "uv" else target[kind][::-1]
        with pytest.raises(AssertionError):
            check_painted(rgb(image), wrong)
