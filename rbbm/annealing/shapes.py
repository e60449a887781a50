"""Whether the groups in the data are spheres of one width, as the model has them.

A group of another shape shows in one of two ways. If it has one cluster, the rows of that cluster
have the wrong covariance. If it is cut into several, each piece may look round; but then one
ellipsoid does as well as all of them, with far fewer parameters. In many dimensions, a wider group
falls apart into single rows instead.

Lengths in this file are in units of a kernel's σ.

References
----------
Bartlett, M. S. (1937). Properties of sufficiency and statistical tests. Proceedings of the Royal
Society A 160, 268–282.
John, S. (1971). Some optimal multivariate tests. Biometrika 58, 123–127.
Kass, R. E. and Raftery, A. E. (1995). Bayes factors. Journal of the American Statistical
Association 90, 773–795.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.special import chdtri

from rbbm.annealing.clusters import Indices
from rbbm.annealing.complexity import location_penalty
from rbbm.annealing.data import SearchData
from rbbm.kernels import passes
from rbbm.kernels.checks import Array, Spheres
from rbbm.kernels.rows import Rows

_MOST_ROWS = 8192  # These are enough to show any shape that matters.
_MOST_RESPONSIBILITIES = 2**22
_LEVEL = 1e-4  # This is the level of each χ² test.
_LEAST_ROWS = 6  # A cluster needs this many rows to have a shape of its own.
# The mean of ‖Σ/σ² − I‖² must be above this, which is its value for variances of 1.25 and 0.75.
# With many rows, less than that is significant but harmless.
_NOTICEABLE = 0.125
_TOUCHING = 6.0  # Clusters that are further apart have a clear gap between them.
_LEAST_ELONGATION = 0.25  # An ellipsoid stays round along axes on which the means vary less.
_STRONG_EVIDENCE = 3.0  # This is half of the difference in BIC that Kass and Raftery call strong.
# Clusters of under 2.5 rows are reported if there are four. Fewer may be real, small groups.
_TINY_CLUSTER, _MANY_TINY_CLUSTERS = 2.5, 4


class Shapes(NamedTuple):
    mass: Array  # (k,) The share of the rows that each cluster explains.
    n: float  # The number of rows that were examined.
    pieces: list[int]  # The clusters that are pieces of one group, if any are.
    is_elongated: bool  # Whether the rows of a cluster spread further in some directions.
    has_unequal_widths: bool  # Whether some clusters are wider than others.
    n_tiny: int  # The number of clusters on a row or two if they are many, and otherwise zero.


def shapes_of(data: SearchData, mixture: Spheres) -> Shapes:
    """The evidence against spheres of one width, for a mixture in the coordinates of the search."""
    in_memory = data.in_memory
    rows, most = in_memory.rows, min(_MOST_ROWS, _MOST_RESPONSIBILITIES // len(mixture))
    # Neighbours are next to each other in the rows, so this is a stratified sample.
    stride = math.ceil(len(rows) / most)
    X, counts = np.ascontiguousarray(rows.X[::stride]), rows.counts[::stride]
    n = float(counts.sum())
    r = passes.per_sample("responsibilities", Rows(X, None, len(X), data.n_threads), mixture)

    origin, inverse_sigma = mixture.weights @ mixture.means, math.sqrt(2 * mixture.beta)
    X = (X - origin) * inverse_sigma
    scaled = Spheres((mixture.means - origin) * inverse_sigma, mixture.weights, 0.5)
    # The search leaves two groups as one cluster if parting them gains less than this.
    threshold = 1 + data.d + location_penalty(in_memory)
    is_elongated, is_unequal = _covariances_differ(X, counts[:, None] * r, data.d, threshold)
    n_tiny = int((mixture.weights * data.n < _TINY_CLUSTER).sum())
    return Shapes(
        mass=counts @ r / n,
        n=n,
        pieces=_pieces(X, counts, r, scaled, data.d),
        is_elongated=is_elongated,
        has_unequal_widths=is_unequal,
        n_tiny=n_tiny if n_tiny >= _MANY_TINY_CLUSTERS else 0,
    )


def _covariances_differ(X: Array, counts: Array, d: int, threshold: float) -> tuple[bool, bool]:
    """Whether John's test of sphericity rejects, and whether Bartlett's of equal variances does.

    ``counts``, of shape (n, k), is the weight of each row in each cluster. John's test is applied
    to the pooled covariance and to the clusters' own. It keeps its χ² law where d exceeds n.
    """
    pooled, degrees, variances, asphericities = np.zeros((X.shape[1],) * 2), [], [], []
    for weights in counts.T:
        size = weights.sum()
        if size < _LEAST_ROWS:
            continue
        near = weights > 1e-9 * weights.max()
        centred = X[near] - weights @ X / size
        scatter = (centred.T * weights[near]) @ centred
        if scatter.trace() > 0:
            pooled += scatter
            degrees.append(size - 1)
            variances.append(scatter.trace() / d / (size - 1))
            asphericities.append(_asphericity(scatter, d))
    if not degrees:
        return False, False
    m = np.array(degrees)

    def rejects(statistic: float, degrees_of_freedom: float) -> bool:
        """For a statistic that is m/2 times a squared distance from the identity."""
        is_significant = statistic > chdtri(degrees_of_freedom, _LEVEL) + 2 * threshold
        is_noticeable = statistic - degrees_of_freedom > _NOTICEABLE * m.sum() / 2
        return bool(is_significant and is_noticeable)

    n_constraints = d * (d + 1) / 2 - 1
    john_pooled = rejects(m.sum() / 2 * _asphericity(pooled, d), n_constraints)
    john_by_cluster = rejects(m @ asphericities / 2, len(m) * n_constraints)
    ratios = np.array(variances) / np.average(variances, weights=degrees)
    bartlett = rejects(-d * m @ np.log(ratios), len(m) - 1)
    return john_pooled or john_by_cluster, bartlett


def _asphericity(scatter: Array, d: int) -> float:
    """‖Σ/σ² − I‖² in d dimensions, where σ² is the mean variance."""
    return float(((scatter * (d / scatter.trace())) ** 2).sum()) - d


def _pieces(X: Array, counts: Array, r: Array, mixture: Spheres, d: int) -> list[int]:
    """The clusters whose replacement by one ellipsoid most improves BIC, if it does so strongly.

    The candidates are the branches of the single-linkage and average-linkage trees of the means.
    """
    if len(mixture) == 1:
        return []
    log_p = passes.per_sample("log_density", Rows(X, None, len(X), 1), mixture)
    log_p += X.shape[1] / 2 * math.log(2 * math.pi)
    per_parameter = math.log(counts.sum()) / 2

    def gain_of(members: Indices) -> float:
        weights = mixture.weights[members]
        log_q, rank = _ellipsoid(X, mixture.means[members], weights / weights.sum())
        log_r_others = np.log(np.maximum(1 - r[:, members].sum(axis=1), 1e-300))
        change = counts @ np.logaddexp(log_r_others, math.log(weights.sum()) + log_q - log_p)
        parameters_saved = (len(members) - 1) * (d + 1) - rank * d + rank * (rank - 1) / 2
        return float(change + parameters_saved * per_parameter)

    # Two spheres that nearly coincide are as good as an ellipsoid with one parameter less, so
    # the first parameter that is saved is no evidence.
    best_gain, pieces = _STRONG_EVIDENCE + per_parameter, []
    for method, most_distance in ("single", _TOUCHING), ("average", 3 * _TOUCHING):
        branches = [np.array([c]) for c in range(len(mixture))]
        for a, b, distance, _ in linkage(mixture.means, method):
            if distance > most_distance:
                break
            members = np.r_[branches[int(a)], branches[int(b)]]
            branches.append(members)
            gain = gain_of(members)
            if gain > best_gain:
                best_gain, pieces = gain, sorted(members.tolist())
    return pieces


def _ellipsoid(X: Array, means: Array, weights: Array) -> tuple[Array, int]:
    """The Gaussian q with the mean and the covariance of these clusters together.

    It gives log q + (d/2) log 2π for each row, and the number of axes along which q is elongated.
    """
    centre = weights @ means
    _, spreads, axes = np.linalg.svd(np.sqrt(weights)[:, None] * (means - centre), False)
    is_long = spreads**2 > _LEAST_ELONGATION
    excess, offsets = spreads[is_long] ** 2, X - centre
    along_axes = offsets @ axes[is_long].T
    squares = (offsets**2).sum(axis=1) - along_axes**2 @ (excess / (1 + excess))
    return -(squares + np.log1p(excess).sum()) / 2, len(excess)
