"""The most likely mixture of each size, from the fits of the sizes beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice
from typing import NamedTuple

import numpy as np

from rbbm._native.mixture import Status
from rbbm.families.base import Family
from rbbm.kernels.checks import Array
from rbbm.mixture.climb import climb, newton, ranked, rounding, tidied
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.moves import Moves
from rbbm.mixture.sample import Sample

_FINAL_TOL = 1e-12  # of the total log-likelihood, as are the other tolerances
_FINAL_HOPE = 30  # as Effort.hope, for a finalist, whose height decides among sizes
_ROUNDS = 3  # of finalists
_SAME_PATH = 1e-3  # starts that are this close after the heats are bound for one maximum
_QUALIFYING_STEPS, _HEAT_STEPS, _ROUGH_STEPS = 2, 24, 250
_SKETCH_ROWS = 128  # for each component, and for at least 8
_SKETCH_NOISE = 30  # a sketch cannot rank fits that differ by the surprise of fewer of its rows
_TOL_PER_ROW = 1e-5  # of a rough fit; the criteria of close sizes differ by more
_ROUGH_ROWS = 4096  # up to here, a few rows can make a maximum of their own
CHEAP_STEP = 300_000  # multiply-adds; where a step costs more, there are fewer random starts
_NEGLIGIBLE = 1e-6  # in a race, of a responsibility over its weight: a tenth of a rough tolerance
_DEAR_STEP = 3_000_000  # where it costs more, even a thorough search is narrow


class Effort(NamedTuple):
    """How many starts of each kind are tried, and how far they are followed."""

    parents: int  # the best fits of the size before, which are grown
    cuts: int
    insertions: int
    scatterings: int
    heats: int  # the changes to a fit that get more than the qualifying steps
    finalists: int
    swaps: bool
    tol: float
    hope: float = np.inf  # a start is given up if it trails by this many times its recent gain

    @property
    def is_exhaustive(self) -> bool:
        return self.hope == np.inf

    @property
    def is_precise(self) -> bool:
        """Whether the finalists are climbed to the tolerance as given, on exact sums."""
        return self.swaps and self.is_exhaustive


THOROUGH = Effort(2, 2, insertions=6, scatterings=96, heats=32, finalists=8, swaps=True, tol=1e-7)
CLOSE = Effort(2, 2, 4, scatterings=24, heats=12, finalists=3, swaps=True, tol=1e-3, hope=10)
BRISK = Effort(1, 1, 2, scatterings=4, heats=5, finalists=1, swaps=False, tol=1e-3, hope=10)
FOLLOWING = Effort(1, 0, 0, scatterings=0, heats=2, finalists=1, swaps=False, tol=1e-3, hope=10)
_NARROW = Effort(1, 1, insertions=2, scatterings=6, heats=6, finalists=2, swaps=True, tol=1e-6)
_ON_A_LINE = Effort(2, 1, insertions=4, scatterings=6, heats=8, finalists=3, swaps=True, tol=1e-7)

Lent = Sequence[tuple[Family, Estimate]]
"""Fits of other variants of the family."""

Sketches = dict[int, tuple[Sample, float]]
"""By the size of the fits that they serve. The searches of a family's variants share them."""


@dataclass(frozen=True)
class _Race:
    """Many starts take a few steps, which decide which rows go together. The leaders climb on."""

    likelihood: Likelihood
    effort: Effort
    rng: np.random.Generator
    rival: float = -np.inf  # the height below which a fit of this size loses

    @cached_property
    def _rough(self) -> Likelihood:
        """With a bounded likelihood, small differences between starts matter."""
        bounded = self.likelihood.is_bounded
        return self.likelihood if bounded else replace(self.likelihood, negligible=_NEGLIGIBLE)

    def _moves(self, estimate: Estimate) -> Moves:
        return Moves(self._rough, estimate, self.rng)

    def _afforded(self, starts: int, k: int) -> int:
        return min(starts, -(-starts * CHEAP_STEP // self.likelihood.cost(k)))

    def _entrants(self, k: int) -> int:
        """How many changes of one kind take the qualifying steps."""
        most = 2 * self.effort.heats
        return most if self.effort.is_exhaustive else max(self._afforded(most, k), 2)

    def _additions(self, moves: Moves) -> list[Estimate]:
        k, cuts = len(moves.estimate.theta), self.effort.cuts
        splits = moves.splits(self._entrants(k), self._afforded(cuts * -(-4 // k), k))
        insertions = self._afforded(self.effort.insertions, k)
        others = moves.births(4) + moves.insertions(insertions) if cuts else []
        return [moves.estimate.split([one]) for one in splits] + others

    def _leaders(self, estimates: list[Estimate], most: int, tol: float) -> list[Estimate]:
        sound = (
            estimate
            for estimate in ranked(estimates, tol)
            if not self.likelihood.degenerate(estimate)
        )
        return list(islice(sound, most))

    def _qualified(self, starts: list[Estimate], most: int) -> list[Estimate]:
        if len(starts) <= most:
            return starts
        return self._leaders(self._rough.em(starts, _QUALIFYING_STEPS, 0, ahead=True), most, 0)

    def first_step(self, starts: list[Estimate]) -> list[Estimate]:
        return self._leaders(self._rough.em(starts, 1, 0), len(starts), 0)

    def finals(self, starts: list[Estimate]) -> list[Estimate]:
        tol = self.effort.tol
        if self.effort.is_precise:
            return self._leaders(climb(self.likelihood, starts, tol), len(starts), 0)
        found = self._rough.em(starts, _ROUGH_STEPS, tol, False, self.rival, _FINAL_HOPE)
        return self._leaders(found, len(starts), 10 * tol)

    def _run(self, starts: list[Estimate]) -> list[Estimate]:
        """Where all the finalists degenerate, the next ones get their turn."""
        size, tol = self.effort.finalists, self.effort.tol
        is_dear = bool(starts) and self.likelihood.cost(starts[0].k) > CHEAP_STEP
        hope = min(self.effort.hope, _FINAL_HOPE if is_dear else np.inf)
        heats = self._rough.em(starts, _HEAT_STEPS, tol, True, self.rival, hope)
        sound = (p for p in ranked(heats, _SAME_PATH) if not self.likelihood.degenerate(p))
        for _ in range(_ROUNDS):
            if peaks := self.finals(list(islice(sound, size))):
                return peaks
        return []

    def peaks(self, k: int, known: dict[int, list[Estimate]], lent: Lent) -> list[Estimate]:
        """The best mixtures of k components that the ``known`` ones, by size, lead to."""
        effort = self.effort
        parents = [self._moves(estimate) for estimate in known.get(k - 1, [])[: effort.parents]]
        changes = [start for moves in parents for start in self._additions(moves)]
        for estimate in known.get(k + 1, [])[:1]:
            changes += self._moves(estimate).reductions(self._entrants(k))
        heats = max(self._afforded(effort.heats, k), effort.finalists + 1)
        starts = self._qualified(changes, heats) + known.get(k, [])[: effort.parents]
        adopted = []
        for family, estimate in lent:
            lender = Moves(replace(self._rough, family=family), estimate, self.rng)
            adopted += lender.adopted_by(self._rough)
        starts = adopted + starts
        if nearest := [fits[0] for size, fits in sorted(known.items()) if size < k and fits]:
            moves = parents[0] if parents else self._moves(nearest[-1])
            starts += moves.scattered(k, self._afforded(effort.scatterings, k))
        peaks = self._run(starts)
        while peaks and effort.swaps:
            last = peaks[0].log_likelihood
            race = replace(self, rival=last)
            peaks = ranked(peaks + race._run(self._rearranged(peaks[0])), 10 * effort.tol)
            if peaks[0].log_likelihood < last + 100 * effort.tol + rounding(last):
                break
        return peaks

    def _rearranged(self, estimate: Estimate) -> list[Estimate]:
        """Free a component where it does least and spend it where it does most; or move rows."""
        moves, k, heats = self._moves(estimate), estimate.k, self.effort.heats
        grown = self._qualified(self._additions(moves), max(2, self._afforded(heats, k) // 2))
        # A point one step past its last pass may have no density.
        grown = [larger for larger in grown if self.likelihood.status(larger) != Status.INVALID]
        swaps = [
            s for larger in grown for s in self._moves(larger).reductions(self._entrants(k), 1)
        ]
        starts = self._qualified(swaps, heats // 2) + self._qualified(moves.transfers(), heats // 4)
        return starts + moves.shaken(self._afforded(heats // 3, k))


class Search:
    """The best fits known for one family, by their size. A search is a function of the data."""

    def __init__(self, likelihood: Likelihood, sketches: Sketches | None = None) -> None:
        self.likelihood, self._rng = likelihood, np.random.default_rng(0)
        self._sketches = {} if sketches is None else sketches
        self._start = likelihood.smallest
        self.fits: dict[int, list[Estimate]] = {}

    def _search_cost(self, k: int) -> float:
        rows = len(self.likelihood.sample.repeats)
        return self.likelihood.cost(k) * min(1, 2 * _SKETCH_ROWS * max(8, k) / rows)

    def best(self, k: int) -> Estimate | None:
        if k == self._start.k and k not in self.fits:
            self.fits[k] = climb(self.likelihood, [self._start], THOROUGH.tol)
        return next(iter(self.fits.get(k, [])), None)

    def improve(
        self, k: int, effort: Effort, lent: Lent = (), rival: float = -np.inf
    ) -> Estimate | None:
        """Search at one size. Returns its best fit, unless every one degenerates.

        The further a fit falls short of the ``rival`` height, the less precisely it is climbed.
        """
        family, sample = self.likelihood.family, self.likelihood.sample
        if effort is THOROUGH and self._search_cost(k) > _DEAR_STEP:
            effort = _NARROW._replace(tol=BRISK.tol)
        elif effort is CLOSE and self._search_cost(k) > _DEAR_STEP:
            effort = BRISK._replace(swaps=True)
        elif effort is THOROUGH and len(family.shared) == 1 and sample.n > _ROUGH_ROWS:
            effort = _ON_A_LINE  # where many rows can be grouped in few ways
        if not effort.is_precise:
            effort = effort._replace(tol=max(effort.tol, _TOL_PER_ROW * sample.n))
        if k > self._start.k:
            found = self._peaks(k, effort, lent, rival) + self.fits.get(k, [])
            self.fits[k] = ranked(found, 10 * effort.tol if effort.is_precise else 0)
        return self.best(k)

    def seed(self, given: Array) -> Estimate | None:
        """Take up the fit to these responsibilities, unless it is degenerate."""
        likelihood = self.likelihood
        k = given.shape[1] - likelihood.has_noise
        estimate = likelihood.started(np.ones(given.shape[1]), given[:, :k].argmax(axis=0), given)
        tol = _TOL_PER_ROW * likelihood.sample.n
        for found in likelihood.em([estimate] if estimate else [], _QUALIFYING_STEPS, tol):
            if not likelihood.degenerate(found):
                self.fits[k] = ranked([found, *self.fits.get(k, [])], 0)
                return found
        return None

    def leap(self, start: int, k: int) -> None:
        """A rough fit of k components, by splitting several of a smaller fit's at once."""
        if estimate := self.best(start):
            rough = replace(self.likelihood, negligible=_NEGLIGIBLE)
            splits = Moves(rough, estimate, self._rng).splits(k - start)
            if len(splits) == k - start:
                tol = _TOL_PER_ROW * rough.sample.n
                self.fits[k] = rough.em([estimate.split(splits)], _HEAT_STEPS, tol)

    def _peaks(self, k: int, effort: Effort, lent: Lent, rival: float) -> list[Estimate]:
        """Many rows are searched through a sketch, and in full only for what it cannot resolve."""
        likelihood, sample = self.likelihood, self.likelihood.sample
        whole, size = _Race(likelihood, effort, self._rng, rival), _SKETCH_ROWS * max(8, k)
        known = dict(self.fits)
        guide = self.best(k - 1) or self.best(k) or self.best(k + 1) or self._start
        if (
            k == self._start.k + 1 or effort.scatterings
        ):  # groups far apart can look flat as a whole
            known[self._start.k] = [self.best(self._start.k) or self._start]
        if len(sample.repeats) <= 2 * size:
            return whole.peaks(k, known, lent)
        if effort.swaps or k not in self._sketches:
            drawn, step = Moves(likelihood, guide, self._rng).sketch(size)
            self._sketches[k] = drawn.sample, step
        sketch, step = self._sketches[k]
        coarse = effort._replace(tol=effort.tol * sample.n / size)
        found = _Race(replace(likelihood, sample=sketch), coarse, self._rng).peaks(k, known, lent)
        doubt = _SKETCH_NOISE * step / 2
        if rival > -np.inf and not effort.swaps:
            found = whole.first_step(found[:1])
            if found and found[0].log_likelihood < rival - doubt:
                return found
        close = [
            estimate
            for estimate in found
            if found[0].log_likelihood - estimate.log_likelihood < doubt
        ]
        peaks = whole.finals(close[: -(-effort.finalists // 2)])
        if effort.swaps and not (peaks and peaks[0].log_likelihood > guide.log_likelihood + doubt):
            narrow = _NARROW if effort.is_precise else BRISK._replace(tol=effort.tol)
            peaks += replace(whole, effort=narrow._replace(scatterings=0)).peaks(
                k, known | {k: peaks}, ()
            )
        return peaks

    def finished(self, estimate: Estimate) -> Estimate:
        """At its very maximum, and ``tidied``."""
        likelihood = self.likelihood
        for better in climb(likelihood, [estimate], THOROUGH.tol / 100)[:1]:
            better = newton(likelihood, better, _FINAL_TOL)
            estimate = (
                estimate._replace(converged=False) if likelihood.degenerate(better) else better
            )
        return tidied(likelihood, estimate)


def adds_nothing(larger: Estimate, smaller: Estimate) -> bool:
    return larger.log_likelihood <= smaller.log_likelihood + THOROUGH.tol + rounding(
        smaller.log_likelihood
    )


def best_fits(likelihood: Likelihood) -> Iterator[Estimate]:
    """The fits of 1, 2, ... components, for as long as one more raises the likelihood."""
    search, last = Search(likelihood), None
    for k in count(likelihood.smallest.k):
        if (found := search.improve(k, THOROUGH)) is None:
            return
        found = search.finished(found)
        if last and adds_nothing(found, last):
            return
        yield (last := found)
