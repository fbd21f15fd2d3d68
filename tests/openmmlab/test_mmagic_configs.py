"""Every config of MMagic's wheel, beside the loader that MMagic builds from it."""

from unittest import mock

import pytest
from mmagic_data import with_data
from openmmlab_helpers import assert_same
from toolboxes import configs_of, default_scope, shipped_config

from pet_loader.openmmlab import DATA_SAMPLERS, DATASETS, TRANSFORMS, build_dataloader

ROUNDED_OTHERWISE = "grayscale", "to_y_channel", "pillow"
RANDOM = {
    *("Flip", "RandomTransposeHW", "Crop", "FixedCrop", "PairedRandomCrop", "RandomNoise"),
    *("RandomCropLongEdge", "UnpairedImageDataset"),
}


def types_in(value):
    if isinstance(value, dict):
        return types_in(list(value.values())) | ({value["type"]} if "type" in value else set())
    return set().union(*map(types_in, value)) if isinstance(value, list | tuple) else set()


def is_built_in(block):
    kinds = types_in([block.get("dataset"), block.get("sampler")])
    return all(any(kind in r for r in (DATASETS, TRANSFORMS, DATA_SAMPLERS)) for kind in kinds)


def blocks_of(cfg, *splits):
    given = [cfg.get(f"{split}_dataloader") or [] for split in splits]
    blocks = [block for each in given for block in (each if isinstance(each, list) else [each])]
    return [block for block in blocks if "type" in block.get("dataset", {})]


def without_paths(value):
    if isinstance(value, dict):
        paths = "data_root", "ann_file", "data_prefix", "metainfo"
        return {key: without_paths(item) for key, item in value.items() if key not in paths}
    return list(map(without_paths, value)) if isinstance(value, list) else value


def form(value):
    """Returns a sample's classes, keys, dtypes and shapes."""
    if hasattr(value, "metainfo"):
        return type(value), form(dict(value.items())), set(value.metainfo)
    if isinstance(value, dict):
        return {key: form(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(form, value))
    return getattr(value, "dtype", type(value)), sorted(
        getattr(value, "shape", ())
    )  # perhaps transposed


def mmagics_batch(block):
    from mmagic.datasets import CIFAR10, BasicImageDataset
    from mmengine.runner import Runner

    listed = BasicImageDataset._get_path_list  # in the file system's order
    with (
        mock.patch.object(CIFAR10, "_check_integrity"),  # of the published files
        mock.patch.object(BasicImageDataset, "_get_path_list", lambda self: sorted(listed(self))),
    ):
        return next(iter(Runner.build_dataloader(block, seed=0)))


def is_fast_and_equal(block, root):
    block = with_data(block, root) | {"sampler": {"type": "DefaultSampler", "shuffle": False}}
    try:
        theirs = mmagics_batch(block)
    except KeyError as missing:  # a few of the configs load a key that their dataset lacks
        with pytest.raises(KeyError, match=str(missing)):
            build_dataloader(block, scope="mmagic")
        return False
    with build_dataloader(block, backend="opencv", scope="mmagic") as loader:
        ours = next(iter(loader))
    assert form(ours) == form(theirs)
    if not types_in(block) & RANDOM:
        rounds_otherwise = any(
            word in repr(block) for word in ("grayscale", "to_y_channel", "pillow")
        )
        assert_same(ours, theirs, atol=int(rounds_otherwise))
    return loader.off_fast_path is None


def test_blocks_of_built_in_types_give_mmagics_batches_on_the_fast_path(tmp_path):
    checked, fast = {}, {"train": [], "evaluate": []}

    def is_fast(block):
        text = repr(without_paths(block["dataset"]))
        if text not in checked:
            checked[text] = is_built_in(block) and is_fast_and_equal(
                block, tmp_path / str(len(checked))
            )
        return checked[text]

    with default_scope("mmagic"):
        for path in sorted(configs_of("mmagic").glob("[a-z]*/*.py")):
            print(path.name)  # shown on a failure
            cfg = shipped_config("mmagic", path).to_dict()
            training = list(map(is_fast, blocks_of(cfg, "train")))
            evaluation = list(map(is_fast, blocks_of(cfg, "val", "test")))
            if training or evaluation:
                fast["train" if training else "evaluate"].append(all(training or evaluation))
    counts = {kind: (sum(flags), len(flags)) for kind, flags in fast.items()}
    assert counts == {"train": (99, 191), "evaluate": (25, 39)}
