"""Class folders, re-identification sets and CIFAR's pickles, as users have them."""

import os
import pickle

import numpy as np
import pytest
import torchvision
from class_folders import listed, write
from comparing import rgb
from loading import load_all
from small_data import pattern

from pet_loader import AnnotationError, DataWarning, ImageError
from pet_loader import transforms as t
from pet_loader._io import headers, listing
from pet_loader.datasets import CifarDataset, ImageFolderDataset, ImageFolderList


@pytest.mark.filterwarnings("error")
def test_order_classes_and_stray_files(backend, tmp_path):
    root = write(
        tmp_path / "set",
        "n10/b 2.JPEG",
        "n10/B 10.png",
        "n2/é.jpg",
        "deep/n2/z.PNG",
        "n2/._é.jpg",
        "n2/Thumbs.db",
    )
    write(tmp_path, "elsewhere/x.jpg")
    (root / "linked").symlink_to(tmp_path / "elsewhere")
    (root / "n2/loop").symlink_to(root)
    (tmp_path / "label_mapping.txt").write_text("n2 tench, Tinca\r\nn10: goldfish\r\n", "utf-8-sig")
    dataset = ImageFolderDataset(f"{root}/", "", ["cls"], {}, t.ToTensor())
    assert listed(dataset) == [
        ("deep/n2/z.PNG", 1),
        ("linked/x.jpg", 0),
        ("n2/é.jpg", 1),
        ("n10/b 2.JPEG", 2),
        ("n10/B 10.png", 2),
    ]
    assert (
        dataset.classes == ["linked", "tench, Tinca", "goldfish"]
        and dataset.imgs is dataset.samples
    )
    assert [int(target["label"].tensor) for target in load_all(dataset, backend)[0][1]] == [
        1,
        0,
        1,
        2,
        2,
    ]
    assert (dataset[3][1]["label"].tensor.tolist(), dataset.get_img_info(3)["width"]) == ([2], 8)


@pytest.mark.parametrize(
    ("names", "warning"),
    [
        (["a/1.jpg", "a/.ipynb_checkpoints/1.jpg", "__MACOSX/a/1.jpg"], "not classes"),
        (["a/1.jpg", "b/notes.txt"], r"without images.*'b'"),
        (["a/1.jpg", "stray.jpg"], r"outside a class folder.*stray"),
        (["train/a/1.jpg", "val/a/1.jpg"], "one level too high"),
    ],
)
def test_odd_layouts_warn(names, warning, tmp_path):
    with pytest.warns(DataWarning, match=warning):
        assert ImageFolderDataset(write(tmp_path, *names)).class_to_idx == {"a": 0}


def test_wrong_layouts_are_refused(tmp_path):
    with pytest.raises(NotADirectoryError, match="<root>/<class>/<image>"):
        ImageFolderDataset(tmp_path / "gone")
    with pytest.raises(
        RuntimeError, match=r"Found 0 images in subfolders of .*\. Supported image extensions"
    ):
        ImageFolderDataset(tmp_path)
    with pytest.raises(RuntimeError, match="<root>/<class>/<image>"):
        ImageFolderDataset(write(tmp_path, "ILSVRC2012_val_1.JPEG"))


def test_the_dataset_folder_is_only_read(tmp_path):
    root = write(tmp_path, "a/1.jpg", "b/1.jpg")

    def times():
        return {path: path.stat().st_ctime_ns for path in [root, *root.rglob("*")]}

    before = times()
    assert len(load_all(ImageFolderDataset(root, transforms=t.ToTensor()), "opencv")[0][1]) == 2
    assert times() == before


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("typed", ["cafe\u0301 noir", "café\xa0noir", "café noir/"])
def test_a_class_map_finds_a_folder_however_it_is_typed(typed, tmp_path):
    root = write(tmp_path, "café noir/1.jpg", "tea/1.jpg")
    (root / "map.txt").write_text(f"tea\nmilk\n{typed}", "utf-8")
    assert [label for _, label in ImageFolderDataset(root, class_map="map.txt").samples] == [2, 0]


def test_a_misspelt_class_warns_and_a_subset_does_not(tmp_path, recwarn):
    root = write(tmp_path, "cat/1.jpg", "dog/1.jpg")
    assert len(ImageFolderDataset(root, class_map={"cat": 0})) == 1 and not recwarn
    with pytest.warns(DataWarning, match=r"are skipped \(1: 'dog'\)"):
        ImageFolderDataset(root, class_map={"cat": 0, "dgo": 1})


@pytest.mark.filterwarnings("ignore::pet_loader.DataWarning")
def test_a_class_map_keeps_labels_from_shifting(tmp_path):
    root = write(tmp_path, "b/1.jpg", "c/1.jpg", "x/1.jpg")
    (root / "map.txt").write_text("a\r\nc \r\nb\r\n\r\n", "utf-8-sig")
    for options in [
        {"class_map": "map.txt"},
        {"class_map": {"b": 2, "c": 1}},
        {"ann_fields": {"cls": {"class_map": root / "map.txt"}}},
    ]:
        assert listed(ImageFolderDataset(root, **options)) == [("b/1.jpg", 2), ("c/1.jpg", 1)]
    for text, cause in (
        ("a\nb\na", "Line 3.*repeats 'a'"),
        ("a\n\nb", "Line 2.*blank"),
        ("", "empty"),
    ):
        (root / "map.txt").write_text(text)
        with pytest.raises(AnnotationError, match=cause):
            ImageFolderDataset(root, class_map="map.txt")


def test_load_bytes(tmp_path):
    dataset = ImageFolderDataset(write(tmp_path, "a/1.jpg"), load_bytes=True)
    assert dataset[0][0] == (tmp_path / "a/1.jpg").read_bytes()


def test_a_later_start_reads_no_header_until_a_folder_changes(tmp_path, monkeypatch):
    calls = []
    for name in "read_size", "_walk":
        real = getattr(listing, name)
        monkeypatch.setattr(
            listing, name, lambda *a, f=real, n=name, **k: calls.append(n) or f(*a, **k)
        )
    monkeypatch.setattr(listing, "_SETTLED_NS", 0)
    root = write(tmp_path, "a/1.jpg", "a/2.jpg")

    def sizes():
        calls.clear()
        return load_all(ImageFolderDataset(root, transforms=t.ToTensor()), "opencv")[0][
            0
        ].image_sizes

    assert (sizes(), calls) == ([(6, 8)] * 2, ["_walk", "read_size", "read_size"])
    assert (sizes(), calls) == ([(6, 8)] * 2, [])
    write(root, "a/3.jpg", size=(5, 5))
    assert sizes() == [(6, 8), (6, 8), (5, 5)]
    write(root, "a/1.jpg", size=(3, 3))  # in place, which changes no folder
    assert sizes()[0] == (3, 3)

    monkeypatch.setattr(headers, "_SPOT_CHECKS", 1)  # as in a large set, where few are checked
    sizes()
    write(root, "a/new", size=(2, 2)).joinpath("a/new").replace(root / "a/2.jpg")
    assert sizes()[1] == (2, 2)
    write(root, "a/2.jpg", size=(4, 4))
    assert sizes()[1] == (4, 4)


def test_a_bad_file_is_named(backend, tmp_path):
    (write(tmp_path, "a/1.jpg") / "a/2.jpg").touch()
    with pytest.raises(ImageError, match=r"2\.jpg.*zero bytes"):
        load_all(ImageFolderDataset(tmp_path, transforms=t.ToTensor()), backend)


def test_market_and_duke_folders(backend, tmp_path):
    names = (
        "0007_c3s1_000451_03.jpg",
        "0002_c1s1_000451_03.jpg.jpg",
        "-1_c1s1_000401_03.jpg",
        "0007_c8_f0046182.jpg",
        "Thumbs.db",
    )
    root = write(tmp_path, *names)
    for is_train, labels in (True, [0, 1, 1]), (False, [2, 7, 7]):
        dataset = ImageFolderDataset(root, transforms=t.ToTensor(), is_train=is_train)
        for targets in load_all(dataset, backend)[0][1], [target for _, target, _ in dataset]:
            assert [(int(target["label"].tensor), int(target["camera"])) for target in targets] == [
                *zip(labels, [1, 3, 8], strict=True)
            ]


def test_vehicle_id_lists(tmp_path):
    root, file = (
        write(tmp_path / "image", "0000010.jpg", "0000004.jpg"),
        tmp_path / "train_list.txt",
    )
    file.write_text("0000010 900\r\n0000004\t31\r\n\r\n", "utf-8-sig")
    assert listed(ImageFolderDataset(root, file, is_train=True)) == [
        ("0000010.jpg", 1),
        ("0000004.jpg", 0),
    ]
    assert ImageFolderDataset(root, file)[0][1]["label"].tensor.tolist() == [900]
    file.write_text("0000010 900\n0000004\n")
    with pytest.raises(AnnotationError, match=r"Line 2 of '.*train_list\.txt'"):
        ImageFolderDataset(root, file)
    file.write_text("\n")
    with pytest.raises(AnnotationError, match=r"train_list\.txt' lists no images"):
        ImageFolderDataset(root, file)


def test_image_folder_list_chains_torchvisions(backend, tmp_path):
    roots = [
        write(tmp_path / "one", "n2/b.jpg", "n10/z/a.bmp", "n10/b.png"),
        write(tmp_path / "two", "a/1.jpg"),
    ]
    first, second = map(torchvision.datasets.ImageFolder, roots)
    dataset = ImageFolderList(roots, lambda image: image.size, str)
    assert dataset.samples == first.samples + [(path, label + 2) for path, label in second.samples]
    assert dataset[3] == ((8, 6), "2")
    fast = ImageFolderList(roots, t.ToTensor())
    slow = ImageFolderList(roots, torchvision.transforms.ToTensor())
    for targets in load_all(fast, backend)[0][1], load_all(slow, "opencv")[0][1]:
        assert [int(target["label"].tensor) for target in targets] == [0, 0, 1, 2]
    assert fast[0][0].shape == (3, 6, 8)


def cifar(root, content, protocol=2):
    (root / "cifar-100-python").mkdir(exist_ok=True)
    (root / "cifar-100-python/test").write_bytes(pickle.dumps(content, protocol))
    return CifarDataset(root, "", ["cls"], {"cls": {"num_classes": 100}}, t.ToTensor())


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_cifar_pixels_and_fine_labels(protocol, backend, tmp_path):
    data = pattern(32, 32).transpose(2, 0, 1).reshape(1, -1)
    dataset = cifar(
        tmp_path, {b"data": data, "fine_labels": [np.int64(77)], "coarse_labels": [3]}, protocol
    )
    ((images, targets, _),) = load_all(dataset, backend, size_divisible=5)
    np.testing.assert_array_equal(rgb(images[0]), pattern(32, 32))
    assert images.tensors.sum() == images[0].sum() == dataset[0][0].sum()
    assert targets[0]["label"].tensor.tolist() == [77]


def test_cifar_splits(data_root):
    for count in 10, 100:
        sets = [
            CifarDataset(data_root / "CIFAR", "", [], {"cls": {"num_classes": count}}, None, flag)
            for flag in (True, False)
        ]
        assert len(sets[0]) > len(sets[1]) > 0 and len(sets[0].classes) == count
    with pytest.raises(NotImplementedError, match="1000"):
        CifarDataset(data_root, "", [], {"cls": {"num_classes": 1000}})
    with pytest.raises(FileNotFoundError, match="test_batch"):
        CifarDataset(data_root, "", [], {"cls": {"num_classes": 10}})


def test_cifar_refuses_what_is_not_plain_data(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for content, cause in [
        (Maker(), "mkdir, which is not plain data"),
        (np.array([None]), "array of object"),
        ({"data": np.zeros((1, 9), np.uint8), "fine_labels": [0]}, "3072 bytes"),
    ]:
        with pytest.raises(AnnotationError, match=f"cifar-100-python/test.*{cause}"):
            cifar(tmp_path, content)
    assert not (tmp_path / "made").exists()
