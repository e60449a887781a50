"""Starts for EM that are made from a fitted mixture.

| size of the start | moves |
|---|---|
| one component more | ``splits``, ``insertions``, ``gradient_insertions`` |
| one component fewer | ``deletions`` |
| the same | ``transfers``, ``perturbations``, ``converted_to`` |
| any | ``random_starts`` |

A row's *surprisal* is −log p(x) under the fit, less the smallest such value of any row. Rows with a
high surprisal are where a further component is most likely to help.

References
----------
Lindsay, B. G. (1983). The geometry of mixture likelihoods: a general theory. Annals of Statistics
11, 86–94.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.families import optional
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Assignment, Likelihood
from rbbm.mixture.sample import Sample

Indices = NDArray[np.intp]

# A trial component has a weight with this square root, so that it takes no share from the others.
_TRIAL_ROOT = 1e-60
# The gradient function has several peaks, so they are sought from this many rows.
_TRIAL_COMPONENTS = 24
# A start need only be near its peak, so a few steps will do.
_TRIAL_STEPS = 4
# In a split, only this share of a row goes to its own half, so that no probability starts at 0.
_SPLIT_SHARE = 0.98
# This share of the rows' total spread is added in each direction, so that it can be inverted.
_RIDGE = 1e-10
# With more coordinates, their inverse covariance costs more than it finds.
_MOST_WHITENED = 100
# The standard deviation of a row's log weight runs over this range, from a nudge to a new start.
_PERTURBATION_RANGE = 0.5, 4.0
# Each component gets this much of every row, so that a perturbation can move the row to it.
_LEAST_RESPONSIBILITY = 1e-3
# After a deletion the other components come nearer, so a row keeps this share of its density.
_LEAST_DENSITY_KEPT = 1e-3
# How firmly a row is held varies widely, so a transfer tries each of these log odds.
_TRANSFER_LOG_ODDS = 5.0, 20.0, 80.0


class Subsample(NamedTuple):
    """Rows that were drawn by their importance, and weighted to stand for all the rows."""

    sample: Sample
    importance_per_draw: float  # It is on the scale of the log-likelihood.


def systematic_sample(chances: Array, size: int, rng: np.random.Generator) -> tuple[Indices, float]:
    """Rows at equal intervals of the cumulative ``chances``, and the length of that interval."""
    total = np.cumsum(chances)
    interval = float(total[-1]) / size
    return np.searchsorted(total[:-1], interval * (np.arange(size) + rng.random())), interval


@dataclass(frozen=True, eq=False)
class Moves:
    """The starts that one mixture suggests. A new component always comes first in its start."""

    likelihood: Likelihood
    estimate: Estimate
    rng: np.random.Generator

    @cached_property
    def assignment(self) -> Assignment:
        return self.likelihood.assignment(self.estimate)

    @cached_property
    def surprisal(self) -> Array:
        """How far each row's log density is below the highest. It is positive and finite."""
        log_density = self.assignment.log_density
        return np.asarray((log_density.max() - log_density).clip(1e-9, 1e100))

    def subsample(self, n_draws: int) -> Subsample:
        """An importance sample, in which a row's importance is its surprisal plus the mean one.

        Rows that fit badly are drawn more often, and weigh less, so a rare cluster is not missed.
        """
        sample = self.likelihood.sample
        importance = self.surprisal + (sample.repeats * self.surprisal).sum() / sample.n
        drawn, per_draw = systematic_sample(sample.repeats * importance, n_draws, self.rng)
        rows, times = np.unique(drawn, return_counts=True)
        repeats = times * per_draw / importance[rows]
        return Subsample(sample.with_rows(sample.values[rows], repeats), per_draw)

    def _components_at(self, rows: Indices) -> Array:
        """The theta of a component at each row, which is otherwise like that row's own."""
        own = self.estimate.theta[self.assignment.labels[rows]]
        return self.likelihood.family.start(self.likelihood.sample.values[rows], own)

    def _badly_fitted_rows(self, count: int) -> Indices:
        """The worst row, and up to ``count`` others that are drawn by their surprisal."""
        if len(self.surprisal) <= count:
            return np.argsort(-self.surprisal, kind="stable")
        chances = self.likelihood.sample.repeats * self.surprisal
        drawn, _ = systematic_sample(chances, count, self.rng)
        distinct = dict.fromkeys(self.rng.permutation(drawn))
        return np.array([self.surprisal.argmax(), *distinct])

    # One component more.

    def splits(self, most: int, n_random_cuts: int = 0) -> list[tuple[int, Estimate]]:
        """The most promising ways to split a component, in the form that ``Estimate.split`` takes.

        Each is the component and its two halves. Their log-likelihood is what they gain on the
        component's own rows.

        Every component is cut across its principal axis. With ``n_random_cuts``, it is also cut
        into its likely and its unlikely rows, and that many times between two random rows. Those
        cuts use the Mahalanobis metric, which finds groups side by side along a short axis.
        """
        family, sample, estimate = self.likelihood.family, self.likelihood.sample, self.estimate
        splitter = native.Splitter(
            family.kernel(2),
            sample.values,
            sample.repeats,
            estimate.noise,
            self.assignment.responsibilities,
            _SPLIT_SHARE if optional.is_bounded(family) else 1,
            self.likelihood.negligible,
        )
        positions = np.ascontiguousarray(sample.positions)
        first_axes = self.rng.normal(size=(estimate.k, positions.shape[1]))
        row_quantiles = self.rng.random((estimate.k, n_random_cuts, 2))
        whitened = self._whitened(positions) if n_random_cuts else positions
        surprisal = self.surprisal[:, None] if n_random_cuts else None
        gains, parameters = splitter.halves(
            estimate.theta, positions, first_axes, whitened, row_quantiles, surprisal
        )

        n_roots = 3 if estimate.noise else 2
        splits = []
        for index in np.argsort(-gains, axis=None, kind="stable")[:most].tolist():
            component, cut = divmod(index, gains.shape[1])
            gain, pair = gains[component, cut], parameters[component, cut]
            if gain > -np.inf:
                splits.append((component, Estimate(pair[:2], pair[n_roots:].reshape(2, -1), gain)))
        return splits

    def _whitened(self, positions: Array) -> Array:
        """The positions times the inverse of their scatter within the components."""
        if positions.shape[1] > min(len(positions) / 2, _MOST_WHITENED):
            return positions
        r, repeats = self.assignment.responsibilities.T, self.likelihood.sample.repeats
        centres = r @ (positions * repeats[:, None]) / (r @ repeats + 1e-300)[:, None]
        residuals = positions - centres[self.assignment.labels]
        scatter = residuals.T @ residuals
        scatter.flat[:: len(scatter) + 1] += _RIDGE * scatter.trace() + 1e-300
        return positions @ np.linalg.inv(scatter)

    def insertions(self, count: int) -> list[Estimate]:
        """A new component of half the mean weight, at each of some rows that fit badly."""
        weight = 0.5 / self.estimate.k
        components = self._components_at(self._badly_fitted_rows(count))
        return [self.estimate.joined(theta[None], weight) for theta in components]

    def gradient_insertions(self, count: int) -> list[Estimate]:
        """A light component at each of the highest peaks above 1 of the gradient function.

        That function is G(θ), the mean over the rows of f(x | θ)/p(x). A mixture is the best of any
        size if and only if G ≤ 1 everywhere (Lindsay 1983). For a trial component of negligible
        weight, an EM step multiplies the weight by G and moves θ up G.
        """
        if not self.likelihood.is_bounded:
            return []  # G then has a pole at every row.
        trials = self._components_at(self._badly_fitted_rows(_TRIAL_COMPONENTS))
        for _ in range(_TRIAL_STEPS):
            after = self.likelihood.em_steps(self.estimate.joined(trials, _TRIAL_ROOT**2), 1)
            if after is None:
                return []
            trials = after.theta[: len(trials)]
            root_g = after.roots[: len(trials)] / _TRIAL_ROOT

        # Trials with nearly the same G are taken to be on the same peak.
        order = np.argsort(-root_g, kind="stable")
        descending = root_g[order]
        is_new_peak = np.r_[True, -np.diff(descending) > 0.1 * (descending[1:] - 1)]
        peaks = order[is_new_peak & (descending > 1)][:count]
        weight = 0.3 / self.likelihood.sample.n
        return [self.estimate.joined(trials[[i]], weight) for i in peaks]

    # One component fewer.

    def deletions(self, most: int, first: int = 0) -> list[Estimate]:
        """The mixture without one of its components from ``first`` on.

        If there are more than ``most``, those are deleted whose rows lose least log-likelihood.
        """
        k = self.estimate.k
        if k - first <= most:
            return self.estimate.removals()[first:]
        responsibilities, _, labels = self.assignment
        own = responsibilities[np.arange(len(labels)), labels]
        changes = self.likelihood.sample.repeats * np.log(np.maximum(1 - own, _LEAST_DENSITY_KEPT))
        losses = -np.bincount(labels, changes, k)
        order = first + np.argsort(losses[first:], kind="stable")
        return [self.estimate.without(component) for component in order[:most]]

    # The same size.

    def transfers(self) -> list[Estimate]:
        """The mixtures in which each component in turn takes the rows that it nearly has.

        A row that is far from every component pulls its own close enough to keep it, so EM cannot
        move it. With a weight raised by e^t, a component takes the rows whose log odds against it
        are below t.
        """
        roots, theta = self.estimate.roots, self.estimate.theta
        starts = []
        for log_odds in _TRANSFER_LOG_ODDS:
            if log_odds < self.surprisal.max():
                for indicator in np.eye(len(theta), len(roots)):
                    starts.append(Estimate(roots * np.exp(log_odds / 2 * indicator), theta))
        return starts

    def perturbations(self, count: int) -> list[Estimate]:
        """The mixture refitted to its rows under random weights, which are ever more uneven."""
        sample, r = self.likelihood.sample, self.assignment.responsibilities
        starts = []
        for deviation in np.geomspace(*_PERTURBATION_RANGE, count):
            noise = np.exp(deviation * self.rng.normal(size=r.shape))
            perturbed = (r + _LEAST_RESPONSIBILITY) * noise
            perturbed *= self.estimate.weights / (sample.repeats @ perturbed)  # This keeps π.
            start = self.likelihood.m_steps(self.estimate, perturbed * sample.n, 1)
            if start is not None:
                starts.append(start)
        return starts

    def converted_to(self, other: Likelihood) -> list[Estimate]:
        """A start for another family with the same responsibilities, unless that fails."""
        responsibilities, _, labels = self.assignment
        members = np.zeros(self.estimate.k, np.intp)  # Each component starts at one of its rows.
        members[labels] = np.arange(len(labels))
        start = other.start_from(responsibilities, self.estimate.roots, members)
        return [] if start is None else [start]

    # Any size.

    def random_starts(self, k: int, count: int) -> list[Estimate]:
        """Mixtures of k components of equal weights, at rows that are drawn at random."""
        if not count:
            return []
        chances = np.sqrt(self.likelihood.sample.repeats)
        rows = self.rng.choice(len(chances), count * k, p=chances / chances.sum())
        thetas = self._components_at(rows).reshape(count, k, self.estimate.theta.shape[1])
        n_roots = k + 1 if self.estimate.noise else k
        return [Estimate(np.ones(n_roots), theta) for theta in thetas]
