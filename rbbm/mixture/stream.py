"""Rows that are too many to hold, and the likelihood that reads them again for each pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.dataset import Dataset, WeightedRows, added, block_rows
from rbbm.data.distinct import distinct_rows
from rbbm.families.base import Family
from rbbm.families.chart import Chart
from rbbm.kernels import gather
from rbbm.kernels.checks import Array
from rbbm.kernels.weights import Meaning
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.sample import Sample

_MOST_MISFITS = 2048


class Drawn(NamedTuple):
    """Encoded rows, each with the repeats that it stands for and its place in the whole."""

    values: Array
    repeats: Array
    places: NDArray[Any]

    def completed_by(self, other: "Drawn") -> "Drawn":
        """These, which stand for themselves, and the other's rows for the rest."""
        rest = ~np.isin(other.places, self.places)
        return Drawn(*(np.concatenate([a, b[rest]]) for a, b in zip(self, other, strict=True)))


def _encoded(family: Family, unit: float, has_empty_rows: bool, part: WeightedRows) -> Drawn:
    values = np.ascontiguousarray(family.encode(family.read(part.table)))
    rows = Drawn(values, part.weights / unit, part.places)
    if has_empty_rows:  # which would only slow EM
        rows.repeats[~family.observed(values).any(axis=1)] = 0
    return rows


@dataclass(frozen=True, eq=False)
class Stream:
    """The checked rows. ``n``, ``constant``, ``meaning`` and ``unit`` are as in a ``Sample``."""

    family: Family
    n: float
    constant: float
    meaning: Meaning
    unit: float
    drawn: Drawn  # at random, and the extreme rows
    _dataset: Dataset
    _encode: Callable[[WeightedRows], Drawn]

    @property
    def n_threads(self) -> int | None:
        return self._dataset.n_threads

    def _reduce(self, work: Callable[[Drawn], Any], fold: Any, row_cost: int) -> Any:
        encode, size = self._encode, block_rows(self.drawn.values.shape[1], row_cost)
        return self._dataset.reduce(lambda part: work(encode(part)), fold, size)

    def total(self, work: Callable[[Sample], list[Any]], row_cost: int) -> list[Any]:
        """One pass: each entry of ``work``, added over the blocks in their order.

        ``work`` is sent to Dask's workers, so it must not refer to the stream.
        """
        family, meaning = self.family, self.meaning

        def on_block(rows: Drawn) -> list[Any]:
            squares = rows.repeats**2 if meaning is Meaning.DESIGN else None
            return work(Sample(family, rows.values, rows.repeats, meaning, squares=squares))

        return list(self._reduce(on_block, added, row_cost))

    def misfits(self, family: Family, estimate: Estimate, row_cost: int) -> Drawn:
        """The rows that a mixture explains worst."""
        size = min(_MOST_MISFITS, len(self.drawn.repeats) // 4)

        def on_block(rows: Drawn) -> gather.Tally:
            logs = Likelihood(family, Sample(family, *rows[:2]), 1).per_row("log_density", estimate)
            logs[rows.repeats == 0] = np.inf
            return gather.lowest(size, (rows.values, np.column_stack([logs, *rows[1:]])))

        fold = partial(reduce, partial(gather.lowest, size))
        values, rest = self._reduce(on_block, fold, row_cost)
        return Drawn(values[used := rest[:, 1] > 0], rest[used, 1], rest[used, 2])

    def sample(self, drawn: Drawn, n: float) -> Sample:
        """Of these rows, with their repeats scaled to sum to n."""
        rows, repeats = distinct_rows(drawn.values, drawn.repeats)
        scaled = repeats * (n / repeats.sum())
        return Sample(self.family, drawn.values[rows], scaled, self.meaning, self.unit)


def stream_of(dataset: Dataset, family: Family, values: Array, drawn: WeightedRows) -> Stream:
    """One pass checks every cell. ``values`` are those of the ``drawn`` rows."""
    unit = dataset.source.total / dataset.n

    def on_block(block: WeightedRows) -> list[Any]:
        rows = _encoded(family, unit, True, block)
        constant = rows.repeats @ family.log_base(rows.values)
        return [rows.repeats.sum(), constant, int((rows.repeats == 0).sum())]

    n, constant, n_empty = dataset.reduce(on_block, added, block_rows(values.shape[1]))
    drawn.table.select(family.columns).refuse_empty(seen := family.observed(values))
    used = seen.any(axis=1)
    return Stream(
        family,
        float(n),
        float(constant),
        dataset.meaning,
        unit if dataset.meaning is Meaning.FRACTIONS else 1,
        Drawn(values[used], drawn.weights[used] / unit, drawn.places[used]),
        dataset,
        partial(_encoded, family, unit, n_empty > 0),
    )


@dataclass(frozen=True, eq=False)
class Streamed(Likelihood):
    """Its sums and climbs are of all the ``stream``. For the rest, its ``sample`` stands in."""

    stream: Stream = field(kw_only=True)
    _last: dict[bytes, list[Array]] = field(default_factory=dict, init=False)

    def row_cost(self, k: int) -> int:
        return self.cost(k) // len(self.sample.repeats)

    def _sums(self, roots: Array, theta: Array, given: Array | None = None) -> list[Any]:
        assert given is None
        return sums_of_each([(self, Estimate(roots, theta))])[0]

    def second_order(self, estimate: Estimate, chart: Chart, places: Any) -> list[Array]:
        """The last one is kept, since a climb, the NIC and the sandwich all end at one point."""
        family, k = self.family, estimate.k

        def work(rows: Sample) -> list[Array]:
            return Likelihood(family, rows, 1).second_order(estimate, chart, places)

        if (key := estimate.roots.tobytes() + estimate.theta.tobytes()) not in self._last:
            self._last.clear()
            cost = 2 * self.row_cost(k) + family.n_parameters(k) ** 2
            self._last[key] = self.stream.total(work, cost)
        return [sums.copy() for sums in self._last[key]]

    def _climb(self, estimate: Estimate, given: Array | None = None) -> native.Climb:
        return native.Climb(
            self._passes(estimate, slice(1), None), partial(self._sums, given=given)
        )

    def maximised(self, estimate: Estimate, sums: list[Any]) -> Estimate | None:
        """The M step from the point's ``sums``. None if that leaves the family."""
        climb = native.Climb(self._passes(estimate, slice(1), None), lambda *_: sums)
        after = (parts := climb.steps(*estimate[:2], 1)) and Estimate(*parts)
        is_sound = (
            after and self.status(after) == native.Status.VALID and not self.degenerate(after)
        )
        return after if is_sound else None


def of_each(
    fits: Sequence[tuple[Streamed, Estimate]], work: Callable[[Likelihood, Estimate], list[Any]]
) -> list[Any]:
    """The sums of ``work`` for each mixture in turn, from one reading of their stream."""
    light = [(likelihood.family, estimate) for likelihood, estimate in fits]

    def on_block(rows: Sample) -> list[Any]:
        return [
            x for family, estimate in light for x in work(Likelihood(family, rows, 1), estimate)
        ]

    cost = sum(likelihood.row_cost(estimate.k) for likelihood, estimate in fits)
    return fits[0][0].stream.total(on_block, cost)


def sums_of_each(fits: Sequence[tuple[Streamed, Estimate]]) -> list[list[Any]]:
    flat = of_each(fits, lambda likelihood, estimate: list(likelihood.sums(estimate)))
    return [flat[start : start + 3] for start in range(0, len(flat), 3)]
