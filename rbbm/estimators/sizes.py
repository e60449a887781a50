"""``rbbm.select_components``: the table of sizes, with an estimator for each size."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from numpy.typing import ArrayLike

from rbbm._random import RandomState, generator
from rbbm.annealing.estimator import RBBM
from rbbm.data.dataset import prepare
from rbbm.data.output import as_given
from rbbm.data.table import Table
from rbbm.diagnostics import InputError, warn_of
from rbbm.estimators.automatic import resolved
from rbbm.estimators.binomial import BinomialMixture, common_trials, counts_dataset
from rbbm.estimators.mixture import Mixture
from rbbm.estimators.saved import Options
from rbbm.families.known_errors import KnownErrors
from rbbm.families.names import FamilyLike
from rbbm.fitting import Layout, Settings, fit_of_size, fit_sizes
from rbbm.kernels.checks import check_count, check_finite, check_positive, check_samples
from rbbm.kernels.threads import check_threads
from rbbm.kernels.weights import Meaning, Weights
from rbbm.sampling.tempering import check_particles
from rbbm.selection.result import Selection
from rbbm.selection.sizes import Request, Sizes, checked_criteria

_WITH_INTEGRALS = "auto", "wbic", "evidence"


def _as_mixture(
    layout: Layout, settings: Settings, options: Options, sizes: Sizes, k: int
) -> Mixture:
    return Mixture._of(fit_of_size(layout, sizes, k), settings._replace(n_components=k), options)


def _as_binomial(
    layout: Layout, common: Any, is_flat: bool, sizes: Sizes, k: int
) -> BinomialMixture:
    model = BinomialMixture(k, n_threads=layout.n_threads)
    return model._hold(fit_of_size(layout, sizes, k), common, is_flat)


def _as_spheres(layout: Layout, beta: float, sizes: Sizes, k: int) -> RBBM:
    """The fit of k components as an ``RBBM``.

    That has attributes, such as the gap and the NIC, which only its own ``fit`` computes. So it is
    fitted from these parameters, which are at its maximum already.
    """
    sample, estimate = sizes.likelihood.sample, sizes.fits[k - 1].estimate
    family = sample.family
    assert isinstance(family, KnownErrors)
    X = as_given(Table(list(family.measurements(sample.values).T), layout.names), layout.named)
    means = family.parameters(estimate.theta)["mean"]
    model = RBBM.from_parameters(means, beta, estimate.weights)
    model.set_params(init=means, warm_start=True, n_threads=layout.n_threads)
    model._set_labels(layout.names if layout.named else None)
    if sample.meaning is Meaning.DESIGN:
        model.fit(X, survey_weight=sample.repeats)
    else:
        model.fit(X, sample_weight=sample.repeats)
    fitted: RBBM = model.set_params(n_components=k, init="anneal", warm_start=False)
    return fitted


def select_components(
    X: ArrayLike,
    *,
    family: FamilyLike | None = None,
    membership: str | None = None,
    trials: ArrayLike | None = None,
    exposure: ArrayLike | None = None,
    stderr: ArrayLike | None = None,
    beta: float | None = None,
    max_components: int = 8,
    sample_weight: ArrayLike | None = None,
    survey_weight: ArrayLike | None = None,
    criteria: str | Sequence[str] | None = None,
    n_particles: int | None = None,
    random_state: RandomState = None,
    n_threads: int | None = None,
    progress: bool = False,
) -> Selection:
    """Fit mixtures of each size, and compare them. The result's ``report()`` is the table of sizes.

    Parameters
    ----------
    X : array or frame of shape (n,) or (n, d)
        As for ``Mixture``.
    family : str, Family, dict or None
        As for ``Mixture``. None is the binomial if ``trials`` are given, and otherwise the
        Gaussian. All sizes have one covariance model, which the BIC chooses unless it is named.
    membership : str or None
        As for ``Mixture``. It needs a ``family``.
    trials, exposure, stderr : number or array
        As for ``Mixture``.
    beta : float
        For spherical Gaussian components, of the known variance 1/(2β).
    max_components : int
        The largest size.
    sample_weight : array of shape (n,) or None
        How often each row occurs, in whole numbers, since every criterion depends on n.
    survey_weight : array of shape (n,) or None
        Design weights, on any scale.
    criteria : str, list or None
        Some of "auto", "bootstrap", "sbic", "bic", "icl", "nic", "wbic" and "evidence"; the first
        chooses. "auto" is what ``Mixture`` has: a calibrated test, or for measurements the BIC. The
        two BICs cost nothing beyond the fits and are always given. WBIC and the evidence may need
        sampling, as in ``log_evidence``, whose default priors they have. With ``trials`` or
        ``beta`` and no family they come by default, when the result is first asked for them or,
        with ``progress``, at once. On thousands of distinct rows they are then left out, with a
        warning.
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
    most, n_threads = check_count(max_components, "max_components"), check_threads(n_threads)
    n_particles = None if n_particles is None else check_particles(n_particles)
    weights = Weights.given(sample_weight, survey_weight)
    known = {"trials": trials, "exposure": exposure, "stderr": stderr}
    default: Sequence[str] = _WITH_INTEGRALS
    estimator: Callable[[Sizes, int], Any]
    if membership is not None and family is None:
        raise InputError("membership needs a family, such as family='categorical'")
    if beta is not None:
        if family is not None or any(given is not None for given in known.values()):
            raise InputError("give either trials or a family, or beta, for spherical Gaussians")
        check_finite(check_samples(X), "X")
        beta, family = check_positive(beta, "beta"), "gaussian"
        dataset = prepare(X, weights, {"stderr": (2 * beta) ** -0.5}, n_threads)
        estimator = partial(_as_spheres, Layout.of(dataset), beta)
    elif family is None and trials is not None and exposure is None and stderr is None:
        dataset, family = counts_dataset(X, trials, weights, n_threads), "binomial"
        is_flat = dataset.X.ndim == 1
        estimator = partial(_as_binomial, Layout.of(dataset), common_trials(dataset), is_flat)
    else:
        dataset, default = prepare(X, weights, known, n_threads), ["auto"]
        dataset, settings, left_out = resolved(dataset, Settings(family, membership=membership))
        family = settings.family
        warn_of(left_out)
        options = Options(random_state, n_threads, progress)
        estimator = partial(_as_mixture, Layout.of(dataset), settings, options)

    asked = checked_criteria(default if criteria is None else criteria)
    request = Request(most, asked, criteria is None, n_particles, progress)
    settings = Settings(family, membership=membership)
    sizes, decision, _ = fit_sizes(dataset, settings, request, generator(random_state))
    result = Selection._of(sizes, decision, estimator)
    if criteria is not None or progress:
        _ = result.estimates  # The sampler runs now, and not when a field is first read.
    warn_of(result.diagnostics)
    return result
