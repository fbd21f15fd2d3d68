"""`pet-loader preview` shows the pixels as they were, and the targets where they lie."""

import errno

import numpy as np
import pytest
from commands import command, generated_for
from comparing import assert_levels
from paths import CONFIGS, PET_CONFIGS
from PIL import Image
from small_data import pattern, small_coco, write_coco

from pet_loader._synthetic import ADE_RGB, COLOURS_RGB
from pet_loader.cli._systems import open_config
from pet_loader.cli._tile import LEFT, RIGHT, colour_of
from pet_loader.tracking._synthetic import TARGET_RGB

SMALL = "TRAIN.BATCH_SIZE", 2, "TEST.IMS_PER_GPU", 2


def first_sample(config, *overrides, height, training=True, backend=None):
    """Returns the first tile's pixels, and its batch."""
    system = open_config(CONFIGS / f"{config}.yaml", list(map(str, overrides)))
    with system.loader(training=training, backend=backend) as loader:
        batch = next(iter(loader))
        return np.asarray(next(system.tiles(loader, batch, height)).image).astype(int), batch


def near(pixels, colour, levels=0):
    return np.abs(pixels - np.array(colour)).max(axis=-1) <= levels


@pytest.fixture
def one_person(tmp_path):
    """Returns the overrides that load one 64 x 48 pattern, enlarged by a whole factor."""

    def overrides(file=None, zoom=1):
        write_coco(tmp_path, file or small_coco([(64, 48)]))
        entry = {"image_directory": str(tmp_path), "annotation_file": str(tmp_path / "ann.json")}
        entry["annotation_types"] = ["bbox", "mask", "keypoints"]
        sizes = "TEST.RESIZE.SCALE", 48 * zoom, "TEST.SIZE_DIVISIBILITY", 0
        return "DATA.CATALOG.mine", entry, "TEST.DATASETS", "[mine]", *sizes

    return overrides


@pytest.mark.parametrize("config", PET_CONFIGS)
def test_each_config_gives_a_sheet(config, data_root, tmp_path):
    for phase in [], ["--test"]:
        options = "-o", tmp_path / "sheet.png", "--count", 3, "--height", 64, *phase
        status, out, err = command("preview", config, *SMALL, *options, "DATA.ROOT", data_root)
        assert (status, err) == (0, "") and out.startswith("Wrote 3 samples from ")
        assert len(Image.open(tmp_path / "sheet.png").getcolors(2**20)) > 500


@pytest.mark.parametrize(
    ("form", "mean", "std"),
    [("bgr255", [100, 110, 120], [1, 2, 3]), ("rgb", [0.4, 0.5, 0.6], [0.2, 0.3, 0.4])],
)
def test_pixels_are_unnormalised(form, mean, std, backend, one_person):
    file = small_coco([(64, 48)]) | {"annotations": []}
    keys = "DATA.FORMAT.IMAGE", form, "DATA.PIXEL_MEAN", mean, "DATA.PIXEL_STD", std
    options = {"height": 48, "training": False, "backend": backend}
    tile, _ = first_sample("faster_rcnn", *one_person(file), *keys, **options)
    assert_levels(tile, pattern(64, 48), mean=0, worst=0)


@pytest.mark.parametrize(("config", "zoom"), [("faster_rcnn", 4), ("ssd", 1)])
def test_a_box_lies_on_its_object(config, zoom, one_person):
    keys = *one_person(zoom=zoom), "TRAIN.SSD_RESIZE.SIZE", [64, 48]
    tile, _ = first_sample(
        config, *keys, "DATA.FORMAT.TARGET", "boxlist", height=192, training=False
    )
    rows, columns = np.nonzero(near(tile, colour_of(0))[50:])  # below the name
    assert (columns.min(), columns.max() + 1, rows.max() + 51) == (8 * 4, 30 * 4, 34 * 4)
    assert near(tile, colour_of(0))[27:39, 32:70].mean() > 0.5


def test_a_mask_tints_only_its_object(one_person):
    file = small_coco([(64, 48)])
    file["annotations"][0]["segmentation"] = [[12, 14, 20, 14, 20, 30, 12, 30]]
    plain, tinted = (
        first_sample(config, *one_person(file), height=192, training=False)[0]
        for config in ("faster_rcnn", "mask_rcnn")
    )
    rows, columns = np.nonzero((plain != tinted).any(axis=2))
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == [48, 56, 80, 120]


def test_a_skeleton_of_ones_own_is_drawn(one_person):
    file = small_coco([(64, 48)])
    file["categories"][0] |= {"keypoints": ["left_fin", "right_fin"], "skeleton": [[1, 2]]}
    file["annotations"][0]["keypoints"] = [12, 20, 2, 26, 20, 2]
    tile, _ = first_sample("keypoint_rcnn", *one_person(file), height=192, training=False)
    assert [tuple(tile[80, x]) for x in (48, 76, 104)] == [LEFT, (255, 255, 255), RIGHT]


def test_joints_are_marked_by_side(data_root):
    tile, (_, targets, _) = first_sample("pose_heatmap", "DATA.ROOT", data_root, *SMALL, height=256)
    points = targets[0]["joints"].cpu().numpy()[:, :2]
    is_apart = (np.linalg.norm(points[:, None] - points, axis=2) < 8).sum(axis=1) == 1
    has_peak = targets[0]["keypoints"].cpu().numpy().max(axis=(1, 2)) == 1
    (joints,) = np.nonzero((is_apart & has_peak)[1:])
    assert len(joints) > 5
    columns, rows = points[1:][joints].astype(int).T
    assert [tuple(pixel) for pixel in tile[rows, columns]] == [(LEFT, RIGHT)[j % 2] for j in joints]
    bare, heat = near(tile, COLOURS_RGB[1], 12), targets[0]["keypoints"].cpu().numpy().max(axis=0)
    assert bare.any() and not bare[2::4, 2::4][heat > 0.3].any()


def test_a_label_map_tints_each_class_in_its_colour(data_root):
    keys = "DATA.ROOT", data_root, "TEST.RESIZE.SCALE", 256, "TEST.SIZE_DIVISIBILITY", 0
    probe = first_sample("semseg", *keys, height=64, training=False)[1][1][0]["semseg"]
    labels = probe.semseg[0].cpu().numpy()
    tile, _ = first_sample("semseg", *keys, height=len(labels), training=False)
    for label in np.argsort(np.bincount(labels[labels != 255]))[-3:]:
        expected = 0.6 * np.array(colour_of(label)) + 0.4 * np.array(ADE_RGB[label])
        assert near(np.median(tile[labels == label], axis=0), expected, 4)


@pytest.mark.parametrize(("config", "key"), [("parsing", "parsing"), ("densepose", "uv_mask")])
def test_parts_are_tinted_in_crops(config, key, data_root):
    keys = "DATA.ROOT", data_root, *SMALL, "TRAIN.SCALES", [[192, 256]]
    tile, (_, targets, _) = first_sample(config, *keys, height=256)
    plain, _ = first_sample(
        config, *keys, "MODEL.HAS_UV", False, "MODEL.HAS_PARSING", False, height=256
    )
    assert (tile != plain).any(axis=2)[targets[0][key].cpu().numpy() > 0].mean() > 0.9


def test_a_tracking_pair_shows_its_boxes(tmp_path):
    keys = *generated_for("siamfcpp", tmp_path), "sampler.TrackPairSampler.negative_pair_ratio", 0
    tile, batch = first_sample("siamfcpp", *keys, height=303)
    assert near(tile[63, 63], TARGET_RGB, 12)
    rows, columns = np.nonzero(near(tile[:, 129:], colour_of(0)))
    corners = columns.min(), rows.min(), columns.max(), rows.max()
    np.testing.assert_allclose(corners, batch["bbox_x"][0].cpu(), atol=1)
    cells = np.argwhere(batch["cls_gt"][0].cpu().numpy().reshape(17, 17) > 0) * 8 + 87
    assert len(cells) and near(tile[cells[:, 0], 129 + cells[:, 1]], colour_of(2)).all()


@pytest.mark.parametrize("order", ["bgr", "rgb"])
def test_unpaired_images_stand_side_by_side_in_their_colours(order, tmp_path):
    keys = [f"val_dataloader.dataset.pipeline.{step}.channel_order" for step in (0, 1)]
    keys = *generated_for("cyclegan", tmp_path), keys[0], order, keys[1], order
    tile, _ = first_sample("cyclegan", *keys, height=64, training=False)
    files = (np.array(Image.open(tmp_path / f"test{domain}/000000.jpg")) for domain in "AB")
    for shown, file in zip((tile[:, :64], tile[:, 66:]), files, strict=True):
        assert np.abs(shown - file).mean() < 6


def test_a_cloud_is_seen_from_above(tmp_path):
    keys = generated_for("semantickitti", tmp_path)
    tile, _ = first_sample("semantickitti", *keys, height=200, training=False)
    road, building = (np.nonzero(near(tile[:, 70:], colour_of(label)))[0] for label in (8, 12))
    # The street runs along x, so across the picture, with the houses farthest from its middle.
    assert len(road) > 200 and np.abs(road - 99.5).max() < np.abs(building - 99.5).min()


@pytest.mark.parametrize("config", ["siamfcpp", "cyclegan", "semantickitti"])
def test_the_other_systems_give_sheets(config, backend, tmp_path):
    keys, sheet = generated_for(config, tmp_path / "data"), tmp_path / "sheet.jpg"
    outcome = command("preview", config, *keys, "-o", sheet, "--count", 3, "--backend", backend)
    assert outcome == (0, f"Wrote 3 samples from {backend} to {sheet}.\n", "")
    assert Image.open(sheet).width > 3 * 256


@pytest.mark.parametrize(("config", "flag"), [("parsing", "HAS_PARSING"), ("densepose", "HAS_UV")])
def test_parts_are_tinted_on_whole_images(config, flag, data_root):
    keys = "DATA.ROOT", data_root, "DATA.DATASET_TYPE", "coco_dataset", "TEST.RESIZE.SCALE", 192
    keys += "MODEL.HAS_BOX", True, "MODEL.HAS_MASK", False, "TEST.IMS_PER_GPU", 1
    tile, (images, targets, _) = first_sample(config, *keys, height=192, training=False)
    plain, _ = first_sample(config, *keys, f"MODEL.{flag}", False, height=192, training=False)
    changed, zoom = (tile != plain).any(axis=2), 192 / images.tensors.shape[2]
    assert changed.mean() > 0.01
    for left, top, right, bottom in (targets[0]["bbox"].bbox * zoom).int().tolist():
        changed[max(top - 2, 0) : bottom + 3, max(left - 2, 0) : right + 3] = False
    assert not changed.any()


def test_an_override_may_be_a_list_of_bare_names(tmp_path):
    keys = "train_dataloader.dataset.pipeline.6.keys", "[img_zebra,img_A]"
    _, batch = first_sample("cyclegan", *generated_for("cyclegan", tmp_path), *keys, height=64)
    assert sorted(batch["inputs"]) == ["img_A", "img_zebra"]


@pytest.mark.parametrize(
    ("config", "keys"), [("cyclegan", "[nothing]"), ("semantickitti", "[pts_semantic_mask]")]
)
def test_empty_inputs_are_explained(config, keys, tmp_path):
    words = *generated_for(config, tmp_path), "train_dataloader.dataset.pipeline.6.keys", keys
    status, _, err = command("preview", config, "-o", tmp_path / "a.png", *words)
    assert status == 1 and "The packed inputs are empty" in err


def test_a_skeleton_may_count_from_0_or_from_1(one_person):
    def drawn(skeleton):
        file = small_coco([(64, 48)])
        file["categories"][0] |= {"keypoints": ["a", "b", "c"], "skeleton": skeleton}
        file["annotations"][0]["keypoints"] = [4, 40, 2, 60, 40, 2, 60, 4, 2]
        return first_sample("keypoint_rcnn", *one_person(file), height=192, training=False)[0]

    from_0, from_1 = drawn([[0, 1]]), drawn([[1, 2], ["a", "c"]])
    np.testing.assert_array_equal(from_0, from_1)
    assert near(from_0[160, 140:220], (255, 255, 255)).all()


def test_a_full_disk_keeps_the_older_sheet(one_person, tmp_path, monkeypatch):
    def fill_the_disk(image, file, *_):
        file.write(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    words = "preview", "faster_rcnn", "--test", "-o", tmp_path / "sheet.png", *one_person()
    (tmp_path / "sheet.png").write_bytes(b"older")
    before = set(tmp_path.iterdir())
    monkeypatch.setattr(Image.Image, "save", fill_the_disk)
    status, _, err = command(*words)
    assert status == 1 and "sheet.png" in err and "No space left" in err
    assert (tmp_path / "sheet.png").read_bytes() == b"older" and set(tmp_path.iterdir()) == before
