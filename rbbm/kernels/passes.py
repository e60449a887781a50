"""One pass over the data for each kernel of the core.

With responsibilities r and scaled offsets u = √β (x − w), every mean ⟨·⟩ here is free of the
data's units. ``shares`` are sample weights that sum to one, or ``None`` for equal ones.
"""

import math
import sys
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm import _core
from rbbm.kernels.checks import Array, Mixture, Numbers, as_float64, check_finite
from rbbm.kernels.threads import MIN_ROWS, map_blocks, summed

_EXP_COST = 16  # multiply-adds, as is the next
_SAMPLE_COST = 64


class FirstOrder(NamedTuple):
    log_likelihood: float
    mass: Array  # (k,) ⟨r⟩
    pull: Array  # (k, d) ⟨r u⟩


class SecondOrder(NamedTuple):
    log_likelihood: float
    moments: Array  # (k, 1 + d, 1 + d) ⟨r (1, u)(1, u)ᵀ⟩
    outer: Array  # ⟨t tᵀ⟩, where t stacks the last `width` entries of each r (1, u)


def _row_cost(mixture: Mixture, per_component: int) -> int:
    return _SAMPLE_COST + len(mixture) * (_EXP_COST + per_component)


def _check_total(total: float, block: Array, rows: slice) -> None:
    if not math.isfinite(total):
        check_finite(block, "X", rows.start)
        raise ValueError("beta times the squared distance from X to the means overflows float64")


def _average(
    kernel: Callable[[Array, Array | None], list[Any]],
    X: Numbers,
    shares: Array | None,
    row_cost: int,
    n_threads: int | None,
    min_rows: int = MIN_ROWS,
) -> list[Any]:
    """Add up the sums that ``kernel`` gives for each block; the log-likelihood comes first."""

    def work(rows: slice) -> list[Any]:
        block = as_float64(X[rows])
        sums = kernel(block, None if shares is None else shares[rows])
        _check_total(sums[0], block, rows)
        return sums

    totals = summed(map_blocks(work, len(X), row_cost, n_threads, min_rows))
    return [total / len(X) for total in totals] if shares is None else totals


def per_sample(
    output: Literal["log_density", "responsibilities", "scores", "labels"],
    X: Numbers,
    mixture: Mixture,
    n_threads: int | None,
) -> NDArray[Any]:
    k, d = mixture.means.shape
    columns = {"responsibilities": (k,), "scores": (k * d,)}.get(output, ())
    out: NDArray[Any] = np.empty((len(X), *columns), np.intp if output == "labels" else float)

    def work(rows: slice) -> None:
        block = as_float64(X[rows])
        total = _core.evaluate(
            block, mixture.means, mixture.weights, mixture.beta, **{output: out[rows]}
        )
        _check_total(total, block, rows)

    for _ in map_blocks(work, len(X), _row_cost(mixture, d), n_threads):
        pass
    return out


def first_order(
    X: Numbers, shares: Array | None, mixture: Mixture, n_threads: int | None
) -> FirstOrder:
    k, d = mixture.means.shape

    def kernel(block: Array, weight: Array | None) -> list[Any]:
        first = np.zeros((1 + d, k))
        total = _core.em_sums(block, weight, mixture.means, mixture.weights, mixture.beta, first)
        return [total, first]

    total, first = _average(kernel, X, shares, _row_cost(mixture, 2 * d), n_threads)
    return FirstOrder(total, first[0], first[1:].T)


def second_order(
    X: Numbers, shares: Array | None, mixture: Mixture, width: int, n_threads: int | None
) -> SecondOrder:
    """``width`` is d for the means, 1 + d for weights and means, and 0 for no ``outer``."""
    k, d = mixture.means.shape

    def kernel(block: Array, weight: Array | None) -> list[Any]:
        moments, outer = np.zeros((k, 1 + d, 1 + d)), np.zeros((k * width, k * width))
        total = _core.second_order_sums(
            block,
            weight,
            mixture.means,
            mixture.weights,
            mixture.beta,
            moments,
            outer if width else None,
        )
        return [total, moments, outer]

    cost = _row_cost(mixture, (2 + d) ** 2 + k * width**2 // 4)
    # Each block has its own matrix to clear and add up, which enough rows must pay for.
    min_rows = MIN_ROWS * (1 + min(k * width // 64, 7))
    return SecondOrder(*_average(kernel, X, shares, cost, n_threads, min_rows))


def em_update(mixture: Mixture, sums: FirstOrder) -> Mixture:
    """The M step. A component that no sample reaches stays where it is, with weight zero."""
    mass = np.maximum(sums.mass, sys.float_info.min)[:, None]
    means = mixture.means + sums.pull / mass / math.sqrt(mixture.beta)
    return Mixture(np.ascontiguousarray(means), sums.mass, mixture.beta)
