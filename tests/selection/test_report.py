"""The table of sizes, against poLCA's figures and plain formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import rbbm
from rbbm.families import Gaussian
from rbbm.selection import bootstrap, sizes, stepwise
from tests.mixture.cases import case


def test_the_figures_of_polca(dataset):
    report = rbbm.select_components(
        dataset("gss82"), family="categorical", max_components=4
    ).report(0)
    polca = {"log_likelihood": -2754.5454, "G2": 21.892, "chi2": 23.532, "df": 15}
    polca |= {"n_components": 3, "n_parameters": 20, "AIC": 5549.091, "BIC": 5650.926}
    assert report.iloc[2][list(polca)].to_dict() == pytest.approx(polca, abs=6e-4)


@pytest.mark.filterwarnings("ignore:the counts look overdispersed")
@pytest.mark.parametrize(
    "name", ["gaussian VEV", "student-t V", "errors", "poisson", "multinomial", "rayleigh", "mixed"]
)
def test_each_row_is_the_fit_of_its_size(name):
    data = case(name, missing=True)
    result = rbbm.select_components(data.X, family=data.family, max_components=3, **data.known)
    report = result.report(0)
    n = report.attrs["n"]
    for row in report.itertuples():
        model = result.model(row.n_components)
        alone = rbbm.Mixture(data.family, row.n_components).fit(data.X, **data.known)
        assert row.log_likelihood >= alone.log_likelihood_ - 1e-6
        with np.errstate(divide="ignore"):  # A probability may be 0.
            joint = data.joint(model.weights_, model.parameters_)
        assert row.log_likelihood == pytest.approx(special.logsumexp(joint, axis=1).sum())
        prices = np.array([2, np.log(n), np.log((n + 2) / 24), np.log(n) + 1])
        expected = prices * alone.n_parameters_ - 2 * row.log_likelihood
        assert_allclose([row.AIC, row.BIC, row.SABIC, row.CAIC], expected)
        assert row.smallest == pytest.approx(model.weights_.min())


def test_the_entropy_and_the_test():
    x = np.random.default_rng(0).poisson(np.repeat([2, 9], 150))
    result = rbbm.select_components(x, family="poisson", max_components=3)
    report, chances = result.report(), result.model(2).predict_proba(x)
    assert report.entropy[1] == pytest.approx(1 - special.entr(chances).sum() / (300 * np.log(2)))
    assert np.isnan([report.entropy[0], report.p_value[0]]).all()
    assert report.p_value[1] == 0.01
    assert report.p_value[2] > 0.05
    assert "G2" not in report


def test_one_class_has_the_statistics_of_a_test_of_independence():
    answers = pd.DataFrame(np.random.default_rng(0).integers([3, 4], size=(200, 2)))
    row = rbbm.select_components(answers, family="categorical", max_components=1).report().iloc[0]
    counts = pd.crosstab(answers[0], answers[1])
    pearson, ratio = (stats.chi2_contingency(counts, lambda_=power) for power in (1, 0))
    assert_allclose(row[["chi2", "G2", "df"]], [pearson.statistic, ratio.statistic, pearson.dof])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")  # So few rows make some sizes degenerate.
@pytest.mark.parametrize("seed", range(4))
def test_on_few_rows_the_likelihood_never_falls_and_the_criterion_is_named(seed):
    X = np.random.default_rng(seed).lognormal(size=(25, 2))
    result = rbbm.select_components(X)
    report = result.report(0)
    assert (np.diff(report.log_likelihood) >= 0).all()
    assert (result.criterion == "bic") == (result.best == report.BIC.argmin() + 1)
    for k in report.n_components:
        assert 25 * result.model(k).score(X) == pytest.approx(report.log_likelihood[k - 1])


def test_the_bootstrap_never_takes_one_size_for_another(monkeypatch):
    rng = np.random.default_rng(58)
    X = rng.normal(size=(rng.integers(15, 60), rng.integers(1, 4)))
    monkeypatch.setattr(stepwise, "likelihood_ratio_test", lambda *_: bootstrap.TestResult(True))
    maxima = sizes._unbounded_maxima

    def with_no_gain_from_the_third(*arguments):
        first, second, _, *rest = maxima(*arguments)
        return [first, second, second, *rest]

    monkeypatch.setattr(sizes, "_unbounded_maxima", with_no_gain_from_the_third)
    result = rbbm.select_components(
        X, family=Gaussian("VVI"), max_components=6, criteria="bootstrap"
    )
    assert (result.report(0).smallest == 0).tolist() == [False, False, True, False, False, False]
    assert result.best == 2
