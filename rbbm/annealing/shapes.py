"""Whether the groups in the data are spheres of one width, as the model has them.

A group of another shape shows in one of two ways. If it has one cluster, the rows of that cluster
have the wrong covariance. If it is cut into several, each piece may look round; but then one
ellipsoid does as well as all of them, with far fewer parameters. In many dimensions, a wider group
falls apart into single rows instead.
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

_MOST_ROWS = 8192  # enough to show any shape that matters
_MOST_VALUES = 2**22  # bounds the table of rows by clusters
_LEVEL = 1e-4  # of each χ² test
_LEAST_ROWS = 6  # for a cluster to have a shape of its own
# The mean of ‖Σ/σ² − I‖² that is worth a warning, as for variances of 1.25 and 0.75. With many
# rows, less than that is significant, and harmless.
_NOTICEABLE = 0.125
_TOUCHING = 6.0  # σ: clusters further apart have a clear gap between them
_FLAT = 0.25  # σ²: along an axis on which the means spread less, an ellipsoid is left round
_DECISIVE = 3.0  # half a difference of BIC that Kass and Raftery call strong
_STRAY = 2.5  # rows
_MANY_STRAYS = 4  # fewer may be small groups that are really there


class Shapes(NamedTuple):
    mass: Array  # (k,) the share of the rows that each cluster explains
    n: float  # the rows that were looked at
    pieces: list[int]  # clusters that are pieces of one group, if any are
    is_elongated: bool  # whether the rows of a cluster spread further in some directions
    has_unequal_widths: bool  # whether some clusters are wider than others
    n_tiny: int  # clusters on a row or two, if there are many


def shapes_of(whole: SearchData, mixture: Spheres) -> Shapes:
    data, size = whole.in_memory, whole.n
    most = min(_MOST_ROWS, _MOST_VALUES // len(mixture))
    # Neighbours are next to each other in the data, so these rows are a stratified sample.
    step = math.ceil(len(data.rows) / most)
    X, counts = np.ascontiguousarray(data.rows.X[::step]), data.rows.counts[::step]
    rows = Rows(X, None, len(X), data.n_threads)
    r = passes.per_sample("responsibilities", rows, mixture)
    unit = math.sqrt(2 * mixture.beta)
    origin = mixture.weights @ mixture.means
    scaled = Spheres((mixture.means - origin) * unit, mixture.weights, 0.5)
    X = (X - origin) * unit
    # Two groups are left as one cluster if parting them gains less than this.
    threshold = 1 + data.d + location_penalty(data)
    stretched, unequal = _covariances_differ(X, counts[:, None] * r, data.d, threshold)
    n = float(counts.sum())
    cut, strays = (
        _pieces(X, counts, r, scaled, data.d),
        int((mixture.weights * size < _STRAY).sum()),
    )
    return Shapes(counts @ r / n, n, cut, stretched, unequal, strays * (strays >= _MANY_STRAYS))


def _covariances_differ(X: Array, counts: Array, d: int, threshold: float) -> tuple[bool, bool]:
    """John's test of sphericity, pooled and by cluster, and Bartlett's test of equal variances.

    ``counts`` (n, k) shares the rows out. John's statistic keeps its χ² law where d exceeds n.
    """
    pooled, freedom, variances, stretches = np.zeros((X.shape[1],) * 2), [], [], []
    for own in counts.T:
        if (size := own.sum()) >= _LEAST_ROWS:
            near = own > 1e-9 * own.max()
            centred = X[near] - own @ X / size
            scatter = (centred.T * own[near]) @ centred
            if scatter.trace() > 0:
                pooled += scatter
                freedom.append(size - 1)
                variances.append(scatter.trace() / d / (size - 1))
                stretches.append(_stretch(scatter, d))
    if not freedom:
        return False, False
    m, ratios = np.array(freedom), np.array(variances) / np.average(variances, weights=freedom)

    def exceeds(statistic: float, degrees: float) -> bool:
        """For a statistic that is m/2 times a squared distance from the identity."""
        significant = statistic > chdtri(degrees, _LEVEL) + 2 * threshold
        return bool(significant and statistic - degrees > _NOTICEABLE * m.sum() / 2)

    entries = d * (d + 1) / 2 - 1
    stretched = exceeds(m.sum() / 2 * _stretch(pooled, d), entries) or exceeds(
        m @ stretches / 2, len(m) * entries
    )
    return stretched, exceeds(-d * m @ np.log(ratios), len(m) - 1)


def _stretch(scatter: Array, d: int) -> float:
    """‖Σ/σ² − I‖² in d dimensions, where σ² is the mean variance."""
    return float(((scatter * (d / scatter.trace())) ** 2).sum()) - d


def _pieces(X: Array, counts: Array, r: Array, mixture: Spheres, d: int) -> list[int]:
    """The clusters that BIC would most like to replace by one ellipsoid, if it decisively would.

    Lengths are in σ. The candidates are the branches of two trees of the means.
    """
    if len(mixture) == 1:
        return []
    log_p = passes.per_sample("log_density", Rows(X, None, len(X), 1), mixture)
    log_p += X.shape[1] / 2 * math.log(2 * math.pi)
    per_parameter = math.log(counts.sum()) / 2

    def gain(members: Indices) -> float:
        weights = mixture.weights[members]
        log_q, rank = _ellipsoid(X, mixture.means[members], weights / weights.sum())
        rest = np.log(np.maximum(1 - r[:, members].sum(axis=1), 1e-300))
        change = counts @ np.logaddexp(rest, math.log(weights.sum()) + log_q - log_p)
        saved = (len(members) - 1) * (d + 1) - rank * d + rank * (rank - 1) / 2
        return float(change + saved * per_parameter)

    # Two spheres that nearly coincide are as good as an ellipsoid with one parameter less, so
    # the first parameter that is saved is no evidence.
    best, found = _DECISIVE + per_parameter, []
    for method, reach in ("single", _TOUCHING), ("average", 3 * _TOUCHING):
        branches = [np.array([c]) for c in range(len(mixture))]
        for a, b, distance, _ in linkage(mixture.means, method):
            if distance > reach:
                break
            branches.append(np.r_[branches[int(a)], branches[int(b)]])
            if (value := gain(branches[-1])) > best:
                best, found = value, sorted(branches[-1].tolist())
    return found


def _ellipsoid(X: Array, means: Array, weights: Array) -> tuple[Array, int]:
    """log q + (d/2) log 2π for the Gaussian q with these clusters' moments, and its long axes."""
    centre = weights @ means
    _, spreads, axes = np.linalg.svd(np.sqrt(weights)[:, None] * (means - centre), False)
    long = spreads**2 > _FLAT
    excess, offsets = spreads[long] ** 2, X - centre
    squares = (offsets**2).sum(axis=1) - (offsets @ axes[long].T) ** 2 @ (excess / (1 + excess))
    return -(squares + np.log1p(excess).sum()) / 2, len(excess)
