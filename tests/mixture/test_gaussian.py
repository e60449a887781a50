import json
import os
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from benchmarks.data import lattice
from rbbm import Mixture
from rbbm.families import Gaussian, StudentT
from rbbm.families.covariance import CODES
from rbbm.mixture.estimate import Estimate
from tests.mixture.cases import case

LABELS = np.repeat(range(3), 100)
BLOBS = np.random.default_rng(0).normal(size=(300, 2)) @ [[1, 0.6], [0, 0.8]]
BLOBS += np.array([[0, 0], [7, 0], [0, 7]])[LABELS]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def plain_covariances(code, W, n, last):
    """The M step of Celeux and Govaert, from the scatter matrices W and the masses n."""
    k, d, _ = W.shape
    if code[2] == "I":
        axes = np.tile(np.eye(d), (k, 1, 1))
    elif code[2] == "V":
        axes = np.linalg.eigh(W)[1]
    elif code[1] == "E":
        volumes = np.linalg.det(last) ** (1 / d) if code[0] == "V" else np.ones(k)
        axes = np.tile(np.linalg.eigh((W / volumes[:, None, None]).sum(axis=0))[1], (k, 1, 1))
    else:  # one sweep has no closed form, so only the variances along its axes are compared
        axes = np.tile(np.linalg.eigh(last[0])[1], (k, 1, 1))
    spreads = np.einsum("kij,kil,klj->kj", axes, W, axes)
    volumes = np.linalg.det(last) ** (1 / d) if code[0] == "V" else np.ones(k)
    for _ in range(1 if code == "VEE" else 500):
        pooled = (spreads / volumes[:, None]).sum(axis=0, keepdims=True)
        shapes = {"I": np.ones((1, d)), "E": pooled, "V": spreads}[code[1]]
        shapes = shapes / stats.gmean(shapes, axis=1, keepdims=True)
        sizes = (spreads / shapes).mean(axis=1)
        volumes = sizes / n if code[0] == "V" else np.full(k, sizes.sum() / n.sum())
    return axes * (volumes[:, None] * shapes)[:, None] @ axes.mT


@pytest.mark.parametrize("d", [3, 9])
@pytest.mark.parametrize("code", CODES)
def test_a_step_agrees_with_plain_numpy(code, d):
    rng = np.random.default_rng(d)
    X = rng.normal(size=(400, d)) @ rng.normal(size=(d, d)) + 3 * rng.integers(3, size=(400, 1))
    likelihood = case("gaussian " + code)._replace(X=X).likelihood()
    family = likelihood.family
    start = family.start(likelihood.sample.values[[0, 200, -1]], np.tile(family.initial, (3, 1)))
    before = likelihood.em_steps(Estimate(np.ones(3), start), 2)
    after = likelihood.em_steps(before, 1)
    old, new = family.parameters(before.theta), family.parameters(after.theta)
    each = [stats.multivariate_normal(*own).logpdf(X) for own in zip(*old.values(), strict=True)]
    r = special.softmax(np.transpose(each) + np.log(before.weights), axis=1)
    means = r.T @ X / r.sum(axis=0)[:, None]
    W = np.einsum("nk,nki,nkj->kij", r, X[:, None] - means, X[:, None] - means)
    assert_allclose(after.weights, r.mean(axis=0), rtol=1e-10)
    assert_allclose(new["mean"], means, atol=1e-10)
    last = (new if code in ("EVE", "VVE") else old)["covariance"]
    assert_allclose(new["covariance"], plain_covariances(code, W, r.sum(axis=0), last), atol=1e-7)


@pytest.mark.parametrize("name", ["full", "tied", "diag", "spherical"])
def test_scikit_learns_types_reach_its_maximum(name):
    peer = GaussianMixture(3, covariance_type=name, reg_covar=0, tol=1e-13, random_state=0)
    model = Mixture(Gaussian(name), 3).fit(BLOBS)
    assert model.score(BLOBS) == pytest.approx(peer.fit(BLOBS).score(BLOBS), abs=1e-9)
    row = model.selection_.to_frame().iloc[0]
    assert -2 * row.bic == pytest.approx(peer.bic(BLOBS), abs=1e-6)
    assert row.icl - row.bic == pytest.approx(
        np.log(peer.predict_proba(BLOBS).max(1)).sum(), abs=1e-5
    )


def test_the_nic_of_one_gaussian_is_its_closed_form(rng):
    """For one column it is (1 + kurtosis)/2, which is 2 for Gaussian data."""
    x = rng.exponential(size=500)
    expected = (1 + stats.kurtosis(x, fisher=False)) / 2
    assert Mixture(n_components=1).fit(x).nic_ == pytest.approx(expected, rel=1e-9)


def test_one_t_reaches_the_maximum_that_scipy_finds():
    x = stats.t(3, 5, 2).rvs(800, random_state=1)
    found = optimize.minimize(
        lambda p: stats.t.nnlf(p, x), [3, 5, 2], method="Nelder-Mead", tol=1e-9
    )
    model = Mixture("student-t", 1).fit(x)
    assert model.log_likelihood_ == pytest.approx(-found.fun, abs=1e-7)
    assert model.parameters_["df"] == pytest.approx(found.x[0], rel=1e-4)
    fixed = Mixture(StudentT(df=7), 1).fit(x)
    assert (fixed.parameters_["df"], fixed.n_parameters_) == (pytest.approx(7), 2)


@pytest.mark.parametrize("seed", range(5))
def test_the_default_finds_two_unequal_gaussians_and_one_correlated_one(seed):
    rng = np.random.default_rng(seed)
    model = Mixture().fit(np.r_[rng.normal(0, 1, 300), rng.normal(8, 3, 300)])
    assert_allclose(model.parameters_["covariance"].ravel(), [1, 9], rtol=0.3)
    assert Mixture().fit(rng.normal(size=(400, 3)) @ rng.normal(size=(3, 3))).n_components_ == 1


@pytest.mark.parametrize(
    ("name", "k"), [("r15", 15), pytest.param("d31", 31, marks=pytest.mark.slow)]
)
def test_the_default_finds_many_components(dataset, name, k):
    assert Mixture().fit(dataset(name).iloc[:, :2]).n_components_ == k


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:every fit of", "ignore:tied values")
@pytest.mark.parametrize("name", ["iris", "diabetes", "thyroid"])
def test_mclusts_bic_is_reached_with_up_to_four_components(dataset, name):
    X = dataset(f"groups/{name}").iloc[:, :-1]
    path = Path(os.environ["RBBM_TEST_DATA"]).parent / "reference/covariance_models.json"
    if not path.exists():
        pytest.skip("mclust's values are not beside the data")
    for code, values in json.loads(path.read_text())[f"groups/{name}.csv"].items():
        for k, value in enumerate(values[:4], 1):
            found = Mixture(Gaussian(code), k).fit(X).selection_.to_frame().bic[0]
            assert value is None or 2 * found > value - 0.1, (code, k)


@pytest.mark.parametrize("seed", range(6))
def test_offsets_units_order_and_threads_change_no_label(seed):
    rng = np.random.default_rng(seed)
    d, z = rng.integers(1, 5), rng.integers(3, size=250)
    X = np.einsum("nij,nj->ni", rng.normal(size=(3, d, d))[z], rng.normal(size=(250, d)))
    X += 3 * rng.normal(size=(3, d))[z]
    labels, order = Mixture(n_threads=1).fit_predict(X), rng.permutation(250)
    assert_array_equal(Mixture().fit_predict(X + 1e9), labels)
    assert_array_equal(Mixture().fit_predict(X * 10.0 ** rng.integers(-30, 30, d)), labels)
    assert_array_equal(Mixture(n_threads=3).fit_predict(X[order]), labels[order])


@pytest.mark.parametrize("covariance", [None, "full"])
def test_tight_groups_far_apart_keep_their_digits(covariance, rng):
    shifts, scales = np.array([0, 1e8, 2e8])[LABELS, None], np.array([1, 1e-3, 1])[LABELS, None]
    X = rng.normal(size=(300, 2)) @ [[1, 0.9], [0, 0.4]] * scales + shifts
    model = Mixture(Gaussian(covariance), covariance and 3).fit(X)
    assert_array_equal(model.predict(X), LABELS)
    own = np.cov((X - shifts)[LABELS == 1].T, bias=True)
    assert_allclose(model.parameters_["covariance"][1], own, rtol=1e-3 if covariance else 0.3)


def test_no_component_sits_on_a_few_rows_in_a_line():
    line = [[3 + t, 3.5 + 2 * t + 1e-3 * (-1) ** i] for i, t in enumerate(np.linspace(0, 1, 5))]
    model = Mixture(Gaussian("full"), 4).fit(np.r_[BLOBS, line])
    assert np.linalg.eigvalsh(model.parameters_["covariance"]).min() > 1e-3


def test_rounding_makes_no_components():
    assert Mixture().fit(np.round(BLOBS)).n_components_ == 3


@pytest.mark.parametrize(
    ("column", "message"),
    [(np.full(300, 7.0), "column 2 is constant"), (BLOBS @ [2, -1] + 3, "column 2 is a linear")],
)
def test_a_column_that_adds_nothing_is_left_out(column, message):
    X, plain = np.column_stack([BLOBS, column]), Mixture().fit(BLOBS)
    with pytest.warns(RuntimeWarning, match=message):
        model = Mixture().fit(X)
    assert_array_equal(model.predict(X), plain.predict(BLOBS))
    r = model.predict_proba(X)
    assert_allclose(model.parameters_["mean"], r.T @ X / r.sum(axis=0)[:, None], atol=1e-6)


def test_a_limit_of_measurement_gets_one_component_and_is_named(rng):
    x = np.minimum(rng.normal(size=600) + np.repeat([0, 6, 12], 200), 12.5)
    with pytest.warns(RuntimeWarning, match=r"tied values .* 12\.5 in column 0"):
        model = Mixture().fit(x)
    assert_allclose(model.parameters_["mean"][[0, 1, -1], 0], [0, 6, 12.5], atol=0.2)
    assert model.n_components_ <= 5


def test_where_every_fit_degenerates_the_user_is_told():
    X = np.repeat([[0.0, 0], [5, 1], [2, 7]], 6, axis=0)
    with pytest.warns(RuntimeWarning, match="every fit of 3 component.* is degenerate"):
        model = Mixture(Gaussian("full"), 3).fit(X)
    assert_allclose(model.parameters_["mean"], [[0, 0], [2, 7], [5, 1]], atol=1e-3)
    assert np.isnan(model.nic_)


def test_noise_takes_the_stray_rows(rng):
    X = np.r_[BLOBS, rng.uniform(-30, 30, (40, 2))]
    model = Mixture(Gaussian(noise=True)).fit(X)
    assert adjusted_rand_score(np.r_[LABELS, [-1] * 40], model.predict(X)) > 0.95
    assert model.predict([[1e4, 0]]) == -1
    parts = zip(model.weights_, *model.parameters_.values(), strict=True)
    density = sum(w * stats.multivariate_normal(m, S).pdf(X) for w, m, S in parts)
    noise = model.noise_weight_ / np.ptp(X, axis=0).prod()
    assert_allclose(model.score_samples(X), np.log(density + noise), atol=1e-10)
    assert model.noise_weight_ == pytest.approx(model.predict_proba(X)[:, -1].mean(), abs=1e-8)
    assert (model.sample(4000, random_state=0)[1] < 0).mean() == pytest.approx(0.12, abs=0.03)


def test_more_columns_than_rows(rng):
    X = rng.normal(size=(40, 500)) + np.repeat(rng.normal(size=(2, 500)), 20, axis=0)
    assert adjusted_rand_score(Mixture().fit_predict(X), np.arange(40) // 20) == 1
    with pytest.raises(ValueError, match="takes at most 400 columns"):
        Mixture(Gaussian("full")).fit(X)


@pytest.mark.slow
def test_well_specified_data_rarely_draw_a_warning():
    warned = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        n, d, k = rng.choice([60, 150, 400]), rng.integers(1, 4), rng.integers(1, 4)
        z = rng.integers(k, size=n)
        mixing = np.eye(d) + 0.4 * np.tril(rng.normal(size=(k, d, d)), -1)
        X = np.einsum("nij,nj->ni", mixing[z], rng.normal(size=(n, d)))
        X = np.round(X + 4 * rng.normal(size=(k, d))[z], rng.choice([1, 2, 12]))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            Mixture().fit(X)
        warned += bool(caught)
    assert warned <= 10


@pytest.mark.parametrize("form", ["rounded", "blank"])
def test_a_total_that_is_rounded_or_has_a_blank_part_makes_no_components(form, rng):
    X = 10 * rng.normal(size=(300, 2)) @ [[1, 0, 1], [0, 1, 1]]
    X, first = X.round(1) if form == "rounded" else X, X[0, 0]
    X[0, 0] = np.nan if form == "blank" else X[0, 0]
    with pytest.warns(RuntimeWarning, match="column 2 is a linear function"):
        model = Mixture().fit(X)
    assert model.n_components_ == 1
    assert model.impute(X)[0, 0] == pytest.approx(first, abs=0.05 if form == "rounded" else 1e-9)


def test_a_covariance_that_no_row_shows_is_named():
    X = np.column_stack([BLOBS, BLOBS[::-1, 0]])
    X[:150, 0] = X[150:, 1] = np.nan
    with pytest.warns(RuntimeWarning, match="no row has both 0 and 1"):
        Mixture(Gaussian("full"), 1).fit(X)


def test_a_tiny_table_has_one_component_unless_it_clearly_has_more(rng):
    assert [Mixture().fit(rng.normal(size=(10, 4))).n_components_ for _ in range(4)] == [1] * 4
    assert (
        Mixture().fit(rng.normal(size=(12, 2)) + 20 * np.eye(3, 2).repeat(4, 0)).n_components_ == 3
    )


def test_many_components_are_all_found():
    """The way to them leaps over most sizes."""
    X, means = lattice(49, 40)
    found = Mixture(Gaussian("EII"), 49).fit(X).parameters_["mean"]
    assert np.linalg.norm(means[:, None] - found, axis=2).min(axis=1).max() < 0.8


def test_a_constant_column_beside_rows_that_are_all_incomplete():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(200, 4)) + np.resize([[0], [6]], (200, 1)), np.ones(200)]
    X[np.arange(200), rng.integers(4, size=200)] = np.nan
    with pytest.warns(RuntimeWarning, match="constant"):
        assert Mixture().fit(X).n_components_ == 2


@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_a_coarse_column_that_the_others_predict_does_not_rule_out_correlations(order):
    rng = np.random.default_rng(0)
    group = np.arange(600) % 2
    X = rng.normal(size=(600, 2)) @ [[1, 0.9], [0, 0.3]] + np.outer(group, [0, 4])
    # The grade is a step function of the first column, and lies a little closer to a line than
    # rounding would, as a month does beside the day of the year.
    X[:, 0] = np.round(X[:, 0]) + 0.8 * (X[:, 0] - np.round(X[:, 0]))
    graded = np.column_stack([X, np.round(X[:, 0])])[:, order]
    with pytest.warns(RuntimeWarning, match=f"column {order.index(2)} is a linear function"):
        model = Mixture(n_components=2).fit(graded)
    plain = Mixture(n_components=2).fit(X)
    assert model.log_likelihood_ == pytest.approx(plain.log_likelihood_)
    assert model.family_.covariance[2] != "I"
