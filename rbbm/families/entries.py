"""The single numbers among a component's parameters: what each is for, and its range."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm.kernels.checks import Array

Limits = tuple[float, float]
REAL, POSITIVE, SHARE = (-math.inf, math.inf), (0, math.inf), (0, 1)
LIMITS: Mapping[str, Limits] = {
    "probability": SHARE,
    **dict.fromkeys(("rate", "covariance", "scale", "dispersion", "df"), POSITIVE),
}


class Trait(NamedTuple):
    """What a parameter says of one column: a line of a table, or a place in a figure."""

    column: Hashable  # None where it is about no one column.
    parameter: str
    values: Array  # (k,)
    spread: tuple[str, Array] | None = None  # By name, how the column varies about the values.
    category: str | None = None


def by_column(parameters: Mapping[str, NDArray[Any]], columns: Sequence[Hashable]) -> list[Trait]:
    """Of parameters that are all (k, d). A "dispersion" goes with the others as their spread."""
    dispersion = parameters.get("dispersion")
    traits = []
    for j, column in enumerate(columns):
        spread = None if dispersion is None else ("dispersion", dispersion[:, j])
        for name, value in parameters.items():
            if name != "dispersion":
                traits.append(Trait(column, name, value[:, j], spread))
    return traits


class Entry(NamedTuple):
    parameter: str
    place: tuple[int, ...]  # in the parameter's array, after the component
    limits: Limits
    column: Hashable = None
    detail: Hashable = None  # a category, or the second column of a covariance
    kurtosis: float = 3  # of one row's influence on it, were the rows Gaussian


def by_shape(
    parameters: Mapping[str, NDArray[Any]],
    columns: Sequence[Hashable],
    limits: Mapping[str, Limits],
) -> Iterator[Entry]:
    """Of numbers, of vectors over the columns, and of symmetric matrices, without their zeros."""
    for name, value in parameters.items():
        own = limits.get(name, REAL)
        for place in np.ndindex(value.shape[1:]):
            if len(place) < 2:
                yield Entry(name, place, own, columns[place[0]] if place else None)
            elif (i := place[0]) <= (j := place[1]) and value[:, i, j].any():
                reach, kurtosis = (own, 15) if i == j else (REAL, 9)  # of x², and of xy
                yield Entry(name, place, reach, columns[i], columns[j], kurtosis)
