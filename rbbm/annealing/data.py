"""What the search for a mixture needs of its data."""

import math
from functools import cached_property

import numpy as np

from rbbm.annealing.distinct_rows import DistinctRows
from rbbm.annealing.rounding import Rounding
from rbbm.diagnostics import InputError
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres, check_resolution
from rbbm.kernels.critical import PrincipalAxes, principal_axes
from rbbm.kernels.extent import Extent
from rbbm.kernels.rows import Block, Rows, Source
from rbbm.kernels.threads import BLOCK_COST


class SearchData:
    """Data to which mixtures are fitted, with a count of the passes that were made over them.

    ``rows`` are the rows in memory, among which the search looks for new clusters. ``source`` has
    the rows over which the likelihood is summed. In this class they are the same. The search does
    not know which of four subclasses it may have been given instead:

    - ``StreamedData`` sums over more rows than memory holds, and its ``rows`` are a sample.
    - ``CellSummary`` has a few weighted points in the place of the rows in each cell of a grid.
    - ``CrowdedCellSummary`` has such points only for the cells that hold many rows.
    - ``ProjectedData`` has the rows in fewer coordinates than the user gave.
    """

    # A split or a birth is tried only if its estimated gain per sample is above this.
    min_move_gain = -math.inf
    # Among many clusters, annealing goes on only while each new one gains this much per sample.
    min_gain_per_cluster = 0.0
    # Whether ``rows`` are all the real rows, in the user's coordinates, as a summary needs them.
    can_be_summarised = True

    def __init__(self, rows: DistinctRows) -> None:
        self.rows = rows
        self.n_passes = 0

    # The size and the range of the data.

    @property
    def n(self) -> float:
        """The sample size."""
        return self.rows.n

    @property
    def d(self) -> int:
        """The dimension of the density, which is the number of the user's columns."""
        return self.n_coordinates

    @property
    def n_coordinates(self) -> int:
        """The length of a mean during the search, which may be less than ``d``."""
        return int(self.rows.X.shape[1])

    @property
    def n_threads(self) -> int | None:
        return self.rows.n_threads

    @property
    def source(self) -> Source:
        return self.rows.source

    @property
    def extent(self) -> Extent:
        """The range of each coordinate, and of the weights, in ``source``."""
        return self.rows.extent

    @property
    def least_share(self) -> float:
        """The smallest fraction of the total weight that a row has."""
        return self.extent.least

    @property
    def magnitude(self) -> float:
        """The largest absolute value, which limits how precisely a mean can be stored."""
        return float(max(-self.extent.low.min(), self.extent.high.max()))

    @property
    def rounding(self) -> Rounding:
        """The levels of the rows in memory."""
        return self.rows.rounding

    @property
    def rounding_step(self) -> float:
        """The largest step to which a column of the user's was rounded, or zero."""
        return float(self.rounding.steps.max())

    # Passes over the data.

    def count_passes(self, count: int = 1) -> None:
        self.n_passes += count

    def read(self) -> Source:
        """Count one pass, and give the source for it."""
        self.count_passes()
        return self.source

    def first_order(self, mixture: Spheres) -> passes.FirstOrder:
        """The mean log-likelihood, and the sums for a step of EM."""
        return passes.first_order(self.read(), mixture)

    def second_order(
        self, mixture: Spheres, width: int, negligible: float = 0
    ) -> passes.SecondOrder:
        """The mean log-likelihood, and the sums for a step of Newton's method."""
        return passes.second_order(self.read(), mixture, width, negligible)

    def log_density(self, mixture: Spheres) -> Array:
        """log p(x) for each of ``rows``."""
        self.count_passes()
        X = self.rows.X
        if len(X) * passes.row_cost(mixture, self.d) > BLOCK_COST:
            return passes.per_sample("log_density", Rows(X, None, 1, self.n_threads), mixture)
        # For a few rows, cutting them into blocks would cost more than the work itself.
        out = np.empty(len(X))
        passes.evaluate("log_density", Block(X, None, slice(None), 0), mixture, out)
        return out

    @cached_property
    def principal(self) -> PrincipalAxes:
        self.count_passes(2)
        return principal_axes(self.source, self.extent)

    @property
    def critical_beta(self) -> float:
        """β_c = 1/(2λ₁), where λ₁ is the largest variance. It sets the scale of β."""
        if len(self.rows) == 1:
            cause = "has only 1 sample" if self.n == 1 else "is constant"
            raise InputError(f"X {cause}, so it sets no scale for beta: give beta as a number")
        return 1 / (2 * float(self.principal.variances[0]))

    @property
    def reported_critical_beta(self) -> float:
        """``critical_beta``, but infinite for a single distinct row, which never splits."""
        return self.critical_beta if len(self.rows) > 1 else math.inf

    def one_cluster(self, beta: float) -> Spheres:
        """A single kernel at the mean of the data."""
        return Spheres(self.principal.mean[None].copy(), np.ones(1), beta)

    # The questions that a search asks, and that the subclasses answer in their own ways.

    def require_resolution(self, beta: float) -> None:
        """Refuse a β at which these data cannot give the likelihood."""
        check_resolution(self.magnitude, beta)

    def lack_of_fit(self, mixture: Spheres) -> float:
        """How much any other density could clearly gain per sample; infinite if that is unknown."""
        return math.inf

    def rows_for_births(self, mixture: Spheres) -> "SearchData":
        """The data in which to look for a cluster that ``mixture`` lacks."""
        return self

    def reweighted(self, counts: Array) -> "SearchData":
        """The rows in memory with other weights, as for a fold of cross-validation."""
        return SearchData(DistinctRows.of(self.rows.X, counts, self.n_threads))

    @property
    def in_memory(self) -> "SearchData":
        """The rows in memory, as a data set of their own size."""
        return self

    @property
    def in_user_coordinates(self) -> "SearchData":
        return self

    def to_search_coordinates(self, mixture: Spheres) -> Spheres:
        return mixture

    def to_user_coordinates(self, mixture: Spheres) -> Spheres:
        return mixture
