import numpy as np
import pytest
from numpy.testing import assert_allclose

import rbbm
from tests import reference


@pytest.mark.parametrize("d", [1, 2, 5, 12])
@pytest.mark.parametrize("kernels", [1, 6])
def test_proposition_2(d, kernels):
    rng = np.random.default_rng(d)
    X = rng.exponential(size=(400, d)) @ rng.normal(size=(d, d))
    V = np.cov(X.T, bias=True).reshape(d, d)
    critical = 1 / (2 * np.linalg.eigvalsh(V)[-1])
    assert rbbm.critical_beta(X) == pytest.approx(critical, rel=1e-12)
    for beta in critical * np.array([0.01, 0.5, 0.99]):
        means = np.tile(X.mean(axis=0), (kernels, 1))
        assert rbbm.nic(X, means, beta) == pytest.approx(2 * beta * V.trace(), rel=1e-10)


@pytest.mark.parametrize("count_weights", [False, True])
def test_nic_is_the_trace_from_finite_differences(count_weights):
    X, _, start = reference.blobs(300, 2, 3, spread=2)
    means, weights, _ = reference.em(X, start, 0.5, free=True, tol=1e-7)
    H, D = reference.numerical_information(X, means, 0.5, weights, np.full(300, 1 / 300))
    size = len(H) if count_weights else means.size
    expected = np.linalg.solve(H[:size, :size], D[:size, :size]).trace()
    found = rbbm.nic(X, means, 0.5, weights=weights, count_weights=count_weights)
    assert found == pytest.approx(expected, rel=1e-5)


def test_a_huge_beta_loses_no_digits():
    x = np.array([0.0, 1.1, 2.3, 50, 51.7])
    found = rbbm.nic(x, [x[:3].mean(), x[3:].mean()], 1e15)
    assert found == pytest.approx(2e15 * (x[:3].var() + x[3:].var()), rel=1e-10)


def test_coinciding_kernels_count_as_one():
    X, _, means = reference.blobs(200, 1, 2, spread=6)
    expected = rbbm.nic(X, means, 0.5, weights=[1, 3])
    assert_allclose(rbbm.nic(X, means[[1, 0, 1, 1]], 0.5), expected)


def test_a_singular_hessian_is_reported():
    with pytest.raises(np.linalg.LinAlgError, match="H is singular"):
        rbbm.nic([-1.0, 0.0, 1.0], [0.0, 500.0], 1.0)


def test_a_saddle_draws_a_warning():
    with pytest.warns(RuntimeWarning, match="not a maximum"):
        rbbm.nic([-3.0, 3.0], [-0.01, 0.01], 1.0)


def test_constant_data_never_splits():
    assert rbbm.critical_beta(np.full((5, 2), 0.1)) == np.inf


def test_too_many_parameters_are_refused():
    with pytest.raises(ValueError, match="at most 8,192 rows"):
        rbbm.information(np.zeros((2, 100)), np.eye(100), 1.0)
