"""The dataset layouts, their text files, and the cached index."""

import os
import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_data import pattern, small_coco, write_coco
from tracking_helpers import built, small_videos

from pet_loader import tracking
from pet_loader._io import listing
from pet_loader.errors import AnnotationError
from pet_loader.tracking._synthetic import TARGET_RGB
from pet_loader.tracking._text import read_boxes, read_names

KINDS = {
    "got10k": tracking.GOT10kDataset,
    "lasot": tracking.LaSOTDataset,
    "trackingnet": tracking.TrackingNetDataset,
}


def opened(root, layout="got10k", **hps):
    return built(KINDS[layout], {"dataset_root": root, **hps})


def sequences(dataset):
    return [next(p for p in item["image"][0].split(os.sep) if "block-" in p) for item in dataset]


@pytest.fixture
def root(tmp_path):
    return small_videos(tmp_path / "got")


@pytest.mark.parametrize("layout", KINDS)
def test_each_frame_has_its_own_box(layout, tmp_path):
    root = small_videos(tmp_path, layout, sequences=2, frames=12)
    before = sorted(root.rglob("*"))
    dataset = opened(root, layout)
    assert len(dataset) == 2 and sorted(root.rglob("*")) == before
    for item in dataset:
        assert item["anno"].dtype == np.float32 and len(item["image"]) == 12
        for path, box in zip(item["image"], item["anno"], strict=True):
            red = np.abs(cv2.imread(path) - np.array(TARGET_RGB[::-1])).max(axis=2) < 45
            found = tracking.xywh2xyxy(cv2.boundingRect(red.astype(np.uint8)))
            np.testing.assert_allclose(found, box, atol=1)


def test_the_order_of_sequences(tmp_path):
    small = {"sequences": 10, "frames": 1}
    got, lasot, net = (small_videos(tmp_path / layout, layout, **small) for layout in KINDS)
    (got / "train/list.txt").write_bytes(b"\xef\xbb\xbfblock-3 \r\n\r\nblock-1\r\n\r\n")
    assert sequences(opened(got)) == ["block-3", "block-1"]
    (lasot / "training_set.txt").write_text("block-2\nblock-10")
    (lasot / "testing_set.txt").write_text("block-1\n")
    assert sequences(opened(lasot, "lasot")) == ["block-10", "block-2"]
    assert sequences(opened(lasot, "lasot", subset="test")) == ["block-1"]
    assert len(opened(lasot, "lasot", subset="train_test")) == 3
    assert sequences(opened(net, "trackingnet", subset="train1,9")) == ["block-10", "block-2"]


def test_names_are_utf_8_in_any_locale(root, monkeypatch):
    (root / "train/list.txt").write_bytes("café".encode())
    monkeypatch.setattr(os, "fsdecode", lambda name: name.decode("ascii", "surrogateescape"))
    assert read_names(root / "train/list.txt") == ["caf\udcc3\udca9"]


def test_instances_share_nothing(root, tmp_path):
    first, second = opened(root, ratio=3), opened(small_videos(tmp_path / "b", sequences=1))
    assert (len(first), len(second), second.get_hps()["ratio"]) == (3, 1, 1)
    first[0]["anno"][:] = 0
    assert first[0]["anno"].any()


@given(
    rows=st.lists(st.lists(st.integers(-99, 9999), min_size=4, max_size=4), min_size=1, max_size=4),
    between=st.sampled_from([",", ", ", "\t", " ", "  ", ";"]),
    end=st.sampled_from(["\n", "\r\n", "\r", ",\n", " \n\n"]),
    mark=st.sampled_from(["", "\ufeff"]),
    absent=st.sampled_from(["NaN", "nan", "0"]),
)
def test_box_files_load_however_they_are_written(tmp_path, rows, between, end, mark, absent):
    values = np.array(rows) / 4
    lines = [between.join(map(str, row)) for row in [[absent] * 4, *values]]
    (tmp_path / "a.txt").write_bytes((mark + end.join(lines) + end * (len(rows) % 3)).encode())
    assert read_boxes(tmp_path / "a.txt").tolist() == [[0] * 4, *values.tolist()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"1,2,3,4\n\n1,2,3\n", "line 3 should hold x, y, w and h .* got '1,2,3'"),
        (b"x,y,w,h\n1,2,3,4\n", "line 1 "),
        (b"1,5;2,5;3,5;4,5\n", "line 1 .* decimal points"),
        (b"1,2,inf,4\n", "line 1 "),
        (b"1,2,3,4\n1,2,\x003,4\n", "NUL"),
        ("1,2,3,4\n".encode("utf-16"), "not UTF-8"),
        (b"\n\n", "no boxes"),
    ],
)
def test_a_bad_box_file_is_named(root, content, cause):
    (root / "train/block-2/groundtruth.txt").write_bytes(content)
    with pytest.raises(AnnotationError, match=f"block-2/groundtruth.txt': .*{cause}"):
        opened(root)


def test_missing_parts_are_named(root):
    (root / "train/block-2/00000003.jpg").unlink()
    with pytest.raises(AnnotationError, match=r"'block-2' has 5 JPEG .* 6 boxes .* Frame 3 is"):
        opened(root)
    shutil.rmtree(root / "train/block-2")
    with pytest.raises(FileNotFoundError, match="'block-2' is listed"):
        opened(root)
    with pytest.raises(FileNotFoundError, match=r"val/list\.txt"):
        opened(root, subset="val")
    (root / "train/list.txt").write_text("\n")
    with pytest.raises(AnnotationError, match="has no sequences"):
        opened(root)
    with pytest.raises(ValueError, match=r"TrackingNetDataset\.subset takes .* train0,3"):
        opened(root, "trackingnet", subset="val")


def test_other_files_are_not_frames(root):
    for name in "._00000001.jpg", "cover.label", "Thumbs.db":
        (root / "train/block-1" / name).touch()
    assert len(opened(root)[0]["image"]) == 6


def test_a_test_subset_has_one_box_and_gives_no_pairs(root):
    (root / "train/block-2/groundtruth.txt").write_text("1,2,3,4")
    with pytest.raises(AnnotationError, match="but 1 boxes"):
        opened(root)
    (root / "train").rename(root / "test")
    dataset = opened(root, subset="test")
    assert dataset[1]["anno"].tolist() == [[1, 2, 3, 5]] and len(dataset[1]["image"]) == 6
    with pytest.raises(AnnotationError, match=r"block-2.* 6 frames and 1 boxes"):
        built(tracking.TrackPairSampler, {}, [dataset])


def test_frames_are_listed_once_until_something_changes(root, monkeypatch):
    listed, scandir = [], os.scandir

    def counted(folder):
        listed.append("block-" in str(folder))
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", counted)
    monkeypatch.setattr(listing, "_SETTLED_NS", 10**18)
    opened(root)  # so fresh a folder may still change unnoticed
    monkeypatch.setattr(listing, "_SETTLED_NS", 0)
    boxes = opened(root)[0]["anno"]
    assert sum(listed) == 6
    np.testing.assert_array_equal(opened(root)[0]["anno"], boxes)
    assert sum(listed) == 6
    (root / "train/block-1/groundtruth.txt").write_text("1,1,5,5\n" * 6)
    assert opened(root)[0]["anno"].tolist() == [[1, 1, 5, 5]] * 6
    (root / "train/block-3/00000006.jpg").unlink()
    with pytest.raises(AnnotationError, match="'block-3' has 5"):
        opened(root)


def test_a_sequence_may_change_its_size(root):
    for frame in 5, 6:
        cv2.imwrite(str(root / f"train/block-1/0000000{frame}.jpg"), pattern(120, 80))
    (root / "train/block-1/00000002.jpg").write_bytes(b"")
    assert opened(root)._table.sizes_wh[:6].tolist() == [[96, 64]] * 4 + [[120, 80]] * 2


def test_the_generator_leaves_existing_data_alone(root):
    with pytest.raises(FileExistsError, match="not empty"):
        small_videos(root)


def coco(root, file, **hps):
    (root / "val2017").mkdir()
    (root / "annotations").mkdir()
    write_coco(root / "val2017", file)[1].rename(root / "annotations/instances_val2017.json")
    return built(tracking.COCODataset, {"dataset_root": root, **hps})


def odd_objects():
    file = small_coco([(64, 48)] * 3)
    rle = {"size": [48, 64], "counts": [48, 96, 48 * 61]}
    plain = {"image_id": 1, "category_id": 1}
    file["annotations"][1]["segmentation"] = [[1, 1, 2, 2]]
    file["annotations"] += [
        {"id": 1, **plain, "bbox": [1, 0, 2, 48], "segmentation": rle, "iscrowd": 1},
        {"id": 2, **plain, "bbox": [2, 2, 3, 3], "segmentation": [[1, 1, 2, 2]]},
        {"id": 3, **plain, "bbox": [3, 3, 4, 4]},
    ]
    file["images"].reverse()
    return file


def test_coco_keeps_crowds_and_bare_boxes_but_not_broken_polygons(tmp_path):
    dataset = coco(tmp_path, odd_objects(), subsets=["val2017"] * 2)
    assert [os.path.basename(*item["image"]) for item in dataset] == ["1.png", "3.png"] * 2
    assert dataset[2]["anno"].tolist() == [[8, 10, 29, 33], [1, 0, 2, 47], [3, 3, 6, 6]]


@pytest.mark.filterwarnings("ignore::pet_loader.DataWarning")
def test_coco_masks_are_sampled_and_filtered(tmp_path):
    dataset = coco(tmp_path, odd_objects(), with_mask=True)
    assert [cv2.boundingRect(m) for m in dataset[0]["anno"]] == [(8, 10, 22, 24), (1, 0, 2, 48)]
    masks = {"target_type": "mask"}
    thin = built(tracking.TrackPairFilter, masks)
    for data_filter, areas in (None, {96, 528}), (thin, {528}):
        sampler = built(tracking.TrackPairSampler, masks, [dataset], data_filter=data_filter)
        assert {sampler[0]["data2"]["anno"].sum() for _ in range(20)} == areas
    with pytest.raises(ValueError, match="'bbox', but COCODataset is set up for 'mask'"):
        built(tracking.TrackPairSampler, {}, [dataset])


@pytest.mark.filterwarnings("ignore::pet_loader.DataWarning")
@pytest.mark.parametrize(
    ("change", "cause"), [({"id": 11}, "id 11 is repeated"), ({"ignore": 1}, "12 has 'ignore'")]
)
def test_coco_refuses_repeated_ids_and_ignored_objects(tmp_path, change, cause):
    file = small_coco()
    file["annotations"][1] |= change
    with pytest.raises(AnnotationError, match=f"instances_val2017.json': .*{cause}"):
        coco(tmp_path, file)
