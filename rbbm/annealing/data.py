"""Weighted samples in the form that the solvers work on."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.spatial import KDTree

from rbbm import _core
from rbbm.kernels import passes
from rbbm.kernels.checks import (
    Array,
    Spheres,
    as_float64,
    check_finite,
    check_samples,
    check_weights,
)
from rbbm.kernels.critical import PrincipalAxes, principal_axes
from rbbm.kernels.extent import Extent, extent_of
from rbbm.kernels.rows import Block, Rows, Source
from rbbm.kernels.threads import BLOCK_COST, check_threads
from rbbm.kernels.weights import Weights, WeightSums

_NOISE = 1e-11  # of a column's interquartile range


class SearchData:
    """The distinct rows of positive weight, with neighbours next to each other.

    The form is canonical: a fit cannot depend on the order of the rows, nor on whether repeats
    were written out. Tiles of neighbours meet few clusters, which the kernels exploit.
    ``n`` is the sample size, where the weights are no repeats or X is a digest of other rows.
    """

    min_move_gain = -math.inf  # that a split or a birth must promise, to be tried
    min_gain_per_cluster = (
        0.0  # per sample and new cluster, for annealing to go on among many clusters
    )

    def __init__(
        self,
        X: ArrayLike,
        sample_weight: ArrayLike | None = None,
        n_threads: int | None = None,
        n: float | None = None,
    ) -> None:
        rows = as_float64(check_samples(X))
        check_finite(rows, "X")
        if sample_weight is None:
            counts = np.ones(len(rows))
        else:
            counts = check_weights(sample_weight, len(rows), "sample_weight")
        order = np.lexsort(rows.T[::-1])
        order = order[counts[order] > 1e-200 * counts.max()]  # squares of less would underflow
        rows, counts = rows[order], counts[order]
        total = float(counts.sum())
        sums = WeightSums.of(counts)
        self.n = n or sums.size(Weights(counts).meaning(sums))
        first = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]).any(axis=1)])
        rows, counts = rows[first], np.add.reduceat(counts, first)
        if rows.shape[1] > 1:
            order = KDTree(rows, leafsize=_core.TILE_SIZE // 4).indices
            rows, counts = rows[order], counts[order]

        self.X: Array = rows
        self.counts: Array = counts if self.n == total else counts / total * self.n
        self.shares: Array = counts / counts.sum()
        self.d: int = rows.shape[1]
        self.is_sample = self.n == total and bool((counts == np.rint(counts)).all())  # whole counts
        self.is_distribution = math.isclose(total, 1, rel_tol=1e-6)  # as from a quadrature rule
        self.n_threads = check_threads(n_threads)
        self.source: Source = Rows(rows, self.shares, 1.0, self.n_threads)
        self.least_share = float(self.shares.min())
        self.n_passes = 0

    @cached_property
    def extent(self) -> Extent:
        return extent_of(self.source)

    @cached_property
    def _levels(self) -> list[Array]:
        """Each column's distinct values. Where some repeat, 0.1 + 0.2 is a repeat of 0.3."""
        levels = []
        for values in map(np.unique, self.X.T):
            if len(values) < self.n:
                low, high = np.quantile(values, [0.25, 0.75], method="nearest")
                values = values[np.r_[True, np.diff(values) > _NOISE * (high - low)]]
            levels.append(values)
        return levels

    def levels_and_columns(self) -> Iterator[tuple[Array, Array]]:
        return zip(self._levels, self.X.T, strict=True)

    @cached_property
    def readings(self) -> NDArray[np.intp]:
        """For each row, the first row that differs from it by rounding noise at most."""
        columns = self.levels_and_columns()
        ranks = [np.searchsorted(levels, column, "right") for levels, column in columns]
        _, first, which = np.unique(ranks, axis=1, return_index=True, return_inverse=True)
        return first[which.ravel()]

    @cached_property
    def distinct_rows(self) -> NDArray[np.intp]:
        return np.unique(self.readings)

    @cached_property
    def rounding_steps(self) -> Array:
        """The step of each column that fills a grid of 12 or more values; zero for the others."""
        steps = np.zeros(len(self._levels))
        for j, gaps in enumerate(map(np.diff, self._levels)):
            if len(gaps) > 10 and (gaps < 1.001 * gaps.min()).mean() > 0.5:
                steps[j] = gaps.min()
        return steps

    @cached_property
    def rounding_step(self) -> float:
        return float(self.rounding_steps.max())

    @property
    def constant_columns(self) -> list[int]:
        """Those that vary by a few roundings of float64 at most, as a sum of shares does."""
        low, high = self.extent.low, self.extent.high
        return np.flatnonzero(high / 2 - low / 2 <= 4 * np.spacing(np.abs(high))).tolist()

    @property
    def held(self) -> "SearchData":
        """The rows that are in memory, as a data set of their own."""
        return self

    @property
    def original(self) -> "SearchData":
        """The same data in the user's own columns."""
        return self

    @property
    def n_coordinates(self) -> int:
        """Those of a mean during the search, which may be fewer than ``d``."""
        return int(self.X.shape[1])

    def to_search_coordinates(self, mixture: Spheres) -> Spheres:
        """From the user's columns to the coordinates of the search."""
        return mixture

    def to_user_coordinates(self, mixture: Spheres) -> Spheres:
        """The reverse of ``to_search_coordinates``."""
        return mixture

    def reweighted(self, counts: Array) -> "SearchData":
        return SearchData(self.X, counts, self.n_threads)

    @cached_property
    def principal(self) -> PrincipalAxes:
        self.n_passes += 2
        return principal_axes(self.source, self.extent)

    @property
    def critical_beta(self) -> float:
        """β_c, for those who need the data to set a scale."""
        if len(self.X) == 1:
            cause = "has only 1 sample" if self.n == 1 else "is constant"
            raise ValueError(f"X {cause}, so it sets no scale for beta: give beta as a number")
        return 1 / (2 * float(self.principal.variances[0]))

    @cached_property
    def magnitude(self) -> float:
        return float(max(-self.extent.low.min(), self.extent.high.max()))

    def check_resolution(self, beta: float) -> None:
        """Refuse kernels so narrow that the rounding of a mean would decide the likelihood."""
        if math.ulp(self.magnitude) * math.sqrt(beta) > 0.01:
            raise ValueError(
                f"kernels at beta = {beta:.3g} are too narrow for float64, since X has values as "
                f"large as {self.magnitude:.3g}: lower beta, centre X or remove its far outliers"
            )

    def one_cluster(self, beta: float) -> Spheres:
        return Spheres(self.principal.mean[None].copy(), np.ones(1), beta)

    def first_order(self, mixture: Spheres) -> passes.FirstOrder:
        self.n_passes += 1
        return passes.first_order(self.source, mixture)

    def second_order(
        self, mixture: Spheres, width: int, negligible: float = 0
    ) -> passes.SecondOrder:
        self.n_passes += 1
        return passes.second_order(self.source, mixture, width, negligible)

    def log_density(self, mixture: Spheres) -> Array:
        self.n_passes += 1
        rows = Rows(self.X, None, 1, self.n_threads)
        if len(self.X) * passes.row_cost(mixture, self.d) > BLOCK_COST:
            return passes.per_sample("log_density", rows, mixture)
        out = np.empty(len(self.X))
        passes.evaluate("log_density", Block(self.X, None, slice(None), 0), mixture, out)
        return out

    def lack_of_fit(self, mixture: Spheres) -> float:
        """What another density could clearly gain per sample. Only a summary can tell."""
        return math.inf

    def rows_for_births(self, mixture: Spheres) -> "SearchData":
        """The rows among which to look for a cluster that ``mixture`` lacks."""
        return self
