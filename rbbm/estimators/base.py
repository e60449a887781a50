"""What the estimators of mixtures have in common."""

from dataclasses import replace
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from rbbm._estimator import record_columns
from rbbm._random import RandomState
from rbbm.data.dataset import Dataset, Known, prepare
from rbbm.diagnostics import InputError
from rbbm.estimators.saved import Options
from rbbm.families.names import FamilyLike
from rbbm.fitting import Settings, Size
from rbbm.kernels.threads import check_threads
from rbbm.kernels.weights import Weights
from rbbm.mixture.prediction import Predictor

Beside = ArrayLike | None
"""Trials, exposures or standard errors: a number, or a value for each row, column or cell."""

# scikit-learn's metadata routing hands these to each method without being asked.
BESIDE_THE_ROWS = {"trials": True, "exposure": True, "stderr": True}
WITH_DESIGN = BESIDE_THE_ROWS | {"survey_weight": True}


class Estimator(BaseEstimator):  # type: ignore[misc]
    """A subclass holds one frozen result, and has the parameters below among its own."""

    __metadata_request__fit: ClassVar = WITH_DESIGN
    __metadata_request__predict: ClassVar = BESIDE_THE_ROWS
    __metadata_request__predict_proba: ClassVar = BESIDE_THE_ROWS

    family: FamilyLike | None
    n_components: Size
    criterion: str
    max_components: int | None
    random_state: RandomState
    n_threads: int | None
    progress: bool

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def _settings(self) -> Settings:
        return Settings(self.family, self.n_components, self.criterion, self.max_components)

    @property
    def _options(self) -> Options:
        return Options(self.random_state, self.n_threads, self.progress)

    def _training_data(self, X: ArrayLike, y: Any, weights: Weights, known: Known) -> Dataset:
        """The data set of a fit, for an estimator that has no use for y."""
        dataset = prepare(X, weights, known, self.n_threads)
        if y is not None and dataset.X.ndim == 1:
            # Beside a single column, a second argument was surely meant as something else.
            raise InputError(
                "y is not used: pass sample_weight, trials, exposure or stderr by name. In a "
                "pipeline, X needs two dimensions"
            )
        return dataset

    def _record_columns(self, predictor: Predictor) -> None:
        record_columns(self, len(predictor.names), predictor.names if predictor.named else None)

    def _own(self, predictor: Predictor) -> Predictor:
        """The predictor with this estimator's name, for messages, and its present ``n_threads``."""
        return replace(
            predictor, n_threads=check_threads(self.n_threads), owner=type(self).__name__
        )
