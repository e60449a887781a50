"""A scipy.stats distribution as weighted nodes, and as a source of samples.

SciPy has two generations of distributions, with different names for the same methods:
``stats.norm(0, 1)`` has ``ppf`` and ``rvs``, and ``stats.Normal()`` has ``icdf`` and ``sample``.
"""

import warnings
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e, legendre
from scipy import special, stats

from rbbm.diagnostics import InputError
from rbbm.kernels.checks import Array, check_count

_REACH = 8.0  # The nodes end at the tail probability that a normal has at this many σ.
_ORDER = 8  # Each panel has this many nodes.
_MAX_NODES = 1_000_000
_CIRCULAR = "vonmises", "wrapcauchy"
_MULTIVARIATE_NORMAL = type(stats.multivariate_normal())


def _method(distribution: Any, *names: str) -> Any:
    """The first of these methods that the distribution has."""
    for name in names:
        if hasattr(distribution, name):
            return getattr(distribution, name)
    raise InputError(
        "distribution must be a scipy.stats distribution of one variable, a Mixture of them, or "
        f"a multivariate_normal, not {type(distribution).__name__}"
    )


def _family(distribution: Any) -> Any:
    return getattr(distribution, "dist", distribution)


def _has_no_pdf(distribution: Any) -> bool:
    return isinstance(_family(distribution), stats.rv_discrete)


def draw(distribution: Any, n: int, rng: np.random.Generator) -> Array:
    """n samples, shape (n, d)."""
    if _has_no_pdf(distribution) or getattr(_family(distribution), "name", "") in _CIRCULAR:
        samples = distribution.ppf(rng.random(n))  # rvs would round or wrap what loc has shifted.
    elif hasattr(distribution, "rvs"):
        samples = distribution.rvs(size=n, random_state=rng)
    else:
        samples = distribution.sample(n, rng=rng)
    return np.asarray(samples, float).reshape(n, -1)


def _panel_edges(distribution: Any, n_panels: int) -> Array:
    """Quantiles that are evenly spaced for a normal distribution, and crowd towards any end."""
    scores = np.linspace(-_REACH, _REACH, n_panels + 1)
    lower = _method(distribution, "ppf", "icdf")(special.ndtr(scores[scores <= 0]))
    upper = _method(distribution, "isf", "iccdf")(special.ndtr(-scores[scores > 0]))
    edges = np.concatenate([lower, upper])
    return np.unique(edges[np.isfinite(edges)])


def _continuous(distribution: Any, n_panels: int) -> tuple[Array, Array]:
    """Gauss–Legendre on each panel, halved where the density has a kink or a gap."""
    points, rule = legendre.leggauss(_ORDER)
    edges, survival = _panel_edges(distribution, n_panels), _method(distribution, "sf", "ccdf")
    low, high, median = edges[:-1], edges[1:], _method(distribution, "median")()
    nodes, weights = [], []
    for halvings_left in reversed(range(12)):
        x = low[:, None] + (high - low)[:, None] * (1 + points) / 2
        w = np.nan_to_num(distribution.pdf(x), posinf=0) * rule * (high - low)[:, None] / 2
        mass = np.where(
            low < median,
            distribution.cdf(high) - distribution.cdf(low),
            survival(low) - survival(high),
        )
        is_wrong = np.abs(w.sum(axis=1) - mass) > 1e-11
        # A distribution whose cdf is itself a numerical integral would be halved everywhere.
        can_halve = halvings_left > 0 and is_wrong.sum() <= 4 * n_panels
        done = ~is_wrong if can_halve else np.ones_like(is_wrong)
        w[is_wrong] *= (mass / np.maximum(w.sum(axis=1), 1e-300))[is_wrong, None]
        nodes.append(x[done].ravel())
        weights.append(w[done].ravel())
        if done.all():
            break
        middle = (low + high)[~done] / 2
        low, high = np.r_[low[~done], middle], np.r_[middle, high[~done]]
    return np.concatenate(nodes), np.concatenate(weights)


def _discrete(distribution: Any) -> tuple[Array, Array]:
    family = _family(distribution)
    if hasattr(family, "xk"):  # It was given by its values, which need not be integers.
        return family.xk + (distribution.support()[0] - family.xk.min()), family.pk
    low = _method(distribution, "ppf", "icdf")(1e-15)
    high = _method(distribution, "isf", "iccdf")(1e-15)
    if not high - low < _MAX_NODES:
        raise InputError(f"distribution takes more than {_MAX_NODES:,} values")
    values = low + np.arange(round(high - low) + 1)
    mass = distribution.pmf(values)
    if _has_no_pdf(distribution):  # pmf gives 0 where a value less loc is not quite an integer.
        missed = values[mass == 0]
        mass[mass == 0] = distribution.cdf(missed + 0.5) - distribution.cdf(missed - 0.5)
    return values, mass


def _univariate(distribution: Any, n_panels: int) -> tuple[Array, Array]:
    if isinstance(distribution, stats.Mixture):
        parts = [_univariate(component, n_panels) for component in distribution.components]
        weights = [share * w for share, (_, w) in zip(distribution.weights, parts, strict=True)]
        return np.concatenate([x for x, _ in parts]), np.concatenate(weights)
    if _has_no_pdf(distribution):
        return _discrete(distribution)
    # The newer discrete distributions are known by their infinite pdf. Calling pmf would be no
    # test, since for a transformed distribution it never returns.
    median = distribution.median()
    if np.isinf(distribution.pdf(median)) and hasattr(distribution, "pmf"):
        return _discrete(distribution)
    return _continuous(distribution, n_panels)


def _normal(distribution: Any, n_panels: int) -> tuple[Array, Array]:
    """The product of Gauss–Hermite rules along the principal axes."""
    d = distribution.dim
    order = {1: 4 * n_panels, 2: 2 * n_panels}.get(d, n_panels)
    if order**d > _MAX_NODES:
        raise InputError(
            f"distribution has {d} dimensions, which takes {order}^{d} nodes, but the limit is "
            f"{_MAX_NODES:,}: lower n_panels"
        )
    points, rule = hermite_e.hermegauss(min(order, 256))
    index = np.indices((len(points),) * d).reshape(d, -1).T
    weights = (rule / rule.sum())[index].prod(axis=1)
    variances, axes = np.linalg.eigh(distribution.cov)
    nodes = distribution.mean + (points[index] * np.sqrt(variances.clip(0))) @ axes.T
    return nodes[weights > 1e-20], weights[weights > 1e-20]


def quadrature(distribution: Any, *, n_panels: int = 32) -> tuple[Array, Array]:
    """A distribution as weighted rows.

    Means over these nodes are expectations, so every function that takes data takes a target.

    Parameters
    ----------
    distribution : from scipy.stats
        Of one variable, continuous or discrete, a ``Mixture``, or a ``multivariate_normal``. Its
        variance must be finite.
    n_panels : int
        A continuous distribution, or each part of a mixture, gets this many panels of 8 nodes. The
        default resolves kernels down to about a tenth of its width; raise it for narrower ones.

    Returns
    -------
    X : array of shape (n, d)
        The nodes.
    sample_weight : array of shape (n,)
        They sum to one.

    Examples
    --------
    >>> import rbbm
    >>> from scipy import stats
    >>> X, weights = rbbm.quadrature(stats.norm(0, 2))
    >>> round(float(weights @ X[:, 0] ** 2), 4)
    4.0
    """
    n_panels = check_count(n_panels, "n_panels")
    if isinstance(distribution, _MULTIVARIATE_NORMAL):
        nodes, weights = _normal(distribution, n_panels)
        return nodes, weights / weights.sum()
    _method(distribution, "ppf", "icdf")
    if getattr(distribution, "numargs", 0):
        raise InputError(f"distribution needs its parameters: {distribution.shapes}")
    variance = _method(distribution, "var", "variance")()
    if np.ndim(variance):
        raise InputError("distribution must be one distribution, but its parameters are arrays")
    if not np.isfinite(variance):
        raise InputError(f"distribution must have a finite variance, but it has {variance}")
    nodes, weights = _univariate(distribution, n_panels)
    order = np.argsort(nodes, kind="stable")
    order = order[weights[order] > 0]
    nodes, weights = nodes[order].astype(float), weights[order] / weights[order].sum()
    error = abs(weights @ (nodes - weights @ nodes) ** 2 - variance)
    if error > 1e-6 * variance:
        message = f"the nodes miss the distribution's variance by {error / variance:.1e} of it"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return nodes[:, None], weights
