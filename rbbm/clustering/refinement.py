"""Groups of one skewed, heavy-tailed density each, where those suit the rows better.

In many columns the Gaussian components chase skew and changes of spread, and may straddle the
groups, which no merging mends. So they also start a *refined* model (``skewed.py``), whose parts
can be whole groups:

1. Fit that model with a part for each component. Merge its two closest parts and fit it again,
   until the ICL is well past its best.
2. Choose among those sizes by the ICL. If the refined model then has more groups than merging the
   components found, the merge tests are applied to them.
3. Keep the refined model if its ICL beats that of the merged components, and its labels differ.
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray
from scipy.special import xlogy

from rbbm.clustering.hierarchy import Labels, summed_by_group
from rbbm.clustering.merging import groups_of
from rbbm.clustering.points import Points
from rbbm.clustering.skewed import Skewed, SkewedFit, fitted
from rbbm.kernels.checks import Array

# In fewer columns the merge tests see all that there is, and refining gained nothing.
_FEWEST_COLUMNS = 3
# A step costs the cube of the columns, so more than this would be too slow.
_MOST_COLUMNS = 100
# The pooled matrix needs at least this many rows for each column.
_ROWS_PER_COLUMN = 2
# Rows are thinned to save time, but not below this many.
_ENOUGH_ROWS = 2000
# Nor are they thinned so far that the lightest component has fewer than this many.
_ENOUGH_IN_A_COMPONENT = 30
# The ICL can dip and rise again, so at least this many merges past its best are tried.
_PATIENCE = 2
# A fall of the ICL by this much for each row is no dip, and ends the merging.
_DECISIVE_FALL_PER_ROW = 0.05
# Two labellings that agree on this share of the rows are as good as one.
_SAME = 0.99


class Refinement(NamedTuple):
    groups: Labels  # For each component, in the order of their first ones, or −1 for background.
    model: Skewed  # It has a part for each group.


def _with_closest_merged(fit: SkewedFit) -> Array:
    """The shares, with the two parts as one that lose least classification likelihood by it."""
    r, y = fit.responsibilities, fit.y
    mass, prior = r.sum(axis=0) + 1e-9, y.shape[1] + 2
    means = r.T @ y / mass[:, None]
    offsets = y - means[:, None]
    scatter = (offsets * r.T[..., None]).mT @ offsets
    pooled = scatter.sum(axis=0) / len(y) + 1e-6 * np.eye(y.shape[1])

    def cost(scatter: Array, mass: Array) -> Array:
        matrices = (scatter + prior * pooled) / (mass + prior)[:, None, None]
        spread = np.linalg.slogdet(matrices)[1] - np.linalg.slogdet(pooled)[1]
        return np.asarray((mass + prior) / 2 * spread - mass * np.log(mass))

    a, b = np.triu_indices(len(mass), 1)
    alone = cost(scatter, mass)
    gaps = (means[a] - means[b]) * np.sqrt(mass[a] * mass[b] / (mass[a] + mass[b]))[:, None]
    both = cost(scatter[a] + scatter[b] + gaps[:, :, None] * gaps[:, None], mass[a] + mass[b])
    best = (both - alone[a] - alone[b]).argmin()
    shares = r.copy()
    shares[:, a[best]] += shares[:, b[best]]
    return np.delete(shares, b[best], axis=1)


def _fits_of_falling_size(x: Array, shares: Array, wanted: int | None) -> list[SkewedFit]:
    """Merge a pair and fit again, to the ``wanted`` size or until the ICL is well past its best."""
    fit = fitted(x, shares)
    fits = [fit]
    while fit.k > (wanted or 1):
        fit = fitted(x, _with_closest_merged(fit), fit.model.bends)
        fits.append(fit)
        best = max(fits, key=lambda fit: fit.icl)
        has_fallen = best.icl - fit.icl > _DECISIVE_FALL_PER_ROW * len(x)
        if not wanted and best.k - fit.k >= _PATIENCE and has_fallen:
            break
    return fits


def _chosen(x: Array, fits: list[SkewedFit], n_merged: int) -> SkewedFit:
    """The ICL's choice. It needs more support if merging found another number of groups."""
    best = max(fits, key=lambda fit: fit.icl)
    if best.k > n_merged:
        return _regrouped(x, best)
    # The ICL charges for overlap, but overlap does not unite what the merge tests kept apart.
    between = [fit for fit in fits if best.k <= fit.k <= n_merged]
    return max(between, key=lambda fit: fit.evidence)


def _regrouped(x: Array, fit: SkewedFit) -> SkewedFit:
    """The ICL, too, may split a flat or crooked group. So parts are merged as components are."""
    n, d = x.shape
    unit = fit.y.std(axis=0) + 1e-100
    points = Points(fit.y / unit, fit.responsibilities, fit.log_density + np.log(unit).sum())
    # For this many parameters, the BIC would charge what the evidence does for one part.
    per_part = 2 * fit.penalty / fit.k / np.log(n)
    groups = groups_of(points, lambda k: k * per_part + d * (d + 1) / 2)
    shares = fit.responsibilities @ (groups[:, None] == np.unique(groups[groups >= 0]))
    return fit if shares.shape[1] == fit.k else fitted(x, shares, fit.model.bends)


def _of_components(common: Array) -> Labels:
    """The part with which each component has most rows in ``common``. Each part gets some."""
    parts = common.argmax(axis=1)
    if len(set(parts)) < common.shape[1]:
        losses = common.max(axis=1, keepdims=True) - common
        chosen, taken = scipy.optimize.linear_sum_assignment(losses)
        parts[chosen] = taken
    return np.asarray(parts)


def refined(
    points: Points, groups: Labels, n_parameters: int, wanted: int | None
) -> Refinement | None:
    """The refined groups, or None if the components' ``groups``, numbered from 0, are as good.

    The refined model is not charged for what all its parts share. That is little in three columns,
    and gives it the benefit of the doubt in many, where no shape can be seen.
    """
    is_foreground = groups >= 0
    x, r, log_density = _thinned(points, is_foreground)
    most_columns = min(_MOST_COLUMNS, len(x) / _ROWS_PER_COLUMN)
    if is_foreground.sum() < 2 or not _FEWEST_COLUMNS <= x.shape[1] <= most_columns:
        return None
    r = r * is_foreground / (r @ is_foreground)[:, None]
    merged = summed_by_group(r, groups)
    merged_icl = log_density.sum() + xlogy(merged, merged).sum() - n_parameters * np.log(len(x)) / 2

    fits = _fits_of_falling_size(x, r[:, is_foreground], wanted)
    fit = fits[-1] if wanted else _chosen(x, fits, merged.shape[1])
    if fit.icl <= merged_icl or (wanted and fit.k != wanted):
        return None

    # The parts are numbered in the order of their first components, as groups are.
    parts = _of_components(r[:, is_foreground].T @ fit.responsibilities)
    _, first_components = np.unique(parts, return_index=True)
    order = parts[np.sort(first_components)]
    refined_groups = np.full(len(groups), -1)
    refined_groups[is_foreground] = order.argsort()[parts]
    same_label = fit.responsibilities[:, order].argmax(axis=1) == merged.argmax(axis=1)
    if (refined_groups == groups).all() and same_label.mean() >= _SAME:
        return None
    return Refinement(refined_groups, fit.model.ordered(order))


def _thinned(points: Points, is_foreground: NDArray[np.bool_]) -> Points:
    """Evenly spaced points, among those whose component is no background."""
    r = points.responsibilities
    rows = np.flatnonzero(is_foreground[r.argmax(axis=1)])
    lightest = r[:, is_foreground].sum(axis=0).min()
    stride = max(1, int(min(len(rows) / _ENOUGH_ROWS, lightest / _ENOUGH_IN_A_COMPONENT)))
    rows = rows[::stride]
    return Points(points.x[rows], r[rows], points.log_density[rows])
