"""The values of β, between two fits of a path, at which the clusters change."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.optimize import brentq

from rbbm.annealing.clusters import Indices, distances, in_order
from rbbm.annealing.data import SearchData
from rbbm.annealing.gradient import GradientFunction
from rbbm.annealing.moves import OWN_PEAK
from rbbm.annealing.search import Search
from rbbm.annealing.solver import SphericalFit
from rbbm.kernels.checks import Array, Spheres

TransitionKind = Literal["split", "birth", "merge", "death", "jump"]

_PRECISION = 1e-6  # of log β
_SAME_CLUSTER = 0.7  # one σ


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


def _transition(
    data: SearchData, beta: float, kind: TransitionKind, before: Spheres, after: Spheres
) -> Transition:
    before, after = (
        in_order(data.to_user_coordinates(before)),
        in_order(data.to_user_coordinates(after)),
    )
    apart = distances(after.means, before.means, beta)
    parents = (np.log(before.weights) - apart**2).argmax(axis=1)
    heirs = apart.argmin(axis=0)
    mutual = np.flatnonzero(apart.argmin(axis=1)[heirs] == np.arange(len(before)))
    parents[heirs[mutual]] = mutual
    return Transition(beta, kind, before.means, after.means, tuple(parents.tolist()))


def _unmatched(few: SphericalFit, rich: SphericalFit) -> Indices | None:
    """The clusters of ``rich`` left over when each of ``few`` takes its nearest, if all can."""
    apart = distances(few.mixture.means, rich.mixture.means, rich.beta)
    nearest = apart.argmin(axis=1)
    far = apart.min(axis=1) > _SAME_CLUSTER
    # Only the parent of a new cluster may have moved far.
    if len(set(nearest)) < len(few) or far.sum() > len(rich) - len(few):
        return None
    return np.setdiff1d(np.arange(len(rich)), nearest)


class _Branch:
    """A local maximum followed in β, each point from the nearest one known."""

    def __init__(self, search: Search, fit: SphericalFit) -> None:
        self._solver, self._size, self._known = search.solver, len(fit), {fit.beta: fit}

    def at(self, beta: float) -> SphericalFit | None:
        """None where the branch has lost a cluster."""
        if beta not in self._known:
            nearest = min(self._known, key=lambda known: abs(math.log(known / beta)))
            fit = self._solver.follow(self._known[nearest], beta)
            if len(fit) < self._size:
                return None
            self._known[beta] = fit
        return self._known[beta]


class _BranchEnded(Exception):
    """The interval holds more than the one event that was assumed."""


def _root(margin: Callable[[float], float], negative: float, positive: float) -> float | None:
    known: dict[float, float] = {}

    def remembered(beta: float) -> float:
        if beta not in known:
            known[beta] = margin(beta)
        return known[beta]

    if not remembered(positive) > 0 > remembered(negative):
        return None
    return float(
        brentq(remembered, negative, positive, xtol=_PRECISION / 10 * min(negative, positive))
    )


class _SingleEvent:
    """One branch gives way to another that has one cluster more, or as many."""

    def __init__(self, search: Search, few: SphericalFit, rich: SphericalFit) -> None:
        self.search, self.start, self.end = search, few.beta, rich.beta
        self._few, self._rich = _Branch(search, few), _Branch(search, rich)
        self._grows, self._last = len(rich) > len(few), rich
        self._points, self._parent = rich.mixture.means[:0], 0

    def few(self, beta: float) -> SphericalFit:
        if (fit := self._few.at(beta)) is None:
            raise _BranchEnded
        return fit

    def _openings(self, beta: float) -> tuple[float, float]:
        """How far the parent is past splitting, and log G at the place of the new cluster."""
        fit, log_g = self.few(beta), -math.inf
        excess = fit.instability[0][self._parent]
        if self.search.solver.free_weights:
            points, logs = GradientFunction(self.search.data, fit.mixture).climb(
                self._points, tol=1e-13
            )
            clear = distances(points, fit.mixture.means, beta).min(axis=1) > OWN_PEAK
            if clear.any():
                log_g = logs[clear][0]
                self._points = np.vstack([points[clear][:1], self._points[-2:]])
        return excess, log_g

    def _lead(self, beta: float) -> float:
        """How much more likely the richer branch is."""
        few, rich = self._few.at(beta), self._rich.at(beta)
        if rich is None or few is None:
            return -1e-9 if rich is None else 1e-9
        return rich.log_likelihood - few.log_likelihood - 100 * rich.rounding_error

    def _continuous(self) -> tuple[float, bool, Spheres, Spheres] | None:
        """The β at which the poorer branch stops being a local maximum."""
        few, rich = self.few(self.end), self._last
        extra = _unmatched(few, rich)
        if extra is None:
            raise _BranchEnded
        # The new cluster and its neighbour: either may be the one that was born.
        order = distances(rich.mixture.means[extra], rich.mixture.means, rich.beta)[0].argsort()
        self._points = rich.mixture.means[order[:2]]
        self._parent = int(distances(self._points[:1], few.mixture.means, few.beta).argmin())
        beta = _root(lambda beta: max(self._openings(beta)), self.start, self.end)
        if beta is None:
            return None
        excess, log_g = self._openings(beta)
        is_split, few = excess >= log_g or abs(excess) < _PRECISION, self.few(beta)
        point = few.mixture.means[self._parent] if is_split else self._points[0]
        weights = np.append(few.mixture.weights, 1e-300)
        return (
            beta,
            is_split,
            few.mixture,
            Spheres(np.vstack([few.mixture.means, point]), weights, beta),
        )

    def locate(self) -> tuple[float, bool, Spheres, Spheres] | None:
        """β, whether the clusters part from one point, and the poorer and the richer mixture."""
        found = self._continuous() if self._grows else None
        if self.search.is_concave or (found and self._lead(found[0]) <= 0):
            return found
        beta = _root(self._lead, self.start, found[0] if found else self.end)
        if beta is None:
            return None
        step = math.exp(math.copysign(_PRECISION, self.end - self.start))
        few, rich = self.few(beta / step), self._rich.at(beta * step)
        if rich is None:
            return None
        return beta, False, few.mixture, rich.mixture


def _single(search: Search, low: SphericalFit, high: SphericalFit) -> Transition | None:
    rising = len(high) >= len(low)
    try:
        found = _SingleEvent(search, *((low, high) if rising else (high, low))).locate()
    except _BranchEnded:
        return None
    if found is None:
        return None
    beta, is_split, few, rich = found
    if rising:
        kind: TransitionKind = "jump" if len(few) == len(rich) else "split" if is_split else "birth"
        return _transition(search.data, beta, kind, few, rich)
    return _transition(search.data, beta, "merge" if is_split else "death", rich, few)


def _across(data: SearchData, low: SphericalFit, high: SphericalFit) -> Transition:
    """Whatever differs between two fits at nearly the same β, such as twin events by symmetry."""
    apart = distances(low.mixture.means, high.mixture.means, high.beta)
    continuous = max(apart.min(axis=0).max(), apart.min(axis=1).max()) < OWN_PEAK
    kind: TransitionKind = "jump"
    if len(high) > len(low):
        kind = "split" if continuous else "birth"
    elif len(high) < len(low):
        kind = "merge" if continuous else "death"
    beta = math.sqrt(low.beta) * math.sqrt(high.beta)
    return _transition(data, beta, kind, low.mixture, high.mixture)


def transitions_between(
    search: Search, low: SphericalFit, high: SphericalFit, explore: bool
) -> list[Transition]:
    """The transitions from ``low`` to ``high``, in order.

    The interval is halved until it holds one event, which root finding then locates. With
    ``explore``, the fit in the middle is searched for; otherwise it comes from one of the ends.
    """
    if len(low) == len(high):
        followed = search.follow(low, high.beta)
        if len(followed) == len(high) and _unmatched(followed, high) is not None:
            return []
    if math.log(high.beta / low.beta) < _PRECISION:
        return [_across(search.data, low, high)]
    if abs(len(high) - len(low)) <= 1 and (event := _single(search, low, high)):
        return [event]
    beta = math.sqrt(low.beta) * math.sqrt(high.beta)
    if search.is_concave:
        middle = search.best(replace(max(low, high, key=len).mixture, beta=beta))
    else:
        ends = sorted((search.follow(low, beta), search.follow(high, beta)), key=len)
        middle = ends[int(ends[1].log_likelihood > ends[0].log_likelihood + ends[0].rounding_error)]
        middle = search.best(middle.mixture) if explore else middle
    return [
        *transitions_between(search, low, middle, explore),
        *transitions_between(search, middle, high, explore),
    ]
