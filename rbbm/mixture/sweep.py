"""The search over sizes and covariance models, for the candidate that a criterion prefers.

A search of every candidate would take too long, so a ``Sweep`` spends its time on those that may
win. The family names a few *main* models, and the rest are its *secondary* models. A family with no
covariance is its own only model.

1. Grow each main model from one component, until its score has stopped rising.
2. If one or two components have done best although more still gain much, double the size again and
   again. Many separate groups, or a thin curve, pay off only once most of their components are in.
3. The candidates that are *close* to the best pass their fits on: to one size more, to one size
   less, and to the other models. When that brings nothing new, they are searched (``search.py``).
   This goes on until no close candidate has anything left to try, or the budget is spent.
4. Polish the best candidate.

A candidate is close if it is behind by no more than a better start might add. That margin grows
with the model, and by the most that any candidate has yet gained so. A table whose first fits all
hold is then done soon, and a rugged one is explored widely.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rbbm._progress import Report, silent
from rbbm.families import optional
from rbbm.mixture.budget import COMPONENTS_PER_STRIDE, share_in_series, stride
from rbbm.mixture.candidates import Candidate
from rbbm.mixture.climb import TOL
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.limits import has_room_for
from rbbm.mixture.search import Ledger, Search
from rbbm.mixture.standings import DECISIVE, Key, Standings, candidate_of

# A score can dip and rise again, so a main model tries this many sizes past its best.
_PATIENCE = 4
# On noise, further components gain under this share of what the BIC charges for them.
_GAIN_OF_NOISE = 0.5

# A candidate is always close if it is behind by under 5, plus this for each parameter of the best.
_LEAST_MARGIN, _MARGIN_PER_PARAMETER = 5, 0.2
# A model is no longer competitive if it is behind by this share of the best candidate's penalty,
# and by a decisive amount more.
_MOST_DEFICIT = 0.5
# A model may do best at another size, so the best fits of this many models try the next sizes.
_MODELS_AT_OTHER_SIZES = 5
# Near a size at which all models have been tried, only this many of the best get further fits.
_LEADING_MODELS = 7
# Sizes count as near within this factor.
_NEAR = 1.5
# A fit that has gained less than this is the same fit.
_SAME_FIT = 0.1

# The whole sweep gets this many times the budget of its best candidate.
_BUDGETS = 4
# One search of a close candidate gets this share of its budget, or more if there is only one size.
_SHARE_OF_A_SEARCH, _SHARE_IF_SIZE_IS_GIVEN = 0.1, 0.3
# The best candidate is searched until this many searches have brought no gain, the second best
# until one fewer have, and so on down to one.
_SEARCHES_OF_THE_BEST = 3

# With up to this many rows there are few tiles, and ordering them by neighbourhood does not pay.
_FEW_ROWS_TO_ORDER = 512


class Sweep:
    """The choice among the ``sizes``, and among the family's covariance models."""

    def __init__(
        self, likelihood: Likelihood, sizes: range, criterion: str, report: Report
    ) -> None:
        self.sizes = sizes
        self._report = report
        self._is_size_given = len(sizes) == 1
        self._is_bounded = likelihood.is_bounded

        family, sample = likelihood.family, likelihood.sample
        if not self._is_size_given:
            family = optional.for_choice(family)
        main, secondary = optional.variants(family)
        self._is_alone = self._is_size_given and len(main + secondary) == 1
        has_many_tiles = len(sample.repeats) > _FEW_ROWS_TO_ORDER and not self._is_bounded
        # The last climb of a large model orders the rows in its own way, in ``sparse.py``.
        if has_many_tiles and not (self._is_alone and likelihood.is_large(sizes[0])):
            sample = sample.in_neighbourhoods()

        self._ledger = Ledger()
        self._models = [
            Search(Likelihood(model, sample, likelihood.n_threads), self._ledger, self._is_alone)
            for model in main + secondary
        ]
        self._main = self._models[: len(main)]
        self._standings = Standings(self._models, criterion, self._is_size_given)
        # For a source and a recipient, this is the log-likelihood of the last fit passed on.
        self._passed_on: dict[tuple[Key, Key], float] = {}
        self._n_searches = 0
        self._searches_without_gain = Counter[Key]()

    def run(self) -> list[Candidate]:
        """The candidates that are not degenerate, the best first. Only that one is polished."""
        for model in self._main:
            self._search((model, self.sizes[0]))
        if not self._is_size_given:
            self._grow_main_models()
        # A bounded family has one model, each size of which has by now had its search.
        if not (self._is_bounded or self._is_alone):
            for model in self._main:
                self._double_size(model)
            has_changed = True
            while has_changed and self._standings.scores:
                has_changed = any(self._improvements())
        return self._finished()

    # Steps 1 and 2: the main models, at rising sizes.

    def _grow_main_models(self) -> None:
        active, tried = self._main, [self.sizes[0]]
        while active:
            k = tried[-1]
            larger = min(k + (1 if self._is_bounded else stride(k)), self.sizes[-1])
            if larger == k or not self._is_wanted(larger):
                return
            tried.append(larger)
            for model in active:
                has_grown = self._pass_to_size((model, k), larger)
                if self._is_bounded or not has_grown:
                    self._search((model, larger))
            active = [model for model in active if self._should_grow(model, tried)]

    def _should_grow(self, model: Search, tried: list[int]) -> bool:
        of_all = self._standings.scores
        scores = {k: of_all[model, k] for k in tried if (model, k) in of_all}
        if not scores:
            return len(tried) < _PATIENCE

        # It stops when it is well past its own best size.
        k, own_size = tried[-1], max(scores, key=scores.__getitem__)
        own_score, n_past = scores[own_size], len(tried) - 1 - tried.index(own_size)
        has_fallen = n_past >= 2 and scores.get(k, own_score) < own_score - DECISIVE
        if n_past >= _PATIENCE or has_fallen:
            return False

        # Past the best size of all, its recent gain for each size must be enough to catch up.
        _, best_size = max(of_all, key=of_all.__getitem__)
        deficit = self._standings.top_score - own_score
        if k <= best_size or deficit < DECISIVE:
            return True
        recent = [size for size in tried[-_PATIENCE:-1] if size in scores]
        return any(deficit < (own_score - scores[size]) / (k - size) * (k + 1) for size in recent)

    def _double_size(self, model: Search) -> None:
        """Double the model's largest size, for as long as that gains more than noise would."""
        standings = self._standings
        sizes = sorted(k for own, k in standings.scores if own is model)
        if len(sizes) < 2:
            return
        k = sizes[-1]
        smaller = max(size for size in sizes if size <= max(k // 2, sizes[0]))
        while k < self.sizes[-1] and (model, k) in standings.scores:
            before, after = standings.candidates[model, smaller], standings.candidates[model, k]
            gain = after.log_likelihood - before.log_likelihood
            penalty = gain - (after.bic - before.bic)
            _, best_size = standings.ranking()[0]
            has_passed_a_peak = 2 < best_size < k
            if gain < _GAIN_OF_NOISE * penalty or has_passed_a_peak:
                return
            smaller, k = k, min(2 * k, self.sizes[-1])
            if self._is_wanted(k):
                self._record((model, k), model.grown(standings.fits[model, smaller], k))

    # Step 3: the candidates that are close to the best.

    def _improvements(self) -> Iterator[bool]:
        """Try one thing after another, the most promising first, and say whether each was new.

        The caller stops at the first that is, and begins again with the new standings.
        """
        standings = self._standings
        ranking = standings.ranking()
        best, top_score = ranking[0], standings.top_score
        best_model, best_size = best
        n_parameters = best_model.likelihood.family.n_parameters(best_size)
        margin = _LEAST_MARGIN + _MARGIN_PER_PARAMETER * n_parameters + standings.greatest_gain
        close = [key for key in ranking if standings.scores[key] > top_score - margin] or [best]
        best_of_each = self._best_of_competitive_models(ranking)
        leading_models = [model for model, _ in best_of_each[:_LEADING_MODELS]]
        to_resize = best_of_each[:_MODELS_AT_OTHER_SIZES]

        # Once the budget is spent, only the best candidate goes on. It is searched at least once.
        is_unsearched = not self._searches_without_gain
        has_budget = self._ledger.work < _BUDGETS * best_model.work_for(best_size)
        if not has_budget:
            close, to_resize = [best], []

        yield self._pass_to_models(best, leading_models + self._untried_near(best_size))

        # If a main model does best with fewer components than the best candidate, so may others.
        for model, k in to_resize:
            if is_unsearched and model in self._main and k < min(best_size, COMPONENTS_PER_STRIDE):
                yield self._pass_to_models((model, k), self._models)

        # One component says nothing of how the other models do with several.
        if best_size == 1:
            with_several = [(model, k) for model, k in ranking if k > 1]
            if with_several and standings.scores[with_several[0]] > top_score - DECISIVE:
                yield self._pass_to_models(with_several[0], self._models)

        # A model that has taken over from a poorer one may need far fewer components.
        yield self._pass_to_size(best, best_size - 2 * stride(best_size) + 1)

        for model, k in dict.fromkeys(close + to_resize):
            has_grown = self._pass_to_size((model, k), k + 1)
            has_shrunk = self._pass_to_size((model, k), k - 1)
            yield has_grown or has_shrunk
        for key in close:
            if standings.scores[key] > top_score - margin / 2:
                yield self._pass_to_models(key, leading_models)
        if has_budget or is_unsearched:
            yield self._search_one_of(close)

    def _best_of_competitive_models(self, ranking: list[Key]) -> list[Key]:
        """The best candidate of each model that is not too far behind, in their order."""
        best = self._standings.candidates[ranking[0]]
        penalty = best.log_likelihood - best.bic
        least = self._standings.top_score - _MOST_DEFICIT * penalty - DECISIVE
        best_of_each: dict[Search, Key] = {}
        for key in ranking:
            if self._standings.scores[key] > least:
                best_of_each.setdefault(key[0], key)
        return list(best_of_each.values())

    def _untried_near(self, size: int) -> list[Search]:
        tried = {model for model, k in self._standings.tried if size / _NEAR <= k <= size * _NEAR}
        return [model for model in self._models if model not in tried]

    def _search_one_of(self, close: list[Key]) -> bool:
        """Search the candidate that has most searches left, and say whether any had one left."""
        left = {
            key: max(_SEARCHES_OF_THE_BEST - rank, 1) - self._searches_without_gain[key]
            for rank, key in enumerate(close)
        }
        key = max(left, key=left.__getitem__)
        if left[key] <= 0:
            return False
        before = self._standings.scores[key]
        self._search(key)
        has_gained = self._standings.scores.get(key, -math.inf) > before + _SAME_FIT
        # Even a count of 0 is entered, since an empty counter means that none has been searched.
        self._searches_without_gain[key] += 0 if has_gained else 1
        return True

    # Step 4: the result.

    def _finished(self) -> list[Candidate]:
        """The candidates in order, with the best one polished.

        A fit may collapse only when it is polished. Its search is then repeated once at full
        precision, and the ranking is made again.
        """
        standings, repeated = self._standings, set[Key]()
        while standings.scores:
            best, *others = standings.ranking()
            model, k = best
            fit = model.polished(standings.fits[best])
            if fit is not None:
                chosen = candidate_of(model.likelihood, fit)
                return [chosen, *(standings.candidates[key] for key in others)]
            standings.discard(best)
            if best not in repeated and not model.likelihood.is_large(k):
                repeated.add(best)
                self._record(best, replace(model, tol=TOL).best(k))
        return []

    # The three ways for a candidate to get a fit. The first two say whether they had one to try.

    def _pass_to_size(self, source: Key, k: int) -> bool:
        model, own_size = source
        key = model, k
        if not (self._is_wanted(k) and self._take_if_new(source, key)):
            return False
        resized = model.grown if k > own_size else model.shrunk
        self._record(key, resized(self._standings.fits[source], k, self._standings.target(key)))
        return True

    def _pass_to_models(self, source: Key, models: Sequence[Search]) -> bool:
        own, k = source
        others = [model for model in models if model is not own]
        recipients = [model for model in others if self._take_if_new(source, (model, k))]
        if not recipients:
            return False
        fit = self._standings.fits[source]
        on_subsample = own.subsample(k, fit)
        responsibilities = on_subsample.per_row("responsibilities", fit)
        for model in recipients:
            family, key, found = model.likelihood.family, (model, k), None
            if has_room_for(family, k):
                start = replace(on_subsample, family=family).start_from(responsibilities)
                if start is not None:
                    found = model.climbed([start], self._standings.target(key))
            self._record(key, found)
        return True

    def _search(self, key: Key) -> None:
        model, k = key
        if self._is_alone:
            share = 1.0
        elif self._is_bounded:
            share = share_in_series(k)
        else:
            share = _SHARE_IF_SIZE_IS_GIVEN if self._is_size_given else _SHARE_OF_A_SEARCH
        self._record(key, model.best(k, self._standings.fits.get(key), share, self._n_searches))
        self._n_searches += 1

    def _take_if_new(self, source: Key, recipient: Key) -> bool:
        """Whether the source has a fit that is new to the recipient. It is then noted as passed."""
        fit = self._standings.fits.get(source)
        last = self._passed_on.get((source, recipient), -math.inf)
        if fit is None or fit.log_likelihood <= last + _SAME_FIT:
            return False
        self._passed_on[source, recipient] = fit.log_likelihood
        return True

    def _is_wanted(self, k: int) -> bool:
        """Whether k is among the sizes, and the rows can identify so many components."""
        return k in self.sizes and not self._main[0].likelihood.sample.unidentified(k)

    def _record(self, key: Key, found: Estimate | None) -> None:
        model, k = key
        if found and self._is_bounded and not self._is_size_given:
            found = model.polished(found) or found  # Its sizes are told apart by tiny gains.
        elif found and k > model.likelihood.smallest.k:
            found = found._replace(converged=False)  # Its climb was rough.
        self._standings.record(key, found)
        if self._report is not silent:
            name = " ".join(optional.description(model.likelihood.family).values())
            self._report(f"{name}, {k} components")
