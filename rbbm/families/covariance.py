"""The 14 covariance models, and one chart for them all.

A covariance is D diag(exp(a)) Dᵀ. The coordinates are the mean; the log volume, which adds to every
a; each a but the last, which makes up for it; and the angle in the plane of each two axes. A
model's three letters say whether the volume, the shape and the axes are Equal in all components,
Variable, or those of the Identity.

References
----------
Celeux, G. and Govaert, G. (1995). Gaussian parsimonious clustering models. Pattern Recognition 28,
781–793.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from rbbm.data.table import Flags
from rbbm.diagnostics import error
from rbbm.families.chart import diagonal_matrices
from rbbm.kernels.checks import Array

CODES = (
    *("EII", "VII", "EEI", "VEI", "EVI", "VVI"),
    *("EEE", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV", "VVV"),
)
# Rescaling one column changes the fit of these models, and not only its units.
DEPEND_ON_UNITS = "EII", "VII", "EVE", "VVE", "EEV", "VEV"
_SYNONYMS = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII", "e": "E", "v": "V"}
# A log variance moves by at most this in a step, so that its exponential stays finite.
_LONGEST_STEP = 20


def checked_code(covariance: object) -> str:
    code = _SYNONYMS.get(str(covariance).lower(), str(covariance).upper())
    if code not in (*CODES, "E", "V"):
        raise error(
            "{covariance} must be full, tied, diag, spherical, one of {codes}, or for one column E "
            "or V; not {given!r}",
            codes=", ".join(CODES),
            given=covariance,
        )
    return code


@cache
def shared_coordinates(code: str, d: int) -> Flags:
    """For each coordinate of a component, whether all the components have it in common."""
    volume, shape, axes = code[0], code[1], code[2]
    n_shape = 0 if shape == "I" else d - 1
    n_angles = 0 if axes == "I" else d * (d - 1) // 2
    return np.repeat([False, volume == "E", shape == "E", axes == "E"], [d, 1, n_shape, n_angles])


@dataclass(frozen=True, eq=False)
class SpectralForm:
    """The means and the covariances of k components, by their axes and the variances on those."""

    code: str
    means: Array  # (k, d)
    logs: Array  # (k, d), the logarithms of the variances along the axes.
    axes: Array | None  # (k, d, d), in columns, or None if they are the coordinate axes.

    @classmethod
    def of(cls, code: str, means: Array, covariances: Array) -> "SpectralForm":
        """``covariances`` are (k, d, d), or their diagonals where the model has no axes."""
        if code[2] == "I":
            return cls(code, means, np.log(covariances), None)
        # The factors have half the digits of range that the matrices have.
        factors = np.linalg.cholesky(covariances)
        if code[2] == "V":
            axes = np.linalg.svd(factors)[0]
        else:  # Any blend has the common axes, unless its eigenvalues happen to tie.
            sizes = np.exp(np.log(factors.diagonal(axis1=1, axis2=2)).mean(axis=1))
            blend = factors * (np.arange(2, len(means) + 2) ** 0.25 / sizes)[:, None, None]
            axes = np.tile(np.linalg.svd(np.hstack(list(blend)), False)[0], (len(means), 1, 1))
        return cls(code, means, np.log(((axes.mT @ factors) ** 2).sum(axis=2)), axes)

    @cached_property
    def whitening(self) -> Array:
        """W = diag(exp(−a/2)) Dᵀ, (k, d, d), or only its diagonal where the model has no axes."""
        inverse = np.exp(-self.logs / 2)
        return inverse if self.axes is None else inverse[:, :, None] * self.axes.mT

    @property
    def theta(self) -> Array:
        if self.axes is None:
            return np.hstack([self.means, np.exp(self.logs)])
        factors = self.axes * np.exp(self.logs / 2)[:, None]
        return np.hstack([self.means, (factors @ factors.mT).reshape(len(factors), -1)])

    @property
    def directions(self) -> Array:
        """What the kernel needs for the scores: W, Wᵀ and the deviations along the axes."""
        W = self.whitening
        parts = W, W if self.axes is None else W.mT, np.exp(self.logs / 2)
        return np.hstack([part.reshape(len(W), -1) for part in parts])

    @cached_property
    def stretches(self) -> Array:
        """The change of each log variance with the volume and the shape's coordinates."""
        d = self.logs.shape[1]
        n_shape = 0 if self.code[1] == "I" else d - 1
        shape = (np.eye(d) - np.eye(d)[:, -1:])[:, :n_shape]
        return np.column_stack([np.ones(d), shape])

    def moved(self, steps: Array) -> "SpectralForm":
        """After these steps (k, q) in the coordinates of the chart."""
        d, axes = self.logs.shape[1], self.axes
        shifts, stretches, angles = np.split(steps, [d, d + self.stretches.shape[1]], axis=1)
        if axes is not None:
            half = np.zeros_like(axes)
            half[:, *np.triu_indices(d, 1)] = angles / 2
            half -= half.mT
            # Cayley's transform of a skew-symmetric matrix is a rotation.
            axes = axes @ np.linalg.solve(np.eye(d) - half, np.eye(d) + half)
        logs = self.logs + (stretches @ self.stretches.T).clip(-_LONGEST_STEP, _LONGEST_STEP)
        return SpectralForm(self.code, self.means + shifts, logs, axes)

    def curvature(self, sums: Array, column_masses: Array | None = None) -> Array:
        """Minus the Hessian of Σ r log f, from the sums of r (1, z, z zᵀ) with z = x − mean.

        In a model without axes, each column may have its own rows, with ``column_masses`` (k, d).
        """
        k, d = self.logs.shape
        W, stretches = self.whitening, self.stretches
        mass, first, second = sums[:, :1, None], sums[:, 1 : 1 + d], sums[:, 1 + d :]
        if column_masses is not None:
            mass = column_masses[:, :, None]
        if self.axes is None:
            W, S = diagonal_matrices(W), diagonal_matrices(second[:, :d] * W**2)
        else:
            S = W @ second[:, : d * d].reshape(k, d, d) @ W.mT
        s = (W @ first[:, :, None])[:, :, 0]  # s and S are the sums in whitened coordinates.
        end = d + stretches.shape[1]  # The angles come after this.
        q = len(shared_coordinates(self.code, d))
        upper = np.zeros((k, q, q))
        upper[:, :d, :d] = mass * (W.mT @ W) / 2  # It is halved, since the transpose is added.
        upper[:, :d, d:end] = W.mT @ (s[:, :, None] * stretches)
        spreads = S.diagonal(axis1=1, axis2=2)
        upper[:, d:end, d:end] = stretches.T @ (spreads[:, :, None] * stretches) / 4
        if self.axes is not None and d > 1:
            # An angle changes the whitened z by −K z, where K[i, j] is ± σ_j/σ_i times it.
            i, j = np.nonzero(~np.eye(d, dtype=bool))
            pair = np.zeros((d, d), int)
            pair[np.triu_indices(d, 1)] = range(d * (d - 1) // 2)
            pair = (pair + pair.T)[i, j]
            K = np.sign(j - i) * np.exp((self.logs[:, j] - self.logs[:, i]) / 2)
            both = K - 1 / K
            with_mean, with_logs = np.zeros((2, k, d, d * (d - 1) // 2))
            with_mean[:, i, pair] = both * s[:, j]
            with_logs[:, i, pair] = K * S[:, i, j]
            upper[:, :d, end:] = W.mT @ with_mean
            upper[:, d:end, end:] = stretches.T @ with_logs
            for own in np.arange(len(i)).reshape(d, -1):  # These are the angles that turn one axis.
                block = S[:, j[own, None], j[own]] * both[:, own, None] * K[:, None, own]
                upper[:, end + pair[own, None], end + pair[own]] += block / 2
        return np.asarray(upper + upper.mT)
