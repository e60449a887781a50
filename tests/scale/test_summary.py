"""Fits through a summary or a sample, against plain NumPy on all the rows."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rbbm
from rbbm.annealing import loading, strategy, stream_gap, surrogates
from rbbm.annealing.cells import finest_cells
from rbbm.data.dataset import prepare_numbers
from rbbm.kernels.checks import check_mixture
from rbbm.kernels.sources import check_source
from rbbm.kernels.weights import Weights
from tests import reference
from tests.annealing.caution_cases import uncautioned


@pytest.fixture
def streamed(monkeypatch):
    """Data of a size that NumPy can check is treated as too large to hold."""
    monkeypatch.setattr(loading, "HELD_DISTINCT", loading.HELD_DISTINCT._replace(most=4096))


def highest_peak(X, model, starts):
    """log G at the best place to which mean shift climbs."""
    log_p, heights = reference.log_density(X, model.means_, model.beta_, model.weights_), []
    for site in starts:
        for _ in range(30):
            ratios = (model.beta_ / np.pi) ** (X.shape[1] / 2) * np.exp(
                -model.beta_ * ((X - site) ** 2).sum(axis=1) - log_p
            )
            site = ratios @ X / ratios.sum()
        heights.append(np.log(ratios.mean()))
    return max(heights)


def assert_is_a_maximum(X, model, counts=None):
    shares = np.full(len(X), 1 / len(X)) if counts is None else counts / counts.sum()
    parameters = X, model.means_, model.beta_, model.weights_
    means, weights = reference.em_step(*parameters, shares)
    assert_allclose(means, model.means_, atol=1e-7)
    assert_allclose(weights, model.weights_, atol=1e-7)
    expected = shares @ reference.log_density(*parameters)
    assert model.log_likelihood_ == pytest.approx(expected, abs=1e-11)
    assert model.nic_ == pytest.approx(
        np.linalg.solve(*reference.information(*parameters, shares)).trace()
    )


@pytest.mark.parametrize("d", [1, 2, 3])
def test_the_points_of_every_grid_keep_the_mean_and_the_covariance(d):
    rng = np.random.default_rng(d)
    X, counts = rng.exponential(size=(30_000, d)) - 1, rng.integers(4, size=30_000)
    cells = finest_cells(check_source(X, counts, 1), X[:3000], abs(X).max())
    for _ in range(4):
        points, shares = cells.points()
        assert_allclose(shares @ points, np.average(X, 0, counts), atol=1e-7)
        found, expected = (
            np.cov(x.T, aweights=w, ddof=0) for x, w in [(points, shares), (X, counts)]
        )
        assert_allclose(found, expected, atol=1e-6)
        cells = cells.coarser()


def test_the_cells_do_not_depend_on_the_order_of_the_rows():
    X = reference.blobs(100_000, 2, 3)[0]
    a, b = (finest_cells(check_source(x, None, 2), X[:999], abs(X).max()) for x in (X, X[::-1]))
    assert_array_equal(a.moments, b.moments)


@pytest.mark.parametrize("d", [1, 2])
def test_a_summary_leads_to_the_fit_that_the_data_alone_does(d, monkeypatch):
    X = reference.blobs(strategy.LEAST_SUMMARISED, d, 3, spread=6, seed=4)[0]
    quick = rbbm.RBBM().fit(X)
    for threshold in "LEAST_SUMMARISED", "_LEAST_SAMPLED":
        monkeypatch.setattr(strategy, threshold, np.inf)
    plain = rbbm.RBBM().fit(X)
    assert_allclose(quick.means_, plain.means_, atol=1e-7)
    assert (quick.beta_, quick.gap_) == pytest.approx((plain.beta_, plain.gap_))
    assert quick.n_iter_ < plain.n_iter_ / 3


@pytest.mark.slow
@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_a_streamed_fit_is_a_maximum_on_all_rows_and_finds_a_rare_cluster(d):
    X, _, means = reference.blobs(60_000, d, 2, spread=8, seed=4)
    X[-3:] += 500 - X[-3:].round()
    counts = 1 + np.arange(len(X)) % 2
    model = rbbm.RBBM().fit(X, sample_weight=counts)
    assert model.n_clusters_ == 3
    assert_allclose(model.means_[:2], means[means[:, 0].argsort()], atol=0.05)
    assert_is_a_maximum(X, model, counts)
    assert model.gap_is_proven_ == (d <= 3)


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("beta", [0.05, 0.4])
def test_the_gap_from_cells_is_a_bound_and_nearly_the_data_s_own(d, beta, monkeypatch):
    X, _, means = reference.blobs(20_000, d, 3, spread=3, seed=5)
    model = rbbm.RBBM(beta=beta, init=means[:2], equal_weights=False).fit(X)
    monkeypatch.undo()
    held = rbbm.RBBM(beta=beta, init=means[:2], equal_weights=False).fit(X)
    assert model.gap_is_proven_
    assert model.gap_ >= highest_peak(X, model, [*model.means_, X[model.score_samples(X).argmin()]])
    assert model.gap_ == pytest.approx(held.gap_, rel=0.03, abs=0.02 if d == 2 else 1e-4)


@pytest.mark.usefixtures("streamed")
def test_the_estimated_gap_is_a_value_of_the_field_on_all_rows():
    X, _, means = reference.blobs(20_000, 5, 3)
    model = rbbm.RBBM(beta=0.5, init=means[:2], equal_weights=False).fit(X)
    peak = highest_peak(X, model, [X[model.score_samples(X).argmin()]])
    assert not model.gap_is_proven_
    assert model.gap_ == pytest.approx(peak, abs=1e-3)


@pytest.mark.usefixtures("streamed")
def test_the_bound_holds_where_the_means_of_the_cells_alone_would_break_it():
    X = np.random.default_rng(0).normal(size=(20_000, 1))
    X[:2, 0] = 5.01, 5.99
    model, loaded = rbbm.RBBM.from_parameters([0], 0.5), loading.load(prepare_numbers(X, Weights()))
    data, cells = loaded.data, loaded.grids[-1]
    while cells.side < 1:
        cells = cells.coarser()
    merged = np.vstack([[[5.5], [5.5]], X[2:]])
    peak, too_low = (highest_peak(x, model, X[:2]) for x in (X, merged))
    assert stream_gap.bound(data, [cells], check_mixture([0], 0.5, None)) > peak > too_low + 1


@pytest.mark.slow
@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize(
    ("d", "options"), [(1, {}), (2, {}), (4, {}), (1, {"betas": [0.1, 0.3], "n_components": 5})]
)
def test_a_streamed_path_reports_the_values_of_all_rows(d, options):
    X = reference.blobs(20_000, d, 2, spread=3, seed=6)[0]
    path, shares = rbbm.anneal(X, **options), np.full(len(X), 1 / len(X))
    for i in range(len(path.betas) - 1, -1, -3):
        parameters = X, path.means[i], path.betas[i], path.weights[i]
        exact = reference.log_density(*parameters).mean()
        assert path.log_likelihood[i] == pytest.approx(exact, abs=surrogates.TOLERANCE)
        nic = np.linalg.solve(*reference.information(*parameters, shares)).trace()
        assert path.nic[i] == pytest.approx(nic, rel=1e-3)
    if not options:
        path = pickle.loads(pickle.dumps(path))
        assert path.best_beta == pytest.approx(0.5, rel=0.03)
        assert len(path.transitions[0].means_after) == path.model().n_clusters_ == 2
        assert_is_a_maximum(X, path.model(0.9 * path.best_beta))


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize(
    "options",
    [
        {"beta": 0.2},
        {"beta": "cv", "cv": 2, "random_state": 0},
        {"beta": "ml", "n_components": 2, "equal_weights": False},
    ],
)
def test_each_way_to_set_beta_on_a_stream(options):
    X, _, means = reference.blobs(30_000, 1, 2, spread=3, seed=6)
    model = rbbm.RBBM(**options).fit(X)
    assert_is_a_maximum(X, model)
    if options["beta"] == 0.2:
        assert model.gap_ < 5e-5
    else:
        truth = reference.log_density(X, means, 0.5, [0.5, 0.5]).mean()
        assert model.log_likelihood_ == pytest.approx(truth, abs=1e-3)


@pytest.mark.usefixtures("streamed")
@pytest.mark.parametrize(("shift", "scale"), [(1e8, 1), (0, 1e100), (0, 1e-100)])
def test_a_streamed_fit_moves_and_scales_with_the_data(shift, scale):
    X = reference.blobs(20_000, 1, 2, spread=3, seed=6)[0]
    expected, model = rbbm.RBBM().fit(X), rbbm.RBBM().fit(X * scale + shift)
    assert_allclose((model.means_ - shift) / scale, expected.means_, atol=1e-5)
    assert model.beta_ * scale**2 == pytest.approx(expected.beta_, rel=1e-5)


@pytest.mark.slow
def test_held_data_in_many_dimensions_is_searched_on_a_sample_and_finished_on_all_rows():
    X = reference.blobs(50_000, 4, 2, spread=8, seed=4)[0]
    X[-1] = 500
    path = rbbm.anneal(X, [0.1, 0.45], best_fit=False)
    model = rbbm.RBBM().fit(X)
    assert model.n_clusters_ == path.n_clusters[-1] == 3
    assert_is_a_maximum(X, model)
    exact = reference.log_density(X, path.means[0], 0.1, path.weights[0]).mean()
    assert path.log_likelihood[0] == pytest.approx(exact, abs=1e-11)


def test_tight_clusters_that_look_like_one_from_afar():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(strategy.LEAST_SUMMARISED, 2))
    model = rbbm.RBBM().fit(X + 1000 * rng.integers(2, size=X.shape))
    assert (model.n_clusters_, round(model.beta_, 1)) == (4, 0.5)


def test_many_rows_of_few_values_are_fitted_as_their_tally():
    X = reference.blobs(400_000, 1, 2, spread=3, seed=6)[0].round(1)
    values, counts = np.unique(X, return_counts=True)
    tally = rbbm.RBBM().fit(values[:, None], sample_weight=counts)
    assert_array_equal(rbbm.RBBM().fit(X).means_, tally.means_)


@pytest.mark.usefixtures("streamed")
def test_one_row_with_nearly_all_the_weight():
    X, _, means = reference.blobs(5000, 1, 2, spread=3, seed=6)
    counts = np.r_[1e9, np.ones(4999)]
    model = rbbm.RBBM(beta=0.5, init=means, equal_weights=False).fit(X, sample_weight=counts)
    assert_is_a_maximum(X, model, counts)


@pytest.mark.usefixtures("streamed")
def test_the_thread_count_changes_no_bit_of_a_streamed_fit():
    X = reference.blobs(600_000, 1, 2, spread=3, seed=6)[0]
    one, three = (rbbm.RBBM(n_threads=n).fit(X) for n in (1, 3))
    assert (one.means_.tobytes(), one.gap_) == (three.means_.tobytes(), three.gap_)


@pytest.mark.slow
@uncautioned
def test_annealing_ends_on_a_sharp_edge():
    X = np.random.default_rng(0).uniform(size=(1_000_000, 1))
    model = rbbm.RBBM().fit(X)
    assert model.n_clusters_ < 100
    assert model.log_likelihood_ > -0.01  # the truth has 0


@pytest.mark.parametrize(("d", "heavy"), [(1, [0]), (1, [0, -1]), (5, [0])])
@uncautioned
def test_a_few_rows_that_outweigh_all_the_others(streamed, d, heavy):
    X, counts = np.random.default_rng(0).normal(size=(9000, d)), np.ones(9000)
    X[:4500] += 6
    counts[heavy] = 1e9
    model = rbbm.RBBM(2, beta="ml", equal_weights=False).fit(X, sample_weight=counts)
    logs = reference.log_density(X, model.means_, model.beta_, model.weights_)
    assert model.log_likelihood_ == pytest.approx(np.average(logs, weights=counts))
    assert abs(model.means_[:, 0].max() - X[0, 0]) < 0.01


def test_a_far_row_of_no_weight(streamed):
    X = np.append(np.random.default_rng(0).normal(size=9000), 1e18)[:, None]
    model = rbbm.RBBM().fit(X, sample_weight=np.arange(9001) < 9000)
    assert_allclose(model.means_, [[X[:-1].mean()]])


def test_transitions_in_many_dimensions_are_those_of_the_data(streamed):
    X = np.random.default_rng(0).normal(size=(40_000, 4))
    X[::2, 0] += 6
    (split,) = rbbm.anneal(X, [0.03, 0.08], n_components=2).transitions
    assert split.beta == pytest.approx(1 / (2 * np.linalg.eigvalsh(np.cov(X.T, ddof=0))[-1]), 1e-5)
