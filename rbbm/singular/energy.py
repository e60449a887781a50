"""The free energy F(n) by numerical integration: a second opinion on a learning coefficient."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rbbm._progress import progress_bar
from rbbm._random import RandomState
from rbbm.algebra.problem import Formula, Point, Variables
from rbbm.kernels.checks import Array, as_float64, check_numbers
from rbbm.kernels.threads import check_threads
from rbbm.sampling import tempering
from rbbm.singular import worker
from rbbm.singular.integrand import Integrand
from rbbm.singular.model import Model, problem_of

_PRIOR_TIME = 10  # seconds spent on deciding whether a prior has an integral
_NO_MASS = (
    "no point was found inside the bounds that meets every constraint with room to move",
    "the prior is 0 or infinite at every point that was tried",
    "the function is infinite at every point that was tried",
)


@dataclass(frozen=True, eq=False, repr=False)
class FreeEnergy:
    """F(n) and its slope, as measured.

    Each is a float where ``n`` was a number, and an array in its order where it was a sequence. One
    run gives all entries, so their errors are correlated.

    Attributes
    ----------
    n : float or ndarray
        The sample sizes.
    value, stderr : float or ndarray
        F(n), and its standard error.
    slope, slope_stderr : float or ndarray
        dF/d log n = n E|H|, and its standard error. It tends to λ, as λ − (m − 1)/log n.
    reason : str or None
        Why the errors cannot be trusted. ``converged`` is true if there is none.

    Examples
    --------
    >>> import rbbm
    >>> result = rbbm.free_energy("x^2", [1e2, 1e4], random_state=0)
    >>> result.converged, result.slope.round(1)
    (True, array([0.5, 0.5]))
    """

    n: float | Array
    value: float | Array
    stderr: float | Array
    slope: float | Array
    slope_stderr: float | Array
    reason: str | None = None

    @property
    def converged(self) -> bool:
        return self.reason is None

    def __repr__(self) -> str:
        columns = np.atleast_1d(self.n, self.value, self.stderr, self.slope, self.slope_stderr)
        rows = [
            f"n={n:g}: value={value:.3f} ± {error:.3f}, slope={slope:.3f} ± {slope_error:.3f}"
            for n, value, error, slope, slope_error in zip(*columns, strict=True)
        ]
        rows += [] if self.converged else ["converged=False"]
        if np.ndim(self.n) == 0:
            return f"FreeEnergy({', '.join(rows)})"
        return "FreeEnergy(\n" + "".join(f"    {row}\n" for row in rows) + ")"


def _check_sizes(n: ArrayLike) -> Array:
    sizes = check_numbers(n, "n")
    if sizes.ndim > 1 or sizes.dtype == bool:
        raise ValueError(f"n must be a number or a flat sequence of numbers, not {n!r}")
    flat = as_float64(sizes)
    if (bad := ~((flat > 0) & (flat < np.inf))).any():
        raise ValueError(f"n must be positive and finite, not {flat[bad][0]}")
    return flat


def free_energy(
    f: Formula,
    n: ArrayLike,
    *,
    bounds: Mapping[Any, Any] | None = None,
    prior: Formula | None = None,
    constraints: Formula = (),
    variables: Variables | None = None,
    at: Point | None = None,
    nonnegative: Variables = (),
    n_particles: int = 16_384,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> FreeEnergy:
    """F(n) = −log ∫ exp(−n|H|) φ dw, by tempered sequential Monte Carlo.

    Parameters
    ----------
    f : formula, SymPy expression, sequence or Model
        H. A sequence means the sum of its squares.
    n : float or sequence
        The sample sizes.
    bounds : mapping, optional
        The (low, high) of each variable. By default (−1, 1).
    prior : formula, optional
        φ is its absolute value, scaled to integrate to 1 over the region. Uniform by default.
    constraints : formula or sequence of formulas, optional
        These may not go below 0.
    variables : str or sequence, optional
        The names. By default those in ``f``, sorted.
    at : mapping or sequence, optional
        Confines the region to within 1/4 of this point in each variable.
    nonnegative : str or sequence, optional
        Variables that may not go below 0.
    n_particles : int, default 16384
        They are divided among 32 independent runs, whose spread gives the standard errors.
    random_state : int, Generator or None
        The source of the draws.
    n_threads : int, optional
        It changes no bit of the result.
    progress : bool, default False
        Whether to show a progress bar.

    Returns
    -------
    FreeEnergy
        A ``ConvergenceWarning`` says when its errors cannot be trusted.

    Examples
    --------
    >>> round(free_energy("x^4 + y^4", 1e6, random_state=0).slope, 1)  # λ is 1/2
    0.5
    """
    sizes, n_particles = _check_sizes(n), tempering.check_particles(n_particles)
    n_threads = check_threads(n_threads)
    given = {"variables": variables, "at": at, "bounds": bounds, "prior": prior}
    if isinstance(f, Model) and f._has_targets:
        raise ValueError("free_energy takes a network whose weights are the truth, with no targets")
    problem = problem_of(f, **given, nonnegative=nonnegative, constraints=constraints)
    integrand = Integrand(problem, f._reach if isinstance(f, Model) else None)
    if integrand.may_have_pole():
        question = integrand.prior_problem(problem)
        if not worker.run("rbbm.singular.prior", "of_box", question, _PRIOR_TIME).report:
            warnings.warn(
                "the prior may have a pole, and was not shown to have an integral. F(n) means "
                "nothing unless it has one. A product of powers of polynomials can be checked",
                stacklevel=2,
            )
    stops, as_given = np.unique(sizes, return_inverse=True)
    try:
        with progress_bar(progress, "Tempering, at n =") as report:
            found = tempering.temper(
                integrand.model, stops, n_particles, random_state, n_threads, report
            )
    except tempering.NoMassError as error:
        raise ValueError(_NO_MASS[error.term]) from None
    except tempering.UndefinedError as error:
        point = zip(integrand.names, error.point, strict=True)
        place = ", ".join(f"{name} = {x:.6g}" for name, x in point)
        raise ValueError(
            f"{'the prior' if error.term == 1 else 'the function'} is NaN at {place}. Confine the "
            "variables with bounds or constraints, or put a root's base in abs()"
        ) from None
    doubts = (f"from n = {at:g}, {e.doubt}" for at, e in zip(stops, found, strict=True) if e.doubt)
    if reason := next(doubts, None):
        tempering.warn_unconverged("the free energy", reason)
    log_z, stderr, mean, mean_error = np.array([estimate[:4] for estimate in found])[as_given].T
    columns = np.array([sizes, 0 - log_z, stderr, sizes * mean, sizes * mean_error])
    sizes, value, stderr, slope, slope_error = columns if np.ndim(n) else columns[:, 0].tolist()
    return FreeEnergy(sizes, value, stderr, slope, slope_error, reason)
