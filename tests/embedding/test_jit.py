import numba
import numpy as np
import pytest
from numba.core.errors import TypingError
from numpy.testing import assert_allclose

from rbbm import jit
from tests import reference

X, _, MEANS = reference.blobs(100, 2, 3, spread=1)
WEIGHTS, SHARES = np.array([0.2, 0.3, 0.5]), np.linspace(0, 0.02, 100)


@numba.njit(nogil=True)
def everything(X, means, beta, weights, shares):
    n, k, p = len(X), len(means), means.size
    work = jit.workspace(k, means.shape[1], True)
    density, r, s = np.empty(n), np.empty((n, k)), np.empty((n, p))
    moved, mass, H, D = np.empty_like(means), np.empty(k), np.empty((p, p)), np.empty((p, p))
    jit.log_density(X, means, beta, density, work, weights)
    jit.responsibilities(X, means, beta, r, work, weights)
    jit.scores(X, means, beta, s, work, weights)
    jit.information(X, means, beta, H, D, work, weights, shares)
    height = jit.em_step(X, means, beta, moved, work, weights, mass, shares)
    return density, r, s, moved, mass, H, D, height


@pytest.mark.slow
def test_every_kernel_inside_a_compiled_function():
    model = X, MEANS, 0.7, WEIGHTS
    expected = [
        *(f(*model) for f in (reference.log_density, reference.responsibilities, reference.scores)),
        *reference.em_step(*model, SHARES),
        *reference.information(*model, SHARES),
        SHARES @ reference.log_density(*model),
    ]
    for found, part in zip(everything(*model, SHARES), expected, strict=True):
        assert_allclose(found, part, rtol=1e-10, atol=1e-12)


def test_weights_are_equal_by_default():
    out = np.empty(100)
    jit.log_density(X, MEANS, 0.7, out, jit.workspace(3, 2))
    assert_allclose(out, reference.log_density(X, MEANS, 0.7, np.full(3, 1 / 3)), rtol=1e-12)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"out": np.empty(99)}, ValueError, "out has the wrong shape"),
        ({"means": MEANS.T.copy()}, ValueError, "means has the wrong shape"),
        ({"work": np.empty(10)}, ValueError, "work is too small"),
        ({"beta": -1.0}, ValueError, "beta positive"),
        ({"X": np.asfortranarray(X)}, TypingError, "X must be a C-ordered 2-D array of float64"),
        ({"out": np.empty(100, np.float32)}, TypingError, "out must be a C-ordered 1-D array"),
        ({"out": np.frombuffer(bytes(800))}, TypingError, "out must be writable"),
    ],
)
def test_a_bad_argument_is_named(change, error, message):
    good = {"X": X, "means": MEANS, "beta": 0.7, "out": np.empty(100), "work": np.empty(9999)}
    with pytest.raises(error, match=message):
        jit.log_density(**good | change)


def test_one_array_cannot_be_both_matrices():
    both = np.empty((6, 6))
    with pytest.raises(ValueError, match="different arrays"):
        jit.information(X, MEANS, 0.7, both, both, jit.workspace(3, 2, True))
