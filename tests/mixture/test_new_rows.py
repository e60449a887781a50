"""Rows that the fit has not seen, and cells whose errors, trials or exposures are awkward."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import GridSearchCV, KFold

import rbbm
from rbbm import Mixture


def cross_validated(family, X, sizes):
    folds = KFold(5, shuffle=True, random_state=0)
    search = GridSearchCV(Mixture(family), {"n_components": sizes}, cv=folds, refit=False)
    return search.fit(X).cv_results_["mean_test_score"]


@pytest.mark.filterwarnings("ignore:.*have the weight 0")
def test_cross_validation_finds_the_three_classes_of_carcinoma(dataset):
    scores = cross_validated("categorical", dataset("carcinoma"), [1, 2, 3, 4])
    assert np.argsort(-scores).tolist() == [2, 3, 1, 0]


def test_cross_validation_survives_an_answer_or_an_event_that_occurs_once():
    rng = np.random.default_rng(0)
    kind = rng.integers(2, size=(150, 1))
    answers = pd.DataFrame(np.where(kind ^ (rng.random((150, 5)) < 0.1), "yes", "no"))
    answers.iloc[7, 0] = "unsure"
    counts = np.c_[rng.poisson(1 + 8 * kind), np.arange(150) == 7]
    for family, X in ("categorical", answers), ("poisson", counts):
        one, two = cross_validated(family, X, [1, 2])
        assert -np.inf < one < two - 0.3


def test_what_never_happened_counts_as_half_an_event(tmp_path):
    Mixture("poisson", 1).fit([0] * 10, exposure=4).save(tmp_path / "model.json")
    scores = rbbm.load(tmp_path / "model.json").score_samples([0, 2])
    assert scores == pytest.approx([0, stats.poisson.logpmf(2, 4 * 0.5 / 40)])
    model = Mixture("categorical", 1).fit([["a", "x"]] * 6 + [["b", "x"]] * 3)
    assert np.exp(model.score_samples([["a", "new"]])) == pytest.approx(6 / 9 * 0.5 / 10)


@pytest.mark.parametrize(
    ("family", "role"),
    [
        ("gaussian", "stderr"),
        ("poisson", "exposure"),
        ("negative-binomial", "exposure"),
        ("binomial", "trials"),
        ("beta-binomial", "trials"),
    ],
)
def test_a_cell_is_missing_if_what_is_known_beside_it_is(family, role):
    x, known = np.array([3, 9, 4, 1, 7, 0]), np.array([10, np.nan, 12, 9, np.nan, 14])
    there = ~np.isnan(known)
    model = Mixture(family, 1).fit(x, **{role: known})
    expected = Mixture(family, 1).fit(x[there], **{role: known[there]})
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_)
    assert (model.score_samples(x, **{role: known})[~there] == 0).all()


X, ERRORS = np.array([-1.0, 0.5, 2, 3]), np.array([1, 2, 0.5, 1])


@pytest.mark.parametrize("unit", [1e-149, 1e149])
def test_errors_of_an_extreme_unit_are_right(unit):
    model = Mixture(n_components=1).fit(unit * X, stderr=unit * ERRORS)
    mean = np.average(X, weights=ERRORS**-2)
    expected = stats.norm.logpdf(X, mean, ERRORS).sum() - 4 * np.log(unit)
    assert model.log_likelihood_ == pytest.approx(expected)
    plain = Mixture(n_components=1).fit(X, stderr=ERRORS)
    assert model.summary().stderr[1] / unit == pytest.approx(plain.summary().stderr[1])


@pytest.mark.parametrize("errors", [1e200, 1e-200, [1, 1, 1, 1e100], [1, 1e-100, 1, 1]])
def test_errors_past_the_range_of_float64_are_refused(errors):
    with pytest.raises(ValueError, match=r"the standard error.*float64"):
        Mixture(n_components=1).fit(X, stderr=errors)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_measurements_past_the_range_of_float64_are_refused(unit):
    with pytest.raises(ValueError, match="float64"):
        Mixture(n_components=1).fit(unit * X)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_exposures_of_any_unit_are_right(unit):
    model = Mixture("poisson", 1).fit([1, 4, 2, 9], exposure=unit * ERRORS)
    expected = stats.poisson.logpmf([1, 4, 2, 9], ERRORS * 16 / ERRORS.sum()).sum()
    assert model.log_likelihood_ == pytest.approx(expected)
    plain = Mixture("poisson", 1).fit([1, 4, 2, 9], exposure=ERRORS)
    assert model.summary().stderr[1] * unit == pytest.approx(plain.summary().stderr[1])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:tied values")
@pytest.mark.parametrize(("name", "covariance"), [("big_five", "VVI"), ("faithful", "VVV")])
def test_each_candidate_is_a_maximum_or_says_that_it_is_not(dataset, name, covariance):
    X, family = dataset(name).select_dtypes("number"), rbbm.families.Gaussian(covariance)
    frame = Mixture(family, max_components=6).fit(X).selection_.to_frame()
    assert frame.converged.any()
    for row in frame[frame.converged].itertuples():
        named = Mixture(family, row.n_components).fit(X)
        assert row.log_likelihood == pytest.approx(named.log_likelihood_, abs=0.01)
