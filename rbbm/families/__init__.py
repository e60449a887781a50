"""The kinds of component that a ``Mixture`` can have."""

from rbbm.families.base import Family
from rbbm.families.beta_binomial import BetaBinomial
from rbbm.families.binomial import Binomial
from rbbm.families.categorical import Categorical
from rbbm.families.exponential import ExponentialFamily
from rbbm.families.gaussian import Gaussian
from rbbm.families.multinomial import Multinomial
from rbbm.families.negative_binomial import NegativeBinomial
from rbbm.families.ordinal import Ordinal
from rbbm.families.poisson import Poisson
from rbbm.families.student import StudentT
from rbbm.families.tick_boxes import TickBox

__all__ = [
    "BetaBinomial",
    "Binomial",
    "Categorical",
    "ExponentialFamily",
    "Family",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "StudentT",
    "TickBox",
]
