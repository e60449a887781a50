"""The arguments of ``log_evidence``, as data and priors for the sampler."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rbbm.data.dataset import Dataset, prepare
from rbbm.data.distinct import distinct_rows
from rbbm.diagnostics import InputError
from rbbm.families import optional
from rbbm.families.binomial import Binomial
from rbbm.families.conjugate import ConjugateForm, of_measurements
from rbbm.families.counts import successes_and_trials
from rbbm.kernels.checks import (
    Array,
    as_float64,
    check_count,
    check_finite,
    check_numbers,
    check_positive,
    check_resolution,
    check_samples,
)
from rbbm.kernels.weights import Weights
from rbbm.mixture.encoding import encode
from rbbm.mixture.sample import Sample
from rbbm.sampling.conjugate import Conjugate
from rbbm.selection.integrals import problem_of

MeanPrior = tuple[ArrayLike, float]


def conjugate(
    X: ArrayLike,
    n_components: int,
    trials: ArrayLike | None,
    beta: float | None,
    sample_weight: ArrayLike | None,
    concentration: float = 1.0,
    probability_prior: tuple[float, float] | None = None,
    mean_prior: MeanPrior | None = None,
) -> Conjugate:
    """The arguments of ``log_evidence``, checked."""
    k = check_count(n_components, "n_components")
    alpha = _check_shape(concentration, "concentration")
    if (trials is None) == (beta is None):
        raise InputError("give either trials, for counts, or beta, for Gaussian components")
    prior_of_other_family = mean_prior if beta is None else probability_prior
    if prior_of_other_family is not None:
        raise InputError("probability_prior goes with trials, and mean_prior with beta")
    if beta is not None:
        X = check_samples(X)
    dataset = prepare(X, Weights(sample_weight), {"trials": trials})
    dataset.whole.meaning.require_n("the evidence")
    if beta is None:
        form, repeats = _of_counts(dataset, probability_prior)
    else:
        form, repeats = _of_spheres(dataset, check_positive(beta, "beta"), mean_prior)
    return problem_of(form, repeats, k, alpha)


def _check_shape(shape: object, name: str) -> float:
    """A shape parameter of a Dirichlet or a Beta prior."""
    value = check_positive(shape, name)
    if not 1e-6 <= value <= 1e8:
        raise InputError(f"{name} must lie between 1e-6 and 1e8, not {value}")
    return value


def _pair(pair: object, name: str) -> tuple[Any, Any]:
    match pair.tolist() if isinstance(pair, np.ndarray) else pair:
        case (first, second):
            return first, second
    raise InputError(f"{name} must be a pair, not {pair!r}")


def _of_counts(dataset: Dataset, prior: tuple[float, float] | None) -> tuple[ConjugateForm, Array]:
    successes_and_trials(dataset.whole.table, complete=True)  # This refuses a missing cell.
    sample = encode(dataset, Binomial(), held_for="the evidence").rows
    assert isinstance(sample, Sample)
    form = optional.conjugate(sample.family, sample.values, sample.repeats)
    assert form
    if prior is not None:
        a, b = (_check_shape(s, "probability_prior") for s in _pair(prior, "probability_prior"))
        form = form._replace(prior=(a * form.prior[0], b * form.prior[1]))
    return form, sample.repeats


def _of_spheres(
    dataset: Dataset, beta: float, prior: MeanPrior | None
) -> tuple[ConjugateForm, Array]:
    """The rows are centred, and in units in which β is 1."""
    rows = as_float64(dataset.X)
    check_finite(rows, "X")
    first, repeats = distinct_rows(rows, dataset.whole.weights)
    is_used, d = repeats > 0, rows.shape[1]
    rows, repeats = rows[first[is_used]], np.rint(repeats[is_used])
    check_resolution(np.abs(rows).max(), beta)
    origin, unit = np.average(rows, axis=0, weights=repeats), beta**-0.5
    x = (rows - origin) / unit
    log_base = d / 2 * math.log(beta / math.pi) - (x**2).sum(axis=1)
    form = of_measurements(x, np.full((len(x), 1), 2.0), repeats, log_base)
    if prior is not None:
        mean, deviation = _pair(prior, "mean_prior")
        centre = as_float64(check_numbers(mean, "the centre of mean_prior"))
        if centre.shape not in ((1,), (d,)) or not np.isfinite(centre).all():
            raise InputError(f"the centre of mean_prior must be 1 or {d} finite numbers")
        width = check_positive(deviation, "the standard deviation of mean_prior") / unit
        if not 1e-50 < width < 1e50:
            raise InputError("mean_prior must be within a factor 1e50 of the kernels' width")
        form = form._replace(
            prior=((centre - origin) / unit / width**2, np.array([0.5 / width**2]))
        )
    return form._replace(origin=origin, unit=unit), repeats
