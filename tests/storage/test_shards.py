"""WebDataset shards are a dataset with a length, and the same items as their records."""

import io
import json
import tarfile

import pytest
import torch
from commands import command
from stores import web_server
from torchvision.transforms import v2

from pet_loader import AnnotationError, DataLoader, DataWarning, ImageError
from pet_loader._base.locations import expanded
from pet_loader.datasets import RecordDataset, WebDataset

STEPS = [v2.RandomResizedCrop(24), v2.ToImage(), v2.ToDtype(torch.float32)]
OBJECTS = {"labels": ["cat"], "polygons": [[[9, 9, 90, 20, 50, 80]]], "keypoints": [[[30, 30, 2]]]}


def write_shard(path, members):
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))


@pytest.fixture
def images(folder):
    return sorted((folder / "coco/train2017").iterdir(), reverse=True)


def write_shards(folder, images, label_of):
    for number in range(3):
        members = {}
        for image in images[2 * number : 2 * number + 2]:
            members[f"./x/{image.name}"] = image.read_bytes()
            members |= {
                f"./x/{image.stem}{kind}": text.encode() for kind, text in label_of(image).items()
            }
        write_shard(folder / f"train-{number + 8:02}.tar", members)
    return "train-{08..10}.tar"


def batches(dataset, **options):
    loader = DataLoader(dataset, 4, shuffle=True, seed=1, strict=True, collate_fn=list, **options)
    return list(loader), loader.state_dict()


def test_classes_are_those_of_records_from_a_disk_or_a_server(images, tmp_path, backend):
    pattern = write_shards(
        tmp_path, images, lambda image: {".cls": f"{image.stem[-1]}\n", ".txt": ""}
    )
    records = RecordDataset(((p, p.stem[-1]) for p in images), transform=v2.Compose(STEPS))
    expected, state = batches(records, backend=backend)
    with web_server(tmp_path) as server:
        for shards in (
            tmp_path / pattern,
            f"{server.url}/{pattern}?sig=abcd",
            sorted(tmp_path.glob("*.tar")),
        ):
            dataset = WebDataset(shards, transform=v2.Compose(STEPS))
            found, same_state = batches(dataset, backend=backend)
            torch.testing.assert_close(found, expected)
            assert (len(dataset), dataset.classes, same_state) == (6, records.classes, state)
    assert "neither a sample's image nor its label (.txt)" in str(dataset._dropped[0])


def test_a_json_file_holds_a_records_objects(images, tmp_path):
    record = OBJECTS | {"image_id": "a", "caption": "unread"}
    pattern = write_shards(tmp_path, images, lambda _: {".json": json.dumps(record)})
    records = [{"path": path, "image_id": "a", **OBJECTS} for path in images]
    expected = RecordDataset(records)[5][1]
    for _ in "cold", "warm":
        with pytest.warns(DataWarning, match="caption"):
            found = WebDataset(tmp_path / pattern)[5][1]
        assert found.pop("image_id") == "a"
        torch.testing.assert_close(found, {key: expected[key] for key in found})


def test_a_cached_index_opens_no_shard_until_one_changes(images, tmp_path):
    pattern = write_shards(tmp_path, images, lambda _: {".cls": "1"})
    with web_server(tmp_path) as server:
        WebDataset(f"{server.url}/{pattern}")
        server.requests.clear()
        WebDataset(f"{server.url}/{pattern}")
        assert [headers["Range"] for _, headers in server.requests] == ["bytes=0-0"] * 3
        write_shards(tmp_path, images, lambda _: {".cls": "2"})
        assert WebDataset(f"{server.url}/{pattern}")[0][1] == 2


def test_pets_configs_take_shards_as_a_folder(images, tmp_path, make_loader):
    pattern = write_shards(tmp_path, images, lambda image: {".cls": image.stem[-1]})
    catalog = {"shards": {"image_directory": str(tmp_path / pattern), "annotation_types": ["cls"]}}
    loader = make_loader("imagenet", DATA__CATALOG=catalog, TRAIN__DATASETS=["shards"])
    _, targets, idxs = next(iter(loader))
    assert loader.off_fast_path is None
    assert targets.stacked("label").ravel().tolist() == [int(images[i].stem[-1]) for i in idxs]
    keys = (
        "DATA.CATALOG",
        json.dumps(catalog),
        "TRAIN.DATASETS",
        "[shards]",
        "TEST.DATASETS",
        "[shards]",
    )
    assert command("check", "imagenet", *keys, "TRAIN.BATCH_SIZE", 2)[0] == 0


@pytest.mark.parametrize(
    ("members", "said"),
    [
        ({"a.jpg": None}, "The sample 'a' of .*one.tar' needs one image, and a .cls or a .json"),
        ({"a.jpg": None, "a.mask.png": None, "a.cls": b"1"}, "needs one image"),
        ({"a.jpg": None, "a.json": b"{"}, r"one\.tar/a\.json"),
        ({"a.jpg": None, "a.json": b'{"caption": "hi"}'}, r"The label of .*one\.tar/a\.jpg"),
        ({"a.jpg": None, "a.cls": b""}, r"one\.tar/a\.jpg.*a name or a whole number"),
    ],
)
def test_a_faulty_sample_is_named(members, said, images, tmp_path):
    image = images[0].read_bytes()
    write_shard(tmp_path / "one.tar", {k: image if v is None else v for k, v in members.items()})
    with pytest.raises(AnnotationError, match=said):
        WebDataset(tmp_path / "one.tar")


def test_a_missing_shard_and_a_bad_image_are_named(images, tmp_path):
    members = {"a.jpg": images[0].read_bytes(), "a.cls": b"0", "b.jpg": b"<html>", "b.cls": b"1"}
    write_shard(tmp_path / "0.tar", members)
    with pytest.raises(FileNotFoundError, match=r"Shard .*1\.tar' not found"):
        WebDataset(tmp_path / "{0..1}.tar")
    with pytest.raises(ImageError, match=r"0\.tar/b\.jpg.*HTML"):
        batches(WebDataset(tmp_path / "0.tar", transform=v2.Compose(STEPS)))


def test_braces_expand_as_in_a_shell():
    assert expanded("{a,b}-{09..10}.tar") == ["a-09.tar", "a-10.tar", "b-09.tar", "b-10.tar"]
    assert expanded("{x}-{9..10}") == ["{x}-9", "{x}-10"]
