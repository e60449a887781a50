"""Whether components stand in for counts that vary more than their family allows.

A Poisson or binomial mixture can imitate one overdispersed group by several components. So the
wider family, the negative binomial or the beta-binomial, is fitted roughly from the same
partitions. If its BIC is clearly better, the fit gets a diagnostic.
"""

from dataclasses import replace

from rbbm.diagnostics import Diagnostic, Kind, Message
from rbbm.families import optional
from rbbm.mixture.candidates import Candidate

# A rough fit can only understate the case for the wider family, so it takes few steps.
_STEPS = 60
# For the same reason, it has a loose tolerance.
_TOL = 0.02
# An advantage of this much in the BIC is a Bayes factor of about 150, which is worth a diagnostic.
_CLEAR_ADVANTAGE = 5.0
# A few overlapping components look much like one wide one, which has fewer parameters. So an
# advantage that comes from parsimony alone must be larger: a factor of 10,000.
_CLEAR_ADVANTAGE_BY_PARSIMONY = 9.2
# A size whose BIC is this far below a larger one's has merged distinct groups.
_DECISIVE_FALL = 20.0


def _best_wider(fits: list[Candidate]) -> Candidate | None:
    """The wider family's best fit by the BIC, from the partitions of these, the largest first."""
    narrow = fits[0].likelihood
    family = optional.wider(narrow.family, narrow.sample.values)
    if family is None:
        return None
    wide = replace(narrow, family=family, sample=replace(narrow.sample, family=family))
    best: Candidate | None = None
    for fit in fits:
        if wide.sample.unidentified(fit.k):
            continue
        start = wide.start_from(narrow.per_row("responsibilities", fit.estimate))
        for estimate in wide.em([start] if start else [], _STEPS, _TOL):
            found = Candidate(wide, estimate)
            if best is None or found.bic > best.bic:
                best = found
            elif found.bic < best.bic - _DECISIVE_FALL:
                return best
    return best


def overdispersion(fits: list[Candidate]) -> list[Diagnostic]:
    """A diagnostic if the wider family beats all these ``fits``, of which the first was chosen."""
    chosen = fits[0]
    if not chosen.likelihood.is_bounded:
        return []
    smaller = sorted((fit for fit in fits if fit.k <= chosen.k), key=lambda fit: -fit.k)
    wide = _best_wider(smaller)
    if wide is None:
        return []
    advantage = wide.bic - max(fit.bic for fit in fits)
    is_more_likely = wide.log_likelihood > max(fit.log_likelihood for fit in fits)
    if advantage < (_CLEAR_ADVANTAGE if is_more_likely else _CLEAR_ADVANTAGE_BY_PARSIMONY):
        return []
    doubt = f"Some of the {chosen.k} chosen may stand for extra variation, and not for groups. "
    message = Message(
        "the counts look overdispersed: {k} {name} component(s) fit better than any number of "
        "{narrow} ones that was tried, by {lead:,.1f} in the BIC. {doubt}Try {this_family}",
        k=wide.k,
        name=optional.description(wide.family)["family"],
        narrow=optional.description(chosen.family)["family"],
        lead=advantage,
        doubt=doubt if chosen.k > 1 else "",
    )
    return [Diagnostic(Kind.OVERDISPERSED, message)]
