"""Floating-point numbers, each with an estimate of how far rounding may have moved it."""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rbbm.algebra.limits import MAX_NODES, require

Array = NDArray[np.float64]

# The precision of each format: the number of bits in its significand.
BFLOAT16, FLOAT16, FLOAT32, FLOAT64 = 8, 11, 24, 53

# Fewer numbers than this fill a 16-bit format too easily by chance.
_ENOUGH_FOR_HALF_PRECISION = 9
# The error of a few matrix products or of a decomposition, relative to the largest entry. Hardware
# works on 16-bit numbers in float32. In float64 a wider margin costs nothing.
_FLOAT32_NOISE, _FLOAT64_NOISE = 2.0**-20, 2.0**-46
# A row or a column that is this many times smaller than the rest is taken to be in other units.
_OTHER_UNITS = 16


class Rounded(NamedTuple):
    """Three arrays of one shape.

    ``noise`` is the error of the arithmetic that made the values. ``errors`` adds that of storing
    them, which cannot make equal numbers differ, nor make 0 anything else.
    """

    values: Array
    errors: Array
    noise: Array

    def normalised(self) -> Self:
        """Scaled by a power of 2 so that the largest value is near 1, and squares stay finite."""
        _, exponent = np.frexp(np.abs(self.values).max())
        return type(self)(*(np.ldexp(part, -exponent) for part in self))


def finite_array(values: ArrayLike, what: str, limit: int = MAX_NODES) -> NDArray[Any]:
    """The values in their own dtype."""
    if np.ma.is_masked(values):
        raise ValueError(f"{what} has masked entries")
    array = np.asarray(values)
    require(array.size, limit, f"the number of entries in {what}")
    if array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        raise ValueError(f"{what} must hold finite real numbers")
    return array


def precision_of(epsilon: float) -> int:
    """The precision of the format with this machine epsilon."""
    return 1 - round(math.log2(epsilon))


def with_errors(array: NDArray[Any], precision: int | None = None) -> Rounded:
    """The array as float64. ``precision`` is that of its source, by default that of its dtype."""
    if precision is None:
        is_float = array.dtype.kind == "f"
        precision = precision_of(np.finfo(array.dtype).eps) if is_float else FLOAT64
    values = array.astype(np.float64)
    precision = _precision_in_use(values, min(precision, FLOAT64))
    noise = (_FLOAT64_NOISE if precision == FLOAT64 else _FLOAT32_NOISE) * _scale(values)
    storage = 2.0 ** (1 - precision) * np.abs(values)
    if precision == FLOAT16:
        storage = np.maximum(storage, float(np.finfo(np.float16).smallest_subnormal))
    return Rounded(values, np.hypot(storage, noise), noise)


def _precision_in_use(values: Array, declared: int) -> int:
    """A narrower precision, if the values were widened from it, as by ``tolist`` or ``double``.

    They then fit that format, and most of them fill it. Numbers such as 3 or 1/4 only fit it.
    """
    if (values == np.round(values)).all():
        return declared
    fractions, _ = np.frexp(values[values != 0])

    def fit(precision: int) -> NDArray[np.bool_]:
        return np.asarray(np.ldexp(fractions, precision) % 1 == 0)

    formats = [FLOAT32]
    if len(fractions) >= _ENOUGH_FOR_HALF_PRECISION:
        formats = [BFLOAT16, FLOAT16, FLOAT32]
    for precision in formats:
        if precision < declared and fit(precision).all() and fit(precision - 3).mean() <= 1 / 2:
            return precision
    return declared


def _scale(values: Array) -> Array:
    """For each entry, the size of the terms that it may be a sum of.

    That is the size of the largest entry, but less in a row or a column that is small throughout.
    """
    if not values.any():
        return np.zeros_like(values)
    sizes = np.abs(values).reshape(-1, values.shape[-1] if values.ndim else 1)
    largest = sizes.max()
    rows = np.minimum(1, sizes.max(axis=1) / largest * _OTHER_UNITS)
    columns = np.minimum(1, sizes.max(axis=0) / largest * _OTHER_UNITS)
    return np.asarray(largest * np.outer(rows, columns)).reshape(values.shape)
