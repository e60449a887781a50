"""Some rows that stand for many, so that a search can afford its steps.

A row's *surprisal* is −log p(x) under a fit, less the smallest such value of any row. Rows with a
high surprisal are where a further component is most likely to help.
"""

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.sample import Sample


def systematic_sample(
    chances: Array, size: int, rng: np.random.Generator
) -> tuple[NDArray[np.intp], float]:
    """Rows at equal intervals of the cumulative ``chances``, and the length of that interval."""
    total = np.cumsum(chances)
    interval = float(total[-1]) / size
    return np.searchsorted(total[:-1], interval * (np.arange(size) + rng.random())), interval


def surprisal_of(log_density: Array) -> Array:
    """Each row's surprisal, held to be positive and finite."""
    return np.asarray((log_density.max() - log_density).clip(1e-9, 1e100))


def importance_sample(
    likelihood: Likelihood, fit: Estimate, n_draws: int, rng: np.random.Generator
) -> Sample:
    """A weighted subsample, in which a row's importance is its surprisal plus the mean one.

    Rows that fit badly are drawn more often, and weigh less, so a rare cluster is not missed. The
    repeats add up to about the sample's own.
    """
    sample = likelihood.sample
    surprisal = surprisal_of(likelihood.log_density(fit))
    importance = surprisal + (sample.repeats * surprisal).sum() / sample.n
    drawn, per_draw = systematic_sample(sample.repeats * importance, n_draws, rng)
    rows, times = np.unique(drawn, return_counts=True)
    return sample.with_rows(sample.values[rows], times * per_draw / importance[rows])
