import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import squareform
from scipy.stats import multivariate_normal
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbbm
from rbbm import families
from rbbm.clustering.hierarchy import hierarchy_of
from rbbm.clustering.stability import adjusted_rand_index, best_jaccard, thinned

STORED = Path(__file__).with_name("stored")
_RNG = np.random.default_rng(0)
X = np.r_[np.exp(_RNG.normal(size=(200, 2))), _RNG.normal(-8, 1, (100, 2))]
TRUTH = np.repeat([1, 0], [200, 100])


@pytest.fixture(scope="module")
def groups():
    found = rbbm.MixtureClustering(family="gaussian").fit(X)
    assert found.mixture_.n_components_ > found.n_clusters_ == 2
    return found


@parametrize_with_checks([rbbm.MixtureClustering(max_components=4)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_probabilities_are_those_of_the_groups_components(groups):
    mixture, own = groups.mixture_, groups.component_labels_
    each = zip(mixture.weights_, *mixture.parameters_.values(), strict=True)
    rows = np.linspace([-8, -8], [1, 1], 60)
    joint = np.array([w * multivariate_normal(m, S).pdf(rows) for w, m, S in each])
    sums = np.array([joint[own == g].sum(axis=0) for g in range(2)]).T
    assert_allclose(groups.predict_proba(rows), sums / sums.sum(1, keepdims=True), atol=1e-9)
    assert_array_equal(groups.labels_, TRUTH)
    assert_allclose(groups.weights_, [1 / 3, 2 / 3], atol=0.01)


def test_units_and_the_order_of_rows_do_not_matter():
    groups, order = rbbm.MixtureClustering().fit(X), np.random.default_rng(1).permutation(len(X))
    other = rbbm.MixtureClustering().fit(X[order] * [1e4, 1e-3] + [5e5, -2])
    assert_array_equal(other.component_labels_, groups.component_labels_)
    assert_allclose(other.hierarchy_.heights, groups.hierarchy_.heights, rtol=1e-3)


@pytest.mark.filterwarnings("ignore:a cap decided", "ignore:.*without copies")
def test_weights_count_repeats():
    repeats = np.random.default_rng(2).integers(0, 3, len(X))
    weighted = rbbm.MixtureClustering(max_components=5).fit(X, sample_weight=repeats)
    repeated = rbbm.MixtureClustering(max_components=5).fit(X.repeat(repeats, axis=0))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)
    assert_allclose(weighted.outlier_score(X), repeated.outlier_score(X), atol=1e-6)


def test_missing_cells():
    holed = np.where(np.random.default_rng(3).random(X.shape) < 0.15, np.nan, X)
    found = rbbm.MixtureClustering(family="gaussian").fit(holed)
    empty = np.isnan(holed).all(axis=1)
    assert_array_equal(found.labels_[~empty], TRUTH[~empty])
    of_components = np.bincount(found.component_labels_, found.mixture_.weights_)
    assert_allclose(found.predict_proba(holed)[empty][0], of_components)
    far, near = found.outlier_score([[np.nan, -30], [np.nan, -8]])
    assert far > 20 > 2 > near


def test_the_outlier_score_of_a_gaussian_is_half_the_squared_distance_beyond_the_median():
    rows = np.random.default_rng(4).normal(size=(201, 2)) @ [[2, 1], [0, 1]]
    offsets = rows - rows.mean(axis=0)
    squares = (offsets @ np.linalg.inv(np.cov(rows.T, ddof=0)) * offsets).sum(axis=1)
    scores = rbbm.MixtureClustering().fit(rows).outlier_score(rows)
    assert_allclose(scores, (squares - np.median(squares)) / 2, atol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_a_hierarchy_is_cut_as_scipy_cuts_it(seed):
    rng, k = np.random.default_rng(seed), 7
    wanted = rng.integers(0, 3, k)
    tree = hierarchy_of(squareform(rng.random(21)), rng.normal(size=k), np.ones(k), wanted)
    linkage = tree.to_linkage()
    assert scipy_hierarchy.is_valid_linkage(linkage)
    assert scipy_hierarchy.is_monotonic(linkage)
    linkage[:, 2] = np.arange(k - 1)  # SciPy orders equal heights in its own way
    for n in range(1, k + 1):
        assert adjusted_rand_score(tree.cut(n), scipy_hierarchy.cut_tree(linkage, n)[:, 0]) == 1
    assert adjusted_rand_score(tree.cut(len(set(wanted))), wanted) == 1


def test_background_supplies_groups_only_when_nothing_else_can():
    mass, wanted = np.array([1, 5, 5, 3, 5]), np.array([-1, 7, 2, -1, 7])
    tree = hierarchy_of(np.ones((5, 5)), np.zeros(5), mass, wanted)
    assert scipy_hierarchy.is_valid_linkage(tree.to_linkage())
    cuts = [-1, 0, 0, -1, 0], [-1, 0, 1, -1, 0], [-1, 0, 1, -1, 2], [-1, 0, 1, 2, 3], range(5)
    assert_array_equal([tree.cut(n) for n in range(1, 6)], cuts)


@pytest.mark.parametrize("seed", range(3))
def test_groups_with_no_rows_between_them_join_by_their_distance(seed):
    rng = np.random.default_rng(seed)
    centres = np.repeat(rng.permutation([0, 100, 300, 5000, 5400, 6000]), 60)
    model = rbbm.MixtureClustering(n_clusters=2).fit(centres[:, None] + rng.normal(size=(360, 2)))
    assert adjusted_rand_score(centres > 1000, model.labels_) == 1
    gaps = np.sqrt(2) * np.array([100, 200, 400, 600, 4700])
    assert_allclose(model.hierarchy_.heights, gaps, rtol=0.1)


def test_components_of_equal_density_are_joined_by_single_linkage():
    separations = np.random.default_rng(5).random(28)
    tree = hierarchy_of(squareform(separations), np.zeros(8), np.ones(8), np.zeros(8, int))
    assert_allclose(tree.to_linkage(), scipy_hierarchy.linkage(separations, "single"))


def test_a_sparse_component_is_no_bridge_between_dense_ones():
    separations, log_peaks = squareform([1.0, 50, 2]), np.array([5.0, 0, 5])
    tree = hierarchy_of(separations, log_peaks, np.ones(3), np.zeros(3, int))
    assert_array_equal(tree.cut(2), [0, 0, 1])
    assert tree.heights[1] > 40


def test_any_number_of_groups(groups):
    k = groups.mixture_.n_components_
    assert_array_equal(groups.predict(X, n_clusters=k), groups.mixture_.predict(X))
    assert not groups.predict(X, n_clusters=1).any()
    with pytest.raises(ValueError, match=f"only {k} component"):
        groups.predict(X, n_clusters=k + 1)
    assert set(rbbm.MixtureClustering(3).fit_predict(X[200:])) == {0, 1, 2}
    with pytest.raises(ValueError, match="more than max_components"):
        rbbm.MixtureClustering(3, max_components=2).fit(X)
    with pytest.warns(RuntimeWarning, match="3 groups need 3 components"):
        rbbm.MixtureClustering(3, n_components=2).fit(X)


@pytest.mark.parametrize("family", ["gaussian", "student-t"])
def test_a_fitted_mixture_is_grouped(family):
    mixture = rbbm.Mixture(family, 4).fit(X)
    found = rbbm.MixtureClustering.from_mixture(mixture, X)
    assert found.mixture_ is mixture
    assert_array_equal(found.labels_, TRUTH)


def test_each_component_of_counts_is_a_group():
    rng = np.random.default_rng(6)
    trials = rng.integers(40, 80, 150)
    hits = rng.binomial(trials, np.resize([0.1, 0.5, 0.9], 150))
    found = rbbm.MixtureClustering(family="binomial").fit(hits, trials=trials)
    assert_array_equal(found.labels_, np.resize([0, 1, 2], 150))
    assert_array_equal(found.component_labels_, [0, 1, 2])
    assert np.diff(found.outlier_score([30, 18], trials=60)) > 3


def test_noise_keeps_its_label():
    rows = np.r_[X[200:], X[200:] + 10, [[60, -50], [-70, 40], [50, 55]]]
    found = rbbm.MixtureClustering(family=families.Gaussian(noise=True)).fit(rows)
    assert_array_equal(found.labels_, np.repeat([0, 1, -1], [100, 100, 3]))
    assert found.predict_proba(rows).shape == (203, 3)


def test_stability_tells_a_real_group_from_a_forced_one():
    rng = np.random.default_rng(7)
    rows = np.r_[rng.normal(0, 1, (80, 2)), rng.normal(12, 1, (120, 2))]
    found = rbbm.MixtureClustering(3, family=families.Gaussian("EII"), max_components=3).fit(rows)
    stability = found.stability(rows, n_resamples=10, random_state=0)
    assert stability.min() < 0.7
    found = rbbm.MixtureClustering(max_components=3).fit(rows)
    assert_allclose(found.stability(rows, n_resamples=3, random_state=0), 1)


def test_jaccard_indices_and_thinning():
    labels, others = np.array([0, 0, 0, 1, 1, -1]), np.array([1, 1, 0, 0, -1, 1])
    assert_allclose(best_jaccard(labels, 2, others, np.arange(1.0, 7)), [3 / 10, 4 / 12])
    for is_survey, levels in (False, {0, 1, 2, 3}), (True, {0, 3}):
        kept = thinned(np.full(40_000, 3.0), is_survey, np.random.default_rng(0)).values
        assert set(kept) == levels
        assert kept.mean() == pytest.approx(3 * (1 - np.exp(-1)), abs=0.02)


def test_a_saved_fit_predicts_the_same_bits(tmp_path):
    groups = rbbm.MixtureClustering().fit(X)
    assert groups.mixture_.noise_weight_ > 0
    groups.save(path := tmp_path / "groups.json")
    loaded = rbbm.load(path)
    assert_array_equal(loaded.labels_, groups.labels_)
    assert_array_equal(loaded.weights_, groups.weights_)
    assert loaded.predict([[1e3, 1e3]]) == -1
    assert_array_equal(loaded.predict_proba(X, n_clusters=3), groups.predict_proba(X, n_clusters=3))
    assert_array_equal(loaded.outlier_score(X), groups.outlier_score(X))
    document = json.loads(path.read_text())
    document["model"]["n_clusters"] = 1
    path.write_text(json.dumps(document))
    with pytest.raises(ValueError, match="damaged"):
        rbbm.load(path)


def test_version_2_of_the_format_opens():
    loaded = rbbm.load(STORED / "clustering_2.json")
    assert_array_equal(loaded.predict(X), loaded.labels_)
    assert_array_equal(loaded.labels_, TRUTH)


def test_version_1_of_the_format_opens():
    loaded = rbbm.load(STORED / "clustering_1.json")
    rows = pd.DataFrame({"y": [-8, 1, 4], "x": [-8, 1, 0.5]})
    assert_array_equal(loaded.predict(rows), [0, 1, 1])
    assert_array_equal(loaded.labels_, TRUTH)
    assert loaded.hierarchy_.n_components == loaded.mixture_.n_components_ > loaded.n_clusters_


@pytest.mark.parametrize(("n", "sizes"), [(1, (1, 1)), (9, (1, 1)), (9, (1, 3)), (200, (4, 3))])
def test_the_adjusted_rand_index_is_scikit_learns(n, sizes):
    first, second = np.random.default_rng(0).integers(sizes, size=(n, 2)).T
    for other in second, first, np.arange(n):
        own = adjusted_rand_index(contingency_matrix(first, other))
        assert own == pytest.approx(adjusted_rand_score(first, other), abs=1e-12)
