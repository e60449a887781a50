"""The data of a fit: checked once, and collapsed to their distinct rows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.families.base import Family
from rbbm.families.table import Table
from rbbm.kernels.checks import Array, check_weights
from rbbm.kernels.ties import copied_rows
from rbbm.kernels.weights import Meaning, Weights, WeightSums


@dataclass(frozen=True, eq=False)
class Sample:
    """The distinct rows that have a positive weight and tell anything, sorted.

    The form is canonical: no result can depend on the order of the rows, on whether repeats were
    written out, or on empty rows.
    """

    family: Family  # as it has learnt from the data
    values: Array  # (m, ·)
    repeats: Array  # (m,), the summed weights, on a scale on which they count rows
    meaning: Meaning = Meaning.REPEATS
    unit: float = 1  # The factor from these repeats to those of the reported log-likelihood.
    squares: Array | None = None  # (m,), the summed squares of design weights, on the same scale.

    def take(self, rows: NDArray[np.intp]) -> "Sample":
        squares = None if self.squares is None else self.squares[rows]
        return replace(self, values=self.values[rows], repeats=self.repeats[rows], squares=squares)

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
        """What a log-likelihood has beyond a *height*, which is all that the kernels compute."""
        return float((self.repeats * self.log_base).sum())

    @cached_property
    def positions(self) -> Array:
        return self.family.positions(self.values)

    @cached_property
    def _columns_are_linked(self) -> bool:
        seen = self.family.observed(self.values)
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
        return self.family.unidentified(self.values, k)

    def overcounted(self) -> str | None:
        """Why the repeats may not be independent rows, as a choice of size takes them to be."""
        if self.meaning is Meaning.DESIGN:
            return None
        return None if self.family.bounded else copied_rows(self.values, self.n)


class RowWeights(NamedTuple):
    """Checked weights. Where a row stands for several, it has the sum of theirs."""

    values: Array
    meaning: Meaning
    norms: Array  # The root of the sum of their squares, which for one row is its weight.

    @classmethod
    def of(cls, weights: Weights, table: Table) -> "RowWeights":
        values = np.ones(len(table))
        if weights.values is not None:
            values = check_weights(weights.values, len(table), weights.name)
            table.check_order(weights.values, weights.name)
        return cls(values, weights.meaning(WeightSums.of(values)), values)


def refuse_other_roles(family: Family, roles: Iterable[str]) -> None:
    for role in set(roles) - set(family.roles):
        raise ValueError(f"the {family.name} family takes no {role}")


def sample_of(family: Family, table: Table, weights: RowWeights | None = None) -> Sample:
    weights = weights or RowWeights.of(Weights(), table)
    refuse_other_roles(family, table.known)
    family = family.fitted_to(table, weights.values)
    values = family.encode(family.read(table.blanked(weights.values == 0)))
    sample = collapsed(family, values, weights)
    table.select(family.columns).refuse_empty(family.observed(sample.values))
    return sample


def collapsed(family: Family, values: Array, weights: RowWeights) -> Sample:
    """Of rows that a fitted family has encoded."""
    largest = float(weights.values.max())  # On this scale the squares cannot overflow.
    columns = np.column_stack([weights.values, (weights.norms / largest) ** 2])
    rows, sums = distinct_rows(values, columns)
    used = family.observed(values[rows]).any(axis=1) & (sums[:, 0] > 0)
    values, totals, squares = values[rows[used]], sums[used, 0], sums[used, 1]
    if weights.meaning is Meaning.REPEATS or not used.any():
        return Sample(family, values, np.rint(totals))
    overall = WeightSums(totals.sum(), largest * np.sqrt(squares.sum()), are_whole=False)
    unit = overall.total / overall.size(weights.meaning)
    if weights.meaning is Meaning.FRACTIONS:
        return Sample(family, values, totals / unit, Meaning.FRACTIONS, unit)
    return Sample(family, values, totals / unit, Meaning.DESIGN, 1, squares * (largest / unit) ** 2)


def distinct_rows(values: Array, weights: Array) -> tuple[NDArray[np.intp], Array]:
    """The index of one of each kind of row, in lexicographic order, and the kinds' weights."""
    # One integer for each row sorts many times faster than rows do.
    keys, size, n = np.zeros(len(values), np.int64), 1, len(values)
    for column in values.T:
        if 0 <= column.min() <= column.max() < 2**31 and (column == np.floor(column)).all():
            codes = column.astype(np.int64)
        else:
            codes = np.unique(column, return_inverse=True)[1]
        if size * (levels := int(codes.max()) + 1) >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            if (size := len(distinct)) == n:
                break
        keys, size = keys * levels + codes, size * levels
    if size * n < 2**63:  # with its index in the key, a row needs no argsort
        keys, order = np.divmod(np.sort(keys * n + np.arange(n)), n)
    else:
        order = keys.argsort(kind="stable")
        keys = keys[order]
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    return order[firsts], np.add.reduceat(weights[order], firsts)
