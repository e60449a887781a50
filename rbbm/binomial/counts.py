"""Successes out of trials, checked and collapsed to their distinct rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaln, gammaln

from rbbm.kernels.checks import Array, check_samples, check_weights

# The terms of a log-probability cancel, which leaves an error of up to 1e-14 times the trials.
MAX_TRIALS = 10**9
_TABLE_SIZE = 4096  # of log factorials


class Fault(NamedTuple):
    row: int
    sample: int
    reason: str


@dataclass(frozen=True, eq=False)
class Counts:
    """The distinct rows that have a positive weight and at least one trial, sorted.

    The form is canonical: no result can depend on the order of the rows, on whether repeats were
    written out, or on rows without trials.
    """

    successes: Array  # (m, d), whole numbers
    trials: Array  # (m, d); a row may have none in some of its samples
    repeats: Array  # (m,), the summed sample weights

    @cached_property
    def failures(self) -> Array:
        return self.trials - self.successes

    @cached_property
    def n(self) -> float:
        """The number of rows, with their repeats."""
        return float(self.repeats.sum())

    @cached_property
    def log_coefficient(self) -> float:
        """The sum of log C(trials, successes) over all rows, repeats and samples."""
        return float((self.repeats * log_coefficients(self.successes, self.trials)).sum())

    @cached_property
    def mean_trials(self) -> Array:
        """For each sample, (d,)."""
        return self.repeats @ self.trials / self.n

    @cached_property
    def saturated(self) -> Array:
        """Each row's log-likelihood at its own proportions, without the coefficients, (m,)."""
        trials = np.maximum(self.trials, 1)
        terms = self.successes * np.log(np.maximum(self.successes, 1) / trials)
        terms += self.failures * np.log(np.maximum(self.failures, 1) / trials)
        return _row_sums(terms)


def _row_sums(terms: Array) -> Array:
    """``sum(axis=1)`` is many times slower on short rows."""
    return np.asarray(np.einsum("ij->i", terms))


def log_coefficients(successes: Array, trials: Array) -> Array:
    """Σ_j log C(trials_j, successes_j) for each row."""
    if (most := int(trials.max())) < _TABLE_SIZE:
        factorials = gammaln(np.arange(1, most + 2))
        hits, totals = successes.astype(np.intp), trials.astype(np.intp)
        return _row_sums(factorials[totals] - factorials[hits] - factorials[totals - hits])
    terms = -np.log1p(trials) - betaln(successes + 1, trials - successes + 1)
    return _row_sums(np.where((successes == 0) | (successes == trials), 0, terms))


def first_fault(successes: Array, trials: Array) -> Fault | None:
    """The first cell of two (n, d) arrays that is not a count of successes out of trials."""
    good = (successes >= 0) & (successes <= trials) & (trials <= MAX_TRIALS)
    good &= (successes == np.floor(successes)) & (trials == np.floor(trials))
    if good.all():
        return None
    row, sample = divmod(int(good.argmin()), good.shape[1])
    hits, total = float(successes[row, sample]), float(trials[row, sample])
    for name, value in ("successes", hits), ("trials", total):
        if math.isnan(value):
            return Fault(row, sample, f"the number of {name} is missing")
        if value < 0 or not value.is_integer():
            fault = "negative" if value < 0 else "not a whole number"
            return Fault(row, sample, f"the number of {name}, {value!r}, is {fault}")
    if hits > total:
        return Fault(row, sample, f"{hits:.0f} successes exceed the {total:.0f} trials")
    return Fault(row, sample, f"{total:.0f} trials exceed the limit of {MAX_TRIALS:,}")


def _table(values: ArrayLike, name: str) -> Array:
    """Two dimensions of float64, with NaN for what NumPy has masked or pandas calls missing."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values.data)
    elif hasattr(values, "isna") and hasattr(values, "to_numpy") and values.isna().to_numpy().any():
        values = values.to_numpy(object, na_value=np.nan)
    return check_samples(values, name).astype(float, copy=False)


def check_counts(successes: ArrayLike, trials: ArrayLike | None) -> tuple[Array, Array]:
    """Both as (n, d) arrays, which may be read-only views. An error names the first bad row.

    ``successes`` is (n,) or (n, d). ``trials`` is a number, (n,) for each row, (1, d) for each
    sample, or (n, d).
    """
    if trials is None:
        raise ValueError("trials is needed: a number, or an array with an entry for each row")
    hits = _table(successes, "successes")
    single = np.ndim(trials) == 0
    totals = _table(np.reshape(trials, 1) if single else trials, "trials")
    n, d = hits.shape
    if totals.shape not in ((1, 1), (n, 1), (1, d), (n, d)):
        shapes = f"({n},)" if d == 1 else f"({n},), (1, {d}) or ({n}, {d})"
        raise ValueError(f"trials must be a number or have shape {shapes}, not {np.shape(trials)}")
    totals = np.broadcast_to(totals, hits.shape)
    if fault := first_fault(hits, totals):
        raise ValueError(f"row {fault.row}{f', sample {fault.sample}' * (d > 1)}: {fault.reason}")
    return hits, totals


def collapse(
    successes: ArrayLike, trials: ArrayLike | None, sample_weight: ArrayLike | None = None
) -> Counts:
    """Check the arguments as ``check_counts`` does, and merge equal rows."""
    hits, totals = check_counts(successes, trials)
    n, d = hits.shape
    weights = None if sample_weight is None else check_weights(sample_weight, n, "sample_weight")
    columns = [column.astype(np.int64) for column in (*totals.T, *hits.T)]
    rows, repeats = _distinct(columns, weights)
    used = (repeats > 0) & (sum(column[rows] for column in columns[:d]) > 0)
    hits, totals = hits.take(rows[used], axis=0), totals.take(rows[used], axis=0)
    for sample in range(d):
        if not totals[:, sample].any():
            raise ValueError(f"no row has any trials{f' in sample {sample}' * (d > 1)}")
    return Counts(hits, totals, repeats[used].astype(float))


def _distinct(
    columns: list[NDArray[np.int64]], weights: Array | None
) -> tuple[NDArray[np.intp], NDArray[np.float64 | np.int64]]:
    """The index of one of each kind of row, in lexicographic order, and the kinds' weights."""
    # One integer for each row sorts many times faster than rows do.
    keys, size = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        levels = int(column.max()) + 1
        if size * levels >= 2**63:
            distinct, keys = np.unique(keys, return_inverse=True)
            size = len(distinct)
        keys, size = keys * levels + column, size * levels
    if size * (n := len(keys)) < 2**63:  # with its index in the key, a row needs no argsort
        keys, order = np.divmod(np.sort(keys * n + np.arange(n)), n)
    else:
        order = keys.argsort(kind="stable")
        keys = keys[order]
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
    sums = np.diff(firsts, append=n) if weights is None else np.add.reduceat(weights[order], firsts)
    return order[firsts], sums
