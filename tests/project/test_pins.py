"""Sample order, draws, targets and pixels stay what users' runs have had."""

import json

import numpy as np
import pins
import pytest
from marks import DALI_BACKENDS

from pet_loader._base.draws import draws_at

# As shares of a column's RMS. Pixels may differ by a tenth of a level between OpenCV's builds.
PIXELS, TARGETS = 1e-3, 1e-6
DRAWS = [722, 45, 108, 175, 437, 296, 533, -532]


def is_pixels(path):
    return path.startswith(("images", "im_", "inputs.img", "data_samples.data.img"))


@pytest.mark.parametrize(
    "backend", ["opencv", DALI_BACKENDS[1]]
)  # the others share opencv's targets
@pytest.mark.parametrize("case", pins.CASES)
def test_the_first_batches_are_the_pinned_ones(case, backend, data_root, tmp_path):
    """Other tests hold the other back ends' pixels to those of opencv."""
    expected = json.loads(pins.PINNED.read_text())[case]

    def is_compared(path):
        return backend == "opencv" or not is_pixels(path)

    found = pins.digests_of(pins.first_batches(case, data_root, tmp_path, backend), is_compared)
    assert list(found) == list(expected)
    for path, (length, shapes, rms, *projections) in expected.items():
        assert found[path][:2] == [length, shapes], path
        if is_compared(path):
            limit = rms * (PIXELS if is_pixels(path) else TARGETS)
            np.testing.assert_allclose(found[path][2:], [rms, *projections], 0, limit, err_msg=path)


def test_the_draws_are_the_pinned_ones():
    slot = draws_at(5, [0, 2**40]).next_slot()
    found = [slot.integers(0, 999), slot.branch(2).integers(0, 999), slot.normal() * 1000]
    assert np.concatenate([np.ravel(values) for values in found]).astype(int).tolist() == DRAWS
