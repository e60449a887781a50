"""The best fit at one β: splits, births and merges of clusters are tried until none helps.

If any number of clusters is allowed, the likelihood is concave in the mixing distribution, and
adding clusters leads to its one maximum. Otherwise the search is a heuristic.

References
----------
Ueda, N., Nakano, R., Ghahramani, Z. and Hinton, G. E. (2000). SMEM algorithm for mixture models.
Neural Computation 12, 2109–2128.
Wang, Y. (2007). On fast computation of the non-parametric maximum likelihood estimate of a mixing
distribution. Journal of the Royal Statistical Society B 69, 185–198.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product

import numpy as np

from rbbm.annealing import moves
from rbbm.annealing.allocation import apportioned, transfers
from rbbm.annealing.clusters import mixture_of
from rbbm.annealing.complexity import location_penalty, nic_penalty, small_cluster_penalty
from rbbm.annealing.data import SearchData
from rbbm.annealing.em import run_em
from rbbm.annealing.gap import find_gap
from rbbm.annealing.gradient import GradientFunction
from rbbm.annealing.moves import Move, applied, best_first
from rbbm.annealing.solver import Solver, SphericalFit
from rbbm.kernels.checks import Spheres, check_count

# A candidate is fitted roughly, since it is only compared. The best one is then fitted again.
_TRIAL_TOL = 1e-4
_MAX_ROUNDS = 1000
_FIRST_EM_STEPS = 20
_FEW_EM_PASSES = 40
# With more clusters than this, births are tried even after a split succeeds, and a parsimonious
# search adds clusters in batches.
_MANY_CLUSTERS = 16

# The next four are multiples of the threshold, which is what a cluster must gain to be kept.
# Additions that promise more than this are made together, and a merge that loses more is not tried.
_CLEAR_GAIN = 3
# An addition that promises less than this is not tried.
_LEAST_GAIN = 1 / 8
# An actual gain below this is also compared with the rise in the NIC, which is costly to compute.
_DOUBTFUL_GAIN = 4
# Among many clusters, the climb of a candidate ends once its steps gain less than this.
_NEGLIGIBLE_GAIN = 1 / 32


@dataclass(frozen=True)
class Search:
    """The search among mixtures of ``n_components`` kernels, or of any number if that is None.

    The kernels have equal weights unless the solver fits the weights. With ``parsimonious``, a
    cluster is kept only if it gains more than its penalty, and the sample size limits their number.
    ``n_candidates`` moves of each kind are tried before the search gives up.
    """

    solver: Solver
    n_components: int | None
    parsimonious: bool = False
    n_candidates: int = 3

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
        data = self.data
        most = self.n_components or 2 * len(data.rows) + 1
        if not self.parsimonious:
            return most
        return max(1, min(most, int(data.n / 3), len(data.rounding.unequal_rows) // 2))

    @property
    def max_beta(self) -> float:
        """A chosen model must not take the rounding of the data for clusters, so σ ≥ step/2."""
        if not self.parsimonious or self.data.rounding_step == 0:
            return math.inf
        # Counts that are nearly all zero are narrower than that even as one cluster.
        return max(2 / self.data.rounding_step**2, self.data.critical_beta)

    def has_many_clusters(self, mixture: Spheres) -> bool:
        """Whether the clusters are being chosen, and are too many to be added one at a time."""
        return self.parsimonious and self.solver.free_weights and len(mixture) > _MANY_CLUSTERS

    def score(self, fit: SphericalFit) -> float:
        """What the choice of β maximises: the log-likelihood, less any penalties, per sample."""
        if not self.parsimonious:
            return fit.log_likelihood
        if "other_penalties" not in fit.cache:
            total = small_cluster_penalty(self.data, fit) + len(fit) * location_penalty(self.data)
            fit.cache["other_penalties"] = total / self.data.n
        return fit.log_likelihood - self._nic_per_sample(fit) - fit.cache["other_penalties"]

    def best(self, start: Spheres) -> SphericalFit:
        """The best fit that a sequence of moves from ``start`` reaches."""
        if self.is_concave:
            return self._grown(self.solver.solve(start))
        if self.has_many_clusters(start):
            fit = self._trial(self.grown_in_batches(start).mixture)
            return self.solver.solve(self.rearranged(fit).mixture)
        first = self.solver.solve(start)
        fit = self.rearranged(first)
        if fit is first:
            return first
        return self.solver.solve(fit.mixture)

    def rearranged(self, fit: SphericalFit) -> SphericalFit:
        """The fit after one move at a time, until none helps."""
        # The fits that were visited are remembered, so that the search cannot go round in circles.
        visited = {_signature(fit)}
        failed: list[Move] = []
        for _ in range(_MAX_ROUNDS):
            # Among many clusters a move changes little elsewhere, so what failed would fail again.
            if not self.has_many_clusters(fit.mixture):
                failed.clear()
            for candidate in self._candidates(fit, failed):
                trial = self._trial(candidate)
                if _signature(trial) not in visited and self._is_better(trial, fit):
                    fit = trial
                    visited.add(_signature(fit))
                    break
            else:
                break
        return fit

    def nearest(self, start: Spheres) -> SphericalFit:
        """The maximum to which EM leads from ``start``, with no search."""
        solver = self.solver
        if solver.plain_em:
            return solver.solve(start)
        # The first steps decide which kernels go together, and Newton's would decide otherwise.
        gathered, _ = run_em(
            self.data,
            start,
            free_weights=solver.free_weights,
            tol=solver.tol,
            max_passes=min(_FIRST_EM_STEPS, solver.max_iter - 1),
            accelerate=False,
        )
        fit = solver.solve(gathered)
        # The solver may have merged kernels that EM would have parted again.
        while len(fit) < len(start) and fit.converged:
            splits = moves.splits(fit)
            if not solver.free_weights:
                has_several_kernels = fit.mixture.weights > 1.5 * start.weights.min()
                splits = [move for move in splits if has_several_kernels[move.old[0]]]
            if not splits:
                break
            split = applied(fit.mixture, splits[: len(start) - len(fit)])
            if not solver.free_weights and self.data.rows.has_whole_counts and self.n_components:
                split = apportioned(split, self.n_components)
            trial = solver.solve(split)
            if trial.log_likelihood <= fit.log_likelihood + fit.rounding_error:
                break
            fit = trial
        return fit

    def follow(self, fit: SphericalFit, beta: float) -> SphericalFit:
        """Continue a fit to another β, and restore any light cluster that the long step lost."""
        followed = self.solver.follow(fit, beta)
        n_lost = len(fit) - len(followed)
        if n_lost == 0 or not self.solver.free_weights:
            return followed
        births = moves.births(self._gradient(followed.mixture), fit.mixture.means)
        return self._with_additions(followed, births[:n_lost])

    def with_gap(self, fit: SphericalFit) -> tuple[SphericalFit, float]:
        """The fit and its gap. If any size is allowed, the peaks of G become new clusters first."""
        while True:
            gradient = GradientFunction(self.data, fit.mixture)
            gap = find_gap(gradient)
            if not self.is_concave or not fit.converged or len(gap.points) == 0:
                return fit, gap.value
            grown = self._with_additions(fit, moves.births(gradient, gap.points))
            if grown is fit:
                return fit, gap.value
            fit = self._grown(grown)

    # Adding clusters.

    def _gradient(self, mixture: Spheres) -> GradientFunction:
        return GradientFunction(self.data.rows_for_births(mixture), mixture)

    def _splits(self, fit: SphericalFit) -> list[Move]:
        return [move for move in moves.splits(fit) if move.gain > self.data.min_move_gain]

    def _births(self, mixture: Spheres, tol: float = 1e-7) -> list[Move]:
        gradient = self._gradient(mixture)
        births = moves.births(gradient, gradient.starting_points(), tol)
        return [move for move in births if move.gain > self.data.min_move_gain]

    def _with_additions(self, fit: SphericalFit, additions: list[Move]) -> SphericalFit:
        """The fit with all the additions if that is progress, and otherwise ``fit`` itself."""
        if not additions:
            return fit
        trial = self.solver.solve(applied(fit.mixture, additions))
        gain = trial.log_likelihood - fit.log_likelihood
        grew_without_loss = len(trial) > len(fit) and gain > -fit.rounding_error
        return trial if gain > fit.rounding_error or grew_without_loss else fit

    def _grown(self, fit: SphericalFit) -> SphericalFit:
        """The best mixture of any size, by adding clusters until no split or birth is left."""
        for _ in range(_MAX_ROUNDS):
            grown = self._with_additions(fit, self._splits(fit))
            if grown is fit or len(fit) > _MANY_CLUSTERS:
                grown = self._with_additions(grown, self._births(grown.mixture))
            if grown is fit or not grown.converged:
                return grown
            fit = grown
        return replace(fit, converged=False)

    def grown_in_batches(self, start: Spheres) -> SphericalFit:
        """A rough fit with more clusters, added in batches that pay for themselves as a whole.

        The first batch adds a quarter to the clusters, and one that fails is halved.
        """
        solver = self.by_em().solver
        fit = solver.solve(start)
        size = len(fit) // 4
        additions = self._separate_additions(fit, size)
        while True:
            batch = additions[: min(size, self.max_clusters - len(fit))]
            if len(batch) < 2:
                return fit
            trial = solver.solve(applied(fit.mixture, batch))
            gain, n_added = trial.log_likelihood - fit.log_likelihood, len(trial) - len(fit)
            if n_added > 0 and gain > n_added * self.threshold:
                fit, additions = trial, self._separate_additions(trial, size)
            else:
                size = len(batch) // 2

    def _separate_additions(self, fit: SphericalFit, most: int) -> list[Move]:
        """The plausible splits and births that can be made together, the best first."""
        additions = best_first(self._splits(fit) + self._births(fit.mixture, _TRIAL_TOL))
        return moves.far_apart(self._plausible(additions), fit.beta, most)

    def _plausible(self, additions: list[Move]) -> list[Move]:
        # The estimated gains are too low when the other clusters can make way, as is common.
        return [move for move in additions if move.gain > _LEAST_GAIN * self.threshold]

    # Comparing fits.

    def _trial(self, candidate: Spheres) -> SphericalFit:
        return self.rough(candidate).solver.solve(candidate)

    def by_em(self, n_passes: int = _FEW_EM_PASSES) -> "Search":
        """The same search with a few steps of EM for each climb, which make most of its gain."""
        passes = min(self.solver.max_iter, n_passes)
        solver = replace(self.solver, only_em=True, is_rough=True, max_iter=passes)
        return replace(self, solver=solver)

    def rough(self, mixture: Spheres) -> "Search":
        """The same search, for fits of about this size that are only compared."""
        solver = replace(self.solver, tol=max(self.solver.tol, _TRIAL_TOL), is_rough=True)
        if self.has_many_clusters(mixture):
            solver = replace(solver, least_gain=_NEGLIGIBLE_GAIN * self.threshold)
        return replace(self, solver=solver)

    def _nic_per_sample(self, fit: SphericalFit) -> float:
        # Equal weights adapt to the data too, if spare kernels can move between the clusters.
        count_weights = self.solver.free_weights or len(fit) != self.n_components
        return nic_penalty(self.data, fit, count_weights) / self.data.n

    @property
    def threshold(self) -> float:
        """What a cluster must gain per sample: 1 for each parameter, and its location penalty."""
        if not self.parsimonious:
            return 0.0
        return (1 + self.data.d + location_penalty(self.data)) / self.data.n

    def _is_better(self, trial: SphericalFit, fit: SphericalFit) -> bool:
        gain, n_added = trial.log_likelihood - fit.log_likelihood, len(trial) - len(fit)
        threshold = self.threshold
        if n_added == 0:
            return gain > 1e-9 + 1e-3 * threshold + fit.rounding_error
        if threshold < gain / n_added < _DOUBTFUL_GAIN * threshold:
            nic_rise = (self._nic_per_sample(trial) - self._nic_per_sample(fit)) / n_added
            threshold = max(threshold, nic_rise + location_penalty(self.data) / self.data.n)
        return gain > n_added * threshold + fit.rounding_error

    # Proposing mixtures. Each is made only when those before it have failed.

    def _candidates(self, fit: SphericalFit, failed: list[Move]) -> Iterator[Spheres]:
        """The mixtures to try in the place of ``fit``, with weights that the model allows."""
        h = self.n_components
        if self.solver.free_weights or h is None:
            yield from self._rearrangements(fit, failed)
            return
        yield from transfers(self.data, fit, h, self.n_candidates)
        for candidate in self._rearrangements(fit, failed):
            rounded = apportioned(candidate, h)
            if candidate.weights.min() < 0.25 / h:
                # A whole kernel is too heavy for that place. EM lets it slide to the first place
                # that can hold it, which Newton's method would step over.
                rounded, _ = run_em(
                    self.data,
                    rounded,
                    free_weights=False,
                    tol=_TRIAL_TOL,
                    max_passes=10,
                    accelerate=False,
                )
            yield rounded
            # If a new cluster got several kernels, it is also tried with a single one.
            if len(rounded) > len(fit) and rounded.weights[-1] > 1.5 / h:
                weights = np.append(candidate.weights[:-1], 0.5 / h)
                yield apportioned(mixture_of(candidate.means, weights, fit.beta), h)

    def _rearrangements(self, fit: SphericalFit, failed: list[Move]) -> Iterator[Spheres]:
        """Splits, then births, then merges, and last a merge together with a split or a birth."""
        mixture, room, threshold = fit.mixture, self.max_clusters - len(fit), self.threshold

        splits = best_first(self._splits(fit))
        yield from self._clear_additions(mixture, splits, room)
        tried = None
        if room and splits and splits[0].gain > threshold:
            tried = splits[0]
            yield from _one_by_one(mixture, [tried], failed)

        births = best_first(self._births(mixture, _TRIAL_TOL if threshold else 1e-7))
        yield from self._clear_additions(mixture, births, room)

        additions = best_first(splits + births)
        if room:
            plausible = [move for move in self._plausible(additions) if move is not tried]
            yield from _one_by_one(mixture, plausible[: self.n_candidates], failed)

        merges = moves.merges(fit)
        cheap = [move for move in merges if -move.gain < _CLEAR_GAIN * threshold]
        yield from _one_by_one(mixture, cheap[: self.n_candidates], failed)
        if room == 0 or not self.solver.free_weights:
            yield from islice(self._relocations(mixture, merges, additions), self.n_candidates)

    def _clear_additions(
        self, mixture: Spheres, additions: list[Move], room: int
    ) -> Iterator[Spheres]:
        """The mixture with several clear additions at once. They may take half of the room."""
        least = _CLEAR_GAIN * self.threshold
        clear = [move for move in additions if move.gain > least][: room // 2]
        if len(clear) > 1:
            yield applied(mixture, clear)

    def _relocations(
        self, mixture: Spheres, merges: list[Move], additions: list[Move]
    ) -> Iterator[Spheres]:
        """Mixtures with a cluster moved from where it is redundant to where it is needed."""
        pairs = product(merges[: self.n_candidates], additions[: self.n_candidates])
        for merge, addition in sorted(pairs, key=lambda pair: -pair[0].gain - pair[1].gain):
            is_plausible = -merge.gain < 10 * self.n_candidates * addition.gain
            if is_plausible and set(merge.old).isdisjoint(addition.old):
                yield applied(mixture, [merge, addition])


def _one_by_one(mixture: Spheres, candidates: list[Move], failed: list[Move]) -> Iterator[Spheres]:
    """The mixture after each move that has not failed before.

    The caller asks for the next mixture only if this one failed, so its move then joins ``failed``.
    """
    for move in candidates:
        if not any(moves.are_alike(move, other, mixture.beta) for other in failed):
            yield applied(mixture, [move])
            failed.append(move)


def _signature(fit: SphericalFit) -> tuple[int, float]:
    """Fits that agree in these are taken to be the same."""
    return len(fit), round(fit.log_likelihood, 10)


def new_search(
    data: SearchData, n_components: int | None, equal_weights: bool, parsimonious: bool
) -> Search:
    h = None if n_components is None else check_count(n_components, "n_components")
    free_weights = h is None or not equal_weights
    shortcuts = parsimonious or h is not None
    return Search(Solver(data, free_weights, shortcuts=shortcuts), h, parsimonious)
