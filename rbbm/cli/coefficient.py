"""A learning coefficient, printed for a person or for a program."""

import json
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from rbbm._text import visible
from rbbm.algebra.syntax import number_text
from rbbm.cli.output import aligned, print_json

if TYPE_CHECKING:
    from rbbm.singular.energy import FreeEnergy
    from rbbm.singular.result import LearningCoefficient

_FORMAT_VERSION = 1
_COLUMNS = "n", "value", "stderr", "slope", "slope_stderr"


def show(
    kind: str,
    result: "LearningCoefficient",
    measured: "FreeEnergy | None" = None,
    *,
    explain: bool,
    latex: bool,
    as_json: bool,
) -> None:
    derivation = result.explain(latex=latex) if explain or latex else None
    if as_json:
        more = {"derivation": derivation, "check": measured and _measured_fields(measured)}
        print_json(kind, _FORMAT_VERSION, _fields(result) | more)
    elif latex:
        print(derivation)
    else:
        summary = "\n".join([_summary(result), *_trust(result, in_full=kind == "verify")])
        comparison = _comparison(result, measured) if measured else None
        print("\n\n".join(filter(None, (derivation, summary, comparison))))


def _fields(result: "LearningCoefficient") -> dict[str, object]:
    return {
        "exact": result.exact,
        "value": str(result.value) if result.exact else None,
        "multiplicity": result.multiplicity,
        "lower": str(result.lower),
        "upper": str(result.upper) if result.upper < math.inf else None,
        "variables": result.variables,
        "reason": result.reason,
        "route": result.route,
        "point": result.point and {name: _number(x) for name, x in result.point.items()},
        "trusted": result.trusted,
        "certificate": result.certificate,
    }


def _number(x: object) -> str:
    return number_text(x) if isinstance(x, Fraction) else str(x)


def check_agreement(document: Mapping[str, object], result: "LearningCoefficient") -> None:
    """A printed result must say what the certificate inside it proves."""
    proven = _fields(result) | {"variables": list(result.variables)}
    version = document.get("format_version")
    if document.get("format") not in ("rbbm.rlct", "rbbm.verify") or repr(version) != "1":
        raise ValueError("a certificate stands alone, or in version 1 of what rbbm rlct prints")
    if others := document.keys() - {*proven, "format", "format_version", "derivation", "check"}:
        raise ValueError(f"the result's key {min(others)!r} is no part of the format")
    stated = document.get("trusted")
    for step in (step for step in result.trusted if not step.startswith("the prior")):
        if not isinstance(stated, list) or step not in stated:
            raise ValueError(f"the result does not list what its proof takes on trust: {step}")
    for name in (name for name in proven if name not in ("trusted", "certificate")):
        if json.dumps(document.get(name), sort_keys=True) != json.dumps(
            proven[name], sort_keys=True
        ):
            raise ValueError(
                f"the result's {name} is {document.get(name)}, "
                f"but its certificate proves {proven[name]}"
            )


def _measured_fields(measured: "FreeEnergy") -> dict[str, object]:
    columns = {name: np.ravel(getattr(measured, name)).tolist() for name in _COLUMNS}
    return {**columns, "converged": measured.converged, "reason": measured.reason}


def _summary(result: "LearningCoefficient") -> str:
    from rbbm.singular.result import expansions

    if result.value is not None and result.multiplicity is not None:
        lines = [f"λ = {result.value}, m = {result.multiplicity} (exact)"]
        lines += expansions(result.value, result.multiplicity)
    elif result.lower == result.upper:
        lines = [f"λ = {result.lower} is proven, but m is not"]
    else:
        lines = [f"{result.lower} ≤ λ ≤ {result.upper} (proven bounds)".replace("inf", "∞")]
    if not result.exact:
        lines.append(f"Not exact: {result.reason}.")
    elif result.point and result.certificate and result.certificate["problem"]["at"] is None:
        lines.append(
            "Attained at "
            + ", ".join(f"{visible(k)} = {_number(x)}" for k, x in result.point.items())
        )
    return "\n".join(lines)


def _trust(result: "LearningCoefficient", *, in_full: bool) -> list[str]:
    if in_full:
        return [f"Taken on trust: {step}" for step in result.trusted]
    if result.trusted:
        return ["The proof trusts the solver z3 or an assumption; rbbm verify says where."]
    return []


def _comparison(result: "LearningCoefficient", measured: "FreeEnergy") -> str:
    """The slope of F(n) against log n, beside that of λ log n − (m − 1) log log n."""
    from rbbm.singular.integrand import RADIUS

    rows = [["n", "F(n)", "measured slope", "λ − (m − 1)/log n" if result.exact else ""]]
    columns = (np.ravel(getattr(measured, name)) for name in _COLUMNS)
    for n, value, stderr, slope, slope_stderr in zip(*columns, strict=True):
        expected = ""
        if result.value is not None and result.multiplicity is not None:
            expected = f"{result.value - (result.multiplicity - 1) / math.log(n):.3f}"
        errors = f"{value:.3f} ± {stderr:.3f}", f"{slope:.3f} ± {slope_stderr:.3f}"
        rows.append([f"{n:.0e}", *errors, expected])
    box = f"within the bounds or, for a local λ, within {RADIUS} of the point"
    return f"{aligned(rows)}\nThe slope tends to the least λ {box}."
