"""Data that are too large to hold, and are read again for each pass."""

import math
from dataclasses import replace

from rbbm.annealing.data import SearchData
from rbbm.annealing.distinct_rows import NEGLIGIBLE_WEIGHT, DistinctRows
from rbbm.kernels import gather
from rbbm.kernels.checks import Spheres
from rbbm.kernels.extent import Extent
from rbbm.kernels.rows import Source

SAMPLE_ROWS = 2**13
_WORST_ROWS = 2048  # New clusters are sought among this many rows of the lowest density.


class StreamedData(SearchData):
    """Sums run over the whole of ``source``, and ``rows`` are a random sample of it."""

    # This is about what a cluster must gain in the largest data set that is held in memory.
    min_gain_per_cluster = 1e-4
    can_be_summarised = False

    def __init__(
        self, source: Source, extent: Extent, sample: DistinctRows, n: float, has_whole_counts: bool
    ) -> None:
        # Here the sample stands for all n rows. As ``in_memory`` it has its own, smaller size.
        counts = sample.shares * n
        super().__init__(replace(sample, counts=counts, n=n, has_whole_counts=has_whole_counts))
        self._source, self._extent, self._sample = source, extent, SearchData(sample)
        # Each trial costs many passes, so none is made for a gain that chance could explain.
        self.min_move_gain = 2 * (1 + self.d + math.log(n)) / n

    @property
    def source(self) -> Source:
        return self._source

    @property
    def extent(self) -> Extent:
        return self._extent

    @property
    def least_share(self) -> float:
        return _least_weight(self.extent) / self.source.total

    @property
    def rounding_step(self) -> float:
        return self._sample.rounding_step

    @property
    def in_memory(self) -> SearchData:
        return self._sample

    def rows_for_births(self, mixture: Spheres) -> SearchData:
        """The rows that the mixture explains worst, with their shares of the whole.

        Their gradient function is a lower bound on that of all the rows, so each of its peaks is
        real. A peak in a random sample may be due to chance.
        """
        X, weights = gather.least_likely(self.read(), mixture, _WORST_ROWS)
        worst = DistinctRows.of(X, weights, self.n_threads)
        fraction = float(weights.sum()) / self.source.total
        return SearchData(replace(worst, shares=worst.shares * fraction))


def _least_weight(extent: Extent) -> float:
    return max(extent.least, NEGLIGIBLE_WEIGHT * extent.largest)


def draw_sample(source: Source, extent: Extent, n_rows: int, n: float) -> DistinctRows:
    """About ``n_rows`` rows, drawn in proportion to their weights, from data of sample size n."""
    n_draws = float(n_rows)
    X, draws = gather.sampled(source, n_draws)
    size = min(float(draws.sum()), n)
    # If a few heavy rows take nearly all the draws, it takes more draws to reach the others.
    while 8 * len(X) < n_rows and n_draws * _least_weight(extent) < source.total:
        n_draws *= 8
        X, draws = gather.sampled(source, n_draws)
    return DistinctRows.of(X, draws * (size / float(draws.sum())), source.n_threads, size)
