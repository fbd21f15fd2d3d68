"""The converters from Pascal VOC and Cityscapes, and their command."""

import json
import os
import sys

import numpy as np
import pytest
from converter_inputs import (
    CLEAN,
    SIZE,
    column,
    encoded,
    painted,
    voc_object,
    voc_xml,
    write,
    write_cityscapes,
    write_voc,
)
from marks import needs_shared
from paths import ROOT
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import pet_loader
from pet_loader import AnnotationError, DataWarning, catalog
from pet_loader.cli import main
from pet_loader.datasets import COCODataset
from pet_loader.datasets._convert import convert_cityscapes, convert_voc

REFERENCE = ROOT.parent / "shared/reference/pet/converters.json"
VOC_SAMPLE = ROOT.parent / "shared/data/voc/VOC2007"

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")
needs_reference = needs_shared(REFERENCE)

ALL = {"filter_empty_ann": False}  # an image of each fixture has no object


def converted(convert, root, **options):
    convert(root, "train", root / "out.json", **options)
    return json.loads((root / "out.json").read_text())


def own_score(path, kind):
    truth = COCO(path)
    keys = "image_id", "category_id", "bbox" if kind == "bbox" else "segmentation"
    results = [{key: ann[key] for key in keys} | {"score": 1} for ann in truth.anns.values()]
    if kind == "segm":
        for result in results:
            result["segmentation"] = truth.annToRLE(result)
    evaluation = COCOeval(truth, truth.loadRes(results), kind)
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[0]


@pytest.fixture
def voc(tmp_path):
    hard = voc_object("tvmonitor", (1, 1, 60, 40), "<difficult>1</difficult>")
    files = {
        "b": voc_xml(hard, voc_object()),
        "empty": voc_xml(),
        "a é": voc_xml(voc_object("aeroplane", (2.5, 3, 10, 8.25))),
    }
    return write_voc(tmp_path / "VOC2007", files)


@pytest.fixture
def cityscapes(tmp_path):
    maps = {
        "ulm/ulm_1": painted((33000, 0, 0, 60, 40)),
        "bonn/bonn_2": painted((7, 0, 0, 60, 40)),
        "bonn/bonn_1": painted((26001, 4, 4, 16, 12), (24000, 30, 5, 40, 20)),
    }
    return write_cityscapes(tmp_path / "cityscapes", maps)


def test_voc_is_numbered_in_list_order_with_zero_based_boxes(voc):
    coco = converted(convert_voc, voc)
    assert coco["images"] == [
        {"id": i, "file_name": name, "width": 60, "height": 40}
        for i, name in enumerate(["b.jpg", "empty.jpg", "a é.jpg"], 1)
    ]
    keys = "id", "image_id", "category_id", "bbox", "area", "iscrowd", "difficult"
    assert [[ann[key] for key in keys] for ann in coco["annotations"]] == [
        [1, 1, 20, [0, 0, 60, 40], 2400, 0, 1],
        [2, 1, 12, [10, 5, 20, 20], 400, 0, 0],
        [3, 3, 1, [1.5, 2, 8.5, 6.25], 53.125, 0, 0],
    ]
    assert column(coco["categories"], "id") == list(range(1, 21))
    assert column(coco["categories"], "name") == sorted(column(coco["categories"], "name"))


def test_difficult_objects_can_be_left_out(voc):
    annotations = converted(convert_voc, voc, keep_difficult=False)["annotations"]
    assert [(ann["id"], ann["category_id"]) for ann in annotations] == [(1, 12), (2, 1)]


def test_voc_loads_and_evaluates(voc):
    converted(convert_voc, voc)
    image, target, _ = COCODataset(voc / "JPEGImages", voc / "out.json", ["bbox"], **ALL)[0]
    assert image.size == (60, 40)
    assert target["bbox"].bbox.tolist() == [[0, 0, 60, 40], [10, 5, 30, 25]]
    assert own_score(voc / "out.json", "bbox") == pytest.approx(1)


SAME_XML = {
    "spaced name": voc_xml(voc_object("\n Dog ")),
    "decimals": voc_xml(voc_object(corners=("11.0", " 6 ", "3e1", "25.00"))),
    "part": voc_xml(voc_object(extra=voc_object("head", (1, 2, 3, 4)).replace("object", "part"))),
    "empty flag": voc_xml(voc_object(extra="<difficult/>")),
    "word flag": voc_xml(voc_object(extra="<difficult>False</difficult>")),
    "stale names": voc_xml(voc_object(), head=f"<filename>x.png</filename><path>C:</path>{SIZE}"),
    "no size": voc_xml(voc_object(), head=""),
    "zero size": CLEAN.replace(">60<", ">0<"),
    "decimal size": CLEAN.replace(">60<", ">60.0<"),
    "namespace": CLEAN.replace("<annotation>", '<annotation xmlns="urn:voc" verified="yes">'),
    "doctype": "<!DOCTYPE annotation>" + CLEAN,
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "latin-1": f'<?xml version="1.0" encoding="latin-1"?><!-- é -->{CLEAN}'.encode("latin-1"),
}


@pytest.mark.parametrize("case", SAME_XML)
def test_untidy_xml_gives_the_same_bytes(tmp_path, case):
    for name, xml in ("clean", CLEAN), ("untidy", SAME_XML[case]):
        convert_voc(write_voc(tmp_path / name, {"a": xml}), "train", tmp_path / f"{name}.json")
    assert (tmp_path / "untidy.json").read_bytes() == (tmp_path / "clean.json").read_bytes()


BAD_XML = [
    ("", "it is empty"),
    (CLEAN[:-20], "not well-formed XML .*line 1"),
    ("<html></html>", "root should be <annotation>"),
    (f'<?xml version="1.0" encoding="gbk"?>{CLEAN}', "save it as UTF-8"),
    (f'<?xml version="1.0" encoding="none"?>{CLEAN}', "save it as UTF-8"),
    ('<!DOCTYPE a [<!ENTITY x "dog">]>' + voc_xml(voc_object("&x;")), "entity 'x'"),
    ('<!DOCTYPE a [<!ENTITY x SYSTEM "a.txt">]>' + voc_xml(voc_object("&x;")), "entity 'x'"),
    ('<!DOCTYPE a SYSTEM "a.dtd">' + voc_xml(voc_object("dog&x;")), "entity 'x'"),
    ("<annotations><image/></annotations>", "CVAT's own format"),
    (voc_xml(voc_object("")), "object 1 has no <name>"),
    (voc_xml(f"<objects>{voc_object()}</objects>"), "directly under <annotation>"),
    (voc_xml("<object><name>dog</name></object>"), "one <bndbox> of its own, got 0"),
    (voc_xml(voc_object(corners=(1, 2, 3))), "<ymax> of object 1 .* got nothing"),
    (voc_xml(voc_object(corners=("1,5", 2, 3, 4))), "<xmin> of object 1 .* got '1,5'"),
    (voc_xml(voc_object(corners=(1, "nan", 3, 4))), "<ymin> of object 1 .* got 'nan'"),
    (voc_xml(voc_object(corners=(1, 2, "1e300", 4))), "<xmax> of object 1 .* got '1e300'"),
    (voc_xml(voc_object(extra="<difficult>2</difficult>")), "should be 0 or 1, got '2'"),
    (CLEAN.replace(">60<", ">-60<"), "whole pixels, got -60 x 40"),
    (CLEAN.replace(">60<", ">60.5<"), "whole pixels, got 60.5 x 40"),
]


@pytest.mark.parametrize(("xml", "cause"), BAD_XML, ids=[cause for _, cause in BAD_XML])
def test_bad_xml_is_named_with_its_cause(tmp_path, xml, cause):
    with pytest.raises(AnnotationError, match=rf"bad\.xml.*{cause}"):
        converted(convert_voc, write_voc(tmp_path, {"good": CLEAN, "bad": xml}))


def test_images_are_needed_only_for_a_missing_size(tmp_path):
    write_voc(tmp_path, {"a": CLEAN, "b": voc_xml(head="")})
    for image in (tmp_path / "JPEGImages").iterdir():
        image.unlink()
    with pytest.raises(AnnotationError, match=r"b\.xml.*<size> is absent.*b\.jpg"):
        converted(convert_voc, tmp_path)


def test_empty_boxes_are_dropped_with_one_warning(tmp_path):
    objects = [voc_object(corners=box) for box in [(5, 5, 4, 9), (5, 5, 5, 5), (9, 9, 2, 2)]]
    with pytest.warns(DataWarning, match=r"2: 'object 1 of a\.xml', 'object 3") as caught:
        coco = converted(convert_voc, write_voc(tmp_path, {"a": voc_xml(*objects)}))
    assert [warning.filename for warning in caught] == [__file__]
    assert column(coco["annotations"], "bbox") == [[4, 4, 1, 1]]


@pytest.mark.parametrize("listing", ["\ufeffb\r\na\r\n", "\n b\t\n\na \n\n", "b\ra"])
def test_untidy_lists_are_read(tmp_path, listing):
    coco = converted(convert_voc, write_voc(tmp_path, {"a": CLEAN, "b": CLEAN}, listing))
    assert column(coco["images"], "file_name") == ["b.jpg", "a.jpg"]


@pytest.mark.parametrize(
    ("listing", "error", "cause"),
    [
        ("\n", AnnotationError, "lists no images"),
        ("a\n\na", AnnotationError, "line 3 repeats the image 'a'"),
        ("a -1", AnnotationError, "list of a single class"),
        ("a".encode("utf-16"), AnnotationError, "not UTF-8"),
        ("a".encode("utf-16-le"), AnnotationError, "not UTF-8"),
        ("a\nb", FileNotFoundError, r"b\.xml' not found, though line 2"),
        ("a.jpg", FileNotFoundError, "without its extension"),
    ],
)
def test_a_bad_list_is_named_with_its_cause(tmp_path, listing, error, cause):
    with pytest.raises(error, match=cause) as caught:
        converted(convert_voc, write_voc(tmp_path, {"a": CLEAN}, listing))
    assert "train.txt" in str(caught.value)


def test_a_wrong_split_or_root_shows_the_right_one(voc, cityscapes, tmp_path):
    write(voc / "ImageSets/Main/dog_train.txt", "b 1")
    for convert, root, split, advice in [
        (convert_voc, voc, "val", r"val\.txt.*splits are: train\.$"),
        (convert_voc, tmp_path, "train", f"such as '{voc}'"),
        (convert_cityscapes, cityscapes, "val", r"gtFine/val.*splits are: train\.$"),
        (convert_cityscapes, cityscapes / "gtFine", "train", "folder that holds gtFine"),
    ]:
        with pytest.raises(FileNotFoundError, match=advice):
            convert(root, split, tmp_path / "out.json")


def test_cityscapes_is_in_sorted_order(cityscapes):
    for other in "bonn/._a_gtFine_instanceIds.png", "bonn/a_gtFine_color.png", "README":
        write(cityscapes / "gtFine/train" / other, "no image")
    coco = converted(convert_cityscapes, cityscapes)
    assert coco["images"] == [
        {"id": i, "file_name": f"{name}_leftImg8bit.png", "width": 60, "height": 40}
        for i, name in enumerate(["bonn/bonn_1", "bonn/bonn_2", "ulm/ulm_1"], 1)
    ]
    keys = "id", "image_id", "category_id", "bbox", "area", "iscrowd"
    assert [[ann[key] for key in keys] for ann in coco["annotations"]] == [
        [1, 1, 1, [30, 5, 10, 15], 150, 0],
        [2, 1, 3, [4, 4, 12, 8], 96, 0],
        [3, 3, 8, [0, 0, 60, 40], 2400, 0],
    ]


def test_only_instances_of_the_eight_classes_are_kept(tmp_path):
    values = [26, 999, 1000, *range(23000, 35000, 1000), 65535]
    rects = [(value, 3 * i, 0, 3 * i + 2, 2) for i, value in enumerate(values)]
    coco = converted(convert_cityscapes, write_cityscapes(tmp_path, {"c/a": painted(*rects)}))
    names = {category["id"]: category["name"] for category in coco["categories"]}
    assert column(coco["annotations"], "category_id") == list(range(1, 9))
    assert {names[a["category_id"]]: values[a["bbox"][0] // 3] for a in coco["annotations"]} == {
        **{"person": 24000, "rider": 25000, "car": 26000, "truck": 27000, "bus": 28000},
        **{"train": 31000, "motorcycle": 32000, "bicycle": 33000},
    }


def test_a_mask_is_the_outer_contour_of_each_piece(tmp_path):
    values = painted((26000, 1, 1, 4, 4), (0, 2, 2, 3, 3), (26000, 10, 5, 12, 7))
    coco = converted(convert_cityscapes, write_cityscapes(tmp_path, {"c/a": values}))
    (ann,) = coco["annotations"]
    assert (ann["bbox"], ann["area"]) == ([1, 1, 11, 6], 12)
    assert sorted(ann["segmentation"]) == [
        [1, 1, 1, 2, 1, 3, 2, 3, 3, 3, 3, 2, 3, 1, 2, 1],
        [10, 5, 10, 6, 11, 6, 11, 5],
    ]


def test_one_contour_under_three_points_drops_the_instance(tmp_path):
    two_points = (26000, 0, 0, 9, 9), (26000, 20, 0, 22, 1)
    three_points = (26001, 30, 0, 32, 1), (26001, 30, 1, 31, 2)
    write_cityscapes(tmp_path, {"c/a": painted(*two_points, *three_points)})
    with pytest.warns(DataWarning, match="1: 'instance 26000 of a_gtFine"):
        coco = converted(convert_cityscapes, tmp_path)
    assert column(coco["annotations"], "bbox") == [[30, 0, 2, 2]]


def test_cityscapes_loads_and_evaluates(cityscapes):
    converted(convert_cityscapes, cityscapes)
    out = cityscapes / "out.json"
    _, target, _ = COCODataset(cityscapes / "leftImg8bit/train", out, ["bbox", "mask"], **ALL)[0]
    assert target["bbox"].bbox.tolist() == [[30, 5, 40, 20], [4, 4, 16, 12]]
    assert len(target["mask"]) == 2
    assert own_score(out, "bbox") == own_score(out, "segm") == pytest.approx(1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"<html>", "not a readable PNG file; it starts with b'<html>'"),
        (encoded(painted((26000, 0, 0, 9, 9)))[:55], "cannot be decoded"),
        (encoded(np.zeros((4, 4), np.uint8)), "16-bit grey PNG, got mode 'L'"),
        (encoded(np.zeros((4, 4, 3), np.uint8)), "16-bit grey PNG, got mode 'RGB'"),
    ],
    ids=["empty", "html", "cut off", "8-bit", "colour"],
)
def test_a_bad_instance_map_is_named_with_its_cause(cityscapes, content, cause):
    write(cityscapes / "gtFine/train/ulm/bad_gtFine_instanceIds.png", content)
    with pytest.raises(AnnotationError, match=f"bad_gtFine_instanceIds.png.*{cause}"):
        converted(convert_cityscapes, cityscapes)


def test_a_failure_leaves_the_old_file_and_nothing_else(voc, tmp_path):
    out = write(tmp_path / "out/voc.json", "old")
    write(voc / "Annotations/empty.xml", "")
    with pytest.raises(AnnotationError):
        convert_voc(voc, "train", out)
    assert out.read_text() == "old"
    assert os.listdir(out.parent) == ["voc.json"]


def test_the_output_may_be_in_a_new_folder_or_behind_a_link(voc, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    convert_voc("~/VOC2007", "train", "~/new/folder/voc.json")
    (tmp_path / "link.json").symlink_to(write(tmp_path / "real.json", "old"))
    convert_voc(voc, "train", tmp_path / "link.json")
    assert (tmp_path / "real.json").read_text() == (tmp_path / "new/folder/voc.json").read_text()


def test_an_unusable_output_path_is_named(voc):
    with pytest.raises(FileExistsError, match="VOC2007' exists and is not a file"):
        convert_voc(voc, "train", voc)
    with pytest.raises(OSError, match=r"out\.json' cannot be written"):
        convert_voc(voc, "train", voc / "Annotations/b.xml/out.json")


@pytest.mark.parametrize("kind", ["voc", "cityscapes"])
def test_the_command_ends_with_a_call_that_registers(kind, request, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(catalog, "_registered", {})
    root, name = request.getfixturevalue(kind), f"{kind}_train"
    assert main(["convert", kind, str(root), "train", str(tmp_path / "out.json")]) == 0
    out, err = capsys.readouterr()
    assert out.startswith("Wrote 3 images and 3 objects.") and not err
    exec(out.splitlines()[-1], {"pet_loader": pet_loader})
    entry = catalog.get_im_dir(name), catalog.get_ann_fn(name), catalog.get_ann_types(name)
    assert COCODataset(*entry, **ALL)[0][0].size == (60, 40)


def test_the_command_shows_progress_on_a_terminal(voc, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    main(["convert", "voc", str(voc), "train", str(voc / "out.json"), "--drop-difficult"])
    out, err = capsys.readouterr()
    assert "2 objects" in out and "0/3" in err


def test_the_command_reports_problems_in_a_line_each(voc, capsys):
    command = ["convert", "voc", str(voc), "train", str(voc / "out.json")]
    (voc / "JPEGImages").rename(voc / "elsewhere")
    write(voc / "Annotations/b.xml", voc_xml(voc_object(corners=(9, 9, 2, 2))))
    assert main(command) == 0
    dropped, missing = capsys.readouterr().err.splitlines()
    assert "object 1 of b.xml" in dropped and "JPEGImages' not found" in missing
    write(voc / "Annotations/b.xml", "")
    with pytest.raises(SystemExit, match="1"):
        main(command)
    assert capsys.readouterr().err.endswith("b.xml' cannot be converted: it is empty.\n")


@pytest.mark.parametrize("words", [[], ["voc"], ["cityscapes"]])
def test_the_help_has_examples(words, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["convert", *words, "--help"])
    assert " ".join(["examples:\n  pet-loader convert", *words]) in capsys.readouterr().out


@needs_reference
def test_voc_matches_the_reference(tmp_path):
    for case in json.loads(REFERENCE.read_text())["voc"]:
        annotations = converted(convert_voc, write_voc(tmp_path, {"a": case["xml"]}))["annotations"]
        assert column(annotations, "category_id") == case["category_ids"]
        assert column(annotations, "bbox") == case["bboxes"]
        assert column(annotations, "difficult") == case["difficult"]


@needs_reference
def test_cityscapes_matches_the_reference(tmp_path):
    for case in json.loads(REFERENCE.read_text())["cityscapes"]:
        write_cityscapes(tmp_path, {"c/a": painted(*case["rects"], size_wh=case["size"])})
        coco = converted(convert_cityscapes, tmp_path)
        names, keys = column(coco["categories"], "name"), ("bbox", "area", "segmentation")
        found = [[names[a["category_id"] - 1], *map(a.get, keys)] for a in coco["annotations"]]
        expected = [[a["category"], *map(a.get, keys)] for a in case["annotations"]]
        assert sorted(found) == sorted(expected)


@needs_shared(VOC_SAMPLE)
def test_a_real_voc_image_loads(tmp_path):
    convert_voc(VOC_SAMPLE, "train", tmp_path / "out.json")
    image, target, _ = COCODataset(VOC_SAMPLE / "JPEGImages", tmp_path / "out.json", ["bbox"])[0]
    assert image.size == (353, 500)
    assert target["bbox"].bbox.tolist() == [[47, 239, 195, 371], [7, 11, 352, 498]]
