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
_TRIAL_TOL, _TRIAL_NEGLIGIBLE = 1e-4, 1e-7
_MAX_ROUNDS = 1000
_FIRST_EM_STEPS = 20
_MANY_CLUSTERS = 16  # With more clusters than this, births are tried even after a split succeeds.

# The next three are multiples of the threshold, which is what a cluster must gain to be kept.
# Additions that promise more than this are made together, and a merge that loses more is not tried.
_CLEAR_GAIN = 3
# An addition that promises less than this is not tried.
_LEAST_GAIN = 1 / 8
# An actual gain below this is also compared with the rise in the NIC, which is costly to compute.
_DOUBTFUL_GAIN = 4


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
        first = self.solver.solve(start)
        if self.is_concave:
            return self._grown(first)
        tol = max(self.solver.tol, _TRIAL_TOL)
        rough_solver = replace(self.solver, tol=tol, negligible=_TRIAL_NEGLIGIBLE)
        # The fits that were visited are remembered, so that the search cannot go round in circles.
        fit, visited = first, {_signature(first)}
        for _ in range(_MAX_ROUNDS):
            for candidate in self._candidates(fit):
                trial = rough_solver.solve(candidate)
                if _signature(trial) not in visited and self._is_better(trial, fit):
                    fit = trial
                    visited.add(_signature(fit))
                    break
            else:
                break
        return first if fit is first else self.solver.solve(fit.mixture)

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

    # Comparing fits.

    def _nic_per_sample(self, fit: SphericalFit) -> float:
        # Equal weights adapt to the data too, if spare kernels can move between the clusters.
        count_weights = self.solver.free_weights or len(fit) != self.n_components
        return nic_penalty(self.data, fit, count_weights) / self.data.n

    @property
    def _threshold(self) -> float:
        """What a cluster must gain per sample: 1 for each parameter, and its location penalty."""
        if not self.parsimonious:
            return 0.0
        return (1 + self.data.d + location_penalty(self.data)) / self.data.n

    def _is_better(self, trial: SphericalFit, fit: SphericalFit) -> bool:
        gain, n_added = trial.log_likelihood - fit.log_likelihood, len(trial) - len(fit)
        threshold = self._threshold
        if n_added == 0:
            return gain > 1e-9 + 1e-3 * threshold + fit.rounding_error
        if threshold < gain / n_added < _DOUBTFUL_GAIN * threshold:
            nic_rise = (self._nic_per_sample(trial) - self._nic_per_sample(fit)) / n_added
            threshold = max(threshold, nic_rise + location_penalty(self.data) / self.data.n)
        return gain > n_added * threshold + fit.rounding_error

    # Proposing mixtures. Each is made only when those before it have failed.

    def _candidates(self, fit: SphericalFit) -> Iterator[Spheres]:
        """The mixtures to try in the place of ``fit``, with weights that the model allows."""
        h = self.n_components
        if self.solver.free_weights or h is None:
            yield from self._rearrangements(fit)
            return
        yield from transfers(self.data, fit, h, self.n_candidates)
        for candidate in self._rearrangements(fit):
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

    def _rearrangements(self, fit: SphericalFit) -> Iterator[Spheres]:
        """Splits, then births, then merges, and last a merge together with a split or a birth."""
        mixture, room, threshold = fit.mixture, self.max_clusters - len(fit), self._threshold

        splits = best_first(self._splits(fit))
        yield from self._clear_additions(mixture, splits, room)
        tried = None
        if room and splits and splits[0].gain > threshold:
            tried = splits[0]
            yield applied(mixture, [tried])

        births = best_first(self._births(mixture, _TRIAL_TOL if threshold else 1e-7))
        yield from self._clear_additions(mixture, births, room)

        additions = best_first(splits + births)
        if room:
            # The estimated gains are too low when the other clusters can make way, as is common.
            least = _LEAST_GAIN * threshold
            plausible = [move for move in additions if move.gain > least and move is not tried]
            for move in plausible[: self.n_candidates]:
                yield applied(mixture, [move])

        merges = moves.merges(fit)
        for move in merges[: self.n_candidates]:
            if -move.gain < _CLEAR_GAIN * threshold:
                yield applied(mixture, [move])
        if room == 0 or not self.solver.free_weights:
            yield from islice(self._relocations(mixture, merges, additions), self.n_candidates)

    def _clear_additions(
        self, mixture: Spheres, additions: list[Move], room: int
    ) -> Iterator[Spheres]:
        """The mixture with several clear additions at once. They may take half of the room."""
        least = _CLEAR_GAIN * self._threshold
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


def _signature(fit: SphericalFit) -> tuple[int, float]:
    """Fits that agree in these are taken to be the same."""
    return len(fit), round(fit.log_likelihood, 10)


def new_search(
    data: SearchData, n_components: int | None, equal_weights: bool, parsimonious: bool
) -> Search:
    h = None if n_components is None else check_count(n_components, "n_components")
    return Search(Solver(data, free_weights=h is None or not equal_weights), h, parsimonious)
