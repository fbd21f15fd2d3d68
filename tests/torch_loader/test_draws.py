"""torchvision's random transforms draw alike here, and random pipelines give its batches' forms."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch_data import both_loaders, cifar, coco, records, structure
from torchvision.transforms import v2

from pet_loader import DataLoader

COUNT = 400
SHRINK = v2.Resize((24, 24))
FLOATS = v2.ToDtype(torch.float32, scale=True)


def figures(samples):
    """Returns, for each sample, its size, its first box, and what it shows."""
    return np.array(
        [
            [
                *image.shape[1:],
                *target["boxes"][0].tolist(),
                image[0].float().mean(),
                (image == 0).sum(),
            ]
            for image, target in samples
        ]
    )


@pytest.mark.parametrize(
    "step",
    [
        v2.RandomResize(20, 24),
        v2.RandomShortestSize([20, 30, 60], 70),
        v2.ScaleJitter((40, 50)),
        v2.RandomCrop((60, 30), 3, pad_if_needed=True),
        v2.RandomCrop((40, 30)),
        v2.RandomResizedCrop(24),
        v2.RandomIoUCrop(),
        v2.RandomZoomOut(side_range=(1, 2), p=0.7),
        v2.Compose([v2.RandomHorizontalFlip(0.3), v2.RandomVerticalFlip(0.8)]),
        v2.RandomRotation(40),
        v2.RandomAffine(20, (0.1, 0.3), (0.7, 1.2), (-9, 20, 0, 15)),
        v2.ColorJitter(0.5, 0.4, 0.6, 0.2),
        v2.Compose([v2.RandomGrayscale(0.3), v2.RandomSolarize(100, 0.4)]),
        v2.RandomErasing(0.7),
        v2.RandomApply([v2.Pad(1), v2.Pad(2)], 0.3),
        v2.RandomChoice([v2.Pad(1), v2.Pad(2), v2.Pad(3)], [1, 2, 5]),
        v2.RandomOrder([v2.Pad((9, 0, 0, 0)), v2.RandomHorizontalFlip(1), v2.Pad((0, 0, 4, 0))]),
    ],
    ids=lambda step: type(step).__name__,
)
def test_the_draws_are_torchvisions_in_distribution(root, step):
    dataset = coco(root, v2.Compose([v2.ToImage(), step]), ["boxes", "labels"])
    (ours,) = DataLoader(dataset, COUNT, sampler=[0] * COUNT, collate_fn=list, seed=0, strict=True)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        theirs = [dataset[0] for _ in range(COUNT)]
    for column, (actual, expected) in enumerate(
        zip(figures(ours).T, figures(theirs).T, strict=True)
    ):
        if column == 6:  # the mean level: pixels are equal only within a tolerance
            margin = 1 + 4 * expected.std() * (2 / COUNT) ** 0.5
            assert actual.mean() == pytest.approx(expected.mean(), abs=margin)
            assert actual.std() == pytest.approx(expected.std(), rel=0.2, abs=1)
        elif column < 6 or isinstance(step, v2.RandomErasing):
            assert stats.ks_2samp(actual.round(2), expected.round(2)).pvalue > 1e-3, column


MOVES = [
    v2.Resize(30, max_size=45),
    v2.RandomResize(25, 40),
    v2.ScaleJitter((40, 40), (0.8, 1.5)),
    v2.CenterCrop(28),
    v2.RandomCrop(26, 2, pad_if_needed=True),
    v2.RandomResizedCrop(30),
    v2.RandomIoUCrop(trials=4),
    v2.Pad(2),
    v2.RandomZoomOut(side_range=(1, 1.5)),
    v2.RandomHorizontalFlip(),
    v2.RandomVerticalFlip(),
    v2.RandomRotation(30, expand=True),
    v2.RandomAffine(10, (0.1, 0.1)),
    v2.ColorJitter(0.2, 0.2, 0.2, 0.1),
    v2.RandomGrayscale(0.5),
    v2.ClampBoundingBoxes(),
]
moves = st.recursive(
    st.sampled_from(MOVES),
    lambda inner: st.builds(
        lambda kind, steps: kind(steps),
        st.sampled_from([v2.Compose, v2.RandomApply, v2.RandomChoice, v2.RandomOrder]),
        st.lists(inner, min_size=1, max_size=2),
    ),
    max_leaves=3,
)
ENDS = [FLOATS, v2.RandomErasing(), v2.ConvertBoundingBoxFormat("XYWH"), v2.ToPureTensor()]


@settings(max_examples=40)
@given(
    steps=st.lists(moves, max_size=3),
    at=st.integers(0, 3),
    grey=st.booleans(),
    ends=st.sets(st.sampled_from(range(len(ENDS)))),
    kind=st.sampled_from(["coco", "records", "cifar"]),
    collate_fn=st.sampled_from([None, list, lambda batch: tuple(zip(*batch, strict=True))]),
)
def test_a_random_pipeline_gives_the_batches_of_torchs_loader_in_form(
    root, steps, at, grey, ends, kind, collate_fn
):
    steps = [*steps[:at], v2.ToImage(), *steps[at:], SHRINK, *[v2.Grayscale()] * grey]
    transforms = v2.Compose([*steps, *(ENDS[number] for number in sorted(ends))])
    if kind == "cifar" and "IoU" not in repr(transforms):
        dataset = cifar(transforms)
    else:
        dataset = (coco if kind == "coco" else records)(root, transforms)
        collate_fn = collate_fn or (list if kind == "coco" else None)  # its boxes differ in dtype
    ours, theirs = both_loaders(dataset, batch_size=3, collate_fn=collate_fn)
    assert structure(ours) == structure(theirs)
