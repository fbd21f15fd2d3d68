"""Semantic maps, parsing, DensePose and pixel masks, per image and per instance."""

import json

import cv2
import numpy as np
import pytest
import torch
from comparing import plain, rgb
from hypothesis import given
from hypothesis import strategies as st
from loading import Fixed, load_all, load_targets
from PIL import Image
from pycocotools import mask as mask_utils
from small_data import pattern, small_coco, write_coco, write_uv_tables

from pet_loader import AnnotationError, ImageError, build_dataset, make_train_data_loader
from pet_loader import transforms as t
from pet_loader._base.draws import drawing_from, draws_at
from pet_loader._synthetic import ADE_RGB, CIHP_RGB
from pet_loader.datasets import COCODataset, COCOInstanceDataset
from pet_loader.structures import BoxList, DenseposeUVs

LABELS = pattern(64, 48)[..., 0] // 40
RAW = {"DATA__PIXEL_MEAN": [0] * 3, "DATA__PIXEL_STD": [1] * 3, "DATA__FORMAT__IMAGE": "bgr255"}

steps = st.one_of(
    st.builds(t.Resize, st.just([20, 90]), st.none(), st.just("range")),
    st.builds(t.RandomHorizontalFlip),
    st.builds(
        t.RandomCrop,
        st.sampled_from([[30, 40], [70, 50]]),
        st.just([0.2]),
        st.just(4),
        st.sampled_from([1, 0.4]),
    ),
)


def rle_of(mask):
    return {
        "size": list(mask.shape),
        "counts": mask_utils.encode(np.asfortranarray(mask, np.uint8))["counts"].decode(),
    }


def densepose_keys():
    """Part 2 is the left half of the box, and part 5 its top right quarter."""
    x, y = np.meshgrid(range(256), range(256))
    masks = [[], rle_of(x < 128), [], [], rle_of((x >= 128) & (y < 128)), *[[]] * 9]
    return {
        "dp_x": [51, 204],
        "dp_y": [51, 102],
        "dp_I": [3, 1],
        "dp_U": [0, 0.2],
        "dp_V": [0, 0],
        "dp_masks": masks,
    }


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """Two images with every dense annotation. The second also has a cat, as an RLE."""
    root, file = tmp_path_factory.mktemp("dense"), small_coco([(64, 48)] * 2)
    write_uv_tables(root)
    for record in file["annotations"]:
        record.update(parsing_id=2, **densepose_keys())
    cat = {
        "id": 13,
        "image_id": 2,
        "category_id": 5,
        "segmentation": rle_of(LABELS == 3),
        "parsing_id": 1,
    }
    file["annotations"].append(cat)
    people = np.full((48, 64), 1, np.uint8)
    people[10:34, 8:30] = 2
    for folder, labels in ("Images", None), ("Category_ids", LABELS), ("Human_ids", people):
        (root / folder).mkdir()
        for name in ("1.png", "2.png") if labels is not None else ():
            image = Image.fromarray(labels)
            image.putpalette(pattern(16, 16).tobytes())
            image.save(root / folder / name)
    fields = {
        "parsing": {"flip_map": [(1, 2)]},
        "semseg": {"flip_map": [(0, 4)], "seg_root": root / "Category_ids", "ignore_label": 200},
        "uv": {"uv_root": root},
    }
    return (*write_coco(root / "Images", file), fields)


def whole(everything, types, chain=(), **options):
    root, path, fields = everything
    fields = {kind: {**fields.get(kind, {}), **options.pop(kind, {})} for kind in types}
    return COCODataset(
        root, path, types, fields, t.Compose([*chain, t.ToTensor()]), True, **options
    )


def one_by_one(dataset, seed=0):
    samples = []
    for idx in range(len(dataset)):
        with drawing_from(draws_at(seed, [idx])):
            samples.append(dataset[idx])
    return samples


def test_label_files_are_read_as_ids(everything):
    target = whole(everything, ["parsing", "semseg"], semseg={"label_shift": -1})[1][1]
    np.testing.assert_array_equal(target["semseg"].semseg[0], (LABELS.astype(int) - 1) % 256)
    person, cat = target["parsing"].parsing.numpy()
    np.testing.assert_array_equal(person + cat, LABELS)
    assert person.sum() == LABELS[10:34, 8:30].sum()
    assert len(target[0]["parsing"]) == 1 and target[0]["semseg"] is target["semseg"]
    assert target.to_boxlist()[0].fields() == ["labels", "parsing", "semsegs"]


@given(chain=st.lists(steps, max_size=4), seed=st.integers(0, 99), mosaic=st.sampled_from([0, 0.7]))
def test_kernels_give_what_the_structures_do_step_by_step(
    chain, seed, mosaic, executor, everything
):
    dataset = whole(everything, ["parsing", "semseg", "uv", "keypoints"], chain, mosaic_prob=mosaic)
    expected = [target for _, target, _ in one_by_one(dataset, seed)]
    torch.testing.assert_close(
        plain(load_targets(dataset, executor, seed)), plain(expected), atol=1e-3, rtol=0
    )


@given(chain=st.lists(steps, max_size=3, unique_by=type), seed=st.integers(0, 99))
def test_rle_masks_follow_too(chain, seed, executor, everything):
    dataset = whole(everything, ["mask"], chain)
    actual, expected = load_targets(dataset, executor, seed)[1], one_by_one(dataset, seed)[1][1]
    cats = [
        target[target["label"].tensor == 1]["mask"].instances.masks for target in (actual, expected)
    ]
    assert (cats[0] != cats[1]).sum() <= max(4, cats[1].sum() / 100)


def test_painted_maps(backend, everything):
    dataset = whole(everything, ["semseg"], semseg={"semseg_format": "poly"})
    expected = np.zeros((48, 64), np.uint8)
    expected[10:34, 8:30] = 1
    first, second = load_all(dataset, backend)[0][1]
    np.testing.assert_array_equal(first["semseg"].semseg[0], expected)
    np.testing.assert_array_equal(second["semseg"].semseg[0], np.where(LABELS == 3, 2, expected))
    assert first.keys() == ["semseg"]


@pytest.mark.parametrize(
    ("label_format", "expected"),
    [("stuff_only", [255, 0, 2, 1, 0]), ("stuff_thing", [255, 2, 1, 0, 3])],
)
def test_panoptic_maps(label_format, expected, backend, tmp_path):
    files = write_coco(tmp_path, small_coco([(5, 1)]))
    ids, kinds = [0, 7, 70000, 300, 16777215], [1, 120, 95, 100]
    colours = [[(value % 256, value >> 8 & 255, value >> 16) for value in ids]]
    Image.fromarray(np.array(colours, np.uint8)).save(tmp_path / "segments.png")
    segments = [
        {"id": value, "category_id": kind} for value, kind in zip(ids[1:], kinds, strict=True)
    ]
    file = {
        "annotations": [{"image_id": 1, "file_name": "segments.png", "segments_info": segments}],
        "categories": [{"id": kind, "isthing": int(kind in (1, 100))} for kind in kinds],
    }
    options = {
        "semseg_format": "poly",
        "label_format": label_format,
        "seg_root": tmp_path,
        "seg_json": tmp_path / "p.json",
    }

    def load():
        (tmp_path / "p.json").write_text(json.dumps(file))
        return load_all(COCODataset(*files, ["semseg"], {"semseg": options}, t.ToTensor()), backend)

    assert load()[0][1][0]["semseg"].semseg.ravel().tolist() == expected
    segments.pop()
    with pytest.raises(ImageError, match=r"segments\.png.*16777215"):
        load()
    file["annotations"] = []
    with pytest.raises(AnnotationError, match=r"p\.json.*image 1"):
        load()


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (None, "missing"),
        (LABELS[1:], "64 x 47"),
        (pattern(64, 48), "holds colours"),
        (LABELS.astype(np.uint16) * 99, "up to 594"),
    ],
    ids=range(4),
)
def test_a_bad_label_file_is_named(labels, cause, backend, tmp_path):
    (tmp_path / "labels").mkdir()
    if labels is not None:
        Image.fromarray(labels).save(tmp_path / "labels/1.png")
    fields = {"semseg": {"seg_root": tmp_path / "labels"}}
    dataset = COCODataset(
        *write_coco(tmp_path, small_coco([(64, 48)])), ["semseg"], fields, t.ToTensor()
    )
    with pytest.raises(ImageError, match=rf"labels/1\.png.*{cause}"):
        load_all(dataset, backend)


def test_a_crop_is_redrawn_until_it_shows_two_classes(tmp_path):
    labels = np.zeros((48, 64), np.uint8)
    labels[:, 32:], labels[:, :4] = 1, 255
    (tmp_path / "labels").mkdir()
    file = small_coco([(64, 48)] * 200)
    for image in file["images"]:
        Image.fromarray(labels).save(tmp_path / "labels" / image["file_name"])
    files, fields = write_coco(tmp_path, file), {"semseg": {"seg_root": tmp_path / "labels"}}
    for limit, varied in (1, 9 / 45), (0.75, 1 - (36 / 45) ** 11):
        chain = t.Compose([t.RandomCrop([48, 20], cat_max_ths=limit), t.ToTensor()])
        targets = load_targets(COCODataset(*files, ["semseg"], fields, chain), "numpy")
        shares = (targets.stacked("semseg") == 1).float().mean((1, 2))
        assert ((shares - 0.5).abs() < 0.24).float().mean() == pytest.approx(varied, abs=0.07)


def test_densepose_under_a_crop(everything):
    uvs = whole(everything, ["uv"])[1][1]["uv"]
    assert [len(entry) for entry in uvs.dp_uvs] == [6, 0]
    boxes = BoxList([[0, 0, 40, 40], [0, 0, 9, 9]], (64, 48))
    points, parts = uvs.crop((20, 0, 64, 20), boxes).to_tensors()
    assert points[0, :3, :2].tolist() == [[152, 0], [204, 0], [1, 0]] and (parts[0] == 5).all()
    points, parts = uvs.transpose(0).crop((20, 0, 64, 20), boxes).to_tensors()
    assert points[0, :3, :2].tolist() == [[154, 0], [102, 0], [4, 0]] and (parts[0] == 3).all()
    assert not uvs.transpose(0).transpose(0).flip and uvs.crop((50, 0, 64, 9), boxes).dp_uvs == [
        [],
        [],
    ]
    with pytest.raises(FileNotFoundError, match="UV_symmetry_transforms"):
        DenseposeUVs(uvs.dp_uvs, uvs.size, flip=True).to_tensors()


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("angle", [0, 33])
def test_instances_are_warped_as_specified(flip, angle, executor, everything):
    def draws(scene):
        scene._shared.instances.rotation[:] = angle
        t.Flip()._mirror(scene, np.full(len(scene), flip))

    chain = [
        t.Box2CS(0.75),
        Fixed(draws),
        t.Affine((96, 128)),
        t.ToTensor(),
        t.ExtractTargetTensor(),
    ]
    root, path, fields = everything
    dataset = COCOInstanceDataset(
        root, path, ["mask", "parsing", "uv"], fields, t.Compose(chain), True
    )
    assert dataset.ann_ids == [11, 12]

    mask, parts = np.zeros((2, 48, 64), np.uint8)
    mask[10:34, 8:30], parts[10:34, 8:19], parts[10:22, 19:30] = 1, 2, 5
    parsing, points = (
        LABELS * mask,
        [[8 + 0.2 * 22, 8 + 0.8 * 22], [10 + 0.2 * 24, 10 + 0.4 * 24], [3, 1], [0, 0.2], [0, 0]],
    )
    if flip:
        mask, parsing = mask[:, ::-1], np.array([0, 2, 1, 3, 4, 5, 6], np.uint8)[parsing[:, ::-1]]
        parts = np.array([0, 0, 3, 0, 0, 4], np.uint8)[parts[:, ::-1]]
        points[0] = [34 + (256 - x) / 255 * 22 for x in (51, 204)]
        points[2:] = [4, 1], [2 / 255, 51 / 255], [10 / 255, 153 / 255]
    center = np.array([44 if flip else 19, 22.0])
    matrix = cv2.getRotationMatrix2D(center.tolist(), angle, 96 / 27.5)
    matrix[:, 2] += (48, 64) - center
    points[:2] = matrix @ [*points[:2], [1, 1]]
    for target in load_targets(dataset, executor)[0], dataset[0][1]:
        for key, source, dtype in (
            ("mask", mask, torch.float32),
            ("parsing", parsing, torch.int64),
            ("uv_mask", parts, torch.int64),
        ):
            expected = cv2.warpAffine(source, matrix, (96, 128), flags=cv2.INTER_NEAREST)
            assert target[key].dtype == dtype and (target[key].numpy() != expected).mean() < 0.002
        np.testing.assert_allclose(target["uv"], np.pad(points, [(0, 0), (0, 194)]), atol=1e-3)


def test_missing_symmetry_tables_are_reported_before_training(make_cfg):
    cfg = make_cfg("densepose")
    ours = build_dataset(cfg)
    lacking = COCOInstanceDataset(ours.root, ours.ann_file, ["uv"], {}, ours.transforms, True)
    with pytest.raises(FileNotFoundError, match="uv_root"):
        make_train_data_loader(cfg, lacking)


def agreement(pixels, labels, colours):
    """Returns the share of labelled pixels that have their label's colour."""
    table = np.full((256, 3), -999)
    table[list(colours)] = list(colours.values())
    labelled = np.isin(labels, list(colours))
    return (np.abs(pixels - table[labels]).max(axis=2) < 30)[labelled].mean()


def test_semantic_maps_lie_on_their_pixels(backend, make_loader):
    chain = ["resize", "random_crop", "random_horizontal_flip", "random_vertical_flip", "to_tensor"]
    sizes = {"TRAIN__RESIZE__SCALES": [400, 700], "TRAIN__RANDOM_CROP__CROP_SCALES": [[512, 512]]}
    for images, targets, _ in make_loader(
        "semseg", backend, TRAIN__TRANSFORMS=chain, SOLVER__SCHEDULER__TOTAL_ITERS=3, **sizes
    ):
        for pixels, labels in zip(
            map(rgb, images), targets.stacked("semseg").cpu().numpy(), strict=True
        ):
            assert set(np.unique(labels)) <= {*ADE_RGB, 255}
            shifts = (0, 0), (4, 0), (-4, 0), (0, 4), (0, -4)
            aligned, *moved = (
                agreement(pixels, np.roll(labels, s, (0, 1)), ADE_RGB) for s in shifts
            )
            assert aligned > 0.9 and aligned >= max(moved)


def test_parts_lie_on_their_pixels_with_sides_exchanged(backend, make_loader):
    mirrored = {label ^ 1 if label >= 14 else label: colour for label, colour in CIHP_RGB.items()}
    flips = []
    for images, targets, _ in make_loader("parsing", backend, **RAW):
        for pixels, labels in zip(
            map(rgb, images), targets.stacked("parsing").cpu().numpy(), strict=True
        ):
            straight, flipped = (agreement(pixels, labels, table) for table in (CIHP_RGB, mirrored))
            assert max(straight, flipped) > 0.85
            flips.append(flipped > straight)
    assert 4 < sum(flips) < len(flips) - 4
