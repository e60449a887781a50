"""The arguments of ``log_evidence``, as data and priors for the sampler."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rbbm.annealing.data import Data
from rbbm.kernels.checks import as_float64, check_count, check_numbers, check_positive
from rbbm.sampling.conjugate import Conjugate
from rbbm.selection.counts import collapse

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
    k, alpha = check_count(n_components, "n_components"), _check_shape(concentration)
    if (trials is None) == (beta is None):
        raise ValueError("give either trials, for counts, or beta, for Gaussian components")
    if (mean_prior if beta is None else probability_prior) is not None:
        raise ValueError("probability_prior goes with trials, and mean_prior with beta")
    check_repeats(sample_weight)
    if beta is not None:
        return _gaussian(Data(X, sample_weight), check_positive(beta, "beta"), mean_prior, alpha, k)
    counts = collapse(X, trials, sample_weight)
    shapes = (1, 1) if probability_prior is None else _pair(probability_prior, "probability_prior")
    return Conjugate(
        np.hstack([counts.successes, counts.failures]),
        -counts.saturated,  # keeps the energy small, and so its rounding error
        counts.repeats,
        counts.sample.constant + float(np.sum(counts.repeats * counts.saturated)),
        np.repeat([_check_shape(s, "probability_prior") for s in shapes], counts.trials.shape[1]),
        alpha,
        k,
    )


def check_repeats(sample_weight: ArrayLike | None) -> None:
    if sample_weight is not None:
        weights = check_numbers(sample_weight, "sample_weight").ravel()
        for row in np.flatnonzero(weights > np.floor(weights)):
            raise ValueError(
                f"sample_weight must count repeats, but entry {row} is {weights[row]}. Give the "
                "counts themselves, or give a survey's design weights to Mixture as survey_weight"
            )


def _check_shape(shape: object, name: str = "concentration") -> float:
    if not 1e-6 <= (value := check_positive(shape, name)) <= 1e8:
        raise ValueError(f"{name} must lie between 1e-6 and 1e8, not {value}")
    return value


def _pair(pair: object, name: str) -> tuple[Any, Any]:
    match pair.tolist() if isinstance(pair, np.ndarray) else pair:
        case (first, second):
            return first, second
    raise ValueError(f"{name} must be a pair, not {pair!r}")


def _gaussian(data: Data, beta: float, prior: MeanPrior | None, alpha: float, k: int) -> Conjugate:
    data.check_resolution(beta)
    origin = np.average(data.X, axis=0, weights=data.counts)
    x = (data.X - origin) * math.sqrt(beta)
    if prior is None:
        variance = np.average(x**2, axis=0, weights=data.counts).max()
        centre, width = origin, math.sqrt(max(variance, 1 / 2) / beta)
    else:
        mean, deviation = _pair(prior, "mean_prior")
        centre = as_float64(check_numbers(mean, "the centre of mean_prior"))
        if centre.shape not in ((1,), (data.d,)) or not np.isfinite(centre).all():
            raise ValueError(f"the centre of mean_prior must be 1 or {data.d} finite numbers")
        width = check_positive(deviation, "the standard deviation of mean_prior")
        if not 1e-50 < width * math.sqrt(beta) < 1e50:
            raise ValueError("mean_prior must be within a factor 1e50 of the kernels' width")
    precision = 1 / (width * math.sqrt(beta)) ** 2
    return Conjugate(
        np.column_stack([2 * x, np.ones(len(x))]),
        -(x**2).sum(axis=1),
        data.counts,
        data.n * data.d / 2 * math.log(beta / math.pi),
        np.append((centre - origin) * math.sqrt(beta) * precision, precision / 2),
        alpha,
        k,
        binomial=False,
        mean_prior=(np.broadcast_to(centre, data.d).copy(), width),
    )
