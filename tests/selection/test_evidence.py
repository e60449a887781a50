import numpy as np
import pytest
from scipy import special, stats
from sklearn.exceptions import ConvergenceWarning

from rbbm import BinomialMixture, log_evidence
from rbbm._progress import silent
from rbbm.sampling.evidence import sampled
from rbbm.sampling.posterior import posterior_of
from rbbm.selection.problems import conjugate
from tests.selection import oracle

RNG = np.random.default_rng(0)
TRIALS = RNG.integers(1, 9, size=(6, 2))
SUCCESSES = RNG.binomial(TRIALS, [[0.1, 0.8]] * 3 + [[0.7, 0.4]] * 3)
POINTS = RNG.normal(size=(6, 2)) + ([[0, 0]] * 3 + [[4, 1]] * 3) + 100
SAMPLING = {"method": "sampling", "n_particles": 1024, "random_state": 0}


@pytest.mark.parametrize("k", [1, 2, 3])
@pytest.mark.parametrize("case", range(3))
def test_known_values_by_every_route(case, k):
    repeats, values = oracle.KNOWN[case]
    data = oracle.histogram(repeats) | {"n_components": k}
    if (case, k) != (2, 3):
        found = log_evidence(**data)
        assert (found.value, found.stderr) == (pytest.approx(values[k - 1], abs=1e-5), 0)
    found = log_evidence(**data, **SAMPLING)
    assert (found.method, found.converged) == ("sampling", True)
    assert abs(found.value - values[k - 1]) < 3 * found.stderr < 0.4


@pytest.mark.slow
def test_the_largest_known_value_by_quadrature():
    repeats, values = oracle.KNOWN[2]
    found = log_evidence(**oracle.histogram(repeats), n_components=3, method="quadrature")
    assert found.value == pytest.approx(values[2], abs=1e-5)


@pytest.mark.parametrize(("method", "k"), [("sum", 3), ("quadrature", 2), ("sampling", 3)])
@pytest.mark.parametrize("priors", [(1, 1, 1), (0.3, 0.5, 2), (4, 3, 0.2)])
def test_counts_in_two_samples_against_enumeration(method, k, priors):
    options = {"concentration": priors[0], "probability_prior": priors[1:], "method": method}
    found = log_evidence(SUCCESSES, k, trials=TRIALS, **SAMPLING | options)
    expected = oracle.binomial_evidence(SUCCESSES, TRIALS, k, *priors)
    tolerance = {"sum": 1e-10, "quadrature": 1e-6, "sampling": 3 * found.stderr}[method]
    assert found.method == method
    assert abs(found.value - expected) < tolerance < 0.3


@pytest.mark.parametrize("method", ["sum", "sampling"])
@pytest.mark.parametrize("prior", [None, ([99, 102], 5.0)])
def test_gaussians_against_enumeration(method, prior):
    options = SAMPLING | {"method": method, "concentration": 0.7}
    found = log_evidence(POINTS, 2, beta=0.8, mean_prior=prior, **options)
    centre, width = prior or (POINTS.mean(axis=0), POINTS.std(axis=0).max())
    assert np.hstack(found.mean_prior) == pytest.approx([*centre, width])
    expected = oracle.gaussian_evidence(POINTS, 0.8, 2, centre, width, 0.7)
    assert abs(found.value - expected) < 3 * found.stderr + 1e-10 < 0.3


@pytest.mark.slow
def test_many_rows_in_clear_groups_against_the_conjugate_formula():
    """Each row's group is certain, so one labelling, in each of its 3! orders, is the whole sum."""
    trials = np.random.default_rng(1).integers(300, 900, size=(150, 2))
    truth = BinomialMixture.from_parameters([[0.1, 0.5], [0.5, 0.9], [0.8, 0.2]])
    successes, labels = truth.sample(150, trials, random_state=1)
    groups = np.eye(3)[labels].T
    expected = special.betaln(1 + groups @ successes, 1 + groups @ (trials - successes)).sum()
    expected += special.gammaln(1 + groups.sum(axis=1)).sum() - special.gammaln(153) + np.log(12)
    expected += (stats.binom.logpmf(successes, trials, 0.5) + trials * np.log(2)).sum()
    found = log_evidence(successes, 3, trials=trials, n_particles=1024, random_state=0)
    assert found.method == "sampling"
    assert abs(found.value - expected) < 3 * found.stderr < 0.8


def test_repeats_and_rows_without_trials_change_nothing():
    repeats, _ = oracle.KNOWN[1]
    rows = np.r_[np.repeat(range(6), repeats), 0][::-1]
    for options in {}, SAMPLING:
        found = log_evidence(rows, 2, trials=[0] + [5] * 30, **options)
        expected = log_evidence(**oracle.histogram(repeats), n_components=2, **options)
        assert (found.value, found.stderr) == (expected.value, expected.stderr)


def test_threads_change_no_bit():
    X = np.random.default_rng(0).normal(size=150)
    one, three = (log_evidence(X, 2, beta=0.5, n_threads=n, **SAMPLING) for n in (1, 3))
    assert (one.value, one.stderr) == (three.value, three.stderr)


def test_a_sum_that_rounding_spoils_says_so():
    with pytest.warns(ConvergenceWarning, match="rounding in float64"):
        found = log_evidence([-1e6, 1e6 + 0.3, 1e6], 2, beta=1.0)
    assert "converged=False" in repr(found)


@pytest.mark.slow
def test_a_grouping_that_takes_over_all_at_once():
    """Under a wide prior one component stays empty, until two narrow ones suddenly fit better."""
    X = np.random.default_rng(0).normal(size=(12, 2)) + 6 * (np.arange(12) % 2)[:, None]
    found = log_evidence(X, 2, beta=0.5, mean_prior=(0, 1000), **SAMPLING)
    assert abs(found.value - oracle.gaussian_evidence(X, 0.5, 2, 0, 1000)) < 3 * found.stderr < 1


def test_a_missed_grouping_is_reported(monkeypatch):
    monkeypatch.setattr("rbbm.sampling.posterior._moves", lambda *_: lambda *_: None)
    X = np.repeat([[0.0] * 4, [3.0] * 4], 10, axis=0)
    with pytest.warns(ConvergenceWarning, match="missed a grouping"):
        log_evidence(X, 2, beta=0.5, mean_prior=(0, 1000), **SAMPLING)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_the_groupings_bound_the_evidence_from_below(k):
    problem = conjugate(SUCCESSES, k, TRIALS, None, None)
    bound = problem.constant + posterior_of(problem)[1].bounds(1).max()
    gap = log_evidence(SUCCESSES, k, trials=TRIALS).value - bound
    assert -1e-9 < gap < (1e-9 if k == 1 else 2 * k)


def coverage(problem, exact, n_seeds):
    """The shares of runs that are within 1, 2 and 3 of their standard errors, by criterion."""
    runs = [sampled(problem, list(exact), 512, seed, 1, silent) for seed in range(n_seeds)]
    scores = [
        [abs(run[name].value - exact[name]) / run[name].stderr for run in runs] for name in exact
    ]
    return np.less.outer(scores, [1, 2, 3]).mean(axis=1)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["binomial", "gaussian"])
def test_errors_cover_the_exact_values_at_their_nominal_rate(family):
    if family == "binomial":
        repeats, values = oracle.KNOWN[1]
        problem = conjugate(np.arange(6), 2, 5, None, repeats)
        exact = {"evidence": values[1], "wbic": oracle.wbic_of_two(repeats)}
    else:
        problem = conjugate(POINTS[:, :1], 3, None, 0.8, None, mean_prior=(100, 5))
        exact = {"evidence": oracle.gaussian_evidence(POINTS[:, :1], 0.8, 3, 100, 5)}
    n_seeds, nominal = 60, 2 * stats.t.cdf([1, 2, 3], 31) - 1
    low, high = np.divide(stats.binom.interval(0.995, n_seeds, nominal), n_seeds)
    found = coverage(problem, exact, n_seeds)
    assert ((low <= found) & (found <= high)).all(), found


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": None}, "give either trials, for counts, or beta"),
        ({"beta": 1}, "give either trials"),
        ({"trials": 3}, "row 2: 4 successes exceed the 3 trials"),
        ({"sample_weight": [1, 0.5, 1]}, "counts repeats and is not whole"),
        ({"mean_prior": (0, 1)}, "mean_prior with beta"),
        ({"probability_prior": 1}, "probability_prior must be a pair"),
        ({"concentration": 0}, "concentration"),
        ({"method": "exact"}, "method must be auto or one of"),
        ({"n_particles": 100}, "n_particles must be at least 512"),
        ({"trials": None, "beta": 1, "method": "quadrature"}, "cannot serve this data"),
        ({"trials": None, "beta": 1, "mean_prior": ([0, 0], 1)}, "the centre of mean_prior"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        log_evidence([0, 1, 4], 2, **{"trials": 5} | options)
