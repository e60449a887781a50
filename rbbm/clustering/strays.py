"""Stray rows, whose density under the fitted mixture is far below the peak of every component."""

import numpy as np
from scipy.special import fdtri

from rbbm.families.elliptical import Elliptical
from rbbm.kernels.checks import Array
from rbbm.mixture.prediction import Predictor

# Real groups have heavier tails than a Gaussian, so distances are judged by a t of these degrees.
_DEGREES = 4
# Such a group's own row has only this chance to lie as far out as a stray row does.
_STRAY_CHANCE = 0.003


def completed(mixture: Predictor, values: Array) -> Array:
    """The values with missing measurements filled in, so that their densities can be compared."""
    family = mixture.family
    if not isinstance(family, Elliptical) or family.observed(values).all():
        return values
    return family.completed(values, mixture.estimate.theta, mixture.responsibilities(values))


def stray_level(mixture: Predictor) -> float | None:
    """The log density below which a row is stray. Only Gaussian and t mixtures have one.

    It is the lowest of the peaks, less half of a squared Mahalanobis distance. For a t in d
    dimensions, that squared distance is d times an F variable, which gives its quantile.
    """
    family, estimate = mixture.family, mixture.estimate
    if not isinstance(family, Elliptical):
        return None
    centres = estimate.theta[estimate.roots[: estimate.k] != 0, : family.d]
    # With a noise component, an encoded row has one more column.
    noise_column = np.zeros((len(centres), int(family.noise)))
    peaks = mixture.log_density(np.hstack([centres, noise_column]))
    return float(peaks.min() - family.d * fdtri(family.d, _DEGREES, 1 - _STRAY_CHANCE) / 2)
