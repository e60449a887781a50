"""Measurements whose standard errors are known: the setting of empirical Bayes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Columns, Table
from rbbm.families.base import Source
from rbbm.families.conjugate import ConjugateForm, of_measurements
from rbbm.families.counts import paired
from rbbm.families.effects import Mean
from rbbm.families.line import Line, of_means
from rbbm.families.ratios import Ratios
from rbbm.kernels.checks import Array

# A value may be this many standard errors from the centre. The log density expands its square,
# which then leaves an error of 1e-4.
_FARTHEST = 1e6
# The square of a larger error, or of the inverse of a smaller one, would overflow.
_LARGEST = 1e150
# An error may differ from the median one by this ratio, whose fourth power must be finite.
_MOST_UNLIKE = 1e50


@dataclass(frozen=True, repr=False)
class KnownErrors(Ratios):
    """f(x) = Π_j N(x_j | μ_j, stderr_j²): what ``Gaussian`` becomes when it is given ``stderr``.

    A component is a point, with no variance of its own. Its parameter is "mean", (k, d).
    """

    name = "gaussian with known errors"
    roles = ("stderr",)

    stderr: Source = None

    @property
    def effect(self) -> Mean:
        return Mean(self.learnt["centre"], self.learnt["scale"])

    def _checked(self, table: Table) -> tuple[Array, Array]:
        """An estimate whose error is missing tells nothing, and so is missing too."""
        x, errors = table.finite_numbers(), table.beside("stderr")
        missing = np.isnan(x) | np.isnan(errors)
        x, errors = np.where(missing, np.nan, x), np.where(missing, np.nan, errors)
        bad = (errors <= 0) | np.isinf(errors)
        table.refuse(bad, errors, "the standard error, {}, is not a positive number")
        extreme = (errors > _LARGEST) | (errors < 1 / _LARGEST)
        table.refuse(extreme, errors, "the standard error, {}, cannot be squared in float64")
        return x, errors

    def _learn(self, table: Table, weights: Array) -> dict[str, Any]:
        x, errors = self._checked(table)
        table.refuse_empty(~np.isnan(x))
        return {"centre": np.nanmedian(x, axis=0), "scale": np.nanmedian(errors, axis=0)}

    def encode(self, table: Table) -> Array:
        x, errors = self._checked(table)
        with np.errstate(over="ignore"):
            z, scale = (x - self.learnt["centre"]) / errors, self.learnt["scale"] / errors
        unlike = (scale > _MOST_UNLIKE) | (scale < 1 / _MOST_UNLIKE)
        table.refuse(unlike, errors, "the standard error, {}, is too unlike the others for float64")
        reason = f"{{}} is more than {_FARTHEST:.0e} of its standard errors from the median"
        table.refuse(np.abs(z) > _FARTHEST, x, reason)
        return np.nan_to_num(paired(z * scale, scale**2))

    def log_base(self, values: Array) -> Array:
        seen = self.observed(values)
        precision = np.where(seen, values[:, 1::2], 1)
        logs = np.log(precision / (2 * np.pi)) - 2 * np.log(self.learnt["scale"])
        return np.asarray((seen * (logs - values[:, ::2] ** 2 / precision)).sum(axis=1) / 2)

    def start(self, values: Array, like: Array) -> Array:
        return np.divide(values[:, ::2], values[:, 1::2], like.copy(), where=self.observed(values))

    def derivatives(self, theta: Array) -> tuple[Array, Array]:
        ones = np.ones_like(theta)
        return paired(ones, -theta), paired(0 * ones, -ones)

    def _means(self, theta: Array) -> Array:
        return np.asarray(self.learnt["centre"] + theta * self.learnt["scale"])

    def measurements(self, values: Array) -> Array:
        """The rows in the data's units again, with NaN for a missing cell."""
        return self._means(self.start(values, np.full_like(values[:, ::2], np.nan)))

    def line(self, values: Array) -> Line:
        return of_means(values)

    def conjugate(self, values: Array, repeats: Array) -> ConjugateForm | None:
        """Only if each row has the same error in all its columns."""
        precision, scale = values[:, 1::2], self.learnt["scale"]
        if (precision != precision[:, :1]).any() or (scale != scale[0]).any():
            return None
        x = values[:, ::2] / precision
        form = of_measurements(x, precision[:, :1], repeats, self.log_base(values))
        return form._replace(origin=self.learnt["centre"], unit=float(scale[0]))

    def parameters(self, theta: Array) -> dict[str, Array]:
        return {"mean": self._means(theta)}

    def draw(
        self, table: Table, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Columns:
        return list(rng.normal(self._means(theta)[labels], table.beside("stderr")).T)

    def redrawn(
        self, values: Array, theta: Array, labels: NDArray[np.intp], rng: np.random.Generator
    ) -> Array:
        precision = values[:, 1::2]
        return paired(rng.normal(theta[labels] * precision, np.sqrt(precision)), precision)

    def expected(self, table: Table, theta: Array, responsibilities: Array) -> Columns:
        return list((responsibilities @ self._means(theta)).T)
