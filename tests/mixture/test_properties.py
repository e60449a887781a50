"""What must hold for every family, with and without missing cells."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import rbbm
from rbbm import _core
from rbbm.families import optional
from rbbm.kernels import threads
from rbbm.mixture import likelihood as passes
from rbbm.mixture.information import expand
from tests.mixture.cases import NAMES, case

every_family = pytest.mark.parametrize("name", NAMES)


@pytest.fixture(scope="module", params=product(NAMES, ["complete", "holed"]), ids=" ".join)
def fitted(request):
    data = case(request.param[0], request.param[1] == "holed")
    return data, rbbm.Mixture(data.family, 2).fit(data.X, **data.known)


def early_point(likelihood):
    """Inside the family, and far from any maximum."""
    first = likelihood.em_steps(likelihood.smallest, 1)
    line = likelihood.sample.positions.sum(axis=1)
    side = np.where(line > np.median(line), 0.9, 0.1)
    noise = [np.full_like(side, 0.05)] * first.noise
    start = likelihood.start_from(np.column_stack([side, 1 - side, *noise]))
    return likelihood.em_steps(start, 1)


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
def test_every_output_agrees_with_scipy(fitted, instruction_set, request):
    request.addfinalizer(partial(_core.use_instruction_set, _core.instruction_set()))
    _core.use_instruction_set(instruction_set)
    data, model = fitted
    joint = data.joint(model.weights_, model.parameters_)
    logs = special.logsumexp(joint, axis=1)
    assert_allclose(model.score_samples(data.X, **data.known), logs, atol=1e-10)
    assert_allclose(
        model.predict_proba(data.X, **data.known), special.softmax(joint, 1), atol=1e-10
    )
    assert_array_equal(model.predict(data.X, **data.known), joint.argmax(axis=1))
    assert model.log_likelihood_ == pytest.approx(logs.sum(), abs=1e-8)
    likelihood = passes.Likelihood(model.family_, data.likelihood().sample, 1)
    assert_allclose(
        likelihood.em_steps(model._fit.estimate, 1).theta, model._fit.estimate.theta, atol=1e-6
    )


def test_the_likelihood_never_falls(fitted):
    likelihood, heights = fitted[0].likelihood(), []
    point = early_point(likelihood)
    for _ in range(25):
        heights.append(likelihood.e_step(point).log_likelihood)
        point = likelihood.em_steps(point, 1)
    assert np.diff(heights).min() > -1e-9


def test_scores_and_hessians_agree_with_differences(fitted):
    data = fitted[0]
    likelihood = data.likelihood()
    here = expand(likelihood, early_point(likelihood))

    def logs(step):
        point = here.moved(step)
        parameters = likelihood.family.parameters(point.theta)
        return special.logsumexp(data.joint(point.weights, parameters), axis=1)

    h, rng = 1e-2, np.random.default_rng(0)
    for direction in rng.normal(size=(4, len(here.gradient))) / np.sqrt(len(here.gradient)):
        five = np.array([logs(t * h * direction) for t in range(-2, 3)])
        scores = np.array([1, -8, 0, 8, -1]) @ five / (12 * h)
        assert here.gradient @ direction == pytest.approx(scores.sum(), abs=1e-5)
        assert direction @ here.D @ direction == pytest.approx(scores @ scores, abs=1e-5)
        second = (np.array([-1, 16, -30, 16, -1]) @ five).sum() / (12 * h**2)
        assert direction @ here.H @ direction == pytest.approx(-second, abs=1e-5)
    assert len(here.gradient) == fitted[1].n_parameters_


def test_a_weight_of_two_equals_a_repeated_row(fitted):
    data, rng = fitted[0], np.random.default_rng(0)
    weights = rng.integers(3, size=len(data.X))
    rows = rng.permutation(np.repeat(np.arange(len(weights)), weights))
    weighted = rbbm.Mixture(data.family, 2).fit(data.X, sample_weight=weights, **data.known)
    known = {role: given[rows] for role, given in data.known.items()}
    repeated = rbbm.Mixture(data.family, 2).fit(data.X.take(rows, axis=0), **known)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=1e-8)
    assert weighted.nic_ == pytest.approx(repeated.nic_, rel=1e-4)
    for name, value in weighted.parameters_.items():
        assert_allclose(value, repeated.parameters_[name], atol=1e-5)


def test_a_saved_model_predicts_the_same_bits(fitted, tmp_path):
    data, model = fitted
    model.save(tmp_path / "model.json")
    copy = rbbm.load(tmp_path / "model.json")
    for method in "predict_proba", "score_samples", "impute":
        assert_array_equal(*(getattr(m, method)(data.X, **data.known) for m in (model, copy)))
    assert (copy.family_, copy.nic_, copy.get_params()) == (
        model.family_,
        model.nic_,
        model.get_params(),
    )
    pd.testing.assert_frame_equal(copy.selection_.to_frame(), model.selection_.to_frame())


@every_family
def test_a_fit_recovers_what_sample_drew(name):
    data, n = case(name), 6000
    truth = rbbm.Mixture(data.family, 2).fit(data.X, **data.known)
    known = {role: np.resize(given, (n, given.shape[1])) for role, given in data.known.items()}
    X, labels = truth.sample(n, random_state=0, **known)
    model = rbbm.Mixture(data.family, 2).fit(X, **known)
    # Twice the gain over the truth is chi-squared, and the NIC counts the parameters.
    gain, p = model.log_likelihood_ - truth.score_samples(X, **known).sum(), model.n_parameters_
    assert 0 < 2 * gain < p + 5 * np.sqrt(2 * p)
    assert model.nic_ == pytest.approx(p, rel=0.1)
    assert_allclose(np.sort(model.weights_), np.sort(truth.weights_), atol=0.03)
    assert (truth.predict(X, **known) == labels).mean() > 0.85


@pytest.mark.parametrize("name", [name for name in NAMES if name != "gaussian wide"])
def test_the_density_sums_to_one_and_imputes_its_mean(name):
    """Over one cell, which leaves the density of the row without it."""
    data = case(name, missing=True)
    model = rbbm.Mixture(data.family, 2).fit(data.X, **data.known)
    row = int(np.flatnonzero(pd.DataFrame(data.X).notna().all(axis=1))[0])
    grid, step = np.arange(400.0), 1
    if not optional.is_discrete(model.family_):
        t = np.linspace(-1, 1, 20_001)[1:-1] * np.pi / 2
        grid, step = np.asarray(data.X)[row, 0] + np.tan(t), np.pi / 20_000 / np.cos(t) ** 2
    if name == "rayleigh":
        grid, step = np.arange(1, 100_000) / 1000, 1e-3
    elif "trials" in data.known or name in ("categorical", "ordinal"):
        grid = grid[: data.known["trials"][row, 0] + 1] if data.known else grid[:2]
    elif name == "multinomial":  # its rows are given their totals
        rows = [(*x, 15 - sum(x)) for x in product(range(16), repeat=3) if sum(x) <= 15]
        assert np.exp(model.score_samples(rows)).sum() == pytest.approx(1)
        return
    rows = np.full(1 + len(grid), row)
    X, known = data.X.take(rows, axis=0), {role: v[rows] for role, v in data.known.items()}
    (X.iloc if name == "mixed" else X)[:, 0] = np.r_[np.nan, grid]
    logs = model.score_samples(X, **known)
    chances = np.exp(logs[1:] - logs[0]) * step
    assert chances.sum() == pytest.approx(1, abs=1e-6)
    expected = grid[chances.argmax()] if name in ("categorical", "ordinal") else chances @ grid
    filled = np.asarray(model.impute(X, **known))
    assert filled[0, 0] == pytest.approx(expected, abs=1e-5)
    assert_array_equal(filled[1:], np.asarray(X)[1:])


@pytest.mark.parametrize("name", ["gaussian VVE", "student-t VVV", "beta-binomial", "mixed"])
@pytest.mark.parametrize("block_cost", [20_000, 400_000])  # in blocks of rows, and of starts
def test_threads_change_no_bit(name, block_cost, monkeypatch):
    for module in threads, passes:
        monkeypatch.setattr(module, "BLOCK_COST", block_cost)
    data = case(name, missing=True, n=1100)
    one, three = (
        rbbm.Mixture(data.family, 2, n_threads=n).fit(data.X, **data.known) for n in (1, 3)
    )
    assert_array_equal(one._fit.estimate.theta, three._fit.estimate.theta)
    assert (one.log_likelihood_, one.nic_) == (three.log_likelihood_, three.nic_)
