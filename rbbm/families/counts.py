"""How counts are checked and encoded, together with their trials or their exposures."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, gammaln, xlogy

from rbbm.data.table import Table
from rbbm.kernels.checks import Array

# The terms of a log-probability cancel, which leaves an error of up to 1e-14 times the count.
MAX_COUNT = 10**9
# A start adds this to each count, to stay off a probability or a rate of 0, which EM cannot leave.
PSEUDOCOUNT = 0.3
# An expected count below one of these may stand for none. They are tried in this order.
FEW_EVENTS = 1e-2, 1e-5, 1e-8
# Log factorials are looked up in a table if that needs fewer entries than this.
_TABLE_SIZE = 4096


def _why_no_count(value: float, name: str) -> str | None:
    if np.isnan(value):
        return f"the number of {name} is missing"
    if value < 0 or not value.is_integer():
        fault = "negative" if value < 0 else "not a whole number"
        return f"the number of {name}, {value!r}, is {fault}"
    return f"{value:.0f} {name} exceed the limit of {MAX_COUNT:,}" if value > MAX_COUNT else None


def _refuse_bad_successes(table: Table, hits: Array, trials: Array) -> None:
    """Name the first cell of two (n, d) arrays that is not a count of successes out of trials."""
    good = (hits >= 0) & (hits <= trials) & (trials <= MAX_COUNT)
    good &= (hits == np.floor(hits)) & (trials == np.floor(trials))
    if good.all():
        return
    row, column = divmod(int(good.argmin()), good.shape[1])
    x, n = float(hits[row, column]), float(trials[row, column])
    reason = _why_no_count(x, "successes") or _why_no_count(n, "trials")
    table.fail(row, column, reason or f"{x:.0f} successes exceed the {n:.0f} trials")


def _with_zero_counts(table: Table) -> Table:
    """The table with 0 in every cell, so that a check sees only the trials or the exposures."""
    return replace(table, columns=[np.zeros(len(table))] * len(table.names))


def successes_and_trials(table: Table, complete: bool = False) -> tuple[Array, Array]:
    """Both (n, d). Unless they must be ``complete``, a missing cell becomes one of no trials.

    So does a cell whose trials are missing.
    """
    hits, trials = table.numbers(), table.beside("trials")
    if not complete and (missing := np.isnan(hits) | np.isnan(trials)).any():
        hits, trials = np.where(missing, 0, hits), np.where(missing, 0, trials)
    _refuse_bad_successes(table, hits, trials)
    return hits, trials


def successes_and_failures(table: Table) -> Array:
    """A pair of columns for each of the table's. It is (0, 0) for a missing cell."""
    hits, trials = successes_and_trials(table)
    return paired(hits, trials - hits)


def whole_trials(table: Table) -> NDArray[np.int64]:
    """The trials of each cell, for drawing, where none may be missing."""
    return successes_and_trials(_with_zero_counts(table), complete=True)[1].astype(np.int64)


def checked_counts(table: Table) -> Array:
    """(n, d), with NaN for a missing cell."""
    x = table.numbers()
    bad_cells = np.argwhere((x < 0) | (x > np.floor(x)) | (x > MAX_COUNT))
    if len(bad_cells):
        row, column = bad_cells[0]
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
    """In the fit's ``unit``: the table's own, or else one that all the rows of the fit had."""
    if "exposure" not in table.known and learnt.get("exposure") is not None:
        return np.asarray(learnt["exposure"] / learnt["unit"])
    return np.asarray(table.beside("exposure") / learnt["unit"])


def drawn_exposure(table: Table, learnt: Mapping[str, Any]) -> Array:
    """The exposure of each cell, for drawing, where none may be missing."""
    spans = np.broadcast_to(exposure(table, learnt), (len(table), len(table.names)))
    table.refuse(np.isnan(spans), spans, "the exposure is missing")
    return events_and_exposure(_with_zero_counts(table), learnt)[:, 1::2]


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
    """The rates that the rows of ``events_and_exposure`` suggest, or ``otherwise`` if missing."""
    events, spans = values[:, ::2] + PSEUDOCOUNT, values[:, 1::2]
    return np.where(spans > 0, events / np.where(spans > 0, spans, 1), otherwise)


def poisson_base(values: Array) -> Array:
    """Σ_j x_j log e_j − log x_j! for each row of events x and exposures e."""
    return np.asarray((xlogy(values[:, ::2], values[:, 1::2]) - gammaln(values[:, ::2] + 1)).sum(1))


def log_coefficients(counts: Array, ends: NDArray[np.intp]) -> Array:
    """Each row's log multinomial coefficients, summed over the groups that stop at ``ends``."""
    total = np.zeros(len(counts))
    for group in np.split(counts, ends[:-1], axis=1):
        most = int(group.max()) * group.shape[1]
        if most < _TABLE_SIZE:
            log_factorials, whole = gammaln(np.arange(1, most + 2)), group.T.astype(np.intp)
            total += log_factorials[sum(whole)] - sum(log_factorials[column] for column in whole)
            continue
        # For large counts, a product of binomial coefficients keeps more digits.
        before = group[:, 0]
        for x in group.T[1:]:
            term = np.log1p(before + x) + betaln(before + 1, x + 1)
            total, before = total - np.where(before * x == 0, 0, term), before + x
    return total
