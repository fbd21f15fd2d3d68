import numpy as np
import pytest
import torch
from comparing import plain
from hypothesis import given
from hypothesis import strategies as st

from pet_loader.structures import (
    BinaryMaskList,
    BoxList,
    HeatMapKeypoints,
    ImageContainer,
    Label,
    PersonKeypoints,
    PolygonInstance,
    PolygonList,
    SegmentationMask,
    to_image_list,
)
from pet_loader.structures._rle import mask_api, paint_rles

SIZE = (40, 30)
BOXES = [[2, 4, 12, 10], [20, 5, 50, 25], [45, 0, 60, 9]]


def outline(x1, y1, x2, y2):
    return [[x1, y1, x2, y1, x2, y2, x1, y2]]


def make_target(mode="poly", to_remove=0):
    target = ImageContainer(SIZE)
    target["label"] = Label(SIZE, [7, 8, 9])
    target["bbox"] = BoxList(BOXES, SIZE, to_remove=to_remove)
    target["mask"] = SegmentationMask(
        [outline(*b) for b in BOXES], SIZE, to_remove=to_remove
    ).convert(mode)
    points = [[[box[0] + k / 2, box[1], k % 3] for k in range(17)] for box in BOXES]
    target["keypoints"] = PersonKeypoints(points, SIZE, to_remove=to_remove)
    target["score"] = torch.tensor([0.7, 0.8, 0.9])
    target.add_extra_data("ids", torch.arange(3))
    return target


@pytest.mark.parametrize("mode", ["poly", "mask"])
@pytest.mark.parametrize(
    ("index", "rows"),
    [
        (1, [1]),
        (-1, [2]),
        (slice(1, None), [1, 2]),
        (slice(None, None, -1), [2, 1, 0]),
        ([2, 0, 0], [2, 0, 0]),
        ([], []),
        (torch.tensor(1), [1]),
        (torch.tensor([True, False, True]), [0, 2]),
        (torch.tensor([0, 1, 0], dtype=torch.uint8), [1]),
        (np.array([2]), [2]),
    ],
)
def test_indexing_selects_in_every_entry(index, rows, mode):
    whole = make_target(mode)
    part = whole[index]
    assert len(part) == len(rows) and part["ids"].tolist() == [0, 1, 2]
    assert part["label"].tensor.tolist() == [7 + row for row in rows]
    assert part["bbox"].tensor.tolist() == [BOXES[row] for row in rows]
    assert torch.equal(part["score"], whole["score"][rows])
    assert torch.equal(part["keypoints"].keypoints, whole["keypoints"].keypoints[rows])
    masks = [target["mask"].convert("mask").instances.masks for target in (part, whole)]
    assert torch.equal(masks[0], masks[1][rows])
    torch.testing.assert_close(plain(whole.to_boxlist()[index]), plain(part.to_boxlist()))


def test_structures_iterate_and_stop():
    target = make_target()
    for structure in target, *(target[key] for key in ("label", "bbox", "mask", "keypoints")):
        assert [len(one) for one in structure] == [1, 1, 1]
        with pytest.raises(IndexError):
            structure[3]
    assert [type(one) for one in target["mask"].instances] == [PolygonInstance] * 3


@pytest.mark.parametrize("mode", ["poly", "mask"])
@pytest.mark.parametrize(
    ("method", "argument", "box", "size"),
    [
        ("resize", (80, 90), [4, 12, 24, 30], (80, 90)),
        ("transpose", 0, [28, 4, 38, 10], SIZE),
        ("crop", (5, 2, 25, 8), [0, 2, 7, 6], (20, 6)),
    ],
)
def test_geometry_moves_all_entries_and_leaves_the_original(method, argument, box, size, mode):
    target = make_target(mode)
    moved = getattr(target, method)(argument)
    assert moved["bbox"].tensor[0].tolist() == box
    assert {moved.size, *(moved[key].size for key in ("label", "bbox", "mask", "keypoints"))} == {
        size
    }
    rows, columns = moved["mask"][0].get_mask_tensor().nonzero().T
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == box
    torch.testing.assert_close(plain(target), plain(make_target(mode)))
    torch.testing.assert_close(
        plain(getattr(target.to_boxlist(), method)(argument)), plain(moved.to_boxlist())
    )


def test_to_remove():
    boxes = BoxList([[2, 4, 11, 7]], SIZE, "xywh", to_remove=1)
    assert boxes.convert("xyxy").bbox.tolist() == [[2, 4, 12, 10]]
    assert boxes.area().tolist() == boxes.convert("xyxy").area().tolist() == [77]
    assert boxes.transpose(0).bbox.tolist() == [[27, 4, 11, 7]]
    assert boxes.transpose(1).bbox.tolist() == [[2, 20, 11, 7]]
    assert make_target(to_remove=1)["mask"].transpose(1).instances.vertices[0].tolist() == [2, 25]


def test_clipping_is_in_place_and_removes_from_all_entries():
    target = make_target()
    clipped = target.clip_to_image()
    assert target["bbox"].tensor[2].tolist() == [40, 0, 40, 9]
    assert [len(clipped[key]) for key in ("label", "bbox", "mask", "keypoints", "score")] == [2] * 5


def test_keypoints_swap_sides_and_leave_a_crop():
    points = make_target()["keypoints"]
    assert points.transpose(0).keypoints[0, :5].tolist() == [
        [0, 0, 0],
        [37, 4, 2],
        [37.5, 4, 1],
        [36, 4, 1],
        [0, 0, 0],
    ]
    assert points.crop((3, 1, 9, 9)).keypoints[0, 1:3].tolist() == [[0, 0, 0], [0, 3, 2]]
    assert PersonKeypoints([], SIZE).keypoints.shape == (0, 17, 3)
    joints = HeatMapKeypoints(points.keypoints[0]).flip(40)
    assert joints.joints[:2].tolist() == [[0, 0, 0], [36, 4, 0]]
    assert joints.joints_vis[:2].tolist() == [[0, 0, 0], [1, 1, 0]]


def test_a_mask_head_can_crop_resize_and_draw_each_proposal():
    masks = make_target()["mask"][torch.tensor([0, 0])]
    proposals = torch.tensor([[2.5, 4.5, 11.5, 9.5], [7, 4, 17, 10]])
    drawn = [
        m.crop(box).resize((8, 8)).get_mask_tensor()
        for m, box in zip(masks, proposals, strict=True)
    ]
    assert drawn[0].all() and drawn[1].sum(dim=0).tolist() == [8] * 4 + [0] * 4


def test_masks_convert_both_ways_and_keep_empty_objects():
    polygons = PolygonList([outline(2, 4, 12, 10), [[1, 2, 3, 4]], []], SIZE)
    masks = polygons.convert_to_binarymask()
    assert [len(one) for one in polygons] == [1, 0, 0]
    assert masks.masks.sum(dim=(1, 2)).tolist() == [60, 0, 0]
    traced = masks.convert_to_polygon()
    assert len(traced) == 3 and traced.vertices.amax(dim=0).tolist() == [11, 9]
    assert BinaryMaskList([], SIZE).resize((4, 5)).masks.shape == (0, 5, 4)


def test_moving_to_a_device():
    moved = make_target("mask").to("meta")
    tensors = moved["bbox"].tensor, moved["mask"].instances.masks, moved["score"], moved["ids"]
    assert all(tensor.is_meta for tensor in tensors)
    polygons = make_target().to("meta")["mask"]
    assert polygons.instances.vertices.is_meta and polygons.get_mask_tensor().sum() > 0


def test_image_lists():
    images = [torch.ones(3, 5, 9), torch.ones(3, 7, 2)]
    batch = to_image_list(images, 4)
    assert (batch.tensors.shape, batch.image_sizes) == ((2, 3, 8, 12), [(5, 9), (7, 2)])
    assert batch.tensors.sum() == 3 * (45 + 14) and to_image_list(batch) is batch
    torch.testing.assert_close(list(batch), images)
    assert batch[torch.tensor([1])].image_sizes == [(7, 2)]
    assert to_image_list(images[0]).tensors.shape == (1, 3, 5, 9)
    assert to_image_list(torch.ones(2, 3, 5, 9), 4).tensors.shape == (2, 3, 8, 12)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: BoxList([1, 2, 3, 4], SIZE), ValueError),
        (lambda: BoxList(BOXES, SIZE, "cxcywh"), ValueError),
        (lambda: BoxList(BOXES, SIZE).convert("cxcywh"), ValueError),
        (lambda: BoxList(BOXES, SIZE).copy_with_fields("labels"), KeyError),
        (lambda: BoxList(BOXES, SIZE).transpose(2), NotImplementedError),
        (lambda: make_target()["keypoints"].transpose(1), NotImplementedError),
        (lambda: SegmentationMask([], SIZE, "rle"), NotImplementedError),
        (lambda: BinaryMaskList(torch.zeros(1, 40, 30), SIZE), ValueError),
        (lambda: to_image_list("image"), TypeError),
    ],
)
def test_misuse_is_refused(call, error):
    with pytest.raises(error):
        call()


@given(seed=st.integers(0, 9999), side=st.sampled_from([1, 5, 64, 256]))
def test_parts_are_painted_as_pycocotools_decodes_them(seed, side):
    rng, rles, expected = np.random.default_rng(seed), {}, np.zeros((side, side), np.uint8)
    for part in rng.permutation(14)[: rng.integers(15)] + 1:
        cells = rng.random((rng.integers(1, 20),) * 2) < rng.choice([0, 0.3, 1])
        picks = np.arange(side) * len(cells) // side
        mask = cells[picks][:, picks].astype(np.uint8)
        rle = mask_api().encode(np.asfortranarray(mask))
        rles[int(part)] = rle | {"counts": rle["counts"].decode()} if part % 2 else rle
        expected = np.maximum(expected, mask * np.uint8(part))
    np.testing.assert_array_equal(paint_rles(rles, side), expected, strict=True)


def test_parts_may_be_uncompressed_but_not_of_another_size():
    assert paint_rles({3: {"size": [2, 2], "counts": [1, 1, 2]}}, 2).tolist() == [[0, 0], [3, 0]]
    for counts in "", "11", "1P":
        with pytest.raises(ValueError, match="not one of 2 x 2"):
            paint_rles({1: {"size": [2, 2], "counts": counts}}, 2)


def test_a_vertical_flip_removes_one_from_polygons_but_not_from_boxes():
    boxes = BoxList([[1, 2, 5, 4]], (8, 10), to_remove=1).transpose(1)
    polygons = PolygonList([[[1, 2, 5, 2, 5, 4]]], (8, 10), to_remove=1).transpose(1)
    assert (boxes.bbox.tolist(), polygons.vertices[:, 1].tolist()) == ([[1, 6, 5, 8]], [7, 7, 5])


def test_stacking_sees_an_entry_that_was_replaced(make_loader, backend):
    _, targets, _ = next(iter(make_loader("pose_heatmap", backend)))
    maps = targets.stacked("keypoints")
    assert targets[1]["keypoints"].any() and targets.stacked("keypoints") is maps
    targets[1]["keypoints"] = torch.zeros_like(maps[1])
    for batch in targets, targets.to("cpu"):
        stacked = batch.stacked("keypoints").cpu()
        assert not stacked[1].any() and torch.equal(stacked[0], maps[0].cpu())

    _, targets, _ = next(iter(make_loader("cifar", backend)))
    labels = targets.stacked("label").cpu().tolist()
    targets[2]["label"].tensor = targets[2]["label"].tensor + 100
    labels[2] += 100
    assert targets.stacked("label").cpu().tolist() == labels
