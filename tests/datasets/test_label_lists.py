"""The labels that label lists and class maps give."""

import os

import numpy as np
import pytest
from class_folders import listed
from labelled_sets import config, counts, folder, named, touch, with_list

import pet_loader
from pet_loader import AnnotationError, ConfigError, DataWarning
from pet_loader._base import faults as _faults
from pet_loader.engine._state import digest

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")
LISTS = {
    "header": ("labels.csv", "image,label\na 1.jpg,red ant\nb.png,bee\n"),
    "no header": ("labels.csv", "a 1.jpg,red ant\nb.png,bee"),
    "label first": ("labels.csv", "Class,File Name\nred ant,a 1.jpg\nbee,b.png\n"),
    "own names": ("labels.csv", "photo,species\na 1.jpg,red ant\nb.png,bee\n"),
    "pandas": ("labels.csv", ",path,width,label\n0,a 1.jpg,8,red ant\n1,b.png,8,bee\n"),
    "excel": (
        "labels.CSV",
        '\ufeffInsects;\r\nfile;label;\r\n"a 1.jpg"; red ant ;\r\n;;\r\nb.png;bee;',
    ),
    "units": ("labels.csv", "file,size,label\n,px,\na 1.jpg,8,red ant\nb.png,8,bee\n"),
    "title": ("labels.csv", "sep=;\na 1.jpg;red ant\nb.png;bee\n"),
    "stems": ("labels.csv", "id,breed\na 1,red ant\nb,bee\n"),
    "tabs": ("labels.tsv", "a 1.jpg\tred ant\nb.png\tbee\n"),
    "plain": ("labels.txt", "a 1.jpg red ant\n\nb.png   bee\n"),
    "plain commas": ("labels.txt", "image,label\na 1.jpg,red ant\nb.png,bee\n"),
}


@pytest.mark.parametrize("is_train", [True, False])
@pytest.mark.parametrize("form", LISTS)
def test_a_label_list_in_any_usual_form(form, is_train, tmp_path):
    name, text = LISTS[form]
    dataset = with_list(touch(tmp_path, "a 1.jpg", "b.png"), text, name, is_train)
    assert listed(dataset) == [("a 1.jpg", 1), ("b.png", 0)]
    assert dataset.classes == ["bee", "red ant"]


def test_a_list_of_paths_alone_labels_by_folder(tmp_path):
    dataset = with_list(touch(tmp_path, "bee/1.jpg", "ant/2.png"), "bee/1\nant\\2\n", "train.txt")
    assert listed(dataset) == [("bee/1.jpg", 1), ("ant/2.png", 0)]


def test_numbers_are_labels_in_both_phases(tmp_path):
    text = "a.jpg 1\nb.jpg 3.00e+00\n"
    with pytest.warns(DataWarning, match="used as written, so a model needs 4 outputs"):
        train = with_list(tmp_path, text, "list.txt")
    test = with_list(tmp_path, text, "list.txt", is_train=False)
    assert listed(train) == listed(test) == [("a.jpg", 1), ("b.jpg", 3)]
    assert train.classes == test.classes == ["0", "1", "2", "3"]
    assert "identities" in train._restore_hints[0] and not test._restore_hints
    for options in {"identities": True}, {"class_map": [1, 3]}:
        assert listed(with_list(tmp_path, text, "list.txt", **options)) == [
            ("a.jpg", 0),
            ("b.jpg", 1),
        ]
    with_names = with_list(tmp_path, text, "list.txt", class_map=["w", "x", "y", "z"])
    assert named(with_names) == [("a.jpg", "x"), ("b.jpg", "z")]


def test_splits_of_one_file_share_their_labels(tmp_path):
    text = "file,label,split\na.jpg,ant,train\nb.jpg,bee,Train\nc.jpg,bee,test\nd.jpg,,train\n"
    test = with_list(tmp_path, text, split="test")
    assert listed(test) == [("c.jpg", 1)] and counts(test) == {"are of other splits": 3}
    with pytest.warns(DataWarning, match="1 of 4 rows have no label"):
        assert listed(with_list(tmp_path, text, split="train")) == [("a.jpg", 0), ("b.jpg", 1)]
    with pytest.raises(ConfigError, match=r"'val', but .* only \['train', 'test'\]"):
        with_list(tmp_path, text, split="val")


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        ("l.csv", "file,label,set\na.jpg,0,train\nb.jpg,1,val\n", r"mixes splits.*cls\.split"),
        ("l.csv", "a.jpg,ant\na.jpg,bee\n", r"several labels.*'a\.jpg'"),
        ("l.csv", "a.jpg,Ant\nb.jpg,ant\n", "differ only in case.*Ant / ant"),
        ("l.csv", "a.jpg,0\nb.jpg,1\nTotal,1\n", "name no image.*'Total'"),
        ("l.txt", "a.jpg 0\nb.jpg 1\nc.jpg -1\n", "not whole numbers.*'-1'"),
        ("l.txt", "a.jpg\tn01\t0\t9\nb.jpg\tn02\t3\t8\n", "column 2 is taken as the label"),
    ],
)
def test_an_odd_list_warns(name, text, warning, tmp_path):
    with pytest.warns(DataWarning, match=warning):
        with_list(tmp_path, text, name)


def test_columns_can_be_chosen(tmp_path):
    text = "photo,genus,sex\na.jpg,apis,f\nb.jpg,vespa,m\n"
    with pytest.raises(AnnotationError, match=r"\['photo', 'genus', 'sex'\].*label_column"):
        with_list(tmp_path, text)
    assert with_list(tmp_path, text, label_column="Sex").classes == ["f", "m"]
    assert with_list(tmp_path, text, label_column=2).classes == ["apis", "vespa"]
    with pytest.raises(ConfigError, match="label_column is 'age', but"):
        with_list(tmp_path, text, label_column="age")
    with pytest.raises(AnnotationError, match=r"\['photo', 'Width'\].*label_column"):
        with_list(tmp_path, "photo,Width\na.jpg,64\nb.jpg,48\n")


INDEXED = [
    ",image\n0,{}\n0,{}\n2,{}\n",
    "id,filename\n0,{}\n1,{}\n2,{}\n",
    "Unnamed: 0,index,photo\n0,0,{}\n1,1,{}\n2,1,{}\n",
    "file,ID\n{},x7\n{},x3\n{},x5\n",
    "serial,file\n8,{}\n3,{}\n5,{}\n",
    "1,{}\n2,{}\n3,{}\n",
]


@pytest.mark.parametrize("form", INDEXED)
def test_an_index_is_never_the_label(form, tmp_path):
    dataset = with_list(tmp_path, form.format("bee/a.jpg", "bee/b.jpg", "ant/c.jpg"))
    assert named(dataset) == [("bee/a.jpg", "bee"), ("bee/b.jpg", "bee"), ("ant/c.jpg", "ant")]
    with pytest.raises(AnnotationError, match=r"only images and an index.*cls\.label_column"):
        with_list(tmp_path, form.format("a.jpg", "b.jpg", "c.jpg"))
    with pytest.warns(DataWarning, match="all images one class.*'images'"):
        with_list(tmp_path, form.format("images/a.jpg", "images/b.jpg", "images/c.jpg"))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("Image,Id\na.jpg,1\nb.jpg,1\nc.jpg,0\n", {}),
        ("1,a.jpg\n1,b.jpg\n0,c.jpg\n", {}),
        ("0,a.jpg,1\n1,b.jpg,1\n2,c.jpg,0\n", {}),
        ("id,file,digit\n0,a.jpg,1\n1,b.jpg,1\n2,c.jpg,0\n", {}),
        ("index,file\n1,a.jpg\n1,b.jpg\n0,c.jpg\n", {"label_column": "index"}),
    ],
)
def test_labels_are_told_from_an_index(text, options, tmp_path):
    dataset = with_list(tmp_path, text, **options)
    assert listed(dataset) == [("a.jpg", 1), ("b.jpg", 1), ("c.jpg", 0)]


def labels_of(dataset):
    return [label for _, label in dataset.samples]


def test_seven_digit_names_in_a_csv_file_are_not_identities(tmp_path):
    text = "id,label\n1025794,2\n0056978,5\n"
    with pytest.warns(DataWarning, match="used as written"):
        train = with_list(tmp_path, text)
    assert labels_of(train) == labels_of(with_list(tmp_path, text, is_train=False)) == [2, 5]


@pytest.mark.parametrize(("is_train", "guessed"), [(True, [0, 1]), (False, [2, 5])])
@pytest.mark.parametrize("names", [("1025794", "0056978"), ("0002_c1s1.jpg", "0005_c2s1.jpg")])
def test_guessed_identities_warn_if_a_label_changes(names, is_train, guessed, tmp_path):
    def labels(form, **options):
        text = form.format(*names)
        return labels_of(with_list(tmp_path, text, "train_list.txt", is_train, **options))

    with pytest.warns(DataWarning, match=r"cls\.identities to false"):
        assert labels("{} 2\n{} 5\n") == guessed
    assert labels("{} 2\n{} 5\n", identities=True) == guessed
    assert labels("{} 2\n{} 5\n", identities=False) == [2, 5]
    assert labels("{} 2\n{} 5\n", class_map=list("abcdef")) == [2, 5]
    assert labels("{} 1\n{} 0\n") == [1, 0]


def test_vehicle_ids_own_lists_are_identities_without_a_warning(tmp_path):
    top = touch(tmp_path / "VehicleID_V1.0", "image/0000010.jpg", "train_test_split/x")
    cfg = config(tmp_path)
    cfg["DATA"]["ROOT"], cfg["TRAIN"]["DATASETS"] = str(tmp_path), ["vehicleid_train"]
    for name in "train_list.txt", "test_list_800.txt":
        (top / "train_test_split" / name).write_text("0000010 900\n0000004 31\n")
    train = pet_loader.build_dataset(cfg)
    assert labels_of(train) == [1, 0] and not train._restore_hints
    test = folder(top / "image", top / "train_test_split/test_list_800.txt", is_train=False)
    assert labels_of(test) == [900, 31]


@pytest.mark.parametrize(
    "labels",
    [
        ["n01 85 1 499 272", "n02 131 0 499 254"],
        ["16 0", "7 1 2 0", "5"],
        ["cat|dog", "bee"],
        ["[3]", "[4]"],
        ["clear road", "clear water", "clear road water", "haze road", "haze water"],
    ],
)
def test_labels_that_hold_several_values_warn(labels, tmp_path):
    text = "Id,Target\n" + "".join(f"{n}.jpg,{label}\n" for n, label in enumerate(labels))
    with pytest.warns(DataWarning, match=r"hold several values.*cls\.label_column"):
        with_list(tmp_path, text)
    assert with_list(tmp_path, text, class_map=labels).classes == labels


def test_a_plain_list_with_commas_has_columns(tmp_path):
    text = "a.jpg,red ant,0,1,1,2\nb.jpg,red ant,0,0,1,1\nc.jpg,bee,0,2,2,4\n"
    with pytest.warns(DataWarning, match="column 2 is taken as the label"):
        assert with_list(tmp_path, text, "l.txt").classes == ["bee", "red ant"]
    assert with_list(tmp_path, "a.jpg tench, a fish\n", "l.txt").classes == ["tench, a fish"]


def test_a_class_for_nearly_every_image_warns(tmp_path):
    with pytest.warns(DataWarning, match=r"each of its 40 images a class.*cls\.label_column"):
        with_list(tmp_path, "".join(f"{n}.jpg,scan{min(n, 38)}\n" for n in range(40)))
    pairs = with_list(tmp_path, "".join(f"{n}.jpg,scan{n // 2}\n" for n in range(40)))
    assert len(pairs.classes) == 20


def test_the_files_tell_where_a_name_without_an_extension_ends(tmp_path):
    touch(tmp_path, "1025794.jpg", "1340192.jpg", "a.jpg", "a 1.jpg", "#2 b.jpg")
    text = "1025794 707-320\n" * 150 + "1340192 Cessna 172\n0000001 Cessna 208\n"
    assert named(with_list(tmp_path, text, "variants.txt"))[-3:] == [
        ("1025794.jpg", "707-320"),
        ("1340192.jpg", "Cessna 172"),
        ("0000001.jpg", "Cessna 208"),
    ]
    spaced = with_list(tmp_path, "a 1 1\n# not a row 2\n#2 b 0\n", "l.txt")
    assert listed(spaced) == [("a 1.jpg", 1), ("#2 b.jpg", 0)]


def test_a_list_with_comments_and_several_numbers(tmp_path):
    touch(tmp_path, "Bengal_1.jpg", "boxer_1.jpg")
    text = "#Image BREED SPECIES\n#ID: 0:1 Class ids\nBengal_1 1 0 1\nboxer_1 0 1 5\n# end\n"
    with pytest.warns(DataWarning, match="column 2 is taken as the label"):
        breeds = with_list(tmp_path, text, "list.txt")
    assert listed(breeds) == [("Bengal_1.jpg", 1), ("boxer_1.jpg", 0)]
    assert labels_of(with_list(tmp_path, text, "list.txt", label_column=3)) == [0, 1]


def two_sets(root, trained, tested, as_lists, **options):
    """Returns a config whose two phases have these classes, each a letter."""
    catalog = {}
    for name, classes in ("set", trained), ("val", tested):
        touch(root / name, *(f"{label}/1.jpg" for label in classes))
        (root / f"{name}.csv").write_text("".join(f"{label}/1.jpg,{label}\n" for label in classes))
        cfg = config(root / name, root / f"{name}.csv" if as_lists else None, **options)
        catalog[name] = cfg["DATA"]["CATALOG"]["set"]
    cfg["DATA"]["CATALOG"] = catalog
    return cfg | {"TEST": {"DATASETS": ["val"]}}


@pytest.mark.parametrize("as_lists", [False, True])
@pytest.mark.parametrize(("trained", "tested"), [("abc", "ac"), ("ab", "ac")])
def test_a_test_set_with_shifted_labels_warns(trained, tested, as_lists, tmp_path):
    with pytest.warns(DataWarning, match=r"than in training.*\(1: 'c'\).*class_map") as caught:
        pet_loader.build_dataset(two_sets(tmp_path, trained, tested, as_lists), False)
    assert caught[0].message.kind == "class-lists"
    cfg = two_sets(tmp_path, trained, tested, as_lists, class_map=list("abc"))
    assert labels_of(pet_loader.build_dataset(cfg, False)) == [0, 2]


@pytest.mark.parametrize("as_lists", [False, True])
@pytest.mark.parametrize("trained", ["ab", "abc", "xy", ""])
def test_a_test_set_that_agrees_or_cannot_be_compared_is_quiet(trained, as_lists, tmp_path):
    cfg = two_sets(tmp_path, trained, "ab", as_lists)
    assert labels_of(pet_loader.build_dataset(cfg, False)) == [0, 1]


def test_equal_class_folders_are_compared_without_reading_the_training_set(tmp_path):
    cfg = two_sets(tmp_path, "ab", "ab", as_lists=False)
    touch(tmp_path, "set/loose.jpg")  # reading the training set would warn of it
    assert len(pet_loader.build_dataset(cfg, False)) == 2


def test_every_faulty_row_is_reported(tmp_path):
    faults, text = [], 'file,label\na.jpg,ant\n,bee\nc.jpg,ant,bee\nd.jpg,bee\ne.jpg,"x\nf.jpg,y\n'
    with _faults.collecting(faults.append):
        assert listed(with_list(tmp_path, text)) == [("a.jpg", 0), ("d.jpg", 1)]
    assert [(fault.kind, fault.path, fault.record) for fault in faults] == [
        ("label-list", str(tmp_path / "labels.csv"), f"line {line}") for line in (3, 4, 6)
    ]
    with pytest.raises(AnnotationError, match=r"Line 3 of .* got \['', 'bee'\]"):
        with_list(tmp_path, text)


def test_one_long_name_does_not_widen_the_others(tmp_path):
    text = "".join(f"{n}.jpg,ant\n" for n in range(2000)) + "x" * 50_000 + ".jpg,bee\n"
    dataset = with_list(tmp_path, text)
    assert sum(array.nbytes for array in dataset._identity()) < 2 * len(text)
    names = [os.fsencode(path) for path, _ in listed(dataset)]
    assert digest(dataset._identity()[:1]) == digest([np.array(names)])


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("n2 finch, a bird\nn1\tcarp\n", ["finch, a bird", "carp"]),
        ("n1 1\nn2 0\n", ["n2", "n1"]),
        ("1: n1\n0: n2\n", ["n2", "n1"]),
    ],
)
def test_a_class_map_may_have_two_fields(text, classes, tmp_path):
    (touch(tmp_path, "n1/a.jpg", "n2/a.jpg") / "map.txt").write_text(text)
    dataset = folder(tmp_path, class_map="map.txt")
    assert (dataset.class_to_idx, dataset.classes) == ({"n2": 0, "n1": 1}, classes)


def test_a_class_map_of_names_with_spaces_is_read_whole(tmp_path):
    touch(tmp_path, "Boeing 747/a.jpg", "Boeing 707/a.jpg")
    (tmp_path / "map.txt").write_text("Boeing 747\nBoeing 707\n")
    assert folder(tmp_path, class_map="map.txt").class_to_idx == {"Boeing 747": 0, "Boeing 707": 1}


def test_a_class_map_that_matches_nothing_is_shown(tmp_path):
    with pytest.raises(RuntimeError, match=r"match no class \(1: 'carp'\).*'n1'"):
        folder(touch(tmp_path, "n1/a.jpg"), class_map=["carp"])
