"""The default choice of size: the bootstrap test, and the warnings beside it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import rbbm
from benchmarks.calibration import Cell, study
from rbbm.families import optional
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import per_row
from rbbm.mixture.search import Search
from tests.mixture.cases import NAMES, case


def size(family, X, weights=None, criterion="auto", **known):
    return rbbm.Mixture(family, criterion=criterion).fit(X, None, weights, **known).n_components_


@pytest.mark.parametrize("name", NAMES)
def test_replicates_keep_the_design_and_follow_the_model(name):
    """If x is drawn from p, then q(x)/p(x) has the mean 1, for any q."""
    likelihood = case(name, missing=True).likelihood()
    family = optional.variants(likelihood.family)[0][0]
    theta = Search(replace(likelihood, family=family)).smallest.theta
    rng, values = np.random.default_rng(0), np.tile(likelihood.sample.values, (40, 1))
    point = Estimate(np.ones(1 + optional.has_noise(family)), theta)
    drawn = optional.redrawn(
        family, values, theta, rng.integers(len(point.roots), size=len(values)), rng
    )
    assert_array_equal(family.observed(drawn), family.observed(values))
    if design := optional.design(family, values):
        assert_array_equal(family.design(drawn).trials, design.trials)
    chart = family.chart(theta)
    near = point._replace(theta=chart.moved(0.003 * rng.normal(size=(1, len(family.shared)))).theta)
    p, q = (per_row("log_density", family, drawn, at, 1) for at in (point, near))
    assert abs(stats.ttest_1samp(np.exp(q - p), 1).statistic) < 4


@pytest.mark.parametrize(
    "cell",
    [Cell("binomial", 2, 100, 3), Cell("poisson", 1, 1000, 2), Cell("categorical", 4, 100, 2)],
)
def test_clear_data_rarely_get_a_spurious_component(cell):
    outcome = study(cell, range(10))
    assert outcome.right >= 0.9
    assert outcome.warned == 0


@pytest.mark.slow
def test_many_rare_answers_make_no_spurious_classes():
    assert study(Cell("sparse", 200, 100, 3), range(4)).right == 1


@pytest.mark.slow
def test_overlapping_components_are_found_more_often_than_by_the_bic():
    cell = Cell("overlapping", 1, 200, 3)
    found = study(cell, range(60))
    assert found.right >= 0.45 > study(cell, range(60), "bic").right
    assert found.warned <= 0.05


@pytest.mark.slow
def test_p_values_against_a_plain_bootstrap():
    """The reference maximises over a grid, which is enough for one component against two."""
    grid, shares = np.linspace(0.005, 0.995, 100), np.array([0.01, 0.03, 0.1, 0.2, 0.35, 0.5])
    mass = stats.binom.pmf(np.arange(7), 6, grid[:, None])
    shares = shares[:, None, None, None]
    logs = np.log(shares * mass[:, None] + (1 - shares) * mass).reshape(-1, 7)

    def gain(counts):
        one = stats.binom.logpmf(np.arange(7), 6, counts @ np.arange(7) / 6 / counts.sum())
        return (logs @ counts).max() - one @ counts

    counts = np.array([4, 12, 22, 24, 22, 12, 4])
    chance = np.random.default_rng(0).multinomial(100, stats.binom.pmf(range(7), 6, 0.5), 2000)
    reference = np.mean([gain(row) >= gain(counts) for row in chance])
    model = rbbm.Mixture("binomial", criterion="bootstrap").fit(range(7), None, counts, trials=6)
    found = model.selection_.to_frame().set_index("n_components")["p_value"][2]
    assert 0.005 < reference < 0.1
    assert found == pytest.approx(reference, abs=3 * np.sqrt(reference / 199))


def test_three_clones():
    table = pd.read_csv(Path(__file__).parents[1] / "cli/files/three_clones.csv")
    assert size(rbbm.families.Binomial(["depth1", "depth2"]), table) == 3


@pytest.mark.parametrize(("narrow", "wide"), [("binomial", "beta"), ("poisson", "negative")])
def test_one_wide_component_is_one_and_the_narrow_family_says_so(narrow, wide):
    rng, known = np.random.default_rng(0), {"trials": 500} if narrow == "binomial" else {}
    X = rng.binomial(500, rng.beta(30, 69, 400)) if known else rng.negative_binomial(5, 0.1, 400)
    assert size(f"{wide}-binomial", X, **known) == 1
    with pytest.warns(RuntimeWarning, match=f"overdispersed: 1 {wide}-binomial component"):
        assert size(narrow, X, **known) > 2


@pytest.mark.slow
def test_the_clones_of_a_leukaemia(dataset):
    table = dataset("aml28_readcounts").dropna(subset="sciclone_cluster")
    X = table[["tumor_alt", "relapse_alt", "tumor_depth", "relapse_depth"]]
    model = rbbm.Mixture(rbbm.families.BetaBinomial(["tumor_depth", "relapse_depth"]))
    with pytest.warns(RuntimeWarning, match="stray rows"):
        labels = model.fit_predict(X)
    assert adjusted_rand_score(table["sciclone_cluster"], labels) >= 0.9


def test_a_size_that_is_not_identified_is_not_chosen():
    rng = np.random.default_rng(0)
    X = rng.binomial(4, rng.choice([0.02, 0.5, 0.98], 2000))
    with pytest.warns(RuntimeWarning, match="more than 2 component.*5 are needed"):
        assert size("binomial", X, trials=4) == 2
    assert size("binomial", rng.binomial(4, rng.choice([0.1, 0.9], 2000)), trials=4) == 2


@pytest.mark.parametrize("n", [1e4, 1e7, 1e10])
def test_histograms_of_any_weight(n):
    mass = stats.binom.pmf(np.arange(21), 20, [[0.25], [0.45], [0.65]]).mean(axis=0)
    counts = np.random.default_rng(0).multinomial(int(n), mass)
    assert size("binomial", range(21), counts, trials=20) == 3


def test_survey_weights_add_no_components():
    rng, sizes = np.random.default_rng(0), []
    for _ in range(8):
        weights = rng.lognormal(0, 0.8, 300)
        sizes.append(size("poisson", rng.poisson(5, (300, 4)), survey_weight=weights))
    assert sizes.count(1) >= 7


@pytest.mark.slow
def test_the_test_is_a_function_of_the_data():
    rng = np.random.default_rng(1)
    exposure = rng.integers(1, 4, 150)
    X = rng.poisson(exposure * rng.choice([4, 5.5], 150))
    order = rng.permutation(150)
    p, q = (
        rbbm.Mixture("poisson", criterion="bootstrap", n_threads=threads)
        .fit(X[rows], exposure=unit * exposure[rows])
        .selection_.to_frame()["p_value"]
        for rows, unit, threads in ((slice(None), 1, 1), (order, 7.3, 2))
    )
    assert p.notna().any()
    assert_allclose(p, q)


@pytest.mark.slow
def test_gaussians_keep_the_bic_unless_the_test_is_named():
    X = np.random.default_rng(0).normal(np.resize([0, 6], 60))
    assert rbbm.Mixture().fit(X).selection_.criterion == "bic"
    assert rbbm.Mixture().fit(X, stderr=1).selection_.criterion == "auto"
    frame = rbbm.Mixture(criterion="bootstrap").fit(X).selection_.to_frame()
    assert frame.loc[0, ["n_components", "p_value"]].tolist() == [2, 1 / 200]
