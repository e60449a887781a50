"""The most likely mixture of any size: the estimator of Kiefer and Wolfowitz, with no grid.

Each round adds support points at the peaks of the gradient function G, and takes constrained
Newton steps in the weights, which set those of needless points to 0 (Wang 2007). Points that have
come together are then merged, and the climb of any mixture moves them all.

References
----------
Kiefer, J. and Wolfowitz, J. (1956). Consistency of the maximum likelihood estimator in the presence
of infinitely many incidental parameters. Annals of Mathematical Statistics 27, 887–906.
Wang, Y. (2007). On fast computation of the non-parametric maximum likelihood estimate of a mixing
distribution. Journal of the Royal Statistical Society B 69, 185–198.
"""

import numpy as np
import scipy

from rbbm._progress import Report
from rbbm.diagnostics import Diagnostic, Kind, error
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.kernels.checks import Array
from rbbm.mixture.candidates import Candidate, Choice, Comparison
from rbbm.mixture.climb import newton, rounding, tidied
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.gap import Gap, proven_gap
from rbbm.mixture.likelihood import Likelihood
from rbbm.mixture.moves import Moves, evenly_drawn

_USUAL_MOST = 1000  # support points: a step in the weights costs their square for each row
_TOTAL_GAP = 1e-4  # the aim for n log max G,
_LEAST_GAP = 2e-8  # unless that puts log max G below what its computation resolves
_CONVERGED_GAP = 1e-5  # where the likelihood no longer rises by more than its rounding
_CLIMB_TOL = 1e-10  # of the total log-likelihood
_MAX_ROUNDS = 100
_NEGLIGIBLE = 1e-40  # the weight of a point that takes no share from the others
_PROBES, _PROBE_STEPS, _LAST_PROBE_STEPS = 128, 8, 40
_FAR = 1.0  # above this log G, some rows have no support point near them
_NEAR = 0.05  # the n log max G below which, for each 100 rows, the climb starts to pay
_WEIGHT_STEPS, _HALVINGS, _EM_STEPS = 4, 12, 30
_RIDGE = 1e-11  # on a Hessian of unit diagonal, which twin points make singular
_TWINS = 1e-2, 1e-3, 1e-5  # one less the cosine between two points' responsibilities
_SURPLUS = 1.5  # a search holds more points than it ends with
_SKETCH_ROWS = 4096


def _refuse_without_maximum(family: Family) -> None:
    if not optional.is_bounded(family):
        raise error(
            "{any_size} needs a bounded density, and in the {name} family a component can close in "
            "on one row. Give a number of components, or {no_size} to choose it; or, for "
            "measurements with known errors, give {stderr}",
            name=family.name,
        )
    if family.shared.any():
        raise error(
            "{any_size} cannot tell the dispersion of the {name} family from further components. "
            "Take poisson or binomial, whose mixtures include all of these",
            name=family.name,
        )


def _evaluated(likelihood: Likelihood, weights: Array, theta: Array) -> Estimate:
    roots, theta = np.sqrt(weights[weights > 0]), theta[weights > 0]
    return Estimate(roots, theta, likelihood.sums(Estimate(roots, theta)).log_likelihood)


def _overlaps(likelihood: Likelihood, estimate: Estimate) -> tuple[Array, Array]:
    """Σ r rᵀ of the responsibilities, as cosines and the roots of its diagonal."""
    chart = likelihood.family.chart(estimate.theta)
    nowhere = np.full((estimate.k, len(likelihood.family.shared)), -1, np.intp)
    products = likelihood.score_sums(
        estimate._replace(theta=chart.theta), chart.directions, nowhere
    )
    lengths = np.sqrt(products[1].diagonal()) + 1e-150
    return products[1] / np.outer(lengths, lengths), lengths


def _reweighted(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    """A Newton step on Σ log p − n Σ w over w ≥ 0, at whose maximum the weights sum to one."""
    weights, n = estimate.weights, likelihood.sample.n
    cosines, lengths = _overlaps(likelihood, estimate)
    slopes = (likelihood.sums(estimate).masses - n * weights) / lengths
    factor = np.linalg.cholesky(cosines + _RIDGE * np.eye(len(weights)))
    target = factor.T @ lengths + np.linalg.solve(factor, slopes)
    aim = scipy.optimize.nnls(factor.T, target, maxiter=100 * len(weights))[0] / lengths * weights
    for share in 0.5 ** np.arange(_HALVINGS):
        blend = (1 - share) * weights * (weights > 2 * _NEGLIGIBLE) + share * aim
        trial = _evaluated(likelihood, blend, estimate.theta)
        if trial.log_likelihood >= estimate.log_likelihood - rounding(estimate.log_likelihood):
            return trial
    return _evaluated(likelihood, weights * (weights > 2 * _NEGLIGIBLE), estimate.theta)


def _weighted(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    for _ in range(_WEIGHT_STEPS):
        last, estimate = estimate, _reweighted(likelihood, estimate)
        if estimate.log_likelihood - last.log_likelihood < rounding(estimate.log_likelihood):
            break
    return estimate


def _climbed(likelihood: Likelihood, estimate: Estimate, tol: float, in_full: bool) -> Estimate:
    estimate = next(iter(likelihood.em([estimate], _EM_STEPS, tol)), estimate)
    return newton(likelihood, estimate, tol) if in_full else estimate


def _merged(likelihood: Likelihood, estimate: Estimate, tol: float, in_full: bool) -> Estimate:
    """Climbed, after the boldest merging of neighbours that then loses nothing."""
    cosines, weights, sizes = _overlaps(likelihood, estimate)[0], estimate.weights, {estimate.k}
    for twins in _TWINS:
        size, groups = scipy.sparse.csgraph.connected_components(cosines > 1 - twins)
        if size not in sizes:
            sizes.add(size)
            shares = (groups == np.arange(size)[:, None]) * weights
            theta = shares @ likelihood.family.chart(estimate.theta).theta / shares.sum(1)[:, None]
            trial = _climbed(likelihood, _evaluated(likelihood, shares.sum(1), theta), tol, in_full)
            if trial.log_likelihood >= estimate.log_likelihood - tol - 2 * rounding(
                estimate.log_likelihood
            ):
                return trial
    return _climbed(likelihood, estimate, tol, in_full)


def _probed(
    likelihood: Likelihood, estimate: Estimate, rng: np.random.Generator, steps: int
) -> Gap:
    """Peaks of G, from rows. For a point of negligible weight, an EM step multiplies the weight by
    G and moves the point up G.
    """
    sample, family, count = likelihood.sample, likelihood.family, _PROBES + 2 * estimate.k
    moves, rows = Moves(likelihood, estimate, rng), np.arange(len(sample.repeats))
    if len(rows) > 2 * count:
        drawn = evenly_drawn(sample.repeats * moves.surprise, count, rng)[0]
        rows = np.union1d(drawn, np.argsort(-moves.surprise, kind="stable")[: count // 2])
    probes = family.start(
        sample.values[rows], estimate.theta[moves.responsibilities[rows].argmax(1)]
    )
    probes = np.vstack([probes, estimate.theta])
    for _ in range(steps):
        after = likelihood.stepped(estimate.joined(probes, _NEGLIGIBLE), 1)
        probes = after.theta[: len(probes)] if after else probes
    mass = likelihood.sums(estimate.joined(probes, _NEGLIGIBLE)).masses[: len(probes)]
    logs = np.log(np.maximum(mass / (sample.n * _NEGLIGIBLE), 1))
    return Gap(float(logs.max()), False, probes[logs > 0], logs[logs > 0])


def _covered(likelihood: Likelihood, estimate: Estimate, peaks: Array) -> Estimate:
    """EM serves the rows that have no density, which a Newton step could only double."""
    light = estimate.joined(peaks, 1 / (likelihood.sample.n + len(peaks)))
    after = _climbed(likelihood, light, _CLIMB_TOL, False)
    after = _evaluated(likelihood, after.weights * (after.weights > _NEGLIGIBLE), after.theta)
    return _merged(likelihood, after, _TOTAL_GAP, False)


def _grown(likelihood: Likelihood, estimate: Estimate, gap: Gap, most: int) -> Estimate:
    start = estimate.joined(gap.peaks, _NEGLIGIBLE)
    if gap.heights.max(initial=0) > _FAR:
        start = max(
            start, _covered(likelihood, estimate, gap.peaks), key=lambda p: p.log_likelihood
        )
    if (start.weights > 2 * _NEGLIGIBLE).sum() > _SURPLUS * most + _PROBES:
        raise _too_many(most)
    return _weighted(likelihood, start)


def _too_many(most: int) -> ValueError:
    return error(
        "{any_size} needs more than {most:,} support points, as when the rows' errors are small "
        "beside the distances between them. Raise {max_components}, or give a number of components",
        most=most,
    )


def _first(likelihood: Likelihood, most: int, rng: np.random.Generator, report: Report) -> Estimate:
    """One component; or for many rows, the maximum on a sketch that favours the unusual ones."""
    sample = likelihood.sample
    estimate = likelihood.em([likelihood.smallest], _EM_STEPS, 0)[0]
    if len(sample.repeats) <= 2 * _SKETCH_ROWS:
        return estimate
    sketch, _ = Moves(likelihood, estimate, rng).sketch(_SKETCH_ROWS)
    estimate = _maximum(sketch, most, report, rough=True)
    return _evaluated(likelihood, estimate.weights, estimate.theta)


def _maximum(likelihood: Likelihood, most: int, report: Report, rough: bool = False) -> Estimate:
    """The mixture at which G ≤ 1 everywhere, as far as the search for its peaks can tell."""
    rng, n = np.random.default_rng(0), likelihood.sample.n
    aim = _NEAR / 100 if rough else max(_TOTAL_GAP / n, _LEAST_GAP)
    estimate, highest, gain = _first(likelihood, most, rng, report), np.inf, np.inf
    for _ in range(_MAX_ROUNDS):
        steps = _PROBE_STEPS if highest > _FAR else _LAST_PROBE_STEPS
        gap = proven_gap(likelihood, estimate) if highest <= _FAR else None
        gap = gap or _probed(likelihood, estimate, rng, steps)
        settled, highest = highest <= _FAR, gap.heights.max(initial=0)
        if settled and (highest <= aim or gain <= rounding(estimate.log_likelihood)):
            break
        last, estimate = estimate, _grown(likelihood, estimate, gap, most)
        in_full = not rough and highest < _NEAR
        estimate = _weighted(likelihood, _merged(likelihood, estimate, _CLIMB_TOL, in_full))
        gain = estimate.log_likelihood - last.log_likelihood if settled else np.inf
        report(f"{estimate.k} support points, gap {highest:.1g}")
    return estimate._replace(converged=bool(highest <= max(aim, _CONVERGED_GAP)))


def _without_twins(likelihood: Likelihood, estimate: Estimate) -> Estimate:
    while len((fewer := _merged(likelihood, estimate, _CLIMB_TOL, True)).theta) < estimate.k:
        estimate = _weighted(likelihood, fewer)._replace(converged=estimate.converged)
    return tidied(likelihood, estimate)


def of_any_size(likelihood: Likelihood, most: int | None, report: Report) -> tuple[Choice, Gap]:
    """The maximum, and its gap: proven in one column, and otherwise an estimate."""
    _refuse_without_maximum(likelihood.family)
    estimate = _without_twins(likelihood, _maximum(likelihood, most := most or _USUAL_MOST, report))
    if estimate.k > most:
        raise _too_many(most)
    gap = proven_gap(likelihood, estimate)
    gap = gap or _probed(likelihood, estimate, np.random.default_rng(1), _LAST_PROBE_STEPS)
    best, reason = Candidate(likelihood, estimate), likelihood.sample.unidentified(estimate.k)
    text = f"other mixtures may be as likely as this one: {reason}"
    diagnostics = [Diagnostic(Kind.NOT_IDENTIFIED, text)] if reason else []
    return Choice(best, Comparison("log_likelihood", ({},), [best]), diagnostics), gap
