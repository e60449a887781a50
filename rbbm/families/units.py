"""The origin, the scales and the resolution of a table of measurements.

A Gaussian is fitted to centred and scaled columns, without those that are constant or derived from
others. The resolution of a column, which is the step that it was rounded to, sets the least
variance that a component may have in it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Table
from rbbm.diagnostics import error
from rbbm.kernels.checks import Array
from rbbm.kernels.ties import LEAST_TIE, spikes

# Values that differ by under this share of a column's size are the same, as 0.1 + 0.2 and 0.3 are.
_ROUNDING_NOISE = 1e-11
# A column that nearly always has one value varies less than its step suggests, so its floor is at
# most this share of its variance.
_MOST_FLOOR = 1 / 12
# A column can be derived only if those before it leave less than this share of its variance.
_DEPENDENT = 3e-3
# A value that was computed from a few others has about this relative error.
_FLOAT_NOISE = 4e-15
# A column with no more different values than this is no measurement.
_FEW_VALUES = 3
# Beyond this many standard deviations, a square could overflow.
_FARTHEST = 1e100


@dataclass(frozen=True, eq=False)
class Units:
    """x = ``centre`` + ``loadings`` z, where z are the ``kept`` columns in units of ``scale``.

    A column is left out if it is constant, or to its resolution a linear function of those before
    it. ``floor`` is the least variance of z that a component can have: h²/12, for values that are h
    or more apart.
    """

    centre: Array  # (d,)
    kept: NDArray[np.intp]
    scale: Array  # This and the next four have an entry for each kept column.
    variance: Array
    floor: Array
    tied: Array  # The share of the rows at one value, where rounding does not explain that.
    span: Array  # (2, ·), the least and the greatest z.
    derived: Array  # The rows of the loadings for the columns that are left out.

    @cached_property
    def left_out(self) -> NDArray[np.intp]:
        return np.setdiff1d(np.arange(len(self.centre)), self.kept)

    def encoded(self, table: Table) -> Array:
        x = table.finite_numbers()
        with np.errstate(over="ignore"):
            z = x - self.centre
            if len(self.left_out):
                z = z[:, self.kept]
            z /= self.scale
        if (z > _FARTHEST).any() or (z < -_FARTHEST).any():
            far = np.zeros(x.shape, bool)
            far[:, self.kept] = np.abs(z) > _FARTHEST
            table.refuse(far, x, "{} is too far from the data of the fit for float64")
        for column, loadings in zip(self.left_out, self.derived, strict=True):
            # A derived column gives back the one cell that is missing among those behind it.
            spreads = np.abs(loadings) * np.sqrt(self.variance)
            gone = np.isnan(z) & (spreads > _DEPENDENT**0.5 * spreads.max())
            rows = np.flatnonzero(gone.sum(axis=1) == 1)
            cells = gone[rows].argmax(axis=1)
            rest = x[rows, column] - self.centre[column] - np.nan_to_num(z[rows]) @ loadings
            z[rows, cells] = rest / loadings[cells]
        return np.ascontiguousarray(z)

    def stretched(self, z: Array) -> Array:
        """The loadings times z, along the last axis."""
        x = np.empty((*z.shape[:-1], len(self.centre)))
        x[..., self.kept], x[..., self.left_out] = z * self.scale, z @ self.derived.T
        return x


def levels_of(column: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct values in rising order, and their summed weights."""
    used = ~np.isnan(column) & (weights > 0)
    levels, which = np.unique(column[used], return_inverse=True)
    return levels, np.bincount(which, weights[used]).astype(float)


def tied_share(counts: Array) -> tuple[int, float]:
    """The place of the commonest value that rounding does not explain, and its share."""
    if len(counts) <= _FEW_VALUES and counts.max() >= LEAST_TIE:
        tied = counts
    else:
        tied = np.where(spikes(counts), counts, 0)
    return int(tied.argmax()), float(tied.max() / counts.sum())


def _column_summary(column: Array, weights: Array) -> tuple[float, ...]:
    """The median, the standard deviation, the least gap, the tied share, and the extremes."""
    levels, counts = levels_of(column, weights)
    shares = counts / counts.sum()
    median = levels[np.searchsorted(shares.cumsum(), 0.5 - 1e-9)]
    offsets = levels - median
    size = np.abs(offsets).max() or 1
    deviation = size * np.sqrt(shares @ (offsets / size - shares @ offsets / size) ** 2)
    gaps = np.diff(levels)
    typical = min(np.median(np.abs(offsets)), np.median(np.abs(levels)))
    real = gaps[gaps > np.maximum(_ROUNDING_NOISE * typical, 4 * np.spacing(np.abs(levels[1:])))]
    if not len(real):
        deviation = 0.0  # The values differ only by the noise of floating point.
    _, tied = tied_share(counts)
    return median, deviation, real.min(initial=size), tied, offsets[0], offsets[-1]


def _independent(rows: Array, variance: Array, floor: Array, noise: Array) -> NDArray[np.intp]:
    """The columns of which those before them leave more than all their rounding explains."""
    factor = np.array(np.linalg.qr(rows, "r"))
    rest, kept = factor.copy(), list[int]()
    for j, column in enumerate(rest.T):
        left = column @ column
        if left < _DEPENDENT * variance[j]:
            slopes = np.linalg.lstsq(factor[:, kept], factor[:, j])[0]
            if left <= 2 * (floor[j] + slopes**2 @ floor[kept]) + noise[j]:
                continue
        rest[:, j + 1 :] -= np.outer(column, column @ rest[:, j + 1 :] / left)
        kept.append(j)
    return np.array(kept)


def measurements(table: Table, weights: Array) -> Array:
    """The cells as numbers whose squares are finite, with some in every column."""
    x = table.finite_numbers()
    table.refuse(np.abs(x) > 1e150, x, "{} is too large to be squared in float64")
    table.refuse_empty(~np.isnan(x) & (weights > 0)[:, None])
    return x


def varying_columns(x: Array, weights: Array) -> NDArray[np.intp]:
    """Those that differ by more than the noise of floating point."""
    return np.flatnonzero([_column_summary(column, weights)[1] for column in x.T])


def units_of(table: Table, weights: Array, standardize: bool, correlated: bool) -> dict[str, Any]:
    """The fields of ``Units``. Only a model of ``correlated`` columns minds a dependent one."""
    x = measurements(table, weights)
    centre, deviation, gap, tied, *span = np.transpose([_column_summary(c, weights) for c in x.T])
    kept = np.flatnonzero(deviation)
    if not len(kept):
        count = int((weights > 0).sum())
        raise error(
            "{X} is constant in {names}, over its {count} sample(s)",
            names=list(table.names),
            count=count,
        )
    tiny = kept[deviation[kept] < 1e-150]
    if len(tiny):
        name = table.names[tiny[0]]
        raise error("column {column!r} varies too little to be squared in float64", column=name)
    scale = deviation if standardize else np.full_like(deviation, deviation.max())
    z = (x - centre)[:, kept] / scale[kept]
    variance = (deviation / np.maximum(scale, 1e-300)) ** 2
    floor = np.minimum((gap / np.where(deviation, scale, gap)) ** 2 / 12, _MOST_FLOOR * variance)
    derived = np.zeros((len(centre) - len(kept), len(kept)))
    whole = ~np.isnan(z).any(axis=1) & (weights > 0)
    if correlated and len(np.unique(z[whole].sum(axis=1))) > 2 * len(kept):
        shares = weights[whole] / weights[whole].sum()
        mean = shares @ z[whole]
        rows = (z[whole] - mean) * np.sqrt(shares)[:, None]
        noise = (_FLOAT_NOISE * np.abs(x[whole][:, kept]).max(axis=0) / scale[kept]) ** 2
        free = _independent(rows, variance[kept], floor[kept], noise)
        if 0 < len(free) < len(kept):
            # The other columns are regressed on these, and left out.
            slopes = np.linalg.lstsq(rows[:, free], rows)[0].T
            bound = np.setdiff1d(np.arange(len(kept)), free)
            centre[kept[bound]] += ((mean - slopes @ mean[free]) * scale[kept])[bound]
            loadings = np.zeros((len(centre), len(free)))
            loadings[kept] = slopes * scale[kept, None]
            kept = kept[free]
            derived = np.delete(loadings, kept, axis=0)
    return {
        "centre": centre,
        "kept": kept,
        "scale": scale[kept],
        "variance": variance[kept],
        "floor": floor[kept],
        "tied": tied[kept],
        "span": np.array(span)[:, kept] / scale[kept],
        "derived": derived,
    }
