"""The design matrix of some terms, with orthonormal columns.

With the columns X as the user knows them, and weights that sum to 1, X = Z R, where Z has
orthonormal columns and R is upper triangular. The kernels see only Z, so no fit depends on the
units or the origin of a covariate. ``Design.coefficients`` leads back to X.
"""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import solve_triangular

from rbbm.data.factors import Factor, Levels, State, variables_of
from rbbm.data.formula import Term, Terms
from rbbm.data.table import Flags, Table
from rbbm.diagnostics import InputError
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array

# A step costs the square of the columns for each row and component, so they are limited.
MAX_COLUMNS = 500
# A column is collinear if under this share of its length is left beside those before it.
_COLLINEAR = 1e-9
# A column takes part in a direction if it has this share of the largest part in it.
_TAKES_PART = 1e-3
# The square of a larger number could overflow.
_LARGEST = 1e150

_Column = tuple[str, Array]


def named_by_text(table: Table) -> Table:
    """The table with the text of its names, by which a formula refers to its columns."""
    dtypes: dict[Hashable, Any] = {str(name): own for name, own in table.categoricals.items()}
    return replace(table, names=tuple(map(str, table.names)), categoricals=dtypes)


def column_named(table: Table, variable: str) -> Hashable:
    """The table's own name for a column that a formula names."""
    named_by_text(table).select([variable])
    return next(name for name in table.names if str(name) == variable)


def response_values(table: Table, response: Terms) -> NDArray[Any]:
    """The one factor of a left-hand side. It is missing where its column is."""
    own, text = named_by_text(table).select(response.variables), response.terms[0][0]
    if text in own.names:
        return own.columns[0]
    state: State = {}
    values = Factor(text, own, state, is_learning=True).columns()
    if state or isinstance(values, Levels):
        raise InputError(f"the response {text} must be a column, or a plain function of one")
    is_there = ~np.isnan(own.numbers())
    own.refuse(is_there & ~np.isfinite(values), values, "the transformed response is {}")
    return np.where(is_there, values, np.nan)[:, 0]


def _complete(table: Table, variables: Sequence[str], rows: Flags) -> Table:
    """These rows of the covariates, in which no cell may be missing."""
    import pandas as pd

    own = named_by_text(table).select(variables)
    if own.index is None and not rows.all():
        own = replace(own, index=pd.RangeIndex(len(rows)))  # An error needs the rows' places.
    own = replace(own, known={}) if rows.all() else replace(own, known={}).take(rows)
    for j, column in enumerate(own.columns):
        own.refuse_unusable(j)
        if (is_missing := pd.isna(column)).any():
            reason = "a covariate is missing (NaN): fill it in, or leave the row out"
            own.fail(int(is_missing.argmax()), j, reason)
    # A table takes its length from its first column, and there may be no covariate.
    return replace(own, columns=[*own.columns, np.zeros(rows.sum())], names=(*own.names, None))


def _columns_of(factor: Factor, found: Array | Levels, has_reference: bool) -> list[_Column]:
    if isinstance(found, Levels):
        if has_reference and len(found.levels) == 1:
            raise InputError(f"{factor.text} has only the level {found.levels[0]!r}: leave it out")
        prefix = "T." if has_reference else ""  # This marks a treatment contrast, as in formulaic.
        return [
            (f"{factor.text}[{prefix}{level}]", (found.codes == i).astype(float))
            for i, level in enumerate(found.levels)
            if i or not has_reference
        ]
    if not (is_finite := np.isfinite(found)).all():
        row = int(is_finite.all(axis=1).argmin())
        factor.fail(row, f"{factor.text} is {found[row, is_finite[row].argmin()]}")
    if found.shape[1] == 1:
        return [(factor.text, found[:, 0])]
    return [(f"{factor.text}[{j}]", column) for j, column in enumerate(found.T, 1)]


def _columns(
    terms: Sequence[Term], table: Table, state: State, is_learning: bool
) -> Iterator[list[_Column]]:
    """The named columns of each term.

    A factor of categories loses its reference level if an earlier term already spans the rest of
    its term. For a factor by itself, that is the intercept.
    """
    factors = {text: Factor(text, table, state, is_learning) for term in terms for text in term}
    found = {text: factor.columns() for text, factor in factors.items()}
    categorical = {text for text, own in found.items() if isinstance(own, Levels)}
    by_degree = sorted(terms, key=len)
    n_columns = 0
    for term in terms:
        earlier = [set(other) for other in by_degree[: by_degree.index(term)]]
        each = []
        for text in term:
            rest = set(term) - {text}
            is_spanned = any(rest <= other and other - rest <= categorical for other in earlier)
            each.append(_columns_of(factors[text], found[text], is_spanned))
        n_columns += math.prod(map(len, each))
        if n_columns > MAX_COLUMNS:
            raise InputError(f"with {':'.join(term)}, the design has over {MAX_COLUMNS} columns")
        columns = each[0] if each else [("Intercept", np.ones(len(table)))]
        for others in each[1:]:
            columns = [(f"{a}:{b}", x * z) for b, z in others for a, x in columns]
        yield columns


def _collinear(root: Array, names: Sequence[str]) -> tuple[int, str] | None:
    """The first column that depends on those before it, and in what way."""
    lengths = np.linalg.norm(root, axis=0)
    is_collinear = np.abs(root.diagonal()) <= _COLLINEAR * lengths
    if not is_collinear.any():
        return None
    j = int(is_collinear.argmax())
    parts = np.abs(solve_triangular(root[:j, :j], root[:j, j])) * lengths[:j]
    others = [names[i] for i in np.flatnonzero(parts > _COLLINEAR**0.5 * lengths[j]).tolist()]
    if others in ([], ["Intercept"]):
        return j, f"{names[j]} is the same in every row"
    return j, f"{names[j]} is a linear function of {', '.join(others)}"


def _triangle(matrix: Array) -> Array:
    """R of the QR decomposition. It is square, and has no negative number on its diagonal."""
    root = np.zeros((matrix.shape[1],) * 2)
    root[: len(matrix)] = np.linalg.qr(matrix, mode="r")
    return root * np.where(root.diagonal() < 0, -1, 1)[:, None]


@dataclass(frozen=True, eq=False)
class Design:
    """Its fields are plain data, which a saved model holds."""

    terms: Sequence[Term]
    variables: Sequence[str]
    state: State
    kept: Sequence[int]  # The places of its columns among all those of the terms,
    names: Sequence[str]  # and their names.
    left_out: Mapping[str, str]  # The reason for each of the others.
    n_own: int  # The columns that come before any that the components have in common.
    root: Array  # R
    inverse: Array  # R⁻¹

    @classmethod
    @serial_blas
    def learnt(
        cls,
        table: Table,
        weights: Array,
        own: Terms,
        common: Terms | None = None,
        leaves_out: bool = False,
    ) -> "Design":
        """From the rows of positive weight. A term that is in both sets is a common one.

        A collinear column is refused, unless the design ``leaves_out`` such columns.
        """
        common = common or Terms()
        shared = [set(term) for term in common.terms]
        own_terms = [term for term in own.terms if set(term) not in shared]
        terms = [*own_terms, *common.terms]
        variables = list(dict.fromkeys([*own.variables, *common.variables]))
        state: dict[str, Any] = {}
        each = list(
            _columns(terms, _complete(table, variables, weights > 0), state, is_learning=True)
        )
        n_own = sum(map(len, each[: len(own_terms)]))
        if not n_own:
            raise InputError("there must be an intercept or a term that is each component's own")
        names = [name for columns in each for name, _ in columns]
        shares = weights[weights > 0] / weights.sum()
        matrix = np.array([column for columns in each for _, column in columns]) * np.sqrt(shares)
        if not np.abs(matrix).max() < _LARGEST:
            raise InputError(f"a covariate is over {_LARGEST:g}: give it other units")
        root, kept, left_out = _triangle(matrix.T), list(range(len(names))), {}
        while collinear := _collinear(root, [names[j] for j in kept]):
            j, reason = collinear
            if not leaves_out:
                raise InputError(f"the design is collinear, since {reason}: leave it out")
            left_out[names[kept.pop(j)]] = reason
            root = _triangle(np.delete(root, j, axis=1))
        n_own = sum(j < n_own for j in kept)
        inverse, names = np.triu(np.linalg.inv(root)), [names[j] for j in kept]
        return cls(terms, variables, state, kept, names, left_out, n_own, root, inverse)

    def has_levels(self, variable: str) -> bool:
        """Whether the design takes this column for categories."""
        return any(
            variable in ([text] if text in self.variables else variables_of(text))
            for term in self.terms
            for text in term
            if text in self.state
        )

    def as_data(self) -> dict[str, Any]:
        return dict(vars(self))

    def plain_matrix(self, table: Table, rows: Flags | None = None) -> Array:
        """X, with zeros outside of these ``rows``, whose covariates are not looked at."""
        rows = np.ones(len(table), bool) if rows is None else rows
        matrix = np.zeros((len(self.names), len(table)))
        if rows.any():
            own = _complete(table, self.variables, rows)
            each = _columns(self.terms, own, self.state, is_learning=False)
            columns = [column for of_term in each for _, column in of_term]
            matrix[:, slice(None) if rows.all() else rows] = [columns[j] for j in self.kept]
        return matrix.T

    def matrix(self, table: Table, rows: Flags | None = None) -> Array:
        """Z, likewise."""
        return np.asarray(np.einsum("ij,jk", self.plain_matrix(table, rows), self.inverse))

    def coefficients(self, of_z: Array) -> Array:
        """Those of X, from those of Z. The columns run along the last axis."""
        return np.asarray(of_z @ self.inverse.T)

    def taking_part(self, directions: Array) -> Flags:
        """Which coefficients of X, (k, p), move along any of these directions of Z's, (·, k, p)."""
        parts = np.abs(self.coefficients(directions)) * np.linalg.norm(self.root, axis=0)
        largest = parts.max(axis=(1, 2), keepdims=True)
        return np.asarray((parts > _TAKES_PART * largest).any(axis=0))
