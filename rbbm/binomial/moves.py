"""Starts from which to look for a better mixture: changes to one, and random ones."""

import numpy as np
from numpy.typing import NDArray

from rbbm.binomial.likelihood import Likelihood, angles, folded
from rbbm.kernels.checks import Array

Indices = NDArray[np.intp]

_GHOST = 1e-60  # the u of a component that takes no share from the others
_SITES = 24
_SITE_STEPS = 4
_BIRTHS = 4
_MARGINS = np.array([5.0, 20.0, 80.0])


def _near_rows(likelihood: Likelihood, rows: Indices, prior: float = 0.3) -> Array:
    """The angles of the rows' own proportions, kept off 0 and 1, which EM cannot leave."""
    counts = likelihood.counts
    return angles(counts.successes[rows] + prior, counts.failures[rows] + prior)


def _joined(point: Array, weights: Array, sites: Array) -> Array:
    """One start for each site: the point, and a last component there."""
    starts = np.empty((len(sites), len(point) + 1, point.shape[1]))
    starts[:, :-1] = point
    starts[:, -1, 0], starts[:, -1, 1:] = np.sqrt(weights), sites
    return folded(starts)


def splits(likelihood: Likelihood, point: Array) -> Array:
    """Each component in turn, halved along the direction in which its rows vary most."""
    offsets, each = likelihood.spreads(point), np.arange(len(point))
    # A pair on both sides of 0 or 1 would fold into one.
    margin = 1.5 * np.abs(offsets)
    centres = point[:, 1:].clip(margin, np.pi / 2 - margin)
    starts = _joined(point, point[:, 0] ** 2, centres + offsets)
    starts[each, each, 1:] = centres - offsets
    starts[each, each, 0] = starts[:, -1, 0] = starts[:, -1, 0] / np.sqrt(2)
    return folded(starts)


def evenly_drawn(chances: Array, size: int, rng: np.random.Generator) -> tuple[Indices, float]:
    """A systematic sample of rows, and the sum of ``chances`` that each draw stands for."""
    total = np.cumsum(chances)
    step = float(total[-1]) / size
    return np.searchsorted(total[:-1], step * (np.arange(size) + rng.random())), step


def _greatest(values: Array, count: int) -> Indices:
    """Where the greatest values are, in falling order; of equal ones, the first."""
    count = min(count, len(values))
    rows = np.flatnonzero(values >= np.partition(values, -count)[-count])
    return rows[np.argsort(-values[rows], kind="stable")[:count]]


def misfits(likelihood: Likelihood, point: Array, rng: np.random.Generator) -> Indices:
    """Rows that the mixture explains badly: the worst, and others drawn by deviance."""
    deviance = likelihood.deviance(point)
    if len(deviance) <= _SITES:
        return _greatest(deviance, _SITES)
    drawn, _ = evenly_drawn(likelihood.counts.repeats * deviance, _SITES, rng)
    worst = _greatest(deviance, 4)
    rows = np.r_[worst[0], rng.permutation(drawn), worst]
    return np.asarray(rows[np.sort(np.unique(rows, return_index=True)[1])])


def births(likelihood: Likelihood, point: Array, rows: Indices) -> Array:
    """A light component at each peak above 1 of D(θ) = ⟨f(x | θ) / p(x)⟩, the highest first.

    The mixture is the best of any size if and only if D ≤ 1 everywhere. For a component of
    negligible weight, an EM step multiplies the weight by D and moves θ up D.
    """
    k, counts = len(point), likelihood.counts
    # D may peak at a probability of 0 or 1, beyond a valley.
    extreme = rows[np.any(counts.successes[rows] * counts.failures[rows] == 0, axis=1)]
    sites = np.vstack([_near_rows(likelihood, rows), _near_rows(likelihood, extreme, 1e-3)])
    crowd = np.vstack([point, np.column_stack([np.full(len(sites), _GHOST), sites])])
    for _ in range(_SITE_STEPS):
        after = likelihood.em_step(crowd[None], 0)[1][0, k:]
        crowd[k:, 1:] = after[:, 1:]
    order = np.argsort(-after[:, 0], kind="stable")
    peaks = after[order[after[order, 0] > _GHOST], 1:]
    # The standard error of a row's angle is 1/(2√trials).
    apart = 4 * (peaks[:, None] - peaks) ** 2 @ counts.mean_trials
    peaks = peaks[~np.tril(apart < 0.25, -1).any(axis=1)][:_BIRTHS]
    return _joined(point, np.full(len(peaks), 0.3 / counts.n), peaks)


def insertions(likelihood: Likelihood, point: Array, rows: Indices) -> Array:
    """A component of some weight at each row, for which the others must make way."""
    return _joined(point, np.full(len(rows), 0.5 / len(point)), _near_rows(likelihood, rows))


def removals(point: Array) -> Array:
    """The mixture without each of its components in turn."""
    k = len(point)
    return folded(point[np.nonzero(~np.eye(k, dtype=bool))[1].reshape(k, k - 1)])


def transfers(likelihood: Likelihood, point: Array) -> Array:
    """The mixture after each component in turn has taken the rows that it nearly holds.

    A row that is far from every component pulls its own close enough to stay with it, so EM
    cannot move it. One step with a weight raised by e^t moves the rows that it loses by under t.
    """
    k, margins = len(point), _MARGINS[likelihood.deviance(point).max() > 5 * _MARGINS]
    starts = np.tile(point, (len(margins), k, 1, 1))
    starts[:, range(k), range(k), 0] *= np.exp(margins / 2)[:, None]
    starts = starts.reshape(-1, *point.shape)
    return likelihood.em_step(starts)[1] if len(starts) else starts


def shaken(point: Array, n_starts: int, rng: np.random.Generator) -> Array:
    """The mixture, disturbed by various amounts."""
    sizes = np.geomspace(0.03, 0.4, n_starts)[:, None, None]
    starts = np.tile(point, (n_starts, 1, 1))
    starts[..., 1:] += sizes * rng.normal(size=starts[..., 1:].shape)
    return folded(starts)


def scattered(likelihood: Likelihood, k: int, n_starts: int, rng: np.random.Generator) -> Array:
    """Mixtures of equal weights at rows drawn at random."""
    counts = likelihood.counts
    chances = np.sqrt(counts.repeats)
    rows = rng.choice(len(chances), (n_starts, k), p=chances / chances.sum())
    sites = _near_rows(likelihood, rows)
    sites += rng.normal(size=sites.shape) * 0.15 / np.sqrt(counts.trials[rows] + 1)
    return folded(np.concatenate([np.ones((n_starts, k, 1)), sites], axis=2))
