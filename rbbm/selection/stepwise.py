"""The number of components, by testing each size against the next."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from rbbm._progress import Report
from rbbm.diagnostics import Message
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.likelihood import Likelihood
from rbbm.selection.bootstrap import Plan, Test, likelihood_ratio_test

# For one more component, and for two where one did not help. The first level is 4% by default, so
# that both together stay under 5%.
PLANS = {
    "auto": (Plan(4, 99, shortcuts=True), Plan(1, 99, shortcuts=True)),
    "bootstrap": (Plan(10, 199, shortcuts=False), Plan(1, 199, shortcuts=False)),
}
_FULL_LEVEL_ROWS = 300  # past these the default level falls as 1/√n, to 1%, since power is ample
_CLEAR_MARGIN = 4.0  # past the BIC's penalty, which alone is near the 99th percentile of chance
_LEAST_LOG_N = 4.0  # on fewer than e⁴ rows that penalty is too small to be safe
# A stray component has a few rows, and a small share of all. Several show that the tails are
# heavier than the family's. Then no size is true and the test would reject each in turn, so the BIC
# with a multiple of its penalty stands in.
_STRAY_ROWS, _STRAY_SHARE, _SEVERAL_STRAYS, _MISFIT_FACTOR = 5, 0.02, 2, 2
# Nor is a size true where step after step passes the test and fails the BIC, as in most surveys.
_MOST_SLIGHT_STEPS = 2


class Fits:
    """The best mixtures of 1, 2, ... components, each found when it is first asked for."""

    def __init__(
        self, likelihood: Likelihood, estimates: Iterable[Estimate], most: int, report: Report
    ) -> None:
        self.likelihood, self.most, self.report = likelihood, most, report
        self.found: list[Estimate] = []
        self._estimates = iter(estimates)

    def of(self, k: int) -> Estimate | None:
        """None past the cap, and where fewer components fit as well."""
        while len(self.found) < min(k, self.most) and (estimate := next(self._estimates, None)):
            self.found.append(estimate)
            self.report(f"{len(self.found)} components")
        return self.found[k - 1] if k <= len(self.found) else None


class Size(NamedTuple):
    k: int
    p_values: dict[int, float]  # of each size that was tested against the one before
    beyond: Message | str | None  # why no more were taken, if the data call for more


@dataclass
class _Steps:
    fits: Fits
    plans: tuple[Plan, Plan]
    p_values: dict[int, float] = field(default_factory=dict)
    misfit: Message | str | None = None
    n_slight: int = 0

    def _gain(self, k: int, larger: int) -> tuple[float, int]:
        """In log-likelihood, and in parameters."""
        estimates, count = self.fits.found, self.fits.likelihood.family.n_parameters
        gain = estimates[larger - 1].log_likelihood - estimates[k - 1].log_likelihood
        return gain, count(larger) - count(k)

    def _is_small(self, k: int) -> bool:
        """Whether k components gain no more over k − 1 than regular parameters do by chance."""
        gain, added = self._gain(k - 1, k)
        return gain < (added + 1) / 2

    def _test(self, k: int, larger: int) -> Test:
        likelihood, plan = self.fits.likelihood, self.plans[larger - k - 1]
        gain, added = self._gain(k, larger)
        penalty = added / 2 * max(math.log(likelihood.sample.n), _LEAST_LOG_N)
        rows = likelihood.sample.n * self.fits.found[larger - 1].weights[:larger]
        strays = (rows < min(_STRAY_ROWS, _STRAY_SHARE * likelihood.sample.n)).sum()
        if plan.shortcuts and strays >= _SEVERAL_STRAYS:
            if penalty < gain <= _MISFIT_FACTOR * penalty:
                self.misfit = self.misfit or (
                    f"a fit of {larger} spends {strays} on a few stray rows each, which suggests "
                    "heavier tails than the family has: only a large gain was trusted"
                )
            return Test(gain > _MISFIT_FACTOR * penalty)
        if plan.shortcuts and gain > penalty + _CLEAR_MARGIN:
            return Test(True)
        if (plan.shortcuts or larger > k + 1) and self._is_small(larger):
            return Test(False)
        if plan.shortcuts:
            share = min(1, math.sqrt(_FULL_LEVEL_ROWS / likelihood.sample.n))
            plan = plan._replace(exceedances=max(1, round(share * plan.exceedances)))
        self.fits.report(f"testing {k} against {larger} components")
        estimates = self.fits.found[k - 1], self.fits.found[larger - 1]
        test = likelihood_ratio_test(likelihood, *estimates, plan)
        if plan.shortcuts and test.significant and gain < penalty:
            self.n_slight += 1
            if self.n_slight > _MOST_SLIGHT_STEPS:
                self.misfit = Message(
                    "size after size gains more than chance and less than the BIC's penalty, so "
                    "the family is slightly wrong and no size is true: {this_criterion} takes "
                    "fewer",
                    name="icl",
                )
                return test._replace(significant=False)
        return test

    def after(self, k: int) -> int | None:
        """The next size that the data call for. One component may not help where two do."""
        self.misfit = None
        for larger in k + 1, k + 2:
            if self.fits.of(larger) is None:
                return None
            test = self._test(k, larger)
            if larger == k + 1 or test.significant:
                self.p_values[larger] = test.p_value
            if test.significant:
                return larger
        return None


def chosen_size(fits: Fits, criterion: str) -> Size:
    """The first size that no test rejects, or else the last one that the data can identify."""
    steps, k = _Steps(fits, PLANS[criterion]), 1
    unidentified, _ = fits.likelihood.sample.unidentified, fits.of(1)
    if fits.most > 1 and (reason := unidentified(2)):
        return Size(1, {}, reason)
    while larger := steps.after(k):
        for size in range(k + 1, larger + 1):
            if reason := unidentified(size):
                return Size(size - 1, steps.p_values, reason)
        k = larger
    return Size(k, steps.p_values, steps.misfit)
