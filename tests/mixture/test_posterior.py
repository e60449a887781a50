"""The posterior of a row's own effect allows for the error of the prior."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import rbbm
from benchmarks.posterior_coverage import KINDS, SHAPES, measured
from rbbm import Mixture
from rbbm.families.effects import Mean, Pair, Probability, Rate

STORED = Path(__file__).parent / "stored"


@pytest.mark.parametrize(
    ("effect", "cell", "likelihood", "distribution"),
    [
        (
            Mean(),
            (3.0, 2.0),
            lambda t: np.exp(-((t - 1.5) ** 2)),
            lambda a, b: stats.norm(a / b, b**-0.5),
        ),
        (
            Rate(),
            (3.0, 2.0),
            lambda t: t**3 * np.exp(-2 * t),
            lambda a, b: stats.gamma(a, scale=1 / b),
        ),
        (Probability(), (3.0, 2.0), lambda t: t**3 * (1 - t) ** 2, stats.beta),
    ],
)
def test_the_conjugate_formulas_agree_with_quadrature(effect, cell, likelihood, distribution):
    cell, prior = Pair(*np.array(cell)), effect.distribution(np.array(0.3), np.array(0.6))
    frozen = distribution(*prior)
    assert effect.link(frozen.mean()) == pytest.approx(0.3)

    def integral(function, upper=effect.bounds[1]):
        def integrand(t):
            return function(t) * likelihood(t) * frozen.pdf(t)

        return integrate.quad(integrand, effect.bounds[0], upper)[0]

    total, posterior = integral(lambda t: 1), prior.plus(cell)
    mean = integral(lambda t: t) / total
    assert effect.log_marginal(cell, prior) == pytest.approx(np.log(total))
    assert_allclose(effect.moments(posterior), [mean, integral(lambda t: (t - mean) ** 2) / total])
    assert effect.cdf(0.7, posterior) == pytest.approx(integral(lambda t: 1, 0.7) / total)


def under_a_flat_prior(y, se):
    """Each row's posterior mean, sd and P(> 0) for normal effects, by a sum over their sd."""
    tau = np.linspace(1e-3, 20 * y.std(), 4000)[:, None]
    precision = 1 / (se**2 + tau**2)
    total = precision.sum(axis=1, keepdims=True)
    centre = (precision * y).sum(axis=1, keepdims=True) / total
    logs = (np.log(precision) - precision * (y - centre) ** 2).sum(axis=1) - np.log(total[:, 0])
    chances, shrink = special.softmax(logs / 2), se**2 * precision
    means, variances = y + shrink * (centre - y), shrink * tau**2 + shrink**2 / total
    mean = chances @ means
    sd = np.sqrt(chances @ (variances + (means - mean) ** 2))
    return mean, sd, chances @ special.ndtr(means / np.sqrt(variances))


@pytest.mark.parametrize("size", ["any", None])
def test_the_eight_schools(dataset, size):
    y, se = dataset("schools").to_numpy().T
    mean, sd, above = under_a_flat_prior(y, se)
    assert (sd.min(), sd.max()) == pytest.approx((6.3, 8.3), abs=0.1)
    found = Mixture(n_components=size).fit(y, stderr=se).posterior(y, stderr=se)
    assert_allclose(found["sd"], np.hypot(sd, found["mean"] - mean), rtol=0.1)
    assert_allclose(found["p_above"], above, atol=0.04)


def test_a_row_with_a_point_to_itself_keeps_its_own_error():
    x, errors = np.array([-40.0, -9, 0, 11, 30]), np.array([0.3, 1, 0.5, 0.2, 0.7])
    found = Mixture(n_components="any").fit(x, stderr=errors).posterior(x, level=0.9, stderr=errors)
    assert_allclose(found["sd"], errors, rtol=0.03)
    assert_allclose((found["upper"] - x) / errors, 1.645, atol=0.15)
    assert_allclose((found["lower"] - x) / errors, -1.645, atol=0.15)


@pytest.mark.parametrize("family", ["poisson", "negative-binomial", "binomial", "beta-binomial"])
def test_many_rows_give_the_posterior_of_their_true_prior(family):
    rng, new = np.random.default_rng(0), np.array([0, 3, 8, 14])
    if family in ("poisson", "negative-binomial"):
        x, known = rng.poisson(2 * rng.gamma(3, 1, 30_000)), {"exposure": 2}
        truth = stats.gamma(3 + new, scale=1 / 3)
    else:
        x, known = rng.binomial(20, rng.beta(3, 6, 30_000)), {"trials": 20}
        truth = stats.beta(3 + new, 26 - new)
    model = Mixture(family, 1 if "-" in family else "any").fit(x, **known)
    found, sd = model.posterior(new, threshold=truth.mean()[1], level=0.9), truth.std()
    assert_allclose(found["mean"], model.posterior_mean(new))
    assert_allclose(found["sd"], sd, rtol=0.1)
    assert_allclose(found["p_above"], truth.sf(truth.mean()[1]), atol=0.03)
    for name, expected in zip(
        ["mean", "lower", "upper"], [truth.mean(), *truth.interval(0.9)], strict=True
    ):
        assert_allclose((found[name] - expected) / sd, 0, atol=0.25)


def test_the_dispersed_families_shrink_by_the_textbook_formula():
    rng = np.random.default_rng(0)
    sizes = rng.integers(5, 60, 200)
    x = rng.binomial(sizes, rng.beta(2, 5, 200))
    model = Mixture("beta-binomial", 1).fit(x, trials=sizes)
    p, rho = (value.item() for value in model.parameters_.values())
    strength = 1 / rho - 1
    assert_allclose(model.posterior_mean(x, trials=sizes), (x + strength * p) / (sizes + strength))
    model = Mixture("negative-binomial", 1).fit(x, exposure=sizes)
    rate, alpha = (value.item() for value in model.parameters_.values())
    expected = (x + 1 / alpha) / (sizes + 1 / (alpha * rate))
    assert_allclose(model.posterior_mean(x, exposure=sizes), expected)


@pytest.mark.slow
@pytest.mark.parametrize(("n", "n_sets"), [(10, 25), (60, 6), (5000, 2)])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS[:2])
def test_intervals_cover(kind, shape, n, n_sets):
    each = [measured(kind, shape, n, seed) for seed in range(1000, 1000 + n_sets)]
    coverage, error, plug_in, _ = np.mean(each, axis=0)
    assert 0.9 <= coverage <= 0.99
    assert error <= 1.001 * plug_in


def test_columns_borrow_from_each_other():
    rng = np.random.default_rng(0)
    effects = rng.normal(np.outer(rng.choice([-3, 3], 400), [1, 1]), 0.5)
    X = rng.normal(effects, [0.3, 3])
    X[0, 1] = np.nan
    model = Mixture(n_components="any").fit(X, stderr=[[0.3, 3]])
    found = model.posterior(X, level=0.95)
    assert ((found["1.lower"] < effects[:, 1]) & (effects[:, 1] < found["1.upper"])).mean() > 0.9
    assert (found["1.upper"] - found["1.lower"]).median() < 5  # By itself it would be about 7.


def test_a_new_row_unlike_all_others_keeps_its_own_estimate():
    x = np.random.default_rng(0).normal(0, 1.5, 300)
    found = Mixture(n_components="any").fit(x, stderr=1).posterior([100], level=0.95).iloc[0]
    assert list(found) == pytest.approx([100, 1, 1, 98.04, 101.96], abs=0.05)
    found = Mixture("poisson", "any").fit([0] * 20).posterior([400], level=0.95).iloc[0]
    assert list(found[["mean", "lower", "upper"]]) == pytest.approx([400, 362, 440], abs=1)


def test_a_missing_row_gets_the_prior():
    rng = np.random.default_rng(0)
    model = Mixture(n_components="any").fit(rng.normal(rng.normal(1, 2, 3000), 0.5), stderr=0.5)
    found = model.posterior([np.nan], level=0.9).iloc[0]
    assert list(found) == pytest.approx([1, 2, 0.69, -2.29, 4.29], abs=0.15)


def test_the_order_of_the_rows_and_the_threads_change_nothing_and_the_unit_little():
    rng = np.random.default_rng(0)
    x = pd.Series(rng.normal(0, 2, 40), range(100, 140))
    found = Mixture(n_components=2).fit(x, stderr=1).posterior(x, level=0.95)
    other = Mixture(n_components=2, n_threads=1).fit(x[::-1], stderr=1)
    pd.testing.assert_frame_equal(other.posterior(x, level=0.95), found, check_exact=True)
    other.fit(2.0**400 * x, stderr=2.0**400)  # Rounding sends the sampler along another path.
    scaled = other.posterior(2.0**400 * x, level=0.95) / [2.0**400, 2.0**400, 1, 2.0**400, 2.0**400]
    pd.testing.assert_frame_equal(scaled, found, atol=0.1)


def test_a_model_of_the_first_format_has_a_posterior_too():
    model = rbbm.load(STORED / "poisson_1.json")
    rates = model.parameters_["rate"]
    X = np.rint(30 * rates)
    found = model.posterior(X, exposure=30, level=0.95)
    for j in range(rates.shape[1]):
        own = found.iloc[:, 5 * j : 5 * j + 5].to_numpy()
        assert_allclose(own[:, 0], model.posterior_mean(X, exposure=30)[:, j])
        assert ((own[:, 3] < rates[:, j]) & (rates[:, j] < own[:, 4])).all()
        assert (own[:, 1] > 0.05 * np.sqrt(rates[:, j] / 30)).all()


def test_a_wide_model_is_saved_without_draws_and_learns_them_again(tmp_path):
    X = np.random.default_rng(0).poisson(4, (30, 9))
    model = Mixture("poisson", 1).fit(X)
    model.save(path := tmp_path / "model.json")
    assert path.stat().st_size < 10_000
    pd.testing.assert_frame_equal(rbbm.load(path).posterior(X), model.posterior(X))


def test_a_model_without_draws_is_no_surer_of_new_rows_than_they_allow(tmp_path):
    rng = np.random.default_rng(0)
    effects = rng.normal(0, 0.7, (40, 9))
    X = rng.normal(effects)
    Mixture("gaussian", 1).fit(X[:30], stderr=1).save(path := tmp_path / "model.json")
    found = rbbm.load(path).posterior(X[30:], stderr=1, level=0.95)
    lower, upper = (found.filter(like=end).to_numpy() for end in ("lower", "upper"))
    assert np.mean((lower < effects[30:]) & (effects[30:] < upper)) > 0.85


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_row_that_tells_nothing_has_the_spread_of_the_prior(family):
    rng, is_vague = np.random.default_rng(0), np.arange(150) % 3 == 0
    effects = rng.gamma(4, 0.5, 150)  # Their standard deviation is 1.
    if family == "gaussian":
        known = {"stderr": np.where(is_vague, 1000, 0.5)}
        x = rng.normal(effects, known["stderr"])
    else:
        known = {"exposure": np.where(is_vague, 1e-4, 10)}
        x = rng.poisson(effects * known["exposure"])
    found = Mixture(family, "any").fit(x, **known).posterior(x, **known)
    assert_allclose(found["sd"][is_vague], 1, rtol=0.3)


@pytest.mark.parametrize("options", [{"level": 95}, {"level": "0.9"}, {"threshold": np.nan}])
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        Mixture("poisson", 1).fit([1, 2]).posterior([1], **options)
