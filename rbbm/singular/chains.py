"""A linear network as the problem of its normal form, and the result of that in the worker."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from rbbm.singular.certificate import NORMAL_FORM, envelope, lower_envelope
from rbbm.singular.result import LearningCoefficient


class Chain(NamedTuple):
    """A network that is a chain of linear layers."""

    # The layers and the inputs, as ``proof.chain.bounds_of`` reads them.
    problem: dict[str, Any]
    # The numerical rank of the product, or None if the layers were moved to make that rank exact.
    rank: int | None
    # The estimate that goes into ``LearningCoefficient.shows_from``.
    shows_from: float | None


def resolve(chain: Chain, _report: Callable[..., None]) -> LearningCoefficient | str:
    """The result, or else why there is none."""
    from rbbm.singular.checking import by_normal_form
    from rbbm.singular.proof.case import ProofError
    from rbbm.singular.proof.chain import bounds_of

    try:
        bounds = bounds_of(chain.problem)
    except ProofError as error:
        return str(error)
    if chain.rank is not None and chain.rank < bounds.rank:
        return "the product of the layers loses rank within rounding, and is too large to be moved"
    if bounds.is_exact:
        result = by_normal_form(bounds, envelope(NORMAL_FORM, bounds.lower, problem=chain.problem))
    else:
        result = by_normal_form(bounds, lower_envelope(bounds.lower.value, problem=chain.problem))
        reason = (
            "no closed form is known where three or more layers differ from their product in rank"
        )
        result = replace(result, reason=reason, route=NORMAL_FORM)
    return replace(result, shows_from=chain.shows_from, limited_by_inputs=bounds.has_few_inputs)
