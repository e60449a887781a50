"""Tables with codes, copies, wild cells and far groups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score

import rbbm

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def two_groups(seed, n=300, d=2):
    truth = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, d)) + 7 * truth[:, None], truth


def assert_describes_its_labels(found):
    counts = np.bincount(found.labels_[found.labels_ >= 0], minlength=found.n_clusters_)
    assert counts.all()
    assert_allclose(found.weights_, counts / counts.sum())


@pytest.mark.parametrize("seed", range(2))
def test_a_code_for_missing_cells_leaves_no_group_empty(seed):
    X, _ = two_groups(seed, d=4)
    X[np.random.default_rng(seed).random(X.shape) < 0.03] = -99
    assert_describes_its_labels(rbbm.MixtureClustering().fit(X))


def test_a_column_of_mostly_zeros_leaves_the_weights_true():
    rng = np.random.default_rng(0)
    X = np.exp(rng.normal(8, 1, (500, 4))).round()
    X[rng.random(500) < 0.93, 3] = 0
    assert_describes_its_labels(rbbm.MixtureClustering().fit(X))


@pytest.mark.parametrize("copies", [3, 5])
@pytest.mark.parametrize("X", [two_groups(0, 120)[0], datasets.load_iris().data], ids=["2", "iris"])
def test_copies_of_every_row_make_no_new_groups(X, copies):
    with pytest.warns(RuntimeWarning, match="without copies"):
        labels = rbbm.MixtureClustering().fit_predict(X.repeat(copies, axis=0))
    assert_array_equal(labels[::copies], rbbm.MixtureClustering().fit_predict(X))


@pytest.mark.parametrize(("n_copied", "copies"), [(1, 50), (3, 15), (20, 5)])
def test_copies_of_a_few_rows_make_no_new_groups(n_copied, copies):
    X = np.random.default_rng(5).normal(size=(100, 2))
    with pytest.warns(RuntimeWarning, match="without copies"):
        found = rbbm.MixtureClustering().fit(np.r_[X, np.tile(X[:n_copied], (copies, 1))])
    assert_array_equal(found.labels_, 0)


@pytest.mark.filterwarnings("ignore:.*tied")
def test_a_pile_of_rows_at_zero_is_a_group_and_no_copy():
    X = np.r_[np.random.default_rng(0).normal(6, 1, (100, 2)), np.zeros((50, 2))]
    assert adjusted_rand_score(X[:, 0] > 0, rbbm.MixtureClustering().fit_predict(X)) == 1


def test_more_groups_than_the_counts_can_fill_are_warned_of():
    counts = np.random.default_rng(0).poisson(3, (100, 1))
    with pytest.warns(RuntimeWarning) as caught:
        rbbm.MixtureClustering(3, family="poisson").fit(counts)
    assert any("fill only 1 of the 3 groups" in str(warning.message) for warning in caught)


def test_uneven_numbers_of_copies_make_no_new_groups():
    X, truth = two_groups(1, 150)
    copies = np.random.default_rng(0).integers(1, 9, len(X))
    labels = rbbm.MixtureClustering().fit_predict(X.repeat(copies, axis=0))
    assert adjusted_rand_score(truth.repeat(copies), labels) == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_slightly_skewed_peak_is_one_group(seed):
    u, v = np.random.default_rng(seed).normal(size=(2, 2000))
    assert rbbm.MixtureClustering().fit(3 * np.abs(u) + v).n_clusters_ == 1


def test_scores_of_intelligence_are_one_group(dataset):
    assert rbbm.MixtureClustering().fit(dataset("iq")).n_clusters_ == 1


def test_overlapping_tumours_are_two_groups():
    table = datasets.load_breast_cancer(as_frame=True)
    found = rbbm.MixtureClustering().fit(
        table.data[["mean texture", "worst area", "worst smoothness"]]
    )
    assert found.n_clusters_ == 2
    assert adjusted_rand_score(table.target, found.labels_) > 0.57  # This is mclust's.


@pytest.mark.parametrize("d", [1, 2])
def test_a_very_far_group_does_not_join_the_near_ones(d):
    centres = np.repeat([0, 8, 1e9], 100)
    X = centres[:, None] + np.random.default_rng(0).normal(size=(300, d))
    assert adjusted_rand_score(centres.astype(int), rbbm.MixtureClustering().fit_predict(X)) == 1


@pytest.mark.parametrize(("slope", "n"), [(2, 400), (-0.5, 100), (1, 1000)])
def test_parallel_lines_are_two_groups(slope, n):
    x, truth = np.random.default_rng(0).uniform(0, 10, n), np.arange(n) % 2
    labels = rbbm.MixtureClustering().fit_predict(np.c_[x, slope * x + 3 * truth])
    assert adjusted_rand_score(truth, labels) == 1


@pytest.mark.parametrize(
    ("load", "column", "value"), [(datasets.load_iris, 2, 999), (datasets.load_wine, 4, -9999)]
)
def test_one_wild_cell_leaves_the_groups(load, column, value):
    spoilt, truth = load(return_X_y=True)
    spoilt[10, column] = value
    labels = rbbm.MixtureClustering().fit_predict(spoilt)
    assert labels[10] == -1
    assert adjusted_rand_score(np.delete(truth, 10), np.delete(labels, 10)) > 0.9


@pytest.mark.parametrize("name", ["spiral", pytest.param("isolation", marks=pytest.mark.slow)])
def test_the_right_number_of_groups_is_a_good_cut(dataset, name):
    table = dataset(f"groups/{name}")
    labels = rbbm.MixtureClustering(3).fit_predict(table.iloc[:, :-1])
    assert adjusted_rand_score(table.iloc[:, -1], labels) > 0.99


def test_outliers_that_lie_together_rank_first(dataset):
    X = dataset("wood")
    scores = rbbm.MixtureClustering().fit(X).outlier_score(X)
    assert set(scores.argsort()[-4:] + 1) == {4, 6, 8, 19}


def test_a_far_new_row_is_stray():
    found = rbbm.MixtureClustering().fit(two_groups(0)[0])
    assert_array_equal(found.predict([[0, 0], [7, 7], [500, 0]]), [0, 1, -1])
    assert_allclose(found.predict_proba([[500, 0]]), 0.5, atol=0.01)


def test_profiles_keep_a_unit_that_the_columns_share():
    rng, days = np.random.default_rng(0), np.arange(6)
    rates = np.resize([10, 25], 100)[:, None]
    X = 40 + rates * days + rng.normal(size=(100, 6)) * (3 + days)
    for units, label in (1, "mean"), (100.0 ** (days % 2), "standardised mean"):
        model = rbbm.Mixture("gaussian", 2).fit(X * units)
        ax = rbbm.plot.mixture(model, X * units, panels="profiles").axes[0]
        assert ax.get_ylabel() == label
        assert all((np.diff(line.get_ydata()) > 0).all() for line in ax.lines) == (label == "mean")
