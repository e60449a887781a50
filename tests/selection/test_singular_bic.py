from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbbm


def test_the_galaxies_of_the_r_package():
    heights = [-240.3379, -220.2445, -203.1792, -197.4621, -190.0724]
    heights += [-186.8674, -185.839, -186.7764, -184.0937, -185.8294]
    expected = [-244.7446, -231.2612, -220.8038, -219.0979, -216.4564]
    expected += [-216.2255, -217.5358, -220.682, -220.2114, -224.1505]
    rows = [[Fraction(i + 2 * j - 1, 2) for j in range(1, i + 1)] for i in range(1, 11)]
    # Both the inputs and the results were printed to four decimals.
    assert_allclose(rbbm.sbic(heights, 82, rows), expected, rtol=0, atol=1e-4)


def test_regular_models_give_the_bic():
    heights, halves = np.array([-1e7, -500, -499, -9e5]), np.array([0, 1, 2.5, 4])
    square = np.where(np.tri(4), halves[:, None], np.nan)
    assert_allclose(rbbm.sbic(heights, 50, square), heights - halves * np.log(50), rtol=1e-14)


@pytest.mark.parametrize("seed", range(10))
def test_against_the_quadratic_formula_in_a_thousand_digits(seed):
    rng = np.random.default_rng(seed)
    heights = -1000 + rng.normal(scale=rng.choice([2, 200]), size=5)
    lambdas, orders = np.sort(5 * rng.random((5, 5))), rng.integers(1, 4, size=(5, 5))
    terms = heights[:, None] - lambdas * np.log(1e4) + (orders - 1) * np.log(np.log(1e4))
    with localcontext(prec=1000):
        z = []
        for i, row in enumerate(terms):
            L = [Decimal(term).exp() for term in row[: i + 1]]
            b, c = sum(z) - L[i], sum(L[j] * z[j] for j in range(i))
            z.append(((b * b + 4 * c).sqrt() - b) / 2)
    expected = [float(value.ln()) for value in z]
    assert_allclose(rbbm.sbic(heights, 1e4, lambdas, orders), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([-2, np.nan], 9, [[1], [1, 2]]), "log_likelihoods contains NaN"),
        (([-2, -1], 1, [[1], [1, 2]]), "n_samples must be more than 1"),
        (([-2, -1], 9, [1, 2]), "a row for each of the 2 models"),
        (([-2, -1], 9, [[1, 2], [2]]), "a row for each of the 2 models"),
        (([-2, -1], 9, [[1, 1], [np.nan, 2]]), r"coefficients\[1\]\[0\] must be finite"),
        (([-2, -1], 9, [[1], [1, 2]], [[1], [0, 1]]), r"multiplicities\[1\]\[0\] .* at least 1"),
    ],
)
def test_mistakes(arguments, message):
    with pytest.raises(ValueError, match=message):
        rbbm.sbic(*arguments)


@pytest.mark.parametrize("seed", range(10))
def test_a_partial_order_against_the_fixed_point(seed):
    """The models are the subsets of three things, shuffled, and name only their largest subsets."""
    rng = np.random.default_rng(seed)
    sets = rng.permutation(8).tolist()
    covered = [[j for j, b in enumerate(sets) if a ^ b in (1, 2, 4) and b < a] for a in sets]
    contains = np.array([[a & b == b for b in sets] for a in sets])
    heights, lambdas = rng.normal(size=8), rng.random((8, 8))
    orders = rng.integers(1, 4, size=(8, 8))
    L = contains * np.exp(heights)[:, None] * 50.0**-lambdas * np.log(50) ** (orders - 1)
    z = np.ones(8)
    for _ in range(2000):
        z = np.sqrt(z * (L @ z) / (contains @ z))
    mappings = [{j: lambdas[i, j] for j in np.flatnonzero(contains[i])} for i in range(8)]
    for given in np.where(contains, lambdas, np.nan), mappings:
        assert_allclose(rbbm.sbic(heights, 50, given, orders, submodels=covered), np.log(z))


@pytest.mark.parametrize(
    ("submodels", "message"),
    [
        ([[1], [0]], r"a cycle: the models \[0, 1\]"),
        ([[]], "a list for each of the 2 models"),
        ([[], [2]], "positions from 0 to 1"),
        ([[], [-1]], "positions from 0 to 1"),
        ([0, 1], "a list for each"),
        (np.tri(2, dtype=bool), "distinct positions"),
        (np.tri(2, dtype=int), "distinct positions"),
        ([[1], []], r"no number at \[0\]\[1\]"),
    ],
)
def test_mistakes_in_a_partial_order(submodels, message):
    with pytest.raises(ValueError, match=message):
        rbbm.sbic([-2, -1], 9, [[1], [1, 2]], submodels=submodels)
