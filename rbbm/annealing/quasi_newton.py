"""Corrections to a Newton step, which cost a pass of EM each and need no new Hessian.

Among many overlapping clusters the likelihood has curved valleys, which a Newton step leaves after
a short way. Steps of limited-memory BFGS, with the old Hessian as their first guess, lead back into
the valley and on along it.

References
----------
Nocedal, J. and Wright, S. J. (2006). Numerical Optimization, second edition, section 7.2.
"""

from typing import NamedTuple

import numpy as np

from rbbm._native.annealing import Quadratic, stepped
from rbbm.annealing.data import SearchData
from rbbm.kernels.checks import Array, Spheres

_MOST_CORRECTIONS = 7
_LONGEST_CORRECTION = 0.5
_LEAST_GAIN = 0.01  # A correction must promise this fraction of what the Newton step did.


class _Point(NamedTuple):
    step: Array  # From the mixture of the Hessian, in the form of ``Quadratic.step``.
    log_likelihood: float
    gradient: Array


def corrected_step(
    data: SearchData, mixture: Spheres, slope: Array, quadratic: Quadratic
) -> tuple[Array, float]:
    """The best step that a few passes find from ``quadratic.step``, and its log-likelihood.

    The weights must be free, and the step must remove no cluster. ``slope`` is the gradient at
    ``mixture``.
    """
    point = _evaluated(data, mixture, quadratic.step)
    pairs = [(point.step, slope - point.gradient)]
    length = 1.0
    for _ in range(_MOST_CORRECTIONS):
        direction = _direction(quadratic, pairs, point.gradient)
        if np.vdot(direction, point.gradient) / 2 <= _LEAST_GAIN * quadratic.gain:
            break
        # A correction changes no weight by more than half, so that each stays positive.
        relative = np.abs(direction[:, 0] / (1 + point.step[:, 0])).max()
        size = max(relative, np.abs(direction[:, 1:]).max())
        correction = direction * length * min(1.0, _LONGEST_CORRECTION / size)
        trial = _evaluated(data, mixture, point.step + correction)
        pairs.append((correction, point.gradient - trial.gradient))
        if trial.log_likelihood > point.log_likelihood:
            point, length = trial, 1.0
        else:
            length /= 2
    return point.step, point.log_likelihood


def _evaluated(data: SearchData, mixture: Spheres, step: Array) -> _Point:
    means, weights = stepped(mixture.means, mixture.weights, mixture.beta, step, 0.0)
    sums = data.first_order(Spheres(means, weights, mixture.beta))
    gradient = np.column_stack([(sums.mass - weights) / (1 + step[:, 0]), sums.pull])
    return _Point(step, sums.log_likelihood, gradient)


def _direction(quadratic: Quadratic, pairs: list[tuple[Array, Array]], gradient: Array) -> Array:
    """The two-loop recursion. Each pair is a step s and the fall y of the gradient along it."""
    concave = [(s, y) for s, y in pairs if np.vdot(s, y) > 0]
    factors = []
    for s, y in reversed(concave):
        factors.append(np.vdot(s, gradient) / np.vdot(s, y))
        gradient = gradient - factors[-1] * y
    direction = quadratic.step_for(gradient)
    for (s, y), factor in zip(concave, reversed(factors), strict=True):
        direction = direction + (factor - np.vdot(y, direction) / np.vdot(s, y)) * s
    return direction
