"""The rows that a search works on: encoded by a family, and collapsed to the distinct ones."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm._core import TILE_SIZE
from rbbm._native import mixture as native
from rbbm._native.columns import tree_order
from rbbm.data.dataset import WeightedRows
from rbbm.data.distinct import distinct_rows
from rbbm.data.table import Flags
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.kernels.checks import Array
from rbbm.kernels.weights import Meaning, WeightSums


@dataclass(frozen=True, eq=False)
class Sample:
    """The distinct rows that have a positive weight and any data, sorted.

    The form is canonical: no result can depend on the order of the rows, on whether repeats were
    written out, or on empty rows.
    """

    family: Family  # As it has learnt from the data.
    values: Array  # (m, ·)
    repeats: Array  # (m,), the summed weights, on a scale on which they count rows.
    meaning: Meaning = Meaning.REPEATS
    unit: float = 1  # The factor from these repeats to those of the reported log-likelihood.
    squares: Array | None = None  # (m,), the summed squares of design weights, on the same scale.

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out what is cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def take(self, rows: NDArray[np.intp]) -> "Sample":
        values = self.values.take(rows, axis=0)
        squares = None if self.squares is None else self.squares[rows]
        return replace(self, values=values, repeats=self.repeats[rows], squares=squares)

    def with_rows(self, values: Array, repeats: Array) -> "Sample":
        """Other rows of the same family, which were drawn or simulated and so have no design."""
        return replace(self, values=values, repeats=repeats, squares=None)

    @cached_property
    def n(self) -> float:
        return float(self.repeats.sum())

    @cached_property
    def log_base(self) -> Array:
        return self.family.log_base(self.values)

    @cached_property
    def constant(self) -> float:
        """The part of the log-likelihood that is free of the parameters."""
        return float((self.repeats * self.log_base).sum())

    @cached_property
    def positions(self) -> Array:
        return optional.positions(self.family, self.values)

    @cached_property
    def _rounded_positions(self) -> Array:
        """Rounding keeps a change of units from deciding between rows that are equally far."""
        return np.ascontiguousarray(self.positions.astype(np.float32), float)

    def in_neighbourhoods(self) -> "Sample":
        """The same rows, in an order that makes the E step faster.

        The kernels read the rows in tiles, and skip a component that is far from a whole tile. So
        each tile is made a leaf of a k-d tree, which few components reach.
        """
        return self.take(tree_order(self._rounded_positions, TILE_SIZE))

    @cached_property
    def for_search(self) -> native.Rows:
        """The rows as the compiled search takes them."""
        family = self.family
        anchors, places = optional.anchors(family, self.values)
        return native.Rows(
            self.values,
            self.repeats,
            self.log_base,
            self._rounded_positions,
            anchors,
            places,
            optional.has_noise(family),
            optional.is_bounded(family),
            optional.subset_size(family),
        )

    @cached_property
    def _columns_are_linked(self) -> bool:
        """Whether rows that have two columns at once lead from any column to any other."""
        seen = self.family.observed(self.values)
        if seen.all():
            return True
        reached = seen[seen.sum(axis=1).argmax()]
        while (wider := seen[seen[:, reached].any(axis=1)].any(axis=0)).sum() > reached.sum():
            reached = wider
        return bool(reached.all())

    def unidentified(self, k: int) -> str | None:
        """Why these rows cannot determine a mixture of k components, if they cannot."""
        if k not in self._reasons:
            self._reasons[k] = self._unidentified(k)
        return self._reasons[k]

    @cached_property
    def _reasons(self) -> dict[int, str | None]:
        return {}

    def _unidentified(self, k: int) -> str | None:
        if k > 1 and not self._columns_are_linked:
            return (
                "the columns fall into sets that no row has together, so only the weights say "
                "which component of one set goes with which of another: fit each set by itself"
            )
        return optional.unidentified(self.family, self.values, k)


def counted_rows(
    values: Array, observed: Callable[[Array], Flags], rows: WeightedRows
) -> tuple[Array, Array, Array | None, float]:
    """The distinct ``values``, their repeats, any summed squares, and the weight of one repeat.

    Rows of weight 0 are left out, and so are those of which no cell is ``observed``.
    """
    largest = float(rows.weights.max())  # On this scale the squares cannot overflow.
    summands = rows.weights
    if rows.meaning is not Meaning.REPEATS:
        norms = rows.weights if rows.norms is None else rows.norms
        summands = np.column_stack([rows.weights, (norms / largest) ** 2])
    first, sums = distinct_rows(values, summands)
    values, sums = values.take(first, axis=0), sums.reshape(len(first), -1)
    seen = observed(values)
    if not (seen.all() and sums[:, 0].all()):
        used = seen.any(axis=1) & (sums[:, 0] > 0)
        values, sums = values[used], sums[used]
    totals = sums[:, 0]
    if rows.meaning is Meaning.REPEATS or not len(totals):
        return values, np.rint(totals), None, 1
    squares = sums[:, 1]
    overall = WeightSums(totals.sum(), largest * np.sqrt(squares.sum()), are_whole=False)
    unit = overall.total / overall.size(rows.meaning)
    if rows.meaning is Meaning.FRACTIONS:
        return values, totals / unit, None, unit
    return values, totals / unit, squares * (largest / unit) ** 2, 1


def collapsed(family: Family, values: Array, rows: WeightedRows) -> Sample:
    """Of the ``values`` that a fitted family has made of these rows."""
    values, repeats, squares, unit = counted_rows(values, family.observed, rows)
    return Sample(family, values, repeats, rows.meaning, unit, squares)
