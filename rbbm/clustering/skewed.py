"""A mixture of Student's t's in columns under Yeo and Johnson's powers, fitted by EM.

Each scale matrix has an inverse Wishart prior around the pooled one, with the strength that the
evidence chooses. So the model runs smoothly from one shared matrix to a free one for each part.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, xlogy

from rbbm.families.base import with_learnt
from rbbm.families.gaussian import Elliptical
from rbbm.families.student import StudentT
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import per_row

_DEGREES = np.array([3.0, 5, 10, 30, 200])[:, None, None]
_STRENGTHS = 2.0 ** np.arange(12)  # a prior's degrees of freedom, beyond the number of columns
_MOST_BEND, _MOST_TURN = 2, 0.5  # a power less one, and its change in a step
_NUDGE = 0.01  # of a power, for its derivatives
_FARTHEST = 1e30  # in standard deviations; a cube of more could not be squared
_FEWEST_ROWS = 2.5  # of a part, which else dissolves
_SETTLING_STEPS, _MOST_STEPS = 2, 16  # in the first, the tails and powers adapt to the given parts
_TOL = 2e-3  # the mean change of a row's probabilities, and five times that of a power
_RIDGE = 0.01


def bent(z: Array, bends: Array) -> tuple[Array, Array]:
    """The columns under the powers 1 + ``bends``, and the log slope at each cell."""
    sign, logs = np.where(z < 0, -1.0, 1.0), np.log1p(np.abs(z))
    powers = 1 + bends * sign
    powers[np.abs(powers) < 1e-9] = 1e-9
    return sign * np.expm1(powers * logs) / powers, (powers - 1) * logs


class Skewed(NamedTuple):
    """A fitted model of the columns ``bent((x − origin) / unit, bends)``."""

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
        return bent(z.clip(-_FARTHEST, _FARTHEST), self.bends)[0]

    def responsibilities(self, family: Elliptical, values: Array, n_threads: int | None) -> Array:
        y, k = self.transformed(family, values), len(self.weights)
        theta = np.column_stack(
            [self.means, self.scales.reshape(k, -1), np.full(k, np.log(self.df))]
        )
        student = with_learnt(StudentT("VVV", df=self.df), family.learnt)
        return per_row(
            "responsibilities", student, y, Estimate(self.weights**0.5, theta), n_threads
        )


class Fit(NamedTuple):
    model: Skewed
    y: Array  # the rows as it sees them
    responsibilities: Array  # (n, k), each from the other rows
    log_density: Array  # of y, in the same way
    penalty: float  # the log-likelihood less the log evidence, of the parts' own parameters
    evidence: float  # the logarithm of that of x, given the pooled matrix and the powers

    @property
    def k(self) -> int:
        return len(self.model.weights)

    @property
    def icl(self) -> float:
        """The evidence, less the entropy of the labels."""
        return self.evidence + float(xlogy(self.responsibilities, self.responsibilities).sum())


class _Shrunk(NamedTuple):
    whitening: Array  # (k, d, d): W Wᵀ is each part's precision
    log_volumes: Array  # half the log determinant of each scale matrix
    rows: Array  # the posterior's degrees of freedom, (k, 1)
    penalty: float


def shrunk(scatter: Array, mass: Array) -> _Shrunk:
    """The posterior of each part's matrix. All is a function of its eigenvalues over the pooled."""
    n, d, free = mass.sum(), scatter.shape[1], mass[:, None] - 1
    pooled = scatter.sum(axis=0) / n
    root = np.linalg.cholesky(pooled + np.diag(pooled.diagonal() * _RIDGE * d / n + 1e-12))
    inverse = np.linalg.inv(root)
    values, axes = np.linalg.eigh(inverse @ scatter @ inverse.T)
    values, nu, j = values.clip(0), d + _STRENGTHS[:, None, None], np.arange(d)
    evidence = gammaln((nu + free - j) / 2) - gammaln((nu - j) / 2) + nu / 2 * np.log(nu / 2)
    evidence = (evidence - (nu + free) / 2 * np.log((nu + values) / 2)).sum(axis=(1, 2))
    strength = nu[evidence.argmax()]
    variances = (strength + values) / (strength + free)
    likelihood = -(free * np.log(variances) + values / variances).sum() / 2
    volumes = np.log(root.diagonal()).sum() + np.log(variances).sum(axis=1, keepdims=True) / 2
    whitening = inverse.T @ axes / np.sqrt(variances)[:, None]
    return _Shrunk(whitening, volumes, strength + free, float(likelihood - evidence.max()))


def t_logs(squares: Array, df: Array, d: int) -> Array:
    head = gammaln((df + d) / 2) - gammaln(df / 2) - d / 2 * np.log(df * np.pi)
    return np.asarray(head - (df + d) / 2 * np.log1p(squares / df))


def summed(logs: Array) -> Array:
    """Over the parts."""
    if logs.shape[-2] == 1:
        return logs[..., 0, :]
    top = logs.max(axis=-2, keepdims=True)
    return np.asarray(top[..., 0, :] + np.log(np.exp(logs - top).sum(axis=-2)))


def _turn(z: Array, bends: Array, y: Array, w: Array, whitening: Array) -> Array:
    """After a Newton step for the bends, which have a standard normal prior.

    Each column's scale moves too, or else columns that are closely tied could not bend together.
    """
    (n, d), precisions = z.shape, whitening @ whitening.mT
    above, below = bent(z, bends + _NUDGE)[0], bent(z, bends - _NUDGE)[0]
    both = np.hstack([y, (above - below) / (2 * _NUDGE)])
    offsets = both - (w @ both / w.sum(axis=1)[:, None])[:, None]
    weighted = offsets * w[..., None]
    curvature = (np.tile(precisions, (2, 2)) * (weighted.mT @ offsets)).sum(axis=0)
    second = (weighted[..., :d] @ precisions).sum(axis=0) * (above + below - 2 * y) / _NUDGE**2
    jacobian = np.append(np.full(d, n - len(w)), (np.sign(z) * np.log1p(np.abs(z))).sum(axis=0))
    gradient = jacobian - curvature[:, :d].sum(axis=1) - np.append(np.zeros(d), bends)
    curvature += np.diag(np.append(np.full(d, n), 1 + second.sum(axis=0).clip(0)))
    step = np.linalg.solve(curvature, gradient)[d:].clip(-_MOST_TURN, _MOST_TURN)
    return np.asarray((bends + step).clip(-_MOST_BEND, _MOST_BEND))


def fitted(x: Array, shares: Array, bends: Array | None = None) -> Fit:
    """From each row's ``shares``, (n, k). A row is judged by the parts as they are without it, so
    that a part cannot keep rows by having bent towards them.
    """
    (n, d), origin, unit = x.shape, np.median(x, axis=0), x.std(axis=0) + 1e-100
    z, r = (x - origin) / unit, shares.T + 1e-300
    bends, pulls = np.zeros(d) if bends is None else bends, np.ones_like(r)
    for step in range(_MOST_STEPS):
        kept = r.sum(axis=1) >= min(_FEWEST_ROWS, r.sum(axis=1).max())
        r = r[kept] / r[kept].sum(axis=0)
        mass, w, (y, slopes) = r.sum(axis=1), r * pulls[kept], bent(z, bends)
        held = w.sum(axis=1, keepdims=True)
        offsets = y - (means := w @ y / held)[:, None]
        whitening, volumes, rows, penalty = shrunk((offsets * w[..., None]).mT @ offsets, mass)
        white = offsets @ whitening
        squares, own = np.einsum("knd,knd->kn", white, white), np.log(mass / n)[:, None] - volumes
        if step % 4 == 0:
            df = _DEGREES[summed(own + t_logs(squares, _DEGREES, d)).sum(axis=1).argmax()]
        away, fewer = held / (held - w).clip(0.5), 1 - r / rows
        left = (1 - w * away * squares / rows).clip(0.02)  # of the determinant, by Sherman–Morrison
        logs = t_logs(squares * away**2 * fewer / left, df, d)
        logs += own + (d * np.log(fewer) - np.log(left)) / 2
        new, pulls = np.exp(logs - (density := summed(logs))) + 1e-300, (df + d) / (df + squares)
        turned = _turn(z, bends, y, w, whitening)
        change = max(np.abs(new - r).sum() / n, np.abs(turned - bends).max() / 5)
        if step + 1 == _MOST_STEPS or (step >= 4 and change < _TOL):
            break
        r, bends = new if step >= _SETTLING_STEPS else r, turned
    # A mean's prior is as wide as the rows, and a weight costs what the BIC charges.
    spread = whitening.mT @ np.atleast_2d(np.cov(y.T)) @ whitening
    penalty += np.linalg.slogdet(np.eye(d) + mass[:, None, None] * spread)[1].sum() / 2
    penalty += len(mass) * np.log(n) / 2
    likelihood = summed(own + t_logs(squares, df, d)).sum() + slopes.sum() - n * np.log(unit).sum()
    evidence = likelihood - penalty - bends @ bends / 2
    scales = np.asarray(np.linalg.inv(whitening @ whitening.mT), float)
    model = Skewed(origin, unit, bends, mass / n, means, scales, df.item())
    return Fit(model, y, new.T, density, penalty, float(evidence))
