"""What must hold for every model with covariates, with and without missing responses."""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import rbbm
from rbbm import _core
from rbbm.data import dataset as datasets
from rbbm.families.base import BY_NAME
from rbbm.families.product import parts_of
from rbbm.kernels import threads
from rbbm.mixture import encoding
from rbbm.mixture import likelihood as passes
from rbbm.mixture.information import expand
from rbbm.mixture.units import simulated
from tests.covariates.cases import NAMES, case

every_model = pytest.mark.parametrize("name", NAMES)
STORED = sorted(Path(__file__).with_name("stored").glob("*.json"))


@pytest.fixture(scope="module", params=product(NAMES, ["complete", "holed"]), ids=" ".join)
def fitted(request):
    data = case(request.param[0], request.param[1] == "holed")
    return data, data.model().fit(data.frame)


def all_weights(model):
    return np.append(model.weights_, model.noise_weight_)[: len(model._fit.estimate.roots)]


def log_likelihoods(model, frame):
    is_plain = isinstance(model, rbbm.Mixture)
    return model.score_samples(frame) if is_plain else model.log_likelihood(frame)


def early_point(model):
    """Inside the family, and far from any maximum."""
    likelihood, rng = model._fit.rows.likelihood, np.random.default_rng(0)
    found = likelihood.per_row("responsibilities", model._fit.estimate)
    blurred = 0.9 * found + 0.1 * rng.dirichlet(np.ones(found.shape[1]), len(found))
    return likelihood, likelihood.start_from(blurred, 3)


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
def test_every_output_agrees_with_scipy(fitted, instruction_set, request):
    request.addfinalizer(partial(_core.use_instruction_set, _core.instruction_set()))
    _core.use_instruction_set(instruction_set)
    data, model = fitted
    joint = data.joint(all_weights(model), model.parameters_)
    logs = special.logsumexp(joint, axis=1)
    assert_allclose(log_likelihoods(model, data.frame), logs, atol=1e-9)
    expected = special.softmax(joint, 1)[data.owners]
    assert_allclose(model.predict_proba(data.frame), expected, atol=1e-9)
    assert model.log_likelihood_ == pytest.approx(logs.sum(), abs=1e-8)
    if isinstance(model, rbbm.MixtureRegression):
        chances = np.exp(data.log_weights(all_weights(model), model.parameters_))[:, :2]
        means = (chances * data.means(model.parameters_)).sum(axis=1)
        assert_allclose(model.predict(data.frame.drop(columns="y")), means, rtol=1e-9, atol=1e-12)


def test_the_weights_are_the_mean_chances(fitted):
    data, model = fitted
    firsts = np.unique(data.owners, return_index=True)[1]
    has_data = log_likelihoods(model, data.frame) != 0
    chances = np.exp(data.log_weights(all_weights(model), model.parameters_))[firsts][has_data]
    assert_allclose(all_weights(model), chances.mean(axis=0), atol=1e-6)
    assert_allclose(
        all_weights(model), model.predict_proba(data.frame)[firsts][has_data].mean(0), atol=1e-6
    )


def test_the_likelihood_never_falls(fitted):
    likelihood, point = early_point(fitted[1])
    heights = []
    for _ in range(25):
        heights.append(likelihood.e_step(point).log_likelihood)
        point = likelihood.em_steps(point, 1)
    assert np.diff(heights).min() > -1e-9


def test_scores_and_hessians_agree_with_differences(fitted):
    data, model = fitted
    likelihood, point = early_point(model)
    here = expand(likelihood, point)

    def logs(step):
        moved = here.moved(step)
        parameters = likelihood.family.parameters(moved.theta)
        return special.logsumexp(data.joint(moved.weights, parameters), axis=1)

    h, rng = 1e-2, np.random.default_rng(0)
    for direction in rng.normal(size=(3, len(here.gradient))) / np.sqrt(len(here.gradient)):
        five = np.array([logs(t * h * direction) for t in range(-2, 3)])
        scores = np.array([1, -8, 0, 8, -1]) @ five / (12 * h)
        assert here.gradient @ direction == pytest.approx(scores.sum(), abs=1e-5)
        assert direction @ here.D @ direction == pytest.approx(scores @ scores, abs=1e-5)
        second = (np.array([-1, 16, -30, 16, -1]) @ five).sum() / (12 * h**2)
        assert direction @ here.H @ direction == pytest.approx(-second, abs=1e-5)
    # The volume of a uniform component is a parameter, but no coordinate.
    assert len(here.gradient) + data.has("noise") == model.n_parameters_
    assert np.abs(expand(likelihood, model._fit.estimate).gradient).max() < 1e-4


def test_a_weight_of_two_equals_a_repeated_unit(fitted):
    data, rng = fitted[0], np.random.default_rng(0)
    weights = rng.integers(3, size=data.owners.max() + 1)[data.owners]
    weighted = data.model().fit(data.frame, sample_weight=weights)
    copies = [data.frame[weights > i] for i in range(2)]
    if data.has("subject"):
        copies[1] = copies[1].assign(id=copies[1]["id"] + 1000)
    repeated = data.model().fit(pd.concat(copies).sample(frac=1, random_state=0))
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_, abs=1e-8)
    assert weighted.nic_ == pytest.approx(repeated.nic_, rel=1e-4)
    for name, value in weighted.parameters_.items():
        assert_allclose(value, repeated.parameters_[name], atol=1e-5)


def test_the_units_of_a_covariate_change_only_its_coefficient(fitted):
    data, model = fitted
    moved = {name: 1e6 + 1e3 * data.frame[name] for name in "xz" if name in data.frame}
    other = data.model().fit(data.frame.assign(**moved))
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-7)
    for name in {"coefficient", "membership"} & set(model.parameters_):
        assert_allclose(
            1e3 * other.parameters_[name][:, 1], model.parameters_[name][:, 1], atol=1e-5
        )


def test_a_saved_model_predicts_the_same_bits(fitted, tmp_path):
    data, model = fitted
    model.save(tmp_path / "model.json")
    copy = rbbm.load(tmp_path / "model.json")
    for method in "predict_proba", "predict":
        assert_array_equal(*(getattr(m, method)(data.frame) for m in (model, copy)))
    assert (type(copy), copy.nic_, copy.get_params()) == (
        type(model),
        model.nic_,
        model.get_params(),
    )
    if model._fit.sandwich().method == "sandwich":  # The bootstrap needs the rows.
        pd.testing.assert_frame_equal(model.summary(), copy.summary())


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_model_still_gives_its_likelihood(path):
    """The files are never rewritten."""
    data, model = case(path.stem[:-2].replace("_", " "), missing=True), rbbm.load(path)
    logs = special.logsumexp(data.joint(all_weights(model), model.parameters_), axis=1)
    assert_allclose(log_likelihoods(model, data.frame), logs, atol=1e-9)
    assert logs.sum() == pytest.approx(model.log_likelihood_, abs=1e-7)
    assert (model.summary(method="sandwich").stderr > 0).all()


def test_every_family_with_covariates_has_a_stored_sample():
    stored = {part.name for path in STORED for part in parts_of(rbbm.load(path)._fit.family)}
    assert {name for name in BY_NAME if "regression" in name or "membership" in name} <= stored


@every_model
def test_a_fit_recovers_what_was_simulated(name):
    """The bootstrap test draws its replicates so."""
    fit = case(name).model().fit(case(name).frame)._fit
    sample, truth = fit.rows.likelihood.sample, fit.estimate
    like = np.tile(sample.values, (15, 1))
    family, values = simulated(fit.family, like, truth, np.random.default_rng(0))
    likelihood = passes.Likelihood(family, type(sample)(family, values, np.ones(len(like))), 1)
    (found,) = likelihood.em([truth], 500, 1e-6)
    # Twice the gain over the truth is chi-squared.
    gain, p = found.log_likelihood - likelihood.log_likelihood(truth), fit.n_parameters
    assert 0 < 2 * gain < p + 5 * np.sqrt(2 * p)


@pytest.mark.parametrize("name", [name for name in NAMES if "points" not in name])
def test_the_size_is_chosen(name):
    data = case(name)
    assert data.model(None).fit(data.frame).n_components_ == 2


@pytest.mark.parametrize("name", [name for name in NAMES if "subject" not in name])
def test_streamed_rows_give_the_fit_of_held_ones(name, monkeypatch):
    data = case(name, missing=True)
    held = data.model().fit(data.frame)
    monkeypatch.setattr(datasets, "HELD", datasets.RowLimit(100, 100, 100))
    monkeypatch.setattr(encoding, "TALLIED", datasets.RowLimit(100, 100, 100))
    streamed = data.model().fit(data.frame)
    assert not isinstance(streamed._fit.source, type(held._fit.source))
    assert streamed.log_likelihood_ == pytest.approx(held.log_likelihood_, abs=1e-5)
    errors = (model.summary(method="sandwich").stderr for model in (streamed, held))
    assert_allclose(*errors, rtol=1e-2)


@pytest.mark.parametrize("name", ["student-t", "negative-binomial zeros membership"])
def test_threads_change_no_bit(name, monkeypatch):
    for module in threads, passes:
        monkeypatch.setattr(module, "BLOCK_COST", 20_000)
    frame = pd.concat([case(name, seed=seed).frame for seed in range(3)], ignore_index=True)
    one, three = (case(name).model(n_threads=n).fit(frame) for n in (1, 3))
    assert_array_equal(one._fit.estimate.theta, three._fit.estimate.theta)
    assert (one.log_likelihood_, one.nic_) == (three.log_likelihood_, three.nic_)
