"""The best fit at one β: try changes of structure until none helps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product

import numpy as np

from rbbm.annealing import moves
from rbbm.annealing.allocation import apportioned, transfers
from rbbm.annealing.clusters import mixture_of
from rbbm.annealing.complexity import location_penalty, penalty, small_cluster_penalty
from rbbm.annealing.data import SearchData
from rbbm.annealing.em import run_em
from rbbm.annealing.gap import find_gap
from rbbm.annealing.gradient import GradientFunction
from rbbm.annealing.moves import Move, applied
from rbbm.annealing.solver import Solver, SphericalFit
from rbbm.kernels.checks import Spheres, check_count

_TRIAL_TOL, _TRIAL_NEGLIGIBLE = 1e-4, 1e-7  # a candidate is only compared, and then solved again
_MAX_ROUNDS = 1000
_FIRST_EM_STEPS = 20
# A move's guessed gain, as a multiple of a cluster's threshold:
_CLEAR = 3  # above this it goes in with the others, untested; a merge that costs more is not tried
_HOPEFUL = 1 / 8  # below this it is not tried
_DOUBTFUL = 4  # up to this, a real gain is weighed against the NIC, which takes a solve
_MANY_CLUSTERS = 16  # past these, splits and births share a round


@dataclass(frozen=True)
class Search:
    """The search among mixtures of ``n_components`` kernels; None is any number.

    The kernels have equal weights unless the solver fits the weights. With ``parsimonious``, a
    cluster is kept only if it pays for itself, and only as many as the data can support.
    ``effort`` is the number of candidates of each kind that are tried before giving up.
    """

    solver: Solver
    n_components: int | None
    parsimonious: bool = False
    effort: int = 3

    @property
    def data(self) -> SearchData:
        return self.solver.data

    def on(self, data: SearchData) -> "Search":
        """The same search on other data."""
        return replace(self, solver=replace(self.solver, data=data))

    @property
    def is_concave(self) -> bool:
        """Whether this is the search for the best mixture of any size, which has one maximum."""
        return self.n_components is None and not self.parsimonious

    @cached_property
    def max_clusters(self) -> int:
        data, most = self.data, self.n_components or 2 * len(self.data.rows) + 1
        if not self.parsimonious:
            return most
        return max(1, min(most, int(data.n / 3), len(data.rounding.unequal_rows) // 2))

    @property
    def max_beta(self) -> float:
        """A chosen model must not take the rounding of the data for structure: σ ≥ step/2."""
        step = self.data.rounding_step if self.parsimonious else 0.0
        # Counts that are nearly all zero are narrower than that even as one cluster.
        return max(2 / step**2, self.data.critical_beta) if step else math.inf

    def penalty(self, fit: SphericalFit) -> float:
        """The optimism of a fit, per sample. With spare kernels, equal weights adapt too."""
        adapt = self.solver.free_weights or len(fit) != self.n_components
        return penalty(self.data, fit, adapt) / self.data.n

    def score(self, fit: SphericalFit) -> float:
        """What the choice of β maximises."""
        if not self.parsimonious:
            return fit.log_likelihood
        if "beyond" not in fit.cache:
            places = len(fit) * location_penalty(self.data)
            fit.cache["beyond"] = (small_cluster_penalty(self.data, fit) + places) / self.data.n
        return fit.log_likelihood - self.penalty(fit) - fit.cache["beyond"]

    def best(self, start: Spheres) -> SphericalFit:
        fit = self.solver.solve(start)
        if self.is_concave:
            return self._grow(fit)
        rough = replace(
            self.solver, tol=max(self.solver.tol, _TRIAL_TOL), negligible=_TRIAL_NEGLIGIBLE
        )
        first, seen = fit, {self._signature(fit)}
        for _ in range(_MAX_ROUNDS):
            trials = (rough.solve(candidate) for candidate in self._candidates(fit))
            fresh = (trial for trial in trials if self._signature(trial) not in seen)
            better = next((trial for trial in fresh if self._prefers(trial, fit)), None)
            if better is None:
                break
            fit = better
            seen.add(self._signature(fit))
        return fit if fit is first else self.solver.solve(fit.mixture)

    def nearest(self, start: Spheres) -> SphericalFit:
        """The maximum to which EM leads from ``start``, with no search."""
        solver = self.solver
        if solver.plain_em:
            return solver.solve(start)
        # The first steps decide which kernels go together, and Newton's would decide otherwise.
        steps = min(_FIRST_EM_STEPS, solver.max_iter - 1)
        fit = solver.solve(
            run_em(self.data, start, solver.free_weights, solver.tol, steps, False)[0]
        )
        while len(fit) < len(start) and fit.converged:  # kernels may have been merged too soon
            several = fit.mixture.weights > 1.5 * start.weights.min()
            splits = [m for m in moves.splits(fit) if solver.free_weights or several[m.old[0]]]
            if not splits:
                break
            split = applied(fit.mixture, splits[: len(start) - len(fit)])
            whole = (
                not solver.free_weights and self.data.rows.has_whole_counts and self.n_components
            )
            trial = solver.solve(apportioned(split, whole) if whole else split)
            if trial.log_likelihood <= fit.log_likelihood + fit.rounding_error:
                break
            fit = trial
        return fit

    def follow(self, fit: SphericalFit, beta: float) -> SphericalFit:
        """Continue a fit to another β, and restore a light cluster that a long step lost."""
        followed = self.solver.follow(fit, beta)
        lost = len(fit) - len(followed)
        if not (lost and self.solver.free_weights):
            return followed
        births = moves.births(self._gradient(followed.mixture), fit.mixture.means)
        return self._with(followed, births[:lost])

    def with_gap(self, fit: SphericalFit) -> tuple[SphericalFit, float]:
        """The fit and its gap. Where any size is allowed, the proof's findings improve the fit."""
        while True:
            gradient = GradientFunction(self.data, fit.mixture)
            gap = find_gap(gradient)
            if not (self.is_concave and fit.converged and len(gap.points)):
                return fit, gap.value
            grown = self._with(fit, moves.births(gradient, gap.points))
            if grown is fit:
                return fit, gap.value
            fit = self._grow(grown)

    def _gradient(self, mixture: Spheres) -> GradientFunction:
        return GradientFunction(self.data.rows_for_births(mixture), mixture)

    def _splits(self, fit: SphericalFit) -> list[Move]:
        return [move for move in moves.splits(fit) if move.gain > self.data.min_move_gain]

    def _births(self, mixture: Spheres, tol: float = 1e-7) -> list[Move]:
        gradient = self._gradient(mixture)
        births = moves.births(gradient, gradient.starting_points(), tol)
        return [move for move in births if move.gain > self.data.min_move_gain]

    def _with(self, fit: SphericalFit, additions: list[Move]) -> SphericalFit:
        """The fit with all the additions, if that is progress."""
        if not additions:
            return fit
        trial = self.solver.solve(applied(fit.mixture, additions))
        gain = trial.log_likelihood - fit.log_likelihood
        grew = gain > -fit.rounding_error and len(trial) > len(fit)
        return trial if gain > fit.rounding_error or grew else fit

    def _grow(self, fit: SphericalFit) -> SphericalFit:
        for _ in range(_MAX_ROUNDS):
            grown = self._with(fit, self._splits(fit))
            if grown is fit or len(fit) > _MANY_CLUSTERS:
                grown = self._with(grown, self._births(grown.mixture))
            if grown is fit or not grown.converged:
                return grown
            fit = grown
        return replace(fit, converged=False)

    @staticmethod
    def _signature(fit: SphericalFit) -> tuple[int, float]:
        return len(fit), round(fit.log_likelihood, 10)

    @property
    def _threshold(self) -> float:
        """The least that a cluster must gain, per sample: one for each parameter, and its place."""
        return self.parsimonious * (1 + self.data.d + location_penalty(self.data)) / self.data.n

    def _prefers(self, trial: SphericalFit, fit: SphericalFit) -> bool:
        gain, added = trial.log_likelihood - fit.log_likelihood, len(trial) - len(fit)
        if added == 0:
            return gain > 1e-9 + 1e-3 * self._threshold + fit.rounding_error
        threshold = self._threshold
        if threshold < gain / added < _DOUBTFUL * threshold:
            extra = (self.penalty(trial) - self.penalty(fit)) / added
            threshold = max(threshold, extra + location_penalty(self.data) / self.data.n)
        return gain > added * threshold + fit.rounding_error

    def _candidates(self, fit: SphericalFit) -> Iterator[Spheres]:
        if self.solver.free_weights or self.n_components is None:
            yield from self._restructured(fit)
            return
        yield from transfers(self.data, fit, self.n_components, self.effort)
        h = self.n_components
        for candidate in self._restructured(fit):
            shared = apportioned(candidate, h)
            if candidate.weights.min() < 0.25 / h:
                # A whole kernel is too much there. EM lets it slide to the first place that
                # holds it, which Newton's method would step over.
                shared = run_em(self.data, shared, False, _TRIAL_TOL, 10, False)[0]
            yield shared
            if len(fit) < len(shared) and shared.weights[-1] > 1.5 / h:  # try a lone newcomer too
                weights = np.append(candidate.weights[:-1], 0.5 / h)
                yield apportioned(mixture_of(candidate.means, weights, fit.beta), h)

    def _restructured(self, fit: SphericalFit) -> Iterator[Spheres]:
        mixture, room, threshold = fit.mixture, self.max_clusters - len(fit), self._threshold
        splits = sorted(self._splits(fit), key=lambda move: -move.gain)
        # Clear cases go in together. When room is short, they must compete one at a time.
        clear = [move for move in splits if move.gain > _CLEAR * threshold][: room // 2]
        if len(clear) > 1:
            yield applied(mixture, clear)
        if room and splits and splits[0].gain > threshold:
            yield applied(mixture, splits[:1])
            tried = splits[0]
        else:
            tried = None

        births = self._births(mixture, _TRIAL_TOL if threshold else 1e-7)
        births.sort(key=lambda move: -move.gain)
        clear = [move for move in births if move.gain > _CLEAR * threshold][: room // 2]
        if len(clear) > 1:
            yield applied(mixture, clear)
        # The guesses are low when the other clusters can make way, which they often can.
        additions = sorted(splits + births, key=lambda move: -move.gain)
        hopeful = [
            move for move in additions if move.gain > _HOPEFUL * threshold and move is not tried
        ]
        for move in hopeful[: self.effort if room else 0]:
            yield applied(mixture, [move])

        merges = moves.merges(fit)
        for move in merges[: self.effort]:
            if -move.gain < _CLEAR * threshold:
                yield applied(mixture, [move])
        if room == 0 or not self.solver.free_weights:
            yield from islice(self._relocations(mixture, merges, additions), self.effort)

    def _relocations(
        self, mixture: Spheres, merges: list[Move], additions: list[Move]
    ) -> Iterator[Spheres]:
        """Free a component where it is redundant, and spend it where it is needed."""
        pairs = product(merges[: self.effort], additions[: self.effort])
        for merge, addition in sorted(pairs, key=lambda pair: -pair[0].gain - pair[1].gain):
            plausible = -merge.gain < 10 * self.effort * addition.gain
            if plausible and not set(merge.old) & set(addition.old):
                yield applied(mixture, [merge, addition])


def new_search(
    data: SearchData, n_components: int | None, equal_weights: bool, parsimonious: bool
) -> Search:
    h = None if n_components is None else check_count(n_components, "n_components")
    return Search(Solver(data, free_weights=h is None or not equal_weights), h, parsimonious)
