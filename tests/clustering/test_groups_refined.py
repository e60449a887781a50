"""Groups with one skewed, heavy-tailed density each."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import rbbm
from rbbm import families
from rbbm.clustering import skewed

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

_RNG = np.random.default_rng(7)
TRUTH = np.repeat([0, 1], [130, 70])
X = np.exp(0.6 * (_RNG.normal(size=(200, 4)) + _RNG.normal(size=(200, 1)) * 0.7))
X[130:] *= np.exp([1.5, 1.5, -1.2, 0])


@pytest.fixture(scope="module")
def groups():
    found = rbbm.MixtureClustering(family="gaussian").fit(X)
    assert found.refined_
    return found


def test_refinement_mends_components_that_straddle_the_groups(groups):
    joined = rbbm.MixtureClustering(n_components=groups.mixture_.n_components_).fit(X)
    assert not joined.refined_
    assert adjusted_rand_score(TRUTH, groups.labels_) > 0.85
    assert adjusted_rand_score(TRUTH, joined.labels_) < 0.75
    assert_allclose(np.sort(groups.weights_), [0.35, 0.65], atol=0.03)


def test_a_named_model_is_kept_to():
    assert not rbbm.MixtureClustering(family=families.Gaussian("VVI")).fit(X).refined_


def test_probabilities_are_those_of_t_densities_in_the_cells_that_a_row_has(groups):
    model, family = groups._groups().skewed, groups.mixture_.family_
    kept = family.units.kept  # The model has the columns in this order.
    z = (((X - family.units.centre) / X.std(axis=0))[:, kept] - model.origin) / model.unit
    y = np.column_stack(
        [stats.yeojohnson(*each) for each in zip(z.T, 1 + model.bends, strict=True)]
    )
    for seen in np.array([[1, 1, 1, 1], [1, 0, 1, 0]], bool):
        parts = zip(model.weights, model.means[:, seen], model.scales, strict=True)
        laws = ((w, stats.multivariate_t(m, S[seen][:, seen], model.df)) for w, m, S in parts)
        joint = np.column_stack([w * law.pdf(y[:, seen]) for w, law in laws])
        found = groups.predict_proba(np.where(seen[kept.argsort()], X, np.nan))
        assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), atol=1e-8)
    assert_allclose(groups.predict_proba([[1e60, -1e60, 0, 1]]).sum(), 1)


def test_most_of_a_components_rows_are_in_its_group(groups):
    of_components = groups.component_labels_[groups.mixture_.predict(X)]
    assert (of_components == groups.labels_).mean() > 0.8


def test_units_and_the_order_of_rows_do_not_matter(groups):
    order, units = np.random.default_rng(1).permutation(len(X)), [1e4, 1e-3, 1, 7]
    other = rbbm.MixtureClustering(family="gaussian").fit(X[order] * units - 5)
    assert_allclose(other.predict_proba(X * units - 5), groups.predict_proba(X), atol=1e-3)


def test_a_given_number_of_groups_is_refined_too():
    found = rbbm.MixtureClustering(2).fit(X)
    assert found.refined_
    assert adjusted_rand_score(TRUTH, found.labels_) > 0.85
    assert found.predict_proba(X, n_clusters=3).shape == (200, 3)


def test_the_figure_draws_an_ellipse_around_each_groups_rows(groups):
    ax = rbbm.plot.clusters(groups, X, panels="rows").axes[0]
    assert len(ax.lines) == 2
    for line, dots in zip(ax.lines, ax.collections, strict=True):
        assert 0.7 < line.get_path().contains_points(dots.get_offsets()).mean() < 0.95


def test_a_saved_fit_predicts_the_same_bits(groups, tmp_path):
    groups.save(path := tmp_path / "groups.json")
    assert_array_equal(rbbm.load(path).predict_proba(X), groups.predict_proba(X))


def test_the_stored_sample_opens():
    loaded = rbbm.load(Path(__file__).with_name("stored") / "clustering_refined_1.json")
    assert loaded.refined_
    assert_array_equal(loaded.predict(X), loaded.labels_)


def test_the_powers_and_the_tails_are_recovered():
    rng, powers = np.random.default_rng(0), np.array([0.4, 1, 1.5])
    y = stats.multivariate_t(shape=(0.3 + 0.7 * np.eye(3)) / 2, df=10).rvs(4000, rng)
    power = np.where(y < 0, 2 - powers, powers)
    x = np.sign(y) * ((1 + power * np.abs(y)) ** (1 / power) - 1)
    model = skewed.fitted(x, np.ones((4000, 1))).model
    assert_allclose(1 + model.bends, powers, atol=0.12)
    assert model.df == 10


def test_the_penalty_of_a_matrix_is_that_of_the_exact_evidence():
    """Bayes' rule gives the evidence from the prior and the posterior at any one matrix."""
    rng, mass = np.random.default_rng(0), np.array([30.0, 50])
    rows = [
        rng.normal(size=(int(n) - 1, 3)) * scale
        for n, scale in zip(mass, [1, [1, 2, 3]], strict=True)
    ]
    scatter = np.array([x.T @ x for x in rows])
    found, pooled, penalty = skewed.shrunk(scatter, mass), scatter.sum(axis=0) / 80, 0
    pooled += np.diag(pooled.diagonal()) * skewed._RIDGE * 3 / 80
    for S, n, W, nu in zip(scatter, mass - 1, found.whitening, found.rows[:, 0], strict=True):
        prior = stats.invwishart(nu - n, (nu - n) * pooled)
        posterior, matrix = stats.invwishart(nu, prior.scale + S), np.linalg.inv(W @ W.T)
        assert_allclose(matrix, posterior.scale / nu)
        penalty += posterior.logpdf(matrix) - prior.logpdf(matrix)
    assert found.penalty == pytest.approx(penalty)
