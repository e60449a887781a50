"""The normal form of a linear network, against the resolution and against closed forms."""

from itertools import pairwise

import numpy as np
import pytest

import rbbm
from rbbm import models


def pair(result):
    return result.value, result.multiplicity


def sparse_network(seed):
    """Small whole weights, most of them 0, so that every pattern of ranks comes up."""
    rng = np.random.default_rng(seed)
    widths = rng.integers(1, 4, rng.choice([3, 3, 4]))
    has_bias, share = rng.random() < 0.3, rng.choice([0.2, 0.5])
    loss = "cross_entropy" if widths[-1] > 1 and rng.random() < 0.3 else "mse"
    layers = []
    for m, n in pairwise(widths):
        weight = rng.integers(1, 3, (n, m)) * (rng.random((n, m)) < share) * 1.0
        layers.append((weight, rng.integers(0, 2, n) * 1.0) if has_bias else weight)
    inputs = np.vstack([rng.integers(-2, 3, (rng.integers(1, 4), widths[0])), [3] * widths[0]])
    return models.from_weights(layers, inputs, "identity", loss)


@pytest.mark.parametrize("seed", range(60))
def test_the_normal_form_agrees_with_the_resolution(seed):
    model = sparse_network(seed)
    resolved = rbbm.learning_coefficient(model, route="resolution")
    result = rbbm.learning_coefficient(model)
    assert resolved.exact
    assert pair(result) == pair(resolved) == pair(rbbm.verify(result.certificate))


def low_rank(widths, ranks):
    rng = np.random.default_rng(0)
    return [
        (rng.normal(size=(n, r)) @ rng.normal(size=(r, m)) / m).astype(np.float32)
        for (m, n), r in zip(pairwise(widths), ranks, strict=True)
    ]


@pytest.mark.parametrize(("widths", "rank"), [([6, 6, 6], 1), ([40, 30, 50, 20], 4)])
def test_layers_of_one_low_rank_are_the_deepest_point(widths, rank):
    layers = low_rank(widths, [rank] * (len(widths) - 1))
    result = rbbm.learning_coefficient(models.from_weights(layers, np.eye(widths[0]), "identity"))
    assert result.route == "normal form"
    assert result.moved
    assert pair(result) == pair(rbbm.learning_coefficient(models.deep_linear(widths, rank)))


def test_three_layers_of_different_ranks_get_bounds():
    model = models.from_weights(low_rank([20] * 4, [3, 9, 5]), np.eye(20), "identity")
    result = rbbm.learning_coefficient(model)
    assert not result.exact
    assert result.lower == rbbm.learning_coefficient(models.deep_linear([20] * 4, 3)).value
    assert rbbm.verify(result.lower_certificate).lower == result.lower < result.upper


@pytest.mark.parametrize("width", [5, 30])
def test_tolerance_takes_small_singular_values_away(width):
    rng = np.random.default_rng(0)
    layers = [x + 1e-5 * rng.normal(size=x.shape) for x in low_rank([width] * 3, [2, 2])]

    def result(**options):
        model = models.from_weights(layers, np.eye(width), "identity", **options)
        return rbbm.learning_coefficient(model)

    assert result().value == width**2 / 2
    deepest = rbbm.learning_coefficient(models.deep_linear([width] * 3, 2))
    assert pair(result(tolerance=5e-4)) == pair(deepest)


def test_few_inputs_limit_a_large_network():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=(30, 30)) for _ in range(2)]
    result = rbbm.learning_coefficient(models.from_weights(layers, rng.random((7, 30)), "identity"))
    assert (result.value, result.limited_by_inputs) == (7 * 30 / 2, True)


def test_a_rank_that_only_the_product_loses_is_never_counted():
    frame = np.linalg.qr(np.random.default_rng(0).normal(size=(30, 30)))[0]
    layers = [frame[:, :10] @ frame[:, :10].T, frame[:, 5:15] @ frame[:, 5:15].T]
    result = rbbm.learning_coefficient(models.from_weights(layers, np.eye(30), "identity"))
    assert not result.exact
    assert "loses rank within rounding" in result.reason
