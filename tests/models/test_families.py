"""Each family's resolution, beside its closed form or a value from the literature."""

from fractions import Fraction
from itertools import product

import pytest

import rbbm
from rbbm import models

THIRDS, HALF = ["1/3"] * 3, "1/2"


def reduced_ranks(*sizes):
    return [models.reduced_rank(*s, r) for s in product(*sizes) for r in range(min(s) + 1)]


QUICK = [
    *(models.binomial_mixture(k, trials, "1/3") for k in (1, 2, 3) for trials in (2, 5)),
    *(models.binomial_mixture(2, 3, concentration=a) for a in ("1/4", HALF, 4)),
    models.binomial_mixture(2, 4, [0.2, 0.6]),
    *(models.poisson_mixture(k, 2, concentration=a) for k in (2, 3) for a in (HALF, 1)),
    *(models.multinomial_mixture(2, 2, THIRDS, concentration=a) for a in (HALF, 1, 2)),
    *(models.gaussian_mixture(2, [[0] * d]) for d in (1, 2, 3)),
    *(models.equal_weight_rbbm(k, d) for k in (1, 2, 3) for d in (1, 2)),
    *reduced_ranks((1, 2), (1, 2), (1, 2)),
    *(models.deep_linear(w) for w in ([1, 1, 1, 1], [2, 1, 2, 1], [2, 2, 2, 2], [1, 2, 3, 1])),
    models.deep_linear([2, 2, 2, 2], 1),
    *(models.tanh_network(h) for h in (1, 2, 3)),
]
SLOW = [
    *reduced_ranks([3], (1, 2), (1, 2, 3)),
    *reduced_ranks((1, 2), (1, 2), [3]),
    models.binomial_mixture(3, 4, [0.2, 0.6]),
    models.binomial_mixture(4, 8),
    models.poisson_mixture(3, [1, 3]),
    models.gaussian_mixture(3, [-1, 1], ["1/4", "3/4"]),
    models.gaussian_mixture(3, [[0, 0]]),
    models.equal_weight_rbbm(5, 3),
    *(models.reduced_rank(m, 3, h, r) for m, h in ((3, 3), (4, 2), (2, 4)) for r in range(3)),
    models.reduced_rank(4, 4, 4),
    models.deep_linear([2, 3, 3, 2]),
    models.deep_linear([2] * 5),
    models.tanh_network(4),
    *(models.naive_bayes(n) for n in (3, 4)),
]


def pair(model, **options):
    result = rbbm.learning_coefficient(model, timeout=900, **options)
    assert result.exact, result
    return str(result.value), result.multiplicity


@pytest.mark.parametrize(
    "model", [*QUICK, *(pytest.param(model, marks=pytest.mark.slow) for model in SLOW)], ids=repr
)
def test_resolution_agrees_with_the_closed_form(model):
    assert pair(model, route="resolution") == pair(model, route="closed form")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"trials": 1}, ("1/2", 1)),
        ({"true_probabilities": "1/3", "probability_range": ("1/3", 1)}, ("1", 2)),
        # With p = 0, H is of the size of a·p + q, and not of its square.
        ({"true_probabilities": 0}, ("2", 2)),
        ({"concentration": "1/4"}, ("5/8", 1)),
        ({"concentration": HALF}, ("3/4", 2)),
    ],
)
def test_exceptions_to_theorem_2(options, expected):
    model = models.binomial_mixture(2, **{"trials": 3} | options)
    assert pair(model, route="resolution") == expected


@pytest.mark.parametrize(
    "model",
    [
        models.binomial_mixture(2, 1),
        models.binomial_mixture(3, 3, [0.2, 0.6]),
        models.binomial_mixture(2, 3, 0),
        models.binomial_mixture(2, 3, HALF, probability_range=(0, HALF)),
        models.equal_weight_rbbm(4, true_means=[0, 1]),
        models.tanh_network(2, 2),
        models.tanh_network(2, true_units=[(1, 1)]),
        models.naive_bayes(2),
        models.naive_bayes(3, concentration=HALF),
        models.factor_analysis(3, 1),
    ],
    ids=repr,
)
def test_a_closed_form_is_not_used_outside_its_conditions(model):
    with pytest.raises(ValueError, match="no closed form"):
        rbbm.learning_coefficient(model, route="closed form")


def test_the_result_names_its_route():
    small, large = models.reduced_rank(2, 2, 2), models.reduced_rank(300, 200, 100, 10)
    assert rbbm.learning_coefficient(small).route == "resolution"
    result = rbbm.learning_coefficient(large)
    # Aoyagi and Watanabe's case N + H < M + r: (HN − Hr + Mr)/2.
    assert (result.route, result.value) == ("closed form", (100 * 200 - 100 * 10 + 300 * 10) // 2)
    assert rbbm.verify(result.certificate).value == result.value
    medium = models.reduced_rank(3, 3, 2)
    assert rbbm.learning_coefficient(medium).route == "closed form"
    assert rbbm.learning_coefficient(medium.f).route == "resolution"
    assert rbbm.learning_coefficient(medium, prior="w1_1_1^2").route == "resolution"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "expected"),
    [
        # One mean; and two means with a covariance a(1 − a)xy, whose pair is (1/2, 3).
        (models.naive_bayes(1), ("1/2", 1)),
        (models.naive_bayes(2), ("3/2", 3)),
        # Two classes that differ in three features are a regular model.
        (models.naive_bayes(3, 2, [[0.2] * 3, [0.6] * 3]), ("7/2", 1)),
        # p variances, and the monomials l_i l_j, whose pair is (p/4, 1), or (1/2, 2) for p = 2.
        (models.factor_analysis(2, 1), ("3/2", 2)),
        *((models.factor_analysis(p, 1), (str(Fraction(3 * p, 4)), 1)) for p in (3, 4, 5)),
        (models.factor_analysis(3, 1, [1, 2, 3]), ("3", 1)),
        # Each true kernel is split in two on its own, at 3/4 each.
        (models.equal_weight_rbbm(4, true_means=[0, 1]), ("3/2", 1)),
        (models.tanh_network(1, true_units=[(2, 3)]), ("1", 1)),
    ],
    ids=str,
)
def test_values_with_no_closed_form_here(model, expected):
    assert pair(model) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("p", "k", "loadings"), [(4, 2, None), (5, 2, None), (4, 1, [1, 2, 3, 4])], ids=str
)
def test_factor_analysis_attains_the_bound_of_drton_and_others(p, k, loadings):
    r = int(loadings is not None)
    bound = Fraction(p * (k + 2) + r * (p - k + 1), 4)
    assert pair(models.factor_analysis(p, k, loadings))[0] == str(bound)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        models.poisson_mixture(2, 5),
        models.reduced_rank(2, 1, 2, 1),
        models.equal_weight_rbbm(3),
        models.tanh_network(1, true_units=[(3, 1), (3, 1)]),
    ],
    ids=repr,
)
def test_the_sampled_slope_agrees(model):
    measured = rbbm.free_energy(model, 1e10, n_particles=4096, random_state=0)
    assert abs(measured.slope - rbbm.learning_coefficient(model).value) < 3 * measured.slope_stderr
    assert measured.slope_stderr < 0.03


@pytest.mark.parametrize(
    ("build", "arguments", "message"),
    [
        (models.binomial_mixture, (0, 3), "n_components must be a whole number"),
        (models.binomial_mixture, (2, 2.5), "trials must be a whole number"),
        (models.binomial_mixture, (2, 3, 1.5), "hold the true probabilities"),
        (models.binomial_mixture, (2, 9, [0.1, 0.2, 0.3]), "cannot make up 3"),
        (models.binomial_mixture, (3, 9, [0.1, 0.2], [0.5, 0.6]), "sum to exactly 1"),
        (models.poisson_mixture, (2, 0), "must be positive"),
        (models.poisson_mixture, (2, "x"), "rational number"),
        (models.multinomial_mixture, (2, 3, [0.3, 0.3, 0.3]), "sum to exactly 1"),
        (models.gaussian_mixture, (2, [[0, 0], [1]]), "rows of the same length"),
        (models.equal_weight_rbbm, (3, 1, [0, 1]), "cannot make up"),
        (models.reduced_rank, (2, 2, 1, 2), "cannot exceed"),
        (models.tanh_network, (10**5, 10**5, 10**5), "exceeds the limit"),
        (models.factor_analysis, (10**10, 1), "exceeds the limit"),
        (models.naive_bayes, (10**10, 3), "exceeds the limit"),
        (models.location_scale_mixture, (4 * 10**6,), "exceeds the limit"),
        (models.deep_linear, ([3],), "widths must hold"),
        (models.tanh_network, (2, 2, 1, [(1, 1)]), "a true unit is a pair"),
        (models.naive_bayes, (3, 2, [[0.5, 0.5]]), "needs 3 numbers"),
        (models.factor_analysis, (3, 1, [1, 1]), "a row for each"),
    ],
)
def test_bad_input(build, arguments, message):
    with pytest.raises(ValueError, match=message):
        build(*arguments)
