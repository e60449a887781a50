"""The search for the most likely mixture of k components.

EM finds only a local maximum of the likelihood, and its start decides which. So the search tries
many starts, and drops the poor ones after a few steps. The best starts come from the fits of the
sizes beside k, so a ``Search`` keeps what it has found for every size. The smallest size, which is
usually 1, needs only one run. For each other size, ``Search.improve`` does this:

1. **Propose starts** (``moves.py``). Add a component to the best fits of size k − 1, by splitting
   one in two or by inserting one where rows fit badly (Verbeek, Vlassis and Kröse 2003). Delete a
   component from the best fit of size k + 1, if there is one.
2. **Screen** these proposals by two EM steps, and keep the most likely. Add the fits of size k that
   are already known, the fits of other covariance models, and some random starts.
3. **Short runs.** Give each start 24 EM steps, which mostly decide which rows go together.
4. **Long runs.** Run the best few on: to convergence at the highest effort, and otherwise to a
   rough tolerance or for 250 steps. Steps 3 and 4 are the emEM strategy of Biernacki, Celeux and
   Govaert (2003). Degenerate fits are discarded at every stage.
5. **Split and merge.** Rearrange the best fit, chiefly by adding a component in one place and
   deleting one in another, and repeat steps 2 to 4 from there for as long as the likelihood rises.
   This follows Ueda et al. (2000), except that EM does the merging after a deletion.

With many rows, these steps run on a weighted subsample, and only its best fits are run on all the
rows. An ``Effort`` (``effort.py``) says how many starts each step gets, and whether step 5 is
taken. ``sweep.py`` decides which sizes and covariance models are searched, and with what effort.
The fit that is chosen in the end goes to ``Search.polished``, which takes it to full precision by
Newton's method.

The random numbers have a fixed seed, so the result depends only on the data. Every tolerance is a
difference in the total log-likelihood.

References
----------
Biernacki, C., Celeux, G. and Govaert, G. (2003). Choosing starting values for the EM algorithm for
getting the highest likelihood in multivariate Gaussian mixture models. Computational Statistics and
Data Analysis 41, 561–575.
Lindsay, B. G. (1983). The geometry of mixture likelihoods: a general theory. Annals of Statistics
11, 86–94.
Ueda, N., Nakano, R., Ghahramani, Z. and Hinton, G. E. (2000). SMEM algorithm for mixture models.
Neural Computation 12, 2109–2128.
Verbeek, J. J., Vlassis, N. and Kröse, B. (2003). Efficient greedy learning of Gaussian mixture
models. Neural Computation 15, 469–485.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count, islice

import numpy as np

from rbbm._native.mixture import Status
from rbbm.families.base import Family
from rbbm.kernels.checks import Array
from rbbm.mixture.climb import climb, newton, ranked, rounding_error, tidied
from rbbm.mixture.effort import (
    MODERATE,
    QUICK,
    THOROUGH,
    THOROUGH_BUT_COSTLY,
    THOROUGH_ON_A_LINE,
    Effort,
)
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.membership import guessed_responsibilities
from rbbm.mixture.moves import Moves, Subsample

# Proposals are many and most are poor, so each gets only this many EM steps at first.
_SCREENING_STEPS = 2
# After this many steps, the order of the starts mostly shows which lead to the best maxima.
_SHORT_RUN_STEPS = 24
# A long run that need not be precise stops here, since EM can crawl for thousands of steps.
_LONG_RUN_STEPS = 250
# Short runs that end this close to each other lead to the same maximum, so only one goes on.
_SAME_MAXIMUM = 1e-3
# If all the long runs degenerate, the next best short runs get a turn, up to this many turns.
_MOST_TURNS = 3
# A long run's result decides among the sizes, so it may lag further than ``Effort.max_lag`` allows.
# Where steps are costly, this also limits the short runs of an effort that has no limit.
_LONG_RUN_MAX_LAG = 30
# A mixture of few components has few to split, so its random cuts are multiplied by ⌈this / k⌉.
_FEW_COMPONENTS = 4
# The gradient function, which is the derivative of the log-likelihood towards a new component
# (Lindsay 1983), has few high peaks. At most this many get one.
_GRADIENT_INSERTIONS = 4

# The criteria of close sizes differ by more than this for each row, so a rough fit can stop there.
_ROUGH_TOL_PER_ROW = 1e-5
# A rough fit leaves out responsibilities below this times their weight: a tenth of its tolerance.
_NEGLIGIBLE = 1e-6
# The chosen fit is reported with its standard errors, so it is polished to the limit of float64.
_FINAL_TOL = 1e-12

# Where an EM step takes more multiply-adds than this, the number of starts falls in proportion.
CHEAP_STEP = 300_000
# Where it takes more than this, even a careful search would be too slow, and is reduced.
_COSTLY_STEP = 3_000_000
# With up to this many rows, a few of them can make a local maximum of their own.
_FEW_ROWS = 4096

# A subsample has this many draws for each component, so that each can be placed roughly.
_DRAWS_PER_COMPONENT = 128
# A small mixture still gets the subsample of this many components, which costs little.
_LEAST_SUBSAMPLED_SIZE = 8
# A subsample cannot rank fits whose log-likelihoods differ by less than what about this many of its
# draws contribute, so all those are run on all the rows.
_UNCERTAIN_DRAWS = 30


FitsBySize = dict[int, list[Estimate]]
"""For each number of components, the distinct local maxima that are known, the best first."""

OtherFits = Sequence[tuple[Family, Estimate]]
"""Fits of the same size under other covariance models."""


class Search:
    """The best fits that are known for one family, by their size.

    Each covariance model is a ``Family`` of its own. The searches of several may share their
    ``subsamples``, which are by size.
    """

    def __init__(
        self, likelihood: Likelihood, subsamples: dict[int, Subsample] | None = None
    ) -> None:
        self.likelihood = likelihood
        self.fits: FitsBySize = {}
        self._subsamples = {} if subsamples is None else subsamples
        self._smallest = likelihood.smallest
        self._rng = np.random.default_rng(0)

    def best(self, k: int) -> Estimate | None:
        """The best fit of k components so far. The smallest size is fitted when first asked for."""
        if k == self._smallest.k and k not in self.fits:
            self.fits[k] = climb(self.likelihood, self._starts_of_smallest_size(), THOROUGH.tol)
        fits = self.fits.get(k)
        return fits[0] if fits else None

    def improve(
        self, k: int, effort: Effort, other_fits: OtherFits = (), target: float = -np.inf
    ) -> Estimate | None:
        """Search at one size. Returns its best fit, or None if every one is degenerate.

        ``target`` is the log-likelihood that a fit needs in order to be chosen. The further a fit
        falls short of it, the sooner its run is stopped.
        """
        if k > self._smallest.k:
            effort = self._adapted(effort, k)
            found = self._maxima(k, effort, other_fits, target)
            same = 10 * effort.tol if effort.is_precise else 0
            self.fits[k] = ranked(found + self.fits.get(k, []), same)
        return self.best(k)

    def polished(self, estimate: Estimate) -> Estimate:
        """The fit at full precision, with its components sorted and any near-zero rate set to 0.

        If more precision would make it degenerate, it stays as it is, and has not converged.
        """
        likelihood = self.likelihood
        maxima = climb(likelihood, [estimate], THOROUGH.tol / 100)
        if maxima:
            better = newton(likelihood, maxima[0], _FINAL_TOL)
            if not likelihood.is_degenerate(better):
                return tidied(likelihood, better)
        return tidied(likelihood, estimate._replace(converged=False))

    def add_partition(self, responsibilities: Array) -> Estimate | None:
        """Add a rough fit to a given partition of the rows. Returns it, or None if degenerate."""
        likelihood = self.likelihood
        n_weights = responsibilities.shape[1]
        k = n_weights - 1 if likelihood.has_noise else n_weights
        members = responsibilities[:, :k].argmax(axis=0)
        start = likelihood.start_from(responsibilities, np.ones(n_weights), members)
        if start is None:
            return None
        found = likelihood.em([start], _SCREENING_STEPS, self._rough_tol)
        if not found or likelihood.is_degenerate(found[0]):
            return None
        self.fits[k] = ranked(found + self.fits.get(k, []), 0)
        return found[0]

    def skip_to(self, k: int, from_size: int) -> None:
        """Add a rough fit of k components, by splitting several of a smaller fit's at once."""
        smaller = self.best(from_size)
        if smaller is None:
            return
        rough = replace(self.likelihood, negligible=_NEGLIGIBLE)
        splits = Moves(rough, smaller, self._rng).splits(k - from_size)
        if len(splits) == k - from_size:
            self.fits[k] = rough.em([smaller.split(splits)], _SHORT_RUN_STEPS, self._rough_tol)

    def _starts_of_smallest_size(self) -> list[Estimate]:
        """One start is enough for one component. A membership may suggest a second."""
        starts = [self._smallest]
        guess = guessed_responsibilities(self.likelihood.sample)
        if guess is not None:
            start = self.likelihood.m_steps(self._smallest, guess, 2)
            if start is not None:
                starts.append(start)
        return starts

    @property
    def _rough_tol(self) -> float:
        return _ROUGH_TOL_PER_ROW * self.likelihood.sample.n

    def _adapted(self, effort: Effort, k: int) -> Effort:
        """The effort, reduced where the steps are costly or the problem is easy."""
        likelihood, sample = self.likelihood, self.likelihood.sample
        share_of_rows = min(1, 2 * _subsample_size(k) / len(sample.repeats))
        is_costly = likelihood.step_cost(k) * share_of_rows > _COSTLY_STEP
        has_one_parameter = len(likelihood.family.shared) == 1  # It has a flag for each parameter.
        if effort is THOROUGH and is_costly:
            # A rough tolerance is enough to find the maximum, since the chosen fit is polished.
            effort = THOROUGH_BUT_COSTLY._replace(tol=QUICK.tol)
        elif effort is MODERATE and is_costly:
            effort = QUICK._replace(split_and_merge=True)
        elif effort is THOROUGH and has_one_parameter and sample.n > _FEW_ROWS:
            effort = THOROUGH_ON_A_LINE
        if effort.is_precise:
            return effort
        return effort._replace(tol=max(effort.tol, self._rough_tol))

    def _maxima(
        self, k: int, effort: Effort, other_fits: OtherFits, target: float
    ) -> list[Estimate]:
        """Steps 1 to 5 on all the rows, or, if those are many, on a subsample first."""
        likelihood, sample, smallest = self.likelihood, self.likelihood.sample, self._smallest
        known = dict(self.fits)
        nearest = self.best(k - 1) or self.best(k) or self.best(k + 1) or smallest
        if k == smallest.k + 1 or effort.n_random_starts:
            # Groups far apart can make the one-component fit degenerate, so its start stands in.
            known[smallest.k] = [self.best(smallest.k) or smallest]

        on_all_rows = _Multistart(likelihood, effort, self._rng, target)
        n_draws = _subsample_size(k)
        if len(sample.repeats) <= 2 * n_draws:
            return on_all_rows.maxima(k, known, other_fits)

        if effort.split_and_merge or k not in self._subsamples:
            self._subsamples[k] = Moves(likelihood, nearest, self._rng).subsample(n_draws)
        subsample = self._subsamples[k]
        coarse = effort._replace(tol=effort.tol * sample.n / n_draws)
        on_subsample = _Multistart(replace(likelihood, sample=subsample.sample), coarse, self._rng)
        found = on_subsample.maxima(k, known, other_fits)
        margin = _UNCERTAIN_DRAWS * subsample.importance_per_draw / 2
        return on_all_rows.confirmed(k, found, margin, known, nearest)


def _subsample_size(k: int) -> int:
    return _DRAWS_PER_COMPONENT * max(_LEAST_SUBSAMPLED_SIZE, k)


@dataclass(frozen=True)
class _Multistart:
    """Steps 1 to 5 of the search, on one sample and with one effort."""

    likelihood: Likelihood
    effort: Effort
    rng: np.random.Generator
    target: float = -np.inf  # A fit with a lower log-likelihood than this will not be chosen.

    def maxima(self, k: int, known: FitsBySize, other_fits: OtherFits) -> list[Estimate]:
        """The local maxima of k components that the known fits lead to, the best first."""
        maxima = self._short_then_long_runs(self._starts(k, known, other_fits))
        if maxima and self.effort.split_and_merge:
            return self._split_and_merge(maxima)
        return maxima

    # Step 1: propose starts.

    def _starts(self, k: int, known: FitsBySize, other_fits: OtherFits) -> list[Estimate]:
        effort = self.effort
        parents = [self._moves(fit) for fit in known.get(k - 1, [])[: effort.n_parents]]
        proposals = []
        for parent in parents:
            proposals += self._with_one_more(parent)
        if known.get(k + 1):
            proposals += self._moves(known[k + 1][0]).deletions(self._n_proposals(k))

        starts = []
        for family, fit in other_fits:
            moves = Moves(replace(self._rough, family=family), fit, self.rng)
            starts += moves.converted_to(self._rough)
        n_short_runs = max(self._affordable(effort.n_short_runs, k), effort.n_long_runs + 1)
        starts += self._screened(proposals, n_short_runs)
        starts += known.get(k, [])[: effort.n_parents]

        # Random starts take their spreads from the largest fit below size k.
        smaller_sizes = [size for size, fits in known.items() if size < k and fits]
        if smaller_sizes:
            moves = parents[0] if parents else self._moves(known[max(smaller_sizes)][0])
            starts += moves.random_starts(k, self._affordable(effort.n_random_starts, k))
        return starts

    def _with_one_more(self, moves: Moves) -> list[Estimate]:
        """The proposals that add a component. An effort without random cuts has only splits."""
        effort, k = self.effort, moves.estimate.k
        n_cuts = self._affordable(effort.n_random_cuts * math.ceil(_FEW_COMPONENTS / k), k)
        splits = moves.splits(self._n_proposals(k), n_cuts)
        proposals = [moves.estimate.split([split]) for split in splits]
        if effort.n_random_cuts:
            proposals += moves.gradient_insertions(_GRADIENT_INSERTIONS)
            proposals += moves.insertions(self._affordable(effort.n_insertions, k))
        return proposals

    # Step 2: screen the proposals.

    def _screened(self, proposals: list[Estimate], most: int) -> list[Estimate]:
        if len(proposals) <= most:
            return proposals
        after = self._rough.em(proposals, _SCREENING_STEPS, 0, ahead=True)
        return list(islice(self._best_first(after, 0), most))

    # Steps 3 and 4: short runs, and long runs from the best of them.

    def _short_then_long_runs(self, starts: list[Estimate]) -> list[Estimate]:
        if not starts:
            return []
        effort = self.effort
        max_lag = effort.max_lag
        if self.likelihood.step_cost(starts[0].k) > CHEAP_STEP:
            max_lag = min(max_lag, _LONG_RUN_MAX_LAG)
        short_runs = self._rough.em(
            starts, _SHORT_RUN_STEPS, effort.tol, ahead=True, target=self.target, max_lag=max_lag
        )
        waiting = self._best_first(short_runs, _SAME_MAXIMUM)
        for _ in range(_MOST_TURNS):
            maxima = self._long_runs(list(islice(waiting, effort.n_long_runs)))
            if maxima:
                return maxima
        return []

    def _long_runs(self, starts: list[Estimate]) -> list[Estimate]:
        tol = self.effort.tol
        if self.effort.is_precise:
            return list(self._best_first(climb(self.likelihood, starts, tol), 0))
        found = self._rough.em(
            starts, _LONG_RUN_STEPS, tol, target=self.target, max_lag=_LONG_RUN_MAX_LAG
        )
        return list(self._best_first(found, 10 * tol))

    # Step 5: split and merge.

    def _split_and_merge(self, maxima: list[Estimate]) -> list[Estimate]:
        tol = self.effort.tol
        while True:
            best_so_far = maxima[0].log_likelihood
            starts = self._rearrangements(maxima[0])
            found = replace(self, target=best_so_far)._short_then_long_runs(starts)
            maxima = ranked(maxima + found, 10 * tol)
            if maxima[0].log_likelihood < best_so_far + 100 * tol + rounding_error(best_so_far):
                return maxima

    def _rearrangements(self, fit: Estimate) -> list[Estimate]:
        """Starts of the same size, in which a component or some rows have moved."""
        moves, k, n_short_runs = self._moves(fit), fit.k, self.effort.n_short_runs
        n_grown = max(2, self._affordable(n_short_runs, k) // 2)
        swaps = []
        for grown in self._screened(self._with_one_more(moves), n_grown):
            # The screening ends with an M step whose result has not been checked.
            if self.likelihood.status(grown) != Status.INVALID:
                # The new component is the first, and deleting it would only undo the move.
                swaps += self._moves(grown).deletions(self._n_proposals(k), first=1)
        starts = self._screened(swaps, n_short_runs // 2)
        starts = starts + self._screened(moves.transfers(), n_short_runs // 4)
        return starts + moves.perturbations(self._affordable(n_short_runs // 3, k))

    # From a subsample back to all the rows.

    def confirmed(
        self, k: int, found: list[Estimate], margin: float, known: FitsBySize, nearest: Estimate
    ) -> list[Estimate]:
        """The maxima on all the rows, from those that were ``found`` on a subsample.

        The subsample cannot resolve differences in log-likelihood below ``margin``. It was drawn
        with the help of ``nearest``, a fit of about this size.
        """
        effort = self.effort
        if self.target > -np.inf and not effort.split_and_merge:
            # One step on all the rows shows whether this size can be chosen at all.
            found = list(self._best_first(self._rough.em(found[:1], 1, 0), 0))
            if found and found[0].log_likelihood < self.target - margin:
                return found
        close = [fit for fit in found if found[0].log_likelihood - fit.log_likelihood < margin]
        maxima = self._long_runs(close[: math.ceil(effort.n_long_runs / 2)])

        is_clear_gain = bool(maxima) and maxima[0].log_likelihood > nearest.log_likelihood + margin
        if is_clear_gain or not effort.split_and_merge:
            return maxima
        # A gain that is too small for the subsample to see takes a small search on all the rows.
        small = THOROUGH_BUT_COSTLY if effort.is_precise else QUICK._replace(tol=effort.tol)
        search = replace(self, effort=small._replace(n_random_starts=0))
        return maxima + search.maxima(k, known | {k: maxima}, ())

    # What the steps have in common.

    @cached_property
    def _rough(self) -> Likelihood:
        """The likelihood with faster, inexact sums. A bounded one is often too flat for that."""
        if self.likelihood.is_bounded:
            return self.likelihood
        return replace(self.likelihood, negligible=_NEGLIGIBLE)

    def _moves(self, fit: Estimate) -> Moves:
        return Moves(self._rough, fit, self.rng)

    def _best_first(self, fits: list[Estimate], tol: float) -> Iterator[Estimate]:
        """The ``ranked`` fits that are not degenerate. Only those that are taken are checked."""
        return (fit for fit in ranked(fits, tol) if not self.likelihood.is_degenerate(fit))

    def _affordable(self, n_starts: int, k: int) -> int:
        """This many starts where a step is cheap, and otherwise as many as cost the same."""
        return min(n_starts, math.ceil(n_starts * CHEAP_STEP / self.likelihood.step_cost(k)))

    def _n_proposals(self, k: int) -> int:
        """How many splits, or how many deletions, are screened."""
        most = 2 * self.effort.n_short_runs
        return most if self.effort.is_exhaustive else max(self._affordable(most, k), 2)


def adds_nothing(larger: Estimate, smaller: Estimate) -> bool:
    """Whether the larger fit is no more likely than the smaller, to a search's precision."""
    error = rounding_error(smaller.log_likelihood)
    return larger.log_likelihood <= smaller.log_likelihood + THOROUGH.tol + error


def best_fits(likelihood: Likelihood) -> Iterator[Estimate]:
    """The fits of 1, 2, ... components, for as long as one more raises the likelihood.

    This takes the place of ``sweep.py`` where every size needs its true maximum: for the bootstrap
    test, and for the table of sizes.
    """
    search = Search(likelihood)
    previous = None
    for k in count(likelihood.smallest.k):
        fit = search.improve(k, THOROUGH)
        if fit is None:
            return
        fit = search.polished(fit)
        if previous is not None and adds_nothing(fit, previous):
            return
        yield fit
        previous = fit
