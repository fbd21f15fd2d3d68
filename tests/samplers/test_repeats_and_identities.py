from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from timm.data.distributed_sampler import RepeatAugSampler as TimmsSampler

from pet_loader import ConfigError, DataLoader
from pet_loader.samplers import IdentitySampler, RepeatAugSampler


@given(st.integers(1, 60), st.integers(1, 4), st.integers(1, 4), st.integers(0, 9))
def test_repeats_come_in_timms_order(size, ranks, repeats, epoch):
    for rank in range(ranks):
        ours = RepeatAugSampler(range(size), ranks, rank, repeats=repeats)
        theirs = TimmsSampler(range(size), ranks, rank, num_repeats=repeats)
        ours.set_epoch(epoch), theirs.set_epoch(epoch)
        assert list(ours) == list(theirs) and len(ours) == len(theirs)


@given(st.lists(st.integers(1, 30), min_size=3, max_size=25), st.integers(1, 4), st.integers(1, 3))
def test_each_batch_has_so_many_images_of_distinct_identities(counts, instances, ranks):
    labels = np.repeat(np.arange(len(counts)) * 7, counts)
    for rank in range(ranks):
        sampler = IdentitySampler(labels, 3 * instances, instances, ranks, rank)
        order = list(sampler)
        assert len(order) == len(sampler) > 0
        for batch in np.reshape(order, (-1, 3, instances)):
            assert sorted(Counter(labels[batch].ravel()).values()) == [instances] * 3
            for group in batch:
                assert len(set(group)) == min(instances, counts[labels[group[0]] // 7])


def test_a_pass_shows_each_image_and_the_next_has_another_order():
    labels = np.repeat(np.arange(40), [4, 8, 12, 16] * 10)
    ranks = [IdentitySampler(labels, 8, 4, 2, rank) for rank in (0, 1)]
    first = [item for sampler in ranks for item in sampler]
    assert len(set(first)) >= 0.98 * len(labels)
    ranks[0].set_epoch(1)
    assert list(ranks[0]) != first[: len(ranks[0])]


def test_the_config_makes_such_batches(make_loader):
    for _, targets, _ in make_loader("reid_pk"):
        assert sorted(Counter(targets.stacked("label").tolist()).values()) == [2, 2]


def test_batches_that_cannot_be_made_are_refused():
    for batch_size, cause in (6, "does not divide"), (12, "needs 3 identities .* has 2"):
        with pytest.raises(ConfigError, match=cause):
            IdentitySampler([0, 0, 1], batch_size)
    sampler = IdentitySampler([0, 0, 1], 8)
    for options in {"batch_size": 6, "sampler": sampler}, {"batch_sampler": sampler}:
        with pytest.raises(ConfigError, match="as sampler, with batch_size=8"):
            DataLoader([0, 1, 2], **options)
    with pytest.raises(ConfigError, match="list of labels"):
        IdentitySampler(range(4), 4)
