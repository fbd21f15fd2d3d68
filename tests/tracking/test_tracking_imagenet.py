"""ImageNet DET and VID, from generated files in ILSVRC2015's layout."""

import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from tracking_helpers import DATASETS, built, small_cfg

from pet_loader import AnnotationError, DataWarning, tracking
from pet_loader._base import faults
from pet_loader._io import listing
from pet_loader.tracking import _imagenet_index

pytestmark = pytest.mark.filterwarnings("ignore:Left out of")

BOX, OTHER = [10, 8, 29, 23], [36, 20, 55, 39]
VIDEO, STILLS = "VID/train/ILSVRC2015_VID_train_0000/ILSVRC2015_train_0", "DET/train/2013/n01"


def write(root, name, objects, size_wh=(64, 48), annotated_wh=None):
    """Writes an image that is red in each box, and its file. `objects` are (trackid, box)."""
    pixels, text = np.zeros((*size_wh[::-1], 3), np.uint8), ""
    for track_id, (x1, y1, x2, y2) in objects:
        pixels[y1 : y2 + 1, x1 : x2 + 1, 0] = 255
        corners = f"<xmax>{x2}</xmax><xmin>{x1}</xmin><ymax>{y2}</ymax><ymin>{y1}</ymin>"
        text += f"<object><trackid>{track_id}</trackid><bndbox>{corners}</bndbox></object>"
    size = "<size><width>{}</width><height>{}</height></size>".format(*annotated_wh or size_wh)
    image, file = root / f"Data/{name}.JPEG", root / f"Annotations/{name}.xml"
    for path in image, file:
        path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(image, quality=95, subsampling=0)
    file.write_text(f"<annotation>{size}{text}</annotation>")
    return image, file


def items(kind, root, **hps):
    dataset = built(kind, {"dataset_root": root, **hps})
    return [
        ([path.removeprefix(f"{root}/Data/") for path in item["image"]], item["anno"].tolist())
        for item in dataset
    ]


def left_out(kind, root):
    return [str(drop) for drop in built(kind, {"dataset_root": root})._dropped if drop.count]


def test_det_has_an_item_for_each_image_two_folders_down(tmp_path):
    write(tmp_path, f"{STILLS}/n01_2", [(0, BOX), (0, OTHER)])
    write(tmp_path, f"{STILLS}/n01_10", [], size_wh=(40, 50))
    write(tmp_path, "DET/train/2014/a", [(0, BOX)])
    write(tmp_path, "DET/val/b", [(0, OTHER)])
    assert items(tracking.DETDataset, tmp_path) == [
        ([f"{STILLS}/n01_10.JPEG"], [[-1, -1, -2, -2]]),
        ([f"{STILLS}/n01_2.JPEG"], [BOX, OTHER]),
    ]
    assert items(tracking.DETDataset, tmp_path, subset="val") == [(["DET/val/b.JPEG"], [OTHER])]
    assert left_out(tracking.DETDataset, tmp_path) == [
        "1 of 3 images lie above the folders that video_analyst reads."
    ]


@settings(max_examples=10)
@given(st.lists(st.sets(st.sampled_from([0, 2, 10])), min_size=1, max_size=5))
def test_vid_has_an_item_for_each_track_of_two_frames(tmp_path_factory, shown):
    root, expected = tmp_path_factory.mktemp("vid"), []
    for frame, ids in enumerate(shown):
        write(root, f"{VIDEO}/{frame:06}", [(id_, [id_, frame, 30, 30]) for id_ in ids])
    for id_ in 0, 10, 2:
        frames = [frame for frame, ids in enumerate(shown) if id_ in ids]
        if len(frames) > 1:
            paths = [f"{VIDEO}/{frame:06}.JPEG" for frame in frames]
            expected.append((paths, [[id_, frame, 30, 30] for frame in frames]))
    for frame in range(2):
        write(root, f"VID/val/v/{frame:06}", [(0, BOX)])
    expected.append((["VID/val/v/000000.JPEG", "VID/val/v/000001.JPEG"], [BOX, BOX]))
    assert items(tracking.VIDDataset, root, subset="train_val") == expected


def test_boxes_that_may_be_misplaced_are_left_out_and_counted(tmp_path):
    write(tmp_path, f"{VIDEO}/000000", [(0, BOX), (1, OTHER)])
    write(tmp_path, f"{VIDEO}/000001", [(0, BOX)])[1].unlink()
    write(tmp_path, f"{VIDEO}/000002", [(0, BOX)], annotated_wh=(128, 96))
    write(tmp_path, f"{VIDEO}/000003", [(0, BOX), (0, OTHER)])
    write(tmp_path, f"{VIDEO}/000004", [(0, OTHER)], annotated_wh=(0, 0))
    paths = [f"{VIDEO}/000000.JPEG", f"{VIDEO}/000004.JPEG"]
    with pytest.warns(DataWarning, match="2 of 5 objects share their trackid"):
        assert items(tracking.VIDDataset, tmp_path) == [(paths, [BOX, OTHER])]
    assert [text.split(".")[0] for text in left_out(tracking.VIDDataset, tmp_path)] == [
        "1 of 5 images have no annotation file",
        "1 of 5 images are not of the size that was annotated",
        "2 of 5 objects share their trackid with another in their frame",
        "1 of 5 objects are their track's only one",
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<xmin>10<", "<xmin>1,0<", "<bndbox/xmin> of object 1 should be a number .* '1,0'"),
        ("<ymax>23</ymax>", "", "<bndbox/ymax> of object 1 .* got nothing"),
        ("<trackid>0<", "<trackid>0.5<", "<trackid> of object 1 should be a whole number"),
        ("annotation>", "html>", "should be <annotation>"),
        ("</annotation>", "", "not well-formed"),
    ],
)
def test_a_bad_file_is_named_and_check_goes_on_without_it(tmp_path, old, new, cause):
    files = [write(tmp_path, f"{VIDEO}/{frame:06}", [(0, BOX)])[1] for frame in range(3)]
    files[1].write_text(files[1].read_text().replace(old, new))
    with pytest.raises(AnnotationError, match=cause) as raised:
        items(tracking.VIDDataset, tmp_path)
    found = []
    with faults.collecting(found.append):
        ((paths, _),) = items(tracking.VIDDataset, tmp_path)
    assert raised.value.path == str(files[1]) and len(found) == 1 and len(paths) == 2


def test_missing_files_and_folders_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"Data/DET/train/\*/\*'"):
        items(tracking.DETDataset, tmp_path)
    image, file = write(tmp_path, f"{STILLS}/a", [(0, BOX)])
    write(tmp_path, f"{STILLS}/b", [(0, BOX)])[1].unlink()
    image.unlink()
    with pytest.raises(FileNotFoundError, match=r"a\.JPEG', which is missing"):
        items(tracking.DETDataset, tmp_path)
    file.unlink()
    with pytest.raises(AnnotationError, match="1 of 1 images have no annotation file"):
        items(tracking.DETDataset, tmp_path)
    shutil.rmtree(tmp_path / "Annotations")
    with pytest.raises(FileNotFoundError, match="Annotations/DET/train'"):
        items(tracking.DETDataset, tmp_path)


def test_the_index_is_cached_until_a_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_SETTLED_NS", 0)
    _, file = write(tmp_path, f"{STILLS}/a", [(0, BOX)])
    first = items(tracking.DETDataset, tmp_path)
    with monkeypatch.context() as patch:
        patch.delattr(_imagenet_index, "read_annotation")
        assert items(tracking.DETDataset, tmp_path) == first
    file.write_text(file.read_text().replace("<xmin>10<", "<xmin>9<"))
    assert items(tracking.DETDataset, tmp_path)[0][1] == [[9, *BOX[1:]]]


def test_the_loaders_boxes_lie_on_the_objects(tmp_path, backend):
    write(tmp_path, f"{STILLS}/a", [(0, OTHER)], size_wh=(80, 60))
    write(tmp_path, f"{STILLS}/empty", [])
    for frame, objects in enumerate([[(0, BOX)], [], [(0, OTHER)]]):
        write(tmp_path, f"{VIDEO}/{frame:06}", objects)
    names = ["DETDataset", "VIDDataset"]
    blocks = {f"{DATASETS}.{name}": {"dataset_root": str(tmp_path)} for name in names}
    cfg = small_cfg(tmp_path, {f"{DATASETS}.names": names, "num_epochs": 1, **blocks})
    with tracking.build_dataloader("track", cfg, backend=backend) as loader:
        batches = list(loader)
    assert loader.off_fast_path is None and len(batches) == 3
    for batch in batches:
        for image, box in zip(batch["im_x"].cpu(), batch["bbox_x"].cpu(), strict=True):
            rows, columns = np.nonzero(image[2].numpy() > 127)
            red = columns.min(), rows.min(), columns.max(), rows.max()
            np.testing.assert_allclose(red, box, atol=1.5)
