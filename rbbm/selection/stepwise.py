"""The number of components, by testing each size against the next.

Starting from k = 1, the fit of k components is tested against that of k + 1, and, if that does not
reject it, against that of k + 2. The first size that neither test rejects is chosen. The test is
the parametric bootstrap of ``bootstrap.py``.

The criterion "bootstrap" is just that. The default, "auto", takes *shortcuts*: it decides without
replicates where the gain in log-likelihood is plainly large or plainly small, and it asks for more
where the data show that no mixture of the family is true.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rbbm._progress import Report
from rbbm.diagnostics import Message
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.selection.bootstrap import StoppingRule, TestResult, likelihood_ratio_test

# Each criterion has a rule for one more component, and one for two more. The first level is 4% by
# default, so that both together stay under 5%.
STOPPING_RULES = {
    "auto": (StoppingRule(4, 99, shortcuts=True), StoppingRule(1, 99, shortcuts=True)),
    "bootstrap": (StoppingRule(10, 199, shortcuts=False), StoppingRule(1, 199, shortcuts=False)),
}
# Past this many rows power is ample, so the default level falls as 1/√n, down to 1%.
_FULL_LEVEL_ROWS = 300
# The BIC's penalty is near the 99th percentile of chance, so a gain this far past it needs no test.
_CLEAR_MARGIN = 4.0
# On few rows that penalty is too small to be safe, so log n counts as at least this.
_LEAST_LOG_N = 4.0
# A component with fewer rows than this may hold only outliers.
_OUTLIER_ROWS = 5
# In a small table that many rows can be a group, so they must also be under this share of all.
_OUTLIER_SHARE = 0.02
# This many components of outliers show that the tails are heavier than the family's.
_SEVERAL_OUTLIERS = 2
# Then no size is true, and the test would reject each in turn. So the BIC stands in for it, with
# its penalty multiplied by this.
_HEAVY_TAIL_FACTOR = 2
# Nor is any size true if more steps than this pass the test and fail the BIC, as in most surveys.
_MOST_SLIGHT_STEPS = 2


class FitSequence:
    """The best mixtures of 1, 2, ... components, each found when it is first asked for."""

    def __init__(
        self, likelihood: Likelihood, estimates: Iterable[Estimate], most: int, report: Report
    ) -> None:
        self.likelihood = likelihood
        self.most = most
        self.report = report
        self.found: list[Estimate] = []
        self._estimates = iter(estimates)

    def of(self, k: int) -> Estimate | None:
        """The fit of k components. It is None past ``most``, and where fewer fit as well."""
        while len(self.found) < min(k, self.most):
            estimate = next(self._estimates, None)
            if estimate is None:
                break
            self.found.append(estimate)
            self.report(f"{len(self.found)} components")
        return self.found[k - 1] if k <= len(self.found) else None


class ChosenSize(NamedTuple):
    k: int
    p_values: dict[int, float]  # For each size that was tested, against the last one accepted.
    why_no_more: Message | str | None  # The reason, if the data call for more components.


def chosen_size(fits: FitSequence, criterion: str) -> ChosenSize:
    """The first size that no test rejects, or else the last one that the data can identify."""
    fits.of(1)  # The caller needs this fit even if nothing is tested.
    unidentified = fits.likelihood.sample.unidentified
    if fits.most > 1 and unidentified(2):
        return ChosenSize(1, {}, unidentified(2))
    tests = _SuccessiveTests(fits, STOPPING_RULES[criterion])
    k = 1
    while True:
        larger = tests.next_size(k)
        if larger is None:
            return ChosenSize(k, tests.p_values, tests.misspecification)
        for size in range(k + 1, larger + 1):
            if unidentified(size):
                return ChosenSize(size - 1, tests.p_values, unidentified(size))
        k = larger


@dataclass
class _SuccessiveTests:
    fits: FitSequence
    rules: tuple[StoppingRule, StoppingRule]
    p_values: dict[int, float] = field(default_factory=dict)
    misspecification: Message | str | None = None  # A sign, at the last size, that none is true.
    n_slight_steps: int = 0  # The steps that have passed the test and failed the BIC.

    def next_size(self, k: int) -> int | None:
        """The next size that the data call for. One component may not help where two do."""
        self.misspecification = None
        for larger, rule in zip((k + 1, k + 2), self.rules, strict=True):
            if self.fits.of(larger) is None:
                return None
            if rule.shortcuts:
                result = self._test_with_shortcuts(k, larger, rule)
            elif larger == k + 2 and self._gains_little(larger):
                result = TestResult(significant=False)
            else:
                result = self._bootstrap(k, larger, rule)
            if larger == k + 1 or result.significant:
                self.p_values[larger] = result.p_value
            if result.significant:
                return larger
        return None

    def _gain(self, k: int, larger: int) -> tuple[float, int]:
        """What the larger size adds, in log-likelihood and in parameters."""
        found, family = self.fits.found, self.fits.likelihood.family
        gain = found[larger - 1].log_likelihood - found[k - 1].log_likelihood
        return gain, family.n_parameters(larger) - family.n_parameters(k)

    def _gains_little(self, k: int) -> bool:
        """Whether k components gain no more over k − 1 than regular parameters do by chance."""
        gain, n_added = self._gain(k - 1, k)
        return gain < (n_added + 1) / 2

    def _bootstrap(self, k: int, larger: int, rule: StoppingRule) -> TestResult:
        self.fits.report(f"testing {k} against {larger} components")
        found = self.fits.found
        return likelihood_ratio_test(self.fits.likelihood, found[k - 1], found[larger - 1], rule)

    def _test_with_shortcuts(self, k: int, larger: int, rule: StoppingRule) -> TestResult:
        n = self.fits.likelihood.sample.n
        gain, n_added = self._gain(k, larger)
        penalty = n_added / 2 * max(math.log(n), _LEAST_LOG_N)

        expected_rows = n * self.fits.found[larger - 1].weights[:larger]
        n_outliers = (expected_rows < min(_OUTLIER_ROWS, _OUTLIER_SHARE * n)).sum()
        if n_outliers >= _SEVERAL_OUTLIERS:
            if penalty < gain <= _HEAVY_TAIL_FACTOR * penalty and not self.misspecification:
                self.misspecification = (
                    f"a fit of {larger} spends {n_outliers} on a few stray rows each, which "
                    "suggests heavier tails than the family has: only a large gain was trusted"
                )
            return TestResult(significant=gain > _HEAVY_TAIL_FACTOR * penalty)
        if gain > penalty + _CLEAR_MARGIN:
            return TestResult(significant=True)
        if self._gains_little(larger):
            return TestResult(significant=False)

        share_of_level = min(1, math.sqrt(_FULL_LEVEL_ROWS / n))
        rule = rule._replace(exceedances=max(1, round(share_of_level * rule.exceedances)))
        result = self._bootstrap(k, larger, rule)
        if result.significant and gain < penalty:
            self.n_slight_steps += 1
            if self.n_slight_steps > _MOST_SLIGHT_STEPS:
                self.misspecification = Message(
                    "size after size gains more than chance and less than the BIC's penalty, so "
                    "the family is slightly wrong and no size is true: {this_criterion} takes "
                    "fewer",
                    name="icl",
                )
                return result._replace(significant=False)
        return result
