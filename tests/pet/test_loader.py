import copy
import gc
import json
import logging
import pickle
import subprocess
import sys
import threading
from itertools import islice

import pytest
import torch
from comparing import assert_levels, assert_same_batches, plain, rerun_levels
from loading import RAW_PIXELS
from marks import DALI_BACKENDS
from paths import CONFIGS, PET_CONFIGS, ROOT

import pet_loader
from pet_loader import build_dataset, make_test_data_loader, make_train_data_loader
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, ConcatDataset
from pet_loader.structures import BoxList, ImageContainer, ImageList

NAMES = PET_CONFIGS
ONE_PASS = {"SOLVER__SCHEDULER__TOTAL_ITERS": 3}  # over the 12 generated images
AUGMENTED = {
    "TRAIN__TRANSFORMS": [
        "resize",
        "color_jitter",
        "random_crop",
        "random_horizontal_flip",
        "to_tensor",
    ],
    "TRAIN__COLOR_JITTER": {"BRIGHTNESS": 0.2, "CONTRAST": 0.2},
    "TRAIN__RANDOM_CROP__CROP_SCALES": [[80, 112]],
}


def our_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("pet-loader")]


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("backend", DALI_BACKENDS)
def test_back_ends_agree_on_shipped_configs(name, train, backend, make_loader):
    loader = make_loader(name, backend, train=train, **ONE_PASS, **RAW_PIXELS)
    batches = list(loader)
    assert (loader.backend, len(batches), len(iter(loader))) == (backend, len(loader), len(loader))
    reference = make_loader(
        name, "opencv", train=train, options={"device": "cpu"}, **ONE_PASS, **RAW_PIXELS
    )
    levels = 8 if "pose" in name or backend == "dali-gpu" else 2
    # Colour steps scale up a resampling's rounding. SSD's filters have limits of their own.
    levels = {"parsing": 8, "semseg": 12, "ssd": 255, "mosaic": max(levels, 4)}.get(name, levels)
    reference = list(reference)
    assert_same_batches(batches, reference, levels=levels, atol=1e-5)
    for (images, *_), (expected, *_) in zip(batches, reference, strict=True):
        assert_levels(images.tensors.cpu(), expected.tensors, mean=1.5, worst=levels)


@pytest.mark.parametrize("name", NAMES)
def test_shipped_configs_run_unchanged(name, data_root, monkeypatch):
    monkeypatch.setenv("PET_DATA_DIR", str(data_root))
    cfg = pet_loader.load_config(CONFIGS / f"{name}.yaml")
    with make_train_data_loader(cfg, build_dataset(cfg)) as loader:
        images, targets, idxs = next(iter(loader))
    assert isinstance(images, ImageList) and images.tensors.dtype == torch.float32
    assert (
        isinstance(targets, tuple) and type(idxs) is tuple and {type(idx) for idx in idxs} == {int}
    )
    assert [target.size[::-1] for target in targets] == images.image_sizes
    assert not any(side % (cfg.TRAIN.SIZE_DIVISIBILITY or 1) for side in images.tensors.shape[2:])
    keys = {
        "faster_rcnn": "label bbox",
        "mask_rcnn": "label bbox mask",
        "keypoint_rcnn": "label bbox keypoints",
        "pose_heatmap": "keypoints keypoints_weight label image_id center scale score bbox joints",
        "parsing": "mask parsing label image_id center scale score bbox",
        "densepose": "uv_mask uv label image_id center scale score bbox",
        "imagenet": "label",
        "cifar": "label",
        "reid": "label camera",
        "ssd": "label bbox",
        "mosaic": "label bbox",
        "lvis": "label bbox mask",
        "semseg": "semseg",
    }
    assert targets[0].keys() == keys[name].split()


@pytest.mark.parametrize("name", ["mask_rcnn", "pose_heatmap"])
def test_threads_and_prefetch_change_nothing(name, backend, make_loader, monkeypatch):
    keys = AUGMENTED | RAW_PIXELS
    expected = list(make_loader(name, backend, DATA__LOADER_THREADS=0, DATA__PREFETCH=1, **keys))
    monkeypatch.setattr("pet_loader._plan.recording.Recording.chunk_samples", 9)
    actual = make_loader(name, backend, DATA__LOADER_THREADS=5, DATA__PREFETCH=7, **keys)
    assert_same_batches(actual, expected, levels=rerun_levels(backend))


def test_draws_differ_by_seed_rank_and_epoch(make_loader):
    def sides(**options):
        resize = {"SCALES": [10, 200], "SCALES_SAMPLING": "range"}
        keys = {"TRAIN__RESIZE": resize, "DATA__SAMPLER__ASPECT_RATIO_GROUPING": []}
        return [min(t.size) for _, targets, _ in make_loader(**keys, **options) for t in targets]

    def matches(first, second):
        return sum(a == b for a, b in zip(first, second, strict=True))

    run = sides()
    assert run == sides(MISC__SEED=0) and matches(run, sides(MISC__SEED=1)) < 3
    assert matches(run[:12], run[12:]) < 3 and len(set(run)) > 18
    assert matches(*(sides(options={"rank": rank, "world_size": 2}) for rank in (0, 1))) < 3


def test_a_kept_batch_is_never_overwritten(backend, make_loader):
    kept, copies = [], []
    with make_loader(backend=backend, SOLVER__SCHEDULER__TOTAL_ITERS=30) as loader:
        for step, (images, targets, _) in enumerate(loader):
            if step % 5 == 0:  # views alone must keep the memory
                kept.append([images[-1][:, 2:], targets[0]["bbox"].tensor])
                copies.append([tensor.clone() for tensor in kept[-1]])
    gc.collect()
    list(make_loader(backend=backend, MISC__SEED=5))
    torch.testing.assert_close(kept, copies, atol=0, rtol=0)


def test_recycled_memory_is_padded_again(backend, make_loader):
    keys = {"SOLVER__SCHEDULER__TOTAL_ITERS": 20, "DATA__SAMPLER__ASPECT_RATIO_GROUPING": []}
    for images, _, _ in make_loader(backend=backend, **keys):
        for padded, (height, width) in zip(images.tensors, images.image_sizes, strict=True):
            assert not padded[:, height:].any() and not padded[:, :, width:].any()
        images.tensors.fill_(7)


def test_changing_a_batch_leaves_the_dataset_alone(backend, make_loader):
    loader = make_loader("keypoint_rcnn", backend)
    expected = copy.deepcopy(plain([targets for _, targets, _ in loader]))
    for targets in [*(targets for _, targets, _ in loader), [loader.dataset[0][1]]]:
        for target in targets:
            for tensor in (
                target["bbox"].tensor,
                target["label"].tensor,
                target["keypoints"].keypoints,
            ):
                tensor.fill_(-5)
    torch.testing.assert_close(plain([targets for _, targets, _ in loader]), expected)


def test_second_pass_early_break_and_two_iterators(backend, make_loader):
    loader, levels = make_loader(backend=backend), rerun_levels(backend)
    assert not our_threads()
    expected = list(loader)
    assert not our_threads()
    for _ in loader:
        break
    assert not our_threads()
    assert_same_batches([next(iter(loader))], expected[:1], levels=levels)
    for both in zip(*zip(loader, loader, strict=True), strict=True):
        assert_same_batches(both, expected, levels=levels)
    assert loader.stats()["batches"] == 6 + 1 + 1 + 12


def test_close_ends_running_iterators(backend, make_loader):
    with make_loader(backend=backend, SOLVER__SCHEDULER__TOTAL_ITERS=10**6) as loader:
        batches = iter(loader)
        next(batches)
        assert our_threads()
    assert not our_threads() and not list(islice(batches, 1))


def test_the_process_ends_with_an_iterator_still_running(backend, data_root):
    script = f"""
from pet_loader import *
keys = ["DATA.ROOT", r"{data_root}", "DATA.BACKEND", "{backend}", "TRAIN.BATCH_SIZE", 2]
keys += ["TRAIN.RESIZE.SCALES", 96]
cfg = load_config("configs/mask_rcnn.yaml", keys)
batches = iter(make_train_data_loader(cfg, build_dataset(cfg)))
kept = next(batches)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, timeout=60)
    assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr


def test_resume_gives_the_batches_of_an_unbroken_run(backend, make_loader):
    keys = {"SOLVER__SCHEDULER__TOTAL_ITERS": 7, **AUGMENTED}
    expected = list(make_loader(backend=backend, **keys))
    for stop in 0, 1, 4, 5, 6, 7:  # a pass has 3 or 4 batches
        first = make_loader(backend=backend, **keys)
        head = list(islice(first, stop))
        by_state = make_loader(backend=backend, **keys)
        by_state.load_state_dict(json.loads(json.dumps(first.state_dict())))
        by_iteration = make_loader(backend=backend, options={"start_iter": stop + 1}, **keys)
        assert by_state.state_dict() == by_iteration.state_dict() == first.state_dict()
        for resumed in by_state, by_iteration:
            assert len(resumed) == 7
            assert_same_batches([*head, *resumed], expected, levels=rerun_levels(backend))


@pytest.mark.parametrize("name", ["mask_rcnn", "keypoint_rcnn", "pose_heatmap"])
@pytest.mark.parametrize("position", [0, 3, 99])
def test_a_users_callable_gets_the_same_batches_slowly(name, position, make_cfg, caplog):
    def my_step(image, target):
        return image, target

    cfg = make_cfg(name, **ONE_PASS, **AUGMENTED, **RAW_PIXELS)
    dataset = build_dataset(cfg)
    expected = list(make_train_data_loader(cfg, dataset))
    dataset.transforms.transforms.insert(position, my_step)
    with caplog.at_level(logging.WARNING, "pet_loader"):
        loader = make_train_data_loader(cfg, dataset)
        assert_same_batches(loader, expected, levels=8 if "pose" in name else 1, atol=1e-3)
    assert ["my_step" in record.message for record in caplog.records] == [True]


@pytest.mark.parametrize(
    "name", ["imagenet", "cifar", "reid", "ssd", "mosaic", "semseg", "parsing", "densepose"]
)
@pytest.mark.parametrize("position", [0, 99])
def test_the_other_tasks_are_the_same_sample_by_sample(name, position, make_cfg):
    cfg = make_cfg(name, **ONE_PASS, **RAW_PIXELS)
    dataset = build_dataset(cfg)
    expected = list(make_train_data_loader(cfg, dataset))
    dataset.transforms.transforms.insert(position, lambda *both: both)
    batches = list(make_train_data_loader(cfg, dataset))
    assert_same_batches(batches, expected, levels=1, atol=1e-3)


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize(("dtype", "channels_last"), [("float32", True), ("float16", False)])
@pytest.mark.parametrize("name", ["faster_rcnn", "reid", "cifar"])
def test_dtype_and_memory_format(name, dtype, channels_last, slow, backend, make_cfg):
    def first(**keys):
        one_batch = {"SOLVER__SCHEDULER__TOTAL_ITERS": 1}
        cfg = make_cfg(name, backend, TRAIN__RESIZE__MAX_SIZE=0, **one_batch, **keys)
        dataset = build_dataset(cfg)
        dataset.transforms.transforms += [lambda *both: both] * slow
        return next(iter(make_train_data_loader(cfg, dataset)))[0].tensors

    images = first(DATA__FORMAT__DTYPE=dtype, DATA__FORMAT__CHANNELS_LAST=channels_last)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    assert images.dtype == getattr(torch, dtype) and images.is_contiguous(memory_format=layout)
    torch.testing.assert_close(
        images.float(), first(), rtol=1e-3, atol=1e-3 + rerun_levels(backend)
    )


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("reid", "label camera"),
        ("pose_heatmap", "keypoints keypoints_weight"),
        ("parsing", "parsing mask"),
    ],
)
def test_fixed_size_targets_come_as_one_tensor(name, keys, slow, backend, make_cfg):
    cfg = make_cfg(name, backend, SOLVER__SCHEDULER__TOTAL_ITERS=1)
    dataset = build_dataset(cfg)
    dataset.transforms.transforms += [lambda *both: both] * slow
    targets = next(iter(make_train_data_loader(cfg, dataset)))[1]
    for key in keys.split():
        rows = [
            target[key].tensor[0] if name == "reid" and key == "label" else target[key]
            for target in targets
        ]
        assert torch.equal(targets.stacked(key), torch.stack(rows))
        assert slow or targets.stacked(key).data_ptr() == rows[0].data_ptr()


def test_per_object_targets_cannot_be_stacked(make_loader):
    with pytest.raises(ValueError, match="'label' cannot be stacked"):
        next(iter(make_loader()))[1].stacked("label")


def test_a_users_error_reaches_the_training_thread(make_cfg):
    def broken(image, target):
        raise KeyError("mine")

    cfg = make_cfg()
    dataset = build_dataset(cfg)
    dataset.transforms = t.Compose([broken])
    with pytest.raises(KeyError, match=r"mine'\nWhile loading dataset\[\d+\]"):
        list(make_train_data_loader(cfg, dataset))


def test_subclasses_and_foreign_datasets_keep_their_own_behaviour(make_cfg):
    class Tagged(COCODataset):
        def __getitem__(self, idx):
            image, target, idx = super().__getitem__(idx)
            target.add_extra_data("tag", idx * 10)
            return image, target, idx

    class Dark(t.ToTensor):
        def __call__(self, image, target):
            return super().__call__(image, target)[0] * 0, target

    cfg = make_cfg()
    ours = build_dataset(cfg, False)
    tagged = Tagged(ours.root, ours.ann_file, ["bbox"], {}, ours.transforms)
    assert [ts[0]["tag"] for _, ts, _ in make_test_data_loader(cfg, tagged)] == [0, 10, 20, 30, 40]
    subset = torch.utils.data.Subset(ours, [3, 1])
    assert [idxs for *_, idxs in make_test_data_loader(cfg, subset)] == [(0,), (1,)]
    ours.transforms = Dark()
    assert not any(images.tensors.any() for images, *_ in make_test_data_loader(cfg, ours))


@pytest.mark.parametrize("name", ["mask_rcnn", "pose_heatmap"])
def test_joined_datasets_stay_on_the_fast_path(name, backend, make_cfg, caplog):
    cfg = make_cfg(name, backend, TRAIN__BATCH_SIZE=7, **RAW_PIXELS)
    train = build_dataset(cfg)
    cfg.TRAIN.DATASETS = cfg.TEST.DATASETS
    joined = ConcatDataset([train, build_dataset(cfg)])
    fast = list(make_train_data_loader(cfg, joined))
    assert not caplog.records and max(max(idxs) for *_, idxs in fast) >= len(train)
    train.transforms.transforms.append(lambda *both: both)
    assert_same_batches(fast, make_train_data_loader(cfg, joined), levels=8, atol=1e-3)


@pytest.mark.parametrize("slow", [False, True])
def test_target_forms(slow, backend, make_cfg):
    def first_targets(form):
        cfg = make_cfg("keypoint_rcnn", backend, MODEL__HAS_MASK=True, DATA__FORMAT__TARGET=form)
        dataset = build_dataset(cfg)
        dataset.transforms.transforms += [lambda *both: both] * slow
        _, targets, idxs = next(iter(make_train_data_loader(cfg, dataset)))
        return targets, [dataset.ids[idx] for idx in idxs]

    containers, ids = first_targets("container")
    forms = containers, first_targets("boxlist")[0], first_targets("torchvision")[0], ids
    for container, boxes, fields, image_id in zip(*forms, strict=True):
        assert (type(container), type(boxes), type(fields)) == (ImageContainer, BoxList, dict)
        assert boxes.fields() == ["labels", "masks", "keypoints"]
        assert boxes.get_field("labels").tolist() == [1] * len(container)
        torch.testing.assert_close(plain(boxes), plain(container.to_boxlist()))
        expected = {
            "boxes": boxes.bbox,
            "labels": boxes.get_field("labels"),
            "image_id": torch.tensor(image_id),
            "masks": container["mask"].convert("mask").instances.masks,
            "keypoints": container["keypoints"].keypoints,
        }
        torch.testing.assert_close(plain(fields), plain(expected))


def test_a_negative_divisibility_gives_a_tuple_of_images(backend, make_loader):
    images, targets, _ = next(iter(make_loader(backend=backend, TRAIN__SIZE_DIVISIBILITY=-1)))
    assert type(images) is tuple
    assert [image.shape[:0:-1] for image in images] == [target.size for target in targets]


@pytest.mark.parametrize("name", ["mask_rcnn", "pose_heatmap"])
def test_batches_can_be_pickled(name, make_loader):
    batch = next(iter(make_loader(name)))
    assert_same_batches([pickle.loads(pickle.dumps(batch))], [batch])


def test_epochs_give_all_ranks_one_step_count(make_loader):
    keys = {"SOLVER__SCHEDULER__TOTAL_EPOCHS": 3, "TRAIN__BATCH_SIZE": 12}
    loaders = [make_loader(options={"rank": rank, "world_size": 6}, **keys) for rank in range(6)]
    passes = [len(loader.batch_sampler.batch_sampler) for loader in loaders]
    assert len(set(passes)) > 1
    assert {len(list(loader)) for loader in loaders} == {3 * max(passes)}


def test_the_launchers_shard_is_used_unless_one_is_given(make_loader, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert [idxs for *_, idxs in make_loader(train=False)] == [(3,), (4,), (0,)]
    assert len(make_loader(train=False, options={"world_size": 1})) == 5


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"options": {"rank": 0, "world_size": 3}}, ValueError, r"\(4\) must be divisible.*\(3\)"),
        ({"options": {"rank": 2, "world_size": 2}}, ValueError, "Rank 2 is not one of 2"),
        ({"options": {"start_iter": 0}}, ValueError, "counts from 1"),
        ({"options": {"device": "cuda:99"}}, RuntimeError, "CUDA_VISIBLE_DEVICES"),
        ({"backend": "dali-gpu", "options": {"device": "cpu"}}, RuntimeError, "needs a GPU"),
        ({"MISC__CUDNN": True, "TRAIN__BATCH_SIZE": 64}, ValueError, "12 samples.*no batch of 64"),
        ({"TRAIN__TRANSFORMS": ["resize"]}, ValueError, "Add to_tensor"),
        ({"TRAIN__TRANSFORMS": ["to_tensor", "resize"]}, ValueError, "before ToTensor"),
        ({"TRAIN__TRANSFORMS": ["normalize"]}, ValueError, "after ToTensor"),
        ({"name": "pose_heatmap", "DATA__FORMAT__TARGET": "boxlist"}, ValueError, "FORMAT.TARGET"),
        (
            {"name": "keypoint_rcnn", "TRAIN__TRANSFORMS": ["random_vertical_flip", "to_tensor"]},
            NotImplementedError,
            "vertically",
        ),
    ],
)
def test_bad_settings_fail_when_the_loader_is_built(keys, error, message, make_loader):
    with pytest.raises(error, match=message):
        make_loader(**keys)


def test_an_empty_dataset_is_refused(make_cfg):
    with pytest.raises(ValueError, match="0 samples"):
        make_train_data_loader(make_cfg(), [])
