import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from rbbm._estimator import all_or_nothing
from rbbm.kernels.labelled import masked_as_nan, matched_by_name, refuse_masked


class Failing(BaseEstimator):
    @all_or_nothing
    def fit(self, error=None):
        self.n_features_in_ = 2
        if error:
            raise error
        self.means_ = 0
        return self


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failed_fit_leaves_nothing_of_itself_or_of_the_last(error):
    model = Failing().fit()
    check_is_fitted(model)
    with pytest.raises(error):
        model.fit(error)
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


@pytest.mark.parametrize("form", [lambda X: X, list, lambda X: [list(row) for row in X]])
def test_a_mask_is_refused_or_becomes_nan(form):
    X = form(np.ma.masked_equal([[1, 2], [-999, 4]], -999))
    with pytest.raises(ValueError, match="X has masked entries"):
        refuse_masked(X, "X")
    np.testing.assert_array_equal(masked_as_nan(X), [[1, 2], [np.nan, 4]])
    refuse_masked(form(np.ma.masked_equal([[1, 2]], -999)), "X")


@pytest.mark.parametrize("names", [["a", "b"], [2020, 2021]])
def test_columns_are_matched_by_name(names):
    frame = pd.DataFrame([[1, 2]], columns=names)
    assert matched_by_name(frame, names[::-1], "means", "X").to_numpy().tolist() == [[2, 1]]
    with pytest.raises(ValueError, match=r"means has the columns .* but X has"):
        matched_by_name(frame, ["a", "c"], "means", "X")
