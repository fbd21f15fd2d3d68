"""Users' transforms and subclasses, and the arguments of ours."""

import warnings

import numpy as np
import pytest
import torch
from comparing import assert_same_batches
from loading import OneByOne, load_all
from PIL import Image, ImageFilter, ImageOps
from small_data import small_coco, write_coco
from torch.utils.data import Subset

from pet_loader import ConfigError, DataWarning, make_test_data_loader
from pet_loader import structures as s
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset
from pet_loader.structures import BoxList, ImageContainer, KeypointsInstance, SemanticSegmentation

COARSE = np.random.default_rng(1).integers(0, 256, (6, 8, 3), np.uint8)
PHOTO = Image.fromarray(COARSE).resize((128, 96), Image.Resampling.BICUBIC)


def boxes(box=(10, 20, 50, 60)):
    return BoxList([box], PHOTO.size)


def semantic():
    target = ImageContainer(PHOTO.size)
    target["semseg"] = SemanticSegmentation(
        np.tri(96, 128, dtype=np.uint8)[::-1].copy(), PHOTO.size
    )
    return target


def instance():
    return KeypointsInstance([10, 20, 40, 40], PHOTO.size, 0)


def on_image_alone(change):
    return t.Compose([lambda image, target: (change(image), target)])


MOVES = {
    "mirror": ImageOps.mirror,
    "upside down": ImageOps.flip,
    "quarter turn": lambda image: image.rotate(90, expand=True),
    "resize": lambda image: image.resize((64, 64)),
    "crop": lambda image: image.crop((30, 20, 128, 96)),
    "border": lambda image: ImageOps.expand(image, 16),
    "mirrored tensor": lambda image: t.ToTensor()(image)[0].flip(2),
}
LIKELY_MOVES = {
    "slight turn": lambda image: image.rotate(12),
    "shift": lambda image: image.rotate(0, translate=(20, 9)),
}
STAYS = {
    "invert": ImageOps.invert,
    "posterize": lambda image: ImageOps.posterize(image, 1),
    "solarize": ImageOps.solarize,
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(6)),
    "erase": lambda image: np.asarray(image) * (np.arange(128) > 50)[:, None],
    "pad right and below": lambda image: ImageOps.expand(image, (0, 0, 32, 64)),
}


@pytest.mark.parametrize("target", [boxes, semantic, instance])
@pytest.mark.parametrize("name", MOVES)
def test_moving_the_pixels_alone_is_refused(name, target):
    with pytest.raises(ConfigError, match=r"<lambda> moves the pixels but not the target"):
        on_image_alone(MOVES[name])(PHOTO, target())


@pytest.mark.parametrize("target", [boxes, semantic, instance])
@pytest.mark.parametrize("name", LIKELY_MOVES)
def test_a_motion_that_is_only_likely_warns_once(name, target):
    steps = on_image_alone(LIKELY_MOVES[name])
    with pytest.warns(DataWarning, match="seems to move.*check_target = False") as caught:
        images = [steps(PHOTO, target())[0] for _ in range(2)]
    assert len(caught) == 1 and images == [LIKELY_MOVES[name](PHOTO)] * 2


def person():
    size, pixels = PHOTO.size, torch.zeros(1, 96, 128, dtype=torch.uint8)
    pixels[:, 20:60, 10:50] = 1
    target = ImageContainer(size)
    target["label"], target["bbox"] = s.Label(size, [3]), boxes()
    target["mask"] = s.SegmentationMask([[[10, 20, 50, 20, 50, 60]]], size)
    target["bitmap"] = s.SegmentationMask(pixels, size, "mask")
    target["keypoints"] = s.PersonKeypoints([[[20, 30, 2]] * 17], size)
    target["parsing"] = s.Parsing(pixels, size)
    target["uv"] = s.DenseposeUVs([{"dp_x": [3.0]}], size)
    target["semseg"] = semantic()["semseg"]
    return target


@pytest.mark.parametrize("name", ["bbox", "mask", "bitmap", "keypoints", "parsing", "uv", "semseg"])
def test_each_entry_has_to_follow(name):
    def mirror(image, target):
        mirrored = target.transpose(0)
        mirrored[name] = target[name]
        return ImageOps.mirror(image), mirrored

    with pytest.raises(ConfigError, match=f"not the target's {name}, which"):
        t.Compose([mirror])(PHOTO, person())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "step",
    [
        lambda image, target: (ImageOps.mirror(image), target.transpose(0)),
        lambda image, target: (image.resize((64, 64)), target.resize((64, 64))),
    ],
)
def test_a_whole_target_that_follows_is_allowed(step):
    image, target = t.Compose([step])(PHOTO, person())
    assert target.size == image.size and target["bbox"].bbox[0, 0] != 10


def test_heatmaps_have_to_follow_a_mirror_but_not_a_resize():
    target, image = ImageContainer(PHOTO.size), t.ToTensor()(PHOTO)[0]
    target["keypoints"] = torch.zeros(17, 24, 32)
    target["keypoints"][0, 4:8, 4:8] = 1
    with pytest.raises(ConfigError, match="not the target's keypoints"):
        on_image_alone(lambda image: image.flip(2))(image, target)
    assert on_image_alone(lambda image: image[:, ::2, ::2])(image, target)[0].shape == (3, 48, 64)


def test_objects_are_counted_in_every_call_and_motion_is_watched_in_later_ones():
    class Late:
        change = staticmethod(lambda image, target: (image, target))

        def __call__(self, image, target):
            return self.change(image, target)

    def drop_boxes(image, target):
        target["bbox"] = target["bbox"][:0]
        return image, target

    steps = t.Compose([late := Late()])
    for _ in range(130):
        steps(PHOTO, boxes())
    late.change = drop_boxes
    with pytest.raises(ConfigError, match="'label': 1, 'bbox': 0, 'mask': 1"):
        steps(PHOTO, person())
    late.change = lambda image, target: (image, target[:0])
    assert len(steps(PHOTO, person())[1]) == 0
    late.change = lambda image, target: (ImageOps.mirror(image), target)
    with pytest.raises(ConfigError, match="Late moves"):
        for _ in range(31):
            steps(PHOTO, boxes())


def test_a_step_can_be_declared_right():
    steps = on_image_alone(ImageOps.mirror)
    steps.transforms[0].check_target = False
    assert steps(PHOTO, boxes())[0] == ImageOps.mirror(PHOTO)


def test_a_step_on_the_image_alone_is_named_with_its_cure():
    v1 = pytest.importorskip("torchvision.transforms")
    for step, name in (v1.ElasticTransform(), "ElasticTransform"), (ImageOps.invert, "invert"):
        with pytest.raises(TypeError, match=f"{name} takes an image alone.*lambda image, target"):
            t.Compose([step])(PHOTO, boxes())
    with pytest.raises(TypeError, match="has no len"):
        t.Compose([lambda image, target: len(target)])(PHOTO, 3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", STAYS)
def test_changing_the_pixels_in_their_place_is_allowed(name):
    image, target = on_image_alone(STAYS[name])(PHOTO, boxes())
    np.testing.assert_array_equal(image, STAYS[name](PHOTO))
    assert target.bbox.tolist() == [[10, 20, 50, 60]]


def test_a_move_is_allowed_if_the_target_follows_or_need_not():
    def mirror(image, target):
        target.bbox[:] = target.transpose(0).bbox
        return ImageOps.mirror(image), target

    assert t.Compose([mirror])(PHOTO, boxes())[1].bbox.tolist() == [[78, 20, 118, 60]]
    assert t.Compose([mirror])(PHOTO, boxes([24, 5, 104, 50]))[1].bbox[0, 0] == 24
    assert on_image_alone(MOVES["resize"])(PHOTO, boxes([0.1, 0.2, 0.5, 1]))[0].size == (64, 64)
    assert on_image_alone(ImageOps.mirror)(PHOTO, 3)[1] == 3


def test_torchvisions_geometry_is_refused_even_when_it_does_nothing():
    v2 = pytest.importorskip("torchvision.transforms.v2")
    with pytest.raises(ConfigError, match="RandomPerspective moves"):
        t.Compose([v2.RandomApply([v2.RandomPerspective()], 0)])(PHOTO, boxes())
    assert t.Compose([v2.Grayscale(3)])(PHOTO, boxes())[1].bbox[0, 0] == 10


def test_a_step_that_returns_no_pair_is_named():
    with pytest.raises(ConfigError, match=r"<lambda> should return \(image, target\)"):
        t.Compose([lambda image, target: image])(PHOTO, boxes())


def dataset_of(folder, *steps):
    files = write_coco(folder, small_coco([(64, 48), (48, 64)] * 3))
    return COCODataset(*files, ["bbox"], {}, t.Compose([*steps, t.ToTensor()]))


def test_a_step_outside_a_compose_is_watched_too(tmp_path):
    dataset = dataset_of(tmp_path)
    dataset.transforms = lambda image, target: (ImageOps.mirror(image), target)
    with pytest.raises(ConfigError, match="moves the pixels"):
        dataset[0]


def test_transforms_that_nothing_would_call_warn(tmp_path):
    dataset = dataset_of(tmp_path)
    with pytest.warns(DataWarning, match=r"COCODataset\.transform has no effect"):
        dataset.transform = t.ToTensor()
    with pytest.warns(DataWarning, match="built without mosaics"):
        dataset.mosaic_prob = 0.5
    subset = Subset(dataset, [0, 1])
    subset.transforms = t.ToTensor()
    with pytest.warns(DataWarning, match=r"Subset\.transforms is never called"):
        make_test_data_loader({}, subset + dataset)
    with warnings.catch_warnings(record=True, action="always") as caught:
        dataset.__class__ = type("Mine", (COCODataset,), {"__module__": __name__})
        dataset.transform = t.ToTensor()
    assert not caught


class ToEights(t.Resize):
    def get_size(self, image_size):
        return [side // 8 * 8 for side in super().get_size(image_size)]


def test_a_resize_subclass_draws_the_same_on_and_off_the_fast_path(backend, tmp_path):
    dataset = dataset_of(tmp_path, ToEights([48, 120], None, "range"))
    fast, slow = load_all(dataset, backend), load_all(OneByOne(dataset), "opencv")
    sizes = fast[0][0].image_sizes
    assert not np.any(np.mod(sizes, 8)) and len({min(size) for size in sizes}) > 2
    assert_same_batches(fast, slow, levels=2, atol=1e-4)


def test_a_bad_size_from_a_subclass_is_named():
    class Nothing(t.Resize):
        def get_size(self, image_size):
            return 0, 5

    with pytest.raises(ConfigError, match=r"Nothing\.get_size\(\(128, 96\)\).*got \(0, 5\)"):
        Nothing(1, None)(PHOTO)


def test_overriding_another_librarys_hook_warns():
    with pytest.warns(UserWarning, match=r"Mine\.get_params is never called"):
        type("Mine", (t.RandomResizedCrop,), {"get_params": lambda self: None})


def test_changing_the_transforms_of_a_built_loader_warns(tmp_path):
    dataset = dataset_of(tmp_path)
    loader = make_test_data_loader({"DATA": {"BACKEND": "opencv"}}, dataset)
    dataset.transforms.transforms.insert(0, t.Resize(8, None))
    with pytest.warns(DataWarning, match="keeps those that it was built with"):
        assert next(iter(loader))[0].image_sizes == [(48, 64)]


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: t.RandomCrop([8, 8], [70]), "iou_threshs"),
        (lambda: t.RandomCrop([8, 8], cat_max_ths=0), "cat_max_ths"),
        (lambda: t.ColorJitter(float("nan")), "brightness"),
        (lambda: t.Normalize([0] * 3, [1, -1, 1]), "std"),
        (lambda: t.Resize(8, "large"), "max_size"),
        (lambda: t.Resize(8, None, to_remove=2), "to_remove"),
        (lambda: t.Rotate(float("inf")), "rotation_factor"),
        (lambda: t.Flip("no"), "flip"),
    ],
)
def test_arguments_get_the_checks_of_their_config_keys(make, name):
    with pytest.raises(ConfigError, match=f"{name} takes") as caught:
        make()
    assert caught.value.record == name


def test_doubtful_arguments_warn():
    with pytest.warns(DataWarning, match=r"bgr255, which has pixels in 0\.\.255"):
        t.Normalize(torch.tensor([0.485, 0.456, 0.406]), [0.2] * 3)
    with pytest.warns(DataWarning, match=r"\[292\.5\] is cut to \[292\]"):
        t.Resize(292.5, None)
