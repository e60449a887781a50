import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from rbbm.sampling.posterior import posterior_of
from rbbm.selection.problems import conjugate
from tests.mixture import binomial_oracle as oracle


@pytest.mark.parametrize(("n_rows", "most_trials"), [(3, 90), (21, 90), (70, 90), (40, 90_000)])
def test_the_kernel_agrees_with_scipy(n_rows, most_trials):
    rng = np.random.default_rng(0)
    trials = rng.integers(5, most_trials, size=(n_rows, 2))
    successes, repeats = rng.binomial(trials, 0.4), rng.choice([1, 1, 4], n_rows)
    target = conjugate(successes, 3, trials, None, repeats).compiled(3)
    constant = conjugate(successes, 3, trials, None, repeats).constant
    points = target.draw(rng, 30)
    statistics = np.column_stack([successes, trials - successes, np.ones(n_rows)])
    for point, energy, sums in zip(points, *target.expected_sums(points), strict=True):
        table = np.exp(point.reshape(3, 5))
        joint = oracle.joint(successes, trials, table[:, :2], table[:, 4])
        assert_allclose(constant - energy, repeats @ special.logsumexp(joint, axis=1))
        expected = (special.softmax(joint, axis=1).T * repeats) @ statistics
        assert_allclose(sums, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("shapes", [(1, 1), (0.05, 3), (40, 1e7)])
def test_draws_follow_the_prior(shapes):
    rng = np.random.default_rng(0)
    problem = conjugate([1], 3, 2, None, None, 0.4, shapes)
    log_p, log_q, log_weight = problem.compiled(3).draw(rng, 20_000)[:, :3].T
    assert_allclose(np.logaddexp(log_p, log_q), 0, atol=1e-15)
    assert stats.kstest(np.exp(log_p), stats.beta(*shapes).cdf).pvalue > 1e-3
    assert stats.kstest(np.exp(log_weight), stats.beta(0.4, 0.8).cdf).pvalue > 1e-3


def test_normal_draws_have_the_right_tails():
    problem = conjugate([0.0], 1, None, 1.0, None, mean_prior=(0, 1))
    x = problem.compiled(1).draw(np.random.default_rng(0), 1_000_000)[:, 0]
    edges = np.r_[-np.inf, np.linspace(-4, 4, 41), np.inf]
    expected = np.diff(stats.norm.cdf(edges)) * len(x)
    assert stats.chisquare(np.histogram(x, edges)[0], expected).pvalue > 1e-3


@pytest.mark.parametrize(("jump", "n_sweeps"), [(True, 0), (False, 1)])
@pytest.mark.parametrize(
    "data",
    [
        {"trials": 6, "beta": None, "probability_prior": (0.7, 2)},
        {"trials": None, "beta": 0.2},
    ],
)
def test_each_kind_of_move_keeps_the_tempered_posterior(data, jump, n_sweeps):
    """Means under it are those of the prior's draws, weighted by the power of the likelihood."""
    X = np.transpose([[0, 1, 1, 2, 5, 6], [3, 3, 2, 4, 1, 3]])
    problem = conjugate(X, 4, sample_weight=None, concentration=0.6, **data)
    model, rng = posterior_of(problem)[0], np.random.default_rng(0)

    def measures(points):
        table = points.reshape(len(points), 4, -1)
        weights, places = np.exp(table[..., -1]), np.tanh(table[..., 0])
        others = weights.min(axis=1), weights.max(axis=1), places.std(axis=1), places.mean(axis=1)
        return np.column_stack([model.target.energies(points), *others])

    drawn = model.draw(rng, 150_000)
    values = measures(drawn)
    shares = special.softmax(-0.7 * values[:, 0])
    expected = shares @ values
    points = drawn[rng.choice(len(drawn), 4000, p=shares)]
    start, energies = points.copy(), model.target.energies(points)
    for _ in range(10):
        model.moves(0.7)(points, energies, jump, n_sweeps, rng)
    found = measures(points)
    assert_allclose(energies[:, 0], found[:, 0])
    assert (points != start).any(axis=1).mean() > 0.8
    errors = np.hypot(stats.sem(found), np.sqrt(shares**2 @ (values - expected) ** 2))
    assert (abs(found.mean(axis=0) - expected) < 3.5 * errors).all()
