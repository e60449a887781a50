"""The evidence and WBIC of a sample, for the families that have a conjugate prior."""

from typing import Any

import numpy as np

from rbbm.kernels.weights import Meaning
from rbbm.mixture.likelihood import Likelihood
from rbbm.sampling.conjugate import Conjugate
from rbbm.sampling.evidence import Evidence, default_particles, integrals

COLUMNS = {"evidence": "log_evidence", "wbic": "wbic"}


class Integrals:
    """One of the two criteria, at any size. The weights have a uniform prior."""

    def __init__(self, likelihood: Likelihood, criterion: str) -> None:
        sample, family = likelihood.sample, likelihood.family
        if (form := family.conjugate(sample.values, sample.repeats)) is None:
            raise ValueError(
                f"criterion={criterion!r} has no conjugate prior for these "
                f"{family.description['family']} data. It serves binomial, Poisson and categorical "
                "columns and tables of those, a multinomial with no missing cell, and one column "
                "with known errors: use another criterion"
            )
        sample.meaning.require_size(f"criterion={criterion!r}")
        if sample.meaning is Meaning.DESIGN:
            raise ValueError(f"criterion={criterion!r} takes no survey_weight: use another")
        self._form, self._likelihood, self._criterion = form, likelihood, criterion
        self.found: dict[int, Evidence] = {}

    def of(self, k: int) -> float:
        form, repeats, name = self._form, self._likelihood.sample.repeats, self._criterion
        problem = Conjugate(
            np.hstack(form[:2]),
            -form.saturated,  # keeps the energy small, and so its rounding error
            repeats,
            float(repeats @ (form.log_base + form.saturated)),
            np.concatenate(form.prior),
            concentration=1,
            n_components=k,
            binomial=not form.normal,
        )
        n_particles, n_threads = default_particles(form.first.size), self._likelihood.n_threads
        self.found[k] = integrals(problem, [name], n_particles, k, n_threads)[name]
        return self.found[k].value

    def columns(self) -> dict[int, dict[str, Any]]:
        name = COLUMNS[self._criterion]
        keys = name, f"{name}_stderr", f"{self._criterion}_converged"
        return {
            k: dict(zip(keys, (found.value, found.stderr, found.converged), strict=True))
            for k, found in self.found.items()
        }

    def remarks(self) -> list[str]:
        doubted = ", ".join(str(k) for k, found in self.found.items() if not found.converged)
        remark = f"the sampler did not converge for {doubted} components: distrust those values"
        return [remark] if doubted else []
