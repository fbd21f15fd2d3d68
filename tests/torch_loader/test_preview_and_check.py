"""`preview` and `check`, called from Python on each kind of loader and dataset."""

import shutil

import numpy as np
import pytest
import torch
from openmmlab_helpers import block_of, generate
from torch.utils import data
from torch_data import cifar, coco, folder, records
from torchvision import datasets
from torchvision.transforms import v2
from tracking_helpers import small_cfg, small_videos

import pet_loader
from pet_loader import DataLoader, check, openmmlab, preview, tracking
from pet_loader.cli._tile import colour_of

IMAGE = v2.ToImage()
NORMALISED = v2.Compose(
    [IMAGE, v2.ToDtype(torch.float32, True), v2.Normalize([0.4] * 3, [0.2] * 3)]
)


def test_a_preview_undoes_the_normalisation_and_shows_in_a_notebook(root):
    sheets = [preview(folder(root, steps), height=48) for steps in (None, IMAGE, NORMALISED)]
    assert np.array_equal(sheets[0], sheets[1]) and np.array_equal(sheets[0], sheets[2])
    assert sheets[0]._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("make", [coco, records])
def test_a_preview_draws_the_boxes_in_any_format(root, make):
    centred = v2.Compose([IMAGE, v2.ConvertBoundingBoxFormat("XYWH")])
    sheet = np.asarray(preview(make(root, IMAGE), count=2))
    assert (sheet == colour_of(1)).all(axis=2).sum() > 200
    assert np.array_equal(sheet, preview(make(root, centred), count=2))
    pure = v2.Compose([centred, v2.ToPureTensor()])
    assert np.array_equal(sheet, preview(make(root, pure), count=2))


@pytest.mark.parametrize("kind", [DataLoader, data.DataLoader])
def test_a_preview_follows_the_sampler_and_leaves_the_run_alone(root, kind):
    dataset = folder(root, v2.Compose([IMAGE, v2.CenterCrop(20)]))
    chosen = preview(kind(dataset, 2, sampler=[3, 1]))
    body = slice(24, None)  # beneath the title
    assert np.array_equal(
        np.asarray(chosen)[body], np.asarray(preview(data.Subset(dataset, [3, 1])))[body]
    )
    first, second = (kind(dataset, 4, True, generator=torch.Generator()) for _ in range(2))
    preview(first)
    assert torch.equal(next(iter(first))[0], next(iter(second))[0])


def test_check_reports_every_bad_file(root, tmp_path):
    shutil.copytree(root, tmp_path, dirs_exist_ok=True)
    sources = folder(tmp_path), DataLoader(coco(tmp_path, IMAGE)), records(tmp_path, IMAGE)
    for name in "a/0.png", "b/3.png":
        (tmp_path / "images" / name).write_bytes(b"no picture")
    for source in *sources, folder(tmp_path, loader=lambda path: datasets.folder.pil_loader(path)):
        report = check(source)
        assert report.total("error") == 2 and report.datasets[0].files_read == 2
        assert "3.png" in str(report) and str(report).endswith("2 errors and 0 warnings.")


def test_check_counts_classes_by_name(root):
    voc = datasets.wrap_dataset_for_transforms_v2(datasets.VOCDetection(root))
    report = check(data.ConcatDataset([voc, cifar(None)]))
    assert sorted(report.datasets[0].classes) == [("cat", 4), ("dog", 4)]
    assert (report.datasets[1].samples, report.total("error")) == (6, 0)


def pets_loader(tmp_path, make_cfg):
    cfg = make_cfg(DATA__FORMAT__TARGET="boxlist")
    return pet_loader.make_train_data_loader(cfg, pet_loader.build_dataset(cfg))


def repeated_images(tmp_path, make_cfg):
    block = block_of("cyclegan", generate("cyclegan", tmp_path))
    repeated = {"type": "RepeatDataset", "dataset": block["dataset"], "times": 2}
    return openmmlab.build_dataloader(block | {"dataset": repeated})


def scans(tmp_path, make_cfg):
    return openmmlab.build_dataloader(
        block_of("semantickitti", generate("semantickitti", tmp_path))
    )


def pairs(tmp_path, make_cfg):
    small_videos(tmp_path)
    return tracking.build_dataloader("track", small_cfg(tmp_path))


@pytest.mark.parametrize("build", [pets_loader, repeated_images, scans, pairs])
def test_the_other_loaders_are_shown_and_checked(tmp_path, make_cfg, build):
    loader = build(tmp_path, make_cfg)
    state = loader.state_dict()
    for source in loader, loader.dataset:
        assert np.asarray(preview(source, count=2, height=64))[24:].std() > 10
    report = check(loader)
    assert report.total("error") == 0 and report.datasets[0].files_read > 0
    assert loader.state_dict() == state


def test_anything_else_is_refused():
    for function in preview, check:
        with pytest.raises(TypeError, match="a loader or a dataset"):
            function("config.yaml")
    with pytest.raises(TypeError, match="begin with an image"):
        preview([("text", 1)])
