from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_data import small_coco, write_coco
from torch.utils.data import BatchSampler

from pet_loader import make_batch_data_sampler, make_data_sampler
from pet_loader.datasets import COCODataset, ConcatDataset
from pet_loader.samplers import (
    DistributedSampler,
    GroupedBatchSampler,
    IterationBasedBatchSampler,
    RangeSampler,
    RepeatFactorTrainingSampler,
)

groupings = st.lists(st.integers(0, 2), min_size=1, max_size=30)


@given(st.integers(1, 40), st.integers(1, 9), st.booleans())
def test_ranks_share_all_items_equally(count, world, shuffle):
    shares = [list(DistributedSampler(range(count), world, rank, shuffle)) for rank in range(world)]
    joined = [idx for share in shares for idx in share]
    assert {len(share) for share in shares} == {-(-count // world)}
    assert sorted(joined[:count]) == list(range(count))
    assert joined == (joined[:count] * world)[: len(joined)]


@given(groupings, st.integers(1, 5), st.booleans())
def test_groups_are_cut_into_runs_in_order(groups, size, drop_last):
    base = DistributedSampler(range(len(groups)))
    sampler, order = GroupedBatchSampler(groups, base, size, drop_uneven=drop_last), list(base)
    expected, open_runs = [], {}
    for idx in order:
        if len(open_runs.get(groups[idx], range(size))) == size:
            expected.append([])
            open_runs[groups[idx]] = expected[-1]
        open_runs[groups[idx]].append(idx)
    expected = [run for run in expected if len(run) == size or not drop_last]
    assert (len(sampler), list(sampler)) == (len(expected), expected)


@given(groupings, st.integers(1, 4), st.integers(1, 3), st.integers(1, 45))
def test_resume_is_exact(groups, size, world, start):
    def schedule(start):
        base = DistributedSampler(range(len(groups)), world, 0)
        return IterationBasedBatchSampler(GroupedBatchSampler(groups, base, size), 40, None, start)

    assert len(schedule(start)) == len(list(schedule(1))) == 40
    assert list(schedule(start)) == list(schedule(1))[start - 1 :]


def test_a_pass_is_seeded_by_the_iterations_done():
    base = DistributedSampler(range(10))
    batches = list(IterationBasedBatchSampler(BatchSampler(base, 4, False), epochs=3))
    base.set_epoch(6)
    assert len(batches) == 9 and batches[6:] == list(BatchSampler(base, 4, False))


def test_bad_arguments():
    one_pass = BatchSampler(RangeSampler(3, 5), 4, drop_last=True)
    for limits in {}, {"iterations": 1, "epochs": 1}:
        with pytest.raises(ValueError, match="either iterations or epochs"):
            IterationBasedBatchSampler(one_pass, **limits)
    with pytest.raises(ValueError, match="no batch of 4"):
        list(IterationBasedBatchSampler(one_pass, iterations=1))
    with pytest.raises(ValueError, match="should be a torch"):
        GroupedBatchSampler([0], [0], 1)


def test_squares_group_with_portraits(tmp_path):
    dataset = COCODataset(
        *write_coco(tmp_path, small_coco([(64, 48), (48, 48), (48, 64)])), ["bbox"]
    )
    sampler = RangeSampler(0, 3)
    assert list(make_batch_data_sampler(dataset, sampler, True, 2)) == [[0], [1, 2]]
    assert type(make_batch_data_sampler(dataset, sampler, [], 2)) is BatchSampler


def test_rare_categories_are_repeated(tmp_path):
    file = small_coco([(64, 48)] * 10)
    file["annotations"][0].update(category_id=5, iscrowd=1)
    del file["annotations"][9]
    dataset = COCODataset(*write_coco(tmp_path, file), ["bbox"], filter_empty_ann=False)
    block = {"REPEAT_THRESHOLD": 0.625}
    cfg = {"DATA": {"SAMPLER": {"TYPE": "RepeatFactorTrainingSampler", "RFTSAMPLER": block}}}
    sampler, counts = make_data_sampler(cfg, ConcatDataset([dataset] * 2), True), Counter()
    assert sampler.repeat_factors.tolist() == ([2.5] + [1] * 9) * 2
    for epoch in range(200):
        sampler.set_epoch(epoch)
        batches = list(make_batch_data_sampler(ConcatDataset([dataset] * 2), sampler, [1], 3))
        assert sum(map(len, batches)) == len(sampler)
        counts.update(idx for batch in batches for idx in batch)
    assert counts[1] == 200 and counts[0] == pytest.approx(500, abs=25)
    capped = RepeatFactorTrainingSampler(dataset, {**block, "MAX_REPEAT_TIMES": 2})
    assert capped.repeat_factors.max() == 2
