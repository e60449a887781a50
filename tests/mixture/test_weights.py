"""``sample_weight`` counts repeats and ``survey_weight`` holds design weights."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rbbm
from rbbm import RBBM, Mixture, MixtureClustering, families

BOTH = "sample_weight.*survey_weight"
VALUES = np.arange(16)
SHARES = stats.poisson.pmf(VALUES, [[2], [6]]).mean(axis=0)


def linearised_error(x, w):
    """The standard error of a weighted mean, as in any text on survey sampling."""
    return np.sqrt(np.sum((w * (x - np.average(x, weights=w))) ** 2)) / w.sum()


def error_of_mean(x, **weights):
    return Mixture(n_components=1).fit(x, **weights).summary().stderr[1]


def test_a_stratified_sample_has_one_error_however_its_weights_are_written(dataset):
    schools = dataset("apistrat")
    untied = schools.api00 + np.linspace(0, 0.1, len(schools))
    for x, w in (
        (schools.api00, schools.pw),
        (schools.api00, schools.pw.round()),
        (untied, schools.pw),
    ):
        assert error_of_mean(x, survey_weight=w) == pytest.approx(linearised_error(x, w))
        assert linearised_error(x, w) == pytest.approx(9.5, abs=0.1)


@pytest.mark.parametrize("scale", [1e-200, 1e-3, 1, 1e4, 1e200])
def test_design_weights_enter_the_sandwich_by_their_squares(scale):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300).round(1)
    w = np.where(np.abs(x) > 1, 9.0, 1.0)  # Kish's size alone would give too small an error here.
    model = Mixture(n_components=1).fit(x, survey_weight=scale * w)
    assert model.summary().stderr[1] == pytest.approx(linearised_error(x, w))
    resampled = model.set_params(random_state=0).summary(method="bootstrap").stderr[1]
    assert resampled == pytest.approx(linearised_error(x, w), rel=0.1)
    mean = np.average(x, weights=w)
    logs = stats.norm.logpdf(x, mean, np.sqrt(np.average((x - mean) ** 2, weights=w)))
    kish = w.sum() ** 2 / (w**2).sum()
    assert model.log_likelihood_ == pytest.approx(kish * np.average(logs, weights=w))
    assert model.selection_.to_frame().bic[0] == pytest.approx(model.log_likelihood_ - np.log(kish))


def test_whole_repeats_count_as_rows_however_large():
    x = np.random.default_rng(0).normal(size=50)
    assert error_of_mean(x, sample_weight=np.full(50, 400)) == pytest.approx(x.std() / 20_000**0.5)


def test_counts_that_were_computed_are_whole():
    counts = np.rint(1000 * SHARES)
    computed = counts / 49 * 49
    assert (computed != counts).any()
    model = Mixture("poisson").fit(VALUES, sample_weight=computed)
    assert model.log_likelihood_ == Mixture("poisson").fit(VALUES, None, counts).log_likelihood_
    assert model.n_components_ == 2


def test_fractions_give_a_maximum_and_no_criterion():
    model = Mixture("poisson", 2).fit(VALUES, sample_weight=SHARES)
    assert_allclose(model.parameters_["rate"].ravel(), [2, 6], rtol=0.01)
    assert model.log_likelihood_ == pytest.approx(SHARES @ model.score_samples(VALUES))
    row = model.selection_.to_frame().iloc[0]
    assert row.log_likelihood == pytest.approx(model.log_likelihood_)
    assert np.isnan([row.bic, row.icl]).all()


POINTS = np.random.default_rng(0).normal(np.repeat([[0, 0], [8, 8]], 40, axis=0))
HALVES = np.full(80, 2.5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Mixture("poisson").fit(VALUES, sample_weight=SHARES),
        lambda: Mixture("poisson").fit(VALUES, sample_weight=1e6 * SHARES),
        lambda: Mixture("poisson", 2).fit(VALUES, sample_weight=SHARES).summary(),
        lambda: Mixture("poisson", "any").fit(VALUES, sample_weight=SHARES).posterior(VALUES),
        lambda: Mixture("poisson", 2, criterion="evidence").fit(VALUES, sample_weight=SHARES),
        lambda: Mixture(n_components=2).fit(POINTS, sample_weight=HALVES),
        lambda: MixtureClustering().fit(POINTS, sample_weight=HALVES),
        lambda: MixtureClustering().fit(POINTS).stability(POINTS, HALVES),
        lambda: RBBM().fit(POINTS, sample_weight=HALVES),
        lambda: rbbm.anneal(POINTS, sample_weight=HALVES),
        lambda: rbbm.anneal(POINTS, [0.01, 0.5], sample_weight=HALVES).model(),
        lambda: rbbm.select_components(VALUES, trials=15, sample_weight=SHARES),
        lambda: Mixture().fit(POINTS, sample_weight=np.ones(80), survey_weight=HALVES),
    ],
)
def test_whatever_needs_n_refuses_fractions_and_names_both_kinds(call):
    with pytest.raises(ValueError, match=BOTH):
        call()


@pytest.mark.parametrize("estimator", [Mixture(), MixtureClustering(), RBBM()], ids=repr)
def test_equal_design_weights_change_nothing(estimator):
    labels = estimator.fit_predict(POINTS)
    for scale in 1 / 80, 1000:
        assert_array_equal(estimator.fit_predict(POINTS, survey_weight=np.full(80, scale)), labels)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_design_weights_make_no_components(scale):
    for rng in map(np.random.default_rng, range(3)):
        X, weights = rng.normal(size=(400, 2)), scale * rng.integers(1, 6, 400)
        assert Mixture().fit(X, survey_weight=weights).n_components_ == 1


def test_groups_are_stable_under_design_weights():
    weights = np.random.default_rng(1).uniform(20, 60, 80)
    groups = MixtureClustering(random_state=0).fit(POINTS, survey_weight=weights)
    assert_allclose(groups.weights_, weights.reshape(2, 40).sum(axis=1) / weights.sum())
    assert groups.stability(POINTS, survey_weight=weights, n_resamples=3).min() > 0.9


def test_a_bad_design_weight_is_called_by_its_name():
    with pytest.raises(ValueError, match="survey_weight must not be negative, but entry 1"):
        Mixture("poisson", 1).fit([1, 2], survey_weight=[1, -1])


@pytest.mark.parametrize(
    "family", ["categorical", {("a", "b", "c"): "categorical", "x": "gaussian"}]
)
def test_an_answer_that_only_rows_of_weight_0_give_counts_as_missing(family, tmp_path):
    rng = np.random.default_rng(0)
    kind = rng.random((90, 1)) < 0.5
    frame = pd.DataFrame(np.where(kind ^ (rng.random((90, 3)) < 0.1), "y", "n"), columns=[*"abc"])
    if family != "categorical":
        frame["x"] = rng.normal(4 * kind[:, 0])
    frame.loc[0, "a"], weights = "unsure", np.arange(90) > 0
    model, without = Mixture(family, 2).fit(frame, None, weights), Mixture(family, 2).fit(frame[1:])
    assert model.log_likelihood_ == pytest.approx(without.log_likelihood_)
    assert model.n_parameters_ == without.n_parameters_
    model.save(tmp_path / "model.json")
    expected = without.predict_proba(frame.replace("unsure", None))
    assert_allclose(rbbm.load(tmp_path / "model.json").predict_proba(frame), expected, atol=1e-6)
    with pytest.raises(ValueError, match="the category 'typo' is not among"):
        model.predict(frame.replace("unsure", "typo"))


def test_a_named_model_takes_fractions():
    halves = Mixture(families.Gaussian("full"), 2).fit(POINTS, sample_weight=HALVES)
    assert_allclose(halves.parameters_["mean"], POINTS.reshape(2, 40, 2).mean(axis=1), atol=1e-6)
