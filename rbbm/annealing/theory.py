"""What Akaho and Kappen predict for the first transition, with the corrections it needs."""

import math
from dataclasses import dataclass
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from rbbm.annealing.data import SearchData
from rbbm.annealing.distinct_rows import DistinctRows
from rbbm.annealing.gap import find_gap
from rbbm.annealing.gradient import GradientFunction
from rbbm.annealing.loading import hold
from rbbm.data.dataset import prepare_numbers
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, check_numbers
from rbbm.kernels.frames import is_dask
from rbbm.kernels.weights import Weights

_EXACT = 1e-6  # A standardised moment of a quadrature rule is zero if it is below this.
_NOTICEABLE = 0.15  # One of a sample shapes the fit if it is above this, significant or not.


@dataclass(frozen=True, eq=False)
class SymmetryBreaking:
    """The first transition.

    Attributes
    ----------
    critical_beta : float
        β_c, above which the single cluster is unstable.
    kind : str
        "two-way" if κ₄ < 0, "h-way" if κ₄ = 0, and "discontinuous" if many kernels leave the single
        cluster at a distance and before β_c, as they do for κ₄ > 0 or a skewed target.
    mean, direction : array
        The cluster, and the axis along which it breaks.
    variance, skewness, fourth_moment, kappa4 : float
        Central moments along that axis.
    nic_before : float
        The limit of the NIC from below β_c.
    nic_jump : float
        (3/2)(1 − σ⁴/s₄), by which an even split raises it at once.
    caveats : tuple of str
        Each assumption that fails.

    Examples
    --------
    >>> import rbbm
    >>> from scipy import stats
    >>> X, weights = rbbm.quadrature(stats.uniform(-1, 2))
    >>> found = rbbm.symmetry_breaking(X, sample_weight=weights)
    >>> found.kind, round(found.critical_beta, 3)
    ('two-way', 1.5)
    """

    critical_beta: float
    kind: Literal["two-way", "h-way", "discontinuous"]
    mean: Array
    direction: Array
    variance: float
    skewness: float
    fourth_moment: float
    kappa4: float
    nic_before: float
    nic_jump: float
    caveats: tuple[str, ...]

    @property
    def assumptions_hold(self) -> bool:
        return not self.caveats

    def _excess(self, beta: ArrayLike) -> Array:
        """Δβ/β_c above β_c, and zero below."""
        return np.maximum(check_numbers(beta, "beta") / self.critical_beta - 1, 0.0)

    def amplitude(self, beta: ArrayLike) -> Array:
        """‖Δw‖ in an even split just above β_c, by equation 3.2: Δβ = s₄ Δw²/(6σ⁸)."""
        kurtosis = 1 / (1 - self.nic_jump / 1.5)  # This is s₄/σ⁴. s₄ itself may overflow.
        return np.sqrt(3 * self._excess(beta) * self.variance / kurtosis)

    def spread(self, beta: ArrayLike) -> Array:
        """σ_w of the kernels just above β_c when κ₄ = 0, by equation 3.3: Δβ = σ_w²/(2σ⁴)."""
        return np.sqrt(self._excess(beta) * self.variance)


def _three_standard_errors(rows: DistinctRows, influence: Array) -> float:
    """The error of a sample's moment, from its influence function."""
    variance = rows.shares @ (influence - rows.shares @ influence) ** 2
    return max(3 * math.sqrt(variance / rows.n), _EXACT)


def _has_birth_before_split(z: Array, rows: DistinctRows) -> bool:
    """Whether some mixture is more likely than one cluster at β_c, for the rows projected to z."""
    data = SearchData(DistinctRows.of(z[:, None], rows.counts, rows.n_threads))
    gap = find_gap(GradientFunction(data, data.one_cluster(data.critical_beta)))
    return len(gap.points) > 0


@serial_blas
def symmetry_breaking(
    X: ArrayLike, *, sample_weight: ArrayLike | None = None, n_threads: int | None = None
) -> SymmetryBreaking:
    """β_c, and how the single cluster breaks there, for data or a ``quadrature`` target.

    The paper assumes a symmetric target in one dimension. Weights that sum to one make X an exact
    target. Otherwise it is a sample, and a standardised moment counts as zero within three
    standard errors, up to 0.15.

    Parameters
    ----------
    X : array of shape (n, d) or (n,)
        Samples, or the nodes of a target.
    sample_weight : array of shape (n,) or None
        How often each row occurs.
    n_threads : int or None
        By default, the CPUs available. It never changes a result.

    Returns
    -------
    SymmetryBreaking
        β_c, the kind of transition and the moments that decide it.

    References
    ----------
    Akaho, S. and Kappen, H. J. (2000). Nonmonotonic generalization bias of Gaussian mixture models.
    Neural Computation 12(6), section 3.

    Examples
    --------
    >>> import rbbm
    >>> from scipy import stats
    >>> X, weights = rbbm.quadrature(stats.uniform(-1, 2))
    >>> found = rbbm.symmetry_breaking(X, sample_weight=weights)
    >>> found.kind, round(found.critical_beta, 3)
    ('two-way', 1.5)
    """
    # The moments need all the rows in memory at once.
    X = cast(Any, X).compute() if is_dask(X) else X
    dataset = prepare_numbers(X, Weights(sample_weight), n_threads)
    data = hold(dataset)
    rows, critical_beta = data.rows, data.critical_beta
    mean, variances, axes = data.principal
    direction, variance = axes[0] * np.sign(axes[0][np.abs(axes[0]).argmax()]), float(variances[0])
    z = (rows.X - mean) @ direction / math.sqrt(variance)
    skewness, kurtosis = float(rows.shares @ z**3), float(rows.shares @ z**4)

    is_exact = math.isclose(dataset.source.total, 1, rel_tol=1e-6)
    skewness_error = kurtosis_error = _EXACT
    if not is_exact:
        skewness_error = _three_standard_errors(rows, z**3 - 3 * z - 1.5 * skewness * z**2)
        kurtosis_error = _three_standard_errors(rows, z**4 - 4 * skewness * z - 2 * kurtosis * z**2)
    has_heavy_tails = kurtosis - 3 > min(kurtosis_error, _NOTICEABLE)
    has_light_tails = kurtosis - 3 < -min(kurtosis_error, _NOTICEABLE)

    caveats = []
    if data.d > 1:
        caveats.append(f"X has {data.d} dimensions: the laws ignore all but the principal axis")
        if variances[1] > 0.99 * variance:
            caveats.append("two principal variances are within 1%: the direction is ill-defined")
    if abs(skewness) > min(skewness_error, _NOTICEABLE):
        caveats.append(f"the skewness is {skewness:.3g}: an uneven split comes before β_c")
    if has_heavy_tails:
        caveats.append("κ₄ > 0: with more than two kernels, a few leave for the tails before β_c")

    kind: Literal["two-way", "h-way", "discontinuous"]
    if abs(skewness) > skewness_error or has_heavy_tails:
        kind = "discontinuous"
    elif is_exact and _has_birth_before_split(z, rows):
        kind = "discontinuous"
        caveats.append("the higher moments let a cluster be born away from the mean before β_c")
    else:
        kind = "two-way" if has_light_tails else "h-way"
    return SymmetryBreaking(
        critical_beta=critical_beta,
        kind=kind,
        mean=mean,
        direction=direction,
        variance=variance,
        skewness=skewness,
        fourth_moment=kurtosis * variance * variance,
        kappa4=(kurtosis - 3) * variance * variance,
        nic_before=float(variances.sum() / variance),
        nic_jump=1.5 * (1 - 1 / kurtosis),
        caveats=tuple(caveats),
    )
