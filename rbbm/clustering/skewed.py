"""A mixture of Student's t's on columns under Yeo and Johnson's transformation, fitted by EM.

Its components are called *parts*, to tell them from those of the Gaussian mixture that starts it.
Each column has a power, which all parts share. The power less one is called the column's *bend*, so
a bend of 0 leaves it as it is.

The scale matrices have an inverse Wishart prior, whose centre and strength the evidence chooses. So
the model runs smoothly from one shared matrix to a free one for each part.

References
----------
Yeo, I.-K. and Johnson, R. A. (2000). A new family of power transformations to improve normality or
symmetry. Biometrika 87, 954–959.
Peel, D. and McLachlan, G. J. (2000). Robust mixture modelling using the t distribution. Statistics
and Computing 10, 339–348.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln

from rbbm.families.base import with_learnt
from rbbm.families.elliptical import Elliptical
from rbbm.families.student import StudentT
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import per_row

# The likelihood changes slowly with the degrees of freedom, so they are chosen from this grid.
_DEGREES = np.array([3.0, 5, 10, 30, 200])[:, None, None]
# The prior's degrees of freedom exceed the number of columns by one of these, from weak to rigid.
_STRENGTHS = 2.0 ** np.arange(12)
# The powers stay between −1 and 3, so that the transformed values stay in range.
_MOST_BEND = 2
# Newton's method can overshoot, so a bend changes by at most this in a step.
_MOST_BEND_STEP = 0.5
# The derivatives in a bend are central differences over this much.
_DIFFERENCE = 0.01
# New rows are clipped to this many standard deviations, since a cube of more could not be squared.
_FARTHEST = 1e30
# A part with fewer rows than this has no spread, and is dissolved.
_FEWEST_ROWS = 2.5
# For this many steps the rows stay in their given parts, while the tails and the powers adapt.
_SETTLING_STEPS = 2
# Only the partition matters, and it settles early, so EM stops after this many steps.
_MOST_STEPS = 16
# It stops sooner if the mean row's probabilities, and a fifth of each bend, change by under this.
_TOL = 2e-3
# The powers and the tails change slowly, so after the first steps they are renewed only this often.
_RENEWAL = 4
# A row with this share of the greatest weight in a part has no say in the powers.
_NEGLIGIBLE = 1e-4
# Arithmetic on the least floats is slow, so no responsibility has a lower logarithm than this.
_LEAST_LOG = -100
# Columns may be collinear, so the pooled variances grow by this share of d/n.
_RIDGE = 0.01


def yeo_johnson(z: Array, bends: Array) -> tuple[Array, Array]:
    """The columns under the powers 1 + ``bends``, and the log slope at each cell.

    With the power p, z ≥ 0 becomes ((1 + z)^p − 1)/p. A negative z is mirrored, with 2 − p.
    """
    sign, logs = np.where(z < 0, -1.0, 1.0), np.log1p(np.abs(z))
    powers = 1 + bends * sign
    powers[np.abs(powers) < 1e-9] = 1e-9
    return sign * np.expm1(powers * logs) / powers, (powers - 1) * logs


def student_mixture(
    like: Elliptical, weights: Array, means: Array, scales: Array, df: float
) -> tuple[Elliptical, Estimate]:
    """A mixture of t's with these parameters, on the columns of another family."""
    k = len(weights)
    theta = np.column_stack([means, scales.reshape(k, -1), np.full(k, np.log(df))])
    return with_learnt(StudentT("VVV", df=df), like.learnt), Estimate(weights**0.5, theta)


class Skewed(NamedTuple):
    """A fitted model of the columns ``yeo_johnson((x − origin) / unit, bends)``."""

    origin: Array
    unit: Array
    bends: Array
    weights: Array
    means: Array
    scales: Array
    df: float

    def ordered(self, order: NDArray[np.intp]) -> "Skewed":
        weights, means, scales = self.weights[order], self.means[order], self.scales[order]
        return self._replace(weights=weights, means=means, scales=scales)

    def transformed(self, family: Elliptical, values: Array) -> Array:
        """The ``values`` of the family to whose points it was fitted. Cells may be missing."""
        z = (values[:, : family.d] / np.sqrt(family.units.variance) - self.origin) / self.unit
        return yeo_johnson(z.clip(-_FARTHEST, _FARTHEST), self.bends)[0]

    def responsibilities(self, family: Elliptical, values: Array, n_threads: int | None) -> Array:
        student, estimate = student_mixture(family, self.weights, self.means, self.scales, self.df)
        y = self.transformed(family, values)
        return per_row("responsibilities", student, y, estimate, n_threads)


class SkewedFit(NamedTuple):
    """A fitted model, with what it says of the rows that it was fitted to."""

    model: Skewed
    responsibilities: Array  # (n, k), each as the parts would give it without its row.
    log_likelihood: float
    penalty: float  # The log-likelihood less the log evidence, given the common matrix.

    @property
    def k(self) -> int:
        return len(self.model.weights)


class _Shrunk(NamedTuple):
    """The parts' scale matrices, shrunk towards a common one."""

    whitening: Array  # (k, d, d): W Wᵀ is each part's precision.
    log_volumes: Array  # (k, 1): half the log determinant of each scale matrix.
    rows: Array  # (k, 1): the posterior's degrees of freedom, which count like rows.
    penalty: float  # The log-likelihood less the log evidence.
    better_centre: Array  # (d, d): a common matrix that has a greater evidence.


def shrunk(scatter: Array, mass: Array, centre: Array | None = None) -> _Shrunk:
    """The posterior of each part's matrix, from its ``scatter`` (k, d, d) and its rows (k,).

    Everything is a function of the scatter's eigenvalues in the metric of the prior's ``centre``,
    which at first is the pooled matrix.
    """
    n, d = mass.sum(), scatter.shape[1]
    free = mass[:, None] - 1  # The mean takes one degree of freedom.
    pooled = scatter.sum(axis=0) / n
    ridge = np.diag(pooled.diagonal() * _RIDGE * d / n + 1e-12)
    root = np.linalg.cholesky((pooled if centre is None else centre) + ridge)
    inverse = np.linalg.inv(root)
    values, axes = np.linalg.eigh(inverse @ scatter @ inverse.T)
    values = values.clip(0)

    nu, j = d + _STRENGTHS[:, None, None], np.arange(d)
    constants = gammaln((nu + free - j) / 2) - gammaln((nu - j) / 2) + nu / 2 * np.log(nu / 2)
    evidence = (constants - (nu + free) / 2 * np.log((nu + values) / 2)).sum(axis=(1, 2))
    strength = nu[evidence.argmax()]

    variances = (strength + values) / (strength + free)
    log_likelihood = -(free * np.log(variances) + values / variances).sum() / 2
    log_volumes = np.log(root.diagonal()).sum() + np.log(variances).sum(axis=1, keepdims=True) / 2
    whitening = inverse.T @ axes / np.sqrt(variances)[:, None]

    # The evidence is greatest for the centre at which these two matrices are equal.
    seen, expected = (
        (axes * (own / (strength + values))[:, None] @ axes.mT).sum(axis=0)
        for own in (values, free)
    )
    sizes, directions = np.linalg.eigh(expected)
    change = root @ directions / np.sqrt(sizes) @ directions.T
    penalty = float(log_likelihood - evidence.max())
    return _Shrunk(whitening, log_volumes, strength + free, penalty, change @ seen @ change.T)


def t_log_density(squares: Array, df: Array, d: int) -> Array:
    """That of a standard t in d dimensions, at these squared distances from its centre."""
    constant = gammaln((df + d) / 2) - gammaln(df / 2) - d / 2 * np.log(df * np.pi)
    return np.asarray(constant - (df + d) / 2 * np.log1p(squares / df))


def log_sum_over_parts(logs: Array) -> Array:
    """log Σ exp, from (..., k, n) to (..., n)."""
    if logs.shape[-2] == 1:
        return logs[..., 0, :]
    top = logs.max(axis=-2, keepdims=True)
    return np.asarray(top[..., 0, :] + np.log(np.exp(logs - top).sum(axis=-2)))


def _updated_bends(z: Array, bends: Array, y: Array, w: Array, whitening: Array) -> Array:
    """The bends after a Newton step. They have a standard normal prior.

    Each column's scale moves too, or else columns that are closely tied could not bend together.
    """
    n, d = z.shape
    above, _ = yeo_johnson(z, bends + _DIFFERENCE)
    below, _ = yeo_johnson(z, bends - _DIFFERENCE)
    # These are the derivatives of y in the d log scales, and then in the d bends.
    both = np.hstack([y, (above - below) / (2 * _DIFFERENCE)])
    second_derivatives = (above + below - 2 * y) / _DIFFERENCE**2
    curvature, second = np.zeros((2 * d, 2 * d)), np.zeros(d)
    for weights, precision in zip(w, whitening @ whitening.mT, strict=True):
        rows = np.flatnonzero(weights >= _NEGLIGIBLE * weights.max())
        offsets = both[rows] - weights @ both / weights.sum()
        weighted = offsets * weights[rows, None]
        curvature += np.tile(precision, (2, 2)) * (weighted.T @ offsets)
        second += (precision * (weighted[:, :d].T @ second_derivatives[rows])).sum(axis=0)
    jacobian = np.append(np.full(d, n - len(w)), (np.sign(z) * np.log1p(np.abs(z))).sum(axis=0))
    gradient = jacobian - curvature[:, :d].sum(axis=1) - np.append(np.zeros(d), bends)
    curvature += np.diag(np.append(np.full(d, n), 1 + second.clip(0)))
    step = np.linalg.solve(curvature, gradient)[d:].clip(-_MOST_BEND_STEP, _MOST_BEND_STEP)
    return np.asarray((bends + step).clip(-_MOST_BEND, _MOST_BEND))


def _leave_one_out(
    squares: Array, r: Array, w: Array, rows: Array, df: Array, d: int
) -> tuple[Array, Array]:
    """Each row's t log density in each part as that would be without the row, (k, n).

    The second result is the change in the logarithm of the part's normalising constant. The row has
    the responsibility r and the weight w in a part whose matrix rests on so many ``rows``.
    """
    total = w.sum(axis=1, keepdims=True)
    stretch = total / (total - w).clip(0.5)  # The mean moves away from the row.
    rows_left = 1 - r / rows
    determinant_left = (1 - w * stretch * squares / rows).clip(0.02)  # By Sherman and Morrison.
    log_density = t_log_density(squares * stretch**2 * rows_left / determinant_left, df, d)
    return log_density, (d * np.log(rows_left) - np.log(determinant_left)) / 2


def fitted(x: Array, shares: Array) -> SkewedFit:
    """The model of the rows x, (n, d), by EM from each row's ``shares``, (n, k).

    A row is judged by the parts as they are without it, so that a part cannot keep rows by having
    moved towards them.
    """
    n, d = x.shape
    origin, unit = np.median(x, axis=0), x.std(axis=0) + 1e-100
    z = (x - origin) / unit
    r = np.ascontiguousarray(shares.T).clip(np.exp(_LEAST_LOG))
    precisions = np.ones_like(r)  # A t is a Gaussian whose precision varies from row to row.
    bends = np.zeros(d)
    y, log_slopes = yeo_johnson(z, bends)
    change_of_bends, centre = np.inf, None
    for step in range(_MOST_STEPS):
        kept = r.sum(axis=1) >= min(_FEWEST_ROWS, r.sum(axis=1).max())
        if not kept.all():
            r, precisions = r[kept] / r[kept].sum(axis=0), precisions[kept]

        # The M step.
        mass, w = r.sum(axis=1), r * precisions
        means = w @ y / w.sum(axis=1, keepdims=True)
        offsets = np.ascontiguousarray(y.T) - means[..., None]
        scatter = offsets * w[:, None] @ offsets.mT
        whitening, log_volumes, rows, penalty, centre = shrunk(scatter, mass, centre)
        whitened = whitening.mT @ offsets
        squares = np.einsum("kdn,kdn->kn", whitened, whitened)
        log_factors = np.log(mass / n)[:, None] - log_volumes
        if step % _RENEWAL == 0:
            each = log_sum_over_parts(log_factors + t_log_density(squares, _DEGREES, d))
            df = _DEGREES[each.sum(axis=1).argmax()]

        # The E step.
        log_joint, change_of_constant = _leave_one_out(squares, r, w, rows, df, d)
        log_joint += log_factors + change_of_constant
        log_density = log_sum_over_parts(log_joint)
        new_r = np.exp((log_joint - log_density).clip(_LEAST_LOG))
        precisions = (df + d) / (df + squares)

        change = max(np.abs(new_r - r).sum() / n, change_of_bends / 5)
        if step + 1 == _MOST_STEPS or (step >= _RENEWAL and change < _TOL):
            break
        if step >= _SETTLING_STEPS:
            r = new_r
        if step < _SETTLING_STEPS or step % _RENEWAL == _SETTLING_STEPS:
            new_bends = _updated_bends(z, bends, y, w, whitening)
            bends, change_of_bends = new_bends, np.abs(new_bends - bends).max()
            y, log_slopes = yeo_johnson(z, bends)

    # A mean's prior is as wide as the rows, and a weight costs what the BIC charges.
    spread = whitening.mT @ np.atleast_2d(np.cov(y.T)) @ whitening
    penalty += np.linalg.slogdet(np.eye(d) + mass[:, None, None] * spread)[1].sum() / 2
    penalty += len(mass) * np.log(n) / 2
    log_likelihood_of_y = log_sum_over_parts(log_factors + t_log_density(squares, df, d)).sum()
    log_likelihood = log_likelihood_of_y + log_slopes.sum() - n * np.log(unit).sum()
    penalty += bends @ bends / 2
    scales = np.asarray(np.linalg.inv(whitening @ whitening.mT), float)
    model = Skewed(origin, unit, bends, mass / n, means, scales, df.item())
    return SkewedFit(model, new_r.T, float(log_likelihood), float(penalty))
