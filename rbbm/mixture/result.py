"""The ``MixtureFit``: a finished fit, and what can be inferred from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rbbm._progress import Report
from rbbm.data.dataset import WeightedRows
from rbbm.diagnostics import Diagnostic, InputError
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, check_count, check_level
from rbbm.kernels.weights import Meaning
from rbbm.mixture import posterior
from rbbm.mixture.candidates import Candidate, Comparison
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.gap import proven_gap
from rbbm.mixture.hierarchical import Draws
from rbbm.mixture.prediction import Predictor
from rbbm.mixture.summary import Errors, Lines
from rbbm.mixture.uncertainty import FittedRows

if TYPE_CHECKING:
    import pandas as pd

_METHODS = "auto", "sandwich", "bootstrap"


class Bound(NamedTuple):
    """No mixture of any size has a mean log-likelihood that is higher by more than ``gap``."""

    gap: float = math.inf
    is_proven: bool = False


class Record(NamedTuple):
    """The results that take all the rows, for a fit that was streamed or saved and lacks them."""

    nic: float
    sandwich: Errors
    forced_sandwich: Errors  # It is given even where the bootstrap would be better.
    priors: Draws | None = None


@dataclass(frozen=True, eq=False)
class MixtureFit:
    """Whatever needs a further pass over the rows is computed when it is first read."""

    predictor: Predictor
    log_likelihood: float
    converged: bool
    comparison: Comparison
    diagnostics: tuple[Diagnostic, ...]
    is_any_size: bool  # Whether it is the maximum over all sizes (``nonparametric.py``).
    source: Candidate | Record
    rows: FittedRows | None  # Of a stream these are a sample, and a saved fit has none.
    known_bound: Bound | None = None

    @property
    def family(self) -> Family:
        return self.predictor.family

    @property
    def estimate(self) -> Estimate:
        return self.predictor.estimate

    @property
    def k(self) -> int:
        return self.estimate.k

    @property
    def weights(self) -> Array:
        return self.estimate.weights[: self.k]

    @property
    def noise_weight(self) -> float:
        return float(self.estimate.weights[self.k :].sum())

    @property
    def parameters(self) -> dict[str, Any]:
        return self.family.parameters(self.estimate.theta)

    @property
    def n_parameters(self) -> int:
        """Spare components, which have the weight 0, are not counted."""
        if isinstance(self.source, Candidate):
            return self.source.family.n_parameters(self.source.k)
        return int(self.comparison._chosen["n_parameters"])

    @property
    def has_size(self) -> bool:
        """Whether the number of rows is known. Fractional repeats give none, and so no BIC."""
        return not math.isnan(self.comparison._chosen["bic"])

    @property
    @serial_blas
    def nic(self) -> float:
        return self.source.nic

    @cached_property
    @serial_blas
    def bound(self) -> Bound:
        if self.known_bound is not None:
            return self.known_bound
        if isinstance(self.source, Record):
            return Bound()
        gap = proven_gap(self.source.likelihood, self.source.estimate)
        return Bound(gap.value, gap.is_proven) if gap else Bound()

    @serial_blas
    def sandwich(self, forced: bool = False) -> Errors:
        if isinstance(self.source, Record):
            return self.source.forced_sandwich if forced else self.source.sandwich
        assert self.rows
        return self.rows.sandwich(forced)

    @serial_blas
    def errors(
        self, level: float, method: str, n_resamples: int, rng: np.random.Generator, report: Report
    ) -> Errors:
        """By the sandwich or the bootstrap, as the method asks."""
        if method not in _METHODS:
            raise InputError(f"method must be one of {_METHODS}, not {method!r}")
        level, n_resamples = check_level(level), check_count(n_resamples, "n_resamples")
        if not self.has_size:
            Meaning.FRACTIONS.require_n("a standard error")
        reason = "it was asked for"
        if method != "bootstrap":
            errors = self.sandwich(forced=method == "sandwich")
            if errors.method != "bootstrap":
                return errors
            reason = errors.reason
        if method == "sandwich":
            raise InputError(f"the sandwich fails, since {reason}: use the bootstrap")
        if self.rows is None:
            raise InputError(
                f"this summary needs the bootstrap, since {reason}; but a saved model holds no "
                "rows to resample. Fit it to the data again, and call summary() on that"
            )
        # With fewer resamples, even the most extreme one would lie inside the interval.
        least = math.ceil(2 / (1 - level) - 1 - 1e-9)
        if n_resamples < least:
            raise InputError(
                f"at the level {level}, n_resamples must be at least {least}, not {n_resamples}"
            )
        return self.rows.bootstrap(reason, n_resamples, level, rng, report)

    def summary(
        self, level: float, method: str, n_resamples: int, rng: np.random.Generator, report: Report
    ) -> "pd.DataFrame":
        """A line for each weight and parameter, with its standard error and interval."""
        errors = self.errors(level, method, n_resamples, rng, report)
        return Lines(self.family, self.estimate).frame(errors, check_level(level))

    def on(self, rows: WeightedRows) -> tuple["MixtureFit", Array]:
        """As ``Predictor.on``."""
        predictor, values = self.predictor.on(rows)
        return replace(self, predictor=predictor), values

    @cached_property
    @serial_blas
    def priors(self) -> Draws | None:
        """Draws of the prior of the rows' effects, if the family has those and they can be had."""
        if self.rows is None:
            return self.source.priors if isinstance(self.source, Record) else None
        if not (optional.effect(self.family) and self.has_size):
            return None
        values, repeats = self.rows.likelihood.sample.values, self.rows.observed_repeats
        return posterior.priors_of(self.family, self.estimate, values, repeats)

    @serial_blas
    def posterior(
        self,
        values: Array,
        threshold: float = 0,
        level: float | None = None,
        index: Any = None,
        n_threads: int | None = None,
    ) -> "pd.DataFrame":
        """Each encoded row's own mean, rate or probability, and how uncertain that is."""
        if not np.isfinite(threshold):
            raise InputError(f"threshold must be a finite number, not {threshold!r}")
        level = None if level is None else check_level(level)
        posterior.effect_of(self.family)  # This refuses a family that has no effects.
        if not self.has_size:
            Meaning.FRACTIONS.require_n("the error of the prior")
        if (priors := self.priors) is None:
            priors = posterior.priors_without_rows(self.family, self.estimate, values)
        predictor = replace(self.predictor, n_threads=n_threads)
        return posterior.frame(predictor, priors, values, threshold, level, index)
