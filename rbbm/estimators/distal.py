"""``Mixture.distal``: from the user's rows and outcome to the units that the statistics take."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from rbbm._estimator import warn_caller
from rbbm.data.dataset import Dataset, WeightedRows
from rbbm.data.outcome import outcome_of
from rbbm.diagnostics import InputError
from rbbm.families.base import Family
from rbbm.kernels.checks import Array, check_level
from rbbm.kernels.weights import Meaning, WeightSums
from rbbm.mixture import distal
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.result import MixtureFit
from rbbm.mixture.sample import Sample
from rbbm.mixture.uncertainty import FittedRows, SampleOfStream
from rbbm.mixture.units import Units, subject_of, units_of

if TYPE_CHECKING:
    import pandas as pd

# Rows whose log-likelihood agrees with the fit's to this relative error are those of the fit.
_SAME_ROWS = 1e-10


def _sample(family: Family, values: Array, rows: WeightedRows) -> Sample:
    """Every row in its place, with its weight on the scale that a fit would give it."""
    has_data = family.observed(values).any(axis=1) & (rows.weights > 0)
    if not has_data.any():
        raise InputError("no row has any data")
    if rows.meaning is not Meaning.DESIGN:
        return Sample(family, values, rows.weights, rows.meaning)
    sums = WeightSums.of(rows.weights[has_data])
    weights = rows.weights / sums.total * sums.size(rows.meaning)
    return Sample(family, values, weights, rows.meaning, squares=weights**2)


def _of_subjects(units: Units, outcomes: Array, rows: WeightedRows) -> Array:
    """A subject's outcome may stand in all of its rows, or in only some."""
    is_given = np.asarray(~np.isnan(outcomes).any(axis=1))
    of_subjects = np.full((len(units.values), outcomes.shape[1]), np.nan)
    of_subjects[units.of_rows[is_given]] = outcomes[is_given]
    filled = np.where(is_given[:, None], outcomes, of_subjects[units.of_rows])
    units.check_constant(filled, rows, "the outcome")
    return of_subjects


def _fitted_rows(fit: MixtureFit, units: Likelihood, are_fitted: bool) -> FittedRows:
    """The rows that give the mixture's own error. The units stand in where the fit lacks them."""
    if fit.rows is None:
        if not are_fitted:
            raise InputError(
                "a saved model holds no rows, so distal needs all the rows and the weights that it "
                "was fitted to, and these are others. The outcome may be missing in any of them"
            )
        return FittedRows(units, fit.estimate, not math.isnan(fit.nic), fit.is_any_size)
    if are_fitted and isinstance(fit.rows, SampleOfStream):
        return replace(fit.rows, likelihood=units)
    return fit.rows


def distal_frame(fit: MixtureFit, dataset: Dataset, given: Any, level: float) -> "pd.DataFrame":
    """The estimates of the ``given`` outcome. It warns of any that are missing."""
    level, rows = check_level(level), dataset.whole
    rows.meaning.require_n("a standard error")
    outcome = outcome_of(given, dataset, fit.family.columns)
    found = units_of(fit.family, rows)
    if subject_of(fit.family) is not None:
        outcome = outcome._replace(values=_of_subjects(found, outcome.values, rows))
    sample = _sample(found.family, np.ascontiguousarray(found.values), found.rows)
    units = Likelihood(found.family, sample, dataset.n_threads)
    log_likelihood = units.log_likelihood(fit.estimate) + units.sample.constant
    are_fitted = math.isclose(log_likelihood, fit.log_likelihood, rel_tol=_SAME_ROWS)
    fitted = _fitted_rows(fit, units, are_fitted)
    means = distal.corrected_means(fitted, units, outcome.values, are_fitted)
    frame = distal.frame(means, outcome, fit.k, level)
    if frame.attrs["note"]:
        warn_caller(frame.attrs["note"], RuntimeWarning)
    return frame
