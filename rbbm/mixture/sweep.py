"""The search over sizes and over a family's variants, which drops hopeless candidates early."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product

from rbbm._progress import Report
from rbbm.families import optional
from rbbm.mixture.candidates import Candidate
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.islands import islands
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.neighbourhoods import in_neighbourhoods
from rbbm.mixture.search import (
    BRISK,
    CHEAP_STEP,
    CLOSE,
    FOLLOWING,
    THOROUGH,
    Effort,
    Search,
    Sketches,
    adds_nothing,
)

_PATIENCE = 4  # sizes past a leader's best that are tried, and one more for each 8 components
_PLUNGE = 50  # a fall of the criterion that ends that patience: the next sizes fall further
_FEW_ROWS, _MOST_OUTLIERS = 2.5, 2  # a chosen fit has at most 2 components of a row or two
_LENDERS = 2  # the best other variants at a size, whose groupings serve as starts
_ALL_LEAD = 9  # the size past which only the best leader goes on, and the others follow it
_WALKERS = 4  # the best followers at a size, which try the sizes beside it
_STRIDE = 16  # components, for each of which they try one more size past their best
_LEAP = 6  # components for each that is split at once; with fewer, good splits compete
_CONTENDERS = 2  # the best candidates, which are searched thoroughly


def _candidate(likelihood: Likelihood, estimate: Estimate) -> Candidate:
    """A regularised fit is judged by its plain likelihood."""
    if not likelihood.is_regularised:
        return Candidate(likelihood, estimate)
    plain = replace(
        likelihood, family=optional.regularised(likelihood.family, False) or likelihood.family
    )
    return Candidate(
        plain,
        estimate._replace(log_likelihood=plain.sums(estimate).log_likelihood),
        is_maximum=False,
    )


class Sweep:
    """``sizes`` are those among which it chooses. Smaller ones are fitted on the way to them."""

    def __init__(
        self, likelihood: Likelihood, sizes: range, criterion: str, report: Report
    ) -> None:
        self.sizes, self._criterion, self._report = sizes, criterion, report
        self._fixed, self._least = len(sizes) == 1, likelihood.smallest.k
        whole = likelihood.family if self._fixed else optional.for_choice(likelihood.family)
        if not likelihood.is_bounded:
            likelihood = replace(likelihood, sample=in_neighbourhoods(likelihood.sample))
        sketches: Sketches = {}
        self._leaders, self._followers = (
            [Search(replace(likelihood, family=family), sketches) for family in families]
            for families in optional.variants(whole)
        )
        self._found: dict[tuple[Search, int], Candidate] = {}
        self._efforts: dict[tuple[Search, int], Effort] = {}
        # Flat likelihoods need precision, and a bounded one has no spurious maxima to fear.
        self._pace = THOROUGH if likelihood.is_bounded else BRISK
        self._last = THOROUGH if likelihood.is_bounded or self._fixed else CLOSE
        self._scores: dict[tuple[Search, int], float] = {}

    @cached_property
    def _regularised(self) -> Search | None:
        """Its fits lead past a size at which every fit degenerates."""
        likelihood = self._leaders[0].likelihood
        family = not likelihood.is_regularised and optional.regularised(likelihood.family)
        return Search(replace(likelihood, family=family)) if family else None

    def _score(self, search: Search, k: int) -> float:
        return self._scores.get((search, k), -math.inf)

    def _rival(self, search: Search, k: int) -> float:
        """The height that a fit needs to take the lead, where that follows from its size."""
        likelihood, sample = search.likelihood, search.likelihood.sample
        if (
            self._fixed
            or likelihood.is_bounded
            or likelihood.is_regularised
            or self._criterion == "nic"
        ):
            return -math.inf
        penalty = likelihood.family.n_parameters(k) / 2 * math.log(sample.n)
        return max(self._scores.values(), default=-math.inf) + penalty - sample.constant

    def _hopeless(self) -> float:
        """A score that trails the leader's by more than its whole penalty."""
        leader = self._leader()
        return 2 * self._scores[leader] - self._found[leader].log_likelihood - _PLUNGE

    def _leader(self) -> tuple[Search, int]:
        return max(self._scores, key=self._scores.__getitem__)

    def _ranking(self) -> list[tuple[Search, int]]:
        """Of variants that coincide, as many do with one component, the first tried comes first."""
        keys = (key for key in self._scores if key[1] in self.sizes)
        return sorted(keys, key=lambda key: (-round(self._scores[key], 4), key[1]))

    def _try(self, search: Search, k: int, effort: Effort) -> None:
        others = [key for key in self._found if key[1] == k and key[0] is not search]
        others.sort(key=lambda key: -self._score(*key))
        lenders = [self._found[key] for key in others[: _LENDERS * (1 + 2 * effort.swaps)]]
        lent = [(lender.family, lender.estimate) for lender in lenders]
        estimate = search.improve(
            k, effort, lent, -math.inf if effort.swaps else self._rival(search, k)
        )
        others_lead = k < self.sizes[0] and any(
            other.best(k - 1) for other in self._leaders if other is not search
        )
        if estimate is None and not (lenders or others_lead) and self._regularised:
            for size in range(self._least + 1, k + 1):
                guide = self._regularised.best(size) or self._regularised.improve(size, BRISK)
            if k > self._least and guide:
                estimate = search.improve(k, effort, [(self._regularised.likelihood.family, guide)])
        self._efforts[search, k] = effort
        if estimate and k > self._least and effort is not THOROUGH:
            estimate = estimate._replace(
                converged=False
            )  # A quick search may have missed the maximum.
        if estimate and self._counts(search, estimate):
            found = self._found[search, k] = _candidate(search.likelihood, estimate)
            self._scores[search, k] = found.score(self._criterion)
        else:
            self._found.pop((search, k), None)
            self._scores.pop((search, k), None)
        self._report(
            f"{' '.join(optional.description(search.likelihood.family).values())}, {k} components"
        )

    def _counts(self, search: Search, estimate: Estimate) -> bool:
        """Whether a fit is a candidate. With an unbounded likelihood, enough components of a row
        or two each would win on any data.
        """
        smaller = search.best(estimate.k - 1)
        if (
            smaller
            and adds_nothing(estimate, smaller)
            and not (search.likelihood.is_regularised and self._fixed)
        ):
            return False
        rows = search.likelihood.sample.n * estimate.weights[: estimate.k]
        few = rows < _FEW_ROWS
        if search.likelihood.is_bounded or self._fixed or estimate.k == self._least:
            return True
        return bool(few.sum() <= min(_MOST_OUTLIERS, (~few).sum()))

    def _goes_on(self, search: Search, walked: range, patience: int) -> bool:
        """Whether to try the next size after those ``walked``, which run up or down.

        Past the best candidate's size, a search that kept its pace must catch up in k more steps.
        """
        k, step = walked[-1], walked.step
        if self._fixed:
            return k < self.sizes[0] and ((search, k) in self._found or self._pace is BRISK)
        if k + step not in self.sizes or search.likelihood.sample.unidentified(k + step):
            return False
        own = {size: self._score(search, size) for size in walked if (search, size) in self._found}
        if not own:
            return len(walked) < patience
        best = max(own, key=own.__getitem__)
        falling = abs(k - best) >= 2 and own.get(k, own[best]) < own[best] - _PLUNGE
        if abs(k - best) >= patience or falling:
            return False
        leader = self._leader()
        wait = patience if own[best] > self._hopeless() else min(patience, 1)
        if (k - leader[1]) * step < wait or len(walked) == 1:
            return True
        behind = range(1, min(patience, 3) + 1)
        pace = max((own[best] - own.get(k - step * i, own[best])) / i for i in behind)
        return self._score(*leader) - own[best] < pace * (k + 1)

    def _leaps(self, searches: list[Search], k: int) -> int:
        """The size reached on the way to a far larger one, in strides that grow with k."""
        stride = min(k // _LEAP, (self.sizes[0] - k) // 2)
        if stride < 2 or self._pace is not BRISK:
            return k
        for search in searches:
            search.leap(k, k + stride)
        return k + stride if any(search.best(k + stride) for search in searches) else k

    def _lead(self) -> None:
        active, k = self._leaders, self._least
        while active:
            for search in active:
                is_passing = k < self.sizes[0] and search.likelihood.cost(k) > CHEAP_STEP
                self._try(search, k, BRISK if is_passing else self._pace)
            k = self._leaps(active, k)
            k, patience = k + 1, _PATIENCE + k // 8
            active = [
                search
                for search in active
                if self._goes_on(search, range(self._least, k), patience)
            ]
            if k > _ALL_LEAD and active and not self._fixed:
                active = [max(active, key=lambda search: self._score(search, k - 1))]

    def _try_islands(self) -> None:
        """In the leaders, and in the variant that has fewest parameters."""
        likelihood = self._leaders[0].likelihood
        if self._fixed or likelihood.is_bounded or not self._scores:
            return
        if (given := islands(likelihood.sample, self.sizes[-1])) is None:
            return
        k = given.shape[1] - likelihood.has_noise
        if k <= self._least or k == self._leader()[1] or likelihood.sample.unidentified(k):
            return
        followers = sorted(self._followers, key=lambda s: s.likelihood.family.n_parameters(k))
        for search in followers[:1] + self._leaders:
            if (estimate := search.seed(given)) and estimate.log_likelihood > self._rival(
                search, k
            ):
                self._try(search, k, FOLLOWING)

    def _walkers(self, searches: list[Search], k: int) -> list[Search]:
        """Those that go on to other sizes from k."""
        if self._fixed or not self._scores:
            return []
        least = self._hopeless()
        close = [search for search in searches if self._score(search, k) > least]
        return sorted(close, key=lambda search: -self._score(search, k))[:_WALKERS]

    def _follow(self) -> None:
        """From the best size so far, and from the least that is best for any leader."""
        bests: dict[Search, int] = {}
        for search, k in self._ranking():
            bests.setdefault(search, k)
        peaks = [
            k for i, (s, k) in enumerate(bests.items()) if not i or (s, k + 1) in self._efforts
        ]
        sizes = peaks or [self.sizes[0]]
        for start in dict.fromkeys((sizes[0], min(sizes))):
            others = [s for s in self._leaders + self._followers if (s, start) not in self._efforts]
            others = [s for s in others if start > _ALL_LEAD or s in self._followers]
            for search in others:
                self._try(search, start, FOLLOWING)
            for search, step in product(self._walkers(others, start), (1, -1)):
                k = start + step
                while (search, k) not in self._efforts:
                    if not self._goes_on(search, range(start, k, step), 1 + start // _STRIDE):
                        break
                    self._try(search, k, FOLLOWING)
                    k += step

    def _unsettled(self) -> Iterator[tuple[Search, int]]:
        ranking = self._ranking()
        for key in ranking[:_CONTENDERS]:
            behind = self._score(*ranking[0]) - self._score(*key)
            if self._efforts[key] is not self._last and (
                self._last is THOROUGH or behind < _PLUNGE
            ):
                yield key

    def _finished(self, search: Search, k: int) -> Candidate:
        return _candidate(search.likelihood, search.finished(search.fits[k][0]))

    def largest(self) -> Candidate:
        """After a run, the best candidate of the largest size that has one."""
        return self._finished(*max(self._found, key=lambda key: (key[1], self._score(*key))))

    def run(self) -> list[Candidate]:
        """The candidates that are not degenerate, the best first. Only that one is ``finished``."""
        self._lead()
        self._try_islands()
        self._follow()
        if not self._ranking() and self._pace is BRISK:
            for search in self._leaders:
                self._try(search, self.sizes[0], THOROUGH)
        while key := next(self._unsettled(), None):
            search, k = key
            self._try(search, k, self._last)
            for size in k - 1, k + 1:
                if size in self.sizes and self._efforts.get((search, size)) is not self._last:
                    self._try(search, size, BRISK)
        ranking = self._ranking()
        return [self._found[key] if i else self._finished(*key) for i, key in enumerate(ranking)]
