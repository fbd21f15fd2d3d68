"""Plans many like samples, to look at the distribution of a transform's draws."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from scipy.stats import ks_2samp, truncnorm

from dali_pipes.program import TensorFormat
from pet_loader._base.draws import Draws, draws_at
from pet_loader._plan.lowering import lower
from pet_loader._plan.recording import Instances, Recording, Shared
from pet_loader._plan.samples import Samples, Schema
from pet_loader._plan.scene import Scene
from pet_loader.transforms._base import plan_steps

COUNT = 20000


def recorded(size_wh, boxes, *, to_remove=0, pose=False, clips=True):
    """Returns an empty recording of samples that have equally many of the boxes."""
    count = len(size_wh)
    samples = replace(
        Samples.pictures(size_wh),
        schema=Schema(kinds=(), to_remove=to_remove),
        boxes=boxes,
        labels=np.zeros(len(boxes), np.int64),
        object_starts=np.arange(count + 1) * (len(boxes) // count),
    )
    shared = Shared()
    if pose:
        shared.instances = Instances(
            boxes_xywh=boxes, image_ids=[0] * count, rotation=np.zeros(count)
        )
    return Recording(samples, shared, clips=clips)


def planned(*steps, boxes=(), size=(64, 48), pose=False):
    """Plans COUNT samples that are all alike, and returns what came of them."""
    boxes = np.tile(np.array(boxes, np.float32).reshape(-1, 4), (COUNT, 1))
    recording = recorded(np.tile(size, (COUNT, 1)), boxes, pose=pose)
    plan_steps(steps, Scene(recording), draws_at(0, range(COUNT)))
    program = lower(recording, TensorFormat())
    return SimpleNamespace(
        steps=program.steps,
        size_wh=program.output_wh,
        erased=program.erased,
        kept=recording.kept,
        instances=recording.shared.instances,
    )


def assert_uniform(values, options):
    counts = Counter(np.asarray(values).tolist())
    assert set(counts) == set(options)
    expected = COUNT / len(counts)
    assert all(abs(count - expected) < 5 * expected**0.5 for count in counts.values())


def assert_alike(ours, theirs):
    """Compares two samples by the Kolmogorov-Smirnov test."""
    assert ks_2samp(ours, theirs, method="asymp").pvalue > 0.001


def fix_draws(monkeypatch, fraction):
    """Makes our draws, NumPy's and SciPy's all fall at one fraction of their range."""

    def uniform(low=0.0, high=1.0, size=None):
        return low + (high - low) * np.full(size or (), fraction)

    def randint(low, high=None, size=None):
        drawn = uniform(*((0, low) if high is None else (low, high)), size).astype(int)
        return int(drawn) if size is None else drawn

    def choice(options, p=None):
        shares = np.full(len(options), 1 / len(options)) if p is None else p
        return options[np.searchsorted(np.cumsum(shares), fraction, side="right")]

    monkeypatch.setattr(Draws, "uniform", lambda d, *span: uniform(*span or (0, 1), d._keys.shape))
    monkeypatch.setattr(np.random, "uniform", lambda *given: uniform(*given)[()])
    monkeypatch.setattr(np.random, "rand", lambda *size: uniform(size=size)[()])
    monkeypatch.setattr(np.random, "random_sample", lambda: fraction)
    monkeypatch.setattr(np.random, "randint", randint)
    monkeypatch.setattr(np.random, "choice", choice)
    monkeypatch.setattr(np.random, "permutation", np.arange)
    monkeypatch.setattr(
        truncnorm, "rvs", lambda *ends, size: np.full(size, truncnorm.ppf(fraction, *ends))
    )
