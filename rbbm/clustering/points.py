"""The rows of a fit as points, on which the shape of a group can be judged.

Merging counts rows and compares densities, so weights, missing cells and rounding would mislead
it. Here rows are drawn by their weights, missing cells are drawn from the mixture, and
rounded values are jittered. The seed is fixed, so the points depend only on the data.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from rbbm._native.columns import spikes
from rbbm.clustering.skewed import student_mixture
from rbbm.families.elliptical import Elliptical
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import per_row
from rbbm.mixture.sample import Sample
from rbbm.mixture.subsample import systematic_sample

# With more points, a valley that is too shallow to matter would be significant.
_MOST_POINTS = 20_000
# A t of this many degrees of freedom stands for a Gaussian.
_GAUSSIAN_DEGREES = 1e6


class Points(NamedTuple):
    """Rows of equal weight, standardised, with no missing cell and no ties."""

    x: Array  # (n, d)
    responsibilities: Array  # (n, k)
    log_density: Array  # (n,), that of x under the mixture.
    values: Array  # The rows that the points stand for, as the family has encoded them.


def drawn_rows(
    repeats: Array, rng: np.random.Generator, most: int = _MOST_POINTS
) -> NDArray[np.intp]:
    """Each row as often as it is repeated, or an even sample where that would be too many."""
    size = int(np.clip(round(repeats.sum()), 1, most))
    rows, _ = systematic_sample(repeats, size, rng)
    return rows


def _even_offsets(column: Array, rng: np.random.Generator) -> Array:
    """Equal cells get evenly spaced numbers between −1/2 and 1/2, in a random order.

    Independent numbers would add lumps of their own, on which a close decision could turn.
    """
    order = np.lexsort([rng.random(len(column)), column])
    _, firsts, counts = np.unique(column[order], return_index=True, return_counts=True)
    ranks = np.arange(len(column)) - np.repeat(firsts, counts)
    offsets = np.empty(len(column))
    offsets[order] = (ranks + 0.5) / np.repeat(counts, counts) - 0.5
    return offsets


def jittered(column: Array, step: float, rng: np.random.Generator) -> Array:
    """The cells spread over the steps that they were rounded to, so that the steps show no valleys.

    A far commoner value at an end is a limit of detection, and its cells are spread beyond it.
    """
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(levels) > 1:
        # The family caps its step by the column's spread, which is too little for a 0/1 column.
        step = max(step, np.diff(levels).min())
    offsets = _even_offsets(column, rng)
    if len(levels) <= 2:
        # Two steps would make a flat slab. Two bells that overlap so far make one rounded peak.
        return np.asarray(column + step / 2 * ndtri(offsets + 0.5))
    moved = column + step * offsets
    is_spike = spikes(counts.astype(float))
    for end, outwards in (0, -1), (-1, 1):
        if is_spike[end]:
            at_end = column == levels[end]
            distances = np.sort(np.abs(column[~at_end & ~np.isnan(column)] - levels[end]))
            # They mirror the nearest other cells, less any gap before those.
            beyond = distances[: counts[end]] - distances[0] + step
            moved[at_end] += outwards * rng.choice(beyond, counts[end])
    return moved


def _complete(x: Array, r: Array, means: Array, matrices: Array, rng: np.random.Generator) -> None:
    """Fill in x and r in place, by drawing each incomplete row's component and then its cells.

    The conditional mean would not do, since it might lie in a valley.
    """
    precisions, factors = np.linalg.inv(matrices), np.linalg.cholesky(matrices)
    for row in np.flatnonzero(np.isnan(x).any(axis=1)):
        cumulative = r[row].cumsum()
        c = int(np.searchsorted(cumulative[:-1], cumulative[-1] * rng.random()))
        r[row] = 0
        r[row, c] = cumulative[-1]

        # An unconditional draw becomes a conditional one by regression on the observed cells.
        missing = np.isnan(x[row])
        draw = means[c] + factors[c] @ rng.normal(size=x.shape[1])
        pull = precisions[c][missing] @ np.nan_to_num(x[row] - draw)
        shift = np.linalg.solve(precisions[c][np.ix_(missing, missing)], pull)
        x[row, missing] = draw[missing] - shift


def points_of(family: Elliptical, estimate: Estimate, sample: Sample) -> Points:
    """The sample as points, without the rows that more likely than not are from the noise."""
    rng, k, d = np.random.default_rng(0), estimate.k, family.d
    values = sample.values[drawn_rows(sample.repeats, rng)]
    r = per_row("responsibilities", family, values, estimate, 1)[:, :k]
    own = r.sum(axis=1) > 0.5
    given, r = values[own], r[own]
    x = given[:, :d].copy()
    steps = np.sqrt(12 * family.units.floor)  # Rounding to a step h adds the variance h²/12.
    for column, step in zip(x.T, steps, strict=True):
        column[:] = jittered(column, step, rng)
    # The jitter has widened every component.
    squares = np.nan_to_num(x - given[:, :d]) ** 2
    matrices = family.matrices(estimate.theta) + np.diag(squares.sum(axis=0) / max(len(x), 1))
    means, weights = estimate.theta[:, :d], estimate.weights[:k]
    _complete(x, r, means, matrices, rng)
    df = np.exp(estimate.theta[0, -1]) if family.degrees else _GAUSSIAN_DEGREES
    student, widened = student_mixture(family, weights, means, matrices, df)
    logs = per_row("log_density", student, x, widened, 1) - student.log_base(x)
    deviations = np.sqrt(family.units.variance)
    return Points(x / deviations, r, logs + np.log(deviations).sum(), given)
