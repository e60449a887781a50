"""Groups of one skewed, heavy-tailed density each, where those describe the rows as well.

Merging has two limits. Gaussian components chase skew and changes of spread, so they may straddle
the groups. And groups can differ with no valley between them. So the merged groups are compared
with a *refined* model (``skewed.py``), each of whose parts is a whole group:

1. For a number of groups, fit that model from the hierarchy's cut and from k-means.
2. Choose the number by the evidence. Real groups miss any smooth shape, so on enough rows a further
   part always gains. Each part beyond those that valleys separate must gain more than that misfit.
3. Keep the refined model if its evidence is within that misfit of the mixture's BIC. Parts that
   tile one flat or bent group would pass this too. They overlap, so the entropy of their labels
   counts against them, as in the integrated completed likelihood (ICL).

References
----------
Biernacki, C., Celeux, G. and Govaert, G. (2000). Assessing a mixture model for clustering with the
integrated completed likelihood. IEEE Transactions on Pattern Analysis and Machine Intelligence 22,
719–725.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import entr

from rbbm._native import mixture as native
from rbbm.clustering.hierarchy import Hierarchy, summed_by_group
from rbbm.clustering.points import Points
from rbbm.clustering.skewed import Skewed, SkewedFit, fitted
from rbbm.families.elliptical import Elliptical
from rbbm.kernels.checks import Array

# A step costs the cube of the columns, so more than this would be too slow.
_MOST_COLUMNS = 100
# The common matrix needs at least this many rows for each column.
_ROWS_PER_COLUMN = 2
# Rows are thinned to save time, but not below this many in all, nor below so many for each group.
_ENOUGH_ROWS, _ENOUGH_IN_A_GROUP = 1000, 40
# The best of this many partitions by k-means is a start.
_PARTITIONS = 3
# The evidence can dip and rise again, so this many sizes past the best are tried.
_PATIENCE = 2
# Along a curve every further part gains much, so at most this many are added to the merged groups.
_MOST_ADDED = 8
# Real rows miss the nearest smooth shape by this much log-likelihood for each cell.
_MISFIT_PER_CELL = 0.022
# On few rows the vague priors hide groups that are there, so a part's charge is less by this.
_CREDIT = 10
# The weight of the entropy, if all the parts were tiles of one group.
_ENTROPY_WEIGHT = 1.5


def can_refine(points: Points) -> bool:
    n, d = points.x.shape
    return bool(d <= min(_MOST_COLUMNS, n / _ROWS_PER_COLUMN))


class Refinement:
    """The refined models of points that stand for ``n`` rows, with at ``most`` so many parts.

    Merging has cut the ``hierarchy`` of the points' components into ``n_merged`` groups.
    """

    def __init__(
        self,
        family: Elliptical,
        points: Points,
        n: float,
        hierarchy: Hierarchy,
        n_merged: int,
        most: int | None,
    ) -> None:
        self._family, self._hierarchy, self._n_merged = family, hierarchy, n_merged
        self._most = min(n_merged + _MOST_ADDED, most or n_merged + _MOST_ADDED)
        n_points, d = points.x.shape
        stride = max(1, n_points // max(_ENOUGH_ROWS, _ENOUGH_IN_A_GROUP * n_merged))
        self._points = Points(*(field[::stride].copy() for field in points))
        # Likelihoods on the thinned rows are multiplied by this, to stand for all.
        self._scale: float = n / len(self._points.x)
        self._misfit = float(_MISFIT_PER_CELL * n * d)
        penalty = family.n_parameters(hierarchy.n_components) * np.log(n) / 2
        self._bic = self._scale * self._points.log_density.sum() - penalty
        self._fits: dict[int, SkewedFit | None] = {}

    def best(self, wanted: int | None = None) -> Skewed | None:
        """The model of the chosen or the ``wanted`` size, or None if merging does better."""
        asked = self._of_size(wanted) if wanted else None
        if asked and self._evidence(asked) + self._misfit > self._bic:
            return asked.model
        chosen = self._chosen()
        if not (chosen and self._beats_merging(chosen)):
            return None
        if not wanted:
            return chosen.model
        # The groups are clouds, so a wanted number of them is refined too, however badly it fits.
        return asked.model if asked else None

    def _evidence(self, fit: SkewedFit) -> float:
        return self._scale * fit.log_likelihood - fit.penalty

    def _chosen(self) -> SkewedFit | None:
        """The fit of the best score, searched downwards and upwards from the merged number."""
        fewer = range(self._n_merged, 0, -1)
        more = range(self._n_merged, self._most + 1)
        fits = [*self._while_rising(fewer), *self._while_rising(more)]
        return max(fits, key=self._score, default=None)

    def _score(self, fit: SkewedFit) -> float:
        """The evidence, less a charge for each part beyond the number of merged groups."""
        charge = max(self._misfit - _CREDIT, 0)
        return self._evidence(fit) - max(fit.k - self._n_merged, 0) * charge

    def _while_rising(self, sizes: Iterable[int]) -> Iterator[SkewedFit]:
        """Each fit that scores higher than those before it, until a few sizes have not."""
        best, n_past = -np.inf, 0
        for size in sizes:
            fit = self._of_size(size)
            n_past += 1
            if fit and self._score(fit) > best:
                best, n_past = self._score(fit), 0
                yield fit
            if n_past >= _PATIENCE:
                return

    def _beats_merging(self, fit: SkewedFit) -> bool:
        """Step 3: whether the evidence, less a charge for overlap, is near enough to the BIC."""
        more_entropy = entr(fit.responsibilities).sum() - entr(self._cut(self._n_merged)).sum()
        share_added = max(1 - self._n_merged / fit.k, 0)
        overlap = _ENTROPY_WEIGHT * share_added * self._scale * more_entropy
        return bool(self._evidence(fit) - overlap + self._misfit > self._bic)

    def _cut(self, size: int) -> Array:
        """Each row's probabilities of the hierarchy's groups, given that it is in one of them."""
        shares = summed_by_group(self._points.responsibilities + 1e-100, self._hierarchy.cut(size))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))

    def _starts(self, size: int) -> Iterator[Array]:
        """The rows' shares in the hierarchy's cut and in a partition by k-means, (n, size)."""
        x, ones = self._points.x, np.ones(len(self._points.x))
        if size <= self._hierarchy.n_components:
            yield self._cut(size)
        if 1 < size <= len(x):
            rows = native.Rows(x, ones, ones, x, x, np.zeros(0, np.intp), False, False, 0)
            yield np.eye(size)[native.k_means(self._family.kernel(size), rows, _PARTITIONS)]

    def _of_size(self, size: int) -> SkewedFit | None:
        """The better fit in which every part has rows, if there is one."""
        if size not in self._fits:
            fits = (fitted(self._points.x, start) for start in self._starts(size))
            whole = [fit for fit in fits if fit.k == size and self._fills_its_parts(fit)]
            self._fits[size] = max(whole, key=self._evidence, default=None)
        return self._fits[size]

    def _fills_its_parts(self, fit: SkewedFit) -> bool:
        """A part may have only points that jitter has moved there, and none of the real rows."""
        labels = fit.model.responsibilities(self._family, self._points.values, 1).argmax(axis=1)
        return len(set(labels)) == fit.k
