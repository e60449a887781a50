"""The values of β, between two fits of a path, at which the clusters change."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.optimize import brentq

from rbbm._progress import Report
from rbbm.annealing.clusters import Indices, distances, in_order
from rbbm.annealing.data import SearchData
from rbbm.annealing.gradient import GradientFunction
from rbbm.annealing.moves import OWN_PEAK
from rbbm.annealing.search import Search
from rbbm.annealing.solver import SphericalFit
from rbbm.annealing.summary import hessian_cost, summarised
from rbbm.annealing.temperature import status
from rbbm.kernels.checks import Array, Spheres

TransitionKind = Literal["split", "birth", "merge", "death", "jump"]

_PRECISION = 1e-6  # A transition is located to this precision in log β.
_SAME_CLUSTER = 0.7  # A cluster that has moved by less than this, one σ, is the same cluster.
_COSTLY_HESSIAN = 2**27  # Above this ``hessian_cost``, transitions are located on a summary.
_FINER_SUMMARY = 3  # That is the summary for this multiple of β, whose cells are smaller than σ.


@dataclass(frozen=True, eq=False)
class Transition:
    """A change in the clusters as β rises.

    Attributes
    ----------
    beta : float
        Where it happens.
    kind : str
        In a "split", an unstable cluster divides and the parts move apart from one point. In a
        "birth", a cluster appears at a distance from the others, as it does first wherever the data
        are a little skewed. "merge" and "death" are their reverses. In a "jump", a different
        arrangement of as many clusters becomes the better one.
    means_before, means_after : array
        The clusters on either side.
    parents : tuple of int
        For each row of ``means_after``, the row of ``means_before`` that it came from; for a
        cluster that is born, the one that explained that place.

    Examples
    --------
    >>> import rbbm
    >>> first = rbbm.anneal([-1.0, 1.0], betas=[0.3, 0.8]).transitions[0]
    >>> first.kind, round(first.beta, 3)
    ('split', 0.5)
    """

    beta: float
    kind: TransitionKind
    means_before: Array
    means_after: Array
    parents: tuple[int, ...]

    def __repr__(self) -> str:
        counts = f"{len(self.means_before)} → {len(self.means_after)}"
        return f"Transition(beta={self.beta:.7g}, kind={self.kind!r}, clusters: {counts})"


def transitions_along(
    search: Search, mixtures: list[Spheres], best_fit: bool, report: Report
) -> Iterator[Transition]:
    """The transitions between the ``mixtures`` of a path, in order, each as it is asked for.

    A transition takes about a hundred passes. Where many rows and clusters make those costly, the
    transitions of followed clusters are located on a fine summary.
    """
    low, low_data = search.solver.solve(mixtures[0]), search.data
    for mixture in mixtures[1:]:
        data = search.data
        if not best_fit and hessian_cost(data, mixture) > _COSTLY_HESSIAN:
            data = summarised(data, _FINER_SUMMARY * mixture.beta)
        on_data = search.on(data)
        if data is not low_data:
            # Each transition must start with the clusters with which the one before it ended.
            solved = on_data.solver.solve(low.mixture)
            low = solved if len(solved) == len(low) else on_data.solver.evaluated(low)
        high = on_data.solver.solve(mixture)
        yield from _transitions_between(on_data, low, high, best_fit)
        report(status(high))
        low, low_data = high, data


def _transitions_between(
    search: Search, low: SphericalFit, high: SphericalFit, best_fit: bool
) -> Iterator[Transition]:
    """The transitions from ``low`` to ``high``, in order.

    The interval is halved until it holds one transition, which root finding then locates. With
    ``best_fit``, the fit in the middle is searched for. Otherwise it is followed from an end.
    """
    if len(low) == len(high):
        followed = search.follow(low, high.beta)
        if len(followed) == len(high) and _extra_clusters(followed, high) is not None:
            return
    if math.log(high.beta / low.beta) < _PRECISION:
        yield _simultaneous_changes(search.data, low, high)
        return
    if abs(len(high) - len(low)) <= 1:
        transition = _single_transition(search, low, high)
        if transition is not None:
            yield transition
            return
    middle = _fit_between(search, low, high, best_fit)
    yield from _transitions_between(search, low, middle, best_fit)
    yield from _transitions_between(search, middle, high, best_fit)


def _middle_beta(low: SphericalFit, high: SphericalFit) -> float:
    return math.sqrt(low.beta) * math.sqrt(high.beta)


def _fit_between(
    search: Search, low: SphericalFit, high: SphericalFit, best_fit: bool
) -> SphericalFit:
    beta = _middle_beta(low, high)
    if search.is_concave:
        return search.best(replace(max(low, high, key=len).mixture, beta=beta))
    smaller, larger = sorted((search.follow(low, beta), search.follow(high, beta)), key=len)
    larger_is_better = larger.log_likelihood > smaller.log_likelihood + smaller.rounding_error
    fit = larger if larger_is_better else smaller
    return search.best(fit.mixture) if best_fit else fit


def _transition(
    data: SearchData, beta: float, kind: TransitionKind, before: Spheres, after: Spheres
) -> Transition:
    """The transition as the user sees it, with the parent of each cluster."""
    before = in_order(data.to_user_coordinates(before))
    after = in_order(data.to_user_coordinates(after))
    apart = distances(after.means, before.means, beta)
    # The parent is the old cluster that is most responsible for the new mean.
    parents = (np.log(before.weights) - apart**2).argmax(axis=1)
    # But an old and a new cluster that are each other's nearest are the same, however light.
    nearest_new, nearest_old = apart.argmin(axis=0), apart.argmin(axis=1)
    mutual = np.flatnonzero(nearest_old[nearest_new] == np.arange(len(before)))
    parents[nearest_new[mutual]] = mutual
    return Transition(beta, kind, before.means, after.means, tuple(parents.tolist()))


def _kind(before: Spheres, after: Spheres, at_one_point: bool) -> TransitionKind:
    """``at_one_point`` says whether the clusters part, or meet, without any of them leaping."""
    if len(after) > len(before):
        return "split" if at_one_point else "birth"
    if len(after) < len(before):
        return "merge" if at_one_point else "death"
    return "jump"


def _simultaneous_changes(data: SearchData, low: SphericalFit, high: SphericalFit) -> Transition:
    """All that differs between fits at nearly the same β, such as two splits by symmetry."""
    before, after = low.mixture, high.mixture
    apart = distances(before.means, after.means, high.beta)
    at_one_point = max(apart.min(axis=0).max(), apart.min(axis=1).max()) < OWN_PEAK
    kind = _kind(before, after, at_one_point)
    return _transition(data, _middle_beta(low, high), kind, before, after)


def _single_transition(search: Search, low: SphericalFit, high: SphericalFit) -> Transition | None:
    """The transition between these fits, or None if they differ by more than one."""
    is_growing = len(high) >= len(low)
    branches = _TwoBranches(search, low, high) if is_growing else _TwoBranches(search, high, low)
    try:
        found = branches.changeover()
    except _BranchEnded:
        return None
    if found is None:
        return None
    before, after = (found.smaller, found.larger) if is_growing else (found.larger, found.smaller)
    kind = _kind(before, after, found.at_one_point)
    return _transition(search.data, found.beta, kind, before, after)


def _extra_clusters(smaller: SphericalFit, larger: SphericalFit) -> Indices | None:
    """The clusters of ``larger`` that are left when each of ``smaller`` is paired with its nearest.

    None if the clusters cannot be paired in that way.
    """
    apart = distances(smaller.mixture.means, larger.mixture.means, larger.beta)
    nearest = apart.argmin(axis=1)
    n_far = (apart.min(axis=1) > _SAME_CLUSTER).sum()
    # Only the parent of a new cluster may have moved far.
    if len(set(nearest)) < len(smaller) or n_far > len(larger) - len(smaller):
        return None
    return np.setdiff1d(np.arange(len(larger)), nearest)


def _root(function: Callable[[float], float], negative: float, positive: float) -> float | None:
    """The β at which ``function`` is zero, if it has these signs at the two ends."""
    remembered = cache(function)
    if not remembered(positive) > 0 > remembered(negative):
        return None
    precision = _PRECISION / 10 * min(negative, positive)
    return float(brentq(remembered, negative, positive, xtol=precision))


class _Branch:
    """A local maximum as a function of β. Each fit starts from the nearest that is known."""

    def __init__(self, search: Search, fit: SphericalFit) -> None:
        self.first = fit
        self._solver, self._fits = search.solver, {fit.beta: fit}

    def at(self, beta: float) -> SphericalFit | None:
        """None where the branch has lost a cluster."""
        if beta not in self._fits:
            nearest = min(self._fits, key=lambda known: abs(math.log(known / beta)))
            fit = self._solver.follow(self._fits[nearest], beta)
            if len(fit) < len(self.first):
                return None
            self._fits[beta] = fit
        return self._fits[beta]


class _BranchEnded(Exception):
    """The interval holds more than the one transition that was assumed."""


class _Changeover(NamedTuple):
    beta: float
    at_one_point: bool  # Whether the extra cluster coincides there with another.
    smaller: Spheres
    larger: Spheres


class _TwoBranches:
    """A smaller branch gives way to a larger one, which has one cluster more, or as many.

    Either the smaller stops being a local maximum, and the larger grows out of it continuously.
    Or both are local maxima, and their likelihoods cross.
    """

    def __init__(self, search: Search, smaller: SphericalFit, larger: SphericalFit) -> None:
        self._search, self._start, self._end = search, smaller.beta, larger.beta
        self._smaller, self._larger = _Branch(search, smaller), _Branch(search, larger)
        # These are where the new cluster is sought, and the cluster from which it may split.
        self._places, self._parent = larger.mixture.means[:0], 0

    def changeover(self) -> _Changeover | None:
        continuous = None
        if len(self._larger.first) > len(self._smaller.first):
            continuous = self._loss_of_stability()
        # A concave likelihood has only one maximum, so two branches cannot cross.
        if self._search.is_concave:
            return continuous
        if continuous is None:
            return self._crossing(self._end)
        if self._advantage_of_larger(continuous.beta) <= 0:
            return continuous
        return self._crossing(continuous.beta)

    def _smaller_at(self, beta: float) -> SphericalFit:
        fit = self._smaller.at(beta)
        if fit is None:
            raise _BranchEnded
        return fit

    def _instabilities(self, beta: float) -> tuple[float, float]:
        """The parent's excess variance, and log G at the place of the new cluster.

        The smaller branch splits where the first is positive, and has a birth where the second is.
        """
        fit, highest = self._smaller_at(beta), -math.inf
        excess = fit.instability[0][self._parent]
        if self._search.solver.free_weights:
            gradient = GradientFunction(self._search.data, fit.mixture)
            points, log_g = gradient.climb(self._places, tol=1e-13)
            is_new = distances(points, fit.mixture.means, beta).min(axis=1) > OWN_PEAK
            if is_new.any():
                highest = log_g[is_new][0]
                # The next climb starts from this peak, and from the two first places as well.
                self._places = np.vstack([points[is_new][:1], self._places[-2:]])
        return excess, highest

    def _loss_of_stability(self) -> _Changeover | None:
        """Where the smaller branch stops being a local maximum."""
        smaller, larger = self._smaller_at(self._end), self._larger.first
        extra = _extra_clusters(smaller, larger)
        if extra is None:
            raise _BranchEnded
        # Either the extra cluster or its nearest neighbour may be the one that was born.
        means = larger.mixture.means
        self._places = means[distances(means[extra], means, larger.beta)[0].argsort()[:2]]
        self._parent = int(
            distances(self._places[:1], smaller.mixture.means, smaller.beta).argmin()
        )

        beta = _root(lambda beta: max(self._instabilities(beta)), self._start, self._end)
        if beta is None:
            return None
        excess, log_g = self._instabilities(beta)
        is_split = excess >= log_g or abs(excess) < _PRECISION
        old = self._smaller_at(beta).mixture
        place = old.means[self._parent] if is_split else self._places[0]
        new = Spheres(np.vstack([old.means, place]), np.append(old.weights, 1e-300), beta)
        return _Changeover(beta, is_split, old, new)

    def _advantage_of_larger(self, beta: float) -> float:
        """How much more likely the larger branch is. A branch that has ended loses narrowly."""
        smaller, larger = self._smaller.at(beta), self._larger.at(beta)
        if larger is None:
            return -1e-9
        if smaller is None:
            return 1e-9
        return larger.log_likelihood - smaller.log_likelihood - 100 * larger.rounding_error

    def _crossing(self, end: float) -> _Changeover | None:
        """Where the larger branch becomes the more likely, if it does so before ``end``."""
        beta = _root(self._advantage_of_larger, self._start, end)
        if beta is None:
            return None
        step = math.exp(math.copysign(_PRECISION, self._end - self._start))
        smaller, larger = self._smaller_at(beta / step), self._larger.at(beta * step)
        if larger is None:
            return None
        return _Changeover(beta, False, smaller.mixture, larger.mixture)
