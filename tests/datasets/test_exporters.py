"""What annotation tools write into COCO files is honoured, or warned about."""

import json
import math
import os

import numpy as np
import pytest
import torch
from comparing import plain
from hypothesis import given, settings
from hypothesis import strategies as st
from loading import load_targets
from PIL import Image
from small_data import small_coco, write_coco

from pet_loader import AnnotationError, ConfigError, DataWarning
from pet_loader import transforms as t
from pet_loader.datasets import COCODataset, COCOInstanceDataset
from pet_loader.datasets._sides import pair_names

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")

ALL = "bbox", "mask", "keypoints"
NAN, INF = math.nan, math.inf
ONLY_A_BOX = {"segmentation": [], "keypoints": []}


def files_with(folder, **fields):
    """Writes one image with six people, of whom the first has these fields."""
    file = small_coco([(64, 48)])
    (person,) = file["annotations"]
    file["annotations"] = [person | fields, *(person | {"id": key} for key in range(12, 17))]
    return write_coco(folder, file)


def dataset_with(folder, types=("bbox",), options=None, **fields):
    return COCODataset(*files_with(folder, **fields), types, options, t.ToTensor(), is_train=True)


@pytest.mark.parametrize(
    ("degrees", "box"),
    [
        (0.0, [12, 20, 52, 28]),
        (90, [28, 4, 36, 44]),
        ("-270", [28, 4, 36, 44]),
        (180, [12, 20, 52, 28]),
        (math.degrees(math.atan2(3, 4)), [13.6, 8.8, 50.4, 39.2]),
    ],
)
def test_a_turned_box_becomes_the_box_around_it(degrees, box, executor, tmp_path):
    fields = {"bbox": [12, 20, 40, 8], "attributes": {"occluded": False, "rotation": degrees}}
    dataset = dataset_with(tmp_path, **fields, **ONLY_A_BOX)
    for target in dataset[0][1], load_targets(dataset, executor)[0]:
        np.testing.assert_allclose(target["bbox"].tensor[0].cpu(), box, atol=1e-4)
    xywh = [*box[:2], box[2] - box[0], box[3] - box[1]]
    np.testing.assert_allclose(dataset.coco.anns[11]["bbox"], xywh, atol=1e-4)
    top_down = COCOInstanceDataset(dataset.root, dataset.ann_file, ["bbox"])
    np.testing.assert_allclose(top_down[0][1].bbox, xywh, atol=1e-4)
    skipping = {"bbox": {"skip_fields": "attributes.rotation"}}
    as_written = dataset_with(tmp_path, options=skipping, **fields, **ONLY_A_BOX)
    assert as_written[0][1]["bbox"].tensor[0].tolist() == [12, 20, 52, 28]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("attributes.rotation", {"attributes": {"rotation": 30}}),  # with a polygon
        ("attributes.rotation", {"attributes": {"rotation": "steep"}, **ONLY_A_BOX}),
        ("attributes.outside", {"attributes": {"outside": True}}),
        ("attributes.is_crowd", {"attributes": {"is_crowd": "true"}}),
        *((name, {name: 0.5}) for name in ("rotation", "angle")),
        *((name, {name: 1}) for name in ("isfake", "isreflected", "uncertain", "IsGroupOf")),
        ("bbox_mode", {"bbox_mode": 0}),
    ],
)
def test_a_field_that_is_not_honoured_warns_until_it_is_skipped(name, fields, tmp_path):
    with pytest.warns(DataWarning, match=rf"'{name}' suggests.*\(1: 'annotation 11'\)") as caught:
        dataset_with(tmp_path, **fields)
    assert [record.message.kind for record in caught] == ["unused-field"]
    dataset = dataset_with(tmp_path, options={"bbox": {"skip_fields": [name]}}, **fields)
    assert dataset[0][1]["bbox"].tensor.tolist() == [[8, 10, 30, 34]] * 6


def test_fields_at_their_defaults_say_nothing(tmp_path):
    attributes = {"rotation": 0.0, "occluded": True, "outside": "false", "track_id": 3}
    fields = {"ignore": "0", "isfake": False, "bbox_mode": 1, "attributes": attributes}
    assert len(dataset_with(tmp_path, **fields)[0][1]) == 6


def test_an_object_to_ignore_is_left_out(tmp_path):
    dataset = dataset_with(tmp_path, ignore=True)
    assert len(dataset[0][1]) == len(dataset.pull_target(0)) == 5
    assert len(dataset_with(tmp_path, options={"bbox": {"skip_fields": ["ignore"]}})[0][1]) == 6


@pytest.mark.parametrize(
    "box", [None, [], {}, "", [None] * 4, [NAN] * 4, [INF, INF, -INF, -INF]], ids=repr
)
def test_a_box_of_no_numbers_is_its_masks_or_else_empty(box, tmp_path):
    assert dataset_with(tmp_path, bbox=box).pull_target(0)[0]["bbox"] == [8, 10, 22, 24]
    nothing = {"bbox": box, "area": NAN, **ONLY_A_BOX}
    with pytest.warns(DataWarning, match=r"empty inside the image.*\(1: 11\)"):
        dataset = dataset_with(tmp_path, **nothing)
    assert len(dataset[0][1]) == 5
    assert [dataset.coco.anns[11][key] for key in ("bbox", "area")] == [[0, 0, 0, 0], 0]
    with pytest.warns(DataWarning, match=r"zero size.*\(1: 11\)"):
        assert len(COCOInstanceDataset(*files_with(tmp_path, **nothing), ["bbox"])) == 5


@pytest.mark.parametrize(
    "point", [[None, None, 0], [None] * 3, [NAN, NAN, 0], [NAN, NAN, 2], ["", "", 0], [0, 0, -1]]
)
def test_a_keypoint_without_a_place_is_not_labelled(point, tmp_path):
    dataset = dataset_with(tmp_path, ALL, keypoints=point + [12, 14, 2] * 16)
    assert dataset[0][1]["keypoints"].keypoints[0].tolist() == [[0, 0, 0]] + [[12, 14, 2]] * 16
    assert dataset.coco.anns[11]["num_keypoints"] == 16


SQUARE = [[8, 10], [30, 10], [30, 34], [8, 34]]


@pytest.mark.parametrize(
    "fields",
    [
        {"segmentation": [8, 10, 30, 10, 30, 34, 8, 34]},
        {"segmentation": SQUARE},
        {"segmentation": [SQUARE]},
        {"segmentation": SQUARE, "bbox": None},
        {"keypoints": [[10 + k, 12 + k, 2] for k in range(17)]},
    ],
)
def test_other_nestings_give_the_same_sample(fields, tmp_path):
    clean = dataset_with(tmp_path, ALL)
    expected, record = plain(clean[0]), clean.coco.anns[11]
    dataset = dataset_with(tmp_path, ALL, **fields)
    torch.testing.assert_close(plain(dataset[0]), expected, atol=0, rtol=0)
    assert dataset.coco.anns[11] == record


@pytest.mark.parametrize(
    ("fields", "kind", "said"),
    [
        ({"bbox": [0.1, 0.2, 0.5, 0.5]}, "not-pixels", r"\[0.1, 0.2, 0.5, 0.5\], lie in 0..1"),
        ({"segmentation": [[0.1, 0.1, 0.9, 0.1, 0.5, 1]]}, "not-pixels", "polygons lie in 0..1"),
        ({"keypoints": [0.5, 0.25, 2] * 17}, "not-pixels", "keypoints lie in 0..1"),
        ({"keypoints": [0, 0, 3] + [9, 9, 1] * 16}, "keypoints-at-origin", "annotation 11"),
        ({"keypoints": [-1, -1, 2] * 2 + [9, 9, 1] * 15}, "keypoints-at-origin", "annotation 11"),
    ],
)
def test_coordinates_that_must_be_wrong_warn(fields, kind, said, tmp_path):
    file = small_coco([(64, 48)])
    file["annotations"][0] |= fields
    files = write_coco(tmp_path, file)
    for _ in "built", "cached":
        with pytest.warns(DataWarning, match=said) as caught:
            COCODataset(*files, ALL, filter_empty_ann=False)
        assert [(record.message.kind, record.message.path) for record in caught] == [
            (kind, str(files[1]))
        ]


def test_a_detectors_boxes_in_0_to_1_warn(tmp_path):
    entry = {"image_id": 1, "category_id": 1, "score": 1, "bbox": [0.1, 0.1, 0.5, 0.5]}
    (path := tmp_path / "boxes.json").write_text(json.dumps([entry]))
    with pytest.warns(DataWarning, match=r"boxes\.json.*must be in pixels"):
        COCOInstanceDataset(*files_with(tmp_path), [], bbox_file=path)


PAIRS = [
    *(("left_eye", "right_eye"), ("L_Ear", "R_Ear"), ("kneeLeft", "kneeRight"), ("LHip", "RHip")),
    *(("leftpaw", "rightpaw"), ("lwrist", "rwrist"), ("LF_hoof", "RF_hoof"), ("tl", "tr")),
    *(("RL wheel", "RR wheel"), ("LR_leg", "RR_leg"), ("toe_l2", "toe_r2")),
    ("left_lid_left", "right_lid_right"),
]
UNSIDED = ["nose", "tail", "lip", "rump", "collar", "spine1", "spine2"]


@settings(derandomize=True)
@given(st.lists(st.sampled_from(PAIRS), min_size=1, unique=True), st.randoms())
def test_sided_names_are_paired_in_any_mix_and_order(pairs, rng):
    names = [*UNSIDED, *(name for pair in pairs for name in pair)]
    rng.shuffle(names)
    other = dict(pairs) | {right: left for left, right in pairs}
    partners, unpaired = pair_names(names)
    assert [names[position] for position in partners] == [other.get(name, name) for name in names]
    assert not unpaired


@pytest.mark.parametrize(
    ("names", "flip_map", "said"),
    [
        (["l_eye", "r_eye", "leftear", "rihgtear"], None, r"no partner.*\(1: 'leftear'\)"),
        (["l_eye", "r_eye", "left_ear", "nose"], None, r"no partner.*\(1: 'left_ear'\)"),
        (["l_eye", "r_eye", "nose", "tail"], [[1, 2]], r"counts from 0.*\(1: \[0, 1\]\)"),
    ],
)
def test_keypoints_that_a_mirror_leaves_on_the_wrong_side_are_named(
    names, flip_map, said, tmp_path
):
    file = small_coco([(64, 48)])
    file["categories"][0]["keypoints"], file["annotations"][0]["keypoints"] = names, [9, 9, 2] * 4
    files = write_coco(tmp_path, file)
    with pytest.warns(DataWarning, match=said):
        COCODataset(*files, ["keypoints"], {"keypoints": {"flip_map": flip_map}})
    COCODataset(*files, ["keypoints"], {"keypoints": {"flip_map": [[0, 1], [2, 3]]}})


@pytest.mark.parametrize(
    ("levels", "options", "warns"),
    [
        ([0, 255], {}, True),
        ([0, 1], {"label_shift": -1}, True),
        ([0, 1], {"ignore_label": 1}, True),
        ([0, 1], {}, False),
        ([0, 255], {"ignore_label": 254}, False),
        ([0, 255, 1], {}, False),
    ],
)
def test_label_maps_whose_foreground_is_ignored_warn(levels, options, warns, tmp_path, recwarn):
    files = write_coco(tmp_path, small_coco([(64, 48)] * 2))
    (tmp_path / "maps").mkdir()
    for name, values in ("1.png", levels[:2]), ("2.png", levels):
        Image.fromarray(np.resize(np.uint8(values), (48, 64))).save(tmp_path / "maps" / name)
    COCODataset(*files, ["semseg"], {"semseg": {"seg_root": tmp_path / "maps", **options}})
    assert [record.message.kind for record in recwarn] == ["label-ignored"] * warns


def test_a_painted_class_that_is_ignored_warns(tmp_path):
    options = {"semseg": {"semseg_format": "poly", "ignore_label": 1}}
    with pytest.warns(DataWarning, match="'person' is painted as 1"):
        dataset_with(tmp_path, ["semseg"], options)


def test_misspelt_options_warn(tmp_path):
    files = files_with(tmp_path)
    with pytest.warns(DataWarning, match="keypoints.flip_pairs has no effect.*flip_map"):
        COCODataset(*files, ALL, {"keypoints": {"flip_pairs": [], "num_classes": 1}})
    with pytest.warns(DataWarning, match="filter_crowd has no effect.*filter_crowd_ann"):
        COCOInstanceDataset(*files, ALL, filter_crowd=False, mosaic_prob=0)
    with pytest.raises(ConfigError, match=r"never read: ignored\. Did you mean ignore"):
        COCODataset(*files, ALL, {"bbox": {"skip_fields": ["ignored"]}})


@pytest.mark.parametrize(
    "edit",
    [
        lambda file: file["annotations"].reverse(),
        lambda file: file["annotations"].pop(),
        lambda file: file["annotations"][0].update(bbox=[1, 1, 5, 5]),
        lambda file: file["categories"][0].update(name="walker"),
    ],
)
def test_coco_is_never_a_mix_of_two_versions_of_the_file(edit, tmp_path):
    dataset = dataset_with(tmp_path)
    edit(file := json.loads((tmp_path / "ann.json").read_text()))
    write_coco(tmp_path, file)
    with pytest.raises(AnnotationError, match=r"ann\.json.*has changed since"):
        dataset.pull_target(0)
    assert len(dataset[0][1]) == 6


def test_coco_outlives_a_touch_or_a_new_layout_of_the_file(tmp_path):
    dataset, path = dataset_with(tmp_path, ALL), tmp_path / "ann.json"
    path.write_text(json.dumps(json.loads(path.read_text()), indent=2))
    os.utime(path, (0, 0))
    assert list(dataset.coco.anns) == [11, 12, 13, 14, 15, 16]


def test_an_error_carries_its_place_and_escapes_names(tmp_path):
    (folder := tmp_path / "a\x1b[2Jb").mkdir()
    with pytest.raises(AnnotationError, match=r"a\\x1b\[2Jb") as caught:
        dataset_with(folder, bbox=[1, 2])
    error = caught.value
    assert (error.kind, error.path, error.record) == ("box", f"{folder}/ann.json", "annotation 11")
    with pytest.raises(FileNotFoundError, match=r"a\\x1b\[2Jb"):
        COCODataset(folder, folder / "gone.json", ["bbox"])


def test_an_rle_may_have_its_numbers_in_quotes(tmp_path):
    rle = {"size": ["48", "64"], "counts": ["96", "48", str(61 * 48)]}
    mask = dataset_with(tmp_path, ["mask"], segmentation=rle)[0][1]["mask"].get_mask_tensor()[0]
    assert mask[:, 2].all() and mask.sum() == 48
