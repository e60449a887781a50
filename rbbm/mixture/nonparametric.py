"""The most likely mixture of any size: the estimator of Kiefer and Wolfowitz (1956), with no grid.

Its components are called support points. The gradient function G(θ) is the mean over the rows of
f(x | θ)/p(x), and a mixture p is the maximum if and only if G ≤ 1 everywhere. The *gap* is
log max G, which bounds what any mixture could gain for each row. Each round does this:

1. Find the peaks of G, and stop if the gap is small enough.
2. Add a support point at each peak.
3. Take constrained Newton steps in the weights, which drop the needless points (Wang 2007).
4. Merge the points that have come together, and move them all by EM and Newton's method.

References
----------
Kiefer, J. and Wolfowitz, J. (1956). Consistency of the maximum likelihood estimator in the presence
of infinitely many incidental parameters. Annals of Mathematical Statistics 27, 887–906.
Wang, Y. (2007). On fast computation of the non-parametric maximum likelihood estimate of a mixing
distribution. Journal of the Royal Statistical Society B 69, 185–198.
"""

from dataclasses import replace

import numpy as np
import scipy

from rbbm._progress import Report
from rbbm.diagnostics import Diagnostic, Kind, error
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.families.ordinal import Ordinal
from rbbm.families.product import parts_of
from rbbm.kernels.checks import Array
from rbbm.mixture.candidates import Candidate, Choice, Comparison
from rbbm.mixture.climb import newton, onto_boundary, rounding_error, sorted_components
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.gap import Gap, proven_gap
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.subsample import importance_sample, surprisal_of, systematic_sample

# A step in the weights costs the square of the support points for each row, so they have a limit.
_USUAL_MOST = 1000
# On its way, the search holds more points than it ends with, so it may pass the limit this far.
_SURPLUS = 1.5
# The rounds stop once no mixture could gain more than this in total, which is n times the gap.
_TOTAL_GAP = 1e-4
# With many rows that would ask for a gap too small to compute, so this one is always enough.
_LEAST_GAP = 2e-8
# Where the likelihood rises by no more than its rounding, a gap of this size counts as converged.
_CONVERGED_GAP = 1e-5
# Above this gap, some rows have no support point near them.
_LARGE_GAP = 1.0
# Below this gap the support has nearly settled, so Newton's method on the points starts to pay.
_SMALL_GAP = 0.05
# The gap is of the order of the root of what is left to gain, so the climbs must be this precise.
_CLIMB_TOL = 1e-10
# This only ends a search that does not settle.
_MAX_ROUNDS = 100
# A point of this weight takes no share from the others.
_NEGLIGIBLE = 1e-40
# Without a proof, the peaks of G are sought from this many rows, and two more for each point.
_TRIAL_POINTS = 128
# While the gap is large, any point near a peak helps, so the trial points take few steps.
_TRIAL_STEPS = 8
# Later their G decides when to stop, so they must reach their peaks.
_LAST_TRIAL_STEPS = 40
# The next round changes the support again, so the weights get only a few Newton steps.
_WEIGHT_STEPS = 4
# A step in the weights that lowers the likelihood is halved, with this many tries in all.
_HALVINGS = 12
# EM need only bring the points near enough for Newton's method or for the next round.
_EM_STEPS = 30
# Points that coincide make the Hessian singular, so this is added to its unit diagonal.
_RIDGE = 1e-11
# Two points are merged if the cosine of their responsibilities is this near 1, the boldest first.
_MERGE_THRESHOLDS = 1e-2, 1e-3, 1e-5
# Most rounds only find the rough shape of the support, for which this many draws are enough.
_SUBSAMPLE_DRAWS = 4096


def of_any_size(likelihood: Likelihood, most: int | None, report: Report) -> tuple[Choice, Gap]:
    """The maximum, and its gap, which is proven in one column and otherwise an estimate."""
    _refuse_without_maximum(likelihood.family)
    most = most or _USUAL_MOST
    estimate = _fully_merged(likelihood, _maximum(likelihood, most, report))
    if estimate.k > most:
        raise _too_many(most)
    gap = proven_gap(likelihood, estimate)
    if gap is None:
        gap = _estimated_gap(likelihood, estimate, np.random.default_rng(1), _LAST_TRIAL_STEPS)
    diagnostics = []
    reason = likelihood.sample.unidentified(estimate.k)
    if reason:
        text = f"other mixtures may be as likely as this one: {reason}"
        diagnostics.append(Diagnostic(Kind.NOT_IDENTIFIED, text))
    best = Candidate(likelihood, estimate)
    return Choice(best, Comparison("log_likelihood", ({},), [best]), diagnostics), gap


def _refuse_without_maximum(family: Family) -> None:
    if not optional.is_bounded(family):
        raise error(
            "{any_size} needs a bounded density, and in the {name} family a component can close in "
            "on one row. Give a number of components, or {no_size} to choose it; or, for "
            "measurements with known errors, give {stderr}",
            name=family.name,
        )
    if any(isinstance(part, Ordinal) and part.shared.any() for part in parts_of(family)):
        raise error(
            "{any_size} cannot tell the thresholds of the ordinal family from further components. "
            "Give a number of components, or {no_size} to choose it"
        )
    if family.shared.any():
        raise error(
            "{any_size} cannot tell the dispersion of the {name} family from further components. "
            "Take poisson or binomial, whose mixtures include all of these",
            name=family.name,
        )


def _too_many(most: int) -> ValueError:
    return error(
        "{any_size} needs more than {most:,} support points, as when the rows' errors are small "
        "beside the distances between them. Raise {max_components}, or give a number of components",
        most=most,
    )


def _maximum(likelihood: Likelihood, most: int, report: Report, rough: bool = False) -> Estimate:
    """The mixture at which G ≤ 1 everywhere, as far as the search for its peaks can tell."""
    rng = np.random.default_rng(0)
    aim = _SMALL_GAP / 100 if rough else max(_TOTAL_GAP / likelihood.sample.n, _LEAST_GAP)
    estimate = _first_estimate(likelihood, most, rng, report)
    highest_peak = gain = np.inf
    for _ in range(_MAX_ROUNDS):
        # A large gap was only found roughly, so this round's cannot end the search.
        was_near = highest_peak <= _LARGE_GAP
        gap = proven_gap(likelihood, estimate) if was_near else None
        if gap is None:
            n_steps = _TRIAL_STEPS if highest_peak > _LARGE_GAP else _LAST_TRIAL_STEPS
            gap = _estimated_gap(likelihood, estimate, rng, n_steps)
        highest_peak = gap.log_gradients.max(initial=0)
        if was_near and (highest_peak <= aim or gain <= rounding_error(estimate.log_likelihood)):
            break

        before = estimate.log_likelihood
        estimate = _with_new_points(likelihood, estimate, gap, most)
        use_newton = not rough and highest_peak < _SMALL_GAP
        estimate = _merged(likelihood, estimate, _CLIMB_TOL, use_newton)
        estimate = _with_best_weights(likelihood, estimate)
        gain = estimate.log_likelihood - before if was_near else np.inf
        report(f"{estimate.k} support points, gap {highest_peak:.1g}")
    return estimate._replace(converged=bool(highest_peak <= max(aim, _CONVERGED_GAP)))


def _first_estimate(
    likelihood: Likelihood, most: int, rng: np.random.Generator, report: Report
) -> Estimate:
    """One component, or, for many rows, the rough maximum on a subsample."""
    estimate = likelihood.em([likelihood.smallest], _EM_STEPS, 0)[0]
    if len(likelihood.sample.repeats) <= 2 * _SUBSAMPLE_DRAWS:
        return estimate
    subsample = importance_sample(likelihood, estimate, _SUBSAMPLE_DRAWS, rng)
    estimate = _maximum(replace(likelihood, sample=subsample), most, report, rough=True)
    return _evaluated(likelihood, estimate.weights, estimate.theta)


def _evaluated(likelihood: Likelihood, weights: Array, theta: Array) -> Estimate:
    """The mixture of the points that have a positive weight, with its log-likelihood."""
    roots, theta = np.sqrt(weights[weights > 0]), theta[weights > 0]
    return Estimate(roots, theta, likelihood.e_step(Estimate(roots, theta)).log_likelihood)


def _estimated_gap(
    likelihood: Likelihood, estimate: Estimate, rng: np.random.Generator, n_steps: int
) -> Gap:
    """The peaks of G that are reached from some rows and from the support points.

    For a trial point of negligible weight, an EM step multiplies the weight by G and moves the
    point up G.
    """
    sample, assignment = likelihood.sample, likelihood.assignment(estimate)
    surprisal = surprisal_of(assignment.log_density)
    count = _TRIAL_POINTS + 2 * estimate.k
    rows = np.arange(len(sample.repeats))
    if len(rows) > 2 * count:
        drawn, _ = systematic_sample(sample.repeats * surprisal, count, rng)
        worst = np.argsort(-surprisal, kind="stable")[: count // 2]
        rows = np.union1d(drawn, worst)
    nearest = assignment.responsibilities[rows].argmax(1)
    at_rows = likelihood.family.start(sample.values[rows], estimate.theta[nearest])
    trials = np.vstack([at_rows, estimate.theta])
    for _ in range(n_steps):
        after = likelihood.em_steps(estimate.joined(trials, _NEGLIGIBLE), 1)
        if after is not None:
            trials = after.theta[: len(trials)]
    masses = likelihood.e_step(estimate.joined(trials, _NEGLIGIBLE)).masses[: len(trials)]
    log_g = np.log(np.maximum(masses / (sample.n * _NEGLIGIBLE), 1))
    return Gap(float(log_g.max()), False, trials[log_g > 0], log_g[log_g > 0])


def _with_new_points(likelihood: Likelihood, estimate: Estimate, gap: Gap, most: int) -> Estimate:
    """The mixture with a point at each peak of G, and with its weights fitted again."""
    start = estimate.joined(gap.peaks, _NEGLIGIBLE)
    if gap.log_gradients.max(initial=0) > _LARGE_GAP:
        by_em = _added_by_em(likelihood, estimate, gap.peaks)
        if by_em.log_likelihood > start.log_likelihood:
            start = by_em
    if (start.weights > 2 * _NEGLIGIBLE).sum() > _SURPLUS * most + _TRIAL_POINTS:
        raise _too_many(most)
    return _with_best_weights(likelihood, start)


def _added_by_em(likelihood: Likelihood, estimate: Estimate, peaks: Array) -> Estimate:
    """A Newton step can only double a row's density, so EM is faster where that is nearly 0."""
    start = estimate.joined(peaks, 1 / (likelihood.sample.n + len(peaks)))
    after = _climbed(likelihood, start, _CLIMB_TOL, use_newton=False)
    weights = np.where(after.weights > _NEGLIGIBLE, after.weights, 0)
    after = _evaluated(likelihood, weights, after.theta)
    return _merged(likelihood, after, _TOTAL_GAP, use_newton=False)


def _overlaps(likelihood: Likelihood, estimate: Estimate) -> tuple[Array, Array]:
    """The cosines (k, k) and the lengths (k,) of the points' vectors of responsibilities."""
    chart = likelihood.family.chart(estimate.theta)
    no_scores = np.full((estimate.k, len(likelihood.family.shared)), -1, np.intp)
    at_chart = estimate._replace(theta=chart.theta)
    _, products = likelihood.score_sums(at_chart, chart.directions, no_scores)
    lengths = np.sqrt(products.diagonal()) + 1e-150
    return products / np.outer(lengths, lengths), lengths


def _with_best_weights(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    for _ in range(_WEIGHT_STEPS):
        before = estimate.log_likelihood
        estimate = _step_in_weights(likelihood, estimate)
        if estimate.log_likelihood - before < rounding_error(estimate.log_likelihood):
            break
    return estimate


def _step_in_weights(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    """A Newton step on Σ log p − n Σ π over π ≥ 0, at whose maximum the weights sum to one.

    The quadratic approximation is maximised by non-negative least squares.
    """
    weights, n = estimate.weights, likelihood.sample.n
    cosines, lengths = _overlaps(likelihood, estimate)
    slopes = (likelihood.e_step(estimate).masses - n * weights) / lengths
    factor = np.linalg.cholesky(cosines + _RIDGE * np.eye(len(weights)))
    response = factor.T @ lengths + np.linalg.solve(factor, slopes)
    solution, _ = scipy.optimize.nnls(factor.T, response, maxiter=100 * len(weights))
    proposed = solution / lengths * weights

    current = np.where(weights > 2 * _NEGLIGIBLE, weights, 0)
    least = estimate.log_likelihood - rounding_error(estimate.log_likelihood)
    for length in 0.5 ** np.arange(_HALVINGS):
        trial = _evaluated(likelihood, (1 - length) * current + length * proposed, estimate.theta)
        if trial.log_likelihood >= least:
            return trial
    return _evaluated(likelihood, current, estimate.theta)


def _climbed(likelihood: Likelihood, estimate: Estimate, tol: float, use_newton: bool) -> Estimate:
    after_em = likelihood.em([estimate], _EM_STEPS, tol)
    if after_em:
        estimate = after_em[0]
    return newton(likelihood, estimate, tol) if use_newton else estimate


def _merged(likelihood: Likelihood, estimate: Estimate, tol: float, use_newton: bool) -> Estimate:
    """The result of a climb, after the boldest merging of neighbours that then loses nothing."""
    cosines, _ = _overlaps(likelihood, estimate)
    least = estimate.log_likelihood - tol - 2 * rounding_error(estimate.log_likelihood)
    sizes_tried = {estimate.k}
    for threshold in _MERGE_THRESHOLDS:
        size, groups = scipy.sparse.csgraph.connected_components(cosines > 1 - threshold)
        if size in sizes_tried:
            continue
        sizes_tried.add(size)
        shares = np.where(groups == np.arange(size)[:, None], estimate.weights, 0)
        weights = shares.sum(axis=1)
        theta = shares @ likelihood.family.chart(estimate.theta).theta / weights[:, None]
        trial = _climbed(likelihood, _evaluated(likelihood, weights, theta), tol, use_newton)
        if trial.log_likelihood >= least:
            return trial
    return _climbed(likelihood, estimate, tol, use_newton)


def _fully_merged(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    """The mixture once no more of its points can be merged, with the points sorted."""
    while True:
        merged = _merged(likelihood, estimate, _CLIMB_TOL, use_newton=True)
        if merged.k >= estimate.k:
            return sorted_components(likelihood.family, onto_boundary(likelihood, estimate))
        estimate = _with_best_weights(likelihood, merged)._replace(converged=estimate.converged)
