"""Whole numbers of events, checked."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, gammaln, xlogy

from rbbm.data.table import Table
from rbbm.kernels.checks import Array

# The terms of a log-probability cancel, which leaves an error of up to 1e-14 times the count.
MAX_COUNT = 10**9
PSEUDOCOUNT = 0.3  # keeps a start off a probability or a rate of 0, which EM cannot leave
FEW_EVENTS = 1e-2, 1e-5, 1e-8  # expected counts that may stand for none
_TABLE_SIZE = 4096  # of log factorials


class Fault(NamedTuple):
    row: int
    sample: int
    reason: str


def _why_no_count(value: float, name: str) -> str | None:
    if np.isnan(value):
        return f"the number of {name} is missing"
    if value < 0 or not value.is_integer():
        fault = "negative" if value < 0 else "not a whole number"
        return f"the number of {name}, {value!r}, is {fault}"
    return f"{value:.0f} {name} exceed the limit of {MAX_COUNT:,}" if value > MAX_COUNT else None


def first_fault(hits: Array, trials: Array) -> Fault | None:
    """The first cell of two (n, d) arrays that is not a count of successes out of trials."""
    good = (hits >= 0) & (hits <= trials) & (trials <= MAX_COUNT)
    good &= (hits == np.floor(hits)) & (trials == np.floor(trials))
    if good.all():
        return None
    row, sample = divmod(int(good.argmin()), good.shape[1])
    x, n = float(hits[row, sample]), float(trials[row, sample])
    reason = _why_no_count(x, "successes") or _why_no_count(n, "trials")
    return Fault(row, sample, reason or f"{x:.0f} successes exceed the {n:.0f} trials")


def successes_and_trials(table: Table, complete: bool = False) -> tuple[Array, Array]:
    """Both (n, d). Unless they must be ``complete``, a missing cell becomes one of no trials.

    So does a cell whose trials are missing.
    """
    hits, trials = table.numbers(), table.beside("trials")
    if not complete and (missing := np.isnan(hits) | np.isnan(trials)).any():
        hits, trials = np.where(missing, 0, hits), np.where(missing, 0, trials)
    if fault := first_fault(hits, trials):
        table.fail(*fault)
    return hits, trials


def successes_and_failures(table: Table) -> Array:
    """A pair of columns for each of the table's. It is (0, 0) for a missing cell."""
    hits, trials = successes_and_trials(table)
    return paired(hits, trials - hits)


def whole_trials(table: Table) -> NDArray[np.int64]:
    """The trials of each cell, for drawing, where none may be missing."""
    blank = replace(table, columns=[np.zeros(len(table))] * len(table.names))
    return successes_and_trials(blank, complete=True)[1].astype(np.int64)


def checked_counts(table: Table) -> Array:
    """(n, d), with NaN for a missing cell."""
    x = table.numbers()
    for row, column in np.argwhere((x < 0) | (x > np.floor(x)) | (x > MAX_COUNT))[:1]:
        table.fail(row, column, str(_why_no_count(float(x[row, column]), "events")))
    return x


def paired(first: NDArray[Any], second: Array) -> Array:
    """The columns of two arrays in turn."""
    return np.stack([first, second], axis=2).reshape(len(first), -1)


def learn_exposure(table: Table) -> dict[str, Any]:
    """Exposures are taken in a ``unit`` of about their size, so their scale changes no search."""
    if "exposure" not in table.known:
        return {"exposure": np.ones(1), "unit": 1.0}
    given = table.beside("exposure")
    usable = given[(given > 0) & (given < np.inf) & ~np.isnan(table.numbers())]
    return {"unit": float(usable.max()) if len(usable) else 1.0}


def exposure(table: Table, learnt: Mapping[str, Any]) -> Array:
    unread = "exposure" not in table.known and learnt.get("exposure") is not None
    return np.asarray((learnt["exposure"] if unread else table.beside("exposure")) / learnt["unit"])


def drawn_exposure(table: Table, learnt: Mapping[str, Any]) -> Array:
    blank = replace(table, columns=[np.zeros(len(table))] * len(table.names))
    spans = np.broadcast_to(exposure(table, learnt), (len(table), len(table.names)))
    table.refuse(np.isnan(spans), spans, "the exposure is missing")
    return events_and_exposure(blank, learnt)[:, 1::2]


def events_and_exposure(table: Table, learnt: Mapping[str, Any]) -> Array:
    """A pair of columns for each. It is (0, 0) where the count or its exposure is missing."""
    x, spans = checked_counts(table), exposure(table, learnt)
    missing = np.isnan(x) | np.isnan(spans)
    x, spans = np.where(missing, 0, x), np.where(missing, 0, spans)
    bad = ~((spans >= 0) & (spans < np.inf))
    table.refuse(bad, spans * learnt["unit"], "the exposure, {}, is not a finite number from 0 up")
    table.refuse((spans == 0) & (x > 0), x, "{:.0f} events have an exposure of 0")
    return paired(x, spans)


def rates(values: Array, otherwise: Array) -> Array:
    """Those that each row of ``events_and_exposure`` suggests."""
    events, spans = values[:, ::2] + PSEUDOCOUNT, values[:, 1::2]
    return np.where(spans > 0, events / np.where(spans > 0, spans, 1), otherwise)


def poisson_base(values: Array) -> Array:
    return np.asarray((xlogy(values[:, ::2], values[:, 1::2]) - gammaln(values[:, ::2] + 1)).sum(1))


def log_coefficients(counts: Array, ends: NDArray[np.intp]) -> Array:
    """Each row's log multinomial coefficients, summed over the groups that stop at ``ends``."""
    total = np.zeros(len(counts))
    for group in np.split(counts, ends[:-1], axis=1):
        if (most := int(group.max()) * group.shape[1]) < _TABLE_SIZE:
            factorials, whole = gammaln(np.arange(1, most + 2)), group.T.astype(np.intp)
            total += factorials[sum(whole)] - sum(factorials[column] for column in whole)
            continue
        before = group[:, 0]
        for x in group.T[1:]:  # a product of binomial coefficients, which keeps more digits
            term = np.log1p(before + x) + betaln(before + 1, x + 1)
            total, before = total - np.where(before * x == 0, 0, term), before + x
    return total
