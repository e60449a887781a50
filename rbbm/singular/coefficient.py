"""The learning coefficient of a function or a model, and the check of a certificate."""

import math
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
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
from rbbm.singular.result import UNPROVEN_PRIOR, LearningCoefficient, with_bounds_of

Route = Literal["auto", "resolution", "closed form"]

_SMALL_MODEL = 8  # parameters. Up to here a resolution is quick, and its certificate says more.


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
    warn_if_rounded(None if isinstance(f, Model) else f, at, bounds, constraints, prior)
    unchanged = all(x is None for x in given.values()) and not constraints and not nonnegative
    unchanged &= near is None
    form = (
        f._own_closed_form()
        if isinstance(f, Model) and unchanged and route != "resolution"
        else None
    )
    if form is None and route == "closed form":
        raise ValueError("no closed form is known to hold for this problem")
    if form and (route == "closed form" or len(f.variables) > _SMALL_MODEL):
        return form.result(f.variables)

    start = time.monotonic()
    known = None
    if isinstance(f, Model) and f._chain and unchanged and route == "auto" and f._is_as_built():
        known = _by_normal_form(f, timeout)
        if known.exact or not f._layout:
            return known

    is_loss = near is not None or (isinstance(f, Model) and f._has_targets)
    if near is not None and (at is not None or isinstance(f, Model | Design)):
        raise ValueError("near takes a formula and no at. For a network, give from_torch targets")
    given["at"] = at if near is None else near
    problem = problem_of(f, **given, nonnegative=nonnegative, constraints=constraints)
    layout = f._layout if isinstance(f, Model) else None
    ranged = list(map(quoted, by_name(bounds or {}, {}, "bounds")))
    if is_loss:
        if not is_plain(problem):
            raise ValueError("a minimum is found only with no bounds, constraints or prior")
        job: tuple[str, object] = "minima", (problem, layout)
    elif layout and is_plain(problem) and variables is None and route == "auto":
        job = "networks", (problem, layout)
    else:
        job = "resolution", (problem, ranged)
    spent = time.monotonic() - start
    result, stopped = worker.run(f"rbbm.singular.{job[0]}", "resolve", job[1], timeout, spent)
    result = result or _nothing(())
    if form and not result.exact:
        return form.result(f.variables)
    if stopped:
        result = replace(result, reason=stopped)
    if isinstance(f, Model):
        result = replace(with_bounds_of(result, known) if known else result, moved=dict(f.moved))
    return _warned(result)


def _nothing(variables: Sequence[str], reason: str | None = None) -> LearningCoefficient:
    return LearningCoefficient(None, None, Fraction(0), math.inf, variables, reason)


def _by_normal_form(model: Model, timeout: float | None) -> LearningCoefficient:
    found, stopped = worker.run("rbbm.singular.chains", "resolve", model._chain, timeout)
    if not isinstance(found, LearningCoefficient):
        found = _nothing((), stopped or found)
    names = tuple(name.strip("`") for name in model.at) if model.at else model.variables
    point = dict(zip(names, map(Fraction, model.at.values()), strict=True)) if model.at else None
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
