"""Arguments as users pass them, turned into arrays that the kernels can trust."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rbbm import _core
from rbbm.diagnostics import InputError, error
from rbbm.kernels.frames import as_pandas, is_dask, is_pandas, refuse_dates
from rbbm.kernels.labelled import refuse_masked

Array = NDArray[np.float64]
Numbers = NDArray[Any]
"""Real numbers of any dtype and layout, such as a memory map, to be converted block by block."""


@dataclass(frozen=True, eq=False)
class Spheres:
    """p(x) = Σ_k weights[k] (β/π)^(d/2) exp(−β‖x − means[k]‖²), in C-ordered float64."""

    means: Array
    weights: Array
    beta: float

    def __len__(self) -> int:
        return len(self.weights)


def as_float64(values: Numbers) -> Array:
    """``values`` itself where the core can read it, otherwise a copy that it can."""
    array = np.ascontiguousarray(values, dtype=np.float64)
    return array if array.flags.aligned else array.copy()


def check_numbers(values: ArrayLike, name: str) -> Numbers:
    """A non-empty array of real numbers, in any dtype. Masks and dates are refused."""
    if is_dask(values):  # Converting it would drop its chunks' masks.
        values = cast(Any, values).compute()
    values = as_pandas(values)
    if is_pandas(values):
        refuse_dates(values, name)
    refuse_masked(values, name)
    try:
        array = np.asarray(values)
        if array.dtype == object:
            array = array.astype(np.float64)
    except (TypeError, ValueError) as fault:
        raise ValueError(f"{name} must be a dense array of real numbers: {fault}") from None
    check_real(array, name)
    return array


def check_real(array: Numbers, name: str) -> None:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}")
    if array.size == 0:
        raise ValueError(f"{name} is empty: its shape is {array.shape}")


def check_finite(values: Numbers, name: str, first_row: int = 0) -> None:
    finite = np.isfinite(values)
    if not finite.all():
        where = tuple(np.argwhere(~finite)[0])
        what = "NaN" if np.isnan(values[where]) else "infinity"
        raise ValueError(f"{name} contains {what}, first in row {first_row + where[0]}")


def check_samples(X: ArrayLike, name: str = "X") -> Numbers:
    """An (n, d) view of ``X``. The kernels find NaN and infinity as they read it."""
    array = check_numbers(X, name)
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have one or two dimensions, not shape {array.shape}")
    return array[:, None] if array.ndim == 1 else array


def check_positive(given: object, name: str) -> float:
    value = np.asanyarray(given)
    if type(value) is not np.ndarray:
        refuse_masked(value, name)
    if value.ndim or value.dtype.kind not in "iufO" or given is None:
        raise ValueError(f"{name} must be a positive number, not {given!r}")
    number = float(value)
    if not 0 < number < np.inf:
        raise ValueError(f"{name} must be positive and finite, not {number}")
    return number


def check_betas(betas: ArrayLike) -> Array:
    """The distinct values of a grid of β, rising."""
    grid = np.atleast_1d(check_numbers(betas, "betas"))
    if grid.ndim != 1:
        raise ValueError(f"betas must have one dimension, not shape {grid.shape}")
    return np.unique([check_positive(beta, "betas") for beta in grid])


def check_count(count: object, name: str) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise ValueError(f"{name} must be a positive integer, not {count!r}")
    return int(count)


def check_resolution(magnitude: float, beta: float) -> None:
    """Refuse kernels so narrow that the rounding of a mean would decide the likelihood."""
    if math.ulp(magnitude) * math.sqrt(beta) > 0.01:
        raise InputError(
            f"kernels at beta = {beta:.3g} are too narrow for float64, since X has values as "
            f"large as {magnitude:.3g}: lower beta, centre X or remove its far outliers"
        )


def check_level(level: object) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise error("{level} must be between 0 and 1, such as 0.95, not {given!r}", given=level)
    return float(level)


def check_length(shape: tuple[int, ...], length: int, name: str) -> None:
    if shape != (length,):
        raise ValueError(f"{name} must have shape ({length},), not {shape}")


def check_rows(shape: tuple[int, ...], n_rows: int, name: str) -> None:
    if len(shape) > 2 or shape[0] != n_rows:
        raise ValueError(f"{name} must be a number, or have 1 or {n_rows} rows; not shape {shape}")


def weight_sum(weights: Array, name: str, first_row: int = 0) -> tuple[float, float]:
    """The sum of weights that must be finite and non-negative, and the largest of them."""
    check_finite(weights, name, first_row)
    if weights.min() < 0:
        row = int(np.argmax(weights < 0))
        raise ValueError(
            f"{name} must not be negative, but entry {first_row + row} is {weights[row]}"
        )
    with np.errstate(over="ignore"):  # ``check_weight_range`` reports an overflow.
        return float(weights.sum()), float(weights.max())


def check_weight_range(largest: float, length: int, name: str) -> None:
    if not largest:
        raise ValueError(f"{name} is zero everywhere: at least one weight must be non-zero")
    if largest > np.finfo(float).max / length:
        raise ValueError(f"{name} is too large to be summed in float64")


def check_weights(weights: ArrayLike, length: int, name: str) -> Array:
    """``length`` non-negative weights with a positive, finite sum."""
    array = check_numbers(weights, name)
    check_length(array.shape, length, name)
    array = as_float64(array)
    check_weight_range(weight_sum(array, name)[1], length, name)
    return array


def check_shares(weights: ArrayLike | None, length: int, name: str) -> Array | None:
    """Weights scaled to sum to one. ``None``, for equal weights, stays ``None``."""
    if weights is None:
        return None
    array = check_weights(weights, length, name)
    return array / float(array.sum())


def check_mixture(
    means: ArrayLike, beta: object, weights: ArrayLike | None, n_features: int | None = None
) -> Spheres:
    centres = as_float64(check_samples(means, "means"))
    check_finite(centres, "means")
    k, d = centres.shape
    if n_features not in (None, d):
        raise ValueError(
            f"means has {d} feature(s) but X has {n_features}: "
            f"means must have shape (n_components, {n_features})"
        )
    if weights is None:
        return Spheres(centres, np.full(k, 1 / k), check_positive(beta, "beta"))
    shares = _core.normalised(check_weights(weights, k, "weights"))
    return Spheres(centres, shares, check_positive(beta, "beta"))
