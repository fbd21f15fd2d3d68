import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco

from dali_pipes.layers import Runs
from pet_loader._cpu.layers import drawn
from pet_loader._plan.run_table import RunTable

SHARES = [0, 0.05, 0.5, 0.95, 1]
sizes = st.tuples(st.sampled_from([1, 2, 17]), st.sampled_from([1, 3, 70]))


def random_masks(rng, count, size_wh):
    shares = rng.choice(SHARES, (count, 1, 1))
    return (rng.random((count, *size_wh[::-1])) < shares).astype(np.uint8)


def table_of(masks):
    rles = [coco.encode(np.asfortranarray(mask)) for mask in masks]
    return RunTable.of_rles(rles, range(len(masks)))


def pixels_of(table, count, size_wh):
    assert (table.bottoms > table.tops).all()
    return np.array([drawn(Runs(runs, size_wh)) for runs in table.split(count)])


@given(st.integers(0, 9999), sizes)
def test_rles_and_pixels_give_the_same_runs(seed, size_wh):
    masks = random_masks(np.random.default_rng(seed), 6, size_wh)
    parts = [RunTable.of_pixels(mask, 0, 0, number) for number, mask in enumerate(masks)]
    assert np.array_equal(table_of(masks), RunTable.join(parts[::-1]))
    assert np.array_equal(pixels_of(table_of(masks), 6, size_wh), masks)


@given(st.integers(0, 9999), sizes)
def test_uniting_cutting_and_measuring_are_those_of_pixels(seed, size_wh):
    rng = np.random.default_rng(seed)
    pasted, beneath = random_masks(rng, 5, size_wh), random_masks(rng, 6, size_wh)
    groups, cover_of = rng.integers(0, 3, 5), rng.integers(0, 3, 6)
    covers = table_of(pasted).united(groups)
    covered = np.array([pasted[groups == group].any(axis=0) for group in range(3)])
    assert np.array_equal(pixels_of(covers, 3, size_wh), covered)

    rest, expected = table_of(beneath).without(covers, cover_of), beneath * ~covered[cover_of]
    assert np.array_equal(pixels_of(rest, 6, size_wh), expected)
    boxes, areas = rest.measured(6)
    assert areas.tolist() == expected.sum(axis=(1, 2)).tolist()
    assert boxes.tolist() == [
        [x, y, x + w, y + h] for x, y, w, h in map(cv2.boundingRect, expected)
    ]
