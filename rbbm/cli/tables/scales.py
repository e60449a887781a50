"""How far the columns spread, which matters to spherical kernels."""

import warnings

import numpy as np
from numpy.typing import NDArray

_UNLIKE_SCALES = 10  # the ratio of standard deviations past which a column hardly counts


def spreads(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each column's standard deviation, or NaN if it is constant."""
    size = np.abs(values).max(axis=0, initial=1e-300)  # keeps the squares within float64
    return np.where((values != values[0]).any(axis=0), (values / size).std(axis=0) * size, np.nan)


def warn_if_scales_differ(names: list[str], values: NDArray[np.float64], advice: str) -> None:
    """For columns that spherical kernels are to be fitted to."""
    spread = spreads(values)
    if (
        not np.isnan(spread).all()
        and (ratio := np.nanmax(spread) / np.nanmin(spread)) > _UNLIKE_SCALES
    ):
        warnings.warn(
            f"{names[np.nanargmax(spread)]} spreads {ratio:,.0f} times as far as "
            f"{names[np.nanargmin(spread)]}, but the kernels are spherical: {advice}",
            stacklevel=1,
        )
