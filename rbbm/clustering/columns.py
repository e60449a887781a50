"""Which columns of measurements can tell anything about groups."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, log_ndtr, ndtr

from rbbm.clustering.clouds import Clouds
from rbbm.clustering.merging import groups_of
from rbbm.clustering.points import drawn_rows, points_of, untied
from rbbm.data.dataset import prepare
from rbbm.data.table import table_of
from rbbm.families.gaussian import Gaussian
from rbbm.families.units import Units, units_of
from rbbm.fitting import Settings, encode_for, fit_mixture
from rbbm.kernels.checks import Array
from rbbm.mixture.sample import Sample

_LEVEL = 0.02  # the chance that a column of noise passes any one of the tests
_ROWS_IN_A_CELL, _MOST_BINS = 10, 8
_FEWEST_ROWS = 50  # with fewer, a dependence that matters would often go unseen
_MOST_COLUMNS = 200  # past this the pairs, and the fits of single columns, cost more than the fit
_MOST_COMPONENTS = 6  # of one column, which need only show that it has more than one group
_MOST_TESTED = 5000  # rows
_TRIMMED, _TRIMMINGS = 0.025, 4  # a share of the rows at a time, since large slips mask small ones
_FEWEST_IN_A_GROUP = 5  # rows
_NORMAL = 0.92  # the 2% point of Anderson and Darling's A², with the mean and variance estimated


def _ranks(x: Array) -> Array:
    """Each cell's mid-rank in its column, from 0 to 1. A missing one has 0."""
    ranks = np.zeros(x.shape)
    for column, out in zip(x.T, ranks.T, strict=True):
        seen = ~np.isnan(column)
        _, which, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
        out[seen] = (counts.cumsum() - counts / 2)[which] / len(which)
    return ranks


def dependent(x: Array) -> NDArray[np.bool_]:
    """Whether each column depends on others: by its rank correlation with one or with all of
    them, by Pearson's χ² on a grid of quantiles, or by being far from its median where they are.
    Each pair uses the rows that have both.
    """
    (n, d), seen, ranks = x.shape, ~np.isnan(x), _ranks(x)
    z, others = (ranks - 0.5) * seen, ~np.eye(d, dtype=bool)
    spread = seen * (z**2 - (z**2).sum(axis=0) / seen.sum(axis=0).clip(1))
    products = spread * (spread.sum(axis=1, keepdims=True) - spread)
    widening = ndtr(-products.sum(axis=0) / np.sqrt((products**2).sum(axis=0) + 1e-12))
    squares = others * (z.T @ z) ** 2 / ((z**2).T @ z**2 + 1e-12)
    bins = int(np.clip(np.sqrt(n / _ROWS_IN_A_CELL), 2, _MOST_BINS))
    cells = (np.floor(ranks * bins)[..., None] == np.arange(bins)) & seen[..., None]
    flat = cells.reshape(n, -1).astype(np.float32)
    counts = (flat.T @ flat).reshape(d, bins, d, bins).astype(float)
    left, right = counts.sum(axis=3, keepdims=True), counts.sum(axis=1, keepdims=True)
    expected = left * right / left.sum(axis=1, keepdims=True).clip(1)
    pearson = others * ((counts - expected) ** 2 / (expected + 1e-12)).sum(axis=(1, 3))
    freedom = ((left > 0).sum(axis=(1, 3)) - 1) * ((right > 0).sum(axis=(1, 3)) - 1)
    pairs = np.minimum(chdtrc(1, squares), chdtrc(freedom.clip(1), pearson)).min(axis=1)
    jointly = np.minimum(chdtrc(d - 1, squares.sum(axis=1)), widening)
    return np.asarray(np.minimum(pairs * (d - 1), jointly) < _LEVEL)


def _is_plain(column: Array) -> bool:
    """Whether a monotone map makes it normal by Anderson and Darling's test, which saves a fit."""
    x = untied(column[~np.isnan(column)], 0, np.random.default_rng(0))[:, None]
    if (n := len(x)) < _FEWEST_ROWS or not np.ptp(x):
        return False
    y = np.sort(Clouds(x).straightened(np.ones_like(x))[0][:, 0])
    z = (y - y.mean()) / y.std(ddof=1)
    return bool(-n - np.arange(1, 2 * n, 2) @ (log_ndtr(z) + log_ndtr(-z[::-1])) / n < _NORMAL)


def _has_groups(column: Array) -> bool:
    if len(np.unique(column := column[~np.isnan(column)])) < 2:
        return False
    settings = Settings(max_components=_MOST_COMPONENTS)
    encoded = encode_for(prepare(column, n_threads=1), settings)
    fit = fit_mixture(encoded, settings)
    family = fit.family
    assert isinstance(family, Gaussian)
    assert isinstance(encoded.rows, Sample)
    points = points_of(family, fit.estimate, encoded.rows)
    return len(set(groups_of(points, family.n_parameters)) - {-1}) > 1


def _noise_columns(x: Array) -> list[int]:
    """Where no columns depend on each other, a diagonal covariance makes noise cheap: all stay."""
    if (tied := dependent(x)).sum() < 2:
        return []
    alone = np.flatnonzero(~tied).tolist()
    return [j for j in alone if _is_plain(x[:, j]) or not _has_groups(x[:, j])]


def _derived(x: Array) -> dict[int, Callable[[Array], Array]]:
    """For each column that is a linear function of earlier ones, what that leaves of some rows."""
    units = Units(**units_of(table_of(x), np.ones(len(x)), standardize=True, correlated=True))

    def residuals(j: int, rows: Array) -> Array:
        offsets = rows - units.centre
        return (offsets - units.stretched(offsets[:, units.kept] / units.scale))[:, j]

    return {j: partial(residuals, j) for j in units.left_out[units.derived.any(axis=1)].tolist()}


def _are_slips(residuals: Array, usual: Array) -> bool:
    """Rows that miss by about the same amount are a group instead."""
    off = residuals[np.abs(residuals) > 2 * np.abs(usual).max()]
    if len(off) < _FEWEST_IN_A_GROUP:
        return True
    low, middle, high = np.quantile(off, [0.25, 0.5, 0.75])
    return bool(high - low > abs(middle) / 2)


def _nearly_derived(x: Array) -> list[int]:
    """A total with a few slips leaves every group flat, so that no full covariance fits it."""
    x = bulk = x[~np.isnan(x).any(axis=1)]
    if len(np.unique(x, axis=0)) < max(_FEWEST_ROWS, 4 * x.shape[1]):
        return []
    for _ in range(_TRIMMINGS):
        z = (bulk - bulk.mean(axis=0)) / (bulk.std(axis=0) + 1e-100)
        leverage = (z @ np.linalg.inv(z.T @ z + 1e-9 * np.eye(z.shape[1])) * z).sum(axis=1)
        bulk = bulk[leverage <= np.quantile(leverage, 1 - _TRIMMED)]
    found = _derived(bulk) if np.ptp(bulk, axis=0).any() else {}
    if not found:
        return []
    new = sorted(found.keys() - _derived(x))
    return [j for j in new if _are_slips(found[j](x), found[j](bulk))]


def useless_columns(rows: Array, repeats: Array) -> dict[str, list[int]]:
    """Some columns of these distinct rows, by what can be said of them."""
    if repeats.sum() < _FEWEST_ROWS or not 2 < rows.shape[1] <= _MOST_COLUMNS:
        return {}
    x = rows[drawn_rows(repeats, np.random.default_rng(0), _MOST_TESTED)]
    found = {
        "depend on no other and show no groups": _noise_columns(x),
        "are linear functions of those before them in all but a few rows": _nearly_derived(x),
    }
    return {reason: columns for reason, columns in found.items() if columns}
