"""Ties, rounding, outliers and unusual distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rbbm
from rbbm.annealing.targets import draw
from tests.annealing.caution_cases import uncautioned


def test_equal_weights_that_sum_to_one_change_nothing():
    rng = np.random.default_rng(0)
    X = np.round(rng.normal(7 * rng.integers(2, size=(1000, 1)), 2))
    plain, weighted = (rbbm.RBBM().fit(X, survey_weight=w) for w in (None, np.full(1000, 1e-3)))
    assert plain.n_clusters_ == 2
    assert_allclose(weighted.means_, plain.means_, atol=1e-6)


def test_differences_of_rounded_readings_are_rounded_too():
    rng = np.random.default_rng(0)
    before = np.round(rng.normal(70, 10, (5000, 1)), 1)
    change = np.round(before + rng.normal(0, 0.4, (5000, 1)), 1) - before
    model = rbbm.RBBM().fit(change)
    assert model.n_clusters_ == 1
    assert model.beta_ == pytest.approx(1 / (2 * change.var()), rel=1e-3)


@pytest.mark.parametrize("beta", ["nic", "cv"])
@uncautioned
def test_rounding_noise_makes_no_distinct_rows(beta):
    X = np.tile([0.3, 0.1 + 0.2, 1, 1 + 2e-16], 50)[:, None]
    assert rbbm.RBBM(beta=beta, random_state=0).fit(X).n_clusters_ == 1


def test_tight_clusters_far_apart_are_not_rounding_noise():
    X = np.random.default_rng(0).normal(size=(200, 1)) + 1e12 * (np.arange(200)[:, None] % 2)
    assert rbbm.RBBM().fit(X).n_clusters_ == 2


@pytest.mark.parametrize("beta", ["nic", "cv"])
@uncautioned
def test_counts_that_are_nearly_all_zero(beta):
    X = np.r_[np.zeros(6000), np.arange(1, 12)][:, None]
    with pytest.warns(RuntimeWarning, match="repeated value"):
        model = rbbm.RBBM(beta=beta, random_state=0).fit(X)
    assert abs(model.means_[0, 0]) < 0.01
    assert model.weights_[0] > 0.99


def test_one_outlier_does_not_set_the_cross_validated_beta():
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=100), rng.normal(8, 1, 100), 100][:, None]
    model = rbbm.RBBM(beta="cv", random_state=0).fit(X)
    assert_allclose(model.means_[:, 0], [0, 8, 100], atol=0.3)


def test_a_sample_with_fractional_weights_is_no_exact_target():
    x = stats.norm.ppf((np.arange(500) + 0.5) / 500)
    x[-1] += 0.1
    assert rbbm.symmetry_breaking(x, sample_weight=np.full(500, 1.5)).kind == "h-way"


@pytest.mark.parametrize(
    ("distribution", "mean"),
    [
        (stats.truncate(stats.Normal(), -1, 2), stats.truncnorm(-1, 2).mean()),
        (abs(stats.Normal()), (2 / np.pi) ** 0.5),
        (stats.binom(10, 0.5, loc=0.1), 5.1),
    ],
)
def test_quadrature_of_transformed_distributions(distribution, mean):
    nodes, weights = rbbm.quadrature(distribution)
    assert weights @ nodes[:, 0] == pytest.approx(mean, rel=1e-9)


@pytest.mark.parametrize(
    ("target", "mean"), [(stats.binom(10, 0.5, loc=0.5), 5.5), (stats.vonmises(2, loc=3), 3)]
)
def test_samples_come_from_the_shifted_distribution(target, mean):
    samples = draw(target, 400, np.random.default_rng(0))
    assert abs(samples.mean() - mean) < 3 * samples.std() / 20


def test_fractions_that_add_up_to_whole_numbers_are_no_counts():
    x = np.repeat(np.arange(10.0), 2)[:, None]
    model = rbbm.RBBM(beta=50, init="samples").fit(x, sample_weight=np.tile([0.25, 0.75], 10))
    assert model.multiplicities_.tolist() == [1] * 10
