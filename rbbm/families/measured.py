"""Regressions of a measurement, with Gaussian errors or those of Student's t.

A record's response is the residual of the pooled least squares, over their root mean square. So
theta has each component's difference from that fit, and then log σ on the same scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rbbm._native import mixture as native
from rbbm.data.table import Columns, Flags, Table
from rbbm.diagnostics import Diagnostic, Kind, Message
from rbbm.families.protocols import Regularisable
from rbbm.families.regression import DESIGN, PRESENT, RESPONSE, Regression
from rbbm.families.student import FIRST_DEGREES, StudentT
from rbbm.kernels.checks import Array

# However coarsely the response was rounded, a variance may be this share of the pooled one.
_MOST_FLOOR = 0.01
# A residual below this share of the largest response is only the rounding of float64.
_ROUNDING = 1e-12
# A response may be stray if it lies this many standard deviations from the pooled plane.
_WILD = 6
# Responses are stray if they lie this many standard deviations from their component's plane,
_FAR = 4
# and together make up over this share of its variance. Gaussian tails there make up 0.1%.
_STRAY_SHARE = 0.5


@dataclass(frozen=True, repr=False)
class GaussianRegression(Regression, Regularisable):
    """y = xᵀβ + σε. A component is degenerate if σ² < h²/12, where h is the least gap in y.

    Its noise is uniform over the *span* of the records' responses, and is for stray rows.
    """

    name = "gaussian regression"

    def _learn_response(self, table: Table, weights: Array) -> dict[str, Any]:
        return {}

    def _responses(self, table: Table) -> tuple[Array, Array]:
        responses = self._response_table(table).select(self.columns).finite_numbers()
        return responses[:, 0], np.zeros(len(table))

    def _linked(self, records: Array) -> Array:
        return records[:, RESPONSE]

    def _pooled(self, records: Array, weights: Array) -> dict[str, Any]:
        """The pooled least squares become the "origin", and their residuals give the "scale".

        The "floor" is the least variance of a component, on that scale.
        """
        origin = super()._pooled(records, weights)["pooled"]
        y = records[weights > 0, RESPONSE]
        unit = max(np.abs(y).max(), 1e-300)  # On this scale no square overflows.
        residuals = (records[:, RESPONSE] - records[:, DESIGN] @ origin) / unit
        variance = float(np.average(residuals**2, weights=weights))
        least_gap = np.diff(np.unique(y)).min(initial=unit) / unit
        floor = max(min(least_gap**2 / 12, _MOST_FLOOR * variance), _ROUNDING**2)
        variance = max(variance, floor / _MOST_FLOOR)
        scale = unit * np.sqrt(variance)
        learnt = {"origin": origin, "scale": scale, "floor": floor / variance, "pooled": 0 * origin}
        # The span's ends are whole numbers, so that a saved model gives no response away.
        reached = residuals[weights > 0] / np.sqrt(variance)
        return learnt | {"span": np.array([np.floor(reached.min()), np.floor(reached.max()) + 1])}

    def records(self, table: Table) -> Array:
        """The responses stay in the data's units only for ``_pooled``, which finds the origin."""
        records = super().records(table)
        if "origin" in self.learnt:
            records[:, RESPONSE] -= np.einsum("ij,j", records[:, DESIGN], self.learnt["origin"])
            records[:, RESPONSE] /= self.learnt["scale"]
        return records

    def _in_units(self, coefficients: Array) -> Array:
        return np.asarray(self.learnt["origin"] + self.learnt["scale"] * coefficients)

    def regularised(self, on: bool = True) -> Self:
        return replace(self, learnt={**self.learnt, "ridge": on})

    @property
    def is_regularised(self) -> bool:
        return bool(self.learnt.get("ridge"))

    @property
    def has_wild_cells(self) -> bool:
        return bool(np.abs(self.learnt["span"]).max() > _WILD)

    def allowing_for_strays(self, noise: bool) -> Self:
        return replace(self, noise=noise)

    def recoded(self, values: Array) -> Array:
        """Records, as this family encodes them with or without its noise."""
        records = self._own_records(values)
        return np.ascontiguousarray(self._with_noise(records, records[:, RESPONSE]))

    def _log_noise(self, values: Array, responses: Array) -> Array:
        return np.asarray(-np.log(np.ptp(self.learnt["span"])) * values[:, PRESENT])

    def _drawn_noise(self, n: int, rng: Any) -> Array:
        return np.asarray(rng.uniform(*self.learnt["span"], n) if self.noise else np.zeros(n))

    def n_parameters(self, k: int) -> int:
        """As in a Gaussian mixture, the width of any noise counts beside its weight."""
        return super().n_parameters(k) + self.noise

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        """A stray row says nothing of a mean, so the components share the noise's weight."""
        own = responsibilities[:, : len(theta)]
        return super().expected(table, theta, own / own.sum(axis=1, keepdims=True))

    @property
    def _kernel_settings(self) -> tuple[int, int, float, bool]:
        return self.p, self.design.n_own, self.learnt["floor"], self.is_regularised

    def _record_kernel(self, k: int) -> native.Kernel:
        return native.GaussianRegression(k, *self._kernel_settings)

    def _record_base(self, records: Array) -> Array:
        return np.asarray(-np.log(self.learnt["scale"]) * records[:, PRESENT])

    @property
    def _initial_spread(self) -> Array:
        return np.zeros(1)

    def _spread_parameters(self, spread: Array) -> dict[str, Array]:
        return {"sigma": self.learnt["scale"] * np.exp(spread[:, 0])}

    def _curvature(self, statistics: Array) -> Array | None:
        """The last two statistics are the score of log σ and the rows, whose sum is Σ z²."""
        if len(self._initial_spread) > 1:
            return None  # Student's t and random effects have no such closed form.
        information, gradient = self.normal_equations(statistics)
        curvature = np.pad(information, ((0, 0), (0, 1), (0, 1)))
        curvature[:, -1, :-1] = curvature[:, :-1, -1] = 2 * gradient
        curvature[:, -1, -1] = 2 * statistics[:, -2:].sum(axis=1)
        return curvature

    def _deviations(self, spread: Array) -> Array:
        """The standard deviation of the records about each component's plane, (·, k)."""
        return np.exp(spread.T[:1])

    def _strays(self, records: Array, theta: Array) -> Flags:
        """The records that no component explains, in any component whose variance they decide."""
        deviations = self._deviations(theta[:, self.p :])
        residuals = records[:, RESPONSE, None] - records[:, DESIGN] @ theta[:, : self.p].T
        squares = (residuals / deviations) ** 2
        labels = (squares / 2 + np.log(deviations)).argmin(axis=1)
        own = squares[np.arange(len(labels)), labels]
        is_far = own > _FAR**2
        is_decided = np.bincount(labels, own * is_far) > _STRAY_SHARE * np.bincount(labels, own)
        return np.asarray(is_far & is_decided[labels])

    def diagnostics(self, values: Array, theta: Array) -> Iterator[Diagnostic]:
        yield from super().diagnostics(values, theta)
        records = self._own_records(values) if self.subjects is None else self.subjects.records
        records = records[records[:, PRESENT] > 0]
        strays = records[self._strays(records, theta)]
        if self.noise or not len(strays):
            return
        worst = strays[np.abs(strays[:, RESPONSE]).argmax()]
        message = Message(
            "{count} value(s) of {response}, such as {value:.6g}, lie far from every component, "
            "and may have decided the fit. If they are errors, correct them or make them missing "
            "cells. Otherwise try {this_family}",
            count=len(strays),
            response=self.response_name,
            value=worst[RESPONSE] * self.learnt["scale"] + worst[DESIGN] @ self.learnt["origin"],
            name=StudentT.name,
        )
        yield Diagnostic(Kind.STRAY_ROWS, message, self.columns)

    def mean_of(self, predictors: Array) -> Array:
        return predictors

    def slope_of_mean(self, means: Array) -> Array:
        return np.ones_like(means)

    def _drawn(self, predictors: Array, sizes: Array, spread: Array, rng: Any) -> Array:
        return np.asarray(rng.normal(predictors, np.exp(spread[:, 0])))


@dataclass(frozen=True, repr=False)
class StudentRegression(GaussianRegression):
    """ε has Student's t distribution, with degrees of freedom that all components share."""

    name = "student-t regression"

    df: float | None = None

    @property
    def _degrees(self) -> tuple[float, float]:
        return StudentT(df=self.df).degrees

    def _record_kernel(self, k: int) -> native.Kernel:
        return native.StudentRegression(k, *self._kernel_settings, self._degrees)

    @property
    def _initial_spread(self) -> Array:
        return np.array([0, np.log(np.clip(FIRST_DEGREES, *self._degrees))])

    @property
    def _spread_limits(self) -> Array:
        return np.column_stack([[-np.inf, np.inf], np.log(self._degrees)])

    @property
    def _shared_spread(self) -> Flags:
        return np.array([False, True])

    def n_parameters(self, k: int) -> int:
        return super().n_parameters(k) - (self.df is not None)

    def _strays(self, records: Array, theta: Array) -> Flags:
        """Its tails allow for far responses."""
        return np.zeros(len(records), bool)

    def _spread_parameters(self, spread: Array) -> dict[str, Array]:
        return super()._spread_parameters(spread) | {"df": np.exp(spread[:, 1])}

    def _drawn(self, predictors: Array, sizes: Array, spread: Array, rng: Any) -> Array:
        sigma, degrees = np.exp(spread.T)
        return np.asarray(predictors + sigma * rng.standard_t(degrees))
