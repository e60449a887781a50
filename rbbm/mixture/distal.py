"""The mean of a distal outcome in each component, corrected for classification error.

An outcome y is *distal* if the mixture was fitted without it. If y is independent of a unit's data
x within each component, then E[y | x] = Σ_c r_c(x) μ_c. So the components' means μ solve the normal
equations of the regression of y on the responsibilities r,

    Σ_i w_i ψ_i = 0,    where    ψ_i = r_i (y_i − r_iᵀμ).

That is the method of Bolck, Croon and Hagenaars (BCH) with proportional assignment (Vermunt 2010).
The shares of a categorical outcome are the means of its indicators.

The r_i depend on the mixture's parameters θ, which solve Σ_i w_i s_i = 0 for the scores s_i.
Stacking the two sets of equations gives, to first order (Murphy and Topel 1985),

    μ̂ − μ = G⁻¹ Σ_i w_i (ψ_i + A H⁻¹ s_i),    G = Σ_i w_i r_i r_iᵀ,    A = Σ_i w_i ∂ψ_i/∂θ,

with the H of ``information.py``. The covariance of μ̂ is that of this sum.

A *unit* is a row of the encoded values, and has one component.

References
----------
Bolck, A., Croon, M. and Hagenaars, J. (2004). Estimating latent structure models with categorical
variables: one-step versus three-step estimators. Political Analysis 12, 3–27.
Vermunt, J. K. (2010). Latent class modeling with covariates: two improved three-step approaches.
Political Analysis 18, 450–469.
Murphy, K. M. and Topel, R. H. (1985). Estimation and inference in two-step econometric models.
Journal of Business and Economic Statistics 3, 370–379.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtrc

from rbbm.data.outcome import Outcome
from rbbm.data.table import Flags
from rbbm.diagnostics import InputError
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array
from rbbm.kernels.threads import in_blocks, summed
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.information import Expansion, expand
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.summary import student_quantile
from rbbm.mixture.uncertainty import NO_SPREAD, SINGULAR, TINY_STEP, FittedRows

if TYPE_CHECKING:
    import pandas as pd

# The units are evaluated once for each parameter, so they go in blocks that stay in the cache.
_BLOCK_UNITS = 4096
# A variance or a squared difference below this share of the others is only rounding.
_ROUNDING = 1e-10


class Means(NamedTuple):
    """The means of an outcome's d columns in each of K components, with any noise the last."""

    estimates: Array  # (K, d)
    covariance: Array  # (K, d, K, d). It is NaN if there is a ``why_no_errors``.
    sizes: Array  # (K,), the effective number of units that have an outcome.
    why_no_errors: str | None


class WaldTest(NamedTuple):
    statistic: float = math.nan
    df: int = 0
    p_value: float = math.nan


@dataclass(frozen=True, eq=False)
class _Regression:
    """The weighted least squares of the outcomes on the responsibilities."""

    units: Likelihood
    estimate: Estimate
    outcomes: Array  # (m, d), with NaN where a unit has none.

    @cached_property
    def has_outcome(self) -> Flags:
        return np.asarray(~np.isnan(self.outcomes).any(axis=1))

    @cached_property
    def weights(self) -> Array:
        return np.asarray(self.units.sample.repeats * self.has_outcome)

    @cached_property
    def variance_weights(self) -> Array:
        """The weights of the units' terms in a variance: repeats, or squared design weights."""
        squares = self.units.sample.squares
        return self.weights if squares is None else np.asarray(squares * self.has_outcome)

    @cached_property
    def responsibilities(self) -> Array:
        return self.units.per_row("responsibilities", self.estimate)

    @cached_property
    def inverse_gram(self) -> Array:
        """G⁻¹, in which a component without units has zeros."""
        r = self.responsibilities
        return np.asarray(np.linalg.pinv((r.T * self.weights) @ r, hermitian=True), float)

    @cached_property
    def origin(self) -> Array:
        """One of the outcomes. Measuring the others from it keeps their digits."""
        return np.asarray(self.outcomes[self.weights.argmax()])

    @cached_property
    def _offsets(self) -> Array:
        return np.where(self.has_outcome[:, None], self.outcomes - self.origin, 0)

    @cached_property
    def coefficients(self) -> Array:
        """μ less the ``origin``."""
        return self.inverse_gram @ (self.responsibilities.T * self.weights) @ self._offsets

    @cached_property
    def residuals(self) -> Array:
        return np.asarray(self._offsets - self.responsibilities @ self.coefficients)

    @property
    def sizes(self) -> Array:
        """Kish's (Σw)² / Σw² in each component, which for repeats is their sum."""
        r = self.responsibilities
        return np.asarray((self.weights @ r) ** 2 / (self.variance_weights @ r + 1e-300))


def _stacked_sums(regression: _Regression, expansion: Expansion) -> list[Array]:
    """Σ w ψψᵀ, Aᵀ and Σ w sψᵀ, where each ψ is flattened and a design weight is squared in two.

    The derivatives of the responsibilities, and the scores, are forward differences along the
    coordinates of the expansion.
    """
    family, sample = regression.units.family, regression.units.sample
    steps = TINY_STEP * np.eye(len(expansion.H))
    centre = expansion.moved(np.zeros(len(steps)))
    neighbours = [expansion.moved(step) for step in steps]
    all_residuals, coefficients = regression.residuals, regression.coefficients

    def on_block(rows: slice) -> list[Array]:
        block = Likelihood(family, sample.with_rows(sample.values[rows], sample.repeats[rows]), 1)
        r, residuals = regression.responsibilities[rows], all_residuals[rows]
        weights = regression.weights[rows, None]
        weighted_r, weighted_residuals = weights * r, weights * residuals
        psi = (r[:, :, None] * residuals[:, None]).reshape(len(r), -1)
        weighted_psi = regression.variance_weights[rows, None] * psi

        here = block.assignment(centre)
        slopes, cross = np.zeros((2, len(neighbours), psi.shape[1]))
        for j, neighbour in enumerate(neighbours):
            there = block.assignment(neighbour)
            change = there.responsibilities - here.responsibilities
            slopes[j] = (change.T @ weighted_residuals - weighted_r.T @ change @ coefficients).flat
            cross[j] = (there.log_density - here.log_density) @ weighted_psi
        return [psi.T @ weighted_psi, slopes / TINY_STEP, cross / TINY_STEP]

    n_units, n_threads = len(sample.repeats), regression.units.n_threads
    return summed(in_blocks(on_block, n_units, _BLOCK_UNITS, n_threads))


def _covariance(regression: _Regression, expansion: Expansion, are_fitted: bool) -> Array:
    """That of the flattened μ̂. Units that the mixture was not fitted to are independent of θ̂."""
    own, slopes, cross = _stacked_sums(regression, expansion)
    # H may be singular along a parameter at infinity, on which no responsibility depends.
    eigenvalues, axes = np.linalg.eigh(expansion.H)
    is_regular = eigenvalues > SINGULAR
    axes = axes[:, is_regular]
    influence = (axes / eigenvalues[is_regular]) @ (axes.T @ slopes)  # This is H⁻¹Aᵀ.
    middle = own + influence.T @ expansion.D @ influence
    if are_fitted:
        middle += influence.T @ cross + cross.T @ influence
    outer = np.kron(regression.inverse_gram, np.eye(regression.outcomes.shape[1]))
    return np.asarray(outer @ middle @ outer)


@serial_blas
def corrected_means(
    fitted: FittedRows, units: Likelihood, outcomes: Array, are_fitted: bool
) -> Means:
    """The means of the ``outcomes``, (m, d), of which the ``units`` have one row each.

    If the units ``are_fitted``, they are those of the fit, and their weights are on its scale.
    """
    # As in a prediction, theta is moved just off the boundary, so that no unit is ruled out.
    inside = fitted.estimate._replace(theta=units.family.chart(fitted.estimate.theta).theta)
    regression = _Regression(units, inside, outcomes)
    if not regression.weights.any():
        raise InputError("the outcome is missing in every row that has a weight")
    estimates = regression.origin + regression.coefficients
    covariance = np.full(estimates.shape * 2, np.nan)
    reason = fitted.why_no_errors() or fitted.why_no_information()
    if reason is None:
        expansion = expand(fitted.likelihood, fitted.estimate)
        covariance = _covariance(regression, expansion, are_fitted).reshape(covariance.shape)
    return Means(estimates, covariance, regression.sizes, reason)


def equality_test(means: Means, components: NDArray[np.intp]) -> WaldTest:
    """Whether these components have the same means, by their differences from the first."""
    n_components, d = means.estimates.shape
    if means.why_no_errors or len(components) < 2:
        return WaldTest()
    identity = np.eye(n_components)
    contrasts = np.kron(identity[components[1:]] - identity[components[0]], np.eye(d))
    differences = contrasts @ means.estimates.ravel()
    covariance = contrasts @ means.covariance.reshape(n_components * d, -1) @ contrasts.T
    variances, axes = np.linalg.eigh(covariance)
    squares = (differences @ axes) ** 2
    # Shares sum to 1, so along some axes there is neither a variance nor a difference.
    varies = variances > _ROUNDING * abs(variances[-1])
    is_certain = ~varies & (squares > _ROUNDING * squares.sum())
    df = int((varies | is_certain).sum())
    if df == 0:
        return WaldTest()
    statistic = math.inf if is_certain.any() else float(squares[varies] @ (1 / variances[varies]))
    return WaldTest(statistic, df, float(chdtrc(df, statistic)))


def frame(means: Means, outcome: Outcome, k: int, level: float) -> "pd.DataFrame":
    """A line for each of the k components and any noise, or for each category in each of those."""
    import pandas as pd

    n_components, d = means.estimates.shape
    components = np.append(np.arange(k), -1)[:n_components]
    has_spread = means.sizes >= NO_SPREAD
    estimates = np.where(has_spread[:, None], means.estimates, np.nan)
    variances = np.einsum("cjcj->cj", means.covariance)
    stderr = np.where(has_spread[:, None], np.sqrt(variances.clip(0)), np.nan)
    margin = student_quantile(means.sizes, level)[:, None] * stderr
    lower, upper = estimates - margin, estimates + margin

    labels: dict[str, Any] = {"component": components.repeat(d)}
    if outcome.categories is not None:
        labels["category"] = np.tile(np.array(outcome.categories, object), n_components)
        # A corrected share may lie outside 0 to 1. Its interval does so only to hold it.
        lower = np.maximum(lower, np.minimum(estimates, 0))
        upper = np.minimum(upper, np.maximum(estimates, 1))
    numbers = {"estimate": estimates, "stderr": stderr, "lower": lower, "upper": upper}
    table = pd.DataFrame(labels | {name: value.ravel() for name, value in numbers.items()})

    notes = [f"there are no errors, since {means.why_no_errors}"] if means.why_no_errors else []
    if not has_spread.all():
        tiny = components[~has_spread].tolist()
        notes.append(f"component(s) {tiny} have two outcomes or fewer, and get no estimate")
    test = equality_test(means, np.flatnonzero(has_spread[:k]))
    table.attrs = dict(test._asdict().items())
    table.attrs |= {"level": level, "note": "; ".join(notes)}
    return table
