"""Whatever a COCO dataset leaves out is counted, and a key keeps it."""

import json
import logging
import warnings
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_data import small_coco, write_coco

from pet_loader import DataWarning, build_dataset, make_train_data_loader
from pet_loader.datasets import COCODataset, COCOInstanceDataset

pytestmark = pytest.mark.filterwarnings("ignore::pet_loader.DataWarning")

FLAGS = {"bbox": "HAS_BOX", "mask": "HAS_MASK", "keypoints": "HAS_KEYPOINTS"}


def config(folder, types=("bbox",), *, top_down=False, fields=None, **filters):
    entry = {"image_directory": folder, "annotation_file": folder / "ann.json"}
    entry |= {"annotation_types": list(FLAGS), "annotation_fields": fields or {}}
    data = {"CATALOG": {"mine": entry}, "FILTER": filters, "BACKEND": "opencv"}
    train = {"DATASETS": ["mine"], "BATCH_SIZE": 1}
    if top_down:
        data["DATASET_TYPE"] = "coco_instance_dataset"
    else:
        train["TRANSFORMS"] = ["to_tensor"]
    model = {FLAGS[kind]: True for kind in types}
    return {"MODEL": model, "DATA": data, "TRAIN": train, "TEST": {"DATASETS": ["mine"]}}


def with_skeleton(size, labelled):
    """Returns a file with one object per image, which has so many labelled keypoints."""
    file = small_coco([(64, 48)] * len(labelled))
    file["categories"][0]["keypoints"] = [f"point_{number}" for number in range(size)]
    for record, count in zip(file["annotations"], labelled, strict=True):
        record["keypoints"] = [12, 14, 2] * count + [0, 0, 0] * (size - count)
    return file


def dropped(dataset):
    counts = Counter()
    for drop in dataset._dropped:
        counts[drop.unit] += drop.count
    return counts


BOXES = [8, 10, 22, 24], [3, 3, 1, 20], [70, 5, 9, 9], [5, 5, 0, 0], [9, 9, -3, 4]
OBJECTS = st.fixed_dictionaries(
    {
        "image_id": st.integers(1, 6),  # 6 is unknown
        "category_id": st.sampled_from([1, 1, 5]),
        "bbox": st.sampled_from(BOXES),
        "area": st.sampled_from([9, 9, 0]),
        "iscrowd": st.sampled_from([0, 0, 1]),
        "ignore": st.sampled_from([0, 0, 0, 1]),
        "keypoints": st.integers(0, 4).map(lambda n: [12, 14, 2] * n + [0, 0, 0] * (4 - n)),
    }
)
FILTERS = st.fixed_dictionaries(
    {"CROWD": st.booleans(), "EMPTY": st.booleans(), "MIN_KEYPOINTS": st.none() | st.integers(0, 6)}
)


@settings(derandomize=True, max_examples=150)
@given(st.lists(OBJECTS, max_size=14), FILTERS, st.tuples(*[st.booleans()] * 3))
def test_kept_and_dropped_add_up_to_the_file(tmp_path, objects, filters, switches):
    training, top_down, with_keypoints = switches
    file = with_skeleton(4, [4] * 5)
    file["annotations"] = [fields | {"id": key} for key, fields in enumerate(objects, 1)]
    write_coco(tmp_path, file)
    types = ["bbox"] + ["keypoints"] * with_keypoints
    with warnings.catch_warnings(record=True, action="always") as caught:
        dataset = build_dataset(config(tmp_path, types, top_down=top_down, **filters), training)
    dataset.transforms, lost = None, dropped(dataset)
    if top_down:
        assert len(dataset) + lost["objects"] == len(objects)
    else:
        assert len(dataset) + lost["images"] == 5
        assert sum(len(target) for _, target, _ in dataset) + lost["objects"] == len(objects)
    said = " ".join(str(record.message) for record in caught)
    for drop in dataset._dropped:
        assert drop.total == (5 if drop.unit == "images" else len(objects))
        assert (str(drop) in said) == (5 * drop.count > drop.total) or not drop.keep


def test_each_reason_is_logged_with_its_count(tmp_path, caplog):
    file = with_skeleton(4, [4, 4, 4, 2, 4, 4])
    _, crowd, sliver, _, ignored, lost = file["annotations"]
    crowd["iscrowd"], sliver["bbox"], ignored["ignore"], lost["image_id"] = 1, [3, 3, 1, 9], 1, 9
    write_coco(tmp_path, file)
    with caplog.at_level(logging.INFO, "pet_loader"):
        assert build_dataset(config(tmp_path, ["keypoints"])).ids == [1]
    for text in [
        *("1 of 6 images have no objects", "1 of 6 images have only crowds"),
        *("1 of 6 images have only objects to ignore", "1 of 6 images have no box over one pixel"),
        *("1 of 6 images have fewer than 3 labelled", "1 of 6 objects are of unknown images"),
        *("1 of 6 objects are crowds", "2 of 6 objects are in the images that are left out"),
    ]:
        assert text in caplog.text


@pytest.mark.parametrize("top_down", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_a_key_keeps_crowds(top_down, training, tmp_path):
    file = small_coco([(64, 48)])
    file["annotations"] += [file["annotations"][0] | {"id": 20, "iscrowd": 1}]
    write_coco(tmp_path, file)

    def objects(**filters):
        dataset = build_dataset(config(tmp_path, top_down=top_down, **filters), training)
        return len(dataset) if top_down else len(dataset[0][1])

    with pytest.warns(DataWarning, match=r"1 of 2 objects are crowds.*DATA\.FILTER\.CROWD"):
        assert objects() == 1
    assert objects(CROWD=False) == 2


@pytest.mark.parametrize(("bare", "warns"), [(2, False), (3, True)])
def test_a_large_share_warns_and_names_its_key(bare, warns, tmp_path, recwarn):
    file = small_coco([(64, 48)] * 10)
    del file["annotations"][:bare]
    write_coco(tmp_path, file)
    assert len(build_dataset(config(tmp_path))) == 10 - bare
    assert ["DATA.FILTER.EMPTY" in str(record.message) for record in recwarn] == [True] * warns
    assert len(build_dataset(config(tmp_path, EMPTY=False))) == 10


def test_crowds_that_are_not_painted_are_counted(tmp_path):
    file = small_coco([(64, 48)])
    file["annotations"][0]["iscrowd"] = 1
    arguments = *write_coco(tmp_path, file), ["semseg"], {"semseg": {"semseg_format": "poly"}}
    with pytest.warns(DataWarning, match="1 of 1 objects are crowds"):
        assert not COCODataset(*arguments)[0][1]["semseg"].semseg.any()
    assert COCODataset(*arguments, filter_crowd_ann=False)[0][1]["semseg"].semseg.sum() == 22 * 24


@pytest.mark.parametrize(("size", "least"), [(1, 1), (4, 3), (14, 9), (17, 10), (133, 10)])
def test_the_least_number_of_keypoints_follows_the_skeleton(size, least, tmp_path):
    write_coco(tmp_path, with_skeleton(size, [least - 1, least]))
    assert build_dataset(config(tmp_path, ["keypoints"])).ids == [2]
    assert build_dataset(config(tmp_path, ["keypoints"], MIN_KEYPOINTS=least - 1)).ids == [1, 2]


def test_the_least_number_of_keypoints_applies_where_it_is_set(tmp_path):
    file = with_skeleton(4, [0, 1, 2, 4])
    del file["annotations"][3]
    write_coco(tmp_path, file)

    def ids(training=True, **options):
        return build_dataset(config(tmp_path, ["keypoints"], **options), training).ids

    assert ids(EMPTY=False) == ids(training=False, MIN_KEYPOINTS=2) == [1, 2, 3, 4]
    assert ids(EMPTY=False, MIN_KEYPOINTS=2) == [3, 4]
    assert [ids(top_down=True, MIN_KEYPOINTS=n) for n in (0, None, 2)] == [[1, 2, 3], [2, 3], [3]]


def test_the_error_of_no_samples_repeats_the_counts(tmp_path):
    file = small_coco()
    file["annotations"][0]["iscrowd"], file["annotations"][1]["bbox"] = 1, [0.1, 0.2, 0.5, 0.5]
    write_coco(tmp_path, file)
    cfg = config(tmp_path)
    with pytest.raises(ValueError, match=r"0 samples.*1 of 2 images have only crowds.*not 0\.\.1"):
        make_train_data_loader(cfg, build_dataset(cfg))


@pytest.mark.parametrize(
    ("second", "restoring", "key"),
    [
        ({}, {"MIN_KEYPOINTS": 10}, "DATA.FILTER.MIN_KEYPOINTS to 10"),
        (
            {"ignore": 1, "keypoints": [12, 14, 2] * 12},
            {"fields": {"bbox": {"skip_fields": ["ignore"]}}},
            "ignore in annotation_fields.bbox.skip_fields",
        ),
    ],
)
def test_a_refused_state_names_the_key_that_restores_its_samples(second, restoring, key, tmp_path):
    file = with_skeleton(12, [12, 9])
    file["annotations"][1] |= second
    write_coco(tmp_path, file)

    def loader(**options):
        cfg = config(tmp_path, ["keypoints"], **options)
        return make_train_data_loader(cfg, build_dataset(cfg))

    with loader(**restoring) as older, loader() as newer:
        with pytest.raises(ValueError, match=key):
            newer.load_state_dict(older.state_dict())
        assert not older.dataset._restore_hints


def test_detections_add_up_too(tmp_path):
    entry = {"image_id": 1, "category_id": 1, "score": 0.9, "bbox": [0, 0, 9, 9]}
    others = {"image_id": 9}, {"category_id": 9}, {"score": 0.5}, {"score": 0.1, "image_id": 9}
    (path := tmp_path / "boxes.json").write_text(json.dumps([entry, *(entry | o for o in others)]))
    files = write_coco(tmp_path, small_coco())
    dataset = COCOInstanceDataset(*files, [], bbox_file=path, image_thresh=0.5)
    assert dataset.ann_ids == [0]
    assert [(drop.count, drop.total) for drop in dataset._dropped] == [(2, 5), (1, 5), (1, 5)]


@pytest.mark.parametrize("top_down", [False, True])
def test_training_without_an_annotation_type_warns(top_down, tmp_path, recwarn):
    write_coco(tmp_path, small_coco())
    build_dataset(config(tmp_path, [], top_down=top_down), is_train=False)
    assert not recwarn
    with pytest.warns(DataWarning, match=r"MODEL\.HAS_BOX"):
        build_dataset(config(tmp_path, [], top_down=top_down))
