"""The fits that a search has tried, and the criteria that compare them.

A candidate is one family, with one covariance model, at one size. Every criterion is on the scale
of its log-likelihood ℓ, so larger is better. There are p parameters and n rows.

References
----------
Schwarz, G. (1978). Estimating the dimension of a model. Annals of Statistics 6, 461–464.
Hurvich, C. M. and Tsai, C.-L. (1989). Regression and time series model selection in small samples.
Biometrika 76, 297–307.
Biernacki, C., Celeux, G. and Govaert, G. (2000). Assessing a mixture model for clustering with the
integrated completed likelihood. IEEE Transactions on Pattern Analysis and Machine Intelligence 22,
719–725.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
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
from rbbm.mixture.units import rows_per_unit

if TYPE_CHECKING:
    import pandas as pd

# The small-sample correction divides by the cells to spare, so at least this many are counted.
_LEAST_SPARE_CELLS = 0.1
# The corrected BIC charges for a component as if log n were at least this. A single Gaussian of 20
# to 100 rows is then taken for two in at most about one sample of twenty.
_LEAST_LOG_N = math.log(150)
# With more parameters, the NICs of the candidates that were not chosen would cost more than the
# search.
_MOST_FOR_ANY_NIC = 1024


def bic_penalty(likelihood: Likelihood, k: int) -> float:
    """(p/2) log n, for k components."""
    return likelihood.family.n_parameters(k) / 2 * math.log(likelihood.sample.n)


@dataclass(frozen=True, eq=False)
class Candidate:
    """The best fit that was found for one family at one size."""

    likelihood: Likelihood
    estimate: Estimate
    is_maximum: bool = True  # A regularised fit is no maximum of its likelihood.

    @property
    def family(self) -> Family:
        return self.likelihood.family

    @property
    def k(self) -> int:
        return self.estimate.k

    @property
    def log_likelihood(self) -> float:
        """ℓ, with the terms that are free of the parameters."""
        return self.estimate.log_likelihood + self.likelihood.sample.constant

    @cached_property
    def bic(self) -> float:
        """ℓ − (p/2) log n (Schwarz 1978)."""
        return self.log_likelihood - bic_penalty(self.likelihood, self.k)

    @cached_property
    def corrected_bic(self) -> float:
        """The BIC less two terms that matter only on small tables, of n rows and d columns.

        The first is p max(0, (p + 1)/(nd − p − 1) − 1/9). That is the term of Hurvich and Tsai
        (1989), beyond its value at ten cells to a parameter. With fewer, variances shrink towards 0
        and a further component gains ever more by chance.

        The second charges each further component's weight and mean as if n were at least 150.
        What the search finds by chance does not shrink with n, as the BIC's penalty does.
        """
        p = self.family.n_parameters(self.k)
        n, d = self.likelihood.sample.n, len(self.family.columns)
        spare_cells = max(n * rows_per_unit(self.family) * d - p - 1, _LEAST_SPARE_CELLS)
        for_variances = p * max(0, (p + 1) / spare_cells - 1 / 9)
        for_search = (self.k - 1) * (d + 1) / 2 * max(0, _LEAST_LOG_N - math.log(n))
        return self.bic - for_variances - for_search

    @cached_property
    def icl(self) -> float:
        """The BIC plus Σ_i log max_c r_ic (Biernacki, Celeux and Govaert 2000)."""
        logs = np.log(self.likelihood.per_row("certainty", self.estimate))
        return self.bic + float((self.likelihood.sample.repeats * logs).sum())

    @cached_property
    def nic(self) -> float:
        """The effective number of parameters, Tr H⁻¹D. The criterion is ℓ less this."""
        return nic(self.likelihood, self.estimate) if self.is_maximum else math.nan

    def score(self, criterion: str) -> float:
        """The value of "nic", or of the criterion that has an attribute of its name here.

        The BIC stands in for any other, such as a bootstrap test, which needs more than this fit.
        """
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
        is_nic_cached = "nic" in vars(self)
        affordable = chosen or is_nic_cached or row["n_parameters"] <= _MOST_FOR_ANY_NIC
        return row | {
            "icl": math.nan if math.isnan(row["bic"]) else float(self.icl),
            "nic": float(self.nic) if affordable else math.nan,
            "converged": bool(self.estimate.converged and self.is_maximum),
        }


@dataclass(frozen=True, eq=False)
class Comparison:
    """The candidates that a fit tried, and the ``criterion`` that chose among them.

    A candidate that cannot win keeps a rough fit. Its ``converged`` is then false, and its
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
    # Each row of the table has the cells that are known here, and its candidate gives the rest.
    _known: tuple[dict[str, Any], ...] = field(repr=False)
    _candidates: Sequence[Candidate] = field(default=(), repr=False)

    def __repr__(self) -> str:
        return f"Comparison({len(self._known)} candidates, by {self.criterion})"

    @property
    def _chosen(self) -> dict[str, Any]:
        """At least the ``outline`` of the first row."""
        return self._candidates[0].outline() if self._candidates else self._known[0]

    @cached_property
    @serial_blas
    def _rows(self) -> tuple[dict[str, Any], ...]:
        """The table. It is made when first read, since its NICs can cost as much as the search."""
        if not self._candidates:
            return self._known
        pairs = zip(self._candidates, self._known, strict=True)
        return tuple(
            candidate.row(chosen=rank == 0) | known for rank, (candidate, known) in enumerate(pairs)
        )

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
