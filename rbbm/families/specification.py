"""The regression that a user means by a formula, a family and the other settings."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rbbm.data import formula as formulas
from rbbm.diagnostics import error
from rbbm.families import counted
from rbbm.families.base import Family
from rbbm.families.binomial import Binomial
from rbbm.families.gaussian import Gaussian
from rbbm.families.growth import Growth
from rbbm.families.measured import GaussianRegression, StudentRegression
from rbbm.families.names import FamilyLike, family_of
from rbbm.families.negative_binomial import NegativeBinomial
from rbbm.families.poisson import Poisson
from rbbm.families.regression import Regression
from rbbm.families.student import StudentT


class Specification(NamedTuple):
    """``rbbm.MixtureRegression`` describes each."""

    formula: str | None = None
    family: FamilyLike = "gaussian"
    common: str | None = None
    subject: Hashable = None
    random: str | None = None
    zero_inflated: bool = False

    def regression(self, names: Sequence[Hashable]) -> Regression:
        """For a table with these columns. Without a formula, the last is the response."""
        law = family_of(self.family)
        common = formulas.Terms()
        if self.common is not None:
            common = formulas.terms_of(self.common, "common", has_intercept=False)
        if self.formula is None:
            response, right = formulas.Terms(((str(names[-1]),),), (str(names[-1]),)), None
        else:
            response, right = formulas.sides_of(self.formula)
        sources = [name for role in law.roles for name in np.ravel(getattr(law, role))]
        taken = {*map(str, [*sources, self.subject]), *response.variables}
        others = [name for name in names if str(name) not in taken]
        if right is None:
            own = formulas.of_columns(name for name in others if str(name) not in common.variables)
        else:
            own = formulas.terms_of(right, "formula", others=others)
        if response.variables[0] in (*own.variables, *common.variables):
            raise error("{name!r} is the response, and so no covariate", name=response.variables[0])
        return replace(
            self._of_law(law),
            response=response,
            own=own,
            common=common,
            noise=bool(self.zero_inflated),
            subject=self.subject,
            leaves_out=self.formula is None,
        )

    def _of_law(self, law: Family) -> Regression:
        if self.random is not None:
            if self.subject is None:
                raise error("{random} has effects for each subject, and so needs {subject}")
            if law != Gaussian():
                raise error("{random} is for the gaussian family, not for {law!r}", law=law)
        if self.zero_inflated and isinstance(law, Gaussian | StudentT):
            raise error("{zero_inflated} is for counts, not for the {name} family", name=law.name)
        match law:
            case Gaussian() if self.random is not None:
                return Growth(random=formulas.terms_of(self.random, "random"))
            case Gaussian() if law == Gaussian():
                return GaussianRegression()
            case StudentT() if law == StudentT(df=law.df):
                return StudentRegression(df=law.df)
            case Poisson():
                return counted.PoissonRegression(law=law)
            case NegativeBinomial():
                return counted.NegativeBinomialRegression(law=Poisson(law.exposure))
            case Binomial():
                return counted.BinomialRegression(law=Binomial(law.trials or 1))
        raise error(
            "the {family} of a regression is gaussian, student-t, poisson, negative-binomial or "
            "binomial, with no model of the covariance; not {law!r}",
            law=law,
        )
