"""Plans many like samples, to look at the distribution of a transform's draws."""

from collections import Counter

import numpy as np
from scipy.stats import ks_2samp

from pet_loader._base.draws import draws_at
from pet_loader._plan.scene import Instances, Planner
from pet_loader.transforms._base import plan_steps

COUNT = 20000


def planned(*steps, boxes=(), size=(64, 48), pose=False):
    """Plans COUNT samples that are all alike."""
    boxes = np.tile(np.array(boxes, np.float32).reshape(-1, 4), (COUNT, 1))
    plan = Planner(
        np.tile(size, (COUNT, 1)),
        boxes=boxes,
        object_starts=np.arange(COUNT + 1) * (len(boxes) // COUNT),
        instances=Instances(boxes_xywh=boxes, image_ids=[0] * COUNT) if pose else None,
    )
    plan_steps(steps, plan, draws_at(0, range(COUNT)))
    return plan


def assert_uniform(values, options):
    counts = Counter(np.asarray(values).tolist())
    assert set(counts) == set(options)
    expected = COUNT / len(counts)
    assert all(abs(count - expected) < 5 * expected**0.5 for count in counts.values())


def assert_alike(ours, theirs):
    """Compares two samples by the Kolmogorov-Smirnov test."""
    assert ks_2samp(ours, theirs, method="asymp").pvalue > 0.001
