"""Bad archives and failing servers are named, and no secret or other host is touched."""

import io
import json
import logging
import os
import random
import shutil
import tarfile
import traceback
import zipfile
from pathlib import Path

import pytest
from commands import command
from comparing import assert_same_batches
from stores import packed, web_server

from pet_loader import AnnotationError, ConfigError, DataWarning, ImageError
from pet_loader._base import locations
from pet_loader._io import storage
from pet_loader.datasets import ImageFolderDataset, RecordDataset, YOLODataset

BAD = "000000000002.jpg"
SKIP = {"DATA__ON_BAD_IMAGE": "skip", "DATA__MAX_BAD_SHARE": 0.9}


def encrypted(path):
    data = bytearray(path.read_bytes())
    data[data.rindex(b"PK\x01\x02") + 8] |= 1
    path.write_bytes(data)


def cut_at_a_header(path):
    with tarfile.open(path) as archive:
        os.truncate(path, archive.getmembers()[-1].offset)


def with_bzip2(path):
    with zipfile.ZipFile(path, "a", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("more.txt", "more")


@pytest.mark.parametrize(
    ("kind", "spoil", "said"),
    [
        ("gztar", None, "gzip has compressed cannot be read in place"),
        ("xztar", None, "xz has compressed"),
        ("zip", encrypted, "encrypted"),
        ("zip", with_bzip2, "compressed with bzip2"),
        ("zip", lambda path: os.truncate(path, 9000), "cut off or damaged"),
        ("tar", lambda path: os.truncate(path, 9000), "cut off or damaged"),
        ("tar", cut_at_a_header, "cut off or damaged"),
        ("tar", lambda path: path.write_text("<html>"), "cut off or damaged"),
    ],
)
def test_a_bad_archive_is_named(kind, spoil, said, copy_on_web, tmp_path, make_loader):
    archive = Path(packed(tmp_path / "data", kind, tmp_path / "all"))
    if spoil:
        spoil(archive)
    for root in archive, f"{copy_on_web.url}/{archive.name}":
        with pytest.raises(OSError, match=f"{said}.*{archive.name}"):
            make_loader(DATA__ROOT=root)


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_member_that_changed_is_an_error(kind, is_remote, copy_on_web, tmp_path, make_loader):
    archive = packed(tmp_path / "data", kind, tmp_path / "all")
    root = f"{copy_on_web.url}/all.{kind}" if is_remote else archive
    loader = make_loader(DATA__ROOT=root)
    images = tmp_path / "data/coco/train2017"
    (images / BAD).write_bytes((images / BAD).read_bytes() + b"more")
    packed(tmp_path / "data", kind, tmp_path / "all")
    with pytest.raises(
        ImageError, match=f"all.{kind}/coco/train2017.*changed since it was indexed"
    ):
        list(loader)
    assert_same_batches(make_loader(DATA__ROOT=root), make_loader(DATA__ROOT=tmp_path / "data"))


FAULTS = {
    403: "403 Forbidden",
    404: "is missing",
    503: "503",
    "dropped": "Payload",
    "huge": "limit",
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_file_is_named_or_skipped(fault, web, backend, make_loader):
    if backend != "opencv" and fault not in (403, "dropped"):
        pytest.skip("the back end plays no part in the message")
    web.faults[BAD] = fault
    with pytest.raises(ImageError, match=f"{web.url}/data/coco/train2017/{BAD}.*{FAULTS[fault]}"):
        list(make_loader("faster_rcnn", backend, DATA__ROOT=f"{web.url}/data"))
    loader = make_loader("faster_rcnn", backend, DATA__ROOT=f"{web.url}/data", **SKIP)
    with pytest.warns(DataWarning, match=BAD):
        assert len(list(loader)) == 6
    assert list(loader.stats()["bad_files"]) == [f"{web.url}/data/coco/train2017/{BAD}"]


def test_a_connection_that_drops_once_is_skipped_too(web, make_loader):
    loader = make_loader("faster_rcnn", DATA__ROOT=f"{web.url}/data", **SKIP)
    faults = iter(["dropped"])
    web.faults[BAD] = lambda _: next(faults, None)
    assert len(list(loader)) == 6


@pytest.mark.parametrize(
    ("fault", "said"), [(403, "403"), (404, "not found"), ("dropped", "Payload")]
)
def test_a_failing_annotation_file_is_named(fault, said, web, make_loader):
    web.faults["instances_train"] = fault
    with pytest.raises(OSError, match=said) as caught:
        make_loader(DATA__ROOT=f"{web.url}/data")
    assert f"{web.url}/data/coco/annotations/instances_train2017.json" in str(caught.value)


def test_a_server_without_ranges_serves_files_but_no_archive(web, folder, make_loader):
    web.faults["/"] = "no ranges"
    assert_same_batches(make_loader(DATA__ROOT=f"{web.url}/data"), make_loader(DATA__ROOT=folder))
    with pytest.raises(OSError, match="does not send parts of files"):
        make_loader(DATA__ROOT=f"{web.url}/data.zip")


def test_a_buckets_faults_are_named(s3, make_loader):
    with pytest.raises(NotADirectoryError, match="s3://no-such-bucket"):
        make_loader(DATA__ROOT="s3://no-such-bucket")
    s3.pipe("bucket/empty.jpg", b"")
    assert storage.read(locations.named("s3://bucket/empty.jpg")) == b""
    with pytest.raises(FileNotFoundError, match=r"s3://bucket/none\.jpg"):
        storage.read("s3://bucket/none.jpg")


def test_a_store_without_its_library_says_what_to_install():
    with pytest.raises(ConfigError, match=r"nowhere://bucket.*extra"):
        storage.isdir(locations.named("nowhere://bucket/data"))


def test_what_is_past_the_limit_is_refused(root, monkeypatch):
    path = f"{locations.named(root)}/coco/train2017/{BAD}"
    size = len(storage.read(path))
    monkeypatch.setenv("PET_MAX_FILE_BYTES", str(size))
    assert len(storage.read(path)) == size
    monkeypatch.setenv("PET_MAX_FILE_BYTES", str(size - 1))
    with pytest.raises(OSError, match=f"has {size:,} bytes.*PET_MAX_FILE_BYTES"):
        storage.read(path)


def test_a_reply_without_a_length_is_cut_at_the_limit(web, monkeypatch):
    web.faults[BAD] = "no length"
    monkeypatch.setenv("PET_MAX_FILE_BYTES", "1000")
    with pytest.raises(OSError, match="the limit is 1,000"):
        storage.read(locations.named(f"{web.url}/data/coco/train2017/{BAD}"))


def test_a_member_that_swells_past_its_stated_size_is_damaged(tmp_path):
    with zipfile.ZipFile(tmp_path / "bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.jpg", bytes(10**7))
        archive.getinfo("a.jpg").file_size = 10
    with pytest.raises(OSError, match="damaged"):
        storage.read(f"{tmp_path}/bomb.zip/a.jpg")


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_mutated_archive_gives_its_members_or_an_os_error(kind, tmp_path):
    (tmp_path / "in/a").mkdir(parents=True)
    (tmp_path / "in/a/b.txt").write_bytes(content := b"content" * 9)
    sound, rng = (
        Path(packed(tmp_path / "in", kind, tmp_path / "sound")).read_bytes(),
        random.Random(0),
    )
    outcomes = set()
    for trial in range(300):
        data = bytearray(sound)
        data[rng.randrange(min(len(data), 5000))] ^= 1 << rng.randrange(8)
        (path := tmp_path / f"{trial}.{kind}").write_bytes(data)
        try:
            found = storage.read(f"{path}/a/b.txt")
        except OSError:
            found = None
        # A tar has no checksum of its contents.
        assert found in (None, content) or (kind == "tar" and len(found) == len(content))
        outcomes.add(found is None)
    assert outcomes == {True, False}


def test_names_and_links_stay_inside_their_archive(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    with tarfile.open(tmp_path / "odd.tar", "w") as archive:
        for name, target in (
            ("../../up.txt", ""),
            ("out.txt", f"{tmp_path}/secret.txt"),
            ("d/in.txt", "../up.txt"),
        ):
            info = tarfile.TarInfo(name)
            info.type, info.linkname, info.size = (
                (tarfile.SYMTYPE, target, 0) if target else (tarfile.REGTYPE, "", 2)
            )
            archive.addfile(info, io.BytesIO(b"up"))
    assert sorted(storage.listdir(tmp_path / "odd.tar")) == ["d", "out.txt", "up.txt"]
    assert (
        storage.read(tmp_path / "odd.tar/d/in.txt")
        == storage.read(tmp_path / "odd.tar/up.txt")
        == b"up"
    )
    with pytest.raises(FileNotFoundError):
        storage.read(tmp_path / "odd.tar/out.txt")
    assert sorted(os.listdir(tmp_path)) == ["odd.tar", "secret.txt"]


def test_a_folder_that_is_named_like_an_archive_is_a_folder(folder, tmp_path, make_loader):
    shutil.copytree(folder / "coco", tmp_path / "unpacked.zip/coco")
    assert_same_batches(
        make_loader(DATA__ROOT=tmp_path / "unpacked.zip"), make_loader(DATA__ROOT=folder)
    )


@pytest.mark.parametrize("name", ["{}/a.jpg", "../../../../../{}/a.jpg", "@{}/a.jpg"])
def test_an_annotation_leads_to_no_other_host(name, copy_on_web, tmp_path, make_loader):
    path = tmp_path / "data/coco/annotations/instances_train2017.json"
    file = json.loads(path.read_text())
    with web_server(tmp_path) as other:
        file["images"][0]["file_name"] = name.format(other.url)
        path.write_text(json.dumps(file))
        for root in tmp_path / "data", f"{copy_on_web.url}/data":
            with pytest.raises(ImageError, match=r"Its host is not asked|is missing"):
                list(make_loader(DATA__ROOT=root))
        assert other.requests == []


@pytest.mark.parametrize("inner", ["data", "data.zip"])
def test_secrets_are_sent_and_kept_nowhere(inner, web, tmp_path, make_loader, caplog, monkeypatch):
    monkeypatch.setenv("PET_LOADER_CACHE", str(tmp_path))
    monkeypatch.setenv("PET_LOADER_COPIES_BYTES", "10_000_000")
    caplog.set_level(logging.DEBUG)
    root = f"{web.url.replace('://', '://me:hunter2@')}/{inner}?sig=s3cr%2Bet&expires=9"
    loader = make_loader("faster_rcnn", DATA__ROOT=root)
    next(iter(loader))
    loader.close()
    assert all(path.endswith("?sig=s3cr%2Bet&expires=9") for path, _ in web.requests)
    assert {headers["Authorization"] for _, headers in web.requests} == {"Basic bWU6aHVudGVyMg=="}
    said = [json.dumps([loader.state_dict(), loader.stats()]), repr(vars(loader.dataset))]

    def garble(handler):  # aiohttp quotes the URL of such a reply in its error
        handler.wfile.write(b"nonsense\r\n\r\n")

    for web.faults["/"] in 403, garble:
        with pytest.raises(OSError) as caught:
            make_loader(DATA__ROOT=root)
        said += traceback.format_exception(caught.value)
        said += map(str, command("check", "faster_rcnn", "--json", "DATA.ROOT", root))
    stored = [path.read_bytes().decode("latin-1") for path in tmp_path.rglob("*") if path.is_file()]
    assert len(stored) > 2
    assert not [
        text for text in [*said, *stored, caplog.text] if "hunter2" in text or "s3cr" in text
    ]


@pytest.mark.parametrize(
    "url", ["http://me:hunter2@127.0.0.1/a.jpg", "http://127.0.0.1/a?s=hunter2"]
)
def test_a_secret_in_an_annotation_is_refused_unquoted(url, copy_on_web, tmp_path, make_loader):
    path = tmp_path / "data/coco/annotations/instances_train2017.json"
    file = json.loads(path.read_text())
    file["images"][0]["file_name"] = url
    path.write_text(json.dumps(file))
    (tmp_path / "list.csv").write_text(f"image,label\n{url},cat\n")
    (tmp_path / "list.txt").write_text(url)
    (tmp_path / "data.yaml").write_text("train: list.txt\nnames: [cat]")
    for build in (
        lambda: make_loader(DATA__ROOT=tmp_path / "data"),
        lambda: RecordDataset([(url, 0)]),
        lambda: ImageFolderDataset(tmp_path, tmp_path / "list.csv"),
        lambda: YOLODataset(tmp_path / "data.yaml", "train"),
    ):
        with pytest.raises((AnnotationError, ConfigError), match="a login or a query") as caught:
            build()
        assert "hunter2" not in str(caught.value)


def test_a_login_is_not_for_a_host_whose_name_only_begins_alike():
    locations.named("http://me:hunter2@127.0.0.1:80")
    locations.named("http://127.0.0.1:8080")
    assert locations.request_for("http://127.0.0.1:80/a.jpg")[1].login == "me:hunter2"
    assert locations.request_for("http://127.0.0.1:8080/a.jpg")[1].login == ""


def test_a_server_that_would_hide_an_edit_is_pointed_out(web):
    web.faults["/"] = "no ETag"
    with pytest.warns(DataWarning, match="neither ETag nor Last-Modified"):
        ImageFolderDataset(f"{web.url}/data.zip/ILSVRC2017/train")


def test_copies_are_shared_and_stay_under_their_limit(web, tmp_path, monkeypatch, make_loader):
    monkeypatch.setenv("PET_LOADER_CACHE", str(tmp_path))
    monkeypatch.setenv("PET_LOADER_COPIES_BYTES", "10_000_000")
    expected = list(make_loader(DATA__ROOT=f"{web.url}/data"))
    files = sorted(tmp_path.glob("copies/??/*"))
    files[0].write_bytes(b"cut")
    loader = make_loader(DATA__ROOT=f"{web.url}/data")
    web.requests.clear()
    assert_same_batches(loader, expected)
    assert len(files) == 6 and len({path for path, _ in web.requests}) == 1

    most = sum(path.stat().st_size for path in files) // 2
    monkeypatch.setenv("PET_LOADER_COPIES_BYTES", str(most))
    assert_same_batches(make_loader(DATA__ROOT=f"{web.url}/data.tar"), expected)
    assert 0 < sum(path.stat().st_size for path in tmp_path.glob("copies/??/*")) <= most


@pytest.mark.parametrize(
    "words",
    [
        ["DATA.ROOT={}"],
        ["DATA.ROOT", "{}", "TRAIN.BATCH_SIZE"],
        ["DATA.CATALOG", "{{mine: '{}'}}"],
        ["TRAIN.DATASETS", "['{}']"],
    ],
)
@pytest.mark.parametrize("url", ["http://me:hunter2@127.0.0.1/a", "http:/127.0.0.1/a?sig=hunter2"])
def test_a_misplaced_url_is_quoted_without_its_secrets(url, words):
    status, *said = command("check", "faster_rcnn", *(word.format(url) for word in words))
    assert status and "127.0.0.1/a" in "".join(said) and "hunter2" not in "".join(said)


@pytest.mark.parametrize(
    ("inner", "hint"),
    [("data.zip/coco/trian/x", "'annotations', 'train2017'"), ("no.zip/a", "archive is missing")],
)
def test_a_missing_folder_of_an_archive_gets_a_hint(inner, hint, folder):
    with pytest.raises(NotADirectoryError, match=hint):
        ImageFolderDataset(folder.parent / inner)
