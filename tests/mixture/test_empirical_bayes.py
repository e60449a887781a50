import numpy as np
import pytest
from scipy import optimize, special, stats

import rbbm
from benchmarks.empirical_bayes import PRIORS, squared_errors
from rbbm import families
from rbbm.mixture import gap
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from tests.mixture.cases import sample_of

ROLES = {"gaussian": "stderr", "poisson": "exposure", "binomial": "trials"}


def log_densities(family, x, known, t):
    x, known = np.asarray(x, float)[:, None], np.broadcast_to(known, len(x))[:, None]
    if family == "gaussian":
        return stats.norm.logpdf(x, t, known)
    if family == "poisson":
        return stats.poisson.logpmf(x, t * known)
    return stats.binom.logpmf(x, known, t)


def by_scipy(family, x, known, weights, points, repeats=None):
    """The log-likelihood, and the highest log G on a grid that is refined around its best point."""
    repeats = np.ones(len(x)) if repeats is None else np.asarray(repeats)
    log_p = special.logsumexp(log_densities(family, x, known, points), axis=1, b=weights)
    shares = repeats[:, None] / repeats.sum()

    def log_g(t):
        terms = log_densities(family, x, known, t) - log_p[:, None]
        return special.logsumexp(terms, axis=0, b=shares)

    peaks = np.asarray(x / (1 if family == "gaussian" else known))
    grid = np.unique(np.r_[np.linspace(peaks.min(), peaks.max(), 2001), peaks, points])
    for _ in range(3):
        best = (values := log_g(grid)).argmax()
        grid = np.linspace(grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)], 101)
    return repeats @ log_p, values.max()


def support(model):
    return next(iter(model.parameters_.values()))[:, 0]


def simulated(family, seed, n=60):
    """Rows whose precisions differ by up to a factor of thousands."""
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.normal(0, rng.choice([0.1, 1, 2]), n))
    if family == "gaussian":
        return rng.normal(50 + rng.standard_t(3, n) * rng.choice([0.1, 3]), sizes), sizes
    if family == "poisson":
        return rng.poisson(rng.gamma(0.5, rng.choice([1, 50]), n) * sizes), sizes
    trials = np.ceil(20 * sizes).astype(int)
    return rng.binomial(trials, rng.beta(*rng.choice([0.2, 4], 2), n)), trials


@pytest.mark.parametrize(
    ("name", "family", "best", "size"),
    [
        ("death_notices", "poisson", -1989.9271, 3),
        ("illness_spells", "poisson", -1553.8102, 4),
        ("articles", "poisson", -1603.8037, 5),
        ("lirat", "binomial", -119.6343, 4),
        ("tacks", "binomial", -640.2757, 3),
        ("betablocker", "binomial", -167.9833, 6),
        ("log_odds", "gaussian", -29.7793, 6),
    ],
)
def test_reference_maxima_are_reached(dataset, name, family, best, size):
    x, *rest = dataset(name).iloc[:, :2].to_numpy().T
    known, repeats = (1, next(iter(rest), None)) if family == "poisson" else (rest[0], None)
    model = rbbm.Mixture(family, "any").fit(x, sample_weight=repeats, **{ROLES[family]: known})
    total, highest = by_scipy(family, x, known, model.weights_, support(model), repeats)
    assert best - 1e-4 < model.log_likelihood_ == pytest.approx(total, abs=1e-8)
    assert highest <= model.gap_ < 1e-7
    assert (model.n_components_, model.converged_, model.gap_is_proven_) == (size, True, True)


def test_reference_posterior_means(dataset):
    frame = dataset("log_odds")
    model = rbbm.Mixture(families.Gaussian(stderr="stderr"), "any").fit(frame)
    expected = [-2.32, -2.034, -2.064, -2.371, -2.493]
    assert model.posterior_mean(frame)[:5] == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("family", ROLES)
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("size", [1, 2, "any"])
def test_the_gap_is_just_above_a_fine_grid(family, seed, size):
    x, known = simulated(family, seed)
    model = rbbm.Mixture(family, size).fit(x, **{ROLES[family]: known})
    highest = by_scipy(family, x, known, model.weights_, support(model))[1]
    assert model.gap_is_proven_
    assert highest <= model.gap_ < max(highest, 0) * (1 + 1e-6) + 1e-6
    assert size != "any" or (model.gap_ < 1e-6 and model.converged_)


def poor_fit(family, seed):
    x, known = simulated(family, seed)
    sample = sample_of(family, x, **{ROLES[family]: known})
    rng, line = np.random.default_rng(seed), sample.family.line(sample.values)
    point = Estimate(rng.random(3) ** 4, line.theta(rng.uniform(*line.span, 3)))
    points = sample.family.parameters(point.theta)[sample.family.effect.name][:, 0]
    highest = by_scipy(family, x, known, point.weights, points)[1]
    return Likelihood(sample.family, sample, 1), point, highest


@pytest.mark.parametrize("family", ROLES)
@pytest.mark.parametrize("seed", range(8))
def test_the_gap_of_a_poor_fit(family, seed):
    likelihood, point, highest = poor_fit(family, seed)
    assert 0.01 < highest <= gap.proven_gap(likelihood, point).value < highest * (1 + 1e-6) + 1e-6


def test_a_proof_that_runs_out_of_work_still_bounds(monkeypatch):
    monkeypatch.setattr(gap, "_MOST_TERMS", 0)
    likelihood, point, highest = poor_fit("gaussian", 0)
    assert highest + 1e-3 < gap.proven_gap(likelihood, point).value < np.inf


@pytest.mark.parametrize("family", ROLES)
def test_majorants_hold_on_their_discs(family):
    likelihood, rng = poor_fit(family, 1)[0], np.random.default_rng(0)
    values = likelihood.sample.values
    line = likelihood.family.line(values)
    t, radius = rng.uniform(*line.span, 2000), np.exp(rng.normal(-2, 2, 2000))
    z = radius * rng.random(2000) ** 0.1 * np.exp(2j * np.pi * rng.random(2000))
    level, slope = line.majorant(t, radius)
    assert ((level + slope * z.real[:, None] - line.natural(t + z).real) @ values.T > -1e-9).all()


def test_the_bound_sees_a_narrow_peak_between_its_nodes():
    x = np.r_[np.random.default_rng(0).normal(size=200), 0.123456]
    errors = np.r_[np.ones(200), 1e-4]
    sample = sample_of(families.Gaussian(), x, stderr=errors)
    likelihood = Likelihood(sample.family, sample, 1)
    point = Estimate(np.ones(1), (x[-1:, None] + 3e-4 - sample.family.learnt["centre"]))
    highest = by_scipy("gaussian", x, errors, [1], x[-1:] + 3e-4)[1]
    assert 0.2 < highest <= gap.proven_gap(likelihood, point).value < highest + 1e-6


def test_two_columns_reach_the_maximum_on_a_grid():
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.5, 2, (300, 2))
    X = rng.normal(rng.normal(0, 2, (300, 2)), errors)
    model = rbbm.Mixture(n_components="any").fit(X, stderr=errors)
    p, t = np.exp(model.score_samples(X, stderr=errors)), np.linspace(X.min(), X.max(), 400)
    first, second = (stats.norm.pdf(X[:, [j]], t, errors[:, [j]]) for j in range(2))
    assert ((first / p[:, None]).T @ second).max() / 300 < 1 + 1e-6
    assert model.gap_ < 1e-6
    assert not model.gap_is_proven_
    assert model.posterior_mean(X, stderr=errors).shape == (300, 2)
    assert list(model.posterior(X, stderr=errors))[2:4] == ["0.p_above", "1.mean"]


def test_no_weights_on_a_grid_do_better():
    counts = np.random.default_rng(0).multinomial(
        12, np.random.default_rng(1).dirichlet([2] * 3, 80)
    )
    grid = np.array([(i, j, 20 - i - j) for i in range(21) for j in range(21 - i)]) / 20
    f = np.exp(special.xlogy(counts[:, None], grid).sum(axis=2))
    f *= (special.factorial(12) / special.factorial(counts).prod(axis=1))[:, None]
    weights = np.full(len(grid), 1 / len(grid))
    for _ in range(2000):
        weights *= (1 / (f @ weights)) @ f / 80
    total = rbbm.Mixture("multinomial", "any").fit(counts).log_likelihood_
    assert 0 < total - np.log(f @ weights).sum() < 0.5


def test_many_rows_start_from_a_sketch():
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.5, 2, 9000)
    x = rng.normal(np.r_[rng.choice([-2, 2], 8999), 40], errors)
    model = rbbm.Mixture(n_components="any").fit(x, stderr=errors)
    assert model.gap_ < 1e-7
    assert (support(model)[-1], model.weights_[-1]) == pytest.approx((x[-1], 1 / 9000))


@pytest.mark.parametrize("family", ROLES)
def test_the_posterior_mean_follows_bayes_rule(family):
    x, known = simulated(family, 2)
    model, given = rbbm.Mixture(family, 3), {ROLES[family]: known}
    points = support(model.fit(x, **given))
    shares = special.softmax(log_densities(family, x, known, points) + np.log(model.weights_), 1)
    assert model.posterior_mean(x, **given) == pytest.approx(shares @ points)


def test_two_close_rows_part_at_two_standard_errors():
    assert rbbm.Mixture(n_components="any").fit([-0.99, 0.99], stderr=1).n_components_ == 1
    root = optimize.brentq(lambda t: t - 1.1 * np.tanh(1.1 * t), 0.1, 2)
    model = rbbm.Mixture(n_components="any").fit([-1.1, 1.1], stderr=1)
    assert support(model) == pytest.approx([-root, root], abs=1e-4)


@pytest.mark.parametrize("name", ["normal, sd 2", "80% null, else sd 3"])
def test_the_posterior_mean_is_near_an_oracles(name):
    ours, oracle, _ = squared_errors(PRIORS[name], 0)
    assert ours < 1.03 * oracle


@pytest.mark.parametrize(
    ("family", "x", "known", "point"),
    [("gaussian", [3], 2, 3), ("poisson", [0, 0], 1, 0), ("binomial", [5, 5], 5, 1)],
)
def test_one_kind_of_row_gives_one_point(family, x, known, point):
    model = rbbm.Mixture(family, "any").fit(x, **{ROLES[family]: known})
    assert list(support(model)) == [point]
    assert model.gap_ < 1e-9


def test_a_saved_prior_gives_the_same_posterior(tmp_path):
    x, errors = simulated("gaussian", 0)
    model = rbbm.Mixture(n_components="any").fit(x, stderr=errors)
    model.save(tmp_path / "prior.json")
    loaded = rbbm.load(tmp_path / "prior.json")
    assert loaded.posterior(x, stderr=errors).equals(model.posterior(x, stderr=errors))
    assert (loaded.n_components, loaded.gap_, loaded.gap_is_proven_) == ("any", model.gap_, True)


@pytest.mark.parametrize(
    ("options", "known", "message"),
    [
        ({}, {}, "needs a bounded density.*give stderr"),
        ({"family": "student-t"}, {}, "needs a bounded density"),
        ({"family": "negative-binomial"}, {}, "Take poisson or binomial"),
        ({"max_components": 5}, {"stderr": 0.01}, "more than 5 support points"),
        ({"n_components": "all"}, {}, "a number, None or 'any', not 'all'"),
    ],
)
def test_refusals(options, known, message):
    with pytest.raises(ValueError, match=message):
        rbbm.Mixture(**{"n_components": "any"} | options).fit(np.arange(20), **known)


def test_other_families_have_no_posterior_and_no_gap():
    model = rbbm.Mixture(n_components=1).fit(x := np.arange(20))
    assert (model.gap_, model.gap_is_proven_) == (np.inf, False)
    with pytest.raises(ValueError, match="fit a gaussian with stderr"):
        model.posterior_mean(x)


def test_a_row_that_the_prior_rules_out_has_no_posterior_mean():
    means = rbbm.Mixture("poisson", "any").fit([0] * 20).posterior_mean([0, 3])
    assert np.isnan(means).tolist() == [False, True]
