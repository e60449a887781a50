"""What the default finds, and the parts that decide it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import rbbm
from benchmarks import grouped
from rbbm.clustering.clouds import Clouds
from rbbm.clustering.columns import dependent
from rbbm.clustering.valleys import moments_of, shortfall, valley_between
from tests.scale.test_memory import traced

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_nine_clouds_in_ten_are_one_group():
    clouds = [grouped.cloud(kind, 300, d, 1) for kind in grouped.CLOUDS for d in (1, 3)]
    assert sum(rbbm.MixtureClustering().fit(X).n_clusters_ == 1 for X in clouds) >= 9


@pytest.mark.parametrize("kind", ["curved", "nested", "flat", "lopsided"])
def test_groups_of_several_components(kind):
    X, truth = grouped.problem(kind, 4)
    found = rbbm.MixtureClustering().fit(X)
    assert adjusted_rand_score(truth, found.labels_) > 0.9
    assert adjusted_rand_score(truth, found.mixture_.predict(X)) < 0.7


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
    if family:
        assert (found.component_labels_ < 0).any()
    else:
        assert found.mixture_.noise_weight_ == pytest.approx(0.02, abs=0.005)
    assert found.labels_.min() == 0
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
    assert_array_equal(labels, moved)


@pytest.mark.parametrize(("k", "rows", "d"), [(30, 20, 10), (20, 10, 10), (3, 10, 10), (3, 30, 50)])
def test_small_groups_far_apart_in_many_columns_are_all_found(k, rows, d):
    rng, truth = np.random.default_rng(1), np.repeat(np.arange(k), rows)
    X = rng.uniform(0, 40, (k, d))[truth] + rng.normal(size=(k * rows, d))
    assert adjusted_rand_score(truth, rbbm.MixtureClustering().fit_predict(X)) == 1


def test_copied_rows_can_be_cut_into_their_groups():
    truth = np.repeat(np.arange(3), 50)
    X = 10 * truth[:, None] + np.random.default_rng(0).normal(size=(150, 2))
    with pytest.warns(RuntimeWarning, match="150 distinct rows count as 750"):
        labels = rbbm.MixtureClustering(n_clusters=3).fit_predict(np.repeat(X, 5, axis=0))
    assert adjusted_rand_score(np.repeat(truth, 5), labels) == 1


def test_a_stray_row_is_about_as_likely_in_any_group():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2)) + np.resize([[0, 0], [8, 0]], (400, 2))
    found = rbbm.MixtureClustering().fit(np.r_[X, rng.uniform(-25, 30, (30, 2))])
    assert found.predict_proba([[0, 0], [8, 0]]).diagonal().min() > 0.99
    assert_allclose(found.predict_proba(far := [[-20, 5], [28, 5]]), 0.5, atol=0.01)
    assert_array_equal(found.predict(far), [0, 1])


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
        halves = np.eye(2)[(x[:, 0] > 0).astype(int)]
        return valley_between(x, np.ones(len(x)), moments_of(x, halves)).depth

    rng = np.random.default_rng(0)
    assert max(depth(rng.uniform(-1, 1, (200, 2))) for _ in range(100)) < 3.5
    assert depth(rng.normal(size=(200, 2)) + np.resize([[-2.5, 0], [2.5, 0]], (200, 2))) > 3.5


@pytest.mark.parametrize(
    "law",
    [stats.norm(3, 50), stats.lognorm(1), stats.uniform(2, 0.01), stats.t(4)],
    ids=lambda law: law.dist.name,
)
def test_a_cloud_is_about_as_likely_as_the_truth(law):
    x = law.rvs((2000, 1), random_state=0)
    assert -0.03 < (Clouds(x).bic_of_one - law.logpdf(x).sum()) / len(x) < 0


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
