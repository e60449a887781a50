"""Rows that are too many to hold, and the likelihood that reads them again for each pass.

A ``Stream`` holds a sample of the rows, and can add up any function of a block over all of them.
A ``StreamedLikelihood`` takes its E steps that way, so EM and Newton's method work on it unchanged.
``selection/streamed.py`` decides which mixtures are worth such passes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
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
from rbbm.mixture.likelihood import Expectation, Likelihood
from rbbm.mixture.sample import Sample

# The worst rows join the sample, so they are limited to this many, and to a quarter of it.
_MOST_WORST_ROWS = 2048


class EncodedRows(NamedTuple):
    """Encoded rows, each with the repeats that it stands for and its place in the whole."""

    values: Array
    repeats: Array
    places: NDArray[Any]

    def completed_by(self, other: "EncodedRows") -> "EncodedRows":
        """These rows, and those of the ``other`` that are not among them."""
        rest = ~np.isin(other.places, self.places)
        return EncodedRows(
            np.concatenate([self.values, other.values[rest]]),
            np.concatenate([self.repeats, other.repeats[rest]]),
            np.concatenate([self.places, other.places[rest]]),
        )


def _encoded(unit: float, has_empty_rows: bool, family: Family, part: WeightedRows) -> EncodedRows:
    values = np.ascontiguousarray(family.encode(family.read(part.table)))
    rows = EncodedRows(values, part.weights / unit, part.places)
    if has_empty_rows:  # A row with no data would only slow EM.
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
    drawn: EncodedRows  # A random sample, with the extreme rows added.
    _dataset: Dataset
    _encode: Callable[[Family, WeightedRows], EncodedRows]

    @property
    def n_threads(self) -> int | None:
        return self._dataset.n_threads

    def for_family(self, family: Family, values: Array) -> "Stream":
        """For a family with the same base, which has encoded the drawn rows as these values."""
        return replace(self, family=family, drawn=self.drawn._replace(values=values))

    def _reduce(self, work: Callable[[EncodedRows], Any], fold: Any, row_cost: int) -> Any:
        encode = partial(self._encode, self.family)
        size = block_rows(self.drawn.values.shape[1], row_cost)
        return self._dataset.reduce(lambda part: work(encode(part)), fold, size)

    def total(self, work: Callable[[Sample], list[Any]], row_cost: int) -> list[Any]:
        """One pass: each entry of ``work``, added over the blocks in their order.

        ``work`` is sent to Dask's workers, so it must not refer to the stream.
        """
        family, meaning = self.family, self.meaning

        def on_block(rows: EncodedRows) -> list[Any]:
            squares = rows.repeats**2 if meaning is Meaning.DESIGN else None
            return work(Sample(family, rows.values, rows.repeats, meaning, squares=squares))

        return list(self._reduce(on_block, added, row_cost))

    def worst_rows(self, family: Family, estimate: Estimate, row_cost: int) -> EncodedRows:
        """The rows that have the lowest density under a mixture, from one pass."""
        size = min(_MOST_WORST_ROWS, len(self.drawn.repeats) // 4)

        def on_block(rows: EncodedRows) -> gather.Tally:
            likelihood = Likelihood(family, Sample(family, rows.values, rows.repeats), 1)
            log_density = likelihood.per_row("log_density", estimate)
            log_density[rows.repeats == 0] = np.inf
            beside = np.column_stack([log_density, rows.repeats, rows.places])
            return gather.lowest(size, (rows.values, beside))

        fold = partial(reduce, partial(gather.lowest, size))
        values, beside = self._reduce(on_block, fold, row_cost)
        _, repeats, places = beside.T
        used = repeats > 0
        return EncodedRows(values[used], repeats[used], places[used])

    def sample(self, drawn: EncodedRows, n: float) -> Sample:
        """The sample of these rows, with their repeats scaled to sum to n."""
        rows, repeats = distinct_rows(drawn.values, drawn.repeats)
        scaled = repeats * (n / repeats.sum())
        return Sample(self.family, drawn.values[rows], scaled, self.meaning, self.unit)


def stream_of(dataset: Dataset, family: Family, values: Array, drawn: WeightedRows) -> Stream:
    """One pass checks every cell. ``values`` are those of the ``drawn`` rows."""
    unit = dataset.source.total / dataset.n

    def on_block(block: WeightedRows) -> list[Any]:
        rows = _encoded(unit, True, family, block)
        constant = rows.repeats @ family.log_base(rows.values)
        return [rows.repeats.sum(), constant, int((rows.repeats == 0).sum())]

    n, constant, n_empty = dataset.reduce(on_block, added, block_rows(values.shape[1]))
    seen = family.observed(values)
    drawn.table.select(family.columns).refuse_empty(seen)
    used = seen.any(axis=1)
    return Stream(
        family,
        float(n),
        float(constant),
        dataset.meaning,
        unit if dataset.meaning is Meaning.FRACTIONS else 1,
        EncodedRows(values[used], drawn.weights[used] / unit, drawn.places[used]),
        dataset,
        partial(_encoded, unit, n_empty > 0),
    )


@dataclass(frozen=True, eq=False)
class StreamedLikelihood(Likelihood):
    """Its E steps and derivatives use the whole ``stream``. Elsewhere its ``sample`` stands in."""

    stream: Stream = field(kw_only=True)
    _last_second_order: dict[bytes, list[Array]] = field(default_factory=dict, init=False)

    def row_cost(self, k: int) -> int:
        """The multiply-adds of one EM step, for each row."""
        return self.step_cost(k) // len(self.sample.repeats)

    def _e_step(
        self, roots: Array, theta: Array, responsibilities: Array | None = None
    ) -> list[Any]:
        assert responsibilities is None
        (expectation,) = e_steps([(self, Estimate(roots, theta))])
        return list(expectation)

    def second_order(self, estimate: Estimate, chart: Chart, places: Any) -> list[Array]:
        """The last result is kept, since a climb, the NIC and the sandwich all need the same."""
        family, k = self.family, estimate.k

        def work(rows: Sample) -> list[Array]:
            return Likelihood(family, rows, 1).second_order(estimate, chart, places)

        key = estimate.roots.tobytes() + estimate.theta.tobytes()
        if key not in self._last_second_order:
            self._last_second_order.clear()
            cost = 2 * self.row_cost(k) + family.n_parameters(k) ** 2
            self._last_second_order[key] = self.stream.total(work, cost)
        return [sums.copy() for sums in self._last_second_order[key]]

    def _climb(self, estimate: Estimate, responsibilities: Array | None = None) -> native.Climb:
        e_step = partial(self._e_step, responsibilities=responsibilities)
        return native.Climb(self._passes(estimate, slice(1)), e_step)

    def m_step(self, estimate: Estimate, expectation: Expectation) -> Estimate | None:
        """The M step that follows this E step, or None if its result is degenerate or invalid."""
        climb = native.Climb(self._passes(estimate, slice(1)), lambda *_: list(expectation))
        parameters = climb.steps(estimate.roots, estimate.theta, 1)
        if parameters is None:
            return None
        after = Estimate(*parameters)
        return None if self.is_degenerate(after) else after


def totals_of_each(
    fits: Sequence[tuple[StreamedLikelihood, Estimate]],
    work: Callable[[Likelihood, Estimate], list[Any]],
) -> list[Any]:
    """The sums of ``work`` for each mixture in turn, in one list, from one pass."""
    # The work is sent to Dask's workers, so it refers to the families and not to the stream.
    mixtures = [(likelihood.family, estimate) for likelihood, estimate in fits]

    def on_block(rows: Sample) -> list[Any]:
        sums = []
        for family, estimate in mixtures:
            sums += work(Likelihood(family, rows, 1), estimate)
        return sums

    cost = sum(likelihood.row_cost(estimate.k) for likelihood, estimate in fits)
    first_likelihood, _ = fits[0]
    return first_likelihood.stream.total(on_block, cost)


def e_steps(fits: Sequence[tuple[StreamedLikelihood, Estimate]]) -> list[Expectation]:
    """An E step for each mixture, from one reading of the stream."""
    sums = totals_of_each(fits, lambda likelihood, estimate: list(likelihood.e_step(estimate)))
    width = len(Expectation._fields)
    return [Expectation(*sums[start : start + width]) for start in range(0, len(sums), width)]
