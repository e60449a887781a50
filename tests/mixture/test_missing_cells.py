"""The Gaussian kernel on rows with missing cells, against one row at a time in NumPy."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from rbbm import _core
from rbbm._native import mixture as native
from rbbm.families import missing
from rbbm.families.chart import Sums, coordinate_places
from rbbm.families.covariance import CODES
from rbbm.mixture.estimate import Estimate
from tests.mixture.cases import case
from tests.mixture.test_properties import early_point


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request):
    before = _core.instruction_set()
    _core.use_instruction_set(request.param)
    yield
    _core.use_instruction_set(before)


def problem(code, d, k=3, n=150):
    """The first tile is complete, and later rows have from no holes to nothing else."""
    rng = np.random.default_rng(d)
    means, factors = rng.normal(size=(k, d)) / np.sqrt(d), rng.normal(size=(k, d, 3 * d))
    covariances = factors @ factors.mT / (3 * d)
    if code == "VVI":
        covariances *= np.eye(d)
    X = rng.normal(size=(n, d))
    X[64:][rng.random((n - 64, d)) < rng.random((n - 64, 1)) ** 2] = np.nan
    X[-1] = np.nan
    scatter = covariances.diagonal(0, 1, 2) if code == "VVI" else covariances.reshape(k, -1)
    return X, means, covariances, np.hstack([means, scatter])


def conditional(x, mean, covariance, df):
    """The log density, the completed offset, its covariance, and the precision's factor."""
    seen = ~np.isnan(x)
    block, z = covariance[np.ix_(seen, seen)], (x - mean)[seen]
    slopes = np.linalg.solve(block, covariance[seen]).T
    if not seen.any():
        log_density, factor = 0, 1
    elif df is None:
        log_density, factor = stats.multivariate_normal(cov=block).logpdf(z), 1
    else:
        log_density = stats.multivariate_t(shape=block, df=df).logpdf(z)
        factor = (df + seen.sum()) / (df + z @ np.linalg.solve(block, z))
    return log_density, slopes @ z, covariance - slopes @ covariance[seen], factor


@pytest.mark.parametrize("df", [None, 5.0])
@pytest.mark.parametrize("d", [2, 3, 6, 7, 8, 17, 40])
@pytest.mark.parametrize("code", ["VVI", "VVV"])
def test_an_e_step_and_the_conditional_means_agree_with_numpy(code, d, df, instruction_set):
    X, means, covariances, theta = problem(code, d)
    weights, repeats = np.array([0.5, 0.3, 0.2]), 1.0 + np.arange(len(X)) % 3
    each = [[conditional(x, *own, df) for own in zip(means, covariances, strict=True)] for x in X]
    logs, z, C, u = (np.array([[cell[i] for cell in row] for row in each]) for i in range(4))
    r = special.softmax(logs + np.log(weights), axis=1)
    w = r * repeats[:, None]
    squares = np.einsum("nk,nki,nkj->kij", w * u, z, z) + np.einsum("nk,nkij->kij", w, C)
    squares = squares.diagonal(0, 1, 2) if code == "VVI" else squares.reshape(3, -1)
    expected = np.column_stack([(w * u).sum(0), np.einsum("nk,nki->ki", w * u, z), squares])

    if df is not None:
        theta = np.column_stack([theta, np.full(3, np.log(df))])
    kernel = native.Elliptical(3, code.encode(), np.zeros(d), False, df and (df, df))
    # Other rows and parameters come first, and must leave nothing behind in the kernel.
    native.Passes(kernel, X[::-1, ::-1].copy(), None, False).sums(np.ones(3), 2 * theta)
    total, _, sums = native.Passes(kernel, X, repeats, False).sums(np.sqrt(weights), theta)
    assert total == pytest.approx(repeats @ special.logsumexp(logs, 1, weights), rel=1e-13)
    assert_allclose(sums[:, : expected.shape[1]], expected, rtol=1e-11, atol=1e-11)
    completed = np.einsum("nk,nki->ni", r, z + means)
    assert_allclose(native.conditional_means(kernel, X, theta, r), completed, atol=1e-12)


@pytest.mark.parametrize("variance", [1e-40, 1e40])
def test_the_determinant_of_many_missing_cells_does_not_overflow(variance, instruction_set):
    X, theta = np.full((1, 30), np.nan), np.r_[np.zeros(30), variance * np.eye(30).ravel()]
    X[0, 0] = 0
    passes = native.Passes(native.Elliptical(1, b"VVV", np.zeros(30), False, None), X, None, False)
    total = passes.sums(np.ones(1), theta[None])[0]
    assert total == pytest.approx(-np.log(2 * np.pi * variance) / 2, rel=1e-13)


@pytest.mark.parametrize("name", [*(f"gaussian {code}" for code in (*CODES, "wide")), "mixed"])
def test_the_closed_curvature_agrees_with_differences(name, monkeypatch):
    monkeypatch.setattr(missing, "_BATCH_ENTRIES", 100)
    likelihood = case(name, missing=True).likelihood()
    sample, point = likelihood.sample, early_point(likelihood)
    # Softer responsibilities keep every probability off 0, where differences would fail.
    point = likelihood.m_steps(point, 0.1 + 0.8 * likelihood.per_row("responsibilities", point), 1)
    chart = likelihood.family.chart(point.theta)
    point = Estimate(point.roots, chart.theta)
    r = likelihood.per_row("responsibilities", point)
    places = coordinate_places(2, likelihood.family.shared)
    moments, _ = likelihood.score_sums(point, chart.directions, places)

    def no_pass(other):
        raise AssertionError("a closed form needs no further pass")

    def total(steps):
        """Σ r log f for each component, from the density of that one alone."""
        theta = chart.moved(steps).theta
        alone = [Estimate(np.ones(1), theta[[c]]) for c in range(2)]
        logs = np.column_stack([likelihood.per_row("log_density", one) for one in alone])
        return sample.repeats @ (r * logs)

    sums = Sums(likelihood.e_step(point).statistics, moments, no_pass)
    curvature = chart.curvature(replace(sums, rows=lambda: (sample.values, sample.repeats, r)))
    h, scales = 1e-2, np.sqrt(1 + np.abs(curvature.diagonal(0, 1, 2)))
    for steps in np.random.default_rng(0).normal(size=(4, *scales.shape)) / scales:
        seven = [total(t * h * steps) for t in range(-3, 4)]
        second = np.array([2, -27, 270, -490, 270, -27, 2]) @ seven / (180 * h**2)
        assert_allclose(np.einsum("ki,kij,kj->k", steps, curvature, steps), -second, rtol=1e-6)
