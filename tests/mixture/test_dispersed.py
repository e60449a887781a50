"""The kernels of dispersed counts, in and beyond their tables, against mpmath."""

from functools import cache, partial

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

from rbbm import _core
from rbbm._native import mixture as native

# These are the derivatives in a cell's five sums, as orders in the location and the concentration.
ORDERS = (1, 0), (0, 1), (2, 0), (0, 2), (1, 1)


def log_rising(shape, count):
    return mpmath.loggamma(shape + count) - mpmath.loggamma(shape)


def beta_binomial(x, y, logit, log_whole):
    whole, p = mpmath.exp(log_whole), 1 / (1 + mpmath.exp(-logit))
    return log_rising(whole * p, x) + log_rising(whole * (1 - p), y) - log_rising(whole, x + y)


def negative_binomial(x, exposure, log_rate, log_size):
    size, odds = mpmath.exp(log_size), mpmath.exp(log_rate - log_size)
    return log_rising(size, x) + x * mpmath.log(odds) - (x + size) * mpmath.log1p(odds * exposure)


@cache
def exact(density, cell, theta):
    """The log density without its base, and its five derivatives."""
    with mpmath.workdps(30):
        function = partial(density, *map(mpmath.mpf, cell))
        return [float(mpmath.diff(function, theta, orders)) for orders in ((0, 0), *ORDERS)]


@pytest.mark.parametrize("instruction_set", _core.instruction_sets())
@pytest.mark.parametrize("k", [1, 3, 9])
@pytest.mark.parametrize("largest", [40, 1023, 1024, 10**9])
@pytest.mark.parametrize(
    ("kind", "density"),
    [(native.BetaBinomial, beta_binomial), (native.NegativeBinomial, negative_binomial)],
)
def test_densities_sums_and_scores_are_exact(kind, density, largest, k, instruction_set, request):
    request.addfinalizer(partial(_core.use_instruction_set, _core.instruction_set()))
    _core.use_instruction_set(instruction_set)
    rng = np.random.default_rng(0)
    # The first tile has unit exposures, the second has others, and the third has a large count.
    cells = np.array([(0, 0), (0, 1), (3, 1), (17, 1), (2, 5), (30, 2), (largest, 3)], float)
    picks = np.vstack([rng.integers(n, size=(size, 2)) for n, size in ((4, 64), (6, 64), (4, 20))])
    picks[-3, 0] = 6
    X = cells[picks].reshape(-1, 4)
    theta = np.column_stack(
        [np.linspace(-1, 2, k), np.linspace(1, -9, k), np.tile([-1, 4], (k, 1))]
    )
    terms = np.array(
        [
            [
                [exact(density, tuple(cells[i]), tuple(own[j::2])) for j, i in enumerate(row)]
                for own in theta
            ]
            for row in picks
        ]
    )
    r = rng.dirichlet(np.ones(k), len(X))
    r[:64, 1:2] = 0  # This component has no share in the first tile.
    kernel, roots = kind(k, 2, 30), np.ones(k)
    # The terms of a log density cancel, which leaves an error in proportion to the count.
    close = partial(assert_allclose, rtol=1e-12, atol=1e-11 + 1e-14 * largest)

    logs = np.empty(len(X))
    native.Passes(kernel, X[::-1].copy(), None, False).sums(roots, theta / 2)
    native.Passes(kernel, X, None, False).evaluate(roots, theta, logs)
    expected = np.logaddexp.reduce(terms[..., 0].sum(axis=2), axis=1) - np.log(k)
    close(logs, expected)
    passes, sums = native.Passes(kernel, X, None, False, r), np.einsum("nk,nkji->kji", r, terms)
    close(passes.sums(roots, theta)[2], sums[..., 1:].reshape(k, -1))
    (scores,) = passes.score_sums(roots, theta, np.zeros((k, 1)))
    close(scores[:, 0, 1:], sums[..., 1:3].mT.reshape(k, -1))
