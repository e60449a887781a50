"""Counts of several outcomes, with a column for each.

A row's values are its d counts, d flags for the missing cells, and the *rest*: how many of its
trials fell in the missing cells, or −1 if that is not known.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.table import Columns, Flags, Table
from rbbm.families.base import Source
from rbbm.families.chart import Chart, differenced_curvature
from rbbm.families.conjugate import ConjugateForm
from rbbm.families.counts import checked_counts, log_coefficients, whole_trials
from rbbm.families.proportions import Proportions
from rbbm.kernels.checks import Array


@dataclass(frozen=True, repr=False)
class Multinomial(Proportions):
    """f(x) = Multinomial(x | Σx, p), over all the columns. Its parameter is "probability", (k, d).

    In a row with missing cells and no known total, the others are multinomial given their own.

    Parameters
    ----------
    trials : str, int or None
        The rows' totals. They make more of a row with missing cells, and ``sample`` needs them.

    Examples
    --------
    >>> import rbbm
    >>> words = [[2, 9, 39], [3, 11, 36], [31, 14, 5], [29, 16, 5]]
    >>> model = rbbm.Mixture(rbbm.families.Multinomial(), 2).fit(words)
    >>> sorted(model.parameters_["probability"].round(2).tolist())
    [[0.05, 0.2, 0.75], [0.6, 0.3, 0.1]]
    """

    name = "multinomial"
    roles = ("trials",)

    trials: Source = None

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        if len(table.names) < 2:
            raise ValueError("a multinomial needs a column for each of at least 2 outcomes")
        totals = checked_counts(table).sum(axis=1)
        common = np.unique(totals[~np.isnan(totals)])
        return {
            "outcomes": [len(table.names)],
            "missing": bool(np.isnan(totals).any()),
            "total": float(common[0]) if len(common) == 1 else None,
        }

    def encode(self, table: Table) -> Array:
        counts, rest = checked_counts(table), np.full(len(table), -1.0)
        gone, seen = np.isnan(counts), np.nansum(counts, axis=1)
        if "trials" in table.known:
            totals = np.where(gone.all(axis=1), 0, table.beside("trials")[:, 0])
            rest = np.where(np.isnan(totals), -1, totals - seen)
            wrong = (totals < seen) | (rest > np.floor(rest)) | ((rest > 0) & ~gone.any(axis=1))
            if wrong.any():
                row = np.flatnonzero(wrong)[0]
                table.fail(row, 0, f"the counts sum to {seen[row]:.0f}, of {totals[row]:g} trials")
        return np.column_stack([np.nan_to_num(counts), gone, rest])

    def observed(self, values: Array) -> Flags:
        told = super().observed(values) | (values[:, -1:] > 0)
        return np.asarray((values[:, self.ends[0] : -1] == 0) & told)

    def log_base(self, values: Array) -> Array:
        counts = np.column_stack([values[:, : self.ends[0]], np.maximum(values[:, -1], 0)])
        return log_coefficients(counts, self.ends + 1)

    def kernel(self, k: int) -> native.Kernel:
        return native.Truncated(k, self.ends[0], len(self.shared), self.ends)

    def chart(self, theta: Array) -> Chart:
        chart = super().chart(theta)
        if not self.learnt["missing"]:
            return chart
        return replace(chart, curvature=partial(differenced_curvature, chart, shared=self.shared))

    def conjugate(self, values: Array, repeats: Array) -> ConjugateForm | None:
        return None if self.learnt["missing"] else super().conjugate(values, repeats)

    def moments(self, values: Array) -> Array:
        return np.where(self.observed(values).all(axis=1), super().moments(values), 0)

    def parameters(self, theta: Array) -> dict[str, Array]:
        return {"probability": self.probabilities(theta)}

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        table = replace(table, known={"trials": self.learnt["total"], **table.known})
        return list(rng.multinomial(whole_trials(table)[:, 0], self.probabilities(theta)[labels]).T)

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        counts, gone, rest = np.split(values, [self.ends[0], -1], axis=1)
        # Without a known total, the trials are drawn only among the cells that were observed.
        is_excluded = (gone == 1) & (rest < 0)
        chances = self.probabilities(np.where(is_excluded, 0, theta[labels] + native.EDGE))
        totals = counts.sum(axis=1) + np.maximum(rest[:, 0], 0)
        drawn = rng.multinomial(totals.astype(np.int64), chances)
        rest = np.where(rest < 0, rest, (drawn * gone).sum(axis=1, keepdims=True))
        return np.hstack([drawn * (1 - gone), gone, rest])

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        values, p = self.encode(table), self.probabilities(theta)
        counts, gone, rest = np.split(values, [self.ends[0], -1], axis=1)
        # The known total is that of the missing cells if there is a rest, and else of the others.
        in_total = np.where(rest < 0, gone == 0, gone == 1)
        chance_of_total = np.maximum(in_total @ p.T, 1e-300)
        totals = np.where(rest < 0, counts.sum(axis=1, keepdims=True), rest)
        return list(((responsibilities / chance_of_total) @ p * totals).T)
