"""Whether components stand in for counts that vary more than their family allows."""

from dataclasses import replace

import numpy as np

from rbbm.diagnostics import Diagnostic, Kind, Message
from rbbm.families import optional
from rbbm.mixture.candidates import Candidate
from rbbm.mixture.moves import Moves

_STEPS, _TOL = 60, 0.02  # a rough fit can only understate the wider family's case
# Leads in the BIC. A few overlapping components look much like one wide one, which has fewer
# parameters, so a lead that comes from parsimony alone must be larger: a factor of 10,000.
_LEAD, _LEAD_BY_PARSIMONY = 5.0, 9.2
_HOPELESS = 20.0  # a size that trails a larger one by this has merged distinct groups


def _best_wider(fits: list[Candidate]) -> Candidate | None:
    """The wider family's best by the BIC, from the groupings of these fits, the largest first."""
    narrow = fits[0].likelihood
    if (family := optional.wider(narrow.family, narrow.sample.values)) is None:
        return None
    sample = replace(narrow.sample, family=family)
    wide, best = replace(narrow, family=family, sample=sample), None
    for fit in fits:
        if sample.unidentified(fit.k):
            continue
        starts = Moves(narrow, fit.estimate, np.random.default_rng(0)).adopted_by(wide)
        for found in (Candidate(wide, estimate) for estimate in wide.em(starts, _STEPS, _TOL)):
            if best and found.bic < best.bic - _HOPELESS:
                return best
            best = found if best is None or found.bic > best.bic else best
    return best


def overdispersion(fits: list[Candidate]) -> list[Diagnostic]:
    """One, if the wider family beats all these ``fits``, of which the chosen one is first."""
    chosen = fits[0]
    if not chosen.likelihood.is_bounded:
        return []
    smaller = sorted((fit for fit in fits if fit.k <= chosen.k), key=lambda fit: -fit.k)
    if (wide := _best_wider(smaller)) is None:
        return []
    lead = wide.bic - max(fit.bic for fit in fits)
    likelier = wide.log_likelihood > max(fit.log_likelihood for fit in fits)
    if lead < (_LEAD if likelier else _LEAD_BY_PARSIMONY):
        return []
    doubt = f"Some of the {chosen.k} chosen may stand for extra variation, and not for groups. "
    message = Message(
        "the counts look overdispersed: {k} {name} component(s) fit better than any number of "
        "{narrow} ones that was tried, by {lead:,.1f} in the BIC. {doubt}Try {this_family}",
        k=wide.k,
        name=optional.description(wide.family)["family"],
        narrow=optional.description(chosen.family)["family"],
        lead=lead,
        doubt=doubt if chosen.k > 1 else "",
    )
    return [Diagnostic(Kind.OVERDISPERSED, message)]
