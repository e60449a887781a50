"""What a fitted mixture says of new rows, of which there may be any number."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rbbm.data.dataset import Dataset, Known, WeightedRows, added, block_rows, prepare
from rbbm.data.table import Flags, Table, table_of
from rbbm.diagnostics import InputError
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.kernels.checks import Array
from rbbm.kernels.frames import is_dask
from rbbm.kernels.weights import Weights
from rbbm.mixture.encoding import refuse_other_roles
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Output, per_row
from rbbm.mixture.units import distinct_subjects, subject_of, units_of


class Unseen(NamedTuple):
    """What is needed to score a row with an outcome that no row of the fit had.

    The fit gives such a row the probability 0. But it is rare, not impossible, so an outcome that
    had no event counts as if it had half of one.
    """

    theta: Array  # The fit's, with half an event in the place of none.
    n: float  # A new answer has the probability of half a row among these.


@dataclass(frozen=True, eq=False)
class Predictor:
    """A fitted mixture without any row of the data, so that it can be sent to Dask's workers."""

    family: Family
    estimate: Estimate
    names: tuple[Hashable, ...]
    named: bool  # Whether the names are a frame's, and not positions.
    unseen: Unseen | None = None  # A model of format version 1 has none.
    n_threads: int | None = None
    owner: str = "the model"  # What an error calls it.

    def prepare(self, X: ArrayLike, known: Known, weights: Weights | None = None) -> Dataset:
        """X as a data set whose columns are named as in the fit."""
        dataset = prepare(X, weights, known, self.n_threads)
        self.refuse_other_roles(known)
        if dataset.named and (self.named or {*dataset.names} == {*self.names}):
            return dataset
        d = len(self.names)
        if len(dataset.names) == d:
            return replace(dataset, names=self.names)
        if dataset.X.ndim == 1:
            raise InputError(f"Reshape your data: X must have shape (n_rows, {d})")
        raise InputError(
            f"X has {len(dataset.names)} features, but {self.owner} is expecting {d} features as "
            "input"
        )

    def refuse_other_roles(self, known: Known) -> None:
        refuse_other_roles(self.family, [role for role, x in known.items() if x is not None])

    def on(self, rows: WeightedRows) -> tuple["Predictor", Array]:
        """The values of these rows, with a predictor that holds the records of any subjects."""
        units = units_of(self.family, replace(rows, weights=np.ones(len(rows.table))))
        return replace(self, family=units.family), units.values[units.of_rows]

    def values(self, table: Table) -> Array:
        return self.family.encode(self.family.read(table))

    def per_row(self, output: Output, values: Array) -> NDArray[Any]:
        family, estimate, n_threads = self.family, self.estimate, self.n_threads
        if subject_of(family) is not None:  # Each subject is evaluated once for all its rows.
            distinct, of_rows = distinct_subjects(family, values)
            return np.asarray(per_row(output, family, distinct, estimate, n_threads)[of_rows])
        out = per_row(output, family, values, estimate, n_threads)
        if output != "log_density" and optional.has_zeros(family, estimate.theta):
            # A row that every component rules out takes the limit as the zeros are approached. A
            # chart's theta lies just off the boundary, and so gives that limit.
            lost = np.isinf(per_row("log_density", family, values, estimate, n_threads))
            if lost.any():
                inside = estimate._replace(theta=family.chart(estimate.theta).theta)
                out[lost] = per_row(output, family, values[lost], inside, n_threads)
        return out

    @property
    def smoothed(self) -> "Predictor":
        """With half an event in the place of none, so that no component rules a row out."""
        if self.unseen is None:
            return self
        return replace(self, estimate=self.estimate._replace(theta=self.unseen.theta))

    def log_density(self, values: Array) -> Array:
        return self.per_row("log_density", values)

    def scores(self, table: Table) -> tuple[Array, Flags]:
        """Each row's log density, with what is ``unseen`` allowed for, and whether it has data."""
        n_new = np.zeros(len(table))
        if self.unseen:
            new = optional.new_answers(self.family, table)
            table = table.with_missing(new)
            n_new += np.sum(list(new.values()), axis=0)
        values = self.values(table)
        logs = self.log_density(values)
        if self.unseen:
            ruled_out = np.isneginf(logs)
            if ruled_out.any():
                logs[ruled_out] = self.smoothed.log_density(values[ruled_out])
            logs += n_new * np.log(0.5 / (self.unseen.n + 1))
        return logs, self.family.observed(values).any(axis=1) | (n_new > 0)

    def responsibilities(self, values: Array) -> Array:
        return self.per_row("responsibilities", values)

    def labels(self, values: Array) -> NDArray[np.intp]:
        labels = self.per_row("labels", values)
        return np.where(labels < self.estimate.k, labels, -1)

    def shares(self, values: Array) -> Array:
        """The responsibilities, with NaN for a row that the prior rules out."""
        possible = np.isfinite(self.per_row("log_density", values))
        return np.where(possible[:, None], self.per_row("responsibilities", values), np.nan)

    @property
    def _block_rows(self) -> int:
        k, width = self.estimate.theta.shape
        return block_rows(max(self.family.kernel(1).n_columns, k), k * width)

    def _is_read_at_once(self, dataset: Dataset) -> bool:
        return not is_dask(dataset.X) and dataset.n_rows <= 2 * self._block_rows

    def each_row(
        self,
        work: Callable[["Predictor", Array], NDArray[Any]],
        dataset: Dataset,
        columns: tuple[int, ...] = (),
        dtype: DTypeLike = float,
    ) -> NDArray[Any]:
        """``work`` on the encoded rows, with a result of these ``columns`` for each."""
        if subject_of(self.family) is not None:  # A subject's rows may lie in any block.
            return work(*self.on(dataset.whole))
        return self.each_table(
            lambda own, table: work(own, own.values(table)), dataset, columns, dtype
        )

    def each_unit(self, work: Callable[["Predictor", Array], Array], dataset: Dataset) -> Array:
        """``each_row``, but with one number for each subject if there are any."""
        if subject_of(self.family) is None:
            return self.each_row(work, dataset)
        own, values = self.on(dataset.whole)
        return work(own, distinct_subjects(own.family, values)[0])

    def each_table(
        self,
        work: Callable[["Predictor", Table], NDArray[Any]],
        dataset: Dataset,
        columns: tuple[int, ...] = (),
        dtype: DTypeLike = float,
    ) -> NDArray[Any]:
        """``work`` on the data set as one table, or on each of its blocks."""
        if self._is_read_at_once(dataset):
            return work(self, dataset.whole.table)
        one = replace(self, n_threads=1)
        return dataset.per_row(lambda table: work(one, table), columns, dtype, self._block_rows)

    def _score_sums(self, rows: WeightedRows) -> list[Any]:
        logs, has_data = self.scores(rows.table)
        used = has_data & (rows.weights > 0)
        return [(logs[used] * rows.weights[used]).sum(), rows.weights[used].sum()]

    def score(self, dataset: Dataset) -> float:
        """The mean log-likelihood of the rows that have any data."""
        if self._is_read_at_once(dataset):
            total, size = self._score_sums(dataset.whole)
        else:
            total, size = dataset.reduce(
                replace(self, n_threads=1)._score_sums, added, self._block_rows
            )
        if not size:
            raise InputError("no row has any data")
        return float(total / size)

    def imputed(self, table: Table) -> dict[Hashable, NDArray[Any]]:
        """For each column that the family models, the best guess at its missing cells."""
        own = self.family.read(table)
        responsibilities = self.responsibilities(self.family.encode(own))
        guesses = self.family.expected(own, self.estimate.theta, responsibilities)
        return dict(zip(self.family.columns, guesses, strict=True))

    def drawn(
        self, n: int, known: Known, rng: np.random.Generator
    ) -> tuple[Table, NDArray[np.intp]]:
        """n new rows, and the component of each. Noise is −1."""
        names = self.family.columns
        blank = replace(table_of(np.zeros((n, len(names))), **known), names=names)
        refuse_other_roles(self.family, blank.known)
        labels = rng.choice(len(self.estimate.roots), n, p=self.estimate.weights)
        columns = self.family.draw(self.family.read(blank), self.estimate.theta, labels, rng)
        table = Table(columns, names).select([name for name in self.names if name in set(names)])
        return table, np.where(labels < self.estimate.k, labels, -1)
