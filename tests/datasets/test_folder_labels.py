"""The labels that folders give, and the counts of what is left out."""

import itertools
import logging
import random

import pytest
import yaml
from class_folders import write
from commands import command
from labelled_sets import config, counts, folder, loader_of, named, quietly, touch
from loading import load_all
from PIL import Image
from stalled_files import stalling

from pet_loader import ConfigError, DataWarning
from pet_loader import transforms as t
from pet_loader._io.image_names import IMAGE_EXTENSIONS
from pet_loader._io.on_threads import read_timeout
from pet_loader.datasets import ImageFolderDataset, ImageFolderList

pytestmark = pytest.mark.filterwarnings("error::pet_loader.DataWarning")


@pytest.mark.parametrize(
    "names",
    [
        ["ant/images/1.jpg", "ant/ant_boxes.txt", "bee/images/2.jpg"],
        ["ant/Images/1.jpg", "bee/2.jpg"],
        ["set/ant/imgs/1.jpg", "set/bee/JPEGImages/2.jpg"],
        ["amazon/images/ant/1.jpg", "amazon/images/bee/2.jpg"],
    ],
)
def test_a_folder_that_only_holds_images_is_not_their_class(names, tmp_path):
    dataset = folder(touch(tmp_path, *names))
    assert dataset.class_to_idx == {"ant": 0, "bee": 1}
    assert [label for _, label in dataset.samples] == [0, 1]


def test_a_class_may_be_called_photos(tmp_path):
    dataset = folder(touch(tmp_path, "set/drawings/1.jpg", "set/photos/1.jpg"))
    assert dataset.classes == ["drawings", "photos"]


@pytest.mark.parametrize(
    ("names", "guess"),
    [
        (["ant/2019/1.jpg", "ant/2020/1.jpg", "bee/2019/1.jpg"], ["2019", "2020"]),
        (["ant/1.jpg", "ant/more/1.jpg", "bee/1.jpg"], ["ant", "bee", "more"]),
        (["ant/images/1.jpg", "ant/masks/1.png", "bee/images/1.jpg"], ["bee", "images", "masks"]),
        (["ant/raw/1.jpg", "ant/raw/2.jpg", "bee/raw/1.jpg"], ["ant", "bee"]),
    ],
)
def test_an_ambiguous_layout_warns_until_the_key_settles_it(names, guess, tmp_path):
    with pytest.warns(DataWarning, match="annotation_fields.cls.class_folder") as caught:
        assert folder(touch(tmp_path, *names)).classes == guess
    assert (caught[0].message.kind, caught[0].message.path) == ("class-folder", str(tmp_path))
    assert [name for _, name in named(folder(tmp_path, class_folder="top"))] == ["ant"] * 2 + [
        "bee"
    ]
    parents = [name.split("/")[-2] for name in names]
    assert [name for _, name in named(folder(tmp_path, class_folder="parent"))] == parents


def test_class_folders_at_a_depth(tmp_path):
    touch(tmp_path, "web/ant/a/1.jpg", "web/bee/1.jpg", "lab/ant/1.jpg")
    assert [name for _, name in named(folder(tmp_path, class_folder=2))] == ["ant", "ant", "bee"]


def test_one_class_called_images_warns(tmp_path):
    with pytest.warns(DataWarning, match="all images get the one class 'images'"):
        folder(touch(tmp_path, "images/1.jpg", "images/2.jpg"))


@pytest.mark.parametrize("hidden", [".git", ".thumbnails", "@eaDir", "$RECYCLE.BIN", "ant/.cache"])
def test_hidden_folders_are_counted_and_are_not_classes(hidden, tmp_path):
    touch(tmp_path, *(f"ant/{n}.jpg" for n in range(5)), f"{hidden}/x.jpg", ".idea/a.xml")
    with pytest.warns(DataWarning, match=r"not classes \(1: "):
        dataset, chained = folder(tmp_path), ImageFolderList(tmp_path)
    assert dataset.classes == chained.classes == ["ant"] and len(dataset) == len(chained) == 5
    assert list(counts(dataset).values()) == list(counts(chained).values()) == [1]
    assert len(ImageFolderList(tmp_path, keep_hidden=True)) == 6


def test_every_listed_format_is_decoded(backend, tmp_path):
    Image.init()
    formats = Image.registered_extensions()
    extensions = [suffix for suffix in IMAGE_EXTENSIONS if formats.get(suffix) in Image.SAVE]
    (tmp_path / "ant").mkdir()
    for extension in extensions:
        image = Image.new("RGB", (16, 12), (200, 100, 50))
        image.save(tmp_path / f"ant/a{extension.upper()}", formats[extension])
    batches = load_all(ImageFolderDataset(tmp_path, transforms=t.ToTensor()), backend)
    means = [image.mean((1, 2)).tolist() for images, _, _ in batches for image in images]
    assert len(means) == len(extensions) > 20
    assert means == [pytest.approx([50, 100, 200], abs=4)] * len(means)


def test_other_formats_are_counted_and_named(tmp_path, caplog):
    touch(tmp_path, "ant/1.jpg", "ant/1.txt", "ant/2.heic", "ant/3")
    with (
        caplog.at_level(logging.INFO, "pet_loader"),
        pytest.warns(DataWarning, match=r"2 of 3 files .*\.heic.*cls\.extensions"),
    ):
        assert len(folder(tmp_path)) == 1
    assert "2 of 3 files" in caplog.text
    for name in "ant/1.jpg", "ant/2.heic", "ant/3":
        (tmp_path / name).rename(tmp_path / f"{name}.raw")
    with (
        pytest.warns(DataWarning, match="without images"),
        pytest.raises(RuntimeError, match=r"Found 0 images.*3 of 3 files") as caught,
    ):
        folder(tmp_path)
    assert caught.value.kind == "folder"


@quietly
@pytest.mark.parametrize("seed", range(20))
def test_files_kept_and_dropped_are_all_the_files(seed, tmp_path):
    rng = random.Random(seed)
    folders = "", "ant/", "ant/images/", "bee/", "bee/x/"
    files = "1.jpg", "2.PNG", "3.webp", "4.heic", ".5.jpg"
    names = {"ant/deep/0.jpg", *map("".join, rng.sample([*itertools.product(folders, files)], 12))}
    names.update(rng.sample([".old/1.jpg", "cow/@eaDir/1.jpg", "__MACOSX/ant/1.jpg"], 2))
    options = {
        "class_folder": rng.choice([None, "top", "parent", 2]),
        "extensions": rng.choice([None, [".jpg"]]),
        "keep_hidden": rng.random() < 0.5,
        "class_map": rng.choice([None, ["ant", "deep"]]),
    }
    dataset = folder(touch(tmp_path, *names, "ant/notes.txt"), **options)
    assert len(dataset) + sum(counts(dataset).values()) == len(names)
    assert {drop.total for drop in dataset._dropped} == {len(names)}


@quietly
@pytest.mark.parametrize(
    ("names", "restoring", "released"),
    [
        (["a/images/1.png", "b/images/1.png"], {"class_folder": "parent"}, [0, 0]),
        (["a/1.png", "b/1.png", "b/2.webp"], {"extensions": [".png", ".jpg", ".jpeg"]}, [0, 1]),
        ([".a/1.png", "b/1.png"], {"keep_hidden": True}, [0, 1]),
    ],
)
def test_a_refused_state_names_the_key_that_restores_it(names, restoring, released, tmp_path):
    old = loader_of(config(write(tmp_path, *names), **restoring))
    assert [label for _, label in old.dataset.samples] == released
    assert not old.dataset._restore_hints
    with pytest.raises(ValueError, match=f"annotation_fields.cls.{min(restoring)}"):
        loader_of(config(tmp_path)).load_state_dict(old.state_dict())


def test_settings_take_effect_or_are_named(tmp_path):
    touch(tmp_path, "ant/1.jpg", "labels.json")
    for build, warning in [
        (lambda: folder(tmp_path, classmap="x"), "cls.classmap has no effect. Did you mean class_"),
        (lambda: folder(tmp_path, split="train"), "split has no effect without a label list"),
        (lambda: folder(tmp_path, tmp_path / "labels.json"), r"labels\.json' has no effect"),
        (lambda: ImageFolderDataset(tmp_path, trasform=str), "Did you mean transform"),
    ]:
        with pytest.warns(DataWarning, match=warning):
            build()
    for options in {"class_folder": 0}, {"extensions": ["*.jpg"]}, {"class_map": {"ant": 0.5}}:
        with pytest.raises(ConfigError, match=f"cls.{min(options)}"):
            folder(tmp_path, **options)


def test_check_shows_what_is_dropped_and_every_faulty_row(tmp_path):
    (write(tmp_path, "a.png") / "l.csv").write_text("file,label\na.png,ant\n,x\n,y\nb.png,\n")
    cfg = config(tmp_path, tmp_path / "l.csv") | {"TEST": {"DATASETS": []}}
    (tmp_path / "c.yaml").write_text(yaml.safe_dump(cfg))
    status, out, _ = command("check", tmp_path / "c.yaml")
    assert status == 1 and "error: label-list (2)" in out and "1 of 2 rows have no label" in out


def test_a_file_that_does_not_answer_is_named(tmp_path):
    with stalling(write(tmp_path, "a/1.jpg") / "a/2.jpg") as path:
        with read_timeout(0.2):
            dataset = ImageFolderDataset(tmp_path)
        with pytest.raises(TimeoutError, match=r"2\.jpg' did not answer for 0\.2 s") as caught:
            dataset._sizes_wh()
    assert (caught.value.kind, caught.value.path) == ("file-stalled", path)
