"""Which columns of measurements can tell anything about groups.

Two kinds of column cannot, and would only distort a mixture. A *column of noise* depends on no
other column and shows no groups by itself. A *nearly derived* column is a linear function of
earlier ones in all but a few rows, as a total with some mistakes is.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc, ndtr

from rbbm.clustering.points import drawn_rows, jittered
from rbbm.clustering.valleys import valley_depth
from rbbm.families.units import Units, units_of
from rbbm.kernels.checks import Array

# To keep a column does little harm, so a column of noise may pass each test with this chance.
_LEVEL = 0.02
# A uniform column has a valley of this many standard errors with about that chance.
_DEEP_VALLEY = 3.7
# A valley is sought around each of these quantiles.
_CUTS = np.array([0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97])
# Pearson's χ² needs about this many rows in each cell of its grid.
_ROWS_IN_A_CELL = 10
# A finer grid than this many bins for each column would lose power.
_MOST_BINS = 8
# With fewer rows, a dependence that matters would often go unseen.
_FEWEST_ROWS = 50
# With more columns, the tests of all pairs cost more than the fit itself.
_MOST_COLUMNS = 200
# This many rows show any dependence that matters, so no more are tested.
_MOST_TESTED = 5000
# Large mistakes mask small ones, so only this share of the rows is trimmed at a time.
_TRIMMED_SHARE = 0.025
# This many rounds trim about a tenth of the rows, which is the most that count as a few.
_TRIMMINGS = 4
# Fewer rows than this are mistakes, however alike they are.
_FEWEST_IN_A_GROUP = 5


def _ranks(x: Array) -> Array:
    """Each cell's mid-rank in its column, from 0 to 1. A missing one has 0."""
    ranks = np.zeros(x.shape)
    for column, out in zip(x.T, ranks.T, strict=True):
        seen = ~np.isnan(column)
        _, which, counts = np.unique(column[seen], return_inverse=True, return_counts=True)
        out[seen] = (counts.cumsum() - counts / 2)[which] / len(which)
    return ranks


def dependent(x: Array) -> NDArray[np.bool_]:
    """Whether each column depends on the others, by any of four tests on the ranks.

    These test its correlation with one other column, its correlations with all of them, its table
    against one other column, and its spread. Each pair of columns uses the rows that have both.
    """
    d = x.shape[1]
    seen, ranks = ~np.isnan(x), _ranks(x)
    z = (ranks - 0.5) * seen
    chi_squares = (z.T @ z) ** 2 / ((z**2).T @ z**2 + 1e-12)  # Each has one degree of freedom.
    np.fill_diagonal(chi_squares, 0)
    p_of_pairs = np.minimum(chdtrc(1, chi_squares), _p_of_tables(ranks, seen)).min(axis=1)
    p_of_all = np.minimum(chdtrc(d - 1, chi_squares.sum(axis=1)), _p_of_spread(z, seen))
    # Bonferroni's correction allows for the choice of the best pair.
    return np.asarray(np.minimum(p_of_pairs * (d - 1), p_of_all) < _LEVEL)


def _p_of_spread(z: Array, seen: NDArray[np.bool_]) -> Array:
    """For each column, the p-value of its being far from its median where the others are."""
    spread = seen * (z**2 - (z**2).sum(axis=0) / seen.sum(axis=0).clip(1))
    products = spread * (spread.sum(axis=1, keepdims=True) - spread)
    return np.asarray(ndtr(-products.sum(axis=0) / np.sqrt((products**2).sum(axis=0) + 1e-12)))


def _p_of_tables(ranks: Array, seen: NDArray[np.bool_]) -> Array:
    """For each pair of columns, the p-value of Pearson's χ² on a grid of their quantiles."""
    n, d = ranks.shape
    bins = int(np.clip(np.sqrt(n / _ROWS_IN_A_CELL), 2, _MOST_BINS))
    cells = (np.floor(ranks * bins)[..., None] == np.arange(bins)) & seen[..., None]
    flat = cells.reshape(n, -1).astype(np.float32)
    counts = (flat.T @ flat).reshape(d, bins, d, bins).astype(float)
    left, right = counts.sum(axis=3, keepdims=True), counts.sum(axis=1, keepdims=True)
    expected = left * right / left.sum(axis=1, keepdims=True).clip(1)
    pearson = ((counts - expected) ** 2 / (expected + 1e-12)).sum(axis=(1, 3))
    np.fill_diagonal(pearson, 0)
    freedom = ((left > 0).sum(axis=(1, 3)) - 1) * ((right > 0).sum(axis=(1, 3)) - 1)
    return np.asarray(chdtrc(freedom.clip(1), pearson))


def _has_valley(column: Array) -> bool:
    """Whether the column by itself shows groups, between the two sides of any of a few cuts."""
    x = np.sort(jittered(column[~np.isnan(column)], 0, np.random.default_rng(0)))
    for cut in (_CUTS * len(x)).astype(int):
        sides = x[:cut], x[cut:]
        if min(map(len, sides)) < _FEWEST_IN_A_GROUP:
            continue
        centres, widths = np.array([(side.mean(), side.std()) for side in sides]).T
        if widths.all() and valley_depth(x, np.ones(len(x)), centres, widths) > _DEEP_VALLEY:
            return True
    return False


def _noise_columns(x: Array) -> list[int]:
    """The columns that depend on no other and have no valley.

    If no two columns depend on each other, all of them stay. A diagonal covariance then fits, in
    which a column of noise costs few parameters.
    """
    is_dependent = dependent(x)
    if is_dependent.sum() < 2:
        return []
    alone = np.flatnonzero(~is_dependent).tolist()
    return [j for j in alone if not _has_valley(x[:, j])]


def _derived(x: Array) -> dict[int, Callable[[Array], Array]]:
    """For each column that is linear in earlier ones, the function from rows to its residuals."""
    units = Units(
        **units_of(x, range(x.shape[1]), np.ones(len(x)), standardize=True, correlated=True)
    )

    def residuals(j: int, rows: Array) -> Array:
        offsets = rows - units.centre
        return (offsets - units.stretched(offsets[:, units.kept] / units.scale))[:, j]

    return {j: partial(residuals, j) for j in units.left_out[units.derived.any(axis=1)].tolist()}


def _are_mistakes(residuals: Array, usual: Array) -> bool:
    """Whether the unusual residuals differ widely. Rows that miss alike are a group instead."""
    off = residuals[np.abs(residuals) > 2 * np.abs(usual).max()]
    if len(off) < _FEWEST_IN_A_GROUP:
        return True
    low, middle, high = np.quantile(off, [0.25, 0.5, 0.75])
    return bool(high - low > abs(middle) / 2)


def _nearly_derived(x: Array) -> list[int]:
    """The columns that are linear in earlier ones once the rows of most leverage are trimmed.

    Such a column leaves every group flat, so that no full covariance fits it. One that is linear in
    all the rows is not listed, since the family itself leaves that out.
    """
    x = x[~np.isnan(x).any(axis=1)]
    if len(np.unique(x, axis=0)) < max(_FEWEST_ROWS, 4 * x.shape[1]):
        return []
    bulk = x
    for _ in range(_TRIMMINGS):
        z = (bulk - bulk.mean(axis=0)) / (bulk.std(axis=0) + 1e-100)
        leverage = (z @ np.linalg.inv(z.T @ z + 1e-9 * np.eye(z.shape[1])) * z).sum(axis=1)
        bulk = bulk[leverage <= np.quantile(leverage, 1 - _TRIMMED_SHARE)]
    found = _derived(bulk) if np.ptp(bulk, axis=0).any() else {}
    if not found:
        return []
    new = sorted(found.keys() - _derived(x))
    return [j for j in new if _are_mistakes(found[j](x), found[j](bulk))]


def useless_columns(rows: Array, repeats: Array) -> dict[str, list[int]]:
    """The columns of these distinct rows that should be left out, by the reason for that."""
    if repeats.sum() < _FEWEST_ROWS or not 2 < rows.shape[1] <= _MOST_COLUMNS:
        return {}
    x = rows[drawn_rows(repeats, np.random.default_rng(0), _MOST_TESTED)]
    found = {
        "depend on no other and show no groups": _noise_columns(x),
        "are linear functions of those before them in all but a few rows": _nearly_derived(x),
    }
    return {reason: columns for reason, columns in found.items() if columns}
