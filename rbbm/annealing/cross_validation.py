"""The β under which held-out samples are most likely."""

import math

import numpy as np

from rbbm._progress import Report
from rbbm.annealing.distinct_rows import DistinctRows
from rbbm.annealing.search import Search
from rbbm.annealing.temperature import GRID_RATIO, fits_until_past_peak, sweep
from rbbm.diagnostics import InputError
from rbbm.kernels.checks import Array


def _folds(rows: DistinctRows, n_folds: int, rng: np.random.Generator) -> Array:
    """The weight of each row in each fold, of shape (n_folds, rows).

    The repeats of a row are spread as evenly as possible. Any other weight goes whole to one fold.
    """
    if rows.has_whole_counts:
        in_every_fold = np.floor(rows.counts / n_folds)
        remainders = rows.counts - n_folds * in_every_fold
        n_pieces = remainders.astype(int)
    else:
        in_every_fold, remainders = np.zeros(len(rows)), rows.counts
        n_pieces = np.ones(len(rows), int)
    # The pieces of the remainders go to the folds in turn, with the rows in a random order.
    order = rng.permutation(len(rows))
    row_of_piece = np.repeat(order, n_pieces[order])
    fold_of_piece = np.arange(len(row_of_piece)) % n_folds
    piece_weights = remainders[row_of_piece] / n_pieces[row_of_piece]
    folds = np.tile(in_every_fold, (n_folds, 1))
    np.add.at(folds, (fold_of_piece, row_of_piece), piece_weights)
    return folds


def cross_validated_beta(
    search: Search, n_folds: int, rng: np.random.Generator, report: Report
) -> float:
    """The β of the highest held-out log-likelihood, for data that are held in memory."""
    data = search.data
    betas = [fit.beta for fit in fits_until_past_peak(search, report)]
    folds = _folds(data.rows, n_folds, rng)
    if not folds.any(axis=1).all():
        raise InputError(f'beta="cv" needs at least cv={n_folds} samples, but X has fewer')

    # One broad Gaussian of weight 1/n is added to each fit, so that no outlier can decide β.
    broad = data.one_cluster(data.d / 2 / float(data.principal.variances.sum()))
    log_background = data.log_density(broad) - math.log(data.n)
    scores = np.zeros(len(betas))
    for held_out in folds:
        training = search.on(data.reweighted(data.rows.counts - held_out))
        for i, fit in enumerate(sweep(training, betas, report)):
            log_p = np.logaddexp(data.log_density(fit.mixture), log_background)
            scores[i] += (held_out * log_p).sum()

    best = int(scores.argmax())
    if best in (0, len(betas) - 1):
        return betas[best]
    # In many dimensions half a step of the grid costs much, so a parabola interpolates the peak.
    left, right = scores[best] - scores[best - 1], scores[best] - scores[best + 1]
    return betas[best] * math.pow(GRID_RATIO, (left - right) / (left + right) / 2)
