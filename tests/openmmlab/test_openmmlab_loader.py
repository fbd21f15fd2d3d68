"""What both kinds of data get from the engine, on the shipped configs."""

import copy
import json
import logging
import shutil
from itertools import islice

import numpy as np
import pytest
import torch
from openmmlab_helpers import assert_same, block_of, differ, generate, one_by_one, take

from pet_loader import ConfigError, DataWarning, ImageError, gather_results
from pet_loader.generative import DataPreprocessor
from pet_loader.openmmlab import TRANSFORMS, BaseTransform, build_dataloader

SHUFFLED, ORDERED = ({"type": "DefaultSampler", "shuffle": shuffle} for shuffle in (True, False))


@pytest.fixture(scope="module", params=["cyclegan", "semantickitti"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def root(name, tmp_path_factory):
    return generate(name, tmp_path_factory.mktemp(name))


@pytest.fixture
def block(name, root):
    return block_of(name, root)


def samples(batches):
    return [sample for batch in batches for sample in batch["data_samples"]]


@pytest.mark.parametrize("split", ["train", "val"])
def test_the_fast_path_gives_the_batches_of_the_slow_one(name, root, split, caplog):
    block = block_of(name, root, split)
    before, fast = copy.deepcopy(block), take(block, 3, 5, "opencv")
    assert not caplog.records and block == before
    assert_same(fast, take(one_by_one(block), 3, 5))
    assert [len(batch["data_samples"]) for batch in fast] == (
        [2] * 3 if split == "train" else [2, 1]
    )
    assert differ(fast, take(block, 3, 6, "opencv")) == (split == "train")


def test_threads_and_batch_size_change_no_sample(block):
    other = block | {"num_workers": 0, "prefetch_factor": 5, "batch_size": 3}
    assert_same(samples(take(other, 2)), samples(take(block, 3)))


def test_a_users_transform_works_anywhere_and_is_named_once(block, monkeypatch, caplog):
    monkeypatch.setattr(TRANSFORMS, "_modules", {})
    seen = []

    @TRANSFORMS.register_module()
    class Peek(BaseTransform):
        def transform(self, results):
            seen.append(dict(results))
            return results

    steps, expected = block["dataset"]["pipeline"], take(block, 2, 0, "opencv")
    block["dataset"]["pipeline"] = [entry for step in steps for entry in (step, {"type": "Peek"})]
    with caplog.at_level(logging.WARNING, "pet_loader"):
        assert_same(take(block, 2), expected)
    assert caplog.text.count("Peek") == 1
    kinds = {type(value).__name__ for results in seen for value in results.values()}
    assert "ndarray" in kinds and not kinds & {"Labels", "PlannedImage", "Stored", "Varying"}


@pytest.mark.parametrize("sampler", [SHUFFLED, {"type": "InfiniteSampler"}])
@pytest.mark.parametrize("stop", [0, 2, 3])  # an epoch has 3 batches
def test_resume_goes_on_in_the_saved_epoch(block, sampler, stop):
    block |= {"sampler": sampler}
    with build_dataloader(block) as first, build_dataloader(block) as second:
        first.set_epoch(4)
        expected = list(islice(first, 5))
        head = list(islice(iter(first), stop))
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert_same(head + list(islice(second, 5 - stop)), expected)
        assert len(expected) == (3 if sampler == SHUFFLED else 5) and len(second) == 3


def test_an_epoch_has_its_own_draws_and_starts_at_its_beginning(block):
    block |= {"sampler": ORDERED}
    with build_dataloader(block) as loader, build_dataloader(block) as resumed:
        first = list(loader)
        assert_same(list(loader), first)
        finished = loader.state_dict()
        loader.sampler.set_epoch(1)
        next_epoch, second = loader.state_dict(), list(loader)
        assert all(map(differ, first, second))
        resumed.load_state_dict(next_epoch)
        assert_same(list(resumed), second)
        resumed.load_state_dict(finished)
        resumed.set_epoch(1)
        assert_same(list(resumed), second)
        assert resumed.stats()["batches"] == 6


def test_a_sampler_without_epochs_gets_new_draws_too(block):
    with build_dataloader(block | {"sampler": [0, 1]}) as loader:
        first = list(loader)
        loader.set_epoch(1)
        assert differ(list(loader), first) and loader.state_dict()["position"] == {"epoch": 1}


def test_a_state_fits_moved_data_but_no_other_run(name, root, block, tmp_path):
    state = build_dataloader(block).state_dict()
    build_dataloader(block_of(name, shutil.copytree(root, tmp_path / "moved"))).load_state_dict(
        state
    )
    shorter = copy.deepcopy(block)
    del shorter["dataset"]["pipeline"][4]
    for key, loader in {
        "batch_size": build_dataloader(block | {"batch_size": 3}),
        "seed": build_dataloader(block, 1),
        "pipeline": build_dataloader(shorter),
        "files": build_dataloader(block_of(name, root, "val")),
    }.items():
        with pytest.raises(ValueError, match=f"{key} was"):
            loader.load_state_dict(state)


def test_ranks_split_what_one_rank_loads(block, monkeypatch):
    block |= {"batch_size": 1}
    expected = take(block, 6)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("RANK", "1")
    assert_same(take(block, 3), expected[1::2])
    assert_same(take(block, 3, rank=0), expected[::2])


def test_results_of_an_ordered_pass_are_gathered(name, root):
    with build_dataloader(
        block_of(name, root, "val"), backend="opencv", adapter=lambda b: b["data_samples"]
    ) as loader:
        results = gather_results(loader, [sample for batch in loader for sample in batch])
    assert_same(results, [loader.dataset[i]["data_samples"] for i in range(3)])


@pytest.mark.parametrize("path", [lambda block: block, one_by_one])
def test_a_bad_file_is_an_error_or_is_replaced(name, root, tmp_path, path):
    shutil.copytree(root, tmp_path / "data")
    bad = next(
        p for folder in ("trainA", "00/velodyne") for p in tmp_path.rglob(f"{folder}/000003.*")
    )
    bad.write_bytes(b"<html>")
    block = path(block_of(name, tmp_path / "data") | {"sampler": ORDERED})
    with pytest.raises(ImageError, match=f"{bad.name}.*HTML"):
        take(block, 3)
    with build_dataloader(block, on_bad_image="skip") as loader, pytest.warns(DataWarning):
        batches = samples(loader)
    assert list(loader.stats()["bad_files"]) == [str(bad)]
    sound = samples(take(block_of(name, root) | {"sampler": ORDERED}, 3, None, loader.backend))
    changed = [
        differ(dict(a.items()), dict(b.items())) for a, b in zip(batches, sound, strict=True)
    ]
    assert changed == [False, False, False, True, False, False]


def test_drop_last_and_a_users_own_parts(block, caplog):
    block |= {"sampler": SHUFFLED, "batch_size": 4}
    assert [len(take(block | {"drop_last": drop}, 9)) for drop in (True, False)] == [1, 2]
    objects = {"dataset": [{"x": i} for i in range(3)], "sampler": [2, 0], "collate_fn": tuple}
    assert take(block | objects, 9) == [({"x": 2}, {"x": 0})]
    assert "list is not a BaseDataset" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"batch_sise": 2}, "Did you mean batch_size"),
        ({"batch_size": 0}, "batch_size takes a whole number"),
        ({"sampler": None}, "needs a 'sampler'"),
        ({"collate_fn": {"type": "other"}}, "pseudo_collate, default_collate"),
        ({"val_dataloader": {}}, "one block"),
        ({"sampler": SHUFFLED, "batch_size": 7, "drop_last": True}, "6 samples.*no batch of 7"),
    ],
)
def test_a_bad_block_is_refused(block, change, message):
    with pytest.raises((ConfigError, ValueError), match=message):
        build_dataloader(block | change)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_the_loaders_drive_mmengines_runner(name, root, block, tmp_path):
    runner = pytest.importorskip("mmengine.runner")
    from mmengine.evaluator import BaseMetric
    from mmengine.model import BaseModel

    seen, images = [], name == "cyclegan"

    class Model(BaseModel):
        def __init__(self):
            keys = ["img_horse", "img_zebra"]
            super().__init__(DataPreprocessor(data_keys=keys) if images else None)
            self.weight = torch.nn.Parameter(torch.ones(1))

        def forward(self, inputs, data_samples, mode):
            if mode == "predict":
                return data_samples.split() if images else data_samples
            seen.append(inputs["img_horse"] if images else torch.cat(inputs["points"]))
            return {"loss": (self.weight * seen[-1]).square().mean()}

    class Count(BaseMetric):
        def process(self, data_batch, data_samples):
            self.results += [
                sample["img_zebra" if images else "eval_ann_info"] for sample in data_samples
            ]

        def compute_metrics(self, results):
            return {"samples": len(results)}

    schedule = (
        {"by_epoch": False, "max_iters": 6} if images else {"by_epoch": True, "max_epochs": 2}
    )
    with build_dataloader(block) as train, build_dataloader(block_of(name, root, "val")) as val:
        trainer = runner.Runner(
            Model(),
            str(tmp_path),
            train_dataloader=train,
            train_cfg=schedule | {"val_interval": 2},
            optim_wrapper={"optimizer": {"type": "SGD", "lr": 1e-3}},
            val_dataloader=val,
            val_cfg={},
            val_evaluator=[Count(prefix="val")],
            default_hooks={"checkpoint": None},
            env_cfg={"mp_cfg": {"opencv_num_threads": 1}, "dist_cfg": {}},
            log_level="ERROR",
            experiment_name=name,
        )
        model = trainer.train()
        assert trainer.val() == {"val/samples": 3}
    assert model.weight.item() < 1 and train.sampler.epoch == (0 if images else 1)
    assert len({tensor.sum().item() for tensor in seen}) == len(seen) == 6


def test_a_sampler_that_counts_its_own_passes_moves_on(tmp_path):
    class Rotating:
        passes = 0

        def __len__(self):
            return 6

        def __iter__(self):
            self.passes += 1
            return iter(np.roll(np.arange(6), self.passes).tolist())

    block = block_of("semantickitti", generate("semantickitti", tmp_path), batch_size=6)
    loader = build_dataloader(block | {"sampler": Rotating()}, np.int64(3))
    firsts = [batch["data_samples"][0].sample_idx for _ in range(2) for batch in loader]
    assert firsts == [5, 4]
    with pytest.warns(RuntimeWarning, match="Rotating has no set_epoch"):
        loader.load_state_dict(loader.state_dict())
