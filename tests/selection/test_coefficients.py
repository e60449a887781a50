from fractions import Fraction
from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest

import rbbm
from rbbm import models
from rbbm.families import Gaussian
from rbbm.mixture.likelihood import Likelihood
from rbbm.selection.coefficients import Coefficients, _spare_class, _spare_gaussians
from tests.mixture.cases import sample_of


def coefficient(i, j, trials):
    sample = sample_of("binomial", np.zeros_like(trials), trials=trials)
    return Coefficients(Likelihood(sample.family, sample, 1)).of(i, j)


@pytest.mark.parametrize(
    ("i", "j", "trials", "value", "multiplicity", "standing"),
    [
        (2, 1, [2], "3/4", 1, "exact"),  # Yamazaki, Aoyagi and Watanabe's Theorem 2
        (2, 1, [1], "1/2", 1, "exact"),  # a mixture of coins is a coin
        (4, 1, [2], "5/4", 1, "exact"),  # above half the dimension, which is 1
        (3, 2, [4], "7/4", 1, "exact"),
        (3, 2, [3], "3/2", 1, "exact"),
        (3, 3, [4], "2", 1, "exact"),
        (3, 2, [1, 4, 9], "7/4", 1, "exact"),
        (3, 2, [1, 3, 900], "7/4", 1, "upper bound"),
        (3, 2, [1, 1, 3], "3/2", 1, "upper bound"),
        (2, 1, [[2, 2]], "3/2", 2, "exact"),
        (2, 1, [[2, 1]], "3/2", 3, "exact"),
        (2, 1, [[9, 0], [0, 9]], "3/2", 2, "upper bound"),
        (2, 1, [[1, 1, 1]], "2", 1, "exact"),  # Rusakov and Geiger's value
        (3, 2, [[1, 1]], "3/2", 1, "exact"),  # two classes fill a 2 × 2 table
        (3, 1, [[1, 1, 1]], "5/2", 1, "upper bound"),
        (3, 2, [[1] * 5], "6", 1, "exact"),
        (3, 2, [[1] * 4], "5", 1, "upper bound"),
        (3, 2, [[1] * 5, [0, 1, 1, 1, 1], [1, 1, 1, 1, 0]], "6", 1, "upper bound"),
        (4, 3, [[1, 1, 1, 1]], "7", 1, "upper bound"),  # three classes have 13 dimensions, not 14
    ],
)
def test_values_and_their_standing(i, j, trials, value, multiplicity, standing):
    assert coefficient(i, j, trials) == (Fraction(value), multiplicity, standing)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("i", "truth", "trials"),
    [(3, [0.5], 1), (2, [0.5], 2), (4, [0.5], 2), (4, [0.15, 0.85], 2), (4, [0.15, 0.85], 3)],
)
def test_exact_values_give_the_prior_volume_near_the_truth(i, truth, trials):
    """The prior's share within ε of the true moments falls as ε^(2λ)."""
    rng, radii, inside = np.random.default_rng(0), np.array([0.012, 0.003]), 0
    for _ in range(12):
        weights, p = rng.dirichlet(np.ones(i), 500_000), rng.random((500_000, i)) - 0.5
        errors = [
            ((weights := weights * p).sum(axis=1) - np.mean((np.array(truth) - 0.5) ** m))
            for m in range(1, trials + 1)
        ]
        inside += (np.abs(errors).max(axis=0) < radii[:, None]).sum(axis=1)
    found = coefficient(i, len(truth), [trials])
    assert found.standing == "exact"
    # Neighbouring candidates for λ are 1/4 apart.
    assert np.log(inside[0] / inside[1]) / np.log(4) / 2 == pytest.approx(found.value, abs=0.1)


def resolved(f, **options):
    result = rbbm.learning_coefficient(f, route="resolution", timeout=300, **options)
    assert result.exact, result
    return result.value, result.multiplicity


def gaussians(covariance, d=1, missing=0, **options):
    rows = np.random.default_rng(0).normal(size=(50, d))
    rows[:missing, 0] = np.nan
    sample = sample_of(Gaussian(covariance, **options), rows)
    return Coefficients(Likelihood(sample.family, sample, 1))


@pytest.mark.parametrize(
    ("options", "i", "j", "value", "multiplicity", "standing"),
    [
        ({"covariance": "V"}, 3, 3, "4", 1, "exact"),
        ({"covariance": "V"}, 3, 2, "3", 3, "exact"),
        ({"covariance": "V"}, 4, 1, "19/8", 1, "upper bound"),
        ({"covariance": "E"}, 3, 2, "9/4", 1, "exact"),
        ({"covariance": "E"}, 4, 2, "5/2", 1, "upper bound"),
        ({"covariance": "E"}, 4, 1, "19/12", 1, "upper bound"),
        ({"covariance": "EEE", "d": 2}, 2, 1, "17/6", 1, "exact"),
        ({"covariance": "VVV", "d": 2}, 2, 1, "3", 1, "exact"),
        ({"covariance": "VVV", "d": 2}, 3, 1, "7/2", 1, "upper bound"),
        ({"covariance": "VII", "d": 2}, 2, 1, "2", 1, "upper bound"),
        ({"covariance": "VVV", "d": 2, "missing": 30}, 2, 1, "3", 1, "upper bound"),
        ({"covariance": "V", "noise": True}, 1, 1, "2", 1, "upper bound"),
    ],
)
def test_gaussians_and_their_standing(options, i, j, value, multiplicity, standing):
    assert gaussians(**options).of(i, j) == (Fraction(value), multiplicity, standing)


@pytest.mark.parametrize(
    ("covariance", "k"), [("V", 2), ("E", 2), pytest.param("E", 3, marks=pytest.mark.slow)]
)
def test_gaussians_on_the_line_have_the_resolved_pair(covariance, k):
    value, m = resolved(models.location_scale_mixture(k, equal_variances=covariance == "E"))
    assert gaussians(covariance).of(k, 1) == (value, m, "exact")


@pytest.mark.slow
def test_two_spare_variances_have_a_bound():
    assert gaussians("V").of(3, 1) == (Fraction(15, 8), 1, "upper bound")
    model = models.location_scale_mixture(3)
    measured = rbbm.free_energy(model, 1e8, n_particles=4096, random_state=0)
    assert measured.slope < 15 / 8 + 3 * measured.slope_stderr < 2.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("code", "d"), [("EEE", 2), ("EEE", 3), ("EEE", 4), ("EEI", 2), ("EEI", 3), ("EII", 2)]
)
def test_two_gaussians_of_one_covariance(code, d):
    """Their cumulants are those of a coin times powers of the gap x between the means. The model
    absorbs a part of the second, and the first.
    """
    coin = {2: "a*(1 - a)", 3: "a*(1 - a)*(1 - 2*a)", 4: "a*(1 - a)*(1 - 6*a + 6*a^2)"}
    x = [f"x{j}" for j in range(d)]
    f = [f"{coin[k]}*{'*'.join(c)}" for k in (3, 4) for c in combinations_with_replacement(x, k)]
    f += [f"{coin[2]}*{u}*{v}" for u, v in combinations(x, 2) if code != "EEE"]
    f += [f"{coin[2]}*({u}^2 - x0^2)" for u in x[1:] if code == "EII"]
    pair, exact = _spare_gaussians(code, d, d, 1, 1)
    bounds = {"a": (0, 1)} | dict.fromkeys(x, (None, None))
    assert (resolved(f, bounds=bounds), exact) == ((pair.value, pair.multiplicity), True)


@pytest.mark.slow
@pytest.mark.parametrize("free", [(1, 1), (1, 2), (2, 1), (2, 2), (1, 2, 1)])
@pytest.mark.parametrize("first", [1, 2])
def test_two_latent_classes(first, free):
    """The covariances between trials. The first column has ``first``, and the others one."""
    x = [[f"x{c}_{j}" for j in range(n)] for c, n in enumerate(free)]
    pairs = combinations([x[0]] * (first - 1) + x, 2)
    f = [f"a*(1 - a)*{u}*{v}" for us, vs in pairs for u in us for v in vs]
    bounds = {"a": (0, 1)} | {u: (-1, 1) for us in x for u in us}
    pair = _spare_class(np.array([first] + [1] * (len(free) - 1)), np.array(free), 1)
    assert resolved(f, bounds=bounds) == (pair.value, pair.multiplicity)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "n", "value"),
    [
        (models.naive_bayes(5, 3, [[0.1] * 5, [0.9] * 5]), 1e7, coefficient(3, 2, [[1] * 5]).value),
        (
            models.location_scale_mixture(3, [0, 1], "1/4", equal_variances=True),
            1e10,
            gaussians("E").of(3, 2).value,
        ),
    ],
    ids=["classes", "tied"],
)
def test_one_spare_component_beside_two_has_the_sampled_slope(model, n, value):
    measured = rbbm.free_energy(model, n, n_particles=4096, random_state=0)
    assert abs(measured.slope - value) < 3 * measured.slope_stderr < 0.25
