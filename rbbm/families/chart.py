"""Free coordinates around a mixture's components, for Newton's method and the NIC.

Parameters have constraints: probabilities sum to one, and covariances are positive definite. A
*chart* gives coordinates near one value of theta in which every small step keeps them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rbbm.data.table import Flags
from rbbm.kernels.checks import Array

# Central differences take steps of this many of one row's standard errors.
_STEP = 1e-4
# Where the rows carry almost no information that would be too long, so no step is longer than this.
_LONGEST_STEP = 1e-2

WeightedValues = Callable[[], tuple[Array, Array, Array]]
"""Gives the encoded rows (n, ·), their repeats (n,) and their responsibilities (n, k)."""


@dataclass(frozen=True, eq=False)
class Sums:
    """Sums over the rows, with their responsibilities r and each component's scores u."""

    statistics: Array  # (k, ·), those of the E step.
    moments: Array  # (k, 1 + q, 1 + q): Σ r (1, u)(1, u)ᵀ.
    gradient: Callable[["Chart"], Array]  # (k, q): Σ r u in another chart, with the same r.
    rows: WeightedValues | None = None  # Where these are given, some families need no differences.


@dataclass(frozen=True, eq=False)
class Chart:
    """q coordinates for each component, which are zero at ``theta``."""

    theta: Array
    directions: Array  # (k, ·): what the kernel needs to give the scores.
    moved: Callable[[Array], "Chart"]  # The chart after steps (k, q).
    curvature: Callable[[Sums], Array]  # (k, q, q): minus the Hessian of Σ r log f.
    # (q,): the first component's coordinates that are fixed, or rest on a bound. Those that the
    # components share are then held in all of them.
    held: Flags | bool = False


def differenced_curvature(chart: Chart, sums: Sums, shared: Flags) -> Array:
    """A chart's curvature by central differences of the scores, where it has no closed form."""
    squares = sums.moments.diagonal(axis1=1, axis2=2) + 1e-300
    steps = np.minimum(_STEP * np.sqrt(squares[:, :1] / squares[:, 1:]), _LONGEST_STEP)
    steps[:, shared] = steps[:, shared].min(axis=0)
    differences = [
        sums.gradient(chart.moved(-steps * axis)) - sums.gradient(chart.moved(steps * axis))
        for axis in np.eye(steps.shape[1])
    ]
    rows = np.stack(differences, axis=1) / (2 * steps[:, :, None])
    return np.asarray((rows + rows.mT) / 2)


def coordinate_places(k: int, shared: Flags) -> NDArray[np.intp]:
    """The index of each coordinate of each component among all of a mixture's, (k, q).

    A coordinate that the components share has one index, which is that of the first component.
    """
    is_new = np.ones((k, len(shared)), bool)
    is_new[1:, shared] = False
    places = is_new.cumsum().reshape(is_new.shape) - 1
    places[:, shared] = places[0, shared]
    return np.asarray(places)


def diagonal_matrices(entries: Array) -> Array:
    return np.asarray(entries[..., None] * np.eye(entries.shape[-1]))


def tangent_basis(roots: Array, groups: NDArray[np.intp]) -> Array:
    """Orthonormal directions that keep the length of each group of ``roots``, (..., m, q).

    They are the columns, but the first of each group, of the reflections that exchange each group
    with its first axis. The groups are runs of equal numbers, have unit length, and are positive.
    """
    first = np.diff(groups, prepend=-1) > 0
    normal = roots + first  # This is the normal of each group's Householder reflection.
    together = groups[:, None] == groups[~first]
    shrunk = (normal / normal[..., first][..., groups])[..., None, ~first]
    return np.asarray(np.eye(len(groups))[:, ~first] - together * normal[..., None] * shrunk)
