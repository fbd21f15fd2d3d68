"""Schedules over any number of ranks, and the state that users store."""

import json
from itertools import islice
from unittest import mock

import numpy as np
import pytest
import torch
from comparing import assert_same_batches, plain
from hypothesis import given
from hypothesis import strategies as st
from paths import CONFIGS, ROOT
from small_data import small_coco, write_coco

from pet_loader import (
    build_dataset,
    gather_results,
    load_config,
    make_test_data_loader,
    make_train_data_loader,
)
from pet_loader._base.draws import current_draws
from pet_loader.samplers import IterationBasedBatchSampler


class Numbers:
    """Its targets are the sample's first random draw. It has what every sampler needs."""

    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, idx):
        return torch.zeros(3, 1, 1), float(current_draws().uniform()[0]), idx

    def get_img_info(self, idx):
        return {"width": 2 + idx * 7 % 3, "height": 3}

    def _item_labels(self):
        return np.arange(self.size), np.arange(self.size) ** 2 // 50


@st.composite
def runs(draw):
    """Returns a dataset, a number of ranks, and a config."""
    ranks = draw(st.integers(1, 5))
    sampler = {
        "TYPE": draw(st.sampled_from(["DistributedSampler", "RepeatFactorTrainingSampler"])),
        "RFTSAMPLER": {"REPEAT_THRESHOLD": 0.4},
        "ASPECT_RATIO_GROUPING": draw(st.sampled_from([[], [1], [0.9, 1.2]])),
        "ELASTIC": draw(st.booleans()),
    }
    length = draw(st.sampled_from([{"TOTAL_EPOCHS": 3}, {"TOTAL_ITERS": 25}]))
    cfg = {
        "DATA": {"SAMPLER": sampler, "LOADER_THREADS": 1},
        "TRAIN": {"BATCH_SIZE": ranks * draw(st.integers(1, 4)), "SIZE_DIVISIBILITY": 0},
        "SOLVER": {"SCHEDULER": length},
    }
    return Numbers(draw(st.integers(ranks, 24))), ranks, cfg


def loaders_of(dataset, ranks, cfg, **options):
    options |= {"world_size": ranks, "device": "cpu"}
    return [make_train_data_loader(cfg, dataset, rank=rank, **options) for rank in range(ranks)]


def seen(batches):
    return [list(zip(idxs, draws, strict=True)) for _, draws, idxs in batches]


def global_batches(loaders):
    steps = zip(*map(seen, loaders), strict=True)
    return [[sample for batch in ranks for sample in batch] for ranks in steps]


@given(run=runs(), data=st.data())
def test_ranks_take_equal_steps_and_resume_exactly_from_one_state(run, data):
    loaders = loaders_of(*run)
    expected = [seen(loader) for loader in loaders]
    assert {len(batches) for batches in expected} == {len(loader) for loader in loaders}
    assert len({len(loader) for loader in loaders}) == 1

    stop = data.draw(st.integers(0, len(loaders[0])))
    for loader in loaders:
        list(islice(loader, stop))
    (state,) = {json.dumps(loader.state_dict()) for loader in loaders}
    by_state, by_iteration = loaders_of(*run), loaders_of(*run, start_iter=stop + 1)
    for loader in by_state:
        loader.load_state_dict(json.loads(state))
    for resumed in by_state, by_iteration:
        assert [seen(loader) for loader in resumed] == [batches[stop:] for batches in expected]
    assert by_state[0].state_dict() == by_iteration[-1].state_dict()


@given(run=runs(), data=st.data())
def test_an_elastic_run_goes_on_with_any_number_of_ranks(run, data):
    dataset, ranks, cfg = run
    cfg["DATA"]["SAMPLER"]["ELASTIC"], size = True, cfg["TRAIN"]["BATCH_SIZE"]
    before = loaders_of(dataset, ranks, cfg)
    expected = global_batches(before)
    assert {len(batch) for batch in expected} == {size}
    assert {idx for batch in expected for idx, _ in batch} <= set(range(len(dataset)))

    stop = data.draw(st.integers(0, len(expected)))
    list(islice(before[-1], stop))
    divisors = [count for count in range(1, size + 1) if size % count == 0]
    after = loaders_of(dataset, data.draw(st.sampled_from(divisors)), cfg)
    for loader in after:
        loader.load_state_dict(before[-1].state_dict())
    assert global_batches(after) == expected[stop:]


def test_an_elastic_pass_has_every_sample_and_keeps_groups_apart():
    dataset, sampler = Numbers(23), {"ELASTIC": True}
    cfg = {"DATA": {"SAMPLER": sampler}, "SOLVER": {"SCHEDULER": {"TOTAL_EPOCHS": 1}}}
    batches = global_batches(loaders_of(dataset, 2, cfg | {"TRAIN": {"BATCH_SIZE": 4}}))
    assert {idx for batch in batches for idx, _ in batch} == set(range(23))
    for batch in batches:
        assert len({idx for idx, _ in batch}) == 4
        assert len({dataset.get_img_info(idx)["width"] > 3 for idx, _ in batch}) == 1


@pytest.mark.parametrize("name", ["mosaic", "pose_heatmap"])
def test_elastic_augmentations_are_the_same_on_the_fast_path(name, backend, make_loader):
    def samples(ranks):
        options = [{"rank": rank, "world_size": ranks} for rank in range(ranks)]
        keys = {"DATA__SAMPLER__ELASTIC": True, "SOLVER__SCHEDULER__TOTAL_ITERS": 4}
        steps = zip(*(make_loader(name, backend, options=o, **keys) for o in options), strict=True)
        batches = [batch for ranks in steps for batch in ranks]
        images = [image for batch in batches for image in batch[0]]
        return plain(images), plain([target for batch in batches for target in batch[1]])

    (images, targets), (expected_images, expected_targets) = samples(2), samples(1)
    torch.testing.assert_close(targets, expected_targets, atol=0, rtol=0)
    torch.testing.assert_close(images, expected_images, atol=8 * (backend == "dali-gpu"), rtol=0)


@given(size=st.integers(1, 20), ranks=st.integers(1, 7), batch_size=st.integers(1, 5))
def test_evaluation_covers_each_image_once(size, ranks, batch_size):
    cfg = {"TEST": {"IMS_PER_GPU": batch_size}, "DATA": {"LOADER_THREADS": 1}}
    loaders = [
        make_test_data_loader(cfg, Numbers(size), rank=rank, world_size=ranks, device="cpu")
        for rank in range(ranks)
    ]
    shares = [[idx for *_, idxs in loader for idx in idxs] for loader in loaders]
    assert len({len(loader) for loader in loaders}) == 1

    def all_gather(gathered, local):
        gathered[:] = [(share, [10 * idx for idx in share]) for share in shares]
        assert local == gathered[-1]

    with (
        mock.patch("pet_loader._pet.gather.group_shard", lambda: (ranks - 1, ranks)),
        mock.patch("torch.distributed.all_gather_object", all_gather),
    ):
        results = gather_results(loaders[-1], (10 * idx for idx in shares[-1]))
    assert results == [10 * idx for idx in range(size)]


def test_gathering_one_shard_without_its_group_is_refused():
    loader = make_test_data_loader({}, Numbers(4), rank=0, world_size=2)
    with pytest.raises(ValueError, match="cover 2 of 4"):
        gather_results(loader, [0, 1])


def counting_passes():
    begin_pass = IterationBasedBatchSampler._begin_pass
    return mock.patch.object(
        IterationBasedBatchSampler, "_begin_pass", autospec=True, side_effect=begin_pass
    )


@pytest.mark.parametrize("order", [{"ELASTIC": True}, {"ASPECT_RATIO_GROUPING": []}])
@pytest.mark.parametrize("kind", ["DistributedSampler", "RepeatFactorTrainingSampler"])
def test_a_state_replays_no_pass_if_the_ranks_have_the_same_ones(kind, order):
    sampler = {"TYPE": kind, "RFTSAMPLER": {"REPEAT_THRESHOLD": 0.4}, **order}
    cfg = {"DATA": {"SAMPLER": sampler}, "TRAIN": {"BATCH_SIZE": 4}}
    counts = []
    for done in 10, 3000:
        cfg["SOLVER"] = {"SCHEDULER": {"TOTAL_ITERS": done + 1}}
        replayed, _ = loaders_of(Numbers(40), 2, cfg, start_iter=done + 1)
        state, (loader, _) = replayed.state_dict(), loaders_of(Numbers(40), 2, cfg)
        with counting_passes() as counted:
            loader.load_state_dict(state)
            batches = seen(loader)
        counts.append(counted.call_count)
        assert batches == seen(replayed)
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("grouping", [[], [1]])
@pytest.mark.parametrize("kind", ["DistributedSampler", "RepeatFactorTrainingSampler"])
def test_taking_a_state_costs_two_shuffles_at_most(kind, grouping):
    sampler = {"TYPE": kind, "ASPECT_RATIO_GROUPING": grouping}
    cfg = {"DATA": {"SAMPLER": sampler}, "TRAIN": {"BATCH_SIZE": 2048}}
    cfg["SOLVER"] = {"SCHEDULER": {"TOTAL_ITERS": 230}}
    loader = make_train_data_loader(cfg, Numbers(5000), 201, rank=7, world_size=1024)
    for done in 200, 230:
        with counting_passes() as counted:
            assert loader.state_dict()["batches_done"] == done
        assert counted.call_count <= 2
        if done == 200:
            list(loader)


@given(run=runs(), epoch=st.sampled_from([1, 2, 300, 70_000]), data=st.data())
def test_an_epoch_has_its_own_draws_and_resumes(run, epoch, data):
    first, resumed = (loaders_of(*run)[-1] for _ in range(2))
    before = seen(first)
    first.set_epoch(epoch)
    stop = data.draw(st.integers(0, len(first)))
    head = seen(islice(first, stop))
    resumed.load_state_dict(json.loads(json.dumps(first.state_dict())))
    expected = seen(first)
    assert head + seen(resumed) == expected
    draws = [{draw for batch in batches for _, draw in batch} for batches in (before, expected)]
    assert not draws[0] & draws[1]
    first.set_epoch(0)
    assert seen(first) == before


def test_each_epoch_is_a_new_order_of_all_samples():
    cfg = {"TRAIN": {"BATCH_SIZE": 4}, "SOLVER": {"SCHEDULER": {"TOTAL_EPOCHS": 1}}}
    loaders, orders = loaders_of(Numbers(24), 2, cfg | {"DATA": {"SAMPLER": {"ELASTIC": 1}}}), set()
    for epoch in range(5):
        for loader in loaders:
            loader.set_epoch(epoch)
        order = tuple(idx for batch in global_batches(loaders) for idx, _ in batch)
        assert sorted(order) == list(range(24))
        orders.add(order)
    assert len(orders) == 5


def test_assigning_to_the_batch_sampler_takes_effect_or_is_refused():
    (loader,) = loaders_of(Numbers(8), 1, {"TRAIN": {"BATCH_SIZE": 2}})
    loader.batch_sampler.iterations = 3
    assert len(loader) == len(list(loader)) == 3
    with pytest.raises(AttributeError, match="start_iter"):
        loader.batch_sampler.start_iter = 2


def small_loader(folder, file=None, overrides=(), **options):
    folder.mkdir(exist_ok=True)
    root, annotations = write_coco(folder, file or small_coco([(64, 48), (48, 64), (60, 40)] * 3))
    entry = {"image_directory": str(root), "annotation_file": str(annotations)}
    keys = ["DATA.CATALOG", {"mine": entry | {"annotation_types": ["bbox"]}}]
    keys += ["TRAIN.DATASETS", ["mine"], "TRAIN.BATCH_SIZE", 4, "TRAIN.RESIZE.SCALES", [32, 40, 48]]
    cfg = load_config(CONFIGS / "faster_rcnn.yaml", [*keys, *overrides])
    return make_train_data_loader(cfg, build_dataset(cfg), **{"rank": 1, "world_size": 2} | options)


def test_a_stored_version_1_state_opens(tmp_path):
    stored = json.loads((ROOT / "tests/fixtures/state_v1.json").read_text())
    loader = small_loader(tmp_path)
    loader.load_state_dict(stored["state"])
    batches = [
        [[*idxs], plain([t["bbox"].tensor for t in ts])] for _, ts, idxs in islice(loader, 4)
    ]
    assert [idxs for idxs, _ in batches] == stored["next_idxs"]
    boxes = torch.cat([box for _, batch_boxes in batches for box in batch_boxes])
    torch.testing.assert_close(boxes, torch.tensor(stored["next_boxes"]), atol=1e-3, rtol=0)


def test_a_state_survives_moved_data_and_other_settings(backend, tmp_path):
    first = small_loader(tmp_path / "here", overrides=["DATA.BACKEND", backend])
    batches = iter(first)
    list(islice(batches, 5))
    keys = ["DATA.LOADER_THREADS", 1, "SOLVER.SCHEDULER.TOTAL_ITERS", 8, "DATA.BACKEND", backend]
    second = small_loader(tmp_path / "there", overrides=keys)
    second.load_state_dict(first.state_dict())
    assert_same_batches(second, islice(batches, 3), levels=8 * (backend == "dali-gpu"))


def test_a_state_of_another_run_is_refused_with_the_difference(tmp_path):
    state = small_loader(tmp_path).state_dict()
    relabelled, renamed = (small_coco([(64, 48), (48, 64), (60, 40)] * 3) for _ in range(2))
    relabelled["annotations"][3]["category_id"] = 5
    renamed["images"][3]["file_name"] = "other.png"
    others = {
        "samples was 9 and is now 2": {"file": small_coco()},
        "contents was": {"file": relabelled},
        "contents was ": {"file": renamed},
        "TRAIN.BATCH_SIZE was 4 and is now 2": {"overrides": ["TRAIN.BATCH_SIZE", 2]},
        "MISC.SEED was 0 and is now 3": {"overrides": ["MISC.SEED", 3]},
        r"SCALES was \[32, 40, 48\] and is now \[9\]": {"overrides": ["TRAIN.RESIZE.SCALES", 9]},
        "GROUPING was": {"overrides": ["DATA.SAMPLER.ASPECT_RATIO_GROUPING", []]},
        "world_size was 2 and is now 4": {"world_size": 4},
    }
    for message, change in others.items():
        with pytest.raises(ValueError, match=message):
            small_loader(tmp_path, **change).load_state_dict(state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "got version 99"),
        ({"batches_done": -1}, "not a complete"),
        ({"batches_done": True}, "not a complete"),
        ({"fingerprint": None}, "not a complete"),
        ({"position": {"pass_starts": [0]}}, "not the position"),
        ({"position": {"pass_starts": [0, "0"]}}, "not the position"),
    ],
)
def test_a_damaged_state_is_refused(change, message, tmp_path):
    loader = small_loader(tmp_path)
    with pytest.raises(ValueError, match=message):
        loader.load_state_dict(loader.state_dict() | change)


def test_a_look_at_the_first_batch_moves_no_place():
    cfg = {"TRAIN": {"BATCH_SIZE": 2}, "SOLVER": {"SCHEDULER": {"TOTAL_ITERS": 9}}}
    (loader,) = loaders_of(Numbers(8), 1, cfg)
    expected = seen(loader)
    next(iter(loader))
    assert loader.state_dict()["batches_done"] == 1
    running = iter(loader)
    assert loader.state_dict()["batches_done"] == 0
    for done, _ in enumerate(running, 1):
        next(iter(loader))
        state = loader.state_dict()
        assert state["batches_done"] == done
        if done == 5:
            break
    running.close()
    assert loader.state_dict() == state

    loader.load_state_dict(state)
    assert seen([next(iter(loader))]) == expected[5:6]
    assert seen(loader) == expected[5:] and loader.state_dict()["batches_done"] == 9
    assert seen(loader) == expected
