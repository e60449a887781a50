"""The search: what it costs, what it finds, and what it must not depend on."""

import json
import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import rbbm
from rbbm import Mixture
from rbbm._native.columns import FIELDS, summaries, tree_order
from rbbm.data.dataset import prepare
from rbbm.data.distinct import distinct_rows
from rbbm.families import Gaussian
from rbbm.mixture import likelihood as likelihoods
from rbbm.mixture.encoding import encode
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.search import Search
from rbbm.mixture.sparse import _sparse


def blobs(seed, n, d, k, spread=3.0):
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    shape = np.eye(d) + 0.3 * rng.normal(size=(d, d)) / d**0.5
    return spread * rng.normal(size=(k, d))[labels] + rng.normal(size=(n, d)) @ shape, labels


def likelihood_of(family, X):
    sample = encode(prepare(X), family).rows
    return Likelihood(sample.family, sample, 1)


def dense_log_likelihood(model, X):
    parts = zip(model.weights_, *model.parameters_.values(), strict=True)
    logs = [np.log(w) + stats.multivariate_normal(m, S).logpdf(X) for w, m, S in parts]
    return special.logsumexp(logs, axis=0).sum()


class TestTheStoppingRule:
    def test_an_easy_table_takes_a_small_part_of_the_work_of_a_hard_one(self):
        easy, hard = (
            Search(likelihood_of(Gaussian("full"), blobs(0, 300, 3, 3, spread)[0]))
            for spread in (8, 0)
        )
        assert easy.best(3)
        assert hard.best(3)
        assert 10 * easy.ledger.work < hard.ledger.work

    def test_the_work_stays_near_its_budget(self):
        search = Search(likelihood_of(Gaussian("full"), blobs(0, 900, 6, 1)[0]))
        assert search.best(6)
        assert 1 <= search.ledger.work / search.work_for(6) < 1.3

    @pytest.mark.parametrize("seed", range(12))
    def test_ten_starts_of_scikit_learn_do_no_better(self, seed):
        d, k = 1 + seed % 5, 2 + seed % 3
        X, _ = blobs(seed, 300, d, k)
        peers = [GaussianMixture(k, tol=1e-6, max_iter=1000, random_state=s) for s in range(10)]
        # A component of fewer rows may be flat by chance, and is then ruled out here.
        sound = [peer for peer in peers if peer.fit(X).weights_.min() * len(X) > 2 * (d + 1)]
        found = Mixture(Gaussian("full"), k).fit(X)
        assert found.converged_
        assert found.log_likelihood_ > len(X) * max(peer.score(X) for peer in sound) - 1e-6

    @pytest.mark.parametrize("seed", range(4))
    def test_many_rows_part_groups_that_a_subsample_cannot(self, seed):
        X, labels = blobs(seed, 30_000, 6, 8, spread=1.5)
        found = Mixture(Gaussian("full"), 8).fit(X)
        from_truth = Mixture(Gaussian("full"), init=labels).fit(X)
        assert found.log_likelihood_ > from_truth.log_likelihood_ - 1e-6

    def test_missing_cells_do_not_make_a_larger_size_worse(self):
        rng = np.random.default_rng(11)
        labels = rng.integers(4, size=600)
        X = 30 * rng.normal(size=(4, 3))[labels] + rng.normal(size=(600, 3))
        X[rng.random(X.shape) < 0.15] = np.nan
        four, five = (Mixture(Gaussian("full"), k).fit(X).log_likelihood_ for k in (4, 5))
        assert five > four

    def test_groups_side_by_side_are_found(self):
        """k-means cuts such groups across, from every seed."""
        rng = np.random.default_rng(0)
        side = np.arange(300) % 2
        X = rng.normal(size=(300, 1)) * [10, 10, 10] + rng.normal(size=(300, 3))
        X[:, 0] += 8 * side
        assert adjusted_rand_score(side, Mixture(Gaussian("full"), 2).fit_predict(X)) > 0.95

    @pytest.mark.parametrize("seed", range(8))
    def test_one_more_component_is_never_less_likely(self, seed):
        X, _ = blobs(seed, 120, 3, 3)
        family = Gaussian(["VVV", "EEE", "VVI", "VEV"][seed % 4])
        found = [Mixture(family, k).fit(X).log_likelihood_ for k in range(1, 6)]
        assert (np.diff(found) > 0).all()


class TestInvariance:
    @pytest.mark.parametrize("seed", range(6))
    def test_the_order_of_the_columns_changes_no_bit_of_the_search(self, seed):
        """These tables have no clear groups, so two searches would seldom end alike."""
        X = np.exp(blobs(seed, 120, 5, 4, spread=0.8)[0] / 2).round(2)
        order = np.random.default_rng(seed).permutation(5)
        found, other = Mixture().fit(X), Mixture().fit(X[:, order])
        assert (found.family_, found.log_likelihood_) == (other.family_, other.log_likelihood_)
        assert adjusted_rand_score(found.predict(X), other.predict(X[:, order])) == 1

    def test_components_are_sorted_by_the_tables_first_column(self):
        X, _ = blobs(1, 400, 4, 4, spread=6)
        for columns in X, X[:, ::-1]:
            means = Mixture(n_components=4).fit(columns).parameters_["mean"]
            assert (np.diff(means[:, 0]) > 0).all()

    @pytest.mark.parametrize("correlated", [False, True])
    def test_thirty_rows_of_one_gaussian_seldom_get_two_components(self, correlated):
        rng = np.random.default_rng(correlated)
        shapes = np.eye(3) + correlated * rng.uniform(0, 1, (300, 1, 3))
        fits = rbbm.fit_many(Mixture(n_threads=1), rng.normal(size=(300, 30, 3)) @ shapes)
        n_split = int((fits.n_components > 1).sum())
        assert stats.binomtest(n_split, 300, 0.05, alternative="greater").pvalue > 0.1


class TestStrayRows:
    @pytest.fixture(params=[9_999_999, 40.125])
    def rows(self, request):
        X = np.random.default_rng(0).normal(size=(301, 3))
        X[:150, 0] += 8
        X[7] = request.param * np.array([1, -1, 0.75])
        return X

    def test_a_far_row_is_stray_and_no_saved_number_gives_it_away(self, rows, tmp_path):
        with pytest.warns(RuntimeWarning, match="about 1 row.* far from all the others"):
            model = Mixture().fit(rows)
        assert model.n_components_ == 2
        assert_array_equal(np.flatnonzero(model.predict(rows) == -1), [7])
        assert model.log_likelihood_ == pytest.approx(model.score_samples(rows).sum())

        model.save(path := tmp_path / "model.json")
        loaded = rbbm.load(path)
        assert_array_equal(loaded.predict(rows), model.predict(rows))
        assert np.abs(loaded.parameters_["mean"]).max() < 9
        units = loaded.family_.units
        box = units.centre + units.stretched(units.span)
        assert not np.isclose(box, rows[7], rtol=1e-5).any()
        assert json.loads(path.read_text())["model"]["diagnostics"][0]["items"][0] == "stray_rows"

    def test_the_groups_are_those_of_the_other_rows(self, rows):
        with pytest.warns(RuntimeWarning, match="far from all the others"):
            groups = rbbm.MixtureClustering().fit(rows)
        assert groups.n_clusters_ == 2
        assert groups.outlier_score(rows).argmax() == 7

    def test_a_climb_from_such_a_fit_keeps_its_uniform_component(self, rows):
        with pytest.warns(RuntimeWarning, match="far from all the others"):
            first = Mixture().fit(rows)
        with pytest.warns(RuntimeWarning, match="far from all the others"):
            again = Mixture(init=first).fit(rows)
        assert again.log_likelihood_ == pytest.approx(first.log_likelihood_, abs=1e-6)
        assert abs(first.impute([[8, np.nan, np.nan]])[0, 1]) < 1

    def test_the_extremes_of_small_skewed_samples_are_seldom_stray(self):
        samples = np.random.default_rng(0).exponential(size=(40, 20))
        with warnings.catch_warnings(action="ignore"):
            fits = rbbm.fit_many(Mixture(), samples)
        assert sum(fit.noise_weight_ > 0 for fit in fits) <= 2

    def test_a_named_model_is_fitted_as_it_is(self, rows):
        model = Mixture(Gaussian("EII"), 3).fit(rows)
        assert model.noise_weight_ == 0
        assert_allclose(model.weights_.min(), 1 / 301)


class TestLargeModels:
    @pytest.fixture
    def all_are_large(self, monkeypatch):
        monkeypatch.setattr(likelihoods, "_LARGE_STEP", 0)
        monkeypatch.setattr(likelihoods, "_MANY_PARAMETERS", 0)

    @pytest.mark.parametrize("covariance", ["full", "diag"])
    def test_the_sparse_climb_reaches_the_exact_one(self, covariance, request):
        X, _ = blobs(0, 20_000, 6, 12, spread=4)
        exact = Mixture(Gaussian(covariance), 12).fit(X)
        request.getfixturevalue("all_are_large")
        found = Mixture(Gaussian(covariance), 12).fit(X)
        assert found.converged_
        assert found.log_likelihood_ == pytest.approx(dense_log_likelihood(found, X), rel=1e-12)
        assert found.log_likelihood_ == pytest.approx(exact.log_likelihood_, abs=0.01)

    def test_threads_change_no_bit(self, all_are_large):
        X, _ = blobs(0, 30_000, 20, 10, spread=0.7)
        one, two = (Mixture(Gaussian("full"), 10, n_threads=n).fit(X) for n in (1, 2))
        assert_array_equal(one.parameters_["covariance"], two.parameters_["covariance"])

    def test_short_lists_give_a_close_lower_bound(self):
        likelihood = likelihood_of(Gaussian("full"), blobs(0, 5000, 5, 20, spread=2.5)[0])
        fit = Search(likelihood).best(20, share=0)
        neighbours = likelihood.neighbours(fit, 1e-3)
        exact = likelihood.e_step(fit).log_likelihood
        sparse = replace(_sparse(likelihood, neighbours), negligible=0)
        assert neighbours.log_likelihood == pytest.approx(exact, rel=1e-12)
        assert sparse.near.mean() < 0.5
        assert exact - 0.5 < sparse.e_step(fit).log_likelihood < exact

    def test_a_component_that_collapses_is_replaced(self, all_are_large):
        X, _ = blobs(0, 6000, 4, 8, spread=8)
        X[:3] = 40 + np.eye(3, 4)
        likelihood = likelihood_of(Gaussian("full"), X)
        search = Search(likelihood)
        eight = search.best(8, share=0)
        far_row = likelihood.sample.values[[likelihood.log_density(eight).argmin()]]
        start = eight.joined(likelihood.family.start(far_row, eight.theta[:1]), 1e-3)
        assert search.maximum(start, may_repair=False) is None
        repaired = search.maximum(start)
        assert repaired.k == 9
        assert not likelihood.is_degenerate(repaired)

    def test_rows_that_wait_for_a_full_tile_are_all_counted(self):
        """In many columns, a component gathers its own rows before it takes their products."""
        X, labels = blobs(0, 1001, 20, 5, spread=9)
        model = Mixture(Gaussian("full"), 5).fit(X)
        found = model.predict(X)
        assert adjusted_rand_score(labels, found) == 1
        expected = [np.cov(X[found == c].T, bias=True) for c in range(5)]
        assert_allclose(model.parameters_["covariance"], expected, atol=1e-10)

    def test_the_digits_get_the_groups_that_scikit_learn_does(self):
        X, labels = datasets.load_digits(return_X_y=True)
        with pytest.warns(RuntimeWarning):
            assert adjusted_rand_score(labels, Mixture(Gaussian("full"), 10).fit_predict(X)) > 0.6

    def test_the_default_takes_factors_for_a_wide_table_that_has_them(self):
        rng = np.random.default_rng(0)
        labels = rng.integers(2, size=500)
        X = np.einsum("ndq,nq->nd", rng.normal(size=(2, 50, 2))[labels], rng.normal(size=(500, 2)))
        model = Mixture().fit(X + rng.normal(size=(500, 50)) + labels[:, None])
        assert (model.n_components_, model.family_.factors) == (2, 2)

    def test_factors_hide_no_groups(self):
        rng = np.random.default_rng(0)
        labels = rng.integers(3, size=400)
        X = rng.normal(size=(3, 45))[labels] + rng.normal(size=(400, 45))
        X += 0.7 * rng.normal(size=(400, 1)) * rng.normal(size=45)
        assert Mixture().fit(X).n_components_ == 3
        assert adjusted_rand_score(labels, rbbm.MixtureClustering().fit_predict(X)) == 1


class TestColumns:
    @pytest.mark.parametrize("weighted", [False, True])
    def test_summaries_agree_with_numpy(self, weighted):
        rng = np.random.default_rng(0)
        x = rng.gamma(2, size=(201, 3)).round(2)
        weights = rng.integers(4, size=201) if weighted else np.ones(201, int)
        x[::9, 1] = np.nan
        found = dict(zip(FIELDS, summaries(x, weights.astype(float)), strict=True))
        rows = x.repeat(weights, axis=0)
        assert_allclose(found["median"], np.nanquantile(rows, 0.5, 0, method="inverted_cdf"))
        assert_allclose(found["deviation"], np.nanstd(rows, axis=0))
        assert_allclose(found["tame_range"], np.nanmax(rows, axis=0) - np.nanmin(rows, axis=0))
        assert_allclose(found["gap"], 0.01)

    def test_a_wild_cell_is_left_out_of_the_scale_and_a_far_group_is_not(self):
        x = np.random.default_rng(0).normal(size=(200, 2))
        x[0, 0], x[:10, 1] = 1e7, x[:10, 1] + 1e7
        deviation = summaries(x, np.ones(200))[FIELDS.index("deviation")]
        assert_allclose(deviation, [x[1:, 0].std(), x[:, 1].std()])

    def test_the_leaves_of_the_tree_are_boxes_that_do_not_overlap(self):
        points = np.random.default_rng(0).random((1000, 2))
        order = tree_order(points, 64)
        assert sorted(order) == list(range(1000))
        areas = [np.ptp(points[order[i : i + 64]], axis=0).prod() for i in range(0, 1000, 64)]
        assert sum(areas) < 1

    @pytest.mark.parametrize("n", [50, 5000])
    @pytest.mark.parametrize("decimals", [0, 1, 12])
    def test_distinct_rows_agree_with_numpy(self, n, decimals):
        values = np.random.default_rng(0).normal(size=(n, 2)).round(decimals)
        values[::7, 1] = np.nan
        rows, counts = distinct_rows(values, np.ones(n))
        expected = np.unique(np.nan_to_num(values, nan=99) + 0.0, axis=0, return_counts=True)
        assert_array_equal(np.nan_to_num(values[rows], nan=99), expected[0])
        assert_array_equal(counts, expected[1])
