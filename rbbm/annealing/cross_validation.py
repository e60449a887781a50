"""The β under which held-out samples are most likely."""

import math

import numpy as np

from rbbm._progress import Report
from rbbm.annealing.data import SearchData
from rbbm.annealing.search import Search
from rbbm.annealing.temperature import GRID_RATIO, fits_until_past_peak, sweep
from rbbm.diagnostics import InputError
from rbbm.kernels.checks import Array


def _folds(data: SearchData, n_folds: int, rng: np.random.Generator) -> Array:
    """The weight of each row in each fold, (n_folds, rows). Repeats are dealt out one by one."""
    whole = (
        np.floor(data.rows.counts / n_folds)
        if data.rows.has_whole_counts
        else np.zeros(len(data.rows))
    )
    rest = data.rows.counts - n_folds * whole
    cards = rest.astype(int) if data.rows.has_whole_counts else np.ones(len(data.rows), int)
    order = rng.permutation(len(data.rows))
    rows = np.repeat(order, cards[order])
    folds = np.tile(whole, (n_folds, 1))
    np.add.at(folds, (np.arange(len(rows)) % n_folds, rows), rest[rows] / cards[rows])
    return folds


def cross_validated_beta(
    search: Search, n_folds: int, rng: np.random.Generator, report: Report
) -> float:
    data = search.data
    betas = [fit.beta for fit in fits_until_past_peak(search, report)]
    folds = _folds(data, n_folds, rng)
    if not folds.any(axis=1).all():
        raise InputError(f'beta="cv" needs at least cv={n_folds} samples, but X has fewer')
    # One broad Gaussian of weight 1/n stands behind each fit, so that no outlier can set β.
    broad = data.one_cluster(data.d / 2 / float(data.principal.variances.sum()))
    floor, scores = data.log_density(broad) - math.log(data.n), np.zeros(len(betas))
    for held in folds:
        fold = search.on(data.reweighted(data.rows.counts - held))
        for i, fit in enumerate(sweep(fold, betas, report)):
            scores[i] += (held * np.logaddexp(data.log_density(fit.mixture), floor)).sum()
    best = int(scores.argmax())
    if best in (0, len(betas) - 1):
        return betas[best]
    # In many dimensions half a step of the grid costs much: take the top of the parabola.
    left, right = scores[best] - scores[best - 1], scores[best] - scores[best + 1]
    return betas[best] * math.pow(GRID_RATIO, (left - right) / (left + right) / 2)
