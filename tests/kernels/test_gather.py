"""The passes that bring back rows, against the same done on the whole array."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rbbm.kernels import gather
from rbbm.kernels.checks import check_mixture
from rbbm.kernels.extent import extent_of
from rbbm.kernels.sources import check_source
from tests import reference

X, _, MEANS = reference.blobs(150_000, 2, 3)
WEIGHTS = np.arange(len(X)) % 4
SOURCE = check_source(X, WEIGHTS, 2)


def test_a_tally_is_full_at_its_capacity():
    def entries(X, weights):
        return np.round(4 * X), weights[:, None]  # with both signs of zero

    keys, which = np.unique(np.round(4 * X[WEIGHTS > 0]) + 0.0, axis=0, return_inverse=True)
    found, sums = gather.tallied(SOURCE, entries, len(keys))
    assert_array_equal(found, keys)
    assert_array_equal(sums[:, 0], np.bincount(which.ravel(), WEIGHTS[WEIGHTS > 0]))
    assert gather.tallied(SOURCE, entries, len(keys) - 1) is None


def test_a_sample_follows_the_weights_and_keeps_heavy_rows():
    weights = np.exp(X[:, 0])
    weights[7] = weights.sum() / 9
    rows, draws = gather.sampled(check_source(X, weights, 2), 5000)
    assert draws[(rows == X[7]).all(axis=1)] == pytest.approx([500])
    assert draws.sum() == pytest.approx(5000, abs=4 * 5000**0.5)
    expected = np.average(X, axis=0, weights=weights)
    assert_allclose(np.average(rows, axis=0, weights=draws), expected, atol=0.15)


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_a_sample_is_independent_of_data_from_a_common_seed(seed):
    rows, _ = gather.sampled(check_source(np.random.default_rng(seed).random(10**5), None, 1), 1000)
    assert rows.mean() == pytest.approx(0.5, abs=0.04)


def test_the_least_likely_rows():
    density = reference.log_density(X, MEANS, 0.5, np.full(3, 1 / 3))
    worst = np.sort(np.where(WEIGHTS > 0, density, np.inf).argsort()[:100])
    rows, weights = gather.least_likely(SOURCE, check_mixture(MEANS, 0.5, None), 100)
    assert_array_equal(rows, X[worst])
    assert_array_equal(weights, WEIGHTS[worst])


def test_the_extent():
    extent = extent_of(SOURCE)
    used = X[WEIGHTS > 0]
    assert_array_equal([extent.low, extent.high, extent.heaviest], [used.min(0), used.max(0), X[3]])
    assert (extent.least, extent.largest) == (1, 3)


def test_bad_entries_in_a_late_block_are_named_by_their_row():
    bad = np.ones(600_000)
    bad[555_555] = -np.inf
    with pytest.raises(ValueError, match="X contains infinity, first in row 555555"):
        extent_of(check_source(bad, None, 2))
    bad[555_555] = -1
    with pytest.raises(ValueError, match="must not be negative, but entry 555555"):
        check_source(bad, bad, 2)
