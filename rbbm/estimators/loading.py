"""Opening a saved model."""

from os import PathLike
from typing import Any

from rbbm.estimators import saved, storage
from rbbm.estimators.classifier import MixtureClassifier
from rbbm.estimators.clustering import MixtureClustering
from rbbm.estimators.mixture import Mixture
from rbbm.estimators.regression import MixtureRegression


def load(path: str | PathLike[str]) -> Any:
    """Open a fitted estimator that ``save`` wrote. It predicts the same bits.

    The file is JSON, and loading runs no code from it. A family of your own must be defined first.

    Parameters
    ----------
    path : str or path-like
        A file from ``save``, or from ``rbbm fit --save``.

    Returns
    -------
    Mixture, MixtureClustering, MixtureClassifier or MixtureRegression

    Raises
    ------
    ValueError
        If the file is damaged, or holds no model.

    Examples
    --------
    >>> import rbbm
    >>> rbbm.Mixture("poisson", 1).fit([1, 2, 6]).save("model.json")
    >>> rbbm.load("model.json").parameters_["rate"].round(6)
    array([[3.]])
    """
    readers = {
        saved.MIXTURE: Mixture._from_state,
        saved.CLUSTERING: MixtureClustering._from_state,
        saved.CLASSIFIER: MixtureClassifier._from_state,
        saved.REGRESSION: MixtureRegression._from_state,
    }
    return storage.read(path, readers)
