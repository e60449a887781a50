"""The envelope of a certificate, and the error for one that proves nothing."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from rbbm.singular.pairs import Pair

FORMAT, VERSIONS = "rbbm.certificate", (1, 2, 3, 4)
RESOLUTION, CLOSED_FORM, LOWER_BOUND = "resolution", "closed form", "lower bound"
SYMMETRY, MINIMUM, NORMAL_FORM = "symmetry", "minimum", "normal form"  # since version 4
ENVELOPE = "format", "format_version", "route", "value", "multiplicity", "problem"


class CertificateError(ValueError):
    """The certificate does not prove what it claims.

    Examples
    --------
    >>> import rbbm
    >>> forged = rbbm.learning_coefficient("x^4").certificate | {"value": "1/2"}
    >>> try:
    ...     rbbm.verify(forged)
    ... except CertificateError as error:
    ...     print(error)
    the certificate is rejected: step 0 below: it gives only (1/4, 1), not (1/2, 1)
    """


def is_plain(problem: Mapping[str, Any]) -> bool:
    """Whether the problem has a point, and neither a region nor a prior."""
    region = problem["bounds"] or problem["constraints"] or problem["nonnegative"]
    return problem["at"] is not None and not region and problem["prior"] is None


def envelope(route: str, pair: Pair, **body: Any) -> dict[str, Any]:
    claim = {"value": str(pair.value), "multiplicity": pair.multiplicity}
    return {"format": FORMAT, "format_version": VERSIONS[-1], "route": route, **claim, **body}


def lower_envelope(lower: Fraction | float, **body: Any) -> dict[str, Any]:
    head = {"format": FORMAT, "format_version": VERSIONS[-1], "route": LOWER_BOUND}
    return {**head, "lower": str(lower), **body}
