"""The single numbers among a component's parameters: what each is for, and its range."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array

Limits = tuple[float, float]
"""The least and the greatest value that a parameter can have."""

REAL = -math.inf, math.inf
POSITIVE = 0, math.inf
SHARE = 0, 1
# A parameter whose name is not listed here is taken to be real.
LIMITS: Mapping[str, Limits] = {
    "probability": SHARE,
    **dict.fromkeys(("rate", "covariance", "scale", "dispersion", "df"), POSITIVE),
    **dict.fromkeys(("sigma", "random covariance"), POSITIVE),
}
COEFFICIENT = "coefficient"
"""The first parameter of a regression."""
LOG_ODDS = "membership"
"""The parameter of a logit membership. A summary also gives its exponentials, the odds ratios."""


class Trait(NamedTuple):
    """What a parameter says of one column: a line of a table, or a place in a figure."""

    column: Hashable  # None where it is about no one column.
    parameter: str
    values: Array  # (k,)
    spread: tuple[str, Array] | None = None  # By name, how the column varies about the values.
    category: str | None = None


def by_column(parameters: Mapping[str, NDArray[Any]], columns: Sequence[Hashable]) -> list[Trait]:
    """The traits of parameters that are all (k, d). A "dispersion" is the spread of the others."""
    dispersion = parameters.get("dispersion")
    traits = []
    for j, column in enumerate(columns):
        spread = None if dispersion is None else ("dispersion", dispersion[:, j])
        for name, value in parameters.items():
            if name != "dispersion":
                traits.append(Trait(column, name, value[:, j], spread))
    return traits


class Entry(NamedTuple):
    """One number among a component's parameters."""

    parameter: str
    place: tuple[int, ...]  # Its index in the parameter's array, after the component.
    limits: Limits
    column: Hashable = None
    detail: Hashable = None  # A category, or the second column of a covariance.
    kurtosis: float = 3  # That of one row's influence on it, if the rows were Gaussian.
    infinite_in: tuple[int, ...] = ()  # The components in which its maximum lies at infinity.


def by_shape(
    parameters: Mapping[str, NDArray[Any]],
    columns: Sequence[Hashable],
    limits: Mapping[str, Limits],
) -> Iterator[Entry]:
    """The entries of numbers, of vectors, and of symmetric matrices without their zeros."""
    for name, value in parameters.items():
        own = limits.get(name, REAL)
        for place in np.ndindex(value.shape[1:]):
            if len(place) < 2:
                yield Entry(name, place, own, columns[place[0]] if place else None)
                continue
            i, j = place[:2]
            if i > j or not value[:, i, j].any():
                continue
            # For Gaussians, x² has the kurtosis 15, and the product of two has 9.
            if i == j:
                yield Entry(name, place, own, columns[i], columns[j], kurtosis=15)
            else:
                yield Entry(name, place, REAL, columns[i], columns[j], kurtosis=9)
