"""``X`` and its weights as users pass them, turned into a source of rows."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from numpy.typing import ArrayLike

from rbbm.kernels.checks import (
    Spheres,
    check_length,
    check_mixture,
    check_numbers,
    check_rows,
    check_samples,
    check_weight_range,
    weight_sum,
)
from rbbm.kernels.frames import frame_labels, is_dask
from rbbm.kernels.labelled import matched_by_name
from rbbm.kernels.rows import Rows, Source
from rbbm.kernels.threads import check_threads
from rbbm.kernels.weights import Weights, WeightSums


def _weight_column(part: Rows) -> Rows:
    """The weights in the place of X, so that they can be read in blocks without it."""
    assert part.weights is not None
    return replace(part, X=part.weights[:, None], weights=None)


def _weight_totals(name: str, part: Rows) -> tuple[float, float]:
    """The sum of the checked weights, and the largest."""
    sums = list(_weight_column(part).blocks(lambda b: weight_sum(b.X[:, 0], name, b.first_row), 1))
    return sum(total for total, _ in sums), max(largest for _, largest in sums)


def _weight_sums(part: Rows) -> WeightSums:
    each = _weight_column(part).blocks(lambda block: WeightSums.of(block.X[:, 0]), 1)
    return reduce(WeightSums.merged, each)


def weight_sums(source: Source, weights: Weights) -> WeightSums:
    """The sums of the ``weights`` that the source was made with."""
    if weights.values is None:
        return WeightSums(source.total, math.sqrt(source.total), are_whole=True)
    return source.reduce(_weight_sums, WeightSums.merged)


def check_source(X: ArrayLike, sample_weight: ArrayLike | None, n_threads: int | None) -> Source:
    return weighted_source(X, Weights(sample_weight), n_threads)


def weighted_source(X: ArrayLike, weights: Weights, n_threads: int | None) -> Source:
    """The weights are read and checked here. The kernels find NaN in X as they read it."""
    return _source(X if is_dask(X) else check_samples(X), weights, None, n_threads)


def table_source(
    X: Any, weights: Weights, beside: Mapping[str, Any], n_threads: int | None
) -> Source:
    """An array or a frame with its cells as they are, and arrays that have a row for each row."""
    return _source(X, weights, beside, n_threads)


def _source(
    X: Any, weights: Weights, beside: Mapping[str, Any] | None, n_threads: int | None
) -> Source:
    source: Any
    if is_dask(X):
        from rbbm.kernels.distributed import dask_rows

        source = dask_rows(X, weights, beside, check_threads(n_threads))
    else:
        numbers, local = None, {}
        if weights.values is not None:
            numbers = check_numbers(weights.values, weights.name)
            check_length(numbers.shape, len(X), weights.name)
        for role, given in (beside or {}).items():
            local[role] = given.compute() if is_dask(given) else given
            check_rows(local[role].shape, len(X), role)
        source = Rows(X, numbers, len(X), check_threads(n_threads), 0, local)
    if weights.values is not None:
        total, largest = source.reduce(
            partial(_weight_totals, weights.name), lambda a, b: (a[0] + b[0], max(a[1], b[1]))
        )
        check_weight_range(largest, source.shape[0], weights.name)
        source = replace(source, total=total)
    checked: Source = source
    return checked


def check_problem(
    X: ArrayLike,
    means: ArrayLike,
    beta: object,
    weights: ArrayLike | None,
    sample_weight: ArrayLike | None,
    n_threads: int | None,
) -> tuple[Source, Spheres]:
    """The samples, and a mixture whose features are in their order."""
    source = check_source(X, sample_weight, n_threads)
    means = matched_by_name(means, frame_labels(X), "means", "X")
    return source, check_mixture(means, beta, weights, source.shape[1])
