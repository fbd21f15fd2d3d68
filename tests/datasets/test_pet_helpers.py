"""Pet's helpers for class folders, its catalog's names, and the forms of `dp_masks`."""

import numpy as np
import pytest
from class_folders import write
from pycocotools import mask as mask_utils
from small_data import small_coco, write_coco

from pet_loader import AnnotationError, catalog
from pet_loader.datasets import (
    IMG_EXTENSIONS,
    COCODataset,
    find_images_and_targets,
    load_class_map,
)

SQUARE = [10, 20, 110, 20, 110, 70, 10, 70]


def test_images_are_found_with_their_labels(tmp_path):
    write(tmp_path, "n10/a.jpg", "n2/b.PNG", "n2/deep/c.jpg")
    paths = [str(tmp_path / name) for name in ("n2/b.PNG", "n2/deep/c.jpg", "n10/a.jpg")]
    found, labels = find_images_and_targets(tmp_path, IMG_EXTENSIONS)
    assert (found, list(labels)) == (
        list(zip(paths, [1, 0, 2], strict=True)),
        ["deep", "n2", "n10"],
    )
    assert list(find_images_and_targets(tmp_path, [".jpg"], None, False)[1]) == ["n2_deep", "n10"]
    (tmp_path / "classes.txt").write_text("n10\r\nn2\r\n", "utf-8-sig")
    chosen = load_class_map("classes.txt", tmp_path)
    found, _ = find_images_and_targets(tmp_path, class_to_idx=chosen)
    assert found == [
        (paths[0], 1),
        (paths[2], 0),
    ]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("coco_2017_test-dev", "COCO/annotations/image_info_test-dev2017.json"),
        ("dense_coco_2017_test", "COCO/annotations/densepose_coco_test.json"),
        ("voc_2007_te-st", "pascal_voc/VOC2007_test/Json_Annos/voc_2007_test.json"),
        ("voc_2012_val_cocostyle", "voc/VOC2012/Annotations/pascal_val2012.json"),
    ],
)
def test_a_name_leads_to_its_published_file(name, file):
    assert catalog.get_ann_fn(name, root="top") == f"top/{file}"


def parts_of(folder, dp_masks):
    file = small_coco()
    points = {"dp_x": [9], "dp_y": [9], "dp_I": [1], "dp_U": [0.1], "dp_V": [0.2]}
    file["annotations"][0] |= points | {"dp_masks": dp_masks}
    return COCODataset(*write_coco(folder, file), {"bbox", "uv"})[0][1]["uv"].to_tensors()[1][0]


@pytest.mark.parametrize("form", ["polygons", "rle", "third part"])
def test_dp_masks_may_be_polygons_or_one_rle(tmp_path, form):
    (rle,) = mask_utils.frPyObjects([SQUARE], 256, 256)
    forms = {"polygons": [SQUARE], "third part": [[], [], [SQUARE]]}
    given = forms.get(form, rle | {"counts": rle["counts"].decode()})
    expected = mask_utils.decode(rle) * (3 if form == "third part" else 1)
    np.testing.assert_array_equal(parts_of(tmp_path, given), expected)


def test_other_dp_masks_are_refused(tmp_path):
    with pytest.raises(AnnotationError, match="dp_masks"):
        parts_of(tmp_path, [[1, 2, 3]])
