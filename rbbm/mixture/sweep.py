"""The search over sizes and covariance models, for the candidate that a criterion prefers.

A *candidate* is one model at one size, and its *score* is its criterion, such as the BIC. Larger is
better. A thorough search of every candidate would take too long, so a ``Sweep`` spends its time on
those that may win. The family names a few *main* models, and the rest are its *secondary* models.
A family with no covariance is its own only model.

1. Fit the main models with 1, 2, ... components, until the score has stopped rising.
2. Try the partition into well separated clusters, if there is one (``farthest_first.py``).
3. Fit the secondary models at the best size, starting from the fits of the others. The best of them
   also try the sizes beside it.
4. Search the two best candidates with more effort, and their neighbours in size, until the two
   best have both had that effort.
5. Polish the best candidate.

``search.py`` does the search of each candidate.
"""

import math
from dataclasses import replace
from functools import cached_property

from rbbm._progress import Report
from rbbm.families import optional
from rbbm.mixture.candidates import Candidate
from rbbm.mixture.effort import MINIMAL, MODERATE, QUICK, THOROUGH, Effort
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.farthest_first import separated_clusters
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.moves import Subsample
from rbbm.mixture.neighbourhoods import in_neighbourhoods
from rbbm.mixture.search import CHEAP_STEP, Search, adds_nothing

# A score can dip and rise again, so a main model tries this many sizes past its best.
_PATIENCE = 4
# Larger mixtures have noisier scores, so a main model looks one size further for every 8
# components.
_MAIN_COMPONENTS_PER_EXTRA_SIZE = 8
# A secondary model tries one size past its best, and one further for every 16 components.
_SECONDARY_COMPONENTS_PER_EXTRA_SIZE = 16
# A fall of the score by this much is no dip: the next sizes fall further.
_DECISIVE_FALL = 50
# A component with fewer rows than this is only an outlier or two.
_FEW_ROWS = 2.5
# Enough such components would win on any data, so a candidate may have only this many.
_MOST_OUTLIER_COMPONENTS = 2
# Models often agree on the partition, so a search starts from this many of the best other models.
_OTHER_FITS = 2
# A search with split-and-merge is meant to be final, so it starts from more of them.
_OTHER_FITS_IF_CAREFUL = 6
# Large fits are costly, so past this size only the best main model goes on.
_MOST_FOR_ALL_MAIN_MODELS = 9
# A model that does badly at the best size seldom wins at another, so only this many try others.
_MODELS_AT_OTHER_SIZES = 4
# Sizes are skipped by splitting one component in this many. With more, good splits would compete.
_COMPONENTS_PER_SPLIT = 6
# A quick search may have the order of close candidates wrong, so this many get more effort.
_BEST_CANDIDATES = 2

_Key = tuple[Search, int]
"""A candidate's model, by its search, and its size."""


def _candidate(likelihood: Likelihood, estimate: Estimate) -> Candidate:
    """A regularised fit is judged by its plain likelihood."""
    if not likelihood.is_regularised:
        return Candidate(likelihood, estimate)
    family = optional.regularised(likelihood.family, False) or likelihood.family
    plain = replace(likelihood, family=family)
    estimate = estimate._replace(log_likelihood=plain.e_step(estimate).log_likelihood)
    return Candidate(plain, estimate, is_maximum=False)


def _n_small(likelihood: Likelihood, estimate: Estimate) -> int:
    """The number of components that hold only a row or two."""
    return int((likelihood.sample.n * estimate.weights[: estimate.k] < _FEW_ROWS).sum())


class Sweep:
    """The choice among the ``sizes``. Smaller sizes are fitted on the way to them."""

    def __init__(
        self, likelihood: Likelihood, sizes: range, criterion: str, report: Report
    ) -> None:
        self.sizes = sizes
        self._criterion = criterion
        self._report = report
        self._is_size_given = len(sizes) == 1
        self._least_size = likelihood.smallest.k

        family = likelihood.family
        if not self._is_size_given:
            family = optional.for_choice(family)
        if not likelihood.is_bounded:
            likelihood = replace(likelihood, sample=in_neighbourhoods(likelihood.sample))
        subsamples: dict[int, Subsample] = {}
        main, secondary = optional.variants(family)
        self._main = [Search(replace(likelihood, family=f), subsamples) for f in main]
        self._secondary = [Search(replace(likelihood, family=f), subsamples) for f in secondary]

        # A bounded likelihood is often flat and needs precision, and it has no spurious maxima.
        self._first_effort = THOROUGH if likelihood.is_bounded else QUICK
        self._final_effort = THOROUGH if likelihood.is_bounded or self._is_size_given else MODERATE

        self._efforts: dict[_Key, Effort] = {}  # This has all that were tried, even in vain.
        self._candidates: dict[_Key, Candidate] = {}
        self._scores: dict[_Key, float] = {}

    def run(self) -> list[Candidate]:
        """The candidates that are not degenerate, the best first. Only that one is polished."""
        self._fit_main_models()
        self._try_separated_clusters()
        self._fit_secondary_models()
        if not self._ranking() and self._first_effort is QUICK:
            for search in self._main:
                self._try(search, self.sizes[0], THOROUGH)
        self._confirm_best_candidates()
        ranking = self._ranking()
        if not ranking:
            return []
        return [self._polished(*ranking[0]), *(self._candidates[key] for key in ranking[1:])]

    def largest(self) -> Candidate:
        """After a run, the best candidate of the largest size that has one."""
        search, k = max(self._candidates, key=lambda key: (key[1], self._score(*key)))
        return self._polished(search, k)

    # Step 1: the main models, at rising sizes.

    def _fit_main_models(self) -> None:
        active, k = self._main, self._least_size
        while active:
            for search in active:
                is_costly_detour = k < self.sizes[0] and search.likelihood.step_cost(k) > CHEAP_STEP
                self._try(search, k, QUICK if is_costly_detour else self._first_effort)
            k = self._skip_sizes(active, k)
            tried = range(self._least_size, k + 1)
            patience = _PATIENCE + k // _MAIN_COMPONENTS_PER_EXTRA_SIZE
            active = [search for search in active if self._should_go_on(search, tried, patience)]
            if active and k >= _MOST_FOR_ALL_MAIN_MODELS and not self._is_size_given:
                active = [max(active, key=lambda search: self._score(search, k))]
            k += 1

    def _skip_sizes(self, searches: list[Search], k: int) -> int:
        """On the way to a far larger size, split several components at once. Returns the size."""
        n_splits = min(k // _COMPONENTS_PER_SPLIT, (self.sizes[0] - k) // 2)
        if n_splits < 2 or self._first_effort is not QUICK:
            return k
        larger = k + n_splits
        for search in searches:
            search.skip_to(larger, from_size=k)
        return larger if any(search.best(larger) for search in searches) else k

    def _should_go_on(self, search: Search, tried: range, patience: int) -> bool:
        """Whether a model tries the next size after those ``tried``, which run up or down."""
        k, direction = tried[-1], tried.step
        if self._is_size_given:
            has_fit = (search, k) in self._candidates
            return k < self.sizes[0] and (has_fit or self._first_effort is QUICK)
        if k + direction not in self.sizes or search.likelihood.sample.unidentified(k + direction):
            return False
        scores = {
            size: self._scores[search, size] for size in tried if (search, size) in self._scores
        }
        if not scores:
            return len(tried) < patience

        # It stops when it is well past its own best size.
        own_size = max(scores, key=scores.__getitem__)
        own_score, n_past = scores[own_size], abs(k - own_size)
        has_fallen = n_past >= 2 and scores.get(k, own_score) < own_score - _DECISIVE_FALL
        if n_past >= patience or has_fallen:
            return False

        # It goes on until it is somewhat past the size of the best candidate of all.
        best_search, best_size = self._best_so_far()
        allowed_past = patience if own_score > self._hopeless_score() else min(patience, 1)
        if (k - best_size) * direction < allowed_past or len(tried) == 1:
            return True

        # Beyond that, its recent gain for each size must be enough to catch up in k + 1 more.
        gain_per_size = max(
            (own_score - scores.get(k - direction * back, own_score)) / back
            for back in range(1, min(patience, 3) + 1)
        )
        return self._score(best_search, best_size) - own_score < gain_per_size * (k + 1)

    # Step 2: well separated clusters.

    def _try_separated_clusters(self) -> None:
        """Try them in the secondary model with the fewest parameters, and in the main models."""
        likelihood = self._main[0].likelihood
        if self._is_size_given or likelihood.is_bounded or not self._scores:
            return
        partition = separated_clusters(likelihood.sample, self.sizes[-1])
        if partition is None:
            return
        k = partition.shape[1] - 1 if likelihood.has_noise else partition.shape[1]
        _, best_size = self._best_so_far()
        if k <= self._least_size or k == best_size or likelihood.sample.unidentified(k):
            return
        simplest_first = sorted(self._secondary, key=lambda s: s.likelihood.family.n_parameters(k))
        for search in simplest_first[:1] + self._main:
            estimate = search.add_partition(partition)
            if estimate is not None and estimate.log_likelihood > self._target(search, k):
                self._try(search, k, MINIMAL)

    # Step 3: the secondary models, near the best size.

    def _fit_secondary_models(self) -> None:
        for k in self._promising_sizes():
            # At a large size, the main models that stopped earlier are tried as well.
            models = self._secondary
            if k > _MOST_FOR_ALL_MAIN_MODELS:
                models = self._main + self._secondary
            untried = [search for search in models if (search, k) not in self._efforts]
            for search in untried:
                self._try(search, k, MINIMAL)
            for search in self._best_models_at(k, untried):
                self._try_further_sizes(search, k, direction=1)
                self._try_further_sizes(search, k, direction=-1)

    def _promising_sizes(self) -> list[int]:
        """The best size so far, and any smaller size that is the least of the models' best ones."""
        ranking = self._ranking()
        if not ranking:
            return [self.sizes[0]]
        best_sizes: dict[Search, int] = {}
        for search, k in ranking:
            best_sizes.setdefault(search, k)
        # A model's best size means little if the model stopped there.
        peaks = [k for search, k in best_sizes.items() if (search, k + 1) in self._efforts]
        _, best = ranking[0]
        least = min(peaks, default=best)
        return [best, least] if least < best else [best]

    def _best_models_at(self, k: int, searches: list[Search]) -> list[Search]:
        """Those that do well enough at size k to try other sizes."""
        if self._is_size_given or not self._scores:
            return []
        hopeless = self._hopeless_score()
        close = [search for search in searches if self._score(search, k) > hopeless]
        return sorted(close, key=lambda search: -self._score(search, k))[:_MODELS_AT_OTHER_SIZES]

    def _try_further_sizes(self, search: Search, start: int, direction: int) -> None:
        patience = 1 + start // _SECONDARY_COMPONENTS_PER_EXTRA_SIZE
        k = start + direction
        while (search, k) not in self._efforts:
            if not self._should_go_on(search, range(start, k, direction), patience):
                return
            self._try(search, k, MINIMAL)
            k += direction

    # Steps 4 and 5: more effort for the best candidates.

    def _confirm_best_candidates(self) -> None:
        while True:
            key = self._next_to_confirm()
            if key is None:
                return
            search, k = key
            self._try(search, k, self._final_effort)
            for size in k - 1, k + 1:
                is_confirmed = self._efforts.get((search, size)) is self._final_effort
                if size in self.sizes and not is_confirmed:
                    self._try(search, size, QUICK)

    def _next_to_confirm(self) -> _Key | None:
        """The first of the best candidates that has not had the final effort, and may still win."""
        ranking = self._ranking()
        for key in ranking[:_BEST_CANDIDATES]:
            deficit = self._score(*ranking[0]) - self._score(*key)
            may_win = self._final_effort is THOROUGH or deficit < _DECISIVE_FALL
            if may_win and self._efforts[key] is not self._final_effort:
                return key
        return None

    def _polished(self, search: Search, k: int) -> Candidate:
        return _candidate(search.likelihood, search.polished(search.fits[k][0]))

    # The search of one candidate.

    def _try(self, search: Search, k: int, effort: Effort) -> None:
        """Search one model at one size, and record the result."""
        key = search, k
        estimate = self._searched(search, k, effort)
        self._efforts[key] = effort
        if estimate is not None and self._is_admissible(search, estimate):
            if k > self._least_size and effort is not THOROUGH:
                # A search with less effort may have missed the maximum.
                estimate = estimate._replace(converged=False)
            self._candidates[key] = _candidate(search.likelihood, estimate)
            self._scores[key] = self._candidates[key].score(self._criterion)
        else:
            self._candidates.pop(key, None)
            self._scores.pop(key, None)
        model = " ".join(optional.description(search.likelihood.family).values())
        self._report(f"{model}, {k} components")

    def _searched(self, search: Search, k: int, effort: Effort) -> Estimate | None:
        others = [other for other, size in self._candidates if size == k and other is not search]
        others.sort(key=lambda other: -self._score(other, k))
        if effort.split_and_merge:
            n_others, target = _OTHER_FITS_IF_CAREFUL, -math.inf
        else:
            n_others, target = _OTHER_FITS, self._target(search, k)
        candidates = [self._candidates[other, k] for other in others[:n_others]]
        other_fits = [(candidate.family, candidate.estimate) for candidate in candidates]
        estimate = search.improve(k, effort, other_fits, target)
        if estimate is not None or other_fits:
            return estimate

        # Every fit was degenerate. On the way to a larger size, another model may still get there.
        other_main = (other for other in self._main if other is not search)
        if k < self.sizes[0] and any(other.best(k - 1) for other in other_main):
            return None
        return self._from_regularised_fit(search, k, effort)

    def _from_regularised_fit(self, search: Search, k: int, effort: Effort) -> Estimate | None:
        """A regularised fit cannot collapse, so it leads past sizes at which all the others do."""
        regularised = self._regularised
        if regularised is None or k <= self._least_size:
            return None
        for size in range(self._least_size + 1, k + 1):
            if regularised.best(size) is None:
                regularised.improve(size, QUICK)
        start = regularised.best(k)
        if start is None:
            return None
        return search.improve(k, effort, [(regularised.likelihood.family, start)])

    @cached_property
    def _regularised(self) -> Search | None:
        """A search of the first main model with its variances held off zero, if that differs."""
        likelihood = self._main[0].likelihood
        if likelihood.is_regularised:
            return None
        family = optional.regularised(likelihood.family)
        return None if family is None else Search(replace(likelihood, family=family))

    def _is_admissible(self, search: Search, estimate: Estimate) -> bool:
        """Whether a fit is a candidate: it must beat the size below, and not by mere outliers."""
        likelihood = search.likelihood
        smaller = search.best(estimate.k - 1)
        # A regularised fit is the last resort for a given size, so it need not beat anything.
        is_last_resort = likelihood.is_regularised and self._is_size_given
        if smaller is not None and adds_nothing(estimate, smaller) and not is_last_resort:
            return False
        if likelihood.is_bounded or self._is_size_given or estimate.k == self._least_size:
            return True
        n_outliers = _n_small(likelihood, estimate)
        if self._least_size > 1:
            # A known class of a row or two needs its component, which is then no outlier.
            n_outliers -= _n_small(likelihood, search.best(self._least_size) or likelihood.smallest)
        return n_outliers <= min(_MOST_OUTLIER_COMPONENTS, estimate.k - n_outliers)

    # The scores so far.

    def _score(self, search: Search, k: int) -> float:
        return self._scores.get((search, k), -math.inf)

    def _best_so_far(self) -> _Key:
        return max(self._scores, key=self._scores.__getitem__)

    def _ranking(self) -> list[_Key]:
        """The candidates of the wanted sizes, the best first.

        Many models coincide with one component. Of those, the first that was tried comes first.
        """
        keys = [(search, k) for search, k in self._scores if k in self.sizes]
        return sorted(keys, key=lambda key: (-round(self._scores[key], 4), key[1]))

    def _hopeless_score(self) -> float:
        """The score that is below the best by the best's whole penalty, and a decisive fall."""
        best = self._best_so_far()
        return 2 * self._scores[best] - self._candidates[best].log_likelihood - _DECISIVE_FALL

    def _target(self, search: Search, k: int) -> float:
        """The log-likelihood at which a candidate's BIC would be the best score so far.

        It is −∞ where no run may be cut short for missing it.
        """
        likelihood, sample = search.likelihood, search.likelihood.sample
        if self._is_size_given or self._criterion == "nic":
            return -math.inf
        if likelihood.is_bounded or likelihood.is_regularised:
            return -math.inf
        penalty = likelihood.family.n_parameters(k) / 2 * math.log(sample.n)
        return max(self._scores.values(), default=-math.inf) + penalty - sample.constant
