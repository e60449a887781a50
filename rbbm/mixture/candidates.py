"""The fits that a search has tried, and their criteria."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import or_
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rbbm.diagnostics import Diagnostic
from rbbm.families import optional
from rbbm.families.base import Family
from rbbm.kernels.blas import serial_blas
from rbbm.kernels.weights import Meaning
from rbbm.mixture.estimate import Estimate
from rbbm.mixture.information import nic
from rbbm.mixture.likelihood import Likelihood

if TYPE_CHECKING:
    import pandas as pd

_LEAST_SPARE = 0.1  # cells, which keeps the correction finite
_MOST_FOR_ANY_NIC = 1024  # parameters; past this, the losers' NICs would cost more than the search


@dataclass(frozen=True, eq=False)
class Candidate:
    """One family at one size. Each criterion is on the scale of the log-likelihood."""

    likelihood: Likelihood
    estimate: Estimate
    is_maximum: bool = True  # and not a regularised fit

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def k(self) -> int:
        return self.estimate.k

    @property
    def log_likelihood(self) -> float:
        return self.estimate.log_likelihood + self.likelihood.sample.constant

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
        logs = np.log(self.likelihood.per_row("certainty", self.estimate))
        return self.bic + float((self.likelihood.sample.repeats * logs).sum())

    @cached_property
    def nic(self) -> float:
        return nic(self.likelihood, self.estimate) if self.is_maximum else math.nan

    def score(self, criterion: str) -> float:
        """Larger is better."""
        if criterion != "nic":
            return float(getattr(self, criterion, self.bic))
        return self.log_likelihood - self.nic if math.isfinite(self.nic) else -math.inf

    def outline(self) -> dict[str, Any]:
        """The part of its ``row`` that takes no pass over the data."""
        sample = self.likelihood.sample
        has_size = sample.meaning is not Meaning.FRACTIONS
        return optional.description(self.family) | {
            "n_components": self.k,
            "n_parameters": self.family.n_parameters(self.k),
            "log_likelihood": float(self.log_likelihood * sample.unit),
            "bic": float(self.bic) if has_size else math.nan,
        }

    def row(self, chosen: bool = True) -> dict[str, Any]:
        """Its line in the table of candidates."""
        row = self.outline()
        affordable = chosen or row["n_parameters"] <= _MOST_FOR_ANY_NIC or "nic" in vars(self)
        return row | {
            "icl": math.nan if math.isnan(row["bic"]) else float(self.icl),
            "nic": float(self.nic) if affordable else math.nan,
            "converged": bool(self.estimate.converged and self.is_maximum),
        }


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

    @property
    def _chosen(self) -> dict[str, Any]:
        """At least the ``outline`` of the first row."""
        return self._candidates[0].outline() if self._candidates else self._known[0]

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


class Choice(NamedTuple):
    """The candidate that was chosen, and whatever other than the data decided that."""

    best: Candidate
    comparison: Comparison
    diagnostics: Sequence[Diagnostic] = ()
    n_spare: int = 0  # Components that were asked for, and would not raise the likelihood.
