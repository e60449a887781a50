"""What a fitted mixture says of new rows, of which there may be any number."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from rbbm.families.base import Family
from rbbm.families.table import Flags, Table, table_of
from rbbm.kernels.checks import Array
from rbbm.kernels.frames import as_pandas, is_dask
from rbbm.kernels.labelled import column_labels
from rbbm.kernels.weights import Weights
from rbbm.mixture.blocks import Blocks, Part, added, block_rows, is_divisible, is_flat
from rbbm.mixture.likelihood import Output, Point, per_row
from rbbm.mixture.sample import RowWeights, refuse_other_roles

Known = Mapping[str, ArrayLike | None]


class Unseen(NamedTuple):
    """What scores a row with something that the fit never saw, and gives the probability 0.

    Such a row is rare, not impossible, so whatever had no event counts as if it had half of one.
    """

    theta: Array  # The fit's, with half an event in the place of none.
    n: float  # A new answer has the probability of half a row among these.


@dataclass(frozen=True, eq=False)
class Predictor:
    """It holds no row of the data, so it can be sent to Dask's workers."""

    family: Family
    point: Point
    names: tuple[Hashable, ...]
    named: bool  # whether the names are a frame's, and not positions
    n_threads: int | None
    owner: str  # the estimator that an error names
    unseen: Unseen | None = None  # A model of format version 1 has none.

    def _matched(self, X: Any, names: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
        """The ``names`` of X's columns as the fit knows them."""
        if column_labels(X) is not None and (self.named or {*names} == {*self.names}):
            return names
        if len(names) == (d := len(self.names)):
            return self.names
        if is_flat(X):
            raise ValueError(f"Reshape your data: X must have shape (n_rows, {d})")
        raise ValueError(
            f"X has {len(names)} features, but {self.owner} is expecting {d} features as input"
        )

    def table(self, X: ArrayLike, known: Known) -> Table:
        table = table_of(X, **known)
        refuse_other_roles(self.family, table.known)
        return replace(table, names=self._matched(X, table.names))

    def values(self, table: Table) -> Array:
        return self.family.encode(self.family.read(table))

    def per_row(self, output: Output, values: Array) -> NDArray[Any]:
        family, point, n_threads = self.family, self.point, self.n_threads
        out = per_row(output, family, values, point, n_threads)
        if output != "log_density" and family.discrete and not point.theta.all():
            # A row that no component can produce goes by their limits from inside.
            lost = np.isinf(per_row("log_density", family, values, point, n_threads))
            if lost.any():
                inside = point._replace(theta=family.chart(point.theta).theta)
                out[lost] = per_row(output, family, values[lost], inside, n_threads)
        return out

    def log_density(self, values: Array) -> Array:
        return self.per_row("log_density", values)

    def scores(self, table: Table) -> tuple[Array, Flags]:
        """Each row's log density, with what is ``unseen`` allowed for, and whether it has data."""
        n_new = np.zeros(len(table))
        if self.unseen and (new := self.family.new_answers(self.family.read(table))):
            columns = [
                np.where(new[name], np.nan, column) if name in new else column
                for name, column in zip(table.names, table.columns, strict=True)
            ]
            table, n_new = replace(table, columns=columns), np.sum(list(new.values()), axis=0)
        logs = self.log_density(values := self.values(table))
        if self.unseen:
            if (ruled_out := np.isneginf(logs)).any():
                lifted = replace(self, point=self.point._replace(theta=self.unseen.theta))
                logs[ruled_out] = lifted.log_density(values[ruled_out])
            logs += n_new * np.log(0.5 / (self.unseen.n + 1))
        return logs, self.family.observed(values).any(axis=1) | (n_new > 0)

    def responsibilities(self, values: Array) -> Array:
        return self.per_row("responsibilities", values)

    def labels(self, values: Array) -> NDArray[np.intp]:
        labels = self.per_row("labels", values)
        return np.where(labels < len(self.point.theta), labels, -1)

    def shares(self, values: Array) -> Array:
        """The responsibilities, with NaN for a row that the prior rules out."""
        possible = np.isfinite(self.per_row("log_density", values))
        return np.where(possible[:, None], self.per_row("responsibilities", values), np.nan)

    @property
    def _block_rows(self) -> int:
        k, width = self.point.theta.shape
        return block_rows(max(self.family.kernel(1).n_columns, k), k * width)

    def _blocks(self, X: Any, weights: Weights, known: Known) -> Blocks | None:
        """None where X is best read at once."""
        if not is_divisible(X) or not (is_dask(X) or len(X) > 2 * self._block_rows):
            return None
        refuse_other_roles(self.family, [role for role in known if known[role] is not None])
        blocks = Blocks.of(X, weights, known, self.n_threads)
        return blocks.named(self._matched(X, blocks.names))

    def each_row(
        self,
        work: Callable[["Predictor", Array], NDArray[Any]],
        X: ArrayLike,
        known: Known,
        columns: tuple[int, ...] = (),
        dtype: DTypeLike = float,
    ) -> NDArray[Any]:
        """``work`` on X's values, with a result of these ``columns`` for each row."""
        return self.each_table(lambda own, t: work(own, own.values(t)), X, known, columns, dtype)

    def each_table(
        self,
        work: Callable[["Predictor", Table], NDArray[Any]],
        X: ArrayLike,
        known: Known,
        columns: tuple[int, ...] = (),
        dtype: DTypeLike = float,
    ) -> NDArray[Any]:
        """``work`` on X as one table, or on each of its blocks."""
        if (blocks := self._blocks(X := as_pandas(X), Weights(), known)) is None:
            return work(self, self.table(X, known))
        one = replace(self, n_threads=1)
        return blocks.per_row(lambda table: work(one, table), columns, dtype, self._block_rows)

    def _score_sums(self, table: Table, weights: Array) -> list[Any]:
        logs, has_data = self.scores(table.blanked(weights == 0))
        used = has_data & (weights > 0)
        return [(logs[used] * weights[used]).sum(), weights[used].sum()]

    def score(self, X: ArrayLike, weights: Weights, known: Known) -> float:
        """The mean log-likelihood of the rows that have any data."""
        if blocks := self._blocks(X := as_pandas(X), weights, known):
            one = replace(self, n_threads=1)

            def on_block(part: Part) -> list[Any]:
                return one._score_sums(part.table, part.weights)

            total, size = blocks.reduce(on_block, added, self._block_rows)
        else:
            table = self.table(X, known)
            total, size = self._score_sums(table, RowWeights.of(weights, table).values)
        if not size:
            raise ValueError("no row has any data")
        return float(total / size)
