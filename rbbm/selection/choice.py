"""How many components the data have."""

import math
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from rbbm._estimator import warn_caller
from rbbm._progress import progress_bar
from rbbm._random import RandomState, generator
from rbbm.families.dimension import n_parameters
from rbbm.families.table import table_of
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.checks import check_count, check_positive
from rbbm.kernels.threads import check_threads
from rbbm.kernels.weights import Weights
from rbbm.mixture.candidates import Candidate
from rbbm.mixture.coefficients import singular_bics
from rbbm.mixture.overdispersion import overdispersion
from rbbm.mixture.sample import RowWeights
from rbbm.mixture.stepwise import PLANS, Size, chosen_size
from rbbm.sampling.tempering import check_particles
from rbbm.selection.candidates import (
    Candidates,
    binomial_candidates,
    gaussian_candidates,
)
from rbbm.selection.conjugate import check_repeats
from rbbm.selection.integrals import FIELDS, Integration
from rbbm.selection.result import Selection

_CRITERIA = *PLANS, "sbic", "bic", "wbic", "evidence"
_MANY_COLUMNS = 5  # from here on a spare component gains more likelihood than sBIC charges for it
_DEFAULT_BUDGET = 200_000  # numbers in the distinct rows × components of all sizes: some minutes


@serial_blas
def select_components(
    X: ArrayLike,
    *,
    trials: ArrayLike | None = None,
    beta: float | None = None,
    max_components: int = 8,
    sample_weight: ArrayLike | None = None,
    criteria: str | Sequence[str] | None = None,
    n_particles: int | None = None,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> Selection:
    """Fit mixtures of each size, with free weights, and compare them.

    Parameters
    ----------
    X : array of shape (n,) or (n, d)
        Successes, or measurements.
    trials : int or array
        For binomial components: the trials of every cell, of each row or of each cell.
    beta : float
        For spherical Gaussian components, of the known variance 1/(2β).
    max_components : int
        The largest size.
    sample_weight : array of shape (n,) or None
        How often each row occurs, in whole numbers, since every criterion depends on n.
    criteria : str, list or None
        Some of "auto", "bootstrap", "sbic", "bic", "wbic" and "evidence"; the first chooses. The
        default, "auto", is the calibrated test that ``Mixture`` has. The two BICs cost nothing
        beyond the fits and are always given. WBIC and the evidence may need sampling, as in
        ``log_evidence``, whose default priors they have, and take most of the time. By default they
        are computed when the result is first asked for them or, with ``progress``, at once; on
        thousands of distinct rows they are left out, with a warning.
    n_particles : int or None
        Of the sampler: by default 2,048, or 1,024 past 200 distinct rows × columns.
    random_state : int, Generator, RandomState or None
        For the random draws.
    n_threads : int or None
        By default, the CPUs available. It never changes a result.
    progress : bool
        Whether to show a progress bar on standard error.

    Returns
    -------
    Selection
        The criteria and the fit of each size.

    Examples
    --------
    >>> import rbbm
    >>> found = rbbm.select_components([1, 2, 17, 18], trials=20, max_components=3, criteria="bic")
    >>> found.best
    2
    """
    asked = _checked_criteria(_CRITERIA if criteria is None else criteria)
    sizes = range(1, check_count(max_components, "max_components") + 1)
    n_threads, rng = check_threads(n_threads), generator(random_state)
    n_particles = None if n_particles is None else check_particles(n_particles)
    check_repeats(sample_weight)
    with progress_bar(progress, "Fitting", len(sizes)) as report:
        common = sample_weight, sizes, n_threads, report
        if trials is not None and beta is None:
            found = binomial_candidates(X, trials, *common)
        elif beta is not None and trials is None:
            found = gaussian_candidates(X, check_positive(beta, "beta"), *common)
        else:
            raise ValueError("give either trials, for counts, or beta, for Gaussian components")
    rows, maxima = found.rows, np.array(found.log_likelihoods)
    if (n := round(rows.repeats.sum())) < 2:
        raise ValueError("X has only 1 row with data, and the criteria need at least 2")
    dear = [name for name in FIELDS if name in asked]
    if criteria is None and rows.X.size * sum(sizes) > _DEFAULT_BUDGET:
        message = (
            f"WBIC and the evidence are left out, since sampling {len(rows.X):,} distinct rows "
            "would take long: name them among the criteria to have them"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        dear = []
    parameters = np.array([n_parameters(k, rows.X.shape[1]) for k in sizes])
    scores = {
        "bic": maxima - parameters / 2 * math.log(n),
        "sbic": singular_bics(maxima, n, found.coefficients),
    }
    # A size that adds neither a dimension nor likelihood is the last one under another prior.
    repeated = np.r_[False, (np.diff(found.dimensions) == 0) & (np.diff(maxima) == 0)]
    criterion, wide = asked[0], rows.X.shape[1] >= _MANY_COLUMNS
    tested = _tested(found, criterion) if criterion in PLANS else None
    if criterion in PLANS and tested is None:
        criterion = "bic"
    weighed_by = criterion if tested is None else "evidence" if "evidence" in dear else "bic"
    seeds = rng.integers(2**63, size=len(sizes)).tolist() if dear else []
    weigher = scores.get(weighed_by, weighed_by)
    work = Integration(rows, dear, seeds, n_particles, n_threads, progress, weigher, repeated)
    waits = criteria is None and tested and dear and not progress
    integrated = {} if waits else work.fields()
    identifiable = np.array([not reason for reason in found.unidentified])
    if tested:
        best, p_values, beyond = tested
    else:
        own = scores[criterion] if criterion in scores else integrated[FIELDS[criterion]]
        own = np.where(repeated, -np.inf, own)
        best, p_values = sizes[np.where(identifiable, own, -np.inf).argmax()], {}
        beyond = found.unidentified[own.argmax()]
    if criterion == "sbic" and wide and best > sizes[scores["bic"].argmax()]:
        message = (
            f"with {rows.X.shape[1]} columns sBIC tends to choose too many components, and BIC "
            "chooses fewer here: let the default decide"
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    if beyond:
        warn_caller(f"there may be more than {best} component(s), but {beyond}")
    return Selection(
        best=best,
        criterion=criterion,
        n_samples=n,
        n_components=np.array(sizes),
        log_likelihood=maxima,
        bic=scores["bic"],
        sbic=scores["sbic"],
        p_value=np.array([p_values.get(k, np.nan) for k in sizes]),
        identifiable=identifiable,
        coefficients=tuple(found.coefficients),
        _models=tuple(found.models),
        _rows=rows,
        _integrated=integrated or work,
    )


def _checked_criteria(criteria: str | Sequence[str]) -> list[str]:
    asked = [criteria] if isinstance(criteria, str) else list(criteria)
    if not asked or not set(asked) <= set(_CRITERIA):
        raise ValueError(f"criteria must be some of {', '.join(_CRITERIA)}, not {criteria!r}")
    return asked


def _tested(found: Candidates, criterion: str) -> Size | None:
    try:
        fits = found.fits()
    except ValueError:  # Gaussians too far apart for the test's arithmetic, which need no test
        return None
    size, rows = chosen_size(fits, criterion), found.rows
    if rows.trials is not None:
        candidates = [Candidate(fits.likelihood, point) for point in fits.found]
        candidates.sort(key=lambda candidate: candidate.k != size.k)
        table = table_of(rows.X, trials=rows.trials)
        if remark := overdispersion(candidates, table, RowWeights.of(Weights(rows.repeats), table)):
            warn_caller(f"{remark}, which rbbm.Mixture and rbbm fit have")
    return size
