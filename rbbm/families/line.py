"""Families with one parameter t, in the form that a proof about all its values needs.

A row is a pair T, and its log density is T·η(t) less what is free of t. The density has one peak
in t, and extends to an entire function of it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rbbm.kernels.checks import Array

# This margin around the rows' peaks is more than their rounding, and gives a single peak a width.
_MARGIN = 1e-9


class Line(NamedTuple):
    """Pairs lie along the last axis.

    ``majorant(t, radius)`` gives two pairs, A and B, such that T·Re η(t + z) ≤ T·(A + B Re z) for
    every row T and every complex z with |z| ≤ radius.
    """

    span: tuple[float, float]  # This range of t holds the peak of every row.
    natural: Callable[[Array], Array]  # From t to η.
    majorant: Callable[[Array, Array], tuple[Array, Array]]
    theta: Callable[[Array], Array]  # From t to the family's own theta.


def _pairs(first: Array, second: Array) -> Array:
    return np.stack([first, second], axis=-1)


def _span(peaks: Array, least: float, most: float) -> tuple[float, float]:
    low, high = float(peaks.min()), float(peaks.max())
    return max(low - _MARGIN * (1 + abs(low)), least), min(high + _MARGIN * (1 + abs(high)), most)


def _above_log(t: Array, radius: Array) -> tuple[Array, Array]:
    """log |t + z| ≤ ½ log(q + 2t Re z) ≤ ½ log q + t Re z/q, with q = t² + radius²."""
    q = t**2 + radius**2
    return np.log(q) / 2, t / q


def of_means(values: Array) -> Line:
    """T = (bx, b) for a Gaussian of precision b, and η = (t, −t²/2)."""

    def majorant(t: Array, radius: Array) -> tuple[Array, Array]:
        return _pairs(t, (radius - t) * (radius + t) / 2), _pairs(np.ones_like(t), -t)

    span = _span(values[:, 0] / values[:, 1], -np.inf, np.inf)
    return Line(span, lambda t: _pairs(t, -(t**2) / 2), majorant, lambda t: t[:, None])


def of_rates(values: Array) -> Line:
    """T = (events, exposure), and η = (log t, −t)."""

    def majorant(t: Array, radius: Array) -> tuple[Array, Array]:
        level, slope = _above_log(t, radius)
        return _pairs(level, -t), _pairs(slope, -np.ones_like(t))

    span = _span(values[:, 0] / values[:, 1], 0, np.inf)
    return Line(span, lambda t: _pairs(np.log(t), -t), majorant, lambda t: np.sqrt(t)[:, None])


def of_probabilities(values: Array) -> Line:
    """T = (successes, failures), and η = (log t, log(1 − t))."""

    def majorant(t: Array, radius: Array) -> tuple[Array, Array]:
        level, slope = _above_log(_pairs(t, 1 - t), radius[..., None])
        return level, slope * [1, -1]

    return Line(
        _span(values[:, 0] / values.sum(axis=1), 0, 1),
        lambda t: _pairs(np.log(t), np.log1p(-t)),
        majorant,
        lambda t: np.sqrt(_pairs(t, 1 - t)),
    )
