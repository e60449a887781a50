"""The singular BIC, the evidence and WBIC, asked of ``Mixture`` by name."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from scipy.special import gammaln

import rbbm

EVENTS, EXPOSURE = np.array([0, 1, 9, 14, 2, 30, 3]), np.array([1, 2, 1, 1.5, 0.5, 3, 2])
ANSWERS = np.array([list(row) for row in ("aaxa", "aaxa", "abxb", "cbyb", "cbyb", "bbya", "caya")])
ERRORS = np.array([0.5, 1, 2, 1, 0.7, 3, 1])


def poisson(rows):
    x, e, rate = EVENTS[rows], EXPOSURE[rows], EXPOSURE.sum() / EVENTS.sum()
    base = (x * np.log(e) - gammaln(x + 1)).sum()
    return base + np.log(rate) + gammaln(x.sum() + 1) - (x.sum() + 1) * np.log(rate + e.sum())


def categorical(rows):
    counts = [(column[rows, None] == np.unique(column)).sum(axis=0) for column in ANSWERS.T]
    return sum(gammaln(len(c)) + gammaln(c + 1).sum() - gammaln(len(c) + c.sum()) for c in counts)


def measured(rows):
    if not rows.any():
        return 0
    covariance = np.diag(ERRORS[rows] ** 2) + EVENTS.var()
    return stats.multivariate_normal.logpdf(EVENTS[rows] - EVENTS.mean(), cov=covariance)


MIXED = pd.DataFrame(ANSWERS, columns=list("abcd")).assign(x=EVENTS, e=EXPOSURE)
PROBLEMS = {
    "poisson": ("poisson", EVENTS, {"exposure": EXPOSURE}, poisson),
    "categorical": ("categorical", ANSWERS, {}, categorical),
    "errors": ("gaussian", EVENTS, {"stderr": ERRORS}, measured),
    "mixed": (
        {tuple("abcd"): "categorical", "x": rbbm.families.Poisson("e")},
        MIXED,
        {},
        lambda rows: poisson(rows) + categorical(rows),
    ),
}


def enumerated(log_marginal, k, n=7):
    """The log evidence, as a sum over all allocations of the rows."""
    terms = [
        sum(log_marginal(labels == c) + gammaln(1 + (labels == c).sum()) for c in range(k))
        for labels in map(np.array, itertools.product(range(k), repeat=n))
    ]
    return special.logsumexp(terms) + gammaln(k) - gammaln(k + n)


def frame_of(family, X, criterion, k=None, weights=None, **known):
    model = rbbm.Mixture(family, k, criterion=criterion).fit(X, None, weights, **known)
    return model.selection_.to_frame()


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_evidence_against_enumeration(name, monkeypatch):
    family, X, known, log_marginal = PROBLEMS[name]
    exact = enumerated(log_marginal, 2)
    summed = frame_of(family, X, "evidence", 2, **known).loc[0]
    assert (summed.log_evidence, summed.log_evidence_stderr) == (pytest.approx(exact, abs=1e-5), 0)
    monkeypatch.setattr("rbbm.sampling.evidence.computed_evidence", lambda *_: None)
    sampled = frame_of(family, X, "evidence", 2, **known).loc[0]
    assert sampled.evidence_converged
    assert abs(sampled.log_evidence - exact) < 4 * sampled.log_evidence_stderr < 0.5


@pytest.mark.parametrize("rate", [0.05, 7, 1e5])
def test_one_poisson_against_its_closed_forms(rate):
    x = np.random.default_rng(0).poisson(rate, 2000)
    base, power = -gammaln(x + 1).sum(), 1 / np.log(len(x))
    log_z = gammaln(x.sum() + 1) - (x.sum() + 1) * np.log(1 / x.mean() + len(x)) - np.log(x.mean())
    assert frame_of("poisson", x, "evidence", 1).log_evidence[0] == pytest.approx(
        base + log_z, abs=0.01
    )
    a, b = 1 + power * x.sum(), 1 / x.mean() + power * len(x)
    wbic = base + x.sum() * (special.digamma(a) - np.log(b)) - len(x) * a / b
    found = frame_of("poisson", x, "wbic", 1).loc[0]
    assert abs(found.wbic - wbic) < 4 * found.wbic_stderr < 1


def test_binomials_agree_with_select_components():
    counts = [9, 7, 2, 2, 5, 5]
    result = rbbm.select_components(
        range(6), trials=5, sample_weight=counts, max_components=3, criteria=["sbic", "evidence"]
    )
    frame = frame_of("binomial", range(6), "sbic", None, counts, trials=5)
    assert frame.n_components[0] == result.best
    expected = result.to_frame().loc[frame.n_components - 1]
    assert_allclose(frame.sbic, expected.sbic)
    assert_allclose(frame.learning_coefficient, expected.learning_coefficient)
    frame = frame_of("binomial", range(6), "evidence", 2, counts, trials=5)
    assert frame.log_evidence[0] == pytest.approx(result.log_evidence[1], abs=1e-5)


@pytest.mark.parametrize("criterion", ["sbic", "evidence", "wbic", "bootstrap"])
def test_each_finds_two_clear_rates_and_is_saved(criterion, tmp_path):
    X = np.random.default_rng(0).poisson(np.resize([2, 15], 60))
    model = rbbm.Mixture("poisson", criterion=criterion, max_components=3).fit(X)
    assert (model.n_components_, model.selection_.criterion) == (2, criterion)
    model.save(tmp_path / "model.json")
    restored = rbbm.load(tmp_path / "model.json").selection_.to_frame()
    pd.testing.assert_frame_equal(restored, model.selection_.to_frame())


@pytest.mark.parametrize(
    ("family", "standing", "values"),
    [
        ("poisson", "exact", [1 / 2, 3 / 2, 7 / 4]),
        ("negative-binomial", "upper bound", [1, 2, 9 / 4]),
    ],
)
def test_the_standing_of_lambda(family, standing, values):
    X = np.random.default_rng(2).poisson(np.resize([5, 30], 200))
    frame = frame_of(family, X, "sbic").sort_values("n_components")
    assert set(frame.standing) == {standing}
    assert frame.learning_coefficient[:3].tolist() == values


def test_two_latent_classes_have_exact_values():
    rng = np.random.default_rng(0)
    X = rng.random((300, 3)) < np.resize([0.2, 0.8], 300)[:, None]
    with pytest.warns(RuntimeWarning, match="too few to identify 3"):
        frame = frame_of("categorical", X, "sbic")
    assert frame.standing.tolist() == ["exact", "exact"]


@pytest.mark.parametrize(
    ("family", "weights", "message"),
    [
        ("gaussian", None, "no conjugate prior for these gaussian data"),
        ("negative-binomial", None, "no conjugate prior for these negative-binomial data"),
        ("poisson", ERRORS, "is not whole"),
    ],
)
def test_what_has_no_evidence_is_refused(family, weights, message):
    with pytest.raises(ValueError, match=message):
        frame_of(family, EVENTS, "wbic", None, weights)
