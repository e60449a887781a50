"""From a ``Dataset`` to the data of a search: held in memory if they fit, and else streamed."""

import numpy as np

from rbbm.annealing.data import SearchData
from rbbm.annealing.distinct_rows import DistinctRows
from rbbm.annealing.strategy import HeldStrategy, Strategy, StreamedStrategy
from rbbm.annealing.stream import SAMPLE_ROWS, StreamedData, draw_sample
from rbbm.annealing.wide import projected_if_wide
from rbbm.data.dataset import Dataset, RowLimit
from rbbm.kernels import gather
from rbbm.kernels.checks import as_float64, check_finite
from rbbm.kernels.extent import extent_of
from rbbm.kernels.rows import Rows
from rbbm.kernels.weights import Meaning

# Up to this many distinct rows are held. A search takes about a dozen times their memory.
HELD_DISTINCT = RowLimit(least=4096, most=2**18, cells=2**20)


def load(dataset: Dataset, *, must_hold: bool = False, may_project: bool = True) -> Strategy:
    """The data of the search, with the strategy that suits them.

    With ``must_hold`` they are never streamed. Without ``may_project`` the search keeps the user's
    coordinates, however many they are.
    """
    source = dataset.source
    n_rows, d = source.shape
    most = HELD_DISTINCT.at(1 + d)
    if must_hold or n_rows <= most:
        held = hold(dataset)
    else:
        extent, n_sampled = extent_of(source), min(SAMPLE_ROWS, most)
        sample = draw_sample(source, extent, n_sampled, dataset.n)
        # If the sample has fewer distinct rows than were drawn, the data may have few enough too.
        tally = _tally(dataset, most) if len(sample) < 0.95 * n_sampled else None
        if tally is None:
            are_counts = dataset.meaning is Meaning.REPEATS
            return StreamedStrategy(StreamedData(source, extent, sample, dataset.n, are_counts))
        held = tally
    return HeldStrategy(projected_if_wide(held) if may_project else held)


def hold(dataset: Dataset) -> SearchData:
    """All the rows in memory, however many they are."""
    source = dataset.source
    if isinstance(source, Rows):
        X = as_float64(source.X)
        check_finite(X, "X")
        weights = np.ones(len(X)) if source.weights is None else as_float64(source.weights)
        return SearchData(DistinctRows.of(X, weights, dataset.n_threads, dataset.n))
    # The rows lie in Dask's chunks. This pass refuses NaN and infinity before they are collected.
    extent_of(source)
    tally = _tally(dataset, dataset.n_rows)
    assert tally is not None
    return tally


def _tally(dataset: Dataset, most: int) -> SearchData | None:
    """The distinct rows, counted block by block. None if there are more than ``most``."""
    tally = gather.tallied(dataset.source, lambda X, weights: (X, weights[:, None]), most)
    if tally is None:
        return None
    X, weights = tally
    return SearchData(DistinctRows.of(X, weights[:, 0], dataset.n_threads, dataset.n))
