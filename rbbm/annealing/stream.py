"""Data of any size: held in memory if it is small, and otherwise read again for each pass."""

import math
from functools import cached_property

from numpy.typing import ArrayLike

from rbbm.annealing.cells import MAX_CELL_DIMENSION, Cells, finest_cells
from rbbm.annealing.data import SearchData
from rbbm.kernels import gather
from rbbm.kernels.checks import Spheres
from rbbm.kernels.extent import Extent, extent_of
from rbbm.kernels.rows import Rows, Source
from rbbm.kernels.sources import weight_sums, weighted_source
from rbbm.kernels.weights import Meaning, Weights

# A search takes about a dozen times the memory of its rows while it is built and searched.
MAX_HELD_ROWS = 2**18
_MAX_HELD_VALUES = 2**20
SAMPLE_ROWS = 2**13
_WITNESSES = 2048


class StreamedData(SearchData):
    """Data that is not held. Sums run over all of it, and the rows on show are a random sample.

    ``sample`` is those rows as a data set of their own size.
    """

    min_gain_per_cluster = 1e-4  # about the threshold of a cluster in the largest data that is held

    def __init__(
        self, source: Source, extent: Extent, sample: SearchData, n: float, meaning: Meaning
    ) -> None:
        self.X, self.counts, self.shares = sample.X, sample.counts, sample.shares
        self.sample, self.source, self.extent = sample, source, extent
        self.n = n
        self.d, self.n_threads, self.n_passes = sample.d, source.n_threads, 0
        self.is_sample, self.is_distribution = meaning is Meaning.REPEATS, False
        self.least_share = max(extent.least, 1e-200 * extent.largest) / source.total
        # Each trial costs many passes, so none is made for a gain that noise could promise.
        self.min_move_gain = 2 * (1 + self.d + math.log(self.n)) / self.n
        self.rounding_step = sample.rounding_step

    @property
    def held(self) -> SearchData:
        return self.sample

    @cached_property
    def cells(self) -> Cells | None:
        if self.d > MAX_CELL_DIMENSION:
            return None
        self.n_passes += 1
        return finest_cells(self.source, self.X, self.magnitude)

    def rows_for_births(self, mixture: Spheres) -> SearchData:
        """The rows that the mixture explains worst, with their shares of the whole.

        They give a lower bound on G, which a sample does not: any peak of it is real.
        """
        self.n_passes += 1
        rows, weights = gather.least_likely(self.source, mixture, _WITNESSES)
        worst = SearchData(rows, weights, self.n_threads)
        worst.shares = worst.shares * (float(weights.sum()) / self.source.total)
        return worst


def _distinct_rows(source: Source, most: int, n: float) -> SearchData | None:
    table = gather.tallied(source, lambda X, weights: (X, weights[:, None]), most)
    if table is None:
        return None
    return SearchData(table[0], table[1][:, 0], source.n_threads, n)


def draw_sample(source: Source, extent: Extent, wanted: int, n: float) -> SearchData:
    """Where a few heavy rows take nearly all the draws, there are more draws, to reach the rest."""
    n_draws, least = float(wanted), max(extent.least, 1e-200 * extent.largest)
    rows, draws = gather.sampled(source, n_draws)
    size = min(float(draws.sum()), n)
    while 8 * len(rows) < wanted and n_draws * least < source.total:
        n_draws *= 8
        rows, draws = gather.sampled(source, n_draws)
    return SearchData(rows, draws * (size / float(draws.sum())), source.n_threads, size)


def load(
    X: ArrayLike, weights: Weights, n_threads: int | None, hold: bool = False
) -> tuple[SearchData, Meaning]:
    """A ``StreamedData`` if X has too many distinct rows to hold, unless ``hold`` insists."""
    source = weighted_source(X, weights, n_threads)
    meaning = weights.meaning(sums := weight_sums(source, weights))
    (n_rows, d), n = source.shape, sums.size(meaning)
    most = n_rows if hold else min(n_rows, MAX_HELD_ROWS, max(_MAX_HELD_VALUES // (1 + d), 4096))
    if n_rows == most and isinstance(source, Rows):
        return SearchData(source.X, source.weights, n_threads, n), meaning
    extent = extent_of(source)
    if n_rows == most:
        held = _distinct_rows(source, most, n)
        assert held is not None
        return held, meaning
    sample = draw_sample(source, extent, min(SAMPLE_ROWS, most), n)
    # Few distinct rows show as repeats in the sample, and a few heavy rows as a small sample.
    few = len(sample.X) < 0.95 * min(SAMPLE_ROWS, most)
    held = _distinct_rows(source, most, n) if few else None
    return held or StreamedData(source, extent, sample, n, meaning), meaning
