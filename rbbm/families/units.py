"""The origin, the scales and the resolution of a table of measurements.

A Gaussian is fitted to centred and scaled columns, without those that are constant or derived from
others. The resolution of a column, which is the step that it was rounded to, sets the least
variance that a component may have in it.

One wild cell would ruin a scale, so the scales leave such cells out. ``_native/columns.pyx`` says
which those are. The columns are put in an order that depends on neither their units nor the order
in which they came, so that no search can depend on those.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from rbbm._native.columns import FIELDS, summaries
from rbbm.data.table import Table
from rbbm.diagnostics import error
from rbbm.kernels.checks import Array

# A column that nearly always has one value varies less than its step suggests, so its floor is at
# most this share of its variance.
_MOST_FLOOR = 1 / 12
# A column can be derived only if those before it leave less than this share of its variance.
_DEPENDENT = 3e-3
# A column is collinear, whatever its resolution, if those before it leave less than this share of
# its length. That is a few times the rounding of float32.
COLLINEAR = 1e-6
# A value that was computed from a few others has about this relative error.
_FLOAT_NOISE = 4e-15
# Shapes are compared to this many decimals, so that a change of units cannot break a tie.
_SHAPE_DECIMALS = 9
# Beyond this many standard deviations, a square could overflow.
_FARTHEST = 1e100


@dataclass(frozen=True, eq=False)
class Units:
    """The map between a row x and its z, which has the ``kept`` columns in units of ``scale``.

    A kept column is x = ``centre`` + ``scale`` z, and any other is x = ``centre`` + ``derived`` z.
    A column is left out if it is constant, or to its resolution a linear function of other
    columns. ``floor`` is the least variance of z that a component can have: h²/12, for values that
    are h or more apart.
    """

    centre: Array  # (d,)
    kept: NDArray[np.intp]
    scale: Array  # This and the next four have an entry for each kept column.
    variance: Array
    floor: Array
    tied: Array  # The share of the rows at one value, where rounding does not explain that.
    span: Array  # (2, ·), the least and the greatest z.
    derived: Array  # The slopes on z, with a row for each column that is left out.
    # Only a fit needs the last two, and a model of format version 1 lacks them.
    tie: Array | None = None  # The z of the tied value.
    extent: Array | None = None  # The range of z without its wild cells.

    @property
    def has_wild_cells(self) -> bool:
        assert self.extent is not None
        return bool((self.span[1] - self.span[0] > 2 * self.extent).any())

    @property
    def rounded_span(self) -> Array:
        """The span, widened by up to a quarter on each side, so that it gives no cell away."""
        step = 2 ** np.floor(np.log2((self.span[1] - self.span[0]) / 4))
        return np.array([np.floor(self.span[0] / step) * step, np.ceil(self.span[1] / step) * step])

    @cached_property
    def left_out(self) -> NDArray[np.intp]:
        is_left_out = np.ones(len(self.centre), bool)
        is_left_out[self.kept] = False
        return is_left_out.nonzero()[0]

    def encoded(self, table: Table) -> Array:
        x = table.finite_numbers()
        with np.errstate(over="ignore"):
            z = x.take(self.kept, axis=1)
            z -= self.centre[self.kept]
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

    def decoded(self, z: Array) -> Array:
        """Every column in the data's units, from the kept ones in these: x for each z."""
        return self.centre + self.stretched(z)

    def stretched(self, z: Array) -> Array:
        """x less its centre, for each z along the last axis."""
        x = np.empty((*z.shape[:-1], len(self.centre)))
        x[..., self.kept], x[..., self.left_out] = z * self.scale, z @ self.derived.T
        return x


def _independent(factor: Array, variance: Array, floor: Array, noise: Array) -> NDArray[np.intp]:
    """The columns that are no linear function of those before them, by Gram–Schmidt.

    A column is such a function if its residual variance is no more than the rounding of all the
    columns in that function explains. ``factor`` is a triangle R with the covariance RᵀR.
    """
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


def _given_the_others(factor: Array) -> Array:
    """Each column's variance given all the others, from a triangle R with the covariance RᵀR."""
    inverse, _ = lapack.dtrtri(factor)
    return np.asarray(1 / (inverse**2).sum(axis=1))


def _above_their_floors(factor: Array, free: NDArray[np.intp], floor: Array) -> NDArray[np.intp]:
    """The ``free`` columns, less any that the others predict to within its own rounding.

    Such a column, as the year beside a finer date, would make every fit with correlations
    degenerate, even that of one component. The best predicted one is left out first.
    """
    while len(free) > 1:
        margins = _given_the_others(np.array(np.linalg.qr(factor[:, free], "r"))) - floor[free]
        if margins.min() >= 0:
            break
        below = np.flatnonzero(margins < 0)
        free = np.delete(free, below[(margins[below] / floor[free[below]]).argmin()])
    return free


def measurements(table: Table, weights: Array) -> Array:
    """The cells as numbers whose squares are finite, with some in every column."""
    x = table.numbers()
    if np.abs(x).max() <= 1e150 and weights.any():  # No cell is missing or amiss.
        return x
    x = table.finite_numbers()
    table.refuse(np.abs(x) > 1e150, x, "{} is too large to be squared in float64")
    table.refuse_empty(~np.isnan(x) & (weights > 0)[:, None])
    return x


def varying_columns(x: Array, weights: Array) -> NDArray[np.intp]:
    """Those that differ by more than the noise of floating point."""
    return np.flatnonzero(summaries(x, weights)[FIELDS.index("deviation")])


class _Dependence(NamedTuple):
    """Some columns of z are ``intercepts`` + ``slopes`` times those that are ``free``."""

    free: NDArray[np.intp]
    intercepts: Array  # This and the next have a row for every column of z.
    slopes: Array


def _dependence(
    z: Array, weights: Array, variance: Array, floor: Array, noise: Array
) -> _Dependence | None:
    """None if no column is a linear function of the others, as far as the complete rows show."""
    totals = z.sum(axis=1)
    is_whole = np.isfinite(totals) & (weights > 0)
    if not is_whole.all():
        z, weights, totals = z[is_whole], weights[is_whole], totals[is_whole]
    if len(z) <= 2 * z.shape[1]:
        return None
    shares = weights / weights.sum()
    mean = shares @ z
    rows = (z - mean) * np.sqrt(shares)[:, None]

    # Cholesky's factor has the deviation of each column given those before it. That settles most.
    factor, has_failed = lapack.dpotrf(rows.T @ rows)
    are_unrelated = not has_failed and (factor.diagonal() ** 2 > 2 * _DEPENDENT * variance).all()
    if are_unrelated and (_given_the_others(factor) >= floor).all():
        return None
    if len(np.unique(totals)) <= 2 * z.shape[1]:
        return None
    factor = np.array(np.linalg.qr(rows, "r"))  # Unlike Cholesky's, this survives collinearity.
    free = _above_their_floors(factor, _independent(factor, variance, floor, noise), floor)
    if not 0 < len(free) < z.shape[1]:
        return None
    slopes = np.linalg.lstsq(rows[:, free], rows)[0].T
    return _Dependence(free, mean - slopes @ mean[free], slopes)


def _refuse_constant(names: Sequence[Hashable], weights: Array, deviation: Array) -> None:
    if not deviation.any():
        raise error(
            "{X} is constant in {names}, over its {count} sample(s)",
            names=list(names),
            count=int((weights > 0).sum()),
        )
    is_tiny = (deviation > 0) & (deviation < 1e-150)
    if is_tiny.any():
        name = names[int(is_tiny.argmax())]
        raise error("column {column!r} varies too little to be squared in float64", column=name)


def units_of(
    x: Array, names: Sequence[Hashable], weights: Array, standardize: bool, correlated: bool
) -> dict[str, Any]:
    """The fields of ``Units``, for these ``measurements``.

    A column that depends on others is left out only for a model of ``correlated`` columns, whose
    covariance it would make singular.
    """
    centre, deviation, gap, tied, tie, least, greatest, tame_range, shape = summaries(x, weights)
    centre = centre.copy()
    if not deviation.min() > 1e-150:
        _refuse_constant(names, weights, deviation)
    kept = deviation.nonzero()[0]
    scale = np.where((deviation > 0) & standardize, deviation, deviation.max())
    variance = (deviation / scale) ** 2
    floor = np.minimum((gap / np.maximum(scale, gap / _FARTHEST)) ** 2 / 12, _MOST_FLOOR * variance)
    marks = (np.array([least, greatest, tie]) - centre) / scale

    loadings = np.zeros((len(centre), len(centre) if correlated else 0))
    if correlated and len(kept) > 1:
        z = ((x - centre) / scale)[:, kept]
        noise = (_FLOAT_NOISE * np.maximum(-least, greatest) / scale) ** 2
        found = _dependence(z, weights, variance[kept], floor[kept], noise[kept])
        if found:  # The other columns are regressed on the free ones, and left out.
            is_bound = ~np.isin(np.arange(len(kept)), found.free)
            centre[kept[is_bound]] += (found.intercepts * scale[kept])[is_bound]
            loadings[np.ix_(kept, kept[found.free])] = found.slopes * scale[kept, None]
            kept = kept[found.free]

    kept = kept[shape[kept].round(_SHAPE_DECIMALS).argsort(kind="stable")]
    derived = np.zeros((len(centre) - len(kept), len(kept)))
    if correlated and len(derived):
        derived = np.delete(loadings, kept, axis=0)[:, kept]
    return {
        "centre": centre,
        "kept": kept,
        "scale": scale[kept],
        "variance": variance[kept],
        "floor": floor[kept],
        "tied": tied[kept],
        "span": marks[:2, kept],
        "derived": derived,
        "tie": marks[2, kept],
        "extent": (tame_range / scale)[kept],
    }
