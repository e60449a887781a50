"""Mixtures of factor analysers: Gaussians whose covariances are of low rank, plus a diagonal.

In one component, a row of d measurements is x = μ + Λf + e. The q factors f are N(0, I), and e is
N(0, Ψ) with Ψ diagonal. So the covariance is Σ = ΛΛᵀ + Ψ. Λ, (d, q), holds the *loadings*, and the
diagonal of Ψ holds the *uniquenesses*. By Woodbury's identity a row costs O(dq), and no step of EM
needs a d × d matrix.

theta is the mean, the logarithms of the uniquenesses, and then the rows of Λ.

References
----------
Ghahramani, Z. and Hinton, G. E. (1996). The EM algorithm for mixtures of factor analyzers.
Technical Report CRG-TR-96-1, University of Toronto.
Liu, C., Rubin, D. B. and Wu, Y. N. (1998). Parameter expansion to accelerate EM: the PX-EM
algorithm. Biometrika 85, 755–770.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.data.table import Columns, Flags, Table
from rbbm.diagnostics import Diagnostic, Kind, error
from rbbm.families.chart import Chart, Sums, differenced_curvature
from rbbm.families.elliptical import Elliptical
from rbbm.families.entries import LIMITS, POSITIVE, REAL, Entry, by_shape
from rbbm.families.protocols import Ellipsoids, Itemised
from rbbm.kernels.checks import Array

# These numbers of factors are tried where the fit chooses.
_LADDER = 1, 2, 4, 8, 16, 32
# No uniqueness is below this share of its column's variance. That bounds the likelihood, and the
# digits that Woodbury's identity loses.
_LEAST_UNIQUENESS = 1e-6
# A uniqueness within this share of its floor rests on it, which is called a Heywood case.
_ON_FLOOR = 1e-3
# Among thousands of columns, some q + 1 are nearly collinear by chance, unless there are this many
# times q + 1 rows.
ROWS_PER_FACTOR = 5

Factors = int | Literal["auto"]


def check_factors(factors: object, covariance: str | None) -> None:
    is_count = isinstance(factors, Integral) and not isinstance(factors, bool) and int(factors) > 0
    if not (is_count or factors == "auto"):
        raise error("{factors} must be a positive integer or auto, not {given!r}", given=factors)
    if covariance:
        raise error("give {factors} or {covariance}, not both: each is a model of the covariance")


def ledermann_bound(d: int) -> int:
    """The most factors q with no more parameters than a free covariance has: (d − q)² ≥ d + q."""
    return math.floor((2 * d + 1 - math.sqrt(8 * d + 1)) / 2)


def factor_ladder(d: int, n_rows: int) -> list[int]:
    """The numbers of factors that are worth trying on a table of this shape. There may be none."""
    return [q for q in _LADDER if q <= ledermann_bound(d) and ROWS_PER_FACTOR * (q + 1) <= n_rows]


@dataclass(frozen=True, repr=False)
class FactorAnalysers(Elliptical, Itemised):
    """f(x) = N(x | μ, ΛΛᵀ + Ψ): what ``Gaussian`` becomes when it is given ``factors``."""

    name = "gaussian with factors"

    factors: Factors = field(default="auto", kw_only=True)

    def __post_init__(self) -> None:
        check_factors(self.factors, self.covariance)

    @classmethod
    def variant_of(cls, gaussian: Elliptical, q: int) -> Self:
        """The model with q factors, on the values that a fitted Gaussian family has encoded."""
        return cls(factors=q, noise=gaussian.noise, learnt=gaussian.learnt)

    @property
    def q(self) -> int:
        """The factors that the kernel fits. With "auto" it is 1, until a fit has chosen."""
        return 1 if self.factors == "auto" else int(self.factors)

    @property
    def description(self) -> dict[str, str]:
        return {
            "family": "gaussian",
            "covariance": "1 factor" if self.q == 1 else f"{self.q} factors",
        }

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        learnt = super()._learn(table, weights)
        d, n_rows = len(learnt["units"]["kept"]), int((weights > 0).sum())
        if self.q > ledermann_bound(d):
            raise error(
                "{this_factors} is too many: {X} has {d} independent column(s), which determine at "
                "most {most} factor(s). Choose a model by {covariance} instead, or fewer factors",
                q=self.factors,
                d=d,
                most=ledermann_bound(d),
            )
        if n_rows < self.q + 2:  # The mean and q factors fit any q + 1 rows exactly.
            raise error(
                "{this_factors} needs at least {least} rows, and {X} has {n_rows}",
                q=self.factors,
                least=self.q + 2,
                n_rows=n_rows,
            )
        if self.factors == "auto":
            learnt["ladder"] = factor_ladder(d, n_rows) or [1]
        return learnt

    # The density, and its maximum.

    @cached_property
    def _floor(self) -> Array:
        return np.maximum(self.units.floor, _LEAST_UNIQUENESS * self.units.variance)

    def kernel(self, k: int) -> native.Kernel:
        # A flat component is spurious if it has fewer rows than this.
        few_rows = 0 if self._may_be_flat else ROWS_PER_FACTOR * (self.q + 1)
        return native.FactorAnalysers(k, self.q, self._floor, self.is_regularised, few_rows)

    def unpacked(self, theta: Array) -> tuple[Array, Array, Array]:
        """The means (k, d), the uniquenesses (k, d) and the loadings (k, d, q) of the values."""
        means, logs, loadings = np.split(theta, [self.d, 2 * self.d], axis=1)
        return means, np.maximum(np.exp(logs), self._floor), loadings.reshape(-1, self.d, self.q)

    def on_floor(self, theta: Array) -> Flags:
        """For each column of the values, whether it is a Heywood case in some component."""
        _, uniqueness, _ = self.unpacked(theta)
        return np.asarray(uniqueness.min(axis=0) < (1 + _ON_FLOOR) * self._floor)

    @property
    def initial(self) -> Array:
        """The factors carry about half of each variance, since EM never leaves loadings of 0.

        The loadings are the first q cosine waves across the columns, which are orthogonal.
        """
        d, q, variance = self.d, self.q, self.units.variance
        waves = np.cos(np.pi / d * np.outer(np.arange(d) + 0.5, np.arange(q)))
        loadings = waves * np.sqrt(variance[:, None] / (q + 1))
        return np.concatenate([np.zeros(d), np.log(variance / 2), loadings.ravel()])

    @cached_property
    def shared(self) -> Flags:
        d, q = self.d, self.q
        return np.zeros(2 * d + d * q - q * (q - 1) // 2, bool)

    def chart(self, theta: Array) -> Chart:
        return self._chart_of(_Coordinates.of(*self.unpacked(theta), self._floor))

    def _chart_of(self, coordinates: "_Coordinates") -> Chart:
        def moved(steps: Array) -> Chart:
            return self._chart_of(coordinates.moved(steps))

        def curvature(sums: Sums) -> Array:
            if self.learnt["missing"]:
                return differenced_curvature(chart, sums, self.shared)
            return np.array([coordinates.curvature(c, own) for c, own in enumerate(sums.moments)])

        chart = Chart(coordinates.theta, coordinates.directions, moved, curvature)
        return chart

    # Back to the user's units.

    def _scatter(self, theta: Array) -> Array:
        """The diagonals of the covariances of the values, (k, d)."""
        _, uniqueness, loadings = self.unpacked(theta)
        return np.asarray(uniqueness + (loadings**2).sum(axis=2))

    def matrices(self, theta: Array) -> Array:
        _, _, loadings = self.unpacked(theta)
        return _covariances(loadings, self._scatter(theta))

    def _loadings(self, theta: Array) -> Array:
        """Those of every column, (k, ·, q), rotated so that ΛᵀΨ⁻¹Λ is diagonal and falling.

        In each factor, the loading that is largest beside its column's √Ψ is positive.
        """
        _, uniqueness, loadings = self.unpacked(theta)
        axes, _, rotations = np.linalg.svd(loadings / np.sqrt(uniqueness)[:, :, None], False)
        largest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1, keepdims=True), axis=1)
        return self.units.stretched((loadings @ rotations.mT * np.sign(largest)).mT).mT

    def _uniqueness(self, theta: Array) -> Array:
        """The variance that the factors leave in every column, (k, ·)."""
        units, (_, own, _) = self.units, self.unpacked(theta)
        uniqueness = np.empty((len(theta), len(self.columns)))
        uniqueness[:, units.kept] = own * units.scale**2
        uniqueness[:, units.left_out] = own @ units.derived.T**2
        return uniqueness

    def _variances(self, theta: Array) -> Array:
        return np.asarray(self._uniqueness(theta) + (self._loadings(theta) ** 2).sum(axis=2))

    def parameters(self, theta: Array) -> dict[str, Array]:
        own = {"loadings": self._loadings(theta), "uniqueness": self._uniqueness(theta)}
        return super().parameters(theta) | own

    def entries(self, theta: Array) -> Iterator[Entry]:
        """The range of a uniqueness ends at 0, or in a Heywood case at its floor."""
        parameters = self.parameters(theta)
        yield from by_shape(super().parameters(theta), self.columns, LIMITS)
        for j, column in enumerate(self.columns):
            for a in range(self.q):
                yield Entry("loadings", (j, a), REAL, column, f"factor {a + 1}")
        on_floor = self.units.kept[self.on_floor(theta)]
        for j, column in enumerate(self.columns):
            limits = (parameters["uniqueness"][:, j].min(), math.inf) if j in on_floor else POSITIVE
            yield Entry("uniqueness", (j,), limits, column, kurtosis=15)

    def diagnostics(self, values: Array, theta: Array) -> Iterator[Diagnostic]:
        """Groups that lie very far apart can raise a column's floor above their own variance."""
        yield from super().diagnostics(values, theta)
        units = self.units
        is_held = self._scatter(theta).min(axis=0) < 2 * _LEAST_UNIQUENESS * units.variance
        names = tuple(self.columns[j] for j in units.kept[is_held & (units.tied == 0)])
        if names and not self.is_regularised:
            text = (
                f"a component's variance in column {names[0]!r} is held at {_LEAST_UNIQUENESS:g} "
                "of that column's, and may really be smaller. Fit groups that lie so far "
                "apart by themselves"
            )
            yield Diagnostic(Kind.NOT_IDENTIFIED, text, names)

    def ellipsoids(self, theta: Array) -> Ellipsoids:
        names, centres, diagonal = super().ellipsoids(theta)
        loadings = self._loadings(theta)[:, [self.columns.index(name) for name in names]]
        return names, centres, _covariances(loadings, diagonal.diagonal(axis1=1, axis2=2))

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        z = rng.normal(size=(len(labels), self.d))
        factors = rng.normal(size=(len(labels), self.q))
        for c, (mean, uniqueness, loadings) in enumerate(zip(*self.unpacked(theta), strict=True)):
            own = labels == c
            z[own] = mean + factors[own] @ loadings.T + z[own] * np.sqrt(uniqueness)
        return self._drawn_columns(z, labels == len(theta), rng)

    def completed(self, values: Array, theta: Array, responsibilities: Array) -> Array:
        """A missing cell's mean is μ + Λ E(f), where E(f) = (I + ΛᵀΨ⁻¹Λ)⁻¹ΛᵀΨ⁻¹(x − μ).

        In E(f), Ψ⁻¹ is 0 for the missing cells.
        """
        q, z = self.q, values[:, : self.d].copy()
        rows = np.flatnonzero(np.isnan(z).any(axis=1))
        seen, r = ~np.isnan(z[rows]), responsibilities[rows]
        expected = r[:, len(theta) :].sum(axis=1, keepdims=True) * self.noise_mean
        for c, (mean, uniqueness, loadings) in enumerate(zip(*self.unpacked(theta), strict=True)):
            scaled = loadings / uniqueness[:, None]
            shares = (scaled[:, :, None] * loadings[:, None]).reshape(self.d, q * q)
            precisions = np.eye(q) + (seen @ shares).reshape(-1, q, q)
            pulls = np.where(seen, z[rows] - mean, 0) @ scaled
            factors = np.linalg.solve(precisions, pulls[:, :, None])[:, :, 0]
            expected += r[:, c, None] * (mean + factors @ loadings.T)
        z[rows] = np.where(seen, z[rows], expected)
        return self._with_noise(z)


def _covariances(loadings: Array, variances: Array) -> Array:
    """The matrices ΛΛᵀ, with these variances on their diagonals."""
    matrices = loadings @ loadings.mT
    each = np.arange(matrices.shape[1])
    matrices[:, each, each] = variances
    return np.asarray(matrices)


@dataclass(frozen=True, eq=False)
class _Coordinates:
    """The free parameters of k components: the mean, the ``roots``, and most of the loadings.

    A uniqueness is its floor plus the square of its root, so a Heywood case is an ordinary maximum.
    Rotating the factors changes no density. So they are rotated until the loadings of q well chosen
    columns form a triangle, whose q(q − 1)/2 zeros then stay.
    """

    means: Array  # (k, d)
    roots: Array  # (k, d)
    loadings: Array  # (k, d, q)
    is_free: Flags  # (k, d, q)
    floor: Array  # (d,)

    @classmethod
    def of(cls, means: Array, uniqueness: Array, loadings: Array, floor: Array) -> Self:
        from scipy.linalg import qr

        q = loadings.shape[2]
        rotated, is_free = np.empty_like(loadings), np.ones(loadings.shape, bool)
        deviations = np.sqrt(uniqueness + (loadings**2).sum(axis=2))
        for c, own in enumerate(loadings):
            rotation, _, pivots = qr(own.T / deviations[c], mode="economic", pivoting=True)
            rotated[c] = own @ rotation
            is_free[c, pivots[:q]] = np.tri(q, dtype=bool)
        return cls(means, np.sqrt(uniqueness - floor), rotated, is_free, floor)

    @property
    def theta(self) -> Array:
        logs = np.log(self.floor + self.roots**2)
        return np.hstack([self.means, logs, self.loadings.reshape(len(logs), -1)])

    @property
    def directions(self) -> Array:
        return np.hstack([self.roots, self.is_free.sum(axis=2)])

    def moved(self, steps: Array) -> Self:
        d = len(self.floor)
        of_means, of_roots, of_loadings = np.split(steps, [d, 2 * d], axis=1)
        loadings = self.loadings.copy()
        loadings[self.is_free] += of_loadings.ravel()
        return replace(
            self, means=self.means + of_means, roots=self.roots + of_roots, loadings=loadings
        )

    def curvature(self, c: int, moments: Array) -> Array:
        """Minus the Hessian of Σ r log f for component c, where no cell is missing.

        The ``moments`` begin with the sums of r (1, v)(1, v)ᵀ, where v = P(x − μ) is the score of
        the mean and P = Σ⁻¹. Call those n, s and S. For coordinates a and b of the covariance, the
        result is tr(Σ_a P Σ_b (S − nP/2)) − tr(Σ_ab (S − nP))/2, where subscripts are derivatives.

        Σ is the floor plus KKᵀ, where K is diag(roots) beside Λ. So each coordinate is an entry
        (i, m) of K, and Σ_a = e_i uᵀ + u e_iᵀ, where u is column m of K.
        """
        d = len(self.floor)
        n, s, S = moments[0, 0], moments[0, 1 : 1 + d], moments[1 : 1 + d, 1 : 1 + d]
        K = np.hstack([np.diag(self.roots[c]), self.loadings[c]])
        P = np.linalg.inv(np.diag(self.floor) + K @ K.T)
        G = S - n * P / 2
        columns, factors = np.nonzero(self.is_free[c])
        i, m = np.r_[np.arange(d), columns], np.r_[np.arange(d), d + factors]
        ii, im, mm = np.ix_(i, i), np.ix_(i, m), np.ix_(m, m)

        PK, GK = P @ K, G @ K
        crossed = PK[im] * GK[im].T
        of_covariance = crossed + crossed.T + P[ii] * (K.T @ GK)[mm] + G[ii] * (K.T @ PK)[mm]
        of_covariance -= (m[:, None] == m) * (S - n * P)[ii]
        mixed = P[:, i] * (s @ K)[m] + PK[:, m] * s[i]
        return np.block([[n * P, mixed], [mixed.T, of_covariance]])
