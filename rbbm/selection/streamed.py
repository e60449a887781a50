"""The choice of a mixture for rows that are too many to hold.

A pass over all the rows is costly, so most of the work is done on a sample:

1. Search the sample in the usual way (``mixture/sweep.py``).
2. Give its best candidates a few EM steps on all the rows, side by side on one reading of them.
   Climb the first to its maximum, and then those others that could still beat it.
3. A sample misses small groups and slight ones. So add the rows that the best fit explains worst to
   the sample, and propose one more component from there. At the largest size that is allowed, move
   a component instead. Repeat this for as long as the criterion rises.
4. If the best fit has changed, try it with fewer components, and with other covariance models.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rbbm._progress import Report, silent
from rbbm.diagnostics import Diagnostic, InputError, Message
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.mixture.budget import sampling_loss
from rbbm.mixture.candidates import Candidate, Choice, Comparison
from rbbm.mixture.climb import (
    lifted_off_boundary,
    newton,
    onto_boundary,
    ranked,
    rounding_error,
    sorted_components,
)
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.information import nic
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.search import Search
from rbbm.mixture.stream import Stream, StreamedLikelihood, e_steps, totals_of_each
from rbbm.mixture.subsample import surprisal_of, systematic_sample
from rbbm.mixture.sweep import Sweep
from rbbm.selection import choice
from rbbm.selection.overdispersion import overdispersion

# The other criteria need more than sums over blocks of rows.
CRITERIA = "auto", "bic", "icl", "nic"

# Each candidate adds to the cost of a pass, so only this many go on to all the rows.
_MOST_CANDIDATES = 12
# A short run has this many passes, which show both its log-likelihood and how fast that rises.
_SHORT_RUN_PASSES = 3
# A climb takes passes of its own, so at most this many short runs are climbed in one comparison.
_MOST_CLIMBED = 2
# A few steps of Newton's method show whether a candidate beats the best so far.
_TRIAL_STEPS = 4
# The best fit gets this many, which is enough to converge.
_FINAL_STEPS = 60
# Where EM stands in for Newton's method, it gets this many steps for each of those.
_EM_PER_NEWTON = 4
# EM stands in where the square of the parameters is over this many times a row's cost in EM.
_COSTLY_NEWTON = 40
# This tolerance in the total log-likelihood leaves an error of a thousandth of a standard error.
_TOL = 1e-6
# A candidate that gains less than this over the best so far is the same fit.
_LEAST_GAIN = 1e-3
# A short run is taken to have at most this multiple of its last step's gain still to come.
_STEP_BOUND = 2
# Each component beyond the sample's choice costs some twenty passes, so they are limited.
_MOST_ADDED = 10
# Only about this many proposals of one kind are run on the sample, since the best will do.
_PROPOSALS = 6
# A new component is meant for a small group, so it starts with the weight of this many rows.
_NEW_COMPONENT_ROWS = 10
# A fit to the sample is only a start for all the rows, so it stops after this many steps.
_SAMPLE_STEPS = 100
# For the same reason, it has this loose tolerance.
_SAMPLE_TOL = 0.01


def of_stream(
    stream: Stream, k: int | None, most: int | None, criterion: str, report: Report
) -> Choice:
    """The best of the family's covariance models with k components, or else with up to ``most``."""
    if criterion == "auto":
        criterion = "bic"
    most = k or most or choice.USUAL_MOST
    n_drawn = len(stream.drawn.repeats)
    sample = stream.sample(stream.drawn, min(n_drawn, stream.n))
    on_sample = Likelihood(stream.family, sample, stream.n_threads)
    least = k or on_sample.smallest.k
    if k and on_sample.is_bounded:  # The sample may have no use for k components.
        found = [choice.of_size(on_sample, k, criterion, report).best]
    else:
        found = Sweep(on_sample, range(least, most + 1), criterion, report).run()

    search = _StreamedSearch(stream, criterion, bool(k), report)
    diagnostics: list[Diagnostic] = []
    if not search.start(stream.family if k else optional.for_choice(stream.family), found):
        most = least
        regularised = choice.regularised_choice(on_sample, least, report)
        found, diagnostics = [regularised.best], list(regularised.diagnostics)
        if not search.start(optional.regularised(stream.family) or stream.family, found):
            raise InputError(f"every fit of {least} component(s) is degenerate: take fewer")
    why_no_more = search.improve(most)
    best, comparison = search.finish()

    if k:
        diagnostics += choice.doubts_of_given_size(sample, k, best.k)
        return Choice(best, comparison, diagnostics, k - best.k)
    for doubt in overdispersion(found):
        message = Message(
            "on a sample of {rows:,} rows, {doubt}", rows=n_drawn, doubt=doubt.message
        )
        diagnostics.append(replace(doubt, message=message))
    diagnostics += choice.doubts_of_chosen_size(sample, best.k, most, why_no_more)
    return Choice(best, comparison, diagnostics)


def climbed(
    stream: Stream, starts: Sequence[tuple[Family, Estimate]], criterion: str
) -> Choice | None:
    """Step 2 alone, from these starts of one size. Returns None if they all degenerate."""
    sample = stream.sample(stream.drawn, stream.n)
    found = []
    for family, start in starts:
        on_sample = Likelihood(family, sample, stream.n_threads)
        found.append(
            Candidate(on_sample, start._replace(log_likelihood=on_sample.log_likelihood(start)))
        )
    found.sort(key=lambda candidate: -candidate.bic)
    search = _StreamedSearch(stream, criterion, True, silent)
    if not search.start(stream.family, found):
        return None
    return Choice(*search.finish(keep_order=True))


@dataclass(frozen=True, eq=False)
class _StreamedCandidate(Candidate):
    """Each number is of all the rows. Unless it has been ``climbed``, its NIC is left out."""

    likelihood: StreamedLikelihood
    climbed: bool = False

    @property
    def log_likelihood(self) -> float:
        return self.estimate.log_likelihood + self.likelihood.stream.constant

    @cached_property
    def icl(self) -> float:
        (log_certainty,) = totals_of_each([(self.likelihood, self.estimate)], _log_certainty)
        return self.bic + float(log_certainty)

    @cached_property
    def nic(self) -> float:
        return nic(self.likelihood, self.estimate) if self.climbed and self.is_maximum else math.nan


def _log_certainty(block: Likelihood, estimate: Estimate) -> list[Any]:
    return [block.sample.repeats @ np.log(block.per_row("certainty", estimate))]


def _cache_icls(candidates: Sequence[_StreamedCandidate]) -> None:
    """Fill in the cached ``icl`` of all these candidates, from one reading of the rows."""
    lacking = [candidate for candidate in candidates if "icl" not in vars(candidate)]
    if not lacking:
        return
    totals = totals_of_each([(each.likelihood, each.estimate) for each in lacking], _log_certainty)
    for candidate, log_certainty in zip(lacking, totals, strict=True):
        vars(candidate)["icl"] = candidate.bic + float(log_certainty)


def _model_and_size(candidate: Candidate) -> tuple[Any, ...]:
    return (*optional.description(candidate.family).values(), candidate.k)


class _Run(NamedTuple):
    """An estimate on its way up a likelihood of all the rows, which may be a regularised one."""

    likelihood: StreamedLikelihood
    estimate: Estimate
    possible_gain: float = math.inf  # What its log-likelihood may still rise by.


class _StreamedSearch:
    """Steps 2 to 4. Call ``start``, ``improve`` and ``finish``, in that order."""

    _models: list[Family]  # The covariance models, of which the first is the freest.
    _best_run: _Run  # The best fit so far.
    _best: _StreamedCandidate  # The same fit, with its criteria.

    def __init__(self, stream: Stream, criterion: str, is_size_given: bool, report: Report) -> None:
        self._stream = stream
        self._criterion = criterion
        self._is_size_given = is_size_given
        self._report = report
        self._drawn = stream.drawn  # These rows, and so the sample, grow in step 3.
        self._sample = stream.sample(stream.drawn, stream.n)
        self._rng = np.random.default_rng(0)
        self._candidates: dict[tuple[Any, ...], _StreamedCandidate] = {}

    def start(self, family: Family, found: Sequence[Candidate]) -> bool:
        """Step 2, from the sample's fits of this family's covariance models, the best first.

        Returns False if every one of them degenerates on all the rows.
        """
        main, secondary = optional.variants(family)
        self._models = main + secondary
        runs = []
        for candidate in found[:_MOST_CANDIDATES]:
            description = optional.description(candidate.family)
            model = next(f for f in self._models if optional.description(f) == description)
            estimate = candidate.estimate
            if optional.has_zeros(model, estimate.theta):
                # All the rows may show what the sample never does.
                estimate = lifted_off_boundary(self._on_sample(model), estimate)
            runs.append(self._run(model, estimate))
        runs = self._short_runs(runs)
        if not runs:
            return False
        first, *others = runs
        self._best_run = self._climbed(first, _FINAL_STEPS)
        (self._best,) = self._recorded([self._best_run], climbed=True)
        gain = self._best_run.estimate.log_likelihood - first.estimate.log_likelihood
        self._compare_with_best(others, allowance=gain)
        return True

    def improve(self, most: int) -> str | None:
        """Steps 3 and 4, with up to ``most`` components. Returns why it stopped, if it had to."""
        before = self._best
        why_no_more = self._add_or_move_components(most)
        if self._best is not before:
            while not self._is_size_given and self._best.k > 2:
                if not self._try_one_fewer():
                    break
            self._try_other_models()
        return why_no_more

    def finish(self, keep_order: bool = False) -> tuple[_StreamedCandidate, Comparison]:
        """The best fit at its maximum, and the table of the candidates."""
        run = self._climbed(self._best_run, _FINAL_STEPS)
        likelihood = replace(run.likelihood, sample=self._sample)
        estimate = onto_boundary(likelihood, run.estimate)
        if not keep_order:
            estimate = sorted_components(likelihood.family, estimate)
        (best,) = self._recorded([_Run(likelihood, estimate)], climbed=True)
        others = [each for key, each in self._candidates.items() if key != _model_and_size(best)]
        if self._is_size_given:
            others = [each for each in others if each.k == best.k]
        candidates = [best, *sorted(others, key=lambda each: -self._score(each))]
        _cache_icls(candidates)
        rows = tuple(candidate.row(chosen=candidate is best) for candidate in candidates)
        return best, Comparison(self._criterion, rows)

    # Changes to the best fit. Each is proposed on the sample, and judged on all the rows.

    def _add_or_move_components(self, most: int) -> str | None:
        for _ in range(_MOST_ADDED):
            k = self._best.k
            if k == most:
                if k == 1 or not self._try_moving_one():
                    return None
                continue
            unidentified = None if self._is_size_given else self._sample.unidentified(k + 1)
            if unidentified:
                return unidentified
            if not self._try_one_more():
                return None
        return f"at most {_MOST_ADDED} are added to those that a sample of the rows shows"

    def _try_one_more(self) -> bool:
        """Whether one more component, in this covariance model or in the freest, does better."""
        family, freest, k = self._best_run.likelihood.family, self._models[0], self._best.k
        runs = [self._run(family, estimate) for estimate in self._insertions_at_worst_rows()]
        models = [family] if family == freest else [family, freest]
        for model in models:
            for parent in self._best_converted_to(model):
                larger = Search(self._on_sample(model)).grown(parent, k + 1)
                if larger is not None:
                    runs.append(self._run(model, larger))
        allowance = self._sampling_loss(family.n_parameters(k + 1))
        return self._compare_with_best(self._short_runs(runs), allowance, most_climbed=1)

    def _try_moving_one(self) -> bool:
        """Whether a component does better among the worst rows than where it is."""
        family, k = self._best_run.likelihood.family, self._best.k
        starts = []
        for larger in self._insertions_at_worst_rows():
            starts += larger.removals()[1:]  # The first would remove the new component.
        unmoved = self._best_converted_to(family)
        level = unmoved[0].log_likelihood if unmoved else -math.inf
        loss = self._sampling_loss(family.n_parameters(k))
        runs = []
        for estimate in self._maxima_on_sample(family, self._screened(family, starts)):
            is_another_fit = abs(estimate.log_likelihood - level) > 1
            if is_another_fit and estimate.log_likelihood > level - loss:
                runs.append(self._run(family, estimate))
        return self._compare_with_best(self._short_runs(runs), loss / k, most_climbed=1)

    def _try_one_fewer(self) -> bool:
        """Whether the fit does better without a component that later ones have made spare."""
        family, k = self._best_run.likelihood.family, self._best.k
        starts = self._screened(family, self._best_run.estimate.removals())
        runs = [self._run(family, estimate) for estimate in self._maxima_on_sample(family, starts)]
        allowance = self._sampling_loss(family.n_parameters(k - 1))
        return self._compare_with_best(self._short_runs(runs), allowance)

    def _try_other_models(self) -> None:
        runs = []
        for model in self._models:
            if model != self._best_run.likelihood.family:
                runs += [self._run(model, estimate) for estimate in self._best_converted_to(model)]
        self._compare_with_best(self._short_runs(runs), self._sampling_loss(1))

    # The work on the sample.

    def _on_sample(self, family: Family) -> Likelihood:
        return Likelihood(family, self._sample, self._stream.n_threads)

    def _screened(self, family: Family, starts: list[Estimate]) -> list[Estimate]:
        """The best few starts after two EM steps."""
        return ranked(self._on_sample(family).em(starts, 2, 0), 0)[:_PROPOSALS]

    def _maxima_on_sample(self, family: Family, starts: list[Estimate]) -> list[Estimate]:
        found = self._on_sample(family).em(starts, _SAMPLE_STEPS, _SAMPLE_TOL)
        return ranked(found, 100 * _SAMPLE_TOL)

    def _insertions_at_worst_rows(self) -> list[Estimate]:
        """The best fit with a light component among its worst rows, which join the sample."""
        stream, (likelihood, best, _) = self._stream, self._best_run
        family = likelihood.family
        worst = stream.worst_rows(family, best, likelihood.row_cost(best.k))
        self._drawn = worst.completed_by(self._drawn)
        self._sample = stream.sample(self._drawn, stream.n)

        only_worst = stream.sample(worst, float(worst.repeats.sum()))
        log_density, labels = Likelihood(family, only_worst, 1).assignment(best)[1:]
        chances = only_worst.repeats * surprisal_of(log_density)
        rows = np.unique(
            [log_density.argmin(), *systematic_sample(chances, _PROPOSALS, self._rng)[0]]
        )
        components = family.start(only_worst.values[rows], best.theta[labels[rows]])
        weight = _NEW_COMPONENT_ROWS / stream.n
        starts = [best.joined(theta[None], weight) for theta in components]
        # Only the new component is kept from the sample, since all the rows gave the others.
        found = self._maxima_on_sample(family, starts)
        return [best.joined(each.theta[:1], each.weights[0]) for each in found]

    def _best_converted_to(self, model: Family) -> list[Estimate]:
        """The maximum on the sample that the best fit leads to in this model, if there is one."""
        likelihood, best, _ = self._best_run
        responsibilities = self._on_sample(likelihood.family).per_row("responsibilities", best)
        on_sample = self._on_sample(model)
        start = on_sample.start_from(responsibilities)
        return on_sample.em([start] if start else [], _SAMPLE_STEPS, _SAMPLE_TOL)

    def _sampling_loss(self, n_parameters: int) -> float:
        """The most log-likelihood that a fit to the sample is taken to lose on all the rows."""
        return sampling_loss(n_parameters, self._stream.n, len(self._stream.drawn.repeats))

    # The work on all the rows.

    def _on_all_rows(self, family: Family) -> StreamedLikelihood:
        return StreamedLikelihood(family, self._sample, self._stream.n_threads, stream=self._stream)

    def _run(self, family: Family, estimate: Estimate) -> _Run:
        return _Run(self._on_all_rows(family), estimate._replace(converged=False))

    def _short_runs(self, runs: Sequence[_Run]) -> list[_Run]:
        """The runs after a few EM steps, in their order. Those that degenerate are left out."""
        upcoming = {i: run.estimate for i, run in enumerate(runs)}  # These await an E step.
        evaluated: dict[int, _Run] = {}
        for step in range(_SHORT_RUN_PASSES):
            if not upcoming:
                break
            self._report(f"{len(upcoming)} candidates on all the rows")
            current, upcoming = upcoming, {}
            expectations = e_steps([(runs[i].likelihood, current[i]) for i in current])
            highest = max(expectation.log_likelihood for expectation in expectations)
            for (i, estimate), expectation in zip(current.items(), expectations, strict=True):
                likelihood, value = runs[i].likelihood, expectation.log_likelihood
                after = likelihood.m_step(estimate, expectation)
                if after is None:
                    evaluated.pop(i, None)
                    continue
                loss = self._sampling_loss(likelihood.family.n_parameters(estimate.k))
                gain = loss if step == 0 else abs(value - evaluated[i].estimate.log_likelihood)
                possible_gain = _STEP_BOUND * gain
                evaluated[i] = _Run(
                    likelihood, estimate._replace(log_likelihood=value), possible_gain
                )
                is_out_of_reach = step > 0 and value + possible_gain + loss < highest
                if not is_out_of_reach:
                    upcoming[i] = after
        return list(evaluated.values())

    def _climbed(self, run: _Run, n_steps: int, target: float = -math.inf) -> _Run:
        """The run after up to so many Newton steps, or as it was if it then is degenerate."""
        likelihood, estimate, _ = run
        k = estimate.k
        self._report(f"{k} components on all the rows")
        is_costly = likelihood.family.n_parameters(k) ** 2 > _COSTLY_NEWTON * likelihood.row_cost(k)
        if (is_costly or likelihood.is_regularised) and not estimate.converged:
            after_em = likelihood.em([estimate], _EM_PER_NEWTON * n_steps, _TOL)
            if after_em:
                estimate = after_em[0]
        # Costly Newton steps are kept for the best fit, which has no target to beat.
        is_only_a_trial = math.isfinite(target)
        if not estimate.converged and not (is_costly and is_only_a_trial):
            estimate = newton(likelihood, estimate, _TOL, target, n_steps)
        return run if likelihood.is_degenerate(estimate) else _Run(likelihood, estimate, 0)

    def _compare_with_best(
        self, runs: Sequence[_Run], allowance: float, most_climbed: int = _MOST_CLIMBED
    ) -> bool:
        """Climb the runs that could beat the best so far. Returns whether one of them has.

        A run could do so if it is behind by less than its ``possible_gain`` and the ``allowance``.
        """
        before = self._best
        scores = [self._score(candidate) for candidate in self._recorded(runs)]
        best_first = sorted(zip(scores, runs, strict=True), key=lambda pair: -pair[0])
        for score, run in best_first[:most_climbed]:
            deficit = self._score(self._best) + _LEAST_GAIN - score
            if deficit > run.possible_gain + allowance:
                continue
            run = self._climbed(run, _TRIAL_STEPS, run.estimate.log_likelihood + deficit)
            climbed = run.estimate.converged or self._criterion == "nic"
            (candidate,) = self._recorded([run], climbed)
            if self._score(candidate) > self._score(self._best) + _LEAST_GAIN:
                self._best_run, self._best = run, candidate
        return self._best is not before

    def _score(self, candidate: _StreamedCandidate) -> float:
        if self._is_size_given and candidate.likelihood.is_bounded:
            # A smaller fit only stands in for the given size, so it earns nothing by being smaller.
            return candidate.log_likelihood
        if self._criterion == "nic" and not candidate.climbed:
            # The NIC needs a maximum. Until then, the number of parameters stands in for it.
            return candidate.log_likelihood - candidate.family.n_parameters(candidate.k)
        return candidate.score(self._criterion)

    def _recorded(self, runs: Sequence[_Run], climbed: bool = False) -> list[_StreamedCandidate]:
        """The runs as candidates. The most likely of each model and size is kept for the table."""
        candidates = self._with_plain_likelihoods(
            [_StreamedCandidate(run.likelihood, run.estimate, climbed=climbed) for run in runs]
        )
        if self._criterion == "icl":
            _cache_icls(candidates)
        for candidate in candidates:
            key = _model_and_size(candidate)
            known = self._candidates.setdefault(key, candidate).estimate.log_likelihood
            if candidate.estimate.log_likelihood >= known - rounding_error(known):
                self._candidates[key] = candidate
        return candidates

    def _with_plain_likelihoods(
        self, candidates: list[_StreamedCandidate]
    ) -> list[_StreamedCandidate]:
        """A regularised fit is judged by its plain likelihood. One reading serves all of those."""
        plain = {}
        for i, candidate in enumerate(candidates):
            if candidate.likelihood.is_regularised:
                family = optional.regularised(candidate.family, False) or candidate.family
                plain[i] = self._on_all_rows(family), candidate.estimate
        if not plain:
            return candidates
        judged = list(candidates)
        for i, expectation in zip(plain, e_steps(list(plain.values())), strict=True):
            likelihood, estimate = plain[i]
            estimate = estimate._replace(log_likelihood=expectation.log_likelihood)
            judged[i] = _StreamedCandidate(likelihood, estimate, is_maximum=False)
        return judged
