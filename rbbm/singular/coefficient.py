"""The learning coefficient of a function or a model, and the check of a certificate."""

import time
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal, get_args

from rbbm.algebra.design import Design
from rbbm.algebra.limits import check_timeout
from rbbm.algebra.rounding import warn_if_rounded
from rbbm.algebra.syntax import quoted
from rbbm.algebra.text import by_name, is_single, listed, parts_of
from rbbm.singular import worker
from rbbm.singular.certificate import FORMAT, VERSIONS, CertificateError, is_plain
from rbbm.singular.model import Model, problem_of
from rbbm.singular.result import UNPROVEN_PRIOR, LearningCoefficient, trivial_bounds, with_bounds_of

Route = Literal["auto", "resolution", "closed form"]

# A model of up to this many parameters is resolved even if it has a closed form, since that is
# quick and its certificate says more.
_SMALL_MODEL = 8


def learning_coefficient(
    f: Any,
    *,
    variables: str | Iterable[Any] | None = None,
    at: Mapping[Any, Any] | Iterable[Any] | None = None,
    near: Mapping[Any, Any] | Iterable[Any] | None = None,
    nonnegative: str | Iterable[Any] = (),
    bounds: Mapping[Any, Any] | None = None,
    constraints: str | Iterable[Any] = (),
    prior: Any = None,
    timeout: float | None = 60,
    route: Route = "auto",
) -> LearningCoefficient:
    """The pair (λ, m) of ``f``: exact where it is proven, and otherwise bounded.

    −λ is the largest pole of ∫|f|^z φ dw, and m is its order. The pair is local, at one point. With
    ``bounds`` and no ``at`` it is global: the least local pair over all the zeros of f.

    Parameters
    ----------
    f : formula, SymPy expression, sequence or Model
        The Kullback information, or any function of its size. A sequence means the sum of its
        squares.
    variables : str or sequence, optional
        The names. By default those in ``f``, sorted.
    at : mapping or sequence, optional
        The point, by name or in the order of ``variables``. By default the origin. A coordinate may
        be a constant such as ``"sqrt(2)"``.
    near : mapping or sequence, optional
        A point near a local minimum of f, given as for ``at``. The pair is then that of f less
        that minimum, which is found and proven. It cannot be combined with a region or a prior.
    bounds : mapping, optional
        The (low, high) of each variable. ``None`` is an open end.
    nonnegative : str or sequence, optional
        Variables that may not go below 0.
    constraints : formula or sequence of formulas, optional
        These may not go below 0.
    prior : formula, optional
        φ, as a product of powers. Uniform by default.
    timeout : float or None, default 60
        Seconds, after which the best bounds so far are returned.
    route : {"auto", "resolution", "closed form"}, default "auto"
        For a model, which way to insist on. "resolution" uses neither a network's symmetries nor
        its normal form.

    Returns
    -------
    LearningCoefficient

    Raises
    ------
    ValueError
        If no parameter is true, the prior has no integral, the input is past a limit, or ``near``
        leads to a saddle.

    Examples
    --------
    >>> learning_coefficient("(a*b + c*d)^2 + (a*b^3 + c*d^3)^2")
    LearningCoefficient(value=2/3, multiplicity=1)
    >>> learning_coefficient("(x^2 - 2)^2", bounds={"x": (0, 2)}).point
    {'x': sqrt(2)}
    >>> learning_coefficient("(x^2 + y^2)^2 - 2*(x^2 + y^2)", near={"x": 0.9})
    LearningCoefficient(value=1/2, multiplicity=1)
    """
    if route not in get_args(Route):
        raise ValueError(f"route must be one of {', '.join(get_args(Route))}, not {route!r}")
    check_timeout(timeout)
    given = {"variables": variables, "at": at, "bounds": bounds, "prior": prior}
    f = f if is_single(f) or isinstance(f, Design) else parts_of(f)
    constraints = listed(constraints)
    model = f if isinstance(f, Model) else None
    warn_if_rounded(None if model else f, at, bounds, constraints, prior)

    # A model's closed form and its normal form hold only if no argument changes the problem.
    is_changed = any(x is not None for x in (*given.values(), near)) or constraints or nonnegative
    may_skip_resolution = route != "resolution" and not is_changed
    form = model._own_closed_form() if model and may_skip_resolution else None
    if form is None and route == "closed form":
        raise ValueError("no closed form is known to hold for this problem")
    if form and (route == "closed form" or len(f.variables) > _SMALL_MODEL):
        return form.result(f.variables)

    start, known = time.monotonic(), None
    if model and model._chain and may_skip_resolution and model._is_as_built():
        known = _by_normal_form(model, timeout)
        if known.exact or not model._layout:  # A large linear network has no other route.
            return known

    if near is not None:
        if at is not None or isinstance(f, Model | Design):
            raise ValueError(
                "near takes a formula and no at. For a network, give from_torch targets"
            )
        given["at"] = near
    problem = problem_of(f, **given, nonnegative=nonnegative, constraints=constraints)
    layout = model._layout if model else None
    job: tuple[dict[str, Any], object]
    if near is not None or (model and model._has_targets):
        if not is_plain(problem):
            raise ValueError("a minimum is found only with no bounds, constraints or prior")
        module, job = "rbbm.singular.minima", (problem, layout)
    elif layout and is_plain(problem) and variables is None and route == "auto":
        module, job = "rbbm.singular.networks", (problem, layout)
    else:
        ranged = list(map(quoted, by_name(bounds or {}, {}, "bounds")))
        module, job = "rbbm.singular.resolution", (problem, ranged)
    result, stopped = worker.run(module, "resolve", job, timeout, spent=time.monotonic() - start)

    result = result or trivial_bounds(())
    if form and not result.exact:
        return form.result(f.variables)
    if stopped:
        result = replace(result, reason=stopped)
    if known:
        result = with_bounds_of(result, known)
    if model:
        result = replace(result, moved=dict(model.moved))
    return _warned(result)


def _by_normal_form(model: Model, timeout: float | None) -> LearningCoefficient:
    """A linear network's pair from the ranks of its layers, or else the bounds that they give."""
    found, stopped = worker.run("rbbm.singular.chains", "resolve", model._chain, timeout)
    if not isinstance(found, LearningCoefficient):
        found = trivial_bounds((), stopped or found)
    names, point = model.variables, None
    if model.at:
        point = {name.strip("`"): Fraction(x) for name, x in model.at.items()}
        names = tuple(point)
    upper = min(found.upper, Fraction(len(names), 2))
    return replace(found, variables=names, point=point, upper=upper, moved=dict(model.moved))


def _warned(result: LearningCoefficient) -> LearningCoefficient:
    if UNPROVEN_PRIOR in result.trusted:
        warnings.warn(
            "the prior was not shown to have an integral, and λ means nothing unless it has one",
            stacklevel=3,
        )
    return result


def verify(certificate: Mapping[str, Any], *, timeout: float | None = 600) -> LearningCoefficient:
    """The result that a certificate proves.

    The certificate's steps are replayed on its problem, and its prior must have an integral.

    Parameters
    ----------
    certificate : mapping
        The ``certificate`` or ``lower_certificate`` of a result, as it is or read back from JSON.
    timeout : float or None, default 600
        Seconds, after which the replay is given up.

    Returns
    -------
    LearningCoefficient
        Its ``trusted`` lists whatever is taken on a solver's word, or from a closed form.

    Raises
    ------
    CertificateError
        If it does not prove its claim in time. This is a ``ValueError``.

    Examples
    --------
    >>> import rbbm
    >>> verify(rbbm.learning_coefficient("x^2*y^2").certificate)
    LearningCoefficient(value=1/2, multiplicity=2)
    """
    if not isinstance(certificate, Mapping) or certificate.get("format") != FORMAT:
        raise CertificateError(f'this is no certificate: it lacks "format": "{FORMAT}"')
    if type(version := certificate.get("format_version")) is not int or version not in VERSIONS:
        raise CertificateError(f"this rbbm reads certificates of versions 1 to 4, not {version!r}")
    outcome = worker.run("rbbm.singular.prior", "of_certificate", dict(certificate), timeout)
    if outcome.stopped:
        raise CertificateError(f"the certificate is not confirmed: {outcome.stopped}")
    return _warned(outcome.report)
