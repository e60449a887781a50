"""The table of a mixture's parameters, with their standard errors and intervals.

The table has a *line* for each number that is estimated. ``Lines`` lists those numbers in the
data's units, and lays out the table. ``uncertainty.py`` finds their ``Errors``.

References
----------
Satterthwaite, F. E. (1946). An approximate distribution of estimates of variance components.
Biometrics Bulletin 2, 110–114.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, stdtrit

from rbbm.data.table import Flags
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.entries import COEFFICIENT, LOG_ODDS, REAL, SHARE, Entry
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate

if TYPE_CHECKING:
    import pandas as pd


class Errors(NamedTuple):
    """What a method found. The arrays have a number for each line of the summary."""

    method: str  # It is "none" where no interval would be honest.
    reason: str  # Why this method was taken, and whatever else a reader should know.
    stderr: Array
    bounds: Array | None = None  # (2, ·). Without them, the intervals are Wald's.
    rows: Array | None = None  # The rows behind each error, for Wald's degrees of freedom.
    covariance: Array | None = None  # (k, p, p), that of each regression's coefficients.
    least: Array | None = None  # Wald's intervals take each error to be at least this.


def student_quantile(rows: Array, level: float, kurtosis: Array | float = 3) -> Array:
    """How many standard errors an interval reaches to each side, if they come from so many rows.

    Such an error is itself uncertain. So the quantile is Student's, with Satterthwaite's degrees of
    freedom, which for one mean gives the t interval.
    """
    m = np.maximum(rows, 2)
    degrees = 2 * (m - 1) / (kurtosis - 1)
    return np.asarray(stdtrit(np.maximum(degrees, 1), (1 + level) / 2) * np.sqrt(m / (m - 1)))


@dataclass(frozen=True, eq=False)
class Lines:
    """The lines of a summary: every weight, and then every component's value of each entry."""

    family: Family
    estimate: Estimate

    @cached_property
    def _entries(self) -> list[Entry]:
        """The entries of one component."""
        return list(optional.entries(self.family, self.estimate.theta))

    @cached_property
    def entries(self) -> list[Entry]:
        """The entry of each line."""
        weights = [Entry("weight", (), SHARE)] * len(self.estimate.roots)
        return weights + [entry for entry in self._entries for _ in self.estimate.theta]

    @cached_property
    def components(self) -> NDArray[np.intp]:
        """The component of each line, which is −1 for the noise."""
        components = np.arange(self.estimate.k)
        of_weights = np.append(components, -1) if self.estimate.noise else components
        return np.concatenate([of_weights, np.tile(components, len(self._entries))])

    @cached_property
    def _places(self) -> NDArray[np.intp]:
        """Each line's index among the weights and the flattened ``family.parameters``."""
        start = len(self.estimate.roots)
        numbering: dict[str, Any] = {}
        for name, value in self.family.parameters(self.estimate.theta).items():
            numbering[name] = start + np.arange(value.size).reshape(value.shape)
            start += value.size
        own = (numbering[entry.parameter][:, *entry.place] for entry in self._entries)
        return np.concatenate([np.arange(len(self.estimate.roots)), *own])

    def values(self, estimate: Estimate) -> Array:
        """The number on each line, for any estimate of the same size."""
        own = (value.ravel() for value in self.family.parameters(estimate.theta).values())
        return np.asarray(np.concatenate([estimate.weights, *own])[self._places])

    @cached_property
    def estimates(self) -> Array:
        return self.values(self.estimate)

    @cached_property
    def limits(self) -> Array:
        """The least and the greatest value that each line can have, (2, ·).

        A user's family may mean something else by a name. A value outside its limits gets none.
        """
        limits = np.array([entry.limits for entry in self.entries], float).T
        is_within = (limits[0] <= self.estimates) & (self.estimates <= limits[1])
        return np.where(is_within, limits, np.array(REAL)[:, None])

    def of_components(self, flags: Flags) -> Flags:
        """Which lines are parameters, not weights, of the flagged components."""
        is_parameter = np.arange(len(self.components)) >= len(self.estimate.roots)
        return np.asarray(flags[self.components] & is_parameter)

    def name(self, line: int) -> str:
        entry = self.entries[line]
        where = ", ".join(repr(part) for part in (entry.column, entry.detail) if part is not None)
        what = f"{entry.parameter} ({where})" if where else entry.parameter
        return f"the {what} of component {self.components[line]}"

    def _wald(self, errors: Errors, level: float) -> Array:
        """Intervals (2, ·) that are symmetric in the log of a positive value or a share's logit."""
        stderr, kurtosis = errors.stderr, np.array([entry.kurtosis for entry in self.entries])
        stderr = stderr if errors.least is None else np.maximum(stderr, errors.least)
        quantile = student_quantile(np.asarray(errors.rows), level, kurtosis)
        x = self.estimates
        low, high = self.limits
        margin = np.outer([-1, 1], quantile * stderr)
        with np.errstate(all="ignore"):
            on_log_scale = x * np.exp(margin / x)
            on_logit_scale = expit(logit(x) + margin / (x * (1 - x)))
        cases = [stderr == 0, high == 1, low == 0]
        return np.asarray(np.select(cases, [x, on_logit_scale, on_log_scale], x + margin))

    @cached_property
    def of_coefficients(self) -> NDArray[np.intp]:
        """The lines of a regression's coefficients, (k, p). Other families have none."""
        lines = [i for i, entry in enumerate(self.entries) if entry.parameter == COEFFICIENT]
        return np.array(lines, np.intp).reshape(-1, self.estimate.k).T

    def _with_odds_ratios(self, frame: "pd.DataFrame") -> "pd.DataFrame":
        """The reference of a membership has no lines, and each slope has a second one."""
        import pandas as pd

        is_log_odds = frame["parameter"] == LOG_ODDS
        if not is_log_odds.any():
            return frame
        log_odds = frame[is_log_odds & (self.estimate.noise | (frame["component"] > 0))]
        ratios = log_odds[log_odds["column"] != "Intercept"].assign(parameter="odds ratio")
        with np.errstate(over="ignore", invalid="ignore"):
            for name in "estimate", "lower", "upper":
                ratios[name] = np.exp(ratios[name])
            ratios["stderr"] *= ratios["estimate"]
        return pd.concat([frame[~is_log_odds], log_odds, ratios], ignore_index=True)

    def frame(self, errors: Errors, level: float) -> "pd.DataFrame":
        import pandas as pd

        lower, upper = self._wald(errors, level) if errors.bounds is None else errors.bounds
        names, _, _, columns, details, *_ = zip(*self.entries, strict=True)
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
        frame = self._with_odds_ratios(frame)
        frame.attrs = {"method": errors.method, "reason": errors.reason, "level": level}
        return frame
