"""The choice for streamed rows: a search on a sample, and then a contest on all the rows.

A pass is dear, so candidates take a few EM steps side by side on one reading of the rows, and only
those that could still win are climbed. A sample misses small groups and slight ones. So the rows
that the best fit explains worst join it, and further components are proposed from there.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rbbm._progress import Report
from rbbm.diagnostics import Diagnostic, InputError, Message
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.mixture.candidates import Candidate, Choice, Comparison
from rbbm.mixture.climb import newton, ranked, rounding, tidied
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.information import nic
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.moves import Moves
from rbbm.mixture.search import BRISK, Search
from rbbm.mixture.stream import Stream, Streamed, of_each, sums_of_each
from rbbm.mixture.sweep import Sweep
from rbbm.selection import choice
from rbbm.selection.overdispersion import overdispersion

CRITERIA = "auto", "bic", "icl", "nic"
_ENTRANTS, _HEAT_PASSES, _FINALISTS = 12, 3, 2
_TRIAL_STEPS, _FINAL_STEPS = 4, 60  # of Newton's method, for a challenger and for the winner
_EM_PER_NEWTON = 4  # steps, where EM stands in for it
_DEAR_NEWTON = 40  # a square of the parameters over this many times a row's cost favours EM
_TOL = 1e-6  # of the total log-likelihood, which leaves a thousandth of a standard error
_LEAST_GAIN = 1e-3  # by which a challenger is another fit
# What a fit to m of n rows loses on all of them is about p n / 2m. These multiples of that, and of
# the gain of an EM step, bound what a candidate may still gain.
_LOSS_BOUND, _STEP_BOUND = 3, 2
_MOST_ADDED = 10  # components beyond the sample's choice, each of which costs some twenty passes
_SEEDS, _SEED_ROWS = 6, 10  # new components at misfits, and the rows that each starts with
_SAMPLE_STEPS, _SAMPLE_TOL = 100, 0.01
_BLEND = 1e-3  # of each row, shared among all components, which lifts a start off its boundary


@dataclass(frozen=True, eq=False)
class _StreamedCandidate(Candidate):
    """Each number is of all the rows. Unless it has been ``climbed``, its NIC is left out."""

    likelihood: Streamed
    climbed: bool = False

    @property
    def log_likelihood(self) -> float:
        return self.estimate.log_likelihood + self.likelihood.stream.constant

    @cached_property
    def icl(self) -> float:
        return self.bic + float(of_each([(self.likelihood, self.estimate)], _log_certainty)[0])

    @cached_property
    def nic(self) -> float:
        return nic(self.likelihood, self.estimate) if self.climbed and self.is_maximum else math.nan


def _log_certainty(rows: Likelihood, estimate: Estimate) -> list[Any]:
    return [rows.sample.repeats @ np.log(rows.per_row("certainty", estimate))]


def _with_icl(fits: Sequence[_StreamedCandidate]) -> None:
    """One reading of the rows serves them all."""
    if fits := [fit for fit in fits if "icl" not in vars(fit)]:
        sums = of_each([(fit.likelihood, fit.estimate) for fit in fits], _log_certainty)
        for fit, logs in zip(fits, sums, strict=True):
            vars(fit)["icl"] = fit.bic + float(logs)


class _Entry(NamedTuple):
    """A point under the likelihood that is climbed, which may be a regularised one."""

    likelihood: Streamed
    estimate: Estimate
    hope: float = math.inf  # what it may still gain


class _Contest:
    def __init__(self, stream: Stream, criterion: str, is_fixed: bool, report: Report) -> None:
        self._stream, self._criterion, self._report = stream, criterion, report
        self._is_fixed, self._drawn = is_fixed, stream.drawn
        self._sample = stream.sample(stream.drawn, stream.n)
        self._rng = np.random.default_rng(0)
        self._fits: dict[tuple[Any, ...], _StreamedCandidate] = {}

    def _entry(self, family: Family, estimate: Estimate) -> _Entry:
        likelihood = Streamed(family, self._sample, self._stream.n_threads, stream=self._stream)
        return _Entry(likelihood, estimate._replace(converged=False))

    def _on_sample(self, family: Family) -> Likelihood:
        return Likelihood(family, self._sample, self._stream.n_threads)

    def _loss(self, n_parameters: int) -> float:
        return _LOSS_BOUND * n_parameters * self._stream.n / (2 * len(self._stream.drawn.repeats))

    def _score(self, fit: _StreamedCandidate) -> float:
        if self._is_fixed and optional.is_bounded(
            fit.family
        ):  # where a smaller size only stands in
            return fit.log_likelihood
        if self._criterion == "nic" and not fit.climbed:
            return fit.log_likelihood - fit.family.n_parameters(fit.k)
        return fit.score(self._criterion)

    def _judged(self, entries: Sequence[_Entry], climbed: bool = False) -> list[_StreamedCandidate]:
        """A regularised fit is judged by its plain likelihood."""
        fits = [
            _StreamedCandidate(entry.likelihood, entry.estimate, True, climbed) for entry in entries
        ]
        if ridged := [i for i, fit in enumerate(fits) if optional.is_regularised(fit.family)]:
            families = (
                optional.regularised(fits[i].family, False) or fits[i].family for i in ridged
            )
            plain = [
                self._entry(f, fits[i].estimate)[:2] for f, i in zip(families, ridged, strict=True)
            ]
            for i, (rows, _), sums in zip(ridged, plain, sums_of_each(plain), strict=True):
                fits[i] = _StreamedCandidate(
                    rows, fits[i].estimate._replace(log_likelihood=sums[0]), False
                )
        if self._criterion == "icl":
            _with_icl(fits)
        for fit in fits:
            known = self._fits.setdefault(
                key := (*optional.description(fit.family).values(), fit.k), fit
            )
            if fit.estimate.log_likelihood >= known.estimate.log_likelihood - rounding(
                known.estimate.log_likelihood
            ):
                self._fits[key] = fit
        return fits

    def _heats(self, entries: Sequence[_Entry]) -> list[_Entry]:
        """After EM steps on all the rows, with their heights there. Some may degenerate."""
        running, done = dict(enumerate(entries)), dict[int, _Entry]()
        for turn in range(_HEAT_PASSES):
            if not running:
                break
            self._report(f"{len(running)} candidates on all the rows")
            each = sums_of_each([entry[:2] for entry in running.values()])
            highest = max(sums[0] for sums in each)
            for (i, (rows, estimate, _)), sums in zip(list(running.items()), each, strict=True):
                loss = self._loss(rows.family.n_parameters(estimate.k))
                gain = abs(sums[0] - done[i].estimate.log_likelihood) if turn else loss
                done[i] = _Entry(
                    rows, estimate._replace(log_likelihood=sums[0]), _STEP_BOUND * gain
                )
                if (after := rows.maximised(estimate, sums)) is None:
                    del running[i], done[i]
                elif turn and sums[0] + done[i].hope + loss < highest:
                    del running[i]
                else:
                    running[i] = _Entry(rows, after)
        return list(done.values())

    def _climbed(self, entry: _Entry, n_steps: int, rival: float = -math.inf) -> _Entry:
        rows, estimate, _ = entry
        self._report(f"{(k := estimate.k)} components on all the rows")
        is_dear = rows.family.n_parameters(k) ** 2 > _DEAR_NEWTON * rows.row_cost(k)
        if (is_dear or optional.is_regularised(rows.family)) and not estimate.converged:
            estimate = next(iter(rows.em([estimate], _EM_PER_NEWTON * n_steps, _TOL)), estimate)
        if not estimate.converged and not (is_dear and math.isfinite(rival)):
            estimate = newton(rows, estimate, _TOL, rival, n_steps)
        return entry if rows.degenerate(estimate) else _Entry(rows, estimate, 0)

    def start(self, whole: Family, found: Sequence[Candidate]) -> bool:
        """From the sample's fits of the variants of ``whole``, of which the first leads until
        another beats it. Returns whether any of them is sound on all the rows.
        """
        self._variants = [family for families in optional.variants(whole) for family in families]
        entries = []
        for fit in found[:_ENTRANTS]:
            family = next(
                f
                for f in self._variants
                if optional.description(f) == optional.description(fit.family)
            )
            entries.append(self._entry(family, _lifted(self._on_sample(family), fit.estimate)))
        if not (field := self._heats(entries)):
            return False
        self._best = self._climbed(field[0], _FINAL_STEPS)
        self.best = self._judged([self._best], True)[0]
        self._challenge(
            field[1:], self._best.estimate.log_likelihood - field[0].estimate.log_likelihood
        )
        return True

    def _challenge(self, field: Sequence[_Entry], hope: float, most: int = _FINALISTS) -> bool:
        """Whether one of them takes the lead, given what each may gain beyond its own ``hope``."""
        scores, first = [self._score(fit) for fit in self._judged(field)], self.best
        for score, entry in sorted(zip(scores, field, strict=True), key=lambda x: -x[0])[:most]:
            if (behind := self._score(self.best) + _LEAST_GAIN - score) > entry.hope + hope:
                continue
            entry = self._climbed(entry, _TRIAL_STEPS, entry.estimate.log_likelihood + behind)
            fit = self._judged([entry], entry.estimate.converged or self._criterion == "nic")[0]
            if self._score(fit) > self._score(self.best) + _LEAST_GAIN:
                self._best, self.best = entry, fit
        return self.best is not first

    def _seeded(self) -> list[Estimate]:
        """The best fit with a light component among the rows that it explains worst."""
        (rows, estimate, _), stream = self._best, self._stream
        misfits = stream.misfits(rows.family, estimate, rows.row_cost(self.best.k))
        self._drawn = misfits.completed_by(self._drawn)
        self._sample = stream.sample(self._drawn, stream.n)
        near = self._on_sample(rows.family)
        worst = replace(near, sample=stream.sample(misfits, float(misfits.repeats.sum())))
        seeds = Moves(worst, estimate, self._rng).insertions(_SEEDS)
        starts = [estimate.joined(seed.theta[:1], _SEED_ROWS / stream.n) for seed in seeds]
        found = ranked(near.em(starts, _SAMPLE_STEPS, _SAMPLE_TOL), 100 * _SAMPLE_TOL)
        return [estimate.joined(each.theta[:1], each.weights[0]) for each in found]

    def _adopted(self, family: Family) -> list[Estimate]:
        """The best fit's grouping in a variant of its family, at the maximum on the sample."""
        moves = Moves(self._on_sample(self._best.likelihood.family), self._best.estimate, self._rng)
        near = self._on_sample(family)
        return near.em(moves.adopted_by(near), _SAMPLE_STEPS, _SAMPLE_TOL)

    def _grow(self) -> bool:
        """Whether one more component takes the lead."""
        family, freest, k = self._best.likelihood.family, self._variants[0], self.best.k
        entries = [self._entry(family, estimate) for estimate in self._seeded()]
        for variant in [family] if family == freest else [family, freest]:
            search = Search(self._on_sample(variant))
            search.fits[k] = self._adopted(variant)
            entries += [self._entry(variant, p) for p in [search.improve(k + 1, BRISK)] if p]
        return self._challenge(self._heats(entries), self._loss(family.n_parameters(k + 1)), 1)

    def _swap(self) -> bool:
        """Whether a component does better among the misfits."""
        family, k, seeded = self._best.likelihood.family, self.best.k, self._seeded()
        near = self._on_sample(family)
        level = max(
            (estimate.log_likelihood for estimate in self._adopted(family)), default=-math.inf
        )
        starts = [start for estimate in seeded for start in estimate.removals()[1:]]
        starts = ranked(near.em(starts, 2, 0), 0)[:_SEEDS]
        found = ranked(near.em(starts, _SAMPLE_STEPS, _SAMPLE_TOL), 100 * _SAMPLE_TOL)
        loss = self._loss(family.n_parameters(k))
        close = [
            p
            for p in found
            if p.log_likelihood > level - loss and abs(p.log_likelihood - level) > 1
        ]
        return self._challenge(self._heats([self._entry(family, p) for p in close]), loss / k, 1)

    def _prune(self) -> bool:
        """Whether the fit does better without a component that later ones have made spare."""
        family, k = self._best.likelihood.family, self.best.k
        near = self._on_sample(family)
        starts = ranked(near.em(self._best.estimate.removals(), 2, 0), 0)[:_SEEDS]
        found = ranked(near.em(starts, _SAMPLE_STEPS, _SAMPLE_TOL), 100 * _SAMPLE_TOL)
        entries = [self._entry(family, estimate) for estimate in found]
        return self._challenge(self._heats(entries), self._loss(family.n_parameters(k - 1)))

    def _vary(self) -> None:
        others = [family for family in self._variants if family != self._best.likelihood.family]
        entries = [self._entry(family, p) for family in others for p in self._adopted(family)]
        self._challenge(self._heats(entries), self._loss(1))

    def improve(self, most: int) -> str | None:
        """Add components, up to ``most``, or move them. Returns why it stopped, if it had to."""
        first, beyond = self.best, None
        for _ in range(_MOST_ADDED):
            if (k := self.best.k) == most:
                has_changed = k > 1 and self._swap()
            elif not self._is_fixed and (beyond := self._sample.unidentified(k + 1)):
                break
            else:
                has_changed = self._grow()
            if not has_changed:
                break
        else:
            beyond = f"at most {_MOST_ADDED} are added to those that a sample of the rows shows"
        if self.best is not first:
            while not self._is_fixed and self.best.k > 2 and self._prune():
                pass
            self._vary()
        return beyond

    def finish(self) -> tuple[_StreamedCandidate, Comparison]:
        entry = self._climbed(self._best, _FINAL_STEPS)
        rows = replace(entry.likelihood, sample=self._sample)
        best = self._judged([_Entry(rows, tidied(rows, entry.estimate))], True)[0]
        same = optional.description(best.family), best.k
        others = [
            fit
            for fit in self._fits.values()
            if (optional.description(fit.family), fit.k) != same
            and (fit.k == best.k or not self._is_fixed)
        ]
        _with_icl(fits := [best, *sorted(others, key=lambda fit: -self._score(fit))])
        return best, Comparison(self._criterion, tuple(fit.row(fit is best) for fit in fits))


def _lifted(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    """Off any boundary: what a sample never shows, all the rows may."""
    if not optional.has_zeros(likelihood.family, estimate.theta):
        return estimate
    given = likelihood.per_row("responsibilities", estimate)
    return (
        likelihood.stepped(estimate, 1, given + _BLEND * (1 / len(estimate.roots) - given))
        or estimate
    )


def of_stream(
    stream: Stream, k: int | None, most: int | None, criterion: str, report: Report
) -> Choice:
    """The best of the family's variants with k components, or else with up to ``most``."""
    criterion, most = criterion.replace("auto", "bic"), k or most or choice.USUAL_MOST
    sample = stream.sample(stream.drawn, min(len(stream.drawn.repeats), stream.n))
    own = Likelihood(stream.family, sample, stream.n_threads)
    least = k or own.smallest.k
    found = Sweep(own, range(least, most + 1), criterion, report).run()
    if not found and own.is_bounded:  # The sample has no use for k components.
        found = [choice.of_size(own, least, criterion, report).best]
    contest, diagnostics = _Contest(stream, criterion, bool(k), report), list[Diagnostic]()
    if not contest.start(stream.family if k else optional.for_choice(stream.family), found):
        regularised = choice.regularised_choice(own, most := least, report)
        found, diagnostics = [regularised.best], list(regularised.diagnostics)
        if not contest.start(optional.regularised(stream.family) or stream.family, found):
            raise InputError(f"every fit of {most} component(s) is degenerate: take fewer")
    beyond = contest.improve(most)
    best, comparison = contest.finish()
    if k:
        diagnostics += choice.doubts_of_given_size(sample, k, best.k)
        return Choice(best, comparison, diagnostics, k - best.k)
    for doubt in overdispersion(found):
        rows = len(stream.drawn.repeats)
        message = Message("on a sample of {rows:,} rows, {doubt}", rows=rows, doubt=doubt.message)
        diagnostics.append(replace(doubt, message=message))
    diagnostics += choice.doubts_of_chosen_size(sample, best.k, most, beyond)
    return Choice(best, comparison, diagnostics)
