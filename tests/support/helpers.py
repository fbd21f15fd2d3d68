"""Small datasets, fixed draws, and ways to run one batch through chosen executors."""

import json
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import simulation
import torch
from emulation import emulated_launch
from PIL import Image
from scipy.io import savemat

from dali_pipes.kernels import compile_kernels
from dali_pipes.kernels.targets import run_kernels
from dali_pipes.streams import side_stream
from pet_loader import load_config, make_test_data_loader
from pet_loader._cpu.targets import run_numpy
from pet_loader._pet.job import Job
from pet_loader._pet.planned import plan_batches, plannable_steps
from pet_loader._synthetic import generate
from pet_loader.engine._work import Batch
from pet_loader.structures import (
    BoxList,
    DenseposeUVs,
    ImageContainer,
    Keypoints,
    Label,
    Parsing,
    SegmentationMask,
    SemanticSegmentation,
)
from pet_loader.transforms._base import Transform

ROOT = Path(__file__).resolve().parents[2]
CONFIGS = ROOT / "configs"
_OTHER_SYSTEMS = {"siamfcpp", "cyclegan", "semantickitti"}
PET_CONFIGS = sorted({path.stem for path in CONFIGS.glob("*.yaml")} - _OTHER_SYSTEMS)
CPU = torch.device("cpu")
SHARED = ROOT.parent / "shared"
HAS_DALI = find_spec("nvidia") is not None and find_spec("nvidia.dali") is not None
NEEDS_DALI = pytest.mark.skipif(not HAS_DALI, reason="DALI is not installed")


def needs_shared(path):
    """Marks a reference test, which skips if its file or folder of `../shared` is absent."""
    return pytest.mark.reference.with_args(needs=path)


def generate_shipped(root):
    """Writes small datasets for all of Pet's shipped configs."""
    configs = (load_config(CONFIGS / f"{name}.yaml") for name in PET_CONFIGS)
    names = {name for cfg in configs for name in cfg.TRAIN.DATASETS}
    generate(root, [*names, "cifar100"], train=12, val=5)


class Fixed(Transform):
    """A transform whose draws are given: `write(plan)` puts them into the plan."""

    def __init__(self, write):
        self.write = write

    def _plan(self, plan, draws):
        self.write(plan)


def pattern(width, height):
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    planes = [(5 * x + 3 * y) % 256, (x * y + 7 * y) % 256, ((x // 4 + y // 4) % 2) * 200 + 20]
    return np.stack(planes, axis=2).astype(np.uint8)


def small_coco(sizes=((64, 48), (48, 64))):
    """Returns a COCO file's content, with one person per image."""
    points = [value for k in range(17) for value in (10 + k, 12 + k, 2)]
    person = {"bbox": [8, 10, 22, 24], "segmentation": [[8, 10, 30, 10, 30, 34, 8, 34]]}
    person |= {"category_id": 1, "area": 528, "iscrowd": 0, "keypoints": points}
    ids = range(1, len(sizes) + 1)
    file = {
        "images": [
            {"id": i, "file_name": f"{i}.png", "width": w, "height": h}
            for i, (w, h) in zip(ids, sizes, strict=True)
        ],
        "annotations": [{"id": 10 + i, "image_id": i, **person} for i in ids],
        "categories": [{"id": 1, "name": "person"}, {"id": 5, "name": "cat"}],
    }
    return json.loads(json.dumps(file))


def write_coco(folder, file, *, images=True):
    """Writes the file, and the pattern for each image. Returns a dataset's root and ann_file."""
    for image in file["images"] if images else ():
        if not (folder / image["file_name"]).exists():
            Image.fromarray(pattern(image["width"], image["height"])).save(
                folder / image["file_name"]
            )
    (folder / "ann.json").write_text(json.dumps(file))
    return folder, folder / "ann.json"


def load_all(dataset, backend, *, batch_size=None, size_divisible=0, **keys):
    """Returns the batches of one ordered pass; by default there is just one."""
    test = {"IMS_PER_GPU": batch_size or len(dataset), "SIZE_DIVISIBILITY": size_divisible}
    cfg = {"TEST": test, "DATA": {"BACKEND": backend, "LOADER_THREADS": 2}, **keys}
    with make_test_data_loader(cfg, dataset) as loader:
        assert loader.backend == backend
        return [(images.to(CPU), [t.to(CPU) for t in ts], idxs) for images, ts, idxs in loader]


def on_kernels(executor, run):
    """Returns the host tensors of `run(device, launch)`, with emulated or real kernels."""
    if executor == "emulated":
        return dict(run(CPU, emulated_launch()))
    device = torch.device("cuda", torch.cuda.current_device())
    before = torch.cuda.current_stream()
    try:
        with side_stream(device, with_cupy=True):
            return {name: tensor.cpu() for name, tensor in run(device, compile_kernels()).items()}
    finally:
        torch.cuda.set_stream(before)


def run_targets(plan, executor):
    """Returns a target plan's results as host tensors."""
    if executor == "numpy":
        return {name: torch.from_numpy(array) for name, array in run_numpy(plan).items()}
    return on_kernels(executor, partial(run_kernels, plan))


def first_work(dataset, count, seed=0, **options):
    """Returns the plan of a batch of the first items."""
    job = Job(dataset=dataset, size_divisible=0, form="container", seed=seed, **options)
    (work,) = plan_batches(job, plannable_steps(job), [Batch(list(range(count)), range(count))])
    return work


def load_targets(dataset, executor, seed=0):
    """Returns the targets of the whole dataset, as the loader plans them, without the pixels."""
    work = first_work(dataset, len(dataset), seed)
    layers = [layer for load in work.targets.loads for layer in load()]
    results = run_targets(replace(work.targets.plan, layers=layers), executor)
    return work.assemble([torch.empty(0)], results)[1]


def plain(value):
    """Returns a target, or a batch's targets, as nested lists and host tensors."""
    if isinstance(value, ImageContainer | dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, BoxList):
        return [value.size, plain(value.bbox), plain(value.extra_fields)]
    if isinstance(value, Parsing | SemanticSegmentation):
        return [value.size, plain(value._maps)]
    if isinstance(value, DenseposeUVs):
        return [value.size, value.flip, plain(value.to_tensors())]
    if isinstance(value, Label):
        return [value.size, plain(value.tensor)]
    if isinstance(value, Keypoints):
        return [value.size, plain(value.keypoints)]
    if isinstance(value, SegmentationMask):
        held = value.instances
        if value.mode == "mask":
            return [value.size, plain(held.masks)]
        return [value.size, plain(held.vertices), [instance.polygons for instance in held]]
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.cpu() if isinstance(value, torch.Tensor) else value


def tensors_in(value):
    """Returns the tensors of a target, where they lie."""
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, SegmentationMask):
        return [value.instances.masks if value.mode == "mask" else value.instances.vertices]
    if isinstance(value, ImageContainer | dict):
        return [tensor for _, entry in value.items() for tensor in tensors_in(entry)]
    if isinstance(value, BoxList):
        return [value.bbox, *tensors_in(value.extra_fields)]
    return [value.keypoints if isinstance(value, Keypoints) else value.tensor]


def rerun_levels(backend):
    """A real GPU decodes a JPEG file in hardware or in CUDA, depending on its place in a run."""
    return 8 if backend == "dali-gpu" and not simulation.is_active() else 0


def assert_same_batches(actual, expected, *, levels=0.0, atol=0.0):
    """Compares runs. Pixels may differ by `levels`, and targets by `atol`."""
    actual, expected = list(actual), list(expected)
    assert [batch[2] for batch in actual] == [batch[2] for batch in expected]
    assert actual
    for (images, targets, _), (other_images, other_targets, _) in zip(
        actual, expected, strict=True
    ):
        assert images.image_sizes == other_images.image_sizes
        torch.testing.assert_close(
            images.tensors.cpu(), other_images.tensors.cpu(), atol=levels, rtol=0
        )
        torch.testing.assert_close(plain(targets), plain(other_targets), atol=atol, rtol=0)


def assert_levels(actual, expected, *, mean, worst):
    error = np.abs(np.asarray(actual, np.float64) - np.asarray(expected, np.float64))
    assert np.shape(actual) == np.shape(expected)
    assert error.mean() <= mean and error.max() <= worst, (error.mean(), error.max())


def rgb(image):
    """Returns the (H, W, 3) RGB levels of what `ToTensor` gives."""
    return image.cpu().flip(0).permute(1, 2, 0).numpy()


def write_uv_tables(uv_root):
    """Writes stand-ins for DensePose's symmetry tables."""
    table, row, column = np.indices((24, 256, 256))
    values = {
        "U_transforms": column + 2 * row + table,
        "V_transforms": 3 * column + row + 5 * table,
    }
    cells = {name: np.fromiter(own % 256 / 255, object, 24)[None] for name, own in values.items()}
    (uv_root / "DensePoseData/UV_data").mkdir(parents=True)
    savemat(uv_root / "DensePoseData/UV_data/UV_symmetry_transforms.mat", cells)
