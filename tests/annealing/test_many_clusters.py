"""The shortcuts that are taken where the data support dozens of clusters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbbm
from rbbm.annealing import path_fits, summary, transitions
from rbbm.annealing.data import SearchData
from rbbm.annealing.distinct_rows import DistinctRows
from rbbm.annealing.search import new_search
from rbbm.annealing.solver import Solver
from rbbm.kernels.checks import Spheres

pytestmark = pytest.mark.filterwarnings("ignore:the groups are not spheres")


def rod(n):
    """A long group in four dimensions, which takes many spheres."""
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, 4)) + rng.uniform(0, 60, (n, 1)) * [1, 0, 0, 0]


def held(X):
    return SearchData(DistinctRows.of(X, np.ones(len(X)), 1))


def test_a_summary_keeps_the_moments_and_the_lone_rows():
    X = np.vstack([rod(12_000), np.full((1, 4), 100.0)])
    rows = summary.summarised(held(X), beta=0.05).rows
    assert len(rows) < len(X) / 2
    assert rows.n == len(X)
    assert_allclose(rows.shares @ rows.X, X.mean(axis=0), atol=1e-6)
    assert_allclose(np.cov(rows.X.T, aweights=rows.shares, ddof=0), np.cov(X.T, ddof=0), atol=1e-4)
    assert (rows.X == 100).all(axis=1).sum() == 1


def test_the_shortcuts_reach_the_maximum_and_the_sums_of_plain_newton():
    data = held(rod(2000))
    means = np.linspace([1, 0, 0, 0], [59, 0, 0, 0], 24)
    start = Spheres(means, np.full(24, 1 / 24), 0.5)
    quick, plain = (Solver(data, True, shortcuts=each).solve(start) for each in (True, False))
    assert quick.converged
    assert_allclose(quick.mixture.means, plain.mixture.means, atol=1e-6)
    assert_allclose(quick.sums.outer, data.second_order(quick.mixture, 5).outer, atol=1e-15)


def test_batches_find_the_missing_clusters_and_no_others():
    means = 8.0 * np.column_stack(divmod(np.arange(36), 6))
    X = np.random.default_rng(0).normal(np.repeat(means, 40, axis=0))
    search = new_search(held(X), None, equal_weights=True, parsimonious=True)
    assert len(search.best(Spheres(means[:20], np.full(20, 0.05), 0.5))) == 36


def test_a_path_on_summaries_reports_the_likelihood_of_the_data(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 2)) + rng.choice([0, 3, 9], (2500, 1))
    exact = rbbm.anneal(X)
    exact_betas = [each.beta for each in exact.transitions]
    monkeypatch.setattr(summary, "_LEAST_ROWS", 0)
    for module in path_fits, transitions:
        monkeypatch.setattr(module, "_COSTLY_HESSIAN", 0)
    path = rbbm.anneal(X)
    for i, beta in enumerate(path.betas):
        model = rbbm.RBBM.from_parameters(path.means[i], beta, path.weights[i])
        assert path.log_likelihood[i] == pytest.approx(model.score(X), abs=1e-10)
    assert_allclose(path.log_likelihood, exact.log_likelihood, atol=1e-4)
    assert_allclose([each.beta for each in path.transitions], exact_betas, rtol=1e-2)
