"""The evidence and WBIC of a sample, for the families that have a conjugate prior.

References
----------
Watanabe, S. (2013). A widely applicable Bayesian information criterion. Journal of Machine Learning
Research 14, 867–897.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rbbm.diagnostics import Message, error
from rbbm.families import optional
from rbbm.families.conjugate import ConjugateForm
from rbbm.kernels.checks import Array
from rbbm.kernels.weights import Meaning
from rbbm.mixture.likelihood import Likelihood
from rbbm.sampling.conjugate import Conjugate
from rbbm.sampling.evidence import Evidence, default_particles, integrals

COLUMNS = {"wbic": "wbic", "evidence": "log_evidence"}
"""The name of each of the two criteria in a table."""


def problem_of(form: ConjugateForm, repeats: Array, k: int, concentration: float = 1) -> Conjugate:
    """What the sampler takes. The weights have a symmetric Dirichlet prior."""
    return Conjugate(
        np.hstack([form.first, form.second]),
        -form.saturated,  # This keeps the energy small, and so its rounding error.
        repeats,
        float(repeats @ (form.log_base + form.saturated)),
        np.concatenate(form.prior),
        concentration,
        k,
        binomial=not form.normal,
        mean_prior=form.mean_prior,
    )


@dataclass(frozen=True, eq=False)
class Integrals:
    """The criteria of these ``names``, at any size. The weights have a uniform prior."""

    form: ConjugateForm
    repeats: Array
    names: Sequence[str]
    n_particles: int
    n_threads: int | None

    @classmethod
    def of(
        cls, likelihood: Likelihood, names: Sequence[str], n_particles: int | None = None
    ) -> "Integrals":
        sample, family = likelihood.sample, likelihood.family
        form = optional.conjugate(family, sample.values, sample.repeats)
        if form is None:
            raise error(
                "{this_criterion} has no conjugate prior for these {data} data. It serves "
                "binomial, Poisson and categorical columns and tables of those, a multinomial with "
                "no missing cell, and known errors that are equal along each row: use another "
                "criterion",
                name=names[0],
                data=optional.description(family)["family"],
            )
        sample.meaning.require_n(Message("{this_criterion}", name=names[0]))
        if sample.meaning is Meaning.DESIGN:
            raise error("{this_criterion} takes no {survey_weight}: use another", name=names[0])
        n_particles = n_particles or default_particles(form.first.size)
        return cls(form, sample.repeats, names, n_particles, likelihood.n_threads)

    def at(self, k: int, seed: int) -> dict[str, Evidence]:
        problem = problem_of(self.form, self.repeats, k)
        return integrals(problem, list(self.names), self.n_particles, seed, self.n_threads)
