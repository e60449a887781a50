"""One pass over the data for each kernel of the core.

With responsibilities r and scaled offsets u = √β (x − w), every mean ⟨·⟩ here is free of the
data's units.
"""

import math
import sys
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm import _core
from rbbm.kernels.checks import Array, Spheres, as_float64, check_finite
from rbbm.kernels.rows import Block, Rows, Source
from rbbm.kernels.threads import BLOCK_COST, EXP_COST, MIN_ROWS, summed

Output = Literal["log_density", "responsibilities", "scores", "labels"]

_SAMPLE_COST = 64  # A row costs this many multiply-adds, apart from its components.


class FirstOrder(NamedTuple):
    log_likelihood: float
    mass: Array  # (k,) ⟨r⟩
    pull: Array  # (k, d) ⟨r u⟩


class SecondOrder(NamedTuple):
    log_likelihood: float
    moments: Array  # (k, 1 + d, 1 + d) ⟨r (1, u)(1, u)ᵀ⟩
    outer: Array  # ⟨t tᵀ⟩, where t stacks the last `width` entries of each r (1, u)


def row_cost(mixture: Spheres, per_component: int) -> int:
    """The multiply-adds for one row, if each component takes so many beside its exponential."""
    return _SAMPLE_COST + len(mixture) * (EXP_COST + per_component)


def _enough_rows(side: int) -> int:
    """Each block has its own matrices to set up and add, which enough rows must pay for."""
    return MIN_ROWS * (1 + min(side // 32, 15))


def overflow() -> ValueError:
    return ValueError("beta times the squared distance from X to the means overflows float64")


def check_total(total: float, block: Block) -> None:
    """If a block's log-likelihood is not finite, raise an error that names the cause."""
    if not math.isfinite(total):
        check_finite(block.X, "X", block.first_row)
        raise overflow()


def average(
    kernel: Callable[[Array, Array | None], list[Any]], source: Source, cost: int, min_rows: int
) -> list[Any]:
    """The means from the sums that ``kernel`` gives for each block; the log-likelihood is first."""
    # A search makes thousands of passes over a few rows, which are not worth cutting into blocks.
    # If the result is not finite, the general path runs too, and names the cause.
    if isinstance(source, Rows) and source.total == 1 and len(source.X) * cost <= BLOCK_COST:
        X, weights = source.X, source.weights
        if weights is not None and X.ndim == 2:
            sums = kernel(as_float64(X), as_float64(weights))
            if math.isfinite(sums[0]):
                return sums

    def on_part(part: Rows) -> list[Any]:
        def on_block(block: Block) -> list[Any]:
            # Weights are scaled before their use, since a product with them could overflow.
            shares = block.weights
            if shares is not None and part.total != 1:
                shares = shares / part.total
            sums = kernel(block.X, shares)
            check_total(sums[0], block)
            return sums

        totals = summed(part.blocks(on_block, cost, min_rows))
        if part.weights is None:
            for i in range(len(totals)):
                totals[i] /= part.total
        return totals

    return source.reduce(on_part, lambda a, b: [x + y for x, y in zip(a, b, strict=True)])


def evaluate(output: Output, block: Block, mixture: Spheres, out: NDArray[Any]) -> None:
    """Write this ``output`` of each of the block's rows into ``out``."""
    total = _core.evaluate(block.X, mixture.means, mixture.weights, mixture.beta, **{output: out})
    check_total(total, block)


def per_sample(output: Output, source: Source, mixture: Spheres) -> NDArray[Any]:
    """This ``output`` of every row. It is lazy if the source is Dask's."""
    k, d = mixture.means.shape
    columns = {"responsibilities": (k,), "scores": (k * d,)}.get(output, ())
    dtype = np.intp if output == "labels" else np.float64

    def on_part(part: Rows) -> NDArray[Any]:
        out = np.empty((len(part.X), *columns), dtype)

        def fill(block: Block) -> None:
            evaluate(output, block, mixture, out[block.rows])

        # The blocks run only when their results are asked for.
        list(part.blocks(fill, row_cost(mixture, d), _enough_rows(min(k, d))))
        return out

    return source.per_row(on_part, columns, dtype)


def first_order(source: Source, mixture: Spheres) -> FirstOrder:
    """The mean log-likelihood, and the sums for a step of EM."""
    k, d = mixture.means.shape

    def kernel(X: Array, shares: Array | None) -> list[Any]:
        sums = np.empty(k), np.empty((k, d))
        total = _core.em_sums(X, shares, mixture.means, mixture.weights, mixture.beta, *sums)
        return [total, *sums]

    return FirstOrder(*average(kernel, source, row_cost(mixture, 2 * d), _enough_rows(min(k, d))))


def second_order(
    source: Source, mixture: Spheres, width: int, negligible: float = 0
) -> SecondOrder:
    """The mean log-likelihood, and the sums from which H and D are made.

    ``width`` is d for the means, 1 + d for weights and means, and 0 for no ``outer``.
    Responsibilities below ``negligible`` times their weight may be left out of the matrices.
    """
    k, d = mixture.means.shape

    def kernel(X: Array, shares: Array | None) -> list[Any]:
        sums = np.zeros((k, 1 + d, 1 + d)), np.zeros((k * width, k * width))
        model = mixture.means, mixture.weights, mixture.beta
        total = _core.second_order_sums(
            X, shares, *model, *sums, banded=False, negligible=negligible
        )
        return [total, *sums]

    cost = row_cost(mixture, (3 + d) ** 2 + k * width**2 // 4)
    total, moments, outer = average(kernel, source, cost, _enough_rows(max(k * width, d)))
    if not outer.flags.writeable:  # Dask's results are read-only if they came over a network.
        outer = outer.copy()
    _core.symmetrise(outer)
    return SecondOrder(total, moments, outer)


def em_update(mixture: Spheres, sums: FirstOrder) -> Spheres:
    """The M step. A component that no sample reaches stays where it is, with weight zero."""
    mass = np.maximum(sums.mass, sys.float_info.min)[:, None]
    means = mixture.means + sums.pull / mass / math.sqrt(mixture.beta)
    return Spheres(means, sums.mass, mixture.beta)
