"""The best fit so far of each model at each size, and their order by a criterion.

A *candidate* is such a fit, unless it is inadmissible. Its *score* is its criterion, such as the
BIC. Larger is better.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from rbbm.families import optional
from rbbm.mixture.candidates import Candidate, bic_penalty
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.search import Search
from rbbm.mixture.series import adds_nothing

# A score that is this far below another is decisively worse.
DECISIVE = 50
# A component with fewer rows than this is only an outlier or two.
_FEW_ROWS = 2.5
# Enough such components would win on any data, so a candidate may have only this many.
_MOST_OUTLIER_COMPONENTS = 2

Key = tuple[Search, int]
"""A model, by its search, and a size."""


def candidate_of(likelihood: Likelihood, estimate: Estimate) -> Candidate:
    """A regularised fit is judged by its plain likelihood."""
    if not likelihood.is_regularised:
        return Candidate(likelihood, estimate)
    family = optional.regularised(likelihood.family, False) or likelihood.family
    plain = replace(likelihood, family=family)
    estimate = estimate._replace(log_likelihood=plain.log_likelihood(estimate))
    return Candidate(plain, estimate, is_maximum=False)


def _n_small(likelihood: Likelihood, estimate: Estimate) -> int:
    """The number of components that hold only a row or two."""
    return int((likelihood.sample.n * estimate.weights[: estimate.k] < _FEW_ROWS).sum())


class Standings:
    """``fits`` has every fit that was found, and ``candidates`` and ``scores`` the admissible."""

    def __init__(self, models: Sequence[Search], criterion: str, is_size_given: bool) -> None:
        self._places = {model: place for place, model in enumerate(models)}
        self._criterion = criterion
        self._is_size_given = is_size_given
        self.tried: set[Key] = set()  # This includes those whose fits all degenerated.
        self.fits: dict[Key, Estimate] = {}
        self.candidates: dict[Key, Candidate] = {}
        self.scores: dict[Key, float] = {}
        self.greatest_gain = 0.0  # The most that a better start has added to a score near the top.

    def record(self, key: Key, found: Estimate | None) -> None:
        """Keep the fit if it is the best of its model and size."""
        self.tried.add(key)
        known = self.fits.get(key)
        if found is None or (known and known.log_likelihood >= found.log_likelihood):
            return
        before = self.scores.get(key, -math.inf)
        was_near_top = before > self.top_score - DECISIVE
        self.discard(key)
        self.fits[key] = found
        model, _ = key
        if self._is_admissible(model, found):
            self.candidates[key] = candidate_of(model.likelihood, found)
            self.scores[key] = self.candidates[key].score(self._criterion)
            if was_near_top:
                self.greatest_gain = max(self.greatest_gain, self.scores[key] - before)

    def discard(self, key: Key) -> None:
        for each in self.fits, self.candidates, self.scores:
            each.pop(key, None)

    @property
    def top_score(self) -> float:
        return max(self.scores.values(), default=-math.inf)

    def ranking(self) -> list[Key]:
        """The candidates, the best first.

        Many models coincide at one component. Scores are rounded so that those tie, and a tie goes
        to the smaller size, and then to the model that the family lists first.
        """

        def rank(key: Key) -> tuple[float, int, int]:
            model, k = key
            return -round(self.scores[key], 4), k, self._places[model]

        return sorted(self.scores, key=rank)

    def target(self, key: Key) -> float:
        """The log-likelihood at which a fit's BIC would be the top score.

        It is −∞ where no climb may be given up for missing it.
        """
        model, k = key
        likelihood = model.likelihood
        if self._criterion == "nic" or likelihood.is_bounded or likelihood.is_regularised:
            return -math.inf
        return self.top_score + bic_penalty(likelihood, k) - likelihood.sample.constant

    def _is_admissible(self, model: Search, estimate: Estimate) -> bool:
        """Whether a fit beats the size below, and has few components that are only outliers."""
        likelihood, least_size = model.likelihood, model.likelihood.smallest.k
        smaller = self.fits.get((model, estimate.k - 1))
        if smaller is not None and adds_nothing(estimate, smaller):
            return False
        if likelihood.is_bounded or self._is_size_given or estimate.k == least_size:
            return True
        n_outliers = _n_small(likelihood, estimate)
        if least_size > 1:
            # A known class of a row or two needs its component, which is then no outlier.
            n_outliers -= _n_small(likelihood, model.smallest or likelihood.smallest)
        return n_outliers <= min(_MOST_OUTLIER_COMPONENTS, estimate.k - n_outliers)
