"""The distribution of pairs, and the filter."""

import math
from collections import Counter

import numpy as np
import pytest
from draws import COUNT, assert_uniform
from tracking_helpers import built, small_videos

from pet_loader import tracking
from pet_loader._base.draws import draws_at
from pet_loader.errors import AnnotationError

GOOD, THIN = [10, 10, 29, 29], [10, 10, 69, 11]


class Listed(tracking.Component):
    default_hyper_params = {"ratio": 1, "max_diff": 100}  # noqa: RUF012

    def __init__(self, items):
        super().__init__()
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, item):
        return self.items[item]


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    root = small_videos(tmp_path_factory.mktemp("got"), sequences=1, frames=1)
    return root / "train/block-1/00000001.jpg"


@pytest.fixture
def videos(frame):
    """Returns a dataset with one video for each list of boxes."""
    return lambda *annos, **hps: built(
        Listed, hps, [{"image": [frame] * len(anno), "anno": anno} for anno in annos]
    )


def drawn(*datasets, negative=0.0, data_filter=None, places=range(COUNT)):
    hps = {"negative_pair_ratio": negative}
    sampler = built(tracking.TrackPairSampler, hps, datasets, data_filter=data_filter)
    return sampler._draw(draws_at(3, places))


def assert_share(flags, share):
    assert abs(np.mean(flags) - share) < 4 * math.sqrt(share * (1 - share) / len(flags))


def test_datasets_are_chosen_by_ratio_and_not_by_size(videos):
    video = [GOOD] * 2
    datasets = videos(video, ratio=3), videos(video, ratio=0), videos(*[video] * 9, ratio=1)
    pairs, _ = drawn(*datasets)
    assert set(pairs["dataset"].ravel()) == {0, 2}
    assert_share(pairs["dataset"][:, 0] == 0, 0.75)


def test_sequences_are_chosen_evenly_whatever_their_length(videos):
    pairs, negative = drawn(videos([GOOD] * 2, [GOOD] * 50, [GOOD]))
    assert_uniform(pairs["item"][:, 0], range(3))
    assert not negative.any() and (pairs["item"][:, 0] == pairs["item"][:, 1]).all()


def test_each_dataset_limits_the_distance_in_both_directions(videos):
    pairs, _ = drawn(videos([GOOD] * 7, max_diff=2), videos([GOOD] * 7, max_diff=0))
    first, second = pairs["index"].T
    assert_uniform(first, range(7))
    assert (first == second)[pairs["dataset"][:, 0] == 1].all()
    for start in range(7):
        seen = second[(first == start) & (pairs["dataset"][:, 0] == 0)]
        allowed = range(max(start - 2, 0), min(start + 3, 7))
        assert set(seen) == set(allowed)
        for end in allowed:
            assert_share(seen == end, 1 / len(allowed))


def test_the_sides_of_a_negative_pair_are_independent(videos):
    datasets = videos([GOOD] * 2, [GOOD] * 2, max_diff=0), videos([GOOD] * 4, max_diff=0)
    pairs, _ = drawn(*datasets, negative=1)
    frames = pairs["dataset"] * 4 + pairs["frame"]
    assert_uniform(frames[:, 0] * 8 + frames[:, 1], range(64))


def test_a_still_image_gives_one_object_for_both_sides(frame):
    stills = [{"image": [frame], "anno": [GOOD, THIN, GOOD]}, {"image": [frame], "anno": []}]
    pairs, _ = drawn(Listed(stills))
    assert (pairs[:, 0] == pairs[:, 1]).all() and (pairs["frame"] == pairs["item"]).all()
    assert_share(pairs["index"][pairs["item"][:, 0] == 0, 0] == 1, 1 / 3)
    assert (pairs["box"][pairs["item"] == 1] == -1).all()


def test_retries_draw_everything_again_but_keep_the_negative_share(videos):
    dataset = videos([GOOD, *[THIN] * 4], [GOOD, THIN, [math.nan] * 4, THIN, GOOD], [THIN] * 9)
    options = {"negative": 0.2, "data_filter": tracking.TrackPairFilter()}
    pairs, negative = drawn(dataset, **options)
    assert (pairs["box"] == GOOD).all()
    assert_share(negative, 0.2)
    assert_share(pairs["item"][~negative, 0] == 0, 1 / 5)  # 1 of its 25 pairs passes, against 4
    assert_share(pairs["item"][negative, 1] == 0, 1 / 3)
    assert (drawn(dataset, **options, places=[700, 5])[0] == pairs[[700, 5]]).all()


@pytest.mark.parametrize(
    ("size", "hps", "rejected"),
    [
        ((7, 9), {}, False),
        ((6, 10), {}, True),  # just 0.001 of the frame
        ((6, 10), {"min_area_rate": 0}, False),
        ((180, 199), {}, False),
        ((180, 200), {}, True),
        ((900, 900), {"max_area_rate": math.inf}, False),
        ((99, 10), {}, False),
        ((10, 101), {}, True),
        ((101, 10), {}, True),
        ((-20, -20), {"min_area_rate": 0, "max_ratio": "inf"}, True),
    ],
)
def test_the_limits_of_the_filter(size, hps, rejected):
    data = {"image": np.empty((200, 300, 3)), "anno": tracking.xywh2xyxy([5, 5, *size])}
    assert built(tracking.TrackPairFilter, hps)(data) is rejected


@pytest.mark.parametrize("data_filter", [tracking.TrackPairFilter(), lambda side: True])
def test_a_filter_that_rejects_everything_names_a_frame(videos, data_filter):
    sampler = tracking.TrackPairSampler([videos([THIN] * 2)], data_filter=data_filter)
    with pytest.raises(ValueError, match=r"in a row.*69.0, 11.0\] in the 96 x 64 frame .*block-1"):
        sampler[0]


def test_the_seed_decides_the_stream(videos):
    def boxes(seed):
        sampler = tracking.TrackPairSampler([videos([[i, 0, 9, 9] for i in range(50)])], seed)
        return [sampler[0]["data1"]["anno"][0] for _ in range(8)]

    assert boxes(1) == boxes(1) != boxes(2) and max(Counter(boxes(1)).values()) < 4


@pytest.mark.parametrize(
    "item", [{"image": "a.jpg", "anno": [GOOD]}, {"image": ["a.jpg"], "anno": GOOD}, {}]
)
def test_a_malformed_item_is_named(item):
    with pytest.raises(AnnotationError, match=r"Listed\[0\] should be"):
        drawn(Listed([item]))
