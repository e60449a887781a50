"""What the default finds, and the parts that decide it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.covariance import EmpiricalCovariance
from sklearn.metrics import adjusted_rand_score

import rbbm
from benchmarks import grouped, shapes
from rbbm.clustering.columns import dependent
from rbbm.clustering.necks import Links
from rbbm.clustering.valleys import moments_of, shortfall, valley_depth
from tests.scale.test_memory import traced

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_nine_clouds_in_ten_are_one_group():
    clouds = [grouped.cloud(kind, 300, d, 1) for kind in grouped.CLOUDS for d in (1, 3)]
    assert sum(rbbm.MixtureClustering().fit(X).n_clusters_ == 1 for X in clouds) >= 9


@pytest.mark.parametrize("kind", ["curved", "nested", "flat"])
def test_groups_of_several_components(kind):
    X, truth = grouped.problem(kind, 4)
    found = rbbm.MixtureClustering().fit(X)
    assert adjusted_rand_score(truth, found.labels_) > 0.9
    assert adjusted_rand_score(truth, found.mixture_.predict(X)) < 0.7


def test_lopsided_groups_are_found_better_than_by_their_components():
    gains = []
    for seed in range(5):
        X, truth = grouped.problem("lopsided", seed)
        found = rbbm.MixtureClustering().fit(X)
        labels = found.labels_, found.mixture_.predict(X)
        gains.append([adjusted_rand_score(truth, own) for own in labels])
    of_groups, of_components = np.mean(gains, axis=0)
    assert of_groups > 0.85 > 0.7 > of_components


@pytest.mark.parametrize("kind", ["gaussian", "spreads", "sized", "rounded"])
def test_gaussian_groups_stay_apart(kind):
    X, truth = grouped.problem(kind, 1)
    assert rbbm.MixtureClustering().fit(X).n_clusters_ == truth.max() + 1


@pytest.mark.parametrize("family", [None, "gaussian"])
def test_stray_rows_are_background(family):
    X, truth = grouped.problem("many", 0)
    spoilt = grouped.with_stray_rows(X, 0)
    found = rbbm.MixtureClustering(family=family).fit(spoilt)
    assert found.n_clusters_ == truth.max() + 1
    if family is None:
        assert found.mixture_.noise_weight_ == pytest.approx(0.02, abs=0.005)
        shapes = (EmpiricalCovariance().fit(X[truth == group]) for group in set(truth))
        distances = np.min([shape.mahalanobis(spoilt) for shape in shapes], axis=0) ** 0.5
        assert set(found.labels_[distances > 9]) == {-1}
        assert found.labels_[distances < 7].min() == 0
    assert found.labels_[: len(X)].min() == 0
    assert_allclose(found.predict_proba(spoilt).sum(axis=1), 1)
    scores = found.outlier_score(spoilt)
    assert np.median(scores[len(X) :]) > np.quantile(scores[: len(X)], 0.99)


def test_groups_that_are_all_small_are_no_background():
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(25), 8)
    X = rng.normal(size=(200, 10)) + 3 * rng.normal(size=(25, 10))[truth]
    assert adjusted_rand_score(truth, rbbm.MixtureClustering().fit_predict(X)) == 1


@pytest.mark.parametrize("n_slips", [2, 8])
def test_a_total_with_a_few_slips_is_left_out(n_slips):
    X = grouped.problem("sized", 0)[0]
    total = X.sum(axis=1)
    total[:n_slips] += total.std() * np.random.default_rng(0).normal(size=n_slips)
    with pytest.warns(RuntimeWarning, match=f"in all but a few rows: {X.shape[1]}"):
        found = rbbm.MixtureClustering().fit(np.c_[X, total])
    assert_array_equal(found.labels_, rbbm.MixtureClustering().fit_predict(X))


@pytest.mark.filterwarnings("ignore:the fit stopped short")  # each group lies on a plane
@pytest.mark.parametrize("seed", range(2))
def test_rows_that_all_miss_a_total_by_one_amount_are_a_group(seed):
    X = np.random.default_rng(seed).normal(size=(545, 2))
    moved = np.arange(545) >= 500
    labels = rbbm.MixtureClustering().fit_predict(np.c_[X, X.sum(axis=1) + 30 * moved])
    assert adjusted_rand_score(moved, labels) == 1


@pytest.mark.parametrize(("k", "rows", "d"), [(30, 20, 10), (20, 10, 10), (3, 10, 10), (3, 30, 50)])
def test_small_groups_far_apart_in_many_columns_are_all_found(k, rows, d):
    rng, truth = np.random.default_rng(1), np.repeat(np.arange(k), rows)
    X = rng.uniform(0, 40, (k, d))[truth] + rng.normal(size=(k * rows, d))
    assert adjusted_rand_score(truth, rbbm.MixtureClustering().fit_predict(X)) == 1


def test_a_stray_row_is_about_as_likely_in_any_group():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2)) + np.resize([[0, 0], [8, 0]], (400, 2))
    found = rbbm.MixtureClustering().fit(np.r_[X, rng.uniform(-25, 30, (30, 2))])
    assert found.predict_proba([[0, 0], [8, 0]]).diagonal().min() > 0.99
    assert_allclose(found.predict_proba(far := [[-20, 5], [28, 5]]), 0.5, atol=0.01)
    assert_array_equal(found.predict(far), [-1, -1])


@pytest.mark.parametrize("chance", [0.5, 0.3])
def test_independent_columns_of_zeros_and_ones_are_one_group(chance):
    X = np.random.default_rng(0).random((200, 3)) < chance
    assert rbbm.MixtureClustering().fit(X).n_clusters_ == 1


@pytest.mark.parametrize("form", [np.asarray, lambda X: pd.DataFrame(X, columns=list("abcd"))])
@pytest.mark.slow
def test_noise_columns_are_left_out(form):
    X = grouped.problem("curved", 1)[0][::2]
    wider = form(grouped.with_noise_columns(X, 0)[:, [2, 0, 3, 1]])
    with pytest.warns(RuntimeWarning, match="leaves out 2 column"):
        found = rbbm.MixtureClustering().fit(wider)
    assert found.mixture_.family_.columns in [(1, 3), ("b", "d")]
    assert_array_equal(found.predict(wider), rbbm.MixtureClustering().fit_predict(X))
    assert len(rbbm.plot.clusters(found, wider).axes) > 1


def test_an_independent_column_with_groups_is_kept():
    rng, truth = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 3)) @ [[1, 1, 0], [0, 1, 0], [0, 0, 1]] + np.outer(truth, [0, 0, 9])
    assert adjusted_rand_score(rbbm.MixtureClustering().fit_predict(X), truth) == 1


def test_dependence_is_seldom_seen_in_noise_and_always_in_a_ring():
    rng = np.random.default_rng(0)
    noise = np.where(rng.random((100, 200, 5)) < 0.1, np.nan, rng.exponential(size=(100, 200, 5)))
    assert 0.01 < np.mean([dependent(x) for x in noise]) < 0.07
    angles = rng.uniform(0, 2 * np.pi, 200)
    assert dependent(np.c_[np.cos(angles), np.sin(angles), noise[0]])[:2].all()


def test_a_shortfall_is_the_root_of_the_g_statistic():
    g = stats.power_divergence([12, 50], [62 / 3, 124 / 3], lambda_=0).statistic
    assert shortfall(np.array(12), 1, np.array(50), 2) == pytest.approx(g**0.5)
    assert shortfall(np.array(50), 2, np.array(12), 1) == pytest.approx(-(g**0.5))


def test_a_valley_is_deep_between_gaussians_and_not_in_a_uniform():
    def depth(x):
        halves = moments_of(x, np.eye(2)[(x[:, 0] > 0).astype(int)])
        axis = halves.discriminant()
        return valley_depth(x @ axis, np.ones(len(x)), halves.means @ axis, halves.widths(axis))

    rng = np.random.default_rng(0)
    assert np.quantile([depth(rng.uniform(-1, 1, (200, 2))) for _ in range(100)], 0.95) < 3.5
    assert depth(rng.normal(size=(200, 2)) + np.resize([[-2.5, 0], [2.5, 0]], (200, 2))) > 3.5


def test_a_neck_is_the_log_ratio_of_the_widths():
    def neck(overlap):
        """Two unit squares share this much of a side."""
        x = np.random.default_rng(0).random((200_000, 2))
        labels = np.arange(len(x)) % 2
        x[labels == 1] += [1, 1 - overlap]
        return Links(x, labels, moments_of(x, np.eye(2)[labels])).neck(0, 1, np.array([1.0, 0]))

    assert_allclose([neck(1), neck(0.25)], [0, np.log(4)], atol=0.25)


@pytest.mark.parametrize("kind", ["regions", "regions in noise", "threads"])
def test_plain_shapes_are_found_and_are_a_cut_of_the_hierarchy(kind):
    X, truth = shapes.problem(kind, 0)
    found, is_scored = rbbm.MixtureClustering().fit(X), truth >= 0
    for labels in found.labels_, found.predict(X, n_clusters=truth.max() + 1):
        assert adjusted_rand_score(truth[is_scored], labels[is_scored]) > 0.9


@pytest.mark.parametrize("name", ["iris", "wine", "penguins", "thyroid", "aggregation", "lsun"])
def test_public_tables(dataset, name):
    table = dataset(f"groups/{name}")
    found = rbbm.MixtureClustering().fit_predict(table.iloc[:, :-1])
    assert adjusted_rand_score(table.iloc[:, -1], found) > 0.85


def test_a_very_wide_table_needs_no_matrix_of_its_columns(tmp_path):
    rng, truth = np.random.default_rng(0), np.arange(40) % 2
    X = rng.normal(size=(40, 3000)) + rng.normal(size=(2, 3000))[truth]
    X[0, 0] = np.nan
    found = rbbm.MixtureClustering(max_components=3)
    assert traced(lambda: found.fit(X).save(tmp_path / "wide.json"))[1] < 8 * 3000**2 / 1e6
    assert adjusted_rand_score(truth, found.labels_) == 1
    assert found.mixture_.parameters_["covariance"].shape == (2, 3000)
