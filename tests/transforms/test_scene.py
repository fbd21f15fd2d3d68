"""What a user's planned transform can see and do, and what it is refused."""

import re

import numpy as np
import pytest
import torch
from comparing import assert_levels, assert_same_batches, rgb
from draws import planned
from loading import Fixed, first_work, load_all
from painted import KINDS, SIZES, painted_dataset, write_painted
from paths import ROOT
from PIL import Image, ImageOps
from small_data import pattern, small_coco, write_coco

from pet_loader import ConfigError, make_train_data_loader
from pet_loader import transforms as t
from pet_loader._plan import geometry
from pet_loader.datasets import COCODataset, COCOInstanceDataset


class Planning(t.Transform):
    def __init__(self, write):
        self.write = write

    def plan(self, scene, draws):
        self.write(scene, draws)


def dataset_of(folder, *steps, kinds=("bbox", "mask"), count=4):
    files = write_coco(folder, small_coco([(64, 48)] * count))
    return COCODataset(*files, kinds, {}, t.Compose([*steps, t.ToTensor()]))


def test_a_scene_shows_the_kept_objects_of_its_rows_as_they_are_now(tmp_path):
    seen = []

    def look(scene):
        scene.resize(scene.size_wh * (1 + np.arange(len(scene)))[:, None])
        scene.keep(scene.box_rows != 2)
        part = scene.where(np.arange(len(scene)) > 0)
        part.size_wh[:] = part.boxes[:] = 0  # copies
        seen[:] = len(part), part.size_wh, part.boxes, part.box_rows, part.labels

    targets = load_all(dataset_of(tmp_path, Fixed(look)), "opencv")[0][1]
    assert [len(target) for target in targets] == [1, 1, 0, 1]
    expected = (
        3,
        [[128, 96], [192, 144], [256, 192]],
        [[16, 20, 60, 68], [32, 40, 120, 136]],
        [0, 2],
        [0, 0],
    )
    np.testing.assert_equal(seen, list(expected))


def test_solarize_is_pillows(backend, tmp_path):
    (((image, *_), _, _),) = load_all(
        dataset_of(tmp_path, Fixed(lambda s: s.colour("solarize", 99))), backend
    )
    assert_levels(
        rgb(image), ImageOps.solarize(Image.fromarray(pattern(64, 48)), 99), mean=0, worst=0
    )


@pytest.mark.parametrize(
    ("corner", "box", "area", "keypoints"),
    [
        ((20, 0), [8, 10, 20, 34], 12 * 24, 10),  # the right side is covered
        ((20, 20), [8, 10, 30, 34], 22 * 24 - 10 * 14, 10),  # a corner
        ((0, 0), None, 0, 0),
        ((64, 0), [8, 10, 30, 34], 22 * 24, 17),
    ],
)
def test_what_an_opaque_paste_covers_is_taken_from_the_targets(
    corner, box, area, keypoints, tmp_path
):
    def cover(scene, draws):
        others = scene.others(1, draws)
        others.keep(False)
        scene.paste(others, at=corner)

    dataset = dataset_of(tmp_path, Planning(cover), kinds=["mask", "keypoints"], count=1)
    for target in load_all(dataset, "opencv")[0][1][0], dataset[0][1]:
        assert target["bbox"].tensor.tolist() == ([box] if box else [])
        assert target["mask"].convert("mask").instances.masks.sum() == area
        assert (target["keypoints"].keypoints[..., 2] > 0).sum() == keypoints


def test_others_that_do_not_show_are_not_read(tmp_path):
    def choose(scene, draws):
        others = scene.others(3, draws)
        which = np.arange(len(others)) % 3
        scene.paste(others.where(which == 0), at=(0, 48))
        scene.paste(others.where(which == 1), at=(9, 9))

    (program,) = first_work(dataset_of(tmp_path, Planning(choose)), 4).pixels
    assert np.diff(program.starts).tolist() == [2] * 4 and program.most_sources == 4


def test_others_can_have_others_and_other_filters(backend, tmp_path):
    def nest(scene, draws):
        scene.resize((90, 70))
        others = scene.others(1, draws)
        t.Mosaic().plan(others, draws)
        others.resize((40, 30), "lanczos")
        scene.paste(others, at=(5, 6))

    dataset = dataset_of(tmp_path, Planning(nest))
    batches = load_all(dataset, backend, batch_size=1)
    assert_same_batches(batches, load_all(dataset, "opencv", batch_size=1), levels=5)
    assert all(len(targets[0]) > 2 for _, targets, _ in batches)


def test_only_shown_pixels_are_coloured_unless_the_mean_counts():
    def kinds(jitter):
        steps = planned(t.Resize(99, None), jitter, t.RandomResizedCrop(9)).steps
        return [(type(step).__name__, getattr(step, "crops", None)) for step in steps]

    assert kinds(t.ColorJitter(0.5))[:2] == [("Window", True), ("Recolour", None)]
    assert kinds(t.ColorJitter(0.5, 0.5))[:3] == [
        ("Window", False),
        ("Recolour", None),
        ("Window", True),
    ]


@pytest.mark.parametrize(
    "write",
    [
        lambda scene, draws: (draws.uniform() < 0.9).any() and scene.mirror(),
        lambda scene, draws: scene.crop(0, 9, fill=len(scene)),
        lambda scene, draws: scene.colour("hue" if len(scene) else "contrast", 0.1),
    ],
)
def test_calls_that_depend_on_the_draws_are_an_error_on_every_back_end(write, backend, tmp_path):
    dataset = dataset_of(tmp_path, t.Resize(50, None), Planning(write), t.Resize(40, None))
    with pytest.raises(ConfigError, match=r"Planning calls \w+ depends on .* scene\.where"):
        load_all(dataset, backend)


def test_calls_may_change_with_a_setting_in_the_middle_of_a_run(backend, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "pet_loader._plan.recording.Recording.chunk_samples", 7
    )  # so that it falls inside a run

    class Later(t.Transform):
        is_on = False

        def plan(self, scene, draws):
            if self.is_on:
                scene.mirror(vertically=True)

    cfg = {
        "TRAIN": {"BATCH_SIZE": 1},
        "SOLVER": {"SCHEDULER": {"TOTAL_ITERS": 150}},
        "DATA": {"BACKEND": backend},
    }
    cfg["TRAIN"]["SIZE_DIVISIBILITY"] = 0
    step, flipped = Later(), []
    for images, (target,), _ in make_train_data_loader(cfg, dataset_of(tmp_path, step)):
        step.is_on = True
        flipped.append(target["bbox"].tensor[0, 1].item() == 14)
        np.testing.assert_array_equal(
            rgb(images.tensors[0]), pattern(64, 48)[:: -1 if flipped[-1] else 1]
        )
    assert flipped == sorted(flipped) and flipped[-1] and not flipped[0]


def test_a_users_setting_changes_the_very_next_batch(tmp_path):
    class Sized(t.Transform):
        def __init__(self, side, inner):
            self.side, self.inner = side, inner

        def plan(self, scene, draws):
            scene.resize(self.side)
            self.inner.plan(scene, draws)

    affine = t.RandomAffine(0)
    step = Sized(20, t.Compose([affine]))
    with make_train_data_loader({"TRAIN": {"BATCH_SIZE": 1}}, dataset_of(tmp_path, step)) as loader:
        sizes = (targets[0].size for _, targets, _ in loader)
        assert next(sizes) == (20, 20)
        step.side = 30
        assert next(sizes) == (30, 30)
        affine.size = 40
        assert next(sizes) == (40, 40)


def test_a_plan_that_needs_rows_says_so_when_the_loader_is_built(tmp_path):
    with pytest.raises(IndexError) as caught:
        first_work(dataset_of(tmp_path, Fixed(lambda scene: scene.size_wh[0])), 1)
    assert "without rows" in caught.value.__notes__[0]


def used_twice(scene, draws):
    scene.paste(others := scene.others(1, draws))
    others.mirror()


def everyones_others(scene, draws):
    scene.where(np.arange(len(scene)) == 0).paste(scene.others(1, draws))


@pytest.mark.parametrize(
    ("write", "said"),
    [
        (lambda s, d: s.resize(s.size_wh / 7), "resize's size_wh takes whole pixels"),
        (lambda s, d: s.resize(0), "at least 1"),
        (lambda s, d: s.resize(np.full(len(s), 9)), r"shape \(rows, 2\)"),
        (lambda s, d: s.resize(9, "area"), "interpolation takes one of"),
        (lambda s, d: s.crop(np.nan, 9), "origin_xy takes finite"),
        (lambda s, d: s.crop(0, 9, fill=0.5), "fill"),
        (lambda s, d: s.pad(1, s.size_wh), "holds the picture"),
        (lambda s, d: s.warp([[-1, 0, 64], [0, 1, 0]]), "neither mirrors"),
        (lambda s, d: s.warp(np.eye(3)), r"\(2, 3\) for all"),
        (lambda s, d: s.colour("hue", 30), "turns"),
        (lambda s, d: s.colour("contrast", -1), "at least 0"),
        (
            lambda s, d: s.where(np.arange(len(s)) > 0).colour("hue", d.uniform(0, 0.1)),
            r"draws\.where",
        ),
        (lambda s, d: s.colour("blur", 1), "op takes one of brightness"),
        (lambda s, d: s.where(np.arange(len(s))), "booleans"),
        (lambda s, d: s.keep([True]), r"shape \(boxes\)"),
        (lambda s, d: s.others(0, d), "count"),
        (lambda s, d: s.where(np.arange(len(s)) > 0).others(1, d), r"draws\.where"),
        (lambda s, d: s.paste(s), "others that this scene's rows have drawn"),
        (lambda s, d: s.paste(s.others(1, d), weight=1), "weight"),
        (lambda s, d: t.Compose([print]).plan(s, d), "print is not a Transform"),
        (everyones_others, "others that this scene's rows have drawn"),
        (used_twice, "after it has pasted them"),
    ],
)
def test_misuse_names_the_argument_and_the_cause(write, said, tmp_path):
    with pytest.raises(ConfigError, match=said):
        first_work(dataset_of(tmp_path, Planning(write)), 4)


@pytest.mark.parametrize(
    "write", [lambda s, d: s.resize(9), lambda s, d: s.mirror(), t.Mosaic().plan]
)
def test_top_down_samples_take_no_other_geometry(write, tmp_path):
    dataset = COCOInstanceDataset(
        *write_coco(tmp_path, small_coco()), ["bbox"], {}, Planning(write)
    )
    with pytest.raises(ConfigError, match="top-down"):
        dataset[0]


MOVES = {
    geometry.Move.RESIZE: lambda s, d: s.resize(50),
    geometry.Move.MIRROR_X: lambda s, d: s.mirror(),
    geometry.Move.MIRROR_Y: lambda s, d: s.mirror(vertically=True),
    geometry.Move.CROP: lambda s, d: s.crop(9, 50),
    geometry.Move.WARP: lambda s, d: s.warp([[1, 0.2, 0], [0, 1, 5]]),
    geometry.Move.PASTE: lambda s, d: s.paste(s.others(1, d), at=20),
    geometry.Move.BLEND: lambda s, d: s.paste(s.others(1, d), weight=0.5),
}
REFUSED = {("MIRROR_Y", "keypoints"), ("MIRROR_Y", "uv"), ("BLEND", "semseg")}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_painted(tmp_path_factory.mktemp("painted"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("move", geometry.Move, ids=lambda move: move.name)
def test_every_move_changes_every_kind_of_target_or_raises(move, kind, root):
    def values(*steps):
        entry = load_all(painted_dataset(root, steps, [kind]), "opencv")[0][1][0][kind]
        if kind == "uv":
            return entry.size, *entry.to_tensors()
        name = {"bbox": "tensor", "mask": "vertices"}.get(kind, kind)
        return entry.size, getattr(getattr(entry, "instances", entry), name)

    if (move.name, kind) in REFUSED:
        with pytest.raises((ConfigError, NotImplementedError), match=r"vertically|cannot blend"):
            values(Planning(MOVES[move]))
        return
    (size, *moved), (size_before, *before) = values(Planning(MOVES[move])), values()
    is_in_its_box = kind == "uv" and move.name == "RESIZE"
    assert size != size_before if is_in_its_box else not all(map(torch.equal, moved, before))


def test_the_manuals_transform_runs_on_every_back_end(backend, root):
    page, names = (ROOT / "docs/transforms.md").read_text(), {}
    (example,) = re.findall(r"```python\n(import numpy.*?)```", page, re.DOTALL)
    exec(example, names)
    dataset = painted_dataset(root, [names["DimAndPad"](0.7)])
    batches = load_all(dataset, backend)
    assert_same_batches(batches, load_all(dataset, "opencv"), levels=1)
    assert 0 < sum(target.size not in SIZES for target in batches[0][1]) < len(SIZES)
