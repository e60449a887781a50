"""From a user's data and settings to a finished fit, whether the rows are held or streamed."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rbbm._progress import Report
from rbbm.families.base import Family
from rbbm.kernels.checks import Array, check_count
from rbbm.kernels.weights import Weights
from rbbm.mixture import choice, limits, nonparametric, refinement
from rbbm.mixture.climb import climb
from rbbm.mixture.gap import Gap, proven_gap
from rbbm.mixture.likelihood import Likelihood, Point
from rbbm.mixture.search import THOROUGH
from rbbm.mixture.stream import Stream
from rbbm.mixture.summary import Errors
from rbbm.mixture.survey import load
from rbbm.mixture.uncertainty import Fit


class Settings(NamedTuple):
    family: Family
    n_components: int | Literal["any"] | None
    max_components: int | None
    criterion: str
    n_threads: int | None

    def checked(self) -> "Settings":
        k, most = self.n_components, self.max_components
        if isinstance(k, str) and k != "any":
            raise ValueError(f"n_components must be a number, None or 'any', not {k!r}")
        if k is not None and k != "any":
            limits.check_components(k := check_count(k, "n_components"))
        most = None if most is None else check_count(most, "max_components")
        if self.criterion not in choice.CRITERIA:
            raise ValueError(f"criterion must be one of {choice.CRITERIA}, not {self.criterion!r}")
        return self._replace(n_components=k, max_components=most)

    @property
    def needs_rows(self) -> str | None:
        """The setting, if any, that cannot do with sums over blocks."""
        if self.n_components == "any":
            return "n_components='any'"
        return None if self.criterion in refinement.CRITERIA else f"criterion={self.criterion!r}"


class Outcome(NamedTuple):
    choice: choice.Choice  # with all the remarks
    kept: Fit  # whose point has any spare components too
    names: tuple[Hashable, ...]
    gap: Gap | None


@dataclass(frozen=True, eq=False)
class _FitOfStream(Fit):
    """It keeps no reference to the data: a sample stands in, and the sandwiches are ready."""

    sandwiches: tuple[Errors, Errors]

    @property
    def observed_repeats(self) -> Array:
        sample = self.likelihood.sample
        return sample.repeats * min(1, len(sample.repeats) / sample.n)

    def sandwich(self, forced: bool = False) -> Errors:
        return self.sandwiches[forced]

    def bootstrap(
        self, reason: str, count: int, level: float, rng: np.random.Generator, report: Report
    ) -> Errors:
        """The sample's own maximum varies as that of all the rows would, about another centre."""
        peaks = climb(self.likelihood, [self.point], THOROUGH.tol)
        near = Fit(self.likelihood, next(iter(peaks), self.point), self.is_maximum, False)
        rows = len(self.likelihood.sample.repeats)
        reason += f"; the resamples have the data's size, but are drawn from {rows:,} of its rows"
        found = near.bootstrap(reason, count, level, rng, report)
        if found.bounds is None:
            return found
        shifted = found.bounds + self.lines.estimates - near.lines.estimates
        return found._replace(bounds=shifted.clip(*self.lines.limits))


def _padded(found: choice.Choice) -> Point:
    point, spare = found.best.point, found.n_spare
    roots = np.insert(point.roots, found.best.k, np.zeros(spare))
    return Point(roots, np.pad(point.theta, ((0, spare), (0, 0)), "edge"))


def fitted(
    settings: Settings,
    X: ArrayLike,
    weights: Weights,
    known: Mapping[str, Any],
    report: Report,
) -> Outcome:
    family, k, most, criterion, n_threads = settings = settings.checked()
    data, gap = load(family, X, weights, known, n_threads, settings.needs_rows), None
    rows = data if isinstance(data, Stream) else data.sample
    if k is None:
        rows.meaning.require_size("the choice of the number of components")
    elif k != "any":
        limits.check_numbers(rows.family, k)
        if len({each.n_parameters(k) for each in chain(*rows.family.variants())}) > 1:
            rows.meaning.require_size("the choice of the covariance model")
    if isinstance(data, Stream):
        assert k != "any"
        found, names = refinement.of_stream(data, k, most, criterion, report), data.part.table.names
    else:
        likelihood, names = Likelihood(data.sample.family, data.sample, n_threads), data.table.names
        if k == "any":
            found, gap = nonparametric.of_any_size(likelihood, most, report)
        elif k is None:
            found = choice.of_best_size(likelihood, most, criterion, report, *data[1:])
        else:
            found = choice.of_size(likelihood, k, criterion, report)
        gap = gap or proven_gap(found.best.likelihood, found.best.point)
    best, point = found.best, _padded(found)
    # In the canonical order, on which the bootstrap's draws depend, and without its caches.
    sample = replace(best.likelihood.sample if isinstance(data, Stream) else data.sample)
    fit = Likelihood(best.family, sample, n_threads), point, best.is_maximum, k == "any"
    kept = Fit(*fit)
    if isinstance(data, Stream):
        on_all = replace(kept, likelihood=best.likelihood)
        kept = _FitOfStream(*fit, (on_all.sandwich(), on_all.sandwich(True)))
        sample = data.sample(data.drawn, len(data.drawn.repeats))
    remarks = [*best.family.remarks(sample.values, sample.repeats, point.theta), *found.remarks]
    return Outcome(found._replace(remarks=remarks), kept, names, gap)
