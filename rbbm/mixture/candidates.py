"""The fits that a search has tried, and their criteria."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import or_
from typing import TYPE_CHECKING, Any

import numpy as np

from rbbm.families.base import Family
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.weights import Meaning
from rbbm.mixture.information import nic
from rbbm.mixture.likelihood import Likelihood, Point

if TYPE_CHECKING:
    import pandas as pd

_LEAST_SPARE = 0.1  # cells, which keeps the correction finite
_MOST_FOR_ANY_NIC = 1024  # parameters; past this, the losers' NICs would cost more than the search


@dataclass(frozen=True, eq=False)
class Candidate:
    """One family at one size. Each criterion is on the scale of the log-likelihood."""

    likelihood: Likelihood
    point: Point
    is_maximum: bool = True  # and not a regularised fit

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def k(self) -> int:
        return len(self.point.theta)

    @property
    def log_likelihood(self) -> float:
        return self.point.height + self.likelihood.sample.constant

    @cached_property
    def bic(self) -> float:
        penalty = self.family.n_parameters(self.k) / 2 * math.log(self.likelihood.sample.n)
        return self.log_likelihood - penalty

    @cached_property
    def corrected_bic(self) -> float:
        """The BIC less Hurvich and Tsai's term, beyond its value at ten cells to a parameter.

        With fewer, variances shrink towards 0 and a further component gains ever more by chance.
        """
        p, sample = self.family.n_parameters(self.k), self.likelihood.sample
        spare = max(sample.n * len(self.family.columns) - p - 1, _LEAST_SPARE)
        return self.bic - p * max(0, (p + 1) / spare - 1 / 9)

    @cached_property
    def icl(self) -> float:
        """The BIC, with each row's likeliest component taken for known."""
        logs = np.log(self.likelihood.per_row("certainty", self.point))
        return self.bic + float((self.likelihood.sample.repeats * logs).sum())

    @cached_property
    def nic(self) -> float:
        return nic(self.likelihood, self.point) if self.is_maximum else math.nan

    def score(self, criterion: str) -> float:
        """Larger is better."""
        if criterion != "nic":
            return float(getattr(self, criterion, self.bic))
        return self.log_likelihood - self.nic if math.isfinite(self.nic) else -math.inf

    def row(self, chosen: bool = True) -> dict[str, Any]:
        sizes = {"n_components": self.k, "n_parameters": self.family.n_parameters(self.k)}
        affordable = chosen or sizes["n_parameters"] <= _MOST_FOR_ANY_NIC or "nic" in vars(self)
        sample = self.likelihood.sample
        measures = {"log_likelihood": float(self.log_likelihood * sample.unit)}
        for name in "bic", "icl":  # These depend on n, which fractional repeats do not give.
            is_known = sample.meaning is not Meaning.FRACTIONS
            measures[name] = float(getattr(self, name)) if is_known else math.nan
        measures["nic"] = float(self.nic) if affordable else math.nan
        converged = bool(self.point.converged and self.is_maximum)
        return self.family.description | sizes | measures | {"converged": converged}


@dataclass(frozen=True, eq=False)
class Comparison:
    """The candidates that a fit tried, and the ``criterion`` that chose among them.

    A candidate that cannot win gets only a quick search. Its ``converged`` is then false, and its
    likelihood is a lower bound: fit it by name for its own maximum.

    Attributes
    ----------
    criterion : str

    Examples
    --------
    >>> import rbbm
    >>> tried = rbbm.Mixture("poisson", criterion="bic").fit([0, 1, 2, 30, 32, 35]).selection_
    >>> tried.criterion, int(tried.to_frame().n_components[0])
    ('bic', 2)
    """

    criterion: str
    _known: tuple[dict[str, Any], ...] = field(repr=False)  # of each row
    _candidates: Sequence[Candidate] = field(default=(), repr=False)  # which give the rest

    def __repr__(self) -> str:
        return f"Comparison({len(self._known)} candidates, by {self.criterion})"

    @cached_property
    @serial_blas
    def _rows(self) -> tuple[dict[str, Any], ...]:
        """Made when first read, since the losers' NICs can cost as much as the search."""
        own = [candidate.row(chosen=not i) for i, candidate in enumerate(self._candidates)]
        return tuple(map(or_, own, self._known)) if own else self._known

    def to_frame(self) -> "pd.DataFrame":
        """A row for each candidate, the chosen one first and the others by the criterion.

        ``bic`` is the log-likelihood less (p/2) log n, which is half of mclust's, and ``icl`` is on
        the same scale: larger is better. ``nic`` is Tr H⁻¹D, the effective number of parameters,
        and that criterion is ``log_likelihood - nic``. Where a bootstrap test chose, ``p_value``
        is that of each size against the last one accepted before it, or NaN if none was needed.
        "sbic", "evidence" and "wbic" add the columns that ``select_components`` has for them.
        """
        import pandas as pd

        return pd.DataFrame(list(self._rows))
