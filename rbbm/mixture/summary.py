"""The table of a mixture's parameters, with their standard errors and intervals."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from rbbm.data.table import Flags
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.entries import REAL, SHARE, Entry
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate

if TYPE_CHECKING:
    import pandas as pd


class Errors(NamedTuple):
    """What a method found. The arrays have a number for each line of the summary."""

    method: str  # "none" where no interval would be honest
    reason: str  # why this method, and whatever else a reader should know
    stderr: Array
    bounds: Array | None = None  # (2, ·). Otherwise they follow from ``stderr``,
    rows: Array | None = None  # and the rows that it was learnt from


@dataclass(frozen=True, eq=False)
class Lines:
    """The lines of a summary: every weight, and then every component's value of each entry."""

    family: Family
    estimate: Estimate

    @cached_property
    def _entries(self) -> list[Entry]:
        return list(optional.entries(self.family, self.estimate.theta))

    @cached_property
    def entries(self) -> list[Entry]:
        weights = [Entry("weight", (), SHARE)] * len(self.estimate.roots)
        return weights + [entry for entry in self._entries for _ in self.estimate.theta]

    @cached_property
    def components(self) -> NDArray[np.intp]:
        """Noise is −1."""
        own = np.arange(self.estimate.k)
        return np.concatenate(
            [own, np.full(int(self.estimate.noise), -1), *[own] * len(self._entries)]
        )

    @cached_property
    def _places(self) -> NDArray[np.intp]:
        """Of the entries, among all the numbers of ``family.parameters`` in a row."""
        start = len(self.estimate.roots)
        numbering: dict[str, Any] = {}
        for name, value in self.family.parameters(self.estimate.theta).items():
            numbering[name] = start + np.arange(value.size).reshape(value.shape)
            start += value.size
        own = (numbering[entry.parameter][:, *entry.place] for entry in self._entries)
        return np.concatenate([np.arange(len(self.estimate.roots)), *own])

    def values(self, estimate: Estimate) -> Array:
        own = (value.ravel() for value in self.family.parameters(estimate.theta).values())
        return np.asarray(np.concatenate([estimate.weights, *own])[self._places])

    @cached_property
    def estimates(self) -> Array:
        return self.values(self.estimate)

    @cached_property
    def limits(self) -> Array:
        """(2, ·). A user's family may mean something else by a name, and is then left free."""
        low, high = limits = np.array([entry.limits for entry in self.entries], float).T
        return np.where(
            (low <= self.estimates) & (self.estimates <= high), limits, np.c_[list(REAL)]
        )

    def of_components(self, flags: Flags) -> Flags:
        """Which lines are parameters, not weights, of the flagged components."""
        own = flags[self.components]
        return np.asarray(own & (np.arange(len(own)) >= len(self.estimate.roots)))

    def name(self, line: int) -> str:
        entry = self.entries[line]
        where = ", ".join(repr(part) for part in (entry.column, entry.detail) if part is not None)
        what = f"{entry.parameter} ({where})" if where else entry.parameter
        return f"the {what} of component {self.components[line]}"

    def _wald(self, errors: Errors, level: float) -> Array:
        """Symmetric in the logarithm of what is positive, and in the logit of a share.

        A standard error from m rows is itself uncertain. So the quantile is Student's, with
        Satterthwaite's degrees of freedom, which for one mean gives the t interval.
        """
        stderr, m = errors.stderr, np.maximum(np.asarray(errors.rows), 2)
        degrees = 2 * (m - 1) / np.array([entry.kurtosis - 1 for entry in self.entries])
        quantile = stdtrit(np.maximum(degrees, 1), (1 + level) / 2) * np.sqrt(m / (m - 1))
        x, (low, high) = self.estimates, self.limits
        reach = np.outer([-1, 1], quantile * stderr)
        with np.errstate(all="ignore"):
            positive, share = x * np.exp(reach / x), expit(logit(x) + reach / (x * (1 - x)))
        kinds = [stderr == 0, high == 1, low == 0]
        return np.asarray(np.select(kinds, [x, share, positive], x + reach))

    def frame(self, errors: Errors, level: float) -> "pd.DataFrame":
        import pandas as pd

        lower, upper = self._wald(errors, level) if errors.bounds is None else errors.bounds
        names, _, _, columns, details, _ = zip(*self.entries, strict=True)
        frame = pd.DataFrame(
            {
                "parameter": names,
                "component": self.components,
                "estimate": self.estimates,
                "stderr": errors.stderr,
                "lower": lower,
                "upper": upper,
                "column": pd.Series(columns, dtype=object),
                "detail": pd.Series(details, dtype=object),
                "method": errors.method,
            }
        )
        frame.attrs = {"method": errors.method, "reason": errors.reason, "level": level}
        return frame
