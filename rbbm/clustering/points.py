"""The rows of a fit as points, on which the shape of a group can be judged."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.families.gaussian import Elliptical
from rbbm.kernels.checks import Array
from rbbm.kernels.ties import spikes
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import per_row
from rbbm.mixture.moves import systematic_sample
from rbbm.mixture.sample import Sample

_MOST_POINTS = 20_000  # with more, a valley too shallow to matter would be significant


class Points(NamedTuple):
    """Rows of equal weight, standardised, with no missing cell and no ties."""

    x: Array  # (n, d)
    responsibilities: Array  # (n, k)
    log_density: Array  # (n,), of x under the mixture


def drawn_rows(
    repeats: Array, rng: np.random.Generator, most: int = _MOST_POINTS
) -> NDArray[np.intp]:
    """Each row as often as it is repeated, or an even sample where that would be too many."""
    return systematic_sample(repeats, int(np.clip(round(repeats.sum()), 1, most)), rng)[0]


def untied(column: Array, step: float, rng: np.random.Generator) -> Array:
    """Each cell anywhere in the step that it was rounded to, so that the steps show no valleys.

    A far commoner value at an end is a limit of detection, and its cells are spread beyond it.
    """
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(levels) > 1:  # the family's step is at most the column's spread, as a 0/1 one's is not
        step = max(step, np.diff(levels).min())
    moved = column + step * (rng.random(len(column)) - 0.5)
    for end, sign in (0, -1), (-1, 1):
        if len(levels) > 2 and spikes(counts.astype(float))[end]:
            at = column == levels[end]
            others = np.sort(np.abs(column[~at & ~np.isnan(column)] - levels[end]))
            moved[at] += sign * rng.choice(others[: counts[end]], counts[end])
    return moved


def _complete(x: Array, r: Array, means: Array, matrices: Array, rng: np.random.Generator) -> None:
    """Draw each row's component and then its missing cells, whose mean might lie in a valley."""
    precisions, factors = np.linalg.inv(matrices), np.linalg.cholesky(matrices)
    for row in np.flatnonzero(np.isnan(x).any(axis=1)):
        total = r[row].cumsum()
        c = int(np.searchsorted(total[:-1], total[-1] * rng.random()))
        free, gone = means[c] + factors[c] @ rng.normal(size=x.shape[1]), np.isnan(x[row])
        pull = precisions[c][gone] @ np.nan_to_num(x[row] - free)
        x[row, gone] = free[gone] - np.linalg.solve(precisions[c][np.ix_(gone, gone)], pull)
        r[row] = total[-1] * (np.arange(len(total)) == c)


def points_of(family: Elliptical, estimate: Estimate, sample: Sample) -> Points:
    """Rows that are more likely noise than not are left out."""
    rng, k, d = np.random.default_rng(0), estimate.k, family.d
    values = sample.values[drawn_rows(sample.repeats, rng)]
    r = per_row("responsibilities", family, values, estimate, 1)[:, :k]
    own = r.sum(axis=1) > 0.5
    values, r = values[own], r[own]
    x = values[:, :d]
    for column, step in zip(x.T, np.sqrt(12 * family.units.floor), strict=True):
        column[:] = untied(column, step, rng)
    _complete(x, r, estimate.theta[:, :d], family.matrices(estimate.theta), rng)
    logs = per_row("log_density", family, values, estimate, 1) - family.log_base(values)
    deviations = np.sqrt(family.units.variance)
    return Points(x / deviations, r, logs + np.log(deviations).sum())
