"""The criteria for each number of components."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from rbbm._progress import progress_bar
from rbbm.diagnostics import Diagnostic, InputError
from rbbm.families import optional
from rbbm.families.known_errors import KnownErrors
from rbbm.kernels.checks import Array, check_count
from rbbm.sampling.evidence import Evidence
from rbbm.sampling.tempering import warn_unconverged
from rbbm.selection.coefficients import Triangle, coefficient_columns
from rbbm.selection.report import table_of_sizes
from rbbm.selection.sizes import Decision, Sizes
from rbbm.selection.stepwise import STOPPING_RULES

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Selection:
    """The criteria for each number of components.

    Attributes
    ----------
    best : int
        The chosen size.
    criterion : str
        The one that chose it. "corrected_bic" is the BIC with a correction for few rows.
    n_samples : int
        The rows, with their repeats.
    n_components : array
        From 1 up. Each other array has an entry for each.
    log_likelihood : array
        The maximised total.
    bic, sbic, wbic, log_evidence : array
        All stand for the log marginal likelihood, so larger is better. Those not asked for are NaN.
    wbic_stderr, log_evidence_stderr : array
        The errors of sampling.
    estimates : dict
        Under "wbic" and "evidence", if asked for, each size's full ``Evidence``.
    posterior : array
        The exponential of the criterion, scaled to sum to one. Where a test chose, it is the
        evidence's, or without that the BIC's.
    p_value : array
        Of a test ("auto" or "bootstrap"), for each size that it had to simulate.
    identifiable : array
        False where the trials are too few.
    coefficients : tuple
        ``[i][j]`` has λ, m and their standing for i + 1 components when the truth has j + 1.
    diagnostics : tuple of Diagnostic
        What the call warned of.

    Examples
    --------
    >>> import rbbm
    >>> found = rbbm.select_components([1, 2, 17, 18], trials=20, max_components=3, criteria="bic")
    >>> found.best
    2
    """

    best: int
    criterion: str
    n_samples: int
    n_components: NDArray[np.intp]
    log_likelihood: Array
    bic: Array
    sbic: Array
    p_value: Array
    identifiable: NDArray[np.bool_]
    coefficients: Triangle
    diagnostics: tuple[Diagnostic, ...]
    _sizes: Sizes = field(repr=False)
    # This makes the estimator of one size, for ``model``. The command line needs none.
    _estimator: Callable[[Sizes, int], Any] | None = field(repr=False)

    @classmethod
    def _of(
        cls, sizes: Sizes, decision: Decision, estimator: Callable[[Sizes, int], Any] | None = None
    ) -> "Selection":
        numbers = np.arange(1, len(sizes.fits) + 1)
        return cls(
            best=decision.best,
            criterion=decision.criterion,
            n_samples=round(sizes.likelihood.sample.n),
            n_components=numbers,
            log_likelihood=sizes.log_likelihoods,
            bic=sizes.scores("bic"),
            sbic=sizes.scores("sbic"),
            p_value=np.array([decision.p_values.get(k, np.nan) for k in numbers.tolist()]),
            identifiable=np.array([reason is None for reason in sizes.unidentified]),
            coefficients=sizes.coefficients,
            diagnostics=tuple(decision.diagnostics),
            _sizes=sizes,
            _estimator=estimator,
        )

    @cached_property
    def estimates(self) -> dict[str, tuple[Evidence, ...]]:
        """The sampler runs when this, or a field that rests on it, is first read."""
        for name, results in self._sizes.estimates.items():
            doubts = {k: each.reason for k, each in enumerate(results, 1) if each.reason}
            if doubts:
                sizes = ", ".join(map(str, doubts))
                what = f"the {name.replace('wbic', 'WBIC')} of {sizes} components"
                warn_unconverged(what, "; ".join(dict.fromkeys(doubts.values())))
        return self._sizes.estimates

    def _sampled(self, criterion: str, attribute: str) -> Array:
        if criterion not in self.estimates:
            return np.full(len(self.n_components), np.nan)
        return np.array([getattr(each, attribute) for each in self.estimates[criterion]])

    @property
    def wbic(self) -> Array:
        return self._sampled("wbic", "value")

    @property
    def wbic_stderr(self) -> Array:
        return self._sampled("wbic", "stderr")

    @property
    def log_evidence(self) -> Array:
        return self._sampled("evidence", "value")

    @property
    def log_evidence_stderr(self) -> Array:
        return self._sampled("evidence", "stderr")

    @property
    def posterior(self) -> Array:
        criterion = self.criterion
        if criterion in STOPPING_RULES:
            criterion = "evidence" if "evidence" in self.estimates else "bic"
        scores = np.where(self._sizes.repeated, -np.inf, self._sizes.scores(criterion))
        return np.asarray(softmax(scores))

    def __repr__(self) -> str:
        tested = self.criterion in STOPPING_RULES
        share = "" if tested else f", posterior={self.posterior[self.best - 1]:.3f}"
        return (
            f"Selection(best={self.best} of 1 to {len(self.n_components)} components by "
            f"{self.criterion}{share})"
        )

    @property
    def family(self) -> str:
        """Its name, such as "binomial" or "gaussian"."""
        family = self._sizes.likelihood.family
        if isinstance(family, KnownErrors):
            return "gaussian"
        return optional.description(family)["family"]

    def model(self, n_components: int | None = None) -> Any:
        """The fitted estimator of this size, or of the best.

        It is a ``Mixture`` if a family was named. Otherwise it is a ``BinomialMixture`` for
        ``trials``, and an ``RBBM`` for ``beta``.
        """
        assert self._estimator
        return self._estimator(self._sizes, self._checked_size(n_components))

    def _checked_size(self, n_components: int | None) -> int:
        k = self.best if n_components is None else check_count(n_components, "n_components")
        if k > len(self.n_components):
            raise InputError(f"only 1 to {len(self.n_components)} components were fitted, not {k}")
        return k

    def report(self, n_resamples: int = 99) -> "pd.DataFrame":
        """The table of sizes that a paper prints. Its criteria are better where they are smaller.

        It has a row for each size, with ``n_components``, ``n_parameters``, ``log_likelihood``,
        ``AIC``, ``BIC``, the sample-size adjusted ``SABIC``, the consistent ``CAIC``, the relative
        ``entropy``, the weight of the ``smallest`` component, and the ``p_value`` of the bootstrap
        likelihood ratio test against one component fewer. For answers it also has ``G2``, Pearson's
        ``chi2`` and their degrees of freedom ``df``, over the rows that are complete.

        Parameters
        ----------
        n_resamples : int
            The most replicates of each test, whose least p-value is 1 / (n_resamples + 1). They
            take nearly all of the time, and 0 leaves the tests out.
        """
        count = 0 if n_resamples == 0 else check_count(n_resamples, "n_resamples")
        with progress_bar(self._sizes.progress, "Testing", len(self.n_components)) as report:
            return table_of_sizes(self._sizes.fits, count, report)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each size. Its λ is for a truth of ``best`` components, or its own if fewer."""
        import pandas as pd

        columns = {
            "n_components": self.n_components,
            "log_likelihood": self.log_likelihood,
            "bic": self.bic,
            **coefficient_columns(self.coefficients, self.best - 1),
            "sbic": self.sbic,
            "wbic": self.wbic,
            "wbic_stderr": self.wbic_stderr,
            "log_evidence": self.log_evidence,
            "log_evidence_stderr": self.log_evidence_stderr,
            "posterior": self.posterior,
            "identifiable": self.identifiable,
        }
        for name, estimates in self.estimates.items():
            columns[f"{name}_converged"] = [estimate.converged for estimate in estimates]
        if self.criterion in STOPPING_RULES:
            columns["p_value"] = self.p_value
        return pd.DataFrame(columns)
