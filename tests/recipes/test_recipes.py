"""The shipped recipes as wholes: against their oracles, across back ends, and through a run."""

import json
import random
from collections import Counter, defaultdict
from itertools import islice

import numpy as np
import pytest
import torch
from coco_scores import coco_scores
from comparing import assert_levels, assert_same_batches, plain
from loading import CPU, RAW_PIXELS, OneByOne, work_of
from paths import RECIPES
from torch_data import folder
from torchvision.transforms import v2

import pet_loader
from benchmarks.baselines.pet import sample_order
from benchmarks.gpu import steps as gpu_steps
from benchmarks.oracles import oracle_batches
from dali_pipes.kernels.pixels import finish_with_kernels
from pet_loader import ConfigError, ImageError, build_dataset, make_train_data_loader
from pet_loader import transforms as t
from pet_loader._synthetic import COLOURS_RGB, generate_coco

WITH_ORACLES = [name for name in RECIPES if name != "reid_pk"]
ENDLESS = {"SOLVER__SCHEDULER__TOTAL_ITERS": 10**4}


def measures(image, target):
    """Returns some numbers that describe a sample."""
    found = dict(enumerate(image.mean((1, 2)).tolist())) | {"spread": float(image.std())}
    if "boxes" in target:
        boxes = target["boxes"].float()
        found |= {"boxes": len(boxes), "width": image.shape[2]}
        sides, centres = boxes[:, 2:] - boxes[:, :2], boxes[:, 2:] + boxes[:, :2]
        found |= dict(zip("wh", sides.sum(0).tolist(), strict=True))
        found |= dict(zip("xy", centres.sum(0).tolist(), strict=True))
    if "masks" in target:
        found["mask area"] = float(target["masks"].sum())
    if "soft_label" in target:
        found["weight"] = float(target["soft_label"].max())
    if "keypoints_weight" in target:
        maps = target["keypoints_x"] if "keypoints_x" in target else target["keypoints"].sum(1)
        columns = torch.arange(maps.shape[1]) - maps.shape[1] / 2
        found["weights"] = float(target["keypoints_weight"].sum())
        found |= {"heat": float(maps.sum()), "reach": float((maps * columns.abs()).sum())}
    return found


def as_dict(target):
    if "bbox" not in target or "center" in target:
        return dict(target.items())
    masks = {"masks": target["mask"].instances.masks} if "mask" in target else {}
    return {"boxes": target["bbox"].bbox, **masks}


def batch_means(batches, count):
    columns = defaultdict(list)
    for images, targets in islice(batches, count):
        samples = [measures(*pair) for pair in zip(images, targets, strict=True)]
        for key in samples[0]:
            columns[key].append(np.mean([sample[key] for sample in samples]))
    return {key: np.array(values) for key, values in columns.items()}


@pytest.mark.parametrize("name", WITH_ORACLES)
def test_a_recipe_has_its_oracles_distribution(make_cfg, name):
    cfg, count = make_cfg(name, **ENDLESS, TRAIN__LAST_STAGE__EPOCH=10**4), 64
    dataset = build_dataset(cfg)
    with make_train_data_loader(cfg, dataset) as loader:
        ours = batch_means(((x.tensors, map(as_dict, y)) for x, y, _ in loader), count)
    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    cfg.DATA.LOADER_THREADS = 0
    theirs = batch_means(oracle_batches(cfg, dataset, sample_order(cfg, dataset, 1), CPU), count)
    assert ours.keys() == theirs.keys() and len(ours) > 4
    for key, values in ours.items():
        error = np.sqrt((values.var() + theirs[key].var()) / count)
        assert abs(values.mean() - theirs[key].mean()) <= 4 * error, key


@pytest.mark.parametrize("name", RECIPES)
def test_all_back_ends_agree(make_cfg, make_loader, backend, name):
    keys = RAW_PIXELS | {"SOLVER__SCHEDULER__TOTAL_ITERS": 2, "TRAIN__RANDOM_ERASING__PROB": 0}
    loader = make_loader(name, backend, **keys)
    if backend == "opencv":  # against the steps called sample by sample
        cfg = make_cfg(name, **keys)
        other = make_train_data_loader(cfg, OneByOne(build_dataset(cfg)))
    else:
        other = make_loader(name, options={"device": CPU}, **keys)
    assert loader.off_fast_path is None
    for (images, targets, idxs), (expected, others, wanted) in zip(loader, other, strict=True):
        assert idxs == wanted
        torch.testing.assert_close(plain(targets), plain(others), atol=2e-3, rtol=0)
        # Solarising, equalising and posterising turn one level's difference into many.
        worst = 255 if name == "deit" else 24
        assert_levels(images.tensors.cpu(), expected.tensors, mean=1, worst=worst)


@pytest.mark.parametrize("name", RECIPES)
def test_launches_do_not_grow_with_the_batch(make_loader, name):
    loader, counts = make_loader(name), []
    for size in 150, 300:
        work, launches = work_of(loader, np.arange(size) % len(loader.dataset)), []

        def launch(kernel, *_, launches=launches):
            launches.append(kernel)

        begun = work.pixels[0].for_dali()
        if begun.is_ragged:
            finish_with_kernels(work.pixels[0], begun, torch.empty(1, dtype=torch.uint8), launch)
        loaded = [load() for load in work.targets.tasks(kernels=True)]
        images = [torch.empty(work.pixels[0].shape)]
        work.targets.on_device(loaded, images, CPU, launch)
        counts.append(Counter(launches))
    assert counts[0] == counts[1] and 0 < counts[0].total() < 25


def test_pasted_masks_lie_on_their_objects_colours(make_loader):
    loader, seen = make_loader("lsj_copy_paste", **RAW_PIXELS), 0
    ids = loader.dataset.contiguous_id_to_category_id
    for images, targets, _ in loader:
        for image, target in zip(images.tensors.flip(1), targets, strict=True):
            pairs = zip(
                target["mask"].instances.masks, target["label"].tensor.tolist(), strict=True
            )
            for mask, label in (
                (mask, label) for mask, label in pairs if mask.sum() > 60 and label
            ):
                colour = image[:, mask.bool()].median(dim=1).values
                assert (colour - torch.tensor(COLOURS_RGB[ids[label]])).abs().max() < 25
                seen += 1
    assert seen > 10


@pytest.mark.parametrize("wrap", [lambda dataset: dataset, OneByOne])
def test_a_stage_begins_exactly_at_its_epoch(make_cfg, wrap):
    late = {"RESIZE_BATCH": {"SIDES": [160]}}
    keys = {"TRAIN__LAST_STAGE__EPOCH": 2, "TRAIN__LAST_STAGE__SETTINGS": late}
    cfg = make_cfg("rtdetr", **keys, SOLVER__SCHEDULER__TOTAL_ITERS=9, DATA__PREFETCH=8)
    dataset = wrap(build_dataset(cfg))
    per_epoch = -(-len(dataset) // 4)
    with make_train_data_loader(cfg, dataset) as loader:
        sides = [set(images.image_sizes) for images, _, _ in loader]
        assert {len(sizes) for sizes in sides} == {1} and len(set.union(*sides)) > 2
        assert [sizes == {(160, 160)} for sizes in sides] == [i >= 2 * per_epoch for i in range(9)]
        loader.set_epoch(1)
        assert next(iter(loader))[0].image_sizes[0] == (160, 160)


@pytest.mark.parametrize("name", RECIPES)
def test_a_resume_goes_on_with_the_same_batches(make_loader, name):
    keys = {"TRAIN__LAST_STAGE__EPOCH": 1}
    whole, begun, resumed = (make_loader(name, **keys) for _ in range(3))
    list(islice(begun, 2))
    resumed.load_state_dict(json.loads(json.dumps(begun.state_dict())))
    assert_same_batches(resumed, list(whole)[2:])


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("yolox", {"TRAIN__LAST_STAGE__EPOCH": 3}),
        ("deit", {"TRAIN__MIX_BATCH__PROB": 0.5}),
        ("reid_pk", {"DATA__SAMPLER__INSTANCES": 1}),
        ("pose_heatmap", {"TRAIN__USE_HALF_BODY": True}),
    ],
)
def test_another_recipes_state_is_refused(make_loader, name, change):
    with pytest.raises(ValueError, match="another run"):
        make_loader(name, **change).load_state_dict(make_loader(name).state_dict())


def test_ranks_give_a_batch_one_size(make_loader):
    ranks = [make_loader("rtdetr", options={"rank": i, "world_size": 2}) for i in (0, 1)]
    first, second = ([images.image_sizes for images, _, _ in loader] for loader in ranks)
    assert first == second


@pytest.mark.parametrize("name", ["yolox", "lsj_copy_paste"])
def test_a_bad_image_that_is_drawn_in_is_named_or_replaced(make_cfg, tmp_path, name):
    generate_coco(tmp_path, train=12, val=1)
    (tmp_path / "coco/train2017/000000000002.jpg").write_bytes(b"")
    cfg = make_cfg(name, DATA__ROOT=tmp_path, SOLVER__SCHEDULER__TOTAL_ITERS=15)
    dataset = build_dataset(cfg)
    others = torch.utils.data.Subset(dataset, [0, *range(2, len(dataset))])
    with pytest.raises(ImageError, match="000000000002"):
        list(make_train_data_loader(cfg, dataset))
    cfg.DATA.ON_BAD_IMAGE, cfg.DATA.MAX_BAD_SHARE = "skip", 0.5
    with pytest.warns(UserWarning, match="000000000002"):
        assert len(list(make_train_data_loader(cfg, dataset))) == 15
    cfg.DATA.ON_BAD_IMAGE = "error"
    assert len(list(make_train_data_loader(cfg, others))) == 15  # a split lends only its own


@pytest.mark.parametrize("name", ["detr", "vitpose"])
def test_images_come_as_bytes_or_bfloat16(make_cfg, make_loader, backend, name):
    def first(dtype, **keys):
        keys |= {"SOLVER__SCHEDULER__TOTAL_ITERS": 1, "TRAIN__BATCH_SIZE": 2}
        return next(iter(make_loader(name, backend, DATA__FORMAT__DTYPE=dtype, **keys)))[0].tensors

    levels = first("float32", **RAW_PIXELS | {"DATA__FORMAT__IMAGE": "rgb255"})
    assert first("uint8").dtype == torch.uint8
    assert_levels(first("uint8").cpu(), levels.cpu(), mean=0.5, worst=1)
    assert torch.equal(first("bfloat16"), first("float32").bfloat16())


@pytest.mark.parametrize("wrap", [lambda dataset: dataset, OneByOne])
def test_normalised_images_are_no_bytes(make_cfg, wrap):
    cfg = make_cfg("detr", DATA__FORMAT__DTYPE="uint8")
    assert next(iter(make_train_data_loader(cfg, wrap(build_dataset(cfg)))))[0].tensors.max() > 99
    with pytest.raises(ConfigError, match="8-bit levels"):
        next(iter(make_train_data_loader(cfg, wrap(build_dataset(make_cfg("detr"))))))


@pytest.mark.parametrize(
    ("name", "kind"),
    [("yolox", "bbox"), ("lsj_copy_paste", "segm"), ("vitpose", "keypoints"), ("rtdetr", "bbox")],
)
def test_true_targets_go_back_to_their_annotations(make_loader, name, kind):
    keys = {"TEST__EFFICIENT_DET_RESIZE_CROP__SIZE": 640} if kind == "segm" else {}
    loader, results = make_loader(name, train=False, **keys), []
    for batch in loader:
        predictions = [true_prediction(target) for target in batch[1]]
        results += pet_loader.to_coco_results(loader.dataset, batch, predictions, kind)
    assert coco_scores(loader.dataset, results, kind)[2] == pytest.approx(100)
    if kind != "segm":
        first = next(result for sample in results for result in sample)
        annotations = loader.dataset.coco.imgToAnns[first["image_id"]]
        is_place = np.arange(len(first[kind])) % 3 < 2 if kind == "keypoints" else True
        shown = [np.flatnonzero(np.multiply(each[kind], is_place)) for each in annotations]
        errors = [
            np.subtract(a[kind], first[kind])[at] for a, at in zip(annotations, shown, strict=True)
        ]
        assert min(np.abs(error).max(initial=0) for error in errors if len(error)) < 1e-2


def true_prediction(target):
    if "joints" in target:
        return {"keypoints": target["joints"], "scores": torch.ones(())}
    masks = {"masks": target["mask"].convert("mask").instances.masks} if "mask" in target else {}
    ones = torch.ones(len(target))
    return {"boxes": target["bbox"].bbox, "labels": target["label"].tensor, "scores": ones, **masks}


@pytest.mark.parametrize("name", RECIPES)
def test_preview_check_and_gpu_check_cover_a_recipe(make_loader, name):
    loader = make_loader(name)
    assert np.ptp(np.asarray(pet_loader.preview(loader, count=2, height=32))) > 100
    assert pet_loader.check(loader).total("error") == 0
    assert f"recipe/{name}" in gpu_steps.STEPS


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"TRAIN__LAST_STAGE__WITHOUT": ["zoomout"]}, "zoomout.*Did you mean zoom_out"),
        ({"TRAIN__LAST_STAGE__SETTINGS": {"ZOOM_OUT": {"P": 1}}}, r"ZOOM_OUT\.P is no key"),
        ({"TRAIN__LAST_STAGE__SETTINGS": {"ZOOM_OUT": {"PROB": 2}}}, r"SETTINGS\.ZOOM_OUT\.PROB"),
        ({"TRAIN__LAST_STAGE__WITHOUT": ["normalize"]}, "same in all epochs"),
        ({"TRAIN__TRANSFORMS": ["half_body"], "TRAIN__LAST_STAGE__EPOCH": None}, "whole images"),
        ({"TRAIN__ZOOM_OUT__SIDE_RANGE": [3, 2]}, "TRAIN.ZOOM_OUT: .* a low number and then"),
    ],
)
def test_a_faulty_setting_is_named(make_cfg, keys, message):
    with pytest.raises(ConfigError, match=message):
        pet_loader.build_transforms(make_cfg("rtdetr", **keys))


@pytest.mark.parametrize("workers_do_it", [False, True])
def test_stages_batch_sizes_and_mixes_work_in_a_data_loader(root, workers_do_it):
    stages = t.Stage([t.ResizeBatch([8, 12, 16])], stop=1), t.Stage([t.ResizeBatch(20)], start=1)
    own = [v2.Lambda(lambda image: image)] * workers_do_it
    dataset = folder(root, v2.Compose([*stages, *own, v2.ToImage()]))
    loader = pet_loader.DataLoader(dataset, 2, sampler=[0, 2] * 9, seed=0, adapter=t.MixBatch(2))
    assert (loader.off_fast_path is not None) == workers_do_it
    assert {images.shape[3] for images, _ in loader} == {8, 12, 16}
    batches = list(loader)
    assert {images.shape[3] for images, _ in batches} == {20}
    assert len({float(soft[0, 0]) for _, soft in batches}) > 5


@pytest.mark.parametrize("step", ["half_body", "random_box", "scale", "rotate"])
def test_a_region_cannot_change_after_its_crop(make_loader, step):
    with pytest.raises(ConfigError, match="must come before Affine"):
        make_loader("vitpose", TRAIN__INSTANCE_TRANSFORMS=["affine", step])


def test_a_pose_recipe_can_do_without_mirrors(make_loader):
    def mirrored(**keys):
        loader = make_loader("vitpose", TRAIN__RANDOM_BOX__DEGREES=0, **keys)
        hips = torch.cat([targets.stacked("joints")[:, 11:13] for _, targets, _ in loader])
        return hips[hips[..., 2].all(dim=1), :, 0]

    assert not torch.equal(mirrored(), mirrored(TRAIN__USE_FLIPPED=False))


def test_a_stage_beyond_the_schedule_is_a_warning(make_loader):
    with pytest.warns(pet_loader.DataWarning, match="ends before the last stage"):
        make_loader("yolox")
