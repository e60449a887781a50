"""Mixtures of factor analysers, against SciPy, scikit-learn and simulated truths."""

import json
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.datasets import load_wine
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score

import rbbm
from rbbm import _core
from rbbm._native.mixture import Passes
from rbbm.data.dataset import table_of
from rbbm.families import Gaussian, optional
from rbbm.families.factors import FactorAnalysers, factor_ladder, ledermann_bound
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.information import expand
from rbbm.mixture.likelihood import Likelihood, per_row
from tests.mixture.cases import gaussian_logpdf, sample_of


def simulated(n, d, q, k, missing=0.0, apart=2.0, seed=0):
    """The rows, their labels, and a function that gives a component's parameters."""
    rng = np.random.default_rng(seed)
    labels, loadings = rng.integers(k, size=n), rng.normal(size=(k, d, q))
    deviations = rng.uniform(0.7, 1.4, (k, d))
    means = apart * rng.normal(size=(k, d))
    X = means[labels] + deviations[labels] * rng.normal(size=(n, d))
    X += np.einsum("ndq,nq->nd", loadings[labels], rng.normal(size=(n, q)))
    X[rng.random(X.shape) < missing] = np.nan

    def truth(c):
        covariance = loadings[c] @ loadings[c].T + np.diag(deviations[c] ** 2)
        return {"mean": means[c], "covariance": covariance}

    return X, labels, truth


def likelihood_of(family, X):
    sample = sample_of(family, X)
    return Likelihood(sample.family, sample, 1)


def first_step(likelihood, k):
    """One M step from ``initial``, on rows that are shared out at random."""
    labels = np.random.default_rng(0).integers(k, size=len(likelihood.sample.values))
    start = Estimate(np.ones(k), np.tile(likelihood.family.initial, (k, 1)))
    return likelihood.m_steps(start, np.eye(k)[labels], 1)


def joint(X, weights, parameters):
    each = [{name: value[c] for name, value in parameters.items()} for c in range(len(weights))]
    return np.column_stack([gaussian_logpdf(X, own) for own in each]) + np.log(weights)


def heywood(n=400):
    """One factor could give these correlations only with a loading above 1 in the first column."""
    correlations = np.array([[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]])
    return np.random.default_rng(0).multivariate_normal(np.zeros(3), correlations, n)


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
@pytest.mark.parametrize("missing", [0, 0.02, 0.7])
@pytest.mark.parametrize(("d", "q"), [(3, 1), (13, 5), (37, 9)])
def test_the_density_is_that_of_the_dense_covariance(d, q, missing, instruction_set, request):
    request.addfinalizer(partial(_core.use_instruction_set, _core.instruction_set()))
    _core.use_instruction_set(instruction_set)
    X = simulated(150, d, q, 2, missing)[0] * np.linspace(0.1, 10, d)
    likelihood = likelihood_of(Gaussian(factors=q), X)
    family, estimate = likelihood.family, likelihood.em_steps(first_step(likelihood, 3), 2)
    values = family.encode(table_of(X))
    expected = special.logsumexp(joint(X, estimate.weights, family.parameters(estimate.theta)), 1)
    assert_allclose(per_row("log_density", family, values, estimate, 1), expected, atol=1e-10)


@pytest.mark.parametrize("q", [1, 3, 6])
def test_one_component_is_the_factor_analysis_of_scikit_learn(q):
    X = simulated(800, 20, q, 1)[0]
    peer = FactorAnalysis(q, tol=1e-11, max_iter=10_000, svd_method="lapack").fit(X)
    model = rbbm.Mixture(Gaussian(factors=q), 1).fit(X)
    found = {name: value[0] for name, value in model.parameters_.items()}
    assert model.log_likelihood_ == pytest.approx(peer.score_samples(X).sum(), abs=1e-6)
    assert_allclose(found["mean"], peer.mean_, atol=1e-6)
    assert_allclose(found["covariance"], peer.get_covariance(), atol=1e-4)
    assert_allclose(found["uniqueness"], peer.noise_variance_, atol=1e-4)
    # The peer has the same rotation, up to the factors' signs.
    assert_allclose(np.abs(found["loadings"]), np.abs(peer.components_.T), atol=1e-4)
    assert model.n_parameters_ == 20 * q - q * (q - 1) // 2 + 2 * 20


@pytest.mark.parametrize("missing", [0, 0.2])
def test_a_simulated_mixture_is_recovered(missing):
    X, _, truth = simulated(1500, 16, 2, 3, missing, apart=1.5)
    model = rbbm.Mixture(Gaussian(factors=2)).fit(X)
    assert model.n_components_ == 3
    # The components overlap, so the labels are compared with those that the truth would give.
    each = np.column_stack([gaussian_logpdf(X, truth(c)) for c in range(3)])
    best, predicted = each.argmax(axis=1), model.predict(X)
    assert adjusted_rand_score(best, predicted) > 0.98
    for c, found in enumerate(model.parameters_["covariance"]):
        expected = truth(np.bincount(best[predicted == c]).argmax())["covariance"]
        assert np.linalg.norm(found - expected) < 0.2 * np.linalg.norm(expected)


@pytest.mark.parametrize("q", [1, 2, 4])
def test_the_number_of_factors_is_chosen(q):
    model = rbbm.Mixture(Gaussian(factors="auto")).fit(simulated(600, 13, q, 2)[0])
    assert (model.n_components_, model.family_.factors) == (2, q)
    frame = model.selection_.to_frame()
    assert set(frame.family) == {"gaussian"}
    assert set(frame.covariance) == {"1 factor", "2 factors", "4 factors", "8 factors"}


@pytest.mark.parametrize("ridge", [False, True])
@pytest.mark.parametrize("missing", [0, 0.3])
def test_no_step_lowers_the_likelihood_of_rounded_data(missing, ridge):
    likelihood = likelihood_of(Gaussian(factors=3), simulated(200, 9, 2, 2, missing)[0].round())
    likelihood = replace(likelihood, family=likelihood.family.regularised(ridge))
    estimate, found = first_step(likelihood, 3), []
    for _ in range(200):
        found.append(likelihood.e_step(estimate).log_likelihood)
        estimate = likelihood.em_steps(estimate, 1)
    assert np.diff(found).min() > -1e-9


def test_the_ridge_adds_the_variance_of_rounding():
    X = simulated(500, 8, 2, 1)[0].round()
    likelihood = likelihood_of(Gaussian(factors=2), X)
    likelihood = replace(likelihood, family=likelihood.family.regularised())
    theta = likelihood.em([first_step(likelihood, 1)], 1000, 1e-10)[0].theta
    # These rows have exactly the covariance of X, plus 1/12 in each variance.
    root = np.linalg.cholesky(np.cov(X.T, bias=True) + np.eye(8) / 12).T * np.sqrt(8)
    peer = FactorAnalysis(2, tol=1e-13, max_iter=10_000, svd_method="lapack")
    expected = peer.fit(np.r_[root, -root]).get_covariance()
    assert_allclose(likelihood.family.parameters(theta)["covariance"][0], expected, atol=1e-4)


def test_a_few_steps_lead_from_the_initial_parameters_to_the_maximum():
    likelihood = likelihood_of(Gaussian(factors=4), simulated(500, 100, 4, 1)[0])
    start = first_step(likelihood, 1)
    best = likelihood.em([start], 1000, 1e-9)[0].log_likelihood
    assert best - likelihood.e_step(likelihood.em_steps(start, 7)).log_likelihood < 0.1


def test_no_step_depends_on_the_units():
    X, units = simulated(200, 7, 2, 2, 0.1)[0], 10.0 ** np.arange(-9, 12, 3)
    found = []
    for rows in X, (X + 3) * units:
        likelihood = likelihood_of(Gaussian(factors=2), rows)
        found.append(
            likelihood.family.parameters(likelihood.em_steps(likelihood.smallest, 3).theta)
        )
    assert_allclose(found[1]["loadings"] / units[:, None], found[0]["loadings"], atol=1e-9)
    assert_allclose(found[1]["uniqueness"] / units**2, found[0]["uniqueness"], atol=1e-9)


def test_the_loadings_do_not_depend_on_the_rotation_that_em_ends_in():
    model = rbbm.Mixture(Gaussian(factors=3), 2).fit(simulated(400, 10, 3, 2)[0])
    theta, rotation = model._fit.estimate.theta.copy(), np.linalg.qr(np.tri(3) - 2 * np.eye(3))[0]
    theta[:, 20:] = (theta[:, 20:].reshape(2, 10, 3) @ rotation).reshape(2, -1)
    loadings, uniqueness = model.parameters_["loadings"], model.parameters_["uniqueness"]
    assert_allclose(model.family_.parameters(theta)["loadings"], loadings, atol=1e-10)
    expected = loadings @ loadings.mT + uniqueness[:, None] * np.eye(10)
    assert_allclose(model.parameters_["covariance"], expected, atol=1e-10)


def test_a_heywood_case_rests_on_its_floor():
    X = heywood()
    model = rbbm.Mixture(Gaussian(factors=1), 1).fit(X)
    assert model.converged_
    assert model.parameters_["uniqueness"][0, 0] == pytest.approx(1e-6 * X[:, 0].var(), rel=1e-3)
    # In the limit the first column is the factor, and the others are regressed on it.
    S = np.cov(X.T, bias=True)
    variances = np.r_[S[0, 0], S.diagonal()[1:] - S[0, 1:] ** 2 / S[0, 0]]
    limit = -len(X) / 2 * np.log(2 * np.pi * np.e * variances).sum()
    assert model.log_likelihood_ == pytest.approx(limit, abs=1e-3)
    assert model.nic_ == pytest.approx(model.n_parameters_ - 1, abs=0.6)
    summary = model.summary(n_resamples=40)
    assert summary.attrs["method"] == "bootstrap"
    assert "uniqueness (0) of component 0 lies on the boundary" in summary.attrs["reason"]


def test_em_alone_reaches_heywood_cases():
    likelihood = likelihood_of(Gaussian(factors=1), heywood())
    assert likelihood.em([first_step(likelihood, 1)], 100, 1e-7)[0].converged


def test_the_closed_form_of_the_curvature_agrees_with_differences_of_the_scores():
    likelihood = likelihood_of(Gaussian(factors=3), simulated(200, 9, 3, 2)[0])
    estimate, family = first_step(likelihood, 2), likelihood.family
    differenced = replace(family, learnt={**family.learnt, "missing": True})
    expected = expand(replace(likelihood, family=differenced), estimate).H
    assert_allclose(expand(likelihood, estimate).H, expected, atol=1e-6)


def test_a_small_component_is_degenerate_if_it_is_flat_in_some_direction():
    family = sample_of(Gaussian(factors=2), simulated(100, 6, 2, 1)[0]).family
    passes = Passes(family.kernel(2), np.zeros((1, 6)), None, False)
    rng, rows, verdicts = np.random.default_rng(0), np.array([90.0, 10.0]), []
    for _ in range(200):
        uniqueness = np.exp(np.r_[np.zeros((1, 6)), rng.uniform(-6, 0, (1, 6))])
        theta = np.hstack([np.zeros((2, 6)), np.log(uniqueness), rng.normal(size=(2, 12))])
        least = np.diag(family._floor + 0.01 * rows @ uniqueness / 100)
        verdicts.append(np.linalg.eigvalsh(family.matrices(theta)[1] - least).min() < 0)
        assert passes.is_degenerate(np.sqrt(rows), theta, 100, 0) == verdicts[-1]
        assert not passes.is_degenerate(np.sqrt(rows), theta, 1000, 0)
    assert 0 < sum(verdicts) < 200


def test_a_few_stray_rows_get_no_component_that_fits_them_exactly():
    X = simulated(200, 30, 2, 1)[0]
    X[:3] += np.random.default_rng(1).normal(size=(3, 30))
    assert rbbm.Mixture(Gaussian(factors=2)).fit(X).n_components_ == 1


def test_noise_takes_the_stray_rows():
    X = simulated(400, 8, 2, 2)[0]
    X[:20] = np.random.default_rng(1).uniform(-40, 40, (20, 8))
    X[::7, 3] = np.nan
    model = rbbm.Mixture(Gaussian(factors=2, noise=True), 2).fit(X)
    assert_array_equal(np.flatnonzero(model.predict(X) == -1), range(20))
    assert model.n_parameters_ == 2 * (15 + 16) + 1 + 2
    assert np.isfinite(model.nic_)
    assert model.impute(X)[0, 3] == pytest.approx((np.nanmin(X[:, 3]) + np.nanmax(X[:, 3])) / 2)
    assert (model.sample(2000, random_state=0)[1] == -1).mean() == pytest.approx(0.05, abs=0.02)


def test_a_floor_that_a_far_group_has_raised_is_reported():
    X = simulated(400, 8, 2, 1)[0]
    X[:200, 5] += 1e6
    with pytest.warns(RuntimeWarning, match="variance in column 5 is held"):
        rbbm.Mixture(Gaussian(factors=2), 2).fit(X)


def test_constant_and_derived_columns_are_left_out_and_reported():
    X = simulated(300, 6, 1, 1)[0]
    wider = np.column_stack([np.full(300, 7.0), X, X[:, 0] - 2 * X[:, 1]])
    with pytest.warns(RuntimeWarning, match="leaves it out"):
        found = rbbm.Mixture(Gaussian(factors=1), 1).fit(wider).parameters_
    plain = rbbm.Mixture(Gaussian(factors=1), 1).fit(X).parameters_
    assert_allclose(found["loadings"][:, 1:-1], plain["loadings"], atol=1e-5)
    variances = found["uniqueness"] + (found["loadings"] ** 2).sum(axis=2)
    assert_allclose(found["covariance"].diagonal(axis1=1, axis2=2), variances, atol=1e-10)


def test_thousands_of_columns_need_no_square_matrix():
    d = 3000
    X, labels, _ = simulated(60, d, 2, 2, 0.01)
    rbbm.Mixture(Gaussian(factors=1), 1).fit(X[:, :10])  # This imports what a fit needs.
    tracemalloc.start()
    try:
        model = rbbm.Mixture(Gaussian(factors=2), 2, n_threads=1).fit(X)
        shapes = {name: value.shape for name, value in model.parameters_.items()}
        assert np.isfinite(model.impute(X)).all()
        assert model.sample(5, random_state=0)[0].shape == (5, d)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * d * d
    assert shapes == dict.fromkeys(["mean", "covariance", "uniqueness"], (2, d)) | {
        "loadings": (2, d, 2)
    }
    assert adjusted_rand_score(labels, model.predict(X)) == 1


def test_a_variant_of_the_default_gaussian_fits_its_values():
    X = simulated(300, 12, 2, 1)[0]
    default = likelihood_of(Gaussian(), X)
    variant = FactorAnalysers.variant_of(default.family, 2)
    assert variant.learnt is default.family.learnt
    assert optional.description(variant) == {"family": "gaussian", "covariance": "2 factors"}
    likelihood = replace(default, family=variant)
    found = likelihood.em([likelihood.smallest], 1000, 1e-9)[0].log_likelihood
    expected = rbbm.Mixture(Gaussian(factors=2), 1).fit(X).log_likelihood_
    assert found + default.sample.constant == pytest.approx(expected, abs=1e-6)


def test_the_ladder_keeps_within_what_the_columns_and_the_rows_allow():
    for d in range(1, 300):
        assert ledermann_bound(d) == max(q for q in range(d) if (d - q) ** 2 >= d + q)
    assert factor_ladder(2, 1000) == []
    assert factor_ladder(8, 1000) == [1, 2, 4]
    assert factor_ladder(1000, 20) == [1, 2]


def test_a_part_of_a_mixed_table():
    X, labels, _ = simulated(400, 8, 2, 2, 0.05)
    frame = pd.DataFrame(X, columns=[*"abcdefgh"])
    frame["n"] = np.random.default_rng(0).poisson(2 + 4 * labels)
    model = rbbm.Mixture({"n": "poisson", (*"abcdefgh",): Gaussian(factors="auto")}, 2).fit(frame)
    assert model.parameters_["a,b,c,d,e,f,g,h.loadings"].shape == (2, 8, 2)
    assert model.nic_ == pytest.approx(model.n_parameters_, rel=0.1)
    assert adjusted_rand_score(labels, model.predict(frame)) > 0.95


def test_the_components_of_the_wines_are_their_cultivars():
    X, cultivars = load_wine(return_X_y=True)
    model = rbbm.Mixture(Gaussian(factors="auto")).fit(X)
    assert adjusted_rand_score(cultivars, model.predict(X)) > 0.9


@pytest.mark.parametrize("missing", [0, 0.05])
def test_groups_are_found_and_drawn(missing):
    X, labels, _ = simulated(400, 12, 2, 3, missing, apart=4)
    model = rbbm.MixtureClustering(family=Gaussian(factors=2)).fit(X)
    assert adjusted_rand_score(labels, model.labels_) == 1
    assert rbbm.plot.clusters(model, X).axes
    assert rbbm.plot.mixture(model.mixture_, X).axes


def test_the_ellipsoids_are_the_covariances():
    model = rbbm.Mixture(Gaussian(factors=2), 2).fit(simulated(300, 6, 2, 2)[0])
    names, centres, matrices = optional.ellipsoids(model.family_, model._fit.estimate.theta)
    assert_allclose(centres, model.parameters_["mean"][:, names])
    assert_allclose(matrices, model.parameters_["covariance"][:, names][:, :, names])


@pytest.mark.parametrize("factors", [2, "auto"])
def test_the_command_line(command, tmp_path, factors):
    X = simulated(300, 8, 2, 2)[0]
    pd.DataFrame(X, columns=[*"abcdefgh"]).to_csv(path := tmp_path / "x.csv", index=False)
    files = ["--save", tmp_path / "model.json", "--plot", tmp_path / "plot.png"]
    status, out, _ = command("fit", path, "--factors", factors, "--summary", *files)
    assert status == 0
    assert "covariance 2 factors" in " ".join(out.split())
    assert "loadings of a, factor 2" in out
    assert command("predict", tmp_path / "model.json", path)[0] == 0
    fields = json.loads(command("fit", path, "--factors", factors, "--json")[1])
    assert np.shape(fields["parameters"]["loadings"]) == (2, 8, 2)
    options = ["--factors", factors, "--resamples", 0, "--max-components", 3]
    assert command("select", path, *options)[0] == 0
    assert "--factors 5 is too many" in command("fit", path, "--factors", 5)[0]
    assert "--factors must be a positive" in command("fit", path, "--factors", "two")[0]


@pytest.mark.parametrize(
    ("options", "shape", "message"),
    [
        ({"factors": 2, "covariance": "full"}, (50, 8), "factors or covariance, not both"),
        ({"factors": 2, "stderr": 1.0}, (50, 8), "leave out factors"),
        ({"factors": 5}, (50, 8), "factors=5 is too many.* at most 4 factor"),
        ({"factors": "auto"}, (50, 2), "at most 0 factor"),
        ({"factors": 4}, (5, 20), "needs at least 6 rows"),
        *(({"factors": bad}, (50, 8), "positive integer or auto") for bad in (0, 1.5, True, "2")),
    ],
)
def test_what_cannot_be_fitted_is_refused(options, shape, message):
    X = np.random.default_rng(0).normal(size=shape)
    with pytest.raises(ValueError, match=message):
        rbbm.Mixture(Gaussian(**options), 1).fit(X)
