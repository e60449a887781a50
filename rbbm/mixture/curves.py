"""Each component's mean response along given covariates, with pointwise intervals.

An interval is Wald's for the linear predictor, carried through the inverse of the link.
"""

from typing import NamedTuple

import numpy as np

from rbbm.data.table import Table
from rbbm.families.base import Family
from rbbm.families.product import by_part
from rbbm.families.regression import Regression
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.logit import chances, logit_of
from rbbm.mixture.summary import Errors, Lines, student_quantile


class Curves(NamedTuple):
    """Each array is (n, k). A mean is that of one trial, or of one unit of exposure."""

    estimate: Array
    stderr: Array
    lower: Array
    upper: Array


def regression_of(family: Family, estimate: Estimate) -> tuple[Regression, Array]:
    """The family without any membership, and its share of theta."""
    *_, (regression, theta) = by_part(family, theta=estimate.theta)
    assert isinstance(regression, Regression)
    return regression, theta


def weights_at(family: Family, estimate: Estimate, table: Table) -> Array:
    """Each row's chance of each component and of any noise, from its covariates alone."""
    logit = logit_of(family)
    values = logit.design.matrix(table) if logit else np.zeros((len(table), 0))
    return chances(family, values, estimate)


def mean_response(family: Family, estimate: Estimate, table: Table) -> Array:
    """Σ_c π_c(z) μ_c(x), for which the rows need no response."""
    regression, theta = regression_of(family, estimate)
    return regression.expected(table, theta, weights_at(family, estimate, table))[0]


def curves(
    family: Family, estimate: Estimate, table: Table, errors: Errors, level: float
) -> Curves:
    """Where the ``errors`` have no covariance, only the estimates are numbers."""
    regression, theta = regression_of(family, estimate)
    predictors = regression.predictors(table, theta)
    spread = np.full(predictors.shape, np.nan)
    if errors.covariance is not None:
        x = regression.design.plain_matrix(table)
        # A coefficient without an error spoils only the rows that it bears on.
        is_blank = np.isnan(errors.covariance.diagonal(axis1=1, axis2=2))
        variances = (x @ np.nan_to_num(errors.covariance) * x).sum(axis=2).T
        spread = np.where((x != 0) @ is_blank.T, np.nan, np.sqrt(variances.clip(0)))
    # A curve has as few rows behind it as any of its coefficients.
    rows = np.asarray(errors.rows)[Lines(family, estimate).of_coefficients].min(axis=1)
    margin = spread * student_quantile(rows, level)
    means = regression.mean_of(predictors)
    lower, upper = (regression.mean_of(predictors + side * margin) for side in (-1, 1))
    return Curves(means, spread * regression.slope_of_mean(means), lower, upper)
