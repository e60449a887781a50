"""Starts from which to look for a better mixture: changes to one, and random ones."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rbbm._native import mixture as native
from rbbm.families import optional
from rbbm.kernels.checks import Array
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood

Indices = NDArray[np.intp]

_PROBE_ROOT = 1e-60  # of the weight of a component that takes no share from the others
_PROBES, _PROBE_STEPS = 24, 4
_SPLIT_SHARE = 0.98  # of a row that goes to its own half, so that no probability starts at 0
_LEAST_SPREAD = 1e-10  # of the rows in any direction, as a share of that in all
_MOST_WHITENED = 100  # coordinates, beyond which their inverse covariance costs more than it finds
_SHAKES = 0.5, 4.0  # the least and the most deviation of a row's log weight
_LEAK = 1e-3  # of each row to each component, so that a shake can move it
_LEAST_REST = 1e-3  # of a row's density without one component, since the others will come nearer
_MARGINS = 5.0, 20.0, 80.0


def evenly_drawn(chances: Array, size: int, rng: np.random.Generator) -> tuple[Indices, float]:
    """A systematic sample of rows, and the sum of ``chances`` that each draw stands for."""
    total = np.cumsum(chances)
    step = float(total[-1]) / size
    return np.searchsorted(total[:-1], step * (np.arange(size) + rng.random())), step


@dataclass(frozen=True, eq=False)
class Moves:
    """The starts that one mixture suggests."""

    likelihood: Likelihood
    estimate: Estimate
    rng: np.random.Generator

    @cached_property
    def _explained(self) -> tuple[Array, Array, Indices]:
        return self.likelihood.explained(self.estimate)

    @property
    def responsibilities(self) -> Array:
        return self._explained[0]

    @cached_property
    def surprise(self) -> Array:
        """How far each row's log density is below the highest."""
        logs = self._explained[1]
        return np.asarray((logs.max() - logs).clip(1e-9, 1e100))

    @property
    def _holders(self) -> Indices:
        return self._explained[2]

    def _at_rows(self, rows: Indices) -> Array:
        """Components at these rows, which are otherwise like those that hold them."""
        values = self.likelihood.sample.values[rows]
        return self.likelihood.family.start(values, self.estimate.theta[self._holders[rows]])

    def sketch(self, size: int) -> tuple[Likelihood, float]:
        """A weighted sample of the rows, and the surprise that each draw stands for.

        Rows that fit badly are drawn more often, and weigh less, so a rare cluster is not missed.
        """
        sample = self.likelihood.sample
        importance = self.surprise + (sample.repeats * self.surprise).sum() / sample.n
        drawn, step = evenly_drawn(sample.repeats * importance, size, self.rng)
        rows, times = np.unique(drawn, return_counts=True)
        few = sample.with_rows(sample.values[rows], times * step / importance[rows])
        return replace(self.likelihood, sample=few), step

    def _misfits(self, count: int) -> Indices:
        """Rows that the mixture explains badly: the worst, and others drawn by their surprise."""
        if len(self.surprise) <= count:
            return np.argsort(-self.surprise, kind="stable")
        drawn, _ = evenly_drawn(self.likelihood.sample.repeats * self.surprise, count, self.rng)
        return np.array([self.surprise.argmax(), *dict.fromkeys(self.rng.permutation(drawn))])

    def splits(self, most: int, n_cuts: int = 0) -> list[tuple[int, Estimate]]:
        """The most promising ways to cut a component in two: which one, and its halves, whose
        height is their gain on its own rows.

        Each is cut across its principal axis. With ``n_cuts`` it is also cut into its likely and
        its unlikely rows, and that many times between two of its rows, in the metric of the rows'
        spread within components: that finds groups that lie side by side along a short axis.
        """
        family, sample, theta = self.likelihood.family, self.likelihood.sample, self.estimate.theta
        positions = np.ascontiguousarray(sample.positions)
        gains, pairs = native.Halving(
            family.kernel(2),
            sample.values,
            sample.repeats,
            self.estimate.noise,
            self.responsibilities,
            _SPLIT_SHARE if optional.is_bounded(family) else 1,
            self.likelihood.negligible,
        ).halves(
            theta,
            positions,
            self.rng.normal(size=(len(theta), positions.shape[1])),
            self._whitened(positions) if n_cuts else positions,
            self.rng.random((len(theta), n_cuts, 2)),
            self.surprise[:, None] if n_cuts else None,
        )
        order = np.argsort(-gains, axis=None, kind="stable")[:most].tolist()
        return [
            (
                at[0],
                Estimate(
                    pairs[at][:2], pairs[at][2 + self.estimate.noise :].reshape(2, -1), gains[at]
                ),
            )
            for at in (divmod(i, gains.shape[1]) for i in order)
            if gains[at] > -np.inf
        ]

    def _whitened(self, positions: Array) -> Array:
        if positions.shape[1] > min(len(positions) / 2, _MOST_WHITENED):
            return positions
        r, repeats = self.responsibilities.T, self.likelihood.sample.repeats
        centres = r @ (positions * repeats[:, None]) / (r @ repeats + 1e-300)[:, None]
        residuals = positions - centres[self._holders]
        spread = residuals.T @ residuals
        spread.flat[:: len(spread) + 1] += _LEAST_SPREAD * spread.trace() + 1e-300
        return positions @ np.linalg.inv(spread)

    def reductions(self, most: int, first: int = 0) -> list[Estimate]:
        """Without one of the components from ``first`` on: those whose rows others suit best."""
        k = self.estimate.k
        if k - first <= most:
            return self.estimate.removals()[first:]
        own = self.responsibilities[np.arange(len(self._holders)), self._holders]
        rests = self.likelihood.sample.repeats * np.log(np.maximum(1 - own, _LEAST_REST))
        order = first + np.argsort(-np.bincount(self._holders, rests, k)[first:], kind="stable")
        return [self.estimate.without(c) for c in order[:most]]

    def adopted_by(self, other: Likelihood) -> list[Estimate]:
        """The same grouping of the rows, as a start for a variant of the family."""
        rows = np.zeros(self.estimate.k, np.intp)  # one that each holds, to start near it
        rows[self._holders] = np.arange(len(self._holders))
        start = other.started(self.estimate.roots, rows, self.responsibilities)
        return [start] if start else []

    def births(self, count: int) -> list[Estimate]:
        """A light component at each of the highest peaks above 1 of the gradient function.

        That is G(θ) = ⟨f(x | θ)/p(x)⟩, and the mixture is the best of any size if and only if
        G ≤ 1 everywhere. For a component of negligible weight, an EM step multiplies the weight by
        G and moves θ up G.
        """
        if not self.likelihood.is_bounded:  # then G has a pole at every row
            return []
        probes = self._at_rows(self._misfits(_PROBES))
        for _ in range(_PROBE_STEPS):
            if not (
                after := self.likelihood.stepped(self.estimate.joined(probes, _PROBE_ROOT**2), 1)
            ):
                return []
            probes, gains = after.theta[: len(probes)], after.roots[: len(probes)] / _PROBE_ROOT
        order = np.argsort(-gains, kind="stable")
        apart = np.r_[True, -np.diff(gains[order]) > 0.1 * (gains[order][1:] - 1)]
        peaks = order[apart & (gains[order] > 1)][:count]
        return [self.estimate.joined(probes[[i]], 0.3 / self.likelihood.sample.n) for i in peaks]

    def insertions(self, count: int) -> list[Estimate]:
        """A component of some weight at a misfit, for which the others must make way."""
        weight = 0.5 / self.estimate.k
        return [
            self.estimate.joined(row[None], weight) for row in self._at_rows(self._misfits(count))
        ]

    def scattered(self, k: int, count: int) -> list[Estimate]:
        """Mixtures of k components of equal weights, at rows drawn at random."""
        if not count:
            return []
        chances = np.sqrt(self.likelihood.sample.repeats)
        rows = self.rng.choice(len(chances), count * k, p=chances / chances.sum())
        thetas = self._at_rows(rows).reshape(count, k, self.estimate.theta.shape[1])
        return [Estimate(np.ones(k + self.estimate.noise), theta) for theta in thetas]

    def shaken(self, count: int) -> list[Estimate]:
        """Each component refitted to its rows under random weights, ever more uneven."""
        r, starts = self.responsibilities, []
        for spread in np.geomspace(*_SHAKES, count):
            given = (r + _LEAK) * np.exp(spread * self.rng.normal(size=r.shape))
            given *= self.estimate.weights / (self.likelihood.sample.repeats @ given)
            starts.append(
                self.likelihood.stepped(self.estimate, 1, given * self.likelihood.sample.n)
            )
        return [start for start in starts if start]

    def transfers(self) -> list[Estimate]:
        """The mixture in which each component in turn takes the rows that it nearly holds.

        A row that is far from every component pulls its own close enough to stay with it, so EM
        cannot move it. A step with a weight raised by e^t moves the rows that it loses by under t.
        """
        roots, theta = self.estimate[:2]
        return [
            Estimate(roots * np.exp(margin / 2 * own), theta)
            for margin in _MARGINS
            if margin < self.surprise.max()
            for own in np.eye(len(theta), len(roots))
        ]
