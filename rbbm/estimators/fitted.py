"""What ``Mixture`` and ``MixtureRegression`` tell of their fit in the same way."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Self

from numpy.typing import ArrayLike, NDArray

from rbbm._estimator import require_fit
from rbbm._progress import progress_bar
from rbbm._random import generator
from rbbm.data.dataset import Dataset, Known
from rbbm.estimators.base import Beside, Estimator
from rbbm.estimators.distal import distal_frame
from rbbm.fitting import Settings
from rbbm.kernels.weights import Weights
from rbbm.mixture.logit import logit_of
from rbbm.mixture.membership import without_membership
from rbbm.mixture.prediction import Predictor
from rbbm.mixture.result import MixtureFit

if TYPE_CHECKING:
    import pandas as pd


class FittedMixture(Estimator):
    """A subclass fits, and gives the result to ``_hold``."""

    membership: str | None

    @property
    def _settings(self) -> Settings:
        return super()._settings._replace(membership=self.membership)

    def _new_rows(self, X: ArrayLike, known: Known, weights: Weights | None = None) -> Dataset:
        return self._predictor.prepare(X, known, weights)

    def _hold(self, fit: MixtureFit) -> Self:
        logit = logit_of(fit.family)
        self._result, self.family_, self.n_components_ = fit, fit.family, fit.k
        if logit:
            self.family_, _, _ = without_membership(fit.family, fit.estimate, is_mixed_table=False)
        self.membership_terms_ = list(logit.design.names) if logit else []
        self.weights_, self.noise_weight_ = fit.weights, fit.noise_weight
        self.log_likelihood_, self.n_parameters_ = fit.log_likelihood, fit.n_parameters
        self.converged_, self.selection_ = fit.converged, fit.comparison
        self.diagnostics_ = fit.diagnostics
        self._record_columns(fit.predictor)
        return self

    @property
    def _fit(self) -> MixtureFit:
        require_fit(self, "family_")
        return self._result

    @property
    def _predictor(self) -> Predictor:
        return self._own(self._fit.predictor)

    # These take memory or a pass over the rows, and so are made when they are read.

    @property
    def parameters_(self) -> dict[str, NDArray[Any]]:
        return self._fit.parameters

    @property
    def nic_(self) -> float:
        return self._fit.nic

    def summary(
        self, level: float = 0.95, *, method: str = "auto", n_resamples: int = 500
    ) -> "pd.DataFrame":
        """A frame with a line for each weight and parameter, its standard error and its interval.

        It has ``parameter``, ``component``, ``estimate``, ``stderr``, ``lower``, ``upper``;
        the ``column`` of X that it is for; a ``detail``, which is a category or the second column
        of a covariance; and the ``method``. Its ``attrs["reason"]`` says why that method was used.
        The size and the covariance model are taken as given, even if the fit chose them. For a
        regression, ``column`` is the term. A ``membership`` has lines of log odds and of odds
        ratios, against component 0 or against any noise.

        Parameters
        ----------
        level : float
            The intervals' confidence.
        method : "auto", "sandwich" or "bootstrap"
            The sandwich is H⁻¹DH⁻¹. "auto" takes the bootstrap in its place on or near a boundary,
            where H is singular or nearly so, and past 2,048 parameters. A loaded model has no rows
            to resample, and gives only the sandwich.
        n_resamples : int
            Each costs one climb from the fit.
        """
        fit, rng = self._fit, generator(self.random_state)
        with progress_bar(self.progress, "Resampling") as report:
            return fit.summary(level, method, n_resamples, rng, report)

    def distal(
        self,
        X: ArrayLike,
        outcome: ArrayLike | Hashable,
        level: float = 0.95,
        *,
        sample_weight: ArrayLike | None = None,
        survey_weight: ArrayLike | None = None,
        **known: Beside,
    ) -> "pd.DataFrame":
        """A frame of an outcome's mean in each component, corrected for classification error (BCH).

        It has ``component``, ``estimate``, ``stderr``, ``lower`` and ``upper``. The errors include
        those of the mixture. Its ``attrs`` have the ``statistic``, ``df`` and ``p_value`` of Wald's
        test that the components do not differ.

        Parameters
        ----------
        X, sample_weight, survey_weight : array_like
            As in the fit. The rows may be others, unless the model was loaded from a file.
        outcome : array, series or the name of a column of X
            The mixture must have been fitted without it, and it may be missing. Text, truth values
            or a categorical give the share of each ``category`` in the place of a mean.
        level : float
            The intervals' confidence.
        """
        dataset = self._new_rows(X, known, Weights.given(sample_weight, survey_weight))
        return distal_frame(self._fit, dataset, outcome, level)
