"""How many components the data have."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from rbbm._progress import Report, progress_bar
from rbbm._random import RandomState, generator
from rbbm.binomial.dimension import n_parameters
from rbbm.binomial.estimator import warn_if_unidentified
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import Array, check_beta, check_count, check_numbers
from rbbm.kernels.threads import check_threads
from rbbm.selection.candidates import Rows, binomial_candidates, gaussian_candidates
from rbbm.selection.evidence import Evidence, log_evidence
from rbbm.selection.result import Selection
from rbbm.selection.singular_bic import sbic
from rbbm.selection.wbic import wbic

_CRITERIA = "sbic", "bic", "wbic", "evidence"
_INTEGRALS: dict[str, Callable[..., Evidence]] = {"wbic": wbic, "evidence": log_evidence}


@serial_blas
def select_components(
    X: ArrayLike,
    *,
    trials: ArrayLike | None = None,
    beta: float | None = None,
    max_components: int = 8,
    sample_weight: ArrayLike | None = None,
    criteria: str | Sequence[str] = _CRITERIA,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> Selection:
    """Fit mixtures of 1 to ``max_components`` components, and compare them.

    With ``trials``, X holds successes and the components are binomial, as in ``BinomialMixture``.
    With ``beta``, they are spherical Gaussians of the known variance 1/(2β). Weights are free.
    ``sample_weight`` counts repeats, in whole numbers, since every criterion depends on n.

    ``criteria`` are some of "sbic", "bic", "wbic" and "evidence", and the first one chooses. The
    two BICs cost nothing beyond the fits and are always given. The others may need sampling,
    which ``random_state`` seeds.
    """
    asked = _checked_criteria(criteria)
    sizes = range(1, check_count(max_components, "max_components") + 1)
    n_threads, rng = check_threads(n_threads), generator(random_state)
    if sample_weight is not None:
        _check_whole(sample_weight)
    n_steps = len(sizes) * (1 + len(_INTEGRALS.keys() & asked))
    with progress_bar(progress, "Comparing", n_steps) as report:
        common = sample_weight, sizes, n_threads, report
        if trials is not None and beta is None:
            found = binomial_candidates(X, trials, *common)
        elif beta is not None and trials is None:
            found = gaussian_candidates(X, check_beta(beta), *common)
        else:
            raise ValueError("give either trials, for counts, or beta, for Gaussian components")
        rows, heights = found.rows, np.array(found.log_likelihoods)
        if (n := round(rows.repeats.sum())) < 2:
            raise ValueError("X has only 1 row with data, and the criteria need at least 2")
        # A stream for each, so that asking for one criterion does not change the other.
        streams = np.random.default_rng(rng.integers(2**63)).spawn(len(_INTEGRALS))
        estimates = {
            name: tuple(_estimates(name, rows, sizes, stream, n_threads, report))
            for name, stream in zip(_INTEGRALS, streams, strict=True)
            if name in asked
        }
    wbics, wbic_errors = _values_and_errors(estimates.get("wbic"), len(sizes))
    evidences, evidence_errors = _values_and_errors(estimates.get("evidence"), len(sizes))
    parameters = np.array([n_parameters(k, rows.X.shape[1]) for k in sizes])
    lambdas = [[entry.value for entry in row] for row in found.coefficients]
    orders = [[entry.multiplicity for entry in row] for row in found.coefficients]
    scores = {
        "bic": heights - parameters / 2 * math.log(n),
        "sbic": sbic(heights, n, lambdas, orders),
        "wbic": wbics,
        "evidence": evidences,
    }
    # A size that adds neither a dimension nor likelihood is the last one under another prior.
    repeated = np.r_[False, (np.diff(found.dimensions) == 0) & (np.diff(heights) == 0)]
    best = sizes[np.where(repeated, -np.inf, scores[asked[0]]).argmax()]
    if rows.trials is not None:
        warn_if_unidentified(rows.trials, best)
    return Selection(
        best=best,
        criterion=asked[0],
        n_samples=n,
        n_components=np.array(sizes),
        log_likelihood=heights,
        bic=scores["bic"],
        sbic=scores["sbic"],
        wbic=wbics,
        wbic_stderr=wbic_errors,
        log_evidence=evidences,
        log_evidence_stderr=evidence_errors,
        estimates=estimates,
        posterior=softmax(scores[asked[0]]),
        identifiable=parameters == found.dimensions,
        coefficients=tuple(found.coefficients),
        _models=tuple(found.models),
        _rows=rows,
    )


def _checked_criteria(criteria: str | Sequence[str]) -> list[str]:
    asked = [criteria] if isinstance(criteria, str) else list(criteria)
    if not asked or not set(asked) <= set(_CRITERIA):
        raise ValueError(f"criteria must be some of {', '.join(_CRITERIA)}, not {criteria!r}")
    return asked


def _check_whole(sample_weight: ArrayLike) -> None:
    weights = check_numbers(sample_weight, "sample_weight").ravel()
    for row in np.flatnonzero(weights > np.floor(weights)):
        raise ValueError(f"sample_weight must count repeats, but entry {row} is {weights[row]}")


def _estimates(
    name: str,
    rows: Rows,
    sizes: range,
    rng: np.random.Generator,
    n_threads: int | None,
    report: Report,
) -> Iterator[Evidence]:
    for k in sizes:
        yield _INTEGRALS[name](
            rows.X,
            k,
            trials=rows.trials,
            beta=rows.beta,
            sample_weight=rows.repeats,
            random_state=rng.spawn(1)[0],
            n_threads=n_threads,
        )
        report(f"{name} of {k}")


def _values_and_errors(estimates: Sequence[Evidence] | None, size: int) -> Array:
    if estimates is None:
        return np.full((2, size), np.nan)
    return np.transpose([(estimate.value, estimate.stderr) for estimate in estimates])
