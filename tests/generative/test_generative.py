"""Image pipelines, on every back end."""

import json

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import work_of
from marks import needs_shared
from openmmlab_helpers import assert_same, block_of, generate, one_by_one, take
from paths import CONFIGS, SHARED
from PIL import Image

from benchmarks.systems import generative as benchmark
from pet_loader import ConfigError
from pet_loader._synthetic.files import write_jpeg
from pet_loader._synthetic.paint import portrait
from pet_loader.generative import (
    Crop,
    DataPreprocessor,
    Flip,
    KeyMapper,
    LoadImageFromFile,
    PackInputs,
    Resize,
    TransformBroadcaster,
    UnpairedImageDataset,
    generate_unpaired,
)
from pet_loader.openmmlab import TRANSFORMS, build_dataloader, load_config, pseudo_collate

SIZES_WH = (40, 30), (21, 37), (9, 5), (64, 64)
LOAD = [{"type": "LoadImageFromFile", "key": "img"}, LoadImageFromFile("gt", channel_order="rgb")]
FACTS = ["img_crop_bbox", "crop_size", "flip_infos", "scale_factor", "gt_shape", "tag"]
BOTH = ["img", "gt"]
PIXELS = np.arange(6 * 8 * 3, dtype=np.uint8).reshape(6, 8, 3)


@pytest.fixture(scope="module")
def unpaired(tmp_path_factory):
    return generate("cyclegan", tmp_path_factory.mktemp("unpaired"))


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("paired"), np.random.default_rng(0)
    for number, size in enumerate(SIZES_WH):
        write_jpeg(root / f"{number}.jpg", portrait(rng, *size, (200, 40, 90)))
    entries = [{"img_path": f"{i}.jpg", "gt_path": f"{3 - i}.jpg", "tag": [i]} for i in range(4)]
    (root / "ann.json").write_text(json.dumps({"metainfo": {}, "data_list": entries}))
    return root


def paired_block(root, *steps, load=LOAD, **pack):
    pipeline = [*load, *steps, {"type": "PackInputs", "meta_keys": FACTS, **pack}]
    dataset = {"type": "BaseDataset", "data_root": root, "ann_file": "ann.json"}
    dataset |= {"data_prefix": {"img_path": "", "gt_path": ""}, "pipeline": pipeline}
    return {"dataset": dataset, "sampler": {"type": "InfiniteSampler"}, "batch_size": 3}


def images(batches):
    each = [image for batch in batches for column in batch["inputs"].values() for image in column]
    return torch.stack(each).cpu().float()


def test_the_shipped_config_gives_normalised_pairs_on_every_back_end(unpaired, backend):
    block = block_of("cyclegan", unpaired, batch_size=4)
    with build_dataloader(block, backend=backend) as loader:
        batch = next(iter(loader))
    assert loader.backend == backend
    difference = (images([batch]) - images(take(one_by_one(block), 1))).abs()
    assert difference.mean() < 1 and difference.max() <= 16
    result = DataPreprocessor(data_keys=["img_horse", "img_zebra"])(batch, training=True)
    horse, zebra = result["inputs"]["img_horse"], result["inputs"]["img_zebra"]
    assert (horse.shape, horse.dtype, horse.device) == (
        (4, 3, 256, 256),
        torch.float32,
        loader.device,
    )
    assert_same(result["data_samples"].img_zebra, zebra)
    for domain, rgb in (horse, (170, 90, 30)), (zebra, (40, 110, 220)):
        centre = (domain[..., 112:144, 112:144].mean((0, 2, 3)).cpu() + 1) * 127.5
        torch.testing.assert_close(centre, torch.tensor(rgb[::-1]).float(), atol=8, rtol=0)


PHOTOGRAPHS = SHARED / "data/generative/unpaired"


@needs_shared(PHOTOGRAPHS)
@pytest.mark.parametrize(("split", "mean", "largest"), [("train", 0.8, 18), ("val", 0, 0)])
def test_the_published_difference_of_dalis_cubic_filter_on_photographs(split, mean, largest):
    pytest.importorskip("nvidia.dali")
    block = block_of("cyclegan", PHOTOGRAPHS, split)
    dali, opencv = (
        images(take(block, 8, 0, name, device="cpu")) for name in ("dali-cpu", "opencv")
    )
    assert (dali - opencv).abs().mean() <= mean and (dali - opencv).abs().max() <= largest


@pytest.mark.parametrize("split", ["train", "val"])
def test_the_gpu_graph_reads_nothing_back(unpaired, split):
    graphs = pytest.importorskip("gpu_graphs")
    work = work_of(build_dataloader(block_of("cyclegan", unpaired, split)), [0, 1])
    assert [len(plan.steps) for plan in work.pixels] == [1, 1]
    graphs.check_ours(graphs.graph_of(work.pixels), plans=2)


STEPS = st.one_of(
    st.builds(
        Flip, st.sampled_from([BOTH, "gt"]), direction=st.sampled_from(["horizontal", "vertical"])
    ),
    st.builds(Crop, st.just(BOTH), st.just((12, 20)), st.booleans(), st.booleans()),
    st.builds(
        lambda size, kind: Resize(BOTH, interpolation=kind, **size),
        st.sampled_from(
            [{"scale": (25, 18)}, {"scale": (-1, 16), "keep_ratio": True}, {"size_factor": 8}]
        ),
        st.sampled_from(["nearest", "bilinear", "bicubic", "area", "lanczos"]),
    ),
    st.just(KeyMapper(mapping={"x": "img"}, remapping={"x": "ref"})),
    st.builds(
        TransformBroadcaster,
        st.just([Crop("img", (7, 9)), Flip("img")]),
        st.just({"img": BOTH}),
        share_random_params=st.booleans(),
    ),
)


@settings(max_examples=30)
@given(steps=st.lists(STEPS, max_size=4))
def test_any_planned_pipeline_gives_what_its_steps_give_one_by_one(paired, steps):
    block = paired_block(paired, *steps)
    with build_dataloader(block, backend="opencv") as loader:
        assert loader.off_fast_path is None
        batch = next(iter(loader))
    assert all(image.is_contiguous() for image in batch["inputs"])
    assert_same([batch], take(one_by_one(block), 1))


@pytest.mark.parametrize(
    ("steps", "levels"),
    [
        ([], 0),
        ([Flip(BOTH), Crop(BOTH, (12, 20), is_pad_zeros=True), Flip("gt", 0.5, "vertical")], 0),
        ([Resize(BOTH, (50, 20), keep_ratio=True), Crop(BOTH, (12, 20))], 1),
        ([Resize(BOTH, (25, 18), interpolation="nearest"), Flip(BOTH)], 0),
        ([Resize(BOTH, (25, 18), backend="pillow")], 2),
    ],
)
def test_images_of_different_sizes_on_every_back_end(paired, backend, steps, levels):
    block = paired_block(paired, *steps)
    levels += 8 * (backend == "dali-gpu")  # its decoder's limit
    assert_same(take(block, 3, 0, backend), take(one_by_one(block), 3), levels)


def test_frames_are_stacked_and_default_collate_stacks_the_batch(paired):
    steps = (
        Resize(BOTH, (8, 6)),
        KeyMapper(mapping={"x": BOTH}, remapping={"x": "img"}),
        Flip("img"),
    )
    block = paired_block(paired, *steps) | {"collate_fn": {"type": "default_collate"}}
    (batch,) = take(block, 1, 0, "opencv")
    assert batch["inputs"].shape == (3, 2, 3, 6, 8)
    assert_same([batch], take(one_by_one(block), 1))


@pytest.mark.parametrize("shared", [True, False])
def test_shared_draws_align_the_images(shared):
    step = TransformBroadcaster(
        [Crop("img", (3, 3)), Flip("img")], {"img": ["a", "b"]}, share_random_params=shared
    )
    pairs = [step({"a": PIXELS, "b": PIXELS}) for _ in range(40)]
    assert all(np.array_equal(pair["a"], pair["b"]) for pair in pairs) == shared
    assert len({pair["a"].tobytes() for pair in pairs}) > 5 and set(pairs[0]) == {"a", "b"}


def test_crops_reach_every_offset_and_flips_have_their_ratio():
    results = [Flip("img", 0.25)(Crop("img", (5, 6))({"img": PIXELS})) for _ in range(400)]
    corners = {tuple(result["img_crop_bbox"][:2]) for result in results}
    assert corners == {(x, y) for x in range(3) for y in range(2)}
    for result in results:
        (x, y, _, _), flip = result["img_crop_bbox"], result["flip_infos"][0]["flip"]
        assert np.array_equal(result["img"], PIXELS[y : y + 5, x : x + 6][:, :: -1 if flip else 1])
    assert 50 < sum(result["flip_infos"][0]["flip"] for result in results) < 150


def test_key_mappers_write_back_only_what_they_are_asked_to():
    def double(results):
        return results | {"x": results.get("x", 0) * 2, "side": 1}

    assert KeyMapper(double, {"x": "a"})({"a": 2}) == {"a": 4}
    assert KeyMapper(double, {"x": "a"}, {"x": "b"})({"a": 2}) == {"a": 2, "b": 4}
    assert KeyMapper(double)({"x": 2}) == {"x": 4, "side": 1}
    assert KeyMapper(double, {"x": ...}, {"x": "b"})({"x": 2}) == {"x": 2, "b": 0}
    assert KeyMapper(None, {"x": "a"}, allow_nonexist_keys=True)({}) == {}
    both = TransformBroadcaster(double, {"x": ["a", "b"]}, {"x": ["c", "d"], "side": "sides"})
    assert both({"a": 1, "b": 2}) == {"a": 1, "b": 2, "c": 2, "d": 4, "sides": [1, 1]}
    with pytest.raises(KeyError, match="KeyMapper needs 'a'"):
        KeyMapper(double, {"x": "a"})({})
    with pytest.raises(ValueError, match="must not return None"):
        KeyMapper(lambda results: None)({})
    with pytest.raises(ValueError, match="one length"):
        TransformBroadcaster(double, {"x": ["a"], "y": ["a", "a"]})({"a": 1})


def test_loading_keeps_what_the_file_has_on_request(tmp_path):
    rgba = np.dstack([PIXELS, PIXELS[..., :1]])
    Image.fromarray(rgba).save(path := tmp_path / "a.png")
    results = LoadImageFromFile("gt", "unchanged", save_original_img=True)({"gt_path": [path] * 2})
    assert results["ori_gt_shape"] == [(6, 8, 4)] * 2
    assert_same(results["ori_gt"], [rgba[..., [2, 1, 0, 3]]] * 2)
    assert PackInputs()(results)["data_samples"].gt_img.shape == (2, 4, 6, 8)
    luma = LoadImageFromFile("gt", to_y_channel=True)({"gt_path": path})["gt"][..., 0]
    grey = cv2.cvtColor(PIXELS, cv2.COLOR_RGB2GRAY)
    assert np.abs(luma - (16 + grey * (219 / 255))).max() <= 1


@pytest.mark.parametrize(
    ("cfg", "message"),
    [
        ({"type": "Resize"}, "either scale or size_factor"),
        ({"type": "Resize", "scale": [8, 0]}, "Resize's scale takes"),
        ({"type": "Resize", "scale": [8, -1]}, "needs keep_ratio"),
        ({"type": "Resize", "scale": 2, "max_size": 9}, "max_size with size_factor"),
        ({"type": "Resize", "scale": 2, "interpolation": "cubic"}, "one of nearest"),
        ({"type": "Crop", "keys": "a", "crop_size": 8}, "crop_size takes 2 values"),
        ({"type": "Flip", "keys": "a", "flip_ratio": 2}, "from 0 to 1"),
        ({"type": "LoadImageFromFile", "key": "a", "backend_args": {"backend": "s3"}}, "URLs"),
        ({"type": "KeyMapper", "remapping": {}, "auto_remap": True}, "not both"),
    ],
)
def test_bad_settings_are_named(cfg, message):
    with pytest.raises(ConfigError, match=message):
        TRANSFORMS.build(cfg)


def test_a_missing_key_is_an_error_when_the_loader_is_built(paired):
    with pytest.raises(KeyError, match="Crop needs 'imgs'"):
        build_dataloader(paired_block(paired, Crop("imgs", "(4, 4)")))


def test_the_folders_of_unpaired_images(tmp_path):
    generate_unpaired(tmp_path, train=3, test=2, size_wh=(8, 8))
    for name in (
        "trainB/sub/x.PNG",
        "trainB/10.jpg",
        "trainB/._a.jpg",
        "trainB/a.txt",
        "testB/9.jpg",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    train = UnpairedImageDataset(tmp_path, [], domain_a="horse")
    assert [path[len(f"{tmp_path}/trainB/") :] for path in train.paths_b[3:]] == [
        "10.jpg",
        "sub/x.PNG",
    ]
    assert len(train) == 5 and train[4]["img_horse_path"] == train.paths_a[1]
    assert {train[0]["img_B_path"] for _ in range(200)} == set(train.paths_b)
    test = UnpairedImageDataset(tmp_path, [], test_mode=True)
    assert test[2] == {"img_A_path": test.paths_a[0], "img_B_path": test.paths_b[2]}
    with pytest.raises(FileExistsError, match="trainA"):
        generate_unpaired(tmp_path)
    with pytest.raises(FileNotFoundError, match="trainA/trainA' not found"):
        UnpairedImageDataset(tmp_path / "trainA", [])
    for path in (tmp_path / "testA").iterdir():
        path.unlink()
    with pytest.raises(FileNotFoundError, match="testA' has no image"):
        UnpairedImageDataset(tmp_path, [], test_mode=True)


def test_a_file_that_is_rewritten_is_read_again(tmp_path):
    generate_unpaired(tmp_path, train=1, test=0, size_wh=(8, 8))
    block = block_of("cyclegan", tmp_path)
    loader = build_dataloader(block, 0, "opencv")
    write_jpeg(tmp_path / "trainA/000000.jpg", PIXELS)
    with loader:
        assert_same([next(iter(loader))], take(one_by_one(block), 1))


def test_the_baseline_does_the_same_work(tmp_path, monkeypatch):
    raw, cpu = load_config(CONFIGS / "cyclegan.yaml"), torch.device("cpu")
    options = {"scratch": tmp_path / "scratch", "batch_size": 2, "threads": 1}
    with pytest.raises(FileNotFoundError, match="trainA"):
        benchmark.prepare(raw, data_root=tmp_path, **options)
    generate_unpaired(tmp_path / "unpaired", train=1, test=0, size_wh=(64, 64))
    monkeypatch.setattr(benchmark, "ENTRIES", 4)
    cfg, _, samples, batch_size = benchmark.prepare(raw, data_root=tmp_path, **options)
    assert (samples, batch_size) == (4, 2)
    assert next(benchmark.ours(cfg, "opencv", cpu)) == next(benchmark.baseline(cfg, cpu)) == 2

    # With the largest offset and a certain flip, both must make the same tensors.
    dataset = cfg["train_dataloader"]["dataset"]
    monkeypatch.setattr(np.random, "randint", lambda low, high: high - 1)
    monkeypatch.setattr("pet_loader._base.draws.Draws.uniform", lambda s: s._keys * 0 + 0.9999)
    dataset["pipeline"][3]["flip_ratio"] = dataset["pipeline"][4]["flip_ratio"] = 1
    theirs = pseudo_collate([benchmark.Unpaired(dataset)[0]] * 2)
    inputs, fields = benchmark.preprocess(cfg["data_preprocessor"], theirs, cpu)
    (batch,) = take(cfg["train_dataloader"], 1, 0, "opencv")
    ours = DataPreprocessor(data_keys=list(fields))(batch, training=True)
    assert_same([ours["inputs"], dict(ours["data_samples"].items())], [inputs, fields], 1e-6)
