"""Where our classes meet those of the installed toolboxes."""

import contextlib
import inspect

import pytest
from mmagic_data import with_data
from openmmlab_helpers import assert_same, take
from toolboxes import default_scope, import_toolbox, shipped_config

from pet_loader import ConfigError, generative, openmmlab, pointcloud
from pet_loader.openmmlab import build_dataloader


@pytest.fixture
def block(tmp_path):
    with default_scope("mmagic"):
        cfg = shipped_config("mmagic", "srcnn/srcnn_x4k915_1xb16-1000k_div2k.py").to_dict()
        yield with_data(cfg["train_dataloader"], tmp_path, (144, 132))


def test_either_preprocessor_takes_the_samples_of_either_loader(block):
    from mmagic.models import DataPreprocessor
    from mmagic.structures import DataSample

    def processed(kind, scope):
        (batch,) = take(block, 1, scope=scope, device="cpu")
        assert isinstance(batch["data_samples"][0], DataSample) == (scope == "mmagic")
        data = kind(mean=[1, 2, 3], std=[50, 60, 70])(batch, training=True)
        return data["inputs"], data["data_samples"].gt_img

    expected = processed(DataPreprocessor, "mmagic")
    for scope in None, "mmagic":
        assert_same(processed(generative.DataPreprocessor, scope), expected, atol=1e-6)


def test_a_type_that_we_lack_is_the_toolboxs(block):
    block["dataset"]["pipeline"].insert(-1, {"type": "Clip", "keys": ["img"], "a_max": 9})
    with build_dataloader(block, scope="mmagic") as loader:
        assert "Clip" in loader.off_fast_path
        assert next(iter(loader))["inputs"][0].max() == 9
    with pytest.raises(KeyError, match="With a scope"):
        build_dataloader(block)


def hooks_of(theirs):
    """Returns the methods that upstream's class calls on itself."""
    bases = [base for base in theirs.__mro__ if base.__module__.startswith("mm")]
    source = "".join(map(inspect.getsource, bases))
    members = {name for base in bases for name, value in vars(base).items() if callable(value)}
    return {name for name in members if f"self.{name}(" in source and not name.endswith("__")}


@pytest.mark.parametrize(("scope", "package"), [("mmagic", generative), ("mmdet3d", pointcloud)])
def test_an_override_of_any_hook_is_called_or_refused(scope, package):
    toolbox = import_toolbox(scope)
    modules = toolbox.datasets, toolbox.datasets.transforms, toolbox.models
    checked, ignored = 0, []
    for name in package.__all__:
        ours = getattr(package, name)
        theirs = next((getattr(module, name) for module in modules if hasattr(module, name)), None)
        if not isinstance(ours, type) or theirs is None:
            continue
        bases = [base for base in ours.__mro__ if base.__module__.startswith("pet_loader")]
        source = "".join(map(inspect.getsource, bases))
        for hook in hooks_of(theirs):
            checked += 1
            if f"self.{hook}" not in source and not hasattr(ours, hook):
                subclass = type("Mine", (ours,), {hook: lambda self: None})
                with contextlib.suppress(ConfigError):
                    subclass.__new__(subclass)
                    ignored.append(f"{name}.{hook}")
    assert not ignored
    assert checked > 40


def test_an_overridden_way_to_list_files_takes_effect(block):
    class First(generative.BasicImageDataset):
        def _get_path_list(self):
            return super()._get_path_list()[:1]

    block["dataset"]["type"] = First
    assert len(openmmlab.build_dataloader(block).dataset) == 1
