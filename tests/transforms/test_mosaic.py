import cv2
import numpy as np
import pytest
import torch
from alignment import check_keypoints, near
from comparing import assert_levels, plain, rgb
from draws import COUNT, assert_uniform
from hypothesis import given
from hypothesis import strategies as st
from loading import first_work, load_all, load_targets
from PIL import Image
from small_data import pattern, small_coco, write_coco

from pet_loader import transforms as t
from pet_loader._base.draws import draws_at
from pet_loader._pet.job import Job
from pet_loader._pet.planned import FastPath
from pet_loader._synthetic import COLOURS_RGB
from pet_loader.datasets import COCODataset, ConcatDataset
from pet_loader.structures._rings import NO_EDGES, Rings

SIZES = [(64, 48), (30, 70), (100, 20), (9, 9), (1, 1), (48, 64)]


def test_draws(tmp_path):
    files = write_coco(tmp_path, small_coco([(8, 4), (6, 12), (99, 33)]), images=False)

    def program_of(p):
        steps = t.Compose([t.Mosaic(p), t.ToTensor()])
        dataset = COCODataset(*files, [], {}, steps)
        job = Job(dataset=dataset, size_divisible=0, form="container")
        planned = FastPath(job).plan(np.zeros(COUNT, int), draws_at(0, range(COUNT)))
        return planned(slice(0, COUNT)).pixels[0]

    program = program_of(1)
    tiles, paste = program.steps
    assert_uniform(paste.corner_xy[3::4, 0], range(4, 13))
    assert_uniform(paste.corner_xy[3::4, 1], range(2, 7))
    items = np.searchsorted([6, 8, 99], program.source_wh[:, 0]).reshape(-1, 4)
    assert_uniform(items[:, 1:] @ [9, 3, 1], range(27))
    assert set(map(tuple, tiles.scaled_wh.tolist())) == {(8, 4), (2, 4), (8, 2)}
    assert (np.diff(program_of(0.3).starts) == 4).mean() == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize("prob", [1e-9, 0.5, 1])
@pytest.mark.parametrize("joined", [False, True])
def test_pixels_and_boxes_are_those_of_pasting_with_pillow(prob, joined, backend, tmp_path):
    files = write_coco(tmp_path, small_coco(SIZES))
    dataset = COCODataset(
        *files, ["bbox"], {}, t.ToTensor(), True, True, False, False, mosaic_prob=prob
    )
    dataset = ConcatDataset([dataset] * 2) if joined else dataset
    plan = first_work(dataset, len(dataset)).pixels[0]
    ((images, targets, idxs),) = load_all(dataset, backend)
    assert idxs == tuple(range(len(dataset))) and len(set(np.diff(plan.starts))) == 1 + (
        prob == 0.5
    )
    for row, (image, target) in enumerate(zip(images, targets, strict=True)):
        sources = plan.source_wh[slice(*plan.starts[row : row + 2])].tolist()
        width, height = sources[0]
        assert (width, height) == SIZES[row % 6]
        if len(sources) == 1:
            np.testing.assert_array_equal(rgb(image), pattern(width, height))
            continue
        joint, boxes = sources[0] - plan.steps[0].origin_xy[plan.starts[row]], []
        canvas = Image.new("RGB", (2 * width, 2 * height), (114,) * 3)
        for place, size in enumerate(sources):
            scale = min(width / size[0], height / size[1])
            scaled = np.maximum(np.array(size) * scale + 1e-9, 1).astype(int)
            corner = joint - scaled * [place % 2 == 0, place < 2]
            canvas.paste(
                Image.fromarray(pattern(*size)).resize(tuple(scaled), Image.Resampling.BILINEAR),
                tuple(corner),
            )
            box = np.clip(
                np.minimum([[8, 10], [30, 34]], size) * scaled / size + corner, 0, canvas.size
            )
            boxes += [box.ravel()] * bool((box[1] > box[0]).all())
        assert_levels(rgb(image), canvas, mean=0.5, worst=2)
        np.testing.assert_allclose(target["bbox"].tensor, np.reshape(boxes, (-1, 4)), atol=1e-3)


@pytest.mark.parametrize("mask_format", ["poly", "mask"])
def test_masks_and_keypoints_follow(mask_format, backend, data_root):
    files = data_root / "coco/val2017", data_root / "coco/annotations/person_keypoints_val2017.json"
    chain = t.Compose([t.RandomHorizontalFlip(), t.RandomCrop([700, 900], [0.3]), t.ToTensor()])
    fields = {"mask": {"mask_format": mask_format}}
    dataset = COCODataset(*files, ["mask", "keypoints"], fields, chain, True, mosaic_prob=1)
    ((images, targets, _),) = load_all(dataset, backend)
    torch.testing.assert_close(plain(load_targets(dataset, "emulated")), plain(targets))
    checked = 0
    for pixels, target in zip(map(rgb, images), targets, strict=True):
        masks = target["mask"].convert("mask").instances.masks.numpy() > 0
        person = near(pixels, COLOURS_RGB[1])
        assert person[masks.any(axis=0)].mean() > 0.8
        for points, area in zip(target["keypoints"].keypoints, target["bbox"].area(), strict=True):
            checked += check_keypoints(pixels, points) if area > 20000 else 0
    assert checked > 30


def test_the_transform_is_what_a_datasets_mosaic_prob_gives(backend, tmp_path):
    files = write_coco(tmp_path, small_coco(SIZES[:3]))
    kinds, chain = ["mask", "keypoints"], t.Compose([t.Mosaic(0.7), t.ToTensor()])
    as_option = COCODataset(*files, kinds, {}, t.ToTensor(), True, mosaic_prob=0.7)
    as_step = COCODataset(*files, kinds, {}, chain, True)
    ((images, targets, _),), ((expected, expected_targets, _),) = (
        load_all(dataset, backend) for dataset in (as_step, as_option)
    )
    assert torch.equal(images.tensors, expected.tensors) and max(map(len, targets)) > 1
    torch.testing.assert_close(plain(targets), plain(expected_targets), rtol=0, atol=0)


def test_joined_datasets_keep_their_own_shares_and_tiles(tmp_path):
    members = []
    for share, size in (1e-9, (20, 10)), (1, (30, 40)):
        (folder := tmp_path / str(share)).mkdir()
        files = write_coco(folder, small_coco([size] * 5), images=False)
        members.append(COCODataset(*files, [], {}, t.ToTensor(), True, mosaic_prob=share))
    (program,) = first_work(ConcatDataset([members[0], ConcatDataset(members)]), 15).pixels
    assert np.diff(program.starts).tolist() == [1] * 10 + [4] * 5
    assert (program.source_wh[10:] == (30, 40)).all()


def test_testing_has_no_mosaics(tmp_path):
    dataset = COCODataset(*write_coco(tmp_path, small_coco()), ["bbox"], mosaic_prob=1)
    assert dataset[0][0].size == (64, 48)


@given(seed=st.integers(0, 9999))
def test_clipping_keeps_a_polygons_area_within_the_picture_and_none_outside(seed):
    rng = np.random.default_rng(seed)
    objects = [[rng.uniform(-60, 100, 2 * n) for n in rng.integers(3, 8, k)] for k in (2, 0, 1, 1)]
    rings = Rings.from_lists(objects)
    clipped = rings.within(np.array([[0, 0, 40, 30]] * 3 + [NO_EDGES]))
    np.testing.assert_array_equal(clipped.of(3), rings.of(3))
    points = rng.uniform(-20, 60, (400, 2))
    within = ((points > 0) & (points < [40, 30])).all(axis=1)

    def covered(outlines):
        polygons = [ring.reshape(-1, 2) for ring in outlines]
        assert all(len(polygon) >= 3 for polygon in polygons)
        return np.array(
            [any(cv2.pointPolygonTest(p, xy, False) > 0 for p in polygons) for xy in points]
        )

    for position in range(3):
        assert (covered(clipped.of(position)) == covered(rings.of(position)) & within).all()


def test_masks_end_at_the_canvas_when_a_crop_overhangs_it(make_loader):
    keys = {"TRAIN__MOSAIC_PROB": 1, "TRAIN__TRANSFORMS": ["resize", "random_crop", "to_tensor"]}
    loader = make_loader(TRAIN__RANDOM_CROP__CROP_SCALES=[[256, 256]], **keys)
    for _, targets, _ in loader:
        for target in targets:
            vertices = target["mask"].instances.vertices.cpu()
            boxes = target["bbox"].tensor.cpu()
            assert (vertices.amin(0) >= boxes[:, :2].amin(0) - 1).all()
            assert (vertices.amax(0) <= boxes[:, 2:].amax(0) + 1).all()
