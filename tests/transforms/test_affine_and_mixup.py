"""`RandomAffine` against torchvision, and `MixUp` against its definition."""

import cv2
import numpy as np
import pytest
import torch
from comparing import assert_levels, rgb
from draws import COUNT, assert_alike, planned
from loading import Fixed, first_work, load_all, load_targets
from painted import painted_dataset, write_painted
from PIL import Image
from small_data import pattern, small_coco, write_coco
from torchvision import tv_tensors
from torchvision.transforms import v2

from pet_loader import ConfigError
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, ImageFolderDataset
from pet_loader.structures import BoxList, ImageContainer, Label, SegmentationMask

SMOOTH = cv2.GaussianBlur(pattern(64, 48), (5, 5), 0)


@pytest.mark.parametrize(
    ("angle", "zoom", "shear"),
    [(0, 1, (0, 0)), (90, 1, (0, 0)), (25, 0.7, (12, 0)), (-70, 1.4, (-9, 20))],
)
def test_a_map_is_torchvisions(angle, zoom, shear, backend, tmp_path):
    Image.fromarray(SMOOTH).save(tmp_path / "1.png")
    affine = t.RandomAffine((angle, angle), None, (zoom, zoom), np.repeat(shear, 2))
    files = write_coco(tmp_path, small_coco([(64, 48)]))
    dataset = COCODataset(*files, ["mask", "keypoints"], {}, t.Compose([affine, t.ToTensor()]))
    (((image,), (target,), _),) = load_all(dataset, backend)

    def moved(value, **options):
        return v2.functional.affine(value, angle, [0, 0], zoom, list(shear), **options)

    pixels = torch.from_numpy(SMOOTH).permute(2, 0, 1).float()
    expected = moved(pixels, interpolation=v2.InterpolationMode.BILINEAR).permute(1, 2, 0)
    assert_levels(rgb(image), expected, mean=0.5, worst=8)
    box = tv_tensors.BoundingBoxes([[8.0, 10, 30, 34]], format="XYXY", canvas_size=(48, 64))
    torch.testing.assert_close(target["bbox"].tensor, moved(box).data, atol=1e-3, rtol=0)
    points = tv_tensors.KeyPoints([[10.0 + k, 12 + k] for k in range(17)], canvas_size=(48, 64))
    ours, theirs = target["keypoints"].keypoints[0], moved(points).data
    is_inside = ((theirs > 0) & (theirs < torch.tensor([63, 47]))).all(dim=1)
    assert is_inside.sum() > 5 and (ours[is_inside, 2] == 2).all()
    torch.testing.assert_close(ours[is_inside, :2], theirs[is_inside], atol=1e-3, rtol=0)


def test_planes_follow_as_torchvisions_masks_do(executor, tmp_path):
    root, kinds = write_painted(tmp_path), ["mask", "parsing", "semseg"]
    crop = Fixed(lambda scene: scene.crop((-5, 9), (80, 70)))
    steps = [t.RandomAffine((25, 25), None, (1.2, 1.2), (9, 9)), crop]
    before, after = (load_targets(painted_dataset(root, s, kinds), executor) for s in ([], steps))

    def planes(target):
        masks = target["mask"].convert("mask").instances.masks
        return torch.cat([masks, target["parsing"].parsing, target["semseg"].semseg])

    for source, target in zip(before, after, strict=True):
        # One is added, so that the outside, which gets 0, can be told from the background.
        moved = v2.functional.affine(tv_tensors.Mask(planes(source) + 1), 25, [0, 0], 1.2, [9, 0])
        expected = v2.functional.crop(moved, 9, -5, 70, 80).data - 1
        expected[:-1][expected[:-1] == 255] = 0
        differing = (planes(target) != expected).sum(dim=(1, 2))
        assert differing[2:].max() <= 2 and differing[:2].max() < 0.03 * expected[0].sum()


def test_the_draws_are_torchvisions():
    arguments = (-20, 50), (0.1, 0.3), (0.5, 1.5), (-10, 10, 0, 30)
    (warp,) = planned(t.RandomAffine(*arguments)).steps
    torch.manual_seed(0)
    theirs, image = v2.RandomAffine(*arguments), torch.zeros(3, 48, 64)
    corners = tv_tensors.KeyPoints([[20.0, 20], [40, 25]], canvas_size=(48, 64))
    expected = np.array([theirs(image[:1], corners)[1].ravel() for _ in range(500)])
    moved = warp.matrix @ np.array([[19.5, 39.5], [19.5, 24.5], [1, 1]]) + 0.5
    for column, values in enumerate(moved.transpose(2, 1, 0).reshape(4, COUNT)):
        assert_alike(values, expected[:, column])


def test_a_size_and_a_fill():
    image, _ = t.RandomAffine(0, size=(52, 70), fill=(1, 2, 3))(SMOOTH)
    np.testing.assert_array_equal(image[2:-2, 3:-3], SMOOTH)
    assert image.shape == (52, 70, 3) and image[0, 0].tolist() == [1, 2, 3]


def test_a_box_list_keeps_its_mode_and_fields_and_loses_what_leaves():
    boxes = BoxList([[0, 0, 4, 4], [28, 20, 8, 4]], (64, 48), "xywh")
    boxes.add_field("labels", torch.tensor([5, 6]))
    boxes.add_field(
        "masks", SegmentationMask([[[0, 0, 4, 0, 4, 4]], [[28, 20, 36, 20, 36, 24]]], (64, 48))
    )
    _, moved = t.RandomAffine(0, scale=(2, 2))(SMOOTH, boxes)
    assert moved.mode == "xywh" and moved.bbox.tolist() == [[24, 16, 16, 8]]
    assert moved.get_field("labels").tolist() == [6]
    assert moved.get_field("masks").instances.vertices.tolist() == [[24, 16], [40, 16], [40, 24]]


@pytest.mark.parametrize(
    "entry", [torch.zeros(1, 48, 64), BoxList([[1, 2, 3, 4]], (64, 48))], ids=type
)
def test_an_entry_that_cannot_follow_a_warp_is_refused(entry):
    target = ImageContainer((64, 48))
    target["label"], target["mine"] = Label((64, 48), [1]), entry
    with pytest.raises(ConfigError, match=r"RandomAffine cannot warp .* 'mine'"):
        t.RandomAffine(9)(SMOOTH, target)


@pytest.mark.parametrize(
    "target", [{"boxes": torch.ones(1, 4)}, [[1, 2, 3, 4]], [1, 2, 3, 4], torch.ones(4)], ids=type
)
def test_a_target_of_no_known_form_is_refused(target):
    with pytest.raises(ConfigError, match=r"cannot follow\. Use an ImageContainer"):
        t.RandomAffine(9)(SMOOTH, target)
    assert t.RandomAffine(9)(SMOOTH, 7)[1] == 7


def test_an_object_whose_polygon_leaves_goes_though_its_box_remains():
    target = ImageContainer((64, 48))
    target["bbox"] = BoxList([[0, 0, 30, 30]] * 2, target.size)
    target["mask"] = SegmentationMask(
        [[[0, 0, 30, 0, 0, 30]], [[30, 30, 30, 0, 0, 30]]], target.size
    )
    _, moved = Fixed(lambda scene: scene.warp([[1, 0, -20], [0, 1, -20]]))(SMOOTH, target)
    assert moved["mask"].get_mask_tensor().sum() == 100 and len(moved) == 1


def test_a_setting_is_checked_and_cleaned_when_it_is_assigned():
    affine = t.RandomAffine(10, size=200)
    affine.size, affine.degrees = 100, 5
    assert affine.degrees == (-5, 5) and affine(SMOOTH)[0].shape == (100, 100, 3)
    with pytest.raises(ConfigError, match="Mosaic's p takes"):
        t.Mosaic().p = 640


def test_a_blend_and_its_objects(backend, tmp_path):
    files = write_coco(tmp_path, small_coco([(64, 48), (32, 48), (64, 36), (128, 96)]))
    dataset = COCODataset(*files, ["bbox"], {}, t.Compose([t.MixUp(alpha=4), t.ToTensor()]))
    (program,) = first_work(dataset, 4).pixels
    ((images, targets, _),) = load_all(dataset, backend)
    sizes, weights = program.source_wh.reshape(4, 2, 2), program.steps[-1].weight[1::2]
    assert len(set(weights)) == 4
    for image, target, (size, other), weight in zip(images, targets, sizes, weights, strict=True):
        fitted = (other * (size / other).min() + 1e-9).astype(int)
        canvas = Image.new("RGB", tuple(size), (114,) * 3)
        canvas.paste(
            Image.fromarray(pattern(*other)).resize(tuple(fitted), Image.Resampling.BILINEAR)
        )
        expected = (1 - weight) * pattern(*size) + weight * np.array(canvas)
        assert_levels(rgb(image), expected, mean=0.5, worst=2)
        boxes = np.array([[8, 10, 30, 34]] * 2) * [[1] * 4, np.tile(fitted / other, 2)]
        np.testing.assert_allclose(target["bbox"].tensor, boxes, atol=1e-4)


def test_the_weights_follow_betas_distribution(tmp_path):
    files = write_coco(tmp_path, small_coco([(8, 8)] * 2000), images=False)
    dataset = COCODataset(*files, [], {}, t.Compose([t.MixUp(0.5, alpha=2), t.ToTensor()]))
    paste = first_work(dataset, 2000).pixels[0].steps[-1]
    assert paste.active().sum() == pytest.approx(1000, abs=90)
    assert_alike(paste.weight[paste.active()], np.random.default_rng(0).beta(2, 2, 5000))


def test_targets_that_no_blend_can_have_are_refused_at_the_start(data_root):
    steps = t.Compose([t.MixUp(), t.ToTensor()])
    dataset = ImageFolderDataset(next(data_root.glob("*/train/n*")).parent, transforms=steps)
    with pytest.raises(ConfigError, match=r"MixUp cannot blend .* 'label'"):
        first_work(dataset, 0)


def test_mixing_needs_a_dataset():
    with pytest.raises(ConfigError, match="Mosaic needs other samples"):
        t.Mosaic()(SMOOTH)


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: t.RandomAffine(-5), "degrees"),
        (lambda: t.RandomAffine(5, translate=(2, 0)), "translate"),
        (lambda: t.RandomAffine(5, scale=2), "scale takes 2 numbers"),
        (lambda: t.RandomAffine(5, shear=(1, 2, 3)), "shear"),
        (lambda: t.RandomAffine(5, fill=(1, 2)), "fill"),
        (lambda: t.Compose([t.Mosaic]), "Mosaic is a class"),
        (lambda: t.MixUp(alpha=0), "alpha"),
        (lambda: t.Mosaic(fill=256), "fill"),
    ],
)
def test_bad_arguments_are_named(make, said):
    with pytest.raises(ConfigError, match=said):
        make()
